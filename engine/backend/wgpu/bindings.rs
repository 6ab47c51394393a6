//! Binds a pass's arguments to a shader's variables.

use std::ops::Range;

use super::dispatch::{Binding, Content, Window};
use crate::backend::shader_arguments::write_scalar;
use crate::backend::{Argument, Buffer, Pass, Result, Value, limits};
use crate::language::ParameterType;
use crate::language::shader::{BoundVariable, WORD, parameter_count};

/// Each variable, with the arguments of its fields.
pub fn split<'a>(
    entry: &str,
    resources: &'a [BoundVariable],
    pass: &'a Pass,
) -> Result<Vec<(&'a BoundVariable, &'a [Argument])>> {
    limits::arity(entry, parameter_count(resources), pass)?;
    let mut rest = pass.arguments.as_slice();
    Ok(resources.iter().filter_map(|resource| Some((resource, rest.split_off(..resource.fields.len())?))).collect())
}

/// With `covers_guard`, the binding of a runtime-sized array goes on past its tensor.
pub fn bind(
    resource: &BoundVariable,
    arguments: &[Argument],
    buffers: &[Buffer],
    covers_guard: bool,
) -> Result<Binding> {
    let (mut bytes, mut tensors) = (Vec::new(), Vec::new());
    for (field, argument) in resource.fields.iter().zip(arguments) {
        if let Value::Buffer(memory) = argument.value {
            let Buffer { start, end, .. } = buffers[memory];
            let size = if field.stride.is_some() { (end - start) as u64 } else { field.size };
            let written = matches!(field.parameter.takes, ParameterType::Buffer { writable: true, .. });
            let open_ended = field.stride.is_some() && covers_guard;
            tensors.push((field.offset, Window { memory, start: start as u64, size, open_ended, written }));
        } else {
            bytes.resize(resource.size as usize, 0);
            write_scalar(field, argument, &mut bytes[field.offset as usize..])?;
        }
    }
    let content = match (&resource.fields[..], &tensors[..]) {
        ([_], &[(0, window)]) => Content::Tensor(window),
        _ => Content::Assembled { bytes, tensors },
    };
    Ok(Binding { name: resource.name.clone(), slot: resource.slot, size: resource.size, content })
}

/// The guard bytes in the last 4-byte word of each packed output. WebGPU pads buffers to 4 bytes and WGSL cannot store
/// fewer, so writing these is not out of bounds.
#[derive(Default)]
pub struct SharedWords(Vec<(usize, Range<usize>, Vec<u8>)>);

impl SharedWords {
    pub fn save(&mut self, resources: &[BoundVariable], pass: &Pass, buffers: &[Buffer]) {
        for (field, argument) in resources.iter().flat_map(|resource| &resource.fields).zip(&pass.arguments) {
            if let ParameterType::Buffer { element: Some(element), writable: true } = field.parameter.takes
                && let Value::Buffer(index) = argument.value
                && element.size() as u64 >= WORD
            {
                let range = buffers[index].end..buffers[index].end.next_multiple_of(WORD as usize);
                self.0.push((index, range.clone(), buffers[index].bytes[range].to_vec()));
            }
        }
    }

    pub fn restore(self, buffers: &mut [Buffer]) {
        self.0.into_iter().for_each(|(index, range, bytes)| buffers[index].bytes[range].copy_from_slice(&bytes));
    }
}
