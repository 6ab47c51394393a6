//! Reads a spec's inputs and outputs: their shapes, dtypes, layouts and references.

use std::path::PathBuf;
use std::sync::Arc;

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::format::Format;
use kernspec_oracles::syntax::Expr;

use super::block_format::{self, BlockFormat, Formats};
use super::file::{File, Word};
use super::item::Item;
use super::wire::{self, Loose, Text};
use super::{Array, Location, Tolerance, example};

#[derive(Clone, Debug)]
pub struct Input {
    pub span: Span,
    pub shape: Vec<Expr>,
    pub dtype: ElementType,
    /// With a format the buffer holds blocks, and `dtype` is `u8`.
    pub format: Option<Arc<BlockFormat>>,
    pub range: Option<[Expr; 2]>,
    pub allow: Allow,
    pub layouts: Vec<Layout>,
    pub fills: Option<Vec<Word>>,
    pub prepare: Option<Expr>,
    pub unused: Option<Expr>,
    /// The values that it has in every case, and their file.
    pub values: Option<Array>,
    pub values_file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub reference: Reference,
    /// The declared dtype. `None` takes it from the formula.
    pub dtype: Option<ElementType>,
    pub format: Option<Arc<BlockFormat>>,
    pub layouts: Vec<Layout>,
    pub tolerance: Tolerance,
}

#[derive(Clone, Debug)]
pub enum Reference {
    Value(Expr),
    /// An output predicate: any result is correct for which `condition` holds everywhere.
    Check {
        shape: Shape,
        condition: Expr,
    },
}

#[derive(Clone, Debug)]
pub enum Shape {
    Given(Vec<Expr>),
    /// The shape of this formula, which gives one correct answer.
    Of(Expr),
    /// The shape of the "condition", which is the value that the output quantises. Its format has the real condition.
    Quantised,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElementType {
    T,
    /// The complex dtype with the precision of `T`. `Real` is the matching real dtype.
    Complex,
    Real,
    Fixed(Dtype),
}

/// The special values that an input may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allow {
    pub nan: bool,
    pub infinity: bool,
    pub negative_infinity: bool,
    pub negative_zero: bool,
    pub subnormal: bool,
}

#[derive(Clone, Debug)]
pub enum Layout {
    Packed,
    /// Padding after each row, and after each outer axis.
    Padded,
    /// The last two axes swapped in memory.
    Transposed,
    /// Contiguous, but starting some elements into the buffer.
    Offset,
    /// One of the kinds of view that `"any"` stands for.
    Any(View),
    Custom {
        strides: Vec<Expr>,
        offset: Expr,
    },
}

/// Each kind of view is a layout of its own in case ids, so that every trial gets all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Several of the others at once.
    Mixed,
    Permuted,
    Padded,
    /// Gaps between the elements of the innermost axis.
    Stepped,
    /// A stride of zero.
    Broadcast,
    /// Sliding windows.
    Overlapping,
}

impl View {
    pub const ALL: [View; 6] =
        [View::Mixed, View::Permuted, View::Padded, View::Stepped, View::Broadcast, View::Overlapping];
}

impl ElementType {
    pub fn at(self, t: Dtype) -> Dtype {
        match self {
            ElementType::T => t,
            ElementType::Complex if t.part() == Dtype::F64 => Dtype::C128,
            ElementType::Complex => Dtype::C64,
            ElementType::Real => t.part(),
            ElementType::Fixed(dtype) => dtype,
        }
    }

    pub(super) fn parse(name: &str, span: Span) -> Result<ElementType> {
        let relative = [ElementType::T, ElementType::Complex, ElementType::Real];
        let found = relative.into_iter().find(|known| known.to_string() == name);
        found.map_or_else(|| Dtype::parse(name, span).map(ElementType::Fixed), Ok)
    }

    pub(super) fn read(file: &File, name: &Option<Text>) -> Result<Option<ElementType>> {
        name.as_ref().map(|name| ElementType::parse(name.get_ref(), file.span(name))).transpose()
    }
}

impl std::fmt::Display for ElementType {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(match self {
            ElementType::T => "T",
            ElementType::Complex => "complex",
            ElementType::Real => "real",
            ElementType::Fixed(dtype) => dtype.name(),
        })
    }
}

impl Allow {
    pub(super) fn flags(&mut self) -> [(&'static str, &mut bool); 5] {
        let Allow { nan, infinity, negative_infinity, negative_zero, subnormal } = self;
        [("nan", nan), ("inf", infinity), ("-inf", negative_infinity), ("-0", negative_zero), ("subnormal", subnormal)]
    }

    pub fn names(mut self) -> Vec<&'static str> {
        self.flags().into_iter().filter(|(_, is_allowed)| **is_allowed).map(|(name, _)| name).collect()
    }

    pub fn is_nonfinite(self) -> bool {
        self.nan || self.infinity || self.negative_infinity
    }

    /// The word that `allow` lacks, if `value` is a NaN or an infinity that is not allowed.
    pub fn lacks(self, value: f64) -> Option<&'static str> {
        match value {
            f64::INFINITY => (!self.infinity).then_some("inf"),
            f64::NEG_INFINITY => (!self.negative_infinity).then_some("-inf"),
            _ => (value.is_nan() && !self.nan).then_some("nan"),
        }
    }

    /// `value`, or zero in place of a subnormal or a -0 that is not allowed.
    #[inline(always)]
    pub fn ordinary(self, value: f64, format: Format) -> f64 {
        let is_allowed = if value == 0.0 { self.negative_zero } else { self.subnormal };
        if value.abs() < format.min_normal() && !is_allowed { 0.0 } else { value }
    }

    fn read(file: &File, list: &Option<Loose>) -> Result<Allow> {
        let mut allow = Allow::default();
        for word in file.words(list)? {
            *word.choose("special value", allow.flags())? = true;
        }
        Ok(allow)
    }
}

impl Layout {
    pub(super) const NAMED: [(&str, Layout); 5] = [
        ("packed", Layout::Packed),
        ("padded", Layout::Padded),
        ("transposed", Layout::Transposed),
        ("offset", Layout::Offset),
        ("any", Layout::Any(View::Mixed)),
    ];

    /// As case ids have it. A custom layout goes by its `position` in the tensor's list.
    pub fn name(&self, position: usize) -> String {
        if let Layout::Any(view) = self
            && *view != View::Mixed
        {
            return format!("any-{view:?}").to_lowercase();
        }
        let same = |(_, known): &(&str, Layout)| std::mem::discriminant(known) == std::mem::discriminant(self);
        Self::NAMED.into_iter().find(same).map_or(format!("layout{}", position + 1), |(name, _)| name.into())
    }

    /// `may_overlap` says whether `"any"` includes views whose elements share an address.
    fn read(file: &File, list: &Option<Loose<wire::Strides>>, may_overlap: bool) -> Result<Vec<Layout>> {
        let Some(list) = list else { return Ok(vec![Layout::Packed]) };
        let mut layouts = file.choices(list, |item| match item.get_ref() {
            Item::Table(custom) => {
                let zero = Ok(Expr::number(Scalar::Int(0), file.span(item)));
                let offset = custom.offset.as_ref().map_or(zero, |offset| file.formula(offset))?;
                Ok(Layout::Custom { strides: file.formulas(&custom.strides)?, offset })
            }
            _ => file.text(item)?.choose("layout", Self::NAMED),
        })?;
        if layouts.iter().any(|layout| matches!(layout, Layout::Any(_))) {
            let is_possible = |view: &View| may_overlap || !matches!(view, View::Broadcast | View::Overlapping);
            layouts.extend(View::ALL.into_iter().skip(1).filter(is_possible).map(Layout::Any));
            if !layouts.iter().any(|layout| matches!(layout, Layout::Packed)) {
                // First, so that examples and benchmarks get it by default.
                layouts.insert(0, Layout::Packed);
            }
        }
        Ok(layouts)
    }
}

const BYTES: ElementType = ElementType::Fixed(Dtype::U8);

/// Refuses the keys that mean nothing for blocks: a `dtype`, a transposed layout, and any of `others` that is given.
fn check_beside_format(
    file: &File,
    format: &Option<Text>,
    dtype: &Option<Text>,
    layouts: &Option<Loose<wire::Strides>>,
    others: &[(&str, Option<Span>)],
) -> Result<()> {
    let Some(format) = format else { return Ok(()) };
    let dtype = ("dtype", dtype.as_ref().map(|name| file.span(name)));
    if let Some((key, span)) = others.iter().chain([&dtype]).find_map(|&(key, span)| Some((key, span?))) {
        return Err(span.error(format!("a tensor with a `format` takes no `{key}`")).help("remove one of them"));
    }
    let is_transposed = |layout: &Layout| matches!(layout, Layout::Transposed);
    if Layout::read(file, layouts, false)?.iter().any(is_transposed) {
        let error = file.span(format).error("blocks lie along the last axis, so they cannot be transposed");
        return Err(error.help("remove \"transposed\" from `layouts`"));
    }
    Ok(())
}

impl Input {
    pub(super) fn read(file: &File, wire: &wire::Input, location: &Location, formats: &Formats) -> Result<Input> {
        let format = block_format::named(file, &wire.format, formats)?;
        let others = [("allow", &wire.allow), ("prepare", &wire.prepare), ("unused", &wire.unused)];
        let others = others.map(|(key, item)| (key, item.as_ref().map(|item| file.span(item))));
        check_beside_format(file, &wire.format, &wire.dtype, &wire.layouts, &others)?;
        let values = wire.values.as_ref().map(|item| example::array(file, item, location)).transpose()?;
        let path = wire.values.as_ref().and_then(|item| file.text(item).ok());
        let range = wire.range.as_ref().map(|range| file.range(range));
        Ok(Input {
            span: file.span(&wire.shape),
            shape: file.formulas(&wire.shape)?,
            dtype: ElementType::read(file, &wire.dtype)?.unwrap_or(format.as_ref().map_or(ElementType::T, |_| BYTES)),
            format,
            range: range.transpose()?,
            allow: Allow::read(file, &wire.allow)?,
            // Shared addresses would undo `prepare`, and put poison in elements that are used.
            layouts: Layout::read(file, &wire.layouts, wire.prepare.is_none() && wire.unused.is_none())?,
            fills: file.selection(&wire.fills)?,
            prepare: file.optional_formula(&wire.prepare)?,
            unused: file.optional_formula(&wire.unused)?,
            values,
            values_file: path.map(|path| location.resolve(&path.text)),
        })
    }
}

impl Output {
    pub(super) fn read(
        file: &File,
        item: &Loose<wire::Output>,
        tolerance: Tolerance,
        formats: &Formats,
    ) -> Result<Output> {
        let Item::Table(wire) = item.get_ref() else {
            let reference = Reference::Value(file.formula(item)?);
            return Ok(Output { reference, dtype: None, format: None, layouts: vec![Layout::Packed], tolerance });
        };
        let format = block_format::named(file, &wire.format, formats)?;
        let answer = ("answer", wire.answer.as_ref().map(|item| file.span(item)));
        let others = [answer, ("tolerance", wire.tolerance.as_ref().map(|table| file.span(table)))];
        check_beside_format(file, &wire.format, &wire.dtype, &wire.layouts, &others)?;
        let reference = match (&wire.value, &wire.shape, &wire.answer, &wire.check) {
            (Some(value), None, None, None) if format.is_some() => {
                Reference::Check { shape: Shape::Quantised, condition: file.formula(value)? }
            }
            (Some(value), None, None, None) => Reference::Value(file.formula(value)?),
            (None, Some(shape), None, Some(check)) => {
                Reference::Check { shape: Shape::Given(file.formulas(shape)?), condition: file.formula(check)? }
            }
            (None, None, Some(answer), Some(check)) => {
                Reference::Check { shape: Shape::Of(file.formula(answer)?), condition: file.formula(check)? }
            }
            (Some(_), _, _, Some(_)) => {
                let error = file.span(item).error("a `check` alone judges an output, so this `value` would go unused");
                return Err(error.help("remove the check; or if several answers are right, call the value `answer`"));
            }
            _ => {
                let error = file.span(item).error("an output has either a `value`, or a `shape` and a `check`");
                return Err(error.help("give the formula as `value`: the shape follows from it"));
            }
        };
        Ok(Output {
            reference,
            dtype: ElementType::read(file, &wire.dtype)?.or(format.as_ref().map(|_| BYTES)),
            format,
            layouts: Layout::read(file, &wire.layouts, false)?,
            tolerance: tolerance.overridden(file, wire.tolerance.as_ref())?,
        })
    }

    /// The formula for the correct answer, or for one of several.
    pub fn value(&self) -> Option<&Expr> {
        match &self.reference {
            Reference::Value(value) | Reference::Check { shape: Shape::Of(value), .. } => Some(value),
            Reference::Check { .. } => None,
        }
    }

    pub fn is_check(&self) -> bool {
        matches!(self.reference, Reference::Check { .. })
    }

    /// The formula that judges the output: its reference or its predicate.
    pub fn formula(&self) -> &Expr {
        let (Reference::Value(formula) | Reference::Check { condition: formula, .. }) = &self.reference;
        formula
    }
}
