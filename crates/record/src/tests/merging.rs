use super::*;

#[test]
fn a_relist_after_a_restart_records_its_differences_behind_a_gap() {
    let (mut run, mut cache) = (Run::new(ROOMY), Cache::listed(None, 3, "a/x@1 a/y@2 a/z@3"));
    run.current(&cache);
    run.apply(&mut cache, "a/x@4");
    let before = run.write();
    run.apply(&mut cache, "a/x@5");
    run.restart();
    let unseen = run.now;
    run.current(&Cache::listed(None, 8, "a/new@7 a/x@5 a/z@3"));
    let after = run.write();

    assert_eq!(run.changes(), "a/x@4 -a/y@8~ a/new@7~ a/x@5~");
    assert_eq!(run.at(before), "a/x@4 a/y@2 a/z@3");
    assert_eq!(run.at(unseen), "NotRecorded");
    assert_eq!(run.at(after), "a/new@7 a/x@5 a/z@3");
}

#[test]
fn two_caches_of_one_object_record_each_change_once_whichever_is_ahead() {
    let (mut run, mut narrow) = (Run::new(ROOMY), Cache::listed(Some("a"), 1, "a/x@1"));
    run.current(&narrow);
    let mut wide = Cache::listed(None, 2, "a/x@1 b/y@2");
    run.apply(&mut narrow, "a/x@3 a/new@4");
    run.current(&wide);
    let overlap = run.write();
    run.apply(&mut wide, "a/x@3 a/new@4 b/y@5 -a/x@6 a/new@7");
    run.apply(&mut narrow, "-a/x@6");
    run.lapse(&narrow);
    let end = run.write();

    assert_eq!(run.changes(), "a/x@3 a/new@4 b/y@5 -a/x@6 a/new@7");
    assert_eq!(run.at(overlap), "a/new@4 a/x@3 b/y@2");
    assert_eq!(run.at(end), "a/new@7 b/y@5");
}

#[test]
fn a_cache_from_an_older_file_takes_the_record_no_step_back() {
    let (mut run, mut cache) = (Run::new(ROOMY), Cache::listed(None, 1, "a/x@1"));
    run.current(&cache);
    run.apply(&mut cache, "a/y@2 -a/y@3 a/x@4");
    run.write();
    run.restart();
    let mut loaded = Cache::listed(None, 1, "a/x@1");
    run.apply(&mut loaded, "a/y@2 -a/y@3 a/x@4 a/x@5 a/x@6");
    run.current(&loaded);
    run.write();
    assert_eq!(run.changes(), "a/y@2 -a/y@3 a/x@4 a/x@5 a/x@6");
}

#[test]
fn after_a_restore_of_etcd_the_lower_versions_are_recorded() {
    let (mut run, narrow) = (Run::new(ROOMY), Cache::listed(Some("a"), 90, "a/x@90"));
    run.current(&narrow);
    run.lapse(&narrow);
    let mut restored = Cache::listed(None, 10, "a/x@9");
    run.current(&restored);
    run.apply(&mut restored, "a/x@11");
    let end = run.write();
    assert_eq!(run.changes(), "a/x@9~ a/x@11");
    assert_eq!(run.at(end), "a/x@11");
}

#[test]
fn lost_entries_are_a_gap_and_the_next_change_is_marked_as_delayed() {
    let (mut run, mut cache) = (Run::new(ROOMY), Cache::listed(None, 1, "a/x@1"));
    run.current(&cache);
    let seen = run.write();
    run.apply(&mut cache, "a/x@2 a/y@3");
    run.entries = vec![(run.entries[0].0, JournalEntry::Lost)];
    let unseen = run.now;
    run.apply(&mut cache, "a/x@4");
    run.current(&cache);
    run.write();
    assert_eq!(run.changes(), "a/x@4~ a/y@3~");
    assert_eq!([run.at(seen), run.at(unseen)], ["a/x@1", "NotRecorded"]);
}
