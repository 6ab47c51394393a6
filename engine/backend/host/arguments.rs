//! Lays out a launch's buffers and arguments in memory, for a kernel that runs on the CPU.

use std::ops::{Deref, DerefMut, Range};

use kernspec_oracles::dtype::Dtype;

use super::{Extents, Fenced};
use crate::backend::{Buffer, Bytes, Pass, Result, Value};

/// A larger buffer is not copied, since there may be no memory for a second copy.
const MAX_COPIED: usize = 1 << 30;
const ALIGNMENT: usize = 4096;

/// The launch's buffers. Each is copied between inaccessible pages, unless it is there already or is too large.
pub struct Memory(Vec<Held>);

enum Held {
    Shared(Fenced),
    Copied(Fenced),
    /// A buffer that is too large to copy, and the padding that was inserted to align its start.
    Taken(Vec<u8>, usize),
}

impl Held {
    fn new(buffer: &mut Buffer) -> Result<Held> {
        let mut bytes = match std::mem::take(&mut buffer.bytes) {
            Bytes::Shared(fenced) => return Ok(Held::Shared(fenced)),
            Bytes::Own(bytes) if bytes.len() <= MAX_COPIED => return Fenced::new(&bytes).map(Held::Copied),
            Bytes::Own(bytes) => bytes,
        };
        bytes.reserve_exact(ALIGNMENT);
        let lead = bytes.as_ptr().align_offset(ALIGNMENT);
        bytes.splice(..0, std::iter::repeat_n(0, lead));
        Ok(Held::Taken(bytes, lead))
    }

    fn with_fences(&self) -> Range<usize> {
        match self {
            Held::Shared(fenced) | Held::Copied(fenced) => fenced.addresses(),
            Held::Taken(..) => self.as_ptr().addr()..self.as_ptr().addr() + self.len(),
        }
    }
}

impl Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Held::Shared(fenced) | Held::Copied(fenced) => fenced,
            Held::Taken(bytes, lead) => &bytes[*lead..],
        }
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Held::Shared(fenced) | Held::Copied(fenced) => fenced,
            Held::Taken(bytes, lead) => &mut bytes[*lead..],
        }
    }
}

impl Memory {
    pub fn new(buffers: &mut [Buffer]) -> Result<Memory> {
        buffers.iter_mut().map(Held::new).collect::<Result<_>>().map(Memory)
    }

    pub fn arguments(&mut self, pass: &Pass, buffers: &[Buffer]) -> Arguments {
        let starts: Vec<usize> = self.0.iter_mut().map(|copy| copy.as_mut_ptr().expose_provenance()).collect();
        let values = pass.arguments.iter().map(|argument| match &argument.value {
            Value::Buffer(index) => (starts[*index] + buffers[*index].start).to_ne_bytes().to_vec(),
            Value::Scalar { bytes, .. } => bytes.clone(),
            Value::Local(_) | Value::Unset => Vec::new(),
        });
        let values: Vec<Vec<u8>> = values.collect();
        Arguments { pointers: values.iter().map(|value| value.as_ptr()).collect(), values }
    }

    /// The bytes of each buffer, guards included.
    pub fn bytes(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.0.iter_mut().map(|copy| &mut copy[..])
    }

    pub fn extents(&self, buffers: &[Buffer]) -> Extents {
        Extents::new(
            self.0.iter().zip(buffers).map(|(held, buffer)| (buffer, held.as_ptr().addr(), held.with_fences())),
        )
    }

    /// Moves or copies the bytes back into `buffers`.
    pub fn finish(self, buffers: &mut [Buffer]) {
        for (held, buffer) in self.0.into_iter().zip(buffers) {
            buffer.bytes = match held {
                Held::Shared(fenced) => Bytes::Shared(fenced),
                Held::Copied(copy) => copy.to_vec().into(),
                Held::Taken(mut bytes, lead) => {
                    bytes.drain(..lead);
                    bytes.into()
                }
            };
        }
    }
}

/// The bytes of each argument, at no particular alignment.
pub struct Arguments {
    values: Vec<Vec<u8>>,
    pointers: Vec<*const u8>,
}

impl Arguments {
    pub fn as_ptr(&self) -> *const *const u8 {
        self.pointers.as_ptr()
    }

    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.values.iter().map(Vec::len)
    }
}

/// Whether C code usually stores the bits of `dtype` in a `pointee`, as it stores f16 in `uint16_t`.
pub fn carries(pointee: Dtype, dtype: Dtype) -> bool {
    match dtype {
        Dtype::F16 | Dtype::Bf16 => pointee == Dtype::U16,
        Dtype::Bool | Dtype::F8e4m3 | Dtype::F8e5m2 | Dtype::I4 => matches!(pointee, Dtype::U8 | Dtype::I8),
        _ => false,
    }
}
