//! Instruction selection and scheduling.
//!
//! Nodes are divided into tiles of a few hundred, whose temporaries fit in the L1 cache. Within a tile, instructions
//! with equal depth and opcode form a batch. This recovers the plates of the model, ragged and recursive ones included.
//! A long sum is accumulated tile by tile, so that no row is live beyond its tile.

use std::ops::Range;

use essaim_ir::{AffineValue, Expr, NodeArena, NodeId, Op, Subgraph, Unary};
use rustc_hash::FxHashMap;

use crate::blocks::BlockTable;
use crate::cost::{estimate_function_overhead, estimate_instruction_cost};
use crate::data::DataReference;
use crate::instruction::{Opcode, SumShape};

/// The number of nodes of the primal function in one tile.
const TILE_SIZE: usize = 512;
/// The same in a block of rows, whose batches are short unless it is one tile.
const DATA_TILE_SIZE: usize = 1024;
/// This many products with data get an instruction of their own, so that several such sums can be a matrix product.
const MIN_DATA_PRODUCT_COUNT: usize = 6;
/// A sum with up to this many summands is never split between tiles.
const MAX_UNSPLIT_SUMMAND_COUNT: usize = 6;
/// The virtual register of a constant, and of the second factor of a linear summand.
const NO_OPERAND: u32 = u32::MAX;
/// The virtual register that holds 1. Only [`NO_OPERAND`] is greater.
pub const ONE_OPERAND: u32 = u32::MAX - 1;

/// When a value is computed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchedulePosition {
    tile: u32,
    depth: u32,
}

/// The derived ordering is the order of execution.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Instruction {
    pub position: SchedulePosition,
    /// An index into [`Schedule::opcodes`].
    pub opcode_index: u32,
    pub destination: u32,
    first_source: u32,
    first_immediate: u32,
}

impl Instruction {
    /// Its range in [`Schedule::sources`], given its `opcode`.
    pub fn source_range(&self, opcode: Opcode) -> Range<usize> {
        self.first_source as usize..self.first_source as usize + opcode.register_count() - 1
    }

    /// Its range in [`Schedule::immediates`], given its `opcode`.
    pub fn immediate_range(&self, opcode: Opcode) -> Range<usize> {
        self.first_immediate as usize..self.first_immediate as usize + opcode.immediate_count()
    }
}

/// Instructions in order of execution. Their registers are virtual until register allocation rewrites them.
#[derive(Default)]
pub struct Schedule {
    pub instructions: Vec<Instruction>,
    /// The distinct opcodes, in order of first use.
    pub opcodes: Vec<Opcode>,
    pub sources: Vec<u32>,
    pub immediates: Vec<f64>,
    /// One for each node of the subgraph, and then those of temporaries.
    pub virtual_register_count: usize,
    /// In ascending order of `immediate_index`.
    data_references: Vec<DataReference>,
}

impl Schedule {
    pub fn find_data_references(&self, immediates: Range<usize>) -> &[DataReference] {
        let count_before =
            |end: usize| self.data_references.partition_point(|reference| (reference.immediate_index as usize) < end);
        &self.data_references[count_before(immediates.start)..count_before(immediates.end)]
    }

    /// Appends the immediate `constant`, plus a multiple of a datum if there is one.
    #[inline]
    fn push_immediate(&mut self, constant: f64, datum: Option<DatumTerm>) {
        if let Some(DatumTerm { datum_index, scale }) = datum {
            let immediate_index = self.immediates.len() as u32;
            self.data_references.push(DataReference { immediate_index, datum_index, scale });
        }
        self.immediates.push(constant);
    }
}

/// `scale × data[datum_index]`
#[derive(Clone, Copy)]
struct DatumTerm {
    datum_index: u32,
    scale: f64,
}

/// What a program computes.
pub struct ProgramSource<'a> {
    pub arena: &'a NodeArena,
    pub subgraph: &'a Subgraph<'a>,
    /// The part of `subgraph` that computes the function and not its derivatives. Tiles follow its order.
    pub primal: &'a Subgraph<'a>,
    /// The data inputs, in the order of their values.
    pub data: &'a Subgraph<'a>,
    pub blocks: &'a BlockTable,
    pub outputs: &'a [Expr<'a>],
}

/// `scale × (first + offset) × (second + offset)`, or `scale × first` if the second source is [`NO_OPERAND`].
#[derive(Clone, Copy)]
struct Summand {
    tile: u32,
    sources: [u32; 2],
    offsets: [f64; 2],
    scale: f64,
    /// Is added to the scale of a linear summand.
    datum: Option<DatumTerm>,
}

struct Scheduler<'a> {
    arena: &'a NodeArena,
    subgraph: &'a Subgraph<'a>,
    data: &'a Subgraph<'a>,
    is_fused: Vec<bool>,
    positions: Vec<SchedulePosition>,
    schedule: Schedule,
    opcode_indices: FxHashMap<Opcode, u32>,
    /// The temporaries that hold a register plus an offset, by that register and the bits of the offset.
    shifted_registers: FxHashMap<(u32, u64), u32>,
    /// Scratch buffers that are reused between sums.
    summands: Vec<Summand>,
    pending_sums: Vec<AffineValue>,
}

/// Returns the schedule, and the estimated cost of the primal function's instructions.
pub fn schedule_nodes(source: &ProgramSource, input_count: usize) -> (Schedule, f64) {
    let &ProgramSource { arena, subgraph, primal, data, blocks, outputs } = source;
    let node_count = subgraph.nodes().len();
    let mut scheduler = Scheduler {
        arena,
        subgraph,
        data,
        is_fused: find_fused_nodes(source),
        positions: vec![SchedulePosition::default(); node_count],
        schedule: Schedule { instructions: Vec::with_capacity(node_count), ..Schedule::default() },
        opcode_indices: FxHashMap::default(),
        shifted_registers: FxHashMap::default(),
        summands: Vec::new(),
        pending_sums: Vec::new(),
    };
    let mut primal_cost = estimate_function_overhead(input_count);
    let tiles = assign_tiles(source);
    // Other uses of a datum read it as an immediate, but an output must be in a register.
    for index in outputs.iter().filter_map(|output| subgraph.index_of(output.affine.node)) {
        if let Some(datum_index) = data.index_of(subgraph.nodes()[index])
            && scheduler.positions[index] == SchedulePosition::default()
        {
            scheduler.add_datum_copy(index, datum_index as u32);
        }
    }
    for (index, &node) in subgraph.nodes().iter().enumerate() {
        let first_instruction = scheduler.schedule.instructions.len();
        let primal_index = primal.index_of(node);
        let tile = primal_index.map_or(0, |primal_index| tiles[primal_index]);
        match arena.op(node) {
            _ if scheduler.is_fused[index] => {}
            Op::Input => {}
            Op::Sum => scheduler.add_sum(index, tile),
            Op::Mul if arena.operands(node).iter().all(|&factor| is_register(factor, data)) => {
                let sources = arena.operands(node).iter().map(|&factor| get_virtual_register(subgraph, factor));
                scheduler.schedule.sources.extend(sources);
                scheduler.push_instruction(index, Opcode::Product, tile);
            }
            Op::BlockOutput(output) => {
                let block = arena.operands(node)[0];
                scheduler.schedule.sources.push(get_virtual_register(subgraph, block));
                scheduler.schedule.immediates.extend([blocks.slot_indices[&block.node], output].map(f64::from));
                scheduler.push_instruction(index, Opcode::BlockOutput, tile);
            }
            Op::Block(_) | Op::BlockAdjoint => {
                let opcode = Opcode::Block(blocks.slot_indices[&node], arena.operands(node).len() as u32);
                scheduler.add_operation(index, opcode, tile);
            }
            op => scheduler.add_operation(index, Opcode::from_op(op, arena.operands(node).len()), tile),
        }
        if primal_index.is_some() {
            let Schedule { instructions, opcodes, .. } = &scheduler.schedule;
            let added_opcodes =
                instructions[first_instruction..].iter().map(|added| opcodes[added.opcode_index as usize]);
            primal_cost += added_opcodes.map(estimate_instruction_cost).sum::<f64>();
        }
    }
    scheduler.schedule.instructions.sort_unstable();
    scheduler.schedule.virtual_register_count = scheduler.positions.len();
    (scheduler.schedule, primal_cost)
}

/// Returns the tile of each node of the primal function. Data and their products use no registers, so they do not count.
fn assign_tiles(&ProgramSource { arena, primal, data, .. }: &ProgramSource) -> Vec<u32> {
    let is_data_product = |node: NodeId| {
        arena.op(node) == Op::Mul && arena.operands(node).iter().any(|factor| data.contains(factor.node))
    };
    let mut register_count = 0;
    let assign_tile = |&node: &NodeId| {
        let tile = (register_count / if data.nodes().is_empty() { TILE_SIZE } else { DATA_TILE_SIZE }) as u32;
        register_count += usize::from(data.nodes().is_empty() || !(data.contains(node) || is_data_product(node)));
        tile
    };
    primal.nodes().iter().map(assign_tile).collect()
}

/// Whether `value` is the content of a register, with no scale or offset.
fn is_register(value: AffineValue, data: &Subgraph) -> bool {
    value == AffineValue::from_node(value.node) && !data.contains(value.node)
}

/// Returns the virtual register of `value`: the index of its node in `subgraph`, or [`NO_OPERAND`] for a constant.
pub fn get_virtual_register(subgraph: &Subgraph, value: AffineValue) -> u32 {
    subgraph.index_of(value.node).map_or(NO_OPERAND, |index| index as u32)
}

/// Returns, for each node of `subgraph`, whether it is computed inside the one sum that uses it.
fn find_fused_nodes(&ProgramSource { arena, subgraph, data, outputs, .. }: &ProgramSource) -> Vec<bool> {
    // Any use other than by a sum has weight 2, so a count of 1 means exactly one use, by a sum.
    let mut use_counts = vec![0u8; subgraph.nodes().len()];
    let mut record_use = |value: &AffineValue, weight: u8| {
        if let Some(index) = subgraph.index_of(value.node) {
            use_counts[index] = use_counts[index].saturating_add(weight);
        }
    };
    outputs.iter().for_each(|output| record_use(&output.affine, 2));
    for &node in subgraph.nodes() {
        let weight = if arena.op(node) == Op::Sum { 1 } else { 2 };
        arena.operands(node).iter().for_each(|operand| record_use(operand, weight));
    }
    let is_fusible = |node: NodeId| match arena.op(node) {
        Op::Sum => true,
        Op::Mul | Op::Unary(Unary::Square) => {
            let factors = arena.operands(node);
            factors.iter().all(|factor| factor.scale == 1.0) && !factors.iter().all(|factor| data.contains(factor.node))
        }
        _ => false,
    };
    subgraph.nodes().iter().zip(use_counts).map(|(&node, use_count)| use_count == 1 && is_fusible(node)).collect()
}

impl Scheduler<'_> {
    fn get_position(&self, register: u32) -> SchedulePosition {
        self.positions.get(register as usize).copied().unwrap_or_default()
    }

    /// Adds the instruction whose sources and immediates were pushed last, as early as they and `min_tile` allow.
    fn push_instruction(&mut self, destination: usize, opcode: Opcode, min_tile: u32) {
        let first_source = self.schedule.sources.len() + 1 - opcode.register_count();
        let first_immediate = self.schedule.immediates.len() - opcode.immediate_count();
        let source_positions = self.schedule.sources[first_source..].iter().map(|&source| self.get_position(source));
        // An instruction that accumulates follows the previous one with its destination.
        let earliest = self.positions[destination].max(SchedulePosition { tile: min_tile, depth: 0 });
        let ready = source_positions.fold(earliest, Ord::max);
        let position = SchedulePosition { depth: ready.depth + 1, ..ready };
        self.positions[destination] = position;
        let opcode_index = *self.opcode_indices.entry(opcode).or_insert_with(|| {
            self.schedule.opcodes.push(opcode);
            self.schedule.opcodes.len() as u32 - 1
        });
        self.schedule.instructions.push(Instruction {
            position,
            opcode_index,
            destination: destination as u32,
            first_source: first_source as u32,
            first_immediate: first_immediate as u32,
        });
    }

    fn find_datum(&self, value: AffineValue, scale: f64) -> Option<DatumTerm> {
        self.data.index_of(value.node).map(|index| DatumTerm { datum_index: index as u32, scale })
    }

    fn add_operation(&mut self, index: usize, opcode: Opcode, tile: u32) {
        for &operand in self.arena.operands(self.subgraph.nodes()[index]) {
            let datum = self.find_datum(operand, operand.scale);
            let source = if datum.is_some() { NO_OPERAND } else { get_virtual_register(self.subgraph, operand) };
            self.schedule.sources.push(source);
            self.schedule.immediates.push(operand.scale);
            self.schedule.push_immediate(operand.offset, datum);
        }
        self.push_instruction(index, opcode, tile);
    }

    fn add_datum_copy(&mut self, index: usize, datum_index: u32) {
        self.schedule.sources.push(ONE_OPERAND);
        self.schedule.push_immediate(0.0, Some(DatumTerm { datum_index, scale: 1.0 }));
        self.push_instruction(index, Opcode::Sum(SumShape { linear_count: 1, ..SumShape::default() }), 0);
    }

    fn add_sum(&mut self, index: usize, tile: u32) {
        let mut summands = std::mem::take(&mut self.summands);
        self.collect_summands(index, &mut summands);
        if summands.len() > MAX_UNSPLIT_SUMMAND_COUNT {
            // Inputs are available in every tile, so they are deferred to the last one.
            let last_tile = summands.iter().map(|summand| summand.tile).fold(tile, u32::max);
            summands.iter_mut().filter(|summand| summand.tile == 0).for_each(|summand| summand.tile = last_tile);
            summands.sort_by_key(|summand| summand.tile);
        } else {
            summands.iter_mut().for_each(|summand| summand.tile = tile);
        }
        let is_data_product = |summand: &Summand| summand.datum.is_some() && summand.sources[0] != ONE_OPERAND;
        let separates_data =
            summands.iter().filter(|summand| is_data_product(summand)).count() >= MIN_DATA_PRODUCT_COUNT;
        let get_chunk_key = |summand: &Summand| (summand.tile, separates_data && !is_data_product(summand));
        if separates_data {
            summands.sort_by_key(get_chunk_key);
        }
        for (chunk_index, chunk) in summands.chunk_by(|a, b| get_chunk_key(a) == get_chunk_key(b)).enumerate() {
            let has_offsets = chunk.iter().any(|summand| summand.offsets != [0.0; 2]);
            let has_data = chunk.iter().any(is_data_product);
            let mut shape = SumShape { accumulates: chunk_index > 0, has_offsets, has_data, ..SumShape::default() };
            for summand in chunk.iter().filter(|summand| summand.sources[1] == NO_OPERAND) {
                shape.linear_count += 1;
                self.schedule.sources.push(summand.sources[0]);
                self.schedule.push_immediate(summand.scale, summand.datum);
            }
            let Schedule { sources, immediates, .. } = &mut self.schedule;
            for summand in chunk.iter().filter(|summand| summand.sources[1] != NO_OPERAND) {
                shape.product_count += 1;
                sources.extend(summand.sources);
                immediates.push(summand.scale);
                if has_offsets {
                    immediates.extend(summand.offsets);
                }
            }
            self.push_instruction(index, Opcode::Sum(shape), chunk[0].tile);
        }
        self.summands = summands;
    }

    /// Replaces `summands` by those of the sum at `index` and of the nodes that are fused into it.
    fn collect_summands(&mut self, index: usize, summands: &mut Vec<Summand>) {
        summands.clear();
        self.pending_sums.push(AffineValue::from_node(self.subgraph.nodes()[index]));
        while let Some(sum) = self.pending_sums.pop() {
            for &operand in self.arena.operands(sum.node) {
                let register = get_virtual_register(self.subgraph, operand);
                let scale = operand.scale * sum.scale;
                let (sources, offsets) = match (self.is_fused[register as usize], self.arena.op(operand.node)) {
                    (false, _) if let Some(datum) = self.find_datum(operand, scale) => {
                        summands.push(self.create_data_summand(ONE_OPERAND, datum, 0.0));
                        continue;
                    }
                    (false, _) => ([register, NO_OPERAND], [0.0; 2]),
                    (true, Op::Sum) => {
                        self.pending_sums.push(AffineValue { scale, ..operand });
                        continue;
                    }
                    (true, _) => {
                        // The one operand of a square is both factors.
                        let operands = self.arena.operands(operand.node);
                        let factors = [operands[0], operands[operands.len() - 1]];
                        if self.collect_data_product(factors, scale, summands) {
                            continue;
                        }
                        let sources = factors.map(|factor| get_virtual_register(self.subgraph, factor));
                        (sources, factors.map(|factor| factor.offset))
                    }
                };
                let tile = self.get_position(sources[0]).tile.max(self.get_position(sources[1]).tile);
                summands.push(Summand { tile, sources, offsets, scale, datum: None });
            }
        }
    }

    /// If one of `factors` is a datum, appends their product as a linear summand and returns true.
    fn collect_data_product(
        &mut self,
        [left, right]: [AffineValue; 2],
        scale: f64,
        summands: &mut Vec<Summand>,
    ) -> bool {
        let (coefficient, factor) = if self.data.contains(left.node) { (left, right) } else { (right, left) };
        let Some(datum) = self.find_datum(coefficient, scale) else { return false };
        let source = self.add_offset(get_virtual_register(self.subgraph, factor), factor.offset);
        summands.push(self.create_data_summand(source, datum, coefficient.offset));
        true
    }

    /// Returns a virtual register that holds `register + offset`.
    fn add_offset(&mut self, register: u32, offset: f64) -> u32 {
        if offset == 0.0 {
            return register;
        }
        let temporary = self.positions.len() as u32;
        let shifted = *self.shifted_registers.entry((register, offset.to_bits())).or_insert(temporary);
        if shifted == temporary {
            self.positions.push(SchedulePosition::default());
            self.schedule.sources.extend([register, ONE_OPERAND]);
            self.schedule.immediates.extend([1.0, offset]);
            self.push_instruction(
                temporary as usize,
                Opcode::Sum(SumShape { linear_count: 2, ..SumShape::default() }),
                0,
            );
        }
        shifted
    }

    /// Returns `datum.scale × (data[datum.datum_index] + offset) × source`.
    fn create_data_summand(&self, source: u32, datum: DatumTerm, offset: f64) -> Summand {
        let (tile, scale) = (self.get_position(source).tile, datum.scale * offset);
        Summand { tile, sources: [source, NO_OPERAND], offsets: [0.0; 2], scale, datum: Some(datum) }
    }
}
