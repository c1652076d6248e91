//! An expensive gradient, partitioned along its plates into shards that threads evaluate in parallel.
//!
//! The partition and the order of summation depend only on the model, so results do not depend on the thread count.

use std::sync::Arc;

use essaim_ir::{Executor, Expr, KernelContext, NodeId, Op};
use essaim_math::{Lanes, SimdLevel, columns};
use essaim_vm::{Interpreter, Program};

/// The minimum cost of a shard, in operands: tens of microseconds, which is large compared with waking a thread.
const MIN_SHARD_COST: usize = 20_000;
const MIN_SHARD_COST_PER_INPUT: usize = 20;
/// Each shard recomputes common subexpressions. The sum is not partitioned if that adds more than this fraction.
const MAX_DUPLICATED_FRACTION: f64 = 0.06;
/// The estimated time for a worker to wake and fetch the point. The caller's shard is larger by this much.
const WORKER_BASE_LATENCY: f64 = 1000.0;
const WORKER_LATENCY_PER_INPUT: f64 = 6.0;

#[derive(Clone)]
struct Shard {
    interpreter: Interpreter,
    /// The value, then the gradient.
    outputs: Vec<Lanes>,
}

#[derive(Clone)]
pub struct ShardedGradient {
    shards: Vec<Shard>,
    executor: Option<Arc<dyn Executor>>,
}

impl ShardedGradient {
    /// The gradient is with respect to the first `gradient_size` of `inputs`.
    pub fn new(function: Expr, inputs: &[NodeId], gradient_size: usize) -> Self {
        let compile_shard = |partial_sum: Expr| Shard {
            interpreter: Program::with_gradient(partial_sum, inputs, gradient_size).into(),
            outputs: vec![Lanes::ZERO; 1 + gradient_size],
        };
        let shards = partition_sum(function, inputs.len()).into_iter().map(compile_shard).collect();
        Self { shards, executor: None }
    }

    pub fn cost(&self) -> f64 {
        self.shards.iter().map(|shard| shard.interpreter.cost()).sum()
    }

    /// The estimated cost of the value without the gradient.
    pub fn function_cost(&self) -> f64 {
        self.shards.iter().map(|shard| shard.interpreter.function_cost()).sum()
    }

    pub fn set_executor(&mut self, executor: Option<Arc<dyn Executor>>) {
        match &mut self.shards[..] {
            [shard] => shard.interpreter.set_executor(executor),
            _ => self.executor = executor,
        }
    }

    pub fn evaluate(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        if let [shard] = &mut self.shards[..] {
            return shard.interpreter.evaluate_scalar(point, gradient);
        }
        let context =
            KernelContext { simd_level: SimdLevel::selected(), stream: None, executor: self.executor.as_deref() };
        context.run_jobs(&mut self.shards, |shard| shard.interpreter.run(point, &mut shard.outputs));
        gradient.copy_from_slice(&self.shards[0].outputs[1..]);
        for shard in &self.shards[1..] {
            columns::add_scaled(gradient, Lanes::splat(1.0), &shard.outputs[1..]);
        }
        self.shards.iter().fold(Lanes::ZERO, |sum, shard| sum + shard.outputs[0])
    }
}

/// Partial sums of about equal cost that add up to `function`.
fn partition_sum(function: Expr, input_count: usize) -> Vec<Expr> {
    let exprs = function.graph;
    let subgraph = exprs.subgraph([function]);
    let cost = subgraph.cost();
    let max_shard_count = cost / (MIN_SHARD_COST + MIN_SHARD_COST_PER_INPUT * input_count);
    // A block operation runs in parallel itself, and each shard that read it would repeat it.
    if max_shard_count < 2 || subgraph.nodes().iter().any(|&node| matches!(exprs.arena().op(node), Op::Block(_))) {
        return vec![function];
    }
    drop(subgraph);
    let shard_count = 1 << max_shard_count.ilog2();
    let (constant, summands) = exprs.split_summands([function]);
    let subgraph = exprs.subgraph(summands.iter().copied());
    let mut cumulative_cost = -(WORKER_BASE_LATENCY + WORKER_LATENCY_PER_INPUT * input_count as f64);
    let mut preceding_costs = Vec::with_capacity(subgraph.nodes().len());
    for &node in subgraph.nodes() {
        preceding_costs.push(cumulative_cost);
        cumulative_cost += Program::estimate_node_cost(exprs, node);
    }
    let mut groups = vec![Vec::new(); shard_count];
    for summand in summands {
        let fraction = preceding_costs[subgraph.index_of(summand.affine.node).unwrap_or(0)] / cumulative_cost;
        groups[((fraction * shard_count as f64) as usize).min(shard_count - 1)].push(summand);
    }
    groups[0].push(exprs.constant(constant));
    let partial_sums: Vec<Expr> = groups.into_iter().map(|group| exprs.sum(group)).collect();
    let sharded_cost: usize = partial_sums.iter().map(|&partial_sum| exprs.subgraph([partial_sum]).cost()).sum();
    if sharded_cost as f64 <= (1.0 + MAX_DUPLICATED_FRACTION) * cost as f64 { partial_sums } else { vec![function] }
}
