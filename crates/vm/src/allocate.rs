//! Register allocation by a linear scan. The register file is unbounded, so nothing is spilled.

use std::ops::Range;

use essaim_ir::{Expr, NodeId, Subgraph};

use crate::schedule::{ONE_OPERAND, Schedule, get_virtual_register};

/// Always holds 0. Constants read it, and their offset is their value.
pub const ZERO_REGISTER: u32 = 0;
/// Always holds NaN. Inputs that are not supplied read it.
pub const NAN_REGISTER: u32 = 1;
/// Always holds 1. A datum in a sum is its scale.
pub const ONE_REGISTER: u32 = 2;
/// A kernel may overwrite these.
pub const SCRATCH_REGISTERS: Range<u32> = 3..19;
const RESERVED_REGISTER_COUNT: u32 = SCRATCH_REGISTERS.end;

/// Copies one coordinate of the point to a register.
pub struct InputBinding {
    pub coordinate: u32,
    pub register: u32,
}

/// An output, `scale × register + offset`.
pub struct OutputBinding {
    pub register: u32,
    pub scale: f64,
    pub offset: f64,
}

/// The size of the register file, and the registers of the inputs and outputs.
pub struct RegisterLayout {
    pub register_count: usize,
    /// Only the inputs that the program reads.
    pub inputs: Vec<InputBinding>,
    pub outputs: Vec<OutputBinding>,
}

/// Rewrites the virtual registers of `schedule` as physical ones, reusing each after its last read.
pub fn allocate_registers(
    schedule: &mut Schedule,
    subgraph: &Subgraph,
    inputs: &[NodeId],
    outputs: &[Expr],
) -> RegisterLayout {
    let node_count = schedule.virtual_register_count;
    let output_registers = outputs.iter().map(|output| get_virtual_register(subgraph, output.affine));
    let mut remaining_reads = vec![0u32; node_count];
    for source in schedule.sources.iter().copied().chain(output_registers).filter(|&source| source < ONE_OPERAND) {
        remaining_reads[source as usize] += 1;
    }

    let mut assignments = vec![NAN_REGISTER; node_count];
    let mut register_count = RESERVED_REGISTER_COUNT;
    let mut input_bindings = Vec::new();
    for (coordinate, &input) in (0..).zip(inputs) {
        if let Some(index) = subgraph.index_of(input) {
            input_bindings.push(InputBinding { coordinate, register: register_count });
            assignments[index] = register_count;
            register_count += 1;
        }
    }

    let mut free_registers = Vec::new();
    for instruction in &mut schedule.instructions {
        let opcode = schedule.opcodes[instruction.opcode_index as usize];
        for source in &mut schedule.sources[instruction.source_range(opcode)] {
            let index = *source as usize;
            let constant_register = if *source == ONE_OPERAND { ONE_REGISTER } else { ZERO_REGISTER };
            *source = assignments.get(index).copied().unwrap_or(constant_register);
            if *source >= RESERVED_REGISTER_COUNT {
                remaining_reads[index] -= 1;
                if remaining_reads[index] == 0 {
                    free_registers.push(*source);
                }
            }
        }
        // A sum that spans several tiles keeps the register of its first instruction.
        let destination = &mut assignments[instruction.destination as usize];
        if *destination == NAN_REGISTER {
            *destination = free_registers.pop().unwrap_or(register_count);
            register_count = register_count.max(*destination + 1);
        }
        instruction.destination = *destination;
    }

    let bind_output = |output: &Expr| {
        let register = subgraph.index_of(output.affine.node).map_or(ZERO_REGISTER, |index| assignments[index]);
        OutputBinding { register, scale: output.affine.scale, offset: output.affine.offset }
    };
    let outputs = outputs.iter().map(bind_output).collect();
    RegisterLayout { register_count: register_count as usize, inputs: input_bindings, outputs }
}
