//! Surveys a case's formulas and inputs for what the aimed fills need: where values round, overflow or meet.

use foldhash::HashMap;
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::op::{Binary, Op, Reduction, Unary};
use kernspec_oracles::graph::{Graph, Kind, NodeId};

use super::fill::Range;
use crate::spec::Allow;

#[derive(Default)]
pub struct Survey {
    pub inputs: Vec<SurveyedInput>,
    /// The constants in the formulas.
    pub constants: Vec<f64>,
    /// Whether some result combines several elements of a tensor, as a sum or a sort does.
    pub reduces: bool,
    /// Whether a float input reaches an exponential with no matrix product on the way.
    pub exponentiates: bool,
    /// Whether some operand may be outside its operation's domain, such as a divisor that can be zero.
    pub has_partial_step: bool,
    /// Whether some step grows fast enough to overflow on ordinary inputs.
    pub may_overflow: bool,
    /// Whether a float is rounded to an integer.
    pub has_steps: bool,
    /// The formats that floats are cast to, or stored in with a loss of bits.
    pub narrow_formats: Vec<Format>,
    /// The integers that floats are scaled by, such as the 127 of a quantiser.
    pub factors: Vec<f64>,
    /// The values of the longest constant list, in ascending order.
    pub table: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct SurveyedInput {
    pub count: usize,
    /// `None` for an integer.
    pub format: Option<Format>,
    pub range: Range,
    /// As the spec lists it.
    pub allow: Allow,
    /// Whether it gets subnormals with no `allow`.
    pub has_default_subnormals: bool,
    /// Whether it is an integer that may go beyond its default range.
    pub may_widen: bool,
    /// Whether it is added to something as it is, so that zero leaves the other term unchanged.
    pub is_addend: bool,
}

/// How a node depends on the inputs.
#[derive(Clone, Copy, Default)]
struct Origin {
    any_input: bool,
    float_input: bool,
    /// It depends on a float input with no matrix product on the way.
    direct: bool,
    /// The input that it is a view of.
    view_of: Option<usize>,
}

/// Whether operands in these ranges can be outside the domain of `op`.
fn is_partial(op: &Op, range_of: impl Fn(usize) -> (f64, f64)) -> bool {
    let leaves = |(least, greatest): (f64, f64)| range_of(0).0 < least || range_of(0).1 > greatest;
    match *op {
        Op::Binary(Binary::Div | Binary::Mod | Binary::Fmod) => range_of(1).0 <= 0.0 && range_of(1).1 >= 0.0,
        Op::Unary(Unary::Log | Unary::Log2 | Unary::Rsqrt) | Op::Binary(Binary::Pow) => range_of(0).0 <= 0.0,
        Op::Unary(Unary::Log1p) => range_of(0).0 <= -1.0,
        Op::Unary(Unary::Sqrt) => range_of(0).0 < 0.0,
        Op::Cast(dtype) => match dtype.format() {
            Some(format) => format.is_8_bit() && leaves((-format.max, format.max)),
            None => leaves((dtype.int_range().0 as f64, dtype.int_range().1 as f64)),
        },
        _ => false,
    }
}

impl Survey {
    /// `outputs` are the formulas' roots, each with the format that it is stored in. An input of blocks counts
    /// as the floats that its node in `decoded` has.
    pub fn new(
        graph: &Graph,
        inputs: Vec<SurveyedInput>,
        decoded: &[Option<NodeId>],
        outputs: &[(NodeId, Option<Format>)],
    ) -> Survey {
        let roots = Vec::from_iter(outputs.iter().map(|&(root, _)| root));
        let mut survey = Survey { inputs, constants: graph.constants(&roots), ..Survey::default() };
        let mut origins: HashMap<NodeId, Origin> = HashMap::default();
        for id in graph.needed(&roots) {
            let node = &graph[id];
            let operands = || node.operands.iter().map(|operand| origins[operand]);
            if let Some(number) = decoded.iter().position(|&value| value == Some(id)) {
                origins.insert(id, Origin { any_input: true, float_input: true, direct: true, view_of: Some(number) });
                continue;
            }
            let origin = match node.op {
                Op::Input(number) if decoded.get(number).is_some_and(Option::is_some) => Origin::default(),
                Op::Input(number) => {
                    let is_float = node.kind == Kind::Float;
                    Origin { any_input: true, float_input: is_float, direct: is_float, view_of: Some(number) }
                }
                Op::View(_) => origins[&node.operands[0]],
                _ => Origin {
                    any_input: operands().any(|origin| origin.any_input),
                    float_input: operands().any(|origin| origin.float_input),
                    direct: node.op != Op::Contract && operands().any(|origin| origin.direct),
                    view_of: None,
                },
            };
            if matches!(node.op, Op::Binary(Binary::Add | Binary::Sub)) {
                for input in operands().filter_map(|origin| origin.view_of) {
                    // The kernel's own results are numbered after the inputs.
                    survey.inputs.get_mut(input).into_iter().for_each(|input| input.is_addend = true);
                }
            }
            let range_of = |position: usize| {
                let operand = node.operands[position];
                let input = origins[&operand].view_of.and_then(|input| survey.inputs.get(input));
                input.map_or(graph[operand].facts.range, |input| (input.range.low, input.range.high))
            };
            // Casts between integers wrap, and are defined for every value.
            let takes_floats = node.operands.first().is_some_and(|&operand| graph[operand].kind == Kind::Float);
            survey.has_partial_step |= origin.any_input && takes_floats && is_partial(&node.op, range_of);
            survey.may_overflow |= origin.float_input
                && matches!(node.op, Op::Unary(Unary::Exp | Unary::Exp2 | Unary::Expm1) | Op::Reduce(Reduction::Prod));
            survey.note(graph, id, origin);
            origins.insert(id, origin);
        }
        let widest = survey.inputs.iter().filter_map(|input| Some(input.format?.precision)).max().unwrap_or(0);
        survey.narrow_formats.extend(outputs.iter().filter_map(|&(_, format)| format));
        survey.narrow_formats.retain(|format| format.precision < widest);
        survey
    }

    fn note(&mut self, graph: &Graph, id: NodeId, origin: Origin) {
        use Unary::*;
        let node = &graph[id];
        let takes_floats = origin.float_input && node.operands.first().is_some_and(|&x| graph[x].kind == Kind::Float);
        match node.op {
            Op::Reduce(_) | Op::Scan(_) | Op::Contract | Op::ScatterAdd { .. } => self.reduces |= origin.any_input,
            Op::Concatenate { .. } if !origin.any_input && node.kind == Kind::Float => {
                let mut table = graph.constants(&[id]);
                table.sort_by(f64::total_cmp);
                table.dedup();
                if table.len() > self.table.len().max(3) {
                    self.table = table;
                }
            }
            _ if !takes_floats => {}
            Op::Unary(Exp | Exp2 | Expm1 | Tanh | Sigmoid | Softplus) => self.exponentiates |= origin.direct,
            Op::Unary(Floor | Ceil | Trunc | Round) | Op::Binary(Binary::Mod | Binary::Fmod) => self.has_steps = true,
            Op::Cast(dtype) => match dtype.format() {
                Some(format) => self.narrow_formats.push(format),
                None => self.has_steps = true,
            },
            Op::Binary(Binary::Mul | Binary::Div) => {
                for constant in node.operands.iter().filter_map(|&operand| graph[operand].facts.constant) {
                    let factor = constant.to_f64().abs().max(constant.to_f64().abs().recip());
                    let is_integer = (factor - factor.round()).abs() < 1e-6 * factor;
                    if is_integer && (3.0..=65536.0).contains(&factor) && !self.factors.contains(&factor.round()) {
                        self.factors.push(factor.round());
                    }
                }
            }
            _ => {}
        }
    }

    /// The positions of the inputs of which `holds` is true.
    pub fn inputs_where(&self, holds: impl Fn(&SurveyedInput) -> bool) -> Vec<usize> {
        (0..self.inputs.len()).filter(|&position| holds(&self.inputs[position])).collect()
    }
}
