//! Tests of convolution and pooling.

use kernspec_kernels::{Conv2d, MaxPool2d, conv2d, max_pool2d};

use crate::support::{Element, LENGTHS, assert_close, for_each_float, uniform};

pub const CONVOLUTION: Conv2d = Conv2d {
    batch: 2,
    in_channels: 4,
    out_channels: 28,
    height: 9,
    width: 11,
    kernel_h: 3,
    kernel_w: 2,
    stride: 1,
    padding: 0,
    dilation: 1,
    groups: 1,
};

fn direct_convolution(shape: &Conv2d, x: &[f64], weight: &[f64], bias: &[f64]) -> Vec<f64> {
    let &Conv2d { height, width, kernel_h, kernel_w, stride, padding, dilation, groups, .. } = shape;
    let starts = |size: usize, kernel: usize| {
        (0..).step_by(stride).take_while(move |start| start + dilation * (kernel - 1) < size + 2 * padding)
    };
    let padded = |plane: usize, row: usize, col: usize| {
        let inside = (padding..padding + height).contains(&row) && (padding..padding + width).contains(&col);
        if inside { x[(plane * height + row - padding) * width + col - padding] } else { 0.0 }
    };
    let channels = shape.in_channels / groups;
    let taps = channels * kernel_h * kernel_w;
    let mut y = Vec::new();
    for (image, filter) in (0..shape.batch).flat_map(|image| (0..shape.out_channels).map(move |filter| (image, filter)))
    {
        let first_plane = image * shape.in_channels + filter / (shape.out_channels / groups) * channels;
        for (top, left) in starts(height, kernel_h).flat_map(|top| starts(width, kernel_w).map(move |left| (top, left)))
        {
            let mut weights = weight[filter * taps..].iter();
            let mut total = bias[filter];
            for plane in first_plane..first_plane + channels {
                for i in 0..kernel_h {
                    for j in 0..kernel_w {
                        total += weights.next().unwrap() * padded(plane, top + i * dilation, left + j * dilation);
                    }
                }
            }
            y.push(total);
        }
    }
    y
}

#[test]
fn conv2d_matches_direct_convolution() {
    fn check<T: Element>() {
        for shape in [
            CONVOLUTION,
            Conv2d { stride: 2, padding: 1, groups: 2, ..CONVOLUTION },
            Conv2d { stride: 3, padding: 5, dilation: 2, ..CONVOLUTION },
            Conv2d { out_channels: 4, groups: 4, dilation: 3, ..CONVOLUTION },
            Conv2d { in_channels: 50, padding: 1, ..CONVOLUTION },
            Conv2d { kernel_h: 10, stride: 2, ..CONVOLUTION },
            Conv2d { height: 0, padding: 2, ..CONVOLUTION },
            Conv2d { batch: 0, ..CONVOLUTION },
            Conv2d { in_channels: 0, ..CONVOLUTION },
            Conv2d { out_channels: 0, ..CONVOLUTION },
        ] {
            let taps = shape.in_channels / shape.groups * shape.kernel_h * shape.kernel_w;
            let (x, x64) = uniform::<T>(shape.batch * shape.in_channels * shape.height * shape.width, 1, 0.0, 1.0);
            let (weight, weight64) = uniform(shape.out_channels * taps, 2, 0.0, 1.0);
            let (bias, bias64) = uniform(shape.out_channels, 3, 0.0, 1.0);
            let expected = direct_convolution(&shape, &x64, &weight64, &bias64);
            let scale = (taps as f64).sqrt();
            assert_close(&format!("{shape:?}"), &expected, scale, |cpu, y| conv2d(cpu, &shape, &x, &weight, &bias, y));
        }
    }
    for_each_float!(check);
}

pub const POOLING: MaxPool2d = MaxPool2d {
    channels: 3,
    height: 6,
    width: 37,
    kernel_size: 3,
    stride: 2,
    padding: 0,
    dilation: 1,
    ceil_mode: false,
};

/// The positions that each window along an axis reads.
fn pooling_windows(shape: &MaxPool2d, size: usize) -> Vec<Vec<usize>> {
    let &MaxPool2d { kernel_size, stride, padding, dilation, .. } = shape;
    let round = if shape.ceil_mode { f64::ceil } else { f64::floor };
    let room = (size + 2 * padding) as f64 - (dilation * (kernel_size - 1) + 1) as f64;
    let starts = (0..(round(room / stride as f64) + 1.0) as usize).map(|window| window * stride);
    let taps = |start: usize| {
        let positions = (0..kernel_size).filter_map(|tap| (start + tap * dilation).checked_sub(padding));
        positions.filter(|&position| position < size).collect()
    };
    starts.filter(|&start| start < size + padding).map(taps).collect()
}

#[test]
fn max_pool2d_matches_a_search_of_each_window() {
    fn check<T: Element>() {
        let kinds = [
            POOLING,
            MaxPool2d { stride: 1, padding: 1, ..POOLING },
            MaxPool2d { ceil_mode: true, ..POOLING },
            MaxPool2d { kernel_size: 2, stride: 3, padding: 1, ceil_mode: true, ..POOLING },
            MaxPool2d { kernel_size: 1, stride: 4, ceil_mode: true, ..POOLING },
            MaxPool2d { dilation: 2, padding: 1, ..POOLING },
            MaxPool2d { channels: 0, ..POOLING },
        ];
        for shape in kinds.into_iter().flat_map(|kind| LENGTHS.map(|length| MaxPool2d { width: length + 1, ..kind })) {
            let MaxPool2d { channels, height, width, .. } = shape;
            // The inputs are all negative, so that a kernel that pads with zeros fails.
            let (x, x64) = uniform::<T>(channels * height * width, 1, -2.0, 1.0);
            let mut expected = Vec::new();
            for channel in 0..channels {
                for rows in pooling_windows(&shape, height) {
                    for cols in pooling_windows(&shape, width) {
                        let offsets = rows.iter().flat_map(|row| cols.iter().map(move |col| row * width + col));
                        expected.push(offsets.map(|at| x64[channel * height * width + at]).fold(f64::MIN, f64::max));
                    }
                }
            }
            assert_close(&format!("{shape:?}"), &expected, 0.0, |cpu, y| max_pool2d(cpu, &shape, &x, y));
        }
    }
    for_each_float!(check);
}
