//! Copies a launch's buffers to where a fence or a hook sees each out-of-bounds access.

use crate::backend::host::fenced::page_size;
use crate::backend::host::{Extents, FENCE, Fenced};
use crate::backend::{Buffer, Bytes, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    /// As in an ordinary launch.
    BetweenGuards,
    StartAtFence,
    /// The only placement that can leave a tensor less aligned than an ordinary launch does.
    EndAtFence,
}

impl Placement {
    pub const ALL: [Placement; 3] = [Placement::BetweenGuards, Placement::StartAtFence, Placement::EndAtFence];
}

pub struct Placed {
    pub placement: Placement,
    pub buffers: Vec<Buffer>,
    pub extents: Extents,
}

impl Placed {
    /// Takes over the pages of an `earlier` launch with this placement, where they are as many as it needs.
    pub fn new(placement: Placement, buffers: &[Buffer], earlier: Option<Placed>) -> Result<Placed> {
        let mut earlier = earlier.into_iter().flat_map(|placed| placed.buffers).map(|buffer| buffer.bytes);
        let buffers = buffers.iter().map(|it| place(it, placement, earlier.next())).collect::<Result<Vec<_>>>()?;
        let extents = Extents::new(buffers.iter().filter_map(|buffer| match &buffer.bytes {
            Bytes::Shared(pages) => Some((buffer, pages.as_ptr().addr(), pages.addresses())),
            Bytes::Own(_) => None,
        }));
        Ok(Placed { placement, buffers, extents })
    }
}

fn zeroed(length: usize, fence: usize, earlier: Option<Bytes>) -> Result<Fenced> {
    let length = length.next_multiple_of(page_size());
    match earlier {
        Some(Bytes::Shared(mut pages)) if pages.len() == length => {
            pages.fill(0);
            Ok(pages)
        }
        _ => Fenced::zeroed(length, fence),
    }
}

fn place(buffer: &Buffer, placement: Placement, earlier: Option<Bytes>) -> Result<Buffer> {
    /// The first placement has already shown any access that is farther out.
    const NEAR_FENCE: usize = 64 << 10;
    if placement == Placement::BetweenGuards {
        let mut pages = zeroed(buffer.bytes.len(), FENCE, earlier)?;
        pages[..buffer.bytes.len()].copy_from_slice(&buffer.bytes);
        return Ok(Buffer { bytes: Bytes::Shared(pages), ..buffer.without_bytes() });
    }
    let readable = &buffer.bytes[buffer.readable()];
    let length = readable.len().next_multiple_of(buffer.dtype.size());
    let mut pages = zeroed(length, NEAR_FENCE, earlier)?;
    let start = if placement == Placement::EndAtFence { pages.len() - length } else { 0 };
    pages[start..][..readable.len()].copy_from_slice(readable);
    Ok(Buffer { start, end: start + buffer.end - buffer.start, bytes: Bytes::Shared(pages), ..buffer.without_bytes() })
}
