//! Adds a format's formulas to a graph: its fields as read from bytes or computed from values, and their decoding.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::graph::{Checked, Graph, NodeId};
use kernspec_oracles::lower::{Scope, Value};
use kernspec_oracles::strided::count;
use kernspec_oracles::syntax::{self, Expr};

use crate::spec::{BlockFormat, Field, Part};

/// The formulas of some blocks. Each field is a node of the shape `[blocks, count]`.
pub(super) struct BlockFormulas<'g> {
    pub graph: &'g mut Graph,
    pub format: &'g BlockFormat,
    pub blocks: usize,
    /// Where an error points that none of the format's own formulas is to blame for.
    pub span: Span,
}

/// Which of two values of the greatest magnitude and opposite signs is a group's `peak`.
#[derive(Clone, Copy)]
pub(super) enum Tie {
    Negative,
    Positive,
}

/// A scale or an offset as its `from` gives it, and as it is stored.
#[derive(Clone, Copy)]
pub(super) struct ComputedScale {
    pub ideal: NodeId,
    pub stored: NodeId,
}

/// The values that the tensor `bytes` stands for, in their own `shape`.
pub fn decoded(graph: &mut Graph, format: &BlockFormat, bytes: NodeId, shape: &[usize], span: Span) -> Result<NodeId> {
    let mut formulas = BlockFormulas { graph, format, blocks: count(shape) / format.values, span };
    let fields = formulas.read_fields(bytes)?;
    let values = formulas.values(&fields)?;
    formulas.step(|graph| graph.reshape(values, shape))
}

/// The float that `bits` encode, with NaN for an infinity too. `from_bits` would leave it a rounding error, and its choice
/// between infinity and NaN would hide the size of a result's terms.
fn float_formula(dtype: Dtype) -> String {
    let format = dtype.format().expect("a float has a format");
    let (width, sign) = (format.precision - 1, 1u64 << (dtype.bits() - 1));
    let (exponent, largest) = (format!("((bits & {}) >> {width})", sign - 1), dtype.float_to_bits(format.max));
    let significand = format!("((bits & {}) + (minimum({exponent}, 1) << {width}))", (1u64 << width) - 1);
    let finite = format!(
        "where(bits < {sign}, 1, -1) * {significand} * exp2(maximum({exponent}, 1) + {})",
        format.min_exponent - 1 - width
    );
    format!("{dtype}(where((bits & {}) > {largest}, nan, {finite}))", sign - 1)
}

impl BlockFormulas<'_> {
    pub fn step(&mut self, step: impl FnOnce(&mut Graph) -> Checked<NodeId>) -> Result<NodeId> {
        step(self.graph).map_err(|message| self.span.error(message))
    }

    pub fn number(&mut self, number: f64) -> NodeId {
        self.graph.constant(Scalar::Float(number))
    }

    /// Lowers `formula` with only `names` in scope, so that the spec's own cannot change its meaning.
    fn lower(&mut self, formula: &Expr, names: &[(&str, NodeId)]) -> Result<NodeId> {
        let mut scope = Scope::default();
        // A 16-bit kernel may round the steps of decoding, and a rounding site needs a label.
        if std::ptr::eq(formula, &self.format.decode) {
            scope.start_labelling();
        }
        std::mem::swap(&mut scope.graph, self.graph);
        names.iter().for_each(|&(name, node)| scope.define(name, node));
        let node = scope.tensor(formula);
        std::mem::swap(&mut scope.graph, self.graph);
        node
    }

    /// As [`Self::lower`], for a formula of the engine's own.
    pub fn formula(&mut self, text: &str, names: &[(&str, NodeId)]) -> Result<NodeId> {
        let node = syntax::parse(text, self.span).and_then(|formula| self.lower(&formula, names));
        node.map_err(|error| self.span.error(error.message))
    }

    /// Each block's elements of `node`, as `[blocks, runs, rest]`.
    pub fn in_runs(&mut self, node: NodeId, runs: usize, elements: usize) -> Result<NodeId> {
        let shape = [self.blocks, runs, elements / runs];
        self.step(|graph| graph.reshape(node, &shape))
    }

    /// Each field as its bits give it, before any table.
    pub fn read_fields(&mut self, bytes: NodeId) -> Result<Vec<NodeId>> {
        let (format, shape) = (self.format, [self.blocks, self.format.bytes]);
        let bytes = self.step(|graph| graph.reshape(bytes, &shape))?;
        format.fields.iter().map(|field| self.read_field(field, bytes)).collect()
    }

    fn read_field(&mut self, field: &Field, bytes: NodeId) -> Result<NodeId> {
        let (mut bits, mut width) = (self.read_part(&field.parts[0], bytes)?, field.parts[0].bits);
        for part in &field.parts[1..] {
            let higher = self.read_part(part, bytes)?;
            bits = self.formula(&format!("bits | higher << {width}"), &[("bits", bits), ("higher", higher)])?;
            width += part.bits;
        }
        let sign = 1u64 << (width - 1);
        let text = match field.dtype {
            Some(dtype) if dtype.is_float() => float_formula(dtype),
            Some(dtype) if dtype.bits() == width => format!("{dtype}(bits)"),
            Some(dtype) if dtype.is_signed_int() => format!("{dtype}((bits ^ {sign}) - {sign})"),
            // The mask shows the oracle that the integer is small, so that a kernel may convert it before subtracting.
            _ if field.parts.len() > 1 => format!("bits & {}", 2 * sign - 1),
            _ => return Ok(bits),
        };
        self.formula(&text, &[("bits", bits)])
    }

    fn read_part(&mut self, part: &Part, bytes: NodeId) -> Result<NodeId> {
        let (count, last) = (part.starts.len(), self.format.bytes - 1);
        let index = [("i", self.graph.arange(count))];
        let (byte, shift) = (self.lower(&part.byte, &index)?, self.lower(&part.shift, &index)?);
        let byte = self.step(|graph| graph.broadcast_to(byte, &[count]))?;
        let spanned = part.starts.iter().map(|start| (start % 8 + part.bits).div_ceil(8)).max().unwrap_or(1);
        let mut text = String::from("take(bytes, byte, axis=1)");
        for next in 1..spanned {
            text += &format!(" | take(bytes, minimum(byte + {next}, {last}), axis=1) << {}", 8 * next);
        }
        if part.bits != 8 * spanned {
            text = format!("({text}) >> shift & {}", (1u64 << part.bits) - 1);
        }
        self.formula(&text, &[("bytes", bytes), ("byte", byte), ("shift", shift)])
    }

    pub fn list(&mut self, numbers: impl IntoIterator<Item = f64>) -> Result<NodeId> {
        let list = Value::List(numbers.into_iter().map(|number| self.number(number).into()).collect());
        self.step(|graph| list.tensor(graph))
    }

    /// The numbers that the quants stand for, as `[blocks, groups, rest]`.
    pub fn levels(&mut self, fields: &[NodeId]) -> Result<NodeId> {
        let format = self.format;
        let quants = self.in_runs(fields[format.quants], format.groups, format.values)?;
        let Some(table) = &format.fields[format.quants].table else { return Ok(quants) };
        let table = self.list(table.iter().copied())?;
        self.step(|graph| graph.take(table, quants, 0))
    }

    /// The decoded values, as `[blocks, groups, rest]`.
    pub fn values(&mut self, fields: &[NodeId]) -> Result<NodeId> {
        let scales = Vec::from_iter(self.format.scales().map(|(at, ..)| fields[at]));
        let levels = self.levels(fields)?;
        self.decode(&scales, levels, self.format.values / self.format.groups)
    }

    /// What `levels` decode to under `scales`, as `[blocks, groups, length]`.
    pub fn decode(&mut self, scales: &[NodeId], levels: NodeId, length: usize) -> Result<NodeId> {
        let format = self.format;
        let mut names = vec![(format.fields[format.quants].name.as_str(), levels)];
        for ((_, field, _), &scale) in format.scales().zip(scales) {
            names.push((&field.name, self.in_runs(scale, field.count, field.count)?));
        }
        let values = self.lower(&format.decode, &names)?;
        let values = self.graph.to_float(values);
        let shaped = self.graph.broadcast_to(values, &[self.blocks, format.groups, length]);
        shaped.map_err(|message| format.decode.span.error(message).help("`decode` works element by element"))
    }

    /// The scales and offsets that a quantiser gives `values`.
    pub fn computed_scales(&mut self, values: NodeId, tie: Tie) -> Result<Vec<ComputedScale>> {
        let format = self.format;
        let (mut earlier, mut scales) = (vec![("x", self.in_runs(values, format.groups, format.values)?)], Vec::new());
        for (_, field, from) in format.scales() {
            let runs = [("runs", self.in_runs(values, field.count, format.values)?)];
            let ends = [
                ("low", self.formula("min(runs, axis=2)", &runs)?),
                ("high", self.formula("max(runs, axis=2)", &runs)?),
            ];
            let peak = match tie {
                Tie::Negative => self.formula("where(high > -low, high, low)", &ends)?,
                Tie::Positive => self.formula("where(high >= -low, high, low)", &ends)?,
            };
            let ideal = self.lower(from, &[&earlier[..], &ends, &[("peak", peak)]].concat())?;
            let (ideal, shape) = (self.graph.to_float(ideal), [self.blocks, field.count]);
            let ideal = self.graph.reshape(ideal, &shape).or_else(|_| self.graph.broadcast_to(ideal, &shape));
            let help = format!("`from` gives {} for each block", field.count);
            let ideal = ideal.map_err(|message| from.span.error(message).help(help))?;
            let limits =
                [("ideal", ideal), ("low", self.number(field.range[0])), ("high", self.number(field.range[1]))];
            let ideal = self.formula("clip(ideal, low, high)", &limits)?;
            let rounding = field.dtype.filter(|dtype| dtype.is_float()).map_or("round", |dtype| dtype.name());
            let stored = self.formula(&format!("{rounding}(ideal)"), &[("ideal", ideal)])?;
            earlier.push((&field.name, stored));
            scales.push(ComputedScale { ideal, stored });
        }
        Ok(scales)
    }
}
