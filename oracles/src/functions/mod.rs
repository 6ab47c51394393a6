//! The functions of the formula language. Each submodule lists its own, and most are themselves formulas over a few
//! primitives.

mod arguments;
mod bits;
mod complex;
mod control;
mod derivative_rules;
mod derivatives;
mod einsum;
mod elementwise;
mod launch;
mod losses;
mod neural;
mod norms;
pub mod outline;
mod reductions;
mod resize;
mod shape;
mod statistics;
mod windows;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arguments::Call;

use crate::dtype::Dtype;
use crate::error::{Error, Result, Span};
use crate::graph::op::{Binary, Reduction, Scan, Unary};
use crate::graph::{Checked, NodeId};
use crate::lower::{Scope, Value};
use crate::syntax::{Argument, Expr, Form, parse};

/// A signature as Python would write it, and a body. Only built-in formulas can call a name that starts with `_`.
type Definition = (&'static str, Body);

#[derive(Clone, Copy)]
enum Body {
    /// Lines of `name = formula`, then the result.
    Formula(&'static str),
    Unary(Unary),
    Binary(Binary),
    Reduce(Reduction),
    Scan(Scan),
    Cast(Dtype),
    /// Rust code that lowers the arguments itself, as `_if` and `scan` do.
    Lazy(fn(&mut Scope, &[Argument], Span) -> Result<Value>),
    /// Rust code that builds the nodes.
    Native(fn(&mut Call) -> Checked<NodeId>),
}

const DEFINITIONS: [&[Definition]; 15] = [
    control::DEFINITIONS,
    bits::DEFINITIONS,
    elementwise::DEFINITIONS,
    reductions::DEFINITIONS,
    einsum::DEFINITIONS,
    shape::DEFINITIONS,
    neural::DEFINITIONS,
    norms::DEFINITIONS,
    losses::DEFINITIONS,
    windows::DEFINITIONS,
    resize::DEFINITIONS,
    complex::DEFINITIONS,
    derivatives::DEFINITIONS,
    statistics::DEFINITIONS,
    launch::DEFINITIONS,
];

struct Function {
    signature: String,
    /// Each parameter's name and default.
    parameters: Vec<(String, Option<Expr>)>,
    body: Body,
    /// The lines of a formula body. The last has no name.
    lines: Vec<(&'static str, Expr)>,
}

static FUNCTIONS: LazyLock<BTreeMap<String, Function>> = LazyLock::new(|| {
    let listed = DEFINITIONS.into_iter().flatten().map(|&(signature, body)| (signature.to_owned(), body));
    let casts = Dtype::all().map(|dtype| (format!("{dtype}(x)"), Body::Cast(dtype)));
    listed.chain(casts).map(|(signature, body)| compile(signature, body)).collect()
});

fn compile(signature: String, body: Body) -> (String, Function) {
    let read = |text: &str| parse(text, Span::default()).expect("built-in formulas parse");
    let Form::Call { function: name, arguments, .. } = read(&signature).form else {
        unreachable!("{signature} is a call")
    };
    let parameter = |argument: Argument| match argument.keyword {
        Some((keyword, _)) => (keyword, Some(argument.value)),
        None => (argument.value.to_string(), None),
    };
    let text = if let Body::Formula(text) = body { text } else { "" };
    let lines = text.lines().map(|line| line.trim().split_once(" = ").unwrap_or(("", line)));
    let lines = lines.map(|(name, formula)| (name, read(formula))).collect();
    (name, Function { signature, parameters: arguments.into_iter().map(parameter).collect(), body, lines })
}

/// Lowers a call of the function `name`.
pub(crate) fn call(
    scope: &mut Scope,
    name: &str,
    name_span: Span,
    arguments: &[Argument],
    span: Span,
) -> Result<Value> {
    // `T(x)` is the cast to whichever dtype the caller has defined `T` as.
    let t = if name == "T" { scope.lookup(name, name_span).ok() } else { None };
    let name = if let Some(Value::Text(dtype)) = &t { dtype } else { name };
    // Only built-in formulas are parsed with the default span.
    let is_visible = |name: &&str| !name.starts_with('_') || span == Span::default();
    let function = FUNCTIONS.get(name).filter(|_| is_visible(&name)).ok_or_else(|| {
        let custom = scope.custom.map_or(Vec::new(), |functions| functions.names());
        let known = FUNCTIONS.keys().map(String::as_str).filter(is_visible);
        Error::unknown(name_span, "function", name, known.chain(custom))
    })?;
    if let Body::Lazy(lower) = function.body {
        return lower(scope, arguments, span);
    }
    let mut call = Call::bind(scope, function, arguments, span)?;
    call.scope.labelling.iter_mut().for_each(|calls| calls.push(name.into()));
    let result = outline::apply(&mut call, name, function);
    call.scope.labelling.iter_mut().for_each(|calls| _ = calls.pop());
    result.map(Value::Tensor).map_err(|message| span.error(message).help(function.usage()))
}

impl Function {
    fn apply(&'static self, call: &mut Call) -> Checked<NodeId> {
        match self.body {
            Body::Formula(_) => call.expand(self),
            Body::Unary(op) => call.tensor(0).and_then(|x| call.graph().unary(op, x)),
            Body::Binary(op) => call.tensors().and_then(|[a, b]| call.graph().binary(op, a, b)),
            Body::Reduce(op) => reductions::reduce(call, op),
            Body::Scan(op) => reductions::scan(call, op),
            Body::Cast(dtype) => call.tensor(0).and_then(|x| call.graph().cast(x, dtype)),
            Body::Native(lower) => lower(call),
            Body::Lazy(_) => unreachable!("its arguments are not bound"),
        }
    }

    fn usage(&self) -> String {
        format!("the call is {}", self.signature)
    }
}

#[cfg(test)]
mod tests {
    fn missing_from(text: &str) -> Vec<&'static str> {
        let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        super::FUNCTIONS
            .keys()
            .map(String::as_str)
            .filter(|name| !name.starts_with('_') && !words.contains(name))
            .collect()
    }

    #[test]
    fn every_function_is_in_the_manual() {
        assert_eq!(missing_from(include_str!("../../../docs/formulas.md")), [""; 0]);
    }

    #[test]
    fn every_function_that_numpy_can_check_has_a_reference() {
        assert_eq!(missing_from(include_str!("../../tests/reference/results.tsv")), ["offset"]);
    }
}
