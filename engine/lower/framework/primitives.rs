//! Each primitive of the graph, as steps.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::graph::op::{Binary, Hint, Op, Reduction, Unary};
use kernspec_oracles::graph::{Kind, Node};
use kernspec_oracles::strided::Strided;

use super::Lowering;
use super::steps::term;

/// Steps that take other arguments than the formula functions of their names, which are therefore never kept whole.
pub const NAMES: &str = "abs sign square sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tan tanh erf floor ceil trunc \
    round popcount sigmoid atan2 fmod pow minimum maximum where detach sum prod max min argmax argmin cumsum sort argsort \
    arange reshape transpose broadcast_to concatenate take scatter_add";

/// `LessOrEqual` as `less_equal`, and the like.
fn name(primitive: impl std::fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{primitive:?}").replace("OrEqual", "Equal").chars() {
        name.extend((letter.is_uppercase() && !name.is_empty()).then_some('_'));
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Lowering<'_> {
    /// The operand at `position`, as a number of at least this kind.
    fn operand(&mut self, node: &Node, position: usize, least: Kind) -> usize {
        let id = node.operands[position];
        self.steps.cast(self.done[&id], self.dtype(self.graph[id].kind.max(least)))
    }

    /// Its dtype may be wider than the node's.
    pub(super) fn primitive(&mut self, node: &Node) -> usize {
        let (shape, kind, dtype) = (&node.shape[..], node.kind, self.dtype(node.kind));
        let is_empty =
            |position: usize| node.operands.get(position).is_some_and(|&id| self.graph[id].shape.contains(&0));
        match &node.op {
            // Not every framework has empty tensors.
            Op::Reduce(_) | Op::Contract if is_empty(0) => {
                self.steps.filled((node.op == Op::Reduce(Reduction::Prod)).into(), shape, dtype)
            }
            Op::ScatterAdd { .. } if is_empty(2) => self.operand(node, 0, kind),
            Op::Input(_) | Op::Constant(_) | Op::Complex => unreachable!("{:?} is not computed", node.op),
            Op::Arange => self.steps.push("arange", Vec::new(), shape, dtype),
            Op::Unary(op) => {
                let x = self.operand(node, 0, Kind::Int);
                let ops = match op {
                    Unary::Softplus => vec![name(Unary::Neg), "logsigmoid".into(), name(Unary::Neg)],
                    Unary::Popcount if self.steps.0[x].dtype == Dtype::I64 => vec![name(Unary::Abs), name(op)],
                    _ if op.is_step() && *op != Unary::Sign && kind != Kind::Float => Vec::new(),
                    _ => vec![name(op)],
                };
                ops.iter().fold(x, |x, op| self.steps.apply(op, &[x], shape))
            }
            Op::Binary(op) => {
                let op = match (op, kind) {
                    (Binary::Minimum, Kind::Bool) => Binary::And,
                    (Binary::Maximum, Kind::Bool) => Binary::Or,
                    _ => *op,
                };
                let mut operands = [0, 1].map(|position| self.operand(node, position, kind));
                let divides = matches!(op, Binary::FloorDiv | Binary::Mod | Binary::Fmod) && kind != Kind::Float;
                if divides && self.graph[node.operands[1]].facts.constant.is_none() {
                    operands[1] = self.nonzero(operands[1]);
                }
                self.steps.apply(&name(op), &operands, shape)
            }
            Op::Compare(op) => {
                let common = node.operands.iter().map(|&id| self.graph[id].kind).fold(Kind::Int, Kind::max);
                let operands = [0, 1].map(|position| term(self.operand(node, position, common)));
                self.steps.push(&name(op), operands.into(), shape, dtype)
            }
            Op::Select => {
                let operands = [(0, Kind::Bool), (1, kind), (2, kind)].map(|(at, kind)| self.operand(node, at, kind));
                self.steps.push("where", operands.map(term).into(), shape, dtype)
            }
            Op::Promote => self.operand(node, 0, kind),
            Op::Cast(to) => {
                let x = self.operand(node, 0, Kind::Int);
                // A float is truncated first, and only then wrapped.
                let x = if to.is_float() { x } else { self.steps.cast(x, dtype) };
                if *to == Dtype::I4 { self.signed_nibble(x) } else { self.steps.cast(x, *to) }
            }
            Op::Hint(Hint::Cancels | Hint::Detached) => {
                let x = self.operand(node, 0, kind);
                self.steps.apply("detach", &[x], shape)
            }
            // A step of its own, since a derivative may be taken by it.
            Op::Hint(_) | Op::Either | Op::Blur { .. } => {
                let x = self.operand(node, 0, kind);
                self.steps.apply("broadcast_to", &[x], shape)
            }
            Op::Reduce(op) => self.along_rows(node, &name(op)),
            Op::Scan(op) => self.along_rows(node, &name(op)),
            Op::Contract => {
                let [a, b] = [0, 1].map(|position| self.operand(node, position, kind));
                if kind == Kind::Float {
                    self.steps.apply("bmm", &[a, b], shape)
                } else {
                    self.whole_product(a, b, shape)
                }
            }
            Op::View(places) => self.steps.view(self.done[&node.operands[0]], places),
            Op::Concatenate { axis } => {
                let parts = Vec::from_iter((0..node.operands.len()).map(|position| self.operand(node, position, kind)));
                self.steps.concatenate(&parts, *axis, shape)
            }
            Op::Gather { places, length, stride } => {
                let indices = self.moved(node, places, *length, *stride);
                self.steps.take(self.done[&node.operands[0]], indices)
            }
            Op::ScatterAdd { places, length, stride } => {
                let indices = self.moved(node, places, *length, *stride);
                let operands = [self.operand(node, 0, kind), indices, self.operand(node, 2, kind)];
                let operands = operands.map(|operand| self.steps.flatten(operand));
                let flat = self.steps.0[operands[0]].shape.clone();
                let sums = self.steps.apply("scatter_add", &operands, &flat);
                self.steps.reshape(sums, shape)
            }
        }
    }

    fn along_rows(&mut self, node: &Node, op: &str) -> usize {
        let x = self.operand(node, 0, Kind::Int);
        self.steps.push(op, vec![term(x)], &node.shape, self.dtype(node.kind.max(Kind::Int)))
    }

    /// A division by zero has no right answer, and would end the launch even in the branch that a `where` drops.
    fn nonzero(&mut self, divisor: usize) -> usize {
        let (shape, dtype) = (self.steps.0[divisor].shape.clone(), self.steps.0[divisor].dtype);
        let is_nonzero = self.steps.cast(divisor, Dtype::Bool);
        let operands = [is_nonzero, divisor, self.steps.filled(1, &[], dtype)];
        self.steps.push("where", operands.map(term).into(), &shape, dtype)
    }

    /// Frameworks multiply matrices of floats only.
    fn whole_product(&mut self, a: usize, b: usize, shape: &[usize]) -> usize {
        let [batch, m, n, k] = [shape[0], shape[1], shape[2], self.steps.0[a].shape[2]];
        let columns =
            Strided { shape: [batch, 1, n, k].into(), strides: [(k * n) as isize, 0, 1, n as isize].into(), offset: 0 };
        let operands = [self.steps.reshape(a, &[batch, m, 1, k]), self.steps.view(b, &columns)];
        let products = self.steps.apply("mul", &operands, &[batch, m, n, k]);
        self.steps.apply("sum", &[products], shape)
    }

    /// The row-major index of each of the `places`, after the node's second operand has moved it.
    fn moved(&mut self, node: &Node, places: &Strided, length: usize, stride: usize) -> usize {
        let index = self.steps.cast(self.done[&node.operands[1]], Dtype::I64);
        let index = self.steps.with_number("mod", index, length as i64);
        let operands = [self.steps.with_number("mul", index, stride as i64), self.steps.indices(places)];
        self.steps.apply("add", &operands, &places.shape)
    }

    /// The low four bits of an integer, with their sign.
    pub(super) fn signed_nibble(&mut self, x: usize) -> usize {
        [("and", 15), ("xor", 8), ("sub", 8)]
            .into_iter()
            .fold(x, |x, (op, number)| self.steps.with_number(op, x, number))
    }
}
