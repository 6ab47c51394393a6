//! Reads `[[example]]`: a case with fixed settings, and optionally fixed inputs and outputs.

use std::path::PathBuf;

use indexmap::IndexMap;
use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::error::{Error, Result, Span};

use super::arrays::{self, Array};
use super::file::{File, Word};
use super::item::{Item, Spanned};
use super::wire::{self, Loose, Named};
use super::{Dim, Location, Spec};

#[derive(Clone, Debug)]
pub struct Example {
    pub span: Span,
    pub dtype: Option<Dtype>,
    /// Dims, params, defines and layouts, each written as in a case id.
    pub settings: IndexMap<String, Word>,
    pub inputs: IndexMap<String, Array>,
    pub outputs: IndexMap<String, Array>,
    /// The files that the example's tensors were read from.
    pub files: Vec<PathBuf>,
}

impl Example {
    pub(super) fn read(file: &File, table: &Spanned<wire::Example>, spec: &Spec) -> Result<Example> {
        let wire = table.get_ref();
        let items = wire.inputs.values().chain(wire.outputs.values());
        let paths = items.filter_map(|item| if let Item::Text(path) = item.get_ref() { Some(path) } else { None });
        let mut example = Example {
            files: paths
                .chain(wire.file.iter().map(Spanned::get_ref))
                .map(|path| spec.location.resolve(path))
                .collect(),
            span: file.span(table),
            dtype: None,
            settings: IndexMap::new(),
            inputs: IndexMap::new(),
            outputs: IndexMap::new(),
        };
        if let Some(name) = &wire.dtype {
            let dtypes = spec.dtypes.iter().map(|&dtype| (dtype.name(), dtype));
            example.dtype = Some(file.word(name).choose("dtype", dtypes)?);
        }
        if let Some(path) = &wire.file {
            let span = file.span(path);
            let arrays = arrays::read_safetensors(&spec.location.resolve(path.get_ref()), span)?;
            let names = Vec::from_iter(arrays.iter().map(|(name, _)| name.clone()));
            for (name, array) in arrays {
                // A module's `norm.weight` is the input `norm_weight`, unless the file has that name too.
                let plain = name.replace('.', "_");
                let name = if spec.inputs.contains_key(&plain) && !names.contains(&plain) { plain } else { name };
                if spec.inputs.contains_key(&name) {
                    example.inputs.insert(name, array);
                } else if spec.outputs.contains_key(&name) {
                    example.outputs.insert(name, array);
                } else if !name.contains('.') {
                    // Other names with a dot are skipped: a saved failure also has `y.result` and `y.reference`, for
                    // debugging.
                    Word { text: name, span }.among("tensor", spec.inputs.keys().chain(spec.outputs.keys()))?;
                }
            }
            if example.inputs.is_empty() && example.outputs.is_empty() {
                return Err(supplies_nothing(span, &names, spec));
            }
        }
        example.inputs.extend(tensors(file, &wire.inputs, "input", spec.inputs.keys().collect(), spec)?);
        example.outputs.extend(tensors(file, &wire.outputs, "output", spec.outputs.keys().collect(), spec)?);
        let missing =
            spec.inputs.keys().find(|name| !example.inputs.contains_key(*name) && spec.inputs[*name].values.is_none());
        if let Some(missing) = missing.filter(|_| !example.outputs.is_empty()) {
            let error = example.span.error(format!("this example gives outputs, but not the input `{missing}`"));
            return Err(error.help("give every input"));
        }

        example.settings = settings(file, [&wire.dims, &wire.params, &wire.defines], spec)?;
        for (key, layout) in &wire.layouts {
            let name = file.word(key).among("tensor", spec.inputs.keys().chain(spec.outputs.keys()))?;
            example.settings.insert(name, file.word(layout));
        }
        example.infer_dims(spec);
        Ok(example)
    }

    /// Takes each dim that is not given from the first array whose shape names it.
    fn infer_dims(&mut self, spec: &Spec) {
        for (name, array) in &self.inputs {
            let mut lengths = array.shape.clone();
            if let (Some(format), Some(bytes)) = (&spec.inputs[name].format, lengths.last_mut()) {
                *bytes = bytes.div_ceil(format.bytes) * format.values;
            }
            for (axis, length) in spec.inputs[name].shape.iter().zip(lengths) {
                let is_free = |name: &&str| spec.dims.get(*name).is_some_and(|dim| !matches!(dim, Dim::Derived(_)));
                if let Some(dim) = axis.as_name().filter(is_free) {
                    self.settings.entry(dim.into()).or_insert(Word { text: length.to_string(), span: array.span });
                }
            }
        }
    }
}

/// The error for a file with none of the spec's tensors. Its example would run on generated data instead.
fn supplies_nothing(span: Span, names: &[String], spec: &Spec) -> Error {
    const MOST_SHOWN: usize = 6;
    let list = |names: Vec<&String>| {
        let shown = Vec::from_iter(names.iter().take(MOST_SHOWN).map(|name| format!("`{name}`")));
        shown.join(", ") + if names.len() > MOST_SHOWN { ", …" } else { "" }
    };
    let cause = match names {
        [] => "it has no tensors".into(),
        _ => format!(
            "it has only {}, and a name with a dot counts only if an input has it with `_`",
            list(names.iter().collect())
        ),
    };
    let wanted = list(spec.inputs.keys().chain(spec.outputs.keys()).collect());
    let error = span.error(format!("this file gives the example nothing: {cause}"));
    error.help(format!("save its tensors under the names in the spec: {wanted}"))
}

/// Reads one value for each of the given dims, params and defines, written as in a case id.
pub(super) fn settings(
    file: &File,
    [dims, params, defines]: [&Named<Loose>; 3],
    spec: &Spec,
) -> Result<IndexMap<String, Word>> {
    let tables: [(&Named<Loose>, &str, Vec<&String>); 3] = [
        (dims, "dim", spec.dims.keys().collect()),
        (params, "param", spec.params.keys().collect()),
        (defines, "define", spec.kernels.iter().flat_map(|kernel| kernel.defines().map(|(name, _)| name)).collect()),
    ];
    let mut settings = IndexMap::new();
    for (table, what, known) in tables {
        for (key, item) in table {
            let text = match item.get_ref() {
                Item::Text(text) if what == "define" => text.clone(),
                _ => file.constant(item)?.to_string(),
            };
            settings.insert(file.word(key).among(what, known.iter().copied())?, Word { text, span: file.span(item) });
        }
    }
    Ok(settings)
}

fn tensors(
    file: &File,
    table: &Named<Loose>,
    what: &str,
    known: Vec<&String>,
    spec: &Spec,
) -> Result<Vec<(String, Array)>> {
    let read = |(key, item): (&wire::Text, &Loose)| {
        let name = file.word(key).among(what, known.iter().copied())?;
        Ok((name, array(file, item, &spec.location)?))
    };
    table.iter().map(read).collect()
}

/// Reads nested arrays, or the `.npy` file that `item` names.
pub(super) fn array(file: &File, item: &Loose, location: &Location) -> Result<Array> {
    match item.get_ref() {
        Item::Text(path) => arrays::read_npy(&location.resolve(path), file.span(item)),
        _ => inline(file, item),
    }
}

fn inline(file: &File, item: &Loose) -> Result<Array> {
    fn flatten(file: &File, item: &Loose, shape: &[usize], values: &mut Vec<Scalar>) -> Result<()> {
        match (item.get_ref(), shape) {
            (Item::List(rows), [length, inner @ ..]) if rows.len() == *length => {
                rows.iter().try_for_each(|row| flatten(file, row, inner, values))
            }
            (Item::Number(_) | Item::Text(_), []) => file.constant(item).map(|value| values.push(value)),
            _ => {
                Err(file.span(item).error(format!("expected an array of shape {shape:?}")).help("make the rows alike"))
            }
        }
    }
    let (mut shape, mut first) = (Vec::new(), Some(item));
    while let Some(Item::List(rows)) = first.map(Spanned::get_ref) {
        shape.push(rows.len());
        first = rows.first();
    }
    let mut values = Vec::new();
    flatten(file, item, &shape, &mut values)?;
    Ok(Array { span: file.span(item), shape, elements: arrays::Elements::Inline(values) })
}
