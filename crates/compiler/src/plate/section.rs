//! The rows of one class, detached from the model's graph: their templates, data and operands.

use std::ops::Range;

use essaim_ir::{Expr, ExprGraph, Interval, NodeId, Template};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::table::{RowInput, RowTable};

/// A block of rows has about this many nodes at most, so that its registers and data stay in the first-level cache.
const MAX_BLOCK_NODE_COUNT: usize = 1024;
const MAX_BLOCK_SIZE: usize = 64;
/// The overhead of one block over a typical run, relative to the cost of compiling one more row of its program. Both
/// are proportional to the size of a row.
const BLOCK_OVERHEAD_RATIO: usize = 12;

/// A gather is read once for each block, and not for each row, if it changes this seldom.
const MIN_MEAN_RUN_LENGTH: usize = 24;

/// The distinct values of the model's graph that the rows of a plate read.
#[derive(Default)]
pub struct OperandList<'t>(IndexMap<(NodeId, u64, u64), Expr<'t>, FxBuildHasher>);

impl<'t> OperandList<'t> {
    fn insert(&mut self, operand: Expr<'t>) -> u32 {
        self.0.insert_full(operand.affine.key(), operand).0 as u32
    }

    pub(super) fn into_exprs(self) -> Vec<Expr<'t>> {
        self.0.into_values().collect()
    }
}

/// The parameters of its templates are the scalars, then the gathers, then the columns.
pub struct Section {
    templates: Vec<Template>,
    parameter_ranges: Vec<(Interval, bool)>,
    /// The index in the [`OperandList`] of each scalar.
    pub(super) scalar_operands: Vec<u32>,
    /// The same for each gather of each row.
    gather_operands: Vec<u32>,
    pub(super) gather_count: usize,
    /// The first gathers, which are equal within each block.
    block_gather_count: usize,
    /// In row-major order.
    data: Vec<f64>,
    column_count: usize,
    pub(super) row_count: usize,
    /// The rows of each block. Blocks of one size are adjacent.
    pub(super) blocks: Vec<Range<usize>>,
}

/// A template that is instantiated for the rows of one block, in a graph of its own.
pub(super) struct BlockExprs<'g> {
    /// The scalars and the gathers of the block, then the other gathers of each row.
    pub inputs: Vec<NodeId>,
    pub data_inputs: Vec<NodeId>,
    /// The roots of each row.
    pub roots: Vec<Expr<'g>>,
}

impl Section {
    /// Makes one template of each list of roots. Their subexpressions that are data must be columns. If
    /// `is_ordered`, the blocks are in the order of their rows.
    pub(super) fn new<'t>(
        table: &RowTable<'t>,
        root_lists: &[&[Expr<'t>]],
        is_ordered: bool,
        operands: &mut OperandList<'t>,
    ) -> Self {
        let (mut scalars, mut gathers, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        let mut leaves = table.find_frontier(&root_lists.concat(), |_| false);
        leaves.sort_by_key(|leaf| leaf.affine.node);
        for leaf in leaves {
            match table.get_input(leaf.affine.node) {
                None => scalars.push(leaf),
                Some(RowInput::Gather(partition, values)) => gathers.push((leaf, partition, values)),
                Some(RowInput::Column(values)) => columns.push((leaf, values)),
            }
        }
        let mut run_starts = vec![0];
        let mut changes_seldom = |labels: &[u32]| {
            let mut starts = run_starts.clone();
            starts.extend((1..labels.len()).filter(|&row| labels[row] != labels[row - 1]));
            starts.sort_unstable();
            starts.dedup();
            let is_seldom = !is_ordered && starts.len() * MIN_MEAN_RUN_LENGTH <= labels.len();
            if is_seldom {
                run_starts = starts;
            }
            is_seldom
        };
        let (mut gathers, row_gathers): (Vec<_>, Vec<_>) =
            gathers.into_iter().partition(|gather| changes_seldom(&gather.1.labels));
        let block_gather_count = gathers.len();
        gathers.extend(row_gathers);
        let parameters: Vec<Expr> = (scalars.iter().copied())
            .chain(gathers.iter().map(|gather| gather.0))
            .chain(columns.iter().map(|column| column.0))
            .collect();
        let nodes: Vec<NodeId> = parameters.iter().map(|parameter| parameter.affine.node).collect();
        let templates: Vec<Template> =
            root_lists.iter().map(|roots| Template::new(table.exprs, &nodes, roots)).collect();

        let scalar_operands = scalars.into_iter().map(|scalar| operands.insert(scalar)).collect();
        let mut gather_operands = vec![0; table.row_count * gathers.len()];
        for (index, (_, partition, values)) in gathers.iter().enumerate() {
            let indices: Vec<u32> = values.iter().map(|&value| operands.insert(table.exprs.expr(value))).collect();
            for (row, &label) in gather_operands.chunks_mut(gathers.len()).zip(&partition.labels) {
                row[index] = indices[label as usize];
            }
        }
        let mut data = Vec::with_capacity(table.row_count * columns.len());
        for row in 0..table.row_count {
            data.extend(columns.iter().map(|(_, values)| values[row]));
        }
        Self {
            blocks: divide_into_blocks(
                &run_starts,
                table.row_count,
                choose_block_size(table.row_count, templates[0].node_count()),
            ),
            block_gather_count,
            templates,
            parameter_ranges: parameters
                .iter()
                .map(|parameter| (parameter.interval(), parameter.is_integer()))
                .collect(),
            scalar_operands,
            gather_operands,
            gather_count: gathers.len(),
            data,
            column_count: columns.len(),
            row_count: table.row_count,
        }
    }

    pub(super) fn template_count(&self) -> usize {
        self.templates.len()
    }

    pub(super) fn node_count(&self) -> usize {
        self.templates[0].node_count()
    }

    pub(super) fn get_data(&self, rows: &Range<usize>) -> &[f64] {
        &self.data[rows.start * self.column_count..rows.end * self.column_count]
    }

    pub(super) fn get_gather_operands(&self, rows: &Range<usize>) -> &[u32] {
        &self.gather_operands[rows.start * self.gather_count..rows.end * self.gather_count]
    }

    /// The operand of each of [`BlockExprs::inputs`].
    pub(super) fn iter_operands(&self, rows: &Range<usize>) -> impl Iterator<Item = u32> {
        let gathers = self.get_gather_operands(rows);
        let row_gathers = gathers.chunks(self.gather_count.max(1)).flat_map(|row| &row[self.block_gather_count..]);
        self.scalar_operands.iter().chain(&gathers[..self.block_gather_count]).chain(row_gathers).copied()
    }

    pub(super) fn instantiate_block<'g>(
        &self,
        graph: &'g ExprGraph,
        template_index: usize,
        row_count: usize,
    ) -> BlockExprs<'g> {
        let create_inputs = |ranges: &[(Interval, bool)]| -> Vec<NodeId> {
            ranges.iter().map(|&(interval, is_integer)| graph.add_input(interval, is_integer).affine.node).collect()
        };
        let (scalar_ranges, row_ranges) =
            self.parameter_ranges.split_at(self.scalar_operands.len() + self.block_gather_count);
        let row_gather_count = self.gather_count - self.block_gather_count;
        let scalars = create_inputs(scalar_ranges);
        let mut block = BlockExprs { inputs: scalars.clone(), data_inputs: Vec::new(), roots: Vec::new() };
        for _ in 0..row_count {
            let row_inputs = create_inputs(row_ranges);
            let arguments = scalars.iter().chain(&row_inputs).map(|&input| graph.node(input));
            block.roots.extend(self.templates[template_index].instantiate(graph, arguments));
            block.inputs.extend(&row_inputs[..row_gather_count]);
            block.data_inputs.extend(&row_inputs[row_gather_count..]);
        }
        block
    }
}

/// No block spans two runs. With several runs the sizes are powers of two, so that few programs serve all.
fn divide_into_blocks(run_starts: &[usize], row_count: usize, max_size: usize) -> Vec<Range<usize>> {
    let mut blocks = Vec::new();
    for (mut start, &end) in run_starts.iter().copied().zip(run_starts[1..].iter().chain([&row_count])) {
        while start < end {
            let size = max_size.min(end - start);
            blocks.push(start..start + if run_starts.len() > 1 { 1 << size.ilog2() } else { size });
            start = blocks[blocks.len() - 1].end;
        }
    }
    blocks.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
    blocks
}

/// Balances the time to compile a block against the overhead of running many, within the capacity of the cache.
fn choose_block_size(row_count: usize, node_count: usize) -> usize {
    let max_size = (MAX_BLOCK_NODE_COUNT / node_count.max(1)).clamp(1, MAX_BLOCK_SIZE);
    let size = (BLOCK_OVERHEAD_RATIO * row_count).isqrt();
    // Two blocks would usually differ in size, and take as long to compile as one.
    if row_count <= max_size.min(2 * size) { row_count } else { 1 << size.min(max_size).ilog2() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_blocks_where_runs_end() {
        assert_eq!(divide_into_blocks(&[0], 11, 4), [0..4, 4..8, 8..11]);
        assert_eq!(divide_into_blocks(&[0, 7], 11, 4), [0..4, 7..11, 4..6, 6..7]);
    }

    #[test]
    fn chooses_smaller_blocks_for_fewer_or_larger_rows() {
        assert_eq!(choose_block_size(1_000_000, 4), MAX_BLOCK_SIZE);
        assert_eq!([30, 60].map(|row_count| choose_block_size(row_count, 4)), [30, 16]);
        assert_eq!(choose_block_size(1_000_000, 5000), 1);
        assert_eq!(choose_block_size(1, 1), 1);
    }
}
