//! The transposition between lanes and the contiguous values of one state.

use std::iter::zip;

use essaim_ir::KernelContext;
use essaim_math::{LANES, Lanes};

/// A job that costs fewer nanoseconds than this is not worth a thread.
const MIN_PARALLEL_JOB_COST: f64 = 4000.0;

/// The number of lanes to compute: 1 if all are equal, as in an optimisation from one start.
pub fn count_distinct_lanes(values: &[Lanes]) -> usize {
    if values.iter().all(|value| *value == Lanes::splat(value[0])) { 1 } else { LANES }
}

pub fn read_lane(values: &[Lanes], lane: usize, buffer: &mut Vec<f64>) {
    buffer.clear();
    buffer.extend(values.iter().map(|value| value[lane]));
}

/// Writes each of `sources` to its lane. A single source is written to all lanes.
pub fn write_lanes<'a>(values: &mut [Lanes], sources: impl ExactSizeIterator<Item = &'a [f64]>) {
    let is_single = sources.len() == 1;
    for (lane, source) in sources.enumerate() {
        for (value, &entry) in zip(&mut *values, source) {
            if is_single { *value = Lanes::splat(entry) } else { value[lane] = entry }
        }
    }
}

/// Runs `jobs`, in parallel if each costs enough.
pub fn run_jobs<T: Send>(context: &KernelContext, job_cost: f64, jobs: &mut [T], run_job: impl Fn(&mut T) + Sync) {
    if job_cost < MIN_PARALLEL_JOB_COST { jobs.iter_mut().for_each(run_job) } else { context.run_jobs(jobs, run_job) }
}
