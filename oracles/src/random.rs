//! A counter-based generator: a draw depends only on its key and index, never on order or thread.

use crate::{approximate, vectorised};

/// The key of a stream of draws, and a stable 64-bit digest of whatever was folded into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    /// The key of an independent stream.
    #[inline]
    pub fn with(self, number: u64) -> Key {
        Key(self.bits(number))
    }

    pub fn with_text(self, text: &str) -> Key {
        text.bytes().fold(self.with(text.len() as u64), |key, byte| key.with(byte.into()))
    }

    /// SplitMix64, which can jump to any index.
    #[inline]
    pub const fn bits(self, index: u64) -> u64 {
        let mut z = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform on [0, 1).
    #[inline]
    pub fn uniform(self, index: u64) -> f64 {
        (self.bits(index) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform on `0..count`.
    #[inline]
    pub fn below(self, index: u64, count: usize) -> usize {
        ((u128::from(self.bits(index)) * count as u128) >> 64) as usize
    }

    #[inline]
    pub fn pick<T: Copy>(self, index: u64, choices: &[T]) -> T {
        choices[self.below(index, choices.len())]
    }

    /// -1 or 1.
    #[inline]
    pub fn sign(self, index: u64) -> f64 {
        if self.bits(index) & 1 == 0 { 1.0 } else { -1.0 }
    }

    /// A point of the square from -1 to 1, and its squared distance from the middle.
    #[inline(always)]
    fn point(self, attempt: u64) -> (f64, f64) {
        let (x, y) = (2.0 * self.uniform(attempt) - 1.0, 2.0 * self.uniform(attempt + 1) - 1.0);
        (x, x * x + y * y)
    }

    /// [`Self::normal`] at each index from `first` on, to within a few ULP, and several times as fast.
    pub fn nearly_normals(self, first: usize, draws: &mut [f64]) {
        const RUN: usize = 256;
        for (draws, first) in draws.chunks_mut(RUN).zip((first as u64..).step_by(RUN)) {
            let (mut streams, mut squares) = ([self; RUN], [0.0; RUN]);
            let mut waiting: [u8; RUN] = std::array::from_fn(|at| at as u8);
            vectorised!(for (at, draw) in draws.iter_mut().enumerate().take(RUN) {
                streams[at] = self.with(first + at as u64);
                (*draw, squares[at]) = streams[at].point(0);
            });
            let (mut count, mut attempt) = (draws.len(), 0);
            while count > 0 {
                // Without a branch, since none could be predicted.
                for turn in 0..std::mem::take(&mut count) {
                    let at = waiting[turn];
                    waiting[count] = at;
                    count += usize::from((squares[usize::from(at)] <= 0.0) | (squares[usize::from(at)] >= 1.0));
                }
                attempt += 2;
                for at in waiting[..count].iter().map(|&at| usize::from(at)) {
                    (draws[at], squares[at]) = streams[at].point(attempt);
                }
            }
            vectorised!(for (draw, square) in draws.iter_mut().zip(squares) {
                *draw *= (-2.0 * approximate::log(square) / square).sqrt();
            });
        }
    }

    /// Standard normal, by the polar method. `libm` gives the same bits on every machine.
    #[inline]
    pub fn normal(self, index: u64) -> f64 {
        let stream = self.with(index);
        let mut attempt = 0;
        loop {
            let (x, square) = stream.point(attempt);
            if square > 0.0 && square < 1.0 {
                return x * (-2.0 * libm::log(square) / square).sqrt();
            }
            attempt += 2;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normals_in_bulk_are_the_same_draws() {
        let mut draws = vec![0.0; 100_003];
        Key(5).nearly_normals(77, &mut draws);
        for (draw, index) in draws.into_iter().zip(77..) {
            assert!((draw / Key(5).normal(index) - 1.0).abs() < 1e-15, "at {index}");
        }
    }
}
