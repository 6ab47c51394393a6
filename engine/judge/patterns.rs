//! Names the pattern in one case's wrong elements.

use kernspec_oracles::dtype::{Dtype, Scalar, Values};
use kernspec_oracles::strided::coordinates;

use super::show;

type Measure = fn(f64) -> f64;

/// One output of one failing case.
pub struct Evidence<'a> {
    pub shape: &'a [usize],
    pub reference: Vec<f64>,
    pub result: Vec<f64>,
    /// In ascending order.
    pub wrong: &'a [usize],
    /// How closely two results must agree to count as the same, relative to their size.
    pub closeness: f64,
    /// The inputs that have the output's shape.
    pub inputs: Vec<(&'a str, Dtype, &'a Values)>,
    /// The case's dims and params.
    pub scalars: Vec<(&'a str, f64)>,
}

/// What the wrong values are, and for which inputs they come. Empty if no pattern fits.
pub fn patterns(evidence: &Evidence) -> Vec<String> {
    let values = [
        Evidence::constant,
        Evidence::factor,
        Evidence::offset,
        Evidence::transposed,
        Evidence::shifted,
        Evidence::reordered,
    ];
    values.iter().find_map(|pattern| pattern(evidence)).into_iter().chain(evidence.by_input()).collect()
}

/// Where the elements at `indices` lie, if that is simple to say: "only the last 3 columns (67 % 64)".
pub fn whereabouts(shape: &[usize], indices: &[usize]) -> Option<String> {
    let total: usize = shape.iter().product();
    if indices.len() == total {
        return None;
    }
    let places = Vec::from_iter(indices.iter().map(|&index| coordinates(shape, index)));
    let along = |axis: usize| {
        let noun = match shape.len() - axis {
            _ if shape.len() == 1 => "element".into(),
            1 => "column".into(),
            2 => "row".into(),
            _ => format!("axis-{axis} slice"),
        };
        span(places.iter().map(|place| place[axis]).collect(), shape[axis], &noun)
    };
    let parts: Vec<String> = (0..shape.len()).filter_map(along).collect();
    let flat = || span(indices.to_vec(), total, "element").filter(|_| indices.len() > 1);
    (if parts.is_empty() { flat() } else { Some(parts.join(" of ")) }).map(|place| format!("only {place}"))
}

fn span(mut places: Vec<usize>, length: usize, noun: &str) -> Option<String> {
    places.sort_unstable();
    places.dedup();
    let (&first, &last, count) = (places.first()?, places.last()?, places.len());
    let is_unbroken = last - first + 1 == count;
    let tile = (1..usize::BITS)
        .map(|exponent| 1usize << exponent)
        .take_while(|&tile| tile < length)
        .filter(|tile| length % tile == count)
        .last();
    let wide = (length - first + 1).next_power_of_two();
    let step = (2..=64).rev().find(|step| places.iter().all(|place| place % step == first % step));
    Some(match (count, tile, step) {
        _ if count == length => return None,
        (1, ..) if first == 0 => format!("the first {noun}"),
        (1, ..) if last == length - 1 => format!("the last {noun}"),
        (1, ..) => format!("{noun} {first}"),
        (_, Some(tile), _) if is_unbroken && last == length - 1 => {
            format!("the last {count} {noun}s, the tail after whole steps of up to {tile} ({length} % {tile})")
        }
        _ if is_unbroken && last == length - 1 => format!("the {noun}s from {first} on"),
        _ if is_unbroken => format!("{noun}s {first} to {last}"),
        (3.., _, Some(step)) => format!("{noun}s whose index % {step} is {}", first % step),
        // Some results in a tail are right by chance.
        (4.., ..) if length > 4 * wide && first >= length - length % wide && 3 * count >= length % wide => {
            format!("{noun}s in the tail after whole steps of up to {wide} ({length} % {wide})")
        }
        _ => return None,
    })
}

impl Evidence<'_> {
    fn is_near(&self, a: f64, b: f64) -> bool {
        (a - b).abs() <= self.closeness * a.abs().max(b.abs())
    }

    /// The value that `measure` gives on nearly all the wrong elements, where their references differ.
    fn shared(&self, measure: impl Fn(f64, f64) -> f64) -> Option<f64> {
        let mut measures: Vec<f64> =
            self.wrong.iter().map(|&index| measure(self.result[index], self.reference[index])).collect();
        measures.sort_by(f64::total_cmp);
        let median = *measures.get(measures.len() / 2)?;
        let agreeing = measures.iter().filter(|&&value| self.is_near(value, median)).count();
        let is_telling = self.wrong.iter().any(|&index| self.reference[index] != self.reference[self.wrong[0]]);
        (is_telling && agreeing >= 3 && 10 * agreeing >= 9 * measures.len()).then_some(median)
    }

    /// Relates a number to the case's dims and params, but for the small whole ones, which would fit by chance.
    fn in_terms(&self, number: f64) -> String {
        let forms = self.scalars.iter().filter(|(_, value)| value.abs() > 3.0 || value.fract() != 0.0).flat_map(
            |&(name, value)| {
                let corrected = value / (value - 1.0);
                [
                    (value, name.to_string()),
                    (1.0 / value, format!("1 / {name}")),
                    (value.sqrt(), format!("sqrt({name})")),
                ]
                .into_iter()
                .chain([(1.0 / value.sqrt(), format!("1 / sqrt({name})"))])
                .chain([
                    (corrected, format!("{name} / ({name} - 1)")),
                    (1.0 / corrected, format!("({name} - 1) / {name}")),
                ])
            },
        );
        let found = forms.into_iter().find(|(value, _)| value.is_finite() && self.is_near(*value, number));
        found.map_or(format!("{}", number as f32), |(_, form)| format!("{}, which is {form}", number as f32))
    }

    fn constant(&self) -> Option<String> {
        let first = self.result[*self.wrong.first()?];
        let is_constant =
            self.shared(|result, _| result).is_some() && self.wrong.iter().all(|&index| self.result[index] == first);
        is_constant.then(|| format!("every wrong result is {}", first as f32))
    }

    fn factor(&self) -> Option<String> {
        // Any small error is a factor near 1, so it is the distance from 1 that must agree.
        let roughly = Evidence {
            closeness: 0.05,
            inputs: Vec::new(),
            scalars: Vec::new(),
            reference: self.reference.clone(),
            result: self.result.clone(),
            ..*self
        };
        roughly.shared(|result, reference| result / reference - 1.0)?;
        match self.shared(|result, reference| result / reference)? {
            factor if self.is_near(factor, -1.0) => Some("the sign is flipped".into()),
            factor => Some(format!("the results are off by a constant factor of {}", self.in_terms(factor))),
        }
    }

    fn offset(&self) -> Option<String> {
        self.shared(|result, reference| result - reference)
            .map(|offset| format!("the results are off by a constant {}", self.in_terms(offset)))
    }

    /// Whether nearly every wrong element holds what belongs at `source(index)`.
    fn comes_from(&self, source: impl Fn(usize) -> Option<usize>) -> bool {
        let holds = |&&index: &&usize| {
            source(index)
                .and_then(|at| self.reference.get(at))
                .is_some_and(|&value| self.is_near(value, self.result[index]))
        };
        let moved = self.wrong.iter().filter(holds).count();
        moved >= 2 && 4 * moved >= 3 * self.wrong.len()
    }

    fn transposed(&self) -> Option<String> {
        let &[.., rows, columns] = self.shape else { return None };
        let swapped = |rows: usize, columns: usize| {
            move |index: usize| {
                Some(index - index % (rows * columns) + index % rows * columns + index % (rows * columns) / rows)
            }
        };
        (self.comes_from(swapped(rows, columns)) || self.comes_from(swapped(columns, rows)))
            .then(|| "the result is transposed".into())
    }

    fn shifted(&self) -> Option<String> {
        let row = self.shape.last().copied().unwrap_or(1) as isize;
        let shift = [1, -1, 2, -2, row, -row]
            .into_iter()
            .find(|&shift| self.comes_from(|index| index.checked_add_signed(-shift)))?;
        Some(format!(
            "the right values are there, but {} {}",
            shift.abs(),
            if shift > 0 { "further on" } else { "too early" }
        ))
    }

    fn reordered(&self) -> Option<String> {
        let sorted = |values: &[f64]| {
            let mut values: Vec<f64> = self.wrong.iter().map(|&index| values[index]).collect();
            values.sort_by(f64::total_cmp);
            values
        };
        let is_displaced = self.wrong.iter().all(|&index| !self.is_near(self.result[index], self.reference[index]));
        let is_same = sorted(&self.result).into_iter().zip(sorted(&self.reference)).all(|(a, b)| self.is_near(a, b));
        (self.wrong.len() >= 2 && is_displaced && is_same).then(|| "the right values are there, in other places".into())
    }

    /// A condition on one input that tells the wrong elements from the right ones.
    fn by_input(&self) -> Option<String> {
        let verb = if self.wrong.iter().all(|&index| self.result[index].is_nan()) { "NaN" } else { "wrong" };
        self.inputs.iter().find_map(|&(name, dtype, values)| {
            let split = |is_wrong: bool| {
                let indices =
                    (0..values.len()).filter(move |index| self.wrong.binary_search(index).is_ok() == is_wrong);
                indices.map(|index| values.get(index).to_f64()).collect::<Vec<f64>>()
            };
            let (bad, good) = (split(true), split(false));
            let shown = |value: f64| {
                show(if dtype.is_float() { Scalar::Float(value) } else { Scalar::Int(value as i64) }, dtype)
            };
            let least = |values: &[f64], measure: Measure| {
                values.iter().map(|&value| measure(value)).fold(f64::INFINITY, f64::min)
            };
            if bad.len() < 2 || good.len() < 8 {
                return None;
            }
            if bad.iter().all(|value| value.total_cmp(&bad[0]).is_eq()) {
                return Some(format!("results are {verb} only where {name} is {}", shown(bad[0])));
            }
            let sides: [(Measure, String, f64); 4] = [
                (|value| value, format!("{name} ≥"), 1.0),
                (|value| -value, format!("{name} ≤"), -1.0),
                (f64::abs, format!("abs({name}) ≥"), 1.0),
                (|value| -value.abs(), format!("abs({name}) ≤"), -1.0),
            ];
            let (measure, condition, sign) = sides
                .into_iter()
                .find(|(measure, ..)| good.iter().all(|&value| measure(value) < least(&bad, *measure)))?;
            Some(format!("results are {verb} just where {condition} {}", shown(sign * least(&bad, measure))))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(shape: &[usize], spoil: impl Fn(usize, &[f64]) -> f64) -> Vec<String> {
        let reference: Vec<f64> =
            (0..shape.iter().product::<usize>()).map(|index| (index * index + 3) as f64).collect();
        let result: Vec<f64> = (0..reference.len()).map(|index| spoil(index, &reference)).collect();
        let wrong: Vec<usize> = (0..result.len()).filter(|&index| result[index] != reference[index]).collect();
        let x = Values::Float((0..result.len()).map(|index| (index * 7 % 12) as f64).collect());
        let (inputs, scalars) = (vec![("x", Dtype::F32, &x)], vec![("cols", 4.0)]);
        patterns(&Evidence { shape, reference, result, wrong: &wrong, closeness: 1e-4, inputs, scalars })
    }

    #[test]
    fn values_are_recognised() {
        assert_eq!(
            named(&[3, 4], |at, right| right[at] * 4.0),
            ["the results are off by a constant factor of 4, which is cols"]
        );
        assert_eq!(named(&[3, 4], |at, right| -right[at]), ["the sign is flipped"]);
        assert_eq!(named(&[3, 4], |at, right| right[at] + 0.375), ["the results are off by a constant 0.375"]);
        assert_eq!(named(&[3, 4], |at, right| right[at % 3 * 4 + at / 3]), ["the result is transposed"]);
        assert_eq!(named(&[12], |at, right| right[at.max(1) - 1]), ["the right values are there, but 1 further on"]);
        assert_eq!(named(&[12], |at, right| right[11 - at]), ["the right values are there, in other places"]);
        assert_eq!(named(&[12], |_, _| 0.0), ["every wrong result is 0"]);
        assert_eq!(
            named(&[12], |at, right| if at * 7 % 12 > 8 { f64::NAN } else { right[at] }),
            ["results are NaN just where x ≥ 9.0"]
        );
        assert!(named(&[12], |at, right| right[at].sin()).is_empty());
    }

    #[test]
    fn places_are_recognised() {
        let tail = whereabouts(&[67], &[64, 65, 66]).unwrap();
        assert_eq!(tail, "only the last 3 elements, the tail after whole steps of up to 64 (67 % 64)");
        assert_eq!(whereabouts(&[3, 4], &[4, 5, 6, 7]).unwrap(), "only row 1");
        assert_eq!(whereabouts(&[3, 4], &[3, 7, 11]).unwrap(), "only the last column");
        assert_eq!(whereabouts(&[16], &[3, 7, 15]).unwrap(), "only elements whose index % 4 is 3");
        assert_eq!(whereabouts(&[16], &[0, 1, 5]), None);
    }
}
