//! The threads that share one evaluation of a density.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use essaim_ir::Executor;
use essaim_target::LazyThreadPool;
use rayon::Yield;

/// The most yields before a waiting thread sleeps.
const MAX_SPIN_COUNT: usize = 200;

/// The threads other than the caller's.
struct WorkerPool(LazyThreadPool);

/// Returns `None` for one thread.
pub fn create_executor(thread_count: usize) -> Option<Arc<dyn Executor>> {
    (thread_count > 1).then(|| Arc::new(WorkerPool(LazyThreadPool::new(thread_count - 1))) as _)
}

impl Executor for WorkerPool {
    fn broadcast(&self, max_thread_count: usize, task: &(dyn Fn(usize) + Sync)) {
        let Some(pool) = self.0.get_or_start() else { return task(0) };
        let worker_count = pool.current_num_threads().min(max_thread_count - 1);
        let finished_count = &AtomicUsize::new(0);
        pool.in_place_scope(|scope| {
            for thread_index in 1..=worker_count {
                scope.spawn(move |_| {
                    task(thread_index);
                    finished_count.fetch_add(1, Ordering::Relaxed);
                });
            }
            for _ in 0..worker_count {
                // Polls for the next evaluation for longer than the pool would.
                pool.spawn(|| spin_while(|| rayon::yield_now() == Some(Yield::Idle)));
            }
            task(0);
            // The end of the scope would put this thread to sleep.
            spin_while(|| finished_count.load(Ordering::Relaxed) < worker_count);
        });
    }
}

/// Yields while `condition` holds, at most [`MAX_SPIN_COUNT`] times. Waking a thread takes as long as a job.
fn spin_while(condition: impl Fn() -> bool) {
    for _ in 0..MAX_SPIN_COUNT {
        if !condition() {
            return;
        }
        std::thread::yield_now();
    }
}
