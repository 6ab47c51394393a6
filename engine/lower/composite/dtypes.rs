//! Loads, stores and casts. A float that the primitives do not convert is taken apart by arithmetic.

use kernspec_kernels::primitives::Operation::{And, CopySign, Exponent, Floor, Max, Min, Round, ShiftLeft, ShiftRight};
use kernspec_kernels::primitives::{Encoding, Kind, Primitive};
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::format::power_of_two;

use super::builder::{Builder, Tensor};

/// The elements of one of the launch's buffers.
pub struct Stored<'b> {
    pub elements: Tensor<'b>,
    pub dtype: Dtype,
}

pub fn kind_of(dtype: Dtype) -> Kind {
    match dtype {
        Dtype::U64 => Kind::Unsigned,
        _ if dtype.is_float() => Kind::Real,
        _ => Kind::Signed,
    }
}

impl Builder {
    /// `None` for a float that moves as its bits.
    fn encoding(&self, dtype: Dtype) -> Option<Encoding> {
        match dtype {
            Dtype::F64 => Some(Encoding::F64),
            Dtype::F32 => Some(Encoding::F32),
            Dtype::F16 if !self.is_double() => Some(Encoding::F16),
            Dtype::Bf16 if !self.is_double() => Some(Encoding::Bf16),
            _ if dtype.is_float() => None,
            _ if dtype.is_signed_int() => Some(Encoding::Signed(dtype.bits())),
            _ => Some(Encoding::Unsigned(dtype.bits())),
        }
    }
}

impl<'b> Stored<'b> {
    fn read(&self, encoding: Encoding, kind: Kind) -> Tensor<'b> {
        self.elements.builder.elementwise(Primitive::Load(encoding), kind, kind, &[&self.elements])
    }

    fn write(&self, encoding: Encoding, x: &Tensor) {
        x.builder.step(Primitive::Store(encoding), x.kind, self.elements.shape(), 1, &[(&self.elements, 0), (x, 0)]);
    }

    pub fn bits(&self) -> Tensor<'b> {
        self.read(Encoding::Unsigned(self.dtype.bits()), Kind::Signed)
    }

    pub fn store_bits(&self, bits: &Tensor) {
        self.write(Encoding::Unsigned(self.dtype.bits()), bits);
    }

    pub fn load(&self) -> Tensor<'b> {
        match self.elements.builder.encoding(self.dtype) {
            Some(encoding) => self.read(encoding, kind_of(self.dtype)),
            None => Fields::of(self.dtype).decode(&self.bits().to(Kind::Real)),
        }
    }

    pub fn store(&self, x: &Tensor) {
        let x = x.to(kind_of(self.dtype));
        match x.builder.encoding(self.dtype) {
            Some(encoding) => self.write(encoding, &x),
            None => self.store_bits(&Fields::of(self.dtype).encode(&x).to(Kind::Signed)),
        }
    }
}

pub fn cast<'b>(x: &Tensor<'b>, dtype: Dtype) -> Tensor<'b> {
    let (x, spare) = (x.to(kind_of(dtype)), (64 - dtype.bits()) as f64);
    match dtype.format() {
        Some(format) if format.precision >= x.builder.format.precision => x,
        Some(_) => Fields::of(dtype).decode(&Fields::of(dtype).encode(&x)),
        None if spare == 0.0 => x,
        None if dtype.is_signed_int() => x.with(ShiftLeft, spare).with(ShiftRight, spare),
        None => x.with(And, dtype.int_range().1 as f64),
    }
}

/// A float that is narrower than the reals, so that a real holds its bits as a whole number.
struct Fields {
    fraction_bits: f64,
    min_exponent: f64,
    /// What the implicit bit, and the sign bit, add to the bits.
    binade: f64,
    sign: f64,
    /// The bits that follow those of the largest number.
    overflow: f64,
    has_infinity: bool,
}

impl Fields {
    fn of(dtype: Dtype) -> Fields {
        let format = dtype.format().expect("only floats have fields");
        Fields {
            fraction_bits: (format.precision - 1).into(),
            min_exponent: format.min_exponent.into(),
            binade: power_of_two(format.precision - 1),
            sign: power_of_two(dtype.bits() as i32 - 1),
            overflow: (dtype.float_to_bits(format.max) + 1) as f64,
            has_infinity: format.has_infinity(),
        }
    }

    fn encode<'b>(&self, x: &Tensor<'b>) -> Tensor<'b> {
        let exponent = x.apply(Exponent).with(Max, self.min_exponent);
        let significand = x.abs().scaled(&(x.number(self.fraction_bits) - &exponent)).apply(Round);
        let size = ((exponent - self.min_exponent) * self.binade + significand).with(Min, self.overflow);
        x.equals(x).pick(x.is_negative() * self.sign + size, self.sign - 1.0)
    }

    fn decode<'b>(&self, bits: &Tensor<'b>) -> Tensor<'b> {
        let is_negative = bits.above(self.sign - 1.0);
        let size = bits - &is_negative * self.sign;
        let binades = ((&size * (1.0 / self.binade)).apply(Floor) - 1.0).with(Max, 0.0);
        let finite = (&size - &binades * self.binade).scaled(&(binades + (self.min_exponent - self.fraction_bits)));
        let special =
            size.equals(self.overflow).pick(if self.has_infinity { f64::INFINITY } else { f64::NAN }, f64::NAN);
        size.below(self.overflow).pick(finite, special).with(CopySign, bits.number(0.5) - is_negative)
    }
}
