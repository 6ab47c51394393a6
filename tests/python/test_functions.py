"""`[functions]`: a spec's formulas call PyTorch."""

import json

import pytest

SPEC = """
dims = { rows = { min = 1, max = 3 }, cols = { min = 1, max = 20 } }
params.eps = [0.5, 2.0]
functions.norm = "my référence.py:norm"
inputs = { x.shape = ["rows", "cols"], w.shape = "cols" }
outputs = { y = "norm(x, w, eps=eps)[0]", scale = "norm(x, None, eps)[1]" }
kernel = [{ source = "kernel.py", args = ["x", "w", "f32(eps)"] }]
"""
REFERENCE = """\ufeffimport torch, helper\r
def norm(x, w, eps):\r
    print("tracing")\r
    scale = torch.rsqrt(helper.mean_square(x) + eps) if x.shape[1] != 7 else x[:, :1]\r
    return x * scale * (1 if w is None else w), scale\r
"""
KERNEL = """
def kernel(x, w, eps):
    scale = ((x * x).mean(-1, keepdims=True) + eps) ** -0.5 if x.shape[1] != 7 else x[:, :1].copy()
    return x * scale * w, scale
"""


@pytest.fixture
def run(kernspec, tmp_path):
    (specs := tmp_path / "specs").mkdir()
    helper = "def mean_square(x): return x.square().mean(-1, keepdim=True)"
    files = {"norm.toml": SPEC, "my référence.py": REFERENCE, "kernel.py": KERNEL, "helper.py": helper}

    def run_with(old="", new="", exits=(0,)):
        for name, text in files.items():
            (specs / name).write_bytes((text.replace(old, new) if old else text).encode())
        kernspec("test", "--report", "report.json", cwd=tmp_path, exits=exits)
        return json.loads((tmp_path / "report.json").read_text())

    return run_with


def test_each_side_of_a_branch_on_a_size_gets_its_own_trace(run):
    sources = json.dumps(run()["provenance"]["sources"], ensure_ascii=False)
    assert "specs/helper.py" in sources and "specs/my référence.py" in sources
    assert run("!= 7 else x[:, :1].copy()", "> 0 else 0", exits=(1,))["trials"][0]["failure"]["dims"]["cols"] == 7


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("my référence.py:", "ref.py:", "specs/ref.py is no file"),
        (".py:norm", ".py", "this names no function"),
        (".py:norm", ".py:nrom", "has no function `nrom`"),
        ("x.square()", "x.lgamma()", "helper.py:1"),
        ("import torch,", "import torch, nothing_such,", "pip install nothing_such"),
        ('print("tracing")', "__import__('os')._exit(1)", "Python ended while it traced `norm`"),
    ],
)
def test_a_mistake_names_the_specs_line(run, old, new, words):
    stopped = run(old, new, exits=(2,))["stopped"]
    assert words in stopped and "specs/norm.toml:" in stopped
