//! Floating-point formats, and rounding an f64 to them.

use crate::bulk::choose;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Format {
    pub name: &'static str,
    /// Significand bits, the implicit leading bit included.
    pub precision: i32,
    /// The exponent of the smallest normal number.
    pub min_exponent: i32,
    /// The largest finite value.
    pub max: f64,
}

/// 2^`exponent`, for exponents from -1074 to 1023.
#[inline]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(if exponent >= -1022 { ((exponent + 1023) as u64) << 52 } else { 1 << (exponent + 1074) })
}

impl Format {
    pub const F64: Format = Format { name: "f64", precision: 53, min_exponent: -1022, max: f64::MAX };
    pub const F32: Format = Format { name: "f32", precision: 24, min_exponent: -126, max: f32::MAX as f64 };
    pub const TF32: Format = Format { name: "tf32", precision: 11, min_exponent: -126, max: 3.4011621342146535e38 };
    pub const F16: Format = Format { name: "f16", precision: 11, min_exponent: -14, max: 65504.0 };
    pub const BF16: Format = Format { name: "bf16", precision: 8, min_exponent: -126, max: 3.3895313892515355e38 };
    pub const F8E4M3: Format = Format { name: "f8e4m3", precision: 4, min_exponent: -6, max: 448.0 };
    pub const F8E5M2: Format = Format { name: "f8e5m2", precision: 3, min_exponent: -14, max: 57344.0 };
    pub const ALL: [Format; 7] = [Self::F64, Self::F32, Self::TF32, Self::F16, Self::BF16, Self::F8E4M3, Self::F8E5M2];

    pub fn named(name: &str) -> Option<Format> {
        Self::ALL.into_iter().find(|format| format.name == name)
    }

    /// False only for f8e4m3, where an overflow gives NaN or saturates, depending on the device.
    #[inline(always)]
    pub fn has_infinity(self) -> bool {
        self.max != Self::F8E4M3.max
    }

    #[inline(always)]
    pub fn is_8_bit(self) -> bool {
        self.precision <= Self::F8E4M3.precision
    }

    /// The unit roundoff: the largest relative error of rounding to nearest.
    #[inline(always)]
    pub fn unit(self) -> f64 {
        power_of_two(-self.precision)
    }

    #[inline(always)]
    pub fn min_normal(self) -> f64 {
        power_of_two(self.min_exponent)
    }

    /// The spacing of this format's values around `x`.
    #[inline(always)]
    pub fn ulp(self, x: f64) -> f64 {
        // Masking out the sign and the fraction leaves the power of two at or below |x|.
        let binade = f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
        let binade = choose(binade < self.min_normal(), self.min_normal(), binade);
        choose(binade < power_of_two(1023), binade, power_of_two(1023)) * power_of_two(1 - self.precision)
    }

    /// Rounds to nearest, ties to even.
    #[inline(always)]
    pub fn round(self, x: f64) -> f64 {
        match self.precision {
            53 => x,
            24 => x as f32 as f64,
            _ => self.round_with(x, f64::round_ties_even),
        }
    }

    /// Rounds the significand with `to_integer`, such as `f64::floor`. A result past the largest value becomes
    /// infinite.
    #[inline(always)]
    pub fn round_with(self, x: f64, to_integer: impl Fn(f64) -> f64) -> f64 {
        let ulp = self.ulp(x);
        let rounded = to_integer(x / ulp) * ulp;
        if rounded.abs() > self.max { f64::INFINITY.copysign(x) } else { rounded }
    }

    /// Whether `x` is exactly representable in this format. NaN counts as representable.
    #[inline(always)]
    pub fn holds(self, x: f64) -> bool {
        self.round(x) == x || x.is_nan()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;

    #[test]
    fn rounding_agrees_with_the_half_crate() {
        for index in 0..200_000 {
            let single = f32::from_bits(Key(1).bits(index) as u32 & 0xffff_f800);
            if !single.is_nan() {
                assert_eq!(Format::F16.round(single.into()), half::f16::from_f32(single).to_f64(), "{single:e}");
                assert_eq!(Format::BF16.round(single.into()), half::bf16::from_f32(single).to_f64(), "{single:e}");
            }
        }
    }

    #[test]
    fn spacing_stops_shrinking_at_the_subnormals() {
        assert_eq!(Format::F32.ulp(1.5), f32::EPSILON.into());
        assert_eq!(Format::F16.ulp(0.0), power_of_two(-24));
        assert_eq!(Format::F64.ulp(0.0), f64::from_bits(1));
    }
}
