//! A Bloom filter of table keys. They are HMACs, so their own bits serve as the hashes.

use super::Key;

/// 4 MiB. It errs for about one key in a thousand when it holds a million, and for one in three at ten million.
const WORDS_LOG2: u32 = 19;

pub(super) struct Filter(Vec<u64>);

/// Keys in their order fall in words in theirs, so filling the filter from a table walks it once.
fn place(Key(key): Key) -> (usize, u64) {
    ((key >> (128 - WORDS_LOG2)) as usize, (0..4).fold(0, |bits, part| bits | 1 << (key >> (6 * part) & 63)))
}

impl Filter {
    pub fn new() -> Self {
        Self(vec![0; 1 << WORDS_LOG2])
    }

    pub fn add(&mut self, key: Key) {
        let (word, bits) = place(key);
        self.0[word] |= bits;
    }

    pub fn may_hold(&self, key: Key) -> bool {
        let (word, bits) = place(key);
        self.0[word] & bits == bits
    }
}
