//! The inputs of a template, which take one value in each row, and the analysis of expressions in them.

use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, Interval, NodeId, Op, Template};
use essaim_math::{LANES, Lanes};
use essaim_vm::{Interpreter, Program};
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::partition::Partition;

/// The recursion limit of [`RowTable::find_partition`].
const MAX_PARTITION_DEPTH: usize = 200;

pub enum RowInput {
    /// A number in each row.
    Column(Vec<f64>),
    /// For each group of rows, a value of the model's graph.
    Gather(Rc<Partition>, Vec<AffineValue>),
}

/// What an expression depends on.
#[derive(Clone, Copy, Default)]
pub struct Dependence {
    pub has_columns: bool,
    pub has_gathers: bool,
    has_variates: bool,
    /// Whether it depends on an input that is the same in all rows.
    has_scalars: bool,
    /// Whether it applies an operation other than a sum or a product to something that is neither invariant nor data.
    pub is_nonlinear: bool,
}

impl Dependence {
    /// Whether it is the same expression in all rows.
    pub fn is_invariant(self) -> bool {
        !(self.has_columns || self.has_gathers || self.has_variates)
    }

    /// Whether it is a known number in each row.
    pub fn is_data(self) -> bool {
        !(self.has_gathers || self.has_scalars || self.has_variates)
    }
}

pub struct RowTable<'t> {
    pub exprs: &'t ExprGraph,
    pub row_count: usize,
    /// A subexpression is computed once for each of its distinct values if that many rows share one on average.
    min_sharing: usize,
    inputs: FxHashMap<NodeId, RowInput>,
    /// The inputs by a hash of their values, for finding duplicates.
    inputs_by_hash: FxHashMap<u64, Vec<NodeId>>,
    /// Earlier nodes cannot depend on a row.
    first_node: NodeId,
    /// For the nodes from `first_node` on. It is extended on demand.
    dependences: RefCell<Vec<Dependence>>,
    partitions: RefCell<FxHashMap<NodeId, Option<Rc<Partition>>>>,
}

impl<'t> RowTable<'t> {
    pub fn new(exprs: &'t ExprGraph, row_count: usize, min_sharing: usize) -> Self {
        Self {
            exprs,
            row_count,
            min_sharing,
            inputs: FxHashMap::default(),
            inputs_by_hash: FxHashMap::default(),
            first_node: exprs.node_count() as NodeId,
            dependences: RefCell::default(),
            partitions: RefCell::default(),
        }
    }

    pub fn get_input(&self, node: NodeId) -> Option<&RowInput> {
        self.inputs.get(&node)
    }

    /// The value of `expr` in each row, if it is an affine function of a column, or its one value if it is constant.
    pub fn get_column(&self, expr: Expr) -> Option<impl Iterator<Item = f64>> {
        let AffineValue { node, scale, offset } = expr.affine;
        let values = match self.inputs.get(&node) {
            Some(RowInput::Column(values)) => &values[..],
            _ => expr.value().map(|_| &[0.0])?,
        };
        Some(values.iter().map(move |value| scale * value + offset))
    }

    /// Returns an input with these values, or a constant if they are equal.
    pub fn add_column(&mut self, values: Vec<f64>) -> Expr<'t> {
        if values.iter().all(|&value| value == values[0] || (value.is_nan() && values[0].is_nan())) {
            return self.exprs.constant(values[0]);
        }
        let (lower, upper) = values.iter().fold((f64::NAN, f64::NAN), |(min, max), &x| (x.min(min), x.max(max)));
        let is_integer = values.iter().all(|&value| value == value as i64 as f64);
        self.intern_input(RowInput::Column(values), Interval::new(lower, upper), is_integer)
    }

    /// Returns an input that is `values[label]` in a row with that label, or something simpler that is.
    pub fn add_gather(&mut self, partition: Rc<Partition>, values: &[Expr<'t>]) -> Expr<'t> {
        if values.iter().all(|value| value.is_identical(values[0])) {
            return values[0];
        }
        if let Some(constants) = values.iter().map(|value| value.value()).collect::<Option<Vec<f64>>>() {
            return self.add_column(partition.labels.iter().map(|&label| constants[label as usize]).collect());
        }
        let defined = values.iter().filter(|value| !value.affine.offset.is_nan());
        let interval = defined.map(|value| value.interval()).reduce(Interval::join).unwrap_or(Interval::ALL);
        let is_integer = values.iter().all(|value| value.is_integer());
        let gather = RowInput::Gather(partition, values.iter().map(|value| value.affine).collect());
        self.intern_input(gather, interval, is_integer)
    }

    fn intern_input(&mut self, input: RowInput, interval: Interval, is_integer: bool) -> Expr<'t> {
        let mut hasher = FxHasher::default();
        match &input {
            RowInput::Column(values) => values.iter().for_each(|value| value.to_bits().hash(&mut hasher)),
            RowInput::Gather(_, values) => values.iter().for_each(|value| value.key().hash(&mut hasher)),
        }
        let candidates = self.inputs_by_hash.entry(hasher.finish()).or_default();
        let is_equal = |node: &&NodeId| match (&self.inputs[*node], &input) {
            (RowInput::Column(left), RowInput::Column(right)) => left == right,
            (RowInput::Gather(left_groups, left), RowInput::Gather(right_groups, right)) => {
                left == right && left_groups == right_groups
            }
            _ => false,
        };
        if let Some(&node) = candidates.iter().find(is_equal) {
            return self.exprs.node(node);
        }
        let expr = self.exprs.add_input(interval, is_integer);
        candidates.push(expr.affine.node);
        self.inputs.insert(expr.affine.node, input);
        expr
    }

    /// The value of a row input or of an invariant node in `row`.
    pub fn get_value(&self, node: NodeId, row: usize) -> Expr<'t> {
        match self.inputs.get(&node) {
            Some(RowInput::Column(values)) => self.exprs.constant(values[row]),
            Some(RowInput::Gather(partition, values)) => self.exprs.expr(values[partition.labels[row] as usize]),
            None => self.exprs.node(node),
        }
    }

    pub fn get_dependence(&self, expr: Expr) -> Dependence {
        let Some(node) = expr.node() else { return Dependence::default() };
        let (arena, mut dependences) = (self.exprs.arena(), self.dependences.borrow_mut());
        let scalar = Dependence { has_scalars: true, ..Dependence::default() };
        let look_up = |dependences: &[Dependence], node: NodeId| match node.checked_sub(self.first_node) {
            _ if node == AffineValue::NO_NODE => Dependence::default(),
            Some(index) => dependences[index as usize],
            None => scalar,
        };
        for next in self.first_node + dependences.len() as NodeId..=node {
            let op = arena.op(next);
            let mut dependence = match (op, self.inputs.get(&next)) {
                (_, Some(RowInput::Column(_))) => Dependence { has_columns: true, ..Dependence::default() },
                (_, Some(RowInput::Gather(..))) => Dependence { has_gathers: true, ..Dependence::default() },
                (Op::Input, None) => scalar,
                _ => Dependence { has_variates: matches!(op, Op::Variate(..)), ..Dependence::default() },
            };
            for operand in arena.operands(next).iter().map(|operand| look_up(&dependences, operand.node)) {
                dependence.has_columns |= operand.has_columns;
                dependence.has_gathers |= operand.has_gathers;
                dependence.has_variates |= operand.has_variates;
                dependence.has_scalars |= operand.has_scalars;
                dependence.is_nonlinear |= operand.is_nonlinear;
            }
            let is_polynomial = matches!(op, Op::Input | Op::Sum | Op::Mul);
            dependence.is_nonlinear |= !(is_polynomial || dependence.is_invariant() || dependence.is_data());
            dependences.push(dependence);
        }
        look_up(&dependences, node)
    }

    /// The topmost nodes of `roots` that are invariant, are inputs, or satisfy `is_leaf`, in depth-first order.
    pub fn find_frontier(&self, roots: &[Expr<'t>], is_leaf: impl Fn(Expr<'t>) -> bool) -> Vec<Expr<'t>> {
        let (mut frontier, mut visited) = (Vec::new(), FxHashSet::default());
        let mut pending: Vec<Expr> = roots.iter().rev().copied().collect();
        while let Some(expr) = pending.pop() {
            let Some(node) = expr.node().filter(|&node| visited.insert(node)) else { continue };
            let expr = self.exprs.node(node);
            if self.get_dependence(expr).is_invariant() || expr.op() == Some(Op::Input) || is_leaf(expr) {
                frontier.push(expr);
            } else {
                pending.extend(expr.operands().into_iter().rev());
            }
        }
        frontier
    }

    /// Calls `visit` with each row and the values of `roots` in it. The roots must be data.
    pub fn evaluate_rows(&self, roots: &[Expr<'t>], mut visit: impl FnMut(usize, &[f64])) {
        let inputs: Vec<NodeId> = self.exprs.subgraph(roots.iter().copied()).inputs().collect();
        let get_column = |node: &NodeId| match &self.inputs[node] {
            RowInput::Column(values) => values,
            RowInput::Gather(..) => unreachable!("data depend on no gather"),
        };
        let columns: Vec<&Vec<f64>> = inputs.iter().map(get_column).collect();
        let mut interpreter = Interpreter::from(Program::new(self.exprs, &inputs, roots));
        let (mut point, mut outputs) = (vec![Lanes::ZERO; inputs.len()], vec![Lanes::ZERO; roots.len()]);
        let mut values = vec![0.0; roots.len()];
        for first_row in (0..self.row_count).step_by(LANES) {
            let lane_count = LANES.min(self.row_count - first_row);
            for (input, column) in point.iter_mut().zip(&columns) {
                input.0[..lane_count].copy_from_slice(&column[first_row..][..lane_count]);
            }
            interpreter.run(&point, &mut outputs);
            for lane in 0..lane_count {
                values.iter_mut().zip(&outputs).for_each(|(value, output)| *value = output[lane]);
                visit(first_row + lane, &values);
            }
        }
    }

    /// Replaces the subexpressions that are data by columns. Those that turn out constant are folded.
    pub fn precompute_data(&mut self, roots: &[Expr<'t>]) -> Vec<Expr<'t>> {
        let mut roots = roots.to_vec();
        loop {
            let is_computed_data = |expr: &Expr| expr.op() != Some(Op::Input) && self.get_dependence(*expr).is_data();
            let mut nodes = self.find_frontier(&roots, |expr| is_computed_data(&expr));
            nodes.retain(is_computed_data);
            if nodes.is_empty() {
                return roots;
            }
            let mut columns = vec![Vec::new(); nodes.len()];
            self.evaluate_rows(&nodes, |_, values| {
                columns.iter_mut().zip(values).for_each(|(column, &value)| column.push(value));
            });
            let bind = |(node, column): (&Expr, Vec<f64>)| (node.affine.node, self.add_column(column).affine);
            let bindings: Bindings = nodes.iter().zip(columns).map(bind).collect();
            roots = self.exprs.substitute(&roots, &bindings);
        }
    }

    /// Replaces the nonlinear subexpressions that many rows share by gathers of their values in the model's graph.
    pub fn hoist_shared(&mut self, root: Expr<'t>) -> Expr<'t> {
        let find_groups = |table: &Self, expr: Expr<'t>| {
            let partition = table.get_dependence(expr).is_nonlinear.then(|| table.find_partition(expr)).flatten();
            partition.filter(|partition| table.is_coarse(partition))
        };
        let mut bindings = Bindings::default();
        for expr in self.find_frontier(&[root], |expr| find_groups(self, expr).is_some()) {
            if let Some(partition) = find_groups(self, expr) {
                let values = self.instantiate_rows(&[expr], &partition.first_rows);
                bindings.insert(expr.affine.node, self.add_gather(partition, &values).affine);
            }
        }
        root.substitute(&bindings)
    }

    /// Builds `roots` in the model's graph for each of `rows`, and concatenates the results.
    pub fn instantiate_rows(&self, roots: &[Expr<'t>], rows: &[u32]) -> Vec<Expr<'t>> {
        let parameters: Vec<NodeId> =
            self.find_frontier(roots, |_| false).iter().map(|leaf| leaf.affine.node).collect();
        let template = Template::new(self.exprs, &parameters, roots);
        let instantiate_row = |&row: &u32| {
            template.instantiate(self.exprs, parameters.iter().map(|&node| self.get_value(node, row as usize)))
        };
        rows.iter().flat_map(instantiate_row).collect()
    }

    pub fn is_coarse(&self, partition: &Partition) -> bool {
        partition.group_count() <= self.row_count / self.min_sharing
    }

    /// A partition within whose groups `expr` does not vary, if there is one that is coarse or is that of a gather.
    pub fn find_partition(&self, expr: Expr<'t>) -> Option<Rc<Partition>> {
        self.find_partition_to_depth(expr, MAX_PARTITION_DEPTH)
    }

    fn find_partition_to_depth(&self, expr: Expr<'t>, depth: usize) -> Option<Rc<Partition>> {
        let (node, max_group_count) = (expr.affine.node, self.row_count / self.min_sharing);
        if let Some(cached) = self.partitions.borrow().get(&node) {
            return cached.clone();
        }
        let join_operands = || {
            let operands = expr.operands().into_iter().filter(|&operand| !self.get_dependence(operand).is_invariant());
            let mut partitions = operands.map(|operand| self.find_partition_to_depth(operand, depth - 1));
            let first = partitions.next()??;
            partitions.try_fold(first, |joined, next| join_partitions(joined, &*next?, max_group_count))
        };
        let partition = match self.inputs.get(&node) {
            Some(RowInput::Column(values)) => {
                Partition::with_limit(values.iter().map(|value| value.to_bits()), max_group_count).map(Rc::new)
            }
            Some(RowInput::Gather(partition, _)) => Some(partition.clone()),
            None if depth == 0 => return None,
            None => join_operands(),
        };
        self.partitions.borrow_mut().insert(node, partition.clone());
        partition
    }
}

/// The coarsest partition that refines both, unless it has more than `max_group_count` groups and is not `left`.
pub fn join_partitions(left: Rc<Partition>, right: &Partition, max_group_count: usize) -> Option<Rc<Partition>> {
    let refines_right = || {
        let mut labels = left.labels.iter().zip(&right.labels);
        labels.all(|(&label, &other)| right.labels[left.first_rows[label as usize] as usize] == other)
    };
    if std::ptr::eq(&*left, right) || refines_right() {
        return Some(left);
    }
    Partition::with_limit(left.labels.iter().zip(&right.labels), max_group_count).map(Rc::new)
}
