//! The execution context: the thread pool and the progress callback. Neither affects the draws.

use std::cell::RefCell;
use std::ops::ControlFlow;

use essaim_target::LazyThreadPool;

use crate::Error;
use crate::thresholds::cost;

/// The progress of warm-up.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The current stage, such as `tuning the kernels`.
    pub stage: &'static str,
    /// The number of iterations or evaluations of this stage so far.
    pub completed_count: usize,
    /// Their final number, if it is known.
    pub planned_count: Option<usize>,
}

/// Receives progress on the calling thread, about once a millisecond, and may cancel warm-up.
pub type ProgressCallback<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

pub(crate) struct RunContext<'a, 'callback> {
    pub thread_pool: &'a LazyThreadPool,
    progress_callback: RefCell<&'a mut ProgressCallback<'callback>>,
    unreported_cost: f64,
}

impl<'a, 'callback> RunContext<'a, 'callback> {
    pub fn new(thread_pool: &'a LazyThreadPool, progress_callback: &'a mut ProgressCallback<'callback>) -> Self {
        Self { thread_pool, progress_callback: RefCell::new(progress_callback), unreported_cost: f64::INFINITY }
    }

    /// Accumulates `added_cost`, and calls the callback once for each [`cost::PROGRESS_INTERVAL`].
    pub fn report_progress(&mut self, added_cost: f64, progress: Progress) -> Result<(), Error> {
        self.unreported_cost += added_cost;
        if self.unreported_cost < cost::PROGRESS_INTERVAL {
            return Ok(());
        }
        self.unreported_cost = 0.0;
        self.progress_callback.get_mut()(progress).continue_value().ok_or(Error::Cancelled)
    }

    /// Runs a PMC job with this context's threads and callback.
    pub fn run_pmc<T>(
        &self,
        stage: &'static str,
        job_cost: f64,
        job: impl FnOnce(essaim_pmc::Context) -> Result<T, essaim_pmc::Error>,
    ) -> Result<T, Error> {
        let forward_progress = |evaluation_count: u64| {
            let progress = Progress { stage, completed_count: evaluation_count as usize, planned_count: None };
            self.progress_callback.borrow_mut()(progress).is_continue()
        };
        let pool = self.thread_pool.get_for_cost(job_cost);
        Ok(job(essaim_pmc::Context { pool, progress_callback: Some(&forward_progress) })?)
    }
}
