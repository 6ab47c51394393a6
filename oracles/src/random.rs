//! A counter-based random number generator: a draw depends only on its key and index, never on order or thread.

use crate::{approximate, vectorised};

/// The key of a random stream. It also serves as a stable 64-bit hash of the numbers and text mixed into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    /// Derives the key of an independent stream from `number`.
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

    /// A random point of the square [-1, 1)², as its `x` and its squared distance from the origin.
    #[inline(always)]
    fn point(self, attempt: u64) -> (f64, f64) {
        let (x, y) = (2.0 * self.uniform(attempt) - 1.0, 2.0 * self.uniform(attempt + 1) - 1.0);
        (x, x * x + y * y)
    }

    /// Fills `draws` with [`Self::normal`] at each index from `first` on. Vectorised: several times as fast, and equal
    /// to within a few ULP.
    pub fn nearly_normals(self, first: usize, draws: &mut [f64]) {
        const BATCH_LEN: usize = 256;
        for (draws, first) in draws.chunks_mut(BATCH_LEN).zip((first as u64..).step_by(BATCH_LEN)) {
            let (mut streams, mut squares) = ([self; BATCH_LEN], [0.0; BATCH_LEN]);
            let mut rejected: [u8; BATCH_LEN] = std::array::from_fn(|at| at as u8);
            vectorised!(for (at, draw) in draws.iter_mut().enumerate().take(BATCH_LEN) {
                streams[at] = self.with(first + at as u64);
                (*draw, squares[at]) = streams[at].point(0);
            });
            let (mut count, mut attempt) = (draws.len(), 0);
            while count > 0 {
                // Keep only the points outside the unit circle, to draw again. A branch here would often mispredict.
                for entry in 0..std::mem::take(&mut count) {
                    let at = rejected[entry];
                    rejected[count] = at;
                    count += usize::from((squares[usize::from(at)] <= 0.0) | (squares[usize::from(at)] >= 1.0));
                }
                attempt += 2;
                for at in rejected[..count].iter().map(|&at| usize::from(at)) {
                    (draws[at], squares[at]) = streams[at].point(attempt);
                }
            }
            vectorised!(for (draw, square) in draws.iter_mut().zip(squares) {
                *draw *= (-2.0 * approximate::log(square) / square).sqrt();
            });
        }
    }

    /// Fills `draws` with values of mean 0 and variance 1 that are close to normal, as far out as 4.2. Each takes one hash,
    /// for inputs of many millions of elements.
    pub fn bell_shaped(self, first: usize, draws: &mut [f64]) {
        /// The sum of five bytes and of a uniform number below 256.
        const MEAN: f64 = 5.0 * 127.5 + 128.0;
        const FRACTION: f64 = (1 << 16) as f64;
        const MAGIC: f64 = (1u64 << 52) as f64;
        let scale = 1.0 / (FRACTION * (6.0 * 256.0 * 256.0 / 12.0f64).sqrt());
        vectorised!(for (at, draw) in draws.iter_mut().enumerate() {
            let bits = self.bits((first + at) as u64);
            let bytes = (3..8).map(|byte| bits >> (8 * byte) & 0xff).sum::<u64>();
            // This is the sum as a float, which AVX2 has no conversion for.
            let sum = f64::from_bits(MAGIC.to_bits() | ((bytes << 16) + (bits & 0xff_ffff))) - MAGIC;
            *draw = (sum - MEAN * FRACTION) * scale;
        })
    }

    /// A standard normal draw, by Marsaglia's polar method. `libm` gives the same bits on every machine.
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
    fn bell_shaped_draws_have_the_moments_of_normal_ones() {
        let mut draws = vec![0.0; 200_000];
        Key(5).bell_shaped(77, &mut draws);
        let moment = |power| draws.iter().map(|draw| draw.powi(power)).sum::<f64>() / draws.len() as f64;
        assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.01 && (moment(4) - 3.0).abs() < 0.3);
    }

    #[test]
    fn normals_in_bulk_are_the_same_draws() {
        let mut draws = vec![0.0; 100_003];
        Key(5).nearly_normals(77, &mut draws);
        for (draw, index) in draws.into_iter().zip(77..) {
            assert!((draw / Key(5).normal(index) - 1.0).abs() < 1e-15, "at {index}");
        }
    }
}
