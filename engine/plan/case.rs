//! A case is one choice of dims, params, layouts and data. This file formats and parses the id that replays it.

use indexmap::IndexMap;
use kernspec_oracles::error::{Result, Span, suggest};

use super::{Axis, Fill, Plan, Role, Setting};
use crate::spec::{Bench, Word};

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// One setting for each axis of the plan.
    pub settings: Vec<Setting>,
    pub data: Data,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data {
    /// Generated values. `draw` selects one of the fill's variants, and changes the random values.
    Fill { fill: &'static Fill, draw: usize },
    /// One of the spec's examples, by index.
    Example(usize),
}

/// Tells a plan's cases apart as their ids do, and is far cheaper to make.
#[derive(PartialEq, Eq, Hash)]
pub struct CaseKey(Vec<u64>, &'static str, usize);

impl Case {
    pub fn key(&self) -> CaseKey {
        let settings = self.settings.iter().map(Setting::bits).collect();
        match self.data {
            Data::Fill { fill, draw } => CaseKey(settings, fill.name, draw),
            Data::Example(number) => CaseKey(settings, "example", number),
        }
    }

    pub fn is_example(&self) -> bool {
        matches!(self.data, Data::Example(_))
    }
}

impl Plan<'_> {
    /// The settings that vary, such as `rows=3,cols=17,x=padded`.
    pub fn labels(&self, settings: &[Setting]) -> Vec<String> {
        let varying = self.axes.iter().zip(settings).filter(|(axis, _)| axis.varies());
        varying.map(|(axis, &setting)| format!("{}={}", axis.name, axis.label(setting))).collect()
    }

    /// The case's id, such as `rows=3,cols=17,normal.2` or `example.1`. With the seed, it determines the case.
    pub fn id(&self, case: &Case) -> String {
        let (mut parts, data) = match case.data {
            Data::Example(number) => return format!("example.{}", number + 1),
            Data::Fill { fill, draw: 0 } => (self.labels(&case.settings), fill.name.into()),
            Data::Fill { fill, draw } => (self.labels(&case.settings), format!("{}.{draw}", fill.name)),
        };
        parts.push(data);
        parts.join(",")
    }

    /// The size of every dim in `case`, including derived dims.
    pub fn dims(&self, case: &Case) -> IndexMap<String, usize> {
        let mut scope = self.scalars(&case.settings, false);
        let size =
            |name: &String| Some((name.clone(), scope.lookup(name, self.kernel.span).ok()?.size(&scope.graph).ok()?));
        self.spec.dims.keys().filter_map(size).collect()
    }

    /// Parses a case id. Fails with the reason if this plan has no such case.
    pub fn parse_id(&self, id: &str) -> std::result::Result<Case, String> {
        let (settings, data) = id.rsplit_once(',').unwrap_or(("", id));
        let (name, number) = data.split_once('.').unwrap_or((data, "0"));
        let number: usize = number.parse().map_err(|_| format!("`{data}` is no fill: an id ends as in `normal.2`"))?;
        if name == "example" {
            let examples = self.examples().map_err(|error| error.message)?;
            let wanted = examples.into_iter().find(|case| case.data == Data::Example(number.wrapping_sub(1)));
            return wanted.ok_or(format!("it has no example {number} at {}", self.dtype));
        }
        let names = || self.fills.iter().map(|fill| fill.name);
        let fill = self.fills.iter().find(|fill| fill.name == name);
        let fill = *fill.ok_or_else(|| format!("it has no fill `{name}`; {}", suggest(name, names())))?;

        let mut given: Vec<Option<Setting>> =
            self.axes.iter().map(|axis| (!axis.varies()).then(|| axis.first())).collect();
        for part in settings.split(',').filter(|part| !part.is_empty()) {
            let (name, label) = part.split_once('=').ok_or(format!("`{part}` is not of the form name=value"))?;
            let position = self.axes.iter().position(|axis| axis.name == name).ok_or(format!("it has no `{name}`"))?;
            let setting = self.axes[position].parse(label)?;
            if !self.axes[position].allows(setting) {
                return Err(format!("its spec does not allow {part}"));
            }
            given[position] = Some(setting);
        }
        let settings = given.into_iter().zip(&self.axes);
        let settings = settings.map(|(setting, axis)| setting.ok_or(format!("the id leaves out `{}`", axis.name)));
        let settings = settings.collect::<std::result::Result<Vec<_>, _>>()?;
        match self.unmet_condition(&settings).map_err(|error| error.message)? {
            Some(condition) => Err(format!("it breaks the condition {}", self.spec.quote(condition))),
            None => Ok(Case { settings, data: Data::Fill { fill, draw: number } }),
        }
    }

    /// The spec's examples that are for this dtype.
    pub fn examples(&self) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        for (number, example) in self.spec.examples.iter().enumerate() {
            if example.dtype.is_some_and(|dtype| dtype != self.dtype) {
                continue;
            }
            let settings = self.pinned(&example.settings, "example", example.span)?;
            cases.push(Case { settings, data: Data::Example(number) });
        }
        Ok(cases)
    }

    pub fn benchmark_case(&self, bench: &Bench) -> Result<Case> {
        let settings = self.pinned(&bench.settings, "benchmark", bench.span)?;
        Ok(Case { settings, data: Data::Fill { fill: self.fills[0], draw: 0 } })
    }

    /// The settings of an example or a benchmark. An axis that is not `given` takes its first value.
    fn pinned(&self, given: &IndexMap<String, Word>, what: &str, span: Span) -> Result<Vec<Setting>> {
        let setting = |axis: &Axis| match given.get(&axis.name) {
            Some(word) => axis.parse(&word.text).map_err(|message| word.span.error(message)),
            None if matches!(axis.role, Role::Range { .. }) && axis.varies() => {
                let error = span.error(format!("this {what} does not say what `{}` is", axis.name));
                Err(error.help(format!("add it, as in dims = {{ {} = {} }}", axis.name, axis.label(axis.size_from(1)))))
            }
            None => Ok(axis.first()),
        };
        let settings = self.axes.iter().map(setting).collect::<Result<Vec<_>>>()?;
        if let Some(condition) = self.unmet_condition(&settings)? {
            let error = span.error(format!("this {what} breaks `{}`", self.spec.quote(condition)));
            return Err(error.help("change its dims or params, or the condition"));
        }
        Ok(settings)
    }

    /// The index that `settings` pick in the list of a define's values or a tensor's layouts.
    pub fn choice(&self, settings: &[Setting], role: Role, name: &str) -> usize {
        let position = self.axes.iter().position(|axis| axis.role == role && axis.name == name);
        if let Some(Setting::Choice(choice)) = position.map(|position| settings[position]) { choice } else { 0 }
    }
}
