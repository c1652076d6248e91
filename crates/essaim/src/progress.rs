//! Progress reports, cancellation and the timeout.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::Ending;

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress<'a> {
    /// What is being done, such as `sampling`.
    pub stage: &'static str,
    /// The completed fraction of this stage, if it is known. It may fall when the forecast changes.
    pub fraction: Option<f64>,
    /// The time that this stage still needs, if it is known.
    pub remaining: Option<Duration>,
    /// The time since the call began.
    pub elapsed: Duration,
    /// The draws kept so far, in all chains.
    pub draws: usize,
    /// Every warning so far. The fit's warnings begin with the same ones.
    pub warnings: &'a [String],
}

/// The progress callback. It is called many times a second, always on the calling thread.
///
/// `Break` stops the run. It returns the draws so far, or [`crate::Error::Cancelled`] if there are none.
pub type Watcher<'a> = dyn FnMut(&Progress) -> ControlFlow<()> + 'a;

/// The progress callback that never stops a run.
pub fn unwatched(_: &Progress) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

pub(crate) struct ProgressReporter<'a, 'w> {
    callback: &'a mut Watcher<'w>,
    start_time: Instant,
    timeout: Option<Duration>,
    stage: Stage,
}

/// The current stage, with the time and the amount done when it was first seen.
#[derive(Default)]
struct Stage {
    name: &'static str,
    elapsed: Duration,
    completed_count: f64,
}

impl<'a, 'w> ProgressReporter<'a, 'w> {
    pub fn new(callback: &'a mut Watcher<'w>, max_time: Option<f64>) -> Self {
        let timeout = max_time.map(Duration::from_secs_f64);
        Self { callback, start_time: Instant::now(), timeout, stage: Stage::default() }
    }

    pub fn elapsed(&self) -> Duration {
        self.start_time.elapsed()
    }

    /// Reports the progress of compilation, and breaks if it must stop.
    pub fn report_compilation(&mut self, progress: essaim_compiler::Progress) -> ControlFlow<()> {
        let report = Progress { stage: progress.stage, ..Progress::default() };
        match self.report_progress(report, progress.completed_count, progress.planned_count.map(|count| count as f64)) {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }

    /// Reports that `completed_count` of `planned_count` steps are made, and says why the run must stop, if it must.
    pub fn report_progress(
        &mut self,
        progress: Progress,
        completed_count: usize,
        planned_count: Option<f64>,
    ) -> Option<Ending> {
        let (elapsed, completed_count) = (self.elapsed(), completed_count as f64);
        if self.stage.name != progress.stage || completed_count < self.stage.completed_count {
            self.stage = Stage { name: progress.stage, elapsed, completed_count };
        }
        let seconds_per_step =
            (elapsed - self.stage.elapsed).as_secs_f64() / (completed_count - self.stage.completed_count);
        let remaining = planned_count.and_then(|planned_count| {
            Duration::try_from_secs_f64(seconds_per_step * (planned_count - completed_count)).ok()
        });
        let time_to_timeout = self.timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(elapsed));
        let progress = Progress {
            fraction: planned_count.map(|planned_count| (completed_count / planned_count).min(1.0)),
            remaining: remaining.map(|remaining| remaining.min(time_to_timeout)),
            elapsed,
            ..progress
        };
        if (self.callback)(&progress).is_break() {
            return Some(Ending::Interrupted);
        }
        time_to_timeout.is_zero().then_some(Ending::TimeLimit)
    }
}
