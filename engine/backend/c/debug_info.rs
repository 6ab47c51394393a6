//! Reads the functions of a compiled C file, and the true types of their parameters, from its DWARF.
//!
//! It reads an object file and not the library, since Apple's linker leaves DWARF behind in the objects.

use std::collections::HashSet;
use std::error::Error;

use gimli::{AttributeValue, DwarfSections, EndianSlice, NativeEndian, SectionId, UnitRef, constants as dw};
use kernspec_oracles::dtype::Dtype;
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

use crate::language::{Parameter, ParameterType, Signature};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Reader<'a> = EndianSlice<'a, NativeEndian>;
type Unit<'a> = UnitRef<'a, Reader<'a>>;
/// One node of the tree of debugging information.
type Die<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

pub struct Function {
    pub signature: Signature,
    /// Other files could call it: it is neither `static` nor only `inline`.
    pub is_global: bool,
}

/// The functions that an object file defines, in order of their lines. An unused `static` one may be missing.
pub fn functions(object: &[u8]) -> Result<Vec<Function>> {
    let file = object::File::parse(object)?;
    let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
    let globals = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    let globals: HashSet<&str> = globals.filter_map(|symbol| symbol.name().ok()?.strip_prefix(prefix)).collect();
    let sections = DwarfSections::load(|id| relocated_section(&file, id))?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, NativeEndian));

    let (mut found, mut headers) = (Vec::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let unit = unit.unit_ref(&dwarf);
        for die in children(unit, None, dw::DW_TAG_subprogram)? {
            // An optimised copy of a function has no name. It points to the entry that has.
            let entry = name(unit, &die)?;
            if entry.is_empty() || die.has_attr(dw::DW_AT_declaration) {
                continue;
            }
            let parameter = |die| -> Result<Parameter> {
                Ok(Parameter { name: name(unit, &die)?, takes: parameter_type(unit, &die)?, optional: false })
            };
            let parameters = children(unit, Some(&die), dw::DW_TAG_formal_parameter)?.into_iter().map(parameter);
            let (is_global, parameters) = (globals.contains(entry.as_str()), Some(parameters.collect::<Result<_>>()?));
            let signature = Signature { entry, parameters, ..Signature::default() };
            let position = [dw::DW_AT_decl_line, dw::DW_AT_decl_column].map(|key| number(&die, key));
            found.push((position, Function { signature, is_global }));
        }
    }
    found.sort_by_key(|(position, _)| *position);
    Ok(found.into_iter().map(|(_, function)| function).collect())
}

/// In an ELF object, offsets into other sections are zero until relocated. Mach-O and COFF store them in place.
fn relocated_section(file: &object::File, id: SectionId) -> Result<Vec<u8>> {
    let Some(section) = file.section_by_name(id.name()) else { return Ok(Vec::new()) };
    let mut bytes = section.data()?.to_vec();
    for (offset, relocation) in section.relocations() {
        if let (RelocationKind::Absolute, RelocationTarget::Symbol(symbol)) = (relocation.kind(), relocation.target())
            && !relocation.has_implicit_addend()
        {
            let value = file.symbol_by_index(symbol)?.address().wrapping_add_signed(relocation.addend());
            let field = bytes.iter_mut().skip(offset as usize).take(usize::from(relocation.size() / 8));
            field.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
    }
    Ok(bytes)
}

/// The children of `parent`, or of the unit's root, that have this tag.
fn children<'a>(unit: Unit<'a>, parent: Option<&Die<'a>>, tag: gimli::DwTag) -> Result<Vec<Die<'a>>> {
    let mut tree = unit.unit.entries_tree(parent.map(Die::offset))?;
    let (mut found, mut nodes) = (Vec::new(), tree.root()?.children());
    while let Some(node) = nodes.next()? {
        found.extend((node.entry().tag() == tag).then(|| node.entry().clone()));
    }
    Ok(found)
}

/// Empty if it has none.
fn name<'a>(unit: Unit<'a>, die: &Die<'a>) -> Result<String> {
    let name = die.attr_value(dw::DW_AT_name).map(|name| unit.attr_string(name)).transpose()?;
    Ok(name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default())
}

fn number(die: &Die, key: gimli::DwAt) -> u64 {
    die.attr(key).and_then(|attribute| attribute.udata_value()).unwrap_or(0)
}

/// The type that `die` refers to, and whether it is `const`. It looks through typedefs, qualifiers, enums and arrays,
/// but not through SIMD vectors, whose lanes say nothing of what they hold. `None` is `void`.
fn bare_type<'a>(unit: Unit<'a>, die: &Die<'a>) -> Result<(Option<Die<'a>>, bool)> {
    let (mut next, mut is_const) = (die.attr_value(dw::DW_AT_type), false);
    while let Some(AttributeValue::UnitRef(offset)) = next {
        let die = unit.unit.entry(offset)?;
        match die.tag() {
            dw::DW_TAG_const_type => is_const = true,
            dw::DW_TAG_typedef | dw::DW_TAG_volatile_type | dw::DW_TAG_restrict_type | dw::DW_TAG_atomic_type => {}
            dw::DW_TAG_enumeration_type => {}
            dw::DW_TAG_array_type if !die.has_attr(dw::DW_AT_GNU_vector) => {}
            _ => return Ok((Some(die), is_const)),
        }
        next = die.attr_value(dw::DW_AT_type);
    }
    Ok((None, is_const))
}

fn parameter_type<'a>(unit: Unit<'a>, parameter: &Die<'a>) -> Result<ParameterType> {
    let declared = bare_type(unit, parameter)?.0.ok_or("a parameter has no type")?;
    let opaque = ParameterType::Opaque { size: number(&declared, dw::DW_AT_byte_size) as usize };
    if declared.tag() != dw::DW_TAG_pointer_type {
        return Ok(dtype(unit, &declared)?.map_or(opaque, |dtype| ParameterType::Scalar { dtype, lanes: 1 }));
    }
    let (pointee, is_const) = bare_type(unit, &declared)?;
    let element = match pointee {
        Some(pointee) if [dw::DW_TAG_pointer_type, dw::DW_TAG_subroutine_type].contains(&pointee.tag()) => {
            return Ok(opaque);
        }
        Some(pointee) => dtype(unit, &pointee)?,
        None => None,
    };
    Ok(ParameterType::Buffer { element, writable: !is_const })
}

/// `None` for a struct, a complex number, or any other type that no real dtype matches.
fn dtype<'a>(unit: Unit<'a>, die: &Die<'a>) -> Result<Option<Dtype>> {
    let Some(AttributeValue::Encoding(encoding)) = die.attr_value(dw::DW_AT_encoding) else { return Ok(None) };
    let name = name(unit, die)?;
    let candidates: &[Dtype] = match encoding {
        // Plain `char` stands for bytes of any kind.
        _ if name == "char" => &[],
        _ if name == "__bf16" => &[Dtype::Bf16],
        dw::DW_ATE_float => &[Dtype::F16, Dtype::F32, Dtype::F64],
        dw::DW_ATE_signed | dw::DW_ATE_signed_char => &[Dtype::I8, Dtype::I16, Dtype::I32, Dtype::I64],
        dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char => &[Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64],
        dw::DW_ATE_boolean => &[Dtype::Bool],
        _ => &[],
    };
    Ok(candidates.iter().copied().find(|dtype| dtype.size() as u64 == number(die, dw::DW_AT_byte_size)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;

    const SOURCE: &str = "typedef const unsigned char* bytes; typedef struct { float a; } pair; struct hidden;
        typedef long long wide __attribute__((vector_size(32))); typedef unsigned short half;
        static int helper(int x) { return x; }
        void declared(int);
        void f(__SIZE_TYPE__ n, const __typeof__(1.0) x[restrict n], float (*y)[4], bytes b, _Bool c) { declared(1); }
        int g(pair* p, pair q, float** rows, half* const h, void* v, char* c, wide* w, struct hidden* s) {
            return helper(*h);
        }";

    fn check(command: &mut Command) {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("k.c"), SOURCE).unwrap();
        assert!(command.args(["-O2", "-gdwarf-4", "-c", "k.c"]).current_dir(&folder).status().unwrap().success());
        let found = functions(&fs::read(folder.path().join("k.o")).unwrap()).unwrap();
        let line = |function: &Function| {
            let parameter = |Parameter { name, takes, .. }: &Parameter| match takes {
                ParameterType::Buffer { element, writable } => {
                    format!("{}{}* {name}", if *writable { "" } else { "const " }, element.map_or("?", Dtype::name))
                }
                ParameterType::Scalar { dtype, .. } => format!("{dtype} {name}"),
                _ => format!("? {name}"),
            };
            let parameters = Vec::from_iter(function.signature.parameters.iter().flatten().map(parameter));
            format!("{}({})", function.signature.entry, parameters.join(", "))
        };
        let expected = [
            "f(u64 n, const f64* x, f32* y, const u8* b, bool c)",
            "g(?* p, ? q, ? rows, u16* h, ?* v, ?* c, ?* w, ?* s)",
        ];
        assert_eq!(Vec::from_iter(found.iter().filter(|function| function.is_global).map(line)), expected);
    }

    #[test]
    fn parameters_have_the_types_that_the_compiler_gave_them() {
        check(&mut Command::new("cc"));
    }

    #[test]
    #[ignore = "needs Clang"]
    fn the_objects_of_each_system_read_alike() {
        // Debian's PoCL installs a Clang whose name has its version.
        let clang = glob::glob("/usr/bin/clang-[0-9]*").unwrap().flatten().next().unwrap_or("clang".into());
        for target in ["x86_64-linux-gnu", "aarch64-linux-gnu", "arm64-apple-macos", "x86_64-w64-mingw32"] {
            check(Command::new(&clang).arg(format!("--target={target}")));
        }
    }
}
