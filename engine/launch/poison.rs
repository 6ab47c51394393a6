//! What memory holds wherever a kernel has no business.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::random::Key;
use kernspec_oracles::vectorised;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poison {
    Nan,
    Huge,
    /// What a careless kernel counts on. It serves only to explain a failure.
    Zero,
}

/// Which poison each kind of place gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poisons {
    /// Guards, and the gaps between strides.
    pub outside: Poison,
    /// Outputs and work buffers.
    pub unwritten: Poison,
    /// The elements of inputs that the spec marks `unused`.
    pub unused: Poison,
}

impl Poisons {
    pub const fn all(poison: Poison) -> Poisons {
        Poisons { outside: poison, unwritten: poison, unused: poison }
    }
}

impl Poison {
    /// For memory whose dtype is not known: a byte that is this poison in every float.
    pub fn byte(self) -> u8 {
        match self {
            Poison::Nan => 0xff,
            Poison::Huge => 0x7b,
            Poison::Zero => 0,
        }
    }

    /// NaN and huge never agree, in integers either.
    pub fn pattern(self, dtype: Dtype, key: Key) -> Pattern {
        let (noisy, fixed): (u64, u64) = match (self, dtype.format()) {
            (Poison::Zero, _) => (0, 0),
            (Poison::Nan, None) if dtype == Dtype::I4 => (0x1111_1111_1111_1111, 0x6666_6666_6666_6666),
            (Poison::Huge, None) if dtype == Dtype::I4 => (0x1111_1111_1111_1111, 0x8888_8888_8888_8888),
            // Its one NaN has every bit set.
            (Poison::Nan, _) if dtype == Dtype::F8e4m3 => (0x8080_8080_8080_8080, 0x7f7f_7f7f_7f7f_7f7f),
            (Poison::Huge, _) if dtype == Dtype::F8e4m3 => (0x8383_8383_8383_8383, 0x7878_7878_7878_7878),
            // In no byte all zeros or all ones, which are what stray writes tend to leave.
            (Poison::Nan, None) => (0x3d3d_3d3d_3d3d_3d3d, 0x4242_4242_4242_4242),
            (Poison::Huge, None) => (0x3d3d_3d3d_3d3d_3d3d, 0x8080_8080_8080_8080),
            (_, Some(format)) => {
                let (width, fraction_bits) = (dtype.bits() as u32, format.precision as u32 - 1);
                let (sign, fraction) = (1 << (width - 1), (1 << fraction_bits) - 1);
                let exponent = (sign - 1) & !fraction;
                let fixed = if self == Poison::Nan {
                    exponent | 1 << (fraction_bits - 1)
                } else {
                    exponent - (1 << fraction_bits)
                };
                let each_element = u64::MAX / (u64::MAX >> (64 - width));
                // The sign varies, so that the huge one spoils both a maximum and a minimum.
                ((sign | fraction) * each_element, fixed * each_element)
            }
        };
        Pattern { key, noisy, fixed, width: dtype.bits() }
    }
}

/// One buffer's poison. Some of its bits are noise, so that poison copied from elsewhere still shows.
#[derive(Clone, Copy)]
pub struct Pattern {
    key: Key,
    noisy: u64,
    fixed: u64,
    /// The bits of one element.
    width: usize,
}

/// Each run of so many words is this noise, mixed with one draw of its own.
const NOISE: [u64; 128] = {
    let (mut noise, mut word) = ([0; 128], 0);
    while word < noise.len() {
        noise[word] = Key(0).bits(word as u64);
        word += 1;
    }
    noise
};

impl Pattern {
    #[inline(always)]
    fn word(self, draw: u64, noise: u64) -> u64 {
        (draw ^ noise) & self.noisy | self.fixed
    }

    /// In its lowest bits, the element at a place in the buffer.
    #[inline]
    pub fn element(self, place: usize) -> u64 {
        let (word, shift) = (place * self.width / 64, place * self.width % 64);
        self.word(self.key.bits((word / NOISE.len()) as u64), NOISE[word % NOISE.len()]) >> shift
    }

    /// The buffer's bytes from `start` on.
    pub fn fill(self, mut start: usize, mut bytes: &mut [u8]) {
        const RUN: usize = size_of::<[u64; NOISE.len()]>();
        let mut words = [[0; 8]; NOISE.len()];
        vectorised!(while let Some(part) =
            bytes.split_off_mut(..bytes.len().min(RUN - start % RUN)).filter(|part| !part.is_empty())
        {
            let draw = self.key.bits((start / RUN) as u64);
            let first = start % RUN / 8;
            let fill = |words: &mut [[u8; 8]]| {
                words
                    .iter_mut()
                    .zip(&NOISE[first..])
                    .for_each(|(to, &noise)| *to = self.word(draw, noise).to_le_bytes())
            };
            if let ((whole, []), 0) = (part.as_chunks_mut(), start % 8) {
                fill(whole);
            } else {
                fill(&mut words);
                part.copy_from_slice(&words.as_flattened()[start % 8..][..part.len()]);
            }
            start += part.len();
        })
    }
}

#[cfg(test)]
mod tests {
    use kernspec_oracles::dtype::Values;

    use super::*;

    #[test]
    fn one_poison_is_nan_and_the_other_is_huge_and_finite() {
        for (dtype, place) in Dtype::all()
            .filter(|dtype| !dtype.is_complex())
            .flat_map(|dtype| (0..2000).step_by(7).map(move |place| (dtype, place)))
        {
            let both = Values::from_bits(
                [Poison::Nan, Poison::Huge].map(|which| which.pattern(dtype, Key(7)).element(place)).into_iter(),
                dtype,
            );
            let [first, second] = [0, 1].map(|index| both.get(index).to_f64());
            match dtype.format() {
                Some(format) => {
                    assert!(first.is_nan() && (format.max / 2.0..=format.max).contains(&second.abs()), "{dtype}")
                }
                None => assert!(first != second && first.abs() > 1.0 && second.abs() > 1.0, "{dtype}"),
            }
        }
    }

    #[test]
    fn any_run_of_bytes_has_the_elements_of_its_places_and_they_seldom_repeat() {
        let (pattern, mut bytes) = (Poison::Nan.pattern(Dtype::F32, Key(7)), vec![0; 5004]);
        pattern.fill(1020, &mut bytes);
        let elements: Vec<u32> = bytemuck::pod_collect_to_vec(&bytes);
        assert!(elements.iter().zip(255..).all(|(&bits, place)| bits == pattern.element(place) as u32));
        assert_eq!(std::collections::BTreeSet::from_iter(&elements).len(), elements.len());
    }
}
