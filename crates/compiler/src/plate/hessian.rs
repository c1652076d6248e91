//! The sparse Hessian of a plate in its operands. The gathers give its pattern, and the templates its entries.

use std::sync::{Mutex, OnceLock, PoisonError};

use essaim_ir::{ExprGraph, NodeId};
use essaim_math::Lanes;
use essaim_vm::{Interpreter, Program};
use rustc_hash::{FxHashMap, FxHashSet};

use super::section::Section;

/// A plate with a row that reads more operands than this has no Hessian, whose cost is quadratic in them.
const MAX_ROW_OPERAND_COUNT: usize = 400;
const MAX_BLOCKED_NODE_COUNT: usize = 32;

/// Numbers the entries as their rows are requested, since most operands are never differentiated twice.
pub struct HessianPattern {
    first_output: u32,
    entries: Mutex<EntryList>,
    uses: OnceLock<OperandUses>,
}

#[derive(Default)]
struct EntryList {
    /// The row and column of each output from `first_output` on.
    positions: Vec<(u32, u32)>,
    ranges_by_row: FxHashMap<u32, std::ops::Range<usize>>,
}

struct OperandUses {
    /// The section and row of each gather of each operand.
    rows: FxHashMap<u32, Vec<(u32, u32)>>,
    /// The distinct operands of each section.
    section_operands: Vec<FxHashSet<u32>>,
}

impl OperandUses {
    fn new(sections: &[Section]) -> Self {
        let mut rows: FxHashMap<u32, Vec<(u32, u32)>> = FxHashMap::default();
        for (section_index, section) in (0..).zip(sections) {
            for (index, &operand) in section.get_gather_operands(&(0..section.row_count)).iter().enumerate() {
                rows.entry(operand).or_default().push((section_index, (index / section.gather_count) as u32));
            }
        }
        let collect_operands = |section: &Section| {
            section
                .scalar_operands
                .iter()
                .chain(section.get_gather_operands(&(0..section.row_count)))
                .copied()
                .collect()
        };
        Self { rows, section_operands: sections.iter().map(collect_operands).collect() }
    }

    /// The operands that share a row with `operand`, in ascending order.
    fn find_neighbors(&self, sections: &[Section], operand: u32) -> Vec<u32> {
        let mut neighbors = Vec::new();
        for (section, operands) in sections.iter().zip(&self.section_operands) {
            if section.scalar_operands.contains(&operand) {
                neighbors.extend(operands);
            }
        }
        let uses = self.rows.get(&operand).map_or(&[][..], Vec::as_slice);
        for uses in uses.chunk_by(|a, b| a.0 == b.0) {
            let section = &sections[uses[0].0 as usize];
            neighbors.extend(&section.scalar_operands);
            neighbors.extend(
                uses.iter().flat_map(|&(_, row)| section.get_gather_operands(&(row as usize..row as usize + 1))),
            );
        }
        neighbors.sort_unstable();
        neighbors.dedup();
        neighbors
    }
}

impl HessianPattern {
    pub fn new(first_output: u32) -> Self {
        Self { first_output, entries: Mutex::default(), uses: OnceLock::new() }
    }

    /// The columns of one row that can be nonzero, each with its output.
    pub fn get_row(&self, sections: &[Section], row: u32) -> Option<Vec<(u32, u32)>> {
        let is_narrow =
            |section: &Section| section.scalar_operands.len() + section.gather_count <= MAX_ROW_OPERAND_COUNT;
        sections.iter().all(is_narrow).then_some(())?;
        let EntryList { positions, ranges_by_row } = &mut *self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let range = ranges_by_row.entry(row).or_insert_with(|| {
            let start = positions.len();
            let columns = self.uses.get_or_init(|| OperandUses::new(sections)).find_neighbors(sections, row);
            positions.extend(columns.into_iter().map(|column| (row, column)));
            start..positions.len()
        });
        Some(range.clone().map(|index| (positions[index].1, self.first_output + index as u32)).collect())
    }

    /// Returns `None` if none of `outputs` is an entry of the Hessian.
    pub fn create_evaluator(&self, sections: &[Section], outputs: &[u32]) -> Option<HessianEvaluator> {
        let entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let locate = |&output: &u32| Some((entries.positions[output.checked_sub(self.first_output)? as usize], output));
        let outputs: FxHashMap<(u32, u32), u32> = outputs.iter().filter_map(locate).collect();
        (!outputs.is_empty()).then(|| HessianEvaluator::new(sections, &outputs))
    }
}

/// The program for the blocks of one size in one section.
struct HessianProgram {
    section_index: usize,
    blocks: Vec<std::ops::Range<usize>>,
    /// `None` if the template has no second derivatives.
    interpreter: Option<Interpreter>,
    /// For each entry of each block, its index in the sums. An entry that is not read goes to the first.
    sum_indices: Vec<u32>,
    entry_count: usize,
}

pub struct HessianEvaluator {
    programs: Vec<HessianProgram>,
    /// The output of each sum after the first.
    outputs: Vec<u32>,
}

impl HessianEvaluator {
    fn new(sections: &[Section], outputs_by_position: &FxHashMap<(u32, u32), u32>) -> Self {
        let (positions, outputs): (Vec<(u32, u32)>, Vec<u32>) = outputs_by_position.iter().unzip();
        let active: FxHashSet<u32> = positions.iter().flat_map(|&(row, column)| [row, column]).collect();
        let sum_indices: FxHashMap<(u32, u32), u32> = positions.into_iter().zip(1..).collect();
        let mut programs = Vec::new();
        for (section_index, section) in sections.iter().enumerate() {
            // Second derivatives are evaluated a few times, so large templates do not repay blocks of several rows.
            let blocks = match section.node_count() > MAX_BLOCKED_NODE_COUNT {
                true => Vec::from_iter((0..section.row_count).map(|row| row..row + 1)),
                false => section.blocks.clone(),
            };
            for blocks in blocks.chunk_by(|a, b| a.len() == b.len()) {
                let operands: Vec<Vec<u32>> = blocks.iter().map(|rows| section.iter_operands(rows).collect()).collect();
                let is_active = |&input: &usize| operands.iter().any(|operands| active.contains(&operands[input]));
                let active_inputs: Vec<usize> = (0..operands[0].len()).filter(is_active).collect();
                let (interpreter, entries) = compile_hessian(section, blocks[0].len(), &active_inputs).unzip();
                let entries = entries.unwrap_or_default();
                let find_sum = |operands: &[u32], &(row, column): &(usize, usize)| {
                    sum_indices.get(&(operands[row], operands[column])).copied().unwrap_or(0)
                };
                let sum_indices = operands
                    .iter()
                    .flat_map(|operands| entries.iter().map(|entry| find_sum(operands, entry)))
                    .collect();
                let (blocks, entry_count) = (blocks.to_vec(), entries.len());
                programs.push(HessianProgram { section_index, blocks, interpreter, sum_indices, entry_count });
            }
        }
        Self { programs, outputs }
    }

    pub fn evaluate(&mut self, sections: &[Section], inputs: &[Lanes], outputs: &mut [Lanes]) {
        let (mut sums, mut operands) = (vec![Lanes::ZERO; 1 + self.outputs.len()], Vec::new());
        for program in &mut self.programs {
            let Some(interpreter) = &mut program.interpreter else {
                sums.fill(Lanes::splat(f64::NAN));
                break;
            };
            let section = &sections[program.section_index];
            for (rows, sum_indices) in program.blocks.iter().zip(program.sum_indices.chunks(program.entry_count.max(1)))
            {
                operands.clear();
                operands.extend(section.iter_operands(rows));
                interpreter.run_gathered(inputs, &operands, section.get_data(rows), None);
                interpreter.scatter_outputs(0, sum_indices, &mut sums);
            }
        }
        self.outputs.iter().zip(&sums[1..]).for_each(|(&output, &sum)| outputs[output as usize] = sum);
    }
}

/// Compiles the second derivatives of a block in `active_inputs`, and returns the two inputs of each.
fn compile_hessian(
    section: &Section,
    row_count: usize,
    active_inputs: &[usize],
) -> Option<(Interpreter, Vec<(usize, usize)>)> {
    let graph = ExprGraph::default();
    let block = section.instantiate_block(&graph, section.template_count() - 1, row_count);
    let log_density = graph.flatten_sum(block.roots);
    let leaves: Vec<NodeId> = active_inputs.iter().map(|&input| block.inputs[input]).collect();
    let hessian = graph.jacobian(&log_density.gradient(&leaves), &leaves, usize::MAX)?;
    let (mut entries, mut outputs) = (Vec::new(), Vec::new());
    for (row, derivatives) in hessian.into_iter().enumerate() {
        // Both triangles are added, because two inputs may be one operand.
        for (column, derivative) in derivatives.into_iter().filter(|&(column, _)| column as usize <= row) {
            let (row, column) = (active_inputs[row], active_inputs[column as usize]);
            entries.extend([(row, column)].into_iter().chain((row != column).then_some((column, row))));
            outputs.resize(entries.len(), derivative);
        }
    }
    let program = Program::with_data(&graph, &block.inputs, &block.data_inputs, &outputs, Some(log_density));
    Some((program.into(), entries))
}
