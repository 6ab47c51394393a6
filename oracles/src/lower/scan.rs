//! Lowers `scan`, a recurrence along an axis, by unrolling it.

use super::{Scope, Value};
use crate::error::{Result, Span};
use crate::graph::{Checked, Graph, NodeId};
use crate::syntax::{Argument, Expr};

const USAGE: &str = "name the state first and then each sequence, as in scan(a * h + b, h=h0, a=decay, b=x, axis=1)";

impl Scope<'_> {
    pub(crate) fn scan(&mut self, arguments: &[Argument], span: Span) -> Result<Value> {
        let misuse = |span: Span, message: &str| span.error(message).help(USAGE);
        let [Argument { keyword: None, value: step }, rest @ ..] = arguments else {
            return Err(misuse(span, "`scan` starts with the formula of one step"));
        };
        let (mut named, mut axis) = (Vec::<(&String, &Expr, NodeId)>::new(), 0);
        for Argument { keyword, value } in rest {
            match keyword {
                None => return Err(misuse(value.span, "this needs a name")),
                Some((name, _)) if name == "axis" => {
                    axis = self.lower(value)?.int(&self.graph).map_err(|message| value.span.error(message))?
                }
                Some((name, at)) if named.iter().any(|known| known.0 == name) => {
                    return Err(misuse(*at, "this name is given twice"));
                }
                Some((name, _)) => named.push((name, value, self.tensor(value)?)),
            }
        }
        let [(state_name, _, first), sequences @ ..] = &named[..] else {
            return Err(misuse(span, "`scan` needs a state"));
        };
        let mut axes = Vec::new();
        for &(_, written, node) in sequences {
            let axis = self.graph.axis(node, axis).map_err(|message| written.span.error(message))?;
            axes.push((axis, self.graph[node].shape[axis]));
            if axes[0].1 != axes[axes.len() - 1].1 {
                return Err(written.span.error(format!("this does not have the {} steps of the first", axes[0].1)));
            }
        }
        let Some(&(_, length @ 1..)) = axes.first() else {
            return Err(misuse(span, "`scan` needs a sequence of at least one step"));
        };
        let (mut state, mut states) = (*first, Vec::new());
        for position in 0..length {
            let outer = self.locals.len();
            self.locals.push(((*state_name).clone(), state));
            for (&(name, _, node), &(axis, _)) in sequences.iter().zip(&axes) {
                let slice = slice_at(&mut self.graph, node, axis, position).map_err(|message| span.error(message))?;
                self.locals.push((name.clone(), slice));
            }
            let next = self.tensor(step);
            self.locals.truncate(outer);
            state = next?;
            states.push(Value::Tensor(state));
        }
        stacked(&mut self.graph, states, axis).map(Value::Tensor).map_err(|message| span.error(message))
    }
}

fn slice_at(graph: &mut Graph, x: NodeId, axis: usize, position: usize) -> Checked<NodeId> {
    let (slice, mut shape) = (graph.narrow(x, axis, position, position + 1)?, graph[x].shape.clone());
    shape.remove(axis);
    graph.reshape(slice, &shape)
}

fn stacked(graph: &mut Graph, states: Vec<Value>, axis: i64) -> Checked<NodeId> {
    let all = Value::List(states).tensor(graph)?;
    let mut order = Vec::from_iter(1..graph[all].shape.len());
    order.insert(graph.axis(all, axis)?, 0);
    graph.permute(all, &order)
}
