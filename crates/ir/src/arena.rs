//! The storage of nodes: flat arrays with a hash-consing index, so that equal nodes are stored once.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hashbrown::HashTable;
use rustc_hash::FxHasher;

use crate::{
    AffineValue, BlockOperation, ExternalFunction, Interval, NodeId, Op, SeriesOutput, Unary, Variate, monitor,
};

/// Rehashing visits every node out of order, so a full index reserves this multiple of its length.
const INDEX_RESERVE_FACTOR: usize = 3;
const MIN_INDEX_RESERVE: usize = 500;
/// Beyond this length an array grows by a quarter, since doubling could exhaust a limited address space.
const MAX_DOUBLED_LENGTH: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub op: Op,
    pub first_operand: u32,
    pub operand_count: u32,
    pub interval: Interval,
    /// A Bloom filter of the inputs that the node depends on.
    pub input_filter: u64,
    pub hash: u32,
    pub is_integer: bool,
}

/// The nodes of an [`ExprGraph`](crate::ExprGraph), in topological order.
///
/// Its public methods are the read-only view that a code generator needs. They panic on a [`NodeId`] that is out of
/// bounds, such as [`AffineValue::NO_NODE`].
#[derive(Default)]
pub struct NodeArena {
    pub(crate) nodes: Vec<Node>,
    pub(crate) operands: Vec<AffineValue>,
    /// Every node other than the inputs, by the hash of its operation and operands.
    pub(crate) index: HashTable<NodeId>,
    external_functions: Vec<&'static dyn ExternalFunction>,
    /// What other crates have derived from the nodes, with at most one value of each type.
    pub(crate) caches: Vec<Box<dyn Any + Send>>,
    block_operations: Vec<Arc<dyn BlockOperation>>,
}

impl NodeArena {
    /// The operation of `node`.
    #[inline]
    pub fn op(&self, node: NodeId) -> Op {
        self.nodes[node as usize].op
    }

    /// The operands of `node`.
    #[inline]
    pub fn operands(&self, node: NodeId) -> &[AffineValue] {
        let node = &self.nodes[node as usize];
        &self.operands[node.first_operand as usize..][..node.operand_count as usize]
    }

    /// The functions that [`Op::Call`] refers to by index.
    pub fn external_functions(&self) -> &[&'static dyn ExternalFunction] {
        &self.external_functions
    }

    /// The operations that [`Op::Block`] refers to by index.
    pub fn block_operations(&self) -> &[Arc<dyn BlockOperation>] {
        &self.block_operations
    }

    #[inline]
    pub(crate) fn interval(&self, value: AffineValue) -> Interval {
        match self.nodes.get(value.node as usize) {
            Some(node) => node.interval.map_affine(value.scale, value.offset),
            None => Interval::new(value.offset, value.offset),
        }
    }

    #[inline]
    pub(crate) fn is_integer(&self, value: AffineValue) -> bool {
        let is_integer = |number: f64| number == number as i64 as f64;
        let node = self.nodes.get(value.node as usize);
        node.is_none_or(|node| node.is_integer && is_integer(value.scale)) && is_integer(value.offset)
    }

    /// The Bloom filter of the inputs that `node` depends on, which is empty for [`AffineValue::NO_NODE`].
    #[inline]
    pub(crate) fn input_filter(&self, node: NodeId) -> u64 {
        self.nodes.get(node as usize).map_or(0, |node| node.input_filter)
    }

    #[inline]
    pub(crate) fn merge_input_filters(&self, operands: &[AffineValue]) -> u64 {
        operands.iter().fold(0, |filter, operand| filter | self.input_filter(operand.node))
    }

    pub(crate) fn push_input(&mut self, interval: Interval, is_integer: bool) -> NodeId {
        let id = self.nodes.len() as NodeId;
        let input_filter = hash_input(id);
        let input =
            Node { op: Op::Input, first_operand: 0, operand_count: 0, interval, input_filter, hash: 0, is_integer };
        reserve_items(&mut self.nodes, 1);
        self.nodes.push(input);
        id
    }

    /// Looks up a node. `hash` is [`hash_node`] of `op` and `operands`.
    #[inline]
    pub(crate) fn find_node(&self, hash: u32, op: Op, operands: &[AffineValue]) -> Option<NodeId> {
        let keys = || operands.iter().map(|operand| operand.key());
        let is_equal = |&id: &NodeId| self.op(id) == op && self.operands(id).iter().map(|other| other.key()).eq(keys());
        self.index.find(mix_hash(hash), is_equal).copied()
    }

    /// Appends a node that [`Self::find_node`] did not find.
    #[inline]
    pub(crate) fn push_node(&mut self, hash: u32, op: Op, operands: &[AffineValue]) -> NodeId {
        let id = self.nodes.len() as NodeId;
        let (interval, is_integer) = self.infer_range(op, operands);
        let input_filter = self.merge_input_filters(operands);
        let (first_operand, operand_count) = (self.operands.len() as u32, operands.len() as u32);
        reserve_items(&mut self.nodes, 1);
        reserve_items(&mut self.operands, operands.len());
        self.nodes.push(Node { op, first_operand, operand_count, interval, input_filter, hash, is_integer });
        self.operands.extend_from_slice(operands);

        let rehash = |&id: &NodeId| mix_hash(self.nodes[id as usize].hash);
        if self.index.len() == self.index.capacity() {
            monitor::require_memory((1 + INDEX_RESERVE_FACTOR) * self.index.allocation_size());
            self.index.reserve(MIN_INDEX_RESERVE + INDEX_RESERVE_FACTOR * self.index.len(), rehash);
        }
        self.index.insert_unique(mix_hash(hash), id, rehash);
        id
    }

    /// Returns the index of `function`, registering it if it is new.
    pub(crate) fn register_function(&mut self, function: &'static dyn ExternalFunction) -> u32 {
        let functions = &mut self.external_functions;
        let index = functions.iter().position(|&other| std::ptr::eq(other, function)).unwrap_or(functions.len());
        if index == functions.len() {
            functions.push(function);
        }
        index as u32
    }

    /// Returns the index of `operation`, registering it if it is new.
    pub(crate) fn register_block(&mut self, operation: Arc<dyn BlockOperation>) -> u32 {
        let operations = &mut self.block_operations;
        let index = operations.iter().rposition(|other| Arc::ptr_eq(other, &operation)).unwrap_or(operations.len());
        if index == operations.len() {
            operations.push(operation);
        }
        index as u32
    }

    /// Returns the interval of a new node, and whether it is integer-valued.
    fn infer_range(&self, op: Op, operands: &[AffineValue]) -> (Interval, bool) {
        let interval = |index: usize| self.interval(operands[index]);
        let are_integers = || operands.iter().all(|&operand| self.is_integer(operand));
        match op {
            Op::Sum => {
                let intervals = operands.iter().map(|&operand| self.interval(operand));
                (intervals.fold(Interval::new(0.0, 0.0), Interval::add), are_integers())
            }
            Op::Mul => (interval(0).mul(interval(1)), are_integers()),
            Op::Div => (interval(0).mul(interval(1).recip()).map_affine(1.0, 0.0).round_outward(), false),
            Op::Pow if interval(0).lower >= 0.0 => (Interval::NON_NEGATIVE, are_integers() && interval(1).lower >= 0.0),
            Op::Max => {
                let (left, right) = (interval(0), interval(1));
                (Interval::new(left.lower.max(right.lower), left.upper.max(right.upper)), are_integers())
            }
            Op::Less | Op::ContinuousLess | Op::LessOrEqual | Op::Equal => (Interval::UNIT, true),
            Op::Select | Op::Gather => {
                let branches = || operands[1..].iter().filter(|branch| !branch.offset.is_nan());
                let hull = branches().map(|&branch| self.interval(branch)).reduce(Interval::join);
                (hull.unwrap_or(Interval::ALL), branches().all(|&branch| self.is_integer(branch)))
            }
            Op::FiniteOr => (interval(0).join(interval(1)), are_integers()),
            Op::SoftmaxWeight => (Interval::UNIT, false),
            Op::Categorical => (Interval::new(0.0, (operands.len() - 2) as f64), true),
            Op::LogIndicator | Op::LogIndicatorPositive => (Interval::new(f64::NEG_INFINITY, 0.0), false),
            Op::Unary(function @ (Unary::Floor | Unary::RoundEven)) => (function.map_interval(interval(0)), true),
            Op::Unary(function @ (Unary::Abs | Unary::Square)) => (function.map_interval(interval(0)), are_integers()),
            Op::Unary(function) => (function.map_interval(interval(0)), false),
            Op::Variate(Variate::Uniform, _) => (Interval::UNIT.to_open(), false),
            Op::Variate(Variate::Poisson | Variate::Binomial, _) => (Interval::NON_NEGATIVE, true),
            Op::Series(output, _) => (Interval::NON_NEGATIVE, output == SeriesOutput::Draw),
            Op::Call(index) => (self.external_functions[index as usize].interval(), false),
            Op::BlockOutput(output) => match self.op(operands[0].node) {
                Op::Block(index) => self.block_operations[index as usize].output_range(output),
                _ => (Interval::ALL, false),
            },
            Op::Block(_) | Op::BlockAdjoint => (Interval::ALL, false),
            Op::LnRisingFactorial | Op::LnRisingFactorialDerivative => (Interval::ALL, false),
            Op::Input | Op::Pow | Op::LogSumExp | Op::LnProduct | Op::Variate(..) => (Interval::ALL, false),
        }
    }
}

#[inline]
fn reserve_items<T>(items: &mut Vec<T>, count: usize) {
    if items.len() + count > items.capacity().max(MAX_DOUBLED_LENGTH) {
        let additional_count = count + items.len() / 4;
        monitor::require_memory(additional_count * size_of::<T>());
        items.reserve_exact(additional_count);
    }
}

#[inline]
pub(crate) fn hash_node(op: Op, operands: &[AffineValue]) -> u32 {
    let mut hasher = FxHasher::default();
    op.hash(&mut hasher);
    operands.iter().for_each(|operand| operand.key().hash(&mut hasher));
    hasher.finish() as u32
}

/// Returns the one bit that `input` sets in a Bloom filter, by Fibonacci hashing.
pub(crate) fn hash_input(input: NodeId) -> u64 {
    1 << (input.wrapping_mul(0x9e37_79b9) >> 26)
}

/// Extends the 32-bit hash of a node to the 64 bits that the index needs.
fn mix_hash(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
