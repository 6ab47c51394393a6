//! The derivative rule of each primitive, written as a formula.
//!
//! `y` is the primitive's result, `g` the gradient of `y`, and `a` and `b` the operands. Each rule is in a form whose
//! bound admits the usual ways to compute it, such as `1 - y * y` from a saved output.

use crate::graph::op::{Binary, Op, Reduction, Scan, Unary};

/// The formula for the gradient of the operand at `position`. `None` if that gradient is zero, or if
/// [`super::derivatives`] builds it in code.
pub fn formula(op: &Op, position: usize, first_wins_ties: bool) -> Option<&'static str> {
    Some(match op {
        Op::Unary(op) => unary(*op)?,
        Op::Binary(op) => binary(*op)[position],
        Op::Contract => ["g @ transpose(b, [0, 2, 1])", "transpose(a, [0, 2, 1]) @ g"][position],
        Op::Reduce(Reduction::Sum) => "g[..., None]",
        Op::Reduce(Reduction::Prod) => "g[..., None] * _product_of_others(a)",
        Op::Reduce(Reduction::Max) if first_wins_ties => {
            "g[..., None] * (arange(_count(a, -1)) == argmax(a, -1, True))"
        }
        Op::Reduce(Reduction::Min) if first_wins_ties => {
            "g[..., None] * (arange(_count(a, -1)) == argmin(a, -1, True))"
        }
        Op::Reduce(Reduction::Max) => "g[..., None] * _share_of_max(a)",
        Op::Reduce(Reduction::Min) => "g[..., None] * _share_of_max(-a)",
        Op::Scan(Scan::Cumsum) => "flip(cumsum(flip(g, -1), -1), -1)",
        Op::Scan(Scan::Sort) => "_unsorted(g, a, y)",
        Op::Cast(_) | Op::Hint(_) => "g",
        Op::Either | Op::Blur { .. } | Op::ScatterAdd { .. } if position == 0 => "g",
        _ => return None,
    })
}

fn unary(op: Unary) -> Option<&'static str> {
    Some(match op {
        Unary::Neg => "-g",
        Unary::Abs => "g * _either(sign(a), a == 0, -1, 1)",
        Unary::Square => "g * a * 2",
        Unary::Sqrt => "g * 0.5 / y",
        Unary::Rsqrt => "g * -0.5 * y * y * y",
        Unary::Exp => "g * y",
        Unary::Exp2 => "g * y * log(2)",
        Unary::Expm1 => "g * (y + 1)",
        Unary::Log => "g / a",
        Unary::Log2 => "g / a / log(2)",
        // Near -1 a kernel computes `1 + a` exactly, but the bound of that sum would be wide. `exp(-y)` is tighter.
        Unary::Log1p => "where(a < -0.5, g * exp(-y), g / (1 + a))",
        Unary::Sin => "g * cos(a)",
        Unary::Cos => "-g * sin(a)",
        Unary::Tan => "g * (1 + y * y)",
        Unary::Tanh => "g * (1 - y * y)",
        Unary::Erf => "g * exp(-(a * a)) * (2 / sqrt(pi))",
        Unary::Sigmoid => "g * y * (1 - y)",
        Unary::Softplus => "g * sigmoid(a)",
        Unary::Sign | Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::Round => return None,
        Unary::Invert | Unary::Popcount => return None,
    })
}

fn binary(op: Binary) -> [&'static str; 2] {
    match op {
        Binary::Add => ["g", "g"],
        Binary::Sub => ["g", "-g"],
        Binary::Mul => ["g * b", "g * a"],
        Binary::Div => ["g / b", "-(g / b) * y"],
        Binary::Mod => ["g", "-g * floor(a / b)"],
        Binary::Fmod => ["g", "-g * trunc(a / b)"],
        Binary::Pow => ["g * where(b == 0, 0, b * a ** (b - 1))", "g * where(a == 0, 0, y * log(a))"],
        Binary::Atan2 => ["g * b / (a * a + b * b)", "-g * a / (a * a + b * b)"],
        Binary::Maximum => ["g * _share(a > b, a >= b)", "g * _share(b >= a, b > a)"],
        Binary::Minimum => ["g * _share(a < b, a <= b)", "g * _share(b <= a, b < a)"],
        _ => unreachable!("the graph gives {op:?} only integers"),
    }
}
