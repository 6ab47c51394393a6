//! Asks the driver for a kernel's parameters and their types.

use kernspec_oracles::dtype::Dtype;
use ocl::ffi;

use super::api::{self, Kernel, Program};
use super::compile::Compiler;
use crate::backend::{FaultKind, Result};
use crate::language::opencl::{is_image, type_name};
use crate::language::{Entry, Parameter, ParameterType, choose_entry};

/// The dtypes that OpenCL C has a type for.
const NUMBERS: [Dtype; 11] = {
    use Dtype::*;
    [F64, F32, F16, I64, I32, I16, I8, U64, U32, U16, U8]
};
const LANES: [usize; 6] = [1, 2, 3, 4, 8, 16];

/// The name of the kernel that `entry` asks for.
pub fn choose(program: &Program, entry: &Entry, path: &str) -> Result<String> {
    let names = program.kernel_names()?;
    let position = choose_entry(&Vec::from_iter(names.iter().map(String::as_str)), entry.name.as_deref(), path)?;
    Ok(names[position].clone())
}

/// A parameter as the driver reports it.
pub struct Declared {
    name: String,
    /// The type's name, without the `*` of a pointer.
    type_name: String,
    is_pointer: bool,
    space: u32,
    is_const: bool,
}

impl Declared {
    pub fn all_of(kernel: &Kernel) -> api::Result<Vec<Declared>> {
        let declared = |index| {
            let written = kernel.parameter_text(index, ffi::CL_KERNEL_ARG_TYPE_NAME)?;
            let qualifiers = kernel.parameter_number(index, ffi::CL_KERNEL_ARG_TYPE_QUALIFIER)?;
            Ok(Declared {
                name: kernel.parameter_text(index, ffi::CL_KERNEL_ARG_NAME)?,
                type_name: written.strip_suffix('*').unwrap_or(&written).trim().to_owned(),
                is_pointer: written.ends_with('*'),
                space: kernel.parameter_number(index, ffi::CL_KERNEL_ARG_ADDRESS_QUALIFIER)? as u32,
                is_const: qualifiers & ffi::CL_KERNEL_ARG_TYPE_CONST != 0,
            })
        };
        (0..kernel.parameter_count()?).map(declared).collect()
    }

    pub fn is_constant_buffer(&self) -> bool {
        self.space == ffi::CL_KERNEL_ARG_ADDRESS_CONSTANT
    }

    fn is_local(&self) -> bool {
        self.space == ffi::CL_KERNEL_ARG_ADDRESS_LOCAL
    }

    pub fn parameter(&self, types: &Typedefs, path: &str) -> Result<Parameter> {
        let Declared { name, type_name, .. } = self;
        let number = types.number(type_name);
        let takes = if self.is_local() {
            ParameterType::Local
        } else if self.space != ffi::CL_KERNEL_ARG_ADDRESS_PRIVATE && !is_image(type_name) {
            let writable = !self.is_const && !self.is_constant_buffer();
            ParameterType::Buffer { element: number.map(|(dtype, _)| dtype), writable }
        } else if let Some((dtype, lanes)) = number {
            ParameterType::Scalar { dtype, lanes }
        } else if let Some(size) = types.size(type_name) {
            ParameterType::Opaque { size }
        } else {
            return Err(FaultKind::Build.because(format!(
                "{path}: `{name}` has type `{type_name}`, but a spec can pass only buffers, numbers and local memory"
            )));
        };
        Ok(Parameter { name: name.clone(), takes, optional: false })
    }
}

/// Every scalar and vector type, with its name.
fn number_types() -> impl Iterator<Item = (String, (Dtype, usize))> {
    NUMBERS.into_iter().flat_map(|dtype| {
        LANES.map(|lanes| {
            let lane = type_name(dtype);
            (if lanes == 1 { lane.to_owned() } else { format!("{lane}{lanes}") }, (dtype, lanes))
        })
    })
}

fn built_in(name: &str) -> Option<(Dtype, usize)> {
    let name = name.replace("unsigned ", "u").replace("signed ", "");
    number_types().find(|(known, _)| *known == name).map(|(_, number)| number)
}

/// The meanings of the source's own type names. The driver reports only the name of a typedef.
#[derive(Default)]
pub struct Typedefs(Vec<Probed>);

struct Probed {
    name: String,
    size: usize,
    number: Option<(Dtype, usize)>,
}

impl Typedefs {
    /// Has the compiler resolve each type, and reads the answer from the `reqd_work_group_size` of an empty kernel.
    pub fn probe<'a>(compiler: &Compiler, parameters: impl Iterator<Item = &'a Declared>) -> Result<Typedefs> {
        let is_own = |each: &&Declared| {
            !each.is_local()
                && !is_image(&each.type_name)
                && each.type_name != "void"
                && built_in(&each.type_name).is_none()
        };
        let own: Vec<&Declared> = parameters.filter(is_own).collect();
        if own.is_empty() {
            return Ok(Typedefs::default());
        }
        let probes: String = own.iter().enumerate().map(|(index, each)| probe_kernel(index, each)).collect();
        // Only Clang has `__builtin_types_compatible_p`. With another compiler, typedefs stay unresolved.
        let Ok(program) = compiler.build("", &probes) else { return Ok(Typedefs::default()) };

        let mut types = Typedefs::default();
        for (index, each) in own.into_iter().enumerate() {
            if let Some([size, code, _]) = program.kernel(&format!("kernspec_probe_{index}"))?.required_block()? {
                let number = (code as usize).checked_sub(2).and_then(|place| number_types().nth(place));
                let size = if each.is_pointer { 0 } else { size as usize };
                types.0.push(Probed { name: each.type_name.clone(), size, number: number.map(|found| found.1) });
            }
        }
        Ok(types)
    }

    fn number(&self, name: &str) -> Option<(Dtype, usize)> {
        built_in(name).or_else(|| self.0.iter().find(|probed| probed.name == name)?.number)
    }

    fn size(&self, name: &str) -> Option<usize> {
        self.0.iter().find(|probed| probed.name == name && probed.size > 0).map(|probed| probed.size)
    }
}

fn probe_kernel(index: usize, parameter: &Declared) -> String {
    let name = &parameter.type_name;
    // A pointee may be an incomplete type, which has no size.
    let size = if parameter.is_pointer { "1".to_owned() } else { format!("sizeof({name})") };
    let mut code = String::from("1\n");
    for (place, (known, (dtype, lanes))) in number_types().enumerate() {
        let condition = match dtype {
            Dtype::F64 => "defined(cl_khr_fp64)",
            Dtype::F16 if lanes > 1 => "defined(cl_khr_fp16)",
            _ => "1",
        };
        code += &format!("#if {condition}\n+ {} * __builtin_types_compatible_p({name}, {known})\n#endif\n", place + 1);
    }
    format!(
        "__kernel __attribute__((reqd_work_group_size({size}, {code}, 1))) void kernspec_probe_{index}(void) {{}}\n"
    )
}
