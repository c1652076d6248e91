//! The division of a plate into jobs for threads, and the interpreters that the jobs share.
//!
//! Jobs depend only on the model, and their sums are added in order, so results do not depend on the thread count.

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use essaim_vm::{Interpreter, Program};
use rustc_hash::FxHashMap;

use super::section::Section;

/// The minimum size of a job in template nodes: tens of microseconds, which is large compared with waking a thread.
const MIN_JOB_SIZE: usize = 8000;
/// A job also copies each operand that it reads, and its adjoint, which must remain a small part of its cost.
const MIN_JOB_SIZE_PER_OPERAND: usize = 12;

/// Consecutive rows of one section.
pub struct Block {
    pub section_index: usize,
    pub rows: Range<usize>,
    /// Its range in [`Job::input_indices`].
    pub inputs: Range<usize>,
}

#[derive(Default)]
pub struct Job {
    pub blocks: Vec<Block>,
    /// The distinct operands that its blocks read.
    pub operands: Vec<u32>,
    /// For each input of each block, an index into `operands`.
    pub input_indices: Vec<u32>,
}

pub fn create_jobs(sections: &[Section], operand_count: usize) -> Vec<Job> {
    let (mut jobs, mut job, mut job_size) = (Vec::new(), Job::default(), 0);
    let mut local_indices = vec![0; operand_count];
    for (section_index, section) in sections.iter().enumerate() {
        for rows in section.blocks.iter().cloned() {
            if job_size >= MIN_JOB_SIZE + MIN_JOB_SIZE_PER_OPERAND * job.operands.len() {
                jobs.push(std::mem::take(&mut job));
                job_size = 0;
            }
            let first_input = job.input_indices.len();
            for operand in section.iter_operands(&rows) {
                let local_index = &mut local_indices[operand as usize];
                if job.operands.get(*local_index as usize) != Some(&operand) {
                    *local_index = job.operands.len() as u32;
                    job.operands.push(operand);
                }
                job.input_indices.push(*local_index);
            }
            job_size += rows.len() * section.node_count();
            job.blocks.push(Block { section_index, rows, inputs: first_input..job.input_indices.len() });
        }
    }
    jobs.push(job);
    jobs
}

/// Programs that are compiled on first use, and their idle interpreters. A job borrows one and returns it, so there
/// are as many register files as threads and not as jobs.
pub struct InterpreterPool<K>(Mutex<FxHashMap<K, (Interpreter, Vec<Interpreter>)>>);

impl<K> Default for InterpreterPool<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq + Copy> InterpreterPool<K> {
    fn lock(&self) -> MutexGuard<'_, FxHashMap<K, (Interpreter, Vec<Interpreter>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `action` with an interpreter of the program for `key`.
    pub fn with_interpreter<T>(
        &self,
        key: K,
        compile: impl FnOnce() -> Program,
        action: impl FnOnce(&mut Interpreter) -> T,
    ) -> T {
        let idle = self.lock().get_mut(&key).map(|(original, idle)| idle.pop().unwrap_or_else(|| original.clone()));
        let mut interpreter = idle.unwrap_or_else(|| {
            // The lock is not held, so that threads compile different programs at once.
            let original = Interpreter::from(compile());
            self.lock().entry(key).or_insert((original, Vec::new())).0.clone()
        });
        let result = action(&mut interpreter);
        self.lock().entry(key).and_modify(|(_, idle)| idle.push(interpreter));
        result
    }
}

/// The runs of consecutive blocks that have one program.
pub fn iter_block_runs(job: &Job) -> impl Iterator<Item = &[Block]> {
    job.blocks.chunk_by(|a, b| a.section_index == b.section_index && a.rows.len() == b.rows.len())
}
