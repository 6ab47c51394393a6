//! Finds the tensors that every right kernel computes exactly, so that their bounds can be zero.
//!
//! If all operands are multiples of one power of two, and the sum of the magnitudes of all terms fits the promised
//! precision in those units, then no order or grouping of `+ - *` ever rounds.

use super::methods::{Accumulator, operand_floors};
use super::number::Real;
use super::{Model, Tensor};
use crate::bulk::choose;
use crate::format::{Format, power_of_two};
use crate::graph::op::{Binary, Hint, Op, Reduction, Scan, Unary};
use crate::graph::{Graph, Node};
use crate::vectorised;

/// A fixed-point grid that holds every element of a tensor.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Every value is a multiple of this power of two.
    quantum: f64,
    /// No partial result, in any grouping, is larger.
    magnitude: f64,
}

impl Grid {
    const OF_ZEROS: Grid = Grid { quantum: 1e30, magnitude: 0.0 };

    /// The coarsest grid that holds the finite `values`, or `None` if any value has an error.
    fn measure(values: &[Real]) -> Option<Grid> {
        // The bits of a magnitude sort as the magnitude does, and integer min and max vectorise.
        let to_ordered = |size: f64| size.to_bits() as i64;
        let start = (to_ordered(Grid::OF_ZEROS.quantum), 0, 0);
        let (quantum, magnitude, errors) = vectorised!(values.iter().fold(start, |(quantum, magnitude, errors), x| {
            let (size, bits) = (x.value.abs(), to_ordered(x.value.abs()));
            // Clear the lowest set bit of the significand: `size - higher_bits` is then the value of that bit.
            let higher_bits = choose(bits << 12 == 0, 0.0, f64::from_bits((bits & (bits - 1)) as u64));
            let is_counted = (size > 0.0) & (size <= f64::MAX);
            (
                quantum.min(to_ordered(choose(is_counted, size - higher_bits, f64::MAX))),
                to_ordered(choose(is_counted, size, 0.0)).max(magnitude),
                errors | u64::from(x.hard != 0.0),
            )
        }));
        let [quantum, magnitude] = [quantum, magnitude].map(|bits| f64::from_bits(bits as u64));
        (errors == 0).then_some(Grid { quantum, magnitude })
    }

    fn union(self, other: Grid) -> Grid {
        Grid { quantum: self.quantum.min(other.quantum), magnitude: self.magnitude.max(other.magnitude) }
    }

    fn plus(self, other: Grid) -> Grid {
        Grid { magnitude: self.magnitude + other.magnitude, ..self.union(other) }
    }

    fn times(self, other: Grid) -> Grid {
        Grid { quantum: self.quantum * other.quantum, magnitude: self.magnitude * other.magnitude }
    }

    /// The grid of a sum of `count` such values.
    fn repeated(self, count: usize) -> Grid {
        Grid { magnitude: self.magnitude * count.max(1) as f64, ..self }
    }

    /// This grid, if `format` holds it exactly with one bit to spare, for a kernel that halves or doubles on the way.
    fn fitting(self, format: Format) -> Option<Grid> {
        let fits = self.magnitude <= self.quantum * power_of_two(format.precision - 1);
        (fits && self.magnitude <= format.max && self.quantum >= format.min_normal()).then_some(self)
    }
}

/// The most nonzero terms in any row of a sum. If the terms are themselves sums, such as `a - b`, their zeros count
/// too: a kernel may add `a` and `b` separately.
fn max_terms_per_row(graph: &Graph, node: &Node, terms: &Tensor) -> usize {
    let length = graph[node.operands[0]].shape.last().copied().unwrap_or(1).max(1);
    if graph[node.operands[0]].facts.terms > 1 {
        return length;
    }
    terms.reals().chunks(length).map(|row| row.iter().filter(|x| x.value != 0.0).count()).max().unwrap_or(0)
}

/// The grid of a float node, or `None` if a right kernel may round it.
pub fn of(graph: &Graph, node: &Node, operands: &[&Tensor], result: &[Real], model: &Model) -> Option<Grid> {
    let grid = |position: usize| operands[position].grid;
    let union = |tensors: &[&Tensor]| tensors.iter().try_fold(Grid::OF_ZEROS, |all, x| Some(all.union(x.grid?)));
    let is_certain = |position: usize| operands[position].integers().iter().all(|x| x.slack == 0.0);
    let computed = match node.op {
        Op::Input(_) | Op::Constant(_) | Op::Promote | Op::Cast(_) | Op::Either => return Grid::measure(result),
        Op::Unary(op) if op.is_step() => return Grid::measure(result),
        Op::Select => return union(&operands[1..]).filter(|_| is_certain(0)),
        Op::Gather { .. } => return grid(0).filter(|_| is_certain(1)),
        Op::View(_)
        | Op::Hint(Hint::Detached)
        | Op::Concatenate { .. }
        | Op::Unary(Unary::Neg | Unary::Abs)
        | Op::Binary(Binary::Minimum | Binary::Maximum)
        | Op::Reduce(Reduction::Max | Reduction::Min)
        | Op::Scan(Scan::Sort) => return union(operands),
        Op::Hint(Hint::MayRound(format) | Hint::Narrowed(format, _)) => grid(0)?.fitting(format)?,
        Op::Unary(Unary::Square) => grid(0)?.times(grid(0)?),
        Op::Binary(Binary::Add | Binary::Sub) => grid(0)?.plus(grid(1)?),
        Op::Binary(Binary::Mul) => grid(0)?.times(grid(1)?),
        // Dividing by a power of two is exact, unless the dividend is a sum: a kernel may use a running mean.
        Op::Binary(Binary::Div) if graph[node.operands[0]].facts.terms == 1 => {
            let divisor = grid(1).filter(|divisor| divisor.quantum == divisor.magnitude)?;
            grid(0)?.times(Grid { quantum: 1.0 / divisor.quantum, magnitude: 1.0 / divisor.quantum })
        }
        Op::Reduce(Reduction::Sum) | Op::Scan(Scan::Cumsum) => {
            grid(0)?.fitting(model.compute)?.repeated(max_terms_per_row(graph, node, operands[0]))
        }
        Op::ScatterAdd { .. } if is_certain(1) => grid(0)?.plus(grid(2)?.repeated(operands[2].len())),
        Op::Contract => {
            let floors = operand_floors(graph, node, model);
            let operand = |position: usize| {
                let stored = model.matmul.map_or(grid(position), |format| grid(position)?.fitting(format))?;
                Some(Grid { magnitude: stored.magnitude.max(floors[position]), ..stored })
            };
            let sums =
                Accumulator::of(graph.operand_bits(node), model).map_or(model.compute, |accumulator| accumulator.0);
            let product = operand(0)?.times(operand(1)?).fitting(sums)?;
            product.repeated(max_terms_per_row(graph, node, operands[0])).fitting(sums)?
        }
        _ => return None,
    };
    computed
        .fitting(model.compute)
        .filter(|_| model.keeps_exact && (model.normwise.is_none() || node.op != Op::Contract))
}
