//! Greedy pairwise coverage: builds cases one at a time, each with as many new values and pairs of values as possible.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;

use super::{Case, Data, Depth, Fill, Plan, Setting, sizes};

/// The period of draw numbers. A fill picks its variant by the draw's remainder, so this has many divisors.
const DRAWS: usize = 24;

/// The settings and fill that a case must have. [`Cover`] chooses the rest.
#[derive(Clone)]
pub struct Goal {
    pub fixed: Vec<(usize, Setting)>,
    pub fill: &'static Fill,
    /// The cost limit. The free dims shrink until the case is within it, or can shrink no further.
    pub cost: usize,
    pub free_dims: FreeDims,
}

/// The starting sizes of the dims that are not fixed.
#[derive(Clone, Copy, PartialEq)]
pub enum FreeDims {
    /// Any size up to this.
    UpTo(usize),
    Largest,
}

/// An axis, and a class of its values. The fill counts as one more axis.
type Feature = (usize, usize);

pub struct Cover<'a> {
    plan: &'a Plan<'a>,
    pub values: Vec<Vec<Setting>>,
    key: Key,
    pairs: HashSet<(Feature, Feature)>,
    /// The (axis, size) pairs that have a case with dense random data, where every misplaced element shows.
    exercised: HashSet<(usize, usize)>,
    draws: HashMap<&'static str, usize>,
    seen: HashMap<Vec<u64>, Seen>,
    pub cases: Vec<(usize, Case)>,
}

/// A cache entry for one combination of settings.
struct Seen {
    cost: usize,
    /// The data of the cases that already use these settings.
    data: Vec<Data>,
}

impl<'a> Cover<'a> {
    pub fn new(plan: &'a Plan<'a>, key: Key, depth: Depth) -> Cover<'a> {
        let values = plan.axes.iter().map(|axis| sizes::test_values(axis, depth, key.with_text(&axis.name))).collect();
        Cover {
            plan,
            values,
            key,
            pairs: HashSet::default(),
            exercised: HashSet::default(),
            draws: HashMap::default(),
            seen: HashMap::default(),
            cases: Vec::new(),
        }
    }

    pub fn is_exercised(&self, axis: usize, size: usize) -> bool {
        self.exercised.contains(&(axis, size))
    }

    /// Adds a case for `goal`, unless none is found that meets the spec's conditions.
    pub fn add(&mut self, goal: &Goal) -> Result<()> {
        let mut ceiling = if let FreeDims::UpTo(ceiling) = goal.free_dims { ceiling } else { usize::MAX };
        let mut cheapest: Option<(usize, Vec<Setting>)> = None;
        loop {
            let Some(settings) = self.best_candidate(goal, ceiling)? else {
                // The conditions may need dims above the ceiling.
                if cheapest.is_none() && ceiling < usize::MAX {
                    ceiling = usize::MAX;
                    continue;
                }
                break;
            };
            let cost = self.seen(&settings)?.cost;
            let largest_free = self.free(goal).map(|axis| settings[axis].size()).max().unwrap_or(0).min(ceiling);
            if cheapest.as_ref().is_none_or(|(least, _)| cost < *least) {
                cheapest = Some((cost, settings));
            }
            // Dims of 2 and 3 are kept if at all affordable, since a dim of 1 hides every wrong stride.
            if cost <= goal.cost || largest_free <= 1 || largest_free <= 3 && cost <= 16 * goal.cost {
                break;
            }
            ceiling = if cost / 8 > goal.cost { largest_free / 3 } else { largest_free * 2 / 3 }
                .max(if largest_free > 3 { 3 } else { 1 });
        }
        if let Some((cost, settings)) = cheapest {
            self.record(cost, settings, goal.fill)?;
        }
        Ok(())
    }

    fn seen(&mut self, settings: &[Setting]) -> Result<&mut Seen> {
        let bits = |setting: &Setting| match *setting {
            Setting::Size(number) | Setting::Choice(number) => number as u64,
            Setting::Number(number) => number.to_int().map_or(number.to_f64().to_bits(), |whole| whole as u64),
        };
        Ok(match self.seen.entry(settings.iter().map(bits).collect()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Seen { cost: self.plan.cost(settings)?, data: Vec::new() }),
        })
    }

    fn free(&self, goal: &Goal) -> impl Iterator<Item = usize> {
        (0..self.values.len()).filter(|axis| goal.fixed.iter().all(|(fixed, _)| fixed != axis))
    }

    fn best_candidate(&mut self, goal: &Goal, ceiling: usize) -> Result<Option<Vec<Setting>>> {
        const CANDIDATES: usize = 6;
        const TRIES: usize = 40;
        const REPAIRS: usize = 2;
        let free: Vec<usize> = self.free(goal).collect();
        let mut candidates = Vec::new();
        for attempt in 0..TRIES + REPAIRS {
            self.key = self.key.with(0);
            // The largest sizes may break a condition, so later tries look further down.
            let is_largest = goal.free_dims == FreeDims::Largest && attempt < CANDIDATES;
            let mut settings: Vec<Setting> =
                (0..self.values.len()).map(|axis| self.draw(axis, ceiling, is_largest)).collect();
            goal.fixed.iter().for_each(|&(axis, setting)| settings[axis] = setting);
            let may_repair = candidates.is_empty() && (attempt >= TRIES || is_largest && attempt == CANDIDATES - 1);
            if self.plan.is_valid(&settings)? || may_repair && self.plan.repair(&mut settings, &free)? {
                candidates.push(settings);
            }
            if candidates.len() == CANDIDATES || !candidates.is_empty() && attempt % CANDIDATES == CANDIDATES - 1 {
                break;
            }
        }
        Ok(candidates.into_iter().max_by_key(|settings| self.score(settings, goal.fill)))
    }

    fn draw(&self, axis: usize, ceiling: usize, is_largest: bool) -> Setting {
        let (values, key) = (&self.values[axis], self.key.with(axis as u64 + 1));
        if !self.plan.axes[axis].is_dim() {
            return key.pick(0, values);
        }
        // An empty tensor tests nothing else, so a dim is zero only where a goal fixes it.
        let first = usize::from(values[0].size() == 0 && values.len() > 1);
        let allowed = &values[first..values.partition_point(|value| value.size() <= ceiling).max(first + 1)];
        let largest = allowed[allowed.len() - 1];
        let fresh = || allowed.iter().copied().filter(|value| !self.is_exercised(axis, value.size()));
        if is_largest {
            largest
        } else if key.below(1, 2) == 0
            && let Some(size) = fresh().nth(key.below(2, fresh().count()))
        {
            size
        } else {
            // Pick by octave, since most candidate sizes are small. Favour high octaves, which hold more values.
            let octaves = largest.size().max(1).ilog2() as usize + 1;
            let octave = key.below(3, octaves).max(key.below(5, octaves));
            let wanted = (1 << octave) + key.below(4, 1 << octave);
            allowed.iter().copied().find(|value| value.size() >= wanted).unwrap_or(largest)
        }
    }

    fn features(&self, settings: &[Setting], fill: &Fill) -> Vec<Feature> {
        let class = |axis: usize, setting: Setting| match setting {
            Setting::Size(size @ 0..=1) => size,
            Setting::Size(size) if self.values[axis].len() > 8 => {
                let alignment = [1, 4, 16].into_iter().filter(|&step| size % step == 0).count();
                4 * (1 + size.ilog2() as usize / 2) + alignment
            }
            _ => 2 + self.values[axis].iter().position(|&value| value == setting).unwrap_or(0),
        };
        let varying = settings.iter().enumerate().filter(|(axis, _)| self.values[*axis].len() > 1);
        let fill = self.plan.fills.iter().position(|known| *known == fill).unwrap_or(0);
        varying.map(|(axis, &setting)| (axis, class(axis, setting))).chain([(settings.len(), fill)]).collect()
    }

    fn pairs_of(&self, settings: &[Setting], fill: &Fill) -> Vec<(Feature, Feature)> {
        let features = self.features(settings, fill);
        (0..features.len())
            .flat_map(|second| (0..second).map(move |first| (first, second)))
            .map(|(first, second)| (features[first], features[second]))
            .collect()
    }

    fn score(&self, settings: &[Setting], fill: &Fill) -> isize {
        let new_pairs = self.pairs_of(settings, fill).iter().filter(|pair| !self.pairs.contains(pair)).count();
        let sizes = || settings.iter().enumerate().filter(|(axis, _)| self.plan.axes[*axis].is_dim());
        let new_sizes = sizes().filter(|(axis, size)| fill.is_random && !self.is_exercised(*axis, size.size())).count();
        // Equal dims would hide a kernel that swaps them.
        let equal = sizes().filter(|(axis, size)| settings[..*axis].contains(size)).count();
        (new_pairs + 2 * new_sizes) as isize - 2 * equal as isize
    }

    fn record(&mut self, cost: usize, settings: Vec<Setting>, fill: &'static Fill) -> Result<()> {
        self.pairs.extend(self.pairs_of(&settings, fill));
        if fill.is_random && !settings.contains(&Setting::Size(0)) {
            self.exercised.extend(settings.iter().map(|setting| setting.size()).enumerate());
        }
        let draw = *self.draws.entry(fill.name).and_modify(|last| *last += 1).or_default();
        let (earlier, usual) = (&mut self.seen(&settings)?.data, Data::Fill { fill, draw: draw % DRAWS });
        // If these settings have had this draw already, use a new draw so that the case is not a duplicate.
        let data = if earlier.contains(&usual) { Data::Fill { fill, draw } } else { usual };
        earlier.push(data);
        self.cases.push((cost, Case { settings, data }));
        Ok(())
    }
}
