//! Makes the paths in a kernel's `options` relative to its spec, as every other path in a spec is.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use super::Location;

/// The flags whose value is a path, attached or as the next word.
const PATH_FLAGS: [&str; 9] = ["-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I", "-L", "-T", "@"];
/// The flags whose next word is no path, whatever files there are.
const NAME_FLAGS: [&str; 6] = ["-D", "-U", "-l", "-x", "-u", "-arch"];

/// A path that names nothing beside the spec is left as it is: the compiler has its own places to look. Also returns
/// the places beside the spec at which a new file would change the options, and so void a certificate.
pub(super) fn resolved(options: Vec<String>, location: &Location) -> (Vec<String>, Vec<PathBuf>) {
    let absent = RefCell::new(Vec::new());
    let beside = |path: &str| {
        let found = location.resolve(path);
        let is_relative = !path.is_empty() && location.path.is_some() && Path::new(path).is_relative();
        if is_relative && found.exists() {
            return found.display().to_string();
        }
        absent.borrow_mut().extend(is_relative.then_some(found));
        path.to_owned()
    };
    // Among a linker's words and the values of other flags, only these look like paths.
    let piece = |piece: &str| match piece.split_once('=') {
        Some((flag, value)) if value.contains(['/', '.']) => format!("{flag}={}", beside(value)),
        None if piece.contains(['/', '.']) => beside(piece),
        _ => piece.to_owned(),
    };
    let resolve = |(option, previous): (&String, &str)| {
        let attached = PATH_FLAGS.into_iter().find_map(|flag| Some((flag, option.strip_prefix(flag)?)));
        match attached {
            _ if NAME_FLAGS.contains(&previous) => option.clone(),
            Some((flag, path)) if !path.starts_with('=') => {
                let spaces = &path[..path.len() - path.trim_start().len()];
                format!("{flag}{spaces}{}", beside(path.trim_start()))
            }
            _ if !option.starts_with('-') => beside(option),
            _ if option.starts_with("-Wl,") => Vec::from_iter(option.split(',').map(piece)).join(","),
            _ if option.starts_with("-D") || option.starts_with("--define-macro") => option.clone(),
            _ => piece(option),
        }
    };
    let previous = [""].into_iter().chain(options.iter().map(String::as_str));
    (options.iter().zip(previous).map(resolve).collect(), absent.take())
}
