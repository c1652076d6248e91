//! Cooperative cancellation of long work on expression graphs.
//!
//! The graph's constructors and traversals count their work, and every few milliseconds of it they call the callback of
//! the current thread. A callback cancels by unwinding to [`run_monitored`], so no pass has to thread an error through.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The work between two calls of the callback. A unit is one node or operand, and takes 5 to 50 ns.
const POLL_INTERVAL: usize = 1 << 17;
/// Smaller allocations are not reported.
const MIN_REPORTED_BYTES: usize = 16 << 20;

/// The reason for a call of the callback.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// More work has been done.
    Poll,
    /// The work needs at least this many more bytes.
    Allocation(usize),
    /// A stage has begun, or has completed some of its planned steps.
    Progress(Progress),
}

/// The progress of a compilation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The current stage, such as `unrolling the model`.
    pub stage: &'static str,
    /// The number of steps of this stage so far.
    pub completed_count: usize,
    /// Their final number, if it is known.
    pub planned_count: Option<usize>,
}

scoped_tls_hkt::scoped_thread_local!(static mut CALLBACK: for<'a> &'a mut dyn FnMut(Event) -> ControlFlow<()>);

thread_local! {
    static UNREPORTED_WORK: Cell<usize> = const { Cell::new(0) };
}

/// The payload of the unwind.
struct Cancellation;

/// Runs `task` and sends its events to `callback`. Returns `None` if `callback` cancelled it.
///
/// A cancelled task may leave its graphs inconsistent, so it must own them. Under `panic = "abort"` it runs to its end.
pub fn run_monitored<T>(callback: &mut dyn FnMut(Event) -> ControlFlow<()>, task: impl FnOnce() -> T) -> Option<T> {
    UNREPORTED_WORK.set(0);
    match catch_unwind(AssertUnwindSafe(|| CALLBACK.set(callback, task))) {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<Cancellation>() => None,
        Err(payload) => resume_unwind(payload),
    }
}

/// Counts `unit_count` units of work.
#[inline]
pub fn record_work(unit_count: usize) {
    let total = UNREPORTED_WORK.get() + unit_count;
    UNREPORTED_WORK.set(total);
    if total >= POLL_INTERVAL {
        UNREPORTED_WORK.set(0);
        send_event(Event::Poll);
    }
}

/// Announces that at least `byte_count` more bytes will be needed.
#[inline]
pub fn require_memory(byte_count: usize) {
    if byte_count >= MIN_REPORTED_BYTES {
        send_event(Event::Allocation(byte_count));
    }
}

/// Sets the progress that later polls report.
pub fn set_progress(stage: &'static str, completed_count: usize, planned_count: Option<usize>) {
    send_event(Event::Progress(Progress { stage, completed_count, planned_count }));
}

#[cold]
fn send_event(event: Event) {
    if CALLBACK.is_set() && CALLBACK.with(|callback| callback(event)).is_break() && cfg!(panic = "unwind") {
        resume_unwind(Box::new(Cancellation));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ExprGraph, Interval};

    #[test]
    fn cancels_endless_construction_at_requested_poll() {
        let mut poll_count = 0;
        let mut callback = |_| {
            poll_count += 1;
            if poll_count == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let result = run_monitored(&mut callback, || {
            let graph = ExprGraph::default();
            let input = graph.add_input(Interval::ALL, false);
            (0..10 * POLL_INTERVAL).fold(input, |product, _| product * input + 1.0);
        });
        assert_eq!((result, poll_count), (None, 2));
        // The callback is out of scope, so nothing unwinds.
        record_work(POLL_INTERVAL);
    }

    #[test]
    #[should_panic(expected = "unrelated")]
    fn propagates_other_panics() {
        run_monitored::<()>(&mut |_| ControlFlow::Break(()), || panic!("unrelated"));
    }
}
