//! Tests whether narrower arithmetic explains a kernel's errors, and names the type.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, Model, Real};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::op::Op;

use super::{rounding, witnesses};
use crate::case::{CaseRecord, CaseResult, CaseRunner};
use crate::judge::{self, Rounding, oracle};
use crate::plan::{Case, Data};
use crate::spec::Method;

/// The cost of a case, in the oracle's steps.
const AFFORDABLE: usize = 1 << 26;

/// One float output of a failing case.
struct Witness<'a> {
    case_result: &'a CaseResult<'a>,
    output: usize,
    reference: &'a [Real],
    result: &'a [f64],
    stored: Format,
    model: Model,
}

/// What explains a kernel's errors, if anything does.
#[derive(Default)]
pub struct Cause {
    /// The evidence that they come from narrower arithmetic.
    pub evidence: Option<String>,
    /// The methods that fit the errors, narrowest first. One is suggested only if the trial passes with it.
    pub methods: Vec<Method>,
}

impl Cause {
    fn new(evidence: String, method: Option<Method>) -> Cause {
        Cause { evidence: Some(evidence), methods: Vec::from_iter(method) }
    }
}

pub fn diagnose(runner: &mut CaseRunner, failed: &[&CaseRecord]) -> Result<Cause> {
    let plan = runner.plan;
    let is_plain = |case: &Case| matches!(case.data, Data::Fill { fill, .. } if plan.plain_fills().contains(&fill));
    let is_cheap = |case: &Case| plan.cost(&case.settings).is_ok_and(|cost| cost <= witnesses::CHEAP);
    // The last of equally fit cases wins, and later cases have longer sums.
    let fitness = |record: &&&CaseRecord| {
        (is_plain(&record.case), record.is_random, record.elements.min(32), is_cheap(&record.case))
    };
    let Some(best) = failed.iter().max_by_key(fitness) else { return Ok(Cause::default()) };
    let case_result = runner.run(&best.case)?;
    let Some(witness) = Witness::of(&case_result) else { return Ok(Cause::default()) };

    if judge::truncates(witness.reference, witness.result, witness.stored) {
        let evidence =
            format!("the store to {} truncates towards zero, where it should round to nearest", witness.stored.name);
        return Ok(Cause::new(evidence, None));
    }
    if let Some(cause) = narrowed_operands(runner, &witness)? {
        return Ok(cause);
    }
    let samples = witnesses::run(runner)?;
    if let Some(evidence) = rounding::refusal(plan, &samples)? {
        return Ok(Cause::new(evidence, None));
    }
    if is_plain(&best.case)
        && let Some(cause) = narrow_results(&witness)?
    {
        return Ok(cause);
    }
    Ok(narrow_steps(runner, failed, &witness, &samples)?.unwrap_or_else(|| transform(&witness, &samples)))
}

/// The results are the formula's, on inputs that were first narrowed.
fn narrowed_operands(runner: &mut CaseRunner, witness: &Witness) -> Result<Option<Cause>> {
    let instance = &witness.case_result.instance;
    let cost = runner.plan.cost(&instance.case.settings)?;
    let Some((mut rounding, operands)) = witness.matching_operands(cost) else { return Ok(None) };
    let mut names = display(rounding.format).to_string();
    if rounding.format == Format::TF32 {
        match tell_tf32_from_f16(runner, &instance.case, rounding, (witness.output, &operands))? {
            Some(format) => (rounding.format, names) = (format, display(format).into()),
            None => names += " or f16",
        }
    }
    let inputs = Vec::from_iter(operands.iter().map(|&input| format!("`{}`", instance.inputs[input].name))).join(", ");
    let evidence = format!("{}, and match operands {} to {names} ({inputs})", witness.carried(), rounding.verb);
    Ok(Some(Cause::new(evidence, witness.has_product().then_some(Method::Matmul(rounding.format)))))
}

/// Every result is a value of a narrower type.
fn narrow_results(witness: &Witness) -> Result<Option<Cause>> {
    let Some(format) = judge::narrowest_holding(witness.reference, witness.result, witness.stored) else {
        return Ok(None);
    };
    let (name, method) = (format.name, Method::Compute(format));
    let cause = match witness.has_sum() {
        _ if judge::distance(witness.reference, witness.result, format) < 0.25 * witness.error() => {
            format!("they were rounded to {name} at the end")
        }
        true => format!("every one is a value of {name}: the accumulator is {name}"),
        false => format!("every one is a value of {name}: they were computed in {name}"),
    };
    let fits = witness.case_result.judged().is_within_bounds_under(method)?;
    Ok(fits.then(|| Cause::new(format!("{}; {cause}", witness.carried()), Some(method))))
}

/// The errors are as large, as random and as pervasive as those of narrower arithmetic.
fn narrow_steps(
    runner: &mut CaseRunner,
    failed: &[&CaseRecord],
    witness: &Witness,
    samples: &[CaseResult],
) -> Result<Option<Cause>> {
    // Narrow arithmetic shows in every large case of plain data, unless a narrow store hides it. A bug at some values
    // or sizes does not.
    let (least_share, most_weight) = if witness.stored.precision < Format::F32.precision { (0.6, 8) } else { (0.9, 1) };
    // The store hides it in a few results by chance, so such a case counts for less.
    let weight = |sample: &CaseResult| {
        sample.outputs.get(witness.output).map_or(1, |judged| judged.result.len().clamp(1, most_weight)) as f64
    };
    let failing: f64 = samples.iter().filter(|sample| sample.defect.is_some()).map(weight).sum();
    let is_pervasive = failing > least_share * samples.iter().map(weight).sum::<f64>();
    let judged = Vec::from_iter(samples.iter().map(CaseResult::judged));
    for method in narrower_methods(witness).filter(|_| is_pervasive) {
        if witness.case_result.judged().is_within_bounds_under(method)?
            && judge::are_roundings_of(method, &judged)?
            && !loses_terms(runner, failed, method)?
        {
            let cause = match method {
                Method::Matmul(format) => format!("products in {}", display(format)),
                Method::Compute(format) if witness.has_sum() => {
                    format!("an accumulator, or other steps, in {}", format.name)
                }
                Method::Compute(format) => format!("steps in {}", format.name),
                Method::Normwise(_) => continue,
            };
            return Ok(Some(Cause::new(
                format!("{}; the errors are those of {cause}", witness.carried()),
                Some(method),
            )));
        }
    }
    Ok(None)
}

/// A transform is nearly as accurate as a direct product on plain data. It fails where small results lie among large.
fn transform(witness: &Witness, samples: &[CaseResult]) -> Cause {
    let promised = witness.promised_bits();
    let is_accurate = |sample: &CaseResult| {
        Witness::at(sample, witness.output)
            .is_none_or(|own| judge::bits_carried(own.reference, own.result) >= f64::from(promised - 10))
    };
    let may_be_transform = witness.has_product()
        && promised >= Format::F32.precision
        && samples.iter().all(is_accurate)
        && !judge::is_scaled(witness.reference, witness.result);
    let factors =
        [1.0, 4.0, 16.0, 64.0].into_iter().filter(|&factor| may_be_transform && Some(factor) > witness.model.normwise);
    Cause { evidence: None, methods: factors.map(Method::Normwise).collect() }
}

/// Whether results are far off on data whose sums stay so small that even a narrow type adds them exactly. The bound
/// of a long narrow sum is wide enough to excuse a lost term.
fn loses_terms(runner: &mut CaseRunner, failed: &[&CaseRecord], method: Method) -> Result<bool> {
    const SAMPLES: usize = 6;
    let (Method::Compute(format) | Method::Matmul(format)) = method else { return Ok(false) };
    let is_balanced = |record: &&&CaseRecord| matches!(record.case.data, Data::Fill { fill, .. } if matches!(fill.name, "cancelling" | "sparse"));
    for record in failed.iter().filter(is_balanced).take(SAMPLES) {
        let bits = Witness::of(&runner.run(&record.case)?).map(|own| judge::bits_carried(own.reference, own.result));
        if bits.is_some_and(|bits| bits < f64::from(format.precision - 4)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The methods that are less precise than the promised one, narrowest allowance first.
fn narrower_methods(witness: &Witness) -> impl Iterator<Item = Method> + use<> {
    let has_product = witness.has_product();
    let (model, dtypes) = (witness.model, witness.case_result.instance.inputs.iter().map(|input| input.dtype));
    let stored =
        Vec::from_iter(dtypes.filter_map(Dtype::format).filter(|format| format.precision < Format::F32.precision));
    // A kernel of f16 tensors does not round to bf16 or TF32.
    let formats = if stored.is_empty() { vec![Format::F32, Format::TF32, Format::F16, Format::BF16] } else { stored };
    let formats = formats.into_iter().filter(move |format| format.precision < model.compute.precision);
    let in_products = formats.clone().filter(move |_| has_product && model.matmul.is_none()).map(Method::Matmul);
    in_products.chain(formats.filter(|format| *format != Format::TF32 && !format.is_8_bit()).map(Method::Compute))
}

fn display(format: Format) -> &'static str {
    if format == Format::TF32 { "TF32" } else { format.name }
}

/// Both have 11 bits, but only TF32 keeps them in tiny numbers.
fn tell_tf32_from_f16(
    runner: &mut CaseRunner,
    case: &Case,
    rounding: Rounding,
    (output, operands): (usize, &[usize]),
) -> Result<Option<Format>> {
    let Some(fill) = runner.plan.fills.iter().find(|fill| fill.name == "small") else { return Ok(None) };
    // These draws have values near 1e-6. In some, a bias keeps its size and hides them.
    for draw in [4, 12, 20, 28, 36, 44] {
        let case_result = runner.run(&Case { data: Data::Fill { fill, draw }, ..case.clone() })?;
        let Some(witness) = Witness::at(&case_result, output) else { continue };
        let [wide, narrow] =
            [Format::TF32, Format::F16].map(|format| witness.distance_with(rounding.to(format), operands));
        if wide.min(narrow) < wide.max(narrow) / 2.0 {
            return Ok(Some(if wide < narrow { Format::TF32 } else { Format::F16 }));
        }
    }
    Ok(None)
}

impl<'a> Witness<'a> {
    fn of(case_result: &'a CaseResult<'a>) -> Option<Witness<'a>> {
        Witness::at(case_result, case_result.inexact_output()?)
    }

    fn at(case_result: &'a CaseResult<'a>, output: usize) -> Option<Witness<'a>> {
        let judged = case_result.outputs.get(output)?;
        let (Elements::Real(reference), Values::Float(result)) =
            (case_result.judged().reference(output), &*judged.result)
        else {
            return None;
        };
        Some(Witness {
            case_result,
            output,
            reference,
            result,
            stored: judged.rule.dtype.format()?,
            model: judged.rule.model,
        })
    }

    /// Whether some step of the formula passes `test`, which gets its primitive and how many terms it adds.
    fn has(&self, test: impl Fn(&Op, usize) -> bool) -> bool {
        let (graph, root) = (&self.case_result.instance.scope.graph, self.case_result.instance.expected[self.output]);
        graph.needed(&[root]).into_iter().any(|id| test(&graph[id].op, graph[id].facts.terms))
    }

    fn has_product(&self) -> bool {
        self.has(|op, _| *op == Op::Contract)
    }

    fn has_sum(&self) -> bool {
        self.has(|_, terms| terms > 4)
    }

    fn promised_bits(&self) -> i32 {
        self.model.compute.precision.min(self.stored.precision)
    }

    /// Says how much precision the results have.
    fn carried(&self) -> String {
        match (judge::bits_carried(self.reference, self.result), self.promised_bits()) {
            (bits, promised) if bits < f64::from(promised) => {
                format!("results carry about {bits} bits, not {promised}")
            }
            _ => "results lose precision".into(),
        }
    }

    fn error(&self) -> f64 {
        judge::distance(self.reference, self.result, self.stored)
    }

    fn evaluate(&self, tensors: &[&Values], model: Model) -> Option<Elements> {
        let instance = &self.case_result.instance;
        oracle(instance, tensors, model).evaluate(&[instance.expected[self.output]]).ok()?.pop()
    }

    /// How far the results are from the formula's, had these inputs been narrowed.
    fn distance_with(&self, rounding: Rounding, operands: &[usize]) -> f64 {
        let mut tensors = self.case_result.judged().tensors();
        let narrowed: Vec<Values> = operands.iter().map(|&input| rounding.apply(tensors[input])).collect();
        operands.iter().zip(&narrowed).for_each(|(&input, values)| tensors[input] = values);
        match self.evaluate(&tensors, self.model) {
            Some(Elements::Real(reference)) => judge::distance(&reference, self.result, self.stored),
            _ => f64::INFINITY,
        }
    }

    /// The rounding, and the inputs, that account for nearly all of the error.
    fn matching_operands(&self, cost: usize) -> Option<(Rounding, Vec<usize>)> {
        let inputs = &self.case_result.instance.inputs;
        let floats: Vec<usize> = (0..inputs.len()).filter(|&input| inputs[input].dtype.is_float()).collect();
        let mut sets = vec![floats.clone()];
        if cost <= AFFORDABLE / 64 && floats.len() > 1 {
            sets.extend(floats.iter().map(|&only| vec![only]));
            sets.extend(
                floats
                    .iter()
                    .filter(|_| floats.len() > 2)
                    .map(|left_out| floats.iter().copied().filter(|input| input != left_out).collect()),
            );
        }
        // On values of ordinary size f16 rounds as TF32 does.
        let roundings = Rounding::below(self.model.matmul.unwrap_or(self.model.compute))
            .filter(|rounding| rounding.format != Format::F16);
        let tried = roundings
            .flat_map(|rounding| sets.iter().map(move |set| (self.distance_with(rounding, set), rounding, set)));
        let (distance, rounding, set) = tried.min_by(|a, b| a.0.total_cmp(&b.0))?;
        // Among few results, one of so many guesses comes near by chance.
        let share = if self.result.len() >= 8 { 0.2 } else { 0.03 };
        (distance < share * self.error()).then(|| (rounding, set.clone()))
    }
}
