//! Rounding sites: the places in a formula at which a kernel may round an intermediate to its narrow dtype.

use std::collections::{HashMap, HashSet};

use super::op::{Binary, Hint, Narrowing, Op, Reduction, Scan, Unary};
use super::{Graph, Kind, Node, NodeId};
use crate::format::Format;

/// A site is known by its name, which is the same in every case of a trial.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub name: String,
    /// The kernel may round any multiple of the value, so its bits cannot be reproduced.
    pub is_scaled: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Every use of this node.
    Value(NodeId),
    /// One use: the operand of `user` at `position`.
    Operand { user: NodeId, position: usize },
    /// In `(a * b) * c` or `(a * b) / c`, the value without the factor at `late`, which is then applied last.
    Regrouped { product: NodeId, pair: usize, late: usize },
}

impl Graph {
    /// Every site of `roots`, in the order of evaluation. The graph must have labels.
    pub fn rounding_sites(&self, roots: &[NodeId]) -> Vec<Site> {
        let mut sites = Vec::new();
        for (site, _) in self.places(roots) {
            if !sites.contains(&site) {
                sites.push(site);
            }
        }
        sites
    }

    /// Adds a copy of the formulas `roots` that rounds to `format` at `sites`, and returns the new roots.
    pub fn narrowed(&mut self, roots: &[NodeId], sites: &[Site], format: Format, how: Narrowing) -> Vec<NodeId> {
        let chosen = Vec::from_iter(self.places(roots).into_iter().filter(|(site, _)| sites.contains(site)));
        let mut copies: HashMap<NodeId, NodeId> = HashMap::new();
        let round_at = |graph: &mut Graph, x: NodeId, place: Place| {
            let sites = chosen.iter().filter(|(_, own)| *own == place);
            sites.fold(x, |x, (site, _)| {
                graph.hint(Hint::Narrowed(format, if site.is_scaled { Narrowing::Scaled } else { how }), x)
            })
        };
        for id in self.needed(roots) {
            let Node { op, operands, shape, kind, .. } = self[id].clone();
            let new = Vec::from_iter(operands.iter().enumerate().map(|(position, &operand)| {
                let value = round_at(self, copies[&operand], Place::Value(operand));
                round_at(self, value, Place::Operand { user: id, position })
            }));
            let regrouped = chosen.iter().find_map(|(_, place)| match *place {
                Place::Regrouped { product, pair, late } if product == id => Some((*place, pair, late)),
                _ => None,
            });
            let copy = match regrouped {
                Some((place, pair, late)) => {
                    let factors = self[copies[&operands[pair]]].operands.clone();
                    let early = self.map(op, &[factors[1 - late], new[1 - pair]], kind).expect("the factors broadcast");
                    let early = round_at(self, early, place);
                    self.map(Op::Binary(Binary::Mul), &[early, factors[late]], kind).expect("the factors broadcast")
                }
                None if new == *operands => id,
                None => self.add(op, &new, shape, kind),
            };
            if let Some(label) = self.labels.get(&id).cloned() {
                self.labels.entry(copy).or_insert(label);
            }
            copies.insert(id, copy);
        }
        roots.iter().map(|root| copies[root]).collect()
    }

    fn places(&self, roots: &[NodeId]) -> Vec<(Site, Place)> {
        let order = self.needed(roots);
        let mut uses: HashMap<NodeId, Vec<(NodeId, usize)>> = HashMap::new();
        for &user in &order {
            for (position, &operand) in self[user].operands.iter().enumerate() {
                uses.entry(operand).or_default().push((user, position));
            }
        }
        let (mut places, no_uses) = (Vec::new(), Vec::new());
        let mut add = |name: String, is_scaled: bool, place: Place| places.push((Site { name, is_scaled }, place));
        for id in order.into_iter().filter(|&id| self[id].kind == Kind::Float) {
            let (node, own_uses) = (&self[id], uses.get(&id).unwrap_or(&no_uses));
            let Some(label) = self.label(id) else { continue };
            if self.is_computed(id) && !own_uses.is_empty() {
                add(label.into(), false, Place::Value(id));
                for &(user, position) in own_uses.iter().filter(|_| own_uses.len() > 1) {
                    let name = format!("{label}, for {}", self.label(user).unwrap_or("one use"));
                    add(name, false, Place::Operand { user, position });
                }
            }
            if let Op::Binary(op @ (Binary::Mul | Binary::Div)) = node.op {
                let pairs = (0..if op == Binary::Mul { 2 } else { 1 })
                    .filter(|&pair| self[node.operands[pair]].op == Op::Binary(Binary::Mul));
                for (pair, late) in pairs.flat_map(|pair| [(pair, 0), (pair, 1)]) {
                    let name = format!("{label}, before factor {} is applied", pair + late + 1);
                    add(name, false, Place::Regrouped { product: id, pair, late });
                }
            }
            let is_summed = |&(user, _): &(NodeId, usize)| self[user].op == Op::Reduce(Reduction::Sum);
            let feeds_sum = |&(user, position): &(NodeId, usize)| match self[user].op {
                Op::View(_) => uses.get(&user).is_some_and(|uses| uses.iter().any(is_summed)),
                _ => is_summed(&(user, position)),
            };
            if node.op == Op::Contract || node.op == Op::Binary(Binary::Mul) && own_uses.iter().any(feeds_sum) {
                for position in (0..2).filter(|&position| self.may_be_scaled(node.operands[position])) {
                    let name = format!("the {} operand of {label}", ["left", "right"][position]);
                    add(name, true, Place::Operand { user: id, position });
                }
            }
        }
        places
    }

    /// Whether a node makes new values. Inputs are no sites: they are stored in the narrow dtype or must not be narrowed.
    fn is_computed(&self, id: NodeId) -> bool {
        match self[id].op {
            Op::Unary(op) => !op.is_step() && !matches!(op, Unary::Neg | Unary::Abs),
            Op::Binary(op) => !matches!(op, Binary::Minimum | Binary::Maximum),
            Op::Reduce(op) => matches!(op, Reduction::Sum | Reduction::Prod),
            Op::Scan(op) => op == Scan::Cumsum,
            Op::Constant(_) | Op::Contract | Op::ScatterAdd { .. } => true,
            _ => false,
        }
    }

    /// Whether a product's operand may be rounded at an unknown scale. That would also excuse narrowing a wide input
    /// on the way, so such an operand must be the weights of a softmax or the like.
    fn may_be_scaled(&self, id: NodeId) -> bool {
        let nodes = || self.needed(&[id]).into_iter().map(|id| &self[id]);
        let is_wide =
            |node: &Node| matches!(node.op, Op::Input(_)) && node.kind == Kind::Float && node.facts.storage_bits > 16;
        self.holds_computed(id)
            && (nodes().any(|node| matches!(node.op, Op::Unary(Unary::Exp | Unary::Exp2))) || !nodes().any(is_wide))
    }

    /// Whether a node's elements were computed from tensors, and not only moved from the inputs.
    fn holds_computed(&self, id: NodeId) -> bool {
        let (mut pending, mut seen) = (vec![id], HashSet::new());
        while let Some(id) = pending.pop() {
            if self[id].kind == Kind::Float && self[id].facts.constant.is_none() && seen.insert(id) {
                if self.is_computed(id) {
                    return true;
                }
                pending.extend(&self[id].operands);
            }
        }
        false
    }
}
