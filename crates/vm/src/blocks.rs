//! The block nodes of a program, and their kernels and buffers in an interpreter.

use std::sync::Arc;

use essaim_ir::{
    AdjointArguments, BlockKernel, BlockOperation, BlockUsage, KernelContext, NodeArena, NodeId, Op, Subgraph,
};
use essaim_math::Lanes;
use rustc_hash::FxHashMap;

/// One node with [`Op::Block`] or [`Op::BlockAdjoint`].
struct BlockSlot {
    role: SlotRole,
    input_count: usize,
    output_count: usize,
}

enum SlotRole {
    Forward(Arc<dyn BlockOperation>, BlockUsage),
    /// The adjoint of the earlier slot with this index.
    Adjoint(usize),
}

/// The block nodes of a program in topological order.
#[derive(Default)]
pub struct BlockTable {
    slots: Vec<BlockSlot>,
    pub slot_indices: FxHashMap<NodeId, u32>,
    /// The estimated cost of the operations, with and without derivatives.
    pub cost: f64,
    pub function_cost: f64,
}

impl BlockTable {
    /// `primal` is the part of `subgraph` that computes the function and not its derivatives.
    pub fn new(arena: &NodeArena, subgraph: &Subgraph, primal: &Subgraph) -> Self {
        let mut table = Self::default();
        if arena.block_operations().is_empty() {
            return table;
        }
        let mut primal_usages: Vec<BlockUsage> = Vec::new();
        for &node in subgraph.nodes() {
            let operands = arena.operands(node);
            let slot = match arena.op(node) {
                Op::Block(index) => {
                    let operation = arena.block_operations()[index as usize].clone();
                    let output_count = operation.output_count();
                    let role = SlotRole::Forward(operation, BlockUsage::default());
                    BlockSlot { role, input_count: operands.len(), output_count }
                }
                Op::BlockAdjoint => {
                    let forward_index = table.slot_indices[&operands[0].node] as usize;
                    let output_count = table.slots[forward_index].input_count;
                    BlockSlot { role: SlotRole::Adjoint(forward_index), input_count: operands.len(), output_count }
                }
                Op::BlockOutput(output) => {
                    let slot_index = table.slot_indices[&operands[0].node] as usize;
                    table.record_read(slot_index, output);
                    if primal.contains(node) {
                        primal_usages[slot_index].outputs.push(output);
                    }
                    continue;
                }
                _ => continue,
            };
            table.slot_indices.insert(node, table.slots.len() as u32);
            table.slots.push(slot);
            primal_usages.push(BlockUsage::default());
        }
        for (slot, mut primal_usage) in table.slots.iter_mut().zip(primal_usages) {
            let SlotRole::Forward(operation, usage) = &mut slot.role else { continue };
            for indices in [&mut usage.outputs, &mut usage.adjoint_inputs, &mut primal_usage.outputs] {
                indices.sort_unstable();
                indices.dedup();
            }
            table.cost += operation.estimate_cost(usage);
            if !primal_usage.outputs.is_empty() {
                table.function_cost += operation.estimate_cost(&primal_usage);
            }
        }
        table
    }

    fn record_read(&mut self, slot_index: usize, output: u32) {
        let slot = &mut self.slots[slot_index];
        slot.output_count = slot.output_count.max(output as usize + 1);
        match slot.role {
            SlotRole::Forward(_, ref mut usage) => usage.outputs.push(output),
            SlotRole::Adjoint(forward_index) => {
                if let SlotRole::Forward(_, usage) = &mut self.slots[forward_index].role {
                    usage.adjoint_inputs.push(output);
                }
            }
        }
    }
}

/// The buffers of one slot. An adjoint uses the kernel of its forward slot.
pub struct BlockState {
    kernel: Option<Box<dyn BlockKernel>>,
    pub inputs: Vec<Lanes>,
    pub outputs: Vec<Lanes>,
}

/// The states of all slots. They are created by the first run, so a clone starts without them.
#[derive(Default)]
pub struct BlockStates(pub Vec<BlockState>);

impl Clone for BlockStates {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl BlockStates {
    pub fn new(table: &BlockTable) -> Self {
        let create_state = |slot: &BlockSlot| BlockState {
            kernel: match &slot.role {
                SlotRole::Forward(operation, usage) => Some(operation.clone().create_kernel(usage)),
                SlotRole::Adjoint(_) => None,
            },
            inputs: vec![Lanes::ZERO; slot.input_count],
            outputs: vec![Lanes::ZERO; slot.output_count],
        };
        Self(table.slots.iter().map(create_state).collect())
    }

    /// Computes the outputs of a slot from its inputs.
    pub fn evaluate_slot(&mut self, table: &BlockTable, slot_index: usize, context: &mut KernelContext) {
        let (earlier_states, [state, ..]) = self.0.split_at_mut(slot_index) else { return };
        if let Some(kernel) = &mut state.kernel {
            kernel.evaluate(&state.inputs, &mut state.outputs, context);
        } else if let SlotRole::Adjoint(forward_index) = table.slots[slot_index].role
            && let BlockState { kernel: Some(kernel), inputs, outputs } = &mut earlier_states[forward_index]
        {
            // The first operand of an adjoint is the forward node.
            let (output_adjoints, input_adjoints) = (&state.inputs[1..], &mut state.outputs[..]);
            kernel.evaluate_adjoint(AdjointArguments { inputs, outputs, output_adjoints, input_adjoints }, context);
        }
    }
}
