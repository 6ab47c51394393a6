//! Parses and validates a WGSL source with naga, and describes its entry points. No device is needed.

use std::error::Error;
use std::panic::{AssertUnwindSafe, catch_unwind};

use naga::back::PipelineConstants;
use naga::back::pipeline_constants::{PipelineConstantError, process_overrides};
use naga::valid::{Capabilities, ModuleInfo, ValidationError, ValidationFlags, Validator};
use naga::{AddressSpace, Module, ScalarKind, ShaderStage, Span, WithSpan};

use super::defines;
use super::reflect::resources;
use super::text::Text;
use super::usage::EntryUsage;
use crate::language::shader::{BoundVariable, signature};
use crate::language::{Entry, Result, Signature, Source, SourceError, choose_entry};

/// What a compute shader may use beyond core WGSL. A device may support fewer.
pub const EXTENSIONS: Capabilities = Capabilities::SHADER_FLOAT16
    .union(Capabilities::FLOAT64)
    .union(Capabilities::SHADER_INT16)
    .union(Capabilities::SHADER_INT64)
    .union(Capabilities::SHADER_INT64_ATOMIC_MIN_MAX)
    .union(Capabilities::SHADER_INT64_ATOMIC_ALL_OPS)
    .union(Capabilities::SHADER_FLOAT32_ATOMIC)
    .union(Capabilities::SUBGROUP)
    .union(Capabilities::SUBGROUP_BARRIER)
    .union(Capabilities::IMMEDIATES)
    .union(Capabilities::MEMORY_DECORATION_COHERENT)
    .union(Capabilities::MEMORY_DECORATION_VOLATILE);

/// The signature of each of a source's `entries`.
pub fn entry_signatures(source: &Source) -> Result<Vec<Signature>> {
    let shader = Shader::of(source)?;
    Ok(shader.entries(&source.entries)?.iter().map(EntryPoint::signature).collect())
}

pub struct Shader {
    /// The source, with the defines applied.
    pub text: Text,
    pub module: Module,
    pub info: ModuleInfo,
    constants: PipelineConstants,
}

pub struct EntryPoint {
    /// The index in the module's `entry_points`.
    pub index: usize,
    pub name: String,
    pub block: [u32; 3],
    /// The bytes of workgroup memory used.
    pub shared_bytes: u64,
    pub resources: Vec<BoundVariable>,
    pub usage: EntryUsage,
}

impl EntryPoint {
    pub fn signature(&self) -> Signature {
        signature(&self.name, &self.resources, Some(self.block))
    }
}

impl Shader {
    pub fn of(source: &Source) -> Result<Shader> {
        let defines::Defined { text, overrides } = defines::apply(source)?;
        let module = parse(&text)?;
        let info = validate(&text, &module, Capabilities::default() | EXTENSIONS)?;
        let mut shader = Shader { text, module, info, constants: PipelineConstants::default() };
        for (name, value) in overrides {
            shader.set(&name, value)?;
        }
        Ok(shader)
    }

    fn set(&mut self, name: &str, value: f64) -> Result<()> {
        for (handle, declared) in self.module.overrides.iter().filter(|found| found.1.name.as_deref() == Some(name)) {
            let Some(scalar) = self.module.types[declared.ty].inner.scalar() else { continue };
            let values = 2f64.powi(8 * i32::from(scalar.width));
            // naga would silently truncate a fraction.
            let is_integer_in = |range: std::ops::Range<f64>| value.fract() == 0.0 && range.contains(&value);
            let fits = match scalar.kind {
                ScalarKind::Sint => is_integer_in(-values / 2.0..values / 2.0),
                ScalarKind::Uint => is_integer_in(0.0..values),
                ScalarKind::Bool => is_integer_in(0.0..2.0),
                _ => true,
            };
            if !fits {
                let problem = format!("`defines` gives {value} to `override {name}`, whose type cannot hold it");
                return Err(self.error_at(self.module.overrides.get_span(handle), problem));
            }
            self.constants.insert(override_key(declared), value);
        }
        Ok(())
    }

    pub(super) fn error_at(&self, span: Span, problem: String) -> SourceError {
        self.text.error_at(span.to_range().map_or(0, |range| range.start), &problem)
    }

    fn compute_entries(&self) -> impl Iterator<Item = (usize, &str)> {
        let all = self.module.entry_points.iter().enumerate();
        all.filter(|(_, entry)| entry.stage == ShaderStage::Compute).map(|(index, entry)| (index, entry.name.as_str()))
    }

    /// Lists every compute entry point. `block` is `None` where an `override` still lacks a value.
    pub fn signatures(&self) -> Result<Vec<Signature>> {
        let described = self.compute_entries().map(|(index, name)| {
            let resolved = self.resolve(&self.module, &self.info, name).ok();
            let stated = &self.module.entry_points[index];
            let stated = stated.workgroup_size_overrides.is_none().then_some(stated.workgroup_size);
            let block = resolved.map(|module| module.entry_points[0].workgroup_size).or(stated);
            Ok(signature(name, &resources(self, index, &EntryUsage::of(self, index))?, block))
        });
        described.collect()
    }

    pub fn entries(&self, wanted: &[Entry]) -> Result<Vec<EntryPoint>> {
        wanted.iter().map(|entry| self.entry(entry.name.as_deref())).collect()
    }

    pub fn entry(&self, wanted: Option<&str>) -> Result<EntryPoint> {
        let (index, name) = self.find(wanted)?;
        let usage = EntryUsage::of(self, index);
        let resources = resources(self, index, &usage)?;
        let resolved = self.resolve(&self.module, &self.info, name)?;
        let shared = resolved.global_variables.iter().filter(|(_, global)| global.space == AddressSpace::WorkGroup);
        // WebGPU rounds each variable up to a multiple of 16 bytes.
        let sizes = shared.map(|(_, global)| u64::from(resolved.types[global.ty].inner.size(resolved.to_ctx())));
        let shared_bytes = sizes.map(|size| size.next_multiple_of(16)).sum();
        let block = resolved.entry_points[0].workgroup_size;
        Ok(EntryPoint { index, name: name.into(), block, shared_bytes, resources, usage })
    }

    fn find(&self, wanted: Option<&str>) -> Result<(usize, &str)> {
        let all: Vec<_> = self.compute_entries().collect();
        let names: Vec<&str> = all.iter().map(|found| found.1).collect();
        Ok(all[choose_entry(&names, wanted, &self.text.path)?])
    }

    /// Reduces `module` to `entry` and what it uses, with each `override` turned into a constant.
    pub fn resolve(&self, module: &Module, info: &ModuleInfo, entry: &str) -> Result<Module> {
        let entry = Some((ShaderStage::Compute, entry));
        let resolved = catch_panic(&self.text.path, || {
            let mut resolved = process_overrides(module, info, entry, &self.constants)?.0.into_owned();
            naga::compact::compact(&mut resolved, naga::compact::KeepUnused::No);
            Ok(resolved)
        })?;
        resolved.map_err(|error| {
            let unset = self.module.overrides.iter().find(|(_, declared)| {
                matches!(&error, PipelineConstantError::MissingValue(missing) if *missing == override_key(declared))
            });
            match (unset, error) {
                (Some((handle, naga::Override { name: Some(name), .. })), _) => self.error_at(
                    self.module.overrides.get_span(handle),
                    format!("`override {name}` has no value: give it one in the kernel's `defines`"),
                ),
                (_, PipelineConstantError::ValidationError(error)) => invalid(&self.text, &error),
                (_, error) => SourceError(format!("{}: with these overrides, {}", self.text.path, causes(&error))),
            }
        })
    }
}

/// The key by which naga sets an `override`: its `@id`, or else its name.
fn override_key(declared: &naga::Override) -> String {
    declared.id.map_or_else(|| declared.name.clone().unwrap_or_default(), |id| id.to_string())
}

pub(super) fn parse(text: &Text) -> Result<Module> {
    catch_panic(&text.path, || naga::front::wgsl::parse_str(&text.code))?.map_err(|error| {
        let own = || SourceError(error.emit_to_string_with_path(&text.code, &text.path).trim_end().into());
        let problem = [error.message()].into_iter().chain(error.notes()).collect::<Vec<_>>().join(". ");
        text.quoted(&problem, error.labels()).unwrap_or_else(own)
    })
}

pub fn validate(text: &Text, module: &Module, capabilities: Capabilities) -> Result<ModuleInfo> {
    let mut validator = Validator::new(ValidationFlags::all(), capabilities);
    catch_panic(&text.path, || validator.validate(module).map_err(|error| invalid(text, &error)))?
}

fn invalid(text: &Text, error: &WithSpan<ValidationError>) -> SourceError {
    let own = || {
        let place = if error.spans().len() == 0 { format!("{}: ", text.path) } else { String::new() };
        SourceError(place + error.emit_to_string_with_path(&text.code, &text.path).trim_end())
    };
    text.quoted(&causes(error.as_inner()), error.spans().map(|(span, _)| (*span, ""))).unwrap_or_else(own)
}

fn causes(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {}", causes(cause)))
}

/// Turns a panic into an error, since naga panics on some sources that it should reject.
pub(super) fn catch_panic<T>(path: &str, compile: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(compile)).map_err(|panic| {
        let reason = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        SourceError(format!("{path}: the WGSL compiler gave up: {}", reason.unwrap_or("no reason given")))
    })
}
