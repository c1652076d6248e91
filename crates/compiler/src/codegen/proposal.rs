//! A user-defined proposal: a distribution of the next coordinates given the current ones.

use essaim_ir::{Expr, Interval, NodeId};
use essaim_math::{Lanes, Mask, Stream};
use essaim_target::IntervalBijector;
use essaim_target::Proposal;
use essaim_vm::{Interpreter, Program};

use crate::factor_graph::{FactorGraph, Parameterization};
use crate::library::distributions::DistributionInstance;

#[derive(Clone)]
pub struct UserProposal {
    coordinates: Vec<usize>,
    draw_program: Interpreter,
    /// Its inputs are the current point, then the proposed coordinates.
    density_program: Interpreter,
    /// Counts the bounds at which the proposal's support is narrower than the target's.
    coverage_program: Interpreter,
    buffer: Vec<Lanes>,
}

impl UserProposal {
    /// `distributions` pairs scalar coordinates, whose bounds are constant, with their proposal distributions.
    pub fn new<'t>(
        graph: &FactorGraph<'_, 't>,
        parameterization: &Parameterization<'t>,
        distributions: &[(usize, DistributionInstance<'t>)],
    ) -> Self {
        let (exprs, nan) = (graph.exprs, graph.exprs.constant(f64::NAN));
        let unbounded = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| exprs.constant(bound));
        let inputs = parameterization.collect_inputs();
        let mut density_inputs = inputs.clone();
        let (mut draws, mut log_densities, mut uncovered_counts) = (Vec::new(), Vec::new(), Vec::new());
        for (coordinate, distribution) in distributions {
            let scalar = &graph.scalars[parameterization.coordinates[*coordinate].scalar];
            let [lower, upper] = scalar.bounds;
            let bijector = IntervalBijector(if scalar.is_discrete { unbounded } else { scalar.bounds });
            let draw = distribution.draw_elements().map_or(nan, |draws| draws[0]);
            let proposed = exprs.add_input(Interval::ALL, scalar.is_discrete);
            density_inputs.push(proposed.affine.node);

            let bounds_indicator = (draw - lower).log_indicator() + (upper - draw).log_indicator();
            draws.push(bounds_indicator.guard(bijector.unconstrain(draw), f64::NAN).finite_or(nan));

            let (value, log_jacobian) = bijector.constrain(proposed);
            let support_indicator = distribution.log_support_indicator(value);
            let log_density = distribution.ln_density_in_support(&[value]) + log_jacobian;
            log_densities.push(support_indicator.guard(log_density, f64::NEG_INFINITY));

            let [proposal_lower, proposal_upper] = distribution.bounds();
            uncovered_counts.push(lower.less(proposal_lower) + proposal_upper.less(upper));
        }
        let mut bindings = parameterization.scalar_values.clone();
        bindings.extend(&graph.solved_inputs);
        let compile_program = |inputs: &[NodeId], outputs: &[Expr<'t>]| {
            Interpreter::from(Program::new(exprs, inputs, &exprs.substitute(outputs, &bindings)))
        };
        Self {
            coordinates: distributions.iter().map(|&(coordinate, _)| coordinate).collect(),
            draw_program: compile_program(&inputs, &draws),
            density_program: compile_program(&density_inputs, &[exprs.sum(log_densities)]),
            coverage_program: compile_program(&inputs, &[exprs.sum(uncovered_counts)]),
            buffer: Vec::new(),
        }
    }
}

impl Proposal for UserProposal {
    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn draw(&mut self, current: &[Lanes], proposed: &mut [Lanes], stream: &mut Stream) {
        self.buffer.resize(self.coordinates.len(), Lanes::ZERO);
        self.draw_program.run_with_stream(current, stream, &mut self.buffer);
        for (&coordinate, &draw) in self.coordinates.iter().zip(&self.buffer) {
            proposed[coordinate] = draw;
        }
    }

    fn log_density(&mut self, current: &[Lanes], proposed: &[Lanes]) -> Lanes {
        self.buffer.clear();
        self.buffer.extend_from_slice(current);
        self.buffer.extend(self.coordinates.iter().map(|&coordinate| proposed[coordinate]));
        self.density_program.evaluate_scalar(&self.buffer, &mut [])
    }

    fn covers_support(&mut self, current: &[Lanes]) -> Mask {
        self.coverage_program.evaluate_scalar(current, &mut []).mask_where(|uncovered_count| uncovered_count == 0.0)
    }

    fn clone_box(&self) -> Box<dyn Proposal> {
        Box::new(self.clone())
    }
}
