//! The independent components of a posterior, each with a program for its own factors.

use essaim_ir::ExprGraph;
use essaim_math::Lanes;
use essaim_target::Component;
use essaim_vm::{Interpreter, Program};

use super::{TargetSpec, replace_poles_with_nan};

#[derive(Clone)]
struct CompiledComponent {
    coordinates: Vec<usize>,
    interpreter: Interpreter,
}

impl Component for CompiledComponent {
    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn log_density_and_gradient(&mut self, values: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        replace_poles_with_nan(self.interpreter.evaluate_scalar(values, gradient))
    }

    fn cost(&self) -> f64 {
        self.interpreter.cost()
    }

    fn clone_box(&self) -> Box<dyn Component> {
        Box::new(self.clone())
    }
}

/// Compiles the components that are continuous and have at most `max_dimension` coordinates, if there are several.
pub fn compile_components(exprs: &ExprGraph, spec: &TargetSpec, max_dimension: usize) -> Vec<Box<dyn Component>> {
    let factors = spec.collect_factors(exprs);
    let components = exprs.find_components(&factors, &spec.inputs);
    if components.len() < 2 {
        return Vec::new();
    }
    let mut compiled: Vec<Box<dyn Component>> = Vec::new();
    for component in components {
        let coordinates = component.leaves;
        if coordinates.len() <= max_dimension && coordinates.iter().all(|&index| index < spec.space.continuous_count) {
            let log_density = exprs.collect_like_terms(component.roots.iter().map(|&index| factors[index]));
            let program = Program::with_gradient(log_density, &spec.collect_inputs(&coordinates), coordinates.len());
            compiled.push(Box::new(CompiledComponent { coordinates, interpreter: program.into() }));
        }
    }
    compiled
}
