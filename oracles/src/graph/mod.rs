//! The graph that a formula compiles to, at one choice of dims: primitives with known shapes, in topological order.

mod complex;
mod elementwise;
mod facts;
pub mod op;
mod sites;
mod structure;
mod term_sizes;

use std::collections::HashMap;

use smallvec::{SmallVec, smallvec};

use crate::dtype::{Dtype, Scalar};
use crate::strided::{Few, count};
pub use facts::Facts;
use op::Op;
pub use sites::Site;

const MAX_RANK: usize = 16;
/// The most elements in a node: far more than can be evaluated, and few enough that index arithmetic cannot overflow.
pub(crate) const MAX_ELEMENTS: usize = 1 << 40;

/// A result whose error is a mistake in shapes or types. The caller adds the source location.
pub type Checked<T> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub(crate) usize);

/// The type class of a node, in order of promotion. Only `u64` is `Unsigned`: every other integer dtype fits in `Int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Unsigned,
    Float,
    Complex,
}

impl From<Dtype> for Kind {
    fn from(dtype: Dtype) -> Kind {
        match dtype {
            Dtype::Bool => Kind::Bool,
            Dtype::U64 => Kind::Unsigned,
            Dtype::C64 | Dtype::C128 => Kind::Complex,
            _ if dtype.is_float() => Kind::Float,
            _ => Kind::Int,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub operands: Few<NodeId>,
    pub shape: Few<usize>,
    pub kind: Kind,
    pub facts: Facts,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// Links the nodes that have the same latest operand, to find an equal one quickly. See [`Self::add`].
    links: Vec<Link>,
    last_leaf: Option<NodeId>,
    input_dtypes: Vec<(NodeId, Dtype)>,
    /// The formula that each node came from. Empty unless the scope was asked for labels.
    pub(crate) labels: HashMap<NodeId, String>,
}

#[derive(Clone, Copy, Debug)]
struct Link {
    /// The last node whose latest operand is this one.
    last_user: Option<NodeId>,
    /// The node before this one that has the same latest operand.
    sibling: Option<NodeId>,
}

impl std::ops::Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Graph {
    /// Adds a node, or returns an equal one that exists, so that `(x - m) * (x - m)` is recognised as a square.
    fn add(&mut self, op: Op, operands: &[NodeId], shape: Few<usize>, kind: Kind) -> NodeId {
        let same =
            |node: &Node| *node.operands == *operands && node.op == op && node.shape == shape && node.kind == kind;
        // 0.0 equals -0.0, so sharing a zero could change its sign.
        let shareable = op != Op::Constant(Scalar::Float(0.0));
        let latest = operands.iter().map(|operand| operand.0).max();
        let sibling = latest.map_or(self.last_leaf, |latest| self.links[latest].last_user);
        let mut siblings = std::iter::successors(sibling.filter(|_| shareable), |id| self.links[id.0].sibling);
        if let Some(found) = siblings.find(|&id| same(&self[id])) {
            return found;
        }
        let (id, facts) = (NodeId(self.nodes.len()), Facts::derive(self, &op, operands, &shape, kind));
        self.nodes.push(Node { op, operands: operands.into(), shape, kind, facts });
        self.links.push(Link { last_user: None, sibling });
        if shareable {
            *latest.map_or(&mut self.last_leaf, |latest| &mut self.links[latest].last_user) = Some(id);
        }
        id
    }

    /// Like [`Self::add`], with checks of rank and size, for a node that may be larger than its operands.
    fn grow(&mut self, op: Op, operands: &[NodeId], shape: Few<usize>, kind: Kind) -> Checked<NodeId> {
        if shape.len() > MAX_RANK {
            return Err(format!("a tensor may have {MAX_RANK} axes"));
        }
        // Count an empty axis as 1: the tensor then has no elements, but its strides could still overflow.
        if shape.iter().fold(1, |product: usize, &length| product.saturating_mul(length.max(1))) > MAX_ELEMENTS {
            return Err(format!("a tensor of shape {shape:?} is too large"));
        }
        Ok(self.add(op, operands, shape, kind))
    }

    pub(crate) fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn input(&mut self, number: usize, shape: &[usize], dtype: Dtype) -> NodeId {
        let id = self.add(Op::Input(number), &[], shape.into(), dtype.into());
        self.nodes[id.0].facts.narrow_int = !dtype.is_float() && dtype.size() <= 2;
        self.nodes[id.0].facts.storage_bits = if dtype.is_float() { dtype.bits().min(64) as u8 } else { 64 };
        self.nodes[id.0].facts.min_normal = dtype.format().map_or(0.0, |format| format.min_normal());
        self.input_dtypes.push((id, dtype));
        id
    }

    /// The dtype of an input or a cast, or of a view of one.
    pub(crate) fn declared_dtype(&self, id: NodeId) -> Option<Dtype> {
        let id = self.views_down_from(id).last().unwrap_or(id);
        match self[id].op {
            Op::Cast(dtype) => Some(dtype),
            _ => self.input_dtypes.iter().find(|(input, _)| *input == id).map(|&(_, dtype)| dtype),
        }
    }

    /// `id`, and then the operand of each view in turn. The last is no view.
    fn views_down_from(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| matches!(self[id].op, Op::View(_)).then(|| self[id].operands[0]))
    }

    pub fn label(&self, id: NodeId) -> Option<&str> {
        self.labels.get(&id).map(String::as_str)
    }

    /// The width of the floats in which a tensor core would get both operands of `product`.
    pub(crate) fn operand_bits(&self, product: &Node) -> u8 {
        product.operands.iter().map(|&operand| self[operand].facts.storage_bits).max().unwrap_or(64)
    }

    /// Whether IEEE arithmetic fixes the sign of a zero at `root`, in whatever order a kernel works.
    pub fn fixes_sign_of_zero(&self, root: NodeId) -> bool {
        use op::Binary::{Div, Mul};
        use op::Unary::{Abs, Ceil, Floor, Neg, Round, Sqrt, Trunc};
        self.needed(&[root]).into_iter().map(|id| &self[id]).filter(|node| node.kind == Kind::Float).all(|node| {
            matches!(node.op, Op::Input(_) | Op::Constant(_) | Op::Promote | Op::Cast(_) | Op::Binary(Mul | Div))
                || matches!(node.op, Op::Unary(Neg | Abs | Sqrt | Floor | Ceil | Trunc | Round))
                || matches!(node.op, Op::View(_) | Op::Concatenate { .. } | Op::Gather { .. })
        })
    }

    /// Records the declared range of an integer input. See [`Facts::narrow_int`].
    pub fn declare_range(&mut self, input: NodeId, low: f64, high: f64) {
        let node = &mut self.nodes[input.0];
        node.facts.narrow_int |= node.kind != Kind::Float && facts::is_narrow(low) && facts::is_narrow(high);
    }

    pub fn constant(&mut self, value: Scalar) -> NodeId {
        let kind = match value {
            Scalar::Bool(_) => Kind::Bool,
            Scalar::Int(_) => Kind::Int,
            Scalar::Float(_) => Kind::Float,
        };
        self.add(Op::Constant(value), &[], Few::new(), kind)
    }

    pub fn int(&mut self, value: i64) -> NodeId {
        self.constant(Scalar::Int(value))
    }

    pub fn arange(&mut self, length: usize) -> NodeId {
        self.add(Op::Arange, &[], smallvec![length], Kind::Int)
    }

    /// Whether each element of `root` depends only on scalars and on the same element of each input.
    pub fn is_elementwise(&self, root: NodeId) -> bool {
        self.needed(&[root]).into_iter().map(|id| &self[id]).all(|node| {
            let fits = [1, count(&self[root].shape)].contains(&count(&node.shape));
            match &node.op {
                Op::Input(_) | Op::Constant(_) | Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select => fits,
                Op::Promote | Op::Cast(_) | Op::Hint(_) | Op::Either => fits,
                _ => false,
            }
        })
    }

    /// This graph resized for one tile: nodes of `length` elements get `tile_len`, and all others become scalars.
    pub(crate) fn tile(&self, length: usize, tile_len: usize) -> Graph {
        let shape = |node: &Node| if count(&node.shape) == length { smallvec![tile_len] } else { Few::new() };
        Graph {
            nodes: self.nodes.iter().map(|node| Node { shape: shape(node), ..node.clone() }).collect(),
            ..Graph::default()
        }
    }

    /// Changes what a rule sees of an operand, when it gets only a slice of it.
    pub(crate) fn resize(&mut self, id: NodeId, shape: &[usize], terms: usize) {
        (self.nodes[id.0].shape, self.nodes[id.0].facts.terms) = (shape.into(), terms);
    }

    /// `roots` and the nodes that they depend on, in topological order.
    pub fn needed(&self, roots: &[NodeId]) -> Vec<NodeId> {
        self.needed_given(roots, &[])
    }

    /// As [`Self::needed`], where the values of the nodes `given` are known and need no operands.
    pub(crate) fn needed_given(&self, roots: &[NodeId], given: &[NodeId]) -> Vec<NodeId> {
        let needed = &mut SmallVec::<[bool; 128]>::from_elem(false, self.nodes.len())[..];
        roots.iter().for_each(|root| needed[root.0] = true);
        for (index, node) in self.nodes.iter().enumerate().rev() {
            needed[index] &= !given.contains(&NodeId(index));
            if needed[index] {
                node.operands.iter().for_each(|operand| needed[operand.0] = true);
            }
        }
        let mut order = Vec::with_capacity(needed.len());
        order.extend((0..needed.len()).filter(|&index| needed[index]).map(NodeId));
        order
    }

    /// The work of evaluating `roots`, in units of one elementwise step on one element.
    pub fn cost(&self, roots: &[NodeId]) -> usize {
        const PRODUCTS_PER_STEP: usize = 8;
        let cost = |node: &Node| match node.op {
            Op::Contract => count(&node.shape).saturating_mul(1 + self[node.operands[0]].shape[2] / PRODUCTS_PER_STEP),
            _ => count(&node.shape),
        };
        self.needed(roots).into_iter().map(|id| cost(&self[id])).fold(0, usize::saturating_add)
    }

    /// A kernel's work for `roots`, in steps on one element. Unlike the oracle, it copies no views and reads only what it uses.
    pub fn work(&self, roots: &[NodeId]) -> usize {
        let work = |node: &Node| match node.op {
            Op::Input(_) | Op::View(_) | Op::Hint(_) => 0,
            Op::Contract => count(&node.shape).saturating_mul(self[node.operands[0]].shape[2].div_ceil(2)),
            Op::Reduce(_) => count(&self[node.operands[0]].shape),
            Op::ScatterAdd { .. } => count(&node.shape).saturating_add(count(&self[node.operands[2]].shape)),
            _ => count(&node.shape),
        };
        let stores = roots.iter().map(|&root| count(&self[root].shape));
        self.needed(roots).into_iter().map(|id| work(&self[id])).chain(stores).fold(0, usize::saturating_add)
    }

    /// The number of elements in the largest tensor that `roots` depend on.
    pub fn largest(&self, roots: &[NodeId]) -> usize {
        self.needed(roots).into_iter().map(|id| count(&self[id].shape)).max().unwrap_or(0)
    }

    /// The finite constants that `roots` depend on. They include the formula's thresholds, which make good test inputs.
    pub fn constants(&self, roots: &[NodeId]) -> Vec<f64> {
        let values = self.needed(roots).into_iter().filter_map(|id| self[id].facts.constant);
        values.map(Scalar::to_f64).filter(|value| value.is_finite()).collect()
    }

    /// Whether some elements of `root` are an infinity or a NaN that the formula writes out, as a mask does.
    pub fn writes_nonfinite(&self, root: NodeId) -> bool {
        let mut is_written = vec![false; self.nodes.len()];
        for id in self.needed(&[root]) {
            let node = &self[id];
            let is_moved = matches!(node.op, Op::Select | Op::View(_) | Op::Concatenate { .. } | Op::Hint(_));
            is_written[id.0] = node.facts.constant.is_some_and(|constant| !constant.to_f64().is_finite())
                || is_moved && node.operands.iter().any(|operand| is_written[operand.0]);
        }
        is_written[root.0]
    }

    /// Whether `roots` only compare, select and move the elements of `input`, so that no value of it overflows.
    pub fn only_moves(&self, input: NodeId, roots: &[NodeId]) -> bool {
        use op::{Binary, Reduction, Scan};
        let mut carries = vec![false; self.nodes.len()];
        carries[input.0] = true;
        for id in self.needed(roots) {
            let node = &self[id];
            let carried = |position: usize| node.operands.get(position).is_some_and(|operand| carries[operand.0]);
            if !(0..node.operands.len()).any(carried) {
                continue;
            }
            carries[id.0] = match node.op {
                Op::Compare(_) | Op::Reduce(Reduction::Argmax | Reduction::Argmin) | Op::Scan(Scan::Argsort) => false,
                Op::Gather { .. } if carried(1) => return false,
                Op::Cast(dtype) if !dtype.is_float() => true,
                Op::View(_)
                | Op::Concatenate { .. }
                | Op::Gather { .. }
                | Op::Select
                | Op::Scan(Scan::Sort)
                | Op::Reduce(Reduction::Max | Reduction::Min)
                | Op::Binary(Binary::Minimum | Binary::Maximum) => true,
                _ => return false,
            };
        }
        true
    }
}
