//! Loaded modules: their kernels, the memory that lasts from one run to the next, and the lines that have run.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::{Kernel, Origin};
use crate::lanes::SUBGROUP_LIMIT;
use crate::machine::LoadedKernel;
use crate::memory::Allocation;
use crate::ptx::{self, Files};
use crate::shader::{self, Member};
use crate::{Buffer, Call, FaultKind, Launch, Location, Owner, Result, Run, Settings, Stream, Subgroups};

#[derive(Default)]
pub struct Program {
    infos: Vec<KernelInfo>,
    pub(crate) kernels: Vec<LoadedKernel>,
    /// The modules' variables, and then what earlier runs allocated.
    pub(crate) allocations: Vec<Allocation<'static>>,
    pub(crate) shadow_bytes: usize,
}

/// A PTX file whose variables are in a program. Its kernels are decoded only when they are added.
pub struct Module<'t> {
    ptx: ptx::Module<'t>,
    files: Files,
}

impl Module<'_> {
    pub fn variable_address(&self, symbol: &str) -> Option<u64> {
        self.ptx.variable_address(symbol)
    }
}

/// What the PTX declares of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct KernelInfo {
    pub symbol: String,
    pub parameters: Vec<Parameter>,
    /// The size of its static shared variables.
    pub shared_bytes: u32,
    /// The most threads per block, from `__launch_bounds__`.
    pub thread_limit: Option<u32>,
    /// The only block that it may be launched with.
    pub required_block: Option<[u32; 3]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    /// The PTX type without its dot, such as `u64`. That of a struct is `b8`.
    pub type_name: String,
    pub size: usize,
}

/// What decoding finds out about a shader's entry point.
#[derive(Clone, Debug, PartialEq)]
pub struct ShaderInfo {
    /// It takes two arguments of eight bytes for each: the member's address, and the bytes from there to its end.
    pub members: Vec<Member>,
    pub shared_bytes: usize,
    pub uses_subgroups: bool,
}

/// A line of the user's source that has instructions.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub location: Location,
    /// Whether any run so far has executed one of them, or one of a function that is inlined there.
    pub is_reached: bool,
}

impl Program {
    /// A program of one module, with the kernels named by `symbols`.
    pub fn load(ptx: &str, path: &str, symbols: &[&str], own_file: &dyn Fn(&str) -> Option<String>) -> Result<Program> {
        let mut program = Program::default();
        let module = program.add_module(ptx, path, own_file)?;
        symbols.iter().try_for_each(|symbol| program.add_kernel(&module, symbol).map(drop))?;
        Ok(program)
    }

    /// Says that a compiler of tiles, such as Triton, made its kernels. That gives an element to several threads of a
    /// block, which all load it while one stores it, and which may each write their own rounding of one sum to shared
    /// memory. So within a block, only two writes to global memory count as a race. Any other shows in the values of one
    /// of the two schedules, if it matters.
    pub fn set_tiled(&mut self) {
        self.kernels.iter_mut().for_each(|kernel| kernel.is_tiled = true);
    }

    /// Reads `ptx`, which messages call `path`. Every module is added before the first run.
    ///
    /// `own_file` gives the name to show for a source file of the user's, and `None` for a library's header. A fault in
    /// inlined library code is blamed on the user's line that called it.
    pub fn add_module<'t>(
        &mut self,
        ptx: &'t str,
        path: &'t str,
        own_file: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Module<'t>> {
        let ptx = ptx::Module { first_variable: self.allocations.len(), ..ptx::Module::read(ptx, path)? };
        let shown = |name: &String| own_file(name).map_or((name.clone(), false), |shown| (shown, true));
        let module = Module { files: ptx.files.iter().map(|(&number, name)| (number, shown(name))).collect(), ptx };
        self.add_variables(&module).map(|()| module)
    }

    fn add_variables(&mut self, Module { ptx, .. }: &Module) -> Result<()> {
        let variables = (ptx.first_variable..).zip(ptx::variables(ptx)?);
        self.allocations.extend(variables.map(|(index, variable)| Allocation::of_variable(index, variable)));
        Ok(())
    }

    /// Decodes what a kernel can reach, and returns its position.
    pub fn add_kernel(&mut self, Module { ptx, files }: &Module, symbol: &str) -> Result<usize> {
        let found = ptx.kernels().find(|(_, kernel)| kernel.name == symbol);
        let (index, definition) =
            found.ok_or_else(|| FaultKind::Invalid.because(format!("{} has no kernel `{symbol}`", ptx.path)))?;
        let code = ptx::kernel(ptx, index, files)?;
        self.infos.push(definition.info(code.static_shared_bytes() - code.reserved_shared_bytes));
        self.kernels.push(LoadedKernel::new(code));
        Ok(self.kernels.len() - 1)
    }

    /// Decodes what an entry point can reach, as the next kernel. `locate` gives the line to show for a module's line.
    pub fn add_shader(
        &mut self,
        module: &shader::Module,
        entry: &shader::EntryPoint,
        locate: &dyn Fn(Location) -> Location,
    ) -> Result<ShaderInfo> {
        let (code, info) = shader::kernel(module, entry, locate)?;
        self.infos.push(KernelInfo {
            symbol: entry.name.clone(),
            parameters: Vec::new(),
            shared_bytes: info.shared_bytes as u32,
            thread_limit: None,
            required_block: Some(entry.block),
        });
        self.kernels.push(LoadedKernel::new(code));
        Ok(info)
    }

    /// Divides the workgroups of a shader's later launches.
    pub fn set_subgroups(&mut self, kernel: usize, subgroups: Subgroups) {
        assert!(subgroups.size.is_power_of_two() && subgroups.size <= SUBGROUP_LIMIT);
        self.kernels[kernel].subgroups = subgroups;
    }

    /// Frees every allocation, and gives the variables of all the program's `modules` their first values.
    pub fn reset(&mut self, modules: &[Module]) -> Result<()> {
        self.allocations.clear();
        modules.iter().try_for_each(|module| self.add_variables(module))
    }

    /// Makes the next run's first buffer allocation number `count`, so that its address is the same in any program.
    pub fn reserve_allocations(&mut self, count: usize) {
        let unused = (self.allocations.len()..count).map(Allocation::unused);
        self.allocations.extend(unused);
    }

    /// What the runs so far have allocated and not freed: the bytes of each allocation.
    pub fn left_allocated(&self) -> impl Iterator<Item = usize> {
        self.allocations.iter().filter(|it| it.owner != Owner::Module).map(|it| it.bytes.len())
    }

    /// Whether it has memory that one run can write and a later one read.
    pub fn has_variables(&self) -> bool {
        self.allocations.iter().any(|it| it.owner == Owner::Module && it.writable_bytes > 0)
    }

    /// Every kernel of a module. None is decoded, so none has its `shared_bytes`.
    pub fn list_kernels(ptx: &str, path: &str) -> Result<Vec<KernelInfo>> {
        Ok(ptx::Module::read(ptx, path)?.kernels().map(|(_, kernel)| kernel.info(0)).collect())
    }

    pub fn kernels(&self) -> &[KernelInfo] {
        &self.infos
    }

    /// Runs the launches in order, and returns what they printed. The module's variables keep their values, unless the
    /// run fails.
    pub fn run(&mut self, launches: &[Launch], buffers: &mut [Buffer], settings: &Settings) -> Result<String> {
        let (mut run, call) =
            (self.start(buffers, settings), Call { stream: Some(Stream::Default), ..Call::default() });
        launches.iter().try_for_each(|launch| run.launch(&call, launch.clone()))?;
        run.finish()
    }

    pub fn start<'a>(&mut self, buffers: &'a mut [Buffer], settings: &Settings) -> Run<'_, 'a> {
        Run::new(self, buffers, *settings)
    }

    /// The user's lines that the kernels can reach, in order.
    pub fn lines(&self) -> Vec<Line> {
        let lines = self.coverage(|kernel, origin| {
            Some(&kernel.lines[origin.line]).filter(|line| line.is_own).map(|line| &line.location)
        });
        // A line's own instructions may all be in a copy of its loop that never ran, though what it calls did.
        let called = self.coverage(|kernel, origin| Some(&kernel.lines[origin.line].callers));
        let callers = BTreeSet::from_iter(called.into_iter().filter(|found| found.1).flat_map(|found| found.0));
        let line = |(location, is_reached)| Line { is_reached: is_reached || callers.contains(&location), location };
        lines.into_iter().map(line).collect()
    }

    /// Each instruction form that the kernels can reach, such as `ex2.approx.ftz.f32`, and whether it has run.
    pub fn forms(&self) -> Vec<(String, bool)> {
        self.coverage(|kernel, origin| origin.form.map(|form| &kernel.forms[form]))
    }

    /// What the last run kept beside global memory to check it.
    pub fn shadow_bytes(&self) -> usize {
        self.shadow_bytes
    }

    /// For each key of the instructions that the module has, whether any with that key has run.
    fn coverage<Key: Ord + Clone>(&self, key: fn(&Kernel, Origin) -> Option<&Key>) -> Vec<(Key, bool)> {
        let mut covered = BTreeMap::new();
        for LoadedKernel { code, reached, .. } in &self.kernels {
            for (instruction, is_reached) in
                code.instructions.iter().zip(reached).filter(|found| found.0.origin.form.is_some())
            {
                if let Some(key) = key(code, instruction.origin) {
                    *covered.entry(key).or_default() |= is_reached;
                }
            }
        }
        Vec::from_iter(covered.into_iter().map(|(key, is_reached): (&Key, bool)| (key.clone(), is_reached)))
    }
}
