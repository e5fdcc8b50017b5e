use super::{segments::churn, *};
use std::fs;

#[test]
fn damage_to_one_segment_gives_no_wrong_moment_and_spares_the_others() {
    let mut run = Run::new(Limits {
        bytes: 3 << 20,
        ..ROOMY
    });
    let moments = churn(&mut run, 40, 12);
    run.restart();
    let victim = run.writer.segments()[0].clone();
    let (whole, mut random) = (fs::read(&victim.path).unwrap(), fastrand::Rng::with_seed(1));
    let mut refused = 0;
    for _ in 0..150 {
        let (mut bytes, at) = (whole.clone(), random.usize(..whole.len() - 512));
        match random.u8(..4) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at..at + 512].fill(0),
            2 => random.fill(&mut bytes[at..at + 64]),
            _ => bytes.truncate(at),
        }
        fs::write(&victim.path, bytes).unwrap();
        run.restart();
        for (time, expected) in moments.iter().step_by(2) {
            let found = run.at(*time);
            let is_gap = *time <= SystemTime::from(victim.last)
                && matches!(&*found, "Damaged" | "NotRecorded");
            assert!(found == *expected || is_gap, "{found} after damage at {at}");
            refused += usize::from(is_gap);
        }
    }
    assert!(refused > 50, "{refused}");
}

#[test]
fn a_damaged_segment_is_left_as_it_is_and_the_record_goes_on() {
    let mut run = Run::new(ROOMY);
    churn(&mut run, 40, 2);
    run.restart();
    let path = run.writer.segments()[0].path.clone();
    let db = rusqlite::Connection::open(&path).unwrap();
    db.execute_batch(
        "DELETE FROM states WHERE time = (SELECT max(time) FROM states WHERE object = 7)",
    )
    .unwrap();
    drop(db);
    run.restart();
    run.write();
    run.current(&Cache::listed(None, 999, "a/x@999"));
    run.write();
    let time = run.write();
    assert_eq!(
        (run.at(time), run.writer.problem()),
        ("a/x@999".into(), None)
    );
    assert!(path.exists());
}
