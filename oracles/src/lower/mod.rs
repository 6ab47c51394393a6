//! Lowers expressions to a graph, at one choice of dims and params.

mod custom;
mod index;
mod labels;
mod scan;
mod value;

use std::collections::{BTreeMap, BTreeSet};

pub use custom::{Body, CustomFunctions, Described};
pub use value::Value;

pub use crate::functions::outline::{Operand, Outline, Outlined};

use crate::dtype::Scalar;
use crate::error::{Error, Result, Span};
use crate::functions;
use crate::graph::op::{Binary, Comparison, Unary};
use crate::graph::{Checked, Graph, NodeId};
use crate::strided::Strided;
use crate::syntax::{Expr, Form};

const MAX_DEPTH: usize = 400;
const MAX_NODES: usize = 100_000;
const MAX_LISTED: usize = 20_000;
const CONSTANTS: [(&str, f64); 3] = [("pi", std::f64::consts::PI), ("inf", f64::INFINITY), ("nan", f64::NAN)];

#[derive(Clone)]
enum Binding<'a> {
    Ready(Value),
    Deferred(&'a Expr),
    InProgress,
}

/// A gradient through `max` or `min`. Tied elements of the variable may share it in any way that keeps their total.
#[derive(Clone, Copy)]
pub struct TiedGradient {
    pub gradient: NodeId,
    pub variable: NodeId,
    /// The same gradient with each tie given to its first element, which fixes that total.
    pub settled: NodeId,
}

/// The names in scope, and the graph that has been built from expressions so far.
#[derive(Clone, Default)]
pub struct Scope<'a> {
    pub graph: Graph,
    /// Set when the graph is built for a framework. The oracle cannot evaluate such a graph.
    pub outline: Option<Outline>,
    pub tied_gradients: Vec<TiedGradient>,
    /// The spec's own functions. They hide the built-in ones from its formulas.
    pub custom: Option<&'a dyn CustomFunctions>,
    names: BTreeMap<&'a str, Binding<'a>>,
    /// The names that a `scan` gives its step, innermost last.
    locals: Vec<(String, NodeId)>,
    pub(crate) layouts: Vec<(NodeId, Strided)>,
    depth: usize,
    /// Set to label the graph's nodes with their formulas, which costs time. Holds the calls that are being expanded.
    pub(crate) labelling: Option<Vec<String>>,
}

impl<'a> Scope<'a> {
    pub fn define(&mut self, name: &'a str, value: impl Into<Value>) {
        self.names.insert(name, Binding::Ready(value.into()));
    }

    pub fn define_scalar(&mut self, name: &'a str, value: Scalar) {
        let node = self.graph.constant(value);
        self.define(name, node);
    }

    /// Binds `name` to a formula that is lowered on first use, so that names may be defined in any order.
    pub fn defer(&mut self, name: &'a str, formula: &'a Expr) {
        self.names.insert(name, Binding::Deferred(formula));
    }

    /// Records the layout that `stride(x, axis)` and `offset(x)` report for `tensor`.
    pub fn set_layout(&mut self, tensor: NodeId, layout: Strided) {
        self.layouts.push((tensor, layout));
    }

    pub fn tensor(&mut self, expr: &Expr) -> Result<NodeId> {
        self.lower(expr)?.tensor(&mut self.graph).map_err(|message| expr.span.error(message))
    }

    pub fn scalar(&mut self, expr: &Expr) -> Result<Scalar> {
        self.lower(expr)?.scalar(&self.graph).map_err(|message| expr.span.error(message))
    }

    pub fn size(&mut self, expr: &Expr) -> Result<usize> {
        self.lower(expr)?.size(&self.graph).map_err(|message| expr.span.error(message))
    }

    pub fn sizes(&mut self, exprs: &[Expr]) -> Result<Vec<usize>> {
        exprs.iter().map(|expr| self.size(expr)).collect()
    }

    pub fn lookup(&mut self, name: &str, span: Span) -> Result<Value> {
        if let Some(&(_, node)) = self.locals.iter().rfind(|(local, _)| local == name) {
            return Ok(node.into());
        }
        let Some(binding) = self.names.get_mut(name) else {
            let constant = CONSTANTS.into_iter().find(|(known, _)| *known == name);
            let (_, value) = constant.ok_or_else(|| Error::unknown(span, "name", name, self.names.keys().copied()))?;
            return Ok(self.graph.constant(Scalar::Float(value)).into());
        };
        match *binding {
            Binding::Ready(ref value) => Ok(value.clone()),
            Binding::InProgress => {
                Err(span.error(format!("`{name}` is defined in terms of itself")).help("break the cycle"))
            }
            Binding::Deferred(formula) => {
                *binding = Binding::InProgress;
                let locals = std::mem::take(&mut self.locals);
                let prepared = if self.depth > MAX_DEPTH / 4 { self.lower_names_in(formula) } else { Ok(()) };
                let value = prepared.and_then(|()| self.lower(formula));
                self.locals = locals;
                if let Some(binding) = self.names.get_mut(name) {
                    *binding = value.clone().map_or(Binding::Deferred(formula), Binding::Ready);
                }
                value
            }
        }
    }

    /// Lowers the names that `formula` leads to, the last first, so that a long chain of them takes no stack.
    fn lower_names_in(&mut self, formula: &'a Expr) -> Result<()> {
        let (mut pending, mut seen) = (vec![(None, formula)], BTreeSet::new());
        while let Some(&(name, formula)) = pending.last() {
            let mut next = None;
            formula.walk(&mut |part| {
                if let (None, Some(name)) = (next, part.as_name())
                    && let Some(&Binding::Deferred(formula)) = self.names.get(name)
                    && seen.insert(name)
                {
                    next = Some((Some(name), formula));
                }
            });
            match (next, name) {
                (Some(next), _) => pending.push(next),
                (None, Some(name)) => self.lookup(name, formula.span).map(|_| _ = pending.pop())?,
                (None, None) => break,
            }
        }
        Ok(())
    }

    pub fn lower(&mut self, expr: &Expr) -> Result<Value> {
        if self.depth >= MAX_DEPTH || self.graph.size() > MAX_NODES {
            let limits = format!("a spec's formulas may have {MAX_NODES} steps in all, nested {MAX_DEPTH} deep");
            return Err(expr.span.error(limits).help("use a reduction or a product in place of repeated terms"));
        }
        self.depth += 1;
        let first_new = self.graph.size();
        let value = self.lower_form(expr);
        self.depth -= 1;
        if let Ok(Value::Tensor(result)) = value {
            self.label(expr, first_new, result);
        }
        value
    }

    fn lower_form(&mut self, expr: &Expr) -> Result<Value> {
        let node = match &expr.form {
            Form::Number(number) => Ok(self.graph.constant(*number)),
            Form::Text(text) => return Ok(Value::Text(text.clone())),
            Form::None => return Ok(Value::None),
            Form::Name(name) => return self.lookup(name, expr.span),
            Form::List(items) => return self.list(items, expr.span),
            Form::Call { function, name_span, arguments } => {
                return match self.custom.filter(|custom| custom.names().contains(&function.as_str())) {
                    Some(custom) => self.call_custom(custom, function, arguments, expr.span),
                    None => functions::call(self, function, *name_span, arguments, expr.span),
                };
            }
            Form::Index(base, indices) => return self.index(base, indices),
            Form::Ellipsis | Form::Slice(_) => Err("this belongs inside an index, as in `x[..., 0]`".into()),
            Form::Prefix(operator, operand) => {
                let operand = self.tensor(operand)?;
                prefix(&mut self.graph, operator, operand)
            }
            Form::Infix(operator, left, right) => {
                let left = self.tensor(left)?;
                // As in Python, `k > 0 and n % k == 0` never divides by zero.
                match (*operator, self.graph[left].facts.constant) {
                    ("and", Some(Scalar::Bool(false))) | ("or", Some(Scalar::Bool(true))) => Ok(left),
                    ("@", _) => {
                        let right = self.tensor(right)?;
                        functions::outline::product(self, left, right)
                    }
                    _ => {
                        let right = self.tensor(right)?;
                        infix(&mut self.graph, operator, left, right)
                    }
                }
            }
        };
        node.map(Value::Tensor).map_err(|message| expr.span.error(message))
    }

    fn list(&mut self, items: &[Expr], span: Span) -> Result<Value> {
        /// How many values it holds, and how deep.
        fn extent(value: &Value) -> (usize, usize) {
            let Value::List(items) = value else { return (1, 0) };
            items.iter().map(extent).fold((1, 1), |all, (count, depth)| (all.0 + count, all.1.max(depth + 1)))
        }
        let list = Value::List(items.iter().map(|item| self.lower(item)).collect::<Result<_>>()?);
        match extent(&list) {
            (..=MAX_LISTED, ..=MAX_DEPTH) => Ok(list),
            _ => Err(span.error(format!("a list may hold {MAX_LISTED} values, nested {MAX_DEPTH} deep"))),
        }
    }

    /// Runs `work` on the same graph, with only `names` in scope.
    pub(crate) fn within<T>(
        &mut self,
        names: impl IntoIterator<Item = (&'a str, Value)>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let inner = names.into_iter().map(|(name, value)| (name, Binding::Ready(value))).collect();
        let outer = (std::mem::replace(&mut self.names, inner), std::mem::take(&mut self.locals), self.custom.take());
        let result = work(self);
        (self.names, self.locals, self.custom) = outer;
        result
    }
}

fn prefix(graph: &mut Graph, operator: &str, x: NodeId) -> Checked<NodeId> {
    match operator {
        "-" => graph.unary(Unary::Neg, x),
        "~" => graph.unary(Unary::Invert, x),
        "not" => graph.to_bool(x).and_then(|x| graph.unary(Unary::Invert, x)),
        _ => Ok(x),
    }
}

fn infix(graph: &mut Graph, operator: &str, a: NodeId, b: NodeId) -> Checked<NodeId> {
    let op = match operator {
        "<" => return graph.compare(Comparison::Less, a, b),
        ">" => return graph.compare(Comparison::Less, b, a),
        "<=" => return graph.compare(Comparison::LessOrEqual, a, b),
        ">=" => return graph.compare(Comparison::LessOrEqual, b, a),
        "==" => return graph.compare(Comparison::Equal, a, b),
        "!=" => return graph.compare(Comparison::NotEqual, a, b),
        "and" | "or" => {
            let (a, b) = (graph.to_bool(a)?, graph.to_bool(b)?);
            return graph.binary(if operator == "and" { Binary::And } else { Binary::Or }, a, b);
        }
        "+" => Binary::Add,
        "-" => Binary::Sub,
        "*" => Binary::Mul,
        "/" => Binary::Div,
        "//" => Binary::FloorDiv,
        "%" => Binary::Mod,
        "**" => Binary::Pow,
        "&" => Binary::And,
        "|" => Binary::Or,
        "^" => Binary::Xor,
        "<<" => Binary::ShiftLeft,
        ">>" => Binary::ShiftRight,
        _ => unreachable!("the parser has no operator {operator}"),
    };
    graph.binary(op, a, b)
}
