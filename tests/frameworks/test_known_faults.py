"""Reproduces each known fault of PyTorch and JAX without kernspec, to show that the framework is the one at fault.

When a test here fails, the framework has fixed the fault: remove the test and its `[[known]]` entries.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import pytest
import torch
from torch.nn import functional

jax.config.update("jax_enable_x64", True)

# Each operation, with inputs at which its f16 result is not the correctly rounded one.
PYTORCH_F16 = {
    "attention": (
        partial(functional.scaled_dot_product_attention, scale=0.125),
        [[[[[0.5185547]]]], [[[[1.4023438], [0.9838867]]]], [[[[-0.7285156], [0.8574219]]]]],
    ),
    "conv_transpose2d": (functional.conv_transpose2d, [[[[[-0.7392578]]]], [[[[2.1171875]]]], [0.2590332]]),
    "rsqrt": (torch.rsqrt, [[1.828125]]),
    "batch_norm": (
        lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, training=True),
        [[[[[-0.7319336], [-0.5209961]]]], [1.921875], [-1.6015625]],
    ),
    "log_softmax": (lambda x: x.log_softmax(-1), [[[-0.8676758, 0.9848633]]]),
}


@pytest.mark.parametrize("name", PYTORCH_F16)
def test_pytorch_rounds_intermediate_results_to_f16(name):
    operation, values = PYTORCH_F16[name]
    inputs = [torch.tensor(value, dtype=torch.float16) for value in values]
    correctly_rounded = operation(*(x.double() for x in inputs)).half()
    assert operation(*inputs).tolist() != correctly_rounded.tolist()


def test_jax_log1p_is_inaccurate_in_f64():
    assert f"{float(jnp.log1p(-0.41)):.15}" != f"{math.log1p(-0.41):.15}"


def test_jax_exp2_of_an_integer_is_not_exact():
    assert jnp.exp2(jnp.float32(-20)).item() != 2**-20
    assert jnp.exp2(3.0).item() != 8


def test_both_narrow_an_f64_through_f32():
    above_a_tie = math.nextafter(128.5, 129)
    assert torch.tensor(above_a_tie, dtype=torch.float64).bfloat16().item() != 129
    assert jnp.array(above_a_tie).astype(jnp.bfloat16).item() != 129


def test_jax_integer_power_reads_six_bits_of_the_exponent():
    # 2**64 wraps to 0 in an i64.
    assert jnp.power(jnp.array([2]), jnp.array([64])).item() != 0


def test_jax_attention_takes_an_f64_softmax_in_f32():
    keys = jnp.array([0.0, 1.0]).reshape(2, 1, 1)
    weight = jax.nn.dot_product_attention(jnp.ones((1, 1, 1)), keys, keys).item()
    assert f"{weight:.12}" != f"{1 / (1 + math.exp(-1)):.12}"


def test_jax_dilated_max_pool_has_no_derivative():
    def pooled(x):
        return jax.lax.reduce_window(x, -math.inf, jax.lax.max, [2], [1], "VALID", None, [2]).sum()

    with pytest.raises(NotImplementedError):
        jax.grad(pooled)(jnp.arange(3.0))
