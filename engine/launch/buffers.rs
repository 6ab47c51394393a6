//! A case's buffers: each tensor between two guards, with poison in all memory that the kernel must not read.

use std::ops::Range;
use std::sync::OnceLock;

use kernspec_oracles::bulk::map_blocks;
use kernspec_oracles::dtype::{Dtype, Values};
use kernspec_oracles::random::Key;
use kernspec_oracles::strided::Strided;

use super::poison::{Pattern, Poison, Poisons};
use crate::backend::{Buffer, Bytes, Role, START_ALIGNMENT, TensorView};
use crate::plan::{Inputs, Instance, LargeInput, Tensor};

pub const LEADING_GUARD: usize = START_ALIGNMENT;
/// The trailing guard takes two rows, within these limits.
const TRAILING_GUARD: std::ops::RangeInclusive<usize> = 4096..=65536;
pub const BYTES_AT_ONCE: usize = 8192;

/// The tensors that have a buffer of their own, in the order of the buffers.
pub fn owners<'a, 'b>(instance: &'b Instance<'a>) -> impl Iterator<Item = &'b Tensor<'a>> {
    instance.tensors().filter(|tensor| instance.plan.kernel.input_under(tensor.name).is_none())
}

/// The position of the buffer that holds a tensor.
pub fn position(instance: &Instance, tensor: &str) -> usize {
    owners(instance).take_while(|owner| owner.name != instance.plan.kernel.buffer_of(tensor)).count()
}

/// Where each tensor lies. An `i4` one is given as its bytes, and a complex one as parts unless `keeps_complex`.
pub fn places(instance: &Instance, keeps_complex: bool) -> Vec<TensorView> {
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
        TensorView {
            name: tensor.name.into(),
            dtype,
            strides: layout.strides.iter().map(|&stride| stride as usize).collect(),
            buffer: position(instance, tensor.name),
            start: LEADING_GUARD + layout.offset * dtype.size(),
            is_output: instance.plan.spec.outputs.contains_key(tensor.name),
            shape: layout.shape.into_vec(),
        }
    };
    instance.tensors().map(place).collect()
}

/// A place counts elements from the start of a buffer's bytes.
#[inline(always)]
fn write(bytes: &mut [u8], dtype: Dtype, place: usize, bits: u64) {
    // Fixed lengths, so that these compile to plain stores.
    match dtype.bits() {
        4 => bytes[place / 2] = bytes[place / 2] & 0xf0 >> (place % 2 * 4) | (bits as u8 & 0xf) << (place % 2 * 4),
        8 => bytes[place] = bits as u8,
        16 => bytes[2 * place..][..2].copy_from_slice(&(bits as u16).to_le_bytes()),
        32 => bytes[4 * place..][..4].copy_from_slice(&(bits as u32).to_le_bytes()),
        _ => bytes[8 * place..][..8].copy_from_slice(&bits.to_le_bytes()),
    }
}

#[inline(always)]
pub fn read(bytes: &[u8], dtype: Dtype, place: usize) -> u64 {
    match dtype.bits() {
        4 => (bytes[place / 2] >> (place % 2 * 4) & 0xf).into(),
        8 => bytes[place].into(),
        16 => u16::from_le_bytes(bytes.as_chunks().0[place]).into(),
        32 => u32::from_le_bytes(bytes.as_chunks().0[place]).into(),
        _ => u64::from_le_bytes(bytes.as_chunks().0[place]),
    }
}

pub fn places_in(bytes: usize, dtype: Dtype) -> usize {
    8 * bytes / dtype.bits()
}

/// Visits the row-major index and the place of each element.
#[inline]
pub fn for_each_element(tensor: &Tensor, mut visit: impl FnMut(usize, usize)) {
    let (mut index, guard) = (0, places_in(LEADING_GUARD, tensor.dtype));
    tensor.layout.for_each(0..tensor.layout.count(), |place| {
        visit(index, guard + place);
        index += 1;
    });
}

/// What one buffer holds before a launch. It can give any part again, so no copy of it is kept.
pub struct Contents<'a> {
    pub tensor: &'a Tensor<'a>,
    body: Body<'a>,
    outside: Pattern,
    /// The elements that the kernel's pointer is moved by.
    moved: usize,
    /// Where the trailing guard starts, and where it ends.
    pub end: usize,
    pub length: usize,
    reads_past: usize,
    role: Role,
    /// Its elements are whole bytes, side by side, and all of one kind.
    pub is_plain: bool,
    whole: OnceLock<Vec<u8>>,
}

enum Body<'a> {
    /// With those that are unused, and their poison.
    Values(&'a Values, &'a [bool], Pattern),
    /// Those of a large input, which are made as they are needed.
    Generated(&'a LargeInput<'a>),
    Unwritten(Pattern),
    /// Each element has these bits.
    Constant(u64),
}

pub fn contents<'a>(instance: &'a Instance, inputs: &'a Inputs, poisons: Poisons, key: Key) -> Vec<Contents<'a>> {
    let kernel = instance.plan.kernel;
    let contents = |(number, tensor): (usize, &'a Tensor)| {
        let (dtype, layout, key) = (tensor.dtype, &tensor.layout, key.with_text(tensor.name));
        let (bytes_of, pattern) = (|elements| bytes_of(elements, dtype), |poison: Poison| poison.pattern(dtype, key));
        let end = LEADING_GUARD + bytes_of(layout.extent());
        let row = layout.strides.iter().rev().nth(1).map_or(0, |&stride| bytes_of(stride as usize));
        let body = match (inputs.values.get(number), kernel.starts_at(tensor.name)) {
            (Some(values), _) => Body::Values(values, &inputs.unused[number], pattern(poisons.unused)),
            (None, Some(value)) if dtype.is_float() => Body::Constant(dtype.float_to_bits(value.to_f64())),
            (None, Some(value)) => Body::Constant(value.to_int().unwrap_or_default() as u64),
            (None, None) => Body::Unwritten(pattern(poisons.unwritten)),
        };
        let reads_past = kernel.reads_past(tensor.name);
        let role = match (&body, instance.plan.spec.outputs.contains_key(tensor.name)) {
            (Body::Values(..), _) if !kernel.overwrites(tensor.name) => Role::Input,
            (Body::Values(..), _) if kernel.clobbers(tensor.name) => Role::InitialisedScratch,
            (Body::Values(..), _) | (Body::Constant(_), true) => Role::Updated,
            (Body::Generated(_), _) => unreachable!("an input starts with values"),
            (Body::Constant(_), false) => Role::InitialisedScratch,
            (Body::Unwritten(_), true) => Role::Output,
            (Body::Unwritten(_), false) => Role::Scratch,
        };
        Contents {
            tensor,
            outside: pattern(poisons.outside),
            moved: if kernel.gets_moved_pointer(tensor.name) { layout.offset } else { 0 },
            end,
            reads_past,
            role,
            length: (end + reads_past + (2 * row).clamp(*TRAILING_GUARD.start(), *TRAILING_GUARD.end()))
                .next_multiple_of(256),
            is_plain: layout.is_packed() && dtype.bits() >= 8 && !matches!(body, Body::Values(_, [_, ..], _)),
            body,
            whole: OnceLock::new(),
        }
    };
    owners(instance).enumerate().map(contents).collect()
}

fn bytes_of(elements: usize, dtype: Dtype) -> usize {
    (elements * dtype.bits()).div_ceil(8)
}

impl<'a> Contents<'a> {
    pub fn generate_from(&mut self, input: &'a LargeInput) {
        self.body = Body::Generated(input);
    }

    /// For a sanitizer that puts a fence there, and gives nothing back. The guard is most of a small case's bytes.
    pub fn drop_trailing_guard(&mut self) {
        self.length = (self.end + self.reads_past).next_multiple_of(256);
    }

    pub fn is_read_only(&self) -> bool {
        self.role == Role::Input
    }

    pub fn is_poisoned(&self) -> bool {
        matches!(self.body, Body::Unwritten(_))
    }

    /// `bytes` has its length.
    pub fn buffer(&self, mut bytes: Bytes) -> Buffer {
        map_blocks(&mut bytes, BYTES_AT_ONCE, &|at, block| self.part(at.start, block));
        self.around(bytes)
    }

    /// As [`Self::buffer`], but the bytes stay as they are.
    pub fn around(&self, bytes: Bytes) -> Buffer {
        let Tensor { name, dtype, layout, .. } = self.tensor;
        Buffer {
            name: (*name).into(),
            dtype: *dtype,
            shape: layout.shape.to_vec(),
            strides: layout.strides.iter().map(|&stride| stride as usize).collect(),
            offset: layout.offset - self.moved,
            start: LEADING_GUARD + bytes_of(self.moved, *dtype),
            end: self.end,
            reads_past: self.reads_past,
            role: self.role,
            bytes,
        }
    }

    /// The bytes from `start` on, which split no element.
    pub fn part(&self, start: usize, bytes: &mut [u8]) {
        if !self.is_plain {
            return bytes.copy_from_slice(&self.whole()[start..][..bytes.len()]);
        }
        let [from, to] = [LEADING_GUARD, self.end].map(|edge| edge.clamp(start, start + bytes.len()) - start);
        for Range { start: at, end } in [0..from, to..bytes.len()] {
            self.outside.fill(start + at, &mut bytes[at..end]);
        }
        let (dtype, body) = (self.tensor.dtype, &mut bytes[from..to]);
        match self.body {
            _ if body.is_empty() => {}
            Body::Values(values, ..) => values.encode((start + from - LEADING_GUARD) / dtype.size(), dtype, body),
            Body::Generated(input) => input
                .part((start + from - LEADING_GUARD) / dtype.size(), body.len() / dtype.size())
                .encode(0, dtype, body),
            Body::Unwritten(poison) => poison.fill(start + from, body),
            Body::Constant(0) => body.fill(0),
            Body::Constant(bits) => (0..body.len() / dtype.size()).for_each(|place| write(body, dtype, place, bits)),
        }
    }

    pub fn whole(&self) -> &[u8] {
        self.whole.get_or_init(|| {
            let (mut bytes, dtype) = (vec![0; self.length], self.tensor.dtype);
            self.outside.fill(0, &mut bytes);
            for_each_element(self.tensor, |index, at| {
                let bits = match self.body {
                    Body::Values(_, unused, poison) if unused.get(index) == Some(&true) => poison.element(at),
                    Body::Values(values, ..) => values.bits(index, dtype),
                    Body::Generated(_) => unreachable!("a large input is plain"),
                    Body::Unwritten(poison) => poison.element(at),
                    Body::Constant(bits) => bits,
                };
                write(&mut bytes, dtype, at, bits);
            });
            bytes
        })
    }
}
