//! Links a launcher's objects into a library. A symbol that nothing defines does not stop it: that gets a slot which
//! faults, so it matters only if it is reached.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use super::object::Object;
use super::support::{self, File};
use crate::backend::Result;
use crate::backend::cuda::compile::{Nvcc, Target};
use crate::backend::host::Workspace;
use crate::language::cuda::Options;

/// As in `guard.cpp`.
const SLOT_BYTES: usize = 1 << 16;

pub struct Linked {
    pub bytes: Vec<u8>,
    /// In the order of their slots.
    pub undefined: Vec<String>,
}

pub fn link(nvcc: &Nvcc, objects: &[Object], uses_torch: bool, options: &Options, target: Target) -> Result<Linked> {
    let workspace = Workspace::new(&nvcc.host)?;
    let (runtime, wrapped) = match target {
        Target::Simulator => (support::RUNTIME, &[][..]),
        Target::Gpu(_) => (support::GPU, &["cudaGetLastError", "cudaMalloc", "cudaMallocAsync"][..]),
    };
    // Our objects come first, so that the inline functions which the user's share are those with no instrumentation.
    let parts = [support::GUARD, runtime].into_iter().chain(uses_torch.then_some(support::TORCH));
    let mut inputs: Vec<OsString> =
        parts.map(|files| compile(nvcc, &workspace, files, options)).collect::<Result<_>>()?;
    for (number, object) in objects.iter().enumerate() {
        inputs.push(workspace.add(&format!("{number}.o"), &object.bytes[..]).into());
    }
    let slots = workspace.add("undefined.s", undefined_slots(&BTreeSet::new()));
    inputs.extend([slots.into(), "-T".into(), workspace.add("launcher.ld", support::LINKER_SCRIPT).into()]);
    inputs.extend(
        ["exit", "__assert_fail", "__cxa_throw"].iter().chain(wrapped).map(|name| format!("-Wl,--wrap={name}").into()),
    );
    inputs.extend(libraries(nvcc, options, target));
    inputs.extend("-shared -pthread -Wl,-z,noexecstack,--no-undefined,-t,-t".split(' ').map(OsString::from));

    let output = "launcher.so";
    let lenient = ["-Wl,--warn-unresolved-symbols,--no-demangle".into(), "-o".into(), workspace.path(output).into()];
    let (_, log) = workspace.run_with_log(inputs.iter().chain(&lenient))?;
    let names = log.split("undefined reference to `").skip(1).filter_map(|rest| Some(rest.split_once('\'')?.0));
    let undefined =
        BTreeSet::from_iter(names.filter(|name| name.chars().all(|it| it.is_alphanumeric() || "_$.".contains(it))));
    workspace.add("undefined.s", undefined_slots(&undefined));
    let bytes = workspace.make(output, inputs, None)?;
    Ok(Linked { bytes, undefined: undefined.into_iter().map(String::from).collect() })
}

/// Compiles some of our own files as one object.
fn compile(nvcc: &Nvcc, workspace: &Workspace, files: &[File], options: &Options) -> Result<OsString> {
    let mut key = nvcc.identity.clone();
    for (name, text) in support::headers() {
        key += &text;
        workspace.add(&name, text);
    }
    let text = String::from_iter(files.iter().map(|(_, text)| *text));
    let name = format!("kernspec/{}", files[0].0);
    let mut arguments: Vec<OsString> = vec![workspace.add(&name, text.as_str()).into()];
    arguments.extend("-c -fPIC -O1 -std=c++17 -w -fno-gnu-unique".split(' ').map(OsString::from));
    arguments.extend(nvcc.include.iter().flat_map(|folder| ["-I".into(), folder.into()]));
    // These change the standard library's types, and the runtime's symbols.
    let is_shared = |name: &&String| name.starts_with("_GLIBCXX") || name.starts_with("CUDA_API_PER_THREAD");
    let macros = options.for_host.windows(2).filter(|pair| pair[0] == "-D").map(|pair| &pair[1]);
    arguments.extend(macros.filter(is_shared).map(|name| format!("-D{name}").into()));
    let is_per_thread = options.for_nvcc.iter().any(|flag| flag.ends_with("per-thread"));
    arguments.extend(is_per_thread.then(|| "-DCUDA_API_PER_THREAD_DEFAULT_STREAM".into()));
    let object = name + ".o";
    Ok(workspace.add(&object, workspace.make(&object, arguments, Some(&(key + &text)))?).into())
}

/// The user's `-l` and `-L`, and the runtime for a GPU. On the simulator NVIDIA's libraries would look for one.
fn libraries(nvcc: &Nvcc, options: &Options, target: Target) -> Vec<OsString> {
    let is_nvidias = |flag: &str| ["-lcu", "-lnv", "-lnccl", "-lnpp"].iter().any(|start| flag.starts_with(start));
    let mut flags = Vec::new();
    for flag in options.for_linker.iter().filter(|flag| target != Target::Simulator || !is_nvidias(flag)) {
        flags.push(flag.into());
        flags.extend(flag.strip_prefix("-L").map(|folder| search_at_run_time(folder.into())).into_iter().flatten());
    }
    flags.extend(options.for_host.iter().filter(|flag| *flag == "-fopenmp").map(OsString::from));
    if target != Target::Simulator {
        let beside = nvcc.include.iter().flat_map(|folder| ["lib", "lib64"].map(|name| folder.with_file_name(name)));
        let files = beside.flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
        let found = files.map(|entry| entry.path()).find(|path| path.to_string_lossy().contains("/libcudart.so"));
        match found.as_ref().and_then(|path| Some((path, path.parent()?))) {
            Some((path, folder)) => {
                flags.extend([path.into(), "-L".into(), folder.into()]);
                flags.extend(search_at_run_time(folder.into()));
            }
            // A distribution's toolkit keeps it among the system's libraries.
            None => flags.push("-lcudart".into()),
        }
    }
    flags
}

fn search_at_run_time(folder: PathBuf) -> [OsString; 4] {
    ["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), std::path::absolute(&folder).unwrap_or(folder).into()]
}

fn undefined_slots(names: &BTreeSet<&str>) -> String {
    let label = |name: &str| format!(".globl {name}\n{name}:\n");
    let slots = String::from_iter(names.iter().map(|name| format!("{}.skip {SLOT_BYTES}\n", label(name))));
    format!(".bss\n.balign {SLOT_BYTES}\n{}{slots}{}", label("kernspec_undefined"), label("kernspec_undefined_end"))
}
