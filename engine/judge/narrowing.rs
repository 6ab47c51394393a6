//! Measures for telling which narrower type a kernel has used.

use kernspec_oracles::dtype::Values;
use kernspec_oracles::eval::Real;
use kernspec_oracles::format::Format;

/// One way in which hardware or code narrows an operand.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    pub format: Format,
    pub verb: &'static str,
    to_whole: ToWhole,
}

type ToWhole = fn(f64) -> f64;

impl Rounding {
    /// To each format that is narrower than `promised`, widest first.
    pub fn below(promised: Format) -> impl Iterator<Item = Rounding> {
        let ways: [(&str, ToWhole); 3] =
            [("rounded", f64::round_ties_even), ("rounded", f64::round), ("truncated", f64::trunc)];
        let formats =
            Format::ALL.into_iter().filter(move |format| format.precision < promised.precision && !format.is_8_bit());
        formats.flat_map(move |format| ways.map(|(verb, to_whole)| Rounding { format, verb, to_whole }))
    }

    pub fn to(self, format: Format) -> Rounding {
        Rounding { format, ..self }
    }

    pub fn apply(&self, values: &Values) -> Values {
        let Values::Float(values) = values else { return values.clone() };
        let round = |&value: &f64| if value.is_finite() { self.format.round_with(value, self.to_whole) } else { value };
        Values::Float(values.iter().map(round).collect())
    }
}

fn finite_pairs<'a>(reference: &'a [Real], result: &'a [f64]) -> impl Iterator<Item = (Real, f64)> + Clone + 'a {
    reference
        .iter()
        .copied()
        .zip(result.iter().copied())
        .filter(|(x, result)| x.value.is_finite() && result.is_finite())
}

/// The Euclidean distance between the results and what storing `reference` in `format` would give.
pub fn distance(reference: &[Real], result: &[f64], format: Format) -> f64 {
    finite_pairs(reference, result).map(|(x, result)| (result - format.round(x.value)).powi(2)).sum::<f64>().sqrt()
}

/// Whether nearly all of the error is one factor on every result. Roundings scatter, so they do not look like that.
pub fn is_scaled(reference: &[Real], result: &[f64]) -> bool {
    const LEAST_RESULTS: usize = 16;
    let ratios: Vec<f64> = finite_pairs(reference, result)
        .filter(|(x, _)| x.value.abs() > 1024.0 * x.typical)
        .map(|(x, result)| result / x.value - 1.0)
        .collect();
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    let scatter = (ratios.iter().map(|ratio| (ratio - mean).powi(2)).sum::<f64>() / ratios.len() as f64).sqrt();
    ratios.len() >= LEAST_RESULTS && scatter < 0.1 * mean.abs()
}

/// How many leading bits of the results are right, taken together.
pub fn bits_carried(reference: &[Real], result: &[f64]) -> f64 {
    let size = finite_pairs(reference, result).map(|(x, _)| x.value * x.value).sum::<f64>().sqrt();
    // Rounding to p bits has a relative RMS error of about 2^-p / 2.4.
    (size / distance(reference, result, Format::F64) / 2.4).log2().round().max(0.0)
}

/// The narrowest format below `stored` that holds every result, where that cannot be chance.
pub fn narrowest_holding(reference: &[Real], result: &[f64], stored: Format) -> Option<Format> {
    [Format::BF16, Format::F16, Format::F32].into_iter().find(|format| {
        let telling = finite_pairs(reference, result)
            .filter(|(x, result)| *result != 0.0 && !format.holds(stored.round(x.value)))
            .count();
        let spare_bits = (stored.precision - format.precision).max(0) as usize;
        telling * spare_bits >= 12 && result.iter().all(|&result| format.holds(result))
    })
}

/// Whether the results are the reference cut off towards zero, far more often than rounding would have it.
pub fn truncates(reference: &[Real], result: &[f64], format: Format) -> bool {
    let cut = |x: Real| format.round_with(x.value, f64::trunc);
    let is_settled = |x: &Real| x.typical < format.ulp(x.value) / 16.0;
    let share_cut = |rounds_up: bool| {
        let pairs = finite_pairs(reference, result)
            .filter(|(x, _)| is_settled(x) && (format.round(x.value) != cut(*x)) == rounds_up);
        (pairs.clone().filter(|(x, result)| *result == cut(*x)).count(), pairs.count())
    };
    let [(cut_of_up, up), (cut_of_down, down)] = [true, false].map(share_cut);
    up >= 4 && 10 * cut_of_up >= 9 * up && 10 * cut_of_down >= 8 * down
}
