use naga::back::msl;
use naga::valid::Capabilities;

use super::*;
use crate::language::wgsl::instrument::instrument;
use crate::language::wgsl::shader::{Shader, validate};
use crate::language::wgsl::text::Text;

fn kernels() -> Vec<Source> {
    let wgsl = kernspec_kernels::SOURCES.iter().filter(|(path, _)| path.ends_with(".wgsl"));
    let typed = wgsl.flat_map(|&(path, text)| {
        [Dtype::F32, Dtype::F16]
            .map(|dtype| Source { path: path.into(), ..source(text, &[("T", Define::Type(dtype))]) })
    });
    let kernels: Vec<_> = typed.collect();
    assert!(!kernels.is_empty());
    kernels
}

/// Translates a module to Metal, and also returns its entry point names.
fn to_msl(module: &naga::Module) -> (String, Vec<String>) {
    let info = validate(&Text::plain("shader", ""), module, Capabilities::all()).unwrap();
    let options = msl::Options { lang_version: (2, 4), fake_missing_bindings: true, ..Default::default() };
    let (text, translated) = msl::write_string(module, &info, &options, &Default::default()).unwrap();
    (text, translated.entry_point_names.into_iter().map(|name| name.unwrap()).collect())
}

#[test]
fn every_kernel_translates_to_msl_as_it_is_launched() {
    for source in kernels() {
        let shader = Shader::of(&source).unwrap();
        for signature in shader.signatures().unwrap() {
            let module = instrument(&shader, &shader.entry(Some(&signature.entry)).unwrap(), false).unwrap().module;
            let (text, names) = to_msl(&module);
            assert!(text.contains(&format!("kernel void {}(", names[0])), "{}: {text}", source.path);
            assert_eq!(text.contains("half"), source.defines[0].1 == Define::Type(Dtype::F16), "{}", source.path);
        }
    }
}

#[test]
fn the_primitives_translate_to_msl() {
    let source = crate::backend::primitives::source(language::WGSL, false);
    let shader = Shader::of(&source).unwrap();
    let (text, names) = to_msl(&shader.module);
    assert_eq!(names.len(), source.entries.len());
    assert!(names.iter().all(|name| text.contains(&format!("kernel void {name}("))), "{text}");
}

#[test]
#[ignore = "needs lavapipe"]
fn every_kernel_builds_with_the_signature_found_offline() {
    let mut backend = lavapipe();
    for source in kernels() {
        let offline = crate::backend::spirv::signatures(&source).unwrap();
        assert_eq!(backend.build(&source).unwrap().signatures(), offline);
    }
}
