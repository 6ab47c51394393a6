//! Validates a spec's top level, and inherits from its `op`.

use indexmap::IndexMap;
use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::{Result, Span};

use super::file::{File, Word};
use super::item::{Item, Spanned, items};
use super::wire::{self, Loose, Named};
use super::{
    Bench, Dim, Example, Functions, Implementation, Input, Kernel, Known, Location, Metric, Output, Spec, Steps,
    Tolerance, block_format, catalogue,
};

const MAX_NAMES: usize = 1 << 16;

/// Reads a spec. `files` holds the spec's own file, and the inherited operation's is appended.
pub fn spec(location: Location, files: &mut Vec<File>) -> Result<Spec> {
    let wire = files[0].parse()?;
    let operation = wire.op.as_ref().map(|id| inherited(&files[0].word(id), &location)).transpose()?;
    files.extend(operation.and_then(|name| catalogue::file(name, 1)));
    let file = &files[0];
    let mut spec = Spec {
        functions: Functions::read(file, &wire.functions, &location)?.into(),
        location,
        files: files.clone(),
        about: wire.about.clone(),
        operation: operation.map(catalogue::id),
        replaced_operations: Vec::new(),
        dtypes: file.dtypes(&wire.dtypes)?.unwrap_or(vec![Dtype::F32]),
        backends: file.selection(&wire.backends)?,
        require: Vec::new(),
        dims: IndexMap::new(),
        params: IndexMap::new(),
        inputs: IndexMap::new(),
        lets: IndexMap::new(),
        outputs: IndexMap::new(),
        steps: None,
        metrics: file.table(&wire.metrics, |item| Metric::read(file, item))?,
        only_examples: file.flag(&wire.only_examples),
        kernels: Vec::new(),
        examples: Vec::new(),
        known: Vec::new(),
        benches: Vec::new(),
    };
    let tolerance = Tolerance::default().overridden(file, wire.tolerance.as_ref())?;
    if let Some(base) = files.get(1) {
        spec.add_operation(base, &base.parse()?, tolerance)?;
    }
    spec.add_operation(file, &wire, tolerance)?;

    let end = Span { file: 0, start: file.text.trim_end().len(), end: file.text.trim_end().len() };
    if spec.outputs.is_empty() {
        let help = "add a formula under [outputs], such as y = \"x + 1\", or name a catalogue operation with `op`";
        return Err(end.error("this spec has no outputs").help(help));
    }
    let composite = file.flag(&wire.composite);
    spec.kernels = file.all(&wire.kernel, |kernel| Kernel::read(file, kernel, &spec))?;
    if let Some(span) = composite {
        if let Some((name, output)) = spec.outputs.iter().find(|(_, output)| output.value().is_none()) {
            let error = output.formula().span.error(format!("a composite has no formula to compute `{name}` by"));
            return Err(error.help("give one right answer as `answer`, in place of `shape`"));
        }
        spec.kernels.extend(Kernel::composites(span, &spec.dtypes, &spec.kernels));
    }
    spec.kernels.push(Kernel::of_formulas(end, Implementation::Framework, spec.dtypes.clone()));
    spec.steps = wire.steps.as_ref().map(|table| Steps::read(file, table, &spec)).transpose()?;
    spec.examples = file.all(&wire.example, |example| Example::read(file, example, &spec))?;
    spec.known = file.all(&wire.known, |known| Known::read(file, known.get_ref(), &spec))?;
    spec.benches = file.all(wire.bench.as_ref().map_or(&[], items), |bench| Bench::read(file, bench, &spec))?;
    spec.replaced_operations = spec.find_replaced_operations();
    Ok(spec)
}

/// Finds the catalogue spec that `op` names. Catalogue specs inherit nothing, so there can be no cycle.
fn inherited(id: &Word, location: &Location) -> Result<&'static str> {
    let is_a_file = [&id.text, &format!("{}.toml", id.text)].iter().any(|name| location.resolve(name).is_file());
    let help = "`op` names a catalogue operation, never a spec of yours: `kernspec list --builtin` shows them";
    catalogue::find(id).map_err(|error| if is_a_file { error.help(help) } else { error })
}

impl Spec {
    /// Adds one file's dims, params, inputs and formulas. An entry replaces an inherited one of the same name, from any
    /// table.
    fn add_operation(&mut self, file: &File, wire: &wire::Spec, tolerance: Tolerance) -> Result<()> {
        let mut tables: IndexMap<&str, &str> = IndexMap::new();
        let keys = (wire.dims.keys().map(|key| (key, "dims")))
            .chain(wire.params.keys().map(|key| (key, "params")))
            .chain(wire.inputs.keys().map(|key| (key, "inputs")))
            .chain(wire.lets.keys().map(|key| (key, "let")))
            .chain(wire.outputs.keys().map(|key| (key, "outputs")));
        for (key, table) in keys {
            if let Some(first) = tables.insert(key.get_ref(), table) {
                let help = match (first, table) {
                    ("inputs", "outputs") => "name the output apart, and put it in this buffer with `inplace`",
                    _ => "rename one of them",
                };
                return Err(file.span(key).error(format!("`{key}` is already under [{first}]")).help(help));
            }
            if tables.len() > MAX_NAMES {
                return Err(file.span(key).error(format!("a spec may have {MAX_NAMES} names")).help("split it"));
            }
        }
        let stays = |name: &str, table: &str| tables.get(name).is_none_or(|new| *new == table);
        self.dims.retain(|name, _| stays(name, "dims"));
        self.params.retain(|name, _| stays(name, "params"));
        self.inputs.retain(|name, _| stays(name, "inputs"));
        self.lets.retain(|name, _| stays(name, "let"));
        self.outputs.retain(|name, _| stays(name, "outputs"));

        self.require.extend(wire.require.as_ref().map_or(Ok(Vec::new()), |list| file.formulas(list))?);
        self.dims.extend(file.table(&wire.dims, |item| dim(file, item))?);
        self.params.extend(file.table(&wire.params, |list| file.choices(list, |item| file.constant(item)))?);
        let formats = block_format::declared(file, wire)?;
        self.inputs.extend(file.table(&wire.inputs, |input| Input::read(file, input, &self.location, &formats))?);
        self.lets.extend(file.table(&wire.lets, |item| file.formula(item))?);
        self.outputs.extend(file.table(&wire.outputs, |item| Output::read(file, item, tolerance, &formats))?);
        Ok(())
    }

    /// Every name that formulas can use.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let scalars = self.dims.keys().chain(self.params.keys());
        scalars.chain(self.inputs.keys()).chain(self.lets.keys()).chain(self.outputs.keys())
    }
}

impl File {
    /// The span of a boolean key, if the key is true.
    fn flag(&self, flag: &Option<Spanned<bool>>) -> Option<Span> {
        flag.as_ref().filter(|flag| *flag.get_ref()).map(|flag| self.span(flag))
    }

    pub fn table<T, R>(&self, table: &Named<T>, read: impl Fn(&T) -> Result<R>) -> Result<IndexMap<String, R>> {
        table.iter().map(|(key, value)| Ok((self.name(key)?, read(value)?))).collect()
    }
}

fn dim(file: &File, item: &Loose<wire::Range>) -> Result<Dim> {
    match item.get_ref() {
        Item::Text(_) => file.formula(item).map(Dim::Derived),
        Item::Number(_) | Item::List(_) => file.choices(item, |item| file.size(item)).map(Dim::Listed),
        Item::Table(range) => {
            let (min, max) = (file.size(&range.min)?, file.size(&range.max)?);
            let step = range.multiple_of.as_ref().map_or(Ok(1), |step| file.size(step))?;
            if step == 0 || min.next_multiple_of(step) > max {
                let what = if step == 1 { "size".into() } else { format!("multiple of {step}") };
                return Err(file
                    .span(item)
                    .error(format!("no {what} lies from {min} to {max}"))
                    .help("widen the range"));
            }
            Ok(Dim::Range { min: min.next_multiple_of(step), max: max - max % step, step })
        }
    }
}
