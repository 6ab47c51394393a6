//! Keeps the calls that a framework has its own operation for whole, in place of their primitives.

use super::{Call, Function, derivatives};
use crate::dtype::{Dtype, Scalar};
use crate::graph::op::Op;
use crate::graph::{Checked, Graph, Kind, NodeId};
use crate::lower::Value;
use crate::strided::count;

/// The result of a call that is kept whole is an input of the graph, numbered from here.
const FIRST_NUMBER: usize = usize::MAX / 2;

const TENSORS: &str = "x x1 x2 a b c d e f target query key value";
/// These may also be a plain number.
const FACTORS: &str = "weight bias attn_mask running_mean running_var";
/// These stay integers or conditions.
const WHOLE: [(&str, &str); 4] = [
    ("embedding", "x"),
    ("nll_loss", "target"),
    ("cross_entropy", "target"),
    ("scaled_dot_product_attention", "attn_mask"),
];

#[derive(Default)]
pub struct Outline {
    functions: Vec<String>,
    takes_complex: bool,
    calls: Vec<Outlined>,
}

/// A complex argument or result is a real node with a last axis for the parts.
#[derive(PartialEq)]
pub struct Outlined {
    pub function: String,
    /// All of them, in the order of the signature.
    pub arguments: Vec<Operand>,
    pub is_complex: bool,
}

#[derive(PartialEq)]
pub enum Operand {
    Tensor { node: NodeId, is_complex: bool },
    Number(Scalar),
    List(Vec<Operand>),
    Text(String),
    None,
}

impl Outline {
    pub fn new(functions: Vec<String>, takes_complex: bool) -> Outline {
        Outline { functions, takes_complex, calls: Vec::new() }
    }

    /// Our own derivatives cannot see into a call, so `vjp` is always kept.
    pub(crate) fn keeps(&self, function: &str) -> bool {
        function == "vjp" || self.functions.iter().any(|kept| kept == function)
    }

    /// The call whose result a node of this `op` stands for.
    pub fn call(&self, op: &Op) -> Option<&Outlined> {
        let Op::Input(number) = op else { return None };
        self.calls.get(number.checked_sub(FIRST_NUMBER)?)
    }

    fn record(&mut self, graph: &mut Graph, call: Outlined, shape: &[usize]) -> Checked<NodeId> {
        let (is_complex, known) = (call.is_complex, self.calls.iter().position(|known| *known == call));
        let number = known.unwrap_or(self.calls.len());
        self.calls.extend(known.is_none().then_some(call));
        let shape = shape.iter().copied().chain(is_complex.then_some(2)).collect();
        let node = graph.input(FIRST_NUMBER + number, shape, Dtype::F64);
        if is_complex { graph.deinterleave(node) } else { Ok(node) }
    }

    /// `None` where the arguments are of a kind that frameworks do not take.
    fn try_call(&mut self, call: &mut Call, name: &str, function: &'static Function) -> Checked<Option<NodeId>> {
        let values = call.values.clone();
        let plain = function.apply(call)?;
        call.values = values.clone();
        let graph = call.graph();
        let result = graph[plain].clone();
        if result.kind < Kind::Float || result.facts.constant.is_some() || count(&result.shape) == 0 {
            return Ok(None);
        }
        let mut arguments = Vec::new();
        for (value, (parameter, _)) in values.iter().zip(&function.parameters) {
            let is_among = |names: &str| names.split(' ').any(|listed| listed == parameter);
            let is_tensor = is_among(TENSORS) || is_among(FACTORS) && value.scalar(graph).is_err();
            let operand = match value {
                Value::Tensor(_) | Value::List(_) if is_tensor => {
                    let node = value.tensor(graph)?;
                    let is_whole = WHOLE.contains(&(name, parameter));
                    (count(&graph[node].shape) > 0).then_some(tensor(graph, node, is_whole)?)
                }
                _ => constant(graph, value),
            };
            let Some(operand) = operand else { return Ok(None) };
            arguments.push(operand);
        }
        let is_complex = result.kind == Kind::Complex;
        if is_complex && !self.takes_complex {
            return Ok(None);
        }
        self.record(graph, Outlined { function: name.into(), arguments, is_complex }, &result.shape).map(Some)
    }

    /// Every framework's autodiff gets reals, so the parts of a complex value stay apart.
    fn derivative(&mut self, call: &mut Call) -> Checked<NodeId> {
        let ([y, x, dy], graph) = (call.tensors()?, call.graph());
        let (variable, shape) = (derivatives::variable(graph, x)?, graph[y].shape.clone());
        let dy = graph.broadcast_to(dy, &shape)?;
        let (dy, dtype) = if graph.any_complex(&[y]) { (dy, Dtype::C128) } else { (graph.parts(dy)?[0], Dtype::F64) };
        let nodes = [graph.store(y, dtype)?, variable, graph.store(dy, dtype)?];
        let arguments = nodes.map(|node| Operand::Tensor { node, is_complex: false }).into();
        let shape = graph[variable].shape.clone();
        let gradient = self.record(graph, Outlined { function: "vjp".into(), arguments, is_complex: false }, &shape)?;
        if variable == x { Ok(gradient) } else { graph.deinterleave(gradient) }
    }
}

fn tensor(graph: &mut Graph, node: NodeId, is_whole: bool) -> Checked<Operand> {
    let is_complex = graph.any_complex(&[node]);
    let node = if is_whole { node } else { graph.store(node, if is_complex { Dtype::C128 } else { Dtype::F64 })? };
    Ok(Operand::Tensor { node, is_complex })
}

fn constant(graph: &Graph, value: &Value) -> Option<Operand> {
    Some(match value {
        Value::Tensor(_) => Operand::Number(value.scalar(graph).ok()?),
        Value::List(items) => Operand::List(items.iter().map(|item| constant(graph, item)).collect::<Option<_>>()?),
        Value::Text(text) => Operand::Text(text.clone()),
        Value::None => Operand::None,
    })
}

/// Applies `function`, whole if the scope's outline keeps it.
pub(super) fn apply(call: &mut Call, name: &str, function: &'static Function) -> Checked<NodeId> {
    // While the outline is out of the scope, the function's own primitives give its shape.
    let Some(mut outline) = call.scope.outline.take_if(|outline| outline.keeps(name)) else {
        return function.apply(call);
    };
    let kept = if name == "vjp" { outline.derivative(call).map(Some) } else { outline.try_call(call, name, function) };
    call.scope.outline = Some(outline);
    kept?.map_or_else(|| function.apply(call), Ok)
}

/// `a @ b`, as the call that it stands for.
pub(crate) fn product(scope: &mut crate::lower::Scope, a: NodeId, b: NodeId) -> Checked<NodeId> {
    apply(&mut Call { scope, values: vec![a.into(), b.into()] }, "matmul", &super::FUNCTIONS["matmul"])
}
