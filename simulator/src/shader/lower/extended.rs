//! The instructions of `GLSL.std.450` that work on whole vectors and matrices, or have two results.

use spirv::{GlslStd450Op, Op};

use super::{Builder, Value};
use crate::code::Register;
use crate::lanes::LaneFunction;
use crate::shader::types::Type;
use crate::shader::{Decoded, MISMATCH, Number, NumberKind, Problem, arithmetic};

const HALF: Number = Number { kind: NumberKind::Float, bits: 16 };

impl Builder<'_> {
    pub fn extended(&mut self, result: &Type, operands: &[u32]) -> Decoded<Vec<Register>> {
        use GlslStd450Op::*;
        let &[set, code, ref arguments @ ..] = operands else { return Err(MISMATCH) };
        let set = self.module.name(set, None).unwrap_or_default();
        let op = GlslStd450Op::from_u32(code).filter(|_| set == "GLSL.std.450");
        let op = op.ok_or_else(|| Problem::lacks(&format!("instruction {code} of `{set}`")))?;
        if let (Modf | Frexp, &[value, pointer]) = (op, arguments) {
            let (value, pointer) = (self.value(value)?, self.pointer(pointer)?);
            let [first, second] = self.take_apart(op, value, pointer.ty.number()?)?;
            return self.store(&pointer, &second).map(|()| first);
        }
        let values = self.values(arguments)?;
        let (Some(first), Some(last)) = (values.first(), values.last()) else { return Err(MISMATCH) };
        let (number, last, a) = (first.ty.number()?, last.ty.number()?, &*first.registers);
        let packed = |kind, bits| Number { kind, bits };
        Ok(match (op, &values[1..]) {
            (ModfStruct | FrexpStruct, _) => self.take_apart(op, first.clone(), result.part(1)?.0.number()?)?.concat(),
            (PackDouble2x32 | UnpackDouble2x32, _) => self.regroup(a, number.bits, result.number()?.bits),
            (PackHalf2x16, _) => self.pack(first, HALF)?,
            (PackSnorm4x8, _) => self.pack(first, packed(NumberKind::Signed, 8))?,
            (PackUnorm4x8, _) => self.pack(first, packed(NumberKind::Unsigned, 8))?,
            (PackSnorm2x16, _) => self.pack(first, packed(NumberKind::Signed, 16))?,
            (PackUnorm2x16, _) => self.pack(first, packed(NumberKind::Unsigned, 16))?,
            (UnpackHalf2x16, _) => self.unpack(a, HALF)?,
            (UnpackSnorm4x8, _) => self.unpack(a, packed(NumberKind::Signed, 8))?,
            (UnpackUnorm4x8, _) => self.unpack(a, packed(NumberKind::Unsigned, 8))?,
            (UnpackSnorm2x16, _) => self.unpack(a, packed(NumberKind::Signed, 16))?,
            (UnpackUnorm2x16, _) => self.unpack(a, packed(NumberKind::Unsigned, 16))?,
            (Length, _) => vec![self.length(number, a)?],
            (Distance, [b]) => {
                let difference = self.zip(Op::FSub, number, a, &b.registers)?;
                vec![self.length(number, &difference)?]
            }
            (Normalize, _) => {
                let length = self.length(number, a)?;
                self.zip(Op::FDiv, number, a, &[length])?
            }
            (Cross, [b]) => {
                let (&[x, y, z], &[u, v, w]) = (a, &*b.registers) else { return Err(MISMATCH) };
                let plus = self.zip(Op::FMul, number, &[y, z, x], &[w, u, v])?;
                let minus = self.zip(Op::FMul, number, &[z, x, y], &[v, w, u])?;
                self.zip(Op::FSub, number, &plus, &minus)?
            }
            (FaceForward, [incident, reference]) => {
                let (along, zero) = (self.dot(number, &reference.registers, &incident.registers)?, self.constant(0));
                let (faces, away) =
                    (self.apply(Op::FOrdLessThan, number, &[along, zero])?, self.zip(Op::FNegate, number, a, a)?);
                a.iter().zip(away).map(|(&toward, away)| self.select(faces, toward, away)).collect()
            }
            (Reflect, [normal]) => {
                let along = self.dot(number, &normal.registers, a)?;
                let twice = self.apply(Op::FAdd, number, &[along, along])?;
                let change = self.zip(Op::FMul, number, &normal.registers, &[twice])?;
                self.zip(Op::FSub, number, a, &change)?
            }
            (Refract, [normal, ratio]) => self.refract(number, a, &normal.registers, ratio)?,
            (Determinant | MatrixInverse, _) => {
                let size = first.ty.length();
                if !(2..=4).contains(&size) || a.len() != size * size {
                    return Err(MISMATCH);
                }
                let determinant = self.determinant(number, a, size)?;
                if op == Determinant {
                    return Ok(vec![determinant]);
                }
                let adjugate = (0..a.len()).map(|at| self.cofactor(number, a, size, at % size, at / size));
                let adjugate = adjugate.collect::<Decoded<Vec<_>>>()?;
                self.zip(Op::FDiv, number, &adjugate, &[determinant])?
            }
            _ => {
                let produced = result.number()?;
                self.each_component(result.count, &values, || function(op, produced, last))?
            }
        })
    }

    /// The two results of `Modf` or `Frexp`.
    fn take_apart(&mut self, op: GlslStd450Op, value: Value, second: Number) -> Decoded<[Vec<Register>; 2]> {
        let (number, count, values) = (value.ty.number()?, value.registers.len(), [value]);
        let other = || match op {
            GlslStd450Op::Modf | GlslStd450Op::ModfStruct => function(GlslStd450Op::Trunc, number, number),
            _ => Ok(arithmetic::exponent(number, second)),
        };
        Ok([
            self.each_component(count, &values, || function(op, number, number))?,
            self.each_component(count, &values, other)?,
        ])
    }

    fn pack(&mut self, vector: &Value, part: Number) -> Decoded<Vec<Register>> {
        let narrow = || match part {
            HALF => arithmetic::core(Op::FConvert, Number::F32, HALF),
            _ => Ok(arithmetic::to_normalised(part)),
        };
        let parts = self.each_component(vector.registers.len(), std::slice::from_ref(vector), narrow)?;
        Ok(self.regroup(&parts, part.bits, 32))
    }

    fn unpack(&mut self, word: &[Register], part: Number) -> Decoded<Vec<Register>> {
        let widen = || match part {
            HALF => arithmetic::core(Op::FConvert, HALF, Number::F32),
            _ => Ok(arithmetic::normalised(part)),
        };
        self.regroup(word, 32, part.bits).into_iter().map(|part| Ok(self.compute(widen()?, &[part]))).collect()
    }

    /// `b` is repeated if it is shorter.
    fn zip(&mut self, op: Op, number: Number, a: &[Register], b: &[Register]) -> Decoded<Vec<Register>> {
        a.iter().zip(b.iter().cycle()).map(|(&a, &b)| self.apply(op, number, &[a, b])).collect()
    }

    fn square_root(&mut self, number: Number, value: Register) -> Decoded<Register> {
        Ok(self.compute(function(GlslStd450Op::Sqrt, number, number)?, &[value]))
    }

    fn length(&mut self, number: Number, vector: &[Register]) -> Decoded<Register> {
        let square = self.dot(number, vector, vector)?;
        self.square_root(number, square)
    }

    fn refract(
        &mut self,
        number: Number,
        incident: &[Register],
        normal: &[Register],
        ratio: &Value,
    ) -> Decoded<Vec<Register>> {
        let ratio = self.compute(arithmetic::core(Op::FConvert, ratio.ty.number()?, number)?, &ratio.registers[..1]);
        let (zero, one) = (self.constant(0), self.constant(arithmetic::from_f64(number, 1.0)));
        let cosine = self.dot(number, normal, incident)?;
        let squares = self.zip(Op::FMul, number, &[cosine, ratio], &[cosine, ratio])?;
        let sine_squared = self.apply(Op::FSub, number, &[one, squares[0]])?;
        let bent = self.apply(Op::FMul, number, &[squares[1], sine_squared])?;
        let left = self.apply(Op::FSub, number, &[one, bent])?;
        let (is_reflected, root) =
            (self.apply(Op::FOrdLessThan, number, &[left, zero])?, self.square_root(number, left)?);
        let scale = self.dot(number, &[ratio, one], &[cosine, root])?;
        let (along, across) =
            (self.zip(Op::FMul, number, incident, &[ratio])?, self.zip(Op::FMul, number, normal, &[scale])?);
        let refracted = self.zip(Op::FSub, number, &along, &across)?;
        Ok(refracted.into_iter().map(|part| self.select(is_reflected, zero, part)).collect())
    }

    fn determinant(&mut self, number: Number, matrix: &[Register], size: usize) -> Decoded<Register> {
        if size == 1 {
            return Ok(matrix[0]);
        }
        let cofactors =
            (0..size).map(|row| self.cofactor(number, matrix, size, 0, row)).collect::<Decoded<Vec<_>>>()?;
        self.dot(number, &matrix[..size], &cofactors)
    }

    fn cofactor(
        &mut self,
        number: Number,
        matrix: &[Register],
        size: usize,
        column: usize,
        row: usize,
    ) -> Decoded<Register> {
        let kept = (0..matrix.len()).filter(|at| at / size != column && at % size != row);
        let minor = self.determinant(number, &Vec::from_iter(kept.map(|at| matrix[at])), size - 1)?;
        if (column + row).is_multiple_of(2) { Ok(minor) } else { self.apply(Op::FNegate, number, &[minor]) }
    }
}

fn function(op: GlslStd450Op, result: Number, last: Number) -> Decoded<LaneFunction> {
    arithmetic::extended(op, result, last).ok_or_else(|| Problem::lacks(&format!("`{op:?}` for this type")))
}
