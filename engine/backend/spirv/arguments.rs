//! Gives each member of a shader's blocks its memory: a tensor, or the bytes of a scalar.
//!
//! Each field is an allocation of its own, so the simulator checks its bounds, and no block has to be assembled.

use std::ops::Range;

use kernspec_simulator as machine;
use kernspec_simulator::shader::{Binding, Member};

use super::BINDING_BYTES;
use crate::backend::{Argument, Buffer, FaultKind, Launch, Pass, Result, Role, Value, limits, virtual_gpu};
use crate::language::ParameterType;
use crate::language::shader::{BoundVariable, Field, Slot, WORD};

/// Where a member is: in a tensor or, past those, in a scalar's bytes.
#[derive(Clone, Copy)]
pub struct Place {
    pub buffer: usize,
    pub offset: u64,
    /// From there to the end.
    pub bytes: u64,
}

pub struct Memory<'b> {
    buffers: &'b mut [Buffer],
    /// For each tensor, whether a shader takes its narrow elements as 4-byte words.
    is_packed: Vec<bool>,
    scalars: Vec<(String, Vec<u8>)>,
}

impl<'b> Memory<'b> {
    pub fn new(buffers: &'b mut [Buffer]) -> Memory<'b> {
        Memory { is_packed: vec![false; buffers.len()], buffers, scalars: Vec::new() }
    }

    /// The place of each of `members` in one pass.
    pub fn bind(&mut self, resources: &[BoundVariable], members: &[Member], pass: &Pass) -> Result<Vec<Place>> {
        let fields =
            resources.iter().flat_map(|resource| resource.fields.iter().map(move |field| (resource.slot, field)));
        let mut fields =
            Vec::from_iter(fields.zip(&pass.arguments).map(|((slot, field), argument)| (slot, field, argument, None)));
        let mut places = Vec::new();
        for member in members {
            let start = member.offset as u64;
            let found =
                fields.iter_mut().rfind(|(slot, field, ..)| binding(*slot) == member.binding && field.offset <= start);
            let unbound = || FaultKind::Build.because("the shader uses a block that has no parameter");
            let (_, field, argument, whole) = found.ok_or_else(unbound)?;
            let whole = *whole.insert(whole.map_or_else(|| self.place(field, argument), Ok)?);
            let offset = start - field.offset;
            places.push(Place { offset, bytes: whole.bytes.saturating_sub(offset), ..whole });
        }
        Ok(places)
    }

    fn place(&mut self, field: &Field, argument: &Argument) -> Result<Place> {
        if let Value::Buffer(buffer) = argument.value {
            let Buffer { start, end, dtype, ref name, .. } = self.buffers[buffer];
            let takes_words = match field.parameter.takes {
                ParameterType::Buffer { element: None, .. } => false,
                ParameterType::Buffer { element: Some(element), .. } | ParameterType::Scalar { dtype: element, .. } => {
                    element.size() as u64 >= WORD && (dtype.size() as u64) < WORD
                }
                _ => false,
            };
            self.is_packed[buffer] |= takes_words;
            let bytes = ((end - start) as u64).next_multiple_of(if takes_words { WORD } else { 1 });
            limits::at_most(format_args!("bytes in the binding of `{name}`"), bytes, BINDING_BYTES)?;
            return Ok(Place { buffer, offset: 0, bytes });
        }
        let mut bytes = vec![0; field.size as usize];
        crate::backend::shader_arguments::write_scalar(field, argument, &mut bytes)?;
        self.scalars.push((field.path.join("."), bytes));
        Ok(Place { buffer: self.buffers.len() + self.scalars.len() - 1, offset: 0, bytes: field.size })
    }

    /// Calls `work` with the simulator's view of it all.
    pub fn lend(
        mut self,
        launch: &Launch,
        work: impl FnOnce(&mut [machine::Buffer], &machine::Settings) -> Result<()>,
    ) -> Result<()> {
        let settings = virtual_gpu::settings(launch, self.buffers);
        // WebGPU pads a buffer to 4 bytes and WGSL cannot store fewer, so the rest of the last word is in bounds.
        let padding = |buffer: &Buffer| -> Range<usize> { buffer.end..buffer.end.next_multiple_of(WORD as usize) };
        let packed = || (0..self.buffers.len()).filter(|&index| self.is_packed[index]);
        let before = Vec::from_iter(packed().map(|index| {
            let buffer = &self.buffers[index];
            (index, buffer.without_bytes(), buffer.bytes[padding(buffer)].to_vec())
        }));
        for (index, ..) in &before {
            let buffer = &mut self.buffers[*index];
            buffer.reads_past = buffer.reads_past.saturating_sub(padding(buffer).len());
            buffer.end = padding(buffer).end;
            // Part of a word is written by reading the whole. The case's poison shows whether any part is left.
            buffer.role = match buffer.role {
                Role::Output => Role::Updated,
                Role::Scratch => Role::InitialisedScratch,
                other => other,
            };
        }

        let namers = Vec::from_iter(self.buffers.iter().map(virtual_gpu::element_namer));
        let byte_namer = |byte| format!("byte {byte}");
        let mut allocations = Vec::from_iter(self.buffers.iter_mut().zip(&namers).map(virtual_gpu::allocation));
        allocations.extend(self.scalars.iter_mut().map(|(name, bytes)| machine::Buffer {
            name,
            role: machine::Role::Input,
            bytes,
            read_only_tail: 0,
            misalignment: 0,
            element: &byte_namer,
        }));
        let outcome = work(&mut allocations, &settings);

        for (index, original, bytes) in before {
            let buffer = &mut self.buffers[index];
            buffer.bytes[padding(&original)].copy_from_slice(&bytes);
            (buffer.end, buffer.reads_past, buffer.role) = (original.end, original.reads_past, original.role);
        }
        outcome
    }
}

fn binding(slot: Slot) -> Option<Binding> {
    match slot {
        Slot::Bound { group, binding, .. } => Some(Binding { set: group, number: binding }),
        Slot::Immediate { .. } => None,
    }
}
