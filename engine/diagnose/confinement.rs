//! Says which sizes, settings and values the failures are confined to.

use indexmap::IndexMap;

use crate::case::CaseRecord;
use crate::judge::{Trait, trends};
use crate::plan::{Data, Fill, Plan};

const TAIL: &str = " (the tail of a loop, or a partial tile)";

struct Traits<'a> {
    records: Vec<&'a CaseRecord>,
    failing: Vec<&'a CaseRecord>,
    found: Vec<Trait>,
}

/// `smallest` is one more failure, which shrinking found.
pub fn common(plan: &Plan, records: &[CaseRecord], failed: &[&CaseRecord], smallest: &CaseRecord) -> Vec<String> {
    // A case with no results cannot fail, so it tells nothing.
    let tells = |record: &&CaseRecord| record.elements > 0 && !record.case.is_example();
    let failing: Vec<&CaseRecord> = failed.iter().copied().chain([smallest]).filter(tells).collect();
    if failing.len() < 2 {
        return Vec::new();
    }
    let mut traits =
        Traits { records: records.iter().chain([smallest]).filter(tells).collect(), failing, found: Vec::new() };
    traits.of_settings(plan);
    traits.of_values();
    let has_failed =
        traits.records.iter().map(|record| traits.failing.iter().any(|other| std::ptr::eq(*other, *record)));
    let found = trends(&has_failed.collect::<Vec<_>>(), &traits.found);
    let mut lines =
        Vec::from_iter((!found.is_empty()).then(|| format!("every failing case has {}", found.join(", and "))));

    let mut fills: IndexMap<&str, (&Fill, usize)> = IndexMap::new();
    for fill in failed.iter().filter_map(|record| fill_of(record)) {
        fills.entry(fill.name).or_insert((fill, 0)).1 += 1;
    }
    // Only where the plain fills were tried at a failing size is it the values that matter.
    let is_plain = |fill: &Fill| plan.plain_fills().contains(&fill);
    let is_by_value =
        !fills.values().any(|(fill, _)| is_plain(fill)) && fill_of(smallest).is_some_and(|fill| !is_plain(fill));
    if let Some((fill, _)) = fills.values().rev().max_by_key(|(_, count)| *count).filter(|_| is_by_value) {
        lines.push(format!(
            "plain random data passes; it fails most on the fill `{}`, which has {}",
            fill.name, fill.about
        ));
    }
    lines
}

fn fill_of(record: &CaseRecord) -> Option<&'static Fill> {
    if let Data::Fill { fill, .. } = record.case.data { Some(fill) } else { None }
}

impl Traits<'_> {
    fn add(&mut self, description: String, holds: &dyn Fn(&CaseRecord) -> bool) {
        self.found.push(Trait { description, holds: self.records.iter().map(|record| holds(record)).collect() });
    }

    /// That `measure` lies on one side of where it does in the failing cases.
    fn add_thresholds(&mut self, measure: &dyn Fn(&CaseRecord) -> f64, above: &str, below: &str) {
        let measures = || self.failing.iter().map(|record| measure(record));
        let (least, greatest) =
            (measures().fold(f64::INFINITY, f64::min), measures().fold(f64::NEG_INFINITY, f64::max));
        self.add(format!("{above} ≥ {}", least as f32), &|record| measure(record) >= least);
        self.add(format!("{below} ≤ {}", greatest as f32), &|record| measure(record) <= greatest);
    }

    fn of_settings(&mut self, plan: &Plan) {
        for (at, axis) in plan.axes.iter().enumerate().filter(|(_, axis)| axis.varies()) {
            let (name, first) = (&axis.name, self.failing[0].case.settings[at]);
            self.add(format!("{name} = {}", axis.label(first)), &|record| record.case.settings[at] == first);
            if !axis.is_dim() {
                for &value in &axis.values {
                    self.add(format!("{name} other than {}", axis.label(value)), &|record| {
                        record.case.settings[at] != value
                    });
                }
                continue;
            }
            let size = |record: &CaseRecord| record.case.settings[at].size();
            self.add_thresholds(&|record| size(record) as f64, name, name);
            for step in (1..=10).map(|exponent| 1 << exponent).chain([3, 6, 12, 24, 48, 96]) {
                self.add(format!("{name} % {step} != 0{TAIL}"), &|record| size(record) % step != 0);
                self.add(format!("{name} % {step} == 0"), &|record| size(record) % step == 0);
            }
            for (other_at, other) in
                plan.axes.iter().enumerate().filter(|(other_at, other)| *other_at != at && other.is_dim())
            {
                self.add(format!("{name} != {}", other.name), &|record| {
                    size(record) != record.case.settings[other_at].size()
                });
                self.add(format!("{name} > {}", other.name), &|record| {
                    size(record) > record.case.settings[other_at].size()
                });
            }
        }
    }

    fn of_values(&mut self) {
        self.add_thresholds(&|record| record.extremes.1, "an input value", "all input values");
        self.add_thresholds(&|record| record.extremes.0, "all input values", "an input value");
    }
}
