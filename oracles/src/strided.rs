//! Strided layouts: the shape, strides and offset that locate a tensor's elements in a flat array.

use std::ops::Range;

/// A shape, or any other list that is seldom longer. Allocating these would be much of a small case's work.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strided {
    pub shape: Few<usize>,
    /// In elements.
    pub strides: Few<isize>,
    pub offset: usize,
}

/// The number of elements in `shape`. The product saturates, so a size limit can be checked on any shape.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// The position along each axis of the element at a row-major index.
pub fn coordinates(shape: &[usize], mut index: usize) -> Few<usize> {
    let mut position = Few::from_elem(0, shape.len());
    for (at, &length) in position.iter_mut().zip(shape).rev() {
        (*at, index) = (index % length.max(1), index / length.max(1));
    }
    position
}

fn packed_stride(shape: &[usize], axis: usize) -> isize {
    count(&shape[axis + 1..]) as isize
}

impl Strided {
    /// The contiguous row-major layout.
    pub fn packed(shape: &[usize]) -> Strided {
        let strides = (0..shape.len()).map(|axis| packed_stride(shape, axis)).collect();
        Strided { shape: shape.into(), strides, offset: 0 }
    }

    /// The layout that reads a packed tensor of shape `from` as if it were broadcast to shape `to`.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Strided {
        let own = (0..from.len()).map(|axis| if from[axis] == 1 { 0 } else { packed_stride(from, axis) });
        let strides = std::iter::repeat_n(0, to.len() - from.len()).chain(own).collect();
        Strided { shape: to.into(), strides, offset: 0 }
    }

    /// Turns a layout of complex elements into one of their real and imaginary parts, with a last axis of length 2.
    pub fn of_parts(&self) -> Strided {
        let strides = self.strides.iter().map(|stride| 2 * stride).chain([1]).collect();
        Strided { shape: [&self.shape[..], &[2]].concat().into(), strides, offset: 2 * self.offset }
    }

    /// The inverse of [`Self::of_parts`].
    pub fn of_pairs(&self) -> Strided {
        let rank = self.shape.len() - 1;
        let strides = self.strides[..rank].iter().map(|stride| stride / 2).collect();
        Strided { shape: self.shape[..rank].into(), strides, offset: self.offset / 2 }
    }

    pub fn count(&self) -> usize {
        count(&self.shape)
    }

    pub fn is_packed(&self) -> bool {
        let fits = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == packed_stride(&self.shape, axis);
        self.offset == 0 && (0..self.shape.len()).all(fits)
    }

    /// The length of the shortest array that holds every element. No stride may be negative.
    pub fn extent(&self) -> usize {
        if self.count() == 0 {
            return self.offset;
        }
        let reach = |(length, stride): (&usize, &isize)| (length - 1).saturating_mul(*stride as usize);
        self.shape.iter().zip(&self.strides).map(reach).fold(self.offset.saturating_add(1), usize::saturating_add)
    }

    /// Calls `visit` with the array offset of each element whose row-major index is in `indices`, in order.
    #[inline]
    pub fn for_each(&self, indices: Range<usize>, mut visit: impl FnMut(usize)) {
        self.for_each_run(indices, |first, length, stride| {
            (0..length as isize).for_each(|step| visit(first.wrapping_add_signed(step * stride)))
        });
    }

    /// As [`Self::for_each`], with the first offset, the length and the stride of each run along the last axis.
    #[inline]
    fn for_each_run(&self, indices: Range<usize>, mut visit: impl FnMut(usize, usize, isize)) {
        let (shape, strides) = (&self.shape[..], &self.strides[..]);
        let Some(last) = shape.len().checked_sub(1) else {
            return indices.for_each(|_| visit(self.offset, 1, 0));
        };
        let (position, mut left) = (&mut coordinates(shape, indices.start)[..], indices.len());
        while left > 0 {
            let start: isize = position.iter().zip(strides).map(|(&at, stride)| at as isize * stride).sum();
            let run = left.min(shape[last] - position[last]);
            visit(self.offset.wrapping_add_signed(start), run, strides[last]);
            left -= run;
            position[last] = 0;
            for axis in (0..last).rev() {
                position[axis] += 1;
                if position[axis] < shape[axis] {
                    break;
                }
                position[axis] = 0;
            }
        }
    }

    /// Fills `target` with the elements from the row-major index `start` on.
    pub(crate) fn gather_into<T: Copy>(&self, source: &[T], start: usize, mut target: &mut [T]) {
        self.for_each_run(start..start + target.len(), |first, length, stride| {
            let run = target.split_off_mut(..length).unwrap_or_default();
            match stride {
                0 => run.fill(source[first]),
                _ => (0..).zip(run).for_each(|(step, slot)| *slot = source[first.wrapping_add_signed(step * stride)]),
            }
        });
    }

    /// As [`Self::gather_into`], but it writes each element only once, which a broadcast row needs to be cheap.
    pub fn gather<T: Copy>(&self, source: &[T], indices: Range<usize>) -> Vec<T> {
        if source.is_empty() {
            return Vec::new();
        }
        let mut gathered = Vec::with_capacity(indices.len());
        self.for_each_run(indices, |first, length, stride| match stride {
            0 => gathered.resize(gathered.len() + length, source[first]),
            _ => gathered.extend((0..length as isize).map(|step| source[first.wrapping_add_signed(step * stride)])),
        });
        gathered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_is_gathered_from_the_places_of_its_coordinates() {
        let source = Vec::from_iter(0..100isize);
        for strides in [[15, 5, 1], [3, 1, 0], [0, 0, 2], [1, -2, -7]] {
            let layout = Strided { shape: [2, 3, 5][..].into(), strides: strides[..].into(), offset: 40 };
            let place =
                |index| coordinates(&layout.shape, index).into_iter().zip(strides).map(|(at, by)| at as isize * by);
            for range in [0..30, 3..4, 7..23, 9..9] {
                let expected = Vec::from_iter(range.clone().map(|index| 40 + place(index).sum::<isize>()));
                let mut filled = vec![-1; range.len()];
                layout.gather_into(&source, range.start, &mut filled);
                assert_eq!([&layout.gather(&source, range), &filled], [&expected; 2], "{strides:?}");
            }
        }
    }
}
