"""Holds the built-in block formats against the `gguf` package, whose decoders and quantisers run as kernels."""

import json
import os
import subprocess
import sys

import gguf
import pytest

DECODED = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq4_nl", "mxfp4", "nvfp4"]
QUANTISED = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "mxfp4"]

KERNELS = """
import gguf

TYPE = gguf.GGMLQuantizationType[{name!r}]


def decode(w):
    return gguf.dequantize(w, TYPE)


def quantise(x):
    return gguf.quantize(x, TYPE)
"""

SPEC = """
dims = {{ rows = [1, 3], cols = {{ min = {block}, max = {most}, multiple_of = {block} }} }}
{tensors}
kernel = [{{ source = "kernels.py", entry = "{entry}", arrays = "numpy" }}]
"""


def trial(folder, name, entry, tensors):
    block, _ = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name.upper()]]
    (folder / "kernels.py").write_text(KERNELS.format(name=name.upper()))
    (folder / "spec.toml").write_text(SPEC.format(block=block, most=4 * block, tensors=tensors, entry=entry))
    kernspec, variables = os.path.abspath(os.environ["KERNSPEC_BINARY"]), {"KERNSPEC_PYTHON": sys.executable}
    command = [kernspec, "test", "spec.toml", "--backend=cpu", "--report=run.json"]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert (folder / "run.json").exists(), done.stdout + done.stderr
    (only,) = json.loads((folder / "run.json").read_text())["trials"]
    return only["status"], done.stdout


def decoding(name):
    return f'inputs.w = {{ shape = ["rows", "cols"], format = "{name}" }}\noutputs.y = "w"'


@pytest.mark.parametrize("name", DECODED)
def test_blocks_decode_as_in_gguf(tmp_path, name):
    status, printed = trial(tmp_path, name, "decode", decoding(name))
    assert status == "passed", printed


def test_another_format_of_the_same_size_does_not(tmp_path):
    status, printed = trial(tmp_path, "q4_0", "decode", decoding("iq4_nl"))
    assert status == "failed", printed


@pytest.mark.parametrize("name", QUANTISED)
def test_the_quantisers_of_gguf_are_accepted(tmp_path, name):
    tensors = f'inputs.x = {{ shape = ["rows", "cols"] }}\noutputs.y = {{ value = "x", format = "{name}" }}'
    status, printed = trial(tmp_path, name, "quantise", tensors)
    assert status == "passed", printed
