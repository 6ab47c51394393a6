"""Records what distilgpt2's attention and layer norms get from real text, and checks other versions of them on that.

It needs `transformers`, and downloads the model.
"""

import copy

import kernspec
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
PROMPTS = ["A kernel is right when every element is within its bound.", "Hello there"]
PARTS = ["transformer.h.0.ln_1", "transformer.h.5.ln_2", "transformer.ln_f", "transformer.h.0.attn"]


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(MODEL).eval()


def recorded(model, name):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with kernspec.record(name, within=model) as calls, torch.no_grad():
        for prompt in PROMPTS:
            model(**tokenizer(prompt, return_tensors="pt"), use_cache=False)
    return calls


@pytest.mark.parametrize("name", PARTS)
def test_a_module_agrees_with_its_own_trace(model, name):
    module = model.get_submodule(name)
    kernspec.check(copy.deepcopy(module), module, recorded(model, name), depth="quick")


class OnePassNorm(torch.nn.LayerNorm):
    def forward(self, x):
        mean = x.mean(-1, keepdim=True)
        variance = (x * x).mean(-1, keepdim=True) - mean * mean
        return (x - mean) * torch.rsqrt(variance + self.eps) * self.weight + self.bias


def test_a_one_pass_variance_fails(model):
    with pytest.raises(kernspec.Failure):
        kernspec.check(OnePassNorm(768), model.transformer.ln_f, recorded(model, "transformer.ln_f"))


def test_attention_with_the_wrong_scale_fails(model):
    attention = model.transformer.h[0].attn
    wrong = copy.deepcopy(attention)
    wrong.scaling *= 1.02
    with pytest.raises(kernspec.Failure):
        kernspec.check(wrong, attention, recorded(model, "transformer.h.0.attn"), depth="quick")
