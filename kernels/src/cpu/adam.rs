//! One step of the Adam optimiser.

use super::dispatch::{Cpu, dispatch};
use super::float::{Float, Real};
use super::threads::{BLOCK_LEN, for_each_block};
use super::vector::{Isa, Vector};

/// The settings of a step, with PyTorch's meaning. `step` counts from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    pub lr: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub eps: f64,
    pub weight_decay: f64,
    pub step: usize,
}

/// The parameters and the two moment estimates, before or after a step.
#[derive(Clone, Copy, Debug)]
pub struct AdamState<Slice> {
    pub param: Slice,
    pub exp_avg: Slice,
    pub exp_avg_sq: Slice,
}

/// Computes the state `next` from `now`. The parameter update uses the new moments before they are rounded to `T`.
pub fn adam<T: Float>(cpu: Cpu, settings: &Adam, grad: &[T], now: AdamState<&[T]>, next: AdamState<&mut [T]>) {
    assert!(settings.step > 0, "step counts from 1");
    let inputs = [grad, now.param, now.exp_avg, now.exp_avg_sq];
    let outputs = [next.param, next.exp_avg, next.exp_avg_sq];
    let mut lengths = inputs.iter().map(|input| input.len()).chain(outputs.iter().map(|output| output.len()));
    assert!(lengths.all(|length| length == grad.len()), "grad and both states must have one length");

    let [params, means, squares] = outputs.map(|output| output.chunks_mut(BLOCK_LEN));
    let mut blocks: Vec<_> = params.zip(means.zip(squares)).collect();
    for_each_block(&mut blocks, 1, 4 * BLOCK_LEN, &|range, block| {
        let (param, (mean, square)) = &mut block[0];
        let wide = inputs.map(|input| T::widen(cpu, &input[range.start * BLOCK_LEN..][..param.len()]));
        let wide = wide.each_ref().map(AsRef::as_ref);
        T::write_rounded(cpu, param, |param| {
            T::write_rounded(cpu, mean, |mean| {
                T::write_rounded(cpu, square, |square| adam_block(cpu, settings, wide, [param, mean, square]));
            });
        });
    });
}

/// Exponentiation by squaring, since `powi` may differ between platforms.
fn power(base: f64, exponent: usize) -> f64 {
    match exponent {
        0 => 1.0,
        _ => power(base * base, exponent / 2) * if exponent % 2 == 1 { base } else { 1.0 },
    }
}

fn adam_block<R: Real>(cpu: Cpu, settings: &Adam, inputs: [&[R]; 4], outputs: [&mut [R]; 3]) {
    dispatch!(cpu, isa => adam_vectors(isa, settings, inputs, outputs));
}

#[inline(always)]
fn adam_vectors<I: Isa, R: Real>(isa: I, settings: &Adam, inputs: [&[R]; 4], outputs: [&mut [R]; 3]) {
    let &Adam { lr, beta1, beta2, eps, weight_decay, step } = settings;
    let [keep_mean, add_mean, keep_square, add_square] = [beta1, 1.0 - beta1, beta2, 1.0 - beta2].map(R::from_f64);
    let step_size = isa.splat(R::from_f64(lr / (1.0 - power(beta1, step))));
    let unbias_square = isa.splat(R::from_f64(1.0 / (1.0 - power(beta2, step))));
    let (eps, weight_decay) = (isa.splat(R::from_f64(eps)), isa.splat(R::from_f64(weight_decay)));

    let ([grads, params, means, squares], [next_params, next_means, next_squares]) = (inputs, outputs);
    for at in (0..grads.len()).step_by(I::Vector::<R>::LANES) {
        let param = isa.load(&params[at..], R::ZERO);
        let grad = param.mul_add(weight_decay, isa.load(&grads[at..], R::ZERO));
        let mean = isa.load(&means[at..], R::ZERO) * isa.splat(keep_mean) + grad * isa.splat(add_mean);
        let square = isa.load(&squares[at..], R::ZERO) * isa.splat(keep_square) + grad * isa.splat(add_square) * grad;
        (param - step_size * mean / ((square * unbias_square).root() + eps)).store(&mut next_params[at..]);
        mean.store(&mut next_means[at..]);
        square.store(&mut next_squares[at..]);
    }
}
