//! Parallel elementwise loops: map, zip with broadcasting, and select.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::Zeroable;

use super::number::{Number, Whole};
use crate::bulk::generate;
use crate::strided::Strided;

pub fn map<A: Copy + Sync, R: Zeroable + Send>(a: &[A], rule: impl Fn(A) -> R + Sync) -> Vec<R> {
    generate(a.len(), &|at, out| out.iter_mut().zip(&a[at]).for_each(|(out, &a)| *out = rule(a)))
}

/// An operand's elements, and the layout that broadcasts them to the shape of the result.
pub struct Broadcast<'a, T>(pub &'a [T], pub Strided);

impl<T: Number> Broadcast<'_, T> {
    /// The broadcast elements in the row-major range `at`.
    pub fn read(&self, at: Range<usize>) -> Cow<'_, [T]> {
        match self.0 {
            all if all.len() == self.1.count() => Cow::Borrowed(&all[at]),
            &[only] => Cow::Owned(vec![only; at.len()]),
            all => Cow::Owned(self.1.gather(all, at)),
        }
    }

    pub fn zip<R: Number>(&self, other: &Self, rule: impl Fn(T, T) -> R + Sync) -> Vec<R> {
        generate(self.1.count(), &|at, out| {
            let (a, b) = (self.read(at.clone()), other.read(at));
            for (out, (&a, &b)) in out.iter_mut().zip(a.iter().zip(b.iter())) {
                *out = rule(a, b);
            }
        })
    }
}

/// `where(conditions, then, otherwise)`. Where a condition could go either way, the bound covers both branches.
pub fn select<T: Number>(conditions: &Broadcast<Whole>, then: &Broadcast<T>, otherwise: &Broadcast<T>) -> Vec<T> {
    generate(conditions.1.count(), &|at, out| {
        let (conditions, then, otherwise) = (conditions.read(at.clone()), then.read(at.clone()), otherwise.read(at));
        for (at, (out, condition)) in out.iter_mut().zip(conditions.iter()).enumerate() {
            let (chosen, other) =
                if condition.value != 0 { (then[at], otherwise[at]) } else { (otherwise[at], then[at]) };
            *out = match condition.slack {
                0.0 => chosen,
                slack if slack.is_nan() => chosen.into_unchecked(),
                _ => chosen.or(other),
            };
        }
    })
}
