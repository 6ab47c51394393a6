//! Each language gets the accuracy that its specification states, and no more than a few times that.

use kernspec_oracles::eval::MathLibrary::{self, Cpu, Cuda, Metal, OpenCl, Wgsl};
use kernspec_oracles::format::{Format, power_of_two};

use crate::support::Case;

#[derive(Clone, Copy, Debug)]
enum Stated {
    Ulps(f64),
    /// An absolute error of 2 to this power.
    Absolute(i32),
}
use Stated::{Absolute, Ulps};

const PRECISE: &[(MathLibrary, &str, f32, Stated)] = &[
    (Cpu, "sin(x)", 3.0, Ulps(4.0)),
    (Cpu, "log(x)", 1.01, Ulps(4.0)),
    (Wgsl, "1 / x", 3.0, Ulps(2.5)),
    (Wgsl, "sqrt(x)", 3.0, Ulps(4.5)),
    (Wgsl, "exp(x)", -20.0, Ulps(43.0)),
    (Wgsl, "log(x)", 1.01, Absolute(-21)),
    (Wgsl, "log2(x)", 100.0, Ulps(3.0)),
    (Wgsl, "cos(x)", 3.0, Absolute(-11)),
    (Wgsl, "tanh(x)", 0.01, Absolute(-17)),
    (Wgsl, "atan2(x, 2)", 1.0, Ulps(4096.0)),
    (OpenCl, "erf(x)", 2.0, Ulps(16.0)),
    (OpenCl, "x ** 0.5", 1.5, Ulps(16.0)),
    (OpenCl, "tan(x)", 1.0, Ulps(5.0)),
    (OpenCl, "tanh(x)", 0.01, Ulps(5.0)),
    (OpenCl, "atan2(x, 2)", 1.0, Ulps(6.0)),
    (Cuda, "sin(x)", 3.0, Ulps(2.5)),
    (Cuda, "tan(x)", 1.0, Ulps(4.5)),
    (Cuda, "x ** 0.5", 1.5, Ulps(4.5)),
    (Metal, "sin(x)", 3.0, Absolute(-13)),
    (Metal, "log(x)", 1.01, Absolute(-21)),
    (Metal, "x ** 0.5", 1.5, Ulps(16.0)),
];

const FAST: &[(MathLibrary, &str, f32, Stated)] = &[
    (Cpu, "sin(x)", 3.0, Ulps(4.0)),
    (OpenCl, "sin(x)", 3.0, Absolute(-11)),
    (OpenCl, "log(x)", 1.01, Absolute(-21)),
    (OpenCl, "atan2(x, 2)", 1.0, Ulps(4096.0)),
    (Cuda, "cos(x)", 1.5, Absolute(-21)),
    (Cuda, "log(x)", 1.01, Absolute(-21)),
    (Cuda, "exp(x)", -20.0, Ulps(25.5)),
];

const HALF: &[(MathLibrary, &str, f32, Stated)] = &[
    (Wgsl, "sin(x)", 3.0, Absolute(-7)),
    (Wgsl, "log(x)", 1.25, Absolute(-7)),
    (Wgsl, "exp(x)", 4.0, Ulps(9.0)),
    (Wgsl, "atan2(x, 2)", 1.0, Ulps(5.0)),
    (OpenCl, "erf(x)", 1.0, Ulps(4.0)),
];

/// Checks that the hard bound is between 1 and 8 times the stated error.
fn check(case: &Case, formula: &str, stated: Stated) {
    let y = case.reals(formula)[0];
    let error = match stated {
        Ulps(count) => count * case.model.compute.ulp(y.value),
        Absolute(exponent) => power_of_two(exponent),
    };
    assert!((1.0..8.0).contains(&(y.hard / error)), "{formula} in {:?}: {y:?}, stated {error:e}", case.model);
}

#[test]
fn functions_get_their_stated_accuracy() {
    for (table, compute, fast_math) in
        [(PRECISE, Format::F32, false), (FAST, Format::F32, true), (HALF, Format::F16, false)]
    {
        for &(library, formula, x, stated) in table {
            let case = Case::of(&[x])
                .with(|model| (model.library, model.compute, model.fast_math) = (library, compute, fast_math));
            check(&case, formula, stated);
        }
    }
}

#[test]
fn the_tanh_instruction_has_eleven_bits() {
    let case = Case::of(&[2.0]).with(|model| (model.library, model.fast_tanh) = (Cuda, true));
    check(&case, "tanh(x)", Absolute(-12));
}
