//! The primitives that are not elementwise, as Burn operations: views, gathers, reductions, sorts and matmul.

use burn::tensor::kind::Ordered;
use burn::tensor::{DType, IndexingUpdateOp, Int, IntDType, Slice, Tensor};

use crate::evaluate::Call;
use crate::value::Flat::{self, Bool as B, Float as F, Int as I};
use crate::value::{Value, count, each_kind, fixed, with_rank};

pub const OPERATIONS: &str = "arange reshape broadcast_to transpose slice concatenate take scatter_add bmm \
    sum prod max min argmax argmin cumsum sort argsort";

pub fn compute(call: &Call) -> Option<Flat> {
    let (args, shape) = (&call.step.args, &call.step.shape);
    let (x, all) = (|| call.tensor(0), [count(shape)]);
    Some(match call.step.op.as_str() {
        "arange" => I(Tensor::arange(0..shape[0] as i64, (call.device, DType::I64))),
        "reshape" => x().flat.clone(),
        "broadcast_to" => x().broadcast(shape).flat,
        "transpose" => each_kind!(x().flat.clone(), flat => with_rank!(shape.len(), N => {
            flat.reshape(fixed::<N>(&x().shape)).permute(fixed::<N>(&args[1].sizes())).reshape(all)
        })),
        "slice" => {
            let ranges = args[1].sizes().into_iter().zip(shape).map(|(start, length)| start..start + length);
            let ranges: Vec<Slice> = ranges.map(Slice::from).collect();
            each_kind!(x().flat.clone(), flat => with_rank!(shape.len(), N => {
                flat.reshape(fixed::<N>(&x().shape)).slice(&ranges).reshape(all)
            }))
        }
        "concatenate" => {
            let parts: Vec<&Value> = args[0].items().iter().filter_map(|part| call.value_of(part)).collect();
            let axis = args[1].int() as usize;
            macro_rules! joined {
                ($kind:ident) => {
                    Tensor::cat(parts.iter().map(|part| part.$kind().reshape(part.around(axis))).collect(), 1)
                        .reshape(all)
                };
            }
            match parts[0].flat {
                F(_) => F(joined!(float)),
                I(_) => I(joined!(int)),
                B(_) => B(joined!(bool)),
            }
        }
        "take" => each_kind!(x().flat.clone(), flat => flat.select(0, call.tensor(1).int())),
        "scatter_add" => match (x().flat.clone(), call.tensor(1).int(), call.tensor(2)) {
            (F(base), at, terms) => F(base.select_assign(0, at, terms.float(), IndexingUpdateOp::Add)),
            (_, at, terms) => I(x().int().select_assign(0, at, terms.int(), IndexingUpdateOp::Add)),
        },
        "bmm" => F(x().ranked::<3>().matmul(call.tensor(1).ranked()).reshape(all)),
        op => along_rows(op, call.value_of(args.first()?)?, all)?,
    })
}

/// A stable argsort. Burn's sort is not stable, so the indices within each run of equal values are sorted again.
fn stable_order<K: Ordered>(rows: Tensor<2, K>) -> Tensor<2, Int> {
    let (length, (sorted, order)) = (rows.dims()[1] as i64, rows.sort_with_indices(1));
    let before = sorted.clone().roll_dim(1, 1);
    let is_number = |x: &Tensor<2, K>| x.clone().equal(x.clone());
    let starts_run = (is_number(&sorted) | is_number(&before)) & sorted.not_equal(before);
    (starts_run.cast(IntDType::I64).cumsum(1) * length + order.cast(IntDType::I64)).sort(1).remainder_scalar(length)
}

fn along_rows(op: &str, x: &Value, all: [usize; 1]) -> Option<Flat> {
    let (&length, leading) = x.shape.split_last()?;
    macro_rules! on_numbers {
        ($kind:ident, $flat:ident) => {{
            let rows = || $flat.clone().reshape([count(leading), length]);
            match op {
                "sum" => $kind(rows().sum_dim(1).reshape(all)),
                "prod" => $kind(rows().prod_dim(1).reshape(all)),
                "max" => $kind(rows().max_dim(1).reshape(all)),
                "min" => $kind(rows().min_dim(1).reshape(all)),
                "cumsum" => $kind(rows().cumsum(1).reshape(all)),
                "sort" => $kind(rows().sort(1).reshape(all)),
                "argmax" => I(rows().argmax(1).cast(IntDType::I64).reshape(all)),
                "argmin" => I(rows().argmin(1).cast(IntDType::I64).reshape(all)),
                "argsort" => I(stable_order(rows()).reshape(all)),
                _ => return None,
            }
        }};
    }
    Some(match &x.flat {
        // Burn sorts a negative NaN first. Make every NaN positive, so that all sort last.
        F(flat) if op.ends_with("sort") => {
            let unsigned = flat.clone().mask_fill(flat.clone().is_nan(), f32::NAN);
            on_numbers!(F, unsigned)
        }
        F(flat) => on_numbers!(F, flat),
        I(flat) => on_numbers!(I, flat),
        B(_) => return None,
    })
}
