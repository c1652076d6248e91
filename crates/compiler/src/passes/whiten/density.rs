//! Evaluates the log density in whitened coordinates for any transform, without compiling it again.

use essaim_ir::{AdjointArguments, BlockKernel, Expr, Interval, KernelContext, NodeId};
use essaim_math::{Lanes, SimdLevel};
use essaim_vm::{Interpreter, Program};

use crate::gaussian::GaussianOperation;

/// A point has the effects or their noise, then the other continuous coordinates, then the discrete ones.
pub struct WhitenedDensity {
    /// Computes the log density and its gradient in the original coordinates.
    pub original: Interpreter,
    /// From the other coordinates and the adjoints of the weights, computes the weights and those coordinates' adjoints.
    weights: Interpreter,
    pub effect_count: usize,
    pub continuous_count: usize,
    weight_count: usize,
}

/// A transform, with the buffers that its evaluations share.
pub struct TransformState {
    kernel: Box<dyn BlockKernel>,
    inputs: Vec<Lanes>,
    outputs: Vec<Lanes>,
    input_adjoints: Vec<Lanes>,
    output_adjoints: Vec<Lanes>,
    /// The last point, in the original coordinates.
    pub point: Vec<Lanes>,
}

impl TransformState {
    pub fn new(operation: &GaussianOperation) -> Self {
        let [inputs, outputs, input_adjoints, output_adjoints, point] = Default::default();
        Self {
            kernel: Box::new(operation.create_full_kernel()),
            inputs,
            outputs,
            input_adjoints,
            output_adjoints,
            point,
        }
    }
}

fn create_context() -> KernelContext<'static> {
    KernelContext { simd_level: SimdLevel::selected(), stream: None, executor: None }
}

impl WhitenedDensity {
    pub fn new(
        original: Interpreter,
        weights: &[Expr],
        inputs: &[NodeId],
        effect_count: usize,
        continuous_count: usize,
    ) -> Self {
        let exprs = weights[0].graph;
        let adjoints: Vec<Expr> = weights.iter().map(|_| exprs.add_input(Interval::ALL, false)).collect();
        let gradient = exprs.dot(weights, &adjoints).gradient(&inputs[effect_count..continuous_count]);
        let adjoint_inputs = adjoints.iter().map(|adjoint| adjoint.affine.node);
        let program_inputs: Vec<NodeId> = inputs[effect_count..].iter().copied().chain(adjoint_inputs).collect();
        let program = Program::new(exprs, &program_inputs, &[weights, &gradient].concat());
        Self { original, weights: program.into(), effect_count, continuous_count, weight_count: weights.len() }
    }

    fn run_weights(&mut self, point: &[Lanes], adjoints: &[Lanes]) -> Vec<Lanes> {
        let mut outputs = vec![Lanes::ZERO; self.weight_count + self.continuous_count - self.effect_count];
        self.weights.run(&[&point[self.effect_count..], adjoints].concat(), &mut outputs);
        outputs
    }

    pub fn evaluate_weights(&mut self, point: &[Lanes]) -> Vec<Lanes> {
        let mut weights = self.run_weights(point, &vec![Lanes::ZERO; self.weight_count]);
        weights.truncate(self.weight_count);
        weights
    }

    /// Writes the original coordinates of `whitened_point` to `state`, and returns the log Jacobian up to a constant.
    pub fn transform_point(&mut self, state: &mut TransformState, whitened_point: &[Lanes]) -> Lanes {
        let (noise, others) = whitened_point.split_at(self.effect_count);
        state.inputs.clear();
        state.inputs.extend(self.evaluate_weights(whitened_point));
        state.inputs.extend_from_slice(noise);
        state.outputs.resize(noise.len() + 2, Lanes::ZERO);
        state.kernel.evaluate(&state.inputs, &mut state.outputs, &mut create_context());
        state.point.clear();
        state.point.extend_from_slice(&state.outputs[..noise.len()]);
        state.point.extend_from_slice(others);
        state.outputs[noise.len()] * -0.5
    }

    /// Returns the log density up to a constant, and writes its `gradient` in the continuous coordinates.
    pub fn evaluate(&mut self, state: &mut TransformState, whitened_point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        let log_density =
            self.transform_point(state, whitened_point) + self.original.evaluate_scalar(&state.point, gradient);
        let (noise_gradient, other_gradient) = gradient.split_at_mut(self.effect_count);
        let TransformState { kernel, inputs, outputs, input_adjoints, output_adjoints, .. } = state;
        output_adjoints.clear();
        output_adjoints.extend_from_slice(noise_gradient);
        output_adjoints.extend([Lanes::splat(-0.5), Lanes::ZERO]);
        input_adjoints.resize(inputs.len(), Lanes::ZERO);
        kernel.evaluate_adjoint(
            AdjointArguments { inputs, outputs, output_adjoints, input_adjoints },
            &mut create_context(),
        );
        let (weight_adjoints, noise_adjoints) = input_adjoints.split_at(self.weight_count);
        noise_gradient.copy_from_slice(noise_adjoints);
        let through_weights = self.run_weights(whitened_point, weight_adjoints);
        for (derivative, &addend) in other_gradient.iter_mut().zip(&through_weights[self.weight_count..]) {
            *derivative = *derivative + addend;
        }
        log_density
    }
}
