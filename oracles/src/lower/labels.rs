//! Names each node after the formula that it came from. The names are the same at every choice of dims.

use super::Scope;
use crate::graph::NodeId;
use crate::graph::op::Op;
use crate::syntax::{Expr, Form};

impl Scope<'_> {
    /// Labels the nodes that are lowered from now on.
    pub fn start_labelling(&mut self) {
        self.labelling = Some(Vec::new());
    }

    /// Labels the nodes from `first_new` on, which lowering `expr` to `result` has added.
    pub(super) fn label(&mut self, expr: &Expr, first_new: usize, mut result: NodeId) {
        let Some(calls) = self.labelling.as_ref().filter(|_| first_new < self.graph.size()) else { return };
        let is_public = |function: &&String| !function.starts_with('_');
        match &expr.form {
            Form::Call { function, .. } if !is_public(&function) => return,
            Form::Name(_) => return,
            _ => {}
        }
        let callers = calls.iter().rev().filter(is_public).map(|function| format!(" in {function}"));
        let text = brief(expr) + &String::from_iter(callers);
        // The outermost formula is the best name for a value, but an index only picks from one.
        while matches!(self.graph[result].op, Op::View(_) | Op::Hint(_)) && !matches!(expr.form, Form::Index(..)) {
            result = self.graph[result].operands[0];
        }
        for id in (first_new..self.graph.size()).map(NodeId) {
            if id == result {
                self.graph.labels.insert(id, text.clone());
            } else if self.graph.label(id).is_none() {
                let label = format!("{} in {text}", noun(&self.graph[id].op));
                self.graph.labels.insert(id, label);
            }
        }
    }
}

fn noun(op: &Op) -> String {
    let name = match op {
        Op::Unary(op) => format!("{op:?}"),
        Op::Binary(op) => format!("{op:?}"),
        Op::Reduce(op) => format!("{op:?}"),
        Op::Scan(op) => format!("{op:?}"),
        Op::Contract => "matrix product".into(),
        Op::Gather { .. } | Op::ScatterAdd { .. } => "index".into(),
        _ => "step".into(),
    };
    format!("the {}", name.to_lowercase())
}

/// A formula without the brackets that arithmetic does not need.
fn brief(expr: &Expr) -> String {
    let strength =
        |operator: &str| ["+ -", "* / @", "**"].iter().position(|group| group.split(' ').any(|own| own == operator));
    match &expr.form {
        Form::Infix(operator, left, right) => {
            let side = |operand: &Expr, is_left: bool| match (&operand.form, strength(operator)) {
                (Form::Infix(inner, ..), Some(outer)) if strength(inner) > Some(outer) => brief(operand),
                (Form::Infix(inner, ..), Some(outer @ ..2)) if is_left && strength(inner) == Some(outer) => {
                    brief(operand)
                }
                (Form::Infix(..), _) => format!("({})", brief(operand)),
                _ => brief(operand),
            };
            format!("{} {operator} {}", side(left, true), side(right, false))
        }
        Form::Prefix("-", operand) if !matches!(operand.form, Form::Infix(..)) => format!("-{}", brief(operand)),
        Form::Call { function, arguments, .. } => {
            let arguments = arguments.iter().map(|argument| match &argument.keyword {
                Some((keyword, _)) => format!("{keyword}={}", brief(&argument.value)),
                None => brief(&argument.value),
            });
            format!("{function}({})", Vec::from_iter(arguments).join(", "))
        }
        Form::Index(base, indices) => {
            let base = if matches!(base.form, Form::Infix(..)) { format!("({})", brief(base)) } else { brief(base) };
            format!("{base}[{}]", Vec::from_iter(indices.iter().map(brief)).join(", "))
        }
        Form::Slice(parts) => {
            let parts =
                parts.each_ref().map(|part| if matches!(part.form, Form::None) { String::new() } else { brief(part) });
            parts[..if parts[2].is_empty() { 2 } else { 3 }].join(":")
        }
        _ => expr.to_string(),
    }
}
