//! Plans the huge case, of more than 2^31 elements. Its rows repeat, so the oracle evaluates only one period.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::Result;
use kernspec_oracles::strided::count;

use super::{Case, Plan, Role, Setting};

/// The rows in a period. The count is odd, so an offset that wraps at a power of two lands on different data.
const PRIME: usize = 251;
const HUGE_ELEMENTS: usize = 1 << 31;
/// The cost limit for one period. A larger period needs fewer repeats, but slows the oracle.
const MAX_PERIOD_COST: usize = 1 << 22;

pub struct Huge {
    /// The case with one period of rows.
    pub period: Case,
    pub two_periods: Case,
    pub whole: Case,
}

impl Plan<'_> {
    /// Finds a huge case. `None` unless some dim is the first axis of every output, and of each input that depends on
    /// it.
    pub fn huge_case(&self) -> Result<Option<Huge>> {
        for (rows, axis) in self.axes.iter().enumerate() {
            let Role::Range { step, .. } = axis.role else { continue };
            let period = self.widest_case(rows, PRIME * step)?;
            let repeated = |times: usize| {
                let mut case = period.clone();
                case.settings[rows] = Setting::Size(PRIME * step * times);
                case
            };
            if !self.is_valid(&period.settings)? || !self.is_valid(&repeated(2).settings)? {
                continue;
            }
            let (Ok(once), Ok(twice)) = (self.instance(&period), self.instance(&repeated(2))) else { continue };
            let mut largest = 0;
            let are_rows = once.inputs.iter().chain(&once.outputs).zip(twice.tensors()).all(|(once, twice)| {
                let (once_shape, twice_shape) = (once.shape(), twice.shape());
                if once_shape == twice_shape {
                    return self.spec.inputs.contains_key(once.name);
                }
                largest = largest.max(count(once_shape) >> usize::from(once.is_complex()));
                let is_plain = once.layout.is_packed() && once.dtype != Dtype::I4;
                is_plain && 2 * once_shape[0] == twice_shape[0] && once_shape[1..] == twice_shape[1..]
            });
            // Two full periods lie beyond element 2^31.
            let whole = repeated(HUGE_ELEMENTS / largest.max(1) + 3);
            if are_rows && largest > 0 && self.is_valid(&whole.settings)? {
                return Ok(Some(Huge { two_periods: repeated(2), whole, period }));
            }
        }
        Ok(None)
    }

    /// The sample case with `rows` on `axis`, and the other dims as large as is affordable, starting from the last.
    fn widest_case(&self, axis: usize, rows: usize) -> Result<Case> {
        let mut case = self.sample()?;
        case.settings[axis] = Setting::Size(rows);
        for (other, dim) in self.axes.iter().enumerate().rev().filter(|(other, dim)| *other != axis && dim.is_dim()) {
            for size in [4097, 1025, 257, 33] {
                let mut settings = case.settings.clone();
                settings[other] = dim.size_from(size);
                if self.is_valid(&settings)? && self.cost(&settings).is_ok_and(|cost| cost <= MAX_PERIOD_COST) {
                    case.settings = settings;
                    break;
                }
            }
        }
        Ok(case)
    }
}
