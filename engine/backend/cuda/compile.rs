//! Compiles a source with NVRTC into code that the driver can load, and finds the signature of each entry point.

use super::nvrtc::{Job, Nvrtc, Output};
use super::{fast_math, headers, ptx, signature};
use crate::backend::{Fault, FaultKind, Result};
use crate::language::c_family::expand::{Expanded, Input, expand};
use crate::language::c_family::syntax::Tree;
use crate::language::c_family::{declarations, preprocessor};
use crate::language::cuda::{Options, host_code, implied_includes, type_name};
use crate::language::{Entry, FastMath, Parameter, ParameterType, Signature, Source};

pub struct Compiled {
    pub image: Vec<u8>,
    /// One for each of the source's entries.
    pub kernels: Vec<Kernel>,
}

pub struct Kernel {
    pub name: String,
    pub symbol: String,
    /// Each parameter's type, and its size in bytes.
    pub parameters: Vec<(ParameterType, usize)>,
    /// Empty if the source's parameter list does not match the compiler's.
    parameter_names: Vec<String>,
    fast_math: FastMath,
}

impl Kernel {
    pub fn signature(&self) -> Signature {
        let mut names = self.parameter_names.iter().cloned();
        let parameter = |&(takes, _)| Parameter { name: names.next().unwrap_or_default(), takes, optional: false };
        let parameters = Some(self.parameters.iter().map(parameter).collect());
        Signature { entry: self.name.clone(), parameters, block: None, fast_math: self.fast_math }
    }
}

pub fn compile(nvrtc: &Nvrtc, source: &Source, capability: i32) -> Result<Compiled> {
    let options = Options::read(&source.options)?;
    let expanded = preprocess(nvrtc, source, &options, capability);
    let compiler = Compiler { nvrtc, source, options: flags(nvrtc, source, &options, capability), expanded };
    let names: Vec<String> = source.entries.iter().map(|entry| compiler.name_of(entry)).collect::<Result<_>>()?;
    let probes = names.iter().map(|name| signature::probe(name));
    let Output { image, symbols, ptx } = compiler.run("", &Vec::from_iter(names.iter().cloned().chain(probes)))?;
    let needs_marks = options.fast_math() == FastMath::NONE && fast_math::is_possible(&ptx);
    let marked = needs_marks.then(|| compiler.run(&fast_math::markers(), &names)).transpose()?;

    // The parameters' names only improve messages, so a source that NVRTC accepts does not fail for want of them.
    let text = compiler.expanded.as_ref().map_or("", |expanded| &expanded.text);
    let declared = declarations::functions(source.language, &Tree::parse(source.language, text));
    let has_own_instructions = fast_math::is_named_in(compiler.expanded.as_ref().map_or(&source.text, |all| &all.text));
    let (own, probed) = symbols.split_at(names.len());
    let kernel = |(index, name): (usize, String)| {
        let parameters = signature::read(&probed[index]);
        // A parameter pack or an overload can make the written parameters differ from the true ones.
        let is_it = |found: &&Signature| name.split('<').next() == Some(&found.entry);
        let written =
            declared.iter().map(|function| &function.signature).find(is_it).and_then(|found| found.parameters.as_ref());
        let written = written.filter(|written| written.len() == parameters.len());
        let parameter_names = written.into_iter().flatten().map(|parameter| parameter.name.clone()).collect();
        let called =
            marked.as_ref().map(|marked| fast_math::read(&marked.ptx, &marked.symbols[index], has_own_instructions));
        let fast_math = called.unwrap_or(options.fast_math());
        Kernel { name, symbol: own[index].clone(), parameters, parameter_names, fast_math }
    };
    // A cubin runs only on its own major version. For a later GPU the driver compiles the PTX, as it does for `nvcc`.
    let is_for_older_gpu = ptx::capability(&ptx).is_some_and(|built| built / 10 < capability / 10);
    let image = if is_for_older_gpu { (ptx + "\0").into_bytes() } else { image };
    Ok(Compiled { image, kernels: names.into_iter().enumerate().map(kernel).collect() })
}

/// NVRTC cannot show its preprocessed text, so this gives kernspec's own preprocessor the macros that NVRTC defines.
fn preprocess(nvrtc: &Nvrtc, source: &Source, options: &Options, capability: i32) -> Result<Expanded> {
    let capability = options.capability.filter(|_| options.has("gpu-architecture")).unwrap_or(capability as u32);
    let (major, minor) = nvrtc.version();
    // The preprocessor reads no stubs, so it takes `cuda.h` as included.
    let version = 1000 * major + 10 * minor;
    let prelude = format!(
        "{}#define __CUDACC_RTC__ 1\n#define __CUDA_ARCH__ {capability}0\n#define __CUDACC_VER_MAJOR__ {major}\n\
         #define __CUDACC_VER_MINOR__ {minor}\n#define CUDART_VERSION {version}\n#define CUDA_VERSION {version}\n{}{}",
        source.language.predefined,
        options.directives,
        preprocessor::defines(&source.defines, type_name),
    );
    let folders = [&options.include[..], &source.include].concat();
    Ok(expand(&Input { prelude: &prelude, text: &source.text, folders: &folders, ask_compiler: None })?)
}

fn flags(nvrtc: &Nvrtc, source: &Source, given: &Options, capability: i32) -> Vec<String> {
    let mut options = given.for_nvrtc.clone();
    options.extend((!given.has("gpu-architecture")).then(|| nvrtc.architecture(capability)));
    let defaults = ["device-as-default-execution-space", "disable-warnings"];
    options.extend(defaults.iter().filter(|flag| !given.has(flag)).map(|flag| format!("--{flag}")));
    let folders =
        source.include.iter().map(|folder| std::path::Path::new(".").join(folder)).chain(nvrtc.include.clone());
    options.extend(folders.map(|folder| format!("--include-path={}", folder.display())));
    options
}

struct Compiler<'a> {
    nvrtc: &'a Nvrtc,
    source: &'a Source,
    options: Vec<String>,
    expanded: Result<Expanded>,
}

impl Compiler<'_> {
    /// The entry as a C++ expression.
    fn name_of(&self, entry: &Entry) -> Result<String> {
        let path = &self.source.path;
        if let Some(name) = &entry.name {
            return Ok(name.replace("{T}", type_name(entry.dtype)));
        }
        match &ptx::kernels(&self.run("", &[])?.ptx)[..] {
            [only] if !only.ends_with('>') => Ok(only.clone()),
            found => Err(FaultKind::Build.because(format!("set `entry` to a kernel of {path}: {}", offer(found)))),
        }
    }

    /// Compiles the source as written and, if that fails, with the standard header and no host code. The first attempt
    /// is for files written for NVRTC, which may define names such as `int64_t` themselves.
    fn run(&self, prelude: &str, names: &[String]) -> Result<Output> {
        let attempt = |includes: &str, text: &str, headers: &[headers::Header]| {
            let text = &self.wrapped(&format!("{prelude}{includes}"), text);
            self.nvrtc.compile(&Job { text, headers, names, options: &self.options })
        };
        let stubs = headers::all_stubs(self.source);
        attempt("", &self.source.text, &stubs).or_else(|first_log| {
            let expanded = self.expanded.as_ref().map_err(|fault| {
                let message = self.failure(&first_log, &first_log).message;
                FaultKind::Build.because(format!("{message}\nIts host code cannot be removed: {}", fault.message))
            })?;
            let blanked = host_code::blank(expanded, names);
            let headers = [stubs, headers::own_for_device(self.source, expanded, &blanked)].concat();
            let retry = attempt(&format!("#include <{}>\n", headers::STANDARD), &blanked[Expanded::SOURCE], &headers);
            retry.map_err(|log| self.failure(&log, &first_log))
        })
    }

    fn wrapped(&self, includes: &str, text: &str) -> String {
        let source = self.source;
        let early = implied_includes(source);
        let defines = preprocessor::defines(&source.defines, type_name);
        let first_line = preprocessor::line_directive(&source.path);
        format!("{}{includes}{early}{defines}{first_line}{text}\n\n{}", signature::before(), signature::after())
    }

    /// `log` is that of the build without host code, and `first_log` that of the source as written.
    fn failure(&self, log: &str, first_log: &str) -> Fault {
        let path = &self.source.path;
        // NVRTC reports errors in the entry names under this file name.
        if let Some(error) = log.strip_prefix("__nv_name_map") {
            let reason =
                error.lines().next().and_then(|line| line.split_once("error: ")).map_or(error, |found| found.1);
            let offered = self.run("", &[]).map(|output| offer(&ptx::kernels(&output.ptx))).unwrap_or_default();
            return FaultKind::Build.because(format!("`entry` names no single kernel of {path} ({reason}): {offered}"));
        }
        let lines = log.lines().take_while(|line| !line.starts_with("__nv_name_map"));
        let lines: Vec<&str> = lines.filter(|line| !line.contains("detected in the compilation of")).collect();
        let mut message = format!("{path} does not compile:\n{}", lines.join("\n").trim_end());
        message += &host_code::earlier_error(first_log, log);
        if log.contains("cannot open source file") {
            message += "\nAdd the folder of a header of yours to `include`. NVIDIA's headers come with the toolkit, or \
                        with `pip install nvidia-cuda-runtime nvidia-cuda-cccl nvidia-cuda-crt`; see KERNSPEC_CUDA.";
        }
        FaultKind::Build.because(message)
    }
}

fn offer(kernels: &[String]) -> String {
    const TEMPLATES: &str = "a template needs its arguments, as in `entry = \"add<{T}>\"`";
    match kernels {
        [] => format!("it has no plain `__global__` function, and {TEMPLATES}"),
        _ => format!("it has `{}`; {TEMPLATES}", kernels.join("`, `")),
    }
}
