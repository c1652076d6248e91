//! A symmetric matrix of expressions, and the nodes that operate on it.

use std::any::Any;
use std::sync::Arc;

use essaim_dense::{Operation, iter_packed_positions};
use essaim_ir::{AffineKey, AffineValue, Expr, ExprGraph, NodeId, Op};
use rustc_hash::FxHashMap;

use super::entries::EntryPrograms;
use super::operation::{MatrixOperation, MatrixSource};

/// A matrix is outlined if it has at most this many parameters for each row. A free matrix has half as many as entries.
const MAX_PARAMETERS_PER_ROW: usize = 4;

/// What equal matrices of one graph share, so that their nodes are hash-consed and their factorisations cached.
#[derive(Default)]
struct Registry {
    matrices: FxHashMap<Arc<[AffineKey]>, Arc<RegisteredMatrix>>,
    /// By the address of the source.
    operations: FxHashMap<usize, Vec<Arc<MatrixOperation>>>,
    /// The argument of each node that computes an inverse.
    inverses: FxHashMap<NodeId, Arc<RegisteredMatrix>>,
}

struct RegisteredMatrix {
    entries: Arc<[AffineKey]>,
    source: Arc<MatrixSource>,
    inputs: Vec<AffineValue>,
    has_few_parameters: bool,
}

/// A matrix on which each operation is one node.
#[derive(Clone)]
pub struct DenseMatrix<'t> {
    exprs: &'t ExprGraph,
    registered: Arc<RegisteredMatrix>,
}

impl<'t> DenseMatrix<'t> {
    /// `entries` is the lower triangle, column by column.
    pub fn new(entries: &[Expr<'t>]) -> Self {
        let exprs = entries[0].graph;
        let keys: Arc<[AffineKey]> = entries.iter().map(|entry| entry.affine.key()).collect();
        let existing = exprs.with_cache(|registry: &mut Registry| registry.matrices.get(&keys).cloned());
        let registered = existing.unwrap_or_else(|| {
            let registered = Arc::new(register_matrix(exprs, entries, keys.clone()));
            exprs.with_cache(|registry: &mut Registry| registry.matrices.insert(keys, registered.clone()));
            registered
        });
        Self { exprs, registered }
    }

    pub fn dimension(&self) -> usize {
        self.registered.source.dimension
    }

    /// Whether it depends on far fewer inputs than it has entries, unlike a Wishart matrix.
    pub fn has_few_parameters(&self) -> bool {
        self.registered.has_few_parameters
    }

    /// An entry of either triangle.
    pub fn get_entry(&self, row: usize, column: usize) -> Expr<'t> {
        let (node, scale, offset) = self.registered.entries[find_packed_index(self.dimension(), row, column)];
        self.exprs.expr(AffineValue { node, scale: f64::from_bits(scale), offset: f64::from_bits(offset) })
    }

    /// Builds the node of `operation`. `arguments` are its curvatures, if it takes any, and then its vectors.
    pub fn apply(&self, operation: Operation, arguments: impl IntoIterator<Item = Expr<'t>>) -> Expr<'t> {
        let RegisteredMatrix { source, inputs, .. } = &*self.registered;
        let inputs: Vec<Expr> = inputs.iter().map(|&input| self.exprs.expr(input)).chain(arguments).collect();
        self.exprs.apply_block(intern_operation(self.exprs, source, operation), &inputs)
    }

    pub fn ln_determinant(&self) -> Expr<'t> {
        self.apply(Operation::LnDeterminant, []).block_output(0)
    }

    /// All entries of the inverse. It is computed only if one of them is read, and [`match_inverse`] reads none.
    pub fn invert(&self) -> Vec<Expr<'t>> {
        let (node, dimension) = (self.apply(Operation::Inverse, []), self.dimension());
        self.exprs
            .with_cache(|registry: &mut Registry| registry.inverses.insert(node.affine.node, self.registered.clone()));
        read_inverse(node, dimension)
    }
}

fn find_packed_index(dimension: usize, row: usize, column: usize) -> usize {
    let (row, column) = (row.max(column), row.min(column));
    column * (2 * dimension - column - 1) / 2 + row
}

fn read_inverse(node: Expr, dimension: usize) -> Vec<Expr> {
    let packed: Vec<Expr> = (0..dimension * (dimension + 1) / 2).map(|index| node.block_output(index as u32)).collect();
    (0..dimension * dimension)
        .map(|offset| packed[find_packed_index(dimension, offset % dimension, offset / dimension)])
        .collect()
}

fn register_matrix<'t>(exprs: &'t ExprGraph, entries: &[Expr<'t>], keys: Arc<[AffineKey]>) -> RegisteredMatrix {
    let (mut distinct, mut indices_by_key) = (Vec::new(), FxHashMap::default());
    let find_index = |entry: &Expr<'t>| {
        *indices_by_key.entry(entry.affine.key()).or_insert_with(|| {
            distinct.push(*entry);
            distinct.len() as u32 - 1
        })
    };
    let entry_indices: Vec<u32> = entries.iter().map(find_index).collect();
    let dimension = (2 * entries.len()).isqrt();
    let parameters: Vec<NodeId> = exprs.subgraph(distinct.iter().copied()).inputs().collect();
    let has_few_parameters = parameters.len() <= MAX_PARAMETERS_PER_ROW * dimension;
    let programs = has_few_parameters.then(|| EntryPrograms::new(exprs, &parameters, &distinct)).flatten();
    let inputs: Vec<AffineValue> = match programs {
        Some(_) => parameters.into_iter().map(AffineValue::from_node).collect(),
        None => distinct.iter().map(|entry| entry.affine).collect(),
    };
    let (input_count, distinct_count) = (inputs.len(), distinct.len());
    let source =
        MatrixSource { dimension, input_count, programs, distinct_count, entry_indices, cache: Default::default() };
    RegisteredMatrix { entries: keys, source: Arc::new(source), inputs, has_few_parameters }
}

fn intern_operation(exprs: &ExprGraph, source: &Arc<MatrixSource>, operation: Operation) -> Arc<MatrixOperation> {
    exprs.with_cache(|registry: &mut Registry| {
        let blocks = registry.operations.entry(Arc::as_ptr(source).addr()).or_default();
        let existing = blocks.iter().find(|block| block.operation == operation).cloned();
        existing
            .unwrap_or_else(|| blocks.push_mut(Arc::new(MatrixOperation { source: source.clone(), operation })).clone())
    })
}

/// If `items` are all entries of f × inverse(A) for a scalar f, returns A / f.
pub fn match_inverse<'t>(items: &[Expr<'t>]) -> Option<DenseMatrix<'t>> {
    let (first, dimension) = (items[0], items.len().isqrt());
    let exprs = first.graph;
    let find_inverse = |output: Expr<'t>| {
        let node = (output.op() == Some(Op::BlockOutput(0))).then(|| output.operand(0))?;
        let registered =
            exprs.with_cache(|registry: &mut Registry| registry.inverses.get(&node.affine.node).cloned())?;
        Some((node, DenseMatrix { exprs, registered })).filter(|(_, matrix)| matrix.dimension() == dimension)
    };
    let ((node, matrix), factor) = match first.op()? {
        Op::Mul => {
            [0, 1].into_iter().find_map(|side| Some((find_inverse(first.operand(side))?, first.operand(1 - side))))?
        }
        _ => (find_inverse(first)?, first.constant(1.0)),
    };
    let factor = factor * first.affine.scale;
    let is_scaled_output = |(index, (row, column)): (usize, (usize, usize))| {
        items[row + dimension * column].is_identical(node.block_output(index as u32) * factor)
    };
    if !iter_packed_positions(dimension).enumerate().all(is_scaled_output) {
        return None;
    }
    if factor.equals_constant(1.0) {
        return Some(matrix);
    }
    let scale_entry = |(row, column)| matrix.get_entry(row, column) * factor.recip();
    Some(DenseMatrix::new(&iter_packed_positions(dimension).map(scale_entry).collect::<Vec<_>>()))
}

/// A node of an operation on a dense matrix, after any substitutions.
pub struct DenseNode<'t> {
    node: Expr<'t>,
    block: Arc<MatrixOperation>,
}

impl<'t> DenseNode<'t> {
    pub fn from_node(node: Expr<'t>) -> Option<Self> {
        let block: Arc<dyn Any + Send + Sync> = node.block_operation()?;
        Some(Self { node, block: block.downcast().ok()? })
    }

    /// The dense nodes that `root` depends on.
    pub fn find_all(root: Expr<'t>) -> Vec<Self> {
        let exprs = root.graph;
        if exprs.arena().block_operations().is_empty() {
            return Vec::new();
        }
        exprs.subgraph([root]).nodes().iter().filter_map(|&node| Self::from_node(exprs.node(node))).collect()
    }

    pub fn operation(&self) -> Operation {
        self.block.operation
    }

    pub fn dimension(&self) -> usize {
        self.block.source.dimension
    }

    /// The inputs that its factorisation depends on, and the others.
    pub fn split_inputs(&self) -> [Vec<Expr<'t>>; 2] {
        let mut inputs = self.node.operands().to_vec();
        let vectors = inputs.split_off(self.block.count_key_inputs());
        [inputs, vectors]
    }

    /// The cost that an evaluation saves if the first of [`Self::split_inputs`] are unchanged.
    pub fn estimate_factorization_cost(&self) -> f64 {
        self.block.estimate_factorization_cost()
    }

    /// Builds the node of another `operation` on the same matrix, which must take no other input.
    pub fn apply_to_matrix(&self, operation: Operation) -> Expr<'t> {
        let (exprs, source) = (self.node.graph, &self.block.source);
        exprs.apply_block(intern_operation(exprs, source, operation), &self.node.operands()[..source.input_count])
    }

    /// All entries of the inverse of its matrix.
    pub fn invert_matrix(&self) -> Vec<Expr<'t>> {
        read_inverse(self.apply_to_matrix(Operation::Inverse), self.dimension())
    }
}
