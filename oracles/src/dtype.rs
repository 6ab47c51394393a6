//! Element types (dtypes), and how their values are encoded in memory.

use std::fmt;

use bytemuck::Zeroable;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use crate::bulk::generate;
use crate::error::{Error, Result, Span};
use crate::format::Format;
use crate::vectorised;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    F64,
    F32,
    F16,
    Bf16,
    F8e4m3,
    F8e5m2,
    I64,
    I32,
    I16,
    I8,
    /// Two to a byte, the low nibble first.
    I4,
    U64,
    U32,
    U16,
    U8,
    Bool,
    /// Pairs of `f32`. In memory and in a graph, a complex tensor is a real one with a last axis of two.
    C64,
    C128,
}

/// The ratio of an f8e4m3 to the f16 with the same exponent field and fraction: their biases are 7 and 15.
const E4M3_OVER_F16: f64 = 256.0;

/// One number. A `u64` is held as the `i64` with the same bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Scalar::Bool(value) => value.into(),
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }

    pub fn to_int(self) -> Option<i64> {
        match self {
            Scalar::Bool(value) => Some(value.into()),
            Scalar::Int(value) => Some(value),
            Scalar::Float(_) => None,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scalar::Bool(value) => write!(f, "{value}"),
            Scalar::Int(value) => write!(f, "{value}"),
            Scalar::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl Dtype {
    const NAMED: [(Dtype, &'static str); 18] = [
        (Dtype::F64, "f64"),
        (Dtype::F32, "f32"),
        (Dtype::F16, "f16"),
        (Dtype::Bf16, "bf16"),
        (Dtype::F8e4m3, "f8e4m3"),
        (Dtype::F8e5m2, "f8e5m2"),
        (Dtype::I64, "i64"),
        (Dtype::I32, "i32"),
        (Dtype::I16, "i16"),
        (Dtype::I8, "i8"),
        (Dtype::I4, "i4"),
        (Dtype::U64, "u64"),
        (Dtype::U32, "u32"),
        (Dtype::U16, "u16"),
        (Dtype::U8, "u8"),
        (Dtype::Bool, "bool"),
        (Dtype::C64, "c64"),
        (Dtype::C128, "c128"),
    ];

    pub fn all() -> impl Iterator<Item = Dtype> {
        Self::NAMED.into_iter().map(|(dtype, _)| dtype)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].1
    }

    pub fn named(name: &str) -> Option<Dtype> {
        Self::all().find(|dtype| dtype.name() == name)
    }

    /// Looks up a dtype by name. The error suggests kernspec's name for a C, NumPy or PyTorch one, such as `float32`.
    pub fn parse(name: &str, span: Span) -> Result<Dtype> {
        Self::named(name).ok_or_else(|| {
            let short = match name.rsplit('.').next().unwrap_or(name).to_lowercase().as_str() {
                "double" => "f64".into(),
                "float" => "f32".into(),
                "half" => "f16".into(),
                "int" => "i32".into(),
                long => long.replace("float", "f").replace("fp", "f").replace("uint", "u").replace("int", "i"),
            };
            let short = short.replace("_t", "").replace('_', "").replace("e4m3fn", "e4m3").replace("complex", "c");
            let error = Error::unknown(span, "dtype", name, Self::all().map(Dtype::name));
            if Self::named(&short).is_some() { error.help(format!("did you mean `{short}`?")) } else { error }
        })
    }

    #[inline]
    pub fn bits(self) -> usize {
        match self {
            Dtype::C128 => 128,
            Dtype::F64 | Dtype::I64 | Dtype::U64 | Dtype::C64 => 64,
            Dtype::F32 | Dtype::I32 | Dtype::U32 => 32,
            Dtype::F16 | Dtype::Bf16 | Dtype::I16 | Dtype::U16 => 16,
            Dtype::F8e4m3 | Dtype::F8e5m2 | Dtype::I8 | Dtype::U8 | Dtype::Bool => 8,
            Dtype::I4 => 4,
        }
    }

    /// The size of one element in bytes, rounded up.
    #[inline]
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The dtype of the real and imaginary parts of a complex dtype. Any other dtype is returned unchanged.
    #[inline]
    pub fn part(self) -> Dtype {
        match self {
            Dtype::C64 => Dtype::F32,
            Dtype::C128 => Dtype::F64,
            _ => self,
        }
    }

    pub fn is_complex(self) -> bool {
        self.part() != self
    }

    /// The floating-point format, or `None` for integers and `bool`.
    #[inline]
    pub fn format(self) -> Option<Format> {
        match self {
            Dtype::F64 | Dtype::C128 => Some(Format::F64),
            Dtype::F32 | Dtype::C64 => Some(Format::F32),
            Dtype::F16 => Some(Format::F16),
            Dtype::Bf16 => Some(Format::BF16),
            Dtype::F8e4m3 => Some(Format::F8E4M3),
            Dtype::F8e5m2 => Some(Format::F8E5M2),
            _ => None,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.format().is_some()
    }

    #[inline]
    pub fn is_signed_int(self) -> bool {
        matches!(self, Dtype::I64 | Dtype::I32 | Dtype::I16 | Dtype::I8 | Dtype::I4)
    }

    /// The least and greatest value of an integer dtype.
    pub fn int_range(self) -> (i128, i128) {
        let bits = self.bits();
        match self {
            Dtype::Bool => (0, 1),
            _ if self.is_signed_int() => (-(1 << (bits - 1)), (1 << (bits - 1)) - 1),
            _ => (0, (1 << bits) - 1),
        }
    }

    /// The value of an integer of this dtype that is held in an `i64`. Only a `u64` differs from the `i64` itself.
    #[inline]
    pub fn widen(self, value: i64) -> i128 {
        if self == Dtype::U64 { (value as u64).into() } else { value.into() }
    }

    /// Wraps an integer to this dtype's width. A `bool` keeps all 8 bits, so that an invalid value such as 2 is
    /// noticed.
    #[inline]
    pub fn wrap(self, value: i64) -> i64 {
        let spare = 64 - self.bits();
        if self.is_signed_int() { (value << spare) >> spare } else { ((value as u64) << spare >> spare) as i64 }
    }

    /// The bits of `value`, rounded to this float dtype.
    #[inline]
    pub fn float_to_bits(self, value: f64) -> u64 {
        match self {
            Dtype::F32 => (value as f32).to_bits().into(),
            // Round to the format first: converting through f32 would round twice.
            Dtype::F16 => f16::from_f32(Format::F16.round(value) as f32).to_bits().into(),
            Dtype::Bf16 => bf16::from_f32(Format::BF16.round(value) as f32).to_bits().into(),
            Dtype::F8e5m2 => (f16::from_f32(Format::F8E5M2.round(value) as f32).to_bits() >> 8).into(),
            Dtype::F8e4m3 => {
                let half = f16::from_f32((Format::F8E4M3.round(value) / E4M3_OVER_F16) as f32);
                // 0x7f is NaN, which also stands for an overflow: f8e4m3 has no infinity.
                let magnitude = if half.is_finite() { half.to_bits() >> 7 & 0x7f } else { 0x7f };
                (half.to_bits() >> 8 & 0x80 | magnitude).into()
            }
            _ => value.to_bits(),
        }
    }

    #[inline]
    pub fn float_from_bits(self, bits: u64) -> f64 {
        match self {
            Dtype::F32 => f32::from_bits(bits as u32).into(),
            Dtype::F16 => f16::from_bits(bits as u16).to_f64(),
            Dtype::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Dtype::F8e5m2 => f16::from_bits((bits as u16) << 8).to_f64(),
            Dtype::F8e4m3 if bits & 0x7f == 0x7f => f64::NAN,
            Dtype::F8e4m3 => f16::from_bits(((bits & 0x80) << 8 | (bits & 0x7f) << 7) as u16).to_f64() * E4M3_OVER_F16,
            _ => f64::from_bits(bits),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Evaluates an expression with the dtype's size in bytes as a constant, so that loops over elements are specialised.
#[macro_export]
macro_rules! by_size {
    ($dtype:expr, |$size:ident| $work:expr) => {
        $crate::by_size!($dtype, $size, $work, 1 2 4 8)
    };
    ($dtype:expr, $size:ident, $work:expr, $($bytes:literal)*) => {
        match $dtype.size() {
            $($bytes => {
                const $size: usize = $bytes;
                $work
            })*
            _ => unreachable!("a complex tensor is stored as its parts"),
        }
    };
}

/// The elements of a tensor in row-major order, each exactly as its dtype holds it.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Float(Vec<f64>),
    Int(Vec<i64>),
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Values::Float(values) => values.len(),
            Values::Int(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A copy of the elements in the range `at`.
    pub fn part(&self, at: std::ops::Range<usize>) -> Values {
        match self {
            Values::Float(values) => Values::Float(values[at].into()),
            Values::Int(values) => Values::Int(values[at].into()),
        }
    }

    pub fn at(&self, indices: &[usize]) -> Values {
        match self {
            Values::Float(values) => Values::Float(indices.iter().map(|&index| values[index]).collect()),
            Values::Int(values) => Values::Int(indices.iter().map(|&index| values[index]).collect()),
        }
    }

    pub fn append(&mut self, more: Values) {
        match (self, more) {
            (Values::Float(values), Values::Float(more)) => values.extend(more),
            (Values::Int(values), Values::Int(more)) => values.extend(more),
            _ => unreachable!("the parts of one tensor are of one kind"),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Scalar {
        match self {
            Values::Float(values) => Scalar::Float(values[index]),
            Values::Int(values) => Scalar::Int(values[index]),
        }
    }

    #[inline]
    pub fn bits(&self, index: usize, dtype: Dtype) -> u64 {
        match self {
            Values::Float(values) => dtype.float_to_bits(values[index]),
            Values::Int(values) => values[index] as u64,
        }
    }

    /// Encodes elements from index `first` on, until `bytes` is full. Each element takes at least one byte, even an
    /// `i4`.
    pub fn encode(&self, first: usize, dtype: Dtype, bytes: &mut [u8]) {
        match (self, dtype) {
            (Values::Float(values), Dtype::F32) => vectorised!({
                for (bytes, &value) in bytes.as_chunks_mut().0.iter_mut().zip(&values[first..]) {
                    *bytes = (value as f32).to_le_bytes();
                }
            }),
            _ => by_size!(dtype, |SIZE| {
                for (bytes, index) in bytes.as_chunks_mut::<SIZE>().0.iter_mut().zip(first..) {
                    bytes.copy_from_slice(&self.bits(index, dtype).to_le_bytes()[..SIZE]);
                }
            }),
        }
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(bytes: &[u8], dtype: Dtype) -> Values {
        fn each<T: Zeroable + Send, const SIZE: usize>(bytes: &[u8], value: impl Fn(u64) -> T + Sync) -> Vec<T> {
            let elements = bytes.as_chunks::<SIZE>().0;
            generate(elements.len(), &|at, values| {
                vectorised!(for (slot, element) in values.iter_mut().zip(&elements[at]) {
                    let mut wide = [0; 8];
                    wide[..SIZE].copy_from_slice(element);
                    *slot = value(u64::from_le_bytes(wide));
                })
            })
        }
        match dtype {
            Dtype::F32 => Values::Float(each::<_, 4>(bytes, |bits| Dtype::F32.float_from_bits(bits))),
            _ if dtype.is_float() => {
                Values::Float(by_size!(dtype, |SIZE| each::<_, SIZE>(bytes, |bits| dtype.float_from_bits(bits))))
            }
            _ => Values::Int(by_size!(dtype, |SIZE| each::<_, SIZE>(bytes, |bits| dtype.wrap(bits as i64)))),
        }
    }

    pub fn from_bits(bits: impl Iterator<Item = u64>, dtype: Dtype) -> Values {
        if dtype.is_float() {
            Values::Float(bits.map(|bits| dtype.float_from_bits(bits)).collect())
        } else {
            Values::Int(bits.map(|bits| dtype.wrap(bits as i64)).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_8_bit_floats_have_the_values_of_the_ocp_standard() {
        let e4m3 = [0x01, 0x08, 0x38, 0x7e, 0xfe].map(|bits| Dtype::F8e4m3.float_from_bits(bits));
        assert_eq!(e4m3, [1.0 / 512.0, 1.0 / 64.0, 1.0, 448.0, -448.0]);
        let e5m2 = [0x01, 0x04, 0x3c, 0x7b, 0xfc].map(|bits| Dtype::F8e5m2.float_from_bits(bits));
        assert_eq!(e5m2, [1.0 / 65536.0, 1.0 / 16384.0, 1.0, 57344.0, f64::NEG_INFINITY]);
        assert_eq!([464.0, 465.0, f64::INFINITY].map(|value| Dtype::F8e4m3.float_to_bits(value)), [0x7e, 0x7f, 0x7f]);
    }

    #[test]
    fn an_8_bit_float_round_trips_and_rounds_ties_to_even() {
        for dtype in [Dtype::F8e4m3, Dtype::F8e5m2] {
            for bits in 0..256 {
                let (value, next) = (dtype.float_from_bits(bits), dtype.float_from_bits(bits + 1));
                let again = dtype.float_to_bits(value);
                assert!(again == bits || value.is_nan() && dtype.float_from_bits(again).is_nan(), "{dtype} {bits}");
                if value.is_finite() && next.is_finite() {
                    assert_eq!(dtype.float_to_bits(value.midpoint(next)), bits.next_multiple_of(2), "{dtype} {bits}");
                }
            }
        }
    }

    #[test]
    fn an_i4_wraps_at_eight() {
        assert_eq!([7, 8, 15, -9].map(|value| Dtype::I4.wrap(value)), [7, -8, -1, 7]);
    }
}
