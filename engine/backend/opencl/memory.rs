//! Uploads a buffer to the device, and reads it back.

use super::api::Memory;
use super::{DeviceKind, Session};
use crate::backend::host::Fenced;
use crate::backend::pool::Block;
use crate::backend::{Buffer, Result, limits};

pub enum DeviceBuffer {
    /// On a GPU: a block of the pool for the tensor and both guards, with a sub-buffer that starts at the tensor.
    Pooled { tensor: Memory, whole: Block<Memory> },
    /// On a CPU: the same in host memory, which must have the exact size so that its fences touch the guards.
    Fenced { tensor: Memory, whole: Memory },
    /// The tensor alone, so that Oclgrind sees every out-of-bounds access. An empty tensor is the null pointer.
    Bare(Option<Memory>),
}

impl DeviceBuffer {
    pub fn upload(session: &Session, buffer: &Buffer, is_constant: bool) -> Result<DeviceBuffer> {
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
            return Ok(DeviceBuffer::Bare(
                Some(&bytes[buffer.readable()])
                    .filter(|bytes| !bytes.is_empty())
                    .map(|bytes| queue.copy_of(bytes))
                    .transpose()?,
            ));
        }
        let tensor = *start..start + visible;
        if session.kind == DeviceKind::Cpu {
            let whole = queue.over(Fenced::new(bytes)?)?;
            return Ok(DeviceBuffer::Fenced { tensor: whole.part(tensor)?, whole });
        }
        let whole = session.pool.borrow_mut().take(bytes.len(), |size| Ok(queue.allocate(size)?))?;
        queue.write(&whole.memory, bytes)?;
        Ok(DeviceBuffer::Pooled { tensor: whole.memory.part(tensor)?, whole })
    }

    pub fn pointer(&self) -> Option<&Memory> {
        match self {
            DeviceBuffer::Pooled { tensor, .. } | DeviceBuffer::Fenced { tensor, .. } => Some(tensor),
            DeviceBuffer::Bare(tensor) => tensor.as_ref(),
        }
    }

    pub fn download(self, session: &Session, buffer: &mut Buffer) -> Result<()> {
        match self {
            DeviceBuffer::Pooled { tensor, whole } => {
                session.queue.read(&whole.memory, &mut buffer.bytes)?;
                drop(tensor);
                session.pool.borrow_mut().release(whole);
            }
            DeviceBuffer::Fenced { ref whole, .. } => session.queue.read(whole, &mut buffer.bytes)?,
            DeviceBuffer::Bare(Some(ref tensor)) => {
                session.queue.read(tensor, &mut buffer.bytes[buffer.start..buffer.end])?
            }
            DeviceBuffer::Bare(None) => {}
        }
        Ok(())
    }
}
