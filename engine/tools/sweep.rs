//! Tries an elementwise kernel on every value of its input, or every pair of values of its two.

use std::sync::atomic::{AtomicU64, Ordering};

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::Elements;

use crate::case::{CaseResult, CaseRunner};
use crate::diagnose::{describe, rounding};
use crate::judge::{Defect, error_in_ulp, show};
use crate::launch::{Launcher, Stop, Target};
use crate::parallel::{in_parallel, on_at_most};
use crate::plan::{Case, Depth, Domain, Inputs, Plan};
use crate::report::{Band, Sweep};
use crate::trial::{Options, Trial};

/// Larger launches no longer fit in cache.
const IDEAL_LAUNCH: usize = 1 << 16;
const MOST_VALUES: u64 = 1 << 32;
const BANDS: u64 = 512;

/// A trial that can be swept.
pub struct Sweeper<'a> {
    trial: &'a Trial,
    target: &'a Target,
    options: &'a Options,
    case: Case,
    /// The elements of each tensor.
    length: u64,
    domains: Vec<Domain>,
}

impl<'a> Sweeper<'a> {
    /// The inner error says why this trial cannot be swept.
    pub fn new(
        trial: &'a Trial,
        target: &'a Target,
        options: &'a Options,
    ) -> Result<std::result::Result<Self, &'static str>> {
        let plan = trial.draft_plan(target)?;
        let case = match &options.case {
            Some(id) => plan.parse_id(id).map_err(|reason| plan.kernel.span.error(reason))?,
            None => roomiest_case(&plan)?,
        };
        let mut instance = plan.instance(&case)?;
        let (graph, shape) = (&instance.scope.graph, instance.outputs[0].shape());
        let is_elementwise = instance.inputs.iter().chain(&instance.outputs).all(|tensor| tensor.shape() == shape)
            && instance.references.iter().all(|&root| graph.is_elementwise(root));
        let length = instance.outputs[0].layout.count() as u64;
        let domains: Option<Vec<Domain>> = instance.domains()?.into_iter().collect();
        Ok(match domains.filter(|domains| (1..=2).contains(&domains.len())) {
            _ if !is_elementwise || length == 0 => {
                Err("its outputs are not elementwise functions of inputs of their shape")
            }
            None => Err("it needs one or two inputs, of f32 or a narrower float, with no `prepare` or `unused`"),
            Some(domains) if domains.iter().map(Domain::size).fold(1, u64::saturating_mul) > MOST_VALUES => {
                Err("its inputs have more than 2^32 pairs of values: narrow their `range`")
            }
            Some(domains) => Ok(Sweeper { trial, target, options, case, length, domains }),
        })
    }

    pub fn size(&self) -> u64 {
        self.domains.iter().map(Domain::size).product()
    }

    /// `progress` gets the number of values in each launch.
    pub fn run(&self, jobs: usize, progress: impl Fn(u64) + Sync) -> Result<Sweep> {
        let (next, mut sweep) = (AtomicU64::new(0), self.blank()?);
        // Each job keeps a core busy, so sharing its loops out would only add waits.
        for part in in_parallel(&vec![(); jobs], jobs, |()| on_at_most(1, || self.run_part(&next, &progress))) {
            sweep.absorb(part?);
        }
        Ok(sweep)
    }

    fn blank(&self) -> Result<Sweep> {
        let (first, plan) = (&self.domains[0], self.trial.draft_plan(self.target)?);
        let bands = BANDS.min(first.size());
        let band = |number: u64| Band { from: first.value((number * first.size()).div_ceil(bands)), ..Band::default() };
        Ok(Sweep {
            name: self.trial.name.clone(),
            settings: plan.labels(&self.case.settings).join(","),
            bands: (0..bands).map(band).collect(),
            ..Sweep::default()
        })
    }

    /// Takes launches from `next` until there are none, or the kernel faults.
    fn run_part(&self, next: &AtomicU64, progress: &impl Fn(u64)) -> Result<Sweep> {
        let (mut sweep, plan) = (self.blank()?, self.trial.draft_plan(self.target)?);
        let (mut launcher, start) = (Launcher::new(self.target, self.options.timeout), std::cell::Cell::new(0));
        let launches = std::iter::from_fn(|| {
            start.set(next.fetch_add(self.length, Ordering::Relaxed));
            (start.get() < self.size()).then(|| self.inputs(start.get()))
        });
        let outcome = launcher.start(&plan.instance(&self.case)?).and_then(|facts| {
            let plan = rounding::with_sites(&plan.on(facts), &mut launcher, 0, &[])?;
            let mut runner = CaseRunner { plan: &plan, launcher, seed: 0 };
            runner.run_each(&self.case, launches, |case_result| {
                progress(self.note(&mut sweep, case_result, start.get()));
            })
        });
        match outcome {
            Err(Stop::Spec(error)) => return Err(error),
            Err(Stop::Fault(fault)) => {
                next.store(MOST_VALUES, Ordering::Relaxed);
                sweep.fail(start.get(), || describe::fault(&fault, ""));
            }
            Ok(()) => {}
        }
        Ok(sweep)
    }

    /// The last input varies fastest. The last launch is filled up with its last values.
    fn inputs(&self, start: u64) -> Inputs {
        let (last, mut repeats) = (self.size() - 1, self.size());
        let values = self.domains.iter().map(|domain| {
            let size = domain.size();
            repeats /= size;
            let positions = (start..start + self.length).map(|position| position.min(last));
            Values::Float(match self.domains.len() {
                1 => domain.run(start, self.length as usize),
                _ => positions.map(|position| domain.value(position / repeats % size)).collect(),
            })
        });
        Inputs { values: values.collect(), unused: vec![Vec::new(); self.domains.len()], is_random: false }
    }

    /// Gives the number of new values in this launch.
    fn note(&self, sweep: &mut Sweep, case_result: &CaseResult, start: u64) -> u64 {
        let (count, first) = (self.length.min(self.size() - start) as usize, self.domains[0].size());
        let (repeats, bands) = (self.size() / first, sweep.bands.len() as u64);
        let band = |index: usize| ((start + index as u64) / repeats * bands / first) as usize;
        let describe = |output: usize, index: usize| {
            let inputs = case_result.instance.inputs.iter().zip(&case_result.inputs.values);
            let inputs =
                inputs.map(|(input, values)| format!("{} = {}", input.name, show(values.get(index), input.dtype)));
            let comparison = describe::comparison(case_result, output, index, &case_result.outputs[output].result);
            format!("{}: {comparison}", Vec::from_iter(inputs).join(", "))
        };
        if let Some(Defect::StrayWrite(_)) = case_result.defect {
            sweep.fail(start, || describe::defect(case_result).join("\n"));
        }
        sweep.values += count as u64;
        for (output, judged) in case_result.outputs.iter().enumerate() {
            for &index in judged.assessment.wrong.iter().filter(|&&index| index < count) {
                sweep.wrong += 1;
                sweep.bands[band(index)].is_wrong = true;
                sweep.fail(start + index as u64, || describe(output, index));
            }
            sweep.unchecked += case_result.judged().unchecked_among(output, count) as u64;
            sweep.results += count as u64;
            let (worst, is_one_band) = (judged.assessment.worst_ulp_to_zero, band(0) == band(count - 1));
            if is_one_band && worst <= sweep.worst.0 && judged.assessment.wrong.is_empty() {
                sweep.bands[band(0)].worst_ulp = worst.max(sweep.bands[band(0)].worst_ulp);
                continue;
            }
            // Only to say where an error is does it take the whole reference.
            let (Elements::Real(reference), Values::Float(result), Some(format)) =
                (case_result.judged().reference(output), &*judged.result, judged.rule.dtype.format())
            else {
                continue;
            };
            let mut worst = (sweep.worst.0, None);
            for index in 0..count {
                let ulp = error_in_ulp(format, reference[index], result[index]);
                let band = &mut sweep.bands[band(index)];
                band.worst_ulp = band.worst_ulp.max(ulp);
                if ulp > worst.0 {
                    worst = (ulp, Some(index));
                }
            }
            if let (ulp, Some(index)) = worst {
                sweep.worst = (ulp, describe(output, index));
            }
        }
        count as u64
    }
}

/// Of the sizes that a trial would use, those nearest to the ideal, with the first of every param, define and layout.
fn roomiest_case(plan: &Plan) -> Result<Case> {
    let (sample, mut best) = (plan.sample()?, None);
    for mut case in plan.cases(0, Depth::Standard)?.core.into_iter().filter(|case| !case.is_example()) {
        let others = plan.axes.iter().zip(&mut case.settings).filter(|(axis, _)| !axis.is_dim());
        others.for_each(|(axis, setting)| *setting = axis.first());
        if plan.is_valid(&case.settings)? {
            let distance = plan.instance(&case)?.outputs[0].layout.count().abs_diff(IDEAL_LAUNCH);
            best = best.filter(|(least, _)| *least <= distance).or(Some((distance, case)));
        }
    }
    Ok(best.map_or(sample, |(_, case)| case))
}
