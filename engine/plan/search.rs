//! Searches for dims and params that meet the spec's `require` conditions.

use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::random::Key;

use super::{Case, Data, Depth, Plan, Role, Setting, sizes};

impl Plan<'_> {
    /// The first of the spec's conditions that `settings` break.
    pub fn unmet_condition(&self, settings: &[Setting]) -> Result<Option<Span>> {
        if self.spec.require.is_empty() {
            return Ok(None);
        }
        let mut scope = self.scalars(settings, false);
        for condition in &self.spec.require {
            if scope.scalar(condition).map_err(|error| self.locate(error, settings))?.to_f64() == 0.0 {
                return Ok(Some(condition.span));
            }
        }
        Ok(None)
    }

    pub fn is_valid(&self, settings: &[Setting]) -> Result<bool> {
        Ok(self.unmet_condition(settings)?.is_none())
    }

    /// Changes the `free` axes one at a time, until every condition holds. Random draws alone would seldom meet a
    /// condition such as `cols == heads * width`.
    pub(super) fn repair(&self, settings: &mut [Setting], free: &[usize]) -> Result<bool> {
        const REACH: usize = 64;
        // Conditions are checked in order, so a later one failing is progress.
        let progress = |settings: &[Setting]| {
            let unmet = self.unmet_condition(settings)?;
            Ok(self.spec.require.iter().position(|condition| Some(condition.span) == unmet))
        };
        let mut reached = progress(settings)?;
        while let Some(stuck) = reached {
            'axes: for &position in free {
                let (axis, before) = (&self.axes[position], settings[position]);
                let nearby = match axis.role {
                    Role::Range { step, .. } => (1..=REACH)
                        .flat_map(|steps| [before.size() + steps * step, before.size().wrapping_sub(steps * step)])
                        .map(Setting::Size)
                        .filter(|&size| axis.allows(size))
                        .collect(),
                    _ => axis.values.clone(),
                };
                for setting in nearby {
                    settings[position] = setting;
                    let now = progress(settings)?;
                    if now.is_none_or(|now| now > stuck) {
                        reached = now;
                        break 'axes;
                    }
                }
                settings[position] = before;
            }
            if reached == Some(stuck) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Finds one small case that meets every condition.
pub fn sample(plan: &Plan) -> Result<Case> {
    const DRAWS: u64 = 5000;
    // A repair takes time quadratic in the number of axes, and an impossible spec should be rejected within a second.
    let repairs = (6400 / plan.axes.len().pow(2).max(1)).clamp(1, 20) as u64;
    let primes = [3, 5, 7, 2, 11, 13].into_iter().cycle();
    let plain = plan
        .axes
        .iter()
        .zip(primes)
        .map(|(axis, prime)| if axis.is_dim() { axis.size_from(prime) } else { axis.first() });
    let mut settings: Vec<Setting> = plain.collect();
    let all: Vec<usize> = (0..settings.len()).collect();
    let mut values = Vec::new();
    for attempt in 0..DRAWS {
        if plan.is_valid(&settings)? || attempt < repairs && plan.repair(&mut settings, &all)? {
            return Ok(Case { settings, data: Data::Fill { fill: plan.fills[0], draw: 0 } });
        }
        if values.is_empty() {
            values = plan.axes.iter().map(|axis| sizes::test_values(axis, Depth::Standard, Key(0))).collect();
        }
        settings = values.iter().zip(0..).map(|(values, axis)| Key(attempt).pick(axis, values)).collect();
    }
    let span = plan.unmet_condition(&settings)?.unwrap_or(plan.spec.require[0].span);
    let help = "loosen the conditions, list the sizes, or derive a dim from the others, as in cols = \"heads * width\"";
    Err(span.error("no dims and params were found that meet every condition").help(help))
}
