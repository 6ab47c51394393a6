//! Guesses from a parameter's name what its type does not say: which tensors are written, and what is no dim.

use std::collections::HashMap;

use crate::language::{Parameter, ParameterType};

const OUTPUT_WORDS: [&str; 11] =
    ["out", "outs", "output", "outputs", "dst", "dest", "result", "results", "res", "odata", "y"];
const INPUT_WORDS: [&str; 11] =
    ["in", "inp", "input", "inputs", "src", "source", "idata", "x", "weight", "bias", "data"];

/// The parts of `d_inputData` are `d`, `input` and `data`.
pub fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        words.extend((letter == '_' || letter.is_uppercase() && before.is_lowercase()).then(String::new));
        words.last_mut().into_iter().filter(|_| letter != '_').for_each(|word| word.extend(letter.to_lowercase()));
    }
    words
}

fn has(parameter: &Parameter, known: &[&str]) -> bool {
    words(&parameter.name).iter().any(|word| known.contains(&word.as_str()))
}

/// What to pass for a parameter that no spec has a name for.
pub fn fixed_value(parameter: &Parameter) -> Option<&'static str> {
    let is_block_size = ["blocksize", "threads", "numthreads", "threadsperblock", "blockdim"]
        .contains(&&*words(&parameter.name).concat());
    match parameter.takes {
        ParameterType::Scalar { dtype, lanes: 1 } if is_block_size && !dtype.is_float() => Some("128"),
        ParameterType::Text => Some("'TEXT'"),
        ParameterType::Opaque { size: 0 | 1 } => Some("None"),
        _ => parameter.optional.then_some("None"),
    }
}

/// Makes each tensor a buffer, which is writable only if it is probably an output. Code often leaves out `const`.
/// A tensor takes the role of the pointer that has its name in `inner_pointers`.
pub fn find_outputs(parameters: &mut [Parameter], inner_pointers: &HashMap<String, bool>, returns_outputs: bool) {
    let (mut undecided, mut has_outputs) = (Vec::new(), returns_outputs);
    for parameter in parameters {
        if parameter.takes == ParameterType::Tensor {
            let inner = inner_pointers.get(&parameter.name).copied();
            let inner = inner.filter(|writable| !writable || !has(parameter, &INPUT_WORDS));
            parameter.takes = ParameterType::Buffer { element: None, writable: inner.unwrap_or(true) };
            has_outputs |= inner == Some(true);
            if inner.is_some() {
                continue;
            }
        }
        undecided.push(parameter);
    }
    guess_outputs(&mut undecided, has_outputs);
}

fn guess_outputs(parameters: &mut [&mut Parameter], has_outputs: bool) {
    let is_writable = |parameter: &Parameter| matches!(parameter.takes, ParameterType::Buffer { writable: true, .. });
    let writable = Vec::from_iter((0..parameters.len()).filter(|&at| is_writable(parameters[at])));
    let uses_const =
        parameters.iter().any(|parameter| matches!(parameter.takes, ParameterType::Buffer { writable: false, .. }));
    let named = Vec::from_iter(writable.iter().copied().filter(|&at| has(parameters[at], &OUTPUT_WORDS)));
    let unnamed =
        Vec::from_iter(writable.iter().copied().filter(|at| named.contains(at) || !has(parameters[*at], &INPUT_WORDS)));
    let outputs = match () {
        () if uses_const && !unnamed.is_empty() => unnamed,
        () if uses_const => writable.clone(),
        () if has_outputs || !named.is_empty() => named,
        () => Vec::from_iter(unnamed.last().or(writable.last()).copied()),
    };
    for at in writable {
        if let ParameterType::Buffer { writable, .. } = &mut parameters[at].takes {
            *writable = outputs.contains(&at);
        }
    }
}
