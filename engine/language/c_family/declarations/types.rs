//! Guesses the name and the type of a parameter from its tokens, and from the type aliases before it.

use std::collections::HashMap;
use std::ffi::c_long;

use kernspec_oracles::dtype::Dtype;

use crate::language::c_family::syntax::ATTRIBUTES;
use crate::language::lexer::{Token, outermost, past_group, split_at_commas};
use crate::language::{self, Language, Parameter, ParameterType};

/// Qualifiers that do not affect the dtype, with their leading and trailing underscores removed.
const QUALIFIERS: [&str; 15] = [
    "volatile",
    "restrict",
    "register",
    "struct",
    "union",
    "typename",
    "typedef",
    "extension",
    "std",
    "metal",
    "global",
    "device",
    "private",
    "grid_constant",
    "RESTRICT",
];
const ARITHMETIC_WORDS: [&str; 8] = ["signed", "unsigned", "char", "short", "int", "long", "float", "double"];

#[derive(Clone, Copy, Default)]
struct Type {
    /// The dtype and the lane count, for a numeric scalar or vector.
    number: Option<(Dtype, usize)>,
    pointers: usize,
    constant: bool,
    local: bool,
}

/// The aliases seen so far in one source.
pub struct Types<'a> {
    language: Language,
    aliases: HashMap<&'a str, Type>,
}

impl<'a> Types<'a> {
    pub fn new(language: Language) -> Self {
        Types { language, aliases: HashMap::new() }
    }

    /// Records the alias, if the statement is a `typedef` or a `using`.
    pub fn learn(&mut self, statement: &[Token<'a>]) {
        match statement {
            [using, name, equals, target @ ..] if using.text == "using" && equals.text == "=" => {
                self.alias(name.text, target);
            }
            _ if statement.iter().take(2).any(|token| token.text == "typedef") => {
                let (name, target) = self.read(split_at_commas(statement)[0]);
                self.aliases.insert(name, target);
            }
            _ => {}
        }
    }

    fn alias(&mut self, name: &'a str, target: &[Token<'a>]) {
        self.aliases.insert(name, self.read(target).1);
    }

    /// A value whose type is not known to be a number is opaque, with a size of 0.
    pub fn parameter(&self, declaration: &[Token<'a>]) -> Parameter {
        let (name, Type { number, pointers, constant, local }) = self.read(declaration);
        let has = |text| declaration.iter().any(|token| token.text == text);
        let takes = match (pointers + usize::from(has("&") && has("device")), number) {
            _ if local => ParameterType::Local,
            _ if has("Tensor") => ParameterType::Tensor,
            _ if has("IntArrayRef") => ParameterType::List { dtype: Dtype::I64 },
            _ if has("string") || has("string_view") => ParameterType::Text,
            (0, Some((dtype, lanes))) => ParameterType::Scalar { dtype, lanes },
            (1, _) => ParameterType::Buffer { element: number.map(|number| number.0), writable: !constant },
            _ => ParameterType::Opaque { size: 0 },
        };
        Parameter { name: name.to_owned(), takes, optional: has("optional") || has("cudaStream_t") }
    }

    fn read(&self, declaration: &[Token<'a>]) -> (&'a str, Type) {
        let has_address_spaces = [language::OPENCL, language::METAL].contains(&self.language);
        let (mut found, mut words, mut is_array) = (Type::default(), Vec::new(), false);
        for index in outermost(declaration) {
            let token = declaration[index];
            let next = declaration.get(index + 1).map_or("", |next| next.text);
            // The last word is the parameter's name, even in `const float* global`.
            let is_name = !words.is_empty() && matches!(next, "" | "[") && !token.text.contains("restrict");
            match token.text.trim_matches('_') {
                "=" => break,
                "*" => found.pointers += 1,
                "[" if next != "[" => is_array = true,
                "(" if next == "*" => {
                    is_array = true;
                    let inside = &declaration[index..past_group(declaration, index)];
                    words.extend(inside.iter().rfind(|token| token.is_word()).map(|token| token.text));
                }
                "{" if words.is_empty() => words.push("{}"),
                "const" => found.constant |= found.pointers == 0,
                "constant" if has_address_spaces && !is_name => found.constant = true,
                "local" | "threadgroup" if has_address_spaces && !is_name => found.local = true,
                word if QUALIFIERS.contains(&word) && !is_name => {}
                _ if token.is_word() && !ATTRIBUTES.contains(&token.text) => words.push(token.text),
                _ => {}
            }
        }
        let is_named = words.len() > 1 && words.last().is_some_and(|last| !ARITHMETIC_WORDS.contains(last));
        let name = words.pop_if(|_| is_named).unwrap_or("");
        let alias = words.iter().find_map(|word| self.aliases.get(word)).copied().unwrap_or_default();
        // A known name such as `half` takes priority over its definition, which may be a struct or raw bits.
        let number = self.number(&words).or(alias.number);
        // A SIMD type such as `__m256i` may hold any dtype.
        found.number = number.filter(|_| declaration.iter().all(|token| token.text.trim_matches('_') != "vector_size"));
        found.pointers += alias.pointers + usize::from(is_array);
        found.constant |= alias.constant;
        found.local |= alias.local;
        (name, found)
    }

    fn number(&self, words: &[&str]) -> Option<(Dtype, usize)> {
        let count = |word| words.iter().filter(|&&other| other == word).count();
        let signed = |signed, unsigned| Some((if count("unsigned") > 0 { unsigned } else { signed }, 1));
        let is_host = self.language.is_host_code || self.language == language::CUDA;
        match words {
            _ if count("_Complex") + count("__int128") > 0 || count("long") * count("double") > 0 => None,
            ["enum", ..] => Some((Dtype::I32, 1)),
            // Plain `char` in C stands for bytes of any kind.
            ["char"] if is_host => None,
            _ if count("char") > 0 => signed(Dtype::I8, Dtype::U8),
            _ if count("short") > 0 => signed(Dtype::I16, Dtype::U16),
            _ if count("long") == 1 && is_host && size_of::<c_long>() == 4 => signed(Dtype::I32, Dtype::U32),
            _ if count("long") > 0 => signed(Dtype::I64, Dtype::U64),
            _ if count("int") + count("signed") + count("unsigned") > 0 => signed(Dtype::I32, Dtype::U32),
            // In C, any other name is the user's own, and means what its definition says.
            [word] if self.language.is_host_code && self.aliases.contains_key(word) => None,
            _ => words.iter().find_map(|word| scalar(word).map(|dtype| (dtype, 1)).or_else(|| vector(word))),
        }
    }
}

fn scalar(word: &str) -> Option<Dtype> {
    Some(match word.trim_start_matches('_') {
        "double" => Dtype::F64,
        "float" => Dtype::F32,
        "half" | "Float16" | "fp16" => Dtype::F16,
        "bf16" | "bfloat" | "nv_bfloat16" => Dtype::Bf16,
        "nv_fp8_e4m3" => Dtype::F8e4m3,
        "nv_fp8_e5m2" => Dtype::F8e5m2,
        "long" | "longlong" | "int64_t" | "ptrdiff_t" | "ssize_t" | "intptr_t" => Dtype::I64,
        "int" | "int32_t" => Dtype::I32,
        "short" | "int16_t" => Dtype::I16,
        "char" | "int8_t" => Dtype::I8,
        "ulong" | "ulonglong" | "uint64_t" | "size_t" | "uintptr_t" => Dtype::U64,
        "uint" | "uint32_t" => Dtype::U32,
        "ushort" | "uint16_t" => Dtype::U16,
        "uchar" | "uint8_t" => Dtype::U8,
        "bool" | "Bool" => Dtype::Bool,
        _ => return None,
    })
}

fn vector(word: &str) -> Option<(Dtype, usize)> {
    let word = word.trim_start_matches("packed_");
    [1, 2, 3, 4, 8, 16].into_iter().find_map(|lanes| Some((scalar(word.strip_suffix(&lanes.to_string())?)?, lanes)))
}
