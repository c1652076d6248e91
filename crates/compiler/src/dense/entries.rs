//! The programs that compute the distinct entries of an outlined matrix, and the adjoints of its parameters.

use std::iter::zip;

use essaim_ir::{Expr, ExprGraph, Interval, KernelContext, NodeId, Op, Template};
use essaim_math::{Lanes, columns};
use essaim_vm::{Interpreter, Program};

use super::lanes::{run_jobs, write_lanes};

/// The entries in one program: few enough for its registers to stay in the cache.
const CHUNK_LENGTH: usize = 512;
/// Each chunk recomputes common subexpressions, and a matrix is not outlined if that multiplies its cost by more.
const MAX_DUPLICATION_RATIO: usize = 3;

#[derive(Clone)]
struct Chunk {
    values: Interpreter,
    /// From the parameters and then the adjoints of the chunk's entries to the adjoints of the parameters.
    adjoints: Interpreter,
}

/// Clones share the programs and have their own registers.
#[derive(Clone)]
pub struct EntryPrograms(Vec<Chunk>);

impl EntryPrograms {
    /// `parameters` are all inputs of `entries`. Returns `None` if the entries do not split into independent chunks.
    pub fn new<'t>(exprs: &'t ExprGraph, parameters: &[NodeId], entries: &[Expr<'t>]) -> Option<Self> {
        let subgraph = exprs.subgraph(entries.iter().copied());
        let is_unique_node = |&node: &NodeId| matches!(exprs.arena().op(node), Op::Block(_) | Op::Variate(..));
        let chunk_costs = entries.chunks(CHUNK_LENGTH).map(|chunk| exprs.subgraph(chunk.iter().copied()).cost());
        if subgraph.nodes().iter().any(is_unique_node)
            || chunk_costs.sum::<usize>() > MAX_DUPLICATION_RATIO * subgraph.cost()
        {
            return None;
        }
        Some(Self(entries.chunks(CHUNK_LENGTH).map(|chunk| compile_chunk(exprs, parameters, chunk)).collect()))
    }

    /// The cost of the values, and that of the adjoints.
    pub fn estimate_costs(&self) -> [f64; 2] {
        [self.0.iter().map(|chunk| chunk.values.cost()).sum(), self.0.iter().map(|chunk| chunk.adjoints.cost()).sum()]
    }

    pub fn evaluate(&mut self, parameters: &[Lanes], entries: &mut [Lanes], context: &KernelContext) {
        let job_cost = self.0[0].values.cost();
        let mut jobs: Vec<_> = zip(&mut self.0, entries.chunks_mut(CHUNK_LENGTH)).collect();
        run_jobs(context, job_cost, &mut jobs, |(chunk, entries)| chunk.values.run(parameters, entries));
    }

    /// `entry_adjoints` has a slice for each lane, or one for all.
    pub fn evaluate_adjoint(
        &mut self,
        parameters: &[Lanes],
        entry_adjoints: &[&[f64]],
        parameter_adjoints: &mut [Lanes],
        context: &KernelContext,
    ) {
        let job_cost = self.0[0].adjoints.cost();
        let starts = (0..).step_by(CHUNK_LENGTH);
        let mut jobs: Vec<_> = zip(&mut self.0, starts).map(|job| (job, parameters.to_vec())).collect();
        run_jobs(context, job_cost, &mut jobs, |((chunk, start), results)| {
            let mut arguments = parameters.to_vec();
            arguments.resize(parameters.len() + CHUNK_LENGTH, Lanes::ZERO);
            write_lanes(&mut arguments[parameters.len()..], entry_adjoints.iter().map(|adjoints| &adjoints[*start..]));
            chunk.adjoints.run(&arguments, results);
        });
        parameter_adjoints.fill(Lanes::ZERO);
        for (_, results) in &jobs {
            columns::add_scaled(parameter_adjoints, Lanes::splat(1.0), results);
        }
    }
}

/// Compiles in a graph of its own, so that the derivatives do not stay in memory.
fn compile_chunk<'t>(exprs: &'t ExprGraph, parameters: &[NodeId], entries: &[Expr<'t>]) -> Chunk {
    let graph = &ExprGraph::default();
    let copy_input = |&input: &NodeId| graph.add_input(exprs.node(input).interval(), exprs.node(input).is_integer());
    let arguments: Vec<Expr> = parameters.iter().map(copy_input).collect();
    let entries = Template::new(exprs, parameters, entries).instantiate(graph, arguments.iter().copied());
    let seeds: Vec<Expr> = entries.iter().map(|_| graph.add_input(Interval::ALL, false)).collect();
    let inputs: Vec<NodeId> = arguments.iter().chain(&seeds).map(|input| input.affine.node).collect();
    let (parameters, projection) = (&inputs[..parameters.len()], graph.dot(&seeds, &entries));
    Chunk {
        values: Program::new(graph, parameters, &entries).into(),
        adjoints: Program::compile_in_order_of(projection, &inputs, &projection.gradient(parameters)).into(),
    }
}
