//! Positional population count.

use bytemuck::Pod;
use fearless_simd::{Simd, SimdBase};

use super::dispatch::{Cpu, dispatch};
use super::vector::Scalar;

/// `y[i]` is how many of `words`, which are `u8`, `u16`, `u32` or `u64`, have bit `i` set. Bit 0 is the lowest.
pub fn pospop<W: Pod + Into<u64>>(cpu: Cpu, words: &[W], y: &mut [u32]) {
    assert_eq!(y.len(), 8 * size_of::<W>(), "y must have a count for each bit of a word");
    assert!(u32::try_from(words.len()).is_ok(), "the counts must fit in u32");
    y.fill(0);
    let done = count_bytes(cpu, bytemuck::cast_slice(words), y) / size_of::<W>();
    for word in &words[done..] {
        let word: u64 = Scalar::read(word).into();
        for (bit, count) in y.iter_mut().enumerate() {
            Scalar::write(count, *count + (word >> bit & 1) as u32);
        }
    }
}

/// Handles full vectors only, and returns how many bytes were counted.
fn count_bytes(cpu: Cpu, bytes: &[u8], y: &mut [u32]) -> usize {
    dispatch!(cpu, simd => count_vectors(simd, bytes, y), else 0)
}

/// A vector's size is a multiple of the word's, so each lane always sees the same byte of a word.
#[inline(always)]
fn count_vectors<S: Simd>(simd: S, bytes: &[u8], y: &mut [u32]) -> usize {
    let (lanes, word_size) = (S::u8s::LEN, y.len() / 8);
    // An 8-bit counter holds at most 255, so flush the counters after that many vectors.
    for batch in bytes.chunks(usize::from(u8::MAX) * lanes) {
        let mut counters = [S::u8s::splat(simd, 0); 8];
        for vector in batch.chunks_exact(lanes) {
            let vector = S::u8s::from_slice(simd, vector);
            for (bit, counter) in (0u32..).zip(&mut counters) {
                *counter += (vector >> bit) & 1;
            }
        }
        for (bit, counter) in counters.iter().enumerate() {
            for word in counter.as_slice().chunks(word_size) {
                for (offset, &count) in word.iter().enumerate() {
                    let byte = if cfg!(target_endian = "little") { offset } else { word_size - 1 - offset };
                    y[8 * byte + bit] += u32::from(count);
                }
            }
        }
    }
    bytes.len() - bytes.len() % lanes
}
