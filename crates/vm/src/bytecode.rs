//! The bytecode and its emission. What all instructions of a batch share is stored once.

use crate::data::{DataLoader, DataReference};
use crate::instruction::{BatchEncoding, BatchHeader, MatrixLayout, Opcode};
use crate::schedule::Schedule;

/// Linear sums of the same registers run as a matrix-vector product if it has at least this many rows and columns.
const MIN_MATRIX_DIMENSION: usize = 4;

/// Batches, and two streams that hold their operands in the order in which they are read.
#[derive(Default)]
pub struct Bytecode {
    pub batches: Vec<BatchHeader>,
    pub registers: Vec<u32>,
    pub immediates: Vec<f64>,
    pub data_loader: DataLoader,
}

/// An instruction with physical registers.
#[derive(Clone, Copy)]
struct AllocatedInstruction<'a> {
    sources: &'a [u32],
    immediates: &'a [f64],
    /// The index of `immediates` in the schedule, and the references among them.
    first_immediate: usize,
    data_references: &'a [DataReference],
    destination: u32,
}

/// Encodes a `schedule` whose registers have been allocated.
pub fn emit_bytecode(schedule: &Schedule) -> Bytecode {
    let (mut bytecode, mut allocated) = (Bytecode::default(), Vec::new());
    for batch in schedule.instructions.chunk_by(|a, b| a.position == b.position && a.opcode_index == b.opcode_index) {
        let opcode = schedule.opcodes[batch[0].opcode_index as usize];
        allocated.clear();
        allocated.extend(batch.iter().map(|instruction| AllocatedInstruction {
            sources: &schedule.sources[instruction.source_range(opcode)],
            immediates: &schedule.immediates[instruction.immediate_range(opcode)],
            first_immediate: instruction.immediate_range(opcode).start,
            data_references: schedule.find_data_references(instruction.immediate_range(opcode)),
            destination: instruction.destination,
        }));
        bytecode.emit_instructions(opcode, &allocated);
    }
    bytecode
}

impl Bytecode {
    /// Emits `instructions`, none of which reads the result of another, as one or more batches.
    fn emit_instructions(&mut self, opcode: Opcode, instructions: &[AllocatedInstruction]) {
        let is_linear = matches!(opcode, Opcode::Sum(shape) if shape.product_count == 0);
        let mut emitted_count = 0;
        if is_linear && instructions[0].sources.len() >= MIN_MATRIX_DIMENSION {
            let mut start = 0;
            for rows in instructions.chunk_by(|a, b| a.sources == b.sources) {
                if rows.len() >= MIN_MATRIX_DIMENSION {
                    self.emit_batch(opcode, &instructions[emitted_count..start]);
                    self.emit_matrix_batch(opcode, rows);
                    emitted_count = start + rows.len();
                }
                start += rows.len();
            }
        }
        self.emit_batch(opcode, &instructions[emitted_count..]);
    }

    /// Appends the header of the batch that `emit_operands` writes.
    fn emit_header(
        &mut self,
        opcode: Opcode,
        instruction_count: usize,
        emit_operands: impl FnOnce(&mut Self) -> BatchEncoding,
    ) {
        let (register_start, immediate_start) = (self.registers.len(), self.immediates.len());
        let encoding = emit_operands(self);
        self.batches.push(BatchHeader {
            opcode,
            instruction_count: instruction_count as u32,
            encoding,
            register_length: (self.registers.len() - register_start) as u32,
            immediate_length: (self.immediates.len() - immediate_start) as u32,
        });
    }

    fn emit_matrix_batch(&mut self, opcode: Opcode, rows: &[AllocatedInstruction]) {
        self.emit_header(opcode, rows.len(), |bytecode| {
            let layout = match_data_matrix(rows);
            bytecode.registers.extend(layout.into_iter().flat_map(MatrixLayout::to_words));
            bytecode.registers.extend(rows[0].sources);
            bytecode.registers.extend(rows.iter().map(|row| row.destination));
            if layout.is_some() {
                bytecode.immediates.push(rows[0].data_references[0].scale);
                return BatchEncoding::DataMatrix;
            }
            bytecode.emit_immediates(rows);
            BatchEncoding::SharedSources
        });
    }

    fn emit_batch(&mut self, opcode: Opcode, instructions: &[AllocatedInstruction]) {
        let Some(first) = instructions.first() else { return };
        self.emit_header(opcode, instructions.len(), |bytecode| {
            for instruction in instructions {
                bytecode.registers.extend(instruction.sources);
                bytecode.registers.push(instruction.destination);
            }
            if instructions.iter().all(|other| other.immediates == first.immediates && other.data_references.is_empty())
            {
                bytecode.immediates.extend(first.immediates);
                return BatchEncoding::SharedImmediates;
            }
            bytecode.emit_immediates(instructions);
            BatchEncoding::Unshared
        });
    }

    fn emit_immediates(&mut self, instructions: &[AllocatedInstruction]) {
        let mut references = Vec::new();
        for instruction in instructions {
            for reference in instruction.data_references {
                let index = reference.immediate_index as usize - instruction.first_immediate;
                let immediate_index = (self.immediates.len() + index) as u32;
                references.push((index, DataReference { immediate_index, ..*reference }));
            }
            self.immediates.extend(instruction.immediates);
        }
        // The copies are longest along the longer side of the batch.
        if instructions.len() > instructions[0].data_references.len() {
            references.sort_by_key(|&(index, _)| index);
        }
        for (_, reference) in references {
            self.data_loader.push(reference, self.immediates[reference.immediate_index as usize]);
        }
    }
}

/// The layout of the scales of `rows` in the data, if they are all one multiple of a datum and are evenly spaced.
fn match_data_matrix(rows: &[AllocatedInstruction]) -> Option<MatrixLayout> {
    let get_index = |row: usize, column: usize| Some(rows[row].data_references.get(column)?.datum_index as i32);
    let first_index = get_index(0, 0)?;
    let layout = MatrixLayout {
        first_index,
        row_stride: get_index(1, 0)? - first_index,
        column_stride: get_index(0, 1)? - first_index,
    };
    let is_regular = |(index, row): (usize, &AllocatedInstruction)| {
        let is_in_place = |(column, reference): (usize, &DataReference)| {
            reference.datum_index as usize == layout.locate(index, column)
                && reference.scale == rows[0].data_references[0].scale
        };
        row.data_references.len() == row.sources.len()
            && row.immediates.iter().all(|&offset| offset == 0.0)
            && row.data_references.iter().enumerate().all(is_in_place)
    };
    rows.iter().enumerate().all(is_regular).then_some(layout)
}
