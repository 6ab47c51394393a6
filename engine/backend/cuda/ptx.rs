//! Reads the PTX that NVRTC emits: its kernels, and what each can call.

use std::collections::{HashMap, HashSet};

use cpp_demangle::{DemangleOptions, Symbol};

/// The directives that begin a function, or a variable that may hold function pointers.
const DEFINITIONS: [&str; 4] = [".entry", ".func", ".global", ".const"];

/// Each kernel as C++ names it, such as `ops::add<float, 4>`.
pub fn kernels(ptx: &str) -> Vec<String> {
    code_lines(ptx).filter(|line| line.contains(".entry ")).filter_map(defined_symbol).map(source_name).collect()
}

/// The compute capability that the PTX is for, such as 90 for `sm_90a`.
pub fn capability(ptx: &str) -> Option<i32> {
    let target = code_lines(ptx).find_map(|line| line.strip_prefix(".target sm_"))?;
    target.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn source_name(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    // Without the prefix, an `extern "C"` kernel called `f` would be read as the mangled type `float`.
    let mangled = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = mangled.and_then(|mangled| mangled.demangle_with_options(&options).ok()).unwrap_or(symbol.to_owned());
    // These scopes cannot be written in C++, and need not be. NVRTC puts a `static` kernel in the second.
    let is_written = |scope: &&str| *scope != "(anonymous namespace)" && !scope.starts_with("_INTERNAL_");
    Vec::from_iter(name.split("::").filter(is_written)).join("::")
}

/// The symbols and other words in the definition of `symbol`, and in each definition that those lead to.
pub fn words_reached_from<'a>(ptx: &'a str, symbol: &'a str) -> HashSet<&'a str> {
    let (mut words_of, mut current) = (HashMap::<&str, Vec<&str>>::new(), "");
    for line in code_lines(ptx) {
        current = defined_symbol(line).unwrap_or(current);
        words_of.entry(current).or_default().extend(words(line));
    }
    let (mut reached, mut pending) = (HashSet::new(), vec![symbol]);
    while let Some(word) = pending.pop() {
        if reached.insert(word) {
            pending.extend(words_of.get(word).into_iter().flatten());
        }
    }
    reached
}

fn code_lines(ptx: &str) -> impl Iterator<Item = &str> {
    ptx.lines().filter_map(|line| line.split("//").next())
}

/// Without directives and numbers.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let all = text.split(|character: char| !character.is_alphanumeric() && !"_$%.".contains(character));
    all.filter(|word| word.starts_with(|first: char| first != '.' && !first.is_ascii_digit()))
}

/// Reads `.visible .entry k(`, or `.func (.param .b32 result) f(`. Only lines at file scope start with a dot.
fn defined_symbol(line: &str) -> Option<&str> {
    let rest = DEFINITIONS.iter().find_map(|directive| line.split_once(directive))?.1.trim_start();
    let past_result = rest.strip_prefix('(').and_then(|rest| Some(rest.split_once(')')?.1));
    words(past_result.unwrap_or(rest)).next().filter(|_| line.starts_with('.'))
}
