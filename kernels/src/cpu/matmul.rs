//! Matrix multiplication, tiled for registers and cache.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::threads::for_each_block;
use super::vector::{Isa, Vector};

/// A tile's twelve accumulators and their operands fill the sixteen registers of SSE2 and AVX2.
const TILE_ROWS: usize = 6;
const TILE_VECTORS: usize = 2;
/// Rows of `b` that are packed at a time: few enough that the panels stay in cache.
const PANEL_DEPTH: usize = 256;
/// Panels that are packed together, so that each row of `b` is read in long runs.
const PANELS_AT_ONCE: usize = 8;

/// `c[m, n] = a[m, k] · b[k, n]`, all row-major.
pub fn matmul<T: Float>(cpu: Cpu, a: &[T], b: &[T], c: &mut [T], m: usize, n: usize, k: usize) {
    assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n], "a, b and c must be [m, k], [k, n] and [m, n]");
    let (a, b) = (T::widen(cpu, a), T::widen(cpu, b));
    T::write_rounded(cpu, c, |c| {
        c.fill(Real::ZERO);
        add_product(cpu, &a, &b, c, m, n, k);
    });
}

/// `c += a · b`.
pub fn add_product<R: Real>(cpu: Cpu, a: &[R], b: &[R], c: &mut [R], m: usize, n: usize, k: usize) {
    // Each block packs `b` again, so make blocks tall, but keep about eight of them for the threads.
    let block_rows = TILE_ROWS * m.div_ceil(8 * TILE_ROWS).clamp(4, 32);
    for_each_block(c, block_rows * n, k.div_ceil(8), &|block, c| {
        let a = &a[block.start / n * k..block.end / n * k];
        dispatch!(cpu, isa => add_block_product(isa, a, b, c, n, k));
    });
}

#[inline(always)]
fn add_block_product<I: Isa, R: Real>(isa: I, a: &[R], b: &[R], c: &mut [R], n: usize, k: usize) {
    let width = TILE_VECTORS * I::Vector::<R>::LANES;
    let mut panels =
        vec![[isa.splat(R::ZERO); TILE_VECTORS]; k.min(PANEL_DEPTH) * n.div_ceil(width).min(PANELS_AT_ONCE)];
    for depth in (0..k).step_by(PANEL_DEPTH) {
        let height = (k - depth).min(PANEL_DEPTH);
        for first in (0..n).step_by(PANELS_AT_ONCE * width) {
            let cols = (first..n).step_by(width).take(PANELS_AT_ONCE);
            for (row, b_row) in b[depth * n..].chunks(n).take(height).enumerate() {
                for (panel, col) in cols.clone().enumerate() {
                    for (index, vector) in panels[panel * height + row].iter_mut().enumerate() {
                        *vector = isa.load(&b_row[n.min(col + index * width / TILE_VECTORS)..], R::ZERO);
                    }
                }
            }
            // Multiply a few rows of `a` by every panel while those rows are in the L1 cache.
            for (a, c) in a.chunks(TILE_ROWS * k).zip(c.chunks_mut(TILE_ROWS * n)) {
                for (panel, col) in panels.chunks(height).zip(cols.clone()) {
                    if c.len() == TILE_ROWS * n {
                        add_tile(isa, &tile_product::<I, R, TILE_ROWS>(isa, &a[depth..], k, panel), c, n, col);
                        continue;
                    }
                    for (a, c) in a.chunks(k).zip(c.chunks_mut(n)) {
                        add_tile(isa, &tile_product::<I, R, 1>(isa, &a[depth..], k, panel), c, n, col);
                    }
                }
            }
        }
    }
}

/// One row of a tile or a panel.
type Strip<I, R> = [<I as Isa>::Vector<R>; TILE_VECTORS];

/// The microkernel: the product of `a[..ROWS, ..panel.len()]` and `panel`. `k` is the row stride of `a`.
#[inline(always)]
fn tile_product<I: Isa, R: Real, const ROWS: usize>(
    isa: I,
    a: &[R],
    k: usize,
    panel: &[Strip<I, R>],
) -> [Strip<I, R>; ROWS] {
    // Slicing each row to the panel's length removes the bounds checks from the loop.
    let mut a_rows = [a; ROWS];
    for (row, a_row) in a_rows.iter_mut().enumerate() {
        *a_row = &a[row * k..][..panel.len()];
    }
    let mut tile = [[isa.splat(R::ZERO); TILE_VECTORS]; ROWS];
    for (depth, b) in panel.iter().enumerate() {
        for row in 0..ROWS {
            let factor = isa.splat(a_rows[row][depth]);
            for index in 0..TILE_VECTORS {
                tile[row][index] = factor.mul_add(b[index], tile[row][index]);
            }
        }
    }
    tile
}

/// Adds `tile` to the first rows of `c` from column `col`, dropping what lies past column `n`.
#[inline(always)]
fn add_tile<I: Isa, R: Real>(isa: I, tile: &[Strip<I, R>], c: &mut [R], n: usize, col: usize) {
    for (strip, c_row) in tile.iter().zip(c.chunks_mut(n)) {
        for (&vector, c) in strip.iter().zip(c_row[col..].chunks_mut(I::Vector::<R>::LANES)) {
            (isa.load(c, R::ZERO) + vector).store(c);
        }
    }
}
