//! Convolution and pooling, as matrix products and reductions over a strided view of sliding windows (im2col).

use super::Body::Native;
use super::shape::flipped;
use super::{Call, Definition};
use crate::dtype::Scalar;
use crate::graph::op::{Binary, Hint, Reduction};
use crate::graph::{Checked, Graph, Kind, NodeId};
use crate::strided::{Strided, count};

pub const DEFINITIONS: &[Definition] = &[
    ("conv1d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", Native(|call| convolve(call, 1))),
    ("conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", Native(|call| convolve(call, 2))),
    ("conv3d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1)", Native(|call| convolve(call, 3))),
    (
        "conv_transpose1d(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
        Native(|call| convolve_transposed(call, 1)),
    ),
    (
        "conv_transpose2d(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
        Native(|call| convolve_transposed(call, 2)),
    ),
    (
        "conv_transpose3d(x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1)",
        Native(|call| convolve_transposed(call, 3)),
    ),
    (
        "max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
        Native(|call| max_pool(call, 2)),
    ),
    (
        "max_pool3d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False)",
        Native(|call| max_pool(call, 3)),
    ),
    (
        "avg_pool2d(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True)",
        Native(|call| avg_pool(call, 2)),
    ),
    (
        "avg_pool3d(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True)",
        Native(|call| avg_pool(call, 3)),
    ),
];

/// How a window moves along one axis.
#[derive(Clone, Copy)]
struct WindowAxis {
    size: usize,
    stride: usize,
    padding: usize,
    dilation: usize,
    ceil_mode: bool,
}

impl WindowAxis {
    /// The number of windows, and how far the last one reaches past the padding. `None` if no window fits.
    fn positions(self, length: usize) -> Option<(usize, usize)> {
        let reach = self.size.checked_sub(1)?.checked_mul(self.dilation)?.checked_add(1)?;
        let padded = length + 2 * self.padding;
        let slack = if self.ceil_mode { self.stride.checked_sub(1)? } else { 0 };
        let mut last = (padded + slack).checked_sub(reach)?.checked_div(self.stride)?;
        if self.ceil_mode && last * self.stride >= length + self.padding {
            last = last.checked_sub(1)?;
        }
        Some((last + 1, (last * self.stride + reach).saturating_sub(padded)))
    }
}

/// Reads the argument at `position` as one size for each of `rank` spatial axes. A single size applies to all.
pub fn per_axis(call: &Call, position: usize, rank: usize) -> Checked<Vec<usize>> {
    match call.sizes(position)? {
        one if one.len() == 1 => Ok(vec![one[0]; rank]),
        each if each.len() == rank => Ok(each),
        other => Err(format!("expected one size or {rank}, found {other:?}")),
    }
}

/// Views `[leading…, spatial…]` as `[leading…, positions…, window…]`. The padding holds `fill`. With `ceil_mode`, a
/// window may reach past the padding, and reads `beyond` there.
fn windows(
    graph: &mut Graph,
    mut x: NodeId,
    window_axes: &[WindowAxis],
    fill: Scalar,
    beyond: Scalar,
) -> Checked<NodeId> {
    let shape = graph[x].shape.clone();
    let leading = shape.len().checked_sub(window_axes.len()).ok_or(format!("shape {shape:?} has too few axes"))?;
    let (fill, beyond) = (graph.constant(fill), graph.constant(beyond));
    for (axis, window_axis) in (leading..).zip(window_axes) {
        x = graph.pad(x, axis, (window_axis.padding, window_axis.padding), fill)?;
    }
    let mut counts = Vec::new();
    for (axis, window_axis) in (leading..).zip(window_axes) {
        let WindowAxis { size, stride, padding, dilation, .. } = *window_axis;
        let (positions, overhang) = window_axis.positions(shape[axis]).ok_or_else(|| {
            format!(
                "a window of {size} (stride {stride}, padding {padding}, dilation {dilation}) does not fit axis {axis} \
                 of shape {shape:?}; rule this out with `require`"
            )
        })?;
        x = graph.pad(x, axis, (0, overhang), beyond)?;
        counts.push(positions);
    }
    let mut layout = Strided::packed(&graph[x].shape);
    for (axis, window_axis) in (leading..).zip(window_axes) {
        let step = layout.strides[axis];
        (layout.shape[axis], layout.strides[axis]) =
            (counts[axis - leading], step.saturating_mul(window_axis.stride as isize));
        layout.shape.push(window_axis.size);
        layout.strides.push(step.saturating_mul(window_axis.dilation as isize));
    }
    graph.view(x, layout)
}

fn convolve(call: &mut Call, rank: usize) -> Checked<NodeId> {
    let ([x, weight], groups) = (call.tensors()?, call.size(6)?);
    let (image, filters) = (call.shape_of(x), call.shape_of(weight));
    let leading = image.len().saturating_sub(rank + 1);
    let fits = (rank + 1..=rank + 2).contains(&image.len()) && filters.len() == rank + 2 && groups > 0;
    if !fits || Some(image[leading]) != filters[1].checked_mul(groups) || filters[0] % groups != 0 {
        return Err(shape_mismatch(&image, &filters, groups));
    }
    let (stride, dilation) = (per_axis(call, 3, rank)?, per_axis(call, 5, rank)?);
    let (x, padding) = match call.text(4).ok() {
        None => (x, per_axis(call, 4, rank)?),
        Some("valid") => (x, vec![0; rank]),
        Some("same") if stride.iter().all(|&step| step == 1) => {
            (pad_to_keep_size(call.graph(), x, &filters[2..], &dilation)?, vec![0; rank])
        }
        Some(_) => return Err("`padding` is a size, 'valid', or 'same' with a stride of 1".into()),
    };
    let window_axis = |axis: usize| WindowAxis {
        size: filters[2 + axis],
        stride: stride[axis],
        padding: padding[axis],
        dilation: dilation[axis],
        ceil_mode: false,
    };
    correlate(call, [x, weight], &(0..rank).map(window_axis).collect::<Vec<_>>(), groups)
}

fn shape_mismatch(image: &[usize], filters: &[usize], groups: usize) -> String {
    format!("an input of shape {image:?} and a weight of shape {filters:?} do not fit, in {groups} groups")
}

/// Cross-correlates `x` with `weight` as one batched matmul, and adds the call's bias.
fn correlate(call: &mut Call, [x, weight]: [NodeId; 2], window_axes: &[WindowAxis], groups: usize) -> Checked<NodeId> {
    let (image, filters, rank) = (call.shape_of(x), call.shape_of(weight), window_axes.len());
    let leading = image.len() - rank - 1;
    let bias = if call.is_none(2) { None } else { Some(call.tensor(2)?) };
    let graph = call.graph();

    let patches = windows(graph, x, window_axes, Scalar::Int(0), Scalar::Int(0))?;
    let first = leading + 1;
    let positions = graph[patches].shape[first..first + rank].to_vec();
    let order: Vec<usize> = (0..first).chain(first + rank..first + 2 * rank).chain(first..first + rank).collect();
    let patches = graph.permute(patches, &order)?;
    let inner = count(&filters[1..]);
    let patches = graph.reshape(patches, &[count(&image[..leading]), groups, inner, count(&positions)])?;
    let weight = graph.reshape(weight, &[groups, filters[0] / groups, inner])?;
    let product = graph.matmul(weight, patches)?;
    let y = graph.reshape(product, &[&image[..leading], &filters[..1], &positions].concat())?;
    let Some(bias) = bias else { return Ok(y) };
    let bias = graph.reshape(bias, &[&filters[..1], &vec![1; rank]].concat())?;
    graph.binary(Binary::Add, y, bias)
}

/// A transposed convolution is a plain one, on the input with zeros inserted for the stride, and with the weight
/// flipped and its channel axes swapped.
fn convolve_transposed(call: &mut Call, rank: usize) -> Checked<NodeId> {
    let ([mut x, weight], groups) = (call.tensors()?, call.size(6)?);
    let (image, filters) = (call.shape_of(x), call.shape_of(weight));
    let leading = image.len().saturating_sub(rank + 1);
    let fits = (rank + 1..=rank + 2).contains(&image.len()) && filters.len() == rank + 2 && groups > 0;
    if !fits || image[leading] != filters[0] || filters[0] % groups != 0 || filters.contains(&0) {
        return Err(shape_mismatch(&image, &filters, groups));
    }
    let (stride, padding) = (per_axis(call, 3, rank)?, per_axis(call, 4, rank)?);
    let (extra, dilation) = (per_axis(call, 5, rank)?, per_axis(call, 7, rank)?);
    let (graph, mut window_axes) = (call.graph(), Vec::new());
    for (at, axis) in (leading + 1..image.len()).enumerate() {
        if image[axis] == 0 || stride[at] == 0 || extra[at] >= stride[at].max(dilation[at]) {
            return Err("this needs an input, a stride, and an `output_padding` below the stride or dilation".into());
        }
        let (size, zero) = (filters[2 + at], graph.int(0));
        let border = (size - 1).saturating_mul(dilation[at]);
        x = insert_zeros(graph, x, axis, stride[at])?;
        x = graph.pad(x, axis, (border, border.saturating_add(extra[at])), zero)?;
        let end = graph[x].shape[axis].saturating_sub(padding[at]);
        x = graph.narrow(x, axis, padding[at].min(end), end)?;
        window_axes.push(WindowAxis { size, stride: 1, padding: 0, dilation: dilation[at], ceil_mode: false });
    }
    let weight = graph.reshape(weight, &[groups, filters[0] / groups, filters[1], count(&filters[2..])])?;
    let weight = flipped(graph, weight, [3])?;
    let weight = graph.permute(weight, &[0, 2, 1, 3])?;
    let weight = graph.reshape(weight, &[&[groups * filters[1], filters[0] / groups], &filters[2..]].concat())?;
    correlate(call, [x, weight], &window_axes, groups)
}

/// Inserts `stride - 1` zeros between neighbours along `axis`, which must not be empty.
fn insert_zeros(graph: &mut Graph, x: NodeId, axis: usize, stride: usize) -> Checked<NodeId> {
    let (mut shape, zero) = (graph[x].shape.clone(), graph.int(0));
    let singles = graph.reshape(x, &[&shape[..=axis], &[1], &shape[axis + 1..]].concat())?;
    let runs = graph.pad(singles, axis + 1, (0, stride - 1), zero)?;
    shape[axis] *= stride;
    let joined = graph.reshape(runs, &shape)?;
    graph.narrow(joined, axis, 0, shape[axis] - (stride - 1))
}

/// PyTorch's `padding='same'`. If the total padding is odd, the extra element goes at the end.
fn pad_to_keep_size(graph: &mut Graph, mut x: NodeId, sizes: &[usize], dilation: &[usize]) -> Checked<NodeId> {
    let (zero, leading) = (graph.int(0), graph[x].shape.len() - sizes.len());
    for (axis, (size, dilation)) in (leading..).zip(sizes.iter().zip(dilation)) {
        let width = size.saturating_sub(1).saturating_mul(*dilation);
        x = graph.pad(x, axis, (width / 2, width.div_ceil(2)), zero)?;
    }
    Ok(x)
}

/// There is a `dilation` for each axis that is pooled.
fn pool_axes(call: &Call, dilation: &[usize], ceil_mode: bool) -> Checked<Vec<WindowAxis>> {
    let rank = dilation.len();
    let (size, padding) = (per_axis(call, 1, rank)?, per_axis(call, 3, rank)?);
    let stride = per_axis(call, if call.is_none(2) { 1 } else { 2 }, rank)?;
    Ok(Vec::from_iter((0..rank).map(|axis| WindowAxis {
        size: size[axis],
        stride: stride[axis],
        padding: padding[axis],
        dilation: dilation[axis],
        ceil_mode,
    })))
}

fn pool(
    graph: &mut Graph,
    op: Reduction,
    x: NodeId,
    window_axes: &[WindowAxis],
    borders: (Scalar, Scalar),
) -> Checked<NodeId> {
    let patches = windows(graph, x, window_axes, borders.0, borders.1)?;
    let rank = graph[patches].shape.len();
    graph.reduce(op, patches, &Vec::from_iter(rank - window_axes.len()..rank), false)
}

fn max_pool(call: &mut Call, rank: usize) -> Checked<NodeId> {
    let (x, window_axes) = (call.tensor(0)?, pool_axes(call, &per_axis(call, 4, rank)?, call.flag(5)?)?);
    let lowest = match call.graph()[x].kind {
        Kind::Float | Kind::Complex => Scalar::Float(f64::NEG_INFINITY),
        Kind::Int => Scalar::Int(i64::MIN),
        Kind::Bool | Kind::Unsigned => Scalar::Bool(false),
    };
    pool(call.graph(), Reduction::Max, x, &window_axes, (lowest, lowest))
}

fn avg_pool(call: &mut Call, rank: usize) -> Checked<NodeId> {
    let (x, window_axes, count_padding) =
        (call.tensor(0)?, pool_axes(call, &vec![1; rank], call.flag(4)?)?, call.flag(5)?);
    let (shape, graph, zero) = (call.shape_of(x), call.graph(), Scalar::Int(0));
    let sums = pool(graph, Reduction::Sum, x, &window_axes, (zero, zero))?;
    let one = graph.int(1);
    let ones = graph.broadcast_to(one, &shape[shape.len() - rank..])?;
    let counts = pool(graph, Reduction::Sum, ones, &window_axes, (Scalar::Int(count_padding.into()), zero))?;
    let means = graph.binary(Binary::Div, sums, counts)?;
    Ok(graph.hint(Hint::Inexact, means))
}
