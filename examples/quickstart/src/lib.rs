//! An example crate with one Rust kernel, which kernspec tests under `cargo test`.

pub fn running_total(x: &[f32], y: &mut [f32]) {
    let mut total = 0.0;
    for (x, y) in x.iter().zip(y) {
        total += x;
        *y = total;
    }
}
