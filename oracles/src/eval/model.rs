//! The arithmetic that a kernel promises, and the accuracy that its language allows each function.

use super::number::{Real, UNIFORM_SPREAD, quadrature_of};
use crate::bulk::choose;
use crate::format::{Format, power_of_two};
use crate::graph::op::{Binary, Unary};

/// Whose table of accuracies applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MathLibrary {
    Cpu,
    Wgsl,
    OpenCl,
    Cuda,
    Metal,
}

#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub compute: Format,
    /// What the operands of a product may be rounded to.
    pub matmul: Option<Format>,
    pub library: MathLibrary,
    /// The kernel is built with its compiler's fast-math option, or calls functions such as `__logf` or `native_sin`.
    pub fast_math: bool,
    /// `tanh` may be NVIDIA's 11-bit instruction, as with `__tanhf` or `--use_fast_math`. It stands apart from
    /// `fast_math`, since it is coarse enough to hide the difference between the two forms of GELU.
    pub fast_tanh: bool,
    /// Whether subnormals with the exponent range of f32 or wider may become zero.
    pub flushes: bool,
    /// The same for f16.
    pub flushes_f16: bool,
    /// Whether exact data must give exact results. A kernel that works by a transform, as Winograd's does, cannot.
    pub keeps_exact: bool,
}

const DIVISION_ULPS: f64 = 2.5;
const LIBRARY_ULPS: f64 = 4.0;

impl Model {
    pub fn new(compute: Format, library: MathLibrary) -> Model {
        Model {
            compute,
            matmul: None,
            library,
            fast_math: false,
            fast_tanh: false,
            flushes: true,
            flushes_f16: false,
            keeps_exact: true,
        }
    }

    /// The unit roundoff. In f64 it is doubled, since the oracle rounds as much as the kernel.
    #[inline]
    pub fn unit(&self) -> f64 {
        self.compute.unit() * if self.compute.precision == Format::F64.precision { 2.0 } else { 1.0 }
    }

    #[inline(always)]
    pub fn may_flush(&self, format: Format) -> bool {
        if format.max == Format::F16.max { self.flushes_f16 } else { self.flushes && !format.is_8_bit() }
    }

    /// WGSL lets a conversion give either neighbour.
    #[inline(always)]
    pub fn converts_to_nearest(&self) -> bool {
        self.library != MathLibrary::Wgsl
    }

    #[inline]
    pub(crate) fn ulps(&self, count: f64, value: f64) -> f64 {
        count * 2.0 * self.unit() * value.abs()
    }

    /// What a result that underflows `format` can lose.
    #[inline]
    pub(crate) fn underflow(&self, format: Format) -> f64 {
        // Twice, for library functions that stop at the last exponent.
        if self.may_flush(format) { 2.0 * format.min_normal() } else { format.ulp(0.0) }
    }

    #[inline(always)]
    pub fn is_f32(&self) -> bool {
        self.compute.precision == Format::F32.precision
    }

    /// Says again what [`Self::is_f32`] has said, so that the compiler knows it.
    #[inline(always)]
    pub fn in_f32(&self) -> Model {
        Model { compute: Format::F32, ..*self }
    }

    /// Whether the oracle has range to spare, so that it can square any error.
    #[inline(always)]
    pub fn is_narrow(&self) -> bool {
        self.compute.precision < Format::F64.precision
    }

    /// A computed result with independent `errors`, its overflow marked and its underflow allowed for.
    #[inline(always)]
    pub(crate) fn finish<const N: usize>(&self, value: f64, hard: f64, errors: [f64; N], may_underflow: bool) -> Real {
        // A step's own error is worked out at the oracle's value, but made at the kernel's, which may be a jump away.
        let (size, hard) = (value.abs(), hard * (1.0 + (32.0 * self.unit()).min(1.0 / 64.0)));
        let underflows = may_underflow & (size < 2.0 * self.compute.min_normal() + hard);
        let lost = choose(underflows, self.underflow(self.compute), 0.0);
        let spread = lost * UNIFORM_SPREAD;
        let typical = match self.is_narrow() {
            true => errors.iter().fold(spread * spread, |squares, error| squares + error * error).sqrt(),
            false if underflows => quadrature_of([quadrature_of(errors), spread]),
            false => quadrature_of(errors),
        };
        // A wide bound alone does not excuse an overflow.
        let reach = size + choose(hard < size / 64.0, hard, size / 64.0);
        Real { value, hard: hard + lost, typical }.checked_if(reach <= self.compute.max)
    }

    /// As [`Self::finish`], for a result that its own step may move by up to `allowance`.
    #[inline(always)]
    pub(crate) fn rounded(&self, result: Real, allowance: f64, may_underflow: bool) -> Real {
        self.finish(result.value, result.hard + allowance, [result.typical, allowance * UNIFORM_SPREAD], may_underflow)
    }

    /// `x` where a kernel may round it to `format`, with a relative error of up to `unit`.
    #[inline(always)]
    pub(crate) fn may_round(&self, x: Real, format: Format, unit: f64) -> Real {
        let is_subnormal = x.value != 0.0 && x.value.abs() < format.min_normal();
        if !x.value.is_finite() || x.hard == 0.0 && format.holds(x.value) && !is_subnormal {
            x
        } else if x.value.abs() > format.max {
            Real::unchecked(x.value)
        } else {
            let lost = if x.value.abs() < format.min_normal() + x.hard { self.underflow(format) } else { 0.0 };
            Real {
                hard: x.hard + unit * (x.value.abs() + x.hard) + lost,
                ..x.allow(format.unit() * x.value.abs() + lost)
            }
        }
    }

    /// Whether [`Self::load`] gives `value` no error.
    #[inline(always)]
    pub(crate) fn loads_exactly(&self, value: f64) -> bool {
        ((value == 0.0) | (value.abs() >= self.compute.min_normal())) & (self.compute.round(value) == value)
    }

    /// An input or a constant, as the kernel's arithmetic holds it.
    #[inline(always)]
    pub(crate) fn load(&self, value: f64) -> Real {
        let exact = Real::exact(value);
        if self.loads_exactly(value) { exact } else { self.may_round(exact, self.compute, self.compute.unit()) }
    }

    /// An absolute error that specifications state for f32 and f16. For f64 it shrinks with the precision.
    #[inline(always)]
    fn absolute(&self, single: i32, half: i32) -> f64 {
        match self.compute.precision {
            53 => power_of_two(single - 28),
            24 => power_of_two(single),
            precision => power_of_two(half + 11 - precision),
        }
    }

    /// Whether `sin`, `log` and `tanh` promise only an absolute error.
    #[inline(always)]
    fn is_coarse(&self) -> bool {
        match self.library {
            MathLibrary::Cpu => false,
            MathLibrary::OpenCl | MathLibrary::Cuda => self.fast_math,
            // Metal compiles with fast math unless told otherwise.
            MathLibrary::Wgsl | MathLibrary::Metal => true,
        }
    }

    fn sine_error(&self, x: f64) -> f64 {
        let single = match self.library {
            MathLibrary::Cuda => -20,
            MathLibrary::Metal => -13,
            _ => -11,
        };
        if self.is_coarse() { self.absolute(single, -7) + self.ulps(1.0, x) } else { 0.0 }
    }

    #[inline(always)]
    fn tanh_error(&self, y: f64) -> f64 {
        let from_exp = if self.is_coarse() { 1e-5 * self.absolute(0, 9) } else { 0.0 };
        if self.fast_tanh { from_exp + self.absolute(-11, -10) * y.abs() } else { from_exp }
    }

    fn atan2_ulps(&self) -> f64 {
        match self.library {
            MathLibrary::Wgsl | MathLibrary::OpenCl if self.is_coarse() && self.compute == Format::F32 => 4100.0,
            // As `atan(y / x) + pi`.
            MathLibrary::Metal => 5.0 + DIVISION_ULPS + 1.0,
            _ => 6.0,
        }
    }

    #[inline(always)]
    fn log_error(&self, x: f64) -> f64 {
        if self.is_coarse() && (0.5..=2.0).contains(&x) { self.absolute(-21, -7) } else { 0.0 }
    }

    /// The error allowed for `op` at an exact `x`, where it gives `y`.
    #[inline(always)]
    pub(crate) fn unary_allowance(&self, op: Unary, x: f64, y: f64) -> f64 {
        let exp_ulps = (3.0 + 2.0 * x.abs().min(1000.0)).max(LIBRARY_ULPS);
        // Without a built-in, these come from `log` and `exp`, but must still keep ten bits near zero.
        let by_hand = |error: f64| if self.is_coarse() { error.min(x.abs() / 1024.0) } else { 0.0 };
        match op {
            Unary::Square => self.ulps(1.0, y),
            Unary::Sqrt | Unary::Rsqrt => self.ulps(2.0 + DIVISION_ULPS, y),
            Unary::Exp | Unary::Exp2 => self.ulps(exp_ulps, y),
            Unary::Expm1 => self.ulps(if x > 0.0 { exp_ulps } else { LIBRARY_ULPS }, y) + by_hand(self.ulps(4.0, 1.0)),
            Unary::Log | Unary::Log2 => self.ulps(LIBRARY_ULPS, y) + self.log_error(x),
            Unary::Log1p => self.ulps(LIBRARY_ULPS, y) + by_hand(self.log_error(1.0 + x)),
            Unary::Sin | Unary::Cos => self.ulps(LIBRARY_ULPS, y) + self.sine_error(x),
            Unary::Tan => self.ulps(6.0, y) + self.sine_error(x) * (1.0 + y.abs()) * y.hypot(1.0),
            Unary::Tanh => self.ulps(5.0, y) + self.tanh_error(y),
            Unary::Erf if self.library == MathLibrary::OpenCl => self.ulps(16.0, y).max(self.absolute(-20, -9)),
            Unary::Erf => self.ulps(LIBRARY_ULPS, y).max(self.absolute(-20, -9)),
            Unary::Sigmoid => {
                self.ulps(exp_ulps, y * (1.0 - y)) + self.ulps(1.0 + DIVISION_ULPS, y) + self.ulps(1.0, 1.0)
            }
            Unary::Softplus => self.ulps(2.0 * LIBRARY_ULPS, y) + self.ulps(1.0, 1.0) + self.log_error(1.0),
            _ => 0.0,
        }
    }

    /// The error allowed for `op` at exact `a` and `b`, where it gives `y`.
    #[inline(always)]
    pub(crate) fn binary_allowance(&self, op: Binary, a: f64, b: f64, y: f64) -> f64 {
        match op {
            Binary::Mul => self.ulps(1.0, y),
            // As `a * (1 / b)`, where the reciprocal may underflow.
            Binary::Div => {
                let may_underflow = b.abs() * self.compute.min_normal() > 0.5;
                self.ulps(DIVISION_ULPS, y) + choose(may_underflow, a.abs() * self.underflow(self.compute), 0.0)
            }
            // As `a - b * trunc(a / b)`.
            Binary::Mod | Binary::Fmod => self.ulps(1.0 + DIVISION_ULPS, a) + self.ulps(1.0, y),
            // As `exp(b * log(a))`, which is how WGSL defines it and how many kernels write it.
            Binary::Pow if y != 0.0 => {
                let least = if matches!(self.library, MathLibrary::OpenCl | MathLibrary::Metal) { 16.0 } else { 4.5 };
                self.ulps(least + 7.0 * libm::log(y.abs()).abs(), y) + (y * b).abs() * self.log_error(a.abs())
            }
            Binary::Atan2 => self.ulps(self.atan2_ulps(), y),
            _ => 0.0,
        }
    }
}
