//! Has nvcc compile one file, host code and all, and finds what a file needs that does not compile as it stands.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::call::{self, ARGUMENTS_FILE, CHOICE_FILE, SETUP_FILE, Style};
use super::{libraries, support};
use crate::backend::cuda::compile::cache::cached;
use crate::backend::cuda::compile::nvcc::{Attempt, Build, HostHeaders, KEPT_PTX};
use crate::backend::cuda::compile::unit::{self, Compiler, Job, Request};
use crate::backend::cuda::compile::{Nvcc, Target, fast_math, ptx};
use crate::backend::{Fault, Result};
use crate::language::c_family::declarations;
use crate::language::c_family::expand::Expanded;
use crate::language::c_family::preprocessor::{defines, line_directive};
use crate::language::c_family::syntax::Tree;
use crate::language::cuda::{Options, host_code};
use crate::language::{CUDA, FastMath, Place};

/// PyTorch's own build of an extension defines these, and some sources need them. Others undefine them.
const TORCH_MACROS: &str = "#define __CUDA_NO_HALF_OPERATORS__\n#define __CUDA_NO_HALF_CONVERSIONS__\n\
    #define __CUDA_NO_BFLOAT16_CONVERSIONS__\n#define __CUDA_NO_HALF2_OPERATORS__\n";
/// One missing name can hide others, but never so many times.
const MOST_ATTEMPTS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Object {
    pub bytes: Vec<u8>,
    /// `None` for C and C++.
    pub ptx: Option<String>,
    /// The PTX with a mark for each fast intrinsic, if it may have any.
    pub marked_ptx: Option<String>,
    /// The user's headers that were read.
    pub headers: Vec<PathBuf>,
    /// For each of the spec's values, the name of its parameter where the source shows it.
    pub names: Vec<String>,
}

/// Host code is not optimised, so that it builds quickly, and each comparison and call keeps its line. The user's own
/// flags for the host compiler come later, and win.
pub fn with_host_flags(mut options: Options, is_timed: bool) -> Options {
    let own = ["-fPIC", "-g1", "-ffunction-sections", "-fdata-sections", "-fno-gnu-unique"].into_iter();
    let own = own.chain([if is_timed { "-O2" } else { "-fsanitize-coverage=trace-cmp" }]);
    options.for_host.splice(..0, own.map(String::from));
    // The call needs C++17.
    if options.standard.as_deref().is_none_or(|standard| ["c++03", "c++11", "c++14"].contains(&standard)) {
        options.for_nvcc.retain(|flag| !flag.starts_with("--std="));
        options.for_nvcc.push("--std=c++17".into());
    }
    options
}

/// What an attempt adds to the source or takes from it.
#[derive(Clone)]
struct Remedies {
    style: Style,
    /// The names of missing libraries that are declared.
    declared: BTreeSet<String>,
    /// Each file's text without the functions that the launcher does not lead to.
    blanked: Option<Vec<String>>,
    has_torch_macros: bool,
}

struct Unit<'a> {
    build: Build<'a>,
    /// `cu`, `c++` or `c`.
    kind: &'static str,
    expanded: Option<Expanded>,
}

/// The source with the launcher also gets its call.
pub fn compile(nvcc: &Nvcc, request: Request) -> Result<Object> {
    let kind = match Path::new(&request.source.path).extension().and_then(|extension| extension.to_str()) {
        Some("c") if request.source.launcher.is_none() => "c",
        Some("cpp" | "cc" | "cxx") if request.source.launcher.is_none() => "c++",
        _ => "cu",
    };
    let mut unit = Unit { build: Build::new(nvcc, request)?, kind, expanded: None };
    let first = Remedies { style: Style::Address, declared: BTreeSet::new(), blanked: None, has_torch_macros: false };
    // A call in the first style is the same for every dtype, and so the trials of a spec share its build.
    let mut fault = match unit.compile_cached(first.clone())? {
        Err(fault) if first_error_is_in(&fault, CHOICE_FILE) => fault,
        outcome => return outcome,
    };
    // Where both overloads exist, the one on tensors wraps the one on pointers.
    for style in [Style::Tensors, Style::Pointers] {
        if unit.text(&Remedies { style, ..first.clone() }, "").is_some() {
            match unit.compile_cached(Remedies { style, ..first.clone() })? {
                Err(later) if first_error_is_in(&later, CHOICE_FILE) => fault = later,
                outcome => return outcome,
            }
        }
    }
    let advice = "`launcher` must name one host function that takes `args`. Give a template its arguments, as in \
        `launch<{T}, 4>`, and each number its type, as in `i32(n)`. A name that is overloaded, as CUDA's own `norm` is, \
        can take no struct";
    Err(fault.kind.because(format!("{}\n{advice}", fault.message)))
}

fn first_error_is_in(fault: &Fault, file: &str) -> bool {
    fault.message.lines().find(|line| line.contains("error")).is_some_and(|line| line.starts_with(file))
}

impl Unit<'_> {
    fn arguments(&self, mode: &str) -> Vec<String> {
        let (build, architecture) = (&self.build, &self.build.architecture);
        let code = match build.request.target {
            // The driver compiles PTX for a GPU that is newer than nvcc.
            Target::Gpu(gpu) if mode == "-c" && build.capability() / 10 == gpu / 10 => "sm",
            _ => "compute",
        };
        let generate = format!("-gencode=arch=compute_{architecture},code={code}_{architecture}");
        build.arguments(&[mode, "-x", self.kind, &generate, "-Xcudafe", "--error_limit=1000"])
    }

    fn text(&self, remedies: &Remedies, prelude: &str) -> Option<String> {
        let (source, type_name) = (self.build.request.source, self.build.type_name());
        let own = remedies.blanked.as_ref().map_or(&source.text, |texts| &texts[Expanded::SOURCE]);
        let prelude = format!("{}{prelude}", if remedies.has_torch_macros { TORCH_MACROS } else { "" });
        if source.launcher.is_none() {
            return Some(prelude + &defines(&source.defines, type_name) + &line_directive(&source.path) + own);
        }
        let wrapped = unit::wrapped(source, type_name, &(prelude + "#include <kernspec/call.h>\n"), own);
        Some(
            wrapped
                + &call::text(
                    &source.entries[0],
                    source.launcher.as_ref()?.setup.as_deref(),
                    remedies.style,
                    type_name,
                )?,
        )
    }

    fn declare(&mut self, declared: &BTreeSet<String>) {
        let files = support::headers().chain([(support::LIBRARIES_HEADER.into(), libraries::declarations(declared))]);
        let (stub_contents, is_replaced) = (support::stub_contents, support::is_of_torch);
        self.build.host_headers = Some(HostHeaders { files: files.collect(), stub_contents, is_replaced });
    }

    fn attempt(&mut self, remedies: &Remedies, mode: &str, prelude: &str) -> Result<Attempt> {
        self.declare(&remedies.declared);
        let (text, blanked) = (self.text(remedies, prelude), self.expanded.as_ref().zip(remedies.blanked.as_deref()));
        self.build.attempt(&Job { text: &text.unwrap_or_default(), names: &[], blanked }, &self.arguments(mode))
    }

    fn compile_cached(&mut self, remedies: Remedies) -> Result<Result<Object>> {
        self.declare(&remedies.declared);
        let text = self.text(&remedies, "").unwrap_or_default();
        let job = self.build.job_key(&Job { text: &text, names: &[], blanked: None });
        let (outcome, files) =
            cached(&[&self.build.key(&self.arguments("-c")), &job, &text], || self.compile(remedies))?;
        self.build.note(files);
        Ok(outcome)
    }

    /// Tries each remedy that the errors call for. Also returns the files that the outcome depends on.
    fn compile(&mut self, mut remedies: Remedies) -> Result<(Result<Object>, Vec<PathBuf>)> {
        let (mut all_files, mut faults) = (BTreeSet::new(), Vec::new());
        for _ in 0..MOST_ATTEMPTS {
            let Attempt { made, headers, files } = self.attempt(&remedies, "-c", "")?;
            all_files.extend(files);
            let fault = match made {
                Ok(bytes) => return Ok((Ok(self.object(bytes, headers, &remedies)?), all_files.into_iter().collect())),
                Err(fault) => fault,
            };
            let known = remedies.declared.len();
            remedies.declared.extend(libraries::missed(&fault.message).map(String::from));
            if remedies.declared.len() > known {
                continue;
            }
            let is_in_call =
                [CHOICE_FILE, SETUP_FILE, ARGUMENTS_FILE].iter().any(|file| first_error_is_in(&fault, file));
            let may_need_macros = fault.message.contains("half") || fault.message.contains("bfloat16");
            // The errors that are shown are those of the code that the launcher needs, as the user's flags compile it.
            faults.extend((!remedies.has_torch_macros || is_in_call).then_some(fault));
            match () {
                () if is_in_call => break,
                () if remedies.blanked.is_none() && self.blank(&mut remedies) => {}
                () if may_need_macros && !remedies.has_torch_macros => remedies.has_torch_macros = true,
                () => break,
            }
        }
        let (path, files) = (&self.build.request.source.path, all_files.into_iter().collect());
        let endless = || crate::backend::FaultKind::Build.because(format!("{path} misses too many names of libraries"));
        let last = faults.pop().ok_or_else(endless)?;
        let fault = self.explained(unit::does_not_compile(path, &last, &last));
        // nvcc's front end accepts some calls that the host compiler then refuses.
        if first_error_is_in(&last, CHOICE_FILE) {
            return Ok((Err(fault), files));
        }
        let (_, files) = self.build.to_cache::<()>(last, files).map_err(|_| fault.clone())?;
        Ok((Err(fault), files))
    }

    /// An error in code that uses PyTorch may be the stand-in's.
    fn explained(&self, mut fault: Fault) -> Fault {
        let is_stubbed = |line: &&str| line.ends_with("replaced by a stub") && support::is_torch_header(&line[1..]);
        let (stubbed, rest): (Vec<&str>, Vec<&str>) = fault.message.lines().partition(is_stubbed);
        let names_torch =
            ["at::", "c10::", "torch"].iter().any(|word| rest.iter().skip(1).any(|line| line.contains(word)));
        if !stubbed.is_empty() || names_torch {
            fault.message = rest.join("\n")
                + "\nPyTorch's headers are replaced by a stand-in, whose limits are in the manual under Launchers";
        }
        fault
    }

    /// Returns whether there was anything to remove.
    fn blank(&mut self, remedies: &mut Remedies) -> bool {
        let request @ Request { source, options, .. } = self.build.request;
        let mut folders = [&options.include[..], &source.include].concat();
        folders.retain(|folder| !support::is_of_torch(folder));
        self.expanded = source.launcher.as_ref().and_then(|_| unit::preprocess(&self.build, request, &folders).ok());
        let setup = source.launcher.iter().flat_map(|host| &host.setup);
        let launcher = Vec::from_iter(source.entries[0].name.iter().chain(setup).cloned());
        remedies.blanked = self.expanded.as_ref().map(|expanded| host_code::blank_other_functions(expanded, &launcher));
        remedies.blanked.is_some()
    }

    fn object(&mut self, bytes: Vec<u8>, headers: Vec<PathBuf>, remedies: &Remedies) -> Result<Object> {
        let kept = fs::read(self.build.workspace.path(KEPT_PTX)).ok().filter(|_| self.kind == "cu");
        let ptx = kept.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let needs_marks = ptx.as_ref().is_some_and(|ptx| {
            let kernels = Vec::from_iter(ptx::kernel_symbols(ptx).into_iter().map(String::from));
            self.build.request.options.fast_math() == FastMath::NONE && fast_math::needs_marks(ptx, &kernels)
        });
        let marked = needs_marks.then(|| self.attempt(remedies, "-ptx", &fast_math::markers())?.made).transpose()?;
        let marked_ptx = marked.map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ok(Object { bytes, ptx, marked_ptx, headers, names: self.names() })
    }

    fn names(&self) -> Vec<String> {
        let request = self.build.request;
        let entry = &request.source.entries[0];
        let expanded = request.source.launcher.as_ref().map(|_| unit::preprocess(&self.build, request, &[]));
        let (Some(name), Some(Ok(expanded))) = (&entry.name, expanded) else { return Vec::new() };
        let (declared, places) =
            (declarations::functions(CUDA, &Tree::parse(CUDA, &expanded.text)), entry.all_places());
        let written = unit::parameter_names(&declared, name, Place::parameter_count(&places));
        let whole = places.iter().map(|place| place.parameter.filter(|_| place.members.is_empty()));
        whole.map(|position| position.and_then(|position| written.get(position)).cloned().unwrap_or_default()).collect()
    }
}
