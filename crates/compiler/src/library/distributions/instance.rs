//! A distribution with its arguments: validity, truncation, tail probabilities, quantiles and random draws.

use std::f64::consts::LN_2;

use essaim_ir::{Expr, ExprGraph, ExternalFunction, Op, Unary};
use essaim_special::{Tail, invert_tail};
use smallvec::SmallVec;

use super::definition::{Arguments, Distribution, Family, Parameter, ValueKind};
use super::domain::log_integer_indicator;
use super::find_distribution;
use super::variates::draw_standard_uniform;
use crate::shape::{EQUALITY_TOLERANCE, Extents, Value, describe_shape};

/// The absolute tolerance on the sum of a vector with a sum constraint.
pub const SUM_TOLERANCE: f64 = 1e-6;
/// The widest support whose masses are summed when a distribution has no formula for its CDF.
const MAX_SUMMED_SUPPORT_WIDTH: f64 = 100_000.0;
/// The widest integer support that is sampled as a categorical distribution even if the CDF has a formula.
const MAX_CATEGORICAL_SUPPORT_WIDTH: f64 = 200.0;

/// If the log tail probabilities at two bounds are closer than this, as under a huge scale, their difference cancels.
const MIN_LN_TAIL_RATIO: f64 = 1e-7;

/// A distribution with arguments of the correct shapes, optionally truncated.
#[derive(Clone)]
pub struct DistributionInstance<'t> {
    pub distribution: &'static Distribution,
    pub arguments: SmallVec<Value<'t>, 2>,
    /// Inclusive bounds, which are infinite if there is no truncation.
    pub truncation: [Expr<'t>; 2],
}

/// The log probabilities of one tail at the two truncation bounds. The retained mass is their difference.
#[derive(Clone, Copy)]
struct TailRange<'t> {
    tail: Tail,
    ln_max: Expr<'t>,
    ln_min: Expr<'t>,
}

/// Makes `ln_mass` NaN where it is so low that subtracting it from a log density leaves rounding error, which could be
/// a spurious mode. An elementary `ln_mass` needs no guard, since the simplifier cancels it exactly.
fn guard_ln_mass(ln_mass: Expr) -> Expr {
    /// The rounding error here is about 10⁻⁵.
    const MIN_LN_MASS: f64 = -1e11;
    let (_, summands) = ln_mass.graph.split_summands([ln_mass]);
    let is_opaque = |summand: &Expr| matches!(summand.op(), Some(Op::Call(_) | Op::Select | Op::Unary(Unary::LnPhi)));
    if !summands.iter().any(is_opaque) {
        return ln_mass;
    }
    ln_mass.constant(MIN_LN_MASS).continuous_less(ln_mass).select(ln_mass, ln_mass.constant(f64::NAN))
}

impl<'t> DistributionInstance<'t> {
    /// Checks the number and shapes of `arguments`. Returns the instance and the extents of its values.
    pub fn new(
        graph: &'t ExprGraph,
        distribution: &'static Distribution,
        arguments: SmallVec<Value<'t>, 2>,
    ) -> Result<(Self, Extents), String> {
        let name = distribution.name();
        let (expected_count, actual_count) = (distribution.parameters.len(), arguments.len());
        if actual_count != expected_count {
            let parameter_list = distribution.format_parameter_list();
            let plural = if expected_count == 1 { "" } else { "s" };
            return Err(format!(
                "{name} takes {expected_count} argument{plural} ({parameter_list}), not {actual_count}"
            ));
        }
        for (parameter, argument) in distribution.parameters.iter().zip(&arguments) {
            // JAGS flattens an array of category weights.
            if !parameter.domain.accepts_shape(argument) && distribution.family != Family::Categorical {
                let (expected, actual) = (parameter.domain.description(), describe_shape(&argument.extents));
                return Err(format!("the {} of {name} must be {expected}, not {actual}", parameter.name));
            }
        }
        let truncation = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| graph.constant(bound));
        let instance = Self { distribution, arguments, truncation };
        match distribution.implementation.infer_extents(instance.arguments()) {
            Ok(extents) => Ok((instance, extents)),
            Err(message) => Err(format!("{name} cannot be used: {message}")),
        }
    }

    /// Instantiates a scalar distribution with scalar arguments, which are not checked.
    pub fn from_scalars(graph: &'t ExprGraph, distribution: &'static Distribution, arguments: &[Expr<'t>]) -> Self {
        let truncation = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| graph.constant(bound));
        Self { distribution, arguments: arguments.iter().copied().map(Value::scalar).collect(), truncation }
    }

    fn graph(&self) -> &'t ExprGraph {
        self.truncation[0].graph
    }

    pub fn arguments(&self) -> Arguments<'_, 't> {
        Arguments { graph: self.graph(), values: &self.arguments }
    }

    pub fn kind(&self) -> ValueKind {
        self.distribution.kind
    }

    fn iter_argument_items(&self) -> impl Iterator<Item = Expr<'t>> {
        self.arguments.iter().flat_map(|argument| argument.items.iter().copied())
    }

    /// The elements of the arguments, and the truncation bounds.
    pub fn parents(&self) -> impl Iterator<Item = Expr<'t>> {
        self.iter_argument_items().chain(self.truncation)
    }

    pub fn is_truncated(&self) -> bool {
        !(self.truncation[0].equals_constant(f64::NEG_INFINITY) && self.truncation[1].equals_constant(f64::INFINITY))
    }

    /// Intersects the truncation interval with `[lower, upper]`.
    pub fn truncate(&self, [lower, upper]: [Expr<'t>; 2]) -> Self {
        let [lower, upper] = if self.kind().is_integer() { [lower.ceil(), upper.floor()] } else { [lower, upper] };
        Self { truncation: [self.truncation[0].max(lower), self.truncation[1].min(upper)], ..self.clone() }
    }

    /// Truncates a two-point distribution, which only changes its probability.
    pub fn truncate_two_point(mut self, [lower, upper]: [Expr<'t>; 2]) -> Self {
        let [probability, first, second] = [0, 1, 2].map(|index| self.arguments[index].items[0]);
        let mask_mass =
            |point: Expr<'t>, mass: Expr<'t>| lower.less_or_equal(point) * point.less_or_equal(upper) * mass;
        let first_mass = mask_mass(first, probability);
        let second_mass = mask_mass(second, 1.0 - probability);
        let log_validity = self.log_validity_indicator();
        self.arguments[0].items[0] = log_validity.guard(first_mass / (first_mass + second_mass), f64::NAN);
        self
    }

    /// The lower and upper bound of each element, after truncation.
    pub fn bounds(&self) -> [Expr<'t>; 2] {
        let [lower, upper] = self.distribution.implementation.support(self.arguments());
        if self.is_truncated() {
            [lower.max(self.truncation[0]), upper.min(self.truncation[1])]
        } else {
            [lower, upper]
        }
    }

    /// The log indicator that the arguments are valid.
    pub fn log_validity_indicator(&self) -> Expr<'t> {
        let constraint = self.distribution.implementation.parameter_constraint(self.arguments());
        let bindings = self.distribution.parameters.iter().zip(&self.arguments);
        let domain_indicators = bindings.map(|(parameter, value)| parameter.domain.log_membership_indicator(value));
        self.graph().sum(domain_indicators.chain(constraint.map(|constraint| constraint.log_indicator)))
    }

    /// The log indicator that `x` is in the support of one element.
    pub fn log_support_indicator(&self, x: Expr<'t>) -> Expr<'t> {
        let integer_indicator = if self.kind().is_integer() { log_integer_indicator(x) } else { x.constant(0.0) };
        let [lower, upper] = self.bounds();
        x.graph.sum([(x - lower).log_indicator(), (upper - x).log_indicator(), integer_indicator])
    }

    /// The log indicator that `x` satisfies the distribution's sum constraint, if it has one.
    pub fn log_sum_indicator(&self, x: &[Expr<'t>]) -> Option<Expr<'t>> {
        let sum = self.graph().sum(x.iter().copied());
        let residual = sum - self.distribution.implementation.required_sum(self.arguments())?;
        Some((SUM_TOLERANCE - residual.abs()).log_indicator())
    }

    /// The log density of values that are known to be within the bounds.
    pub fn ln_density_in_support(&self, x: &[Expr<'t>]) -> Expr<'t> {
        let log_validity = self.log_validity_indicator();
        if log_validity.equals_constant(f64::NEG_INFINITY) {
            return log_validity;
        }
        let ln_density = self.distribution.implementation.ln_joint_density(self.arguments(), x) + log_validity;
        if self.is_truncated() { ln_density - guard_ln_mass(self.ln_mass()) } else { ln_density }
    }

    /// The log density of arbitrary values. A sum constraint is not checked.
    pub fn ln_density(&self, x: &[Expr<'t>]) -> Expr<'t> {
        let zero_offsets = self.distribution.implementation.find_structural_zeros(self.arguments());
        let zero_indicators = zero_offsets.into_iter().map(|offset| (-x[offset].abs()).log_indicator());
        let bound_indicators = x.iter().map(|&element| self.log_support_indicator(element));
        let log_support = self.graph().sum(bound_indicators.chain(zero_indicators));
        if log_support.equals_constant(f64::NEG_INFINITY) {
            return log_support;
        }
        self.ln_density_in_support(x) + log_support
    }

    /// Each value of a finite integer support with its log mass, or `None` if the support is not enumerable.
    fn enumerate_log_masses(&self) -> Option<Vec<(Expr<'t>, Expr<'t>)>> {
        let implementation = self.distribution.implementation;
        let [lower, upper] = implementation.support(self.arguments());
        let (min, max) = (lower.interval().lower, upper.interval().upper);
        let pair_with_log_mass = |value: i64| {
            let x = self.graph().constant(value as f64);
            let ln_density = implementation.ln_density(self.arguments(), x);
            (x, ln_density + (x - lower).log_indicator() + (upper - x).log_indicator())
        };
        let is_enumerable = self.kind() == ValueKind::Integer && max - min < MAX_SUMMED_SUPPORT_WIDTH;
        is_enumerable.then(|| (min as i64..=max as i64).map(pair_with_log_mass).collect())
    }

    /// Whether the CDF is available, which truncation requires.
    pub fn has_cdf(&self) -> bool {
        let x = self.graph().constant(1.0);
        let has_formula = self.distribution.implementation.ln_tail(self.arguments(), Tail::Lower, x).is_some();
        has_formula || self.enumerate_log_masses().is_some()
    }

    /// Computes a log tail probability by summing over a finite support.
    fn sum_tail_masses(&self, tail: Tail, x: Expr<'t>) -> Option<Expr<'t>> {
        let mask_log_mass = |(value, log_mass): (Expr<'t>, Expr<'t>)| match tail {
            Tail::Lower => log_mass + (x - value).log_indicator(),
            Tail::Upper => log_mass + (value - x).log_indicator_positive(),
        };
        let log_masses: Vec<Expr> = self.enumerate_log_masses()?.into_iter().map(mask_log_mass).collect();
        Some(x.graph.log_sum_exp(&log_masses))
    }

    /// ln P(X ≤ x) or ln P(X > x) at any `x`, ignoring truncation.
    pub fn ln_tail(&self, tail: Tail, x: Expr<'t>) -> Expr<'t> {
        let implementation = self.distribution.implementation;
        let x = match self.kind() {
            ValueKind::Integer => (x + EQUALITY_TOLERANCE * f64::from(!x.is_integer())).floor(),
            _ => x,
        };
        let [lower, upper] = implementation.support(self.arguments());
        let is_below = if self.kind() == ValueKind::Real { 1.0 - lower.continuous_less(x) } else { x.less(lower) };
        let (ln_p_below, ln_p_above) = match tail {
            Tail::Lower => (f64::NEG_INFINITY, 0.0),
            Tail::Upper => (0.0, f64::NEG_INFINITY),
        };
        let ln_p_in_support = implementation
            .ln_tail(self.arguments(), tail, x)
            .or_else(|| self.sum_tail_masses(tail, x))
            .unwrap_or(x.constant(f64::NAN));
        // `x` never reaches an infinite bound, which interval analysis cannot prove if its interval is unbounded.
        let fold_comparison = |comparison: Expr<'t>, bound: Expr<'t>| {
            if bound.affine.offset.is_infinite() && !x.is_identical(bound) { x.constant(0.0) } else { comparison }
        };
        let is_above = fold_comparison(1.0 - x.continuous_less(upper), upper);
        let ln_p = is_above.select(x.constant(ln_p_above), ln_p_in_support);
        fold_comparison(is_below, lower).select(x.constant(ln_p_below), ln_p)
    }

    /// Evaluates the lower and the upper tail at the truncation bounds.
    fn evaluate_tail_ranges(&self) -> [TailRange<'t>; 2] {
        let [lower, upper] = self.truncation;
        let exclusive_lower = if self.kind() == ValueKind::Integer { lower - 1.0 } else { lower };
        let evaluate_range = |tail, argmax, argmin| TailRange {
            tail,
            ln_max: self.ln_tail(tail, argmax),
            ln_min: self.ln_tail(tail, argmin),
        };
        [evaluate_range(Tail::Lower, upper, exclusive_lower), evaluate_range(Tail::Upper, exclusive_lower, upper)]
    }

    /// Applies `formula` to the tail in which the truncation interval has less cancellation error.
    fn apply_to_stable_tail(&self, formula: impl Fn(TailRange<'t>) -> Expr<'t>) -> Expr<'t> {
        let [lower_tail, upper_tail] = self.evaluate_tail_ranges();
        if upper_tail.ln_min.equals_constant(f64::NEG_INFINITY) {
            formula(upper_tail)
        } else if lower_tail.ln_min.equals_constant(f64::NEG_INFINITY) {
            formula(lower_tail)
        } else {
            let starts_below_median = lower_tail.ln_min.continuous_less(self.graph().constant(-LN_2));
            starts_below_median.select(formula(lower_tail), formula(upper_tail))
        }
    }

    /// The log probability of the truncation interval under the untruncated distribution.
    pub fn ln_mass(&self) -> Expr<'t> {
        if self.distribution.family == Family::Flat {
            // A half-line has no normalising constant, so its density stays 1.
            let [lower, upper] = self.truncation;
            let is_half_line = self.truncation.iter().any(|bound| bound.affine.offset.is_infinite());
            return if is_half_line { lower.constant(0.0) } else { (upper - lower).ln() };
        }
        self.apply_to_stable_tail(|TailRange { ln_max, ln_min, .. }| {
            if ln_min.equals_constant(f64::NEG_INFINITY) {
                return ln_max;
            }
            let ln_ratio = ln_min - ln_max;
            let ln_difference = ln_max + ln_ratio.ln_1m_exp();
            if self.kind() != ValueKind::Real {
                return ln_difference;
            }
            let is_narrow = ln_max.constant(-MIN_LN_TAIL_RATIO).continuous_less(ln_ratio);
            is_narrow.select(self.approximate_narrow_mass(), ln_difference)
        })
    }

    /// The log probability of the truncation interval by the midpoint rule, which is −∞ if the interval is empty.
    fn approximate_narrow_mass(&self) -> Expr<'t> {
        let [lower, upper] = self.bounds();
        let ln_density = self.distribution.implementation.ln_density(self.arguments(), (lower + upper) * 0.5);
        ln_density + (upper - lower).max(lower.constant(0.0)).ln()
    }

    /// The log probability of the truncation interval of `restricted`, which is this distribution truncated further.
    pub fn ln_conditional_mass(&self, restricted: &Self) -> Expr<'t> {
        let ln_numerator = restricted.ln_mass();
        if !self.is_truncated() {
            return ln_numerator;
        }
        let graph = self.graph();
        let mut ln_ratio = ln_numerator - self.ln_mass();
        // If both intervals start at the same bound far in a tail, both log masses contain the same large `ln_max`.
        // Its roundoff would dominate their difference and the gradient, so it is cancelled symbolically.
        for (outer, inner) in self.evaluate_tail_ranges().into_iter().zip(restricted.evaluate_tail_ranges()) {
            if outer.ln_max.value().is_some() || outer.ln_max.is_identical(inner.ln_max) {
                continue;
            }
            let ln_fraction_of_tail = |ln_min: Expr<'t>| {
                if ln_min.equals_constant(f64::NEG_INFINITY) {
                    graph.constant(0.0)
                } else {
                    (ln_min - outer.ln_max).ln_1m_exp()
                }
            };
            let reduced_ratio = ln_fraction_of_tail(inner.ln_min) - ln_fraction_of_tail(outer.ln_min);
            let has_tighter_bound = match outer.tail {
                Tail::Lower => restricted.truncation[1].continuous_less(self.truncation[1]),
                Tail::Upper => self.truncation[0].continuous_less(restricted.truncation[0]),
            };
            let starts_beyond_median = outer.ln_max.continuous_less(graph.constant(-LN_2));
            ln_ratio = has_tighter_bound.select(ln_ratio, starts_beyond_median.select(reduced_ratio, ln_ratio));
        }
        // Roundoff in a ratio of two tiny masses could otherwise create a spurious mode.
        ln_ratio.min(graph.constant(0.0))
    }

    /// The value at which the log tail probability is `ln_p`, ignoring truncation.
    pub fn quantile(&self, tail: Tail, ln_p: Expr<'t>) -> Expr<'t> {
        self.distribution.implementation.quantile(self.arguments(), tail, ln_p).unwrap_or_else(|| {
            let mut operands = vec![ln_p.constant(f64::from(tail == Tail::Upper)), ln_p];
            operands.extend(self.iter_argument_items());
            ln_p.graph.call(self.distribution, &operands)
        })
    }

    /// A new variate for each element, which is NaN if the arguments are invalid. `None` for an improper distribution.
    pub fn draw_elements(&self) -> Option<Vec<Expr<'t>>> {
        let direct_draws =
            if self.is_truncated() { None } else { self.distribution.implementation.draw_elements(self.arguments()) };
        let draws = match direct_draws {
            Some(draws) => draws,
            None if self.kind().is_scalar() && self.has_cdf() => vec![self.draw_by_inversion()],
            None => return None,
        };
        let log_validity = self.log_validity_indicator();
        Some(draws.into_iter().map(|draw| log_validity.guard(draw, f64::NAN)).collect())
    }

    fn draw_by_inversion(&self) -> Expr<'t> {
        let (graph, implementation) = (self.graph(), self.distribution.implementation);
        let [lower, upper] = self.bounds();
        let (min, max) = (lower.interval().lower, upper.interval().upper);
        let has_small_support = max - min < MAX_CATEGORICAL_SUPPORT_WIDTH;
        let has_cdf_formula = implementation.ln_tail(self.arguments(), Tail::Lower, lower).is_some();
        if self.kind() == ValueKind::Integer && (has_small_support || !has_cdf_formula) {
            let log_masses: Vec<Expr> = (min as i64..=max as i64)
                .map(|value| graph.constant(value as f64))
                .map(|x| implementation.ln_density(self.arguments(), x) + self.log_support_indicator(x))
                .collect();
            return graph.categorical(&log_masses) + min;
        }
        let uniform = draw_standard_uniform(graph);
        // A log tail of the form −xᵛ overflows at a moderate bound if v is large. All the mass is then at that bound.
        let may_overflow = self.is_truncated() && self.distribution.family == Family::GeneralizedGamma;
        let draw = self.apply_to_stable_tail(|TailRange { tail, ln_max, ln_min }| {
            let ln_p = ln_max + (uniform + (1.0 - uniform) * (ln_min - ln_max).exp()).ln();
            let quantile = self.quantile(tail, ln_p);
            if may_overflow && tail == Tail::Upper {
                graph.constant(f64::NEG_INFINITY).continuous_less(ln_max).select(quantile, lower)
            } else {
                quantile
            }
        });
        if self.is_truncated() { draw.max(lower).min(upper) } else { draw }
    }
}

/// As an external function, a distribution is its numerical quantile function. The operands are the tail (1 for the
/// upper tail, else 0), the log probability, and the elements of the arguments. All vector arguments have one length.
impl ExternalFunction for Distribution {
    fn call(&self, operands: &[f64]) -> f64 {
        let tail = if operands[0] == 1.0 { Tail::Upper } else { Tail::Lower };
        let (ln_p, argument_values) = (operands[1], &operands[2..]);
        let scalar_count = self.parameters.iter().filter(|parameter| parameter.domain.is_scalar()).count();
        let vector_count = self.parameters.len() - scalar_count;
        let vector_length = (argument_values.len() - scalar_count).checked_div(vector_count).unwrap_or(0);

        let graph = ExprGraph::default();
        let mut items = argument_values.iter().map(|&value| graph.constant(value));
        let take_argument = |parameter: &Parameter| {
            let length = if parameter.domain.is_scalar() { 1 } else { vector_length };
            Value::vector(items.by_ref().take(length))
        };
        let arguments = self.parameters.iter().map(take_argument).collect();
        // `self` lacks the static lifetime that an instance requires.
        let distribution = match self.implementation.as_user_defined() {
            Some(user_defined) => user_defined.get_distribution(),
            None => find_distribution(self.name()).expect("every built-in distribution is registered"),
        };
        match DistributionInstance::new(&graph, distribution, arguments) {
            Ok((instance, _)) if instance.log_validity_indicator().equals_constant(0.0) => {
                let [lower, upper] = instance.bounds().map(|bound| bound.affine.offset);
                let ln_tail = |x: f64| instance.ln_tail(tail, graph.constant(x)).affine.offset;
                invert_tail(tail, ln_p, (lower, upper), self.kind == ValueKind::Integer, ln_tail)
            }
            _ => f64::NAN,
        }
    }
}
