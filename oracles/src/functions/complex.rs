//! Formula functions for complex values, and the Fourier transform.

use super::Body::{Formula, Native};
use super::{Call, Definition};
use crate::graph::{Checked, NodeId};

pub const DEFINITIONS: &[Definition] = &[
    ("complex(real, imag=0)", Native(|call| call.tensors().and_then(|[real, imag]| call.graph().complex(real, imag)))),
    ("real(x)", Native(|call| part(call, 0))),
    ("imag(x)", Native(|call| part(call, 1))),
    ("conj(x)", Native(|call| call.tensor(0).and_then(|x| call.graph().conjugate(x)))),
    ("angle(x)", Formula("atan2(imag(x), real(x))")),
    ("fft(x, axis=-1)", Formula("_fourier(x, axis, -1)")),
    ("ifft(x, axis=-1)", Formula("_fourier(x, axis, 1) / _count(x, axis)")),
    (
        "_fourier(x, axis, sign)",
        Formula(
            "n = _count(x, axis)
             last = _swap_with_last(_require(n > 0, 'an empty axis has no transform', x), axis)
             rows = reshape(last, [-1, n])
             size = sqrt(sum(square(real(rows)) + square(imag(rows)), -1, True))
             spread = _blur(_stages(rows, sign), size, 6.7 * log2(n) * sqrt(n), log2(n))
             _swap_with_last(_shaped_like(spread, last), axis)",
        ),
    ),
    // Cooley-Tukey: view each row as `[radix, n / radix]`, transform its columns, apply the twiddle factors, recurse.
    (
        "_stages(rows, sign)",
        Formula(
            "n = _count(rows, 1)
             radix = _radix(n)
             columns = _roots(radix, radix, radix, sign) @ reshape(rows, [-1, radix, n // radix])
             rest = _stages(reshape(columns * _roots(radix, n // radix, n, sign), [-1, n // radix]), sign)
             joined = reshape(transpose(reshape(rest, [-1, radix, n // radix]), [0, 2, 1]), [-1, n])
             _if(n == 1, rows, _if(radix == n, rows @ _roots(n, n, n, sign), joined))",
        ),
    ),
    (
        "_roots(height, width, n, sign)",
        Formula(
            "turns = (arange(n) + n // 2) % n - n // 2
             take(exp(complex(0, turns * (sign * 2 * pi / n))), arange(height)[:, None] * arange(width) % n)",
        ),
    ),
    ("_radix(n)", Native(radix)),
    ("_swap_with_last(x, axis)", Native(swap_with_last)),
    ("_blur(x, size, hard, typical)", Native(blur)),
];

fn part(call: &mut Call, which: usize) -> Checked<NodeId> {
    let x = call.tensor(0)?;
    Ok(call.graph().parts(x)?[which])
}

/// The radix of one FFT stage: the largest factor of the length up to 16, or else its smallest prime factor.
fn radix(call: &mut Call) -> Checked<NodeId> {
    const SMALL: usize = 16;
    let length = call.size(0)?;
    let mut factors = (2..=SMALL).rev().chain(SMALL..=length.isqrt());
    Ok(call.graph().int(factors.find(|&factor| length.is_multiple_of(factor)).unwrap_or(length) as i64))
}

fn swap_with_last(call: &mut Call) -> Checked<NodeId> {
    let (x, axis) = call.tensor_and_axis(1)?;
    let rank = call.shape_of(x).len();
    let mut order: Vec<usize> = (0..rank).collect();
    order.swap(axis, rank - 1);
    call.graph().permute(x, &order)
}

/// Every FFT algorithm spreads its errors over all bins, so each bin is allowed an error in proportion to the row's
/// norm.
fn blur(call: &mut Call) -> Checked<NodeId> {
    let ([x, size], hard, typical) = (call.tensors()?, call.number(2)?, call.number(3)?);
    call.graph().blur(x, size, hard, typical)
}
