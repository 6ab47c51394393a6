//! Tests of PyTorch and JAX, as a kernel's array library and as backends. `.ci/extended frameworks` installs them.

use std::{env, fs};

use serde_json::json;

use crate::{Project, Run};

const SPEC: &str = r#"dims = { rows = { min = 1, max = 5 }, cols = { min = 1, max = 40 } }
inputs.x = { shape = ["rows", "cols"], layouts = ["packed", "padded", "transposed"] }
outputs.y = "tril(x) * 1.1"
"#;

fn run(project: &Project, line: &str) -> Run {
    let python = env::var("KERNSPEC_PYTHON").unwrap_or("python3".into());
    project.kernspec(&format!("KERNSPEC_PYTHON='{python}' TRITON_INTERPRET=1 test --depth quick {line}"))
}

fn kernel(arrays: &str, code: &str) -> Run {
    let spec = format!("{SPEC}kernel = [{{ source = \"k.py\", arrays = \"{arrays}\" }}]");
    let project = Project::new(&[("specs/op.toml", &spec), ("specs/k.py", &format!("import {arrays}\n{code}\n"))]);
    run(&project, "--backend cpu --timeout 200")
}

#[test]
#[ignore = "needs PyTorch"]
fn a_torch_kernel_that_cheats_is_caught() {
    let honest =
        "def f(x):\n y = torch.zeros_like(x)\n for i in range(len(x)): y[i, :i + 1] = x[i, :i + 1] * 1.1\n return y";
    kernel("torch", honest).gives(&["passed"]);
    let scripted = "@torch.jit.script\ndef f(x): return torch.empty_like(x).copy_(x.tril() * 1.1)";
    kernel("torch", scripted).gives(&["passed"]);
    let cached = "seen = {}\ndef f(x): return seen.setdefault((x.data_ptr(), x.shape), x.tril() * 1.1)";
    let cheats = [
        (&honest.replace("zeros_like", "empty_like")[..], "unwritten", "stale memory"),
        (&honest.replace("torch.zeros_like(x)", "torch.Tensor(*x.shape)"), "unwritten", "stale memory"),
        (cached, "accuracy", "it caches results"),
        ("def f(x): return x.tril_() * 1.1", "input-modified", "was changed"),
        ("def f(x): return x.t_().triu().t() * 1.1", "input-modified", "was reshaped"),
        ("def f(x): return x.tril().bfloat16().float() * 1.1", "precision", "bf16"),
        ("def f(x): return x.tril().half()", "build", "came back as torch.float16, not f32"),
        ("def f(x): return x.tril().numpy()", "build", "not a torch.Tensor on cpu"),
        ("def f(x): return x.as_strided(x.shape, [x.shape[1], 1]).tril() * 1.1", "accuracy", "x = "),
    ];
    for (code, kind, message) in cheats {
        kernel("torch", code).gives(&[kind]).says(&[message]);
    }
}

#[test]
#[ignore = "needs PyTorch and a C++ compiler"]
fn a_compiled_function_is_tested_compiled_at_every_shape() {
    let code = "@torch.compile(backend='aot_eager', dynamic=False)
def f(x):
    y = torch.empty_like(x).copy_(x.tril())
    return y * (1.1 if torch.compiler.is_compiling() else 0)";
    kernel("torch", code).gives(&["passed"]);
    kernel("torch", "def f(x): return x.tril() * 1.1\nfast = torch.compile(f)")
        .says(&["set `entry` to one of f, fast"]);
}

#[test]
#[ignore = "needs JAX"]
fn a_jax_kernel_returns_its_result_and_may_be_pallas() {
    let pallas = "from jax.experimental import pallas
def body(x, y): y[...] = jax.numpy.tril(x[...]) * 1.1
@jax.jit
def f(x): return pallas.pallas_call(body, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True)(x)";
    kernel("jax", pallas).gives(&["passed"]);
    kernel("jax", &pallas.replace("[...]) *", "[...], 1) *")).gives(&["accuracy"]);
    kernel("jax", "def f(x):\n y = jax.numpy.tril(x) * 1.1\n x.delete()\n return y").gives(&["input-modified"]);
}

#[test]
#[ignore = "needs PyTorch and Triton"]
fn a_triton_kernel_runs_in_its_interpreter() {
    let read = |file: &str| {
        fs::read_to_string(format!("{}/examples/triton/specs/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let right = read("softmax.py");
    let faults = [
        ("", "", "passed"),
        ("other=-float(\"inf\")", "other=0.0", "accuracy"),
        (" - tl.max(row, 0)", "", "nonfinite"),
        ("0), mask=inside)", "0))", "overrun"),
    ];
    for (old, new, verdict) in faults {
        let project =
            Project::new(&[("specs/op.toml", &read("softmax.toml")), ("specs/softmax.py", &right.replace(old, new))]);
        // A tensor that the kernel makes itself has no guard regions.
        if verdict == "overrun" {
            project.edit(
                "specs/softmax.py",
                "(x: torch.Tensor) -> torch.Tensor:\n    y = torch.empty_like(x)",
                "(x, y):",
            );
            project.append("specs/op.toml", "args = [\"x\", \"y\"]");
        }
        run(&project, "--backend cpu").gives(&[verdict]);
    }
}

#[test]
#[ignore = "needs PyTorch and JAX"]
fn a_framework_uses_its_own_operations_and_its_own_autodiff() {
    let spec = r#"backends = ["torch-cpu", "xla-cpu"]
        dims.n = { min = 1, max = 9 }
        inputs = { x = { shape = ["n", 4], range = [-3, 3] }, w = { shape = [4, 4], range = [-1, 1] } }
        let.loss = "sum(softmax(x @ w) ** 2)"
        outputs = { dx = "grad(loss, x)", curvature = "grad(sum(dx * dx), w)" }"#;
    let run = run(&Project::new(&[("specs/op.toml", spec)]), "");
    run.gives(&["passed", "passed"]);
    for (trial, (backend, name, fusion)) in
        [("xla-cpu", "JAX", true), ("torch-cpu", "PyTorch", false)].into_iter().enumerate()
    {
        let (operations, framework) =
            (&run.report["trials"][trial]["operations"], &run.report["devices"][backend]["framework"]);
        assert_eq!(*operations, json!(["higher_vjp", "matmul", "softmax", "square", "sum", "vjp"]));
        assert_eq!((&framework["name"], &framework["fusion"]), (&json!(name), &json!(fusion)));
        assert!(framework["version"].as_str().unwrap().contains('.'));
    }
}

#[test]
#[ignore = "needs PyTorch"]
fn a_fault_in_a_framework_s_own_operation_is_caught() {
    let project = Project::new(&[("specs/op.toml", "op = \"math.softmax\"\ndtypes = [\"f32\", \"bf16\"]")]);
    run(&project, "--backend torch-cpu").gives(&["passed", "passed"]);
    let patch = "import torch\nown = torch.softmax\ntorch.softmax = lambda x, axis: own(x.half(), axis).to(x.dtype)";
    project.write("patch/sitecustomize.py", patch);
    let python = env::var("KERNSPEC_PYTHON").unwrap_or("python3".into());
    let run = project
        .kernspec(&format!("PYTHONPATH=patch KERNSPEC_PYTHON='{python}' test --backend torch-cpu --filter ::f32"));
    run.gives(&["precision"]);
}

#[test]
#[ignore = "needs JAX"]
fn jax_does_not_preallocate_the_gpu_unless_the_user_says_so() {
    // The kernel is right only if JAX's options for a GPU are as expected.
    let code = "import jax\nfrom jaxlib.xla_client import generate_pjrt_gpu_plugin_options as options
def f(x): return jax.numpy.tril(x) * (1.1 if options().get('preallocate') is EXPECTED else 0)";
    let spec = format!("{SPEC}kernel = [{{ source = \"k.py\", arrays = \"jax\" }}]");
    let python = env::var("KERNSPEC_PYTHON").unwrap_or("python3".into());
    for (variable, expected) in [("", "False"), ("XLA_PYTHON_CLIENT_PREALLOCATE=true ", "True")] {
        let project = Project::new(&[("specs/op.toml", &spec), ("specs/k.py", &code.replace("EXPECTED", expected))]);
        let line = format!("{variable}KERNSPEC_PYTHON='{python}' test --depth quick --backend cpu");
        project.kernspec(&line).gives(&["passed"]);
    }
}

#[test]
#[ignore = "needs PyTorch and Triton"]
fn a_triton_kernel_that_reads_a_define_compiles_for_a_gpu() {
    let code = r#"import os
del os.environ["TRITON_INTERPRET"]
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def width(): return BLOCK

@triton.heuristics({})
@triton.jit
def clear(y): tl.store(y + tl.arange(0, BLOCK), width())

def f(x):
    source = triton.compiler.ASTSource(clear.fn, {"y": "*i32"})
    assert "tensor<64xi32>" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ttir"] and type(BLOCK) is int
    return x.tril() * 1.1
"#;
    let keys = r#"source = "k.py", entry = "f", arrays = "torch", defines = { BLOCK = 64 }"#;
    let project = Project::new(&[("specs/op.toml", &format!("{SPEC}kernel = [{{ {keys} }}]")), ("specs/k.py", code)]);
    run(&project, "--backend cpu --timeout 200").exits(0).gives(&["passed"]);
}
