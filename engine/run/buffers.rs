//! A case's buffers: each tensor between two guards, with poison wherever the kernel has no business.

use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::Strided;

use crate::backend::{Buffer, Place};
use crate::plan::{Inputs, Instance, Tensor};

const LEADING_GUARD: usize = 1024;
/// The trailing guard takes two rows, within these limits.
const TRAILING_GUARD: std::ops::RangeInclusive<usize> = 4096..=65536;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poison {
    Nan,
    Huge,
    /// What a careless kernel counts on. It serves only to explain a failure.
    Zero,
}

/// Which poison each kind of place gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Poisons {
    /// Guards, and the gaps between strides.
    pub outside: Poison,
    /// Outputs and work buffers.
    pub unwritten: Poison,
    /// The elements of inputs that the spec marks `unused`.
    pub unused: Poison,
}

impl Poisons {
    pub fn all(poison: Poison) -> Poisons {
        Poisons { outside: poison, unwritten: poison, unused: poison }
    }
}

/// The tensors that have a buffer of their own, in the order of the buffers.
pub fn owners<'a, 'b>(instance: &'b Instance<'a>) -> impl Iterator<Item = &'b Tensor<'a>> {
    instance.tensors().filter(|tensor| !instance.plan.kernel.inplace.contains_key(tensor.name))
}

/// The position of the buffer that holds a tensor.
fn position(instance: &Instance, tensor: &str) -> usize {
    owners(instance).take_while(|owner| owner.name != instance.plan.kernel.buffer_of(tensor)).count()
}

/// Where each tensor lies. An `i4` one is given as its bytes, and a complex one as parts unless `keeps_complex`.
pub fn places(instance: &Instance, keeps_complex: bool) -> Vec<Place> {
    let kernel = instance.plan.kernel;
    let place = |tensor: &Tensor| {
        let (dtype, layout) = match tensor.dtype {
            Dtype::I4 => {
                let moved = if kernel.gets_moved_pointer(tensor.name) { tensor.layout.offset / 2 } else { 0 };
                let length = tensor.layout.extent().div_ceil(2) - moved;
                (Dtype::U8, Strided { offset: moved, ..Strided::packed(&[length]) })
            }
            _ if keeps_complex => (tensor.declared_dtype(), tensor.layout_of_values()),
            _ => (tensor.dtype, tensor.layout.clone()),
        };
        Place {
            name: tensor.name.into(),
            dtype,
            strides: layout.strides.iter().map(|&stride| stride as usize).collect(),
            buffer: position(instance, tensor.name),
            start: LEADING_GUARD + layout.offset * dtype.size(),
            is_output: instance.plan.spec.outputs.contains_key(tensor.name),
            shape: layout.shape,
        }
    };
    instance.tensors().map(place).collect()
}

impl Poison {
    /// For memory whose dtype is not known: a byte that is this poison in every float.
    pub fn byte(self) -> u8 {
        match self {
            Poison::Nan => 0xff,
            Poison::Huge => 0x7b,
            Poison::Zero => 0,
        }
    }

    /// Makes eight bytes of poison from eight of noise, so that poison copied from elsewhere still shows. NaN and huge
    /// never agree, in integers either.
    fn shaper(self, dtype: Dtype) -> impl Fn(u64) -> u64 {
        let (noisy, fixed): (u64, u64) = match (self, dtype.format()) {
            (Poison::Zero, _) => (0, 0),
            (Poison::Nan, None) if dtype == Dtype::I4 => (0x1111_1111_1111_1111, 0x6666_6666_6666_6666),
            (Poison::Huge, None) if dtype == Dtype::I4 => (0x1111_1111_1111_1111, 0x8888_8888_8888_8888),
            // Its one NaN has every bit set.
            (Poison::Nan, _) if dtype == Dtype::F8e4m3 => (0x8080_8080_8080_8080, 0x7f7f_7f7f_7f7f_7f7f),
            (Poison::Huge, _) if dtype == Dtype::F8e4m3 => (0x8383_8383_8383_8383, 0x7878_7878_7878_7878),
            // In no byte all zeros or all ones, which are what stray writes tend to leave.
            (Poison::Nan, None) => (0x3d3d_3d3d_3d3d_3d3d, 0x4242_4242_4242_4242),
            (Poison::Huge, None) => (0x3d3d_3d3d_3d3d_3d3d, 0x8080_8080_8080_8080),
            (_, Some(format)) => {
                let (width, fraction_bits) = (dtype.bits() as u32, format.precision as u32 - 1);
                let (sign, fraction) = (1 << (width - 1), (1 << fraction_bits) - 1);
                let exponent = (sign - 1) & !fraction;
                let fixed = if self == Poison::Nan {
                    exponent | 1 << (fraction_bits - 1)
                } else {
                    exponent - (1 << fraction_bits)
                };
                let each_element = u64::MAX / (u64::MAX >> (64 - width));
                // The sign varies, so that the huge one spoils both a maximum and a minimum.
                ((sign | fraction) * each_element, fixed * each_element)
            }
        };
        move |noise| noise & noisy | fixed
    }
}

/// A place counts elements from the start of a buffer's bytes.
#[inline(always)]
fn write(buffer: &mut Buffer, place: usize, bits: u64) {
    let bytes = &mut buffer.bytes;
    // Fixed lengths, so that these compile to plain stores.
    match buffer.dtype.bits() {
        4 => bytes[place / 2] = bytes[place / 2] & 0xf0 >> (place % 2 * 4) | (bits as u8 & 0xf) << (place % 2 * 4),
        8 => bytes[place] = bits as u8,
        16 => bytes[2 * place..][..2].copy_from_slice(&(bits as u16).to_le_bytes()),
        32 => bytes[4 * place..][..4].copy_from_slice(&(bits as u32).to_le_bytes()),
        _ => bytes[8 * place..][..8].copy_from_slice(&bits.to_le_bytes()),
    }
}

#[inline(always)]
fn read(buffer: &Buffer, place: usize) -> u64 {
    let bytes = &buffer.bytes;
    match buffer.dtype.bits() {
        4 => (bytes[place / 2] >> (place % 2 * 4) & 0xf).into(),
        8 => bytes[place].into(),
        16 => u16::from_le_bytes(bytes.as_chunks().0[place]).into(),
        32 => u32::from_le_bytes(bytes.as_chunks().0[place]).into(),
        _ => u64::from_le_bytes(bytes.as_chunks().0[place]),
    }
}

fn places_in(bytes: usize, dtype: Dtype) -> usize {
    8 * bytes / dtype.bits()
}

/// Visits the row-major index and the place of each element.
#[inline]
fn for_each_element(tensor: &Tensor, mut visit: impl FnMut(usize, usize)) {
    let (mut index, guard) = (0, places_in(LEADING_GUARD, tensor.dtype));
    tensor.layout.for_each(0..tensor.layout.count(), |place| {
        visit(index, guard + place);
        index += 1;
    });
}

pub fn prepare(instance: &Instance, inputs: &Inputs, poisons: Poisons, key: Key) -> Vec<Buffer> {
    let kernel = instance.plan.kernel;
    let buffer = |(number, tensor): (usize, &Tensor)| {
        let (dtype, layout, key) = (tensor.dtype, &tensor.layout, key.with_text(tensor.name));
        let bytes_of = |elements: usize| (elements * dtype.bits()).div_ceil(8);
        let end = LEADING_GUARD + bytes_of(layout.extent());
        let row = layout.strides.iter().rev().nth(1).map_or(0, |&stride| bytes_of(stride as usize));
        let length = (end + (2 * row).clamp(*TRAILING_GUARD.start(), *TRAILING_GUARD.end())).next_multiple_of(256);
        let moved = if kernel.gets_moved_pointer(tensor.name) { layout.offset } else { 0 };
        let mut buffer = Buffer {
            name: tensor.name.into(),
            dtype,
            shape: layout.shape.clone(),
            strides: layout.strides.iter().map(|&stride| stride as usize).collect(),
            offset: layout.offset - moved,
            start: LEADING_GUARD + bytes_of(moved),
            end,
            bytes: vec![0; length],
        };
        let [outside, unwritten, unused] =
            [poisons.outside, poisons.unwritten, poisons.unused].map(|poison| poison.shaper(dtype));
        for (word, index) in buffer.bytes.chunks_exact_mut(8).zip(0..) {
            word.copy_from_slice(&outside(key.bits(index)).to_le_bytes());
        }
        let is_zeroed = kernel.zeroed.iter().any(|name| name == tensor.name);
        for_each_element(tensor, |index, at| {
            let bits = match inputs.values.get(number) {
                Some(_) if inputs.unused[number].get(index) == Some(&true) => unused(key.bits(at as u64)),
                Some(values) => values.bits(index, dtype),
                None if is_zeroed => 0,
                None => unwritten(key.bits(at as u64)),
            };
            write(&mut buffer, at, bits);
        });
        buffer
    };
    owners(instance).enumerate().map(buffer).collect()
}

/// What one launch left in one output.
#[derive(Clone, PartialEq)]
pub struct Written {
    pub values: Values,
    /// For each element, whether it still holds its poison. Empty where none does.
    pub untouched: Vec<bool>,
}

/// What a launch left in each output, and where it wrote that it must not.
pub fn inspect(instance: &Instance, before: &[Buffer], after: &[Buffer]) -> (Vec<Written>, Option<Trespass>) {
    let written = instance.outputs.iter().map(|output| written(instance, output, before, after));
    (written.collect(), trespass(instance, before, after))
}

fn written(instance: &Instance, output: &Tensor, before: &[Buffer], after: &[Buffer]) -> Written {
    let kernel = instance.plan.kernel;
    let number = position(instance, output.name);
    let was_poisoned = before[number].name == output.name && !kernel.zeroed.iter().any(|name| name == output.name);
    let (mut bits, mut untouched) = (Vec::with_capacity(output.layout.count()), Vec::new());
    for_each_element(output, |index, at| {
        bits.push(read(&after[number], at));
        if was_poisoned && bits[index] == read(&before[number], at) {
            untouched.resize(output.layout.count(), false);
            untouched[index] = true;
        }
    });
    Written { values: Values::from_bits(bits.into_iter(), output.dtype), untouched }
}

/// A write where none belongs.
pub enum Trespass {
    /// `places` count elements from the tensor's first, so those in the leading guard are negative.
    Outside { buffer: usize, places: Vec<isize> },
    /// By row-major index.
    Input { input: usize, indices: Vec<usize>, first_value: Values },
}

fn trespass(instance: &Instance, before: &[Buffer], after: &[Buffer]) -> Option<Trespass> {
    let mut modified = None;
    for (number, (tensor, (before, after))) in owners(instance).zip(before.iter().zip(after)).enumerate() {
        let (layout, guard) = (&tensor.layout, places_in(LEADING_GUARD, tensor.dtype));
        let is_writable =
            number >= instance.inputs.len() || instance.plan.kernel.inplace.values().any(|input| input == tensor.name);
        let is_same = |range: std::ops::Range<usize>| before.bytes[range.clone()] == after.bytes[range];
        if is_same(0..LEADING_GUARD)
            && is_same(before.end..before.bytes.len())
            && (is_writable && layout.is_packed() || is_same(LEADING_GUARD..before.end))
        {
            continue;
        }
        let places = 0..places_in(before.bytes.len(), tensor.dtype);
        let mut changed: Vec<bool> = places.map(|place| read(before, place) != read(after, place)).collect();
        if is_writable {
            // No store is narrower than a byte, so the rest of the last one is the kernel's too.
            changed[guard + layout.extent()..places_in(before.end, tensor.dtype)].fill(false);
        }
        let (mut indices, mut first_bits) = (Vec::new(), None);
        for_each_element(tensor, |index, at| {
            if std::mem::take(&mut changed[at]) && !is_writable {
                indices.push(index);
                first_bits.get_or_insert(read(after, at));
            }
        });
        let first = (guard + layout.offset) as isize;
        let places: Vec<isize> =
            (0..changed.len()).filter(|&place| changed[place]).map(|place| place as isize - first).collect();
        if !places.is_empty() {
            return Some(Trespass::Outside { buffer: number, places });
        }
        if modified.is_none() && !indices.is_empty() {
            modified = Some(Trespass::Input {
                input: number,
                indices,
                first_value: Values::from_bits(first_bits.into_iter(), tensor.dtype),
            });
        }
    }
    modified
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_poison_is_nan_and_the_other_is_huge_and_finite() {
        for (dtype, noise) in Dtype::all()
            .filter(|dtype| !dtype.is_complex())
            .flat_map(|dtype| (0..200).map(move |index| (dtype, Key(7).bits(index))))
        {
            let both = Values::from_bits(
                [Poison::Nan, Poison::Huge].map(|which| which.shaper(dtype)(noise)).into_iter(),
                dtype,
            );
            let [first, second] = [0, 1].map(|index| both.get(index).to_f64());
            match dtype.format() {
                Some(format) => {
                    assert!(first.is_nan() && (format.max / 2.0..=format.max).contains(&second.abs()), "{dtype}")
                }
                None => assert!(first != second && first.abs() > 1.0 && second.abs() > 1.0, "{dtype}"),
            }
        }
    }
}
