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

    /// Fills `draws` with standard normal values in the precision of f32, as far out as 6.6, by Box and Muller's method.
    /// It has no branch and no 64-bit step, and is for inputs of millions of elements.
    pub fn quick_normals(self, first: usize, draws: &mut [f64]) {
        /// A block has the sines of so many points, and then their cosines.
        const POINTS: usize = 128;
        const UNIT: f32 = 1.0 / (1u32 << 31) as f32;
        let (mut squares, mut radii, mut angles) = ([0.0; POINTS], [0.0; POINTS], [0; POINTS]);
        let (mut index, mut rest, mut known) = (first, draws, None);
        while let Some(draws @ [_, ..]) = rest.split_off_mut(..rest.len().min(POINTS - index % POINTS)) {
            let (block, start, count) = (index / (2 * POINTS), index % POINTS, draws.len());
            // Several loops, since the CPU overlaps the iterations only of short ones.
            vectorised!({
                if known.replace((block, start, count)) != Some((block, start, count)) {
                    let (bits, points) = (self.bits(block as u64), squares.iter_mut().zip(&mut angles).take(count));
                    for ((square, angle), point) in points.zip(start as u32..) {
                        *square = ((hash(bits as u32, point) >> 1) as i32 as f32 + 0.5) * UNIT;
                        *angle = hash((bits >> 32) as u32, point) as i32;
                    }
                    squares[..count].iter_mut().for_each(|square| *square = -2.0 * approximate::log_f32(*square));
                    radii.iter_mut().zip(&squares[..count]).for_each(|(radius, square)| *radius = square.sqrt());
                }
                // An angle's last bit says which side of the circle it is on.
                let complement = |angle: i32| (i32::MAX - (angle ^ angle >> 31)) ^ -(angle & 1);
                for (draw, (radius, &angle)) in draws.iter_mut().zip(radii.iter().zip(&angles)) {
                    let angle = if (index / POINTS).is_multiple_of(2) { angle } else { complement(angle) };
                    *draw = (radius * approximate::quarter_sine(angle as f32 * UNIT)).into();
                }
            });
            index += count;
        }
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

/// As [`Key::bits`] in 32 bits, with MurmurHash3's finaliser.
#[inline(always)]
fn hash(key: u32, index: u32) -> u32 {
    let mut z = key.wrapping_add(index.wrapping_mul(0x9e37_79b9));
    z = (z ^ (z >> 16)).wrapping_mul(0x85eb_ca6b);
    z = (z ^ (z >> 13)).wrapping_mul(0xc2b2_ae35);
    z ^ (z >> 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quick_draws_are_normal_far_into_the_tails_and_independent_of_their_neighbours() {
        let mut draws = vec![0.0; 2_000_000];
        Key(5).quick_normals(256, &mut draws);
        for level in [-4.0, -3.0, -1.5, -0.5, 0.0, 0.01, 1.0, 2.0, 4.0] {
            let share = libm::erfc(level / std::f64::consts::SQRT_2) / 2.0;
            let above = draws.iter().filter(|&&draw| draw > level).count() as f64;
            assert!((above - 2e6 * share).abs() < 4.0 * (2e6 * share * (1.0 - share)).sqrt(), "{level}: {above}");
        }
        for lag in [1, 128, 256] {
            let pairs = || draws.iter().zip(&draws[lag..]);
            let mean = |of: fn(f64) -> f64| pairs().map(|(&a, &b)| of(a) * of(b)).sum::<f64>() / 2e6;
            assert!(mean(|x| x).abs() < 0.003 && mean(|x| x * x - 1.0).abs() < 0.006, "{lag}");
        }

        let mut part = [0.0; 600];
        Key(5).quick_normals(259, &mut part);
        assert_eq!(part, draws[3..603]);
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
