//! Builds a `.cu` source as C++: preprocess, rewrite, compile, link.

use std::collections::BTreeSet;
use std::ffi::OsString;

use kernspec_oracles::dtype::Dtype;

use super::abi::Kernel;
use super::headers;
use super::neighbours::{Remainder, first_undefined};
use super::rewrite::{DYNAMIC_SHARED, PTX_SYMBOL, rewrite};
use super::shared::SharedMemory;
use super::unsupported::{self, cannot_emulate};
use crate::backend::host::{Compiler, InitialValue, Library, Workspace};
use crate::backend::{FaultKind, Result};
use crate::language::c_family::declarations::{Function, choose, functions};
use crate::language::c_family::preprocessor::{defines, line_directive};
use crate::language::c_family::syntax::Tree;
use crate::language::cuda::{Options, host_code};
use crate::language::lexer::{self, Dialect};
use crate::language::{self, Entry, FastMath, Parameter, Signature, Source};

const DEFAULT_CAPABILITY: u32 = 80;
/// How many times code is set aside. A compiler's log is cut short, and one error can hide another.
const MOST_ROUNDS: usize = 16;

/// One kernel for each of the source's entries, their shared memory, and the library that holds them.
type Loaded = (Vec<(Kernel, Signature)>, SharedMemory, Library);

/// Builds the source as written or, if that fails, without the code that its entry points do not reach.
pub fn compile(compiler: &Compiler, workspace: &Workspace, source: &Source, start: InitialValue) -> Result<Loaded> {
    let options = Options::read(&source.options)?;
    if let Some(option) = options.unknown.first() {
        return Err(FaultKind::Build.because(format!(
            "cuda-host cannot use the option `{option}`: remove it, or leave cuda-host out of the kernel's `backends`"
        )));
    }
    let by_option = options.fast_math();
    let mut text = headers::install(workspace, source, options.capability.unwrap_or(DEFAULT_CAPABILITY))?;
    text += &language::cuda::implied_includes(source);
    // The defines follow the prelude, so that they cannot replace names inside it.
    text += &defines(&source.defines, type_name);
    text += &(line_directive("options") + &options.directives);
    text += &(line_directive(&source.path) + &source.text);

    let mut flags = compiler.common_flags(start);
    // The emulator's headers need C++17.
    let standard = options.standard.filter(|standard| !["c++03", "c++11", "c++14"].contains(&standard.as_str()));
    flags.push(format!("-std={}", standard.as_deref().unwrap_or("c++17")).into());
    flags.extend(code_flags(compiler).into_iter().map(OsString::from));
    let folders = [workspace.path("include")].into_iter().chain(source.include.iter().cloned()).chain(options.include);
    let mut preprocess = vec![workspace.write("kernspec-source.cpp", &text)?.into()];
    preprocess.extend(folders.flat_map(|folder| ["-I".into(), OsString::from(folder)]));
    let text = preprocess_with_stubs(workspace, [preprocess, flags.clone()].concat())?;

    let attempt = |text: &str| build_preprocessed(workspace, source, text, &flags, by_option);
    attempt(&text).or_else(|first| {
        let entries = Vec::from_iter(source.entries.iter().map(|entry| entry.name.as_deref()));
        let reachable = host_code::blank_unreachable(&text, &entries, |token| !workspace.holds(token.file));
        let mut remainder = Remainder::new(reachable);
        let mut built = if remainder.text == text { Err(first.clone()) } else { attempt(&remainder.text) };
        for _ in 0..MOST_ROUNDS {
            match &built {
                Err(fault) if remainder.set_aside(&fault.message) => built = attempt(&remainder.text),
                _ => break,
            }
        }
        built.map_err(|fault| {
            let fault =
                remainder.error_of_needed(&fault.message).map_or(fault, |error| FaultKind::Build.because(error));
            let mut fault = unsupported::explain(fault, &text);
            if fault.kind == FaultKind::Build {
                fault.message += &host_code::earlier_error(&first.message, &fault.message);
            }
            fault
        })
    })
}

/// A source may include a header that the emulator lacks, for the sake of its other kernels.
fn preprocess_with_stubs(workspace: &Workspace, arguments: Vec<OsString>) -> Result<String> {
    let mut stubbed = BTreeSet::new();
    loop {
        let done = workspace.preprocess(arguments.clone());
        match done.as_ref().err().and_then(|fault| unsupported::missing_header(&fault.message)) {
            Some(name) if stubbed.insert(name.to_owned()) => headers::stub(workspace, name)?,
            _ => return done,
        }
    }
}

/// `by_option` is the fast math that the source's options turn on.
fn build_preprocessed(
    workspace: &Workspace,
    source: &Source,
    text: &str,
    flags: &[OsString],
    by_option: FastMath,
) -> Result<Loaded> {
    // `__device__` outlives the preprocessor only to mark what is not host code. System headers may have it too.
    let text = lexer::blanked(text, lexer::tokens(text, Dialect::C).iter().filter(|token| token.text == "__device__"));
    let tree = Tree::parse(language::CUDA, &text);
    let mut rewritten = rewrite(&text, &tree)?;
    let compile = |text: &str| {
        let files = ["-c".into(), workspace.add("kernel.ii", text).into()];
        workspace.make("kernel.o", [&files[..], flags].concat(), Some(text))
    };
    let functions = functions(language::CUDA, &tree);
    let mut entries = Vec::new();
    for (pass, entry) in source.entries.iter().enumerate() {
        // A syntax error can hide a kernel from the parser, and then the compiler's message is the useful one.
        let (name, function) =
            resolve(entry, &functions, source).or_else(|fault| compile(&rewritten.text).and(Err(fault)))?;
        rewritten.text += &format!(
            "\n# 1 \"entry\"\nextern \"C\" __attribute__(({})) const void* kernspec_pass_{pass}() \
             {{ return kernspec::describe<kernspec::only_kernel(::{name})>(); }}\n",
            if cfg!(windows) { "dllexport" } else { "visibility(\"default\")" },
        );
        entries.push((name, function));
    }
    let object = workspace.add("kernel.o", compile(&rewritten.text)?);

    // Dropping what no entry point reaches drops the host's code and unused PTX too.
    let drop_unused = if cfg!(target_vendor = "apple") { "-Wl,-dead_strip" } else { "-Wl,--gc-sections" };
    let library = workspace.link(vec![object.into(), drop_unused.into()], None).map_err(|fault| {
        let reached = first_undefined(&fault.message, PTX_SYMBOL).and_then(|number| rewritten.ptx.get(number));
        reached.map_or(fault, |place| cannot_emulate(place, "inline PTX"))
    })?;
    let (math, tanh) = (library.contains(headers::FAST_MATH_MARK)?, library.contains(headers::FAST_TANH_MARK)?);
    let fast_math = by_option | FastMath { math, tanh, ..FastMath::NONE };
    let load = |(pass, (entry, function)): (usize, (String, &Function))| {
        // SAFETY: this function was generated above, and returns the address of a static `Kernel`.
        let kernel =
            unsafe { *library.function::<extern "C" fn() -> *const Kernel>(&format!("kernspec_pass_{pass}"))?() };
        let names = function.signature.parameters.iter().flatten().map(|parameter| parameter.name.clone());
        let parameters = kernel
            .parameter_types(source.entries[pass].arguments.as_deref().unwrap_or_default())
            .zip(names.chain(std::iter::repeat(String::new())));
        let parameters = Some(parameters.map(|(takes, name)| Parameter { name, takes, optional: false }).collect());
        Ok((kernel, Signature { entry, parameters, block: None, fast_math }))
    };
    let shared = SharedMemory::new(rewritten.text.contains(DYNAMIC_SHARED));
    Ok((entries.into_iter().enumerate().map(load).collect::<Result<_>>()?, shared, library))
}

fn code_flags(compiler: &Compiler) -> Vec<&'static str> {
    // CUDA code puns types freely, and a GPU's integers wrap. FMA contraction is off, so every CPU gives the same bits.
    let mut flags = vec!["-fno-strict-aliasing", "-fwrapv", "-fsigned-char", "-ffp-contract=off", "-fno-math-errno"];
    flags.extend(["-w", "-Wno-narrowing", "-fno-threadsafe-statics", "-ffunction-sections", "-fdata-sections"]);
    #[cfg(target_arch = "x86_64")]
    flags.extend(is_x86_feature_detected!("fma").then_some("-mfma"));
    // A GPU saturates a cast from float to integer. GCC has no such flag.
    flags.extend(compiler.is_clang().then_some("-fno-strict-float-cast-overflow"));
    // The sanitizers' handlers are in checks.h.
    flags.push("-fsanitize=alignment,bounds");
    // Line tables, for the sanitizer. Its build is the same as the first, and so comes from the cache.
    flags.extend(cfg!(target_os = "linux").then_some("-g1"));
    if cfg!(unix) {
        flags.push("-fsanitize=thread");
        flags.extend(match compiler.is_clang() {
            true => &["-fno-sanitize-thread-func-entry-exit", "-mllvm", "-tsan-instrument-read-before-write"][..],
            false => &["--param=tsan-instrument-func-entry-exit=0"],
        });
    }
    flags
}

/// Finds the entry's definition, and its full name as a C++ expression.
fn resolve<'a>(entry: &Entry, functions: &'a [Function], source: &Source) -> Result<(String, &'a Function)> {
    let name =
        entry.name.as_deref().map(|name| name.trim().trim_start_matches("::").replace("{T}", type_name(entry.dtype)));
    let (plain, instance) = match &name {
        Some(name) => name.find('<').map_or((Some(&name[..]), ""), |open| (Some(name[..open].trim()), &name[open..])),
        None => (None, ""),
    };
    let function = choose(functions, plain, &source.path)?;
    let name = format!("{}{instance}", function.signature.entry);
    let problem = match () {
        () if !function.is_entry_point => "is not `__global__`",
        () if function.is_template && instance.is_empty() => {
            "is a template: give `entry` its arguments, as in `name<{T}>`"
        }
        () => return Ok((name, function)),
    };
    Err(FaultKind::Build.because(format!("{}: `{name}` {problem}", source.path)))
}

/// NVRTC's `int64_t` is `long long`, and the host's may be `long`.
fn type_name(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::I64 => "int64_t",
        Dtype::U64 => "uint64_t",
        _ => language::cuda::type_name(dtype),
    }
}
