//! Reverse-mode automatic differentiation. A gradient is more nodes of the same graph, so it gets bounds as any formula
//! does.
//!
//! At a kink, such as `relu` at 0 or a tie in `max`, any subgradient is right. `_either` expresses that.

use std::collections::{HashMap, HashSet};

use super::Body::{Formula, Native};
use super::{Call, Definition, derivative_rules};
use crate::error::Span;
use crate::graph::op::{Binary, Comparison, Hint, Op, Reduction};
use crate::graph::{Checked, Graph, Kind, NodeId};
use crate::lower::{Scope, TiedGradient};
use crate::strided::{Strided, count};
use crate::syntax::parse;

pub const DEFINITIONS: &[Definition] = &[
    ("vjp(y, x, dy)", Native(vjp)),
    (
        "grad(loss, x)",
        Formula("vjp(_require(numel(loss) == 1, 'a loss is one number: `sum` it, or use `vjp`', loss), x, 1)"),
    ),
    (
        "detach(x)",
        Native(|call| {
            let (x, graph) = (call.tensor(0)?, call.graph());
            Ok(if graph[x].kind < Kind::Float { x } else { graph.hint(Hint::Detached, x) })
        }),
    ),
    (
        "_either(x, is_free, low, high)",
        Native(|call| call.tensors().and_then(|[x, free, low, high]| call.graph().either(x, free, low, high))),
    ),
    // 1 where a condition holds, else 0. `other` is the condition with `<` and `<=` swapped. The two differ only at a
    // kink, where anything from 0 to 1 is right.
    ("_share(holds, other)", Formula("_either(holds, holds != other, 0, 1)")),
    (
        "_share_of_max(x)",
        Formula(
            "indices = arange(_count(x, -1))
             first = argmax(x, -1, True)
             is_tied = first != _count(x, -1) - 1 - argmax(flip(x, -1), -1, True)
             _either(indices == first, is_tied & (x >= max(x, -1, True)), 0, 1)",
        ),
    ),
    (
        "_product_of_others(x)",
        Formula(
            "factors = where(x == 0, 1, x)
             where(sum(x == 0, -1, True) == (x == 0), prod(factors, -1, True) / factors, 0)",
        ),
    ),
    (
        "_unsorted(g, x, sorted)",
        Formula(
            "ties = sorted[..., 1:] == sorted[..., :-1]
             edge = x[..., :1] < -inf
             is_tied = concatenate([ties, edge], -1) | concatenate([edge, ties], -1)
             take_along_axis(_either(g, is_tied, min(g, -1, True), max(g, -1, True)), argsort(argsort(x)))",
        ),
    ),
];

#[derive(Clone, Copy)]
struct Gradient {
    node: NodeId,
    /// Whether the gradient has passed through a `where`. If so, its zeros stay zero even where the branch that was not
    /// taken has an infinite or NaN derivative.
    is_masked: bool,
}

/// The state of one backward pass.
struct Backward<'s, 'a> {
    scope: &'s mut Scope<'a>,
    /// The float nodes that depend on the variable.
    varying: HashSet<NodeId>,
    gradients: HashMap<NodeId, Gradient>,
    /// Whether the first of tied extremes gets the entire gradient. Otherwise each of them may get any share.
    first_wins_ties: bool,
}

fn vjp(call: &mut Call) -> Checked<NodeId> {
    let ([y, x, dy], scope) = (call.tensors()?, &mut *call.scope);
    let variable = variable(&scope.graph, x)?;
    let (shape, graph) = (scope.graph[y].shape.clone(), &mut scope.graph);
    let dy = graph.broadcast_to(dy, &shape).map_err(|problem| format!("`dy` must have the shape of `y`: {problem}"))?;
    let seeds = graph.parts(y)?.into_iter().zip(graph.parts(dy)?).take(1 + usize::from(graph.any_complex(&[y])));
    let seeds: Vec<(NodeId, NodeId)> = seeds.collect();
    if !graph.needed(&Vec::from_iter(seeds.iter().map(|(part, _)| *part))).contains(&variable) {
        return Err("this does not depend on the tensor that it is differentiated by".into());
    }
    let gradient = pull_back(scope, &seeds, variable, false)?;
    if variable == x && ties_are_of_equal_elements(&scope.graph, y, x) {
        let settled = pull_back(scope, &seeds, variable, true)?;
        scope.tied_gradients.push(TiedGradient { gradient, variable, settled });
    }
    if variable == x { Ok(gradient) } else { scope.graph.deinterleave(gradient) }
}

/// Whether `y` has a `max` or `min` that depends on `x`, and each such reduction reads elements of `x` that were only
/// moved. A tie is then between equal elements of `x`, and the judge can check that their shares add up.
fn ties_are_of_equal_elements(graph: &Graph, y: NodeId, x: NodeId) -> bool {
    let (mut varying, mut moved, mut has_extreme) = (HashSet::from([x]), HashSet::from([x]), false);
    for id in graph.needed(&[y]) {
        let node = &graph[id];
        let is_moved = |position: usize| moved.contains(&node.operands[position]);
        let is_move = match node.op {
            // Infinite padding, which no finite element ties with.
            _ if node.facts.constant.is_some_and(|value| value.to_f64().is_infinite()) => true,
            Op::View(_) | Op::Gather { .. } => is_moved(0),
            Op::Concatenate { .. } => (0..node.operands.len()).all(is_moved),
            _ => false,
        };
        if node.operands.iter().any(|operand| varying.contains(operand)) {
            varying.insert(id);
            if matches!(node.op, Op::Reduce(Reduction::Max | Reduction::Min)) {
                has_extreme = true;
                if !is_moved(0) {
                    return false;
                }
            }
        }
        moved.extend(is_move.then_some(id));
    }
    has_extreme
}

/// Backpropagates to `variable`. Each of the `seeds` is a result and its gradient.
fn pull_back(
    scope: &mut Scope,
    seeds: &[(NodeId, NodeId)],
    variable: NodeId,
    first_wins_ties: bool,
) -> Checked<NodeId> {
    let (graph, mut varying) = (&scope.graph, HashSet::from([variable]));
    let order = graph.needed(&Vec::from_iter(seeds.iter().map(|(result, _)| *result)));
    for &id in &order {
        let is_stopped = matches!(graph[id].op, Op::Hint(Hint::Cancels | Hint::Detached));
        if graph[id].kind == Kind::Float && !is_stopped && graph[id].operands.iter().any(|from| varying.contains(from))
        {
            varying.insert(id);
        }
    }
    let mut backward = Backward { scope, varying, gradients: HashMap::new(), first_wins_ties };
    seeds.iter().try_for_each(|&(result, node)| backward.add(result, Gradient { node, is_masked: false }))?;
    order.into_iter().rev().filter(|&id| id != variable).try_for_each(|id| backward.propagate(id))?;
    let (found, shape) =
        (backward.gradients.get(&variable).map(|gradient| gradient.node), scope.graph[variable].shape.clone());
    found.map_or_else(|| zeros(&mut scope.graph, &shape), Ok)
}

/// The real node to differentiate with respect to. A view is refused: views are merged as they are built, so a formula
/// may read the tensor without passing through that node.
pub(super) fn variable(graph: &Graph, x: NodeId) -> Checked<NodeId> {
    let node = &graph[x];
    match (&node.op, node.kind) {
        (Op::Complex, _) => match graph.needed(&[x])[..] {
            [input, _, _, _]
                if matches!(graph[input].op, Op::Input(_)) && count(&graph[input].shape) == 2 * count(&node.shape) =>
            {
                Ok(input)
            }
            _ => Err("a complex variable must be an input".into()),
        },
        _ if node.facts.constant.is_some() => Err("a param is no variable: make it an input of shape []".into()),
        (Op::View(_), _) => Err("differentiate by the whole tensor, and then index or reshape the result".into()),
        (_, Kind::Float) => Ok(x),
        _ => Err("only floats have derivatives".into()),
    }
}

fn zeros(graph: &mut Graph, shape: &[usize]) -> Checked<NodeId> {
    let zero = graph.int(0);
    let zero = graph.to_float(zero);
    graph.broadcast_to(zero, shape)
}

impl Backward<'_, '_> {
    fn lower(&mut self, formula: &str, names: &[(&'static str, NodeId)]) -> Checked<NodeId> {
        let formula = parse(formula, Span::default()).expect("built-in formulas parse");
        let names = names.iter().map(|&(name, node)| (name, node.into()));
        self.scope.within(names, |scope| scope.tensor(&formula)).map_err(|error| error.message)
    }

    /// Accumulates a gradient into the node `to`, first summing over the axes that `to` was broadcast along.
    fn add(&mut self, to: NodeId, Gradient { node, is_masked }: Gradient) -> Checked<()> {
        let graph = &mut self.scope.graph;
        let (shape, found) = (graph[to].shape.clone(), graph[node].shape.clone());
        let is_broadcast =
            |axis: &usize| (axis + shape.len()).checked_sub(found.len()).is_none_or(|own| shape[own] == 1);
        let axes: Vec<usize> = (0..found.len()).filter(|axis| is_broadcast(axis) && found[*axis] != 1).collect();
        let node = if axes.is_empty() { node } else { graph.reduce(Reduction::Sum, node, &axes, true)? };
        let own_axes = graph[node].shape[found.len().saturating_sub(shape.len())..].to_vec();
        let node = graph.reshape(node, &own_axes).and_then(|node| graph.broadcast_to(node, &shape))?;
        let total = match self.gradients.get(&to) {
            Some(earlier) => Gradient {
                node: graph.binary(Binary::Add, earlier.node, node)?,
                is_masked: is_masked || earlier.is_masked,
            },
            None => Gradient { node, is_masked },
        };
        self.gradients.insert(to, total);
        Ok(())
    }

    /// Propagates the gradient of `id` to its operands.
    fn propagate(&mut self, id: NodeId) -> Checked<()> {
        let Some(gradient) = self.gradients.remove(&id).filter(|_| self.varying.contains(&id)) else { return Ok(()) };
        let node = self.scope.graph[id].clone();
        if let Some(argument) = self.piecewise_argument(id) {
            // Differentiate a piecewise function as a unit, so that a kink admits only what lies between its two
            // one-sided derivatives.
            let one = self.lower("1.0", &[])?;
            let [then, otherwise] =
                [1, 2].map(|piece| pull_back(self.scope, &[(node.operands[piece], one)], argument, false));
            let (c, other) = (node.operands[0], self.swap_strictness(node.operands[0])?);
            let names = [("g", gradient.node), ("c", c), ("other", other), ("a", then?), ("b", otherwise?)];
            let part = self.lower("g * _either(where(c, a, b), c != other, minimum(a, b), maximum(a, b))", &names)?;
            return self.add(argument, Gradient { node: part, is_masked: true });
        }
        for (position, &operand) in node.operands.iter().enumerate() {
            let is_empty = count(&node.shape) == 0 || count(&self.scope.graph[operand].shape) == 0;
            if self.varying.contains(&operand)
                && !is_empty
                && let Some(part) = self.operand_gradient(id, position, gradient)?
            {
                self.add(operand, Gradient { node: part, is_masked: gradient.is_masked || node.op == Op::Select })?;
            }
        }
        Ok(())
    }

    /// The gradient that `id` passes to its operand at `position`, or `None` if that is zero.
    fn operand_gradient(&mut self, id: NodeId, position: usize, gradient: Gradient) -> Checked<Option<NodeId>> {
        let (g, node) = (gradient.node, self.scope.graph[id].clone());
        let (a, b) = (node.operands[0], node.operands[node.operands.len().min(2) - 1]);
        if let Some(formula) = derivative_rules::formula(&node.op, position, self.first_wins_ties) {
            let part = self.lower(formula, &[("g", g), ("y", id), ("a", a), ("b", b)])?;
            let may_be_undefined = matches!(node.op, Op::Unary(_) | Op::Binary(_)) && !["g", "-g"].contains(&formula);
            return match gradient.is_masked && may_be_undefined {
                true => self.lower("where(g == 0, 0, part)", &[("g", g), ("part", part)]).map(Some),
                false => Ok(Some(part)),
            };
        }
        let graph = &mut self.scope.graph;
        let source = graph[a].shape.clone();
        Ok(Some(match &node.op {
            Op::Select => {
                let names = [("g", g), ("c", a), ("other", self.swap_strictness(a)?)];
                let formulas = match names[2].1 == a {
                    true => ["where(c, g, 0)", "where(c, 0, g)"],
                    false => ["g * _share(c, other)", "g * _share(~c, ~other)"],
                };
                self.lower(formulas[position - 1], &names)?
            }
            Op::View(layout) => view_gradient(graph, g, layout, &source)?,
            &Op::Concatenate { axis } => {
                let start: usize = node.operands[..position].iter().map(|&part| graph[part].shape[axis]).sum();
                graph.narrow(g, axis, start, start + graph[node.operands[position]].shape[axis])?
            }
            &Op::Gather { places: ref layout, length, stride }
            | &Op::ScatterAdd { places: ref layout, length, stride } => {
                let [length, stride] = [length, stride].map(|size| graph.int(size as i64));
                let names = [
                    ("start", flat_offsets(graph, layout, &source)?),
                    ("index", b),
                    ("length", length),
                    ("stride", stride),
                ];
                let at = self.lower("start + index % length * stride", &names)?;
                match node.op {
                    Op::Gather { .. } => add_at(&mut self.scope.graph, g, at, &source)?,
                    _ => self.lower("take(g, at)", &[("g", g), ("at", at)])?,
                }
            }
            _ => return Ok(None),
        }))
    }

    /// Recognises a piecewise function, such as `where(x < 0, f(x), g(x))` with elementwise `f` and `g`, and returns
    /// its `x`.
    fn piecewise_argument(&self, id: NodeId) -> Option<NodeId> {
        let graph = &self.scope.graph;
        let (Op::Select, &[condition, then, otherwise]) = (&graph[id].op, &graph[id].operands[..]) else { return None };
        let compared = Vec::from_iter(graph[condition].operands.iter().filter(|id| self.varying.contains(id)));
        let (Op::Compare(Comparison::Less | Comparison::LessOrEqual), &[&argument]) =
            (&graph[condition].op, &compared[..])
        else {
            return None;
        };
        let (mut pending, mut seen) = (vec![then, otherwise], HashSet::from([argument]));
        while let Some(next) = pending.pop() {
            if self.varying.contains(&next) && seen.insert(next) {
                let is_elementwise =
                    matches!(graph[next].op, Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Hint(_) | Op::Cast(_));
                let is_computed = graph[next].operands.iter().any(|operand| self.varying.contains(operand));
                if !is_elementwise || !is_computed {
                    return None;
                }
                pending.extend(&graph[next].operands);
            }
        }
        (graph[argument].shape == graph[id].shape).then_some(argument)
    }

    /// `condition` with `<` and `<=` swapped in each comparison that depends on the variable.
    fn swap_strictness(&mut self, condition: NodeId) -> Checked<NodeId> {
        let node = self.scope.graph[condition].clone();
        match (node.op, &node.operands[..]) {
            (Op::Compare(op @ (Comparison::Less | Comparison::LessOrEqual)), &[a, b])
                if self.varying.contains(&a) || self.varying.contains(&b) =>
            {
                let other = if op == Comparison::Less { Comparison::LessOrEqual } else { Comparison::Less };
                self.scope.graph.compare(other, a, b)
            }
            (Op::Binary(op @ (Binary::And | Binary::Or)), &[a, b]) => {
                let (a, b) = (self.swap_strictness(a)?, self.swap_strictness(b)?);
                self.scope.graph.binary(op, a, b)
            }
            _ => Ok(condition),
        }
    }
}

/// The offsets that `layout` reads in a packed tensor of `shape`, as a tensor.
fn flat_offsets(graph: &mut Graph, layout: &Strided, shape: &[usize]) -> Checked<NodeId> {
    let indices = graph.arange(count(shape));
    graph.view(indices, layout.clone())
}

/// Scatter-adds `terms` into a tensor of zeros of `shape`, at the row-major `indices`.
fn add_at(graph: &mut Graph, terms: NodeId, indices: NodeId, shape: &[usize]) -> Checked<NodeId> {
    let [terms, indices] = [terms, indices].map(|x| graph.reshape(x, &[count(&graph[x].shape)]));
    let base = zeros(graph, &[count(shape)])?;
    graph.scatter_add(base, 0, indices?, terms?).and_then(|sums| graph.reshape(sums, shape))
}

/// The gradient of a tensor of `shape`, given the gradient `g` of its view `layout`.
fn view_gradient(graph: &mut Graph, g: NodeId, layout: &Strided, shape: &[usize]) -> Checked<NodeId> {
    // Sum over the broadcast axes. Then reshape if the rest covers the tensor in order, and scatter-add if not.
    let is_moving = |axis: &usize| layout.strides[*axis] != 0 && layout.shape[*axis] != 1;
    let (mut moving, repeated): (Vec<usize>, Vec<usize>) = (0..layout.shape.len()).partition(is_moving);
    moving.sort_by_key(|&axis| -layout.strides[axis]);
    let (lengths, strides) = moving.iter().map(|&axis| (layout.shape[axis], layout.strides[axis])).unzip();
    let once = Strided { shape: lengths, strides, offset: layout.offset };
    let ordered = graph.permute(g, &[&moving[..], &repeated].concat())?;
    let summed = match count(&layout.shape) == once.count() {
        true => graph.reshape(ordered, &once.shape)?,
        false => graph.reduce(Reduction::Sum, ordered, &Vec::from_iter(moving.len()..layout.shape.len()), false)?,
    };
    if once.is_packed() && once.count() == count(shape) {
        return graph.reshape(summed, shape);
    }
    let indices = flat_offsets(graph, &once, shape)?;
    add_at(graph, summed, indices, shape)
}
