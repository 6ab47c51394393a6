//! Takes a source's header folders, macros and language flags from a project's `compile_commands.json`.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::file::read_text_within;
use crate::language::Language;

const MAX_BYTES: u64 = 256 << 20;
const FOLDER_FLAGS: [&str; 6] = ["--include-path", "--system-include", "-isystem", "-iquote", "-idirafter", "-I"];
/// The flags with a value that change what the code means, each with its usual spelling. Others shape the build's own
/// output, or its warnings.
const VALUE_FLAGS: [(&str, &str); 20] = [
    ("--define-macro", "-D"),
    ("-D", "-D"),
    ("--undefine-macro", "-U"),
    ("-U", "-U"),
    ("--std", "-std="),
    ("-std", "-std="),
    ("--generate-code", "-gencode="),
    ("-gencode", "-gencode="),
    ("--gpu-architecture", "-arch="),
    ("-arch", "-arch="),
    ("--fmad", "-fmad="),
    ("-fmad", "-fmad="),
    ("--ftz", "-ftz="),
    ("-ftz", "-ftz="),
    ("--prec-div", "-prec-div="),
    ("-prec-div", "-prec-div="),
    ("--prec-sqrt", "-prec-sqrt="),
    ("-prec-sqrt", "-prec-sqrt="),
    ("--default-stream", "-default-stream="),
    ("-default-stream", "-default-stream="),
];
/// Their values are flags of other tools, and may look like the compiler's own.
const FORWARDING_FLAGS: [&str; 8] =
    ["-Xcompiler", "--compiler-options", "-Xptxas", "-Xlinker", "-Xcudafe", "-Xfatbin", "-Xclang", "-Xassembler"];

/// The flags of GCC and Clang that instrument a build, or shape its files and messages.
const BUILD_FLAGS: &str = "-fsanitize -fno-sanitize -flto -fprofile -ftest-coverage -fdiagnostics -fcolor -fvisibility -fpic -fPIC \
    -fpie -fPIE -fno-pi -fno-PI -fdebug -ffile-prefix -fmacro-prefix -fmodule -fdeps -fpch -fplugin -fuse-ld -ftime -mllvm";

/// Whether a flag of GCC or Clang decides the instructions or what the code means.
fn changes_host_code(flag: &str) -> bool {
    ["-m", "-f", "-O", "-std=", "-pthread"].iter().any(|start| flag.starts_with(start))
        && !BUILD_FLAGS.split(' ').any(|start| flag.starts_with(start))
}

#[derive(Deserialize)]
struct Command {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct ProjectFlags {
    pub include: Vec<PathBuf>,
    pub options: Vec<String>,
    /// The database, and the response files that the command names.
    pub files: Vec<PathBuf>,
}

/// A header has no command of its own, so it takes that of the nearest file with an extension of the `language`.
/// The error is a problem and its fix.
pub fn flags_of(database: &Path, source: &Path, language: Language) -> Result<ProjectFlags, (String, &'static str)> {
    const MAKE: &str = "have the build write it, as `cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON` does";
    let unreadable =
        |path: &Path, error: &dyn std::fmt::Display| (format!("cannot read {}: {error}", path.display()), MAKE);
    let text = read_text_within(database, MAX_BYTES).map_err(|error| unreadable(database, &error))?;
    let commands: Vec<Command> = serde_json::from_str(&text).map_err(|error| unreadable(database, &error))?;
    let canonical = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let folder_of =
        |command: &Command| canonical(Path::new(".").join(database).with_file_name("").join(&command.directory));
    let source = canonical(source.into());
    let has_extension =
        |path: &Path, known: &[&str]| path.extension().is_some_and(|own| known.iter().any(|it| own == *it));
    let is_header = has_extension(&source, &["h", "hpp", "cuh"]);
    let closeness = |command: &Command| {
        let file = canonical(folder_of(command).join(&command.file));
        let shared = file.components().zip(source.components()).take_while(|(one, other)| one == other).count();
        (file == source || is_header && has_extension(&file, language.extensions)).then_some(shared)
    };
    let nearest =
        commands.iter().rev().filter_map(|command| Some((closeness(command)?, command))).max_by_key(|it| it.0);
    let (_, command) = nearest.ok_or_else(|| {
        let problem = format!("{} has no command for {}", database.display(), source.display());
        (problem, "configure the build so that it compiles this file, or give `include` and `options` instead")
    })?;

    let (folder, mut flags) = (folder_of(command), ProjectFlags { files: vec![database.into()], ..Default::default() });
    let split = |text: &str| shlex::split(text).ok_or_else(|| unreadable(database, &"a command has an unclosed quote"));
    let mut words =
        command.arguments.clone().map_or_else(|| split(command.command.as_deref().unwrap_or_default()), Ok)?;
    words.reverse();
    while let Some(word) = words.pop() {
        let mut value_of = |flag: &str| match word.strip_prefix(flag)? {
            "" => words.pop(),
            attached => Some(attached.trim_start_matches('=').to_owned()),
        };
        // `-stdlib` is not `-std`.
        let is_named = |(flag, _): &&(&str, &str)| flag.len() == 2 || word.split('=').next() == Some(flag);
        if let Some(name) = ["@", "--options-file", "-optf"].into_iter().find_map(&mut value_of) {
            let path = folder.join(name);
            if !flags.files.contains(&path) {
                let text = read_text_within(&path, MAX_BYTES).map_err(|error| unreadable(&path, &error))?;
                words.extend(split(&text)?.into_iter().rev());
                flags.files.push(path);
            }
        } else if let Some(name) = FOLDER_FLAGS.into_iter().find_map(&mut value_of) {
            flags.include.push(folder.join(name));
        } else if let Some(name) = ["--pre-include", "-include"].into_iter().find_map(&mut value_of) {
            let beside = Some(folder.join(&name)).filter(|path| path.is_file());
            flags.options.extend(["-include".into(), beside.map_or(name, |path| path.display().to_string())]);
        } else if language.is_host_code && changes_host_code(&word) {
            flags.options.push(word);
        } else if let Some(option) =
            VALUE_FLAGS.iter().filter(is_named).find_map(|(flag, usual)| Some(format!("{usual}{}", value_of(flag)?)))
        {
            // Apple's Clang has an `-arch` too, which names the machine.
            let is_kept = !language.is_host_code || !option.starts_with("-arch");
            flags.options.extend(is_kept.then(|| option.replace("-std=gnu++", "-std=c++")));
        } else if FORWARDING_FLAGS.into_iter().find_map(&mut value_of).is_none() && word.ends_with("-use_fast_math") {
            flags.options.push(word);
        }
    }
    // A build lists folders that it has yet to generate.
    flags.include.retain(|folder| folder.is_dir());
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_command_gives_its_folders_macros_and_language_flags_and_nothing_of_its_output() {
        let project = tempfile::tempdir().unwrap();
        let root = project.path().canonicalize().unwrap();
        ["build", "src", "my include"].iter().for_each(|name| fs::create_dir(root.join(name)).unwrap());
        ["src/k.cu", "src/k.cuh", "src/other.cu"].iter().for_each(|name| fs::write(root.join(name), "").unwrap());
        fs::write(root.join("build/k.rsp"), "-I\"../my include\" -isystem ../absent").unwrap();
        let command = r#"nvcc -forward-unknown-to-host-compiler -DNAME=\"a\" --options-file k.rsp -O3 -std=gnu++20
            "--generate-code=arch=compute_89,code=[sm_89]" -Xcompiler -DHOST -stdlib=c -use_fast_math -x cu -c k.cu -o k.o"#;
        let database = root.join("build/compile_commands.json");
        let entries = serde_json::json!([
            { "directory": ".", "file": "../main.cu", "arguments": ["nvcc", "-DOTHER"] },
            { "directory": root.join("build"), "file": "../src/k.cu", "command": command },
        ]);
        fs::write(&database, entries.to_string()).unwrap();

        let expected = ProjectFlags {
            include: vec![root.join("build/../my include")],
            options: ["-DNAME=\"a\"", "-std=c++20", "-gencode=arch=compute_89,code=[sm_89]", "-use_fast_math"]
                .map(String::from)
                .into(),
            files: vec![database.clone(), root.join("build/k.rsp")],
        };
        let flags = |name: &str| flags_of(&database, &root.join(name), Language::of(Path::new(name)).unwrap());
        assert_eq!(flags("src/k.cu").unwrap(), expected);
        assert_eq!(flags("src/k.cuh").unwrap(), expected);
        assert!(flags("src/other.cu").unwrap_err().0.contains("has no command for"));
    }
}
