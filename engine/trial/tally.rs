//! What a trial's cases add up to.

use crate::case::{CaseRecord, CaseResult};
use crate::judge::{Measurement, Totals};
use crate::plan::Case;

#[derive(Default)]
pub struct Tally {
    pub records: Vec<CaseRecord>,
    pub totals: Totals,
    pub measurement: Measurement,
    /// The cases that have too many threads for a simulator to run them all.
    pub crowded: Vec<Case>,
}

impl Tally {
    pub fn add(&mut self, case_result: &CaseResult, is_core: bool) {
        self.records.push(CaseRecord::of(case_result));
        self.totals.add(case_result.judged(), case_result.defect.is_some(), is_core);
    }
}
