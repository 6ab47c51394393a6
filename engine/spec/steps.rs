//! Reads `[steps]`, which runs a kernel repeatedly with its outputs fed back as inputs.

use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::syntax::Expr;

use super::file::File;
use super::item::Spanned;
use super::{Margin, Spec, wire};

#[derive(Clone, Debug)]
pub struct Steps {
    pub count: Expr,
    pub carry: Vec<Carry>,
    /// The name of a param that goes up by 1 with each step.
    pub counter: Option<String>,
    pub tolerance: Option<Margin>,
}

/// An output that becomes an input of the next step. Both are indices in the spec's order.
#[derive(Clone, Copy, Debug)]
pub struct Carry {
    pub span: Span,
    pub input: usize,
    pub output: usize,
}

impl Steps {
    pub(super) fn read(file: &File, table: &Spanned<wire::Steps>, spec: &Spec) -> Result<Steps> {
        let wire = table.get_ref();
        if wire.carry.is_empty() {
            let error = file.span(table).error("with nothing carried, every step would be the same");
            return Err(error.help("feed an output back, as in carry = { w = \"w_next\" }"));
        }
        let carry = |(input, output): (&wire::Text, &wire::Text)| {
            Ok(Carry {
                span: file.span(output),
                input: file.word(input).choose("input", spec.inputs.keys().map(String::as_str).zip(0..))?,
                output: file.word(output).choose("output", spec.outputs.keys().map(String::as_str).zip(0..))?,
            })
        };
        let counter = |name: &wire::Text| match file.word(name).among("param", spec.params.keys())? {
            name if spec.params[&name].iter().all(|value| value.to_int().is_some()) => Ok(name),
            _ => Err(file.span(name).error("a counter is a whole number").help("start it at one, such as 1")),
        };
        Ok(Steps {
            count: file.formula(&wire.count)?,
            carry: wire.carry.iter().map(carry).collect::<Result<_>>()?,
            counter: wire.counter.as_ref().map(counter).transpose()?,
            tolerance: wire.tolerance.as_ref().map(|table| Margin::read(file, table)).transpose()?,
        })
    }
}
