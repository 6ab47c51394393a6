//! Tests the CPU kernels against plain f64 loops.

mod attention;
mod elementwise;
mod products;
mod rows;
mod support;
mod windows;

use kernspec_kernels::*;

use attention::ATTENTION;
use elementwise::{OPTIMISER, adam_into};
use support::{cpus, uniform};
use windows::{CONVOLUTION, POOLING};

#[test]
fn only_the_hosts_instruction_sets_are_offered() {
    assert!(Cpu::new(InstructionSet::Scalar).is_some());
    assert_eq!(Cpu::new(InstructionSet::Sse2).is_some(), cfg!(target_arch = "x86_64"));
    assert_eq!(Cpu::new(InstructionSet::Neon).is_some(), cfg!(target_arch = "aarch64"));
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let (x, _) = uniform::<f32>(300 * 1001, 1, 0.0, 3.0);
    let shape = Conv2d { height: 40, width: 41, ..CONVOLUTION };
    let positive: Vec<f32> = x.iter().map(|x| x.abs()).collect();
    let layer = Linear { rows: 300, in_features: 1000, out_features: 19 };
    let nibbles: &[u8] = &bytemuck::cast_slice(&x)[..19 * 500];
    let rotary = Rope { seq_len: 1001, head_dim: 30, interleaved: true, offset: 2 };
    let (attention, queries, keys) = (Attention { heads: 9, ..ATTENTION }, 9 * 53 * 33, 9 * 70 * 33);
    let pooling = MaxPool2d { channels: 100, height: 39, width: 77, ..POOLING };
    let run_all = |cpu: Cpu| {
        let output = |len: usize, kernel: &dyn Fn(&mut [f32])| {
            let mut y = vec![f32::NAN; len];
            kernel(&mut y);
            y.into_iter().map(f32::to_bits).collect::<Vec<u32>>()
        };
        [
            output(1, &|y| sum(cpu, &x, y, x.len())),
            output(x.len(), &|y| gelu(cpu, &x, y)),
            output(x.len(), &|y| softmax(cpu, &x, y, 1001)),
            output(x.len(), &|y| layernorm(cpu, &x, &x[..1001], &x[1..1002], y, 1001, 1e-5)),
            output(300 * 19, &|c| matmul(cpu, &x, &x[..1001 * 19], c, 300, 19, 1001)),
            output(2 * 28 * 38 * 40, &|y| conv2d(cpu, &shape, &x[..2 * 4 * 40 * 41], &x[..28 * 24], &x[..28], y)),
            output(300, &|y| dot(cpu, &x, &positive, y, 1001)),
            output(x.len(), &|y| rmsnorm(cpu, &x, &x[..1001], y, 1e-5)),
            output(x.len(), &|y| fused(cpu, &x, &positive, &x, y)),
            output(3 * x.len(), &|y| adam_into(cpu, &OPTIMISER, [&x, &x, &x, &positive], y)),
            output(300 * 19, &|y| linear(cpu, &layer, &x[..300_000], &x[..19_000], &x[..19], y)),
            output(300 * 19, &|y| int4_matmul(cpu, &layer, &x[..300_000], nibbles, &x[..19 * 20], y, 50)),
            output(x.len(), &|y| rope(cpu, &rotary, &x, &x, &positive, y)),
            output(queries, &|y| sdpa(cpu, &attention, &x[..queries], &x[1..][..keys], &positive[..keys], y)),
            output(100 * 19 * 38, &|y| max_pool2d(cpu, &pooling, &x, y)),
        ]
    };
    let pools = [1, 5].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for cpu in cpus() {
        assert!(pools[0].install(|| run_all(cpu)) == pools[1].install(|| run_all(cpu)), "{cpu:?}");
    }
}
