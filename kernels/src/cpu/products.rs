//! Dot products and scaling along rows. Both operands are contiguous, so nothing needs packing.

use super::dispatch::{Cpu, dispatch};
use super::float::Real;
use super::vector::{Isa, Vector};

/// Rows that share each load of `x`.
const TILE_ROWS: usize = 4;

/// `x *= factor`.
#[inline(always)]
pub fn multiply<I: Isa, R: Real>(isa: I, x: &mut [R], factor: R) {
    for x in x.chunks_mut(I::Vector::<R>::LANES) {
        (isa.load(x, R::ZERO) * isa.splat(factor)).store(x);
    }
}

/// `y[r]` is the dot product of `x` with row `r` of `rows[y.len(), x.len()]`.
pub fn dot_each_row<R: Real>(cpu: Cpu, x: &[R], rows: &[R], y: &mut [R]) {
    dispatch!(cpu, isa => dot_tiles(isa, x, rows, y));
}

#[inline(always)]
fn dot_tiles<I: Isa, R: Real>(isa: I, x: &[R], rows: &[R], y: &mut [R]) {
    let tiled_rows = y.len() - y.len() % TILE_ROWS;
    for row in (0..tiled_rows).step_by(TILE_ROWS) {
        dot_tile::<I, R, TILE_ROWS, 2>(isa, x, &rows[row * x.len()..], &mut y[row..]);
    }
    for row in tiled_rows..y.len() {
        dot_tile::<I, R, 1, 4>(isa, x, &rows[row * x.len()..], &mut y[row..]);
    }
}

/// The dot products of `x` with the first `ROWS` rows. Each row has `CHAINS` accumulators, to hide the FMA latency.
#[inline(always)]
fn dot_tile<I: Isa, R: Real, const ROWS: usize, const CHAINS: usize>(isa: I, x: &[R], rows: &[R], y: &mut [R]) {
    let (lanes, cols) = (I::Vector::<R>::LANES, x.len());
    let step = CHAINS * lanes;
    let grouped = cols - cols % step;
    let mut totals = [[isa.splat(R::ZERO); CHAINS]; ROWS];
    for col in (0..grouped).step_by(step) {
        for (row, chains) in totals.iter_mut().enumerate() {
            let (x, other) = (&x[col..][..step], &rows[row * cols + col..][..step]);
            for (chain, total) in chains.iter_mut().enumerate() {
                let [a, b] = [isa.load(&x[chain * lanes..], R::ZERO), isa.load(&other[chain * lanes..], R::ZERO)];
                *total = a.mul_add(b, *total);
            }
        }
    }
    for (row, chains) in totals.iter().enumerate() {
        let mut total = chains[0];
        for &chain in &chains[1..] {
            total = total + chain;
        }
        for (x, other) in x[grouped..].chunks(lanes).zip(rows[row * cols..][grouped..cols].chunks(lanes)) {
            total = isa.load(x, R::ZERO).mul_add(isa.load(other, R::ZERO), total);
        }
        y[row] = total.sum_lanes();
    }
}
