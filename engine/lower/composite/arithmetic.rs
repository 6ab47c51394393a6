//! Operators on tensors, each of which adds a map to the schedule.

use kernspec_kernels::primitives::{Kind, Operation};

use super::builder::Tensor;

/// A tensor, or a number that becomes a constant of the other operand's kind.
pub trait Operand<'b> {
    fn beside(self, other: &Tensor<'b>) -> Tensor<'b>;
}

impl<'b> Operand<'b> for Tensor<'b> {
    fn beside(self, _: &Tensor<'b>) -> Tensor<'b> {
        self
    }
}

impl<'b> Operand<'b> for &Tensor<'b> {
    fn beside(self, _: &Tensor<'b>) -> Tensor<'b> {
        self.clone()
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, other: &Tensor<'b>) -> Tensor<'b> {
        if other.kind == Kind::Real { other.builder.real(self) } else { other.builder.whole(self as i64) }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<'b, O: Operand<'b>> std::ops::$name<O> for &Tensor<'b> {
            type Output = Tensor<'b>;

            fn $method(self, other: O) -> Tensor<'b> {
                self.with(Operation::$name, other)
            }
        }

        impl<'b, O: Operand<'b>> std::ops::$name<O> for Tensor<'b> {
            type Output = Tensor<'b>;

            fn $method(self, other: O) -> Tensor<'b> {
                self.with(Operation::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<'b> Tensor<'b> {
    pub fn number(&self, value: f64) -> Tensor<'b> {
        value.beside(self)
    }

    pub fn apply(&self, operation: Operation) -> Tensor<'b> {
        self.builder.map(operation, &[self])
    }

    pub fn with(&self, operation: Operation, other: impl Operand<'b>) -> Tensor<'b> {
        self.builder.map(operation, &[self, &other.beside(self)])
    }

    pub fn below(&self, other: impl Operand<'b>) -> Tensor<'b> {
        self.with(Operation::Less, other)
    }

    pub fn above(&self, other: impl Operand<'b>) -> Tensor<'b> {
        other.beside(self).below(self)
    }

    pub fn equals(&self, other: impl Operand<'b>) -> Tensor<'b> {
        self.with(Operation::Equal, other)
    }

    pub fn differs(&self, other: impl Operand<'b>) -> Tensor<'b> {
        self.with(Operation::NotEqual, other)
    }

    /// This is the condition.
    pub fn pick(&self, then: impl Operand<'b>, otherwise: impl Operand<'b>) -> Tensor<'b> {
        self.builder.map(Operation::Select, &[self, &then.beside(self), &otherwise.beside(self)])
    }

    pub fn abs(&self) -> Tensor<'b> {
        match self.kind {
            Kind::Real => self.with(Operation::CopySign, 1.0),
            Kind::Signed => self.with(Operation::Max, self * -1.0),
            Kind::Unsigned => self.clone(),
        }
    }

    pub fn clamped(&self, low: f64, high: f64) -> Tensor<'b> {
        self.with(Operation::Max, low).with(Operation::Min, high)
    }

    /// Whether a real's sign bit is set.
    pub fn is_negative(&self) -> Tensor<'b> {
        self.number(1.0).with(Operation::CopySign, self).below(0.0)
    }

    /// Times 2^`exponent`, which may be up to twice what one real holds.
    pub fn scaled(&self, exponent: &Tensor<'b>) -> Tensor<'b> {
        let half = (exponent * 0.5).apply(Operation::Floor);
        self * half.apply(Operation::PowerOfTwo) * (exponent - &half).apply(Operation::PowerOfTwo)
    }
}
