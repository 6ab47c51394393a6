//! Ends a run: if it read anything uninitialised, replays it with other poison, to see whether a result changes.

use std::mem::take;

use super::Run;
use crate::machine::{Probe, UninitialisedRead};
use crate::{Fault, FaultKind, Schedule};

/// Large and finite in every float format, with either sign. A maximum or a minimum that drops NaN keeps one of them.
const LARGE: u32 = 0x7b7b_7b7b;
const LARGE_NEGATIVE: u32 = 0xfbfb_fbfb;
/// How many reads are tried alone, to find the one that reaches a result.
const SUSPECT_LIMIT: usize = 32;
const PRINTED_LINES_IN_FAULT: usize = 20;

struct Attempt {
    fault: Option<Fault>,
    uninitialised_reads: Vec<UninitialisedRead>,
    printed: String,
}

impl Run<'_, '_> {
    /// Takes the fault that stopped the run, if one did, and returns the one to report.
    pub(super) fn conclude(&mut self, fault: Option<Fault>) -> Option<Fault> {
        let (uninitialised_reads, printed) =
            (take(&mut self.history.uninitialised_reads), take(&mut self.history.printed));
        let attempt = Attempt { fault, uninitialised_reads, printed };
        // Other poison can hide a race, by making its write change nothing. That is no reason to blame the poison.
        let is_final = matches!(attempt.fault, Some(Fault { kind: FaultKind::Timeout | FaultKind::Race, .. }));
        // Blaming copies each result, and those of a sample are too large.
        let is_final = is_final || self.settings.sampled_share.is_some();
        let blamed =
            if attempt.uninitialised_reads.is_empty() || is_final { None } else { self.blame_a_read(&attempt) };
        let mut fault = blamed.or(attempt.fault)?;
        self.has_failed = true;
        let lines = Vec::from_iter(attempt.printed.lines());
        if !lines.is_empty() {
            let last = &lines[lines.len().saturating_sub(PRINTED_LINES_IN_FAULT)..];
            fault.message += &format!("\nThe kernel last printed:\n{}", last.join("\n"));
        }
        Some(fault)
    }

    /// The fault, if other poison changes the outcome. Otherwise the results are as the first attempt left them.
    fn blame_a_read(&mut self, first: &Attempt) -> Option<Fault> {
        let results =
            self.allocations.iter().map(|allocation| allocation.is_result().then(|| allocation.bytes.to_vec()));
        let results = Vec::from_iter(results);
        // Between them, the two schedules try each kind of poison.
        let words: &[u32] = if self.settings.schedule == Schedule::Ascending { &[LARGE, 0] } else { &[LARGE_NEGATIVE] };
        let (word, overall) =
            words.iter().find_map(|&word| Some((word, self.effect(Probe { word, only: None }, first, &results)?)))?;
        if overall.kind == FaultKind::Timeout {
            return Some(overall);
        }

        let mut suspects = first.uninitialised_reads.iter().take(SUSPECT_LIMIT);
        let alone = suspects
            .find_map(|read| Some((read, self.effect(Probe { word, only: Some(read.site) }, first, &results)?)));
        let (read, effect) = alone
            .filter(|(_, effect)| effect.kind != FaultKind::Timeout)
            .unwrap_or((&first.uninitialised_reads[0], overall));
        let title = if read.kind == FaultKind::OutOfBounds { "out of bounds" } else { "uninitialised value" };
        Some(read.kind.at(read.location.clone(), format!("{title}: {}. {effect}", read.description)))
    }

    /// How an attempt with other poison differs from the first, if it does.
    fn effect(&mut self, probe: Probe, first: &Attempt, results: &[Option<Vec<u8>>]) -> Option<Fault> {
        let describe = |message: String| Some(FaultKind::Uninitialised.because(message));
        match (&first.fault, self.replay(Some(probe))) {
            (None, Some(late)) if late.kind == FaultKind::Timeout => Some(late),
            (Some(_), Some(late)) if late.kind == FaultKind::Timeout => None,
            (Some(one), Some(other)) if *one == other => None,
            (Some(fault), _) => describe(format!("It leads to this: {fault}")),
            (None, Some(fault)) => describe(format!("It can lead to this: {fault}")),
            (None, None) => self.allocations.iter().zip(results).find_map(|(allocation, before)| {
                let offset =
                    before.as_ref()?.iter().zip(&*allocation.bytes).position(|(before, after)| before != after)?;
                describe(format!("It reaches {}", allocation.element?(offset as i64)))
            }),
        }
    }
}
