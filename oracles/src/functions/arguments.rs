//! Matches a call's arguments to a function's parameters, and reads them as tensors, numbers, axes or text.

use super::Function;
use crate::error::{Error, Result, Span};
use crate::graph::{Checked, Graph, NodeId};
use crate::lower::{Scope, Value};
use crate::strided::Few;
use crate::syntax::Argument;

/// PyTorch's and NumPy's names for the same parameter.
const SYNONYMS: [(&str, &str); 5] =
    [("diagonal", "k"), ("correction", "ddof"), ("input", "x"), ("a_min", "min"), ("a_max", "max")];

/// The error for a keyword that `function` lacks. `dim` is deliberately not a synonym of `axis`: a call copied from
/// PyTorch may also expect PyTorch's defaults, which differ for `var`.
fn unknown_keyword(function: &Function, keyword: &str, span: Span) -> Error {
    let names = function.parameters.iter().map(|(name, _)| name.as_str());
    let error = Error::unknown(span, "keyword", keyword, names.clone());
    match keyword {
        "dim" | "dims" if names.clone().any(|name| name == "axis") => {
            error.help(format!("write `axis`; {}", function.usage()))
        }
        "normalized_shape" => error.help(format!("leave it out; {}", function.usage())),
        _ => error,
    }
}

/// A call with one value for each parameter, in the order of the signature, defaults included.
pub struct Call<'c, 'a> {
    pub scope: &'c mut Scope<'a>,
    pub values: Vec<Value>,
}

impl<'c, 'a> Call<'c, 'a> {
    pub fn bind(scope: &'c mut Scope<'a>, function: &Function, arguments: &[Argument], span: Span) -> Result<Self> {
        let names = || function.parameters.iter().map(|(name, _)| name.as_str());
        let misuse = |span: Span, message: String| span.error(message).help(function.usage());
        let mut given: Few<Option<Value>> = Few::from_elem(None, function.parameters.len());
        for (position, argument) in arguments.iter().enumerate() {
            let slot = match &argument.keyword {
                None => position,
                Some((keyword, at)) => names()
                    .position(|name| name == keyword || SYNONYMS.contains(&(keyword, name)))
                    .ok_or_else(|| unknown_keyword(function, keyword, *at))?,
            };
            match given.get_mut(slot) {
                Some(empty @ None) => *empty = Some(scope.lower(&argument.value)?),
                _ => return Err(misuse(argument.value.span, "one argument too many".into())),
            }
        }
        let mut values = Vec::with_capacity(given.len());
        for (value, (name, default)) in given.into_iter().zip(&function.parameters) {
            values.push(match (value, default) {
                // An axis of `None` means all of them. Elsewhere `None` asks for the default.
                (Some(Value::None), Some(default)) if name != "axis" => scope.within([], |s| s.lower(default))?,
                (Some(value), _) => value,
                (None, Some(default)) => scope.within([], |scope| scope.lower(default))?,
                (None, None) => return Err(misuse(span, format!("the argument `{name}` is missing"))),
            });
        }
        Ok(Call { scope, values })
    }

    /// Lowers a formula body with its parameters bound.
    pub fn expand(&mut self, function: &'static Function) -> Checked<NodeId> {
        let names = function.parameters.iter().map(|(name, _)| name.as_str()).zip(self.values.drain(..));
        let result = self.scope.within(names, |scope| {
            let ((_, result), steps) = function.lines.split_last().expect("a formula body has a result");
            steps.iter().for_each(|(name, formula)| scope.defer(name, formula));
            scope.tensor(result)
        });
        result.map_err(|error| error.message)
    }

    pub fn graph(&mut self) -> &mut Graph {
        &mut self.scope.graph
    }

    pub fn shape_of(&self, x: NodeId) -> Vec<usize> {
        self.scope.graph[x].shape.to_vec()
    }

    pub fn is_none(&self, position: usize) -> bool {
        matches!(self.values[position], Value::None)
    }

    pub fn tensor(&mut self, position: usize) -> Checked<NodeId> {
        self.values[position].tensor(&mut self.scope.graph)
    }

    /// The first `N` arguments.
    pub fn tensors<const N: usize>(&mut self) -> Checked<[NodeId; N]> {
        let nodes = (0..N).map(|position| self.tensor(position)).collect::<Checked<Few<_>>>()?;
        Ok(std::array::from_fn(|position| nodes[position]))
    }

    pub fn number(&self, position: usize) -> Checked<f64> {
        Ok(self.values[position].scalar(&self.scope.graph)?.to_f64())
    }

    pub fn flag(&self, position: usize) -> Checked<bool> {
        Ok(self.number(position)? != 0.0)
    }

    pub fn int(&self, position: usize) -> Checked<i64> {
        self.values[position].int(&self.scope.graph)
    }

    pub fn ints(&self, position: usize) -> Checked<Vec<i64>> {
        self.values[position].items().iter().map(|item| item.int(&self.scope.graph)).collect()
    }

    pub fn size(&self, position: usize) -> Checked<usize> {
        self.values[position].size(&self.scope.graph)
    }

    pub fn sizes(&self, position: usize) -> Checked<Vec<usize>> {
        self.values[position].items().iter().map(|item| item.size(&self.scope.graph)).collect()
    }

    pub fn text(&self, position: usize) -> Checked<&str> {
        self.values[position].text(&self.scope.graph)
    }

    /// The axes of `x` that the argument at `position` names: one axis, a list of them, or `None` for all.
    pub fn axes(&self, x: NodeId, position: usize) -> Checked<Vec<usize>> {
        if self.is_none(position) {
            return Ok((0..self.scope.graph[x].shape.len()).collect());
        }
        let written = self.ints(position)?;
        let axes = written.iter().map(|&axis| self.scope.graph.axis(x, axis)).collect::<Checked<Vec<_>>>()?;
        let repeats = (0..axes.len()).any(|at| axes[..at].contains(&axes[at]));
        if repeats { Err(format!("{written:?} names an axis twice")) } else { Ok(axes) }
    }

    /// The first argument, and the axis of it that the argument at `position` names. If that is `None`, the tensor is
    /// flattened first, as in NumPy.
    pub fn tensor_and_axis(&mut self, position: usize) -> Checked<(NodeId, usize)> {
        let x = self.tensor(0)?;
        if self.is_none(position) {
            let count = crate::strided::count(&self.shape_of(x));
            return Ok((self.graph().reshape(x, &[count])?, 0));
        }
        Ok((x, self.scope.graph.axis(x, self.int(position)?)?))
    }
}
