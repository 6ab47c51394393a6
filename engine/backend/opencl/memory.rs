//! Puts a buffer on the device, and brings it back.

use super::api::Memory;
use super::{Kind, Session};
use crate::backend::host::Fenced;
use crate::backend::{Buffer, Result, limits};

pub enum Resident {
    /// The kernel's pointer is at the tensor, with both guards around it in the same allocation.
    Guarded { tensor: Memory, whole: Memory },
    /// The tensor alone, so that Oclgrind sees every stray access. An empty one is the null pointer.
    Bare(Option<Memory>),
}

impl Resident {
    pub fn upload(session: &Session, buffer: &Buffer, is_constant: bool) -> Result<Resident> {
        let Session { queue, limits: most, .. } = session;
        let Buffer { name, start, end, bytes, .. } = buffer;
        limits::at_most(format_args!("bytes for `{name}` and its guards"), bytes.len() as u64, most.buffer)?;
        let mut visible = bytes.len() - start;
        if is_constant {
            limits::at_most(
                format_args!("bytes of `__constant` for `{name}`"),
                (end - start) as u64,
                most.constant_buffer,
            )?;
            visible = visible.min(most.constant_buffer as usize);
        }

        if session.oclgrind.is_some() {
            return Ok(Resident::Bare((start < end).then(|| queue.copy_of(&bytes[*start..*end])).transpose()?));
        }
        let whole = match session.kind {
            Kind::Cpu => queue.over(Fenced::new(bytes)?)?,
            Kind::Gpu => queue.copy_of(bytes)?,
        };
        Ok(Resident::Guarded { tensor: whole.part(*start..start + visible)?, whole })
    }

    pub fn pointer(&self) -> Option<&Memory> {
        match self {
            Resident::Guarded { tensor, .. } => Some(tensor),
            Resident::Bare(tensor) => tensor.as_ref(),
        }
    }

    pub fn download(&self, session: &Session, buffer: &mut Buffer) -> Result<()> {
        match self {
            Resident::Guarded { whole, .. } => session.queue.read(whole, &mut buffer.bytes)?,
            Resident::Bare(Some(tensor)) => session.queue.read(tensor, &mut buffer.bytes[buffer.start..buffer.end])?,
            Resident::Bare(None) => {}
        }
        Ok(())
    }
}
