//! Compiles with nvcc, which reads NVIDIA's own headers and the host's standard library.
//!
//! nvcc runs its tools through a shell, so the user's folders and macros reach the preprocessor in a response file.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use kernspec_oracles::dtype::Dtype;

use super::cache::cached;
use super::headers::STANDARD;
use super::nvcc_install::{Nvcc, log};
use super::ptx;
use super::unit::{Compiler, ENTRIES_FILE, Job, Output, Request};
use crate::backend::host::{Workspace, dependencies, user_files};
use crate::backend::{Fault, FaultKind, Result, files_read};
use crate::language::c_family::includes::{self, Directive};
use crate::language::c_family::preprocessor;
use crate::language::cuda::{self, capability, stubs};

/// What PyTorch's headers would have brought to device code, and what a file written for NVRTC's stubs may expect.
const STANDARD_HEADERS: &str = "algorithm cassert cfloat climits cmath cstdint cstdio limits type_traits";
/// So deep that no `#include "../x.h"` finds a file beside the workspace.
const SOURCE_FILE: &str = "_/_/_/_/_/_/_/_/source.cu";
/// Where nvcc leaves the PTX that it puts into an object.
pub const KEPT_PTX: &str = "source.ptx";
/// The prefix of the variables that hold the entries' addresses, which makes nvcc instantiate and name them.
const ENTRY_VARIABLE: &str = "kernspec_entry_";

pub struct Build<'a> {
    pub nvcc: &'a Nvcc,
    pub workspace: Workspace<'a>,
    /// Such as `80` or `90a`.
    pub architecture: String,
    pub request: Request<'a>,
    /// `None` if only device code is wanted.
    pub host_headers: Option<HostHeaders>,
}

/// What host code needs beside the user's headers and NVIDIA's.
pub struct HostHeaders {
    /// Each with its path under the workspace's `include`.
    pub files: Vec<(String, String)>,
    /// What the stub for a header of this name adds.
    pub stub_contents: fn(&str) -> &'static str,
    /// Whether a header folder is that of a library which `files` replace.
    pub is_replaced: fn(&Path) -> bool,
}

/// A run of nvcc on a job.
pub struct Attempt {
    pub made: Result<Vec<u8>>,
    /// The user's headers that were read.
    pub headers: Vec<PathBuf>,
    /// The files that the outcome depends on.
    pub files: Vec<PathBuf>,
}

impl<'a> Build<'a> {
    pub fn new(nvcc: &'a Nvcc, request: Request<'a>) -> Result<Build<'a>> {
        let is_plain = |letter: char| letter.is_alphanumeric() || " -_=.,/:+@%".contains(letter);
        if let Some(flag) = request.options.for_nvcc.iter().find(|flag| !flag.chars().all(is_plain)) {
            return Err(FaultKind::Build.because(format!(
                "nvcc would give the option `{flag}` to a shell: remove its quotes and other special characters"
            )));
        }
        let architecture = request.architecture(&nvcc.capabilities);
        Ok(Build { nvcc, workspace: Workspace::new(&nvcc.host)?, architecture, request, host_headers: None })
    }

    /// The part of a cache key that stands for running nvcc with these `arguments`.
    pub fn key(&self, arguments: &[String]) -> String {
        // A flag may have a relative path.
        let folder = (!self.request.source.options.is_empty()).then(env::current_dir);
        let flags = &self.request.options.for_nvcc;
        self.workspace.without_folder(&format!("{} {arguments:?} {flags:?} {folder:?}", self.nvcc.identity))
    }

    /// Runs nvcc on `input` with the user's flags, and returns what it made. The fault has its log.
    pub fn make(&self, arguments: &[String], input: &Path) -> Result<Vec<u8>> {
        let made = self.workspace.path("output");
        let mut nvcc = Command::new(&self.nvcc.program);
        nvcc.args(arguments).args(&self.request.options.for_nvcc).args([
            input.into(),
            OsString::from("-o"),
            made.clone().into(),
        ]);
        // `LC_ALL` keeps the messages in English, since callers search them.
        let output = nvcc.env("TMPDIR", self.workspace.path("")).env("LC_ALL", "C").stdin(Stdio::null()).output();
        let output = output.map_err(|error| FaultKind::Absent.because(format!("cannot run nvcc: {error}")))?;
        if !output.status.success() {
            let log = self.workspace.without_folder(&log(&output));
            let ending = || format!("nvcc ended with {}", output.status);
            return Err(FaultKind::Build.because(if log.trim().is_empty() { ending() } else { log }));
        }
        fs::read(made).map_err(|_| FaultKind::Build.because("nvcc made no code: leave its modes out of `options`"))
    }

    /// The headers that the job needs in the workspace, each with its path there.
    fn headers(&self, job: &Job) -> Vec<(String, String)> {
        let standard = String::from_iter(STANDARD_HEADERS.split(' ').map(|name| format!("#include <{name}>\n")));
        let mut headers = Vec::from_iter(stubs::names(self.request.source, "").map(|name| self.stub(name)));
        let for_host = self.host_headers.iter().flat_map(|host| &host.files);
        headers.extend(for_host.map(|(name, text)| (format!("include/{name}"), text.clone())));
        headers.push((format!("stubs/{STANDARD}"), standard));
        let blanked = job.blanked.into_iter().flat_map(|(expanded, texts)| expanded.files.iter().zip(texts));
        headers.extend(blanked.filter_map(|(file, text)| {
            let path = file.path.as_ref()?;
            Some((copy_of(path), preprocessor::line_directive(&path.to_string_lossy()) + text))
        }));
        headers
    }

    fn preprocessor_flags(&self, job: &Job) -> Vec<String> {
        let Request { source, options, .. } = self.request;
        let inside = |name: &str| self.workspace.path(name).display().to_string();
        let is_kept = |folder: &&PathBuf| self.host_headers.as_ref().is_none_or(|host| !(host.is_replaced)(folder));
        // Only the source itself looks in its own folder first. See `with_own_includes`.
        let (own, others) = source.include.split_at(source.include.len().min(1));
        let folders = || others.iter().chain(&options.include).chain(own).filter(is_kept);
        let copies = folders().filter(|_| job.blanked.is_some()).filter_map(|folder| folder.canonicalize().ok());
        let searched =
            copies.map(|folder| inside(&copy_of(&folder))).chain(folders().map(|it| it.display().to_string()));
        let mut flags = Vec::from_iter(searched.flat_map(|folder| ["-I".into(), folder]));
        // Such a directive cannot be rewritten, so every quoted name is then looked for there.
        for folder in own.iter().filter(|_| includes::has_computed(job.text)) {
            let copy = folder.canonicalize().ok().filter(|_| job.blanked.is_some()).map(|it| inside(&copy_of(&it)));
            flags.extend(copy.into_iter().chain([folder.display().to_string()]).flat_map(|it| ["-iquote".into(), it]));
        }
        // A stub is found only where the real header is not installed.
        flags.extend(["-idirafter".into(), inside("include"), "-idirafter".into(), inside("stubs"), "-MD".into()]);
        [flags, options.for_host.clone()].concat()
    }

    /// The job's text is compiled in the workspace, so each header that is beside the source is named by its whole path.
    fn with_own_includes(&self, job: &Job) -> String {
        let (mut text, folder) = (job.text.to_owned(), self.request.source.include.first());
        for Directive { place, name, .. } in includes::directives(job.text).into_iter().rev().filter(|it| it.is_quoted)
        {
            let beside = folder.map(|folder| folder.join(name)).filter(|path| path.is_file());
            let copy = beside.as_ref().and_then(|path| Some(self.workspace.path(&copy_of(&path.canonicalize().ok()?))));
            let path = copy.filter(|copy| job.blanked.is_some() && copy.is_file()).or(beside);
            if let Some(path) = path.as_ref().and_then(|path| path.to_str()).filter(|path| !path.contains(['"', '\n']))
            {
                text.replace_range(place, &format!("#include \"{path}\""));
            }
        }
        text
    }

    fn is_users(&self, file: &Path) -> bool {
        let is_toolkits =
            self.nvcc.include.iter().any(|folder| file.starts_with(folder)) || self.nvcc.toolkit.has(file);
        !is_toolkits && self.workspace.is_users(file)
    }

    pub fn note(&self, files: Vec<PathBuf>) {
        files_read::note(files.into_iter().filter(|file| self.is_users(file)));
    }

    /// The files outside the workspace among those `read`, those that flags name, and the places where a new file would
    /// be read instead.
    fn with_rivals(&self, read: Vec<PathBuf>, text: &str) -> Vec<PathBuf> {
        let (Request { source, options, .. }, stubs) = (self.request, self.workspace.path("stubs"));
        let flags = user_files::with_responses([&options.for_nvcc[..], &options.for_host].concat());
        let folders =
            [&source.include, &options.include, &self.nvcc.include, &self.nvcc.host.answers().include_folders];
        let mut searched = Vec::from_iter(folders.into_iter().flatten().cloned().chain(includes::folders_in(&flags)));
        searched.push(stubs.clone());
        let mut files = user_files::headers(&read, &searched, text, |file| self.is_users(file));
        // A library that is installed later replaces its stub.
        let stubbed = read.iter().filter_map(|file| file.strip_prefix(&stubs).ok());
        files.extend(stubbed.flat_map(|name| self.nvcc.include.iter().map(move |folder| folder.join(name))));
        files.extend(user_files::named_by(&flags).chain(options.pre_included.iter().map(PathBuf::from)));
        files.into_iter().chain(read).filter(|file| !file.starts_with(self.workspace.path(""))).collect()
    }

    /// The arguments of every build, and then `mode`.
    pub fn arguments(&self, mode: &[&str]) -> Vec<String> {
        // Any host compiler will do. NVRTC always allows what the last two do.
        let always = "-lineinfo -w -allow-unsupported-compiler --expt-relaxed-constexpr --extended-lambda --keep";
        let mut arguments = Vec::from_iter(always.split(' ').chain(mode.iter().copied()).map(String::from));
        arguments.extend(["--keep-dir".into(), self.workspace.path("").display().to_string()]);
        arguments.extend(["-Xcompiler".into(), format!("\"@{}\"", self.workspace.path("flags").display())]);
        arguments
    }

    /// The part of a cache key that stands for a job, apart from its text.
    pub fn job_key(&self, job: &Job) -> String {
        let (flags, pre_included) = (self.preprocessor_flags(job), &self.request.options.pre_included);
        self.workspace.without_folder(&format!("{flags:?} {:?} {pre_included:?} {:?}", self.headers(job), job.names))
    }

    pub fn attempt(&self, job: &Job, arguments: &[String]) -> Result<Attempt> {
        let (workspace, options) = (&self.workspace, self.request.options);
        self.headers(job).iter().try_for_each(|(name, text)| workspace.write(name, text).map(drop))?;
        let escaped = |flag: &String| format!("\"{}\"\n", flag.replace('\\', "\\\\").replace('"', "\\\""));
        workspace.write("flags", &String::from_iter(self.preprocessor_flags(job).iter().map(escaped)))?;

        let forced = options.pre_included.iter().map(|name| {
            let in_working_directory = Path::new(name).canonicalize().ok();
            format!("#include \"{}\"\n", in_working_directory.unwrap_or(name.into()).display())
        });
        let variable = |(index, name)| format!("__device__ void* {ENTRY_VARIABLE}{index} = (void*)&{name};\n");
        let variables = String::from_iter(job.names.iter().enumerate().map(variable));
        let text = String::from_iter(forced)
            + &self.with_own_includes(job)
            + &preprocessor::line_directive(ENTRIES_FILE)
            + &variables;
        let input = workspace.write(SOURCE_FILE, &text)?;
        let (mut made, mut stubbed) = (self.make(arguments, &input), BTreeSet::new());
        while let Some(name) = made.as_ref().err().and_then(|fault| stubs::missing(&fault.message, ""))
            && stubbed.insert(name.to_owned())
        {
            let (path, text) = self.stub(name);
            workspace.write(&path, &text)?;
            made = self.make(arguments, &input);
        }

        // The preprocessor runs for the device and for the host, and writes a rule beside each output.
        let kept = fs::read_dir(workspace.path("")).into_iter().flatten().flatten().map(|entry| entry.path());
        let rules = kept.filter(|path| path.extension().is_some_and(|extension| extension == "d"));
        let read = rules.flat_map(|rule| dependencies::prerequisites(&includes::read(&rule).unwrap_or_default()));
        let mut read = Vec::from_iter(BTreeSet::from_iter(read));
        read.extend(job.blanked.iter().flat_map(|(expanded, _)| &expanded.files).filter_map(|file| file.path.clone()));
        let headers = Vec::from_iter(read.iter().filter(|file| self.is_users(file)).cloned());
        let stubs = read.iter().filter_map(|file| file.strip_prefix(workspace.path("stubs")).ok());
        let replaced = |name: &Path| format!("\n<{}> is not installed, so it was replaced by a stub", name.display());
        let missing = String::from_iter(stubs.filter(|&name| name != STANDARD).map(replaced));
        let made = made.map_err(|fault| fault.kind.because(fault.message.trim_end().to_owned() + &missing));
        Ok(Attempt { made, headers, files: self.with_rivals(read, job.text) })
    }

    /// What to cache of a build that failed. Errors in the code are cached, since a file may have them at every first
    /// attempt. Any other may pass.
    pub fn to_cache<T>(&self, fault: Fault, files: Vec<PathBuf>) -> Result<(Result<T>, Vec<PathBuf>)> {
        if fault.message.contains("detected in the compilation of") {
            return Ok((Err(fault), files));
        }
        self.note(files);
        Err(fault)
    }

    /// The path and the text of the stub for a host library's header.
    fn stub(&self, name: &str) -> (String, String) {
        let more = self.host_headers.as_ref().map_or("", |host| (host.stub_contents)(name));
        (
            format!("stubs/{name}"),
            format!("#ifdef __cplusplus\n#include <{STANDARD}>\n{}#endif\n{more}", stubs::contents(name)),
        )
    }
}

/// Where in the workspace a user's header goes once its host code is removed. `path` is canonical.
fn copy_of(path: &Path) -> String {
    format!("device-code{}", path.display())
}

impl Compiler for Build<'_> {
    fn version(&self) -> (u32, u32) {
        self.nvcc.version
    }

    fn capability(&self) -> u32 {
        capability(&self.architecture).unwrap_or_default()
    }

    fn own_macro(&self) -> &'static str {
        "__NVCC__"
    }

    /// The 64-bit integers are those that `int64_t` and `uint64_t` stand for.
    fn type_name(&self) -> fn(Dtype) -> &'static str {
        |dtype| match dtype {
            Dtype::I64 => "long",
            Dtype::U64 => "unsigned long",
            _ => cuda::type_name(dtype),
        }
    }

    fn run(&self, job: &Job) -> Result<Output> {
        let arguments = self.arguments(&["-ptx", &format!("-arch=compute_{}", self.architecture)]);
        let (outcome, files) = cached(&[&self.key(&arguments), &self.job_key(job), job.text], || {
            let Attempt { made, headers, files } = self.attempt(job, &arguments)?;
            let text = match made {
                Ok(text) => text,
                Err(fault) => return self.to_cache(fault, files),
            };
            let (ptx, symbols) = ptx::take_pointers(&String::from_utf8_lossy(&text), ENTRY_VARIABLE, job.names.len());
            Ok((Ok(Output { ptx, cubin: Vec::new(), symbols, headers }), files))
        })?;
        self.note(files);
        outcome
    }
}
