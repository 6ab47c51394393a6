//! Replaces `shared.rs` off Linux, where buffers are sent over the socket.

use std::io;

use super::protocol::Region;
use crate::backend::Bytes;

pub enum Arena {}

impl Arena {
    pub fn new() -> io::Result<(Arena, String)> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn open(_: &str) -> io::Result<Arena> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn lend(&mut self, _: &[usize], _: &[bool]) -> io::Result<Vec<Bytes>> {
        match *self {}
    }

    pub fn borrow(&mut self, _: usize, _: Region, _: usize) -> io::Result<Bytes> {
        match *self {}
    }

    pub fn regions(&self, _: usize) -> Vec<Region> {
        match *self {}
    }

    pub fn touched(&self, _: usize) -> Vec<std::ops::Range<usize>> {
        match *self {}
    }

    pub fn borrow_stage(&mut self, _: usize, _: Region) -> io::Result<Bytes> {
        match *self {}
    }

    pub fn take_back(&mut self, _: impl IntoIterator<Item = Bytes>) {}

    pub fn take_back_at(&mut self, _: usize, _: Bytes) {}

    pub fn shrink(&self) {}

    pub fn retire(self) {}
}
