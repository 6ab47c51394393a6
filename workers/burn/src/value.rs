//! Tensors whose rank is known only at run time. In Burn the rank is part of the type, so each value is a flat tensor
//! with a separate shape.

use burn::tensor::{Bool, Int, Tensor};

#[derive(Clone)]
pub enum Flat {
    Float(Tensor<1>),
    Int(Tensor<1, Int>),
    Bool(Tensor<1, Bool>),
}

#[derive(Clone)]
pub struct Value {
    pub flat: Flat,
    pub shape: Vec<usize>,
}

/// Applies `$body` to a float, integer or boolean tensor, and keeps its kind.
macro_rules! each_kind {
    ($flat:expr, $x:ident => $body:expr) => {
        match $flat {
            Flat::Float($x) => Flat::Float($body),
            Flat::Int($x) => Flat::Int($body),
            Flat::Bool($x) => Flat::Bool($body),
        }
    };
}

/// Evaluates `$body` with the run-time `$length` as the compile-time constant `$rank`.
macro_rules! with_rank {
    ($length:expr, $rank:ident => $body:expr) => {
        with_rank!($length, $rank => $body, 1 2 3 4 5 6 7 8)
    };
    ($length:expr, $rank:ident => $body:expr, $($each:literal)*) => {
        match $length {
            $($each => {
                const $rank: usize = $each;
                $body
            })*
            other => panic!("this worker takes no tensor of {other} axes here"),
        }
    };
}

pub(crate) use {each_kind, with_rank};

pub fn fixed<const N: usize>(sizes: &[usize]) -> [usize; N] {
    sizes.try_into().unwrap_or_else(|_| panic!("Burn takes {N} axes here, not {sizes:?}"))
}

pub fn count(shape: &[usize]) -> usize {
    shape.iter().product()
}

impl Value {
    pub fn float(&self) -> Tensor<1> {
        if let Flat::Float(x) = &self.flat { x.clone() } else { panic!("expected floats") }
    }

    pub fn int(&self) -> Tensor<1, Int> {
        if let Flat::Int(x) = &self.flat { x.clone() } else { panic!("expected integers") }
    }

    pub fn bool(&self) -> Tensor<1, Bool> {
        if let Flat::Bool(x) = &self.flat { x.clone() } else { panic!("expected conditions") }
    }

    /// The shape as `[before, axis, after]`, with the axes on each side of `axis` merged.
    pub fn around(&self, axis: usize) -> [usize; 3] {
        [count(&self.shape[..axis]), self.shape[axis], count(&self.shape[axis + 1..])]
    }

    /// The float tensor with rank `N`. Extra leading axes are merged into the first, and missing ones have length 1.
    pub fn ranked<const N: usize>(&self) -> Tensor<N> {
        let padded = [&vec![1; N][..], &self.shape].concat();
        let (leading, rest) = padded.split_at(padded.len() - (N - 1));
        self.float().reshape(fixed::<N>(&[&[count(leading)], rest].concat()))
    }

    pub fn broadcast(&self, shape: &[usize]) -> Value {
        if count(&self.shape) == count(shape) {
            return Value { flat: self.flat.clone(), shape: shape.into() };
        }
        // Merge neighbouring axes that are both broadcast or both not, to keep the rank within `with_rank!`'s limit.
        let own = [&vec![1; shape.len() - self.shape.len()][..], &self.shape].concat();
        let pairs = Vec::from_iter(own.into_iter().zip(shape.iter().copied()).filter(|(_, to)| *to != 1));
        let runs = pairs.chunk_by(|a, b| (a.0 == 1) == (b.0 == 1));
        let (from, to): (Vec<usize>, Vec<usize>) =
            runs.map(|run| run.iter().fold((1, 1), |sizes, axis| (sizes.0 * axis.0, sizes.1 * axis.1))).unzip();
        let flat = each_kind!(self.flat.clone(), x => with_rank!(to.len(), N => {
            x.reshape(fixed::<N>(&from)).expand(fixed::<N>(&to)).reshape([count(shape)])
        }));
        Value { flat, shape: shape.into() }
    }
}
