//! Writes the C++ that calls a launcher with the spec's values. `support/call.h` has the templates that it uses.

use crate::language::c_family::preprocessor::line_directive;
use crate::language::{ArgumentType, Entry, Place};

/// The file names under which the compiler reports errors in choosing the function, and in the rest of the call.
pub const CHOICE_FILE: &str = "the spec's `launcher`";
pub const SETUP_FILE: &str = "the spec's `setup`";
pub const ARGUMENTS_FILE: &str = "the spec's `args`";

/// How the call finds its function.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// By its address, which gives the type of each parameter. The text is then the same for every dtype.
    Address,
    /// As C++ resolves a call on pointers and numbers: overloads, deduced templates and default arguments.
    Pointers,
    /// The same, on PyTorch's tensors.
    Tensors,
}

type TypeName = fn(kernspec_oracles::dtype::Dtype) -> &'static str;

/// `None` if this style cannot pass the arguments.
pub fn text(entry: &Entry, setup: Option<&str>, style: Style, type_name: TypeName) -> Option<String> {
    let (name, places) = (entry.name.as_ref()?.replace("{T}", type_name(entry.dtype)), entry.all_places());
    let arity = Place::parameter_count(&places);
    let (choice, statements) = match style {
        Style::Address => {
            let choice = format!(
                "auto kernspec_function = kernspec::launcher(&{name});\n\
                 static_assert(decltype(kernspec_function)::arity == {arity}, \"`args` gives {arity} arguments, and the launcher takes another number\");\n"
            );
            (choice, String::from_iter(places.iter().enumerate().filter_map(assignment)))
        }
        _ => resolved_call(&name, entry, &places, style, type_name)?,
    };
    let result = |(leaf, place): (usize, &Place)| {
        let item = |holder: String, index: &String| format!("kernspec::item<{index}>({holder})");
        let given = place.members.iter().fold("kernspec_result".into(), item);
        place.parameter.is_none().then(|| format!("kernspec::give<{leaf}>({given}, kernspec_values[{leaf}]);\n"))
    };
    let results = String::from_iter(places.iter().enumerate().filter_map(result));
    let once = |name| format!("static const bool kernspec_is_set_up = ({name}(), kernspec::finish_setup());\n");
    let setup = setup.map_or(String::new(), |name| line_directive(SETUP_FILE) + &once(name));
    let statements = setup + &line_directive(ARGUMENTS_FILE) + &statements;
    Some(format!(
        "{}extern \"C\" void kernspec_call(kernspec::Value* kernspec_values) {{\nkernspec::pointees.clear();\n{choice}\
         {statements}kernspec::call<{}>(kernspec_function, [&](auto& kernspec_result) {{\n{results}}});\n}}\n",
        line_directive(CHOICE_FILE),
        !results.is_empty(),
    ))
}

fn assignment((leaf, place): (usize, &Place)) -> Option<String> {
    let step = |holder: String, member: &String| {
        let inside = format!("kernspec::inside({holder})");
        if member.parse::<usize>().is_ok() {
            format!("kernspec::item<{member}>({inside})")
        } else {
            format!("{inside}.{member}")
        }
    };
    let target = place.members.iter().fold(format!("kernspec_function.argument<{}>()", place.parameter?), step);
    Some(format!("kernspec::assign<{leaf}>({target}, kernspec_values[{leaf}]);\n"))
}

/// The declarations that choose the function, and the statements that fill its arguments.
fn resolved_call(
    name: &str,
    entry: &Entry,
    places: &[Place],
    style: Style,
    type_name: TypeName,
) -> Option<(String, String)> {
    let (mut locals, mut statements, mut passed) = (String::new(), String::new(), Vec::new());
    for (leaf, (place, given)) in places.iter().zip(entry.arguments.as_ref()?).enumerate() {
        let held = match given {
            _ if place.parameter.is_none() => continue,
            _ if !place.members.is_empty() => return None,
            ArgumentType::Buffer(_) if style == Style::Tensors => "at::Tensor".into(),
            ArgumentType::Buffer(dtype) => format!("{}*", type_name(*dtype)),
            ArgumentType::Scalar(dtype) => type_name(*dtype).into(),
            ArgumentType::Text => "const char*".into(),
            // Empty braces are a null pointer, an empty optional or a struct of zeros, as the parameter asks.
            ArgumentType::None => {
                statements += &format!("kernspec_leaf<{leaf}, kernspec_pointer>();\n");
                passed.push("{}".into());
                continue;
            }
            ArgumentType::Untyped => {
                passed.push(format!("kernspec::Untyped<{leaf}>{{kernspec_values[{leaf}]}}"));
                continue;
            }
            ArgumentType::Local => return None,
        };
        locals += &format!("{held} kernspec_{leaf} = {{}};\n");
        statements += &format!("kernspec::assign<{leaf}>(kernspec_{leaf}, kernspec_values[{leaf}]);\n");
        passed.push(format!("kernspec_{leaf}"));
    }
    Some((format!("{locals}auto kernspec_function = [&] {{ return {name}({}); }};\n", passed.join(", ")), statements))
}
