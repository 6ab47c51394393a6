//! The zoo: each folder here holds a spec, a right kernel (`kernel.*`) and a wrong one (`wrong.*`). An entry's test
//! passes if the right kernel passes and the wrong one fails with a kind that `kinds.json` lists for it.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KERNSPEC_BACKEND` | Tests only the entries that these backends can run. Default: the CPU and the software devices |
//! | `KERNSPEC_ZOO_SEEDS` | Seeds, separated by commas or spaces. Default 0 |
//! | `KERNSPEC_BINARY` | The `kernspec` to test. Default: the one that Cargo built |
//!
//! The zoo is found from the working directory, so that a copy of this program also runs on a machine without Rust.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Output};
use std::sync::Arc;
use std::{env, fmt, fs, path};

use libtest_mimic::{Arguments, Completion, Trial};
use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ZOO: &str = "tests/zoo";

/// For each source extension: the default backend, and what that backend needs beyond a C compiler.
const DEFAULT_BACKENDS: [(&str, &str, Option<&str>); 6] = [
    ("c", "cpu", None),
    ("cpp", "cpu", Some("a C++ compiler")),
    ("cu", "cuda-host", Some("a C++ compiler")),
    ("wgsl", "spirv-sim", if cfg!(feature = "wgpu") { None } else { Some("the `wgpu` feature") }),
    ("comp", "spirv-sim", Some("glslc")),
    ("cl", "opencl-cpu", Some("PoCL, Oclgrind and the `opencl` feature")),
];

/// These use NVIDIA's libraries, inline PTX, fences or a launcher, so their default backend is `cuda-sim`.
const FOR_SIMULATOR: &str = "cu-cosine-cub cu-dequant-lop3 cu-gemv-cpasync cu-linear-wmma cu-matmul-mma \
    cu-norm-lastblock cu-quantize-fp8 cu-sum-onepass cu-transpose-warptile cu-center-bigshared \
    cu-classweights-workspace cu-compact-devicescan cu-decode-batched cu-gemm-params cu-logsoftmax-extension \
    cu-pairdist-forkjoin cu-softmax-bysize cu-swiglu-dispatch";
const SIMULATOR: &str = "cuda-sim";

/// These take too long on `spirv-sim` for every change, so their default backend is `wgpu-cpu`.
const FOR_LAVAPIPE: [&str; 4] = ["wgsl-dequant-int4", "wgsl-matmul-tiled", "wgsl-relu-grid", "wgsl-swiglu-flat"];

/// The right kernels of these use a transform. They must fail at first, with advice under which they pass.
const TRANSFORMS: [&str; 3] = ["-fft", "-strassen", "-winograd"];

/// The wrong kernels of these race, or read out of bounds or misaligned, which need not change a result on a GPU.
const MAY_HIDE_ON_A_GPU: &str = "cl-count-local cl-diff-tiled cl-double-tail cl-gemv-splitk cl-matmul-tiled \
    cl-reverse-scratch cl-rowcopy-vec2 cl-scale-vec4 cu-abs-early-load cu-cumsum-block cu-matmul-prefetch \
    cu-pairsum-halo cu-cosine-cub cu-gemv-cpasync cu-norm-lastblock cu-sum-onepass cu-transpose-warptile \
    cu-pairdist-forkjoin glsl-conv1d-shared glsl-rmsnorm-subgroup wgsl-dot-scratch wgsl-embedgrad-cas \
    wgsl-histogram-private wgsl-rowsum-unrolled";

#[derive(Debug)]
struct FaultDidNotShow;

impl fmt::Display for FaultDidNotShow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("the right kernel passes, but this GPU did not show the wrong one's fault")
    }
}

impl Error for FaultDidNotShow {}

struct Entry {
    name: String,
    extension: String,
    /// The kinds of failure that correctly describe the wrong kernel's bug.
    kinds: Vec<String>,
}

struct Runner {
    kernspec: PathBuf,
    seeds: Vec<u64>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn is_for_simulator(entry: &Entry) -> bool {
    FOR_SIMULATOR.split(' ').any(|name| name == entry.name)
}

fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

fn entries() -> Result<Vec<Entry>> {
    let listing = fs::read_to_string(format!("{ZOO}/kinds.json"))
        .map_err(|error| format!("cannot read {ZOO}/kinds.json ({error}): run this from the repository's root"))?;
    let mut kinds: BTreeMap<String, Vec<String>> = serde_json::from_str(&listing)?;
    let mut entries = Vec::new();
    for kernel in glob::glob(&format!("{ZOO}/*/kernel.*"))? {
        let kernel = kernel?;
        let name = kernel.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
        let kinds = kinds.remove(&name).ok_or(format!("{ZOO}/kinds.json does not list {name}"))?;
        entries.push(Entry { name, extension: kernel.extension().unwrap_or_default().to_string_lossy().into(), kinds });
    }
    match kinds.keys().next() {
        Some(name) => Err(format!("{ZOO}/kinds.json lists {name}, which has no kernel").into()),
        None => Ok(entries),
    }
}

impl Runner {
    fn new() -> Result<Runner> {
        let seeds = variable("KERNSPEC_ZOO_SEEDS").unwrap_or("0".into());
        let parse = |seed: &str| seed.parse().map_err(|_| format!("KERNSPEC_ZOO_SEEDS: `{seed}` is not an integer"));
        let seeds = seeds.split(',').flat_map(str::split_whitespace).map(|seed| Ok(parse(seed)?));
        let seeds: Vec<u64> = seeds.collect::<Result<_>>()?;
        if seeds.is_empty() {
            return Err("KERNSPEC_ZOO_SEEDS has no seed".into());
        }
        let kernspec = variable("KERNSPEC_BINARY").unwrap_or(env!("CARGO_BIN_EXE_kernspec").into());
        Ok(Runner { kernspec: path::absolute(kernspec)?, seeds })
    }

    /// Runs kernspec with default options. Only the variables that locate tools and caches are passed on.
    fn kernspec(&self, folder: &Path, arguments: &[&str]) -> Result<Output> {
        let mut command = Command::new(&self.kernspec);
        let kept = ["KERNSPEC_CACHE", "KERNSPEC_CUDA", "KERNSPEC_RUNNER"];
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| name.starts_with("KERNSPEC_") && !kept.contains(&name)) {
                command.env_remove(name);
            }
        }
        let output = command.current_dir(folder).args(arguments).output();
        Ok(output.map_err(|error| format!("cannot run {}: {error}", self.kernspec.display()))?)
    }

    /// The names of the entries that have a trial on `backends`. A backend that is absent is an error.
    fn entries_on(&self, backends: &str) -> Result<Vec<String>> {
        let output = self.kernspec(ZOO.as_ref(), &["list", ".", "--backend", backends])?;
        if !output.status.success() {
            return Err(printed(&output).into());
        }
        let trials = String::from_utf8(output.stdout)?;
        Ok(trials.lines().filter_map(|trial| Some(trial.split_once("/spec::")?.0.into())).collect())
    }

    /// Runs an entry's spec on the source `stem.*`, and requires every trial's verdict to be one of `expected`. A
    /// verdict is the kind of failure, or else the status, so an ignored trial never counts. `keys` go before
    /// the spec. Returns the keys that a failure suggests.
    fn expect(
        &self,
        (entry, project): (&Entry, &Path),
        (stem, keys): (&str, &str),
        backends: &str,
        seed: u64,
        expected: &[String],
    ) -> Result<String> {
        let (folder, Entry { name, extension, .. }) = (project.join(stem), entry);
        // Nothing that another seed has left may count.
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        let copy = folder.join("specs").join(name);
        fs::create_dir_all(&copy)?;
        fs::write(copy.join("spec.toml"), keys.to_owned() + &fs::read_to_string(format!("{ZOO}/{name}/spec.toml"))?)?;
        fs::copy(format!("{ZOO}/{name}/{stem}.{extension}"), copy.join(format!("kernel.{extension}")))?;
        for other in glob::glob(&format!("{ZOO}/{name}/*"))? {
            let other = other?;
            if !["kernel", "wrong", "spec"].iter().any(|stem| other.file_stem().is_some_and(|own| own == *stem)) {
                fs::copy(&other, copy.join(other.file_name().unwrap_or_default()))?;
            }
        }
        let arguments = ["test", "--backend", backends, "--seed", &seed.to_string(), "--report", "report.json"];
        let output = self.kernspec(&folder, &arguments)?;
        let mistake = |problem: String| format!("{stem}.{extension} at seed {seed}: {problem}\n{}", printed(&output));
        let exit_code = if expected == ["passed"] { 0 } else { 1 };
        let is_gpu =
            |backend| backend != SIMULATOR && DEFAULT_BACKENDS.iter().all(|&(_, software, _)| software != backend);
        let may_hide = MAY_HIDE_ON_A_GPU.split(' ').any(|known| known == name) && backends.split(',').all(is_gpu);
        if stem == "wrong" && output.status.success() && may_hide {
            return Err(FaultDidNotShow.into());
        }
        if output.status.code() != Some(exit_code) {
            return Err(mistake(format!("expected exit code {exit_code}, but got {}", output.status)).into());
        }
        let report: Value = serde_json::from_slice(&fs::read(folder.join("report.json"))?)?;
        let trials = report["trials"].as_array().filter(|trials| !trials.is_empty());
        for trial in trials.ok_or_else(|| mistake("no trial ran".into()))? {
            let verdict = trial["failure"]["kind"].as_str().or(trial["status"].as_str()).unwrap_or_default();
            if !expected.iter().any(|kind| kind == verdict) {
                return Err(mistake(format!("{} gave `{verdict}`, not one of {expected:?}", trial["name"])).into());
            }
        }
        let advice = report["trials"][0]["failure"]["tolerance"].as_object().into_iter().flatten();
        Ok(advice.map(|(key, value)| format!("tolerance.{key} = {value}\n")).collect())
    }

    /// The test is ignored by default if it `needs` something.
    fn test(self: &Arc<Runner>, entry: Entry, backends: String, needs: Option<&str>) -> Trial {
        let runner = self.clone();
        // Every CPU with AVX2 has F16C.
        let is_for_x86 = entry.name.ends_with("-avx2") || entry.name == "c-dot-q4q8";
        let needs = needs.or((is_for_x86 && !has_avx2()).then_some("a CPU with AVX2"));
        let test = Trial::ignorable_test(entry.name.clone(), move || {
            // The seeds share their paths, and so their cached builds.
            let (mut completion, project) = (Completion::Completed, tempfile::tempdir()?);
            let placed = (&entry, project.path());
            for &seed in &runner.seeds {
                let keys = match TRANSFORMS.iter().any(|method| entry.name.ends_with(method)) {
                    true => runner.expect(placed, ("kernel", ""), &backends, seed, &["precision".into()])?,
                    false => String::new(),
                };
                runner.expect(placed, ("kernel", &keys), &backends, seed, &["passed".into()])?;
                match runner.expect(placed, ("wrong", &keys), &backends, seed, &entry.kinds) {
                    Err(error) if error.is::<FaultDidNotShow>() => completion = Completion::ignored_with(error),
                    outcome => _ = outcome?,
                }
            }
            Ok(completion)
        });
        test.with_ignored_flag(needs.is_some()).with_kind(needs.map_or(String::new(), |needs| format!("needs {needs}")))
    }
}

fn tests(arguments: &Arguments) -> Result<Vec<Trial>> {
    let (entries, runner) = (entries()?, Arc::new(Runner::new()?));
    let Some(backends) = variable("KERNSPEC_BACKEND") else {
        let on_default_backend = |entry: Entry| {
            if is_for_simulator(&entry) {
                return Ok(runner.test(entry, SIMULATOR.into(), Some("nvcc")));
            }
            if FOR_LAVAPIPE.contains(&entry.name.as_str()) {
                return Ok(runner.test(entry, "wgpu-cpu".into(), Some("lavapipe")));
            }
            let default = DEFAULT_BACKENDS.iter().find(|(extension, ..)| *extension == entry.extension);
            let &(_, backend, needs) = default.ok_or(format!("no default backend runs {}", entry.name))?;
            Ok(runner.test(entry, backend.into(), needs))
        };
        return entries.into_iter().map(on_default_backend).collect();
    };
    let runnable = runner.entries_on(&backends)?;
    // `KERNSPEC_BACKEND=cpu-avx2 cargo test` is meant for other targets, and may leave the zoo empty. A run that asks
    // for every entry may not.
    if runnable.is_empty() && arguments.include_ignored {
        return Err(format!("no entry of the zoo runs on {backends}").into());
    }
    let has_emulator = backends.split(',').any(|backend| backend == "cuda-host");
    let can_run = |entry: &Entry| runnable.contains(&entry.name) && !(has_emulator && is_for_simulator(entry));
    let entries = entries.into_iter().filter(can_run);
    Ok(entries.map(|entry| runner.test(entry, backends.clone(), None)).collect())
}

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    match tests(&arguments) {
        Ok(tests) => libtest_mimic::run(&arguments, tests).exit_code(),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
