//! Ordinary differential equations, as OpenBUGS writes them.
//!
//! The states and the time are lowered as placeholders, so the derivatives are ordinary expressions. They are detached
//! from the graph as a block operation, whose inputs are the subexpressions that depend on no placeholder.

mod explicit;
mod implicit;
mod integrator;
mod operation;
mod system;

use std::sync::Arc;

use essaim_ir::{Bindings, Expr, ExprGraph, Interval, NodeId, Op, Subgraph, Template, Variate};

use crate::shape::{MAX_ELEMENT_COUNT, Value, describe_shape, format_number};
use operation::{Dimensions, OdeOperation};

/// A larger tolerance makes the log density too rough to sample, and biases the posterior.
const MAX_TOLERANCE: f64 = 1e-6;
/// Rounding error prevents a smaller one.
const MIN_TOLERANCE: f64 = 1e-12;
/// The Jacobian of a stiff system is dense.
const MAX_STATE_COUNT: usize = 500;

/// Creates a dummy variable. It is a variate, since no other value of a model's variable holds one.
pub fn create_placeholder(graph: &ExprGraph) -> Expr<'_> {
    // Searches for dependencies follow inputs, so the variate needs one.
    graph.variate(Variate::LnGamma, &[graph.add_input(Interval::POSITIVE, false)])
}

/// The placeholders that `roots` depend on.
pub fn find_placeholders<'t>(graph: &'t ExprGraph, roots: &[Expr<'t>]) -> Vec<NodeId> {
    let subgraph = graph.subgraph(roots.iter().copied());
    subgraph.nodes().iter().copied().filter(|&node| matches!(graph.arena().op(node), Op::Variate(..))).collect()
}

/// The arguments that `ode` and `ode.block` share.
struct Equations<'t> {
    graph: &'t ExprGraph,
    derivatives: Vec<Expr<'t>>,
    /// The states, then the time.
    placeholders: Vec<NodeId>,
    tolerance: f64,
}

impl<'t> Equations<'t> {
    fn new(graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Self, String> {
        let [_, times, derivatives, states, time, _, tolerance, ..] = arguments else {
            unreachable!("the argument count was checked")
        };
        let tolerance = tolerance.items.iter().map(|item| item.value().filter(|&value| value > 0.0));
        let tolerance = tolerance.collect::<Option<Vec<f64>>>().ok_or("the tolerance must be fixed, and above 0")?;
        let tolerance = tolerance.into_iter().fold(MAX_TOLERANCE, f64::min).max(MIN_TOLERANCE);
        let state_count = states.items.len();
        if state_count > MAX_STATE_COUNT || state_count * times.items.len() > MAX_ELEMENT_COUNT / MAX_STATE_COUNT {
            let max_value_count = MAX_ELEMENT_COUNT / MAX_STATE_COUNT;
            return Err(format!(
                "the limits are {MAX_STATE_COUNT} states, and {max_value_count} values in the solution"
            ));
        }
        if derivatives.items.len() != state_count {
            return Err("a vector of states needs its range on the left, as in `D(y[1:2], t) <- ...`".to_owned());
        }
        let placeholders: Vec<NodeId> = states.items.iter().chain(&time.items).map(|item| item.affine.node).collect();
        if (1..placeholders.len()).any(|index| placeholders[..index].contains(&placeholders[index])) {
            return Err("a state is listed twice".to_owned());
        }
        Ok(Self { graph, derivatives: derivatives.items.to_vec(), placeholders, tolerance })
    }

    fn state_count(&self) -> usize {
        self.derivatives.len()
    }

    /// Returns the states at each of the ascending `times`, from `initial` at `origin`.
    fn solve(&self, initial: &[Expr<'t>], origin: Expr<'t>, times: &[Expr<'t>]) -> Result<Vec<Vec<Expr<'t>>>, String> {
        let graph = self.graph;
        let slice = graph.slice_between(&self.placeholders, &self.derivatives);
        let parameters = self.find_parameters(&slice);
        let breakpoints = self.find_breakpoints(&slice);
        let parameter_values = parameters.iter().map(|&node| graph.node(node));
        let inputs: Vec<Expr> = (initial.iter().copied().chain(parameter_values).chain([origin]))
            .chain(times.iter().chain(&breakpoints).copied())
            .collect();
        if !find_placeholders(graph, &inputs).is_empty() {
            return Err("the equations, the initial values or the times depend on a state that is not among those \
                 of D(), or on `piecewise` outside ode.block"
                .to_owned());
        }
        let dimensions =
            Dimensions { state_count: self.state_count(), parameter_count: parameters.len(), time_count: times.len() };
        let template = Template::new(graph, &[&self.placeholders[..], &parameters].concat(), &self.derivatives);
        let block = graph.apply_block(Arc::new(OdeOperation::new(template, dimensions, self.tolerance)), &inputs);
        let read_states = |time: usize| {
            (0..self.state_count()).map(|state| block.block_output(dimensions.locate_output(0, time, state))).collect()
        };
        Ok((0..times.len()).map(read_states).collect())
    }

    /// The largest subexpressions of the derivatives that are constant along a solution.
    fn find_parameters(&self, slice: &Subgraph) -> Vec<NodeId> {
        let dependents = &slice.nodes()[self.placeholders.len()..];
        let operands = dependents.iter().flat_map(|&node| self.graph.node(node).operands());
        let nodes = operands.chain(self.derivatives.iter().copied()).filter_map(Expr::node);
        let mut parameters: Vec<NodeId> = nodes.filter(|&node| !slice.contains(node)).collect();
        parameters.sort_unstable();
        parameters.dedup();
        parameters
    }

    /// The times at which a comparison that is linear in the time changes, as at the ends of an infusion. No step may
    /// cross one, or it could miss a short pulse.
    fn find_breakpoints(&self, slice: &Subgraph) -> Vec<Expr<'t>> {
        let (graph, (states, time)) = (self.graph, self.placeholders.split_at(self.state_count()));
        let at_zero = Bindings::from_iter([(time[0], graph.constant(0.0).affine)]);
        let find_root = |&node: &NodeId| {
            let node = graph.node(node);
            let difference = match node.op()? {
                Op::Less | Op::LessOrEqual | Op::ContinuousLess | Op::Max => node.operand(0) - node.operand(1),
                _ => return None,
            };
            let is_linear = !difference.depends_on(states) && graph.compute_degrees(&[difference], time)[0] == 1;
            is_linear.then(|| -difference.substitute(&at_zero) / difference.gradient(time)[0])
        };
        slice.nodes().iter().filter_map(find_root).collect()
    }
}

/// Calls `solve` on the times in ascending order, and returns a matrix with a row for each time in the given order.
fn solve_in_time_order<'t>(
    times: &Value<'t>,
    origin: Expr<'t>,
    solve: impl FnOnce(&[Expr<'t>]) -> Result<Vec<Vec<Expr<'t>>>, String>,
) -> Result<Value<'t>, String> {
    let mut order: Vec<usize> = (0..times.items.len()).collect();
    if let Some(constants) = times.to_constants() {
        let min_time = origin.value().unwrap_or(f64::MIN);
        if let Some(&time) = constants.iter().find(|&&time| !(time >= min_time && time.is_finite())) {
            return Err(format!(
                "the times must be finite and not before the origin, and one is {}",
                format_number(time)
            ));
        }
        order.sort_by(|&first, &second| constants[first].total_cmp(&constants[second]));
    }
    let rows = solve(&order.iter().map(|&index| times.items[index]).collect::<Vec<_>>())?;
    let mut items = vec![origin; rows.len() * rows[0].len()];
    for (row, &index) in rows.iter().zip(&order) {
        row.iter().enumerate().for_each(|(state, &value)| items[index + order.len() * state] = value);
    }
    Ok(Value::array(&[order.len(), rows[0].len()], items))
}

/// Evaluates `ode`.
pub fn solve_equations<'t>(graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Value<'t>, String> {
    let (equations, initial) = (Equations::new(graph, arguments)?, &arguments[0].items);
    if initial.len() != equations.state_count() {
        return Err(format!("there are {} initial values for {} states", initial.len(), equations.state_count()));
    }
    let origin = arguments[5].as_scalar().ok_or("the origin must be one value")?;
    solve_in_time_order(&arguments[1], origin, |times| equations.solve(initial, origin, times))
}

/// Evaluates `ode.block`. At the k-th origin, the k-th row of the first argument, if there is one, is added to the states.
pub fn solve_piecewise_equations<'t>(graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Value<'t>, String> {
    let (mut equations, increments, origins) = (Equations::new(graph, arguments)?, &arguments[0], &arguments[5].items);
    let (state_count, piece_placeholder) = (equations.state_count(), arguments[7].items[0].affine.node);
    let row_count = increments.items.len() / state_count;
    if !(1..=origins.len()).contains(&row_count)
        || increments.shape() != Value::array(&[row_count, state_count], []).shape()
    {
        return Err(format!(
            "the initial values need {state_count} columns and at most {} rows, and are {}",
            origins.len(),
            describe_shape(&increments.extents)
        ));
    }
    let derivatives = equations.derivatives.clone();
    solve_in_time_order(&arguments[1], origins[0], |times| {
        let (mut states, mut rows) = (vec![graph.constant(0.0); state_count], Vec::new());
        for (piece, &origin) in origins.iter().enumerate() {
            let mut bindings = Bindings::from_iter([(piece_placeholder, graph.constant(piece as f64 + 1.0).affine)]);
            equations.derivatives = graph.substitute(&derivatives, &bindings);
            if piece < row_count {
                let values = states.iter().chain([&origin]).map(|value| value.affine);
                bindings.extend(equations.placeholders.iter().copied().zip(values));
                let row: Vec<Expr> = increments.items.iter().copied().skip(piece).step_by(row_count).collect();
                states = graph.substitute(&row, &bindings).into_iter().zip(states).map(|(a, b)| a + b).collect();
            }
            let end = origins.get(piece + 1).copied();
            let clamp_time = |&time: &Expr<'t>| end.map_or(time, |end| time.min(end)).max(origin);
            let clamped_times: Vec<Expr> = times.iter().map(clamp_time).chain(end).collect();
            let mut piece_rows = equations.solve(&states, origin, &clamped_times)?;
            states = piece_rows.split_off(times.len()).pop().unwrap_or_default();
            for ((row, earlier_row), &time) in piece_rows.iter_mut().zip(&rows).zip(times) {
                // Without a dose, the solution is continuous in a latent origin.
                let has_started = if piece < row_count { origin.less(time) } else { origin.continuous_less(time) };
                row.iter_mut()
                    .zip(earlier_row)
                    .for_each(|(value, &earlier)| *value = has_started.select(*value, earlier));
            }
            rows = piece_rows;
        }
        Ok(rows)
    })
}
