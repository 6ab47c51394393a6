//! Turns a spec into cases, and generates their inputs.

mod axis;
mod blocks;
mod case;
mod case_list;
mod cover;
mod data;
mod domain;
mod facts;
mod fill;
mod fitting;
mod instance;
mod integer_reach;
mod large_cases;
mod large_inputs;
mod layout;
mod reaching_cases;
mod rounding;
mod sanitizer_cases;
mod search;
mod sizes;
mod small_sizes;
mod steps;
mod survey;
mod tensor;
mod thresholds;
mod view;

use std::sync::{Arc, Mutex};

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Result;
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::Site;
use serde::{Deserialize, Serialize};

pub use axis::{Axis, Role, Setting};
pub use blocks::{BlockFault, Blocks};
pub use case::{Case, CaseKey, Data};
pub use data::Inputs;
pub use domain::Domain;
pub use facts::DeviceFacts;
pub use fill::{Fill, names as fill_names};
pub use instance::Instance;
pub use large_cases::Size;
pub use large_inputs::{LargeDraft, LargeInput};
pub use tensor::Tensor;
pub use thresholds::SizeLine;

use crate::language::Arithmetic;
use crate::spec::{Kernel, Output, Spec};

/// Raised by any change that gives a spec other cases or other data. Earlier golden entries then get a wider margin.
pub const GENERATOR: u32 = 3;

const MAX_VARYING: usize = 64;
const MAX_LISTED: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    Quick,
    #[default]
    Standard,
    Deep,
}

impl std::fmt::Display for Depth {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One kernel of a spec at one dtype: all that its cases can vary. A plan never changes once it is made.
#[derive(Clone)]
pub struct Plan<'a> {
    pub spec: &'a Spec,
    pub kernel: &'a Kernel,
    /// The value of `T`.
    pub dtype: Dtype,
    pub axes: Vec<Axis>,
    /// Plainest first.
    pub fills: Vec<&'static Fill>,
    pub facts: DeviceFacts,
    /// Where the kernel rounds to its narrow dtype. If this is set, even to none, graphs have labels.
    sites: Option<Vec<Site>>,
    /// The limit on the size of one tensor, the formulas' intermediates included.
    most_elements: usize,
    /// Each cost that has been worked out, since that takes the case's whole graph.
    costs: Arc<Mutex<foldhash::HashMap<Vec<u64>, usize>>>,
}

/// A trial's cases, cheapest first.
pub struct Cases {
    /// These follow from the spec alone, so goldens are measured on them.
    pub core: Vec<Case>,
    /// The spec's examples, and sizes at the edges of the numbers in the kernel's source.
    pub extra: Vec<Case>,
    /// Those that are too large to judge whole.
    pub sliced: Vec<Case>,
}

impl<'a> Plan<'a> {
    pub fn new(spec: &'a Spec, kernel: &'a Kernel, dtype: Dtype) -> Result<Plan<'a>> {
        let (axes, fills) = (axis::of(spec, kernel), fill::for_spec(spec)?);
        Ok(Plan {
            spec,
            kernel,
            dtype,
            axes,
            fills,
            facts: DeviceFacts::default(),
            sites: None,
            most_elements: instance::MAX_ELEMENTS,
            costs: Arc::default(),
        })
    }

    /// The plan of the same kernel on a device with these `facts`.
    pub fn on(&self, facts: DeviceFacts) -> Plan<'a> {
        if facts == self.facts {
            return self.clone();
        }
        let own = self.axes.iter().filter(|axis| axis.role != Role::Config).cloned();
        let axes = own.chain((facts.configs > 1).then(|| Axis::of_configs(facts.configs))).collect();
        Plan { facts, axes, costs: Arc::default(), ..self.clone() }
    }

    /// The arithmetic that the kernel is held to: its language's, or else that of the device's libraries.
    pub fn arithmetic(&self) -> Arithmetic {
        self.kernel.language().and_then(|language| language.arithmetic).unwrap_or(self.facts.library_arithmetic)
    }

    /// The format in which the kernel promises to compute `output`.
    pub fn compute_format(&self, output: &Output) -> Format {
        let stated = output.tolerance.compute.and_then(|compute| compute.at(self.dtype.format()));
        stated.unwrap_or(if self.dtype.part() == Dtype::F64 { Format::F64 } else { Format::F32 })
    }

    /// A benchmark is one case, and nothing runs beside it, so it may take more memory.
    pub fn for_benchmarks(&self) -> Plan<'a> {
        Plan { most_elements: 2 * instance::MAX_ELEMENTS, ..self.clone() }
    }

    /// The first two fills: `normal` and `uniform`, unless the spec rules those out.
    pub fn plain_fills(&self) -> &[&'static Fill] {
        &self.fills[..self.fills.len().min(2)]
    }

    pub fn cases(&self, seed: u64, depth: Depth) -> Result<Cases> {
        if self.spec.only_examples.is_some() {
            return Ok(Cases { core: self.examples()?, extra: Vec::new(), sliced: Vec::new() });
        }
        case_list::cases(self, seed, depth)
    }

    /// A small case with unequal dims, where mistakes in shapes show. It is found quickly, and depends on no seed.
    pub fn sample(&self) -> Result<Case> {
        search::sample(self)
    }

    /// Finds the mistakes that every case would have, and those in examples, without planning a trial.
    pub fn validate(&self) -> Result<()> {
        self.validate_size()?;
        let sample = self.sample()?;
        self.instance(&sample)?.validate()?;
        // A dim that is too large even with the others at their least is refused before any case runs.
        for (position, axis) in self.axes.iter().enumerate().filter(|(_, axis)| axis.is_dim()) {
            let least = |(axis, setting): (&Axis, &Setting)| if axis.is_dim() { axis.size_from(1) } else { *setting };
            let mut settings: Vec<Setting> = self.axes.iter().zip(&sample.settings).map(least).collect();
            settings[position] = axis.last();
            if self.is_valid(&settings)? {
                self.instance(&Case { settings, ..sample })?;
            }
        }
        if let (Some(span), []) = (self.spec.only_examples, &self.examples()?[..]) {
            return Err(span
                .error(format!("no example is for {}, so nothing would run", self.dtype))
                .help("add an [[example]]"));
        }
        for example in self.examples()? {
            let instance = self.instance(&example)?;
            instance.check_size(self.most_elements)?;
            instance.check_arrays()?;
        }
        for bench in self.spec.benches.iter().filter(|bench| bench.dtypes.contains(&self.dtype)) {
            let plan = self.for_benchmarks();
            let mut instance = plan.instance(&plan.benchmark_case(bench)?)?;
            instance.check_size(plan.most_elements)?;
            instance.work(bench)?;
        }
        Ok(())
    }

    /// Each listed value takes a case or two, and planning covers every pair of the axes that vary.
    fn validate_size(&self) -> Result<()> {
        let varying = || self.axes.iter().filter(|axis| axis.varies());
        let problem = match (varying().count(), varying().map(|axis| axis.values.len()).sum::<usize>()) {
            (axes, _) if axes > MAX_VARYING => {
                format!("{axes} dims, params, defines and layouts vary, and {MAX_VARYING} may")
            }
            (_, values) if values > MAX_LISTED => {
                format!("its lists have {values} values in all, and may have {MAX_LISTED}")
            }
            _ => return Ok(()),
        };
        let error = self.kernel.span.error(format!("this kernel would have too many cases: {problem}"));
        Err(error.help("give some of them one value, or split the spec"))
    }
}
