//! Evaluates models at fixed points, for the tests of features that the reference interpreter lacks.

use essaim_compiler::{CompileOptions, CompiledModel, OptimizationLevel};
use essaim_math::{Lanes, Stream};

use crate::{compile_model, draw_outputs, parse_data};

/// Compiles `text`, which is a whole file or the relations of a model block.
pub fn try_compile(
    text: &str,
    data: &str,
    monitor: &[&str],
    level: OptimizationLevel,
) -> Result<CompiledModel, String> {
    let text = if text.contains("model {") { text.to_owned() } else { format!("model {{ {text} }}") };
    let monitors = monitor.iter().map(|&name| name.to_owned()).collect();
    compile_model(
        &text,
        &parse_data(data),
        &CompileOptions { monitors, optimization_level: level, ..CompileOptions::default() },
    )
}

#[track_caller]
pub fn compile_as_written(text: &str, data: &str, monitor: &[&str]) -> CompiledModel {
    try_compile(text, data, monitor, OptimizationLevel::AsWritten).unwrap_or_else(|errors| panic!("{text}\n{errors}"))
}

#[track_caller]
pub fn assert_rejected(text: &str, data: &str, expected_texts: &[&str]) {
    let errors =
        try_compile(text, data, &[], OptimizationLevel::Full).err().unwrap_or_else(|| panic!("{text} compiles"));
    assert!(expected_texts.iter().all(|expected| errors.contains(expected)), "{text}\n{errors}");
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, context: &str) {
    let is_close = |(actual, expected): (&f64, &f64)| (actual - expected).abs() <= tolerance * expected.abs() + 1e-14;
    assert!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_close),
        "{context}: {actual:?}, expected {expected:?}"
    );
}

/// A point whose coordinates differ from each other and between lanes, and are near 0.
pub fn build_point(model: &CompiledModel) -> Vec<Lanes> {
    let coordinates = 0..model.target.space().dimension();
    coordinates.map(|index| Lanes::from_fn(|lane| 0.3 * ((1 + 3 * index + 7 * lane) as f64).sin())).collect()
}

/// The values of `x` in the first lane of [`build_point`].
#[track_caller]
pub fn evaluate_x(text: &str, data: &str) -> Vec<f64> {
    let mut model = compile_as_written(text, data, &["x"]);
    let point = build_point(&model);
    draw_outputs(&mut model, &point, &mut Stream::new(1)).iter().map(|lanes| lanes[0]).collect()
}

/// The log density in each lane of [`build_point`], followed by the gradient.
pub fn evaluate_density(model: &mut CompiledModel) -> Vec<f64> {
    let point = build_point(model);
    let mut gradient = point.clone();
    let log_density = model.target.log_density_and_gradient(&point, &mut gradient);
    [log_density].iter().chain(&gradient).flat_map(|lanes| lanes.0).collect()
}

/// Asserts that two models have the same coordinates, log density and gradient.
#[track_caller]
pub fn assert_same_posterior(text: &str, reference: &str, data: &str, tolerance: f64) {
    let [actual, expected] = [text, reference].map(|text| evaluate_density(&mut compile_as_written(text, data, &[])));
    assert!(expected.len() > essaim_math::LANES, "{reference} has no coordinate");
    assert_close(&actual, &expected, tolerance, text);
}

/// Asserts that the gradient matches central differences.
#[track_caller]
pub fn assert_gradient(text: &str, data: &str) {
    const STEP: f64 = 1e-5;
    let mut model = compile_as_written(text, data, &[]);
    let (point, values) = (build_point(&model), evaluate_density(&mut model));
    assert!(!point.is_empty(), "{text} has no coordinate");
    for (coordinate, gradient) in values.chunks(essaim_math::LANES).skip(1).enumerate() {
        let [above, below] = [STEP, -STEP].map(|step| {
            let mut shifted = point.clone();
            shifted[coordinate] = shifted[coordinate] + step;
            model.target.log_density(&shifted)
        });
        let differences = (above - below) / (2.0 * STEP);
        let is_close =
            |(gradient, difference): (&f64, f64)| (gradient - difference).abs() < 1e-4 * (1.0 + difference.abs());
        assert!(
            gradient.iter().zip(differences.0).all(is_close),
            "{text}, coordinate {coordinate}: {gradient:?}, expected {differences:?}"
        );
    }
}

/// Formats a relation in which each continuous argument is scaled by a separate latent variable near 1.
pub fn format_with_latent_arguments(left: &str, distribution: &str) -> String {
    let mut pieces = distribution.split('@');
    let mut relation = format!("{left} ~ {}", pieces.next().unwrap());
    for (index, piece) in pieces.enumerate() {
        relation = format!("s{index} ~ dunif(0.9, 1.1); {relation} s{index} * {piece}");
    }
    relation
}
