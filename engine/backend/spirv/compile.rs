//! Compiles a shader in any of the three languages, with no device.

use crate::backend::{FaultKind, Result};
use crate::language::spirv::{Binary, EntryPoint};
use crate::language::{self, Signature, Source, SourceError, glsl, wgsl};

/// The specialised module of a GLSL or SPIR-V source. `None` for WGSL, which has a module for each entry point.
pub fn binary(source: &Source) -> Result<Option<Binary>> {
    Ok(Some(match source.language {
        language if language == language::WGSL => return Ok(None),
        language if language.is_precompiled => {
            Binary::of_text(&source.path, &source.text)?.specialised(&source.defines)?
        }
        _ => {
            let compiler = glsl::Compiler::find().map_err(|SourceError(remedy)| FaultKind::Absent.because(remedy))?;
            glsl::compile(&compiler, source)?
        }
    }))
}

pub fn signatures(source: &Source) -> Result<Vec<Signature>> {
    Ok(match binary(source)? {
        Some(binary) => binary.entries(&source.entries)?.iter().map(EntryPoint::signature).collect(),
        None => wgsl::shader::entry_signatures(source)?,
    })
}
