//! 2D convolution: by im2col and a matmul, or directly when the stride is 1 and there are few filters.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::matmul::add_product;
use super::threads::{for_each_block, rows_per_block};
use super::vector::{Isa, MAX_LANES, Vector};

/// With fewer filters in a group, im2col costs more than the matmul saves.
const MIN_FILTERS_FOR_IM2COL: usize = 6;
/// Output vectors that the direct path computes at once. Independent accumulators hide the FMA latency.
const ROW_VECTORS: usize = 8;

/// The sizes of a convolution, with PyTorch's meaning. `stride`, `padding` and `dilation` apply to both axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv2d {
    pub batch: usize,
    pub in_channels: usize,
    pub out_channels: usize,
    pub height: usize,
    pub width: usize,
    pub kernel_h: usize,
    pub kernel_w: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
    pub groups: usize,
}

impl Conv2d {
    /// The output's height and width: zero along an axis where the kernel does not fit.
    fn output_size(&self) -> [usize; 2] {
        [(self.height, self.kernel_h), (self.width, self.kernel_w)].map(|(input, kernel)| {
            let slack = (input + 2 * self.padding + self.dilation).checked_sub(self.dilation * kernel + 1);
            slack.map_or(0, |slack| slack / self.stride + 1)
        })
    }

    /// The position along an axis of length `size` that `tap` reads for `output`, or `None` in the padding.
    fn source(&self, output: usize, tap: usize, size: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.padding).filter(|&position| position < size)
    }
}

/// Cross-correlates `x[batch, in_channels, height, width]` with
/// `weight[out_channels, in_channels / groups, kernel_h, kernel_w]`, and adds `bias[out_channels]`.
pub fn conv2d<T: Float>(cpu: Cpu, shape: &Conv2d, x: &[T], weight: &[T], bias: &[T], y: &mut [T]) {
    let &Conv2d { batch, in_channels, out_channels, groups, .. } = shape;
    assert!(shape.stride > 0 && groups > 0, "stride and groups must be positive");
    assert!(in_channels % groups == 0 && out_channels % groups == 0, "groups must divide both channel counts");
    let pixels: usize = shape.output_size().iter().product();
    let filters = out_channels / groups;
    let taps = in_channels / groups * shape.kernel_h * shape.kernel_w;
    let group_len = in_channels / groups * shape.height * shape.width;
    assert_eq!(
        [x.len(), weight.len(), bias.len(), y.len()],
        [batch * groups * group_len, out_channels * taps, out_channels, batch * out_channels * pixels],
        "x, weight, bias and y must fit {shape:?}"
    );

    let (weight, bias) = (T::widen(cpu, weight), T::widen(cpu, bias));
    if shape.stride == 1 && filters < MIN_FILTERS_FOR_IM2COL {
        return direct(cpu, shape, &T::widen(cpu, x), (&weight, &bias), y);
    }
    // A block is one group of one image.
    for_each_block(y, filters * pixels, taps.div_ceil(4), &|block, y| {
        let index = block.start / block.len();
        let first_filter = index % groups * filters;
        let patches = im2col(shape, &T::widen(cpu, &x[index * group_len..][..group_len]), taps);
        T::write_rounded(cpu, y, |y| {
            for (plane, &bias) in y.chunks_mut(pixels).zip(&bias[first_filter..]) {
                plane.fill(bias);
            }
            add_product(cpu, &weight[first_filter * taps..][..filters * taps], &patches, y, filters, pixels, taps);
        });
    });
}

/// Direct convolution, one output row at a time. The stride must be 1.
fn direct<T: Float>(cpu: Cpu, shape: &Conv2d, x: &[T::Real], (weight, bias): (&[T::Real], &[T::Real]), y: &mut [T]) {
    let &Conv2d { in_channels, out_channels, height, width, kernel_h, padding, groups, .. } = shape;
    let ([out_h, out_w], depth) = (shape.output_size(), in_channels / groups);
    let (taps, line_len) = (depth * kernel_h * shape.kernel_w, width + 2 * padding + ROW_VECTORS * MAX_LANES);
    for_each_block(y, 16 * rows_per_block(out_w) * out_w, taps.div_ceil(4), &|block, y| {
        // A line buffer: the padded input rows that one output row reads, each tagged with its offset in `x`.
        let mut lines = vec![(None, vec![T::Real::ZERO; line_len]); depth * kernel_h];
        T::write_rounded(cpu, y, |y| {
            for (y, number) in y.chunks_mut(out_w).zip(block.start / out_w..) {
                let (image, filter) = (number / out_h / out_channels, number / out_h % out_channels);
                let first_plane = image * in_channels + filter / (out_channels / groups) * depth;
                for slot in 0..lines.len() {
                    let row = shape.source(number % out_h, slot % kernel_h, height);
                    let start = row.map(|row| ((first_plane + slot / kernel_h) * height + row) * width);
                    // The window moved down one row, so the next line of the buffer usually holds this row already.
                    if lines.get(slot + 1).is_some_and(|(tag, _)| *tag == start) {
                        lines.swap(slot, slot + 1);
                    }
                    let (tag, line) = &mut lines[slot];
                    match (std::mem::replace(tag, start) == start, start) {
                        (true, _) => {}
                        (false, Some(start)) => line[padding..][..width].copy_from_slice(&x[start..][..width]),
                        (false, None) => line.fill(Real::ZERO),
                    }
                }
                let weights = &weight[filter * taps..][..taps];
                dispatch!(cpu, isa => convolve_row(isa, shape, &lines, (weights, bias[filter]), y));
            }
        });
    });
}

/// Computes one output row from the line buffer.
#[inline(always)]
fn convolve_row<I: Isa, R: Real>(
    isa: I,
    shape: &Conv2d,
    lines: &[(Option<usize>, Vec<R>)],
    (weights, bias): (&[R], R),
    y: &mut [R],
) {
    let lanes = I::Vector::<R>::LANES;
    let step = ROW_VECTORS * lanes;
    for (y, col) in y.chunks_mut(step).zip((0..).step_by(step)) {
        let mut totals = [isa.splat(R::ZERO); ROW_VECTORS];
        for ((_, line), weights) in lines.iter().zip(weights.chunks_exact(shape.kernel_w.max(1))) {
            for (tap, &weight) in weights.iter().enumerate() {
                let (window, weight) = (&line[col + tap * shape.dilation..][..step], isa.splat(weight));
                for (vector, total) in totals.iter_mut().enumerate() {
                    *total = weight.mul_add(isa.load(&window[vector * lanes..], R::ZERO), *total);
                }
            }
        }
        for (vector, total) in totals.into_iter().enumerate() {
            if let Some(y) = y.get_mut(vector * lanes..) {
                (isa.splat(bias) + total).store(y);
            }
        }
    }
}

/// The matrix `[taps, output pixels]` of the input value that each filter tap reads, for one group's channels.
fn im2col<R: Real>(shape: &Conv2d, channels: &[R], taps: usize) -> Vec<R> {
    let [out_h, out_w] = shape.output_size();
    let mut patches = vec![R::ZERO; taps * out_h * out_w];
    for (tap, plane) in patches.chunks_mut(out_h * out_w).enumerate() {
        let channel = tap / (shape.kernel_h * shape.kernel_w);
        let (tap_row, tap_col) = (tap / shape.kernel_w % shape.kernel_h, tap % shape.kernel_w);
        for (out_row, line) in plane.chunks_mut(out_w).enumerate() {
            let Some(row) = shape.source(out_row, tap_row, shape.height) else { continue };
            let input = &channels[(channel * shape.height + row) * shape.width..][..shape.width];
            for (out_col, value) in line.iter_mut().enumerate() {
                if let Some(col) = shape.source(out_col, tap_col, shape.width) {
                    *value = input[col];
                }
            }
        }
    }
    patches
}
