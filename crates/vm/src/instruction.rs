//! The instruction set, and batches of instructions.

use essaim_ir::Op;

/// Describes consecutive instructions with one opcode, none of which reads the result of another.
#[derive(Clone, Copy, Debug)]
pub struct BatchHeader {
    pub opcode: Opcode,
    pub instruction_count: u32,
    pub encoding: BatchEncoding,
    /// The numbers of its entries in the two streams of the bytecode.
    pub register_length: u32,
    pub immediate_length: u32,
}

/// What the instructions of a batch have in common, which the bytecode stores once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BatchEncoding {
    Unshared,
    SharedImmediates,
    /// The batch is a matrix-vector product. Its source registers come first, and then the destinations.
    SharedSources,
    /// The same with data as the matrix. A [`MatrixLayout`] precedes the registers, and the one immediate scales it.
    DataMatrix,
}

/// Where the entries of a matrix are in a slice.
#[derive(Clone, Copy)]
pub struct MatrixLayout {
    pub first_index: i32,
    pub row_stride: i32,
    pub column_stride: i32,
}

impl MatrixLayout {
    #[inline(always)]
    pub fn locate(self, row: usize, column: usize) -> usize {
        let offset = row as isize * self.row_stride as isize + column as isize * self.column_stride as isize;
        (self.first_index as isize + offset) as usize
    }

    pub fn to_words(self) -> [u32; 3] {
        [self.first_index, self.row_stride, self.column_stride].map(i32::cast_unsigned)
    }

    #[inline(always)]
    pub fn from_words([first_index, row_stride, column_stride]: [u32; 3]) -> Self {
        Self { first_index: first_index as i32, row_stride: row_stride as i32, column_stride: column_stride as i32 }
    }
}

/// The operation of an instruction, which determines its numbers of registers and immediates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    /// A sum, fused with the sums and products that only it uses.
    Sum(SumShape),
    /// The product of two registers, with no immediates.
    Product,
    /// Any other operation, with its operand count. Each operand is a register, a scale and an offset.
    Apply(Op, u32),
    /// A block or its adjoint, with the index of its slot and its operand count. Operands are as in `Apply`.
    Block(u32, u32),
    /// Reads an output of a block. The immediates are the index of the slot and that of the output. The one source,
    /// which is the block's node, only orders the instructions.
    BlockOutput,
}

/// `initial + Σ scale × register + Σ scale × (register + offset) × (register + offset)`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SumShape {
    /// Whether the initial value is that of the destination register, and not zero.
    pub accumulates: bool,
    /// Whether the factors of the products have offsets.
    pub has_offsets: bool,
    /// Whether some scales are data. They may be 0, and their summand is then 0 whatever its register holds.
    pub has_data: bool,
    pub linear_count: u32,
    pub product_count: u32,
}

impl Opcode {
    /// Drops the serial number of a variate, so that variates of one distribution share a batch.
    pub fn from_op(op: Op, operand_count: usize) -> Self {
        let op = if let Op::Variate(distribution, _) = op { Op::Variate(distribution, 0) } else { op };
        Self::Apply(op, operand_count as u32)
    }

    /// The number of registers of one instruction, including its destination.
    #[inline(always)]
    pub fn register_count(self) -> usize {
        match self {
            Self::Sum(shape) => (1 + shape.linear_count + 2 * shape.product_count) as usize,
            Self::Apply(_, operand_count) | Self::Block(_, operand_count) => 1 + operand_count as usize,
            Self::Product => 3,
            Self::BlockOutput => 2,
        }
    }

    /// The number of immediates of one instruction.
    #[inline(always)]
    pub fn immediate_count(self) -> usize {
        match self {
            Self::Sum(shape) => {
                let immediates_per_product = if shape.has_offsets { 3 } else { 1 };
                (shape.linear_count + immediates_per_product * shape.product_count) as usize
            }
            Self::Apply(_, operand_count) | Self::Block(_, operand_count) => 2 * operand_count as usize,
            Self::Product => 0,
            Self::BlockOutput => 2,
        }
    }
}
