//! Reads block formats: where a block's fields lie in its bytes, and how they give its values.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::eval::{MathLibrary, Model, Oracle};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::Kind;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::syntax::Expr;

use super::file::File;
use super::item::Spanned;
use super::wire::{self, Loose, Text};

const MAX_VALUES: usize = 4096;
const MAX_BYTES: usize = 16384;
const MAX_FIELD_BITS: usize = 32;
/// The quants' levels are listed, to find the nearest.
const MAX_QUANT_BITS: usize = 16;
/// The names that a field's `from` has for the values that are quantised.
const VALUE_NAMES: [&str; 4] = ["x", "low", "high", "peak"];

pub type Formats = IndexMap<String, Arc<BlockFormat>>;

#[derive(Debug)]
pub struct BlockFormat {
    pub name: String,
    /// The declaration as it is written, for digests.
    pub text: String,
    /// The values in a block, and its bytes.
    pub values: usize,
    pub bytes: usize,
    /// The runs of values that have scales of their own.
    pub groups: usize,
    /// The default range of an input's values.
    pub range: Option<[f64; 2]>,
    /// Quantisers search for the scales, so an output's need not be those of `from`.
    pub is_searched: bool,
    pub decode: Expr,
    pub fields: Vec<Field>,
    /// The position of the field that has the quants.
    pub quants: usize,
    /// Each valid quant's number and its bits, in ascending order.
    pub levels: Vec<(f64, u64)>,
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    pub span: Span,
    pub count: usize,
    /// `None` is an unsigned integer of any width.
    pub dtype: Option<Dtype>,
    /// The lowest bits first.
    pub parts: Vec<Part>,
    /// The valid numbers, before any `table`.
    pub range: [f64; 2],
    pub table: Option<Vec<f64>>,
    pub role: FieldRole,
}

/// A run of bits of each element of a field.
#[derive(Debug)]
pub struct Part {
    pub bits: usize,
    /// Formulas of `i`.
    pub byte: Expr,
    pub shift: Expr,
    /// The first bit of each element, from the start of the block.
    pub starts: Vec<usize>,
}

#[derive(Debug)]
pub enum FieldRole {
    Quants,
    /// A scale or an offset, with the formula that a quantiser computes it by.
    Scale(Expr),
    SumOfQuants,
    SumOfValues,
}

static BUILT_IN: LazyLock<Formats> = LazyLock::new(|| {
    let file = File { number: 0, path: "formats.toml".into(), text: include_str!("formats.toml").into() };
    file.parse().and_then(|wire| declared(&file, &wire)).expect("the built-in formats are valid")
});

pub fn built_in_names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.keys().map(String::as_str)
}

/// The formats under a file's `[formats]`.
pub(super) fn declared(file: &File, wire: &wire::Spec) -> Result<Formats> {
    let read = |(name, table): (&Text, _)| Ok((name.to_string(), BlockFormat::read(file, name, table)?.into()));
    wire.formats.iter().map(read).collect()
}

/// The format that a tensor names. The spec's `own` hide the built-in ones.
pub(super) fn named(file: &File, name: &Option<Text>, own: &Formats) -> Result<Option<Arc<BlockFormat>>> {
    let Some(name) = name else { return Ok(None) };
    let known = own.iter().chain(&*BUILT_IN).map(|(name, format)| (name.as_str(), format.clone()));
    file.word(name).choose("format", known).map(Some)
}

fn size_within(file: &File, item: &Loose, most: usize) -> Result<usize> {
    match file.size(item)? {
        size if (1..=most).contains(&size) => Ok(size),
        size => Err(file.span(item).error(format!("this cannot be {size}")).help(format!("give 1 to {most}"))),
    }
}

fn constant_range(file: &File, list: &Loose) -> Result<[f64; 2]> {
    match file.each(list, |end| file.constant(end).map(Scalar::to_f64))?[..] {
        [low, high] if low <= high => Ok([low, high]),
        _ => Err(file.span(list).error("a range has two ends, in order").help("write it as [low, high]")),
    }
}

impl BlockFormat {
    fn read(file: &File, name: &Text, table: &wire::BlockFormat) -> Result<BlockFormat> {
        let (values, bytes) =
            (size_within(file, &table.values, MAX_VALUES)?, size_within(file, &table.bytes, MAX_BYTES)?);
        let field = |(key, field)| Field::read(file, key, field, values);
        let fields: Vec<Field> = table.fields.iter().map(field).collect::<Result<_>>()?;
        check_positions(&fields, bytes)?;

        let mut plain = (0..fields.len()).filter(|&at| matches!(fields[at].role, FieldRole::Quants));
        let quants = match (plain.next(), plain.next()) {
            (Some(at), None) if fields[at].count == values && fields[at].bits() <= MAX_QUANT_BITS => at,
            _ => {
                let error = file.span(name).error(format!("`{name}` needs exactly one field of quants"));
                return Err(error.help(format!(
                    "give it `count = {values}` and at most {MAX_QUANT_BITS} bits, and every other field a `from` or a `sum`"
                )));
            }
        };
        let scales = || fields.iter().filter(|field| matches!(field.role, FieldRole::Scale(_)));
        let groups = scales().map(|field| field.count).max().unwrap_or(1);
        if let Some(field) = scales().find(|field| ![1, groups].contains(&field.count)) {
            let error =
                field.span.error(format!("`{}` has {} elements, and another scale {groups}", field.name, field.count));
            return Err(error.help("a scale is for the whole block, or for each of its groups"));
        }
        let levels = fields[quants].levels();
        if levels.len() < 2 {
            return Err(fields[quants].span.error("a quant needs at least two valid values").help("widen its `range`"));
        }
        let spans = table.fields.values().map(|field| file.span(field)).chain([file.span(&table.decode)]);
        let written = String::from_iter(spans.map(|span| &file.text[span.start..span.end]));
        let range = table.range.as_ref().map(|list| constant_range(file, list)).transpose()?;
        Ok(BlockFormat {
            name: name.to_string(),
            text: format!(
                "{values} {bytes} {range:?} {} {}",
                table.searched,
                String::from_iter(written.split_whitespace())
            ),
            values,
            bytes,
            groups,
            range,
            is_searched: table.searched,
            decode: file.formula(&table.decode)?,
            fields,
            quants,
            levels,
        })
    }

    /// The scales and offsets, each with its position and its `from`.
    pub fn scales(&self) -> impl Iterator<Item = (usize, &Field, &Expr)> {
        self.fields.iter().enumerate().filter_map(|(at, field)| match &field.role {
            FieldRole::Scale(from) => Some((at, field, from)),
            _ => None,
        })
    }

    pub fn has_dtype(&self, dtype: Dtype) -> bool {
        self.fields.iter().any(|field| field.dtype == Some(dtype))
    }
}

/// Every bit lies in the block, and belongs to at most one element.
fn check_positions(fields: &[Field], bytes: usize) -> Result<()> {
    let mut owners: Vec<Option<(&str, usize)>> = vec![None; 8 * bytes];
    for (field, part) in fields.iter().flat_map(|field| field.parts.iter().map(move |part| (field, part))) {
        for (index, &start) in part.starts.iter().enumerate() {
            let (name, help) = (field.name.as_str(), "check its `byte`, `shift` and `bits`");
            let Some(bits) = owners.get_mut(start..start + part.bits) else {
                return Err(field
                    .span
                    .error(format!("{name}[{index}] is outside the block's {bytes} bytes"))
                    .help(help));
            };
            if let Some((other, at)) = bits.iter().flatten().next() {
                return Err(field.span.error(format!("{name}[{index}] shares bits with {other}[{at}]")).help(help));
            }
            bits.fill(Some((name, index)));
        }
    }
    Ok(())
}

/// A formula of `i` at each element of a field.
fn at_each(formula: &Expr, count: usize) -> Result<Vec<usize>> {
    let mut scope = Scope::default();
    let indices = scope.graph.arange(count);
    scope.define("i", indices);
    let node = scope.tensor(formula)?;
    let node = scope.graph.broadcast_to(node, &[count]).map_err(|message| formula.span.error(message))?;
    let oracle = Oracle { graph: &scope.graph, inputs: &[], model: Model::new(Format::F64, MathLibrary::Cpu) };
    let values = oracle.evaluate(&[node]).map_err(|message| formula.span.error(message))?[0].values();
    let position = |index| values.get(index).to_int().and_then(|number| u16::try_from(number).ok()).map(usize::from);
    let positions = (0..count).map(position).collect::<Option<_>>().filter(|_| scope.graph[node].kind == Kind::Int);
    positions.ok_or_else(|| {
        formula.span.error("this is no position in a block").help("give an integer from 0 up, and divide with `//`")
    })
}

impl Field {
    fn read(file: &File, key: &Text, table: &Spanned<wire::Field>, values: usize) -> Result<Field> {
        let (name, span, wire) = (file.name(key)?, file.span(table), table.get_ref());
        if VALUE_NAMES.contains(&name.as_str()) {
            return Err(file
                .span(key)
                .error(format!("`from` has `{name}` for the block's values"))
                .help("rename the field"));
        }
        let count = wire.count.as_ref().map_or(Ok(1), |count| size_within(file, count, values))?;
        if !values.is_multiple_of(count) {
            return Err(span
                .error(format!("{count} elements cannot share {values} values evenly"))
                .help("change `count`"));
        }
        let dtype = wire.dtype.as_ref().map(|name| Dtype::parse(name.get_ref(), file.span(name))).transpose()?;
        let widths = match (&wire.bits, dtype) {
            (Some(list), _) => file.choices(list, |item| size_within(file, item, MAX_FIELD_BITS))?,
            (None, Some(dtype)) => vec![dtype.bits()],
            (None, None) => return Err(span.error("this field has no width").help("give it a `dtype` or `bits`")),
        };
        let bits: usize = widths.iter().sum();
        let misfits =
            |dtype: Dtype| dtype == Dtype::Bool || bits > dtype.bits() || dtype.is_float() && bits < dtype.bits();
        if bits > MAX_FIELD_BITS || dtype.is_some_and(misfits) {
            let help = format!("a field is a float of its own width, or an integer, of at most {MAX_FIELD_BITS} bits");
            return Err(span.error(format!("this field cannot have {bits} bits")).help(help));
        }
        let bytes = file.formulas(&wire.byte)?;
        let no_shifts = vec![Expr::number(Scalar::Int(0), span); widths.len()];
        let shifts = wire.shift.as_ref().map_or(Ok(no_shifts), |list| file.formulas(list))?;
        if bytes.len() != widths.len() || shifts.len() != widths.len() {
            let error = span.error("`bits`, `byte` and `shift` have different lengths");
            return Err(error.help("give each of them one item for each part of the field"));
        }
        let part = |((bits, byte), shift): ((usize, Expr), Expr)| {
            let shifts = at_each(&shift, count)?;
            if shifts.iter().any(|&shift| shift > 7) {
                return Err(shift
                    .span
                    .error("a shift is within one byte")
                    .help("give 0 to 7, and add the rest to `byte`"));
            }
            let starts = at_each(&byte, count)?.into_iter().zip(shifts).map(|(byte, shift)| 8 * byte + shift).collect();
            Ok(Part { bits, byte, shift, starts })
        };
        let parts = widths.into_iter().zip(bytes).zip(shifts).map(part).collect::<Result<_>>()?;

        let role = match (&wire.from, &wire.sum) {
            (None, None) => FieldRole::Quants,
            (Some(from), None) => FieldRole::Scale(file.formula(from)?),
            (None, Some(sum)) => file
                .word(sum)
                .choose("sum", [("quants", FieldRole::SumOfQuants), ("values", FieldRole::SumOfValues)])?,
            _ => return Err(span.error("a field has either a `from` or a `sum`").help("remove one")),
        };
        let whole = match (dtype.and_then(Dtype::format), dtype.is_some_and(Dtype::is_signed_int)) {
            (Some(format), _) => [-format.max, format.max],
            (None, true) => [-((1u64 << (bits - 1)) as f64), ((1u64 << (bits - 1)) - 1) as f64],
            (None, false) => [0.0, ((1u64 << bits) - 1) as f64],
        };
        let [low, high] = wire.range.as_ref().map_or(Ok(whole), |list| constant_range(file, list))?;
        if low < whole[0] || high > whole[1] {
            let error = span.error(format!("`{name}` cannot hold all of its `range`"));
            return Err(error.help(format!("its bits hold {} to {}", whole[0], whole[1])));
        }
        let table = wire.table.as_ref().map(|list| file.each(list, |item| file.constant(item).map(Scalar::to_f64)));
        let table = table.transpose()?;
        let is_index = matches!(role, FieldRole::Quants) && whole[0] == 0.0;
        if table
            .as_ref()
            .is_some_and(|table| !is_index || table.len() != 1 << bits || !table.iter().all(|it| it.is_finite()))
        {
            let help = "a table is for unsigned quants, and has a finite number for each value of their bits";
            return Err(span.error(format!("this `table` does not fit `{name}`")).help(help));
        }
        Ok(Field { name, span, count, dtype, parts, range: [low, high], table, role })
    }

    pub fn bits(&self) -> usize {
        self.parts.iter().map(|part| part.bits).sum()
    }

    /// `None` for an integer.
    pub fn float(&self) -> Option<Format> {
        self.dtype?.format()
    }

    pub fn is_signed_int(&self) -> bool {
        self.dtype.is_some_and(Dtype::is_signed_int)
    }

    fn levels(&self) -> Vec<(f64, u64)> {
        let spare = 64 - self.bits();
        let level = |bits: u64| {
            let number = match self.dtype {
                Some(dtype) if dtype.is_float() => dtype.float_from_bits(bits),
                _ if self.is_signed_int() => ((bits as i64) << spare >> spare) as f64,
                _ => bits as f64,
            };
            let is_valid = (self.range[0]..=self.range[1]).contains(&number);
            is_valid.then(|| (self.table.as_ref().map_or(number, |table| table[bits as usize]) + 0.0, bits))
        };
        let mut levels = Vec::from_iter((0..1 << self.bits()).filter_map(level));
        levels.sort_by(|a, b| a.0.total_cmp(&b.0));
        levels.dedup_by_key(|level| level.0);
        levels
    }

    /// The bits that stand for `number`, which the field can hold.
    pub fn encode(&self, number: f64) -> u64 {
        self.dtype.filter(|dtype| dtype.is_float()).map_or(number as i64 as u64, |dtype| dtype.float_to_bits(number))
    }

    /// Writes the element at `index` into a block, in which its bits are still zero.
    pub fn write(&self, block: &mut [u8], index: usize, mut bits: u64) {
        for part in &self.parts {
            let start = part.starts[index];
            let moved = (bits & ((1 << part.bits) - 1)) << (start % 8);
            block[start / 8..].iter_mut().zip(moved.to_le_bytes()).for_each(|(byte, new)| *byte |= new);
            bits >>= part.bits;
        }
    }
}
