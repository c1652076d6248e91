//! A block operation that sums out chains of unbounded counts by the forward algorithm, on windows that are sized in
//! each evaluation. A lone count is a chain of length 1.
//!
//! Each count after the first is a binomial number of survivors of the previous count, plus a Poisson number of
//! recruits. The windows depend only on the inputs, so an evaluation does not depend on earlier ones.

mod filter;
mod function;
mod transition;

use std::ops::Range;
use std::sync::Arc;

use essaim_ir::{AdjointArguments, BlockKernel, BlockOperation, BlockUsage, Interval, KernelContext};
use essaim_math::{Lanes, Mask, columns};

use self::filter::ChainFilter;
pub use self::filter::{CountState, StateSource};
use self::function::FunctionEvaluator;
pub use self::function::{Argument, CHUNK_SIZE, CountFunction, Term, TermProgram};
pub use self::transition::Transition;

/// The cost of a gradient and of a draw, relative to that of the sum alone.
const GRADIENT_COST_RATIO: f64 = 1.5;
const DRAW_COST_RATIO: f64 = 1.5;
/// A job for a thread has its own transition matrices, tables and gradient, which must be a small part of its cost.
const MIN_JOB_CHAIN_COUNT: usize = 16;
const MIN_JOB_COST: f64 = 5e4;
const MIN_JOB_COST_PER_FUNCTION: f64 = 30.0;

/// Independent chains, with indices into the inputs of their block.
#[derive(Default)]
pub struct CountChains {
    pub programs: Vec<TermProgram>,
    pub functions: Vec<CountFunction>,
    pub transitions: Vec<Transition>,
    pub states: Vec<CountState>,
    /// Consecutive ranges of `states`.
    pub chains: Vec<Range<usize>>,
    /// The estimated cost of summing all chains, in nanoseconds.
    pub cost: f64,
}

/// The only output is the logarithm of the sum over all values of the counts. It is NaN if a count has mass beyond
/// its largest value.
pub struct ChainSum(pub Arc<CountChains>);

/// A joint draw. Output 2i is state i, and output 2i + 1 is its number of survivors.
pub struct ChainDraw(pub Arc<CountChains>);

impl BlockOperation for ChainSum {
    fn output_count(&self) -> usize {
        1
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        self.0.cost * if usage.adjoint_inputs.is_empty() { 1.0 } else { GRADIENT_COST_RATIO }
    }

    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel> {
        let has_gradient = !usage.adjoint_inputs.is_empty();
        let jobs = self.0.create_jobs(&self.0.chains);
        Box::new(SumKernel { chains: self.0.clone(), jobs, has_gradient })
    }
}

impl BlockOperation for ChainDraw {
    fn output_count(&self) -> usize {
        2 * self.0.states.len()
    }

    fn output_range(&self, _: u32) -> (Interval, bool) {
        (Interval::NON_NEGATIVE, true)
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        let state_count: usize = select_read_chains(&self.0, usage).map(|chain| chain.len()).sum();
        DRAW_COST_RATIO * self.0.cost * state_count as f64 / self.0.states.len() as f64
    }

    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel> {
        Box::new(DrawKernel {
            jobs: self.0.create_jobs(&Vec::from_iter(select_read_chains(&self.0, usage))),
            needs_survivors: usage.outputs.iter().any(|output| output % 2 == 1),
            chains: self.0.clone(),
        })
    }
}

fn select_read_chains(chains: &CountChains, usage: &BlockUsage) -> impl Iterator<Item = Range<usize>> {
    let count_outputs_before = |state: usize| usage.outputs.partition_point(|&output| (output as usize) < 2 * state);
    chains
        .chains
        .iter()
        .filter(move |chain| count_outputs_before(chain.start) < count_outputs_before(chain.end))
        .cloned()
}

/// Chains that one thread evaluates.
struct Job {
    chains: Vec<Range<usize>>,
    filter: ChainFilter,
    log_sum: Lanes,
    /// The derivative of `log_sum` in each input, if the program reads any.
    gradient: Vec<Lanes>,
}

impl CountChains {
    fn bind_inputs<'a>(&'a self, inputs: &'a [Lanes]) -> filter::Parameters<'a> {
        filter::Parameters { functions: &self.functions, transitions: &self.transitions, inputs }
    }

    fn create_jobs(&self, chains: &[Range<usize>]) -> Vec<Job> {
        let cost = self.cost * chains.len() as f64 / self.chains.len() as f64;
        let min_job_cost = MIN_JOB_COST + MIN_JOB_COST_PER_FUNCTION * self.functions.len() as f64;
        let max_job_count = ((cost / min_job_cost) as usize).min(chains.len() / MIN_JOB_CHAIN_COUNT);
        let create_job = |chains: &[Range<usize>]| Job {
            chains: chains.to_vec(),
            filter: ChainFilter::new(FunctionEvaluator::new(&self.programs, self.functions.len()), &self.transitions),
            log_sum: Lanes::ZERO,
            gradient: Vec::new(),
        };
        chains.chunks(chains.len().div_ceil(1 << max_job_count.max(1).ilog2()).max(1)).map(create_job).collect()
    }
}

struct SumKernel {
    chains: Arc<CountChains>,
    jobs: Vec<Job>,
    has_gradient: bool,
}

impl BlockKernel for SumKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        let parameters = self.chains.bind_inputs(inputs);
        context.run_jobs(&mut self.jobs, |Job { chains, filter, log_sum, gradient }| {
            gradient.clear();
            gradient.resize(if self.has_gradient { inputs.len() } else { 0 }, Lanes::ZERO);
            let mut active = Mask::ALL;
            *log_sum = Lanes::ZERO;
            for chain in chains {
                let states = &self.chains.states[chain.clone()];
                *log_sum = *log_sum + active.select(filter.sum_chain(parameters, states, active), Lanes::ZERO);
                // A lane that has failed would only widen the windows of the others.
                active = log_sum.mask_where(f64::is_finite);
                if !active.any() {
                    break;
                }
                if self.has_gradient {
                    filter.add_gradient(parameters, states, gradient);
                }
            }
            filter.invalidate_transitions();
        });
        let add_job = |sum: Lanes, job: &Job| sum + sum.mask_where(f64::is_finite).select(job.log_sum, Lanes::ZERO);
        outputs[0] = self.jobs.iter().fold(Lanes::ZERO, add_job);
    }

    fn evaluate_adjoint(&mut self, arguments: AdjointArguments, _: &mut KernelContext) {
        let (adjoint, input_adjoints) = (arguments.output_adjoints[0], arguments.input_adjoints);
        input_adjoints.fill(Lanes::ZERO);
        self.jobs.iter().for_each(|job| columns::add_scaled(input_adjoints, adjoint, &job.gradient));
        let is_zero = adjoint.mask_where(|value| value == 0.0);
        input_adjoints.iter_mut().for_each(|value| *value = is_zero.select(Lanes::ZERO, *value));
    }
}

struct DrawKernel {
    chains: Arc<CountChains>,
    jobs: Vec<Job>,
    needs_survivors: bool,
}

impl BlockKernel for DrawKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        outputs.fill(Lanes::splat(f64::NAN));
        let Some(stream) = context.stream.as_deref_mut() else { return };
        let parameters = self.chains.bind_inputs(inputs);
        let (mut remaining, mut first_state) = (outputs.as_chunks_mut::<2>().0, 0);
        let mut tasks = Vec::new();
        for job in &mut self.jobs {
            let end = job.chains[job.chains.len() - 1].end;
            let draws = remaining.split_off_mut(..end - first_state).expect("there are two outputs for each state");
            tasks.push((job, stream.split(), std::mem::replace(&mut first_state, end), draws));
        }
        context.run_jobs(&mut tasks, |(Job { chains, filter, .. }, stream, first_state, draws)| {
            for chain in chains {
                let states = &self.chains.states[chain.clone()];
                let draws = &mut draws[chain.start - *first_state..chain.end - *first_state];
                for lane in filter.sum_chain(parameters, states, Mask::ALL).mask_where(f64::is_finite).lanes() {
                    filter.draw_chain(parameters, states, lane, self.needs_survivors, stream, draws);
                }
            }
            filter.invalidate_transitions();
        });
    }
}
