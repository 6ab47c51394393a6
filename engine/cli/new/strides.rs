//! Recognises the parameters that are a tensor's stride or offset, and so are no dims.

use kernspec_oracles::dtype::Dtype;

use super::roles::words;
use crate::language::{Parameter, ParameterType};

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    RowStride,
    /// As BLAS's `incx`.
    ElementStride,
    Offset,
}

/// How the words for each measure start. The rest of such a word may name the tensor, as in `lda` and `offset0`.
const STEMS: [(&str, Measure); 8] = [
    ("strides", Measure::RowStride),
    ("stride", Measure::RowStride),
    ("pitch", Measure::RowStride),
    ("ld", Measure::RowStride),
    ("nb", Measure::RowStride),
    ("inc", Measure::ElementStride),
    ("offset", Measure::Offset),
    ("off", Measure::Offset),
];

/// The measure, the word for it, and the other words of the name, which may name a tensor.
fn read(parameter: &Parameter) -> Option<(Measure, &'static str, Vec<String>)> {
    let is_integer = matches!(parameter.takes, ParameterType::Scalar { dtype, lanes: 1 } if !dtype.is_float() && dtype != Dtype::Bool);
    let mut words = words(&parameter.name);
    let (at, stem, measure) = words.iter().enumerate().filter(|_| is_integer).find_map(|(at, word)| {
        let fits = |(stem, _): &(&str, Measure)| match word.strip_prefix(stem) {
            // ggml's `nb01` is a stride in bytes, but a plain `nb` counts blocks.
            Some(rest) if *stem == "nb" => rest.parse::<u8>().is_ok(),
            Some(rest) => rest.len() <= 1 || rest.parse::<u8>().is_ok() || ["src", "dst"].contains(&rest),
            None => false,
        };
        STEMS.into_iter().find(fits).map(|(stem, measure)| (at, stem, measure))
    })?;
    words[at].drain(..stem.len());
    words.retain(|word| !word.is_empty());
    // A convolution's `stride_h` and `stride_w` are params of the operation.
    let is_window = stem == "stride" && words.iter().all(|word| ["h", "w", "height", "width"].contains(&word.as_str()));
    (!is_window || words.is_empty()).then_some((measure, stem, words))
}

pub fn is_layout(parameter: &Parameter) -> bool {
    read(parameter).is_some()
}

/// For each parameter, its formula if it is a stride or an offset. `dtype` is that of a tensor whose type does not say.
pub fn of(parameters: &[Parameter], dtype: Dtype) -> Vec<Option<String>> {
    named(parameters, dtype, |at| Some(parameters[at].name.clone()))
}

/// As [`of`], where the tensor of the parameter at a position has another name in the spec.
pub fn named(parameters: &[Parameter], dtype: Dtype, name_at: impl Fn(usize) -> Option<String>) -> Vec<Option<String>> {
    let formula = |(position, parameter): (usize, &Parameter)| {
        let (measure, stem, words) = read(parameter)?;
        let owner = owner(parameters, position, stem, &words)?;
        let ParameterType::Buffer { element, .. } = parameters[owner].takes else { return None };
        let is_in_bytes = stem == "nb" || words.iter().any(|word| word.starts_with("byte"));
        let size = element.unwrap_or(dtype).size();
        let unit = if is_in_bytes && size > 1 { format!(" * {size}") } else { String::new() };
        let tensor = name_at(owner)?;
        Some(match measure {
            Measure::RowStride => format!("stride({tensor}, 0){unit}"),
            Measure::ElementStride => format!("stride({tensor}, -1){unit}"),
            Measure::Offset => format!("offset({tensor}){unit}"),
        })
    };
    parameters.iter().enumerate().map(formula).collect()
}

/// The position of the tensor that `words` name, or else of the nearest one before `position`, or of the first.
fn owner(parameters: &[Parameter], position: usize, stem: &str, words: &[String]) -> Option<usize> {
    let is_tensor = |at: &usize| matches!(parameters[*at].takes, ParameterType::Buffer { .. });
    let tensors = Vec::from_iter((0..parameters.len()).filter(is_tensor));
    let name = |at: usize| self::words(&parameters[at].name);
    let by = |fits: &dyn Fn(&str, &str) -> bool| {
        tensors.iter().copied().find(|&at| name(at).iter().any(|own| words.iter().any(|word| fits(own, word))))
    };
    // In ggml, `nb1` is a stride of the output, and `nb01` and `src01` are of the first input.
    let is_output = |at: &usize| matches!(parameters[*at].takes, ParameterType::Buffer { writable: true, .. });
    let of_ggml = || match words.first().filter(|_| stem == "nb")?.as_bytes() {
        [_] => tensors.iter().copied().rfind(is_output),
        [input, _] => tensors.iter().copied().filter(|at| !is_output(at)).nth(usize::from(input.checked_sub(b'0')?)),
        _ => None,
    };
    let before = || tensors.iter().copied().rfind(|&at| at < position);
    let adjacent = || before().filter(|at| at + 1 == position && tensors.last() != Some(at));
    let by_initial =
        || tensors.iter().copied().find(|&at| words.last().is_some_and(|word| word == "d") && name(at) == ["dst"]);
    by_initial()
        .or_else(|| by(&|own, word| own == word))
        .or_else(of_ggml)
        .or_else(adjacent)
        .or_else(|| by(&|own, word| word.starts_with(own) || own.starts_with(word) || own.ends_with(word)))
        .or_else(|| before().filter(|at| at + 1 == position))
        .or(tensors.first().copied())
}
