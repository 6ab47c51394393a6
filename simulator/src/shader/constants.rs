//! Evaluates a module's constants. A specialisation constant has the value that the module's words give it.

use std::rc::Rc;

use spirv::Op;

use super::binary::{Instruction, literal};
use super::types::Type;
use super::{Decoded, Id, MISMATCH, Module, Problem, UNDEFINED, UNKNOWN, arithmetic, composite};

pub struct Constant {
    pub ty: Rc<Type>,
    pub numbers: Vec<u64>,
}

impl Module<'_> {
    pub(super) fn read_constant(&self, instruction: &Instruction) -> Decoded<Constant> {
        let ([ty, _], operands) = instruction.split()?;
        let ty = self.type_of(ty)?.clone();
        let numbers = match (instruction.op, operands) {
            (Op::ConstantTrue | Op::SpecConstantTrue, _) => vec![1],
            (Op::ConstantFalse | Op::SpecConstantFalse | Op::ConstantNull, _) => vec![0; ty.value_count()?],
            (Op::Constant | Op::SpecConstant, words) => vec![literal(words) & ty.number()?.mask()],
            (Op::ConstantComposite | Op::SpecConstantComposite, parts) => {
                self.evaluate(Op::CompositeConstruct, &ty, parts)?
            }
            (Op::SpecConstantOp, [op, operands @ ..]) => {
                self.evaluate(Op::from_u32(*op).ok_or(UNKNOWN)?, &ty, operands)?
            }
            _ => return Err(Problem::lacks(&format!("`{}`", instruction.name()))),
        };
        if numbers.len() == ty.value_count()? { Ok(Constant { ty, numbers }) } else { Err(MISMATCH) }
    }

    fn evaluate(&self, op: Op, ty: &Type, operands: &[u32]) -> Decoded<Vec<u64>> {
        let value = |id| self.constant(id).map(|constant| (&*constant.ty, &constant.numbers[..]));
        if composite::is_rearrangement(op) {
            return composite::rearrange(op, operands, value, 0);
        }
        let values = operands.iter().map(|&id| value(id)).collect::<Decoded<Vec<_>>>()?;
        let function = arithmetic::core(op, values.first().ok_or(MISMATCH)?.0.number()?, ty.number()?)?;
        let component = |index: usize| {
            let operands = values.iter().map(|(_, numbers)| numbers.get(index).or(numbers.first()).copied());
            Ok(arithmetic::evaluate(&function, &operands.collect::<Option<Vec<_>>>().ok_or(MISMATCH)?))
        };
        (0..ty.value_count()?).map(component).collect()
    }

    /// A constant that could not be evaluated is a problem only where it is used.
    pub(super) fn constant(&self, id: Id) -> Decoded<&Constant> {
        self.constants.get(&id).ok_or(UNDEFINED)?.as_ref().map_err(Problem::clone)
    }

    pub(super) fn integer(&self, id: Id) -> Decoded<u64> {
        self.constant(id)?.numbers.first().copied().ok_or(MISMATCH)
    }
}
