//! The graph's reductions, scans and products, which work along an axis.

use kernspec_kernels::primitives::{Kind, Operation, Primitive};
use kernspec_oracles::graph::op::{Reduction, Scan};
use kernspec_oracles::strided::Strided;

use super::builder::{Builder, Tensor};

/// The most terms that one thread folds. A longer row is folded in stages, so that it keeps many threads busy.
const RUN: usize = 256;
/// The most that one thread scatters in a launch, since some drivers cut long loops short.
const SCATTERED: usize = 1 << 14;

pub fn arange(builder: &Builder, length: usize) -> Tensor<'_> {
    let numbers = builder.fresh(Kind::Signed, &[length]);
    builder.step(Primitive::Arange, Kind::Signed, &[length], 1, &[(&numbers, 0)]);
    numbers
}

fn last_axis(x: &Tensor) -> (usize, usize) {
    let axis = x.shape().len() - 1;
    (axis, x.shape()[axis])
}

/// With one more axis, of length 1, at `axis`.
fn with_axis<'b>(x: &Tensor<'b>, axis: usize) -> Tensor<'b> {
    let mut wider = x.clone();
    wider.layout.shape.insert(axis, 1);
    wider.layout.strides.insert(axis, 0);
    wider
}

fn fold_into(target: &Tensor, operation: Operation, x: &Tensor) {
    let (axis, length) = last_axis(x);
    let (first, stride) = x.terms(axis);
    x.builder.step(Primitive::Fold(operation), x.kind, target.shape(), length, &[(target, 0), (&first, stride)]);
}

fn fold<'b>(operation: Operation, x: &Tensor<'b>) -> Tensor<'b> {
    let (axis, length) = last_axis(x);
    let outer = &x.shape()[..axis];
    if length == 0 {
        return x.number(if operation == Operation::Mul { 1.0 } else { 0.0 }).broadcast(outer);
    }
    if length <= RUN {
        let folded = x.builder.fresh(x.kind, outer);
        fold_into(&folded, operation, x);
        return folded;
    }
    let (runs, partial) = (length / RUN, x.builder.fresh(x.kind, &[outer, &[length.div_ceil(RUN)]].concat()));
    let mut whole_runs = with_axis(&x.part(axis, 0..RUN), axis);
    (whole_runs.layout.shape[axis], whole_runs.layout.strides[axis]) = (runs, x.layout.strides[axis] * RUN as isize);
    fold_into(&partial.part(axis, 0..runs), operation, &whole_runs);
    fold_into(
        &partial.part(axis, runs..length.div_ceil(RUN)),
        operation,
        &with_axis(&x.part(axis, runs * RUN..length), axis),
    );
    fold(operation, &partial)
}

pub fn reduce<'b>(op: Reduction, x: &Tensor<'b>) -> Tensor<'b> {
    let extreme = match op {
        Reduction::Sum => return fold(Operation::Add, x),
        Reduction::Prod => return fold(Operation::Mul, x),
        Reduction::Max => return fold(Operation::Max, x),
        Reduction::Min => return fold(Operation::Min, x),
        Reduction::Argmax => fold(Operation::Max, x),
        Reduction::Argmin => fold(Operation::Min, x),
    };
    let (axis, length) = last_axis(x);
    let wins = (x.equals(with_axis(&extreme, axis)) + x.differs(x)).to(Kind::Signed);
    fold(Operation::Min, &wins.pick(arange(x.builder, length), length as f64))
}

pub fn scan<'b>(op: Scan, x: &Tensor<'b>) -> Tensor<'b> {
    let (builder, (axis, length)) = (x.builder, last_axis(x));
    if op == Scan::Cumsum {
        // Each round adds what lies twice as far back as in the round before.
        let distances = (0..usize::BITS).map(|round| 1 << round).take_while(|&distance| distance < length);
        return distances.fold(x.clone(), |sums, distance| {
            let next = builder.fresh(x.kind, x.shape());
            sums.part(axis, 0..distance).copy_to(&next.part(axis, 0..distance));
            let [target, own] = [&next, &sums].map(|tensor| tensor.part(axis, distance..length));
            let tensors = [(&target, 0), (&own, 0), (&sums.part(axis, 0..length - distance), 0)];
            builder.step(Primitive::Map(Operation::Add), x.kind, target.shape(), 1, &tensors);
            next
        });
    }
    let (keys, order) = (x.packed(), builder.fresh(Kind::Signed, x.shape()));
    builder.step(Primitive::Argsort, x.kind, x.shape(), length, &[(&order, 0), (&keys, 0)]);
    let mut rows = Strided::packed(x.shape());
    rows.strides[axis] = 0;
    if op == Scan::Argsort { order } else { gather(&keys.view(&rows), &order, length, 1) }
}

/// `starts` is where index 0 leads.
pub fn gather<'b>(starts: &Tensor<'b>, indices: &Tensor, bound: usize, stride: usize) -> Tensor<'b> {
    let taken = starts.builder.fresh(starts.kind, starts.shape());
    let tensors = [(&taken, 0), (starts, stride as isize), (indices, 0)];
    // The oracle refuses any index into an empty axis.
    starts.builder.step(Primitive::Gather { bound }, starts.kind, starts.shape(), bound.min(1), &tensors);
    taken
}

/// `places` has a stride of 0 along the indexed axis.
pub fn scatter_add<'b>(
    [base, indices, terms]: [&Tensor<'b>; 3],
    places: &Strided,
    bound: usize,
    stride: usize,
) -> Tensor<'b> {
    let sums = base.apply(Operation::Copy);
    let axis = places.strides.iter().take_while(|&&stride| stride != 0).count();
    let lines = sums.view(places).terms(axis).0;
    for start in (0..places.shape[axis] * bound.min(1)).step_by(SCATTERED) {
        let run = start..places.shape[axis].min(start + SCATTERED);
        let [(indices, next_index), (terms, next_term)] =
            [indices, terms].map(|x| x.part(axis, run.clone()).terms(axis));
        let tensors = [(&lines, stride as isize), (&terms, next_term), (&indices, next_index)];
        sums.builder.step(Primitive::ScatterAdd { bound }, sums.kind, lines.shape(), run.len(), &tensors);
    }
    sums
}

/// `[batch, m, k] @ [batch, k, n]`.
pub fn contract<'b>(a: &Tensor<'b>, b: &Tensor<'b>, shape: &[usize]) -> Tensor<'b> {
    let mut columns = b.clone();
    columns.layout.shape.swap(1, 2);
    columns.layout.strides.swap(1, 2);
    let (rows, columns, length) = (with_axis(a, 2), with_axis(&columns, 1), a.shape()[2]);
    if a.kind != Kind::Real || length == 0 {
        return fold(Operation::Add, &(rows * columns));
    }
    let (product, (rows, along_row), (columns, along_column)) =
        (a.builder.fresh(Kind::Real, shape), rows.terms(3), columns.terms(3));
    let tensors = [(&product, 0), (&rows, along_row), (&columns, along_column)];
    a.builder.step(Primitive::Contract, Kind::Real, shape, length, &tensors);
    product
}
