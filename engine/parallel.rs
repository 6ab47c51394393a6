//! Threads for work that waits on worker processes. Rayon's pool would starve while they wait.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::{panic, thread};

/// Maps `items` on up to `threads` threads, which take them in order.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    for_each(items.iter().zip(&mut results), threads.min(items.len()), |(item, result)| *result = Some(work(item)));
    results.into_iter().flatten().collect()
}

/// Calls `work` on `threads` threads, this one among them, which take the items in order.
pub fn for_each<T>(items: impl Iterator<Item = T> + Send, threads: usize, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    let drain = || std::iter::from_fn(|| items.lock().unwrap_or_else(PoisonError::into_inner).next()).for_each(&work);
    thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| scope.spawn(drain)));
        drain();
        others.into_iter().for_each(joined);
    });
}

/// Waits for a thread's result. Its panic goes on in this thread.
pub fn joined<R>(thread: thread::ScopedJoinHandle<R>) -> R {
    thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic))
}

/// Calls `here` on this thread, and `beside` on another.
pub fn side_by_side<A, B: Send>(here: impl FnOnce() -> A, beside: impl FnOnce() -> B + Send) -> (A, B) {
    thread::scope(|scope| {
        let beside = scope.spawn(beside);
        (here(), joined(beside))
    })
}

/// Calls `work`, whose loops are shared out among no more than `threads` threads.
pub fn on_at_most<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    match rayon::ThreadPoolBuilder::new().num_threads(threads.max(1)).build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}

/// One turn with something that threads must use in a fixed order.
pub struct Relay<T> {
    from: Receiver<T>,
    to: Sender<T>,
}

/// Endless turns, which go round the `batons`.
pub fn relays<T>(batons: Vec<T>) -> impl Iterator<Item = Relay<T>> {
    let waiting = |baton| {
        let (to, from) = mpsc::channel();
        to.send(baton).ok();
        from
    };
    let mut next = std::collections::VecDeque::from_iter(batons.into_iter().map(waiting));
    std::iter::from_fn(move || {
        let (from, (to, later)) = (next.pop_front()?, mpsc::channel());
        next.push_back(later);
        Some(Relay { from, to })
    })
}

impl<T> Relay<T> {
    /// Waits for the baton. `work` also says whether to pass it on. `None` if an earlier turn did not, or was dropped.
    pub fn take_turn<R>(self, work: impl FnOnce(&mut T) -> (bool, R)) -> Option<R> {
        let mut baton = self.from.recv().ok()?;
        let (passes, result) = work(&mut baton);
        if passes {
            // The last turn has no one to pass it to.
            self.to.send(baton).ok();
        }
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_come_in_order_and_end_with_the_first_that_keeps_the_baton() {
        let mut seen = Vec::new();
        for_each((0..200).zip(relays(vec![&mut seen])), 8, |(number, relay)| {
            relay.take_turn(|seen| (number < 150, seen.push(number)));
        });
        assert_eq!(seen, Vec::from_iter(0..=150));
    }
}
