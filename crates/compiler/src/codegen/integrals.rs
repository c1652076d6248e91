//! Log-likelihoods that are ratios of one-dimensional integrals, evaluated for each draw.

use essaim_ir::{Expr, ExprGraph, NodeId, Subgraph};
use essaim_math::{LANES, Lanes};
use essaim_vm::{Interpreter, Program};

use super::quadrature::{Axis, Quadrature};

/// The number of points of a typical quadrature, for the cost model.
const TYPICAL_POINT_COUNT: f64 = 50.0;

/// The integrals of one group over one latent variable.
pub struct Integral<'t> {
    pub variable: NodeId,
    pub axis: Axis,
    /// A posterior draw of `variable`.
    pub start: Expr<'t>,
    /// The log of the numerator's integrand, then that of each output's denominator. An omitted denominator is 1.
    pub integrands: Vec<Expr<'t>>,
    /// The index of the output that receives each log ratio.
    pub outputs: Vec<usize>,
}

#[derive(Clone)]
struct IntegralState {
    quadratures: [Quadrature; LANES],
    integrand_count: usize,
    outputs: Vec<usize>,
}

/// Advances all integrals in lockstep, so that one program evaluates their integrands in batches.
#[derive(Clone)]
pub struct Integrator {
    /// Its inputs are the variable of each integral, then the values that the integrands condition on.
    interpreter: Interpreter,
    states: Vec<IntegralState>,
    inputs: Vec<Lanes>,
    integrand_values: Vec<Lanes>,
}

impl Integrator {
    /// Appends the arguments of [`Self::write_outputs`] to `arguments`.
    pub fn new<'t>(exprs: &'t ExprGraph, integrals: Vec<Integral<'t>>, arguments: &mut Vec<Expr<'t>>) -> Self {
        let integrands: Vec<Expr> = integrals.iter().flat_map(|integral| &integral.integrands).copied().collect();
        let mut inputs: Vec<NodeId> = integrals.iter().map(|integral| integral.variable).collect();
        let variables = Subgraph::from_nodes(exprs, inputs.iter().copied());
        inputs.extend(exprs.subgraph(integrands.iter().copied()).inputs().filter(|&input| !variables.contains(input)));
        arguments.extend(integrals.iter().map(|integral| integral.start));
        arguments.extend(inputs[integrals.len()..].iter().map(|&input| exprs.node(input)));
        let create_state = |Integral { axis, integrands, outputs, .. }| IntegralState {
            quadratures: std::array::from_fn(|_| Quadrature::new(axis, integrands.len())),
            integrand_count: integrands.len(),
            outputs,
        };
        Self {
            interpreter: Program::new(exprs, &inputs, &integrands).into(),
            states: integrals.into_iter().map(create_state).collect(),
            inputs: vec![Lanes::ZERO; inputs.len()],
            integrand_values: vec![Lanes::ZERO; integrands.len()],
        }
    }

    pub fn argument_count(&self) -> usize {
        self.inputs.len()
    }

    pub fn cost(&self) -> f64 {
        TYPICAL_POINT_COUNT * self.interpreter.cost()
    }

    pub fn write_outputs(&mut self, arguments: &[Lanes], outputs: &mut [Lanes]) {
        self.inputs.copy_from_slice(arguments);
        for (state, start) in self.states.iter_mut().zip(arguments) {
            state.quadratures.iter_mut().enumerate().for_each(|(lane, quadrature)| quadrature.start_at(start[lane]));
        }
        while self.advance_quadratures() {}
        for IntegralState { quadratures, integrand_count, outputs: output_indices } in &self.states {
            for (denominator, &output) in (1..).zip(output_indices) {
                outputs[output] = Lanes::from_fn(|lane| {
                    let has_denominator = denominator < *integrand_count;
                    quadratures[lane].compute_log_integral(0)
                        - if has_denominator { quadratures[lane].compute_log_integral(denominator) } else { 0.0 }
                });
            }
        }
    }

    /// Adds one point to each unfinished quadrature, and returns whether any is still unfinished.
    fn advance_quadratures(&mut self) -> bool {
        self.interpreter.run(&self.inputs, &mut self.integrand_values);
        let (mut offset, mut is_unfinished) = (0, false);
        for (state, input) in self.states.iter_mut().zip(&mut self.inputs) {
            let values = &self.integrand_values[offset..][..state.integrand_count];
            offset += state.integrand_count;
            for (lane, quadrature) in state.quadratures.iter_mut().enumerate() {
                if !quadrature.is_finished() {
                    quadrature.add_values(values.iter().map(|value| value[lane]));
                }
                if !quadrature.is_finished() {
                    input[lane] = quadrature.compute_point();
                    is_unfinished = true;
                }
            }
        }
        is_unfinished
    }
}
