//! The hash by which keys are given to partitions.

/// MurmurHash2 with Kafka's seed and without its sign, so that a key goes where Kafka's producer sends it.
pub fn murmur2(key: &[u8]) -> u32 {
    const MIX: u32 = 0x5bd1_e995;
    let (words, rest) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !rest.is_empty() {
        hash = (hash ^ rest.iter().rev().fold(0, |tail, byte| tail << 8 | u32::from(*byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    (hash ^ hash >> 15) & i32::MAX as u32
}
