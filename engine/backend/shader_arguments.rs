//! Lays out a scalar argument as a shader's variable has it.

use super::{Argument, FaultKind, Result, Value};
use crate::language::ParameterType;
use crate::language::shader::Field;

/// `bytes` starts at the field. An argument that the spec leaves out keeps its zeros.
pub fn write_scalar(field: &Field, argument: &Argument, bytes: &mut [u8]) -> Result<()> {
    let takes = match (&argument.value, field.parameter.takes) {
        (Value::Unset, _) => return Ok(()),
        (Value::Scalar { dtype, bytes: given }, ParameterType::Scalar { dtype: taken, lanes })
            if dtype.size() == taken.size() && given.len() <= lanes * taken.size() =>
        {
            for (&lane, value) in field.lanes.iter().zip(given.chunks(taken.size())) {
                bytes.iter_mut().skip(lane as usize).zip(value).for_each(|(byte, &given)| *byte = given);
            }
            return Ok(());
        }
        (_, ParameterType::Scalar { dtype, lanes: 1 }) => format!("one {dtype}"),
        (_, ParameterType::Scalar { dtype, lanes }) => format!("{lanes} of {dtype}"),
        _ => "a tensor".into(),
    };
    Err(FaultKind::Build.because(format!("`{}` takes {takes}, which `{}` is not", field.path.join("."), argument.name)))
}
