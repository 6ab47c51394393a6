//! Maps formula functions, such as `softmax` and `conv2d`, to Burn's own operations.

use burn::tensor::ops::{AttentionModuleOptions, AvgPoolOptions, ConvOptions, ConvTransposeOptions, MaxPoolOptions};
use burn::tensor::{Bool, DType, Int, Tensor, activation, module};

use crate::evaluate::Call;
use crate::protocol::Argument;
use crate::value::{Flat, Value, count, fixed, with_rank};

pub const OPERATIONS: &str = "relu relu6 leaky_relu hardtanh hardsigmoid hardswish elu selu softsign mish silu softplus \
    gelu softmax log_softmax layer_norm batch_norm linear embedding conv1d conv2d conv3d conv_transpose1d conv_transpose2d \
    conv_transpose3d max_pool2d avg_pool2d adaptive_avg_pool2d scaled_dot_product_attention";

/// The operations that are tested on f16 and bf16 tensors, since each should round once. Burn's others keep their
/// intermediate results in the operands' dtype.
pub const NARROW: &str = "add sub mul div exp log sqrt sin cos tanh sigmoid relu max_pool2d";

pub fn compute(call: &Call) -> Option<Tensor<1>> {
    let (op, args, all) = (call.step.op.as_str(), &call.step.args, [count(&call.step.shape)]);
    let (x, real) = (|| call.tensor(0).float(), |position: usize| args[position].real());
    let bias = || call.value_of(&args[2]).map(Value::float);
    macro_rules! convolved {
        ($function:ident, $options:expr) => {
            module::$function(call.tensor(0).ranked(), call.tensor(1).ranked(), bias(), $options).reshape(all)
        };
    }
    Some(match op {
        "relu" => activation::relu(x()),
        "relu6" => activation::relu6(x()),
        "leaky_relu" => activation::leaky_relu(x(), real(1)),
        "hardtanh" => activation::hardtanh(x(), real(1), real(2)),
        "hardsigmoid" => activation::hard_sigmoid(x(), 1.0 / 6.0, 0.5),
        "hardswish" => activation::hard_swish(x()),
        "elu" => activation::elu(x(), real(1)),
        "selu" => activation::selu(x()),
        "softsign" => activation::softsign(x()),
        "mish" => activation::mish(x()),
        "silu" => activation::silu(x()),
        "softplus" => activation::softplus_with_threshold(x(), real(1), real(2)),
        "gelu" if matches!(&args[1], Argument::Text(form) if form == "tanh") => activation::gelu_approximate(x()),
        "gelu" => activation::gelu(x()),
        "softmax" => across(call, &args[1], |rows| activation::softmax(rows, 1)),
        "log_softmax" => across(call, &args[1], |rows| activation::log_softmax(rows, 1)),
        "layer_norm" => layer_norm(call),
        "batch_norm" => batch_norm(call).reshape(all),
        "linear" => {
            let weight = call.tensor(1).ranked::<2>().transpose();
            let bias = along_last_axis(call, 2, weight.dims()[1]);
            let y = module::linear(call.tensor(0).ranked::<2>(), weight, bias.clone()).reshape(all);
            if bias.is_some() { y } else { y + spread(call, 2) }
        }
        "embedding" => module::embedding(call.tensor(1).ranked(), call.tensor(0).int().unsqueeze()).reshape(all),
        "conv1d" => convolved!(conv1d, convolution::<1>(call)),
        "conv2d" => convolved!(conv2d, convolution::<2>(call)),
        "conv3d" => convolved!(conv3d, convolution::<3>(call)),
        "conv_transpose1d" => convolved!(conv_transpose1d, transposed(args)),
        "conv_transpose2d" => convolved!(conv_transpose2d, transposed(args)),
        "conv_transpose3d" => convolved!(conv_transpose3d, transposed(args)),
        "max_pool2d" => {
            let options = MaxPoolOptions::new(args[1].per_axis()).with_stride(stride(args));
            let options = options.with_padding(args[3].per_axis()).with_dilation(args[4].per_axis());
            module::max_pool2d(call.tensor(0).ranked(), options.with_ceil_mode(args[5].flag())).reshape(all)
        }
        "avg_pool2d" => {
            let options = AvgPoolOptions::new(args[1].per_axis()).with_stride(stride(args));
            let options = options.with_padding(args[3].per_axis()).with_ceil_mode(args[4].flag());
            module::avg_pool2d(call.tensor(0).ranked(), options.with_count_include_pad(args[5].flag())).reshape(all)
        }
        "adaptive_avg_pool2d" => module::adaptive_avg_pool2d(call.tensor(0).ranked(), args[1].per_axis()).reshape(all),
        "scaled_dot_product_attention" => attention(call).reshape(all),
        _ => return None,
    })
}

/// Merges the `named` axes of the first argument into rows, applies `function`, and restores the order of the axes.
fn across(call: &Call, named: &Argument, function: impl Fn(Tensor<2>) -> Tensor<2>) -> Tensor<1> {
    let (x, all) = (call.tensor(0), count(&call.step.shape));
    let rank = x.shape.len();
    let is_named = |axis: &usize| {
        matches!(named, Argument::None)
            || named.items().iter().any(|item| item.int().rem_euclid(rank as i64) == *axis as i64)
    };
    let (inner, outer): (Vec<usize>, Vec<usize>) = (0..rank).partition(is_named);
    let (length, order) = (inner.iter().map(|&axis| x.shape[axis]).product::<usize>(), [outer, inner].concat());
    let mut back = Vec::from_iter(0..rank);
    back.sort_by_key(|&position| order[position]);
    with_rank!(rank, N => {
        let moved = x.float().reshape(fixed::<N>(&x.shape)).permute(fixed::<N>(&order));
        let shape = moved.dims();
        function(moved.reshape([all / length, length])).reshape(shape).permute(fixed::<N>(&back)).reshape([all])
    })
}

/// The argument at `position`, if it is a tensor of shape `[length]`.
fn along_last_axis(call: &Call, position: usize, length: usize) -> Option<Tensor<1>> {
    call.value_of(&call.step.args[position]).filter(|value| value.shape == [length]).map(Value::float)
}

/// The tensor or number at `position`, broadcast to the shape of the result.
fn spread(call: &Call, position: usize) -> Tensor<1> {
    let (argument, shape) = (&call.step.args[position], &call.step.shape);
    let number = || Tensor::full([count(shape)], argument.real(), (call.device, call.tensor(0).float().dtype()));
    call.value_of(argument).map_or_else(number, |value| value.broadcast(shape).float())
}

fn layer_norm(call: &Call) -> Tensor<1> {
    let (args, shape) = (&call.step.args, &call.step.shape);
    let (eps, columns) = (args[3].real(), shape[shape.len() - 1]);
    match (along_last_axis(call, 1, columns), along_last_axis(call, 2, columns), &args[4]) {
        (Some(weight), bias @ Some(_), Argument::Int(-1)) => {
            module::layer_norm(call.tensor(0).ranked::<2>(), weight, bias, eps).reshape([count(shape)])
        }
        _ => {
            let ones = |rows: &Tensor<2>| Tensor::ones([rows.dims()[1]], (call.device, rows.dtype()));
            let normal = across(call, &args[4], |rows| module::layer_norm(rows.clone(), ones(&rows), None, eps));
            normal * spread(call, 1) + spread(call, 2)
        }
    }
}

fn batch_norm(call: &Call) -> Tensor<3> {
    let (args, shape) = (&call.step.args, call.tensor(0).around(1));
    let (x, eps) = (call.tensor(0).float().reshape(shape), args[7].real());
    let by_channel = |position: usize| {
        let number = || Tensor::full([shape[1]], args[position].real(), (call.device, x.dtype()));
        call.value_of(&args[position]).map_or_else(number, |value| value.broadcast(&shape[1..2]).float())
    };
    match args[5].flag() {
        true => module::batch_norm_train(x.clone(), by_channel(3), by_channel(4), eps).output,
        false => module::batch_norm(x.clone(), by_channel(3), by_channel(4), by_channel(1), by_channel(2), eps),
    }
}

fn convolution<const N: usize>(call: &Call) -> ConvOptions<N> {
    let (args, sizes) = (&call.step.args, &call.tensor(1).shape[2..]);
    let dilation: [usize; N] = args[5].per_axis();
    let padding = match &args[4] {
        Argument::Text(mode) => std::array::from_fn(|axis| {
            let width = if mode == "same" { (sizes[axis] - 1) * dilation[axis] } else { 0 };
            (width / 2, width.div_ceil(2))
        }),
        sizes => sizes.per_axis().map(|size| (size, size)),
    };
    ConvOptions::new_with_padding(args[3].per_axis(), padding, dilation, args[6].int() as usize)
}

fn transposed<const N: usize>(args: &[Argument]) -> ConvTransposeOptions<N> {
    let [stride, padding, extra, dilation] = [3, 4, 5, 7].map(|position| args[position].per_axis());
    ConvTransposeOptions::new(stride, padding, extra, dilation, args[6].int() as usize)
}

fn stride(args: &[Argument]) -> [usize; 2] {
    args[if matches!(args[2], Argument::None) { 1 } else { 2 }].per_axis()
}

fn attention(call: &Call) -> Tensor<4> {
    let (args, shape) = (&call.step.args, &call.step.shape);
    let (leading, queries, keys) =
        (&shape[..shape.len() - 2], shape[shape.len() - 2], call.tensor(1).ranked::<3>().dims()[1]);
    let heads = leading.last().copied().unwrap_or(1);
    let in_heads = |rest: &[usize]| fixed::<4>(&[&[count(leading) / heads, heads], rest].concat());
    let [query, key, value] = [0, 1, 2].map(|position| {
        let mut x = call.tensor(position).clone();
        let rank = x.shape.len();
        if args[7].flag() && position > 0 {
            let [before, own, after] = x.around(rank - 3);
            let repeated = Value { flat: x.flat, shape: vec![before, own, 1, after] };
            x.flat = repeated.broadcast(&[before, own, heads / own, after]).flat;
            x.shape[rank - 3] = heads;
        }
        x.broadcast(&[leading, &x.shape[rank - 2..]].concat()).float().reshape(in_heads(&x.shape[rank - 2..]))
    });
    let scores = in_heads(&[queries, keys]);
    let given = call.value_of(&args[3]).map(|mask| mask.broadcast(&[leading, &[queries, keys]].concat()).flat);
    let (mut hidden, bias): (Option<Tensor<4, Bool>>, _) = match given {
        Some(Flat::Bool(allowed)) => (Some(allowed.bool_not().reshape(scores)), None),
        Some(Flat::Float(bias)) => (None, Some(bias.reshape(scores))),
        _ => (None, None),
    };
    // Burn aligns its causal mask to the bottom right, and a formula to the top left. They agree only on a square.
    let is_causal = args[5].flag() && queries == keys;
    if args[5].flag() && !is_causal {
        let places = |length: usize| Tensor::<1, Int>::arange(0..length as i64, (call.device, DType::I32));
        let later = places(keys).expand(scores).greater(places(queries).reshape([queries, 1]).expand(scores));
        hidden = Some(hidden.map_or(later.clone(), |hidden| hidden | later));
    }
    let scale = (!matches!(args[6], Argument::None)).then(|| args[6].real());
    module::attention(query, key, value, hidden, bias, AttentionModuleOptions { scale, softcap: None, is_causal })
}
