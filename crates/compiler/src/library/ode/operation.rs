//! The solution of a system as a block operation, differentiated by forward sensitivities.

use std::sync::{Arc, Mutex, PoisonError};

use essaim_ir::{BlockKernel, BlockOperation, BlockUsage, KernelContext, Template};
use essaim_math::Lanes;
use rustc_hash::FxHashMap;

use super::integrator::Integrator;
use super::system::System;

/// The steps that the cost model assumes, beside one for each output time.
const TYPICAL_STEP_COUNT: f64 = 40.0;
/// The cost of a step's error control, and of its stages for each element of the extended state.
const STEP_OVERHEAD: f64 = 150.0;
const ELEMENT_COST: f64 = 25.0;

/// The layout of a block. The inputs are the initial states, the parameters, the origin, the times and the breakpoints.
///
/// The outputs are layers, each with a value for each time and state: the solution, its derivative with respect to
/// each input up to the origin, and its derivative with respect to its own time.
#[derive(Clone, Copy)]
pub struct Dimensions {
    pub state_count: usize,
    pub parameter_count: usize,
    pub time_count: usize,
}

impl Dimensions {
    fn origin_input(self) -> usize {
        self.state_count + self.parameter_count
    }

    fn time_layer(self) -> usize {
        self.origin_input() + 2
    }

    fn layer_size(self) -> usize {
        self.time_count * self.state_count
    }

    pub fn locate_output(self, layer: usize, time: usize, state: usize) -> u32 {
        (layer * self.layer_size() + time * self.state_count + state) as u32
    }

    /// The inputs whose sensitivities `usage` reads.
    fn find_sensitivity_inputs(self, usage: &BlockUsage) -> Vec<usize> {
        let layers = usage.outputs.iter().map(|&output| output as usize / self.layer_size());
        let mut inputs: Vec<usize> =
            layers.filter(|layer| (1..self.time_layer()).contains(layer)).map(|layer| layer - 1).collect();
        inputs.dedup();
        inputs
    }
}

pub struct OdeOperation {
    /// The derivatives, as functions of the states, the time and the parameters.
    template: Template,
    dimensions: Dimensions,
    tolerance: f64,
    /// The systems compiled so far, by the inputs of their sensitivities.
    systems: Mutex<FxHashMap<Vec<usize>, System>>,
}

impl OdeOperation {
    pub fn new(template: Template, dimensions: Dimensions, tolerance: f64) -> Self {
        Self { template, dimensions, tolerance, systems: Mutex::default() }
    }

    fn compile_system(&self, sensitivity_inputs: &[usize]) -> System {
        let Dimensions { state_count, parameter_count, .. } = self.dimensions;
        let to_parameter = |input: &usize| input.checked_sub(state_count).filter(|&index| index < parameter_count);
        let mut systems = self.systems.lock().unwrap_or_else(PoisonError::into_inner);
        let system = systems.entry(sensitivity_inputs.to_vec()).or_insert_with(|| {
            let parameters: Vec<Option<usize>> = sensitivity_inputs.iter().map(to_parameter).collect();
            System::new(&self.template, state_count, parameter_count, &parameters)
        });
        system.clone()
    }
}

impl BlockOperation for OdeOperation {
    fn output_count(&self) -> usize {
        self.dimensions.layer_size()
    }

    fn partial_derivatives(&self, output: u32) -> Option<Vec<(u32, u32)>> {
        let dimensions = self.dimensions;
        let (time, state) = (output as usize / dimensions.state_count, output as usize % dimensions.state_count);
        let layers = (0..=dimensions.origin_input()).map(|input| (input, input + 1));
        let layers = layers.chain([(dimensions.origin_input() + 1 + time, dimensions.time_layer())]);
        let partials = layers.map(|(input, layer)| (input as u32, dimensions.locate_output(layer, time, state)));
        (time < dimensions.time_count).then(|| partials.collect())
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        let system = self.compile_system(&self.dimensions.find_sensitivity_inputs(usage));
        let step_cost = STEP_OVERHEAD + 6.0 * system.cost() + ELEMENT_COST * system.extended_count as f64;
        (TYPICAL_STEP_COUNT + self.dimensions.time_count as f64) * step_cost
    }

    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel> {
        let dimensions = self.dimensions;
        let sensitivity_inputs = dimensions.find_sensitivity_inputs(usage);
        Box::new(OdeKernel {
            integrator: Integrator::new(self.compile_system(&sensitivity_inputs), self.tolerance),
            reads_time_layer: usage.outputs.last() >= Some(&dimensions.locate_output(dimensions.time_layer(), 0, 0)),
            dimensions,
            sensitivity_inputs,
        })
    }
}

struct OdeKernel {
    dimensions: Dimensions,
    sensitivity_inputs: Vec<usize>,
    reads_time_layer: bool,
    integrator: Integrator,
}

impl OdeKernel {
    fn initialize_state(&mut self, inputs: &[Lanes]) {
        let (state_count, origin_input) = (self.dimensions.state_count, self.dimensions.origin_input());
        let integrator = &mut self.integrator;
        integrator.system.set_parameters(&inputs[state_count..origin_input]);
        integrator.state.fill(Lanes::ZERO);
        integrator.state[..state_count].copy_from_slice(&inputs[..state_count]);
        for (index, &input) in self.sensitivity_inputs.iter().enumerate() {
            let start = (index + 1) * state_count;
            if input < state_count {
                integrator.state[start + input] = Lanes::splat(1.0);
            } else if input == origin_input {
                let derivatives = integrator.update_derivatives(inputs[origin_input])[..state_count].to_vec();
                integrator.state[start..]
                    .iter_mut()
                    .zip(derivatives)
                    .for_each(|(value, derivative)| *value = -derivative);
            }
        }
    }
}

impl BlockKernel for OdeKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], _: &mut KernelContext) {
        let dimensions = self.dimensions;
        let (state_count, origin_input) = (dimensions.state_count, dimensions.origin_input());
        let (times, breakpoints) = inputs[origin_input + 1..].split_at(dimensions.time_count);
        self.initialize_state(inputs);
        self.integrator.start_solution(inputs[origin_input], times, breakpoints);
        for (time_index, &time) in times.iter().enumerate() {
            let failed_lanes = self.integrator.advance_to(time);
            let mut write_layer = |layer: usize, values: &[Lanes]| {
                let destinations = outputs.iter_mut().skip(dimensions.locate_output(layer, time_index, 0) as usize);
                for (destination, &value) in destinations.zip(&values[..state_count]) {
                    *destination = failed_lanes.select(Lanes::splat(f64::NAN), value);
                }
            };
            let layers = [0].into_iter().chain(self.sensitivity_inputs.iter().map(|input| input + 1));
            layers
                .zip(self.integrator.state.chunks(state_count))
                .for_each(|(layer, values)| write_layer(layer, values));
            if self.reads_time_layer {
                write_layer(dimensions.time_layer(), self.integrator.update_derivatives(time));
            }
        }
    }
}
