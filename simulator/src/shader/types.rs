//! Types, with their layouts in memory. A value of any type is a flat list of its numbers.

use std::rc::Rc;

use spirv::{Decoration, Op, StorageClass};

use super::binary::Instruction;
use super::{Decoded, Id, MISMATCH, Module, Problem};

/// No buffer is larger, and sums of such sizes cannot overflow.
const SIZE_LIMIT: usize = u32::MAX as usize;
/// The most numbers in a value, or in a thread's own variable.
pub const VALUE_LIMIT: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub kind: NumberKind,
    pub bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberKind {
    Bool,
    Signed,
    Unsigned,
    Float,
}

pub struct Type {
    pub id: Id,
    pub shape: Shape,
    /// How many numbers a value has.
    pub count: usize,
    pub bytes: usize,
    pub alignment: usize,
}

pub enum Shape {
    Number(Number),
    /// A vector, a matrix or an array. A runtime-sized array has no length.
    List {
        element: Rc<Type>,
        length: Option<usize>,
        stride: usize,
        is_array: bool,
    },
    Struct(Vec<Field>),
    Pointer(StorageClass, Rc<Type>),
    /// One that the simulator has no values of, such as an image, by the name that a message gives it.
    Opaque(String),
    Void,
}

pub struct Field {
    pub ty: Rc<Type>,
    pub offset: usize,
}

impl Number {
    pub const BOOL: Number = Number { kind: NumberKind::Bool, bits: 1 };
    pub const U32: Number = Number { kind: NumberKind::Unsigned, bits: 32 };
    pub const F32: Number = Number { kind: NumberKind::Float, bits: 32 };

    /// A bool takes a word in shared memory.
    pub fn bytes(self) -> usize {
        if self.kind == NumberKind::Bool { 4 } else { self.bits as usize / 8 }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }
}

impl Type {
    fn new(id: Id, shape: Shape) -> Decoded<Rc<Type>> {
        let (count, bytes, alignment) = match &shape {
            Shape::Number(number) => (1, number.bytes(), number.bytes()),
            Shape::List { element, length, stride, is_array } => {
                let length = length.unwrap_or(1);
                let is_vector = !is_array && matches!(element.shape, Shape::Number(_));
                let alignment = element.alignment * if is_vector { length.next_power_of_two() } else { 1 };
                (length.saturating_mul(element.count), length.saturating_mul(*stride), alignment)
            }
            Shape::Struct(fields) => (
                fields.iter().map(|field| field.ty.count).sum(),
                fields.iter().map(|field| field.offset + field.ty.bytes).max().unwrap_or(0),
                fields.iter().map(|field| field.ty.alignment).max().unwrap_or(1),
            ),
            Shape::Pointer(..) | Shape::Opaque(_) => (1, 8, 8),
            Shape::Void => (0, 0, 1),
        };
        if count.max(bytes).max(alignment) > SIZE_LIMIT {
            return Err(Problem::TooLarge("a type"));
        }
        Ok(Rc::new(Type { id, shape, count, bytes, alignment }))
    }

    /// The type of its numbers, for a number or any nest of lists of one.
    pub fn number(&self) -> Decoded<Number> {
        match &self.shape {
            Shape::Number(number) => Ok(*number),
            Shape::List { element, .. } => element.number(),
            Shape::Opaque(what) => Err(Problem::lacks(what)),
            Shape::Pointer(..) => Err(Problem::lacks("pointers as values, such as `buffer_reference`")),
            Shape::Struct(_) | Shape::Void => Err(MISMATCH),
        }
    }

    /// An element or a member, with the position of its first number and its offset in bytes.
    pub fn part(&self, index: usize) -> Decoded<(&Rc<Type>, usize, usize)> {
        match &self.shape {
            Shape::List { element, length, stride, .. } if length.is_some_and(|length| index < length) => {
                Ok((element, index * element.count, index * stride))
            }
            Shape::Struct(fields) if index < fields.len() => {
                Ok((&fields[index].ty, fields[..index].iter().map(|field| field.ty.count).sum(), fields[index].offset))
            }
            _ => Err(self.number().err().unwrap_or(MISMATCH)),
        }
    }

    /// How many elements or members it has.
    pub fn length(&self) -> usize {
        match &self.shape {
            Shape::List { length, .. } => length.unwrap_or(0),
            Shape::Struct(fields) => fields.len(),
            _ => 0,
        }
    }

    /// The count of its numbers, if a thread can hold them.
    pub fn value_count(&self) -> Decoded<usize> {
        match self.shape {
            Shape::Opaque(_) | Shape::Pointer(..) => self.number().map(|_| 1),
            _ if self.count > VALUE_LIMIT => Err(Problem::TooLarge("a value")),
            _ => Ok(self.count),
        }
    }

    /// Each of its numbers, with its offset in bytes.
    pub fn numbers(&self) -> Decoded<Vec<(Number, usize)>> {
        let mut numbers = Vec::with_capacity(self.value_count()?);
        if self.length() == 0 {
            numbers.push((self.number()?, 0));
        }
        for index in 0..self.length() {
            let (part, _, start) = self.part(index)?;
            numbers.extend(part.numbers()?.into_iter().map(|(number, offset)| (number, start + offset)));
        }
        Ok(numbers)
    }

    /// The same type, with its matrices laid out as a struct's member says.
    fn with_matrix_layout(self: &Rc<Type>, spacing: usize, is_row_major: bool) -> Decoded<Rc<Type>> {
        let &Shape::List { ref element, length, stride, is_array } = &self.shape else { return Ok(self.clone()) };
        let (element, stride) = match &element.shape {
            _ if is_array => (element.with_matrix_layout(spacing, is_row_major)?, stride),
            Shape::List { element: number, length, .. } if is_row_major => {
                let column = Shape::List { element: number.clone(), length: *length, stride: spacing, is_array };
                let (column, length) = (Type::new(element.id, column)?, Some(self.length()));
                let (bytes, stride) = (column.bytes, number.bytes);
                let shape = Shape::List { element: column, length, stride, is_array };
                return Ok(Rc::new(Type { shape, bytes, ..**self }));
            }
            _ => (element.clone(), spacing),
        };
        Type::new(self.id, Shape::List { element, length, stride, is_array })
    }
}

impl Module<'_> {
    /// Where no decoration gives a layout, as in shared memory, it is that of `std430`.
    pub(super) fn read_type(&self, instruction: &Instruction) -> Decoded<Rc<Type>> {
        let ([id], operands) = instruction.split()?;
        let number = |kind, bits| Shape::Number(Number { kind, bits });
        let list = |element: Id, length: Option<usize>, is_array: bool| {
            let element = self.type_of(element)?.clone();
            if length == Some(0) || element.count == 0 {
                return Err(Problem::Invalid("has no elements: does a specialisation constant need another value?"));
            }
            let stated = self.decoration(id, None, Decoration::ArrayStride).map(|stride| stride as usize);
            let stride = stated.unwrap_or(element.bytes.next_multiple_of(element.alignment));
            Ok(Shape::List { element, length, stride, is_array })
        };
        let shape = match (instruction.op, operands) {
            (Op::TypeVoid | Op::TypeFunction, _) => Shape::Void,
            (Op::TypeBool, _) => Shape::Number(Number::BOOL),
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), 0]) => number(NumberKind::Unsigned, bits),
            (Op::TypeInt, &[bits @ (8 | 16 | 32 | 64), _]) => number(NumberKind::Signed, bits),
            (Op::TypeFloat, &[bits @ (16 | 32 | 64)]) => number(NumberKind::Float, bits),
            (Op::TypeFloat, _) => Shape::Opaque("the bf16 and 8-bit float types".into()),
            (Op::TypeVector | Op::TypeMatrix, &[element, length]) => list(element, Some(length as usize), false)?,
            (Op::TypeArray, &[element, length]) => list(element, Some(self.integer(length)? as usize), true)?,
            (Op::TypeRuntimeArray, &[element]) => list(element, None, true)?,
            (Op::TypeStruct, members) => Shape::Struct(self.fields(id, members)?),
            (Op::TypePointer, &[class, pointee]) => {
                Shape::Pointer(StorageClass::from_u32(class).ok_or(MISMATCH)?, self.type_of(pointee)?.clone())
            }
            (Op::TypeForwardPointer, _) => Shape::Opaque("`buffer_reference`".into()),
            _ => Shape::Opaque(format!("`{}`", instruction.name())),
        };
        Type::new(id, shape)
    }

    fn fields(&self, id: Id, members: &[Id]) -> Decoded<Vec<Field>> {
        let (mut fields, mut end) = (Vec::new(), 0usize);
        for (&member, index) in members.iter().zip(0..) {
            let (mut ty, stated) = (self.type_of(member)?.clone(), |what| self.decoration(id, Some(index), what));
            if let Some(spacing) = stated(Decoration::MatrixStride) {
                ty = ty.with_matrix_layout(spacing as usize, stated(Decoration::RowMajor).is_some())?;
            }
            let offset = stated(Decoration::Offset).map_or(end.next_multiple_of(ty.alignment), |at| at as usize);
            end = offset + ty.bytes;
            fields.push(Field { ty, offset });
        }
        Ok(fields)
    }
}
