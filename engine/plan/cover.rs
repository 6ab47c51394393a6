//! Greedy pairwise coverage: builds cases one at a time, each with as many new values and pairs of values as possible.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use kernspec_oracles::error::Result;
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::Few;

use super::{Case, Data, Depth, Fill, Plan, Setting, sizes};

/// The period of draw numbers. A fill picks its variant by the draw's remainder, so this has many divisors.
const DRAWS: usize = 24;

/// The settings and fill that a case must have. [`Cover`] chooses the rest.
#[derive(Clone)]
pub struct Goal {
    pub fixed: Vec<(usize, Setting)>,
    pub fill: &'static Fill,
    /// By default, the fill's next draw.
    pub draw: Option<usize>,
    /// The cost limit. The free dims shrink until the case is within it, or can shrink no further.
    pub cost: usize,
    pub free_dims: FreeDims,
}

/// The starting sizes of the dims that are not fixed.
#[derive(Clone, Copy, PartialEq)]
pub enum FreeDims {
    /// Any size up to this.
    UpTo(usize),
    /// Any size up to `most` that leaves a pattern room: rows of `row` elements or more, and at least three of them.
    Roomy {
        row: usize,
        most: usize,
    },
    /// A few rows, each longer than any likely tile.
    LongRows,
    /// Small multiples of a vector's width, at which fast paths are taken.
    Aligned,
    Largest,
}

impl FreeDims {
    fn ceiling(self) -> usize {
        match self {
            FreeDims::UpTo(most) | FreeDims::Roomy { most, .. } => most,
            FreeDims::LongRows => 1100,
            FreeDims::Aligned => 32,
            FreeDims::Largest => usize::MAX,
        }
    }
}

/// An axis, and a class of its values. The fill counts as one more axis.
type Feature = (usize, usize);

pub struct Cover<'a> {
    plan: &'a Plan<'a>,
    pub values: Vec<Vec<Setting>>,
    /// For each axis, whether it is a dim in the last axis of some input.
    is_row: Vec<bool>,
    key: Key,
    pairs: HashSet<(Feature, Feature)>,
    /// The (axis, size) pairs that have a case with dense random data, where every misplaced element shows.
    exercised: HashSet<(usize, usize)>,
    /// For each axis, the `values` that have none yet.
    fresh: Vec<Vec<Setting>>,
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
        let values = plan.axes.iter().map(|axis| sizes::test_values(axis, depth, key.with_text(&axis.name)));
        let values = Vec::from_iter(values);
        let mut is_row = vec![false; plan.axes.len()];
        for length in plan.spec.inputs.values().filter_map(|input| input.shape.last()) {
            length.walk(&mut |expr| {
                let named = plan.axes.iter().position(|axis| expr.as_name() == Some(&axis.name));
                named.into_iter().for_each(|axis| is_row[axis] = true);
            });
        }
        Cover {
            plan,
            fresh: values.clone(),
            values,
            is_row,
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
        let mut ceiling = goal.free_dims.ceiling();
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
            // Long rows are the last to shrink: a lower ceiling first takes away rows.
            let keeps_rows = goal.free_dims == FreeDims::LongRows && ceiling < usize::MAX;
            let largest_free = if keeps_rows { ceiling } else { largest_free };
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
            self.record(cost, settings, goal)?;
        }
        Ok(())
    }

    fn seen(&mut self, settings: &[Setting]) -> Result<&mut Seen> {
        Ok(match self.seen.entry(settings.iter().map(Setting::bits).collect()) {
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
            let is_largest = matches!(goal.free_dims, FreeDims::Largest | FreeDims::LongRows) && attempt < CANDIDATES;
            let free_dims = match goal.free_dims {
                _ if attempt >= TRIES / 2 => FreeDims::UpTo(ceiling),
                FreeDims::Largest if !is_largest => FreeDims::UpTo(ceiling),
                FreeDims::LongRows if !is_largest => FreeDims::Roomy { row: 3, most: ceiling },
                free_dims => free_dims,
            };
            let mut settings: Vec<Setting> =
                (0..self.values.len()).map(|axis| self.draw(axis, ceiling, free_dims)).collect();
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

    fn draw(&self, axis: usize, ceiling: usize, free_dims: FreeDims) -> Setting {
        let (values, key) = (&self.values[axis], self.key.with(axis as u64 + 1));
        if !self.plan.axes[axis].is_dim() {
            return key.pick(0, values);
        }
        let (least, most, is_largest) = match (free_dims, self.is_row[axis]) {
            (FreeDims::Aligned, _) => {
                let wanted = key.pick(0, &[16, 32]).min(1 << ceiling.max(1).ilog2());
                return self.plan.axes[axis].size_from(wanted);
            }
            (FreeDims::Largest, _) | (FreeDims::LongRows, true) => (1, ceiling, true),
            (FreeDims::LongRows, false) => (3, (ceiling / 16).max(3).min(ceiling), false),
            (FreeDims::Roomy { row, .. }, true) => (row.min(ceiling / 2).max(3), ceiling, false),
            (FreeDims::Roomy { .. }, false) => (3, ceiling, false),
            (FreeDims::UpTo(_), _) => (1, ceiling, false),
        };
        // An empty tensor tests nothing else, so a dim is zero only where a goal fixes it.
        let nonzero = usize::from(values[0].size() == 0 && values.len() > 1);
        let mut end = values.partition_point(|value| value.size() <= most).max(nonzero + 1);
        if least > 1 && values[end - 1].size() == 1 && ceiling > 3 {
            // A list such as [1, 512] has room only above the ceiling.
            end = values.len().min(end + 1);
        }
        let allowed = &values[values.partition_point(|value| value.size() < least).min(end - 1)..end];
        let largest = allowed[allowed.len() - 1];
        let fresh = &self.fresh[axis][..self.fresh[axis].partition_point(|value| value.size() <= largest.size())];
        let fresh = &fresh[fresh.partition_point(|value| value.size() < allowed[0].size())..];
        if is_largest {
            largest
        } else if key.below(1, 2) == 0
            && let Some(&size) = fresh.get(key.below(2, fresh.len()))
        {
            size
        } else {
            // Pick by octave, since most candidate sizes are small. Favour high octaves, which hold more values.
            let octaves = largest.size().max(1).ilog2() as usize + 1;
            let octave = key.below(3, octaves).max(key.below(5, octaves));
            let wanted = (1 << octave) + key.below(4, 1 << octave);
            allowed.get(allowed.partition_point(|value| value.size() < wanted)).copied().unwrap_or(largest)
        }
    }

    fn features(&self, settings: &[Setting], fill: &Fill) -> Few<Feature> {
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

    fn pairs_of(&self, settings: &[Setting], fill: &Fill) -> impl Iterator<Item = (Feature, Feature)> + use<> {
        let features = self.features(settings, fill);
        (0..features.len())
            .flat_map(|second| (0..second).map(move |first| (first, second)))
            .map(move |(first, second)| (features[first], features[second]))
    }

    fn score(&self, settings: &[Setting], fill: &Fill) -> isize {
        let new_pairs = self.pairs_of(settings, fill).filter(|pair| !self.pairs.contains(pair)).count();
        let sizes = || settings.iter().enumerate().filter(|(axis, _)| self.plan.axes[*axis].is_dim());
        let new_sizes = sizes().filter(|(axis, size)| fill.is_random && !self.is_exercised(*axis, size.size())).count();
        // Equal dims would hide a kernel that swaps them.
        let equal = sizes().filter(|(axis, size)| settings[..*axis].contains(size)).count();
        (new_pairs + 2 * new_sizes) as isize - 2 * equal as isize
    }

    fn record(&mut self, cost: usize, settings: Vec<Setting>, goal: &Goal) -> Result<()> {
        let fill = goal.fill;
        self.pairs.extend(self.pairs_of(&settings, fill));
        if fill.is_random && !settings.contains(&Setting::Size(0)) {
            self.exercised.extend(settings.iter().map(|setting| setting.size()).enumerate());
            for (fresh, setting) in self.fresh.iter_mut().zip(&settings) {
                fresh.retain(|value| value.size() != setting.size());
            }
        }
        let draw = *self.draws.entry(fill.name).and_modify(|last| *last += 1).or_default();
        let (earlier, usual) = (&mut self.seen(&settings)?.data, goal.draw.unwrap_or(draw % DRAWS));
        // If these settings have had this draw already, use a new draw so that the case is not a duplicate.
        let mut draws = std::iter::once(usual).chain(draw.max(usual)..).map(|draw| Data::Fill { fill, draw });
        let data = draws.find(|data| !earlier.contains(data)).expect("there is no end to the draws");
        earlier.push(data);
        self.cases.push((cost, Case { settings, data }));
        Ok(())
    }
}
