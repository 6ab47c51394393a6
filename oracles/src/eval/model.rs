//! The error model: the precision that a kernel promises, and the accuracy that its language allows each function.
//!
//! `docs/bounds.md` lists the allowances and their sources.

use super::number::{Real, UNIFORM_STD_DEV, mul_or_zero, quadrature_of};
use crate::bulk::choose;
use crate::format::{Format, power_of_two};
use crate::graph::op::{Binary, Unary};

/// The language whose stated accuracy applies to math functions.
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
    /// The precision that the kernel promises to compute in.
    pub compute: Format,
    /// A narrower format that the operands of a matrix product may be rounded to.
    pub matmul: Option<Format>,
    pub library: MathLibrary,
    /// The kernel is built with its compiler's fast-math option, or calls functions such as `__logf` or `native_sin`.
    pub fast_math: bool,
    /// `tanh` may be NVIDIA's 11-bit instruction, as with `__tanhf` or `--use_fast_math`. This is separate from
    /// `fast_math`, since it is coarse enough to hide the difference between the two forms of GELU.
    pub fast_tanh: bool,
    /// Whether subnormals may flush to zero in f64, f32, TF32 and bf16.
    pub flushes: bool,
    /// Whether f16 subnormals may flush to zero.
    pub flushes_f16: bool,
    /// Whether exact data must give exact results. False for a kernel that uses a transform, such as Winograd or FFT.
    pub keeps_exact: bool,
    /// The kernel computes products by a transform, whose errors follow the norms of the operands. This scales them.
    pub normwise: Option<f64>,
    /// Products of 8-bit floats may run on tensor cores, which accumulate them in 13 bits.
    pub has_tensor_cores: bool,
    /// The kernel is known to use tensor cores, so a product of any operands may have its sum truncated. It may build
    /// f32 products from several narrow ones, as 3xTF32 does.
    pub truncates_sums: bool,
    /// For a first try in SIMD, which takes fewer steps. Where a result underflows or an error is infinite, a rule
    /// then gives an unchecked element. Anywhere else it gives the same bits.
    pub is_optimistic: bool,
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
            normwise: None,
            has_tensor_cores: false,
            truncates_sums: false,
            is_optimistic: false,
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

    /// Whether a conversion must round to nearest. WGSL allows either neighbour.
    #[inline(always)]
    pub fn converts_to_nearest(&self) -> bool {
        self.library != MathLibrary::Wgsl
    }

    /// `count` ULP of `value`, as an absolute error. One ULP counts as two unit roundoffs.
    #[inline]
    pub(crate) fn ulps(&self, count: f64, value: f64) -> f64 {
        count * 2.0 * self.unit() * value.abs()
    }

    /// The largest absolute error of a result that underflows `format`.
    #[inline]
    pub(crate) fn underflow(&self, format: Format) -> f64 {
        // Twice the smallest normal, since library functions may already return zero in the lowest binade.
        if self.may_flush(format) { 2.0 * format.min_normal() } else { format.ulp(0.0) }
    }

    #[inline(always)]
    pub fn is_f32(&self) -> bool {
        self.compute.precision == Format::F32.precision
    }

    /// This model with `compute` as the constant f32, so that inlined code is specialised. Call it only if
    /// [`Self::is_f32`] holds.
    #[inline(always)]
    pub fn in_f32(&self) -> Model {
        Model { compute: Format::F32, is_optimistic: false, ..*self }
    }

    /// Whether `compute` is narrower than f64, so that the oracle can square any error without overflow.
    #[inline(always)]
    pub fn is_narrow(&self) -> bool {
        self.compute.precision < Format::F64.precision
    }

    /// A product of sizes and errors, as [`mul_or_zero`] has it.
    #[inline(always)]
    pub(crate) fn times(&self, a: f64, b: f64) -> f64 {
        if self.is_optimistic { a * b } else { mul_or_zero(a, b) }
    }

    /// Completes a computed result. Adds the independent `errors` in quadrature, and allows for an underflow.
    /// A value beyond the range of `compute` stands: a kernel has to reach the final result without overflowing.
    #[inline(always)]
    pub(crate) fn finish<const N: usize>(&self, value: f64, hard: f64, errors: [f64; N], may_underflow: bool) -> Real {
        // A step's rounding error was estimated at the oracle's value, but the kernel rounds its own value, which may
        // be `hard` away. Widen `hard` a little to cover that.
        let (size, hard) = (value.abs(), hard * (1.0 + (32.0 * self.unit()).min(1.0 / 64.0)));
        let underflows = may_underflow & (size < 2.0 * self.compute.min_normal() + hard);
        if self.is_optimistic {
            let squares = errors.iter().map(|error| error * error).sum::<f64>();
            let is_plain = !underflows & (size + hard + squares <= f64::MAX);
            return Real { value, hard: choose(is_plain, hard, f64::NAN), typical: squares.sqrt() };
        }
        let lost = choose(underflows, self.underflow(self.compute), 0.0);
        let spread = lost * UNIFORM_STD_DEV;
        let typical = match self.is_narrow() {
            true => errors.iter().fold(spread * spread, |squares, error| squares + error * error).sqrt(),
            false if underflows => quadrature_of([quadrature_of(errors), spread]),
            false => quadrature_of(errors),
        };
        let hard = choose(size <= f64::MAX, hard + lost, f64::INFINITY);
        // The square of a huge error overflows, and a quotient of two such is NaN.
        Real { value, hard, typical: choose(typical <= f64::MAX, typical, hard) }
    }

    /// Like [`Self::finish`], for a result to which the step itself may add an error of up to `allowance`.
    #[inline(always)]
    pub(crate) fn rounded(&self, result: Real, allowance: f64, may_underflow: bool) -> Real {
        self.finish(result.value, result.hard + allowance, [result.typical, allowance * UNIFORM_STD_DEV], may_underflow)
    }

    /// Widens the errors of `x` for a kernel that may round it to `format`, with a relative error of up to `unit`.
    /// That is no leave to overflow `format`.
    #[inline(always)]
    pub(crate) fn may_round(&self, x: Real, format: Format, unit: f64) -> Real {
        let is_subnormal = x.value != 0.0 && x.value.abs() < format.min_normal();
        if !x.value.is_finite() || x.hard == 0.0 && format.holds(x.value) && !(is_subnormal && self.may_flush(format)) {
            x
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

    /// An input or a constant, with the error of rounding it to the precision that the kernel computes in.
    #[inline(always)]
    pub(crate) fn load(&self, value: f64) -> Real {
        let exact = Real::exact(value);
        if self.loads_exactly(value) { exact } else { self.may_round(exact, self.compute, self.compute.unit()) }
    }

    /// An absolute error that specifications state as 2^`single` for f32 and 2^`half` for f16. Other precisions scale
    /// one of the two.
    #[inline(always)]
    fn absolute(&self, single: i32, half: i32) -> f64 {
        match self.compute.precision {
            53 => power_of_two(single - 28),
            24 => power_of_two(single),
            precision => power_of_two(half + 11 - precision),
        }
    }

    /// Whether `sin`, `log` and `tanh` are fast versions, which promise only an absolute error.
    #[inline(always)]
    fn has_fast_functions(&self) -> bool {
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
        if self.has_fast_functions() { self.absolute(single, -7) + self.ulps(1.0, x) } else { 0.0 }
    }

    #[inline(always)]
    fn tanh_error(&self, y: f64) -> f64 {
        let from_exp = if self.has_fast_functions() { 1e-5 * self.absolute(0, 9) } else { 0.0 };
        if self.fast_tanh { from_exp + self.absolute(-11, -10) * y.abs() } else { from_exp }
    }

    fn atan2_ulps(&self) -> f64 {
        match self.library {
            MathLibrary::Wgsl if self.compute == Format::F32 => 4100.0,
            MathLibrary::OpenCl if self.fast_math && self.compute == Format::F32 => 8192.0,
            // Computed as `atan(y / x) + pi`.
            MathLibrary::Metal => 5.0 + DIVISION_ULPS + 1.0,
            _ => 6.0,
        }
    }

    #[inline(always)]
    fn log_error(&self, x: f64) -> f64 {
        if self.has_fast_functions() && (0.5..=2.0).contains(&x) { self.absolute(-21, -7) } else { 0.0 }
    }

    /// The absolute error of `log(1 + t)` as written, for a small `t`.
    #[inline(always)]
    pub(crate) fn error_of_log_near_one(&self) -> f64 {
        self.ulps(1.0, 1.0) + self.log_error(1.0)
    }

    /// The error allowed for `y = op(x)`, where `x` is exact.
    #[inline(always)]
    pub(crate) fn unary_allowance(&self, op: Unary, x: f64, y: f64) -> f64 {
        let exp_ulps = (3.0 + 2.0 * x.abs().min(1000.0)).max(LIBRARY_ULPS);
        // Kernels may build `expm1` and `log1p` from `exp` and `log`, but must still keep ten bits near zero.
        let emulated = |error: f64| if self.has_fast_functions() { error.min(x.abs() / 1024.0) } else { 0.0 };
        match op {
            Unary::Square => self.ulps(1.0, y),
            Unary::Sqrt | Unary::Rsqrt => self.ulps(2.0 + DIVISION_ULPS, y),
            Unary::Exp | Unary::Exp2 => self.ulps(exp_ulps, y),
            Unary::Expm1 => self.ulps(if x > 0.0 { exp_ulps } else { LIBRARY_ULPS }, y) + emulated(self.ulps(4.0, 1.0)),
            Unary::Log | Unary::Log2 => self.ulps(LIBRARY_ULPS, y) + self.log_error(x),
            Unary::Log1p => self.ulps(LIBRARY_ULPS, y) + emulated(self.log_error(1.0 + x)),
            Unary::Sin | Unary::Cos => self.ulps(LIBRARY_ULPS, y) + self.sine_error(x),
            Unary::Tan => self.ulps(6.0, y) + self.sine_error(x) * (1.0 + y.abs()) * y.hypot(1.0),
            Unary::Tanh => self.ulps(5.0, y) + self.tanh_error(y),
            Unary::Erf if self.library == MathLibrary::OpenCl => self.ulps(16.0, y).max(self.absolute(-20, -9)),
            Unary::Erf => self.ulps(LIBRARY_ULPS, y).max(self.absolute(-20, -9)),
            Unary::Sigmoid => {
                self.ulps(exp_ulps, y * (1.0 - y)) + self.ulps(1.0 + DIVISION_ULPS, y) + self.ulps(1.0, 1.0)
            }
            // In the negative tail it is `exp(x)`, and must keep that relative accuracy.
            Unary::Softplus => {
                let from_log = choose(self.has_fast_functions(), self.error_of_log_near_one().min(y / 1024.0), 0.0);
                self.ulps(2.0 * LIBRARY_ULPS + choose(x < 0.0, exp_ulps, 0.0), y) + from_log
            }
            _ => 0.0,
        }
    }

    /// The error allowed for `y = op(a, b)`, where `a` and `b` are exact.
    #[inline(always)]
    pub(crate) fn binary_allowance(&self, op: Binary, a: f64, b: f64, y: f64) -> f64 {
        match op {
            Binary::Mul => self.ulps(1.0, y),
            // A kernel may compute `a * (1 / b)`, where the reciprocal may underflow.
            Binary::Div => {
                let may_underflow = b.abs() * self.compute.min_normal() > 0.5;
                self.ulps(DIVISION_ULPS, y) + choose(may_underflow, a.abs() * self.underflow(self.compute), 0.0)
            }
            // A kernel may compute `a - b * trunc(a / b)`.
            Binary::Mod | Binary::Fmod => self.ulps(1.0 + DIVISION_ULPS, a) + self.ulps(1.0, y),
            // A kernel may compute `exp(b * log(a))`, which is how WGSL defines `pow`.
            Binary::Pow if y != 0.0 => {
                let least = if matches!(self.library, MathLibrary::OpenCl | MathLibrary::Metal) { 16.0 } else { 4.5 };
                self.ulps(least + 7.0 * libm::log(y.abs()).abs(), y) + (y * b).abs() * self.log_error(a.abs())
            }
            Binary::Atan2 => self.ulps(self.atan2_ulps(), y),
            _ => 0.0,
        }
    }
}
