use super::*;
use std::os::unix::fs::PermissionsExt;

/// Changes `objects` pods at random for `seconds`, and returns the moment after each second.
pub(super) fn churn(run: &mut Run, objects: u64, seconds: u64) -> Vec<(SystemTime, String)> {
    let listed = (1..=objects)
        .map(|it| format!("n{}/p{it}@{it}", it % 3))
        .join(" ");
    let (mut cache, mut random) = (
        Cache::listed(None, objects, &listed),
        fastrand::Rng::with_seed(1),
    );
    run.current(&cache);
    let second = |_| {
        for _ in 0..100 {
            let (pod, version) = (random.u64(1..=objects), cache.snapshot.version.0 + 1);
            let key = format!("n{}/p{pod}", pod % 3);
            let deletes = random.u8(..8) == 0 && cache.snapshot.by_key(&key).is_some();
            run.apply(
                &mut cache,
                &format!("{}{key}@{version}", if deletes { "-" } else { "" }),
            );
        }
        (run.write(), describe(&cache.snapshot))
    };
    (0..seconds).map(second).collect()
}

#[test]
fn no_moment_and_no_change_is_lost_between_segments_that_are_filled_in_steps() {
    let mut run = Run::new(Limits {
        bytes: 8 << 20,
        ..ROOMY
    });
    let moments = churn(&mut run, 3000, 50);
    run.restart();
    assert!(run.writer.segments().len() > 2);
    let seams = Vec::from_iter(
        run.writer
            .segments()
            .iter()
            .map(|it| SystemTime::from(it.first)),
    );
    let is_near_seam = |time: &SystemTime| {
        seams
            .iter()
            .any(|it| (*it - 2 * SECOND..=*it + SECOND).contains(time))
    };
    for (time, expected) in moments.iter().filter(|(time, _)| is_near_seam(time)) {
        assert_eq!(run.at(*time), *expected);
        assert_eq!(run.at(*time + Duration::from_nanos(1)), *expected);
    }
    let changes = run.changes();
    let versions = changes
        .split(' ')
        .map(|it| it.split_once('@').unwrap().1.parse::<u64>().unwrap());
    assert!(versions.eq(3001..=8000));
}

#[test]
fn the_oldest_segments_give_way_and_no_other_file_does() {
    let limits = Limits {
        bytes: 1 << 20,
        ..ROOMY
    };
    let mut run = Run::new(limits);
    run.write();
    let foreign = run.dir.path().join("folder/notes.sqlite");
    std::fs::write(&foreign, "").unwrap();
    let moments = churn(&mut run, 50, 60);
    let files = run
        .files()
        .into_iter()
        .filter(|it| *it != foreign)
        .map(|it| it.metadata().unwrap());
    assert!(
        files
            .clone()
            .all(|it| it.permissions().mode() & 0o777 == 0o600)
    );
    assert!((limits.bytes / 2..=limits.bytes).contains(&files.map(|it| it.len()).sum()));
    assert!(foreign.exists());
    assert_eq!(run.at(moments[0].0), "NotRecorded");
    assert_eq!(run.at(moments[55].0), moments[55].1);
}

#[test]
fn a_segment_that_is_resumed_after_a_long_pause_still_ages_out() {
    let limits = Limits {
        age: 2 * HOUR,
        ..ROOMY
    };
    let mut run = Run::within(
        TempDir::new().unwrap(),
        limits,
        SystemTime::now() - 3 * HOUR,
    );
    run.current(&Cache::listed(None, 1, "a/x@1"));
    let old = run.write();
    run.restart();
    run.now = SystemTime::now() - HOUR;
    run.current(&Cache::listed(None, 2, "a/x@2"));
    run.write();
    run.restart();
    assert_eq!(run.writer.segments().len(), 1);
    assert_eq!([run.at(old), run.changes()], ["NotRecorded", "a/x@2~"]);
}

#[test]
fn objects_that_cannot_fit_stop_the_record_and_say_so() {
    let mut run = Run::new(Limits {
        bytes: 1 << 20,
        ..ROOMY
    });
    let (time, _) = churn(&mut run, 5000, 2).remove(1);
    assert!(run.writer.problem().unwrap().contains("--record-size"));
    assert_eq!(run.at(time), "NotRecorded");
}

#[test]
fn a_clock_that_is_set_back_begins_a_new_segment() {
    let (mut run, mut cache) = (Run::new(ROOMY), Cache::listed(None, 1, "a/x@1"));
    run.current(&cache);
    let ahead = run.write();
    run.now -= HOUR;
    run.apply(&mut cache, "a/x@2");
    run.write();
    run.current(&cache);
    let behind = run.write();
    assert_eq!([run.at(ahead), run.at(behind)], ["a/x@1", "a/x@2"]);
    let page = run.reader().changes(everything(pods(None))).unwrap();
    assert!(matches!(page.damaged[..], [(since, until)] if since <= behind && until == ahead));
}

#[test]
fn a_context_that_cannot_fit_leaves_another_its_past() {
    let mut run = Run::new(Limits {
        bytes: 1 << 20,
        ..ROOMY
    });
    run.current(&Cache::listed(None, 1, "a/x@1"));
    let time = run.write();
    let (folder, journal) = (run.directory.path().join("large"), Journal::new(usize::MAX));
    run.writer = Writer::new(run.directory.clone(), folder, journal.into());
    churn(&mut run, 5000, 2);
    assert!(run.writer.problem().unwrap().contains("--record-size"));
    run.restart();
    assert_eq!(run.at(time), "a/x@1");
}

#[test]
fn objects_are_not_copied_on_once_their_last_span_is_gone() {
    let mut run = Run::new(Limits {
        age: 4 * HOUR,
        ..ROOMY
    });
    let (removed, kept) = (
        Cache::listed(Some("a"), 1, "a/x@1"),
        Cache::listed(Some("b"), 2, "b/y@2"),
    );
    run.current(&removed);
    run.current(&kept);
    run.lapse(&removed);
    run.write();
    let next_segment = |run: &mut Run| {
        run.now += HOUR / 3;
        run.write();
        let newest = &run.writer.segments().last().unwrap().path;
        let segment = crate::segment::Segment::open_to_read(newest, true).unwrap();
        let names = segment.all("SELECT name FROM objects", [], |row| {
            row.get::<_, String>(0)
        });
        names.unwrap().join(" ")
    };
    assert_eq!(next_segment(&mut run), "x y");
    crate::directory::remove_segment(&run.writer.segments()[0].path).unwrap();
    run.write();
    assert_eq!(next_segment(&mut run), "y");
}

#[test]
fn a_segment_that_could_not_be_read_at_the_start_is_read_later() {
    let (mut run, mut cache) = (Run::new(ROOMY), Cache::listed(None, 1, "a/x@1"));
    run.current(&cache);
    run.apply(&mut cache, "a/x@2");
    run.write();
    let (path, aside) = (
        run.writer.segments()[0].path.clone(),
        run.dir.path().join("aside"),
    );
    run.restart();
    std::fs::rename(&path, &aside).unwrap();
    std::fs::create_dir(&path).unwrap();
    run.restart();
    assert_eq!(run.changes(), "");
    std::fs::remove_dir(&path).unwrap();
    std::fs::rename(&aside, &path).unwrap();
    run.write();
    assert_eq!(run.changes(), "a/x@2");
}
