//! The reference interpreter: a scalar evaluator of BUGS models, against which the compiler is tested.
//!
//! It simplifies nothing, and shares with the compiler only the parser and the incomplete gamma and beta functions.

pub mod distributions;
mod expr;
mod functions;
mod linear_algebra;
mod marginal;
mod precision;
mod quadrature;
mod unroll;

use std::collections::BTreeMap;
use std::rc::Rc;

use essaim_data::Data;
use essaim_syntax::File;
pub use expr::{Expr, VariableSet, contains_variable, iterate_variables};
use expr::{evaluate_all, merge_scopes};
pub use marginal::{IntegrationError, compute_log_marginal};
pub use precision::evaluate_if_accurate;

const REAL_LINE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];
/// Slopes and curvatures below this are roundoff.
const LINEARITY_TOLERANCE: f64 = 1e-9;

/// A distribution with its arguments.
pub struct DistributionInstance {
    pub name: String,
    arguments: Vec<Vec<Expr>>,
    truncation: Option<[Expr; 2]>,
}

impl DistributionInstance {
    /// The latent variables that the arguments and the truncation bounds read.
    fn scope(&self) -> VariableSet {
        merge_scopes(self.arguments.iter().flatten().chain(self.truncation.iter().flatten()))
    }

    fn evaluate_arguments(&self, state: &[f64]) -> Vec<Vec<f64>> {
        self.arguments.iter().map(|argument| evaluate_all(argument, state)).collect()
    }

    fn evaluate_truncation(&self, state: &[f64]) -> [f64; 2] {
        self.truncation.as_ref().map_or(REAL_LINE, |bounds| bounds.each_ref().map(|bound| bound.evaluate(state)))
    }

    /// Returns the bounds of the truncated support, or `None` if it is empty or the arguments are invalid.
    pub fn find_support(&self, state: &[f64]) -> Option<[f64; 2]> {
        let [min_value, max_value] = distributions::find_support(&self.name, &self.evaluate_arguments(state))?;
        let [lower, upper] = self.evaluate_truncation(state);
        let support = [min_value.max(lower), max_value.min(upper)];
        (support[0] <= support[1] && lower <= upper).then_some(support)
    }

    /// Subtracts the log probability of the truncation interval from `ln_value`, a log density or a log mass.
    fn normalize_truncated(&self, ln_value: f64, arguments: &[Vec<f64>], state: &[f64]) -> f64 {
        if self.truncation.is_some() && ln_value > f64::NEG_INFINITY {
            ln_value - distributions::ln_mass(&self.name, self.evaluate_truncation(state), arguments)
        } else {
            ln_value
        }
    }

    fn ln_density(&self, x: &[f64], state: &[f64]) -> f64 {
        let arguments = self.evaluate_arguments(state);
        let [lower, upper] = self.evaluate_truncation(state);
        let ln_indicator = f64::from((lower..=upper).contains(&x[0])).ln();
        let untruncated = distributions::ln_density(&self.name, x, &arguments);
        self.normalize_truncated(untruncated + ln_indicator, &arguments, state)
    }

    /// ln P(`from` ≤ X ≤ `to`) under the truncated distribution.
    pub fn ln_mass(&self, [from, to]: [f64; 2], state: &[f64]) -> f64 {
        let arguments = self.evaluate_arguments(state);
        let [lower, upper] = self.evaluate_truncation(state);
        let untruncated = distributions::ln_mass(&self.name, [from.max(lower), to.min(upper)], &arguments);
        self.normalize_truncated(untruncated, &arguments, state)
    }
}

/// A free scalar. An element that a sum constraint or a symmetry determines is an [`Expr`] of the others instead.
pub struct LatentVariable {
    pub name: String,
    pub distribution: Rc<DistributionInstance>,
}

/// The log density of one stochastic relation.
pub struct Factor {
    pub ln_density: Expr,
    /// The latent variables on the left-hand side of the relation.
    pub defined_variables: VariableSet,
    pub is_observed: bool,
}

/// A constraint from censoring or rounding: `sides[0] ≤ sides[1]`, or `<` if it is strict.
#[derive(Clone)]
struct Inequality {
    sides: [Expr; 2],
    is_strict: bool,
}

impl Inequality {
    fn ln_indicator(&self) -> Expr {
        let is_strict = self.is_strict;
        Expr::apply(self.sides.to_vec(), move |x| f64::from(x[0] < x[1] || (x[0] == x[1] && !is_strict)).ln())
    }

    /// Returns `sides[1] − sides[0]` with `variable` set to `value`.
    fn evaluate_slack(&self, variable: usize, value: f64, state: &[f64]) -> f64 {
        let mut state = state.to_vec();
        state[variable] = value;
        self.sides[1].evaluate(&state) - self.sides[0].evaluate(&state)
    }

    /// Returns the intercept and the coefficient of the secant of the slack between `variable` = 0 and 1.
    fn linearize_slack(&self, variable: usize, state: &[f64]) -> (f64, f64) {
        let [at_zero, at_one] = [0.0, 1.0].map(|value| self.evaluate_slack(variable, value, state));
        (at_zero, at_one - at_zero)
    }

    /// Returns true if the slack is a linear and non-constant function of `variable`.
    fn is_linear_bound(&self, variable: usize, state: &[f64]) -> bool {
        if !contains_variable(merge_scopes(&self.sides), variable) {
            return false;
        }
        let (intercept, coefficient) = self.linearize_slack(variable, state);
        let curvature = self.evaluate_slack(variable, 0.5, state) - (intercept + 0.5 * coefficient);
        coefficient.abs() > LINEARITY_TOLERANCE && curvature.abs() < LINEARITY_TOLERANCE
    }

    /// Intersects the bounds of a continuous `variable`, in which the slack is linear, with this constraint.
    fn tighten_bounds(&self, variable: usize, [lower, upper]: [f64; 2], state: &[f64]) -> [f64; 2] {
        let (intercept, coefficient) = self.linearize_slack(variable, state);
        if coefficient == 0.0 {
            let is_violated = intercept < 0.0 || (intercept == 0.0 && self.is_strict);
            return [lower, if is_violated { lower } else { upper }];
        }
        let root = -intercept / coefficient;
        if coefficient > 0.0 { [lower.max(root), upper] } else { [lower, upper.min(root)] }
    }
}

/// An unrolled model. A *state* holds one value for each latent variable.
#[derive(Default)]
pub struct Model {
    /// In topological order.
    pub latent_variables: Vec<LatentVariable>,
    pub factors: Vec<Factor>,
    inequalities: Vec<Inequality>,
    /// The log probability of the interval of each missing value with `C` bounds.
    censored_log_masses: Vec<Expr>,
    /// The variables that relations define.
    pub variable_names: Vec<String>,
    /// The elements of those variables, by name.
    pub elements: BTreeMap<String, Expr>,
}

impl Model {
    /// Unrolls a model. Each observed `dsum` is solved for its last term that is not in `coordinate_names`.
    pub fn new(file: &File, data: &Data, coordinate_names: &[String]) -> Self {
        unroll::unroll_model(file, data, coordinate_names)
    }

    /// Returns the latent variables that have one of the `names`.
    pub fn select_variables(&self, names: &[String]) -> VariableSet {
        let selected = self.latent_variables.iter().enumerate().filter(|(_, latent)| names.contains(&latent.name));
        selected.map(|(variable, _)| 1 << variable).sum()
    }

    fn add_bounds(&mut self, x: Expr, [lower, upper]: [Expr; 2], excludes_lower: bool) {
        self.inequalities.push(Inequality { sides: [lower, x.clone()], is_strict: excludes_lower });
        self.inequalities.push(Inequality { sides: [x, upper], is_strict: false });
    }

    /// Returns the summands of the log density, without the priors of the `pruned` variables.
    pub fn collect_log_factors(&self, pruned: VariableSet) -> Vec<Expr> {
        let factors = self.factors.iter().filter(|factor| factor.defined_variables & pruned == 0);
        let indicators = self.inequalities.iter().map(Inequality::ln_indicator);
        factors.map(|factor| factor.ln_density.clone()).chain(indicators).collect()
    }

    pub fn compute_deviance(&self, state: &[f64]) -> f64 {
        let observed = self.factors.iter().filter(|factor| factor.is_observed);
        let summands = observed.map(|factor| &factor.ln_density).chain(&self.censored_log_masses);
        summands.map(|summand| -2.0 * summand.evaluate(state)).sum()
    }
}

/// Sums `log_factors` at `state`. The sum is −∞ as soon as a partial sum is −∞ or NaN.
pub fn sum_log_factors(log_factors: &[Expr], state: &[f64]) -> f64 {
    let mut sum = 0.0;
    for log_factor in log_factors {
        sum += log_factor.evaluate(state);
        if sum.is_nan() || sum == f64::NEG_INFINITY {
            return f64::NEG_INFINITY;
        }
    }
    sum
}
