//! Random valid models, with data simulated from them.

mod grammar;
mod writer;

use std::ops::Range;

use essaim_compiler::{CompileOptions, CompiledModel};
use essaim_data::{Array, Data};
use essaim_math::{LANES, Lanes, Stream};
use writer::{MissingPattern, ModelTemplate};

use crate::interpreter::{Model, evaluate_if_accurate, sum_log_factors};
use crate::{compile_model, draw_outputs};

/// The source text of every production that a random model may contain.
pub const PRODUCTION_SOURCES: [&str; 2] = [include_str!("grammar.rs"), include_str!("writer.rs")];

/// The magnitudes allowed for a nonzero simulated value.
const SIMULATED_MAGNITUDES: Range<f64> = 1e-4..30.0;
const MAX_ABS_LOG_DENSITY: f64 = 1e3;
const MAX_MISSING_COUNT: usize = 3;

pub struct GeneratedModel {
    pub text: String,
    pub data: Data,
    /// The simulated values of all stochastic variables, including those that are missing from `data`.
    pub true_values: Data,
}

/// Generates the model of `seed`. If `is_jags_compatible`, it uses only what JAGS supports.
pub fn generate_model(seed: u64, is_jags_compatible: bool) -> GeneratedModel {
    let mut stream = Stream::new(seed);
    loop {
        let template = ModelTemplate::new(stream.split(), is_jags_compatible);
        let Some(true_values) = simulate_values(&template, &mut stream) else { continue };
        let mut data = template.data;
        for (name, pattern) in &template.observed {
            data.insert(name, mask_missing_values(&true_values, name, pattern, &mut stream));
        }
        return GeneratedModel { text: template.text, data, true_values };
    }
}

/// Draws a state from the compiled prior, and accepts it if the interpreter finds it feasible and well scaled.
fn simulate_values(template: &ModelTemplate, stream: &mut Stream) -> Option<Data> {
    let monitors = template.stochastic_names.clone();
    let options = CompileOptions { monitors, prior_only: true, ..CompileOptions::default() };
    // Compilation fails if the generated constants and bounds are inconsistent.
    let mut prior = compile_model(&template.text, &template.data, &options).ok()?;
    let mut point = vec![Lanes::ZERO; prior.target.space().dimension()];
    prior.target.initialize_point(&mut point, 1.0, stream);
    let outputs = draw_outputs(&mut prior, &point, stream);

    let reference = Model::new(&essaim_syntax::parse(&template.text).unwrap(), &template.data, &[]);
    let is_acceptable = |&lane: &usize| {
        let find_value = |name: &str| outputs[prior.outputs.iter().position(|output| output.name() == name).unwrap()];
        let compute_log_density = || {
            let state: Vec<f64> =
                reference.latent_variables.iter().map(|latent| find_value(&latent.name)[lane]).collect();
            sum_log_factors(&reference.collect_log_factors(0), &state)
        };
        outputs.iter().all(|values| values[lane] == 0.0 || SIMULATED_MAGNITUDES.contains(&values[lane].abs()))
            && evaluate_if_accurate(compute_log_density).is_some_and(|value| value.abs() < MAX_ABS_LOG_DENSITY)
    };
    let lane = (0..LANES).find(is_acceptable)?;
    Some(collect_arrays(&prior, &outputs, lane))
}

/// Collects one lane of `outputs` into arrays, with NaN for undefined elements.
fn collect_arrays(model: &CompiledModel, outputs: &[Lanes], lane: usize) -> Data {
    let mut arrays = Data::default();
    for variable in &model.description.variables {
        let extents = variable.extents.clone();
        let mut values = vec![f64::NAN; extents.iter().product()];
        for (output, lanes) in model.outputs.iter().zip(outputs).filter(|(output, _)| output.variable == variable.name)
        {
            let indices = output.indices.iter().zip(&extents).rev();
            let offset = indices.fold(0, |offset, (index, extent)| offset * extent + index - 1);
            values[offset] = lanes[lane];
        }
        if values.iter().any(|value| !value.is_nan()) {
            arrays.insert(&variable.name, Array { extents, values });
        }
    }
    arrays
}

/// Returns the variable `name` of `true_values`, with NaN where `pattern` makes it missing.
fn mask_missing_values(true_values: &Data, name: &str, pattern: &MissingPattern, stream: &mut Stream) -> Array {
    let get_array = |name: &str| true_values.get(name).unwrap().unwrap().clone();
    let mut array = get_array(name);
    let length = array.values.len();
    match pattern {
        MissingPattern::Complete => {}
        MissingPattern::Random => {
            for _ in 0..MAX_MISSING_COUNT.min(length / 2) {
                array.values[stream.below(length)] = f64::NAN;
            }
        }
        MissingPattern::Censored(indicator_name) => {
            for (value, indicator) in array.values.iter_mut().zip(get_array(indicator_name).values) {
                if indicator != 0.0 {
                    *value = f64::NAN;
                }
            }
        }
    }
    array
}
