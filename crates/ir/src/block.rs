//! Block operations: nodes with many inputs and many outputs, whose kernels are written in Rust.
//!
//! They stand for work that is too large to unroll, such as a plate or a matrix factorisation. Every output counts as
//! depending on every input, and as not polynomial in it.

use std::any::Any;
use std::sync::{Arc, Mutex};

use essaim_math::{Lanes, SimdLevel, Stream};

use crate::{Expr, ExprGraph, Interval, Op};

/// A function from many values to many values.
///
/// It is differentiated in one of two ways: by [`Self::partial_derivatives`], or else by
/// [`BlockKernel::evaluate_adjoint`]. Only the first can give second derivatives.
pub trait BlockOperation: Any + Send + Sync {
    /// The number of outputs, not counting those that [`Self::partial_derivatives`] names.
    fn output_count(&self) -> usize;

    /// An interval that contains every value of `output`, and whether the values are integers.
    fn output_range(&self, _output: u32) -> (Interval, bool) {
        (Interval::ALL, false)
    }

    /// Each input in which `output` has a nonzero derivative, paired with the further output that holds it.
    fn partial_derivatives(&self, _output: u32) -> Option<Vec<(u32, u32)>> {
        None
    }

    /// Whether the first output is provably concave in the inputs.
    fn is_concave(&self) -> bool {
        false
    }

    /// The cost of one evaluation, and of its adjoint if `usage` has one, in the nanoseconds of the cost model.
    fn estimate_cost(&self, usage: &BlockUsage) -> f64;

    /// Creates the state that one node needs in one interpreter.
    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel>;
}

/// What a program reads of one block node. A kernel need not compute anything else.
#[derive(Clone, Debug, Default)]
pub struct BlockUsage {
    /// In ascending order.
    pub outputs: Vec<u32>,
    /// The inputs whose adjoints are read, in ascending order.
    pub adjoint_inputs: Vec<u32>,
}

/// The evaluator of a [`BlockOperation`], with its scratch memory. Invalid inputs give NaN in their own lanes.
pub trait BlockKernel: Send + Sync {
    /// Writes `outputs`, which has at least [`BlockOperation::output_count`] elements and every output that is read.
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext);

    /// Writes the vector-Jacobian product at the point of the last [`Self::evaluate`], which it may follow several times.
    fn evaluate_adjoint(&mut self, arguments: AdjointArguments, _context: &mut KernelContext) {
        arguments.input_adjoints.fill(Lanes::splat(f64::NAN));
    }
}

/// The arguments of [`BlockKernel::evaluate_adjoint`].
pub struct AdjointArguments<'a> {
    /// The inputs of the last evaluation.
    pub inputs: &'a [Lanes],
    /// Its outputs.
    pub outputs: &'a [Lanes],
    /// One for each of [`BlockOperation::output_count`] outputs.
    pub output_adjoints: &'a [Lanes],
    /// One for each input, to be overwritten.
    pub input_adjoints: &'a mut [Lanes],
}

/// Threads that an evaluation may use.
pub trait Executor: Send + Sync {
    /// Calls `task` on up to `max_thread_count` threads and waits for them. Its argument is 0 on the caller's thread.
    fn broadcast(&self, max_thread_count: usize, task: &(dyn Fn(usize) + Sync));
}

/// What the interpreter provides to a kernel.
pub struct KernelContext<'a> {
    /// The instruction set to dispatch on.
    pub simd_level: SimdLevel,
    /// `None` unless the program draws random variates.
    pub stream: Option<&'a mut Stream>,
    /// `None` on one thread.
    pub executor: Option<&'a dyn Executor>,
}

impl KernelContext<'_> {
    /// Runs each job once, in parallel if there are threads. A job should cost at least tens of microseconds.
    ///
    /// The jobs must not depend on the thread count, or results would.
    pub fn run_jobs<T: Send>(&self, jobs: &mut [T], run_job: impl Fn(&mut T) + Sync) {
        let job_count = jobs.len();
        let Some(executor) = self.executor.filter(|_| job_count > 1) else { return jobs.iter_mut().for_each(run_job) };
        let queue = Mutex::new(jobs.iter_mut());
        // The caller and the workers start at opposite ends, so that with two threads a job tends to stay in one cache.
        executor.broadcast(job_count, &|thread_index| {
            let pop_job = || {
                queue.lock().ok().and_then(|mut jobs| if thread_index == 0 { jobs.next() } else { jobs.next_back() })
            };
            while let Some(job) = pop_job() {
                run_job(job);
            }
        });
    }
}

impl ExprGraph {
    /// Builds a node that applies `operation` to `inputs`. Its results are read with [`Expr::block_output`].
    ///
    /// Constant inputs are not folded. Nodes with the same `operation` pointer and inputs are one node.
    pub fn apply_block<'g>(&'g self, operation: Arc<dyn BlockOperation>, inputs: &[Expr<'g>]) -> Expr<'g> {
        let index = self.arena.borrow_mut().register_block(operation);
        self.intern_exprs(Op::Block(index), inputs)
    }
}

impl Expr<'_> {
    /// The output at `index` of this block node.
    pub fn block_output(self, index: u32) -> Self {
        self.graph.intern(Op::BlockOutput(index), &[self.affine])
    }

    /// The operation, if this is a block node.
    pub fn block_operation(self) -> Option<Arc<dyn BlockOperation>> {
        let Op::Block(index) = self.op()? else { return None };
        Some(self.graph.arena().block_operations()[index as usize].clone())
    }
}
