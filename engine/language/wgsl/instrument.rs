//! Instruments an entry point for a real driver, to expose what that would hide. Races are left to `spirv-sim`.
//!
//! Each change stays within what the WGSL standard lets a device do, so a correct kernel gives the same result:
//! - An out-of-bounds index into a runtime-sized array is clamped to the binding's last element. That element is in the
//!   guard, since the binding extends past the tensor while `arrayLength` returns the tensor's own length.
//! - Where the device cuts loops short, each thread ends with a small canary loop that detects being cut.

use naga::{Expression, Function, GlobalVariable, Handle, Module, Span, Statement};

use super::edits::Edits;
use super::shader::{self, EntryPoint, Shader};
use crate::language::Result;
use crate::language::lexer::{Dialect, Token, tokens};
use crate::language::shader::{BindingKind, Slot};

const BODY: &str = "kernspec_body";
const CANARY: &str = "kernspec_canary";

/// The canary loop's trip count and expected result. Both are passed at run time, so no compiler can fold the loop.
const CANARY_VALUES: [u32; 2] = [2, 13];

/// The bytes of `kernspec_alarm`. They start as zeros, and stay so unless a loop was cut short.
pub type Alarm = [u8; 4];

pub struct Instrumented {
    /// The instrumented module, with every `override` resolved.
    pub module: Module,
    /// The binding for the bytes from [`settings`].
    pub settings: Slot,
    /// The binding for the [`Alarm`], if loops are watched.
    pub alarm: Option<Slot>,
}

/// Encodes `kernspec_settings`. `lengths` has the element count of each of the entry point's resources.
pub fn settings(lengths: &[u32]) -> Vec<u8> {
    CANARY_VALUES.iter().chain(lengths).flat_map(|word| word.to_le_bytes()).collect()
}

pub fn instrument(shader: &Shader, entry: &EntryPoint, watches_loops: bool) -> Result<Instrumented> {
    let taken: Vec<_> = shader.module.global_variables.iter().filter_map(|(_, global)| global.binding).collect();
    let free = |from: u32| (from..).find(|&binding| !taken.contains(&naga::ResourceBinding { group: 0, binding }));
    let settings = free(0).unwrap_or_default();
    let alarm = free(settings + 1).filter(|_| watches_loops);

    let parts = [redirect(shader, entry), helpers(entry, settings), alarm.map(canary).unwrap_or_default()];
    let text = shader.text.with_code(parts.join("\n"));
    let mut module = shader::parse(&text)?;
    end_with_canary(&mut module, entry.index);
    let info = shader::validate(&text, &module, naga::valid::Capabilities::all())?;
    Ok(Instrumented {
        module: shader.resolve(&module, &info, &entry.name)?,
        settings: Slot::Bound { group: 0, binding: settings, kind: BindingKind::Uniform },
        alarm: alarm.map(|binding| Slot::Bound { group: 0, binding, kind: BindingKind::Writable }),
    })
}

/// Rewrites the kernel's array indices and `arrayLength` calls to go through the helpers.
pub(super) fn redirect(shader: &Shader, entry: &EntryPoint) -> String {
    let number = |global: Handle<GlobalVariable>| {
        let name = shader.module.global_variables[global].name.as_ref();
        entry.resources.iter().position(|resource| Some(&resource.name) == name)
    };
    let tokens = tokens(&shader.text.code, Dialect::Wgsl);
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
    edits.apply(&shader.text.code)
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
        "struct kernspec_Settings {{ trips: u32, expected: u32, {lengths}}}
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

/// The canary, and an empty function that is to become the kernel.
fn canary(binding: u32) -> String {
    format!(
        "@group(0) @binding({binding}) var<storage, read_write> kernspec_alarm: atomic<u32>;
        fn {BODY}() {{}}
        fn {CANARY}() {{
            var value = 1u;
            for (var trip = 0u; trip < kernspec_settings.trips; trip++) {{ value = 3u * value + 1u; }}
            if value != kernspec_settings.expected {{ atomicStore(&kernspec_alarm, 1u); }}
        }}"
    )
}

/// Makes the entry point call the kernel and then the canary, if the module has one.
fn end_with_canary(module: &mut Module, entry: usize) {
    let find = |name| module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(name));
    let (Some((body, _)), Some((canary, _))) = (find(BODY), find(CANARY)) else { return };
    let kernel = &mut module.entry_points[entry].function;
    let mut caller = Function { name: kernel.name.clone(), arguments: kernel.arguments.clone(), ..Function::default() };
    let argument = |index| caller.expressions.append(Expression::FunctionArgument(index), Span::UNDEFINED);
    let arguments = (0..kernel.arguments.len() as u32).map(argument).collect();
    for (function, arguments) in [(body, arguments), (canary, Vec::new())] {
        caller.body.push(Statement::Call { function, arguments, result: None }, Span::UNDEFINED);
    }
    kernel.arguments.iter_mut().for_each(|argument| argument.binding = None);
    module.functions[body] = Function { name: Some(BODY.into()), ..std::mem::replace(kernel, caller) };
}
