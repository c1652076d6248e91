//! The differential-testing oracle: compares everything that a compiled model provides with the reference interpreter.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use essaim_compiler::{CompileOptions, CompiledModel, Dialect, OptimizationLevel, PassOutcome, PlateMode, Rewrite};
use essaim_data::Data;
use essaim_math::matrix::Matrix;
use essaim_math::{LANES, Lanes, Stream};

use crate::interpreter::{
    Expr, IntegrationError, Model, VariableSet, compute_log_marginal, contains_variable, distributions,
    evaluate_if_accurate, iterate_variables, sum_log_factors,
};
use crate::{compile_model, draw_outputs};

// Tolerances for `is_close`.
const DENSITY_TOLERANCE: f64 = 5e-6;
const GRADIENT_TOLERANCE: f64 = 1e-3;
const OUTPUT_TOLERANCE: f64 = 1e-6;
const DENSITY_CHANGE_TOLERANCE: f64 = 1e-7;
/// For two evaluations of one quantity that differ only in rounding.
const ROUNDOFF_TOLERANCE: f64 = 1e-9;
/// For the agreement of finite differences at two step sizes, without which they are not a reference.
const JACOBIAN_CONSISTENCY_TOLERANCE: f64 = 1e-6;
const DIFFERENCE_CONSISTENCY_TOLERANCE: f64 = 1e-5;

/// The limit on the z-score of the detailed-balance statistics.
const MAX_Z_SCORE: f64 = 5.5;
/// Below this log density, roundoff dominates differences of the log density.
const MIN_LOG_DENSITY: f64 = -1e4;
/// Outputs of this magnitude or more are not compared.
const MAX_OUTPUT_MAGNITUDE: f64 = 1e6;
/// The standard deviation of the perturbation of initial points.
const PERTURBATION_SCALE: f64 = 0.5;
const JACOBIAN_STEP: f64 = 1e-4;
const SMALL_GRADIENT_STEP: f64 = 1e-5;
const LARGE_GRADIENT_STEP: f64 = 1e-3;
/// Two unconstrained coordinates that both map onto the bound of a bounded variable.
const SATURATING_COORDINATES: [f64; 2] = [30.0, 40.0];
/// The distance beyond the bound of a continuous variable at which the density must be zero.
const BOUND_OFFSET: f64 = 1e-3;
/// A draw this close to a bound of its support may have been rounded onto it.
const BOUND_ROUNDING_DISTANCE: f64 = 1e-12;
/// An infinite draw is valid only if at least this much probability lies beyond the range of `f64`.
const MIN_OVERFLOW_PROBABILITY: f64 = 1e-6;
/// A full conditional is improper if its density has not decreased at this distance in an unconstrained coordinate.
const IMPROPER_TAIL_DISTANCE: f64 = 30.0;

pub type CheckResult = Result<(), String>;

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if $condition {
        } else {
            return Err(format!($($message)*));
        }
    };
}

/// Compares with a tolerance that is absolute for magnitudes below 1 and relative above.
fn is_close(left: f64, right: f64, tolerance: f64) -> bool {
    left == right
        || (left.is_nan() && right.is_nan())
        || (left - right).abs() <= tolerance * (1.0 + left.abs().min(right.abs()))
}

/// Returns true if `value` lies between the two `bounds`, in either order, to within `tolerance`.
fn is_between(value: f64, bounds: [f64; 2], tolerance: f64) -> bool {
    is_close(value, value.clamp(bounds[0].min(bounds[1]), bounds[0].max(bounds[1])), tolerance)
}

/// The numbers of comparisons made and skipped, with which a test shows that it is not vacuous.
#[derive(Debug, Default)]
pub struct CheckStats {
    pub density_count: usize,
    /// Points at which the reference density is inaccurate.
    pub skipped_density_count: usize,
    /// Compiled models whose marginal density exceeds the interpreter's budget.
    pub skipped_model_count: usize,
    /// Compiled models with aligned branches, of which only the outputs and the gradient are checked.
    pub aligned_model_count: usize,
    pub derivative_count: usize,
    /// Derivatives whose finite differences are dominated by roundoff.
    pub skipped_derivative_count: usize,
    pub generated_variable_count: usize,
    /// Density changes predicted by sites and by full conditionals.
    pub density_change_count: usize,
    /// Predicted changes that differ where the reference detects cancellation, and improper full conditionals.
    pub skipped_density_change_count: usize,
    /// The number of compiled models to which each rewrite was applied.
    pub rewrite_counts: BTreeMap<String, usize>,
}

/// Compiles a model at each optimization level, and with plates forced, and compares it with the reference interpreter.
///
/// `draw_count` is the number of draws of the pruned and marginalized variables that are tested.
pub fn check_against_reference(
    text: &str,
    data: &Data,
    draw_count: usize,
    seed: u64,
    stats: &mut CheckStats,
) -> CheckResult {
    let file = essaim_syntax::parse(text).unwrap();
    let mut monitors = Model::new(&file, data, &[]).variable_names;
    monitors.push("deviance".to_owned());
    let mut pruned_names = None;
    let mut previous_rewrites = None;
    for (level, plate_mode) in [
        (OptimizationLevel::AsWritten, PlateMode::Unrolled),
        (OptimizationLevel::PreserveLatentVariables, PlateMode::Unrolled),
        (OptimizationLevel::PreserveParameters, PlateMode::Unrolled),
        (OptimizationLevel::Full, PlateMode::Unrolled),
        (OptimizationLevel::Full, PlateMode::Forced),
    ] {
        let options = CompileOptions {
            dialect: Some(Dialect::Jags),
            monitors: monitors.clone(),
            optimization_level: level,
            plate_mode,
            seed,
            ..CompileOptions::default()
        };
        let model =
            compile_model(text, data, &options).map_err(|error| format!("{level:?}: compilation failed: {error}"))?;
        let rewrites = model.description.rewrites.clone();
        if level == OptimizationLevel::Full && previous_rewrites.as_ref() == Some(&rewrites) {
            continue;
        }
        for (pass, description) in &rewrites {
            let effect = description.rsplit(": ").next().unwrap();
            *stats.rewrite_counts.entry(format!("{pass}: {effect}")).or_default() += 1;
        }

        let dimension = model.target.space().dimension();
        let coordinate_names: Vec<String> = (0..dimension).map(|index| model.target.coordinate_name(index)).collect();
        let reference = Model::new(&file, data, &coordinate_names);
        let latent_names = reference.latent_variables.iter().map(|latent| latent.name.clone());
        let eliminated_names: Vec<String> = latent_names.filter(|name| !coordinate_names.contains(name)).collect();
        // The first level eliminates variables only by pruning. Incorrect pruning is detected too, since the reference
        // density then depends on a draw that the compiled density ignores.
        let pruned = reference.select_variables(pruned_names.get_or_insert_with(|| eliminated_names.clone()));

        let mut stream = Stream::new(seed);
        let mut model = model;
        let mut case = OracleCase {
            reference: &reference,
            point: draw_test_point(&mut model, &mut stream),
            columns: model.outputs.iter().enumerate().map(|(column, output)| (output.name(), column)).collect(),
            model,
            coordinate_names,
            eliminated: reference.select_variables(&eliminated_names),
            pruned,
            stream,
            stats,
        };
        case.run_checks(draw_count, level)
            .map_err(|error| format!("{level:?}, {plate_mode:?}: {error}\n{rewrites:?}"))?;
        previous_rewrites = Some(rewrites);
    }
    Ok(())
}

/// Draws initial points, and perturbs half of the lanes, which may make them infeasible.
fn draw_test_point(model: &mut CompiledModel, stream: &mut Stream) -> Vec<Lanes> {
    let space = model.target.space().clone();
    let mut point = vec![Lanes::ZERO; space.dimension()];
    model.target.initialize_point(&mut point, 1.0, stream);
    for (coordinate, values) in point.iter_mut().enumerate() {
        let discrete_bounds = coordinate.checked_sub(space.continuous_count).map(|index| space.discrete_bounds[index]);
        let has_sum_constraint = space.sum_constraints.iter().any(|terms| terms.contains(&coordinate));
        for value in &mut values.0[LANES / 2..] {
            match discrete_bounds {
                None => *value += PERTURBATION_SCALE * stream.normal(),
                Some(_) if has_sum_constraint => {}
                Some((lower, upper)) => {
                    *value = (*value + (PERTURBATION_SCALE * stream.normal()).round()).clamp(lower, upper);
                }
            }
        }
    }
    point
}

/// One compiled model with its reference.
struct OracleCase<'a> {
    reference: &'a Model,
    model: CompiledModel,
    /// The column of each output, by name.
    columns: BTreeMap<String, usize>,
    coordinate_names: Vec<String>,
    /// The latent variables that are not coordinates.
    eliminated: VariableSet,
    /// The eliminated variables that have no observed descendant.
    pruned: VariableSet,
    /// One test point in each lane.
    point: Vec<Lanes>,
    stream: Stream,
    stats: &'a mut CheckStats,
}

impl OracleCase<'_> {
    fn run_checks(&mut self, draw_count: usize, level: OptimizationLevel) -> CheckResult {
        self.check_outputs()?;
        self.check_gradient()?;
        // With aligned branches no variable is a function of the coordinates, so the interpreter has no density for them.
        let aligned = PassOutcome::Applied(Rewrite::AlignBranches);
        if self.model.pass_reports.iter().any(|report| report.outcome == aligned) {
            self.stats.aligned_model_count += 1;
            return Ok(());
        }
        self.check_density()?;
        if draw_count > 0 && matches!(level, OptimizationLevel::AsWritten | OptimizationLevel::Full) {
            self.check_eliminated_draws(draw_count)?;
        }
        if level == OptimizationLevel::AsWritten {
            self.check_bounds()?;
        }
        self.check_sites()?;
        self.check_conditionals()
    }

    fn draw_outputs(&mut self, point: &[Lanes]) -> Vec<Lanes> {
        draw_outputs(&mut self.model, point, &mut self.stream)
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.model.target.log_density(point)
    }

    /// Returns the interpreter's state for each lane of `outputs`.
    fn extract_states(&self, outputs: &[Lanes]) -> [Vec<f64>; LANES] {
        let latent_variables = self.reference.latent_variables.iter();
        let values: Vec<Lanes> = latent_variables.map(|latent| outputs[self.columns[&latent.name]]).collect();
        std::array::from_fn(|lane| values.iter().map(|lanes| lanes[lane]).collect())
    }

    fn format_state(&self, state: &[f64]) -> String {
        let assignments = self.reference.latent_variables.iter().zip(state);
        assignments.map(|(latent, value)| format!("{} = {value}; ", latent.name)).collect()
    }

    fn shift_point(&self, coordinate: usize, step: f64) -> Vec<Lanes> {
        let mut point = self.point.clone();
        point[coordinate] = point[coordinate].map(|value| value + step);
        point
    }

    /// Returns the lanes whose log density exceeds [`MIN_LOG_DENSITY`].
    fn find_testable_lanes(&mut self) -> Vec<usize> {
        let log_densities = self.model.target.log_density(&self.point);
        log_densities.mask_where(|log_density| log_density > MIN_LOG_DENSITY).lanes().collect()
    }

    /// Checks that every output, including the deviance, follows from the values of the latent variables.
    fn check_outputs(&mut self) -> CheckResult {
        let outputs = self.draw_outputs(&self.point.clone());
        let states = self.extract_states(&outputs);
        for lane in self.find_testable_lanes() {
            let state = &states[lane];
            if !state.iter().all(|value| value.is_finite()) {
                continue;
            }
            for (name, &column) in &self.columns {
                let expected = evaluate_if_accurate(|| match self.reference.elements.get(name) {
                    Some(element) => element.evaluate(state),
                    None if name == "deviance" => self.reference.compute_deviance(state),
                    // A datum that no relation defines.
                    None => f64::NAN,
                });
                let Some(expected) = expected.filter(|value| value.abs() < MAX_OUTPUT_MAGNITUDE) else { continue };
                let actual = outputs[column][lane];
                ensure!(
                    is_close(actual, expected, OUTPUT_TOLERANCE),
                    "{name} is {actual}, expected {expected}, at {}",
                    self.format_state(state)
                );
            }
        }
        Ok(())
    }

    /// Estimates, by central differences, the log Jacobian of the map from continuous coordinates to latent variables.
    fn estimate_log_jacobian(&mut self, step: f64) -> Lanes {
        let dimension = self.model.target.space().continuous_count;
        let columns: Vec<usize> = self.coordinate_names[..dimension].iter().map(|name| self.columns[name]).collect();
        let shifted_outputs: Vec<[Vec<Lanes>; 2]> = (0..dimension)
            .map(|coordinate| [step, -step].map(|step| self.draw_outputs(&self.shift_point(coordinate, step))))
            .collect();
        Lanes::from_fn(|lane| {
            let differences = Matrix::from_fn(dimension, dimension, |row, coordinate| {
                let [forward, backward] = &shifted_outputs[coordinate];
                forward[columns[row]][lane] - backward[columns[row]][lane]
            });
            (differences / (2.0 * step)).determinant().abs().ln()
        })
    }

    /// The latent variables that were integrated out piecewise.
    fn find_piecewise_variables(&self) -> VariableSet {
        let outcomes = [Rewrite::MarginalizeThreshold, Rewrite::MarginalizeClamped].map(PassOutcome::Applied);
        let reports = self.model.pass_reports.iter().filter(|report| outcomes.contains(&report.outcome));
        let variables: Vec<&str> = reports.flat_map(|report| &report.variables).map(String::as_str).collect();
        let mut names: Vec<String> = self.reference.latent_variables.iter().map(|latent| latent.name.clone()).collect();
        names.retain(|name| variables.contains(&essaim_target::split_element_name(name).0));
        self.reference.select_variables(&names)
    }

    /// Checks that the log density, with all constants, is the reference's marginal over the eliminated variables.
    fn check_density(&mut self) -> CheckResult {
        let (marginalized, piecewise) = (self.eliminated & !self.pruned, self.find_piecewise_variables());
        let point = self.point.clone();
        let log_densities = self.log_density(&point);
        let outputs = self.draw_outputs(&point);
        let log_jacobians = self.estimate_log_jacobian(JACOBIAN_STEP);
        let refined_log_jacobians = self.estimate_log_jacobian(JACOBIAN_STEP / PI);
        let discrete_names = &self.coordinate_names[self.model.target.space().continuous_count..];
        for (lane, mut state) in self.extract_states(&outputs).into_iter().enumerate() {
            // At an infeasible point the draws are undefined, but the integrator needs a finite expansion point.
            for variable in iterate_variables(marginalized) {
                if !state[variable].is_finite() {
                    state[variable] = 0.5;
                }
            }
            let actual = if log_densities[lane].is_nan() { f64::NEG_INFINITY } else { log_densities[lane] };
            // Finite differences fail where the map is not differentiable, and where a value rounds onto its bound.
            let is_smooth = (log_jacobians[lane] - refined_log_jacobians[lane]).abs() < JACOBIAN_CONSISTENCY_TOLERANCE;
            // The interpreter solves a sum constraint for one term. If that is a coordinate, the point may violate it.
            let violates_sum_constraint = discrete_names.iter().any(|name| {
                let solved = self.reference.elements[name].evaluate(&state);
                !is_close(solved, outputs[self.columns[name]][lane], ROUNDOFF_TOLERANCE)
            });
            let log_marginal = evaluate_if_accurate(|| {
                compute_log_marginal(self.reference, self.pruned, marginalized, piecewise, &state)
            });
            let expected = match log_marginal {
                _ if violates_sum_constraint => f64::NEG_INFINITY,
                Some(Ok(value)) if is_smooth && value.max(actual) > MIN_LOG_DENSITY => value + log_jacobians[lane],
                Some(Ok(f64::NEG_INFINITY)) if actual == f64::NEG_INFINITY => actual,
                Some(Err(IntegrationError::NotConjugate)) if actual > MIN_LOG_DENSITY => {
                    return Err(format!("the marginal density has no closed form at {}", self.format_state(&state)));
                }
                Some(Err(IntegrationError::BudgetExceeded)) => {
                    self.stats.skipped_model_count += 1;
                    break;
                }
                _ => {
                    self.stats.skipped_density_count += 1;
                    continue;
                }
            };
            ensure!(
                is_close(actual, expected, DENSITY_TOLERANCE),
                "the log density is {actual}, expected {expected}, at {}",
                self.format_state(&state)
            );
            self.stats.density_count += 1;
        }
        Ok(())
    }

    /// Checks that each derivative lies between the forward and backward differences, as a subgradient does too.
    fn check_gradient(&mut self) -> CheckResult {
        let point = self.point.clone();
        let log_densities = self.log_density(&point);
        let mut gradient = vec![Lanes::ZERO; self.model.target.space().continuous_count];
        let log_densities_with_gradient = self.model.target.log_density_and_gradient(&point, &mut gradient);
        let lanes = self.find_testable_lanes();
        for (coordinate, derivatives) in gradient.iter().enumerate() {
            let differences = [SMALL_GRADIENT_STEP, LARGE_GRADIENT_STEP].map(|step_size| {
                [step_size, -step_size].map(|step| {
                    let changes = self.log_density(&self.shift_point(coordinate, step)) - log_densities;
                    changes.map(|change| change / step)
                })
            });
            for &lane in &lanes {
                let [fine, coarse] = differences.map(|pair| pair.map(|difference| difference[lane]));
                if !fine.iter().chain(&coarse).all(|difference| difference.is_finite()) {
                    continue;
                }
                // The large step shows whether roundoff dominates the small one.
                let is_noisy = !fine.iter().all(|&value| is_between(value, coarse, DIFFERENCE_CONSISTENCY_TOLERANCE));
                let derivative = derivatives[lane];
                ensure!(
                    derivative.is_finite() && (is_noisy || is_between(derivative, fine, GRADIENT_TOLERANCE)),
                    "the derivative in {} is {derivative}, but finite differences give {fine:?} and {coarse:?}",
                    self.coordinate_names[coordinate]
                );
                let (alone, with_gradient) = (log_densities[lane], log_densities_with_gradient[lane]);
                ensure!(
                    is_close(alone, with_gradient, ROUNDOFF_TOLERANCE),
                    "the log density is {alone} without the gradient and {with_gradient} with it"
                );
                if is_noisy {
                    self.stats.skipped_derivative_count += 1;
                } else {
                    self.stats.derivative_count += 1;
                }
            }
        }
        Ok(())
    }

    /// Checks that the reference density is zero beyond each finite bound of a coordinate's range.
    fn check_bounds(&mut self) -> CheckResult {
        let space = self.model.target.space().clone();
        let reference = self.reference;
        let log_factors = reference.collect_log_factors(self.pruned);
        for (coordinate, name) in self.coordinate_names.clone().iter().enumerate() {
            let Some(variable) = reference.latent_variables.iter().position(|latent| latent.name == *name) else {
                continue;
            };
            let (extremes, offset) = match coordinate.checked_sub(space.continuous_count) {
                None => ([SATURATING_COORDINATES.map(|value| -value), SATURATING_COORDINATES], BOUND_OFFSET),
                Some(index) => {
                    let (lower, upper) = space.discrete_bounds[index];
                    ([[lower; 2], [upper; 2]], 1.0)
                }
            };
            for extreme in extremes.into_iter().filter(|extreme| extreme[0].is_finite()) {
                let mut point: Vec<Lanes> = self.point.iter().map(|values| Lanes::splat(values[0])).collect();
                point[coordinate] = Lanes::from_fn(|lane| extreme[lane.min(1)]);
                let outputs = self.draw_outputs(&point);
                let [inner_state, mut state, ..] = self.extract_states(&outputs);
                let bound = state[variable];
                let is_saturated = (inner_state[variable] - bound).abs() < ROUNDOFF_TOLERANCE;
                if !is_saturated || reference.latent_variables[variable].distribution.name == "dpick" {
                    continue;
                }
                let [below, above] = [-offset, offset].map(|offset| {
                    state[variable] = bound + offset;
                    sum_log_factors(&log_factors, &state)
                });
                ensure!(
                    below.min(above) == f64::NEG_INFINITY,
                    "the support of {name} extends beyond its bound {bound}"
                );
            }
        }
        Ok(())
    }

    /// Checks the draws of each eliminated variable at one test point.
    fn check_eliminated_draws(&mut self, draw_count: usize) -> CheckResult {
        let Some(&lane) = self.find_testable_lanes().first() else { return Ok(()) };
        let point: Vec<Lanes> = self.point.iter().map(|values| Lanes::splat(values[lane])).collect();
        let mut states = Vec::new();
        for _ in 0..draw_count.div_ceil(LANES) {
            let outputs = self.draw_outputs(&point);
            states.extend(self.extract_states(&outputs));
        }
        let reference = self.reference;
        for variable in iterate_variables(self.eliminated) {
            let is_pruned = contains_variable(self.pruned, variable);
            // A forward draw of `dsample` picks successively, as in JAGS, which does not follow its density.
            if is_pruned && reference.latent_variables[variable].distribution.name == "dsample" {
                continue;
            }
            let mut log_factors = if is_pruned {
                let prior =
                    reference.factors.iter().find(|factor| contains_variable(factor.defined_variables, variable));
                vec![prior.unwrap().ln_density.clone()]
            } else {
                reference.collect_log_factors(self.pruned)
            };
            log_factors.retain(|factor| contains_variable(factor.scope, variable));
            self.check_detailed_balance(variable, &log_factors, &states)?;
            self.stats.generated_variable_count += 1;
        }
        Ok(())
    }

    /// Checks that the draws of `variable` in `states` follow the density that is the sum of `log_factors`.
    ///
    /// If a symmetric step from a draw is accepted with Barker's probability α, then α times any sign that flips with
    /// the step has mean 0 and variance E[α] / 2.
    fn check_detailed_balance(&mut self, variable: usize, log_factors: &[Expr], states: &[Vec<f64>]) -> CheckResult {
        let latent = &self.reference.latent_variables[variable];
        let mut position_statistic = 0.0f64;
        let mut density_statistic = 0.0f64;
        let mut variance = 0.0f64;
        for [state, second, third] in states.array_windows() {
            let mut step = second[variable] - third[variable];
            if step == 0.0 && distributions::is_discrete(&latent.distribution.name) {
                step = self.stream.normal().signum();
            }
            let log_density = evaluate_if_accurate(|| sum_log_factors(log_factors, state));
            ensure!(
                log_density != Some(f64::NEG_INFINITY) || self.is_rounded_forward_draw(variable, state),
                "the draw of {} has zero density at {}",
                latent.name,
                self.format_state(state)
            );
            let mut proposal = state.clone();
            proposal[variable] += step;
            let log_ratio = sum_log_factors(log_factors, &proposal)
                - log_density.unwrap_or_else(|| sum_log_factors(log_factors, state));
            if log_ratio < f64::INFINITY && step != 0.0 {
                let acceptance = distributions::ilogit(log_ratio);
                position_statistic += acceptance * step.signum();
                density_statistic += acceptance * log_ratio.signum() * f64::from(log_ratio.abs() > ROUNDOFF_TOLERANCE);
                variance += acceptance / 2.0;
            }
        }
        let z_score = position_statistic.abs().max(density_statistic.abs()) / (variance + 1.0).sqrt();
        ensure!(z_score < MAX_Z_SCORE, "the draws of {} violate detailed balance, with z = {z_score:.1}", latent.name);
        Ok(())
    }

    /// Returns true if `variable` is pruned, and rounding explains why its draw has zero density: the draw lies on a
    /// bound of its support, it exceeds the range of `f64`, or the draws of its parents made its arguments invalid.
    fn is_rounded_forward_draw(&self, variable: usize, state: &[f64]) -> bool {
        let distribution = &self.reference.latent_variables[variable].distribution;
        if !contains_variable(self.pruned, variable) {
            return false;
        }
        let Some([lower, upper]) = distribution.find_support(state) else { return true };
        let value = state[variable];
        if value.is_infinite() {
            let overflow_range = if value > 0.0 { [f64::MAX, value] } else { [value, f64::MIN] };
            return distribution.ln_mass(overflow_range, state) > MIN_OVERFLOW_PROBABILITY.ln();
        }
        value.is_nan() || (value - lower).abs().min((upper - value).abs()) <= BOUND_ROUNDING_DISTANCE
    }

    /// Checks that changing all sites of a color class at once changes the log density by the sum of their changes.
    fn check_sites(&mut self) -> CheckResult {
        let coordinates: Vec<usize> = (0..self.point.len()).collect();
        for mut sites in self.model.target.partition_sites(&coordinates) {
            let mut proposal = self.point.clone();
            for &coordinate in sites.coordinates() {
                proposal[coordinate].0.rotate_left(1);
            }
            let mut sum_sites = |point: &[Lanes]| {
                let mut log_densities = vec![Lanes::ZERO; sites.coordinates().len()];
                sites.log_densities(point, &mut log_densities);
                Lanes::from_fn(|lane| log_densities.iter().map(|lanes| lanes[lane]).sum())
            };
            let changes = sum_sites(&proposal) - sum_sites(&self.point);
            for lane in self.find_testable_lanes() {
                self.check_density_change(&proposal, lane, changes[lane], "sites")?;
            }
        }
        Ok(())
    }

    /// Checks that each full conditional is proportional to the density.
    fn check_conditionals(&mut self) -> CheckResult {
        let coordinates: Vec<usize> = (0..self.point.len()).collect();
        for mut block in self.model.target.find_conditionals(&coordinates) {
            let mut proposal = self.point.clone();
            block.draw(&mut proposal, &mut self.stream);
            let changes = block.log_density(&proposal) - block.log_density(&self.point);
            for lane in self.find_testable_lanes() {
                if changes[lane].is_nan() && self.has_improper_conditional(block.coordinates(), &proposal, lane) {
                    self.stats.skipped_density_change_count += 1;
                    continue;
                }
                self.check_density_change(&proposal, lane, changes[lane], "full conditionals")?;
            }
        }
        Ok(())
    }

    /// Returns true if `proposal` leaves one of `coordinates` unchanged, and the density does not decay along it.
    fn has_improper_conditional(&mut self, coordinates: &[usize], proposal: &[Lanes], lane: usize) -> bool {
        let point = self.point.clone();
        let log_density = self.log_density(&point)[lane];
        let continuous_count = self.model.target.space().continuous_count;
        coordinates.iter().any(|&coordinate| {
            coordinate < continuous_count
                && proposal[coordinate][lane] == point[coordinate][lane]
                && self.log_density(&self.shift_point(coordinate, IMPROPER_TAIL_DISTANCE))[lane] >= log_density
        })
    }

    /// Returns true if the reference interpreter records a loss of precision in the density at `point`.
    fn is_ill_conditioned(&mut self, point: &[Lanes], lane: usize) -> bool {
        let outputs = self.draw_outputs(point);
        let state = &self.extract_states(&outputs)[lane];
        let log_factors = self.reference.collect_log_factors(self.pruned);
        evaluate_if_accurate(|| sum_log_factors(&log_factors, state)).is_none()
    }

    /// Checks that the log density in `lane` changes by `change` from the test point to `proposal`.
    fn check_density_change(&mut self, proposal: &[Lanes], lane: usize, change: f64, source: &str) -> CheckResult {
        let point = self.point.clone();
        let actual = self.log_density(&point)[lane] + change;
        let expected = self.log_density(proposal)[lane];
        let is_negligible = actual.max(expected).max(MIN_LOG_DENSITY) == MIN_LOG_DENSITY;
        if is_close(actual, expected, DENSITY_CHANGE_TOLERANCE) || is_negligible {
            self.stats.density_change_count += 1;
            return Ok(());
        }
        // Two programs for one density round differently, which cancellation amplifies. It excuses no infinity or NaN.
        let is_cancellation = (actual - expected).is_finite()
            && (self.is_ill_conditioned(&point, lane) || self.is_ill_conditioned(proposal, lane));
        ensure!(is_cancellation, "the {source} give a log density of {actual}, expected {expected}");
        self.stats.skipped_density_change_count += 1;
        Ok(())
    }
}
