"""CUDA that `torch.utils.cpp_extension` is given, on the virtual GPU."""

import pytest
import torch
from kernspec import Error, Failure, check, virtual_gpu
from torch import nn
from torch.utils.cpp_extension import load, load_inline

CUDA = """#include <torch/extension.h>
__global__ void scale_kernel(const float* x, const float* w, float* y, int n, int cols, float shift) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i] * w[i % cols] + shift;
}
torch::Tensor scale(torch::Tensor x, torch::Tensor w, double shift) {
    TORCH_CHECK(x.is_cuda() && x.is_contiguous(), "x must be packed");
    auto y = torch::empty_like(x);
    int n = x.numel();
    scale_kernel<<<(n + 63) / 64, 64>>>(x.data_ptr<float>(), w.data_ptr<float>(), y.data_ptr<float>(), n, x.size(-1), shift);
    return y;
}
"""
DECLARATION = "torch::Tensor scale(torch::Tensor x, torch::Tensor w, double shift);"
BINDING = f"""#include <torch/extension.h>
{DECLARATION}
std::tuple<torch::Tensor, int64_t, std::vector<torch::Tensor>> several(torch::Tensor x, c10::optional<torch::Tensor> w) {{
    return {{x.t(), w.has_value(), {{scale(x, w.value_or(x), 0), torch::ones({{70000}}, x.options())}}}};
}}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{
    m.doc() = "scaling";
    m.def("forward", &scale, "scales", py::arg("x"), py::arg("w"), py::arg("shift") = 0.25);
    m.def("several", &several);
    m.def("clear", [](torch::Tensor& x, const std::string& how) {{ x.fill_(how.size()); }});
}}
"""
X = torch.randn(3, 50)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(50))

    def forward(self, x):
        return x * self.weight + 0.25


def generated(old="", new=""):
    extension = load_inline(
        "scaling", DECLARATION, CUDA.replace(old, new), functions=["scale"], extra_cuda_cflags=["-O3"]
    )

    class ModelNew(Model):
        def forward(self, x):
            return extension.scale(x.cuda(), self.weight, 0.25)

    return ModelNew()


def test_a_generated_module_is_judged_with_no_gpu():
    report = check(generated(), Model(), X)
    assert report.backend == "cuda-sim" and report.launches > report.cases
    with pytest.raises(Failure, match="x must be packed"):
        check(generated(), Model(), torch.randn(50, 3).T)
    with pytest.raises(RuntimeError, match="runs only in `kernspec.check`"):
        load_inline("scaling", DECLARATION, CUDA, "scale").scale(X, X, 0)


@pytest.mark.parametrize(
    ("old", "new", "kind", "words"),
    [
        ("i < n", "i <= n", "overrun", "scaling.cu:4"),
        ("(n + 63) / 64", "max(n / 64, 1)", "unwritten", "y\\["),
        ("+ shift;", "+ shfit;", "build", "shfit"),
    ],
)
def test_its_faults_are_found(old, new, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        check(generated(old, new), Model(), X)
    assert caught.value.kind == kind


def test_files_are_bound_as_pybind11_binds_them(tmp_path):
    (folder := tmp_path / "my sourcés").mkdir()
    (folder / "scale.cu").write_bytes(("\ufeff" + CUDA.replace("\n", "\r\n")).encode())
    (folder / "binding.cpp").write_text(BINDING)
    extension = load("scaling", [folder / "binding.cpp", folder / "scale.cu"])
    with virtual_gpu():
        x, w = torch.full((2, 3), 2.0, device="cuda"), torch.arange(3.0).cuda()
        assert extension.forward(x, w=w).tolist() == [[0.25, 2.25, 4.25]] * 2
        view, has_weight, (squares, ones) = extension.several(x, None)
        extension.clear(x[0], "é")
        extension.clear(x[1], "seven")
        assert (view.tolist(), has_weight, squares.sum(), ones.sum()) == ([[2, 5]] * 3, 0, 24, 70000) and ones.is_cuda
    with pytest.raises(Failure, match="no `backward` that takes these arguments. It binds `forward` `several`"):
        check(lambda x: extension.backward(x), torch.neg, X)
    with pytest.raises(Error, match="torch.ops"):
        load("scaling", folder / "scale.cu", is_python_module=False)
