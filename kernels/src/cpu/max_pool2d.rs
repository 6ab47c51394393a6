//! 2D max pooling, in two separable passes: vertical, then horizontal.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::reduce::larger;
use super::threads::for_each_block;
use super::vector::{Isa, Vector};

/// The sizes of a pooling, with PyTorch's meaning. The window's settings apply to both axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaxPool2d {
    /// The batch size times the number of channels.
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    pub kernel_size: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
    pub ceil_mode: bool,
}

impl MaxPool2d {
    /// The distance from a window's first tap to its last.
    fn reach(&self) -> usize {
        self.dilation * (self.kernel_size - 1)
    }

    /// How many windows lie along an axis. `ceil_mode` adds one over the end, unless it would start in the padding.
    fn windows(&self, size: usize) -> usize {
        let overhang = if self.ceil_mode { self.stride - 1 } else { 0 };
        let starts = (size + 2 * self.padding + overhang).saturating_sub(self.reach());
        starts.min(size + self.padding).div_ceil(self.stride)
    }
}

/// The maximum of each window of `x[channels, height, width]`, ignoring NaN. A window with no number gives `-inf`.
pub fn max_pool2d<T: Float>(cpu: Cpu, shape: &MaxPool2d, x: &[T], y: &mut [T]) {
    let &MaxPool2d { channels, height, width, kernel_size, .. } = shape;
    assert!(kernel_size > 0 && shape.stride > 0 && shape.dilation > 0, "the window's sizes must be positive");
    assert!(2 * shape.padding <= kernel_size, "padding must be at most half of kernel_size");
    let (pixels, windows) = (height * width, shape.windows(height) * shape.windows(width));
    assert_eq!([x.len(), y.len()], [channels * pixels, channels * windows], "x and y must fit {shape:?}");
    for_each_block(y, windows, kernel_size, &|block, y| {
        let plane = T::widen(cpu, &x[block.start / windows * pixels..][..pixels]);
        T::write_rounded(cpu, y, |y| pool_plane(cpu, shape, &plane, y));
    });
}

fn pool_plane<R: Real>(cpu: Cpu, shape: &MaxPool2d, x: &[R], y: &mut [R]) {
    let &MaxPool2d { height, width, kernel_size, stride, padding, dilation, .. } = shape;
    let (lowest, out_w) = (R::from_f64(f64::NEG_INFINITY), shape.windows(width));
    // Pool with a stride of 1 and subsample afterwards, since contiguous loads are far faster than strided ones.
    let mut dense = vec![lowest; out_w * stride];
    let mut columns = vec![lowest; (dense.len() + shape.reach()).max(padding + width)];
    for (out_row, y) in y.chunks_mut(out_w).enumerate() {
        columns.fill(lowest);
        for tap in 0..kernel_size {
            if let Some(row) = (out_row * stride + tap * dilation).checked_sub(padding).filter(|&row| row < height) {
                max_in_place(cpu, &mut columns[padding..][..width], &x[row * width..]);
            }
        }
        dense.fill(lowest);
        for tap in 0..kernel_size {
            max_in_place(cpu, &mut dense, &columns[tap * dilation..]);
        }
        for (y, &largest) in y.iter_mut().zip(dense.iter().step_by(stride)) {
            *y = largest;
        }
    }
}

/// `largest[i] = max(largest[i], x[i])`.
fn max_in_place<R: Real>(cpu: Cpu, largest: &mut [R], x: &[R]) {
    dispatch!(cpu, isa => max_vectors(isa, largest, x));
}

#[inline(always)]
fn max_vectors<I: Isa, R: Real>(isa: I, largest: &mut [R], x: &[R]) {
    let lanes = I::Vector::<R>::LANES;
    for (largest, x) in largest.chunks_mut(lanes).zip(x.chunks(lanes)) {
        larger::<I, R>(isa.load(largest, R::ZERO), isa.load(x, R::ZERO)).store(largest);
    }
}
