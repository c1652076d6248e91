//! The block operation that draws the states that were summed out of the rows of one class.

use std::sync::Arc;

use essaim_ir::{BlockKernel, BlockOperation, BlockUsage, Expr, ExprGraph, Interval, KernelContext};
use essaim_math::{Lanes, Stream};
use essaim_vm::{Interpreter, Program};

use super::jobs::{Block, InterpreterPool, Job, create_jobs, iter_block_runs};
use super::section::{OperandList, Section};
use super::table::RowTable;

struct PlateDraws {
    section: Section,
    /// Of each draw of a row.
    ranges: Vec<(Interval, bool)>,
    jobs: Vec<Job>,
    /// By block size.
    interpreters: InterpreterPool<usize>,
}

/// Builds a block node whose outputs are `draws` for the first row, then for the second, and so on. `ranges` has the
/// interval of each, and whether it is an integer.
pub fn apply_draws<'t>(table: &mut RowTable<'t>, draws: &[Expr<'t>], ranges: Vec<(Interval, bool)>) -> Expr<'t> {
    let (draws, mut operands) = (table.precompute_data(draws), OperandList::default());
    let section = Section::new(table, &[&draws], true, &mut operands);
    let operands = operands.into_exprs();
    let jobs = create_jobs(std::slice::from_ref(&section), operands.len());
    let plate = PlateDraws { section, ranges, jobs, interpreters: InterpreterPool::default() };
    table.exprs.apply_block(Arc::new(plate), &operands)
}

impl PlateDraws {
    fn with_interpreter<T>(&self, block: &Block, action: impl FnOnce(&mut Interpreter) -> T) -> T {
        let compile = || {
            let graph = ExprGraph::default();
            let block = self.section.instantiate_block(&graph, 0, block.rows.len());
            Program::with_data(&graph, &block.inputs, &block.data_inputs, &block.roots, None)
        };
        self.interpreters.with_interpreter(block.rows.len(), compile, action)
    }

    fn run_job(&self, job: &Job, inputs: &[Lanes], stream: &mut Stream, mut outputs: &mut [Lanes]) {
        let values: Vec<Lanes> = job.operands.iter().map(|&operand| inputs[operand as usize]).collect();
        for blocks in iter_block_runs(job) {
            self.with_interpreter(&blocks[0], |interpreter| {
                for Block { rows, inputs, .. } in blocks {
                    let indices = &job.input_indices[inputs.clone()];
                    interpreter.run_gathered(&values, indices, self.section.get_data(rows), Some(stream));
                    interpreter
                        .read_outputs(0, outputs.split_off_mut(..rows.len() * self.ranges.len()).unwrap_or_default());
                }
            });
        }
    }
}

impl BlockOperation for PlateDraws {
    fn output_count(&self) -> usize {
        self.section.row_count * self.ranges.len()
    }

    fn output_range(&self, output: u32) -> (Interval, bool) {
        self.ranges[output as usize % self.ranges.len()]
    }

    fn estimate_cost(&self, _: &BlockUsage) -> f64 {
        let estimate_run_cost = |blocks: &[Block]| {
            self.with_interpreter(&blocks[0], |interpreter| interpreter.cost()) * blocks.len() as f64
        };
        self.jobs.iter().flat_map(iter_block_runs).map(estimate_run_cost).sum()
    }

    fn create_kernel(self: Arc<Self>, _: &BlockUsage) -> Box<dyn BlockKernel> {
        Box::new(DrawKernel(self))
    }
}

struct DrawKernel(Arc<PlateDraws>);

impl BlockKernel for DrawKernel {
    fn evaluate(&mut self, inputs: &[Lanes], mut outputs: &mut [Lanes], context: &mut KernelContext) {
        let plate = &*self.0;
        let Some(stream) = &mut context.stream else { return outputs.fill(Lanes::splat(f64::NAN)) };
        let mut jobs = Vec::with_capacity(plate.jobs.len());
        for job in &plate.jobs {
            let output_count = job.blocks.iter().map(|block| block.rows.len() * plate.ranges.len()).sum();
            jobs.push((job, stream.split(), outputs.split_off_mut(..output_count).unwrap_or_default()));
        }
        context.run_jobs(&mut jobs, |(job, stream, outputs)| plate.run_job(job, inputs, stream, outputs));
    }
}
