//! Calls of functions that a spec defines elsewhere, such as in PyTorch. The caller supplies each one's formula.

use super::{Scope, Value};
use crate::dtype::{Dtype, Scalar};
use crate::error::{Result, Span};
use crate::graph::{Kind, NodeId};
use crate::syntax::{Argument, Expr};

/// A function's formula may depend on its arguments' types, shapes and constant values, but never on their elements.
pub trait CustomFunctions: Sync {
    fn names(&self) -> Vec<&str>;
    /// The error is a message for the spec's author.
    fn body(&self, name: &str, arguments: &[(Option<String>, Described)])
    -> std::result::Result<&'static Body, String>;
}

/// An argument, without its elements.
#[derive(Clone, Debug, PartialEq)]
pub enum Described {
    Tensor { dtype: Dtype, shape: Vec<usize> },
    Number(Scalar),
    List(Vec<Described>),
    Text(String),
    None,
}

pub struct Body {
    /// For each tensor among the arguments, in order: its name, and a name for the length of each axis.
    pub tensors: Vec<(String, Vec<String>)>,
    pub lets: Vec<(String, Expr)>,
    pub result: Expr,
}

impl Scope<'_> {
    pub(super) fn call_custom(
        &mut self,
        functions: &dyn CustomFunctions,
        name: &str,
        arguments: &[Argument],
        span: Span,
    ) -> Result<Value> {
        let (mut described, mut tensors) = (Vec::new(), Vec::new());
        for Argument { keyword, value } in arguments {
            let value = self.lower(value)?;
            described.push((keyword.as_ref().map(|(keyword, _)| keyword.clone()), self.describe(&value, &mut tensors)));
        }
        let body = functions.body(name, &described).map_err(|message| span.error(message))?;
        let mut names = Vec::new();
        for ((name, axes), tensor) in body.tensors.iter().zip(tensors) {
            names.push((name.as_str(), tensor.into()));
            for (axis, length) in axes.iter().zip(self.graph[tensor].shape.clone()) {
                names.push((axis.as_str(), self.graph.int(length as i64).into()));
            }
        }
        let result = self.within(names, |scope| {
            body.lets.iter().for_each(|(name, formula)| scope.defer(name, formula));
            scope.lower(&body.result)
        });
        result.map_err(|error| span.error(format!("in `{name}`: {}", error.message)))
    }

    fn describe(&mut self, value: &Value, tensors: &mut Vec<NodeId>) -> Described {
        match value {
            &Value::Tensor(node) => match self.graph[node].facts.constant {
                Some(number) => Described::Number(number),
                None => {
                    tensors.push(node);
                    Described::Tensor { dtype: self.dtype_of(node), shape: self.graph[node].shape.to_vec() }
                }
            },
            Value::List(items) => Described::List(items.iter().map(|item| self.describe(item, tensors)).collect()),
            Value::Text(text) => Described::Text(text.clone()),
            Value::None => Described::None,
        }
    }

    /// A computed value has no dtype of its own, so a float one gets `T`.
    fn dtype_of(&mut self, node: NodeId) -> Dtype {
        let t = match self.lookup("T", Span::default()) {
            Ok(Value::Text(name)) => Dtype::named(&name).map(Dtype::part).filter(|dtype| dtype.is_float()),
            _ => None,
        };
        self.graph.declared_dtype(node).unwrap_or(match self.graph[node].kind {
            Kind::Bool => Dtype::Bool,
            Kind::Int => Dtype::I64,
            Kind::Unsigned => Dtype::U64,
            Kind::Float => t.unwrap_or(Dtype::F32),
            Kind::Complex if t == Some(Dtype::F64) => Dtype::C128,
            Kind::Complex => Dtype::C64,
        })
    }
}
