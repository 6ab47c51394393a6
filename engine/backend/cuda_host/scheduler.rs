//! Runs a pass's thread blocks one after another, and each block's threads as far out of step as CUDA allows.
//!
//! A warp runs alone up to the next `__syncthreads`, and a lane runs alone up to its next warp operation. So two racing
//! threads run in one order in the ascending launch, and in the opposite order in the descending launch.

use std::ops::Deref;
use std::ptr;

use super::abi::{Ask, Kernel, Request, Site, State};
use super::fiber::{Stacks, transfer};
use super::limits::Geometry;
use super::shared::SharedMemory;
use super::unsupported::cannot_emulate;
use super::updates::{Moment, Updates};
use super::warp::{LANES, Warp, lanes, operation};
use crate::backend::host::{Arguments, Extents, sanitize};
use crate::backend::{Fault, FaultKind, Result, crash, stale};

/// The memory that a kernel works on.
pub struct KernelMemory<'a> {
    /// Worked out on first use, since only a fault or a sanitized launch needs them.
    pub tensors: &'a dyn Deref<Target = Extents>,
    pub shared: &'a mut SharedMemory,
    /// Whether out-of-bounds reads are faults too, and not only writes.
    pub is_sanitized: bool,
}

impl KernelMemory<'_> {
    fn name(&self, address: usize) -> Option<String> {
        self.shared.byte_at(address).or_else(|| self.tensors.element_at(address))
    }
}

struct Thread {
    index: [u32; 3],
    /// Null until the thread first runs.
    stack_pointer: *mut u8,
    stack: usize,
}

struct Scheduler<'a> {
    kernel: &'a Kernel,
    geometry: Geometry,
    variant: u32,
    stacks: &'a mut Stacks,
    kernel_memory: KernelMemory<'a>,
    threads: Vec<Thread>,
    warps: Vec<Warp>,
    updates: Updates,
    guards: Vec<[usize; 2]>,
    now: Moment,
}

pub fn run(
    kernel: &Kernel,
    arguments: &Arguments,
    geometry: Geometry,
    variant: u32,
    stacks: &mut Stacks,
    kernel_memory: KernelMemory,
) -> Result<()> {
    stacks.release_all();
    let thread = |rank| Thread { index: coordinates(rank, geometry.block), stack_pointer: ptr::null_mut(), stack: 0 };
    let threads: Vec<Thread> = (0..count(geometry.block)).map(thread).collect();
    let warps = vec![Warp::default(); threads.len().div_ceil(LANES)];
    let (updates, guards, now) = Default::default();
    let mut scheduler =
        Scheduler { kernel, geometry, variant, stacks, kernel_memory, threads, warps, updates, guards, now };
    scheduler.post_guards();

    let state = scheduler.state();
    (state.grid_size, state.block_size) = (geometry.grid, geometry.block);
    (state.arguments, state.fenced) = (arguments.as_ptr(), 0);
    state.transfer = Some(transfer);
    let outcome = in_order(count(geometry.grid), variant).try_for_each(|block| scheduler.run_block(block));
    // An out-of-bounds write is reported first, since it may have caused any other fault.
    scheduler.kernel_memory.shared.check_guards().and(outcome)
}

impl Scheduler<'_> {
    fn state(&mut self) -> &mut State {
        // SAFETY: the library is never unloaded, and no CUDA thread runs while `self` is borrowed.
        unsafe { &mut *self.kernel.state }
    }

    fn post_guards(&mut self) {
        if self.kernel_memory.is_sanitized {
            self.guards = self.kernel_memory.tensors.guards().chain(self.kernel_memory.shared.guards()).collect();
        }
        (self.state().guards, self.state().guard_count) = (self.guards.as_ptr(), self.guards.len());
    }

    fn run_block(&mut self, block: u64) -> Result<()> {
        self.now.block = block;
        self.state().block = coordinates(block, self.geometry.grid);
        self.kernel_memory.shared.start_block(block);
        for (warp, threads) in self.warps.iter_mut().zip(self.threads.chunks(LANES)) {
            warp.live = u32::MAX >> (LANES - threads.len());
        }
        while self.warps.iter().any(|warp| warp.live != 0) {
            self.now.phase += 1;
            for warp in in_order(self.warps.len() as u64, self.variant) {
                self.run_warp(warp as usize)?;
            }
            self.release_barrier()?;
        }
        Ok(())
    }

    /// Runs a warp until each of its lanes has exited or waits at a barrier.
    fn run_warp(&mut self, warp: usize) -> Result<()> {
        let flip = if self.variant.is_multiple_of(2) { 0 } else { LANES - 1 };
        let mut ready = self.warps[warp].live;
        while ready != 0 {
            self.now.step += 1;
            for lane in lanes(if flip == 0 { ready } else { ready.reverse_bits() }) {
                self.run_lane(warp, lane ^ flip)?;
            }
            ready = self.warps[warp].release(stale::for_block(self.variant, self.now.block));
        }
        self.warps[warp].deadlock().map_or(Ok(()), |cause| Err(self.fault(FaultKind::Race, cause)))
    }

    #[inline(always)]
    fn run_lane(&mut self, warp: usize, lane: usize) -> Result<()> {
        let rank = warp * LANES + lane;
        self.now.rank = rank;
        let (thread, reply) = (&mut self.threads[rank], self.warps[warp].replies[lane]);
        if thread.stack_pointer.is_null() {
            (thread.stack, thread.stack_pointer) = self.stacks.start(self.kernel.thread)?;
        }
        let (index, stack_pointer, stack) = (thread.index, thread.stack_pointer, self.stacks.bottom(thread.stack));
        let state = self.state();
        (state.thread, state.rank, state.fiber, state.stack) = (index, rank as u32, stack_pointer, stack);
        (state.turn, state.update_count) = (state.turn + 1, 0);
        loop {
            // SAFETY: `fiber` is this thread's stack, fresh or as it last left it. What the kernel then does can harm
            // only this worker.
            unsafe { transfer(&raw mut (*self.kernel.state).scheduler, (*self.kernel.state).fiber, reply) };
            if self.state().request.ask.is_wait() {
                break;
            }
            self.attend()?;
        }
        if self.state().update_count != 0 {
            self.check_updates()?;
        }

        let State { request, fiber, .. } = *self.state();
        let (thread, warp) = (&mut self.threads[rank], &mut self.warps[warp]);
        (thread.stack_pointer, warp.requests[lane]) = (fiber, request);
        match request.ask {
            Ask::EXIT => {
                warp.live &= !(1 << lane);
                thread.stack_pointer = ptr::null_mut();
                self.stacks.release(thread.stack);
            }
            Ask::BARRIER => {}
            _ if request.ask == Ask::ACTIVE_MASK || request.mask >> lane & 1 == 1 => warp.waiting |= 1 << lane,
            _ => {
                let Request { ask, mask, site, .. } = request;
                let cause =
                    format!("{site}: lane {lane} joins {}, but is not in its mask {mask:#010x}", operation(ask));
                return Err(self.thread_fault(FaultKind::Race, cause));
            }
        }
        Ok(())
    }

    /// Handles a request that involves no other thread.
    #[cold]
    fn attend(&mut self) -> Result<()> {
        let request @ Request { site, value, operand, .. } = self.state().request;
        let (kind, cause) = match request.ask {
            Ask::DECLARE => return self.kernel_memory.shared.declare(self.kernel).map(|()| self.post_guards()),
            Ask::STRAY if value == 0 => (FaultKind::StrayAccess, "an index is outside its array".into()),
            Ask::STRAY | Ask::STRAY_WRITE => {
                let verb = if request.ask == Ask::STRAY { "reads" } else { "writes" };
                let cause =
                    self.kernel_memory.tensors.stray(verb, value as usize, request.mask as usize).unwrap_or_else(
                        || format!("the kernel {verb} outside a `__shared__` variable, or past the spec's `shared`"),
                    );
                return Err(sanitize::fail_at(self.thread_fault(FaultKind::StrayAccess, cause), operand as usize));
            }
            Ask::MISALIGNED => {
                // A local array lives in registers on a GPU, where it needs no alignment.
                let Some(place) = self.kernel_memory.name(value as usize) else { return Ok(()) };
                (FaultKind::Crash, crash::misaligned(operand as usize, &place))
            }
            Ask::BOUNDS => {
                let cause =
                    format!("`block` has {} threads, and `__launch_bounds__` allows {value}", self.threads.len());
                return Err(FaultKind::Limit.because(format!("{site}: {cause}")));
            }
            Ask::GRID_SYNC => return Err(cannot_emulate(site, "a barrier across the grid")),
            Ask::FAIL => (FaultKind::Crash, request.message().to_string()),
            _ => return Err(FaultKind::Crash.because("a stray write has corrupted the emulator")),
        };
        Err(self.thread_fault(kind, format!("{site}: {cause}")))
    }

    fn check_updates(&mut self) -> Result<()> {
        // A kernel that uses a lock or a fence may order its plain updates correctly, so they are not checked.
        let count = if self.state().fenced == 0 { self.state().update_count } else { 0 };
        for index in 0..count {
            let update = self.state().updates[index];
            let Some(address) = update.changed() else { continue };
            let is_shared = self.kernel_memory.shared.contains(address);
            let Some(earlier) = self.updates.record(address, is_shared, self.now) else { continue };
            let Some(place) = self.kernel_memory.name(address) else { continue };
            let race = FaultKind::Race.because(format!(
                "{} and {} both read and change {place} with no barrier between them, so a GPU can lose one update: \
                 use an atomic",
                self.who(earlier),
                self.who(self.now),
            ));
            return Err(sanitize::fail_at(race, update.return_address));
        }
        Ok(())
    }

    /// Checks that all live threads wait at the same barrier, and answers them. Threads that have exited do not count.
    fn release_barrier(&mut self) -> Result<()> {
        let (mut agreeing, mut first) = (0, None::<(Site, usize)>);
        for (number, warp) in self.warps.iter().enumerate() {
            for lane in lanes(warp.live) {
                let (Request { site, value, .. }, rank) = (&warp.requests[lane], number * LANES + lane);
                let (first_site, first_rank) = *first.get_or_insert((*site, rank));
                if *site != first_site {
                    let [one, other] = [first_rank, rank].map(|rank| label(self.threads[rank].index));
                    let cause = format!(
                        "{first_site}: only some threads reach this `__syncthreads`: thread {one} waits here, and \
                         thread {other} at {site}"
                    );
                    return Err(self.fault(FaultKind::Race, cause));
                }
                agreeing += value;
            }
        }
        self.warps.iter_mut().for_each(|warp| warp.replies.fill(agreeing));
        Ok(())
    }

    fn who(&self, moment: Moment) -> String {
        let block = coordinates(moment.block, self.geometry.grid);
        format!("thread {} of block {}", label(self.threads[moment.rank].index), label(block))
    }

    fn thread_fault(&self, kind: FaultKind, cause: String) -> Fault {
        kind.because(format!("{cause} ({})", self.who(self.now)))
    }

    fn fault(&self, kind: FaultKind, cause: String) -> Fault {
        kind.because(format!("{cause} (block {})", label(coordinates(self.now.block, self.geometry.grid))))
    }
}

fn in_order(count: u64, variant: u32) -> impl Iterator<Item = u64> {
    (0..count).map(move |index| if variant.is_multiple_of(2) { index } else { count - 1 - index })
}

fn count(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).product()
}

fn coordinates(mut rank: u64, sizes: [u32; 3]) -> [u32; 3] {
    sizes.map(|size| {
        let coordinate = rank % u64::from(size);
        rank /= u64::from(size);
        coordinate as u32
    })
}

fn label(index: [u32; 3]) -> String {
    match index {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    }
}
