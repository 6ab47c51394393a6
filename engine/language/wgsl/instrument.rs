//! Instruments an entry point to expose the faults that WebGPU would hide.
//!
//! Each change stays within what the WGSL standard lets a device do, so a correct kernel gives the same result:
//! - An out-of-bounds index into a runtime-sized array is clamped to the binding's last element. That element is in the
//!   guard, since the binding extends past the tensor while `arrayLength` returns the tensor's own length.
//! - Variant 1 numbers a workgroup's threads backwards, so a missing barrier changes the result.
//! - Where the device cuts loops short, each thread ends with a small canary loop that detects being cut.
//! - The threads of a workgroup compare the barriers that they passed, since naga accepts divergent barriers.

use naga::{Binding, BuiltIn, Handle, Module, Type, TypeInner};

use super::edits::Edits;
use super::shader::{self, EntryPoint, Shader};
use super::slot::{BindingKind, Slot};
use crate::language::Result;
use crate::language::lexer::{Dialect, Token, tokens};

pub const ENTRY: &str = "kernspec_main";
const BODY: &str = "kernspec_body";

/// The canary loop's trip count and expected result. Both are passed at run time, so no compiler can fold the loop.
const CANARY: [u32; 2] = [2, 13];

const BARRIERS: [&str; 2] = ["workgroupBarrier", "storageBarrier"];

/// The bytes of `kernspec_alarms`, which start as zeros.
pub type Alarms = [u8; 8];

/// The workgroup memory that the barrier check needs.
pub const BARRIER_WATCH_BYTES: u64 = 16;

/// The optional checks to add to a kernel.
#[derive(Clone, Copy)]
pub struct Watch {
    pub loops: bool,
    pub barriers: bool,
}

pub struct Instrumented {
    /// The instrumented module, with every `override` resolved.
    pub module: Module,
    /// The binding for the bytes from [`settings`].
    pub settings: Slot,
    /// The binding for [`Alarms`], if any check is on.
    pub alarms: Option<Slot>,
}

/// A fault that the instrumented kernel reported.
#[derive(Clone, Copy)]
pub enum Alarm {
    LoopsCutShort,
    BarrierDivergence,
}

pub fn raised(alarms: Alarms) -> Option<Alarm> {
    match alarms.map(|byte| byte != 0) {
        // Cutting loops short also makes threads diverge, so that cause is reported first.
        [true, ..] => Some(Alarm::LoopsCutShort),
        [_, _, _, _, true, ..] => Some(Alarm::BarrierDivergence),
        _ => None,
    }
}

/// Encodes `kernspec_settings`. `lengths` has the element count of each of the entry point's resources.
pub fn settings(variant: u32, lengths: &[u32]) -> Vec<u8> {
    [variant % 2].iter().chain(&CANARY).chain(lengths).flat_map(|word| word.to_le_bytes()).collect()
}

pub fn instrument(shader: &Shader, entry: &EntryPoint, watch: Watch) -> Result<Instrumented> {
    let taken: Vec<_> = shader.module.global_variables.iter().filter_map(|(_, global)| global.binding).collect();
    let free = |from: u32| (from..).find(|&binding| !taken.contains(&naga::ResourceBinding { group: 0, binding }));
    let settings = free(0).unwrap_or_default();
    let alarms = free(settings + 1).filter(|_| watch.loops || watch.barriers);

    let (watchers, epilogue) = alarms.map(|binding| watchers(watch, binding)).unwrap_or_default();
    let edited = redirect(shader, entry, watch);
    let text = [edited, helpers(entry, settings), watchers, wrapper(&shader.module, entry, &epilogue)].join("\n");
    let mut module = shader::parse(&shader.path, &text)?;
    // WGSL cannot call an entry point, so the wrapper calls an empty function, whose body is now replaced by the
    // kernel.
    let mut kernel = module.entry_points.swap_remove(entry.index).function;
    kernel.arguments.iter_mut().for_each(|argument| argument.binding = None);
    if let Some((_, body)) = module.functions.iter_mut().find(|(_, function)| function.name.as_deref() == Some(BODY)) {
        *body = kernel;
    }
    let info = shader::validate(&shader.path, &text, &module, naga::valid::Capabilities::all())?;
    Ok(Instrumented {
        module: shader.resolve(&module, &info, ENTRY)?,
        settings: Slot::Bound { group: 0, binding: settings, kind: BindingKind::Uniform },
        alarms: alarms.map(|binding| Slot::Bound { group: 0, binding, kind: BindingKind::Writable }),
    })
}

/// Rewrites the kernel's array indices, `arrayLength` calls and barriers to go through the helpers.
pub(super) fn redirect(shader: &Shader, entry: &EntryPoint, watch: Watch) -> String {
    let number = |global| entry.resources.iter().position(|resource| resource.global == global);
    let tokens = tokens(&shader.text, Dialect::Wgsl);
    let first_from = |offset: usize| tokens.partition_point(|token| token.start < offset);
    let mut edits = Edits::default();
    for (&(start, end), &global) in &entry.usage.lengths {
        if let (Some(number), Some(close)) =
            (number(global), matching_bracket(tokens[first_from(end)..].iter(), "(", ")"))
        {
            edits.replace(start..close.end(), format!("kernspec_settings.length_{number}"));
        }
    }
    for (&(_, end), &global) in &entry.usage.indexings {
        if let (Some(number), Some(open)) =
            (number(global), matching_bracket(tokens[..first_from(end)].iter().rev(), "]", "["))
        {
            edits.insert(open.end(), format!("kernspec_clamp_{number}(u32("));
            edits.insert(end - 1, "))");
        }
    }
    for (site, call) in tokens.windows(2).enumerate().filter(|_| watch.barriers) {
        if BARRIERS.contains(&call[0].text) && call[1].text == "(" {
            edits.replace(call[0].start..call[1].end(), format!("kernspec_{}({site}u", call[0].text));
        }
    }
    edits.apply(&shader.text)
}

/// Finds the bracket that matches the first token.
fn matching_bracket<'a>(
    mut tokens: impl Iterator<Item = &'a Token<'a>>,
    first: &str,
    last: &str,
) -> Option<&'a Token<'a>> {
    tokens.next().filter(|token| token.text == first)?;
    let mut open = 1;
    tokens.find(|token| {
        open += i32::from(token.text == first) - i32::from(token.text == last);
        open == 0
    })
}

fn helpers(entry: &EntryPoint, binding: u32) -> String {
    let lengths: String = (0..entry.resources.len()).map(|number| format!("length_{number}: u32, ")).collect();
    let mut text = format!(
        "struct kernspec_Settings {{ backwards: u32, trips: u32, expected: u32, {lengths}}}
        @group(0) @binding({binding}) var<uniform> kernspec_settings: kernspec_Settings;\n"
    );
    for (number, resource) in entry.resources.iter().enumerate() {
        // The clamp avoids `min`, since the source may shadow it, say with a buffer of that name.
        if let Some(array) = resource.fields.iter().find(|field| field.stride.is_some()) {
            text += &format!(
                "fn kernspec_clamp_{number}(kernspec_index: u32) -> u32 {{
                    let kernspec_last = arrayLength(&{}) - 1u;
                    if kernspec_index > kernspec_last {{ return kernspec_last; }}
                    return kernspec_index;
                }}\n",
                array.path.join(".")
            );
        }
    }
    text
}

/// Returns the checks' declarations, and the code that each thread runs after the kernel.
fn watchers(watch: Watch, binding: u32) -> (String, String) {
    let mut declarations = format!(
        "struct kernspec_Alarms {{ cut: atomic<u32>, diverged: atomic<u32> }}
        @group(0) @binding({binding}) var<storage, read_write> kernspec_alarms: kernspec_Alarms;\n"
    );
    let mut epilogue = String::new();
    if watch.loops {
        epilogue += "var value = 1u;
            for (var trip = 0u; trip < kernspec_settings.trips; trip++) { value = 3u * value + 1u; }
            if value != kernspec_settings.expected { atomicStore(&kernspec_alarms.cut, 1u); }\n";
    }
    if watch.barriers {
        // The trail is a hash of the barriers passed. It stays odd, so zero means that no thread has finished.
        declarations += "var<private> kernspec_trail = 1u; var<workgroup> kernspec_last_trail: atomic<u32>;\n";
        for barrier in BARRIERS {
            declarations += &format!(
                "fn kernspec_{barrier}(site: u32) {{ kernspec_trail = 16777619u * kernspec_trail + 2u * site; {barrier}(); }}\n"
            );
        }
        epilogue += "let other = atomicExchange(&kernspec_last_trail, kernspec_trail);
            if other != 0u && other != kernspec_trail { atomicStore(&kernspec_alarms.diverged, 1u); }\n";
    }
    (declarations, epilogue)
}

fn wrapper(module: &Module, entry: &EntryPoint, epilogue: &str) -> String {
    let mut inputs = BuiltinInputs { module, passed_on: Vec::new() };
    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    for (number, argument) in module.entry_points[entry.index].function.arguments.iter().enumerate() {
        parameters.push(format!("kernspec_{number}: {}", inputs.type_name(argument.ty)));
        arguments.push(inputs.value(argument.ty, argument.binding.as_ref()));
    }
    // Kernels assume that a subgroup is consecutive threads, as it is on every device, so their order is kept.
    let keeps_order = entry.usage.subgroups || inputs.passed_on.iter().any(|input| input.contains("subgroup"));
    let backwards = if keeps_order { "0u" } else { "kernspec_settings.backwards" };
    let [x, y, z] = entry.block;
    format!(
        "fn {BODY}({}) {{}}
        @compute @workgroup_size({x}, {y}, {z})
        fn {ENTRY}(
            @builtin(local_invocation_id) kernspec_thread: vec3<u32>, @builtin(workgroup_id) kernspec_group: vec3<u32>, {}
        ) {{
            const kernspec_block = vec3({x}u, {y}u, {z}u);
            let kernspec_local = kernspec_thread + {backwards} * (kernspec_block - 1u - 2u * kernspec_thread);
            {BODY}({});
            {epilogue}
        }}",
        parameters.join(", "),
        inputs.passed_on.concat(),
        arguments.join(", "),
    )
}

/// Writes the kernel's built-in inputs in terms of the wrapper's.
struct BuiltinInputs<'a> {
    module: &'a Module,
    /// Extra parameters of the wrapper, for the built-in inputs that reach the kernel unchanged.
    passed_on: Vec<String>,
}

impl BuiltinInputs<'_> {
    fn type_name(&self, ty: Handle<Type>) -> &str {
        match &self.module.types[ty] {
            Type { name: Some(name), inner: TypeInner::Struct { .. } } => name,
            Type { inner: TypeInner::Vector { .. }, .. } => "vec3<u32>",
            _ => "u32",
        }
    }

    fn value(&mut self, ty: Handle<Type>, binding: Option<&Binding>) -> String {
        if let TypeInner::Struct { members, .. } = &self.module.types[ty].inner {
            let values: Vec<_> = members.iter().map(|member| self.value(member.ty, member.binding.as_ref())).collect();
            return format!("{}({})", self.type_name(ty), values.join(", "));
        }
        let name = match binding {
            Some(Binding::BuiltIn(BuiltIn::LocalInvocationId)) => return "kernspec_local".into(),
            Some(Binding::BuiltIn(BuiltIn::WorkGroupId)) => return "kernspec_group".into(),
            Some(Binding::BuiltIn(BuiltIn::GlobalInvocationId)) => {
                return "kernspec_group * kernspec_block + kernspec_local".into();
            }
            Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex)) => {
                return "kernspec_local.x + kernspec_block.x * (kernspec_local.y + kernspec_block.y * kernspec_local.z)".into();
            }
            Some(Binding::BuiltIn(BuiltIn::NumWorkGroups)) => "num_workgroups",
            Some(Binding::BuiltIn(BuiltIn::NumSubgroups)) => "num_subgroups",
            Some(Binding::BuiltIn(BuiltIn::SubgroupId)) => "subgroup_id",
            Some(Binding::BuiltIn(BuiltIn::SubgroupSize)) => "subgroup_size",
            // Validation allows a compute shader no other built-in.
            _ => "subgroup_invocation_id",
        };
        self.passed_on.push(format!("@builtin({name}) kernspec_{name}: {}, ", self.type_name(ty)));
        format!("kernspec_{name}")
    }
}
