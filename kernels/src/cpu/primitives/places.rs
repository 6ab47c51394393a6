//! Copies a step's elements between their strided layout in a slot and a packed array.

use crate::primitives::Place;

/// Walks the offsets of a strided tensor, in row-major order.
pub struct Walk {
    start: isize,
    /// The length and stride of each axis. There is at least one axis.
    axes: Vec<(usize, isize)>,
}

impl Walk {
    pub fn new(start: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> Walk {
        let mut axes: Vec<_> = axes.into_iter().filter(|&(length, _)| length != 1).collect();
        axes.extend(axes.is_empty().then_some((1, 0)));
        Walk { start: start as isize, axes }
    }

    pub fn of(shape: &[usize], place: &Place) -> Walk {
        Walk::by_terms(1, shape, place)
    }

    /// Walks the first term of every thread, then the second of every thread, and so on.
    pub fn by_terms(terms: usize, shape: &[usize], place: &Place) -> Walk {
        let threads = shape.iter().copied().zip(place.strides.iter().copied());
        Walk::new(place.start, [(terms, place.inner)].into_iter().chain(threads))
    }

    /// Visits each run along the last axis: its start, length and stride.
    fn runs(&self, visit: &mut dyn FnMut(isize, usize, isize)) {
        fn descend(start: isize, axes: &[(usize, isize)], visit: &mut dyn FnMut(isize, usize, isize)) {
            let (&(length, stride), inner) = axes.split_first().expect("a walk has an axis");
            if inner.is_empty() {
                return visit(start, length, stride);
            }
            (0..length as isize).for_each(|position| descend(start + position * stride, inner, visit));
        }
        descend(self.start, &self.axes, visit);
    }

    fn count(&self) -> usize {
        self.axes.iter().map(|(length, _)| length).product()
    }

    pub fn offsets(&self) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(self.count());
        self.runs(&mut |start, length, stride| {
            offsets.extend((0..length as isize).map(|position| (start + position * stride) as usize))
        });
        offsets
    }

    pub fn read<E: Copy>(&self, slot: &[E]) -> Vec<E> {
        let mut packed = Vec::with_capacity(self.count());
        self.runs(&mut |start, length, stride| match stride {
            0 => packed.resize(packed.len() + length, slot[start as usize]),
            1 => packed.extend_from_slice(&slot[start as usize..][..length]),
            _ => packed.extend((0..length as isize).map(|position| slot[(start + position * stride) as usize])),
        });
        packed
    }

    pub fn write<E: Copy>(&self, mut packed: &[E], slot: &mut [E]) {
        self.runs(&mut |start, length, stride| {
            let run;
            (run, packed) = packed.split_at(length);
            match stride {
                1 => slot[start as usize..][..length].copy_from_slice(run),
                _ => (0..).zip(run).for_each(|(position, &value)| slot[(start + position * stride) as usize] = value),
            }
        });
    }
}
