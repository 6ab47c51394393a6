//! Turns the variables that an entry point binds into named parameters.

use kernspec_oracles::dtype::Dtype;
use naga::{AddressSpace, ArraySize, Handle, Module, ScalarKind, StorageAccess, Type, TypeInner};

use super::shader::Shader;
use super::usage::{AccessPath, EntryUsage};
use crate::language::shader::{BindingKind, BoundVariable, Field, MAX_LANES, Slot, WORD, qualify_duplicate_names};
use crate::language::{Parameter, ParameterType, Result};

pub fn resources(shader: &Shader, entry: usize, usage: &EntryUsage) -> Result<Vec<BoundVariable>> {
    let module = &shader.module;
    // A variable that any pass writes is a tensor in every pass, even in those that only read it.
    let all_written: Vec<_> =
        (0..module.entry_points.len()).flat_map(|entry| EntryUsage::of(shader, entry).written).collect();
    let mut found = Vec::new();
    for (global, variable) in module.global_variables.iter() {
        if shader.info.get_entry_point(entry)[global].is_empty() {
            continue;
        }
        let name = variable.name.clone().unwrap_or_default();
        let refuse =
            |problem: &str| shader.error_at(module.global_variables.get_span(global), format!("`{name}` {problem}"));
        let size = u64::from(module.types[variable.ty].inner.size(module.to_ctx())).next_multiple_of(WORD);
        let slot = match (variable.space, variable.binding) {
            (AddressSpace::Handle, _) => return Err(refuse("is no buffer: kernspec binds no textures or samplers")),
            (AddressSpace::Immediate, _) => Slot::Immediate { size: size as u32 },
            (space, Some(naga::ResourceBinding { group, binding })) => {
                Slot::Bound { group, binding, kind: binding_kind(space) }
            }
            (_, None) => continue,
        };

        let mut leaves = Vec::new();
        let root = Leaf {
            access: AccessPath { global, path: Vec::new() },
            path: vec![name.clone()],
            ty: variable.ty,
            offset: 0,
        };
        root.flatten(module, &mut leaves);
        let reflector = Reflector { module, usage, all_written: &all_written, space: variable.space, leaves: &leaves };
        let fields = reflector.fields();
        for field in fields.iter().filter(|field| field.lanes.is_empty()) {
            let member = field.path.join(".");
            if variable.space == AddressSpace::Immediate {
                return Err(refuse(&format!(
                    "is an immediate, and `{member}` can only be a tensor: make it a uniform"
                )));
            }
            let ends_on_word = field.stride.is_some() || field.size % WORD == 0;
            if fields.len() > 1 && !(field.offset % WORD == 0 && ends_on_word) {
                return Err(refuse(&format!(
                    "holds the tensor `{member}` off a 4-byte boundary: pad it, or give it a binding of its own"
                )));
            }
        }
        found.push(BoundVariable { name, slot, size, fields });
    }
    qualify_duplicate_names(&mut found);
    Ok(found)
}

fn binding_kind(space: AddressSpace) -> BindingKind {
    match space {
        AddressSpace::Storage { access } if access.contains(StorageAccess::STORE) => BindingKind::Writable,
        AddressSpace::Storage { .. } => BindingKind::ReadOnly,
        _ => BindingKind::Uniform,
    }
}

/// A variable, or a nested member, that is not itself a struct.
struct Leaf {
    access: AccessPath,
    path: Vec<String>,
    ty: Handle<Type>,
    offset: u64,
}

impl Leaf {
    fn flatten(self, module: &Module, leaves: &mut Vec<Leaf>) {
        let TypeInner::Struct { members, .. } = &module.types[self.ty].inner else {
            return leaves.push(self);
        };
        for (index, member) in (0..).zip(members) {
            let path = self.path.iter().cloned().chain(member.name.clone()).collect();
            let offset = self.offset + u64::from(member.offset);
            Leaf { access: self.access.member(index), path, ty: member.ty, offset }.flatten(module, leaves);
        }
    }
}

struct Reflector<'a> {
    module: &'a Module,
    usage: &'a EntryUsage,
    all_written: &'a [AccessPath],
    space: AddressSpace,
    leaves: &'a [Leaf],
}

impl Reflector<'_> {
    fn fields(&self) -> Vec<Field> {
        let mut fields: Vec<Field> = self.leaves.iter().map(|leaf| self.field(leaf)).collect();
        // A variable's main tensor takes the variable's name, whatever structs wrap it.
        let tensors = fields.iter().filter(|field| field.lanes.is_empty()).count();
        let has_tail = fields.iter().any(|field| field.stride.is_some());
        for (field, leaf) in fields.iter_mut().zip(self.leaves).filter(|(field, _)| field.lanes.is_empty()) {
            let is_array = matches!(self.module.types[leaf.ty].inner, TypeInner::Array { .. });
            if field.stride.is_some() || self.leaves.len() == 1 || (tensors == 1 && is_array) {
                field.parameter.name.clone_from(&field.path[0]);
                field.parameter.optional = false;
            } else if !has_tail && leaf.access.overlaps(&self.usage.written) {
                // A write-only member is an output, unless it is in the header of a runtime-sized array.
                field.parameter.optional = false;
            }
        }
        fields
    }

    fn field(&self, leaf: &Leaf) -> Field {
        let inner = &self.module.types[leaf.ty].inner;
        let element = element(self.module, leaf.ty);
        let is_storage_array = matches!((self.space, inner), (AddressSpace::Storage { .. }, TypeInner::Array { .. }));
        let is_tensor = leaf.access.overlaps(self.all_written) || (is_storage_array && self.leaves.len() == 1);
        let max_lanes = if self.space == AddressSpace::Immediate { usize::MAX } else { MAX_LANES };
        let (takes, lanes) = match (element, lanes(self.module, leaf.ty, max_lanes)) {
            (Some(dtype), Some(lanes)) if !is_tensor => (ParameterType::Scalar { dtype, lanes: lanes.len() }, lanes),
            _ => (ParameterType::Buffer { element, writable: leaf.access.overlaps(&self.usage.written) }, Vec::new()),
        };
        let is_padding = leaf.path[1..].iter().any(|member| member.starts_with('_'));
        let optional = is_padding || !leaf.access.overlaps(&self.usage.read);
        let name = leaf.path.last().cloned().unwrap_or_default();
        Field {
            parameter: Parameter { name, takes, optional },
            aliases: Vec::new(),
            path: leaf.path.clone(),
            offset: leaf.offset,
            size: inner.size(self.module.to_ctx()).into(),
            stride: match *inner {
                TypeInner::Array { size: ArraySize::Dynamic, stride, .. } => Some(stride.into()),
                _ => None,
            },
            lanes,
        }
    }
}

fn element(module: &Module, ty: Handle<Type>) -> Option<Dtype> {
    let scalar = match module.types[ty].inner {
        TypeInner::Array { base, .. } => return element(module, base),
        TypeInner::Atomic(scalar) => scalar,
        ref other => other.scalar()?,
    };
    let letter = match scalar.kind {
        ScalarKind::Float => 'f',
        ScalarKind::Sint => 'i',
        ScalarKind::Uint => 'u',
        _ => return None,
    };
    Dtype::named(&format!("{letter}{}", 8 * scalar.width))
}

/// The byte offset of each number in a value, or `None` if there are more than `max_lanes`.
fn lanes(module: &Module, ty: Handle<Type>, max_lanes: usize) -> Option<Vec<u64>> {
    let repeat = |count: u64, stride: u64, each: &[u64]| {
        let fits = count as usize * each.len() <= max_lanes;
        fits.then(|| (0..count).flat_map(|index| each.iter().map(move |lane| index * stride + lane)).collect())
    };
    match module.types[ty].inner {
        TypeInner::Scalar(_) => Some(vec![0]),
        TypeInner::Vector { size, scalar } => repeat(size as u64, scalar.width.into(), &[0]),
        TypeInner::Matrix { columns, rows, scalar } => {
            let width = u64::from(scalar.width);
            let column: Vec<u64> = repeat(rows as u64, width, &[0])?;
            repeat(columns as u64, (rows as u64).next_power_of_two() * width, &column)
        }
        TypeInner::Array { base, size: ArraySize::Constant(count), stride } => {
            repeat(count.get().into(), stride.into(), &lanes(module, base, max_lanes)?)
        }
        _ => None,
    }
}
