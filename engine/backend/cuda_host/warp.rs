//! Emulates warp operations: shuffles, votes and matches.

use super::abi::{Ask, Request};

pub const LANES: usize = 32;

/// The state of one warp. Sets of lanes are bit masks.
#[derive(Clone, Default)]
pub struct Warp {
    /// The lanes that exist and have not exited.
    pub live: u32,
    /// The lanes that wait in a warp operation.
    pub waiting: u32,
    pub requests: [Request; LANES],
    pub replies: [u64; LANES],
}

impl Warp {
    /// Completes each warp operation whose lanes have all arrived, and returns the lanes that may now continue.
    /// A shuffle from a lane outside the group gives `poison`.
    pub fn release(&mut self, poison: u64) -> u32 {
        let (mut unseen, mut released) = (self.waiting, 0);
        while let Some(first) = lanes(unseen).next() {
            let Request { ask, mask, .. } = self.requests[first];
            let group = self.select(unseen, |other| other.ask == ask && (other.mask ^ mask) & self.live == 0);
            if group == mask & self.live {
                self.answer(ask, group, poison);
                released |= group;
            }
            unseen &= !group;
        }
        if released == 0 {
            // `__activemask` goes last and in order of lines, so that lanes reconverge as far as they can.
            let asking = self.select(self.waiting, |request| request.ask == Ask::ACTIVE_MASK);
            let first = lanes(asking).map(|lane| self.requests[lane].site).min_by_key(|site| site.line);
            released = self.select(asking, |request| Some(request.site) == first);
            self.answer(Ask::ACTIVE_MASK, released, poison);
        }
        self.waiting &= !released;
        released
    }

    fn answer(&mut self, ask: Ask, group: u32, poison: u64) {
        let ballot = if ask == Ask::BALLOT { self.select(group, |request| request.value != 0) } else { group };
        for lane in lanes(group) {
            let (value, source) = (self.requests[lane].value, self.requests[lane].operand as usize);
            self.replies[lane] = match ask {
                Ask::SHUFFLE if group >> source & 1 == 1 => self.requests[source].value,
                Ask::SHUFFLE => poison,
                Ask::MATCH => self.select(group, |other| other.value == value).into(),
                _ => ballot.into(),
            };
        }
    }

    fn select(&self, among: u32, holds: impl Fn(&Request) -> bool) -> u32 {
        lanes(among).fold(0, |mask, lane| mask | u32::from(holds(&self.requests[lane])) << lane)
    }

    /// Describes the deadlock, if lanes still wait when none can be released.
    pub fn deadlock(&self) -> Option<String> {
        let Request { ask, mask, site, .. } = self.requests[lanes(self.waiting).next()?];
        let arrived = self.select(self.waiting, |other| other.ask == ask && (other.mask ^ mask) & self.live == 0);
        let missing = lanes(mask & self.live & !arrived).next()?;
        let other = self.requests[missing];
        Some(format!(
            "{site}: {} waits for ever: its mask {mask:#010x} names lane {missing}, which waits in {}{} at {}",
            operation(ask),
            operation(other.ask),
            if other.ask == ask { format!(" with the mask {:#010x}", other.mask) } else { String::new() },
            other.site,
        ))
    }
}

pub fn operation(ask: Ask) -> &'static str {
    match ask {
        Ask::BARRIER => "`__syncthreads`",
        Ask::SYNC_WARP => "`__syncwarp`",
        Ask::SHUFFLE => "a shuffle",
        Ask::MATCH => "a match",
        Ask::ACTIVE_MASK => "`__activemask`",
        _ => "a vote",
    }
}

/// The lanes of a mask, in ascending order.
pub fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
