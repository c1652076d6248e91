//! Gaussian effects that are too many for the reference interpreter, checked against the model as written.

use std::f64::consts::TAU;

use essaim_compiler::{CompileOptions, CompiledModel, OptimizationLevel, PassOutcome, Rewrite};
use essaim_data::{Array, Data};
use essaim_math::matrix::{Matrix, Vector};
use essaim_math::{LANES, Lanes, Stream, columns};

use crate::{compile_model, draw_outputs, parse_data};

const HYPERPRIORS: &str = "a ~ dnorm(0, 1e-4); s ~ dlnorm(-0.7, 4); r ~ dlnorm(-0.7, 4)";
const CROSSED_PRIORS: &str = "for (j in 1:J) { u[j] ~ dnorm(0, s^-2) }; for (k in 1:K) { v[k] ~ dnorm(0, r^-2) }";

/// Each of `row_count` rows has one of `group_counts[0]` levels `g`, and one of `group_counts[1]` levels `h`.
fn simulate_data(row_count: usize, group_counts: [usize; 2]) -> Data {
    let mut stream = Stream::new(1);
    let mut data = parse_data(&format!("N = {row_count}; J = {}; K = {}", group_counts[0], group_counts[1]));
    let effects = group_counts.map(|count| Vec::from_iter((0..count).map(|_| 0.5 * stream.normal())));
    let draw_level =
        |row: usize, count: usize, stream: &mut Stream| if row < count { row } else { stream.below(count) };
    let levels =
        group_counts.map(|count| Vec::from_iter((0..row_count).map(|row| draw_level(row, count, &mut stream))));
    let means = Vec::from_iter((0..row_count).map(|row| 1.0 + effects[0][levels[0][row]] + effects[1][levels[1][row]]));
    for (name, levels) in ["g", "h"].into_iter().zip(levels) {
        data.insert(name, Array::vector(levels.into_iter().map(|level| level as f64 + 1.0).collect()));
    }
    data.insert("x", Array::vector((0..row_count).map(|_| stream.normal()).collect()));
    data.insert("y", Array::vector(means.iter().map(|mean| mean + stream.normal()).collect()));
    let to_count = |mean: &f64| (mean.exp() + (0.5 * mean).exp() * stream.normal()).round().max(0.0);
    data.insert("count", Array::vector(means.iter().map(to_count).collect()));
    data
}

/// A compiled model, with a point whose hyperparameters are those of the simulation.
struct TestModel {
    model: CompiledModel,
    names: Vec<String>,
    point: Vec<Lanes>,
}

impl TestModel {
    fn new(relations: &str, data: &Data, optimization_level: OptimizationLevel) -> Self {
        let text = format!("model {{ {HYPERPRIORS}; {relations} }}");
        let is_defined = |name: &&str| text.contains(&format!(" {name} ~")) || text.contains(&format!(" {name}["));
        let monitors = ["a", "b", "u", "v"].into_iter().filter(is_defined).map(str::to_owned).collect();
        let options = CompileOptions { optimization_level, monitors, ..CompileOptions::default() };
        let mut model = compile_model(&text, data, &options).unwrap();
        let space = model.target.space().clone();
        let names: Vec<String> = (0..space.dimension()).map(|index| model.target.coordinate_name(index)).collect();
        let (mut point, mut stream) = (vec![Lanes::ZERO; names.len()], Stream::new(2));
        model.target.initialize_point(&mut point, 1.0, &mut stream);
        for (value, name) in point.iter_mut().zip(&names).take(space.continuous_count) {
            *value = match name.as_str() {
                "s" | "r" => Lanes::splat(0.5f64.ln()),
                _ => Lanes::from_fn(|_| stream.normal()),
            };
        }
        Self { model, names, point }
    }

    #[track_caller]
    fn optimize(relations: &str, data: &Data, rewrite: Rewrite) -> Self {
        let optimized = Self::new(relations, data, OptimizationLevel::Full);
        let reports = &optimized.model.pass_reports;
        assert!(reports.iter().any(|report| report.outcome == PassOutcome::Applied(rewrite)), "{reports:?}");
        optimized
    }

    fn evaluate(&mut self, point: &[Lanes]) -> (Lanes, Vec<Lanes>) {
        let mut gradient = vec![Lanes::ZERO; self.model.target.space().continuous_count];
        (self.model.target.log_density_and_gradient(point, &mut gradient), gradient)
    }

    /// The coordinates of `other` at `point`. Those that this model changes or lacks are unconstrained outputs.
    fn convert_point(&mut self, point: &[Lanes], other: &Self, stream: &mut Stream) -> Vec<Lanes> {
        let outputs = draw_outputs(&mut self.model, point, stream);
        let (output_names, whitened): (Vec<String>, _) =
            (self.model.outputs.iter().map(|output| output.name()).collect(), &self.model.target.space().standardised);
        let convert = |name: &String| match self.names.iter().position(|own_name| own_name == name) {
            Some(index) if !whitened.contains(&index) => point[index],
            _ => outputs[output_names.iter().position(|output_name| output_name == name).unwrap()],
        };
        other.names.iter().map(convert).collect()
    }

    /// Compares the derivative in a random direction, and in each hyperparameter, with central differences.
    #[track_caller]
    fn assert_gradient_matches_differences(&mut self) {
        let (point, mut stream, step) = (self.point.clone(), Stream::new(3), 1e-5);
        let gradient = self.evaluate(&point).1;
        for name in [None, Some("s"), Some("r")] {
            let is_moved = |own_name: &String| name.is_none_or(|name| name == own_name);
            let direction =
                self.names.iter().map(|name| Lanes::splat(if is_moved(name) { stream.normal() } else { 0.0 }));
            let direction: Vec<Lanes> = direction.take(gradient.len()).collect();
            let [forward, backward] = [step, -step].map(|step| {
                let mut moved = point.clone();
                columns::add_scaled(&mut moved, Lanes::splat(step), &direction);
                self.evaluate(&moved).0
            });
            let (actual, expected) = (columns::dot(&gradient, &direction)[0], (forward - backward)[0] / (2.0 * step));
            assert!((actual - expected).abs() < 1e-4 * (1.0 + expected.abs()), "{name:?}: {actual} against {expected}");
        }
    }
}

/// Asserts that the whitened coordinates are within `max_error` of standard normal in mean square gradient, and if they
/// are few, that the density equals that of the model as written times the Jacobian.
#[track_caller]
fn assert_whitened(relations: &str, data: &Data, max_error: f64) {
    let mut whitened = TestModel::optimize(relations, data, Rewrite::Whiten);
    whitened.assert_gradient_matches_differences();
    let (range, point) = (whitened.model.target.space().standardised.clone(), whitened.point.clone());
    let (log_density, mut gradient) = whitened.evaluate(&point);
    columns::add_scaled(&mut gradient, Lanes::splat(1.0), &point);
    let error = columns::dot(&gradient[range.clone()], &gradient[range.clone()]).sum() / (LANES * range.len()) as f64;
    assert!(error < max_error, "{relations}: {error}");
    if range.len() > 300 {
        return;
    }
    let (mut written, mut stream) = (TestModel::new(relations, data, OptimizationLevel::AsWritten), Stream::new(0));
    let original = whitened.convert_point(&point, &written, &mut stream);
    let rows =
        Vec::from_iter((0..original.len()).filter(|&row| whitened.names[range.clone()].contains(&written.names[row])));
    let mut jacobian = Matrix::zeros(rows.len(), rows.len());
    for (column, coordinate) in range.enumerate() {
        let mut moved = point.clone();
        moved[coordinate] = moved[coordinate] + 1.0;
        let moved = whitened.convert_point(&moved, &written, &mut stream);
        jacobian.set_column(
            column,
            &Vector::from_iterator(rows.len(), rows.iter().map(|&row| (moved[row] - original[row])[0])),
        );
    }
    let log_jacobian: f64 = jacobian.lu().u().diagonal().iter().map(|pivot| pivot.abs().ln()).sum();
    let expected = written.evaluate(&original).0[0] + log_jacobian;
    assert!((log_density[0] - expected).abs() < 1e-6, "{relations}: {} against {expected}", log_density[0]);
}

#[test]
fn whitens_autoregression_and_nested_effects() {
    let relations = "for (j in 2:J) { u[j] ~ dnorm(a + u[j - 1] * r / 2, s^-2) }; u[1] ~ dnorm(0, 1)
        for (i in 1:N) { count[i] ~ dpois(exp(u[g[i]])) }";
    assert_whitened(relations, &simulate_data(800, [100, 1]), 0.1);
    let relations = "for (j in 1:J) { u[j] ~ dnorm(v[h[j + K]], s^-2) }; for (k in 1:K) { v[k] ~ dnorm(a, r^-2) }
        for (i in 1:N) { count[i] ~ dpois(exp(u[g[i]])) }";
    assert_whitened(relations, &simulate_data(800, [100, 10]), 0.1);
}

#[test]
fn whitens_at_any_scale_of_covariates() {
    for (scale, offset) in [(1e-3, 0.0), (50.0, 100.0), (1e6, 0.0), (10.0, 2000.0)] {
        let relations = format!(
            "{CROSSED_PRIORS}; b ~ dnorm(0, 1e-4)
            for (i in 1:N) {{ count[i] ~ dbin(1 - exp(-exp(a + b * (x[i] * {scale} + {offset}) + u[g[i]] + v[h[i]])), 99) }}"
        );
        assert_whitened(&relations, &simulate_data(300, [20, 10]), 0.1);
    }
}

#[test]
fn whitens_beside_discrete_coordinates() {
    let relations = format!(
        "{CROSSED_PRIORS}; n ~ dpois(5); y[1] ~ dnorm(n, 0.1)
        for (i in 1:N) {{ count[i] ~ dpois(exp(a + u[g[i]] + v[h[i]] + n * x[i] / 100)) }}"
    );
    assert_whitened(&relations, &simulate_data(500, [60, 10]), 0.3);
}

#[test]
fn whitens_effects_that_sum_to_zero() {
    let data = simulate_data(800, [80, 60]);
    for (priors, effects) in [
        ("u ~ drw1(s^-2 / 2, 1:J); v ~ drw1(r^-2, 1:K)", "u[g[i]] + v[h[i]]"),
        (CROSSED_PRIORS, "u[g[i]] - mean(u) + v[h[i]] - mean(v)"),
    ] {
        for intercept in ["a", "1 + a * x[i]"] {
            let rows = format!("for (i in 1:N) {{ count[i] ~ dpois(exp({intercept} + {effects})) }}");
            assert_whitened(&format!("{priors}; {rows}"), &data, 0.3);
        }
    }
}

#[test]
fn whitens_crossed_effects_with_frozen_and_incomplete_factors() {
    let counts = "count[i] ~ dpois(exp(a + u[g[i]] + v[h[i]]))";
    let measurements = "y[i] ~ dnorm(a + u[g[i]] + v[h[i]], 1)";
    for (row, row_count, group_counts) in
        [(counts, 1300, [150, 140]), (counts, 4000, [150, 130]), (measurements, 6000, [500, 400])]
    {
        assert_whitened(
            &format!("{CROSSED_PRIORS}; for (i in 1:N) {{ {row} }}"),
            &simulate_data(row_count, group_counts),
            0.15,
        );
    }
}

/// Compares the marginal density and the draws with the Gaussian conditional of the model as written.
#[track_caller]
fn assert_marginalized(relations: &str, data: &Data) {
    let mut marginal = TestModel::optimize(relations, data, Rewrite::MarginalizeGaussian);
    marginal.assert_gradient_matches_differences();
    let (mut written, mut stream) = (TestModel::new(relations, data, OptimizationLevel::AsWritten), Stream::new(0));
    let effects =
        Vec::from_iter((0..written.names.len()).filter(|&index| !marginal.names.contains(&written.names[index])));
    let select_effects =
        |values: &[Lanes]| Vector::from_iterator(effects.len(), effects.iter().map(|&index| values[index][0]));
    let point = marginal.point.clone();
    let draw = marginal.convert_point(&point, &written, &mut stream);
    let (log_density, gradient) = written.evaluate(&draw);
    let mut precision = Matrix::zeros(effects.len(), effects.len());
    for (column, &effect) in effects.iter().enumerate() {
        let mut moved = draw.clone();
        moved[effect] = moved[effect] + 1.0;
        precision.set_column(column, &(select_effects(&gradient) - select_effects(&written.evaluate(&moved).1)));
    }
    let factor = precision.cholesky().unwrap();
    let compute_squared_distance =
        |gradient: &[Lanes]| select_effects(gradient).dot(&factor.solve(&select_effects(gradient)));
    let expected = log_density[0]
        + 0.5 * (compute_squared_distance(&gradient) + effects.len() as f64 * TAU.ln() - factor.ln_determinant());
    let actual = marginal.evaluate(&point).0[0];
    assert!((actual - expected).abs() < 1e-4, "{relations}: {actual} against {expected}");

    let draw_count = 40;
    let mut draw_distance = |_| {
        let draw = marginal.convert_point(&point, &written, &mut stream);
        compute_squared_distance(&written.evaluate(&draw).1)
    };
    let degrees_of_freedom = (draw_count * effects.len()) as f64;
    let z_score =
        ((0..draw_count).map(&mut draw_distance).sum::<f64>() - degrees_of_freedom) / (2.0 * degrees_of_freedom).sqrt();
    assert!(z_score.abs() < 4.0, "{relations}: {z_score}");
}

#[test]
fn marginalizes_large_gaussian_blocks() {
    let data = simulate_data(600, [150, 6]);
    let nested = "for (j in 1:J) { u[j] ~ dnorm(v[h[j + K]], s^-2) }; for (k in 1:K) { v[k] ~ dnorm(a, r^-2) }";
    let autoregression = "u[1] ~ dnorm(a, 1); for (j in 2:J) { u[j] ~ dnorm(a + r * (u[j - 1] - a), s^-2) }";
    let slopes = "for (j in 1:J) { u[j] ~ dnorm(a, s^-2); v[j] ~ dnorm(u[j] / 2, r^-2) }";
    for (priors, mean) in [
        (nested, "u[g[i]] + b * x[i]"),
        (nested, "u[g[i]] + b + r"),
        (CROSSED_PRIORS, "a + u[g[i]] + v[h[i]] + b * x[i] * r"),
        (autoregression, "u[g[i]] + b * x[i]"),
        (slopes, "u[g[i]] + (b + v[g[i]]) * x[i]"),
    ] {
        assert_marginalized(
            &format!("{priors}; b ~ dnorm(0, 1); for (i in 1:N) {{ y[i] ~ dnorm({mean}, 1 / (s + r)) }}"),
            &data,
        );
    }
}

#[test]
fn marginalization_preserves_precision_of_data_with_large_mean() {
    let rows = "b ~ dflat(); for (i in 1:N) { y[i] ~ dnorm(b - 1e8 + a * x[i] + u[g[i]] + v[h[i]], 1 / (s + r)) }";
    assert_marginalized(&format!("{CROSSED_PRIORS}; {rows}"), &simulate_data(600, [150, 6]));
}
