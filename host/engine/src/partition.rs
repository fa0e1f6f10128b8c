//! The hashes by which Kafka's clients place keys.

use weir_pipeline::topology::Partitioner;

/// Returns the partition in which a built-in partitioner puts `key`, or `None` for any other
/// partitioner.
#[inline]
pub fn built_in(partitioner: Partitioner, key: &[u8], partitions: u32) -> Option<u32> {
    let hash = match partitioner {
        Partitioner::Murmur2 => murmur2(key) & 0x7fff_ffff,
        Partitioner::Crc32 => crc32fast::hash(key),
        // Sarama takes the remainder of the signed hash, and then its magnitude.
        Partitioner::Fnv1a => (fnv1a(key) as i32).unsigned_abs(),
        Partitioner::Function(_) | Partitioner::None => return None,
    };
    Some(hash % partitions.max(1))
}

/// 32-bit MurmurHash2 with the Java client's seed.
pub(crate) fn murmur2(key: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let mut hash = 0x9747_b28c ^ key.len() as u32;
    let (words, tail) = key.as_chunks();
    for &word in words {
        let mixed = u32::from_le_bytes(word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (mixed ^ (mixed >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn murmur2_places_keys_as_java_does() {
        for (key, hash, partition) in [
            ("", 0x106e_08d9, 9),
            ("a", 0xa2d0_b27c, 4),
            ("k1", 0x6460_7d29, 5),
            ("key", 0xbfa1_76a9, 1),
            ("user", 0x3245_5cee, 2),
            ("café-42", 0x12ec_2fef, 3),
        ] {
            assert_eq!(murmur2(key.as_bytes()), hash, "{key}");
            assert_eq!(built_in(Partitioner::Murmur2, key.as_bytes(), 12), Some(partition));
        }
    }

    #[test]
    fn the_other_hashes_match_their_check_values() {
        assert_eq!(built_in(Partitioner::Crc32, b"123456789", 1000), Some(0xcbf4_3926 % 1000));
        assert_eq!(fnv1a(b"foobar"), 0xbf9c_f968);
        // That hash is -1080231576 when signed.
        assert_eq!(built_in(Partitioner::Fnv1a, b"foobar", 1000), Some(576));
    }
}
