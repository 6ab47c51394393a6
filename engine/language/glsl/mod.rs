//! GLSL for Vulkan: its row of the table, and how a source with its defines becomes SPIR-V.

mod compiler;

use std::path::Path;

use kernspec_oracles::dtype::Dtype;

pub use self::compiler::Compiler;
use super::c_family::search;
use super::lexer::{Dialect, tokens};
use super::shader::{macros, shown, source_of_draft};
use super::spirv::{self, Binary};
use super::{Definition, IndexNames, Language, Result, Source, wgsl};

pub const GLSL: Language = Language(&Definition {
    extensions: &["comp", "glsl"],
    required_keys: &["groups"],
    optional_keys: &["entry", "bind", "defines", "options", "include", "passes", "subgroup_size", "subgroup_layout"],
    scalars_bind_to_tensors: true,
    // WGSL's bounds on errors are Vulkan's.
    arithmetic: Some(wgsl::ARITHMETIC),
    index_names: IndexNames {
        group: &["gl_WorkGroupID"],
        global: &["gl_GlobalInvocationID"],
        second_axis: &["gl_GlobalInvocationID.y", "gl_LocalInvocationID.y"],
    },
    entry_points: |path, text| compile(&Compiler::find()?, &source_of_draft(GLSL, path, text))?.signatures(),
    header_places: |source| search::of_driver(source, type_name),
    ..Definition::new("glsl", "GLSL")
});

/// Each define sets the specialisation constant of its name, or else is a macro.
pub fn compile(compiler: &Compiler, source: &Source) -> Result<Binary> {
    let texts = macros::texts(source);
    let without = |constants: &[&String]| {
        let defines = source.defines.iter().filter(|(name, _)| !constants.contains(&name));
        let value = |name, define| macros::value(name, define, &texts, |dtype| type_name(dtype).into());
        compiler
            .run(source, &Vec::from_iter(defines.filter_map(|(name, it)| Some(format!("{name}={}", value(name, it)?)))))
    };
    // A macro would replace the constant's name in its own declaration. But an `#if` may skip that declaration, so only
    // the compiler can tell which of these are constants.
    let names = source.defines.iter().map(|(name, _)| name);
    let candidates = Vec::from_iter(names.filter(|name| texts.iter().any(|text| declares_constant(text, name))));
    let binary = match without(&candidates) {
        Ok(binary) => {
            let declared = spirv::constant_names(&binary.module()?);
            let constants = Vec::from_iter(candidates.iter().copied().filter(|name| declared.contains(name)));
            if constants == candidates { binary } else { without(&constants)? }
        }
        Err(error) if candidates.is_empty() => return Err(error),
        Err(error) => without(&[]).map_err(|_| error)?,
    };
    binary.specialised(&source.defines)
}

/// The name to show for a file that a module's debug information names.
pub fn shown_file(source: &Source, recorded: &str) -> String {
    // glslang 11 sets every byte of a word that follows one which is not ASCII.
    let garbled = |name: &String| {
        let word = |word: &[u8]| {
            Vec::from_iter((0..word.len()).map(|at| if word[..at].is_ascii() { word[at] } else { u8::MAX }))
        };
        String::from_utf8_lossy(&Vec::from_iter(name.as_bytes().chunks(4).flat_map(word))) == recorded
    };
    let mut known = vec![source.path.clone()];
    if recorded.contains(char::REPLACEMENT_CHARACTER) {
        known.extend((source.language.header_places)(source).iter().map(|place| place.display().to_string()));
    }
    let name = known.into_iter().find(garbled).unwrap_or(recorded.into());
    if name != source.path && Path::new(&name).is_absolute() { shown(name.as_ref()) } else { name }
}

fn declares_constant(text: &str, name: &str) -> bool {
    let tokens = tokens(text, Dialect::CWithDirectives);
    let mut declarations = tokens.split(|token| token.text == "constant_id").skip(1);
    declarations.any(|rest| {
        let mut pairs = rest.windows(2).take_while(|pair| pair[0].text != ";");
        pairs.any(|pair| pair[0].text == name && pair[1].text == "=")
    })
}

fn type_name(dtype: Dtype) -> &'static str {
    match dtype {
        Dtype::F64 => "double",
        Dtype::F32 => "float",
        Dtype::C64 => "vec2",
        Dtype::C128 => "dvec2",
        Dtype::F16 => "float16_t",
        Dtype::I64 => "int64_t",
        Dtype::I32 => "int",
        Dtype::I16 => "int16_t",
        Dtype::I8 => "int8_t",
        Dtype::U64 => "uint64_t",
        Dtype::U32 => "uint",
        Dtype::U16 | Dtype::Bf16 => "uint16_t",
        Dtype::U8 | Dtype::F8e4m3 | Dtype::F8e5m2 | Dtype::I4 | Dtype::Bool => "uint8_t",
    }
}
