//! Fills: patterns of input values. Each exposes faults that plain random numbers hide.

mod edges;
mod exact;
mod extremes;
mod midpoints;
mod random;
mod request;
mod special;

use kernspec_oracles::bulk::{choose, generate};
use kernspec_oracles::dtype::Values;
use kernspec_oracles::error::Result;
use kernspec_oracles::format::Format;
use kernspec_oracles::vectorised;

pub use extremes::wide_integer;
pub use request::{FillRequest, Range};

use super::survey::Survey;
use crate::spec::{Input, Spec};

/// Writes the values of consecutive elements, starting at a row-major index. The caller rounds and clamps them.
type Pattern<'a> = Box<dyn Fn(usize, &mut [f64]) + Sync + 'a>;

fn each<'a>(value_at: impl Fn(usize) -> f64 + Sync + 'a) -> Pattern<'a> {
    Box::new(move |first, values| {
        kernspec_oracles::vectorised!(for (at, value) in values.iter_mut().enumerate() {
            *value = value_at(first + at);
        })
    })
}

#[derive(Debug)]
pub struct Fill {
    pub name: &'static str,
    /// A hint that is shown when only this fill fails.
    pub about: &'static str,
    pattern: for<'a> fn(&'a FillRequest) -> Pattern<'a>,
    /// Whether the elements are independent and continuous, which makes rounding errors independent too.
    pub is_random: bool,
    /// Whether the fill is also run at the largest size of each long dim.
    pub runs_at_max_size: bool,
    /// Whether the pattern applies to integers. Otherwise they are drawn uniformly from their range.
    shapes_integers: bool,
    /// Whether the values have few significant bits, which clamping to the range must preserve.
    pub(super) is_exact: bool,
    /// A multiplier on the number of cases that the fill gets.
    pub weight: usize,
    /// For a fill that is aimed at something in the formula: its patterns, which every trial gets at every depth.
    pub(super) aim: Option<fn(&Survey) -> Patterns>,
    pub(super) fitting: Fitting,
}

/// The patterns of an aimed fill, which are its first draws. There are none if it has nothing to aim at.
#[derive(Clone, Copy)]
pub(super) struct Patterns {
    pub count: usize,
    /// How many of them, from the first, need long rows.
    pub long: usize,
}

impl Patterns {
    fn all_long(count: usize) -> Patterns {
        Patterns { count, long: count }
    }
}

/// What backs off until the formula's results fit their dtypes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fitting {
    Nothing,
    Floats,
    Integers,
}

impl PartialEq for Fill {
    fn eq(&self, other: &Fill) -> bool {
        self.name == other.name
    }
}

/// The fills, simplest first, which is the order in which shrinking tries them.
static ALL: [Fill; 24] = [
    Fill::new("normal", random::normal, "normal values").random(),
    Fill::new("uniform", random::uniform, "uniform values").random(),
    Fill::new("integers", exact::integers, "small whole numbers").exact().for_integers().at_max_size(),
    Fill::new("cancelling", exact::cancelling, "±1 that cancel").exact().for_integers().at_max_size(),
    Fill::new("sparse", exact::sparse, "mostly zeros").exact().for_integers().at_max_size(),
    Fill::new("positive", random::positive, "all values above zero").random().at_max_size(),
    Fill::new("negative", random::negative, "all values below zero: does a maximum start from 0?").random(),
    Fill::new("large", random::large, "large values: does a step overflow?"),
    Fill::new("small", random::small, "tiny values: is an epsilon misplaced?"),
    Fill::new("large-mean", random::large_mean, "a large mean and a small spread: do terms cancel?").random(),
    Fill::new("ladder", random::ladder, "many magnitudes").for_integers(),
    Fill::new("ties", edges::ties, "equal values: is a tie broken the right way?").for_integers(),
    Fill::new("halves", edges::halves, "exact halves: do they round to even?").exact(),
    Fill::new("constant", edges::constant, "one value repeated").for_integers(),
    Fill::new("zeros", edges::zeros, "zeros").for_integers(),
    Fill::new("ends", edges::ends, "the ends of the range").for_integers().at_max_size(),
    Fill::new("ramp", edges::ramp, "sorted values").for_integers(),
    Fill::new("spike", edges::spike, "one value that dwarfs the rest"),
    Fill::new("thresholds", edges::thresholds, "the formula's own numbers: is it < or <=?").for_integers(),
    Fill::new("extremes", extremes::extremes, "sums far from zero: does a maximum start too high, or a sum overflow?")
        .for_integers()
        .aimed(extremes::extremes_patterns)
        .fitting(Fitting::Floats),
    Fill::new("exponents", extremes::exponents, "arguments at which exp overflows or underflows")
        .aimed(extremes::exponents_patterns),
    Fill::new("midpoints", midpoints::midpoints, "values at and beside the steps of a rounding")
        .exact()
        .aimed(midpoints::patterns),
    Fill::new("subnormals", extremes::subnormals, "subnormal values").aimed(extremes::subnormals_patterns).weighing(0),
    Fill::new("limits", random::normal, "integers near the limits of their dtype: does a step overflow?")
        .aimed(extremes::limits_patterns)
        .fitting(Fitting::Integers),
];
/// Gives each input a different fill from [`ALL`].
static MIXED: Fill = Fill::new("mixed", random::normal, "another fill in each input").weighing(2);
static SPECIAL: Fill = Fill::new("special", special::special, "special values").aimed(special::patterns).weighing(6);

fn named() -> impl Iterator<Item = (&'static str, &'static Fill)> {
    ALL.iter().chain([&MIXED, &SPECIAL]).map(|fill| (fill.name, fill))
}

/// The fills that a spec's `fills` can list.
pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|fill| fill.name)
}

fn is_allowed(fill: &Fill, input: &Input) -> bool {
    match &input.fills {
        _ if *fill == SPECIAL => input.allow != Default::default(),
        Some(names) => names.iter().any(|name| name.text == fill.name),
        None => true,
    }
}

/// Whether the spec lets an integer input take the `limits` fill.
pub(super) fn takes_limits(input: &Input) -> bool {
    input.range.is_none() && ALL.iter().any(|fill| fill.fitting == Fitting::Integers && is_allowed(fill, input))
}

/// The fills that some input of the spec can take.
pub fn for_spec(spec: &Spec) -> Result<Vec<&'static Fill>> {
    for name in spec.inputs.values().flat_map(|input| input.fills.iter().flatten()) {
        name.choose("fill", names().map(|name| (name, ())))?;
    }
    let is_useful = |fill: &&Fill| {
        spec.inputs.values().any(|input| is_allowed(fill, input)) && (**fill != MIXED || spec.inputs.len() > 1)
    };
    let fills: Vec<_> = named().map(|(_, fill)| fill).filter(is_useful).collect();
    Ok(if fills.is_empty() { vec![&ALL[0]] } else { fills })
}

impl Fill {
    const fn new(name: &'static str, pattern: for<'a> fn(&'a FillRequest) -> Pattern<'a>, about: &'static str) -> Fill {
        Fill {
            name,
            about,
            pattern,
            is_random: false,
            runs_at_max_size: false,
            shapes_integers: false,
            is_exact: false,
            weight: 1,
            aim: None,
            fitting: Fitting::Nothing,
        }
    }

    const fn random(self) -> Fill {
        Fill { is_random: true, ..self }
    }

    const fn weighing(self, weight: usize) -> Fill {
        Fill { weight, ..self }
    }

    const fn aimed(self, aim: fn(&Survey) -> Patterns) -> Fill {
        Fill { aim: Some(aim), ..self }
    }

    const fn fitting(self, fitting: Fitting) -> Fill {
        Fill { fitting, ..self }
    }

    const fn exact(self) -> Fill {
        Fill { is_exact: true, ..self }
    }

    const fn at_max_size(self) -> Fill {
        Fill { runs_at_max_size: true, ..self }
    }

    const fn for_integers(self) -> Fill {
        Fill { shapes_integers: true, ..self }
    }

    pub(super) fn is_special(&self) -> bool {
        *self == SPECIAL
    }

    /// Whether its values can be all alike, or all NaN, so that a case with it says little about its size.
    pub(super) fn hides_misplacement(&self) -> bool {
        self.is_special() || self.name == "zeros"
    }

    /// The fill that `input` actually gets in a case with this fill.
    pub(super) fn within(&'static self, input: &Input, request: &FillRequest) -> &'static Fill {
        if is_allowed(self, input) && *self != MIXED {
            return self;
        }
        // An aimed fill works on all the inputs together, so it stands in only where the spec lists it.
        let stands_in = |fill: &&Fill| is_allowed(fill, input) && (fill.aim.is_none() || input.fills.is_some());
        let allowed: Vec<&Fill> = ALL.iter().filter(stands_in).collect();
        // Ordinary values in one input let another input's pattern show.
        let is_plain = self.aim.is_some() || *self == MIXED && request.key.below(u64::MAX - 1, 3) == 0;
        if is_plain { allowed[0] } else { request.key.pick(u64::MAX, &allowed) }
    }

    /// Whether its values need no trial evaluation, and say much in the few elements that a slice has.
    pub(super) fn suits_slices(&self) -> bool {
        self.aim.is_none() && (self.is_random || self.is_exact)
    }

    /// `count` elements, from the row-major index `first` on.
    pub(super) fn part(&self, request: &FillRequest, first: usize, count: usize) -> Values {
        if !request.dtype.is_float() && !self.shapes_integers {
            let fill = |at: std::ops::Range<usize>, ints: &mut [i64]| {
                ints.iter_mut().zip(at).for_each(|(int, index)| *int = request.any_int(first + index))
            };
            return Values::Int(generate(count, &fill));
        }
        let pattern = (self.pattern)(request);
        let Some(format) = request.dtype.format() else {
            let values = generate(count, &|at, values| pattern(first + at.start, values));
            return Values::Int(values.into_iter().map(|value| request.range.nearest_int(value)).collect());
        };
        let ends = if self.is_exact { request.range.roundest_ends() } else { (request.range.low, request.range.high) };
        let keeps_special = *self == SPECIAL;
        Values::Float(generate(count, &|at, values| {
            pattern(first + at.start, values);
            match format == Format::F32 {
                true => vectorised!(fit(values, *request, Format::F32, ends, keeps_special)),
                false => vectorised!(fit(values, *request, format, ends, keeps_special)),
            }
        }))
    }
}

/// Rounds each value to `format`, and replaces one that is out of range with `low` or `high`.
#[inline(always)]
fn fit(values: &mut [f64], request: FillRequest, format: Format, (low, high): (f64, f64), keeps_special: bool) {
    for value in values {
        let ordinary = request.allow.ordinary(format.round(*value), format);
        let within = choose(ordinary < request.range.low, low, choose(ordinary > request.range.high, high, ordinary));
        *value = choose(keeps_special & !value.is_finite(), *value, within);
    }
}

#[cfg(test)]
mod tests {
    use kernspec_oracles::dtype::{Dtype, Scalar};
    use kernspec_oracles::random::Key;

    use super::*;
    use crate::plan::survey::SurveyedInput;

    fn values(fill: &Fill, draw: usize, shape: &[usize], dtype: Dtype, range: Range) -> Vec<f64> {
        let (key, allow) = (Key(draw as u64), Default::default());
        let input = SurveyedInput {
            count: shape.iter().product(),
            format: dtype.format(),
            range,
            allow,
            has_default_subnormals: false,
            may_widen: false,
            is_addend: false,
        };
        let survey = Survey { inputs: vec![input], constants: vec![0.0, 6.0], ..Survey::default() };
        let request = FillRequest {
            key,
            shared: key.with(1),
            draw,
            shape,
            dtype,
            range,
            allow,
            survey: &survey,
            position: 0,
            ceiling: f64::INFINITY,
            is_largest: true,
            is_sliced: draw % 2 == 1,
        };
        let values = fill.part(&request, 0, request.count());
        let (half, mut joined) = (values.len() / 2, fill.part(&request, 0, values.len() / 2));
        joined.append(fill.part(&request, half, values.len() - half));
        assert!(joined == values, "an element depends only on its index");
        (0..values.len()).map(|index| values.get(index).to_f64()).collect()
    }

    #[test]
    fn every_fill_stays_in_its_range_and_gives_no_special_value_unasked() {
        for (low, high) in [(-1e4, 1e4), (0.5, 2.0), (0.0, 1.0), (-300.0, -200.0), (7.0, 7.0)] {
            for dtype in [Dtype::F32, Dtype::F16, Dtype::Bf16, Dtype::F8e5m2, Dtype::I32] {
                let range = Range::new(Scalar::Float(low), Scalar::Float(high), dtype).unwrap();
                for ((name, fill), draw) in named().flat_map(|fill| (0..24).map(move |draw| (fill, draw))) {
                    for shape in [&[][..], &[0, 3], &[1], &[3, 50]] {
                        for value in values(fill, draw, shape, dtype, range) {
                            let is_ordinary = dtype.format().is_none_or(|format| {
                                format.holds(value) && (value.to_bits() == 0 || value.abs() >= format.min_normal())
                            });
                            assert!((low..=high).contains(&value) && is_ordinary, "{name}.{draw} {dtype}: {value}");
                        }
                    }
                }
            }
        }
    }

    #[test]
    fn cancelling_values_sum_to_nothing_along_each_axis() {
        let values = values(&ALL[3], 0, &[6, 1000], Dtype::F32, Range::default_for(Dtype::F32, false));
        assert!(values.iter().all(|value| value.abs() == 1.0));
        assert!(values.chunks(1000).all(|row| row.iter().sum::<f64>() == 0.0));
        assert_eq!(values.iter().step_by(1000).sum::<f64>(), 0.0);
    }
}
