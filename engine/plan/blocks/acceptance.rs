//! The condition that a quantiser's output must meet. Several outputs are right, since ties may round either way.

use kernspec_oracles::error::{Result, Span};
use kernspec_oracles::graph::{Graph, NodeId};
use kernspec_oracles::strided::count;

use super::formulas::{BlockFormulas, Tie};
use crate::spec::{BlockFormat, Field, FieldRole};

/// How many times the squared error of the format's own scales a search may leave in a block.
const SEARCH_MARGIN: f64 = 2.0;

/// What an element of the condition is about.
pub enum BlockFault<'a> {
    /// A field of a block, and what is wrong with it.
    Field { block: usize, field: &'a str, problem: &'static str },
    /// The value at this row-major index.
    Value(usize),
}

impl BlockFault<'_> {
    pub fn at(format: &BlockFormat, index: usize) -> BlockFault<'_> {
        let per_block = format.fields.len() + format.values;
        let (block, within) = (index / per_block, index % per_block);
        let Some(field) = format.fields.get(within) else {
            return BlockFault::Value(block * format.values + within - format.fields.len());
        };
        let problem = match field.role {
            FieldRole::Scale(_) if !format.is_searched => "is not what the format's quantiser gives these values",
            FieldRole::Quants | FieldRole::Scale(_) => "is outside its valid range",
            FieldRole::SumOfQuants => "is not the sum of the quants",
            FieldRole::SumOfValues => "is not the sum of the values",
        };
        BlockFault::Field { block, field: &field.name, problem }
    }
}

/// Whether the blocks in `bytes` quantise `target`. Each block has one element for each field, then one for each value.
pub fn acceptance(
    graph: &mut Graph,
    format: &BlockFormat,
    bytes: NodeId,
    target: NodeId,
    span: Span,
) -> Result<NodeId> {
    let (blocks, target) = (count(&graph[target].shape) / format.values, graph.to_float(target));
    let mut formulas = BlockFormulas { graph, format, blocks, span };
    let fields = formulas.read_fields(bytes)?;
    let (values, x) = (formulas.values(&fields)?, formulas.in_runs(target, format.groups, format.values)?);
    let expected = [formulas.computed_scales(x, Tie::Negative)?, formulas.computed_scales(x, Tie::Positive)?];

    let mut conditions = Vec::new();
    for (at, field) in format.fields.iter().enumerate() {
        let mut sum = |node| {
            let runs = formulas.in_runs(node, field.count, format.values)?;
            formulas.formula("sum(runs, axis=2)", &[("runs", runs)])
        };
        let (allowed, roundings) = match field.role {
            FieldRole::Scale(_) if !format.is_searched => {
                let scale = format.scales().take_while(|(other, ..)| *other != at).count();
                let of = |tie: usize| field.float().map_or(expected[tie][scale].stored, |_| expected[tie][scale].ideal);
                (vec![of(0), of(1)], 1.0)
            }
            FieldRole::Quants | FieldRole::Scale(_) => (Vec::new(), 0.0),
            // ggml adds the decoded values on a CPU, under the scale before its rounding, and the original ones on a GPU.
            FieldRole::SumOfValues => (vec![sum(values)?, sum(x)?], 2.0),
            FieldRole::SumOfQuants => {
                let levels = formulas.levels(&fields)?;
                let runs = formulas.in_runs(levels, field.count, format.values)?;
                (vec![formulas.formula("sum(runs, axis=2)", &[("runs", runs)])?], 1.0)
            }
        };
        conditions.push(field_condition(&mut formulas, field, fields[at], &allowed, roundings)?);
    }

    let error = formulas.formula("abs(values - x)", &[("values", values), ("x", x)])?;
    let limit = error_limit(&mut formulas, &Vec::from_iter(format.scales().map(|(at, ..)| fields[at])), x)?;
    let mut of_values = formulas.formula("error <= limit", &[("error", error), ("limit", limit)])?;
    if format.is_searched {
        let plain = error_limit(&mut formulas, &Vec::from_iter(expected[0].iter().map(|scale| scale.stored)), x)?;
        let total = |name| format!("sum(square({name}), axis=[1, 2], keepdims=True)");
        let is_close = format!("{} <= {SEARCH_MARGIN} * {}", total("error"), total("plain"));
        // ggml fits the scale of uneven levels to quants that it has already chosen.
        let text = if has_even_levels(format) { format!("({is_close}) & is_nearest") } else { is_close };
        of_values = formulas.formula(&text, &[("error", error), ("plain", plain), ("is_nearest", of_values)])?;
    }
    let of_values = formulas.step(|graph| graph.broadcast_to(of_values, &graph[x].shape.clone()))?;
    conditions.push(formulas.step(|graph| graph.reshape(of_values, &[blocks, format.values]))?);
    formulas.step(|graph| graph.concatenate(&conditions, 1))
}

/// Whether each block's `field` is valid, and within so many `roundings` of one of the `allowed` numbers, if any are given.
fn field_condition(
    formulas: &mut BlockFormulas,
    field: &Field,
    stored: NodeId,
    allowed: &[NodeId],
    roundings: f64,
) -> Result<NodeId> {
    let (unit, least) =
        field.float().map_or((0.0, 0.0), |float| (float.unit(), float.ulp(0.0).max(f64::from(f32::MIN_POSITIVE))));
    // A sum of values also moves with the rounding of a subnormal scale, once for each step of each quant.
    let steps = if roundings > 1.0 { formulas.format.values as f64 * reach(formulas.format) } else { 1.0 };
    let [low, high, relative, absolute] =
        [field.range[0], field.range[1], roundings * unit * (1.0 + 4.0 * unit), least * steps / 2.0]
            .map(|number| formulas.number(number));
    let mut holds = formulas.formula("low <= stored <= high", &[("stored", stored), ("low", low), ("high", high)])?;
    let mut is_near = None;
    for &wanted in allowed {
        let names = [("stored", stored), ("wanted", wanted), ("relative", relative), ("absolute", absolute)];
        let near = formulas.formula("abs(stored - wanted) <= relative * abs(wanted) + absolute", &names)?;
        is_near = Some(
            is_near.map_or(Ok(near), |other| formulas.formula("near | other", &[("near", near), ("other", other)]))?,
        );
    }
    if let Some(near) = is_near {
        holds = formulas.formula("holds & near", &[("holds", holds), ("near", near)])?;
    }
    formulas.formula("all(holds, axis=1, keepdims=True)", &[("holds", holds)])
}

fn has_even_levels(format: &BlockFormat) -> bool {
    let quants = &format.fields[format.quants];
    quants.table.is_none() && quants.float().is_none()
}

/// The largest magnitude among the format's levels.
fn reach(format: &BlockFormat) -> f64 {
    format.levels.iter().map(|level| level.0.abs()).fold(0.0, f64::max)
}

/// How far each value of `x` may be from its decoding under `scales`: as far as the nearest level can be, plus what
/// the rounding of the scales adds, since a quantiser may choose its quants before that.
fn error_limit(formulas: &mut BlockFormulas, scales: &[NodeId], x: NodeId) -> Result<NodeId> {
    let (format, is_even) = (formulas.format, has_even_levels(formulas.format));
    let levels = match is_even {
        true => vec![format.levels[0].0, format.levels[format.levels.len() - 1].0],
        false => format.levels.iter().map(|level| level.0).collect(),
    };
    let (length, listed) = (levels.len(), formulas.list(levels)?);
    let listed = if is_even { formulas.formula("i64(levels)", &[("levels", listed)])? } else { listed };
    let decoded = formulas.decode(scales, listed, length)?;
    let names = [("x", x), ("decoded", decoded)];
    let nearest = match is_even {
        true => &format!(
            "maximum(abs(decoded[..., 1:] - decoded[..., :1]) / {}, \
             maximum(x - max(decoded, axis=2, keepdims=True), min(decoded, axis=2, keepdims=True) - x))",
            2 * (format.levels.len() - 1)
        ),
        false => "min(abs(x[..., None] - decoded[..., None, :]), axis=3)",
    };
    let mut limit = formulas.formula(nearest, &names)?;
    for (position, (_, field, _)) in format.scales().enumerate() {
        // No quantiser works with a scale of 24 bits and then stores 4.
        let Some(float) = field.float().filter(|float| !float.is_8_bit()) else { continue };
        let [unit, least] =
            [float.unit(), float.ulp(0.0).max(f64::from(f32::MIN_POSITIVE))].map(|number| formulas.number(number));
        let mut moved = scales.to_vec();
        let scale = [("scale", scales[position]), ("unit", unit), ("least", least)];
        moved[position] = formulas.formula("scale + maximum(unit * abs(scale), least / 2)", &scale)?;
        let moved = formulas.decode(&moved, listed, length)?;
        // With uneven levels the nearest may change, which counts on both sides.
        let sides = formulas.number(if is_even { 1.0 } else { 2.0 });
        let names = [("limit", limit), ("moved", moved), ("decoded", decoded), ("sides", sides)];
        limit = formulas.formula("limit + sides * max(abs(moved - decoded), axis=2, keepdims=True)", &names)?;
    }
    Ok(limit)
}
