//! Finds the sizes at which a comparison in a launcher's host code flips, such as `4 * (cols + 32) > 48 * 1024`.
//!
//! The device reports the difference of each comparison's operands. Between two sizes where that has other signs, the
//! search interpolates, which finds a linear threshold at once, and takes turns with bisection for any other.

use std::collections::{BTreeMap, BTreeSet};

use kernspec_oracles::error::Result;

use super::CaseRunner;
use crate::launch::Stop;
use crate::plan::{Case, Depth, SizeLine};

/// The differences at each size that was launched, by the comparison's place.
type Probes = BTreeMap<usize, BTreeMap<u64, f64>>;

/// A comparison, and whether it is taken as `>` or as `>=`. The two flip at different sizes where the operands stay equal.
type Flip = (u64, bool);

struct Search<'r, 'a> {
    runner: &'r mut CaseRunner<'a>,
    launches_left: usize,
    cost_left: usize,
    found: Vec<Case>,
}

impl CaseRunner<'_> {
    /// For the trial to judge: any case that faulted on the way, and for each dim the cases on both sides of its
    /// thresholds, from small to large, and then its largest.
    pub fn cases_at_thresholds(&mut self, depth: Depth) -> Result<Vec<Case>> {
        let (launches_left, cost_left) = match depth {
            _ if !self.plan.kernel.has_launcher() || self.plan.spec.only_examples.is_some() => return Ok(Vec::new()),
            Depth::Quick => (64, 1 << 22),
            Depth::Standard => (512, 1 << 26),
            Depth::Deep => (4096, 1 << 30),
        };
        let lines = self.plan.size_lines(self.seed, cost_left / 32)?;
        let mut search = Search { runner: self, launches_left, cost_left, found: Vec::new() };
        lines.iter().try_for_each(|line| search.along(line))?;
        Ok(search.found)
    }
}

impl Search<'_, '_> {
    fn along(&mut self, line: &SizeLine) -> Result<()> {
        let ([least, greatest], mut sides) = (line.ends, BTreeMap::new());
        self.find_sides(line, &mut sides)?;
        if !sides.is_empty() {
            sides.extend(line.first_valid((least..=greatest).rev())?);
        }
        self.found.extend(sides.into_values());
        Ok(())
    }

    fn find_sides(&mut self, line: &SizeLine, sides: &mut BTreeMap<usize, Case>) -> Result<()> {
        let ([least, greatest], mut probes, mut settled) = (line.ends, Probes::new(), BTreeSet::<Flip>::new());
        for end in [line.first_valid(least..=greatest)?, line.first_valid((least..=greatest).rev())?] {
            if !self.probe(end, &mut probes)? {
                return Ok(());
            }
        }
        while let Some((flip, [(low, below), (high, above)])) = next_flip(&probes, &settled) {
            let share = if probes.len() % 3 == 1 { 0.5 } else { below / (below - above) };
            let guess = (low + (share * (high - low) as f64) as usize).clamp(low + 1, high);
            let between = line.first_valid((guess..high).chain((low + 1..guess).rev()))?;
            if between.is_some() {
                if !self.probe(between, &mut probes)? {
                    return Ok(());
                }
                continue;
            }
            settled.insert(flip);
            for (size, case) in [line.first_valid(low..high)?, line.first_valid(high..=high)?].into_iter().flatten() {
                if !sides.contains_key(&size) && self.pay_for(&case)? {
                    sides.insert(size, case);
                }
            }
        }
        Ok(())
    }

    fn pay_for(&mut self, case: &Case) -> Result<bool> {
        let cost = self.runner.plan.cost(&case.settings)?;
        let left = self.launches_left.checked_sub(1).zip(self.cost_left.checked_sub(cost));
        Ok(left.map(|left| (self.launches_left, self.cost_left) = left).is_some())
    }

    /// Returns whether the search can go on.
    fn probe(&mut self, sized: Option<(usize, Case)>, probes: &mut Probes) -> Result<bool> {
        // A build costs more than all the launches.
        let is_built =
            |(_, case): &(usize, Case)| self.runner.launcher.has_program_for(self.runner.plan, &case.settings);
        let Some((size, case)) = sized.filter(is_built) else { return Ok(false) };
        if !self.pay_for(&case)? {
            return Ok(false);
        }
        match self.runner.launch_unjudged(&case) {
            Ok(false) => Ok(false),
            Ok(true) => {
                probes.insert(
                    size,
                    self.runner.launcher.comparisons(self.runner.plan, &case.settings).into_iter().collect(),
                );
                Ok(true)
            }
            Err(Stop::Spec(error)) => Err(error),
            Err(Stop::Fault(_)) => {
                self.launches_left = 0;
                self.found.insert(0, case);
                Ok(false)
            }
        }
    }
}

/// A comparison that has other outcomes at two neighbouring probes, with each one's size and difference.
fn next_flip(probes: &Probes, settled: &BTreeSet<Flip>) -> Option<(Flip, [(usize, f64); 2])> {
    probes.iter().zip(probes.iter().skip(1)).find_map(|((&low, at_low), (&high, at_high))| {
        let both = at_low.iter().filter_map(|(&site, &below)| Some((site, below, *at_high.get(&site)?)));
        let holds = |difference: f64, is_strict| if is_strict { difference > 0.0 } else { difference >= 0.0 };
        let mut flips = both.flat_map(|found| [true, false].map(|is_strict| (found, is_strict)));
        let ((site, below, above), is_strict) = flips.find(|&((site, below, above), is_strict)| {
            holds(below, is_strict) != holds(above, is_strict) && !settled.contains(&(site, is_strict))
        })?;
        Some(((site, is_strict), [(low, below), (high, above)]))
    })
}
