use bytes::Bytes;
use informerd_cacher::Memory;
use informerd_store::Reservation;

struct Counted {
    bytes: Vec<u8>,
    _reservation: Reservation,
}

/// Makes `bytes` count against the memory limit until the last client that shares them has them.
pub(crate) fn counted(bytes: Vec<u8>, memory: &Memory) -> Bytes {
    Bytes::from_owner(Counted {
        _reservation: memory.count_buffer(bytes.capacity()),
        bytes,
    })
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
