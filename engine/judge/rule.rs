//! The acceptance rule: decides whether one element is right.

use approx::abs_diff_eq;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::eval::{Model, Real, Whole, quadrature};
use kernspec_oracles::format::Format;

use crate::spec::{Method, Rule};

/// What the elements of one output are held to.
#[derive(Clone, Copy, Debug)]
pub struct AcceptanceRule {
    pub dtype: Dtype,
    pub tolerance: Rule,
    pub model: Model,
    /// False for a language that may assume that NaN and infinity never occur, unless the spec feeds it some or asks for some.
    pub has_nonfinite: bool,
    /// An exact zero must have the reference's sign.
    pub keeps_sign_of_zero: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Right,
    /// Nothing can be asked of it.
    Unchecked,
    /// It is finite, and has no hard bound. Only the test of typical errors can judge it.
    Unbounded,
    Inaccurate,
    /// The result or the reference is not finite, and the other differs.
    Nonfinite,
}

impl Finding {
    fn right_if(holds: bool, otherwise: Finding) -> Finding {
        if holds { Finding::Right } else { otherwise }
    }
}

impl AcceptanceRule {
    /// The rule that a spec would give with the method's key.
    pub fn allowing(self, method: Method) -> AcceptanceRule {
        let model = match method {
            Method::Compute(compute) => Model { compute, ..self.model },
            Method::Matmul(format) => Model { matmul: Some(format), ..self.model },
            Method::Normwise(factor) => Model { normwise: Some(factor), ..self.model },
        };
        AcceptanceRule { model, ..self }
    }

    pub fn is_derived(&self) -> bool {
        matches!(self.tolerance, Rule::Derived { .. })
    }

    fn slack(&self) -> f64 {
        if let Rule::Derived { slack } = self.tolerance { slack } else { 1.0 }
    }

    /// Every comparison here passes by being true, so a NaN fails it.
    #[inline]
    pub fn real(&self, format: Format, reference: Real, result: f64) -> Finding {
        let Real { value, hard, .. } = reference;
        if reference.is_unchecked() || !self.has_nonfinite && !self.model.compute.round(value).is_finite() {
            return Finding::Unchecked;
        }
        // Without an infinity, NaN stands for an overflow.
        let overflowed = result.is_nan() && !format.has_infinity() && !value.is_nan();
        let result = if overflowed { f64::INFINITY.copysign(value) } else { result };
        if !value.is_finite() {
            let may_saturate = reference.has_overflowed() || format.is_8_bit() && value.is_infinite();
            let saturated = may_saturate && result == format.max.copysign(value);
            let is_same = result == value || result.is_nan() && value.is_nan();
            return Finding::right_if(is_same || saturated, Finding::Nonfinite);
        }
        let hard = hard * self.slack();
        if !result.is_finite() {
            // Within the arithmetic's own range, a wide bound alone excuses no overflow.
            let margin = if format.max < self.model.compute.max / 2.0 { hard } else { hard.min(value.abs() / 64.0) };
            let farthest = self.stored(format, value + margin.copysign(result), result > 0.0);
            return Finding::right_if(farthest == result, Finding::Nonfinite);
        }
        // A store that overflows may saturate.
        let clamp = |x: f64| x.clamp(-format.max, format.max);
        let nearest = clamp(format.round(value));
        let holds = match self.tolerance {
            Rule::Derived { .. } if hard.is_infinite() => return Finding::Unbounded,
            Rule::Derived { .. } if self.keeps_sign_of_zero && value == 0.0 && hard == 0.0 => {
                result.to_bits() == value.to_bits()
            }
            Rule::Derived { .. } => (clamp(self.stored(format, value - hard, false))
                ..=clamp(self.stored(format, value + hard, true)))
                .contains(&result),
            Rule::Close { abs, rel } => abs_diff_eq!(result, clamp(value), epsilon = abs + rel * value.abs()),
            Rule::Ulp(ulps) => abs_diff_eq!(result, clamp(value), epsilon = ulps * format.ulp(clamp(value))),
            Rule::Exact => result == nearest,
            Rule::Bits => result.to_bits() == nearest.to_bits(),
        };
        Finding::right_if(holds || result == 0.0 && self.may_be_flushed(format, value, hard), Finding::Inaccurate)
    }

    /// The highest, or else the lowest, that a store may make of `x`.
    #[inline]
    fn stored(&self, format: Format, x: f64, upward: bool) -> f64 {
        match (self.model.converts_to_nearest() || !x.is_finite(), upward) {
            (true, _) => format.round(x),
            (false, true) => format.round_with(x, f64::ceil),
            (false, false) => format.round_with(x, f64::floor),
        }
    }

    #[inline]
    fn may_be_flushed(&self, format: Format, value: f64, hard: f64) -> bool {
        let margin = if self.is_derived() { hard } else { 0.0 };
        value != 0.0 && value.abs() - margin < format.min_normal() && self.model.may_flush(format)
    }

    #[inline]
    pub fn whole(&self, reference: Whole, result: i64) -> Finding {
        let error = self.dtype.widen(result).abs_diff(self.dtype.widen(reference.value));
        match self.whole_allowance(reference) {
            allowance if !allowance.is_finite() => Finding::Unchecked,
            allowance => Finding::right_if(error <= allowance as u128, Finding::Inaccurate),
        }
    }

    /// A step that the bound straddles may fall either way under any rule.
    pub fn whole_allowance(&self, reference: Whole) -> f64 {
        reference.slack
            + match self.tolerance {
                Rule::Close { abs, rel } => abs + rel * (self.dtype.widen(reference.value) as f64).abs(),
                Rule::Ulp(ulps) => ulps,
                _ => 0.0,
            }
    }

    /// The most that a store's rounding moves a value near `value`.
    #[inline]
    fn store_error(&self, format: Format, value: f64) -> f64 {
        let flushed = if value.abs() < format.min_normal() && self.model.may_flush(format) { value.abs() } else { 0.0 };
        (format.ulp(value) * if self.model.converts_to_nearest() { 0.5 } else { 1.0 }).max(flushed)
    }

    /// About how far from the reference a result may be.
    #[inline]
    pub fn allowance(&self, format: Format, reference: Real) -> f64 {
        match self.tolerance {
            Rule::Derived { slack } => slack * reference.hard + self.store_error(format, reference.value),
            Rule::Close { abs, rel } => abs + rel * reference.value.abs(),
            Rule::Ulp(ulps) => ulps * format.ulp(reference.value),
            Rule::Exact | Rule::Bits => format.ulp(reference.value) / 2.0,
        }
    }

    /// The typical error of a stored result.
    #[inline]
    pub fn typical(&self, format: Format, reference: Real) -> f64 {
        quadrature(self.slack() * reference.typical, self.store_error(format, reference.value) / 3f64.sqrt())
    }
}

#[cfg(test)]
mod tests {
    use kernspec_oracles::eval::MathLibrary;

    use super::Finding::*;
    use super::*;

    fn judge_of(dtype: Dtype, rule: Rule, library: MathLibrary) -> impl Fn(f64, f64, f64) -> Finding {
        let model = Model::new(Format::F32, library);
        let rule = AcceptanceRule {
            dtype,
            tolerance: rule,
            model,
            has_nonfinite: library != MathLibrary::Wgsl,
            keeps_sign_of_zero: false,
        };
        move |value, hard, result| rule.real(dtype.format().unwrap(), Real { value, hard, typical: hard }, result)
    }

    #[test]
    fn special_values_must_match_and_never_pass_for_finite_ones() {
        let judge = judge_of(Dtype::F32, Rule::default(), MathLibrary::Cpu);
        assert_eq!(judge(f64::NAN, 0.0, f64::NAN), Right);
        assert_eq!(judge(f64::NAN, 0.0, 0.0), Nonfinite);
        assert_eq!(judge(f64::INFINITY, 0.0, f64::NEG_INFINITY), Nonfinite);
        assert_eq!(judge(1.0, f64::INFINITY, f64::NAN), Nonfinite);
        assert_eq!(judge(1.0, f64::INFINITY, f64::INFINITY), Nonfinite);
        assert_eq!(judge(1.0, f64::INFINITY, 5.0), Unbounded);
        assert_eq!(judge(1e39, f64::NAN, f64::NAN), Unchecked);
    }

    #[test]
    fn a_store_rounds_to_nearest_except_in_wgsl() {
        let (below, above) = (1.0, 1.0 + Format::F16.ulp(1.0));
        let value = below + 0.75 * (above - below);
        let (cpu, wgsl) = (
            judge_of(Dtype::F16, Rule::default(), MathLibrary::Cpu),
            judge_of(Dtype::F16, Rule::default(), MathLibrary::Wgsl),
        );
        assert_eq!([cpu(value, 1e-7, above), cpu(value, 1e-7, below)], [Right, Inaccurate]);
        assert_eq!(
            [wgsl(value, 1e-7, above), wgsl(value, 1e-7, below), wgsl(below, 0.0, above)],
            [Right, Right, Inaccurate]
        );
    }

    #[test]
    fn a_store_that_overflows_is_infinite_or_saturates() {
        let judge = judge_of(Dtype::F16, Rule::default(), MathLibrary::Cpu);
        assert_eq!(
            [f64::INFINITY, 65504.0, 0.0, f64::NEG_INFINITY].map(|result| judge(1e5, 1.0, result)),
            [Right, Right, Inaccurate, Nonfinite]
        );
        assert_eq!(judge(6e4, 1.0, f64::INFINITY), Nonfinite);
        let wgsl = judge_of(Dtype::F16, Rule::default(), MathLibrary::Wgsl);
        assert_eq!([f64::INFINITY, 65504.0, 0.0].map(|result| wgsl(1e5, 1.0, result)), [Right, Right, Inaccurate]);
        assert_eq!(wgsl(f64::INFINITY, 0.0, 0.0), Unchecked);
    }

    #[test]
    fn without_an_infinity_only_an_overflow_may_give_nan() {
        let judge = judge_of(Dtype::F8e4m3, Rule::default(), MathLibrary::Cpu);
        assert_eq!([f64::NAN, 448.0, 416.0].map(|result| judge(500.0, 0.0, result)), [Right, Right, Inaccurate]);
        assert_eq!([f64::NAN, -448.0].map(|result| judge(f64::NEG_INFINITY, 0.0, result)), [Right, Right]);
        assert_eq!([judge(440.0, 0.0, f64::NAN), judge(f64::NAN, 0.0, 448.0)], [Nonfinite, Nonfinite]);
        assert_eq!(judge(1.0 / 256.0, 0.0, 0.0), Inaccurate);
    }

    #[test]
    fn f32_subnormals_may_flush_and_f16_ones_may_not() {
        assert_eq!(judge_of(Dtype::F32, Rule::default(), MathLibrary::Cpu)(1e-40, 0.0, 0.0), Right);
        assert_eq!(judge_of(Dtype::F16, Rule::default(), MathLibrary::Cpu)(1e-5, 0.0, 0.0), Inaccurate);
    }

    #[test]
    fn a_fixed_rule_takes_the_place_of_the_bound() {
        let judge = |rule, value, result| judge_of(Dtype::F32, rule, MathLibrary::Cpu)(value, 100.0, result);
        let (close, ulp) = (Rule::Close { abs: 0.25, rel: 0.125 }, f64::from(f32::EPSILON));
        assert_eq!([judge(close, 2.0, 2.5), judge(close, 2.0, 2.51)], [Right, Inaccurate]);
        assert_eq!(
            [judge(Rule::Ulp(2.0), 1.0, 1.0 + 2.0 * ulp), judge(Rule::Ulp(2.0), 1.0, 1.0 + 3.0 * ulp)],
            [Right, Inaccurate]
        );
        assert_eq!([judge(Rule::Exact, 0.0, -0.0), judge(Rule::Bits, 0.0, -0.0)], [Right, Inaccurate]);
    }
}
