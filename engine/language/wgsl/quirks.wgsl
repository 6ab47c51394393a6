@group(0) @binding(0) var<storage, read_write> x: array<f32>;

@compute @workgroup_size(1)
fn probe() {
    x[0] *= x[1];
    x[2] = x[2] * x[3] + x[4];
    x[5] = f32(Half(x[5]) * Half(x[6]));
    var steps = 0.0;
    while steps < x[7] {
        steps += x[6];
    }
    x[7] = steps;
}
