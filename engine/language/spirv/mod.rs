//! SPIR-V, which GLSL, Slang, HLSL and rust-gpu compile to: its row of the table, and a module's entry points.

mod reflect;
mod specialise;

use kernspec_simulator::shader::{self, Module};

pub use self::specialise::constant_names;
use super::shader::{BoundVariable, signature};
use super::{Define, Definition, Entry, Language, Result, Signature, SourceError, choose_entry, wgsl};

/// A source's text is the module's words in hexadecimal, as one token after this.
const TEXT_PREFIX: &str = "spirv_";

pub const SPIRV: Language = Language(&Definition {
    extensions: &["spv"],
    is_precompiled: true,
    required_keys: &["groups"],
    optional_keys: &["entry", "bind", "defines", "passes", "subgroup_size", "subgroup_layout"],
    scalars_bind_to_tensors: true,
    // WGSL's bounds on errors are Vulkan's.
    arithmetic: Some(wgsl::ARITHMETIC),
    can_mutate: false,
    entry_points: |path, text| Binary::of_text(path, text)?.signatures(),
    ..Definition::new("spirv", "SPIR-V")
});

/// A module's words.
pub struct Binary {
    /// The file that messages name.
    pub path: String,
    pub words: Vec<u32>,
}

pub struct EntryPoint {
    pub declared: shader::EntryPoint,
    pub resources: Vec<BoundVariable>,
    /// For each resource, whether the entry point asks for its length.
    pub measured: Vec<bool>,
}

/// The text that stands for a file, if the file is SPIR-V.
pub fn text_of(bytes: &[u8]) -> Option<String> {
    let words = shader::words_of(bytes)?.into_iter().map(|word| format!("{word:08x}"));
    Some([TEXT_PREFIX.to_owned()].into_iter().chain(words).collect())
}

impl Binary {
    pub fn of_text(path: &str, text: &str) -> Result<Binary> {
        let word = |digits: &[u8]| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let words = text.strip_prefix(TEXT_PREFIX).and_then(|digits| digits.as_bytes().chunks(8).map(word).collect());
        let refusal = || SourceError(format!("{path} is not a SPIR-V binary: give the file that the compiler wrote"));
        Ok(Binary { path: path.into(), words: words.ok_or_else(refusal)? })
    }

    pub fn module(&self) -> Result<Module<'_>> {
        Module::read(&self.words, &self.path).map_err(|fault| SourceError(fault.message))
    }

    /// Gives each specialisation constant the define of its name, if there is one.
    pub fn specialised(self, defines: &[(String, Define)]) -> Result<Binary> {
        Ok(Binary { words: specialise::words(&self, defines)?, ..self })
    }

    pub fn entries(&self, wanted: &[Entry]) -> Result<Vec<EntryPoint>> {
        let module = self.module()?;
        let names = Vec::from_iter(module.entry_points().iter().map(|entry| entry.name.as_str()));
        let chosen = |entry: &Entry| choose_entry(&names, entry.name.as_deref(), &self.path);
        wanted.iter().map(|entry| reflect::entry_point(&module, chosen(entry)?, &self.path)).collect()
    }

    pub(super) fn signatures(&self) -> Result<Vec<Signature>> {
        let module = self.module()?;
        let entries = (0..module.entry_points().len()).map(|index| reflect::entry_point(&module, index, &self.path));
        // A draft of a spec needs only one name for each tensor.
        let without_aliases = |mut entry: EntryPoint| {
            entry
                .resources
                .iter_mut()
                .flat_map(|resource| &mut resource.fields)
                .for_each(|field| field.aliases.clear());
            entry.signature()
        };
        entries.map(|entry| entry.map(without_aliases)).collect()
    }
}

impl EntryPoint {
    pub fn signature(&self) -> Signature {
        signature(&self.declared.name, &self.resources, Some(self.declared.block))
    }
}
