// One step of PyTorch's Adam. Launch cdiv(n, 256) groups. kernspec declares the element type T.

struct Settings {
    n: u32,
    lr: f32,
    beta1: f32,
    beta2: f32,
    eps: f32,
    weight_decay: f32,
    step: u32,
}

@group(0) @binding(0) var<uniform> settings: Settings;
@group(0) @binding(1) var<storage, read> param: array<T>;
@group(0) @binding(2) var<storage, read> grad: array<T>;
@group(0) @binding(3) var<storage, read> exp_avg: array<T>;
@group(0) @binding(4) var<storage, read> exp_avg_sq: array<T>;
@group(0) @binding(5) var<storage, read_write> param_next: array<T>;
@group(0) @binding(6) var<storage, read_write> exp_avg_next: array<T>;
@group(0) @binding(7) var<storage, read_write> exp_avg_sq_next: array<T>;

// 1 - beta^step, by repeated squaring. WGSL's pow may be too inaccurate near 1 for the subtraction.
fn bias_correction(beta: f32) -> f32 {
    var correction = 0.0;
    var factor = 1.0 - beta;
    for (var bits = settings.step; bits != 0u; bits >>= 1u) {
        if (bits & 1u) != 0u {
            correction += factor * (1.0 - correction);
        }
        factor *= 2.0 - factor;
    }
    return correction;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let i = id.x;
    if i >= settings.n {
        return;
    }
    let g = f32(grad[i]) + settings.weight_decay * f32(param[i]);
    let mean = settings.beta1 * f32(exp_avg[i]) + (1.0 - settings.beta1) * g;
    let square = settings.beta2 * f32(exp_avg_sq[i]) + (1.0 - settings.beta2) * g * g;
    let denominator = sqrt(square / bias_correction(settings.beta2)) + settings.eps;
    param_next[i] = T(f32(param[i]) - settings.lr / bias_correction(settings.beta1) * mean / denominator);
    exp_avg_next[i] = T(mean);
    exp_avg_sq_next[i] = T(square);
}
