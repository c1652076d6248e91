//! The bytecode interpreter, which is the only evaluator of expression graphs.

use std::sync::Arc;

use essaim_ir::{Executor, KernelContext, Op, monitor};
use essaim_math::fearless_simd::dispatch;
use essaim_math::fearless_simd::prelude::*;
use essaim_math::{Lanes, SimdLevel, Stream};

use crate::Program;
use crate::allocate::{NAN_REGISTER, ONE_REGISTER, ZERO_REGISTER};
use crate::blocks::BlockStates;
use crate::data::DataPrefetcher;
use crate::instruction::{BatchEncoding, Opcode};
use crate::kernels::{Batch, RegisterFile};

/// A program that costs more nanoseconds than this counts as work of the compilation that runs it.
const MIN_MONITORED_COST: f64 = 2000.0;
const COST_PER_WORK_UNIT: f64 = 40.0;

/// A program and the registers to run it in. Clones share the program.
#[derive(Clone)]
pub struct Interpreter {
    program: Arc<Program>,
    /// Empty until the first run.
    registers: Vec<Lanes>,
    /// A copy of the program's immediates, if it has data inputs.
    immediates: Vec<f64>,
    block_states: BlockStates,
    simd_level: SimdLevel,
    executor: Option<Arc<dyn Executor>>,
}

impl From<Program> for Interpreter {
    fn from(program: Program) -> Self {
        Self {
            program: Arc::new(program),
            registers: Vec::new(),
            immediates: Vec::new(),
            block_states: BlockStates::default(),
            simd_level: SimdLevel::selected(),
            executor: None,
        }
    }
}

impl Interpreter {
    /// Selects another SIMD instruction set.
    pub fn with_simd_level(self, simd_level: SimdLevel) -> Self {
        Self { simd_level, ..self }
    }

    /// Lets block operations use the threads of `executor`. The outputs do not depend on it.
    pub fn set_executor(&mut self, executor: Option<Arc<dyn Executor>>) {
        self.executor = executor;
    }

    /// The estimated cost of one run, in nanoseconds.
    pub fn cost(&self) -> f64 {
        self.program.cost()
    }

    /// The part of [`Self::cost`] that evaluates the function and not its derivatives.
    pub fn function_cost(&self) -> f64 {
        self.program.function_cost
    }

    /// Computes the `outputs` of a program that has no random variates.
    pub fn run(&mut self, point: &[Lanes], outputs: &mut [Lanes]) {
        self.execute_bytecode(point, None, &[], None);
        self.read_outputs(0, outputs);
    }

    /// As [`Self::run`], but returns the first output and writes the others to `remaining_outputs`.
    pub fn evaluate_scalar(&mut self, point: &[Lanes], remaining_outputs: &mut [Lanes]) -> Lanes {
        let mut first_output = [Lanes::ZERO];
        self.run(point, &mut first_output);
        if !remaining_outputs.is_empty() {
            self.read_outputs(1, remaining_outputs);
        }
        first_output[0]
    }

    /// Computes the `outputs` of any program, drawing its random variates from `stream`.
    pub fn run_with_stream(&mut self, point: &[Lanes], stream: &mut Stream, outputs: &mut [Lanes]) {
        self.execute_bytecode(point, None, &[], Some(stream));
        self.read_outputs(0, outputs);
    }

    /// Runs the program on `data`, with `values[indices[i]]` as its input `i`. The outputs stay in the registers.
    pub fn run_gathered(&mut self, values: &[Lanes], indices: &[u32], data: &[f64], stream: Option<&mut Stream>) {
        self.execute_bytecode(values, Some(indices), data, stream);
    }

    /// Copies outputs of the last run, from `first_index` on.
    pub fn read_outputs(&self, first_index: usize, outputs: &mut [Lanes]) {
        dispatch!(self.simd_level.dispatch_token(), simd => {
            for (output, binding) in outputs.iter_mut().zip(&self.program.layout.outputs[first_index..]) {
                output.store(self.registers[binding.register as usize].load(simd).mul_add(binding.scale, binding.offset));
            }
        });
    }

    /// Adds the output `first_index + i` of the last run to `sums[indices[i]]`.
    pub fn scatter_outputs(&self, first_index: usize, indices: &[u32], sums: &mut [Lanes]) {
        dispatch!(self.simd_level.dispatch_token(), simd => {
            for (&index, binding) in indices.iter().zip(&self.program.layout.outputs[first_index..]) {
                if binding.register != ZERO_REGISTER || binding.offset != 0.0 {
                    let output = self.registers[binding.register as usize].load(simd).mul_add(binding.scale, binding.offset);
                    let sum = &mut sums[index as usize];
                    sum.store(sum.load(simd) + output);
                }
            }
        });
    }

    fn execute_bytecode(
        &mut self,
        values: &[Lanes],
        indices: Option<&[u32]>,
        data: &[f64],
        mut stream: Option<&mut Stream>,
    ) {
        let program = &*self.program;
        if program.cost() > MIN_MONITORED_COST {
            monitor::record_work((program.cost() / COST_PER_WORK_UNIT) as usize);
        }
        if self.registers.is_empty() {
            monitor::require_memory(program.layout.register_count * size_of::<Lanes>());
            self.registers = vec![Lanes::ZERO; program.layout.register_count];
            self.registers[NAN_REGISTER as usize] = Lanes::splat(f64::NAN);
            self.registers[ONE_REGISTER as usize] = Lanes::splat(1.0);
        }
        if self.block_states.0.len() != program.blocks.slot_indices.len() {
            self.block_states = BlockStates::new(&program.blocks);
        }
        if !data.is_empty() && self.immediates.is_empty() {
            self.immediates.clone_from(&program.bytecode.immediates);
        }
        dispatch!(self.simd_level.dispatch_token(), simd => {
            for input in &program.layout.inputs {
                let index = indices.map_or(input.coordinate, |indices| indices[input.coordinate as usize]);
                self.registers[input.register as usize].store(values[index as usize].load(simd));
            }
            program.bytecode.data_loader.load(data, &mut self.immediates);
            let mut file = RegisterFile { simd, values: &mut self.registers };
            let mut registers = &program.bytecode.registers[..];
            let mut immediates = if data.is_empty() { &program.bytecode.immediates[..] } else { &self.immediates[..] };
            let mut prefetcher = DataPrefetcher::new(data);
            for header in &program.bytecode.batches {
                prefetcher.prefetch_next();
                let register_count = header.opcode.register_count();
                let immediate_count = header.opcode.immediate_count();
                let stride = if header.encoding == BatchEncoding::SharedImmediates { 0 } else { immediate_count };
                let mut batch = Batch { register_count, immediate_count, stride, registers, immediates };
                (batch.registers, registers) = registers.split_at(header.register_length as usize);
                (batch.immediates, immediates) = immediates.split_at(header.immediate_length as usize);
                match header.opcode {
                    Opcode::Sum(shape) if header.encoding == BatchEncoding::SharedSources => file.execute_matrix_product(batch, shape),
                    Opcode::Sum(shape) if header.encoding == BatchEncoding::DataMatrix => file.execute_data_product(batch, shape, data),
                    Opcode::Sum(shape) => file.dispatch_sums(batch, shape),
                    Opcode::Product => file.execute_products(batch),
                    Opcode::Apply(Op::Unary(function), _) => file.execute_unary(batch, function),
                    Opcode::Apply(Op::Series(output, numerator_count), _) => {
                        file.execute_series(batch, output, numerator_count, self.simd_level)
                    }
                    Opcode::Apply(op, _) => file.execute_operation(batch, op, &program.external_functions, &mut stream),
                    Opcode::Block(slot_index, _) => {
                        for (index, input) in self.block_states.0[slot_index as usize].inputs.iter_mut().enumerate() {
                            input.store(file.load_operand(batch.registers, batch.immediates, index));
                        }
                        let (simd_level, executor) = (self.simd_level, self.executor.as_deref());
                        let mut context = KernelContext { simd_level, stream: stream.as_deref_mut(), executor };
                        self.block_states.evaluate_slot(&program.blocks, slot_index as usize, &mut context);
                    }
                    Opcode::BlockOutput => {
                        for (index, &[_, destination]) in batch.registers.as_chunks().0.iter().enumerate() {
                            let (slot_index, output) = (batch.immediates[index * stride], batch.immediates[index * stride + 1]);
                            let outputs = &self.block_states.0[slot_index as u32 as usize].outputs;
                            file.store(destination, outputs[output as u32 as usize].load(simd));
                        }
                    }
                }
            }
        });
    }
}
