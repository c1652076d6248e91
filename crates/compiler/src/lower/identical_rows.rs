//! Sums and draws the states of identical rows, such as those of data augmentation, from one joint table.
//!
//! In a template each row would draw every conditional distribution of the table, and select one.

use std::sync::Arc;

use essaim_ir::{BlockKernel, BlockOperation, BlockUsage, Expr, Interval, KernelContext};
use essaim_math::{LANES, Lanes};

use crate::factor_graph::FiniteVariable;
use crate::graph::ModelGraph;
use crate::passes::variable_elimination::tabulate_factor;
use crate::plate::RowTable;

/// The numbers of joint values for which the table is cheaper than a template, and affordable.
const CELL_COUNTS: std::ops::RangeInclusive<f64> = 48.0..=100_000.0;
const TABULATION_BUDGET: usize = 40_000_000;
const COST_PER_CELL: f64 = 2.0;
/// The cost of one step of a binary search in all lanes.
const COST_PER_SEARCH_STEP: f64 = 25.0;

/// The marginal log density of one row, and a block node with the layout of [`crate::plate::apply_draws`].
pub struct JointRows<'t> {
    pub log_density: Expr<'t>,
    pub draws: Expr<'t>,
}

/// Its inputs are the probabilities of the cells, then a table for each output that follows the states.
struct JointDraws {
    variables: Vec<FiniteVariable>,
    cell_count: usize,
    row_count: usize,
    /// Of each output of a row.
    ranges: Vec<(Interval, bool)>,
}

/// Returns `None` unless the rows are identical, and one observation depends on all their states. `model` is the graph
/// of one row. `outputs` are its `state_count` states, then functions of them.
pub fn sum_identical_rows<'t>(
    table: &RowTable<'t>,
    model: &ModelGraph<'t>,
    outputs: &[Expr<'t>],
    state_count: usize,
    ranges: &[(Interval, bool)],
) -> Option<JointRows<'t>> {
    let (exprs, (states, functions)) = (table.exprs, outputs.split_at(state_count));
    let get_size = |state: &Expr| state.interval().upper - state.interval().lower + 1.0;
    let cell_count: f64 = states.iter().map(get_size).product();
    let is_state = |(node, state): (Option<_>, &Expr)| node == state.node() && state.is_identical(state.base_node());
    let mut inputs: Vec<_> = model.latent_nodes.iter().map(|node| node.values[0].node()).collect();
    let mut sorted_states = states.to_vec();
    inputs.sort_unstable();
    sorted_states.sort_unstable_by_key(|state| state.node());
    let is_supported = CELL_COUNTS.contains(&cell_count)
        && model.equalities.is_empty()
        && inputs.len() == state_count
        && inputs.into_iter().zip(&sorted_states).all(is_state);
    is_supported.then_some(())?;

    let to_variable = |state: &Expr| FiniteVariable {
        input: state.affine.node,
        min_value: state.interval().lower,
        value_count: get_size(state) as usize,
    };
    let variables: Vec<FiniteVariable> = states.iter().map(to_variable).collect();
    let observations = model.observations.iter().map(|observation| exprs.expr(observation.log_density));
    let depends_on_all = |factor: Expr| variables.iter().all(|variable| factor.depends_on(&[variable.input]));
    let log_joint = exprs.sum(model.latent_nodes.iter().map(|node| node.log_prior).chain(observations.clone()));
    (table.get_dependence(log_joint).is_invariant() && observations.clone().any(depends_on_all)).then_some(())?;

    let (scope, mut budget, mut cells) = (Vec::from_iter(0..state_count as u32), TABULATION_BUDGET, Vec::new());
    for &function in [log_joint].iter().chain(functions) {
        tabulate_factor(function, &scope, &variables, &mut cells, &mut budget)?;
    }
    let log_weights = &mut cells[..cell_count as usize];
    let log_density = exprs.log_sum_exp(log_weights);
    log_weights.iter_mut().for_each(|cell| *cell = (*cell - log_density).exp());
    let operation =
        JointDraws { variables, cell_count: cell_count as usize, row_count: table.row_count, ranges: ranges.to_vec() };
    Some(JointRows { log_density, draws: exprs.apply_block(Arc::new(operation), &cells) })
}

impl BlockOperation for JointDraws {
    fn output_count(&self) -> usize {
        self.row_count * self.ranges.len()
    }

    fn output_range(&self, output: u32) -> (Interval, bool) {
        self.ranges[output as usize % self.ranges.len()]
    }

    fn estimate_cost(&self, _: &BlockUsage) -> f64 {
        let cell_count = self.cell_count as f64;
        COST_PER_CELL * cell_count + COST_PER_SEARCH_STEP * cell_count.log2() * self.row_count as f64
    }

    fn create_kernel(self: Arc<Self>, _: &BlockUsage) -> Box<dyn BlockKernel> {
        Box::new(DrawKernel { operation: self, cumulative_masses: Vec::new() })
    }
}

struct DrawKernel {
    operation: Arc<JointDraws>,
    cumulative_masses: Vec<f64>,
}

impl BlockKernel for DrawKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        outputs.fill(Lanes::splat(f64::NAN));
        let JointDraws { variables, cell_count, row_count, ranges } = &*self.operation;
        let Some(stream) = &mut context.stream else { return };
        let (masses, function_tables) = inputs.split_at(*cell_count);
        for lane in 0..LANES {
            let mut total = 0.0;
            self.cumulative_masses.clear();
            for mass in masses {
                // As in the sum, an undefined cell is impossible.
                total += mass[lane].max(0.0);
                self.cumulative_masses.push(total);
            }
            for row in outputs.chunks_mut(ranges.len()).take(*row_count).filter(|_| total.is_normal()) {
                let threshold = stream.uniform() * total;
                let cell = self.cumulative_masses.partition_point(|&cumulative| cumulative < threshold);
                let (states, functions) = row.split_at_mut(variables.len());
                let mut digits = cell;
                for (state, variable) in states.iter_mut().zip(variables) {
                    state[lane] = variable.min_value + (digits % variable.value_count) as f64;
                    digits /= variable.value_count;
                }
                for (output, table) in functions.iter_mut().zip(function_tables.chunks(*cell_count)) {
                    output[lane] = table[cell][lane];
                }
            }
        }
    }
}
