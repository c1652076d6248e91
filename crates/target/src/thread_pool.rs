//! The engine's thread pool. No result depends on its size.

use std::num::NonZero;
use std::sync::OnceLock;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Below this estimated cost in nanoseconds, starting threads costs more than it saves.
const MIN_PARALLEL_COST: f64 = 1e6;
/// The same for each thread, in values to summarise or to format.
const MIN_VALUES_PER_THREAD: usize = 30_000;

/// The requested number of threads, or one for each core.
pub fn resolve_thread_count(requested: Option<usize>) -> usize {
    requested.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get))
}

/// A pool that starts its threads at the first job that is large enough.
///
/// Each run has its own, because rayon's global pool hangs in a forked process.
pub struct LazyThreadPool {
    thread_count: usize,
    pool: OnceLock<Option<ThreadPool>>,
}

impl LazyThreadPool {
    /// Starts no thread yet.
    pub fn new(thread_count: usize) -> Self {
        Self { thread_count, pool: OnceLock::new() }
    }

    /// The number of threads that it starts.
    pub fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Starts the threads if need be. `None` if it has none, or if they cannot be created.
    pub fn get_or_start(&self) -> Option<&ThreadPool> {
        let build_pool = || ThreadPoolBuilder::new().num_threads(self.thread_count).build().ok();
        if self.thread_count > 0 { self.pool.get_or_init(build_pool).as_ref() } else { None }
    }

    /// The same, but also `None` if a job of this cost should run on the calling thread.
    pub fn get_for_cost(&self, job_cost: f64) -> Option<&ThreadPool> {
        if self.thread_count > 1 && job_cost > MIN_PARALLEL_COST { self.get_or_start() } else { None }
    }
}

/// Maps chunks of `items` on at most `max_thread_count` threads, the caller's among them, and concatenates the results.
pub fn map_chunks<T: Sync, R: Send>(
    items: &[T],
    values_per_item: usize,
    max_thread_count: usize,
    map: impl Fn(&[T]) -> Vec<R> + Sync,
) -> Vec<R> {
    let thread_count = max_thread_count.min(items.len()).min(items.len() * values_per_item / MIN_VALUES_PER_THREAD);
    let workers = LazyThreadPool::new(thread_count.saturating_sub(1));
    let Some(pool) = workers.get_or_start() else { return map(items) };
    let mut jobs: Vec<_> = items.chunks(items.len().div_ceil(thread_count)).map(|chunk| (chunk, Vec::new())).collect();
    pool.in_place_scope(|scope| {
        let ((first_chunk, first_results), other_jobs) = jobs.split_first_mut().expect("there are two items or more");
        for (chunk, results) in other_jobs {
            scope.spawn(|_| *results = map(chunk));
        }
        *first_results = map(first_chunk);
    });
    jobs.into_iter().flat_map(|(_, results)| results).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_chunks_in_order_on_any_thread_count() {
        let items: Vec<usize> = (0..10).collect();
        for thread_count in [1, 3, 64] {
            assert_eq!(map_chunks(&items, MIN_VALUES_PER_THREAD, thread_count, <[usize]>::to_vec), items);
        }
    }
}
