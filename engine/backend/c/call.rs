//! Checks a spec's `args` and `returns` against a C or C++ function, and writes the statements that call it with them.
//!
//! Each value arrives as its bytes. A struct is put together in a zeroed local, at the offsets that the compiler gave.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::error::suggest;

use super::debug_info::{Function, Shape, Type};
use super::parameters::takes;
use super::shim::pointer_type;
use crate::backend::host::carries;
use crate::backend::{Fault, FaultKind, Result};
use crate::language::c::{CPP, type_name};
use crate::language::{ArgumentType, Entry, Language, Parameter, ParameterType, Place, Signature};

/// A struct or a list of arguments lies on the stack.
const MAX_STRUCT_BYTES: usize = 1 << 20;

/// The code that calls a function. Its body returns 0, or 1 + the position of an output that cannot hold its result.
pub struct Call {
    /// A parameter for each value. A typed scalar has the spec's dtype, which the call converts.
    pub signature: Signature,
    pub declarations: String,
    pub statements: String,
}

/// One value of `args` or `returns`: its position among them, the rest of its way down, and its type.
#[derive(Clone, Copy)]
struct Leaf<'a> {
    position: usize,
    way: &'a [String],
    given: ArgumentType,
}

struct Writer<'a> {
    path: &'a str,
    language: Language,
    call: Call,
    locals: usize,
}

fn leaves<'a>(entry: &Entry, places: &'a [Place], parameter: Option<usize>) -> Vec<Leaf<'a>> {
    let each = places.iter().zip(entry.arguments.iter().flatten()).enumerate();
    let own = each.filter(|(_, (place, _))| place.parameter == parameter);
    own.map(|(position, (place, &given))| Leaf { position, way: &place.members, given }).collect()
}

/// Calls `function` through its address, so that nothing is inlined into the call.
pub fn by_address(function: &Function, entry: &Entry, language: Language, path: &str) -> Result<Call> {
    let (places, name) = (entry.all_places(), &function.name);
    let mut writer = Writer::new(name, places.len(), language, path);
    if function.parameters.len() != Place::parameter_count(&places) {
        let names = Vec::from_iter(function.parameters.iter().map(|(name, _)| *name));
        let (wanted, names, given) = (names.len(), names.join(", "), Place::parameter_count(&places));
        return Err(writer.misfit(format!("takes {wanted} arguments ({names}), but `args` gives {given}")));
    }
    let mut passed = Vec::new();
    for (position, &(name, of_type)) in function.parameters.iter().enumerate() {
        let label = format!(
            "argument {}{}",
            position + 1,
            if name.is_empty() { String::new() } else { format!(" (`{name}`)") }
        );
        let value = writer.parameter(of_type, &leaves(entry, &places, Some(position)), &label)?;
        passed.push(if language == CPP { format!("kernspec_as<{position}>(kernspec_entry, {value})") } else { value });
    }
    writer.call.declarations += &format!("{} volatile kernspec_entry = &{name};\n", pointer_type(language, name));
    writer.finish(
        &format!("kernspec_entry({})", passed.join(", ")),
        Some(function.result),
        &leaves(entry, &places, None),
    )
}

/// Lets C++ choose the function from the arguments' types: overloads, deduced templates and default arguments.
pub fn by_resolution(name: &str, entry: &Entry, path: &str) -> Result<Call> {
    let (places, mut passed) = (entry.all_places(), Vec::new());
    let mut writer = Writer::new(name, places.len(), CPP, path);
    for position in 0..Place::parameter_count(&places) {
        passed.push(match leaves(entry, &places, Some(position))[..] {
            [leaf @ Leaf { way: [], given: ArgumentType::Buffer(dtype), .. }] => {
                let takes = ParameterType::Buffer { element: Some(dtype), writable: true };
                writer.load(leaf, &format!("{}*", type_name(CPP, dtype)), takes)
            }
            [leaf @ Leaf { way: [], given: ArgumentType::Scalar(dtype), .. }] => writer.load_number(leaf, dtype),
            // Empty braces are a null pointer, an empty optional or a struct of zeros, as the parameter asks.
            [Leaf { way: [], given: ArgumentType::None, .. }] => "{}".into(),
            _ => {
                return Err(writer.misfit(format!(
                    "is chosen by its arguments' types, so argument {} must be a tensor, `None` or a typed scalar such as \"i32(n)\"",
                    position + 1
                )));
            }
        });
    }
    writer.finish(&format!("{name}({})", passed.join(", ")), None, &leaves(entry, &places, None))
}

impl<'a> Writer<'a> {
    fn new(name: &str, values: usize, language: Language, path: &'a str) -> Writer<'a> {
        let unset = Parameter { name: String::new(), takes: ParameterType::Opaque { size: 0 }, optional: true };
        let signature = Signature { entry: name.into(), parameters: Some(vec![unset; values]), ..Signature::default() };
        Writer {
            path,
            language,
            call: Call { signature, declarations: String::new(), statements: String::new() },
            locals: 0,
        }
    }

    fn misfit(&self, problem: String) -> Fault {
        FaultKind::Build.because(format!("{}: `{}` {problem}", self.path, self.call.signature.entry))
    }

    fn differs<T>(&self, wanted: &str, label: &str, given: &str) -> Result<T> {
        Err(self.misfit(format!("takes {wanted} as {label}, but `args` gives {given}")))
    }

    /// Declares a variable. C89 wants all of them before the first statement.
    fn local(&mut self, of_type: &str, suffix: &str) -> String {
        self.locals += 1;
        let name = format!("kernspec_{}", self.locals);
        self.call.declarations += &format!("{of_type} {name}{suffix};\n");
        name
    }

    fn zeroed(&mut self, size: usize) -> Result<String> {
        if size > MAX_STRUCT_BYTES {
            return Err(self.misfit(format!("takes a struct of {size} bytes, and the limit is {MAX_STRUCT_BYTES}")));
        }
        Ok(self.local("char", &format!("[{}] __attribute__((aligned(64))) = {{0}}", size.max(1))))
    }

    fn copy(&mut self, to: &str, from: &str, size: &str) {
        self.call.statements += &format!("__builtin_memcpy({to}, {from}, {size});\n");
    }

    fn note(&mut self, leaf: Leaf, takes: ParameterType) {
        let parameters = self.call.signature.parameters.get_or_insert_default();
        parameters[leaf.position] = Parameter { name: String::new(), takes, optional: false };
    }

    /// A variable that holds the value.
    fn load(&mut self, leaf: Leaf, of_type: &str, takes: ParameterType) -> String {
        let name = self.local(of_type, "");
        self.copy(&format!("&{name}"), &format!("kernspec_arguments[{}]", leaf.position), &format!("sizeof {name}"));
        self.note(leaf, takes);
        name
    }

    fn load_number(&mut self, leaf: Leaf, dtype: Dtype) -> String {
        self.load(leaf, type_name(self.language, dtype), ParameterType::Scalar { dtype, lanes: 1 })
    }

    /// The expression to pass.
    fn parameter(&mut self, of_type: Type, leaves: &[Leaf], label: &str) -> Result<String> {
        let is_whole = matches!(leaves, [Leaf { way: [], given, .. }] if *given != ArgumentType::None);
        match of_type.shape() {
            Shape::Struct | Shape::Other if !is_whole => {
                let image = self.zeroed(of_type.size())?;
                self.store(of_type, leaves, &image, label)?;
                match of_type.spelling() {
                    _ if self.language == CPP => Ok(format!("kernspec_image{{{image}}}")),
                    Some(name) => Ok(format!("*({name}*){image}")),
                    None => self.differs("a type with no name", label, "a value for it"),
                }
            }
            _ => self.value(of_type, leaves, label),
        }
    }

    /// An expression for a number or a pointer.
    fn value(&mut self, of_type: Type, leaves: &[Leaf], label: &str) -> Result<String> {
        let (shape, leaf) = (of_type.shape(), leaves[0]);
        let is_number = matches!(leaf.given, ArgumentType::Scalar(_) | ArgumentType::Untyped);
        match shape {
            Shape::Pointer(pointee) if !leaf.way.is_empty() => return self.pointer_to(pointee, leaves, label),
            // A reference is never null, and one to a number takes a number.
            Shape::Reference(target) if !leaf.way.is_empty() || is_number || leaf.given == ArgumentType::None => {
                return self.pointer_to(target, leaves, label);
            }
            _ if !leaf.way.is_empty() => return self.differs("a scalar", label, "a table or a list"),
            _ => {}
        }
        match (takes(of_type), leaf.given) {
            (_, ArgumentType::Local) => self.differs("no local memory", label, "some"),
            (_, ArgumentType::Text) => self.differs("no text", label, "some: list the codes of its letters, and a 0"),
            (ParameterType::Scalar { .. }, ArgumentType::None) => self.differs("a scalar", label, "`None`"),
            (_, ArgumentType::None) => Ok("(void*)0".into()),
            (ParameterType::Buffer { element: Some(pointee), .. }, ArgumentType::Buffer(dtype))
                if pointee != dtype && !carries(pointee, dtype) =>
            {
                self.differs(&format!("a pointer to {pointee}"), label, &format!("a tensor of {dtype}"))
            }
            (ParameterType::Buffer { writable, .. }, ArgumentType::Buffer(dtype)) => {
                Ok(self.load(leaf, "void*", ParameterType::Buffer { element: Some(dtype), writable }))
            }
            (ParameterType::Scalar { .. }, ArgumentType::Buffer(_)) => self.differs("a scalar", label, "a tensor"),
            (_, ArgumentType::Buffer(_)) => {
                self.differs("something other than a pointer to numbers", label, "a tensor")
            }
            _ if matches!(shape, Shape::Pointer(_)) => self.differs("a pointer", label, "a scalar"),
            _ if matches!(shape, Shape::Struct) => {
                self.differs("a struct", label, "a scalar: write a table of its members")
            }
            (_, ArgumentType::Scalar(dtype)) | (ParameterType::Scalar { dtype, .. }, ArgumentType::Untyped) => {
                Ok(self.load_number(leaf, dtype))
            }
            (_, ArgumentType::Untyped) => {
                self.differs("a number of no dtype", label, "one with no type: write \"f64(…)\"")
            }
        }
    }

    /// The address of a new `pointee`, or of as many as a list gives.
    fn pointer_to(&mut self, pointee: Type, leaves: &[Leaf], label: &str) -> Result<String> {
        if pointee.size() == 0 {
            return self.differs("a pointer to a type that the source does not define", label, "its contents");
        }
        let last = leaves.last().and_then(|leaf| leaf.way.first()?.parse::<usize>().ok());
        let Some(last) = last.filter(|_| !matches!(pointee.shape(), Shape::Array(..))) else {
            let image = self.zeroed(pointee.size())?;
            return self.store(pointee, leaves, &image, label).map(|()| format!("(void*){image}"));
        };
        let image = self.zeroed(pointee.size().saturating_mul(last + 1))?;
        self.store_items(pointee, last + 1, leaves, &image, label).map(|()| format!("(void*){image}"))
    }

    /// Writes the `leaves` into the zeroed value at the address `at`.
    fn store(&mut self, of_type: Type, leaves: &[Leaf], at: &str, label: &str) -> Result<()> {
        let leaf = leaves[0];
        match (of_type.shape(), takes(of_type), leaf.way, leaf.given) {
            (Shape::Reference(_), ..) => {}
            (_, _, [], ArgumentType::None) => return Ok(()),
            (Shape::Struct, _, [_, ..], _) => return self.store_members(of_type, leaves, at, label),
            (Shape::Array(element, length), _, [_, ..], _) => {
                return self.store_items(element, length, leaves, at, label);
            }
            (
                Shape::Array(..),
                all @ ParameterType::Scalar { .. },
                [],
                ArgumentType::Scalar(_) | ArgumentType::Untyped,
            ) => {
                self.note(leaf, all);
                self.copy(at, &format!("kernspec_arguments[{}]", leaf.position), &of_type.size().to_string());
                return Ok(());
            }
            (Shape::Array(..), ..) => return self.differs("an array", label, "no list"),
            (Shape::Other, ..) => return self.differs("a type that has no dtype", label, "a value for it"),
            _ => {}
        }
        let value = self.value(of_type, leaves, label)?;
        let held = match takes(of_type) {
            ParameterType::Scalar { dtype, .. } => type_name(self.language, dtype),
            _ => "void*",
        };
        let converted = self.local(held, "");
        self.call.statements += &format!("{converted} = ({held}){value};\n");
        self.copy(at, &format!("&{converted}"), &format!("sizeof {converted}"));
        Ok(())
    }

    fn store_items(&mut self, element: Type, length: usize, leaves: &[Leaf], at: &str, label: &str) -> Result<()> {
        for (name, inner) in by_first_step(leaves) {
            let Some(index) = name.parse::<usize>().ok().filter(|&index| index < length) else {
                return self.differs(&format!("a list of {length}"), label, &format!("the item `{name}`"));
            };
            let at = format!("{at} + {}", index * element.size());
            self.store(element, &inner, &at, &format!("item {index} of {label}"))?;
        }
        Ok(())
    }

    fn store_members(&mut self, of_type: Type, leaves: &[Leaf], at: &str, label: &str) -> Result<()> {
        let members = of_type.members();
        for (name, inner) in by_first_step(leaves) {
            let member = match (name.parse::<usize>(), &members[..]) {
                // `std::array` is a struct around one array.
                (Ok(_), [only]) if matches!(only.of_type.shape(), Shape::Array(..)) => {
                    return self.store(only.of_type, leaves, &format!("{at} + {}", only.offset), label);
                }
                (Ok(index), _) => members.get(index),
                (Err(_), _) => members.iter().rfind(|member| member.name == name),
            };
            let Some(member) = member else {
                let help = suggest(name, members.iter().map(|member| member.name));
                return Err(self.misfit(format!("has no member `{name}` in {label}: {help}")));
            };
            let label = format!("`{}` of {label}", member.name);
            if member.is_bit_field {
                return self.differs("a bit field", &label, "a value for it, which kernspec cannot set");
            }
            self.store(member.of_type, &inner, &format!("{at} + {}", member.offset), &label)?;
        }
        Ok(())
    }

    /// Makes the `call`, and stores the outputs that it returns. The type of its result is not known in every case.
    fn finish(mut self, call: &str, result: Option<Type>, outputs: &[Leaf]) -> Result<Call> {
        if outputs.is_empty() {
            self.call.statements += &format!("(void){call};\n");
            return Ok(self.call);
        }
        let before = std::mem::take(&mut self.call.statements);
        for &leaf in outputs {
            let ArgumentType::Buffer(dtype) = leaf.given else { continue };
            let (value, returned) = self.part_of_result(result, leaf.way)?;
            let returned = returned.unwrap_or(dtype);
            // A 16-bit float may come back as its bits.
            let (held, returned) = if carries(returned, dtype) { (returned, dtype) } else { (dtype, returned) };
            let target = self.load(leaf, "void*", ParameterType::Scalar { dtype: returned, lanes: 1 });
            let (held, position) = (type_name(self.language, held), leaf.position + 1);
            let converted = self.local(held, "");
            self.call.statements += &format!("{converted} = ({held}){value};\n");
            if !dtype.is_float() {
                self.call.statements +=
                    &format!("if ((long double){converted} != (long double){value}) return {position};\n");
            }
            self.copy(&target, &format!("&{converted}"), &format!("sizeof {converted}"));
        }
        let held = if self.language == CPP { "auto".into() } else { format!("__typeof__({call})") };
        self.call.statements = format!("{before}{{\n{held} kernspec_result = {call};\n{}}}\n", self.call.statements);
        Ok(self.call)
    }

    /// The expression for a returned number, or for a member of a returned struct by its position, and its dtype.
    fn part_of_result(&self, result: Option<Type>, way: &[String]) -> Result<(String, Option<Dtype>)> {
        let refuse = |what: &str| self.misfit(format!("returns {what}, so `returns` does not fit it"));
        let (value, of_type) = match (result, way.first().and_then(|index| index.parse::<usize>().ok())) {
            (None, None) => return Ok(("kernspec_result".into(), None)),
            (None, Some(index)) => return Ok((format!("std::get<{index}>(kernspec_result)"), None)),
            (Some(result), None) => ("kernspec_result".into(), result),
            (Some(result), Some(index)) if !matches!(result.shape(), Shape::Struct) => match index {
                0 => ("kernspec_result".into(), result),
                _ => return Err(refuse("one value")),
            },
            (Some(result), Some(index)) => match result.members().get(index) {
                // The members of a `std::tuple` are the library's own, in an order of its own.
                Some(member) if member.name.starts_with('_') && self.language == CPP => {
                    return self.part_of_result(None, way);
                }
                Some(member) => (format!("kernspec_result.{}", member.name), member.of_type),
                None => return Err(refuse(&format!("a struct of {} members", result.members().len()))),
            },
        };
        match (of_type.shape(), takes(of_type)) {
            (_, ParameterType::Scalar { dtype, lanes: 1 }) => Ok((value, Some(dtype))),
            (Shape::Void, _) => Err(refuse("nothing")),
            (Shape::Struct, _) => Err(refuse("a struct: list an output or \"None\" for each member")),
            _ => Err(refuse("no number")),
        }
    }
}

/// Groups the leaves by the first step of their way, which they then lack.
fn by_first_step<'a>(leaves: &[Leaf<'a>]) -> Vec<(&'a str, Vec<Leaf<'a>>)> {
    let inner = |group: &[Leaf<'a>]| group.iter().map(|leaf| Leaf { way: &leaf.way[1..], ..*leaf }).collect();
    let groups = leaves.chunk_by(|one, next| one.way[0] == next.way[0]);
    groups.map(|group| (group[0].way[0].as_str(), inner(group))).collect()
}
