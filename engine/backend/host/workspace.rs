//! Runs the C or C++ compiler in a folder of its own, and loads the shared libraries that it builds.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use super::build_folder::BuildFolder;
use super::compiler::Answers;
use super::{Compiler, FloatMode, cache, dependencies, loaded, user_files};
use crate::backend::{Fault, FaultKind, Result, files_read};
use crate::language::c_family::includes;

/// Compiler messages are cut to this length, since one template error can fill pages.
const MESSAGE_LINES: usize = 40;

/// The folder of one build, removed when dropped.
pub struct Workspace<'a> {
    compiler: &'a Compiler,
    folder: BuildFolder,
}

impl<'a> Workspace<'a> {
    pub fn new(compiler: &'a Compiler) -> Result<Self> {
        Ok(Workspace { compiler, folder: BuildFolder::new().map_err(unwritable)? })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    /// Whether a path, with its separators escaped or not, is inside this workspace.
    pub fn holds(&self, path: &str) -> bool {
        self.folder.path.file_name().is_some_and(|name| path.contains(&*name.to_string_lossy()))
    }

    /// Adds a file, which is written only if the compiler runs or the file is loaded.
    pub fn add(&self, name: &str, contents: impl Into<Vec<u8>>) -> PathBuf {
        self.folder.add(self.path(name), contents.into());
        self.path(name)
    }

    /// As [`Self::add`], but it is written at once, for another program to read.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.add(name, text);
        self.folder.flush(|file| file == path).map_err(unwritable)?;
        Ok(path)
    }

    /// Runs the compiler, and returns its standard output. On failure the fault has its error messages.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        self.run_with_log(arguments).map(|(output, _)| output)
    }

    /// As [`Self::run`], with its standard error too.
    pub fn run_with_log(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<(String, String)> {
        self.folder.flush(|_| true).map_err(unwritable)?;
        let command = &self.compiler.command;
        let mut compiler = Command::new(&command[0]);
        // `LC_ALL` keeps the messages in English, since callers search them.
        compiler.args(&command[1..]).args(arguments).env("TMPDIR", &self.folder.path).env("LC_ALL", "C");
        let cannot_run = |error| FaultKind::Absent.because(format!("cannot run `{}`: {error}", command[0]));
        let output = compiler.stdin(Stdio::null()).output().map_err(cannot_run)?;
        if output.status.success() {
            return Ok((
                String::from_utf8_lossy(&output.stdout).into(),
                String::from_utf8_lossy(&output.stderr).into(),
            ));
        }
        let message = self.without_folder(&String::from_utf8_lossy(&output.stderr));
        let mut lines: Vec<&str> = message.lines().collect();
        if lines.is_empty() {
            return Err(FaultKind::Build.because(format!("`{}` ended with {}", command[0], output.status)));
        }
        if lines.len() > MESSAGE_LINES {
            lines.splice(MESSAGE_LINES.., ["..."]);
        }
        Err(FaultKind::Build.because(lines.join("\n")))
    }

    /// Runs the preprocessor on the source that `arguments` start with, and notes the user's files that it depends on.
    pub fn preprocess(&self, arguments: Vec<OsString>) -> Result<String> {
        self.preprocess_listing(arguments).map(|(text, _)| text)
    }

    /// The [`cache_key`] of what [`Self::preprocess`] gives, for a `source` that includes nothing from this workspace. It
    /// is preprocessed at most once in a run.
    pub fn preprocessed_key(&self, arguments: Vec<OsString>, source: &str) -> Result<Option<String>> {
        let words = self.without_folder(&format!("{:?} {}", self.compiler.command, self.words(&arguments).join("\0")));
        let (key, files) = cache::of_installation(&[&words, source], || {
            let (text, files) = self.preprocess_listing(arguments)?;
            Ok((cache_key(&self.without_folder(&text)).unwrap_or_default(), files))
        })?;
        files_read::note(files);
        Ok(Some(key).filter(|key| !key.is_empty()))
    }

    fn preprocess_listing(&self, arguments: Vec<OsString>) -> Result<(String, Vec<PathBuf>)> {
        let (rule, source) = (self.path("dependencies.d"), PathBuf::from(&arguments[0]));
        let with = |flags: &[&OsStr]| Vec::from_iter(arguments.iter().cloned().chain(flags.iter().map(OsString::from)));
        let done =
            self.run_with_log(with(&["-E".as_ref(), "-v".as_ref(), "-MD".as_ref(), "-MF".as_ref(), rule.as_ref()]));
        // There is no rule if a header is missing, and then the build fails.
        let mut read = dependencies::prerequisites(&String::from_utf8_lossy(&fs::read(rule).unwrap_or_default()));
        let words = self.words(&arguments);
        // With several sources, each one's rule overwrites the last.
        if done.is_ok() && words.iter().filter(|word| Path::new(word).is_file()).count() > 1 {
            read = dependencies::prerequisites(&self.run(with(&["-M".as_ref()]))?);
        }
        let mut searched = done.as_ref().map_or(Vec::new(), |(_, log)| dependencies::include_folders(log));
        searched.extend(includes::forced_by(&words).next().map(|_| PathBuf::new()));
        let text = includes::read(&source).map_err(unwritable)?;
        let files = Vec::from_iter(user_files::headers(&read, &searched, &text, |path| self.is_users(path)));
        files_read::note(files.clone());
        // The errors are wanted without all that `-v` prints.
        Ok((done.map(|(preprocessed, _)| preprocessed).or_else(|_| self.run(with(&["-E".as_ref()])))?, files))
    }

    /// The whole command, with the contents of its response files.
    pub fn words(&self, arguments: &[OsString]) -> Vec<String> {
        // A compiler that is named by its full path is installed, and one at a relative path is the project's.
        let command = self.compiler.command.iter().skip(Path::new(&self.compiler.command[0]).is_absolute().into());
        user_files::with_responses(command.cloned().chain(arguments.iter().map(|word| word.to_string_lossy().into())))
    }

    pub fn is_users(&self, path: &Path) -> bool {
        let Answers { include_folders, system, .. } = self.compiler.answers();
        !(path.starts_with(&self.folder.path) || include_folders.iter().any(|own| own == path) || system.has(path))
    }

    /// As [`Self::run`], for a command that makes the file `name`, whose contents it returns. It notes the user's files
    /// that the command reads, headers apart. With the source's `preprocessed` text as the key, the output is cached for
    /// as long as those stay the same.
    pub fn make(&self, name: &str, mut arguments: Vec<OsString>, preprocessed: Option<&str>) -> Result<Vec<u8>> {
        let (words, rule, output) = (self.words(&arguments), self.path("assembler.d"), self.path(name));
        arguments.extend(["-o".into(), output.clone().into()]);
        let cache_key = preprocessed.filter(|text| !dependencies::assembles_other_files(text));
        if cache_key.is_none() && !self.compiler.is_clang() && !cfg!(target_vendor = "apple") {
            arguments.extend(["-Xassembler".into(), "--MD".into(), "-Xassembler".into(), rule.clone().into()]);
        }
        let make = || {
            let linked = dependencies::linked_files(&self.run(&arguments)?);
            let mut assembled =
                dependencies::prerequisites(&String::from_utf8_lossy(&fs::read(&rule).unwrap_or_default()));
            assembled.retain(|path| path.is_file());
            let rivals = user_files::rival_libraries(&linked, &words);
            let files = user_files::named_by(&words).chain(linked).chain(assembled).chain(rivals);
            let no_code = |_| FaultKind::Build.because("the compiler made no code: leave its modes out of `options`");
            Ok((fs::read(output).map_err(no_code)?, Vec::from_iter(files.filter(|path| self.is_users(path)))))
        };
        let (made, files) = match cache_key {
            None => make()?,
            Some(text) => {
                let (command, folders) = (&self.compiler.command, env::var_os("LIBRARY_PATH"));
                let words = Vec::from_iter(arguments.iter().map(|word| self.without_folder(&word.to_string_lossy())));
                let settings = format!("{command:?} {words:?} {folders:?}");
                cache::build(&[&self.compiler.answers().predefined, &settings, &self.without_folder(text)], make)?
            }
        };
        files_read::note(files);
        Ok(made)
    }

    /// Makes a shared library of these inputs and flags, and loads it. `preprocessed` is as for [`Self::make`].
    pub fn link(&self, mut arguments: Vec<OsString>, preprocessed: Option<&str>) -> Result<Library> {
        let name = format!("kernel{}", env::consts::DLL_SUFFIX);
        // `-t` lists the files that the linker reads and, given twice, the members of a thin archive.
        arguments.extend(["-lm".into(), "-shared".into(), "-Wl,-t,-t".into()]);
        // An undefined function would otherwise crash the worker at its first call. Other systems refuse it by default.
        arguments.extend(cfg!(target_os = "linux").then(|| "-Wl,--no-undefined".into()));
        self.load(self.add(&name, self.make(&name, arguments, preprocessed)?))
    }

    /// Loads a library that is in this workspace.
    pub fn load(&self, path: PathBuf) -> Result<Library> {
        self.folder.flush(|file| file == path).map_err(unwritable)?;
        loaded::watch(&self.compiler.answers().system, path.clone());
        // A library linked with `-ffast-math` turns on flushing to zero as it loads.
        let _mode = FloatMode::keep();
        // SAFETY: loading runs the kernel's own code, which is what a worker process is for.
        let loaded = unsafe { libloading::Library::new(&path) };
        let refused =
            |error| FaultKind::Build.because(self.without_folder(&format!("cannot load the kernel: {error}")));
        Ok(Library { loaded: ManuallyDrop::new(loaded.map_err(refused)?), path })
    }

    /// Removes the workspace's random path from a message or a cache key.
    pub fn without_folder(&self, message: &str) -> String {
        message.replace(&*self.path("").to_string_lossy(), "")
    }
}

/// Stands for preprocessed text. `None` if what it compiles to must not be cached.
pub fn cache_key(text: &str) -> Option<String> {
    (!dependencies::assembles_other_files(text)).then(|| format!("{:?}", Sha256::digest(text).as_slice()))
}

fn unwritable(error: std::io::Error) -> Fault {
    FaultKind::Build.because(format!("cannot write under {}: {error}", env::temp_dir().display()))
}

/// A loaded kernel. It is never unloaded, since it may leave threads running, as OpenMP does.
pub struct Library {
    loaded: ManuallyDrop<libloading::Library>,
    /// The file lasts as long as its workspace.
    path: PathBuf,
}

impl Library {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        fs::read(&self.path)
            .map_err(|error| FaultKind::Build.because(format!("cannot read the compiled kernel: {error}")))
    }

    /// Whether the library's file contains this string.
    pub fn contains(&self, text: &str) -> Result<bool> {
        Ok(self.bytes()?.windows(text.len()).any(|bytes| bytes == text.as_bytes()))
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function of this name.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let symbol = unsafe { self.loaded.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|error| FaultKind::Build.because(error.to_string()))
    }
}
