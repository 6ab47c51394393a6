//! Variables, and the pointers into them. SPIR-V's pointers are logical, so decoding always knows the variable.

use std::rc::Rc;

use spirv::{BuiltIn, Decoration, StorageClass};

use super::{Builder, Meaning, Value};
use crate::code::{Access, Bound, Op, Register, SharedVariable, Space};
use crate::memory::address;
use crate::number::loops::lanes;
use crate::number::sign_extended;
use crate::shader::module::Variable;
use crate::shader::types::{Shape, Type, VALUE_LIMIT};
use crate::shader::{Decoded, Id, MISMATCH, Member, Problem};

/// What the host promises of each member's address, and what each shared variable gets.
const BASE_ALIGNMENT: usize = 16;
/// An index is clamped to this many bytes, so that no stray one lands in another buffer.
const REACH: i64 = 1 << 38;

#[derive(Clone)]
pub struct Pointer {
    pub ty: Rc<Type>,
    pub variable: Id,
    pub class: StorageClass,
    pub target: Target,
    /// What the indices add to the target, in bytes for memory and otherwise in numbers: a constant, and a register.
    pub offset: u64,
    pub dynamic: Option<Register>,
    /// Of the address without `offset`.
    pub alignment: usize,
    /// As the source would write it, such as `w[..].qs`.
    pub name: String,
    /// The indices to check when it is used.
    checks: Vec<Check>,
    pub is_coherent: bool,
    pub is_volatile: bool,
}

#[derive(Clone)]
pub enum Target {
    Registers(Rc<[Register]>),
    /// A variable that only ever holds one constant, as the copy of a lookup table does.
    Table(Rc<[u64]>),
    Private,
    Shared,
    /// A bound block, or a struct within it. Each member has an address of its own.
    Block,
    /// Within a member. It has the register of the member's size.
    Member(Register),
}

#[derive(Clone)]
struct Check {
    index: Register,
    bits: u32,
    length: usize,
    name: String,
}

/// What a variable has been given.
#[derive(PartialEq)]
pub enum Stored {
    Constant(Rc<[u64]>),
    Various,
}

impl Builder<'_> {
    pub fn pointer(&mut self, id: Id) -> Decoded<Pointer> {
        match self.meaning(id)? {
            Meaning::Pointer(pointer) => Ok(pointer),
            Meaning::Value(_) => Err(MISMATCH),
        }
    }

    pub fn declare(&mut self, id: Id, Variable { class, ty, initialiser }: &Variable) -> Decoded<Pointer> {
        let module = self.module;
        let has = |what| module.decoration(id, None, what).is_some();
        let name = module.name(id, None).map(String::from);
        let name = name.unwrap_or_else(|| if has(Decoration::Binding) { String::new() } else { format!("%{id}") });
        let (target, offset) = match class {
            StorageClass::Input => {
                let builtin = module.decoration(id, None, Decoration::BuiltIn).and_then(BuiltIn::from_u32);
                (Target::Registers(self.builtin(builtin.ok_or(MISMATCH)?)?.into()), 0)
            }
            StorageClass::Function | StorageClass::Private => self.place_own(id, ty)?,
            StorageClass::Workgroup if module.decoration(ty.id, None, Decoration::Block).is_some() => {
                return Err(Problem::lacks("shared blocks, which alias each other"));
            }
            StorageClass::Workgroup => (Target::Shared, self.place_shared(&name, ty, initialiser.is_some())?),
            StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::PushConstant => match ty.shape {
                Shape::Struct(_) => (Target::Block, 0),
                _ => return Err(Problem::lacks("arrays of bindings")),
            },
            StorageClass::UniformConstant => return Err(Problem::lacks("images or samplers")),
            other => return Err(Problem::lacks(&format!("the storage class `{other:?}`"))),
        };
        let pointer = Pointer {
            ty: ty.clone(),
            variable: id,
            class: *class,
            target,
            offset,
            dynamic: None,
            alignment: BASE_ALIGNMENT,
            name,
            checks: Vec::new(),
            is_coherent: has(Decoration::Coherent),
            is_volatile: has(Decoration::Volatile),
        };
        if let Some(initialiser) = initialiser.filter(|_| *class != StorageClass::Workgroup) {
            let (value, form) = (self.value(initialiser)?, self.origin.form.take());
            self.store(&pointer, &value.registers)?;
            self.origin.form = form;
        }
        Ok(pointer)
    }

    fn place_own(&mut self, id: Id, ty: &Type) -> Decoded<(Target, u64)> {
        let count = ty.value_count()?;
        if !self.placement.indexed.contains(&id) {
            return Ok((Target::Registers(self.registers(count).into()), 0));
        }
        if let Some(Stored::Constant(numbers)) = self.placement.stored.get(&id) {
            return Ok((Target::Table(numbers.clone()), 0));
        }
        self.private_count += count;
        match self.private_count {
            ..=VALUE_LIMIT => Ok((Target::Private, (self.private_count - count) as u64)),
            _ => Err(Problem::TooLarge("a thread's own memory")),
        }
    }

    fn place_shared(&mut self, name: &str, ty: &Type, starts_as_zeros: bool) -> Decoded<u64> {
        let start = self.shared.last().map_or(0, |last| last.bytes.end).next_multiple_of(BASE_ALIGNMENT);
        let bytes = start..start + ty.bytes;
        let address = address::of_shared(self.shared.len(), bytes.clone()).ok_or(Problem::TooLarge("shared memory"))?;
        self.shared.push(SharedVariable { name: name.into(), bytes, starts_as_zeros });
        Ok(address)
    }

    pub fn access_chain(&mut self, mut pointer: Pointer, indices: &[Value]) -> Decoded<Pointer> {
        for index in indices {
            let (register, bits) = (index.registers[0], index.ty.number()?.bits);
            pointer = match (&pointer.ty.shape, self.constants.value(register)) {
                (_, Some(index)) if index < pointer.ty.length() as u64 => self.part(pointer, index as usize)?,
                (Shape::List { element, length, stride, .. }, _) => {
                    let step = if pointer.is_in_memory() { *stride } else { element.count };
                    let (element, length) = (element.clone(), *length);
                    let name = pointer.name.clone();
                    pointer.checks.extend(length.map(|length| Check { index: register, bits, length, name }));
                    if let Target::Registers(_) = pointer.target {
                        self.learnt.indexed.insert(pointer.variable);
                    }
                    let base = pointer.dynamic.unwrap_or_else(|| self.constant(0));
                    let dynamic = Some(self.add_scaled(base, register, bits, step));
                    let alignment = pointer.alignment.min(1 << (step | BASE_ALIGNMENT).trailing_zeros());
                    Pointer { ty: element, dynamic, alignment, name: pointer.name + "[..]", ..pointer }
                }
                _ => return Err(pointer.ty.number().err().unwrap_or(MISMATCH)),
            };
        }
        Ok(pointer)
    }

    /// An index is signed, whatever its type.
    fn add_scaled(&mut self, base: Register, index: Register, bits: u32, step: usize) -> Register {
        let step = step as i64;
        let function = match (bits, step) {
            (32, ..=128) => {
                let step = step as i32;
                lanes!(|base, index| base.wrapping_add(i64::from(index as i32).wrapping_mul(step.into()) as u64))
            }
            _ => lanes!(|base, index| {
                base.wrapping_add(sign_extended(index, bits).saturating_mul(step).clamp(-REACH, REACH) as u64)
            }),
        };
        self.compute(function, &[base, index])
    }

    /// The pointer to a member, or to an element at a constant index.
    pub fn part(&mut self, mut pointer: Pointer, index: usize) -> Decoded<Pointer> {
        let (module, whole) = (self.module, pointer.ty.clone());
        let (ty, position, offset) = whole.part(index)?;
        pointer.offset += if pointer.is_in_memory() { offset } else { position } as u64;
        pointer.ty = ty.clone();
        if let Shape::Struct(_) = whole.shape {
            let has = |what| module.decoration(whole.id, Some(index as u32), what).is_some();
            pointer.is_coherent |= has(Decoration::Coherent);
            pointer.is_volatile |= has(Decoration::Volatile);
            if let Some(member) = module.name(whole.id, Some(index as u32)) {
                pointer.name =
                    if pointer.name.is_empty() { member.into() } else { format!("{}.{member}", pointer.name) };
            }
        } else {
            pointer.name += &format!("[{index}]");
        }
        if matches!(pointer.target, Target::Block) && !matches!(ty.shape, Shape::Struct(_)) {
            let member = Member { binding: module.binding(pointer.variable), offset: pointer.offset as usize };
            let [address, size] = self.member(member);
            // A member that lies within another block's is only as aligned as its offset.
            let alignment = 1 << (member.offset | BASE_ALIGNMENT).trailing_zeros();
            pointer = Pointer { target: Target::Member(size), offset: 0, dynamic: Some(address), alignment, ..pointer };
        }
        Ok(pointer)
    }

    fn member(&mut self, member: Member) -> [Register; 2] {
        if let Some(&known) = self.members.get(&member) {
            return known;
        }
        let first = 16 * self.members.len() as u64;
        let parameter = |offset| Op::Parameter(Access { offset, ..Access::plain(Space::Generic, 8) });
        let registers = self.at_start(|this| [first, first + 8].map(|offset| this.produce(parameter(offset), &[])));
        self.members.insert(member, registers);
        registers
    }

    pub fn check_indices(&mut self, pointer: &Pointer, is_write: bool) {
        for Check { index, bits, length, name } in &pointer.checks {
            self.check_index(*index, *bits, *length, name, is_write);
        }
    }

    /// Returns the pointer to read through. WGSL lets an index stray, so there the read gets poison.
    pub fn checked_for_reading(&mut self, pointer: &Pointer) -> Pointer {
        let mut checked = pointer.clone();
        if !self.module.is_wgsl {
            self.check_indices(pointer, false);
            return checked;
        }
        for Check { index, bits, length, name } in &pointer.checks {
            let bound = Box::new(Bound { length: *length as u64, name: name.clone(), bits: *bits, is_write: false });
            checked.dynamic = checked.dynamic.map(|place| self.produce(Op::MarkStray(bound), &[*index, place]));
        }
        checked
    }

    pub fn check_index(&mut self, index: Register, bits: u32, length: usize, name: &str, is_write: bool) {
        let bound = Bound { length: length as u64, name: name.into(), bits, is_write };
        self.emit(Op::CheckIndex(Box::new(bound)), &[], &[index]);
    }
}

impl Pointer {
    pub fn is_in_memory(&self) -> bool {
        matches!(self.target, Target::Shared | Target::Block | Target::Member(_))
    }

    /// Whether any index on the way to it is known only at run time.
    pub fn is_indexed(&self) -> bool {
        !self.checks.is_empty()
    }
}
