//! The event in which an instance hands a proof on to another that is watching it.
//!
//! It says that the watch has now brought every change before some time. The two have no common
//! clock, and the event may be delayed on its way, so that time is given in milliseconds from the
//! arrival of the watch's request. Whatever the watch's type, the event's object is a `Status`, whose
//! `message` is that number and whose `reason` is etcd's revision at that time.

use crate::{
    Encoding, ResourceVersion, Status,
    event::{self, EventType},
};

/// No such event is longer than this, and nearly every other one is.
const MAX_FRAME: usize = 200;

pub fn encode(encoding: Encoding, milliseconds: i64, revision: ResourceVersion) -> Vec<u8> {
    let status = Status::new(200, &revision.to_string(), milliseconds.to_string());
    let mut frame = Vec::new();
    event::encode(encoding, EventType::Proof, &mut frame, |out| {
        status.encode(encoding, out)
    });
    frame
}

/// Returns `None` for any other event.
pub fn decode(encoding: Encoding, frame: &[u8]) -> Option<(i64, ResourceVersion)> {
    match (frame.len() <= MAX_FRAME).then(|| event::decode(encoding, frame, 1))? {
        Ok((EventType::Proof, status)) => {
            let Status {
                message, reason, ..
            } = Status::read(&status)?;
            Some((message.parse().ok()?, ResourceVersion(reason.parse().ok()?)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Frames;

    #[test]
    fn any_time_comes_through_in_both_encodings() {
        for encoding in [Encoding::Json, Encoding::Protobuf] {
            for time in [i64::MIN, -20_000, 0, 3_600_000] {
                let mut frames = Frames::new(encoding, 1024);
                frames.push(&encode(encoding, time, ResourceVersion(u64::MAX)));
                assert_eq!(
                    decode(encoding, &frames.pop().unwrap().unwrap()),
                    Some((time, ResourceVersion(u64::MAX)))
                );
            }
        }
        let other =
            br#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","message":"1","reason":"1"}}"#;
        assert_eq!(decode(Encoding::Json, other), None);
    }
}
