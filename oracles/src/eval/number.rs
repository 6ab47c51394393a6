//! The oracle's numbers: a float or an integer, together with how far a right kernel may be from it.

use bytemuck::Zeroable;

use crate::bulk::choose;

/// A value in f64, with its hard bound and its typical error.
///
/// A `hard` of NaN marks the element as *unchecked*: the formula leaves its domain, or f64 cannot evaluate it. An
/// infinite `hard` still requires a finite result, unless the value is infinite too: see [`Real::overflowed`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
pub struct Real {
    pub value: f64,
    /// No right kernel is further away than this.
    pub hard: f64,
    /// The root mean square error of a right kernel is below this.
    pub typical: f64,
}

/// An integer, with how far a right kernel may be from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
pub struct Whole {
    pub value: i64,
    /// Above zero if a float's bound straddled a step, such as `floor` or a comparison, on the way here. NaN if the
    /// element is unchecked.
    pub slack: f64,
}

/// The standard deviation of an error that is uniform on ±1.
pub(crate) const UNIFORM_STD_DEV: f64 = 0.577_350_269_189_625_8;

/// Combines two independent errors, as `sqrt(a² + b²)`.
#[inline(always)]
pub fn quadrature(a: f64, b: f64) -> f64 {
    quadrature_of([a, b])
}

/// The root of the sum of squares. Falls back to the slower `hypot` where the squares overflow or underflow.
#[inline(always)]
pub(crate) fn quadrature_of<const N: usize>(errors: [f64; N]) -> f64 {
    let squares: f64 = errors.iter().map(|error| error * error).sum();
    if (f64::MIN_POSITIVE..=f64::MAX).contains(&squares) || errors == [0.0; N] {
        squares.sqrt()
    } else {
        errors.into_iter().fold(0.0, f64::hypot)
    }
}

/// `a * b`, except that zero times infinity is zero: an unbounded error times an exact zero is no error.
#[inline]
pub(crate) fn mul_or_zero(a: f64, b: f64) -> f64 {
    choose((a == 0.0) | (b == 0.0), 0.0, a * b)
}

impl Real {
    #[inline]
    pub fn exact(value: f64) -> Real {
        Real { value, hard: 0.0, typical: 0.0 }
    }

    #[inline]
    pub fn unchecked(value: f64) -> Real {
        Real { value, hard: f64::NAN, typical: f64::NAN }
    }

    /// A finite number that is too large even for f64. It has the sign of `infinity`.
    #[inline]
    pub fn overflowed(infinity: f64) -> Real {
        Real { value: infinity, hard: f64::INFINITY, typical: f64::INFINITY }
    }

    #[inline]
    pub fn has_overflowed(self) -> bool {
        self.value.is_infinite() && self.hard == f64::INFINITY
    }

    #[inline(always)]
    pub(crate) fn checked_if(self, holds: bool) -> Real {
        Real { hard: choose(holds, self.hard, f64::NAN), typical: choose(holds, self.typical, f64::NAN), ..self }
    }

    /// A value with both errors equal to `distance`: for a jump that a kernel may or may not have taken.
    #[inline]
    pub(crate) fn within(value: f64, distance: f64) -> Real {
        Real { value, hard: distance, typical: distance }
    }

    #[inline]
    pub fn is_unchecked(self) -> bool {
        self.hard.is_nan()
    }

    /// Adds an independent error of up to `allowance`.
    #[inline(always)]
    pub(crate) fn allow(self, allowance: f64) -> Real {
        Real { hard: self.hard + allowance, typical: quadrature(self.typical, allowance * UNIFORM_STD_DEV), ..self }
    }

    #[inline]
    pub(crate) fn negated(self) -> Real {
        Real { value: -self.value, ..self }
    }
}

impl Whole {
    #[inline]
    pub fn exact(value: i64) -> Whole {
        Whole { value, slack: 0.0 }
    }

    #[inline]
    pub fn unchecked(value: i64) -> Whole {
        Whole { value, slack: f64::NAN }
    }

    #[inline]
    pub fn is_unchecked(self) -> bool {
        self.slack.is_nan()
    }

    /// An exact integer if `is_certain`, and an unchecked one otherwise.
    #[inline]
    pub(crate) fn exact_if(value: i64, is_certain: bool) -> Whole {
        if is_certain { Whole::exact(value) } else { Whole::unchecked(value) }
    }
}

/// What gathers, views and selects need of an element, so that one loop serves floats and integers.
pub(crate) trait Number: Copy + Default + Zeroable + Send + Sync {
    /// This value, with its errors widened so that `other` is also accepted.
    fn or(self, other: Self) -> Self;
    fn into_unchecked(self) -> Self;
}

impl Number for Real {
    fn or(self, other: Real) -> Real {
        let gap = if self.value == other.value { 0.0 } else { (self.value - other.value).abs() };
        if self.is_unchecked() || other.is_unchecked() || !gap.is_finite() {
            return self.into_unchecked();
        }
        Real {
            value: self.value,
            hard: self.hard.max(gap + other.hard),
            typical: self.typical.max(gap + other.typical),
        }
    }

    fn into_unchecked(self) -> Real {
        Real::unchecked(self.value)
    }
}

impl Number for Whole {
    fn or(self, other: Whole) -> Whole {
        let reach = self.value.abs_diff(other.value) as f64 + other.slack;
        Whole { slack: if self.slack >= reach || self.is_unchecked() { self.slack } else { reach }, ..self }
    }

    fn into_unchecked(self) -> Whole {
        Whole::unchecked(self.value)
    }
}
