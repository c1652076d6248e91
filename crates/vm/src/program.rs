//! Compiled programs.

use essaim_ir::{Expr, ExprGraph, ExternalFunction, NodeId, Subgraph, monitor};

use crate::allocate::{RegisterLayout, allocate_registers};
use crate::blocks::BlockTable;
use crate::bytecode::{Bytecode, emit_bytecode};
use crate::cost::{DATUM_COST, estimate_instruction_cost, estimate_program_cost};
use crate::instruction::Opcode;
use crate::schedule::{ProgramSource, schedule_nodes};

/// The peak memory of compilation for each node and operand.
const SCHEDULE_BYTES_PER_OPERAND: usize = 40;

/// Straight-line code that computes some outputs from some inputs.
pub struct Program {
    /// Every register in it is below `layout.register_count`, which the interpreter relies on for soundness.
    pub(crate) bytecode: Bytecode,
    pub(crate) layout: RegisterLayout,
    pub(crate) external_functions: Vec<&'static dyn ExternalFunction>,
    pub(crate) blocks: BlockTable,
    cost: f64,
    /// The part of `cost` that evaluates the function and not its derivatives.
    pub(crate) function_cost: f64,
}

impl Program {
    /// Compiles `outputs`, for points that hold the values of `inputs` in that order. Any other input is NaN.
    pub fn new<'g>(graph: &'g ExprGraph, inputs: &[NodeId], outputs: &[Expr<'g>]) -> Self {
        Self::with_data(graph, inputs, &[], outputs, None)
    }

    /// Compiles `outputs` that are derivatives of `function`. They follow its order, so that each row is still in cache.
    pub fn compile_in_order_of<'g>(function: Expr<'g>, inputs: &[NodeId], outputs: &[Expr<'g>]) -> Self {
        Self::with_data(function.graph, inputs, &[], outputs, Some(function))
    }

    /// Compiles `function`, followed by its gradient with respect to the first `continuous_count` of `inputs`.
    pub fn with_gradient(function: Expr, inputs: &[NodeId], continuous_count: usize) -> Self {
        if continuous_count == 0 {
            return Self::new(function.graph, inputs, &[function]);
        }
        let gradient = function.gradient(&inputs[..continuous_count]);
        let outputs: Vec<Expr> = [function].into_iter().chain(gradient).collect();
        Self::compile_in_order_of(function, inputs, &outputs)
    }

    /// Estimates the cost that `node` adds to a program, in nanoseconds.
    pub fn estimate_node_cost(graph: &ExprGraph, node: NodeId) -> f64 {
        let arena = graph.arena();
        estimate_instruction_cost(Opcode::from_op(arena.op(node), arena.operands(node).len()))
    }

    /// The estimated cost of one run, in nanoseconds.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// Compiles `outputs`, in the order of `primal` if they are its derivatives. The values of `data_inputs` are equal
    /// in all lanes, and are given to [`Interpreter::run_gathered`](crate::Interpreter::run_gathered).
    pub fn with_data<'g>(
        graph: &'g ExprGraph,
        inputs: &[NodeId],
        data_inputs: &[NodeId],
        outputs: &[Expr<'g>],
        primal: Option<Expr<'g>>,
    ) -> Self {
        let subgraph = &graph.subgraph(outputs.iter().copied());
        let primal = primal.map(|primal| graph.subgraph([primal]));
        let primal = primal.as_ref().unwrap_or(subgraph);
        let data = &Subgraph::from_nodes(graph, data_inputs.iter().copied());
        monitor::require_memory(subgraph.cost() * SCHEDULE_BYTES_PER_OPERAND);
        let arena = &*graph.arena();
        let blocks = BlockTable::new(arena, subgraph, primal);
        let source = ProgramSource { arena, subgraph, primal, data, blocks: &blocks, outputs };
        let (mut schedule, primal_cost) = schedule_nodes(&source, inputs.len());
        let layout = allocate_registers(&mut schedule, subgraph, inputs, outputs);
        let bytecode = emit_bytecode(&schedule);
        let cost = estimate_program_cost(&bytecode.batches, layout.inputs.len() + outputs.len())
            + DATUM_COST * bytecode.data_loader.reference_count() as f64
            + blocks.cost;
        let function_cost = primal_cost + blocks.function_cost;
        Self { bytecode, layout, external_functions: arena.external_functions().to_vec(), blocks, cost, function_cost }
    }
}
