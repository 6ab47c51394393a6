//! Finds the memory that a warp's addresses point to, and checks bounds and alignment.

use super::execute::Executor;
use super::names::variable_element;
use super::{Step, Stop};
use crate::code::{Access, Dialect, Register, Space};
use crate::lanes::{Lanes, Mask, first, select};
use crate::memory::{address, allocation_at};
use crate::race::Offsets;
use crate::{FaultKind, Owner};

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    Shared,
    Global(usize),
    Local,
    Parameters,
}

/// Lanes whose accesses all fall within one variable or buffer.
pub struct Span<'a> {
    pub area: Area,
    pub lanes: Mask,
    /// Within the area's bytes.
    pub offsets: Offsets<'a>,
}

/// The addresses of a variable or buffer.
struct Extent {
    area: Area,
    start: u64,
    length: usize,
    /// Where it starts within the area's bytes.
    offset: usize,
}

impl Executor<'_, '_, '_> {
    /// Each lane's generic address.
    #[inline(always)]
    pub fn addresses(&self, access: &Access, base: Register) -> Lanes {
        let (kept, window) = match access.space {
            Space::Shared => (0xffff_ffff, address::SHARED),
            Space::Local => (0xffff_ffff, address::LOCAL),
            Space::Global | Space::Generic => (u64::MAX, 0),
        };
        let base = &self.warp.registers[base];
        std::array::from_fn(|lane| base[lane].wrapping_add(access.offset) & kept | window)
    }

    /// Takes from `lanes` the first one, and all others that access the same variable or buffer.
    #[inline(always)]
    pub fn take_span<'s>(
        &self,
        access: &Access,
        addresses: &'s Lanes,
        lanes: &mut Mask,
        is_write: bool,
    ) -> Step<Option<Span<'s>>> {
        if *lanes == 0 {
            return Ok(None);
        }
        let leader = first(*lanes);
        let extent = self.extent(access, addresses[leader], leader, is_write);
        let Some(extent) = extent.filter(|extent| extent.length >= access.bytes) else {
            return Err(self.stray(access, addresses[leader], leader, is_write));
        };
        let (last, misaligned) = ((extent.length - access.bytes) as u64, access.alignment as u64 - 1);
        // The top bit is set if the address is before the start, after the last, or misaligned.
        let flaw = |address: u64| {
            let offset = address.wrapping_sub(extent.start);
            offset | last.wrapping_sub(offset) | (address & misaligned).wrapping_neg()
        };
        let mut within = match addresses.iter().fold(0, |all, &address| all | flaw(address)) >> 63 {
            0 => *lanes,
            _ => select(*lanes, |lane| flaw(addresses[lane]) >> 63 == 0),
        };
        // Lanes that are in different calls have stacks of different sizes.
        if extent.area == Area::Local && self.grid.kernel.functions.len() > 1 {
            within = select(within, |lane| self.frame(lane).end == extent.length);
        }
        if within >> leader & 1 == 0 {
            return Err(self.stray(access, addresses[leader], leader, is_write));
        }
        *lanes &= !within;
        let offsets = Offsets { addresses, bias: (extent.offset as u64).wrapping_sub(extent.start) };
        Ok(Some(Span { area: extent.area, lanes: within, offsets }))
    }

    /// The variable or buffer that an address is nearest to, if the access may use its kind of memory.
    #[inline(always)]
    fn extent(&self, access: &Access, address: u64, lane: usize, is_write: bool) -> Option<Extent> {
        if address::is_global(address) {
            let index = allocation_at(self.machine.allocations, self.machine.mapped, address)?;
            let allocation = &self.machine.allocations[index];
            let (start, length) = (allocation.base, allocation.length(is_write));
            return Some(Extent { area: Area::Global(index), start, length, offset: 0 });
        }
        let (area, start, length, offset) = match address::window(address) {
            _ if access.space == Space::Global => return None,
            address::SHARED => match address::shared_variable_at(address) {
                Some(index) => {
                    let bytes = &self.grid.kernel.shared.get(index)?.bytes;
                    (
                        Area::Shared,
                        address::SHARED | address::of_shared(index, bytes.clone())?,
                        bytes.len(),
                        bytes.start,
                    )
                }
                None if self.grid.kernel.dynamic_shared_name.is_empty() => return None,
                None => (
                    Area::Shared,
                    address::SHARED | address::DYNAMIC_SHARED,
                    self.grid.launch.shared as usize,
                    self.grid.dynamic_start,
                ),
            },
            address::LOCAL => (Area::Local, address::LOCAL, self.frame(lane).end, 0),
            address::PARAMETERS if !is_write => (Area::Parameters, address::PARAMETERS, self.grid.parameters.len(), 0),
            _ => return None,
        };
        Some(Extent { area, start, length, offset })
    }

    /// In WGSL a read out of bounds is harmless, and kernels discard its value with `select`. So it gets poison there.
    #[cold]
    pub fn excuse_stray_read(&mut self, stop: Stop, access: &Access, address: u64, lane: usize) -> Step<u128> {
        let is_stray = matches!(&stop, Stop::Fault(fault) if fault.kind == FaultKind::OutOfBounds);
        if !is_stray || self.grid.kernel.dialect != Dialect::Wgsl {
            return Err(stop);
        }
        let poison = match self.extent(access, address, lane, false) {
            Some(Extent { area: Area::Global(index), start, length, .. }) => {
                self.poison(FaultKind::OutOfBounds, lane, |this| {
                    let element = this.global_element(index, address.wrapping_sub(start) as i64, access.element_bytes);
                    format!("{element}, outside the {length} bytes of {}", this.machine.allocations[index].name)
                })
            }
            _ => self.poison_for_stray(lane),
        };
        Ok(poison & u128::MAX >> (128 - 8 * access.bytes))
    }

    #[cold]
    pub fn stray(&self, access: &Access, address: u64, lane: usize, is_write: bool) -> Stop {
        let (who, bytes) = (self.who(lane), access.bytes);
        let does = if is_write { "writes" } else { "reads" };
        let Some(extent) = self.extent(access, address, lane, is_write) else {
            let message = match address::window(address) {
                0 if address < 1 << 20 => format!("{who} {does} through a null pointer"),
                address::SHARED if access.space == Space::Global => {
                    format!("{who} uses a shared address as a global one")
                }
                address::SHARED => {
                    format!("{who} {does} shared address {:#x}, which is in no shared variable", address as u32)
                }
                _ if address::is_like_the_hosts(address) => {
                    format!("{who} {does} an address that is in no buffer, and looks like the host's memory")
                }
                _ => format!("{who} {does} address {address:#x}, which is in no buffer"),
            };
            return self.fault(FaultKind::OutOfBounds, message).into();
        };
        let (offset, length) = (address.wrapping_sub(extent.start) as i64, extent.length);
        let (element, whole) = match extent.area {
            Area::Global(index) => {
                let allocation = &self.machine.allocations[index];
                let element = allocation.element_at(offset, access.element_bytes);
                if let Some(freer) = &allocation.freed_by {
                    let message = format!("use after free: {who} {does} {element}, which was freed by {freer}");
                    return self.fault(FaultKind::OutOfBounds, message).into();
                }
                let is_named = matches!(allocation.owner, Owner::Module | Owner::Caller);
                (element, if is_named { &allocation.name } else { "that memory" })
            }
            Area::Shared => {
                let variable = address::shared_variable_at(address).map(|index| &self.grid.kernel.shared[index].name);
                let name = variable.unwrap_or(&self.grid.kernel.dynamic_shared_name);
                (format!("{} in shared memory", variable_element(name, offset, access.element_bytes)), name.as_str())
            }
            Area::Local => (format!("byte {} of its local memory", offset as i32), "its stack"),
            Area::Parameters => (format!("byte {offset} of the kernel's parameters"), "that list"),
        };
        let (kind, problem) = match () {
            _ if offset < 0 || extent.area == Area::Local && (offset as i32) < 0 => {
                (FaultKind::OutOfBounds, format!("before the start of {whole}"))
            }
            _ if offset as usize + bytes > length => {
                (FaultKind::OutOfBounds, format!("past the end of {whole}, which has {length} bytes"))
            }
            _ => (FaultKind::Misaligned, format!("whose address is not a multiple of {}", access.alignment)),
        };
        let title = if kind == FaultKind::Misaligned { "misaligned access" } else { "out of bounds" };
        self.fault(kind, format!("{title}: {who} {does} {bytes} bytes at {element}, {problem}")).into()
    }
}
