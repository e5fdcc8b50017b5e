//! Tells whether two chunks have the same bytes, without keeping either.
//!
//! A collision would give one caller another's objects, and callers choose what their objects hold.
//! So this is GMAC under a random key, which is several times quicker than SHA-256. Two chunks
//! collide with a chance under 2⁻¹¹⁰ as long as no fingerprint leaves the process, and for that
//! same reason one nonce can serve for all.

use aws_lc_rs::{
    aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    rand,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint([u8; 16]);

pub(super) struct Fingerprinter(LessSafeKey);

impl Fingerprinter {
    pub(super) fn new() -> Self {
        let mut key = [0; 16];
        rand::fill(&mut key).expect("the system has random bytes");
        let key = UnboundKey::new(&AES_128_GCM, &key).expect("the key has 128 bits");
        Self(LessSafeKey::new(key))
    }

    pub(super) fn of(&self, chunk: &[u8]) -> Fingerprint {
        let nonce = Nonce::assume_unique_for_key([0; NONCE_LEN]);
        let tag = self
            .0
            .seal_in_place_separate_tag(nonce, Aad::from(chunk), &mut []);
        let tag = tag.expect("GMAC takes any bytes");
        Fingerprint(tag.as_ref().try_into().expect("a tag has 16 bytes"))
    }
}
