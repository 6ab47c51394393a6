//! Translates an entry point to SPIR-V for the virtual GPU, with none of the checks by which WebGPU hides a fault.

use naga::back::spv;
use naga::valid::Capabilities;

use super::shader::{self, Shader};
use crate::language::spirv::Binary;
use crate::language::{Result, SourceError};

/// The module's lines are those of the shader's text.
pub fn to_spirv(shader: &Shader, entry: &str) -> Result<Binary> {
    let (text, module) = (&shader.text, shader.resolve(&shader.module, &shader.info, entry)?);
    let info = shader::validate(text, &module, Capabilities::all())?;
    let options = spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::DEBUG,
        bounds_check_policies: naga::proc::BoundsCheckPolicies::default(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::Native,
        force_loop_bounding: false,
        debug_info: Some(spv::DebugInfo {
            source_code: &text.code,
            file_name: &text.path,
            language: spv::SourceLanguage::WGSL,
        }),
        ..spv::Options::default()
    };
    let words = shader::catch_panic(&text.path, || spv::write_vec(&module, &info, &options, None))?;
    let words =
        words.map_err(|error| SourceError(format!("{}: naga cannot translate `{entry}`: {error}", text.path)))?;
    Ok(Binary { path: text.path.clone(), words })
}
