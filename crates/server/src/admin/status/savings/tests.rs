use super::*;

const HOUR: Duration = Duration::from_secs(3600);
const MB: u64 = 1_000_000;

/// Each pair is the clients' and then upstream's. One request upstream is for each other purpose.
fn savings(measures: [(u64, u64); 3], costliest: Purpose, age: Duration) -> Savings {
    let [requests, watches, bytes] =
        measures.map(|(clients, upstream)| Comparison { clients, upstream });
    let most = requests.upstream + 1 - Purpose::ALL.len() as u64;
    Savings::from(Ledger {
        requests,
        watches,
        bytes,
        purposes: Purpose::ALL.map(|it| (it, if it == costliest { most } else { 1 })),
        age,
    })
}

#[test]
fn a_saving_has_its_numbers_and_no_advice() {
    let it = savings(
        [(900, 100), (7, 6), (30 * MB, 2 * MB)],
        Purpose::Proof,
        HOUR,
    );
    assert_eq!(
        it.summary,
        "informerd saves the apiserver 800 requests, 1 open watch and 28.0 MB: clients asked for \
         900 requests, 7 open watches and 30.0 MB, while the apiserver handled 100 requests, \
         6 open watches and 2.0 MB."
    );
    assert_eq!((it.verdict, it.advice), (Verdict::Saves, None));
}

#[test]
fn a_loss_is_said_plainly_with_its_cause_and_a_remedy() {
    for (purpose, remedy) in [
        (Purpose::Sync, "Cache only the types"),
        (Purpose::Check, "Cache only the types"),
        (Purpose::Proof, "--max-staleness"),
        (Purpose::Discovery, "let more clients share"),
        (Purpose::Review, "--auth-ttl"),
        (Purpose::Forward, "whose reads are forwarded"),
    ] {
        let it = savings([(50, 105), (3, 3), (MB, 3 * MB)], purpose, HOUR);
        let verdict =
            "informerd costs the apiserver more than it saves, by 55 requests and 2.0 MB:";
        assert!(it.summary.starts_with(verdict), "{it:?}");
        assert_eq!(it.verdict, Verdict::Costs);
        let advice = it.advice.unwrap();
        let cause = format!("is {}, with 100 of 105 requests.", purpose.name());
        assert!(
            advice.contains(&cause) && advice.contains(remedy),
            "{advice}"
        );
    }
}

#[test]
fn more_requests_for_fewer_bytes_are_said_as_they_are() {
    let it = savings([(221, 449), (76, 55), (31 * MB, MB)], Purpose::Review, HOUR);
    let verdict =
        "saves the apiserver 21 open watches and 30.0 MB, but costs it 228 requests more:";
    assert!(it.summary.contains(verdict), "{it:?}");
    assert_eq!(it.verdict, Verdict::Mixed);
    assert!(it.advice.unwrap().contains("--auth-ttl"));
}

#[test]
fn beside_fewer_requests_only_more_bytes_get_advice() {
    let it = savings([(900, 100), (0, 6), (30 * MB, MB)], Purpose::Proof, HOUR);
    assert!(it.summary.contains("but costs it 6 open watches more:"));
    assert_eq!((it.verdict, it.advice), (Verdict::Mixed, None));

    let it = savings([(900, 100), (6, 6), (MB, 30 * MB)], Purpose::Proof, HOUR);
    assert!(it.summary.contains("but costs it 29.0 MB more:"));
    assert!(it.advice.unwrap().contains("from them. Cache only"));
}

#[test]
fn bytes_that_differ_by_their_headers_are_even() {
    for bytes in [(100 * MB, 105 * MB), (105 * MB, 100 * MB)] {
        let it = savings([(100, 100), (3, 3), bytes], Purpose::Forward, HOUR);
        assert!(it.summary.contains("as much as it costs:"), "{it:?}");
        assert_eq!((it.verdict, it.advice), (Verdict::Even, None));
    }
}

#[test]
fn a_start_is_no_fault_until_it_has_passed() {
    let (unused, young) = ([(0, 14), (0, 3), (0, MB)], Duration::from_secs(2));
    let it = savings(unused, Purpose::Sync, young);
    assert_eq!(
        it.summary,
        "informerd has answered no client yet, and its start has cost the apiserver 14 requests, \
         3 open watches and 1.0 MB."
    );
    assert_eq!((it.verdict, it.advice), (Verdict::Unused, None));

    let it = savings([(1, 14), (0, 3), (100, MB)], Purpose::Sync, young);
    assert_eq!(it.verdict, Verdict::Costs);
    assert!(it.advice.unwrap().ends_with("so soon after a start."));

    let it = savings(unused, Purpose::Sync, START);
    assert_eq!(it.verdict, Verdict::Costs);
    assert!(it.advice.unwrap().ends_with("or stop it."));
}
