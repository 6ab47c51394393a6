//! Loads and stores: they move bytes, and leave their stamps in the shadow.

use super::execute::Executor;
use super::locate::{Area, Span};
use super::warp::Warp;
use super::{Step, Stop};
use crate::code::{Access, Instruction, Register, Strength};
use crate::lanes::{Lanes, Mask, WARP_SIZE, each, first};
use crate::memory::{Originals, Use};
use crate::number::low_bits;
use crate::race::{Accessor, Race, Shadow, Stamp, Time};

/// Up to 16 bytes for each lane: the low eight, and the high eight.
pub type Values = [Lanes; 2];

/// Shared or global memory, ready for one access.
pub struct Memory<'m> {
    pub bytes: &'m mut [u8],
    /// `None` for an input that nothing has written.
    pub shadow: Option<&'m mut Shadow>,
    /// A byte's position in the shadow, less its offset.
    pub skew: usize,
    originals: Option<&'m mut Originals>,
    pub by: Accessor<'m>,
}

/// Calls a function whose constant parameter is an access's size.
macro_rules! by_size {
    ($bytes:expr, $function:ident($($argument:expr),*)) => {
        match $bytes {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            8 => $function::<8>($($argument),*),
            _ => $function::<16>($($argument),*),
        }
    };
}

impl Executor<'_, '_, '_> {
    #[inline(always)]
    pub fn load_parameter(&mut self, access: &Access, results: &[Register], lanes: Mask) {
        for (&result, element) in
            results.iter().zip(self.grid.parameters[access.offset as usize..].chunks(access.element_bytes))
        {
            let value = element.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
            self.warp.set(result, &[extend(value, access); WARP_SIZE], lanes);
        }
    }

    #[inline(always)]
    pub fn load(&mut self, access: &Access, instruction: &Instruction, lanes: Mask) -> Step {
        let (addresses, mut values) = (self.addresses(access, instruction.sources[0]), [[0; WARP_SIZE]; 2]);
        self.read_inline(access, &addresses, lanes, &mut values)?;
        if !access.strength.is_plain() {
            self.observe(access, &addresses, &values[0], lanes);
        }
        if let ([result], false) = (&instruction.results[..], access.is_signed) {
            self.warp.set(*result, &values[0], lanes);
            return Ok(());
        }
        for (index, &result) in instruction.results.iter().enumerate() {
            let (half, shift) = (&values[index * access.element_bytes / 8], index * access.element_bytes % 8 * 8);
            self.warp.set(result, &std::array::from_fn(|lane| extend(half[lane] >> shift, access)), lanes);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn store(&mut self, access: &Access, sources: &[Register], lanes: Mask) -> Step {
        let (addresses, mut values) = (self.addresses(access, sources[0]), [[0; WARP_SIZE]; 2]);
        let kept = low_bits(8 * access.element_bytes as u64);
        for (index, &source) in sources[1..].iter().enumerate() {
            let (half, shift) = (&mut values[index * access.element_bytes / 8], index * access.element_bytes % 8 * 8);
            half.iter_mut()
                .zip(&self.warp.registers[source])
                .for_each(|(all, element)| *all |= (element & kept) << shift);
        }
        self.write(access, &addresses, lanes, &values, self.machine.timeline.now)?;
        if !access.strength.is_plain() {
            self.publish(access, &addresses, lanes, true);
        }
        Ok(())
    }

    pub fn read(&mut self, access: &Access, addresses: &Lanes, lanes: Mask, values: &mut Values) -> Step {
        self.read_inline(access, addresses, lanes, values)
    }

    /// Inlined into the interpreter's loop, it gets that loop's vector instructions.
    #[inline(always)]
    fn read_inline(&mut self, access: &Access, addresses: &Lanes, mut lanes: Mask, values: &mut Values) -> Step {
        while lanes != 0 {
            let mut span = match self.take_span(access, addresses, &mut lanes, false) {
                Ok(Some(span)) => span,
                Ok(None) => break,
                Err(stop) => {
                    let lane = first(lanes);
                    set_lane(values, lane, self.excuse_stray_read(stop, access, addresses[lane], lane)?);
                    lanes &= lanes - 1;
                    continue;
                }
            };
            match span.area {
                Area::Parameters => by_size!(access.bytes, gather(&self.grid.parameters, &span, values)),
                Area::Local => by_size!(access.bytes, read_local(self, access, &span, values)),
                Area::Shared | Area::Global(_) => {
                    self.note_touches(access, &span, Use::Read);
                    let memory = self.memory(span.area, access.strength, self.machine.timeline.now);
                    by_size!(access.bytes, gather(memory.bytes, &span, values));
                    let Some(shadow) = memory.shadow else { continue };
                    match shadow.read(&memory.by, span.offsets.plus(memory.skew), access.bytes, span.lanes) {
                        Ok(0) => {}
                        Ok(uninitialised) => {
                            span.lanes = uninitialised;
                            self.poison_reads(access, &span, values);
                        }
                        Err(race) => return Err(self.race(access, &span, &race, false)),
                    }
                }
            }
        }
        Ok(())
    }

    /// `time` is now, or [`Stamp::IN_FLIGHT`].
    pub fn write(&mut self, access: &Access, addresses: &Lanes, mut lanes: Mask, values: &Values, time: Time) -> Step {
        while let Some(span) = self.take_span(access, addresses, &mut lanes, true)? {
            if span.area == Area::Local {
                by_size!(access.bytes, write_local(self.warp, &span, values));
                continue;
            }
            self.shadow_input(span.area)?;
            self.note_touches(access, &span, Use::Write);
            let mut memory = self.memory(span.area, access.strength, time);
            match by_size!(access.bytes, scatter(&mut memory, &span, values)) {
                Ok(true) => self.machine.note_change(),
                Ok(false) => {}
                Err(race) => return Err(self.race(access, &span, &race, true)),
            }
        }
        Ok(())
    }

    /// Adds an access to the launch's footprint, if it keeps one.
    #[inline(always)]
    pub fn note_touches(&mut self, access: &Access, span: &Span, kind: Use) {
        if let Area::Global(index) = span.area
            && let Some(touches) = &mut self.machine.allocations[index].touches
            && access.strength != Strength::Speculative
        {
            let kind = if access.strength.scope().is_some() { Use::Atomic } else { kind };
            each(span.lanes).for_each(|lane| touches.note(kind, span.offsets.at(lane), access.bytes));
        }
    }

    /// Gives an input a shadow before its first write. Its reads so far left no stamps, so they must run again.
    pub fn shadow_input(&mut self, area: Area) -> Step {
        let Area::Global(index) = area else { return Ok(()) };
        let allocation = &mut self.machine.allocations[index];
        allocation.shadow.get_or_insert_default();
        if allocation.was_read_unseen { Err(Stop::Restart) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn memory(&mut self, area: Area, strength: Strength, time: Time) -> Memory<'_> {
        let (timeline, order) = match (&self.block.global_order, area) {
            (Some(order), Area::Global(_)) => (&self.machine.timeline, order),
            _ => (&self.machine.timeline, &self.block.order),
        };
        let by = Accessor {
            timeline,
            order,
            instructions: &self.grid.kernel.instructions,
            strength,
            stamp: Stamp::new(time, self.warp.thread(0), self.site),
            horizon: Stamp::first_at(order.barrier),
            initialised_from: Stamp::first_at(order.start),
            own_from: Stamp::NONE,
            is_tiled: self.grid.is_tiled,
        };
        let Area::Global(index) = area else {
            return Memory {
                bytes: &mut self.block.shared,
                shadow: Some(&mut self.block.shadow),
                skew: 0,
                originals: None,
                by,
            };
        };
        let allocation = &mut self.machine.allocations[index];
        allocation.was_read_unseen |= allocation.shadow.is_none();
        let by = Accessor {
            horizon: Stamp::first_at(timeline.launch_start),
            initialised_from: Stamp::first_at(if allocation.is_initialised() { 0 } else { 1 }),
            own_from: Stamp::first_at(timeline.turn_start()),
            ..by
        };
        let skew = allocation.shadow_offset();
        Memory {
            bytes: &mut allocation.bytes,
            shadow: allocation.shadow.as_mut(),
            skew,
            originals: Some(&mut allocation.originals),
            by,
        }
    }
}

fn read_local<const BYTES: usize>(executor: &mut Executor, access: &Access, span: &Span, values: &mut Values) {
    for lane in each(span.lanes) {
        let offset = span.offsets.at(lane);
        let (mut value, unwritten) = executor.warp.stack(lane).read::<BYTES>(offset);
        if unwritten != 0 {
            value |= unwritten & executor.poison_for_read(Area::Local, lane, offset, access);
        }
        set_lane(values, lane, value);
    }
}

fn write_local<const BYTES: usize>(warp: &mut Warp, span: &Span, values: &Values) {
    each(span.lanes).for_each(|lane| warp.stack(lane).write::<BYTES>(span.offsets.at(lane), lane_value(values, lane)));
}

impl Memory<'_> {
    /// Writes one lane's bytes, and returns whether that changed anything.
    #[inline(always)]
    pub fn put(&mut self, lane: usize, offset: usize, new: &[u8]) -> Result<bool, Race> {
        if let Some(originals) = &mut self.originals {
            originals.save(self.bytes, offset);
            originals.save(self.bytes, offset + new.len() - 1);
        }
        let bytes = &mut self.bytes[offset..offset + new.len()];
        let keeps_value = bytes == new;
        bytes.copy_from_slice(new);
        let shadow = self.shadow.as_mut().expect("memory is shadowed before it is written");
        Ok(!shadow.write(&self.by, lane, offset + self.skew, new.len(), keeps_value)?)
    }
}

#[inline(always)]
pub fn lane_value(values: &Values, lane: usize) -> u128 {
    u128::from(values[1][lane]) << 64 | u128::from(values[0][lane])
}

#[inline(always)]
pub fn set_lane(values: &mut Values, lane: usize, value: u128) {
    (values[0][lane], values[1][lane]) = (value as u64, (value >> 64) as u64);
}

/// A load fills a register that is wider than its type.
#[inline(always)]
fn extend(value: u64, access: &Access) -> u64 {
    let kept = low_bits(8 * access.element_bytes as u64);
    let sign = if access.is_signed { kept ^ kept >> 1 } else { 0 };
    ((value & kept) ^ sign).wrapping_sub(sign)
}

fn gather<const BYTES: usize>(bytes: &[u8], span: &Span, values: &mut Values) {
    for lane in each(span.lanes) {
        let read = &bytes[span.offsets.at(lane)..][..BYTES];
        values[0][lane] = match *read {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => read.first_chunk().map_or(0, |&low| u64::from_le_bytes(low)),
        };
        if BYTES > 8 {
            values[1][lane] = read.last_chunk().map_or(0, |&high| u64::from_le_bytes(high));
        }
    }
}

/// Returns whether anything changed.
fn scatter<const BYTES: usize>(memory: &mut Memory, span: &Span, values: &Values) -> Result<bool, Race> {
    each(span.lanes).try_fold(false, |changed, lane| {
        Ok(changed | memory.put(lane, span.offsets.at(lane), &lane_value(values, lane).to_le_bytes()[..BYTES])?)
    })
}
