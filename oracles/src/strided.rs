//! Strided layouts: the shape, strides and offset that locate a tensor's elements in a flat array.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strided {
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<isize>,
    pub offset: usize,
}

/// The number of elements in `shape`. The product saturates, so a size limit can be checked on any shape.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &length| count.saturating_mul(length))
}

/// The position along each axis of the element at a row-major index.
pub fn coordinates(shape: &[usize], mut index: usize) -> Vec<usize> {
    let mut position = vec![0; shape.len()];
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
        Strided { shape: shape.to_vec(), strides, offset: 0 }
    }

    /// The layout that reads a packed tensor of shape `from` as if it were broadcast to shape `to`.
    pub fn broadcast(from: &[usize], to: &[usize]) -> Strided {
        let own = (0..from.len()).map(|axis| if from[axis] == 1 { 0 } else { packed_stride(from, axis) });
        let strides = std::iter::repeat_n(0, to.len() - from.len()).chain(own).collect();
        Strided { shape: to.to_vec(), strides, offset: 0 }
    }

    /// Turns a layout of complex elements into one of their real and imaginary parts, with a last axis of length 2.
    pub fn of_parts(&self) -> Strided {
        let strides = self.strides.iter().map(|stride| 2 * stride).chain([1]).collect();
        Strided { shape: [&self.shape[..], &[2]].concat(), strides, offset: 2 * self.offset }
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
        let Some(last) = self.shape.len().checked_sub(1) else {
            return indices.for_each(|_| visit(self.offset));
        };
        let mut position = coordinates(&self.shape, indices.start);
        let mut left = indices.len();
        while left > 0 {
            let start: isize = position.iter().zip(&self.strides).map(|(&at, stride)| at as isize * stride).sum();
            let run = left.min(self.shape[last] - position[last]);
            for step in 0..run as isize {
                visit((self.offset as isize + start + step * self.strides[last]) as usize);
            }
            left -= run;
            position[last] = 0;
            for axis in (0..last).rev() {
                position[axis] += 1;
                if position[axis] < self.shape[axis] {
                    break;
                }
                position[axis] = 0;
            }
        }
    }

    /// Fills `target` with the elements from the row-major index `start` on.
    pub(crate) fn gather_into<T: Copy>(&self, source: &[T], start: usize, target: &mut [T]) {
        let mut filled = 0;
        self.for_each(start..start + target.len(), |offset| {
            target[filled] = source[offset];
            filled += 1;
        });
    }

    pub fn gather<T: Copy>(&self, source: &[T], indices: Range<usize>) -> Vec<T> {
        let Some(&any) = source.first() else { return Vec::new() };
        let mut gathered = vec![any; indices.len()];
        self.gather_into(source, indices.start, &mut gathered);
        gathered
    }
}
