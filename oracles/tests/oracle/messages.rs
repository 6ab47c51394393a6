//! The error messages for mistakes in formulas.

use kernspec_oracles::error::Error;

use crate::reference::reference_case;
use crate::support::read;

/// The formula, the part of it that is marked, and some of the message or its help.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("x * alpah", "alpah", "unknown name `alpah`; did you mean `alpha`?"),
    ("1 + sofmax(x)", "sofmax", "unknown function `sofmax`; did you mean `softmax`?"),
    ("layernorm(x)", "layernorm", "did you mean `layer_norm`?"),
    ("_shift(x, 0)", "_shift", "unknown function"),
    ("np.exp(x)", ".", "leave out the module, and write `exp`"),
    ("torch.nn.functional.gelu(x)", ".", "leave out the module, and write `gelu`"),
    ("x.sum(-1)", ".", "write `sum(x)`"),
    ("x.T", ".", "write `transpose(x)`"),
    ("x − 1", "−", "type a plain - in the place of `−` (U+2212)"),
    ("sum(x.T)", ".", "`transpose(x)`"),
    ("softmax(x, dim=-1)", "dim", "write `axis`; the call is softmax(x, axis=-1)"),
    ("sum(x, axis=0, keepdim=True)", "keepdim", "did you mean `keepdims`?"),
    ("layer_norm(x, normalized_shape=[3])", "normalized_shape", "leave it out"),
    ("exp(x, y)", "y", "one argument too many; the call is exp(x)"),
    ("where(x > 0, x)", "where(x > 0, x)", "the argument `b` is missing"),
    ("2 * (x + p)", "(x + p)", "shapes [2, 3] and [4] do not broadcast"),
    ("x @ y", "x @ y", "cannot multiply shapes [2, 3] and [2, 3]"),
    ("einsum('ij,jk', x, y)", "einsum('ij,jk', x, y)", "shapes [2, 3] and [2, 3] disagree"),
    ("concatenate([x, t])", "concatenate([x, t])", "shapes [2, 3] and [2, 3, 2] do not join"),
    ("reshape(x, [4, -1])", "reshape(x, [4, -1])", "cannot reshape [2, 3]"),
    ("conv2d(image, t)", "conv2d(image, t)", "shape [2, 4, 4, 5] and a weight of shape [2, 3, 2]"),
    ("max_pool2d(image, 5)", "max_pool2d(image, 5)", "rule this out with `require`"),
    ("softmax(x, 2)", "softmax(x, 2)", "shape [2, 3] has no axis 2"),
    ("flip(x, [0, -2])", "flip(x, [0, -2])", "names an axis twice"),
    ("max(none, 1)", "max(none, 1)", "an empty axis"),
    ("max(0, x)", "max(0, x)", "`maximum(a, b)`"),
    ("pad(x, 2, constant_values=[1, 2])", "pad(x, 2, constant_values=[1, 2])", "one number"),
    ("gelu(x, approximate='fast')", "gelu(x, approximate='fast')", r#"["none", "tanh"]"#),
    ("take(x, v)", "take(x, v)", "indices must be integers"),
    ("x[2]", "2", "index 2 is outside an axis of length 2"),
    ("x[::0]", "0", "cannot step by 0"),
    ("x[:n / 4]", "n / 4", "1.5 is not whole; divide with `//` or `cdiv`"),
    ("x > 0 & y > 0", "0 & y", "`&` and `|` bind tighter than `<`"),
    ("x ^ 2", "x ^ 2", "`**` is the power"),
    ("grad(x * y, x)", "grad(x * y, x)", "a loss is one number"),
    ("grad(sum(x), y)", "grad(sum(x), y)", "does not depend on"),
    ("grad(sum(x * alpha), alpha)", "grad(sum(x * alpha), alpha)", "a param is no variable"),
    ("vjp(x * 2, x, t)", "vjp(x * 2, x, t)", "`dy` must have the shape of `y`"),
    ("grad(sum(x[0]), x[0])", "grad(sum(x[0]), x[0])", "differentiate by the whole tensor"),
    ("tanh(pair)", "tanh(pair)", "takes no complex value"),
    ("pair < 1", "pair < 1", "complex values have no order"),
    ("f32(pair)", "f32(pair)", "take its `real`, `imag` or `abs`"),
    ("n % 0", "n % 0", "divides by zero"),
    ("x if n else y", "if", "where(condition, a, b)"),
    ("n > 0 && n < 4", "&&", "write `and` or `or`"),
    ("n = 4", "=", "compare with `==`"),
    ("0.5f * x", "0.5f", "no suffix"),
    ("x × y", "×", "has no meaning in a formula"),
    ("gelu(x, 'tanh)", "'tanh)", "add a closing '"),
    ("exp(x", "", "the formula ends too early"),
    ("zeros([2 ** 30, 2 ** 30])", "zeros([2 ** 30, 2 ** 30])", "too large"),
    ("zeros([0, 2 ** 40, 2 ** 40])", "zeros([0, 2 ** 40, 2 ** 40])", "too large"),
    ("arange(1e30)", "arange(1e30)", "too large"),
    ("zeros(-1)", "zeros(-1)", "a size cannot be -1"),
    // These errors arise only during evaluation, which has no span. The caller adds one.
    ("take(v, i)", "", "index -7 is outside an axis of length 3"),
    ("sum(ones([2 ** 20, 2 ** 20]))", "", "elements at most"),
];

fn text(error: &Error) -> String {
    format!("{}; {}", error.message, error.help.as_deref().unwrap_or_default())
}

#[test]
fn a_mistake_is_marked_and_explained() {
    let case = reference_case();
    for &(formula, marked, words) in MISTAKES {
        let error = case.evaluate(formula).expect_err(formula);
        assert!(text(&error).contains(words), "{formula}: {}", text(&error));
        assert_eq!(&formula[error.span.start..error.span.end], marked, "{formula}");
    }
}

#[test]
fn a_cycle_is_named() {
    let mut case = reference_case();
    case.lets.extend([("a".into(), read("b + 1").unwrap()), ("b".into(), read("exp(a)").unwrap())]);
    assert!(case.lower("a").unwrap_err().message.contains("`a` is defined in terms of itself"));
}
