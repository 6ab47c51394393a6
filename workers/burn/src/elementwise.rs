//! The elementwise primitives, as Burn operations.

use burn::tensor::{DType, FloatDType, Int, IntDType, Tensor, TensorData, activation};

use crate::evaluate::Call;
use crate::protocol::dtype;
use crate::value::Flat::{self, Bool as B, Float as F, Int as I};

/// `expm1` is missing: Burn has none, and `exp(x) - 1` loses its accuracy near zero.
pub const OPERATIONS: &str = "constant cast detach where neg abs square sign floor ceil trunc round sqrt rsqrt exp exp2 \
    log log2 log1p sin cos tan tanh erf sigmoid logsigmoid invert popcount add sub mul div floor_div mod fmod pow atan2 minimum \
    maximum and or xor shift_left shift_right less less_equal equal not_equal";

type Whole = Tensor<1, Int>;

pub fn compute(call: &Call) -> Option<Flat> {
    let (op, step) = (call.step.op.as_str(), call.step);
    if !OPERATIONS.split_whitespace().any(|known| known == op) {
        return None;
    }
    let operand = |position: usize| call.tensor(position).broadcast(&step.shape);
    Some(match (op, step.args.len()) {
        ("constant", _) => constant(call),
        ("cast", _) => cast(operand(0).flat, dtype(&step.dtype)),
        (_, 1) => unary(op, operand(0).flat)?,
        (_, 2) => binary(op, operand(0).flat, operand(1).flat)?,
        _ => match (operand(0).bool(), operand(1).flat, operand(2).flat) {
            (holds, F(then), F(otherwise)) => F(otherwise.mask_where(holds, then)),
            (holds, I(then), I(otherwise)) => I(otherwise.mask_where(holds, then)),
            (holds, B(then), B(otherwise)) => B(otherwise.mask_where(holds, then)),
            _ => return None,
        },
    })
}

fn constant(call: &Call) -> Flat {
    let (value, device) = (&call.step.args[0], call.device);
    match dtype(&call.step.dtype) {
        DType::Bool(_) => B(Tensor::from_bool([value.flag()], device)),
        DType::U64 => I(Tensor::from_data(TensorData::from([value.int() as u64]), (device, DType::U64))),
        dtype if dtype.is_float() => F(Tensor::from_data(TensorData::from([value.real()]), (device, dtype))),
        dtype => I(Tensor::from_data(TensorData::from([value.int()]), (device, dtype))),
    }
}

fn cast(x: Flat, to: DType) -> Flat {
    match (x, to) {
        (F(x), DType::Bool(_)) => B(x.not_equal_scalar(0.0)),
        (I(x), DType::Bool(_)) => B(x.not_equal_scalar(0)),
        (F(x), _) if to.is_float() => F(x.cast(FloatDType::from(to))),
        (I(x), _) if to.is_float() => F(x.cast(FloatDType::from(to))),
        (B(x), _) if to.is_float() => F(x.cast(FloatDType::from(to))),
        (F(x), _) => I(x.cast(IntDType::from(to))),
        (I(x), _) => I(x.cast(IntDType::from(to))),
        (B(x), _) => I(x.cast(IntDType::from(to))),
    }
}

fn unary(op: &str, x: Flat) -> Option<Flat> {
    Some(match (op, x) {
        ("neg", I(x)) => I(-x),
        ("abs", I(x)) => I(x.abs()),
        ("square", I(x)) => I(x.square()),
        ("sign", I(x)) => I(x.sign()),
        ("invert", I(x)) => I(x.bitwise_not()),
        ("popcount", I(x)) => I(popcount(x)),
        (_, F(x)) => F(match op {
            "detach" => x.detach(),
            "neg" => -x,
            "abs" => x.abs(),
            "square" => x.square(),
            // Burn's `sign` of NaN is 0, and a formula's is NaN.
            "sign" => x.clone().sign().mask_fill(x.is_nan(), f32::NAN),
            "floor" => x.floor(),
            "ceil" => x.ceil(),
            "trunc" => x.trunc(),
            "round" => x.round(),
            "sqrt" => x.sqrt(),
            "rsqrt" => x.sqrt().recip(),
            "exp" => x.exp(),
            "exp2" => x.full_like(2.0).powf(x),
            "log" => x.log(),
            "log2" => x.log() * std::f64::consts::LOG2_E,
            "log1p" => x.log1p(),
            "sin" => x.sin(),
            "cos" => x.cos(),
            "tan" => x.tan(),
            "tanh" => x.tanh(),
            "erf" => x.erf(),
            "sigmoid" => activation::sigmoid(x),
            "logsigmoid" => activation::log_sigmoid(x),
            _ => return None,
        }),
        _ => return None,
    })
}

/// The SWAR population count: adds neighbouring fields of 1, 2, 4, 8, 16 and then 32 bits.
fn popcount(x: Whole) -> Whole {
    let constant = |bits: u64| Whole::from_data([bits as i64], (&x.device(), x.dtype())).expand(x.dims());
    [1, 2, 4, 8, 16, 32].into_iter().fold(x.clone(), |counts, run: u64| {
        let mask = constant(u64::MAX / ((1 << run) + 1));
        counts.clone().bitwise_and(mask.clone()) + counts.bitwise_right_shift(constant(run)).bitwise_and(mask)
    })
}

/// Burn takes a shift count modulo 64. Shifting twice, by half each time, lets a count of 64 or more drop every bit.
fn in_two(x: Whole, places: Whole, shift: fn(Whole, Whole) -> Whole) -> Whole {
    let places = places.clamp_max(64);
    let half = places.clone() / 2;
    shift(shift(x, half.clone()), places - half)
}

fn binary(op: &str, a: Flat, b: Flat) -> Option<Flat> {
    macro_rules! on_numbers {
        ($kind:ident, $a:ident, $b:ident) => {
            match op {
                "add" => $kind($a + $b),
                "sub" => $kind($a - $b),
                "mul" => $kind($a * $b),
                "mod" => $kind($a.remainder($b)),
                "less" => B($a.lower($b)),
                "less_equal" => B($a.lower_equal($b)),
                "equal" => B($a.equal($b)),
                "not_equal" => B($a.not_equal($b)),
                _ => return None,
            }
        };
    }
    Some(match (op, a, b) {
        ("and", B(a), B(b)) => B(a & b),
        ("or", B(a), B(b)) => B(a | b),
        ("xor", B(a), B(b)) => B(a ^ b),
        ("and", I(a), I(b)) => I(a.bitwise_and(b)),
        ("or", I(a), I(b)) => I(a.bitwise_or(b)),
        ("xor", I(a), I(b)) => I(a.bitwise_xor(b)),
        ("shift_left", I(a), I(b)) => I(in_two(a, b, Tensor::bitwise_left_shift)),
        ("shift_right", I(a), I(b)) => I(in_two(a, b, Tensor::bitwise_right_shift)),
        ("floor_div", I(a), I(b)) => {
            let truncated = a.clone() / b.clone();
            let is_raised = (a.clone() - truncated.clone() * b.clone()).not_equal(a.clone().remainder(b));
            I(truncated - is_raised.cast(IntDType::from(a.dtype())))
        }
        ("fmod", I(a), I(b)) => I(a.clone() - a / b.clone() * b),
        ("pow", I(a), I(b)) => I(a.powi(b)),
        // Burn propagates a NaN only from the first operand.
        ("minimum", F(a), F(b)) => F(a.min_pair(b.clone()).mask_fill(b.is_nan(), f32::NAN)),
        ("maximum", F(a), F(b)) => F(a.max_pair(b.clone()).mask_fill(b.is_nan(), f32::NAN)),
        ("minimum", I(a), I(b)) => I(a.min_pair(b)),
        ("maximum", I(a), I(b)) => I(a.max_pair(b)),
        ("div", F(a), F(b)) => F(a / b),
        ("fmod", F(a), F(b)) => F(a.fmod(b)),
        ("pow", F(a), F(b)) => F(a.powf(b)),
        ("atan2", F(a), F(b)) => F(a.atan2(b)),
        (_, F(a), F(b)) => on_numbers!(F, a, b),
        (_, I(a), I(b)) => on_numbers!(I, a, b),
        _ => return None,
    })
}
