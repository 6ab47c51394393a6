//! A shader that is decoded for the virtual GPU, and its launches.

use std::cell::RefCell;
use std::collections::HashMap;

use kernspec_simulator::shader::Member;
use kernspec_simulator::{self as machine, ShaderInfo};

use super::arguments::{Memory, Place};
use super::{GROUPS_PER_AXIS, SHARED_BYTES, THREADS, compile};
use crate::backend::{Buffer, Fault, FaultKind, Launch, Program, ProgramNotes, Result, Timing, limits, virtual_gpu};
use crate::language::glsl::shown_file;
use crate::language::shader::{BoundVariable, parameter_count, signature};
use crate::language::wgsl::shader::Shader;
use crate::language::wgsl::translate::to_spirv;
use crate::language::{Signature, Source};

pub struct Loaded {
    program: machine::Program,
    kernels: Vec<Kernel>,
}

struct Kernel {
    name: String,
    block: [u32; 3],
    resources: Vec<BoundVariable>,
    members: Vec<Member>,
    uses_subgroups: bool,
}

impl Loaded {
    pub fn new(source: &Source) -> Result<Loaded> {
        let mut loaded = Loaded { program: machine::Program::default(), kernels: Vec::new() };
        if let Some(binary) = compile::binary(source)? {
            let module = binary.module()?;
            let names = RefCell::new(HashMap::new());
            let locate = |machine::Location { file, line }| {
                let file = names.borrow_mut().entry(file).or_insert_with_key(|file| shown_file(source, file)).clone();
                machine::Location { file, line }
            };
            for entry in binary.entries(&source.entries)? {
                let info = loaded.program.add_shader(&module, &entry.declared, &locate)?;
                loaded.add(&entry.declared, entry.resources, info)?;
            }
            return Ok(loaded);
        }
        let shader = Shader::of(source)?;
        let locate = |at: machine::Location| {
            let (file, line) = shader.text.locate(at.line);
            machine::Location { file: file.into(), line }
        };
        for entry in shader.entries(&source.entries)? {
            check_shared_bytes(&entry.name, entry.shared_bytes)?;
            let binary = to_spirv(&shader, &entry.name)?;
            let module = binary.module()?;
            let info = loaded.program.add_shader(&module, &module.entry_points()[0], &locate)?;
            loaded.add(&module.entry_points()[0], entry.resources, info)?;
        }
        Ok(loaded)
    }

    fn add(
        &mut self,
        entry: &machine::shader::EntryPoint,
        resources: Vec<BoundVariable>,
        info: ShaderInfo,
    ) -> Result<()> {
        if entry.block.contains(&0) {
            return Err(FaultKind::Build.because(format!(
                "`{}` has a workgroup of {:?} threads: give its specialisation constants values in `defines`",
                entry.name, entry.block
            )));
        }
        limits::block(entry.block.map(u64::from), [THREADS; 3], THREADS)?;
        check_shared_bytes(&entry.name, info.shared_bytes as u64)?;
        let ShaderInfo { members, uses_subgroups, .. } = info;
        self.kernels.push(Kernel { name: entry.name.clone(), block: entry.block, resources, members, uses_subgroups });
        Ok(())
    }
}

fn check_shared_bytes(entry: &str, bytes: u64) -> Result<()> {
    limits::at_most(format_args!("bytes of workgroup memory for `{entry}`"), bytes, SHARED_BYTES)
}

impl Program for Loaded {
    fn signatures(&self) -> Vec<Signature> {
        self.kernels.iter().map(|kernel| signature(&kernel.name, &kernel.resources, Some(kernel.block))).collect()
    }

    fn launch(&mut self, launch: &Launch, buffers: &mut [Buffer]) -> Result<()> {
        let chosen = launch.subgroups.as_ref().map(|subgroups| subgroups.chosen);
        let (mut memory, mut passes) = (Memory::new(buffers), Vec::new());
        for (index, pass) in launch.working_passes() {
            let kernel = &self.kernels[index];
            limits::arity(&kernel.name, parameter_count(&kernel.resources), pass)?;
            limits::by_axis("groups", pass.groups, [GROUPS_PER_AXIS; 3])?;
            if let Some(chosen) = chosen.filter(|_| kernel.uses_subgroups) {
                self.program.set_subgroups(
                    index,
                    machine::Subgroups { size: chosen.size as usize, is_linear: chosen.is_linear },
                );
            }
            passes.push((index, pass.groups, memory.bind(&kernel.resources, &kernel.members, pass)?));
        }
        let Loaded { program, kernels } = self;
        memory.lend(launch, |allocations, settings| {
            let mut run = program.start(allocations, settings);
            let call = machine::Call { stream: Some(machine::Stream::Default), ..Default::default() };
            for (kernel, groups, places) in passes {
                let words = places
                    .iter()
                    .flat_map(|&Place { buffer, offset, bytes }| [run.buffer_address(buffer) + offset, bytes]);
                let arguments = words.map(|word| machine::Argument::Bytes(word.to_le_bytes().into())).collect();
                let (grid, block) = (groups.map(|groups| groups as u32), kernels[kernel].block);
                run.launch(&call, machine::Launch { kernel, grid, block, shared: 0, arguments })?;
            }
            run.finish().map(drop).map_err(Fault::from)
        })
    }

    fn time(&mut self, launch: &Launch, buffers: &mut [Buffer], repeats: u32) -> Result<Timing> {
        Timing::on_host(|| (0..repeats).try_for_each(|_| self.launch(launch, buffers)))
    }

    fn notes(&self) -> ProgramNotes {
        let (notes, varies_subgroups) =
            (virtual_gpu::notes(&self.program), self.kernels.iter().any(|it| it.uses_subgroups));
        // A module with no debug information has no lines, which is not the same as none being unreached.
        ProgramNotes { lines: notes.lines.filter(|lines| !lines.is_empty()), varies_subgroups, ..notes }
    }
}
