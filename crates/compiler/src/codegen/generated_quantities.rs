//! Computes the outputs of a state, with draws of the variables that were pruned or marginalised.

use std::sync::Arc;

use essaim_ir::{Bindings, Executor, Expr, ExprGraph, Interval, NodeId};
use essaim_math::{LANES, Lanes, Stream};
use essaim_vm::{Interpreter, Program};

use super::integrals::{Integral, Integrator};
use crate::graph::Replicate;

#[derive(Clone)]
pub struct GeneratedQuantities {
    /// Computes `expr_count` outputs, then the arguments of the integrator, then the inputs of the penalty.
    interpreter: Interpreter,
    expr_count: usize,
    integrator: Option<Integrator>,
    penalty: Option<DeviancePenalty>,
    scratch: Vec<Lanes>,
}

/// The penalty of Plummer (2002) compares two independent states, for which it uses adjacent lanes.
#[derive(Clone)]
struct DeviancePenalty {
    /// The log density of each group of replicates. Its inputs are their values, then the latent variables that they
    /// depend on.
    log_density: Interpreter,
    replicate_count: usize,
    /// The log density of each group in the adjacent lane.
    adjacent_densities: Vec<Lanes>,
}

impl DeviancePenalty {
    /// Appends the inputs of `log_density` to `outputs`.
    fn new<'t>(exprs: &'t ExprGraph, groups: &[&[Replicate<'t>]], outputs: &mut Vec<Expr<'t>>) -> Self {
        let mut inputs = Vec::new();
        let mut build_log_density = |Replicate { distribution, draws, .. }: &Replicate<'t>| {
            let is_integer = distribution.kind().is_integer();
            let values: Vec<Expr> = draws.iter().map(|_| exprs.add_input(Interval::ALL, is_integer)).collect();
            inputs.extend(values.iter().map(|value| value.affine.node));
            outputs.extend(draws);
            distribution.ln_density(&values)
        };
        let sum_group = |group: &&[Replicate<'t>]| exprs.sum(Vec::from_iter(group.iter().map(&mut build_log_density)));
        let log_densities: Vec<Expr> = groups.iter().map(sum_group).collect();
        let replicate_count = inputs.len();
        let first_replicate_input = inputs.first().copied().unwrap_or(NodeId::MAX);
        let subgraph = exprs.subgraph(log_densities.iter().copied());
        inputs.extend(subgraph.inputs().filter(|&input| input < first_replicate_input));
        outputs.extend(inputs[replicate_count..].iter().map(|&input| exprs.node(input)));
        let log_density = Program::new(exprs, &inputs, &log_densities).into();
        Self { log_density, replicate_count, adjacent_densities: vec![Lanes::ZERO; groups.len()] }
    }
}

impl GeneratedQuantities {
    /// The deviance penalty of each of `penalty_groups` is an additional output, after the others.
    pub fn new<'t>(
        exprs: &'t ExprGraph,
        inputs: &[NodeId],
        bindings: &Bindings,
        mut outputs: Vec<Expr<'t>>,
        integrals: Vec<Integral<'t>>,
        penalty_groups: &[&[Replicate<'t>]],
    ) -> Self {
        let expr_count = outputs.len();
        let integrator = (!integrals.is_empty()).then(|| Integrator::new(exprs, integrals, &mut outputs));
        let penalty = (!penalty_groups.is_empty()).then(|| DeviancePenalty::new(exprs, penalty_groups, &mut outputs));
        let outputs = exprs.substitute(&outputs, bindings);
        let scratch = if outputs.len() > expr_count { vec![Lanes::ZERO; outputs.len()] } else { Vec::new() };
        Self { interpreter: Program::new(exprs, inputs, &outputs).into(), expr_count, integrator, penalty, scratch }
    }

    pub fn output_count(&self) -> usize {
        self.expr_count + self.penalty.as_ref().map_or(0, |penalty| penalty.adjacent_densities.len())
    }

    pub fn set_executor(&mut self, executor: Option<Arc<dyn Executor>>) {
        self.interpreter.set_executor(executor);
    }

    pub fn cost(&self) -> f64 {
        self.interpreter.cost()
            + self.integrator.as_ref().map_or(0.0, Integrator::cost)
            + self.penalty.as_ref().map_or(0.0, |penalty| 2.0 * penalty.log_density.cost())
    }

    pub fn write_outputs(&mut self, point: &[Lanes], stream: &mut Stream, outputs: &mut [Lanes]) {
        if self.scratch.is_empty() {
            self.interpreter.run_with_stream(point, stream, &mut outputs[..self.expr_count]);
        } else {
            self.interpreter.run_with_stream(point, stream, &mut self.scratch);
            outputs[..self.expr_count].copy_from_slice(&self.scratch[..self.expr_count]);
        }
        let mut penalty_inputs = self.scratch.get_mut(self.expr_count..).unwrap_or_default();
        if let Some(integrator) = &mut self.integrator {
            let arguments;
            (arguments, penalty_inputs) = penalty_inputs.split_at_mut(integrator.argument_count());
            integrator.write_outputs(arguments, outputs);
        }
        let Some(DeviancePenalty { log_density, replicate_count, adjacent_densities }) = &mut self.penalty else {
            return;
        };
        let penalties = &mut outputs[self.expr_count..][..adjacent_densities.len()];
        log_density.run(penalty_inputs, penalties);
        for latent in &mut penalty_inputs[*replicate_count..] {
            *latent = Lanes::from_fn(|lane| latent[(lane + 1) % LANES]);
        }
        log_density.run(penalty_inputs, adjacent_densities);
        for (penalty, &adjacent_density) in penalties.iter_mut().zip(&*adjacent_densities) {
            *penalty = *penalty - adjacent_density;
        }
    }
}
