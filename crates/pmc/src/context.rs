//! Runs jobs on a thread pool, so that no result depends on the thread count.

use std::iter::once;

use essaim_math::LANES;
use essaim_target::Target;
use rayon::prelude::*;

use crate::Error;

/// A block has one random stream and one call of the density.
pub(crate) const GROUPS_PER_BLOCK: usize = 32;
/// Below this total cost, waking a thread takes longer than it saves.
const MIN_PARALLEL_COST_NS: f64 = 1e6;
/// The cost of each thread's jobs between two calls of the progress callback.
const CALLBACK_INTERVAL_NS: f64 = 2e7;
const MAX_JOBS_PER_CALLBACK: f64 = 1e4;

/// The thread pool and the progress callback of a call. Neither changes a result.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// Threads for blocks of particles. They are used only if the jobs are expensive enough.
    pub pool: Option<&'a rayon::ThreadPool>,
    /// Called often, on the caller's thread, with the evaluation count so far. Returning false cancels the call.
    pub progress_callback: Option<&'a dyn Fn(u64) -> bool>,
}

/// The cost of each job of a call.
#[derive(Clone, Copy)]
pub(crate) struct JobCost {
    pub nanoseconds: f64,
    pub evaluation_count: u64,
    /// The evaluation count before the first job.
    pub initial_evaluation_count: u64,
}

impl JobCost {
    /// The cost of a block whose groups each take `group_cost` and one evaluation of eight points.
    pub fn for_block(group_cost: f64, initial_evaluation_count: u64) -> Self {
        Self {
            nanoseconds: group_cost * GROUPS_PER_BLOCK as f64,
            evaluation_count: (GROUPS_PER_BLOCK * LANES) as u64,
            initial_evaluation_count,
        }
    }
}

impl Context<'_> {
    /// Calls the progress callback, and returns [`Error::Cancelled`] if it returns false.
    pub(crate) fn report_progress(self, evaluation_count: u64) -> Result<(), Error> {
        let should_continue = self.progress_callback.is_none_or(|callback| callback(evaluation_count));
        if should_continue { Ok(()) } else { Err(Error::Cancelled) }
    }

    /// Runs `task` on each job, with `target` or a clone of it.
    pub(crate) fn run_on_target<J: Send>(
        self,
        target: &mut dyn Target,
        jobs: &mut [J],
        job_cost: JobCost,
        task: impl Fn(&mut dyn Target, &mut J) + Sync,
    ) -> Result<(), Error> {
        self.run_jobs(target, |target| target.clone_box(), jobs, job_cost, |target, job| task(target, job))
    }

    /// Runs `task` on each job, with `worker` or a clone of it.
    pub(crate) fn run_jobs<W: Send + ?Sized, J: Send>(
        self,
        worker: &mut W,
        clone_worker: impl Fn(&W) -> Box<W>,
        jobs: &mut [J],
        job_cost: JobCost,
        task: impl Fn(&mut W, &mut J) + Sync,
    ) -> Result<(), Error> {
        let pool = self.pool.filter(|_| job_cost.nanoseconds * jobs.len() as f64 > MIN_PARALLEL_COST_NS);
        let thread_count = pool.map_or(1, |pool| pool.current_num_threads().min(jobs.len()));
        let mut clones: Vec<Box<W>> = (1..thread_count).map(|_| clone_worker(worker)).collect();
        let mut workers: Vec<&mut W> = once(worker).chain(clones.iter_mut().map(|clone| &mut **clone)).collect();
        let jobs_per_thread = (CALLBACK_INTERVAL_NS / job_cost.nanoseconds).clamp(1.0, MAX_JOBS_PER_CALLBACK) as usize;
        let batch_size = thread_count * jobs_per_thread;
        for (index, batch) in jobs.chunks_mut(batch_size).enumerate() {
            let finished_count = (index * batch_size) as u64;
            self.report_progress(job_cost.initial_evaluation_count + job_cost.evaluation_count * finished_count)?;
            match pool {
                Some(pool) if thread_count > 1 => pool.install(|| {
                    let chunks = batch.par_chunks_mut(batch.len().div_ceil(thread_count)).zip(&mut workers);
                    chunks.for_each(|(chunk, worker)| chunk.iter_mut().for_each(|job| task(worker, job)));
                }),
                _ => batch.iter_mut().for_each(|job| task(workers[0], job)),
            }
        }
        Ok(())
    }
}
