//! Names threads and elements in messages.

use super::execute::Executor;
use super::grid::Grid;
use super::locate::Area;
use crate::code::Dialect;
use crate::lanes::first;

impl Grid<'_> {
    pub fn block_index(&self, number: u64) -> [u64; 3] {
        coordinates(number, self.launch.grid)
    }

    pub fn thread_name(&self, thread: usize, block: u64) -> String {
        let thread = written(self.local_index(thread) as u64, self.launch.block);
        let group = if self.kernel.dialect == Dialect::Cuda { "block" } else { "workgroup" };
        format!("thread {thread} of {group} {}", written(block, self.launch.grid))
    }

    /// The variable that has a byte of shared memory, and where that variable starts.
    pub fn shared_variable(&self, offset: usize) -> (&str, usize) {
        let found = self.kernel.shared.iter().find(|variable| variable.bytes.contains(&offset));
        found.map_or((&self.kernel.dynamic_shared_name, self.dynamic_start), |variable| {
            (&variable.name, variable.bytes.start)
        })
    }
}

impl Executor<'_, '_, '_> {
    pub fn who(&self, lane: usize) -> String {
        self.grid.thread_name(self.warp.thread(lane), self.block.order.block)
    }

    /// The first thread of the running strand.
    pub fn who_in_warp(&self) -> String {
        self.who(first(self.running_lanes()))
    }

    pub fn running_lanes(&self) -> crate::lanes::Mask {
        self.warp.strands.iter().fold(self.warp.alive, |lanes, parked| lanes & !parked.lanes)
    }

    /// Takes an offset within the area. PTX gives variables no types, so `element_bytes` is that of the access.
    pub fn element(&self, area: Area, offset: usize, element_bytes: usize) -> String {
        match area {
            Area::Shared => {
                let (name, start) = self.grid.shared_variable(offset);
                format!("{} in shared memory", variable_element(name, (offset - start) as i64, element_bytes))
            }
            Area::Global(index) => self.global_element(index, offset as i64, element_bytes),
            Area::Local => format!("byte {offset} of its local memory"),
            Area::Parameters => format!("byte {offset} of the kernel's parameters"),
        }
    }

    pub fn global_element(&self, index: usize, offset: i64, element_bytes: usize) -> String {
        self.machine.allocations[index].element_at(offset, element_bytes)
    }
}

pub fn variable_element(name: &str, offset: i64, element_bytes: usize) -> String {
    format!("{name}[{}]", offset.div_euclid(element_bytes as i64))
}

fn coordinates(number: u64, sizes: [u32; 3]) -> [u64; 3] {
    let [width, height, _] = sizes.map(u64::from);
    [number % width, number / width % height, number / width / height]
}

/// With only as many axes as the launch has.
fn written(number: u64, sizes: [u32; 3]) -> String {
    match (coordinates(number, sizes), sizes) {
        ([x, ..], [_, 1, 1]) => x.to_string(),
        ([x, y, _], [_, _, 1]) => format!("({x}, {y})"),
        ([x, y, z], _) => format!("({x}, {y}, {z})"),
    }
}
