//! Tests whether narrower arithmetic explains a kernel's errors, and names the type.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::eval::{Elements, Model, Real};
use kernspec_oracles::format::Format;
use kernspec_oracles::graph::op::Op;

use crate::case::{CaseRecord, CaseResult, CaseRunner};
use crate::judge::{self, AcceptanceRule, Defect, Rounding, oracle};
use crate::plan::{Case, Data};
use crate::spec::Rule;

/// Costs of a case, in the oracle's steps.
const CHEAP: usize = 1 << 18;
const AFFORDABLE: usize = 1 << 26;
const SAMPLES: usize = 24;
const FEWEST_BITS: f64 = 5.0;

/// One float output of a failing case.
struct Witness<'a> {
    case_result: &'a CaseResult<'a>,
    output: usize,
    reference: &'a [Real],
    result: &'a [f64],
    stored: Format,
    model: Model,
}

/// Lines that name the narrower arithmetic. Empty if none explains the errors.
pub fn diagnose(runner: &mut CaseRunner, failed: &[&CaseRecord]) -> Result<Vec<String>> {
    let plan = runner.plan;
    let is_plain = |case: &Case| matches!(case.data, Data::Fill { fill, .. } if plan.plain_fills().contains(&fill));
    let is_cheap = |case: &Case| plan.cost(&case.settings).is_ok_and(|cost| cost <= CHEAP);
    // The last of equally fit cases wins, and later cases have longer sums.
    let fitness = |record: &&&CaseRecord| {
        (is_plain(&record.case), record.is_random, record.elements.min(32), is_cheap(&record.case))
    };
    let Some(best) = failed.iter().max_by_key(fitness) else { return Ok(Vec::new()) };
    let case_result = runner.run(&best.case)?;
    let Some(witness) = Witness::of(&case_result) else { return Ok(Vec::new()) };

    if judge::truncates(witness.reference, witness.result, witness.stored) {
        return Ok(vec![format!(
            "the store to {} truncates towards zero, where it should round to nearest",
            witness.stored.name
        )]);
    }
    let promised = witness.model.compute.precision.min(witness.stored.precision);
    let bits = judge::bits_carried(witness.reference, witness.result);
    let carried = if bits < f64::from(promised) {
        format!("results carry about {bits} bits, not {promised}")
    } else {
        "results lose precision".into()
    };
    let intended = |setting: String| format!("if that is intended, set  {setting}  under [tolerance]");

    if let Some((mut rounding, operands)) = witness.matching_operands(plan.cost(&best.case.settings)?) {
        let mut names = display(rounding.format).to_string();
        if rounding.format == Format::TF32 {
            match tell_tf32_from_f16(runner, &best.case, rounding, (witness.output, &operands))? {
                Some(format) => (rounding.format, names) = (format, display(format).into()),
                None => names += " or f16",
            }
        }
        let inputs: Vec<String> =
            operands.iter().map(|&input| format!("`{}`", case_result.instance.inputs[input].name)).collect();
        let advice = match witness.has(|op, _| *op == Op::Contract) {
            true => intended(format!("matmul = \"{}\"", rounding.format.name)),
            false => format!(
                "if that is intended, write may_round(…, \"{}\") around them in the formula",
                rounding.format.name
            ),
        };
        return Ok(vec![
            format!("{carried}, and match operands {} to {names} ({})", rounding.verb, inputs.join(", ")),
            advice,
        ]);
    }

    // Narrower arithmetic would show on plain data too.
    if !is_plain(&best.case) {
        return Ok(Vec::new());
    }
    let has_sum = witness.has(|_, terms| terms > 4);
    let held_in = judge::narrowest_holding(witness.reference, witness.result, witness.stored);
    if held_in.is_none() && judge::is_scaled(witness.reference, witness.result) {
        return Ok(Vec::new());
    }
    let mut samples = Vec::new();
    let mut budget = AFFORDABLE;
    let balanced = failed.iter().filter(|record| is_balanced(&record.case)).take(SAMPLES / 4);
    for record in balanced.chain(failed.iter().step_by(failed.len().div_ceil(SAMPLES))) {
        if let Some(left) = budget.checked_sub(plan.cost(&record.case.settings)?) {
            budget = left;
            samples.push(runner.run(&record.case)?);
        }
    }
    // Where sums cancel, the bounds of a narrow type would also excuse results that are simply wrong.
    let could_carry = |format: Format| (FEWEST_BITS..=f64::from(format.precision + 4)).contains(&bits);
    let narrower = [Format::F32, Format::F16, Format::BF16]
        .into_iter()
        .filter(|format| format.precision < witness.model.compute.precision);
    for format in narrower.filter(|format| held_in.map_or(could_carry(*format), |held_in| held_in == *format)) {
        let model = Model { compute: format, ..witness.model };
        if !samples.iter().filter_map(Witness::of).all(|sample| sample.fits(model, held_in.is_some())) {
            continue;
        }
        let name = format.name;
        let cause = match (held_in.is_some(), has_sum) {
            (true, _) if judge::distance(witness.reference, witness.result, format) < 0.25 * witness.error() => {
                format!("they were rounded to {name} at the end")
            }
            (true, true) => format!("every one is a value of {name}: the accumulator is {name}"),
            (true, false) => format!("every one is a value of {name}: they were computed in {name}"),
            (false, true) => format!("the errors would fit an accumulator, or other steps, in {name}"),
            (false, false) => format!("the errors would fit an approximation, or steps in {name}"),
        };
        return Ok(vec![format!("{carried}; {cause}"), intended(format!("compute = \"{name}\""))]);
    }
    Ok(Vec::new())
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
        let (Defect::Wrong { output } | Defect::Imprecise { output }) = *case_result.defect.as_ref()? else {
            return None;
        };
        Witness::at(case_result, output)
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
        let (graph, root) = (&self.case_result.instance.scope.graph, self.case_result.instance.references[self.output]);
        graph.needed(&[root]).into_iter().any(|id| test(&graph[id].op, graph[id].facts.terms))
    }

    fn error(&self) -> f64 {
        judge::distance(self.reference, self.result, self.stored)
    }

    fn evaluate(&self, tensors: &[&Values], model: Model) -> Option<Elements> {
        let instance = &self.case_result.instance;
        oracle(instance, tensors, model).evaluate(&[instance.references[self.output]]).ok()?.pop()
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

    /// Whether arithmetic as narrow as the `model`'s could give these errors. `is_proven` where the results show the type.
    fn fits(&self, model: Model, is_proven: bool) -> bool {
        let (judged, instance) = (&self.case_result.outputs[self.output], &self.case_result.instance);
        // The bounds of a narrow type are so wide that they would also excuse a lost term.
        if !is_proven
            && is_balanced(&instance.case)
            && judge::bits_carried(self.reference, self.result) < f64::from(model.compute.precision - 4)
        {
            return false;
        }
        let (rule, tensors) =
            (AcceptanceRule { model, tolerance: Rule::default(), ..judged.rule }, self.case_result.judged().tensors());
        let assess = |reference: Elements| judge::assess(&rule, &reference, &judged.result);
        self.evaluate(&tensors, model).map(assess).is_some_and(|assessment| {
            let carefully =
                || oracle(instance, &tensors, model).evaluate_carefully(instance.references[self.output]).map(assess);
            let is_suspect = !is_proven && self.case_result.inputs.is_random && assessment.errors.is_atypical();
            assessment.wrong.is_empty()
                && !(is_suspect && carefully().is_ok_and(|careful| careful.errors.is_atypical()))
        })
    }
}

/// Whether its sums stay so small that even a narrow type adds them up exactly.
fn is_balanced(case: &Case) -> bool {
    matches!(case.data, Data::Fill { fill, .. } if matches!(fill.name, "cancelling" | "sparse"))
}
