//! Marginalization that uses only values of the joint density.
//!
//! Discrete variables are enumerated. For continuous ones, a normal, gamma or Dirichlet kernel is interpolated through
//! a few points and verified at another, so a density of any other form is detected. Those that the compiler
//! integrated piecewise get a quadrature.

use std::cell::Cell;
use std::f64::consts::{LN_2, PI};
use std::rc::Rc;

use essaim_special::ln_add_exp;

use super::expr::{Expr, VariableSet, contains_variable, iterate_variables, merge_scopes};
use super::linear_algebra::{dot, inverse, ln_determinant, quadratic_form};
use super::quadrature::integrate_numerically;
use super::{Inequality, Model, REAL_LINE, distributions, sum_log_factors};

/// The limit on evaluations of factors for one marginal density.
const MAX_EVALUATION_COUNT: usize = 200_000;
/// An infinite series ends at a term beyond this index whose log is [`NEGLIGIBLE_LOG_RATIO`] below that of the sum.
const MIN_SERIES_LENGTH: i32 = 20;
const NEGLIGIBLE_LOG_RATIO: f64 = 30.0;
/// A series whose terms are all zero up to this index is taken to be zero.
const MAX_LEADING_ZERO_COUNT: i32 = 500;
/// The relative error allowed between an interpolated kernel and the log density at the verification point.
const KERNEL_TOLERANCE: f64 = 1e-6;

#[derive(Debug, PartialEq)]
pub enum IntegrationError {
    BudgetExceeded,
    /// The integral has no closed form, or is infinite.
    NotConjugate,
}

type LogIntegral = Result<f64, IntegrationError>;

/// Returns the log density with the `marginalized` variables integrated out and the priors of the `pruned` dropped.
///
/// `state` must hold feasible values of the marginalized variables.
pub fn compute_log_marginal(
    model: &Model,
    pruned: VariableSet,
    marginalized: VariableSet,
    piecewise: VariableSet,
    state: &[f64],
) -> LogIntegral {
    let mut inequalities = model.inequalities.clone();
    let mut log_masses = Vec::new();
    let mut censored: VariableSet = 0;
    // An inequality between a child and its parent censors the child, so variables without children come first.
    let has_child = |&variable: &usize| {
        let mut retained = model.factors.iter().filter(|factor| factor.defined_variables & pruned == 0);
        retained.any(|factor| contains_variable(factor.ln_density.scope & !factor.defined_variables, variable))
    };
    let mut candidates: Vec<usize> = iterate_variables(marginalized).collect();
    candidates.sort_by_cached_key(has_child);
    for variable in candidates {
        let (bounds, others): (Vec<_>, Vec<_>) =
            inequalities.iter().cloned().partition(|inequality| inequality.is_linear_bound(variable, state));
        if is_censored(model, variable, &bounds, state) {
            log_masses.push(build_log_mass(model, variable, bounds));
            inequalities = others;
            censored |= 1 << variable;
        }
    }
    let factors = model.factors.iter().filter(|factor| factor.defined_variables & (pruned | censored) == 0);
    let mut log_factors: Vec<Expr> = factors.map(|factor| factor.ln_density.clone()).collect();
    log_factors.extend(inequalities.iter().map(Inequality::ln_indicator));
    log_factors.extend(log_masses);
    Integrator { model, piecewise, evaluation_count: Cell::new(0) }.integrate(
        log_factors,
        marginalized & !censored,
        state,
    )
}

/// Returns true if `variable` is continuous and `bounds` restrict its support.
///
/// The compiler can only have replaced such a variable by the probability of its bounds. A count is enumerated instead.
fn is_censored(model: &Model, variable: usize, bounds: &[Inequality], state: &[f64]) -> bool {
    let distribution = &model.latent_variables[variable].distribution;
    let arguments = distribution.evaluate_arguments(state);
    let support = distributions::find_support(&distribution.name, &arguments).unwrap_or(REAL_LINE);
    // If the support depends on other variables, a bound that is inactive in this state may be active in another.
    let has_variable_support = matches!(distribution.name.as_str(), "dunif" | "dpar") && distribution.scope() != 0;
    let may_be_active = |bound: &Inequality| {
        has_variable_support
            || merge_scopes(&bound.sides) != 1 << variable
            || bound.tighten_bounds(variable, support, state) != support
    };
    bounds.iter().any(may_be_active) && !distributions::is_discrete(&distribution.name)
}

/// Builds the log probability that `variable` satisfies all of its `bounds`.
fn build_log_mass(model: &Model, variable: usize, bounds: Vec<Inequality>) -> Expr {
    let distribution = model.latent_variables[variable].distribution.clone();
    let scope = distribution.scope() | merge_scopes(bounds.iter().flat_map(|bound| &bound.sides));
    Expr::new(scope, move |state| {
        let interval = bounds.iter().fold(REAL_LINE, |interval, bound| bound.tighten_bounds(variable, interval, state));
        distribution.ln_mass(interval, state)
    })
}

struct Integrator<'a> {
    model: &'a Model,
    /// The variables in which the density has jumps or kinks.
    piecewise: VariableSet,
    evaluation_count: Cell<usize>,
}

impl Integrator<'_> {
    fn evaluate_sum(&self, log_factors: &[Expr], state: &[f64]) -> LogIntegral {
        self.evaluation_count.update(|count| count + log_factors.len());
        if self.evaluation_count.get() > MAX_EVALUATION_COUNT {
            return Err(IntegrationError::BudgetExceeded);
        }
        Ok(sum_log_factors(log_factors, state))
    }

    /// Integrates over `variables`, one connected component at a time.
    fn integrate(&self, log_factors: Vec<Expr>, variables: VariableSet, state: &[f64]) -> LogIntegral {
        let (mut remaining, constants): (Vec<_>, Vec<_>) =
            log_factors.into_iter().partition(|factor| factor.scope & variables != 0);
        let mut sum = self.evaluate_sum(&constants, state)?;
        let mut deferred_error = None;
        while sum > f64::NEG_INFINITY && !remaining.is_empty() {
            let component = find_first_component(&remaining, variables);
            let factors: Vec<Expr> = remaining.extract_if(.., |factor| factor.scope & component != 0).collect();
            let is_discrete = |&variable: &usize| {
                distributions::is_discrete(&self.model.latent_variables[variable].distribution.name)
            };
            let log_integral = match iterate_variables(component).find(is_discrete) {
                Some(variable) => self.enumerate_values(&factors, variable, component & !(1 << variable), state),
                None => self.integrate_continuous(&factors, component, state),
            };
            match log_integral {
                Ok(log_integral) => sum += log_integral,
                // The error is irrelevant if a later component has zero mass.
                Err(error) => deferred_error = Some(error),
            }
        }
        deferred_error.filter(|_| sum > f64::NEG_INFINITY).map_or(Ok(sum), Err)
    }

    /// Sums, over the values of the discrete `variable`, the integral over `others`.
    fn enumerate_values(&self, factors: &[Expr], variable: usize, others: VariableSet, state: &[f64]) -> LogIntegral {
        let Some([lower, upper]) = self.model.latent_variables[variable].distribution.find_support(state) else {
            return Ok(f64::NEG_INFINITY);
        };
        let mut sum = f64::NEG_INFINITY;
        let mut state = state.to_vec();
        for value in lower.ceil() as i32..=upper.floor() as i32 {
            state[variable] = value.into();
            let term = self.integrate(factors.to_vec(), others, &state)?;
            let has_converged = upper.is_infinite() && value > MIN_SERIES_LENGTH && term < sum - NEGLIGIBLE_LOG_RATIO;
            if has_converged || (value > MAX_LEADING_ZERO_COUNT && sum == f64::NEG_INFINITY) {
                break;
            }
            sum = ln_add_exp(sum, term);
        }
        Ok(sum)
    }

    /// Integrates over the first bounded variable or simplex, with the integral over the others as the integrand.
    fn integrate_continuous(&self, factors: &[Expr], variables: VariableSet, state: &[f64]) -> LogIntegral {
        let get_distribution = |variable: usize| &self.model.latent_variables[variable].distribution;
        let supports: Option<Vec<[f64; 2]>> =
            iterate_variables(variables).map(|variable| get_distribution(variable).find_support(state)).collect();
        let Some(supports) = supports else { return Ok(f64::NEG_INFINITY) };
        let is_piecewise = |&(variable, _): &(usize, &[f64; 2])| contains_variable(self.piecewise, variable);
        if let Some((variable, &support)) = iterate_variables(variables).zip(&supports).find(is_piecewise) {
            let log_integrand = |value: f64| {
                let mut state = state.to_vec();
                state[variable] = value;
                self.integrate(factors.to_vec(), variables & !(1 << variable), &state)
            };
            return integrate_numerically(&log_integrand, support, state[variable]);
        }
        let first_bounded = iterate_variables(variables).zip(supports).find(|(_, [lower, _])| lower.is_finite());
        let Some((first, [_, upper])) = first_bounded else {
            return self.integrate_gaussian(factors, &iterate_variables(variables).collect::<Vec<_>>(), state);
        };
        let block: Vec<usize> = iterate_variables(variables)
            .filter(|&variable| Rc::ptr_eq(get_distribution(variable), get_distribution(first)))
            .collect();
        let others = block.iter().fold(variables, |set, variable| set & !(1 << variable));
        let log_integrand = |values: &[f64]| {
            let mut state = state.to_vec();
            for (&variable, &value) in block.iter().zip(values) {
                state[variable] = value;
            }
            self.integrate(factors.to_vec(), others, &state)
        };
        if upper.is_finite() {
            integrate_dirichlet_kernel(block.len() + 1, &log_integrand)
        } else {
            integrate_gamma_kernel(&|x| log_integrand(&[x]))
        }
    }

    /// Applies Laplace's formula, which is exact if the log density is quadratic in `variables`.
    fn integrate_gaussian(&self, factors: &[Expr], variables: &[usize], state: &[f64]) -> LogIntegral {
        let log_density = self.evaluate_sum(factors, state)?;
        if log_density == f64::NEG_INFINITY {
            return Ok(log_density);
        }
        let evaluate_change = |steps: &[(usize, f64)]| {
            let mut state = state.to_vec();
            for &(index, step) in steps {
                state[variables[index]] += step;
            }
            Ok(self.evaluate_sum(factors, &state)? - log_density)
        };
        let dimension = variables.len();
        let mut gradient = Vec::new();
        let mut precision = vec![0.0; dimension * dimension];
        let mut forward_changes = Vec::new();
        for row in 0..dimension {
            let forward = evaluate_change(&[(row, 1.0)])?;
            let backward = evaluate_change(&[(row, -1.0)])?;
            gradient.push(0.5 * (forward - backward));
            precision[row * dimension + row] = -forward - backward;
            for (column, column_forward) in forward_changes.iter().enumerate() {
                let entry = forward + column_forward - evaluate_change(&[(row, 1.0), (column, 1.0)])?;
                precision[row * dimension + column] = entry;
                precision[column * dimension + row] = entry;
            }
            forward_changes.push(forward);
        }
        let log_volume = dimension as f64 * (2.0 * PI).ln() - ln_determinant(&precision);
        let log_integral = log_density + 0.5 * (quadratic_form(&inverse(&precision), &gradient) + log_volume);

        // The verification point is an arbitrary offset, from the golden-ratio sequence.
        let offset: Vec<f64> = (0..dimension).map(|index| 3.0 * (index as f64 * 0.618 + 0.1).fract() - 1.7).collect();
        let predicted_change = dot(&gradient, &offset) - 0.5 * quadratic_form(&precision, &offset);
        let actual_change = evaluate_change(&offset.into_iter().enumerate().collect::<Vec<_>>())?;
        verify_kernel(log_integral, log_density + predicted_change, log_density + actual_change)
    }
}

/// Returns the members of `variables` that `factors` connect to those of `factors[0]`.
fn find_first_component(factors: &[Expr], variables: VariableSet) -> VariableSet {
    let mut component = factors[0].scope & variables;
    loop {
        let extended = merge_scopes(factors.iter().filter(|factor| factor.scope & component != 0)) & variables;
        if extended == component {
            return component;
        }
        component = extended;
    }
}

/// Integrates exp(c + exponent · ln x − rate · x), interpolated at x = 1/2, 1 and 2.
fn integrate_gamma_kernel(log_integrand: &dyn Fn(f64) -> LogIntegral) -> LogIntegral {
    const VERIFICATION_POINT: f64 = 0.23;
    let at_one = log_integrand(1.0)?;
    if at_one == f64::NEG_INFINITY {
        return Ok(at_one);
    }
    let doubling_change = log_integrand(2.0)? - at_one;
    let halving_change = log_integrand(0.5)? - at_one;
    let rate = -2.0 * (doubling_change + halving_change);
    let exponent = (doubling_change + rate) / LN_2;
    let log_integral = at_one + rate + ln_gamma(exponent + 1.0) - (exponent + 1.0) * rate.ln();
    let predicted = at_one + exponent * VERIFICATION_POINT.ln() + rate * (1.0 - VERIFICATION_POINT);
    verify_kernel(log_integral, predicted, log_integrand(VERIFICATION_POINT)?)
}

/// Integrates exp(c + Σ exponentₖ ln xₖ) over a simplex, interpolated at its center and with each weight doubled.
fn integrate_dirichlet_kernel(length: usize, log_integrand: &dyn Fn(&[f64]) -> LogIntegral) -> LogIntegral {
    let size = length as f64;
    let at_center = log_integrand(&vec![size.recip(); length])?;
    if at_center == f64::NEG_INFINITY {
        return Ok(at_center);
    }
    let mut changes = Vec::new();
    for doubled in 0..length {
        let point: Vec<f64> = (0..length).map(|index| (1.0 + f64::from(index == doubled)) / (size + 1.0)).collect();
        changes.push(log_integrand(&point)? - at_center);
    }
    let log_rescaling = (size / (size + 1.0)).ln();
    let exponent_sum = changes.iter().sum::<f64>() / (LN_2 + size * log_rescaling);

    let mut verification_point: Vec<f64> = (1..length).map(|k| 0.27 * k as f64 / (size - 1.0).powi(2)).collect();
    verification_point.push(1.0 - verification_point.iter().sum::<f64>());
    let mut log_integral = at_center - ln_gamma(exponent_sum + size);
    let mut predicted = at_center;
    for (change, x) in changes.iter().zip(&verification_point) {
        let exponent = (change - exponent_sum * log_rescaling) / LN_2;
        log_integral += exponent * size.ln() + ln_gamma(exponent + 1.0);
        predicted += exponent * (x * size).ln();
    }
    verify_kernel(log_integral, predicted, log_integrand(&verification_point)?)
}

/// NaN unless `shape` is positive, since the integral diverges otherwise.
fn ln_gamma(shape: f64) -> f64 {
    if shape > 0.0 { libm::lgamma(shape) } else { f64::NAN }
}

/// Returns `log_integral` if it is finite and the kernel `predicted` the `actual` log density.
fn verify_kernel(log_integral: f64, predicted: f64, actual: f64) -> LogIntegral {
    let is_match = (predicted - actual).abs() < KERNEL_TOLERANCE * (1.0 + predicted.abs());
    if is_match && log_integral.is_finite() { Ok(log_integral) } else { Err(IntegrationError::NotConjugate) }
}
