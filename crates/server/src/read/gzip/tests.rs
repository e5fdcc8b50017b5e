use super::*;
use flate2::read::GzDecoder;
use std::io::Read;

fn cache() -> Arc<GzipCache> {
    GzipCache::new(Memory::new(1 << 30).into()).into()
}

/// The pieces of the stream, which must hold just `chunks`.
fn compress(cache: &Arc<GzipCache>, chunks: &[Vec<u8>]) -> Vec<Bytes> {
    let text = chunks.iter().map(|it| Ok(Bytes::copy_from_slice(it)));
    let mut pieces = Vec::from_iter(cache.clone().text(text).map(Result::unwrap));
    pieces.retain(|it| !it.is_empty());
    let mut inflated = Vec::new();
    let whole = pieces.concat();
    GzDecoder::new(&whole[..])
        .read_to_end(&mut inflated)
        .unwrap();
    assert!(inflated == chunks.concat());
    pieces
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

#[test]
fn a_changed_byte_costs_only_its_own_segment() {
    let cache = cache();
    let mut chunks = [CHUNK, 9000, 0, CHUNK + 1, 9001, CHUNK + 2].map(noise);
    let before = compress(&cache, &chunks);
    chunks[3][7] ^= 1;
    let after = compress(&cache, &chunks);
    let is_shared = |(old, new): (&Bytes, &Bytes)| old.as_ptr() == new.as_ptr();
    let shared = Vec::from_iter(before.iter().zip(&after).map(is_shared));
    assert_eq!(shared[1..shared.len() - 1], [true, false, true]);
}

#[test]
fn text_without_a_short_chunk_is_not_held_whole() {
    let pieces = compress(&cache(), &vec![noise(CHUNK); MAX_TEXT_SIZE / CHUNK + 1]);
    // The header, two segments and the end.
    assert_eq!(pieces.len(), 4);
}

#[test]
fn a_revoked_answer_fails() {
    let chunks = [Ok(noise(CHUNK).into()), Err(Revoked)];
    assert!(cache().text(chunks.into_iter()).any(|it| it.is_err()));
}
