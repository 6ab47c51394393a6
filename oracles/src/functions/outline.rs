//! Outlining: keeps a call such as `softmax(x)` as one node when a framework has its own operation for it, instead of
//! expanding it into primitives.

use super::{Call, Function, derivatives};
use crate::dtype::{Dtype, Scalar};
use crate::graph::op::Op;
use crate::graph::{Checked, Graph, Kind, NodeId};
use crate::lower::Value;
use crate::strided::count;

/// The result of an outlined call is an `Op::Input` of the graph, numbered from here.
const FIRST_NUMBER: usize = usize::MAX / 2;

/// The parameters that a framework always takes as tensors.
const TENSOR_PARAMETERS: &str = "x x1 x2 a b c d e f target query key value";
/// The parameters that a framework takes as a tensor or as a plain number.
const TENSOR_OR_NUMBER_PARAMETERS: &str = "weight bias attn_mask running_mean running_var";
/// Functions and their tensor parameters that stay integer or boolean. All other tensors are converted to floats.
const INTEGER_PARAMETERS: [(&str, &str); 4] = [
    ("embedding", "x"),
    ("nll_loss", "target"),
    ("cross_entropy", "target"),
    ("scaled_dot_product_attention", "attn_mask"),
];

/// The functions that a framework implements, and the calls of them that have been outlined.
#[derive(Clone, Default)]
pub struct Outline {
    functions: Vec<String>,
    takes_complex: bool,
    calls: Vec<Outlined>,
}

/// One outlined call. A complex argument or result is a real node with a last axis for its two parts.
#[derive(Clone, PartialEq)]
pub struct Outlined {
    pub function: String,
    /// Every argument, defaults included, in the order of the signature.
    pub arguments: Vec<Operand>,
    pub is_complex: bool,
}

#[derive(Clone, PartialEq)]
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

    /// Whether calls of `function` are outlined. `vjp` always is, since the oracle cannot differentiate through an
    /// outlined call.
    pub(crate) fn keeps(&self, function: &str) -> bool {
        function == "vjp" || self.functions.iter().any(|kept| kept == function)
    }

    /// The outlined call whose result `op` stands for, if there is one.
    pub fn call(&self, op: &Op) -> Option<&Outlined> {
        let Op::Input(number) = op else { return None };
        self.calls.get(number.checked_sub(FIRST_NUMBER)?)
    }

    fn record(&mut self, graph: &mut Graph, call: Outlined, shape: &[usize]) -> Checked<NodeId> {
        let (is_complex, known) = (call.is_complex, self.calls.iter().position(|known| *known == call));
        let number = known.unwrap_or(self.calls.len());
        self.calls.extend(known.is_none().then_some(call));
        let shape = Vec::from_iter(shape.iter().copied().chain(is_complex.then_some(2)));
        let node = graph.input(FIRST_NUMBER + number, &shape, Dtype::F64);
        if is_complex { graph.deinterleave(node) } else { Ok(node) }
    }

    /// Outlines a call. Returns `None` if frameworks do not take such arguments, or if the result is constant, empty or
    /// an integer.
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
            let is_tensor =
                is_among(TENSOR_PARAMETERS) || is_among(TENSOR_OR_NUMBER_PARAMETERS) && value.scalar(graph).is_err();
            let operand = match value {
                Value::Tensor(_) | Value::List(_) if is_tensor => {
                    let node = value.tensor(graph)?;
                    let is_integer = INTEGER_PARAMETERS.contains(&(name, parameter));
                    (count(&graph[node].shape) > 0).then_some(tensor(graph, node, is_integer)?)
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

    /// Outlines `vjp`. A framework's autodiff always gets real tensors, so complex values are passed as their parts.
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

fn tensor(graph: &mut Graph, node: NodeId, is_integer: bool) -> Checked<Operand> {
    let is_complex = graph.any_complex(&[node]);
    let node = if is_integer { node } else { graph.store(node, if is_complex { Dtype::C128 } else { Dtype::F64 })? };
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

/// Lowers a call of `function`: as one node if the scope's outline keeps it, and as primitives otherwise.
pub(super) fn apply(call: &mut Call, name: &str, function: &'static Function) -> Checked<NodeId> {
    // Take the outline out of the scope, so that the function expands to primitives, which give the result's shape.
    let Some(mut outline) = call.scope.outline.take_if(|outline| outline.keeps(name)) else {
        return function.apply(call);
    };
    let kept = if name == "vjp" { outline.derivative(call).map(Some) } else { outline.try_call(call, name, function) };
    call.scope.outline = Some(outline);
    kept?.map_or_else(|| function.apply(call), Ok)
}

/// Lowers `a @ b` as a call of `matmul`, so that it can be outlined.
pub(crate) fn product(scope: &mut crate::lower::Scope, a: NodeId, b: NodeId) -> Checked<NodeId> {
    apply(&mut Call { scope, values: vec![a.into(), b.into()] }, "matmul", &super::FUNCTIONS["matmul"])
}
