//! A list of steps in the making, and the moves that views and indexing come down to.

use kernspec_oracles::dtype::{Dtype, Scalar};
use kernspec_oracles::strided::{Strided, count};

use crate::backend::{Formula, Step, Term};

/// The most axes that a `slice` or a `transpose` has.
const MAX_RANK: usize = 8;

#[derive(Default)]
pub struct Steps(pub Vec<Step>);

pub fn term(step: usize) -> Term {
    Term::Step { step }
}

fn sizes(sizes: impl IntoIterator<Item = usize>) -> Term {
    Term::List(sizes.into_iter().map(|size| Term::Int(size as i64)).collect())
}

impl Steps {
    pub fn push(&mut self, op: &str, args: Vec<Term>, shape: &[usize], dtype: Dtype) -> usize {
        self.0.push(Step { op: op.into(), args, shape: shape.into(), dtype });
        self.0.len() - 1
    }

    /// A step in the dtype of its first operand.
    pub fn apply(&mut self, op: &str, operands: &[usize], shape: &[usize]) -> usize {
        self.push(op, operands.iter().copied().map(term).collect(), shape, self.0[operands[0]].dtype)
    }

    /// The first operand of `step`, if that is an `op`.
    pub fn under(&self, op: &str, step: usize) -> Option<usize> {
        match self.0[step].args.first() {
            Some(&Term::Step { step: operand }) if self.0[step].op == op => Some(operand),
            _ => None,
        }
    }

    pub fn constant(&mut self, value: Scalar, dtype: Dtype) -> usize {
        self.push("constant", vec![value.into()], &[], dtype)
    }

    pub fn filled(&mut self, value: i64, shape: &[usize], dtype: Dtype) -> usize {
        let value = self.constant(Scalar::Int(value), dtype);
        self.broadcast(value, shape)
    }

    pub fn with_number(&mut self, op: &str, x: usize, number: i64) -> usize {
        let (shape, number) = (self.0[x].shape.clone(), self.constant(Scalar::Int(number), self.0[x].dtype));
        self.apply(op, &[x, number], &shape)
    }

    pub fn cast(&mut self, x: usize, dtype: Dtype) -> usize {
        let shape = self.0[x].shape.clone();
        if self.0[x].dtype == dtype { x } else { self.push("cast", vec![term(x)], &shape, dtype) }
    }

    pub fn reshape(&mut self, x: usize, shape: &[usize]) -> usize {
        let x = self.under("reshape", x).unwrap_or(x);
        if self.0[x].shape == shape { x } else { self.apply("reshape", &[x], shape) }
    }

    pub fn flatten(&mut self, x: usize) -> usize {
        self.reshape(x, &[count(&self.0[x].shape)])
    }

    pub fn broadcast(&mut self, x: usize, shape: &[usize]) -> usize {
        if self.0[x].shape == shape { x } else { self.apply("broadcast_to", &[x], shape) }
    }

    pub fn concatenate(&mut self, parts: &[usize], axis: usize, shape: &[usize]) -> usize {
        let filled = Vec::from_iter(parts.iter().filter(|&&part| self.0[part].shape[axis] > 0).map(|&part| term(part)));
        self.push("concatenate", vec![Term::List(filled), Term::Int(axis as i64)], shape, self.0[parts[0]].dtype)
    }

    /// The row-major index of each of the `places`.
    pub fn indices(&mut self, places: &Strided) -> usize {
        let rank = places.shape.len();
        let (mut total, mut shape) = (self.constant(Scalar::Int(places.offset as i64), Dtype::I64), vec![1; rank]);
        for axis in (0..rank).filter(|&axis| places.shape[axis] > 1 && places.strides[axis] != 0) {
            let (mut alone, length) = (vec![1; rank], places.shape[axis]);
            (alone[axis], shape[axis]) = (length, length);
            let counted = self.push("arange", Vec::new(), &[length], Dtype::I64);
            let moves = self.with_number("mul", counted, places.strides[axis] as i64);
            let moves = self.reshape(moves, &alone);
            total = self.apply("add", &[total, moves], &shape);
        }
        self.broadcast(total, &places.shape)
    }

    /// The elements of `x` at row-major `indices`.
    pub fn take(&mut self, x: usize, indices: usize) -> usize {
        let (shape, operands) = (self.0[indices].shape.clone(), [self.flatten(x), self.flatten(indices)]);
        let taken = self.apply("take", &operands, &[count(&shape)]);
        self.reshape(taken, &shape)
    }

    pub fn view(&mut self, x: usize, places: &Strided) -> usize {
        let Some(viewed) = self.strided(x, places) else {
            let indices = self.indices(places);
            return self.take(x, indices);
        };
        self.reshape(viewed, &places.shape)
    }

    /// A view as a slice, a transposition and a broadcast, which cost a framework no copy. Not every view is one.
    fn strided(&mut self, mut x: usize, places: &Strided) -> Option<usize> {
        let mut runs: Vec<(usize, isize)> = Vec::new();
        for (&length, &stride) in places.shape.iter().zip(&places.strides).filter(|(length, _)| **length > 1) {
            match runs.last_mut() {
                Some(last) if last.1 == stride * length as isize => *last = (last.0 * length, stride),
                _ => runs.push((length, stride)),
            }
        }
        let moving = Vec::from_iter(runs.iter().filter(|(_, stride)| *stride != 0));
        let mut order = Vec::from_iter(0..moving.len());
        order.sort_by_key(|&run| -moving[run].1);

        let (mut parent, mut starts, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let (mut outer, mut offset) = (count(&self.0[x].shape), places.offset);
        for (length, stride) in order.iter().map(|&run| *moving[run]).chain([(1, 1)]) {
            let stride = usize::try_from(stride).ok().filter(|stride| outer % stride == 0)?;
            if offset / stride + length > outer / stride || runs.len() >= MAX_RANK {
                return None;
            }
            parent.push(outer / stride);
            starts.push(offset / stride);
            kept.push(length);
            (outer, offset) = (stride, offset % stride);
        }
        if kept != parent {
            let whole = self.reshape(x, &parent);
            x = self.push("slice", vec![term(whole), sizes(starts)], &kept, self.0[x].dtype);
        }
        if !order.is_sorted() {
            let sorted = self.reshape(x, &kept[..moving.len()]);
            let axes = sizes((0..order.len()).filter_map(|run| order.iter().position(|&other| other == run)));
            let shape = Vec::from_iter(moving.iter().map(|(length, _)| *length));
            x = self.push("transpose", vec![term(sorted), axes], &shape, self.0[x].dtype);
        }
        if moving.len() < runs.len() {
            let once =
                self.reshape(x, &Vec::from_iter(runs.iter().map(|&(n, stride)| if stride == 0 { 1 } else { n })));
            x = self.broadcast(once, &Vec::from_iter(runs.iter().map(|(length, _)| *length)));
        }
        Some(x)
    }

    /// Drops the steps that no result needs.
    pub fn finish(mut self, mut results: Vec<usize>) -> Formula {
        let mut is_needed = vec![false; self.0.len()];
        results.iter().for_each(|&result| is_needed[result] = true);
        for (number, step) in self.0.iter_mut().enumerate().rev() {
            if is_needed[number] {
                step.operands().for_each(|operand| is_needed[*operand] = true);
            }
        }
        let (mut steps, mut numbers) = (Vec::new(), Vec::new());
        for (mut step, is_needed) in self.0.into_iter().zip(is_needed) {
            step.operands().for_each(|operand| *operand = numbers[*operand]);
            numbers.push(steps.len());
            steps.extend(is_needed.then_some(step));
        }
        results.iter_mut().for_each(|result| *result = numbers[*result]);
        Formula { steps, results }
    }
}
