//! Refuses the launches that a recent NVIDIA GPU would refuse.

use indexmap::IndexMap;

use crate::backend::{FaultKind, Pass, Result, limits};

const THREADS: u64 = 1024;
const BLOCK: [u64; 3] = [1024, 1024, 64];
const GRID: [u64; 3] = [i32::MAX as u64, 65535, 65535];
pub const STATIC_SHARED: usize = 48 << 10;
pub const SHARED: usize = 227 << 10;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

pub fn listed() -> IndexMap<String, u64> {
    let limits = [
        ("threads per group", THREADS),
        ("groups in x", GRID[0]),
        ("groups in y or z", GRID[1]),
        ("bytes of static shared memory", STATIC_SHARED as u64),
        ("bytes of shared memory", SHARED as u64),
    ];
    limits.into_iter().map(|(name, limit)| (name.to_owned(), limit)).collect()
}

pub fn check(pass: &Pass) -> Result<Geometry> {
    let block =
        pass.block.ok_or_else(|| FaultKind::Build.because("a CUDA kernel needs `block`, its threads per group"))?;
    limits::block(block, BLOCK, THREADS)?;
    limits::by_axis("groups", pass.groups, GRID)?;
    Ok(Geometry { grid: pass.groups.map(|size| size as u32), block: block.map(|size| size as u32) })
}
