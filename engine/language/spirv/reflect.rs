//! Turns the blocks that an entry point uses into named parameters. Blocks that share a binding become one.

use indexmap::IndexSet;
use kernspec_oracles::dtype::Dtype;
use kernspec_simulator::shader::{Binding, Block, BlockKind, Leaf, Module, Number, NumberKind};

use super::EntryPoint;
use crate::language::shader::{BindingKind, BoundVariable, Field, MAX_LANES, Slot, WORD, qualify_duplicate_names};
use crate::language::{Parameter, ParameterType, Result, SourceError};

pub fn entry_point(module: &Module, index: usize, path: &str) -> Result<EntryPoint> {
    let declared = module.entry_points()[index].clone();
    let blocks = module.blocks(&declared);
    let (mut resources, mut measured) = (Vec::new(), Vec::new());
    for binding in IndexSet::<_>::from_iter(blocks.iter().filter(|block| block.is_used).map(|block| block.binding)) {
        // Each entry point may have push constants of its own.
        let is_view = |block: &&Block| block.binding == binding && (block.is_used || binding.is_some());
        let mut views = Vec::from_iter(blocks.iter().filter(is_view));
        // One that is a plain array lays claim to the whole binding.
        views.sort_by_key(|block| (!block.is_used, !is_one_array(block)));
        resources
            .push(variable(&views).map_err(|problem| SourceError(format!("{path}: `{}` {problem}", name(views[0]))))?);
        measured.push(views.iter().any(|block| block.is_measured));
    }
    qualify_duplicate_names(&mut resources);
    drop_shared_aliases(&mut resources);
    Ok(EntryPoint { declared, resources, measured })
}

fn is_one_array(block: &Block) -> bool {
    matches!(&block.leaves[..], [only] if only.is_array && only.offset == 0)
}

/// The name for a module whose names were stripped.
fn numbered_name(binding: Option<Binding>) -> String {
    match binding {
        None => "push_constants".into(),
        Some(Binding { set: 0, number }) => format!("binding_{number}"),
        Some(Binding { set, number }) => format!("set_{set}_binding_{number}"),
    }
}

fn name(block: &Block) -> String {
    block.instance_name.clone().or(block.type_name.clone()).unwrap_or_else(|| numbered_name(block.binding))
}

/// The names of a block that holds one tensor: its instance's, and its member's.
fn tensor_names(block: &Block) -> impl Iterator<Item = String> {
    let member = block.leaves.last().and_then(|leaf| leaf.path.last()).filter(|_| block.type_name.is_some());
    block.instance_name.iter().chain(member).cloned()
}

/// Takes the blocks of one binding. The first gives the layout.
fn variable(views: &[&Block]) -> std::result::Result<BoundVariable, String> {
    let (block, mut fields) = (views[0], Vec::new());
    let size = (block.bytes as u64).next_multiple_of(WORD);
    let slot = match (block.kind, block.binding) {
        (BlockKind::Other, _) => {
            return Err("is no buffer: kernspec binds no images, samplers or arrays of blocks".into());
        }
        (BlockKind::PushConstants, _) => Slot::Immediate { size: size as u32 },
        (_, None) => return Err("has no binding: give it `layout(binding = ..)`".into()),
        // The shader is not validated against its layout, so a read-only block may share a tensor with a writable one.
        (kind, Some(Binding { set, number })) => {
            let kind = if kind == BlockKind::Uniform { BindingKind::Uniform } else { BindingKind::Writable };
            Slot::Bound { group: set, binding: number, kind }
        }
    };
    for leaf in &block.leaves {
        let field = field(leaf, views);
        match (field.lanes.is_empty(), block.kind, field.path.join(".")) {
            (true, BlockKind::PushConstants, _) if !leaf.is_read => {}
            (true, BlockKind::PushConstants, member) => {
                return Err(format!("holds `{member}`, which can only be a tensor: make it a uniform block"));
            }
            (true, _, member) if !field.offset.is_multiple_of(WORD) => {
                return Err(format!(
                    "holds the tensor `{member}` off a 4-byte boundary: pad it, or give it a binding of its own"
                ));
            }
            _ => fields.push(field),
        }
    }
    Ok(BoundVariable { name: name(block), slot, size, fields })
}

fn field(leaf: &Leaf, views: &[&Block]) -> Field {
    let block = views[0];
    let end = |leaf: &Leaf| if leaf.stride.is_some() { usize::MAX } else { leaf.offset + leaf.bytes };
    let overlapping = || {
        let all = views.iter().flat_map(|view| &view.leaves);
        all.filter(|other| other.offset < end(leaf) && leaf.offset < end(other))
    };
    let (is_read, writable) = (overlapping().any(|other| other.is_read), overlapping().any(|other| other.is_written));
    let (element, is_alone) = (leaf.number.and_then(dtype), block.leaves.len() == 1);
    let most_lanes = if block.kind == BlockKind::PushConstants { usize::MAX } else { MAX_LANES };
    let is_tensor = writable || block.kind == BlockKind::Storage && is_alone && leaf.is_array;
    let (takes, lanes) = match (element, &leaf.number_offsets) {
        (Some(dtype), lanes) if !is_tensor && (1..=most_lanes).contains(&lanes.len()) => {
            (ParameterType::Scalar { dtype, lanes: lanes.len() }, lanes.iter().map(|&lane| lane as u64).collect())
        }
        _ => (ParameterType::Buffer { element, writable }, Vec::new()),
    };
    let mut names = IndexSet::new();
    if lanes.is_empty() && (is_alone || leaf.stride.is_some()) {
        let others = views[1..].iter().filter(|view| is_alone && view.leaves.len() == 1);
        names.extend([&block].into_iter().chain(others).flat_map(|view| tensor_names(view)));
        names.insert(numbered_name(block.binding));
    } else {
        names.extend(leaf.path.last().cloned());
    }
    let mut names = names.into_iter();
    Field {
        parameter: Parameter { name: names.next().unwrap_or_default(), takes, optional: !is_read && !writable },
        aliases: names.collect(),
        path: [name(block)].into_iter().chain(leaf.path.iter().cloned()).collect(),
        offset: leaf.offset as u64,
        size: leaf.bytes as u64,
        stride: leaf.stride.map(|stride| stride as u64),
        lanes,
    }
}

fn dtype(number: Number) -> Option<Dtype> {
    let letter = match number.kind {
        NumberKind::Float => 'f',
        NumberKind::Signed => 'i',
        NumberKind::Unsigned => 'u',
        NumberKind::Bool => return None,
    };
    Dtype::named(&format!("{letter}{}", number.bits))
}

/// A name such as `data` may be the member of many blocks, and then stands for none.
fn drop_shared_aliases(resources: &mut [BoundVariable]) {
    let fields = resources.iter().flat_map(|resource| &resource.fields);
    let names = Vec::from_iter(fields.flat_map(|field| field.aliases.iter().chain([&field.parameter.name])).cloned());
    for field in resources.iter_mut().flat_map(|resource| &mut resource.fields) {
        field.aliases.retain(|alias| names.iter().filter(|name| *name == alias).count() == 1);
    }
}
