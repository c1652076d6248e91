//! The right side of a system of differential equations, extended by its forward sensitivity equations.

use essaim_ir::{Expr, ExprGraph, Interval, NodeId, Template};
use essaim_math::Lanes;
use essaim_vm::{Interpreter, Program};

/// The compiled right side. The extended state holds the states, then their derivatives in each sensitivity.
#[derive(Clone)]
pub struct System {
    pub state_count: usize,
    pub extended_count: usize,
    derivatives: Interpreter,
    /// The derivatives of the right side with respect to the states, row by row.
    jacobian: Interpreter,
    /// The extended state, the time and the parameters.
    point: Vec<Lanes>,
}

impl System {
    /// Each entry of `sensitivities` is the parameter that it differentiates by, or `None` for an initial condition.
    pub fn new(
        template: &Template,
        state_count: usize,
        parameter_count: usize,
        sensitivities: &[Option<usize>],
    ) -> Self {
        let graph = ExprGraph::default();
        let extended_count = state_count * (1 + sensitivities.len());
        let inputs: Vec<Expr> =
            (0..extended_count + 1 + parameter_count).map(|_| graph.add_input(Interval::ALL, false)).collect();
        let input_nodes: Vec<NodeId> = inputs.iter().map(|input| input.affine.node).collect();
        let mut outputs =
            template.instantiate(&graph, inputs[..state_count].iter().chain(&inputs[extended_count..]).copied());

        let leaves = [&input_nodes[..state_count], &input_nodes[extended_count + 1..]].concat();
        let gradients: Vec<Vec<Expr>> = outputs.iter().map(|output| output.gradient(&leaves)).collect();
        for (parameter, tangents) in sensitivities.iter().zip(inputs[state_count..].chunks(state_count)) {
            outputs.extend(gradients.iter().map(|gradient| {
                let products = gradient.iter().zip(tangents).map(|(&partial, &tangent)| partial * tangent);
                graph.sum(products.chain(parameter.map(|parameter| gradient[state_count + parameter])))
            }));
        }
        let jacobian: Vec<Expr> = gradients.iter().flat_map(|gradient| &gradient[..state_count]).copied().collect();
        Self {
            state_count,
            extended_count,
            derivatives: Program::new(&graph, &input_nodes, &outputs).into(),
            jacobian: Program::new(&graph, &input_nodes, &jacobian).into(),
            point: vec![Lanes::ZERO; inputs.len()],
        }
    }

    /// The cost of one evaluation of the derivatives.
    pub fn cost(&self) -> f64 {
        self.derivatives.cost()
    }

    pub fn set_parameters(&mut self, parameters: &[Lanes]) {
        self.point[self.extended_count + 1..].copy_from_slice(parameters);
    }

    /// The extended state at which the system is evaluated.
    pub fn state_mut(&mut self) -> &mut [Lanes] {
        &mut self.point[..self.extended_count]
    }

    pub fn evaluate_derivatives(&mut self, time: Lanes, derivatives: &mut [Lanes]) {
        self.point[self.extended_count] = time;
        self.derivatives.run(&self.point, derivatives);
    }

    pub fn evaluate_jacobian(&mut self, time: Lanes, jacobian: &mut [Lanes]) {
        self.point[self.extended_count] = time;
        self.jacobian.run(&self.point, jacobian);
    }
}

/// An attempted step, of its own length in each lane.
pub struct Step {
    pub time: Lanes,
    pub size: Lanes,
    /// The distance of each stage from the ends of the step, which keeps it on one side of a breakpoint.
    pub margin: Lanes,
}

impl Step {
    /// The time at this fraction of the step.
    #[inline]
    pub fn interpolate_time(&self, fraction: f64) -> Lanes {
        self.time + self.size * fraction + self.margin * (1.0 - 2.0 * fraction)
    }
}

/// The result of a step.
pub struct Proposal {
    /// The extended state at its end.
    pub state: Vec<Lanes>,
    /// The estimated local error of each state.
    pub errors: Vec<Lanes>,
}
