//! Reads the functions of a compiled C or C++ file, and the true types of their parameters, from its DWARF.
//!
//! It reads an object file and not the library, since Apple's linker leaves DWARF behind in the objects.

use std::collections::{HashMap, HashSet};
use std::error::Error;

use gimli::{AttributeValue, DwTag, DwarfSections, EndianSlice, NativeEndian, SectionId, UnitRef, constants as dw};
use kernspec_oracles::dtype::Dtype;
use object::{BinaryFormat, Object, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Reader<'a> = EndianSlice<'a, NativeEndian>;

/// What is needed of one debugging information entry. Entries refer to each other by their offsets.
struct Die {
    tag: DwTag,
    name: String,
    symbol: String,
    parent: Option<usize>,
    children: Vec<usize>,
    of_type: Option<usize>,
    /// The declaration that a definition completes.
    specification: Option<usize>,
    size: usize,
    encoding: Option<gimli::DwAte>,
    /// A member's offset, or the length of an array's axis.
    number: Option<usize>,
    /// The line and the column.
    position: [u64; 2],
    is_declaration: bool,
    is_bit_field: bool,
    is_vector: bool,
}

pub struct DebugInfo {
    dies: HashMap<usize, Die>,
    /// The symbols that other files could use, less the weak ones of templates and inline functions.
    globals: HashSet<String>,
}

pub struct Function<'a> {
    /// With its namespaces and classes.
    pub name: String,
    /// A name is empty where the source gives none.
    pub parameters: Vec<(&'a str, Type<'a>)>,
    pub result: Type<'a>,
}

/// A type as it was written, or a part of an array.
#[derive(Clone, Copy)]
pub struct Type<'a> {
    info: &'a DebugInfo,
    /// `None` is `void`.
    at: Option<usize>,
    /// The outer axes of an array that have been indexed.
    axes_taken: usize,
}

/// What a type is, behind its typedefs, qualifiers and enums.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    Void,
    Number(Dtype),
    /// Plain `char`, which stands for bytes of any kind.
    Char,
    Pointer(Type<'a>),
    Reference(Type<'a>),
    Array(Type<'a>, usize),
    /// A struct, a class or a union.
    Struct,
    /// Such as a SIMD vector, whose lanes say nothing of what it holds, a complex number or a function.
    Other,
}

pub struct Member<'a> {
    pub name: &'a str,
    pub offset: usize,
    pub of_type: Type<'a>,
    pub is_bit_field: bool,
}

impl DebugInfo {
    pub fn read(object: &[u8]) -> Result<DebugInfo> {
        let file = object::File::parse(object)?;
        let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
        let globals = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
        // A weak function in C is an ordinary one that another file may replace.
        let globals = globals.filter_map(|symbol| {
            let name = symbol.name().ok()?.strip_prefix(prefix)?;
            (!symbol.is_weak() || !name.starts_with("_Z")).then(|| name.to_owned())
        });
        let mut info = DebugInfo { dies: HashMap::new(), globals: globals.collect() };
        let sections = DwarfSections::load(|id| relocated_section(&file, id))?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, NativeEndian));
        if let Some(header) = dwarf.units().next()? {
            let unit = dwarf.unit(header)?;
            info.add(unit.unit_ref(&dwarf), unit.entries_tree(None)?.root()?, None)?;
        }
        Ok(info)
    }

    fn add<'a>(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        node: gimli::EntriesTreeNode<'_, '_, Reader<'a>>,
        parent: Option<usize>,
    ) -> Result<usize> {
        let entry = node.entry();
        let text = |key| -> Result<String> {
            let text = entry.attr_value(key).map(|text| unit.attr_string(text)).transpose()?;
            Ok(text.map(|text| text.to_string_lossy().into_owned()).unwrap_or_default())
        };
        let number = |key| entry.attr(key).and_then(|attribute| attribute.udata_value());
        let link = |key| if let Some(AttributeValue::UnitRef(to)) = entry.attr_value(key) { Some(to.0) } else { None };
        let length = || number(dw::DW_AT_count).or_else(|| number(dw::DW_AT_upper_bound)?.checked_add(1));
        let (at, mut die) = (
            entry.offset().0,
            Die {
                tag: entry.tag(),
                name: text(dw::DW_AT_name)?,
                symbol: text(dw::DW_AT_linkage_name)?,
                parent,
                children: Vec::new(),
                of_type: link(dw::DW_AT_type),
                specification: link(dw::DW_AT_specification),
                size: number(dw::DW_AT_byte_size).unwrap_or(0) as usize,
                encoding: if let Some(AttributeValue::Encoding(it)) = entry.attr_value(dw::DW_AT_encoding) {
                    Some(it)
                } else {
                    None
                },
                number: number(dw::DW_AT_data_member_location).or_else(length).map(|number| number as usize),
                position: [dw::DW_AT_decl_line, dw::DW_AT_decl_column].map(|key| number(key).unwrap_or(0)),
                is_declaration: entry.has_attr(dw::DW_AT_declaration),
                is_bit_field: entry.has_attr(dw::DW_AT_bit_size),
                is_vector: entry.has_attr(dw::DW_AT_GNU_vector),
            },
        );
        let mut children = node.children();
        while let Some(child) = children.next()? {
            // The bodies of optimised functions are most of the tree.
            if ![dw::DW_TAG_inlined_subroutine, dw::DW_TAG_GNU_call_site].contains(&child.entry().tag()) {
                die.children.push(self.add(unit, child, Some(at))?);
            }
        }
        self.dies.insert(at, die);
        Ok(at)
    }

    fn type_at(&self, at: Option<usize>) -> Type<'_> {
        Type { info: self, at, axes_taken: 0 }
    }

    fn children<'a>(&'a self, die: &'a Die) -> impl Iterator<Item = &'a Die> {
        die.children.iter().map(|child| &self.dies[child])
    }

    /// The entry that has the name and the scope of a definition.
    fn declaration<'a>(&'a self, die: &'a Die) -> &'a Die {
        die.specification.and_then(|at| self.dies.get(&at)).unwrap_or(die)
    }

    fn function<'a>(&'a self, die: &'a Die) -> Function<'a> {
        let declared = self.declaration(die);
        let scopes = std::iter::successors(Some(declared), |die| self.dies.get(&die.parent?));
        let is_named = |die: &&Die| die.tag != dw::DW_TAG_compile_unit && !die.name.is_empty();
        let mut names = Vec::from_iter(scopes.filter(is_named).map(|die| die.name.as_str()));
        names.reverse();
        let parameters = self.children(die).filter(|child| child.tag == dw::DW_TAG_formal_parameter);
        Function {
            name: names.join("::"),
            parameters: parameters.map(|child| (child.name.as_str(), self.type_at(child.of_type))).collect(),
            result: self.type_at(die.of_type.or(declared.of_type)),
        }
    }

    /// In order of their lines. An optimised copy of a function has no name, and an unused `static` one may be missing.
    fn definitions(&self) -> Vec<&Die> {
        let is_definition = |die: &Die| {
            die.tag == dw::DW_TAG_subprogram && !die.is_declaration && !self.declaration(die).name.is_empty()
        };
        let mut found = Vec::from_iter(self.dies.iter().filter(|(_, die)| is_definition(die)));
        found.sort_by_key(|&(at, die)| (die.position.max(self.declaration(die).position), *at));
        found.into_iter().map(|(_, die)| die).collect()
    }

    /// The functions that other files could call: neither `static`, nor `inline`, nor templates, nor `main`.
    pub fn global_functions(&self) -> Vec<Function<'_>> {
        let is_global = |die: &&Die| {
            let declared = self.declaration(die);
            let symbol = [&die.symbol, &declared.symbol].into_iter().find(|symbol| !symbol.is_empty());
            self.globals.contains(symbol.unwrap_or(&declared.name)) && declared.name != "main"
        };
        self.definitions().into_iter().filter(is_global).map(|die| self.function(die)).collect()
    }

    /// The function `name`, from the type of a `variable` that points to it. `None` if that points to something else.
    pub fn function_behind(&self, variable: &str, name: &str) -> Option<Function<'_>> {
        let pointer = self.dies.values().find(|die| die.tag == dw::DW_TAG_variable && die.name == variable)?;
        let Shape::Pointer(pointee) = self.type_at(pointer.of_type).shape() else { return None };
        let typed = self.function(pointee.bare().0.filter(|die| die.tag == dw::DW_TAG_subroutine_type)?);
        // Only a definition has the parameters' names.
        let stem = |name: &str| name.split('<').next().and_then(|name| name.rsplit("::").next()).map(String::from);
        let named = self.definitions().into_iter().filter(|die| stem(&self.declaration(die).name) == stem(name));
        let defined = named.map(|die| self.function(die)).find(|it| it.parameters.len() == typed.parameters.len());
        let names = defined.into_iter().flat_map(|it| it.parameters).map(|(name, _)| name).chain(std::iter::repeat(""));
        let parameters = names.zip(typed.parameters).map(|(name, (_, of_type))| (name, of_type)).collect();
        Some(Function { name: name.into(), parameters, result: typed.result })
    }
}

impl<'a> Type<'a> {
    fn chain(self) -> impl Iterator<Item = &'a Die> {
        std::iter::successors(self.at.and_then(|at| self.info.dies.get(&at)), |die| self.info.dies.get(&die.of_type?))
    }

    /// The entry behind typedefs, qualifiers and enums, and whether one of those was `const`.
    fn bare(self) -> (Option<&'a Die>, bool) {
        const TRANSPARENT: [DwTag; 6] = [
            dw::DW_TAG_const_type,
            dw::DW_TAG_typedef,
            dw::DW_TAG_volatile_type,
            dw::DW_TAG_restrict_type,
            dw::DW_TAG_atomic_type,
            dw::DW_TAG_enumeration_type,
        ];
        let mut outer = self.chain().take_while(|die| TRANSPARENT.contains(&die.tag));
        (self.chain().find(|die| !TRANSPARENT.contains(&die.tag)), outer.any(|die| die.tag == dw::DW_TAG_const_type))
    }

    pub fn shape(self) -> Shape<'a> {
        let Some(die) = self.bare().0 else { return Shape::Void };
        let inner = self.info.type_at(die.of_type);
        match die.tag {
            dw::DW_TAG_pointer_type => Shape::Pointer(inner),
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => Shape::Reference(inner),
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => Shape::Struct,
            dw::DW_TAG_array_type if !die.is_vector => {
                let length = self.info.children(die).nth(self.axes_taken).and_then(|axis| axis.number).unwrap_or(0);
                let is_last = self.axes_taken + 1 >= die.children.len();
                Shape::Array(if is_last { inner } else { Type { axes_taken: self.axes_taken + 1, ..self } }, length)
            }
            dw::DW_TAG_base_type if die.name == "char" => Shape::Char,
            _ => dtype(die).map_or(Shape::Other, Shape::Number),
        }
    }

    /// The type of an array's innermost elements, or else this one.
    pub fn element(self) -> Type<'a> {
        if let Shape::Array(element, _) = self.shape() { element.element() } else { self }
    }

    pub fn is_const(self) -> bool {
        self.bare().1 || self.element().bare().1
    }

    /// Zero for an incomplete type.
    pub fn size(self) -> usize {
        match self.shape() {
            Shape::Array(element, length) => element.size().saturating_mul(length),
            Shape::Pointer(_) | Shape::Reference(_) => size_of::<usize>(),
            _ => self.bare().0.map_or(0, |die| die.size),
        }
    }

    /// How C names a struct or a union.
    pub fn spelling(self) -> Option<String> {
        let die = self.chain().find(|die| !die.name.is_empty())?;
        Some(match die.tag {
            dw::DW_TAG_structure_type => format!("struct {}", die.name),
            dw::DW_TAG_union_type => format!("union {}", die.name),
            _ => die.name.clone(),
        })
    }

    pub fn is_union(self) -> bool {
        self.bare().0.is_some_and(|die| die.tag == dw::DW_TAG_union_type)
    }

    /// A struct's members in order, with those of its bases and of its anonymous structs and unions.
    pub fn members(self) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        for die in self.bare().0.into_iter().flat_map(|die| self.info.children(die)) {
            let (of_type, offset) = (self.info.type_at(die.of_type), die.number.unwrap_or(0));
            match die.tag {
                // A static member is only declared here.
                dw::DW_TAG_member if die.is_declaration => {}
                dw::DW_TAG_member if !die.name.is_empty() => {
                    members.push(Member { name: &die.name, offset, of_type, is_bit_field: die.is_bit_field })
                }
                dw::DW_TAG_member | dw::DW_TAG_inheritance => members.extend(
                    of_type.members().into_iter().map(|inner| Member { offset: offset + inner.offset, ..inner }),
                ),
                _ => {}
            }
        }
        members
    }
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

/// `None` for a type that no real dtype matches.
fn dtype(die: &Die) -> Option<Dtype> {
    let candidates: &[Dtype] = match die.encoding? {
        _ if die.name == "__bf16" => &[Dtype::Bf16],
        dw::DW_ATE_float => &[Dtype::F16, Dtype::F32, Dtype::F64],
        dw::DW_ATE_signed | dw::DW_ATE_signed_char => &[Dtype::I8, Dtype::I16, Dtype::I32, Dtype::I64],
        dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char => &[Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64],
        dw::DW_ATE_boolean => &[Dtype::Bool],
        _ => &[],
    };
    candidates.iter().copied().find(|dtype| dtype.size() == die.size)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use super::*;
    use crate::backend::c::parameters::takes;
    use crate::language::ParameterType;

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
        let info = DebugInfo::read(&fs::read(folder.path().join("k.o")).unwrap()).unwrap();
        let line = |function: &Function| {
            let parameter = |&(name, of_type): &(&str, Type)| match takes(of_type) {
                ParameterType::Buffer { element, writable } => {
                    format!("{}{}* {name}", if writable { "" } else { "const " }, element.map_or("?", Dtype::name))
                }
                ParameterType::Scalar { dtype, .. } => format!("{dtype} {name}"),
                _ => format!("? {name}"),
            };
            format!("{}({})", function.name, Vec::from_iter(function.parameters.iter().map(parameter)).join(", "))
        };
        let expected = [
            "f(u64 n, const f64* x, f32* y, const u8* b, bool c)",
            "g(?* p, ? q, ? rows, u16* h, ?* v, ?* c, ?* w, ?* s)",
        ];
        assert_eq!(Vec::from_iter(info.global_functions().iter().map(line)), expected);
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
