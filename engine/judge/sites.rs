//! Finds the few sites at which a 16-bit kernel rounds intermediates, by reproducing its results.
//!
//! A blanket allowance for such roundings would also excuse bugs of an ULP or two. Under the sites that the kernel
//! really has, the bounds stay almost as tight as those of f32.

use std::collections::BTreeSet;

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, Oracle};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::op::Narrowing;
use kernspec_oracles::graph::{Kind, Site};

use super::trajectory::numbers;
use super::{AcceptanceRule, CaseJudge, Judged, Judgement, Pool, Written};
use crate::plan::{Instance, Plan};

const MOST_SITES: usize = 8;
/// A site must remove this share of the squared residual, and all sites together `REPRODUCED` of it.
const SIGNIFICANT: f64 = 0.03;
const REPRODUCED: f64 = 0.5;
/// In ULP. A larger residual is no rounding, and must not outweigh the rest.
const GROSS: f64 = 8.0;
/// Scaled sites reproduce no bits, so their errors must be no larger than predicted: a narrow accumulator's are.
const MOST_SCALED_RMS: f64 = 1.25;
const MOST_SCALED_SITES: usize = 3;

/// The results of one case, and which step of it they are from.
pub type Sample<'c> = (Judged<'c>, usize);

pub struct SiteSearch<'c> {
    plan: &'c Plan<'c>,
    format: Format,
    witnesses: Vec<Witness<'c>>,
}

struct Witness<'c> {
    judged: Judged<'c>,
    step: usize,
    /// The case again, with labels and no sites.
    instance: Instance<'c>,
    /// For each output, the ULP of the terms that make each element.
    ulps: Vec<Vec<f64>>,
}

/// For each output, the ULP in `format` of the terms that make each element. It is 1 for an integer.
fn term_ulps(instance: &Instance, tensors: &[&Values], rules: &[AcceptanceRule], format: Format) -> Vec<Vec<f64>> {
    let (mut graph, ulp) = (instance.scope.graph.clone(), 2.0 * format.unit());
    let each = instance.references.iter().zip(rules).zip(&instance.outputs).map(|((&root, rule), output)| {
        if graph[root].kind != Kind::Float {
            return vec![1.0; output.layout.count()];
        }
        let sizes = graph.term_sizes(root, 1.0 / ulp);
        let sizes = Oracle { graph: &graph, inputs: tensors, model: rule.model }.evaluate(&[sizes]);
        // Below the normal range, the output's own spacing is the finest that matters.
        let finest = rule.dtype.format().map_or(0.0, |stored| stored.ulp(0.0).max(f64::from(f32::MIN_POSITIVE)));
        let sizes = sizes.map_or(Vec::new(), |sizes| numbers(&sizes[0].values()).collect());
        sizes.into_iter().map(|size| (ulp * size).max(finest)).collect()
    });
    each.collect()
}

/// Each output's reference under `sites`. `None` for an output that they do not apply to.
fn evaluate(
    instance: &Instance,
    tensors: &[&Values],
    rules: &[AcceptanceRule],
    (sites, format, how): (&[Site], Format, Narrowing),
) -> Vec<Option<Elements>> {
    let (plan, mut graph) = (instance.plan, instance.scope.graph.clone());
    let roots = plan.narrowed(&mut graph, &instance.references, sites, format, how);
    let each = plan.spec.outputs.values().zip(roots).zip(rules).map(|((output, root), rule)| {
        let oracle = plan.may_round(output).then_some(Oracle { graph: &graph, inputs: tensors, model: rule.model })?;
        oracle.evaluate(&[root]).ok()?.pop()
    });
    each.collect()
}

/// The most that `sites` can move any result of a case, in ULP of the terms that make that result. `instance` has
/// labels.
pub fn rounding_cost(
    instance: &Instance,
    inputs: &[&Values],
    rules: &[AcceptanceRule],
    sites: &[Site],
    format: Format,
) -> f64 {
    // Outputs that have a check are read by other formulas. Their values do not matter here.
    let blank = Vec::from_iter(
        instance.outputs.iter().map(|output| output.stored(&Values::Int(vec![0; output.layout.count()]))),
    );
    let tensors = Vec::from_iter(inputs.iter().copied().chain(&blank));
    // An underflow loses what is already negligible in the narrow dtype, so only the lost precision counts.
    let wide_range = Format { min_exponent: Format::F32.min_exponent, max: Format::F32.max, ..format };
    let [plain, rounded] =
        [&[][..], sites].map(|sites| evaluate(instance, &tensors, rules, (sites, wide_range, Narrowing::Optional)));
    let mut cost: f64 = 0.0;
    for (pair, ulps) in plain.into_iter().zip(rounded).zip(term_ulps(instance, &tensors, rules, format)) {
        let moved: Vec<f64> = match pair {
            (Some(Elements::Real(plain)), Some(Elements::Real(rounded))) => {
                // Where f32's own errors are as large as the terms, a site changes nothing that could be seen.
                let each = plain.iter().zip(rounded.iter());
                each.map(|(a, b)| (b.value - a.value).abs() + b.hard - 2.0 * a.hard).collect()
            }
            (Some(Elements::Whole(plain)), Some(Elements::Whole(rounded))) => {
                let each = plain.iter().zip(rounded.iter());
                each.map(|(a, b)| a.value.abs_diff(b.value) as f64 + b.slack - a.slack).collect()
            }
            _ => continue,
        };
        cost = moved.into_iter().zip(ulps).fold(cost, |cost, (moved, ulp)| cost.max(moved / ulp));
    }
    cost
}

impl Witness<'_> {
    /// For each element, its result's distance from the reference under `sites`, and that reference, in ULP.
    fn residuals(&self, sites: &[Site], format: Format) -> Vec<(f64, f64)> {
        let (tensors, rules) = (self.judged.tensors(), self.judged.rules());
        let references = evaluate(&self.instance, &tensors, &rules, (sites, format, Narrowing::Always));
        let mut residuals = Vec::new();
        for ((reference, judged), ulps) in references.into_iter().zip(self.judged.outputs).zip(&self.ulps) {
            let Some(reference) = reference else { continue };
            let stored = |value: f64| judged.rule.dtype.format().map_or(value, |format| format.round(value));
            let expected = reference.values();
            let pairs = numbers(&expected).zip(numbers(&judged.result)).zip(ulps);
            let each = pairs.map(|((value, result), ulp)| ((result - stored(value)) / ulp, value / ulp));
            residuals.extend(each.filter(|(residual, value)| residual.is_finite() && value.is_finite()));
        }
        residuals
    }
}

impl<'c> SiteSearch<'c> {
    /// `plan` has labels and no sites.
    pub fn new(plan: &'c Plan<'c>, format: Format, samples: &[Sample<'c>]) -> Result<SiteSearch<'c>> {
        let mut witnesses = Vec::new();
        for &(judged, step) in samples {
            let instance = plan.instance_after(&judged.instance.case, step - 1)?;
            let ulps = term_ulps(&instance, &judged.tensors(), &judged.rules(), format);
            witnesses.push(Witness { judged, step, instance, ulps });
        }
        Ok(SiteSearch { plan, format, witnesses })
    }

    /// The sites that account for the results, in order of name. Empty if none do.
    pub fn sites(&self, excluded: &[Site]) -> Result<Vec<Site>> {
        let mut candidates =
            Vec::from_iter(self.witnesses.iter().flat_map(|witness| witness.instance.possible_sites()));
        let mut seen = BTreeSet::from_iter(excluded.iter().cloned());
        candidates.retain(|site| seen.insert(site.clone()));
        let mut sites = self.reproducing(&candidates);
        if self.failures(&sites)?.0 > 0 {
            // A site that a scaled one follows may have seemed to fit by chance, so the search also starts from none.
            let starts = [Vec::new(), sites.clone()];
            for start in starts.into_iter().take(if sites.is_empty() { 1 } else { 2 }) {
                if let Some(explaining) = self.with_scaled_sites(start, &candidates)? {
                    sites = explaining;
                    break;
                }
            }
        }
        sites.sort();
        Ok(sites)
    }

    fn squared_residual(&self, sites: &[Site]) -> f64 {
        let residuals = self.witnesses.iter().flat_map(|witness| witness.residuals(sites, self.format));
        residuals.map(|(residual, _)| residual.abs().min(GROSS).powi(2)).sum()
    }

    /// Adds the site that removes most of the residual, while one does. A site that the kernel lacks adds to it.
    fn reproducing(&self, candidates: &[Site]) -> Vec<Site> {
        let (mut sites, initial) = (Vec::new(), self.squared_residual(&[]));
        let mut residual = initial;
        while sites.len() < MOST_SITES && residual > 0.0 {
            let unused = candidates.iter().filter(|site| !site.is_scaled && !sites.contains(*site));
            let tried = unused.map(|site| [&sites[..], std::slice::from_ref(site)].concat());
            let best = tried.map(|sites| (self.squared_residual(&sites), sites)).min_by(|a, b| a.0.total_cmp(&b.0));
            match best {
                Some((less, more_sites)) if less < (1.0 - SIGNIFICANT) * residual => {
                    (residual, sites) = (less, more_sites)
                }
                _ => break,
            }
        }
        // A later site may have made an earlier one needless.
        for at in (0..sites.len()).rev() {
            let fewer = [&sites[..at], &sites[at + 1..]].concat();
            if self.squared_residual(&fewer) <= residual {
                sites = fewer;
            }
        }
        if residual <= REPRODUCED * initial { sites } else { Vec::new() }
    }

    /// Adds sites until the witnesses pass, starting with a scaled one. `None` unless their errors are those of rounding.
    fn with_scaled_sites(&self, mut sites: Vec<Site>, candidates: &[Site]) -> Result<Option<Vec<Site>>> {
        for round in 0..MOST_SCALED_SITES {
            let mut tried = Vec::new();
            for site in candidates.iter().filter(|site| (site.is_scaled || round > 0) && !sites.contains(site)) {
                let more = [&sites[..], std::slice::from_ref(site)].concat();
                tried.push((self.failures(&more)?, more));
            }
            // Of the sites that explain equally much, the one that allows least is the one that the kernel has.
            let best = tried.into_iter().min_by(|(a, _), (b, _)| {
                let is_loud = |rms: f64| rms > MOST_SCALED_RMS;
                (a.0, is_loud(a.1)).cmp(&(b.0, is_loud(b.1))).then(b.1.total_cmp(&a.1))
            });
            let Some(((failures, rms), more)) = best else { break };
            sites = more;
            if failures == 0 {
                return Ok((rms <= MOST_SCALED_RMS && !self.is_biased(&sites)).then_some(sites));
            }
        }
        Ok(None)
    }

    /// The number of wrong elements and imprecise witnesses under `sites`, and the RMS of error ÷ typical error.
    fn failures(&self, sites: &[Site]) -> Result<(usize, f64)> {
        let (plan, mut failures, mut errors) = (self.plan.rounding_at(sites), 0, Pool::default());
        for Witness { judged, step, .. } in &self.witnesses {
            let (instance, rules) = (plan.instance_after(&judged.instance.case, step - 1)?, judged.rules());
            let written = Vec::from_iter(judged.outputs.iter().map(Written::from));
            let Judgement { outputs, defect } =
                CaseJudge::new(&instance, judged.inputs, &rules, *step).judge(&written)?;
            failures += usize::from(defect.is_some());
            for output in outputs {
                failures += output.assessment.wrong.len();
                errors.merge(if judged.inputs.is_random { output.assessment.errors } else { Pool::default() });
            }
        }
        Ok((failures, errors.rms()))
    }

    /// Whether the results are too large or too small on the whole, as after a truncation or a wrong divisor.
    fn is_biased(&self, sites: &[Site]) -> bool {
        const LEAST_BIAS_IN_ULP: f64 = 0.07;
        let exact = Vec::from_iter(sites.iter().filter(|site| !site.is_scaled).cloned());
        let random = self.witnesses.iter().filter(|witness| witness.judged.inputs.is_random);
        let residuals = Vec::from_iter(random.flat_map(|witness| witness.residuals(&exact, self.format)));
        let sum =
            |term: fn(f64, f64) -> f64| residuals.iter().map(|&(residual, value)| term(residual, value)).sum::<f64>();
        // The least-squares slope of the residual on the value, with its standard error, in ULP.
        let ulp_of_squares = 2.0 * self.format.unit() * sum(|_, value| value * value);
        let slope = sum(|residual, value| residual * value) / ulp_of_squares;
        let standard_error = sum(|residual, value| (residual * value).powi(2)).sqrt() / ulp_of_squares;
        slope.abs() > LEAST_BIAS_IN_ULP + 3.0 * standard_error
    }
}
