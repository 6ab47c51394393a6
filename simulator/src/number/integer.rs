//! Integer types, as values, so that one loop serves them all.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Integer {
    pub bits: u32,
    pub mask: u64,
    /// The sign bit, or 0 if it is unsigned.
    pub sign: u64,
}

#[inline(always)]
pub fn low_bits(count: u64) -> u64 {
    if count < 64 { !(u64::MAX << count) } else { u64::MAX }
}

impl Integer {
    pub fn new(bits: u32, is_signed: bool) -> Integer {
        Integer { bits, mask: low_bits(bits.into()), sign: u64::from(is_signed) << (bits - 1) }
    }

    #[inline(always)]
    pub fn is_signed(self) -> bool {
        self.sign != 0
    }

    /// Replaces the unspecified high bits with the sign, or with zeros.
    #[inline(always)]
    pub fn extend(self, bits: u64) -> u64 {
        (bits & self.mask ^ self.sign).wrapping_sub(self.sign)
    }

    /// A number that is ordered as the value is.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> u64 {
        bits & self.mask ^ self.sign
    }

    pub fn value(self, bits: u64) -> i128 {
        i128::from(self.rank(bits)) - i128::from(self.sign)
    }

    pub fn min(self) -> i128 {
        -i128::from(self.sign)
    }

    pub fn max(self) -> i128 {
        i128::from(self.mask ^ self.sign)
    }

    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(self.min(), self.max()) as u64
    }
}

/// The signed value of the low `bits` bits.
#[inline(always)]
pub fn sign_extended(value: u64, bits: u32) -> i64 {
    let unused = 64u32.wrapping_sub(bits);
    (value.wrapping_shl(unused) as i64).wrapping_shr(unused)
}
