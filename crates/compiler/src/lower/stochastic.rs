//! `~` relations with a distribution: observations, latent nodes, and their bounds.

use essaim_ir::{Expr, Interval, Op};
use essaim_syntax::{BoundsKind, Diagnostic, Span};
use smallvec::SmallVec;

use super::{EvalError, EvalResult, LValue, Lowerer, fail_at};
use crate::graph::{Equality, InstanceId, LatentNode, Observation, Replicate};
use crate::library::distributions::{
    BERNOULLI, Distribution, DistributionInstance, Family, SUM_TOLERANCE, ValueKind, bind_named_arguments,
    has_default_arguments,
};
use crate::resolve::{Bounds, ResolvedRelation, StochasticRelation};
use crate::shape::{Extents, Items, Value};
use crate::symmetric_matrix::SymmetricMatrix;

/// The ones trick divides a likelihood by a large constant. A scale factor below this is taken to be its reciprocal.
const MAX_ONES_TRICK_SCALE: f64 = 0.1;

/// A missing element is represented by the constant NaN.
fn is_missing(item: &Expr) -> bool {
    item.affine.offset.is_nan()
}

impl<'a, 't> Lowerer<'a, 't> {
    /// Returns the distribution of a relation with its `T` bounds applied, and the extents of its values.
    pub(super) fn evaluate_distribution(
        &mut self,
        stochastic: &'a StochasticRelation,
        counters: &[i32],
    ) -> EvalResult<(DistributionInstance<'t>, Extents)> {
        let span = stochastic.span;
        let definition = stochastic.distribution.clone().map_err(EvalError::Unreported)?;
        let arguments = self.evaluate_arguments(stochastic.iter_argument_exprs(), counters, span)?;
        let (distribution, extents) = self.bind_arguments(stochastic, definition, arguments)?;
        let Some(bounds) = &stochastic.bounds else { return Ok((distribution, extents)) };
        let name = definition.name();
        if !distribution.kind().is_scalar() {
            return fail_at(span, format!("{name} is not a scalar, so it cannot have bounds"));
        }
        if bounds.kind != BoundsKind::Truncation {
            Ok((distribution, extents))
        } else if distribution.kind() == ValueKind::TwoPoint {
            Ok((distribution.truncate_two_point(self.evaluate_bounds(bounds, counters, span)?), extents))
        } else if distribution.has_cdf() || definition.family == Family::Flat {
            Ok((distribution.truncate(self.evaluate_bounds(bounds, counters, span)?), extents))
        } else {
            let error =
                Diagnostic::error(format!("{name} has no distribution function here, so it cannot be truncated"));
            Err(error.at(span).help("C(lower, upper) restricts it without renormalising").into())
        }
    }

    /// Instantiates `definition` with the values of the relation's arguments, which are in source order.
    fn bind_arguments(
        &self,
        stochastic: &StochasticRelation,
        definition: &'static Distribution,
        mut arguments: SmallVec<Value<'t>, 2>,
    ) -> EvalResult<(DistributionInstance<'t>, Extents)> {
        let span = stochastic.span;
        if stochastic.has_named_arguments() || has_default_arguments(definition) {
            let keywords = stochastic.arguments.iter().map(|argument| argument.name.as_deref());
            let named_arguments = keywords.zip(arguments).collect();
            arguments = bind_named_arguments(definition, named_arguments).or_else(|message| fail_at(span, message))?;
        }
        DistributionInstance::new(self.exprs, definition, arguments).or_else(|message| fail_at(span, message))
    }

    /// Instantiates the distribution of a relation from outside the model, such as a proposal. If its scalar arguments
    /// broadcast to `element_count`, the result has one distribution for each element. Otherwise it has one in all.
    pub fn instantiate_distributions(
        &mut self,
        stochastic: &'a StochasticRelation,
        element_count: usize,
    ) -> Result<Vec<DistributionInstance<'t>>, Diagnostic> {
        self.broadcast_distribution(stochastic, element_count).map_err(EvalError::into_diagnostic)
    }

    fn broadcast_distribution(
        &mut self,
        stochastic: &'a StochasticRelation,
        element_count: usize,
    ) -> EvalResult<Vec<DistributionInstance<'t>>> {
        let definition = stochastic.distribution.clone().map_err(EvalError::Unreported)?;
        let arguments = self.evaluate_arguments(stochastic.iter_argument_exprs(), &[], stochastic.span)?;
        let is_broadcastable = definition.has_only_scalar_parameters()
            && arguments.len() == definition.parameters.len()
            && arguments.iter().all(|argument| [1, element_count].contains(&argument.items.len()));
        if element_count == 1 || !is_broadcastable || stochastic.bounds.is_some() {
            return Ok(vec![self.evaluate_distribution(stochastic, &[])?.0]);
        }
        let mut distributions = Vec::with_capacity(element_count);
        for index in 0..element_count {
            let scalars = arguments.iter().map(|argument| Value::scalar(argument.items[index % argument.items.len()]));
            distributions.push(self.bind_arguments(stochastic, definition, scalars.collect())?.0);
        }
        Ok(distributions)
    }

    /// Returns the lower and upper bound. An omitted bound is infinite.
    pub(super) fn evaluate_bounds(
        &mut self,
        bounds: &'a Bounds,
        counters: &[i32],
        span: Span,
    ) -> EvalResult<[Expr<'t>; 2]> {
        let mut interval = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| self.exprs.constant(bound));
        for (bound, expr) in interval.iter_mut().zip([&bounds.lower, &bounds.upper]) {
            let Some(expr) = expr else { continue };
            match self.evaluate_expr(expr, counters)?.as_scalar() {
                Some(scalar) => *bound = scalar,
                None => return fail_at(span, "each bound must be a single value".to_owned()),
            }
        }
        Ok(interval)
    }

    /// Returns the value of each element of `lvalue`, from the data or a formula on the data. A missing one is NaN.
    pub(super) fn read_observed_values(
        &mut self,
        relation: &ResolvedRelation,
        lvalue: &LValue,
    ) -> EvalResult<Items<'t>> {
        let variable = relation.target.variable;
        let data = self.variables[variable].data.filter(|_| !self.options.prior_only);
        let mut items = Items::new();
        for &offset in &lvalue.offsets {
            let has_formula = self.variables[variable].deterministic_definitions.get(offset).is_some();
            let computed_value = if has_formula { self.read_element(variable, offset)? } else { None };
            if computed_value.is_some_and(|item| item.value().is_none()) {
                let name = self.format_element_name(variable, offset);
                let error = Diagnostic::error(format!("{name} has both a distribution and a formula"))
                    .at(relation.target.span)
                    .help("keep one of the two; a formula may only transform data");
                return Err(error.into());
            }
            let datum = data.map_or(f64::NAN, |array| array.values[offset]);
            items.push(computed_value.unwrap_or(self.exprs.constant(datum)));
        }
        Ok(items)
    }

    pub(super) fn lower_stochastic(
        &mut self,
        instance: InstanceId,
        relation: &'a ResolvedRelation,
        stochastic: &'a StochasticRelation,
        lvalue: &LValue,
        counters: &[i32],
    ) -> EvalResult<()> {
        let (mut distribution, extents) = self.evaluate_distribution(stochastic, counters)?;
        self.check_shapes(relation, lvalue, &extents)?;
        let observed = match self.template {
            Some(_) => self.read_template_observations(relation)?,
            None => self.read_observed_values(relation, lvalue)?,
        };
        let missing_count = observed.iter().filter(|item| is_missing(item)).count();
        let is_partly_missing = missing_count > 0 && missing_count < observed.len();
        if is_partly_missing && (distribution.kind() != ValueKind::Vector || distribution.draw_elements().is_none()) {
            let name = self.format_subset_name(relation.target.variable, &lvalue.offsets);
            let distribution_name = distribution.distribution.name();
            let message = format!("{name} is partly missing, and {distribution_name} needs all of it or none");
            return fail_at(relation.target.span, message);
        }
        let censoring_bounds = stochastic.bounds.as_ref().filter(|bounds| bounds.kind != BoundsKind::Truncation);
        if missing_count > 0 && distribution.kind() != ValueKind::Potential {
            if censoring_bounds.is_some() {
                self.deferred_bounds.push(instance);
            }
            return self.add_latent_node(instance, relation, distribution, observed, lvalue, counters);
        }
        if let Some(bounds) = censoring_bounds {
            let truncated = distribution.truncate(self.evaluate_bounds(bounds, counters, stochastic.span)?);
            let is_truncation = bounds.kind == BoundsKind::Interval
                && distribution.parents().all(|parent| parent.value().is_some())
                && distribution.has_cdf();
            if is_truncation {
                distribution = truncated;
            } else if truncated.log_support_indicator(observed[0]).equals_constant(f64::NEG_INFINITY) {
                let name = self.format_subset_name(relation.target.variable, &lvalue.offsets);
                // Warnings reach the report, which holds no data value.
                let message = format!("{name} is outside its censoring bounds, which are ignored");
                self.add_warning(Diagnostic::warning(message).at(relation.span));
            }
        }
        if missing_count > 0 {
            // A potential needs no datum, and reads as 0 without one.
            self.assign_value(relation, lvalue, &Value::scalar(self.exprs.constant(0.0)))?;
        }
        self.add_observation(instance, relation, distribution, observed, lvalue, counters)
    }

    fn add_observation(
        &mut self,
        instance: InstanceId,
        relation: &'a ResolvedRelation,
        distribution: DistributionInstance<'t>,
        observed: Items<'t>,
        lvalue: &LValue,
        counters: &[i32],
    ) -> EvalResult<()> {
        let (variable, kind) = (relation.target.variable, distribution.kind());
        let log_density = match kind {
            ValueKind::Potential => distribution.ln_density_in_support(&observed),
            _ => distribution.ln_density(&observed),
        };
        let required_sum = distribution.distribution.implementation.required_sum(distribution.arguments());
        let sum_residual = required_sum
            .filter(|_| kind == ValueKind::Counts)
            .map(|required_sum| self.exprs.sum(observed.iter().copied()) - required_sum)
            .filter(|residual| !residual.equals_constant(0.0));
        let has_wrong_sum = sum_residual.is_some_and(|residual| residual.value().is_some());
        if !log_density.affine.offset.is_finite() || has_wrong_sum {
            self.require_no_template()?;
            return Err(self.diagnose_zero_density(relation, &distribution, Some(&observed), lvalue, counters).into());
        }
        self.graph.equalities.extend(sum_residual.map(|residual| Equality { instance, residual }));
        if kind == ValueKind::Simplex {
            let sum: f64 = observed.iter().map(|item| item.affine.offset).sum();
            if (sum - 1.0).abs() > SUM_TOLERANCE {
                let name = self.format_subset_name(variable, &lvalue.offsets);
                let warning = Diagnostic::warning(format!("{name} does not sum to 1, and is used as given"));
                self.add_warning(warning.at(relation.target.span));
            }
        }
        // The test scans the variable's data, so it runs for the first element only.
        if !self.graph.has_zeros_ones_trick && lvalue.offsets[0] == 0 {
            self.graph.has_zeros_ones_trick = self.is_zeros_ones_trick(variable, &distribution);
        }
        self.graph.observations.push(Observation { instance, log_density: log_density.affine });
        if self.options.replicates
            && let Some(draws) = distribution.draw_elements()
        {
            let offsets = lvalue.offsets[..].into();
            self.graph.replicates.push(Replicate { variable, offsets, distribution, observed, draws });
        }
        Ok(())
    }

    /// Whether `variable` is all zeros under a Poisson distribution whose mean has a constant offset, or all ones under
    /// a Bernoulli distribution whose probability has a small constant factor.
    fn is_zeros_ones_trick(&self, variable: usize, distribution: &DistributionInstance) -> bool {
        let all_data_equal = |expected: f64| {
            self.variables[variable].data.is_some_and(|array| array.values.iter().all(|&value| value == expected))
        };
        let Some(argument) = distribution.arguments.first().map(|value| value.items[0].affine) else { return false };
        let is_latent = argument.value().is_none();
        match distribution.distribution.family {
            Family::Poisson => is_latent && argument.offset != 0.0 && all_data_equal(0.0),
            Family::Bernoulli => is_latent && argument.scale.abs() < MAX_ONES_TRICK_SCALE && all_data_equal(1.0),
            _ => false,
        }
    }

    fn add_latent_node(
        &mut self,
        instance: InstanceId,
        relation: &'a ResolvedRelation,
        mut distribution: DistributionInstance<'t>,
        observed: Items<'t>,
        lvalue: &LValue,
        counters: &[i32],
    ) -> EvalResult<()> {
        // A two-point variable is a Bernoulli indicator that selects one of its points.
        let mut support_points = None;
        if distribution.kind() == ValueKind::TwoPoint {
            support_points = Some([1, 2].map(|index| distribution.arguments[index].items[0]));
            distribution = DistributionInstance::from_scalars(self.exprs, &BERNOULLI, &distribution.arguments[0].items);
        }
        let is_partly_observed = !observed.iter().all(is_missing);
        let values = self.create_inputs(&distribution, observed);
        let log_prior = match distribution.kind().is_integer() {
            true => distribution.ln_density(&values),
            false => distribution.ln_density_in_support(&values),
        };
        if !log_prior.affine.offset.is_finite() {
            self.require_no_template()?;
        }
        let argument_error = (!log_prior.affine.offset.is_finite()).then(|| {
            let error = self.diagnose_zero_density(relation, &distribution, None, lvalue, counters);
            Box::new(self.attach_instance_span(instance, error))
        });
        let element_values = match support_points {
            Some([first, second]) => Items::from([values[0].select(first, second)]),
            None => values.clone(),
        };
        self.assign_value(relation, lvalue, &Value::array(&lvalue.shape, element_values))?;
        let has_latent_parents = distribution.parents().any(|parent| parent.value().is_none());
        self.graph.latent_nodes.push(LatentNode {
            instance,
            variable: relation.target.variable,
            offsets: lvalue.offsets[..].into(),
            distribution,
            values,
            log_prior,
            log_divisor: None,
            has_latent_parents,
            is_partly_observed,
            argument_error,
        });
        Ok(())
    }

    /// Replaces each missing element of `values` with a new input, or with a constant if `distribution` determines it.
    fn create_inputs(&self, distribution: &DistributionInstance<'t>, mut values: Items<'t>) -> Items<'t> {
        let (exprs, kind) = (self.exprs, distribution.kind());
        if kind == ValueKind::PositiveDefinite {
            let create_entry = |row: usize, column: usize| {
                exprs.add_input(if row == column { Interval::POSITIVE } else { Interval::ALL }, false)
            };
            return SymmetricMatrix::build_entries(values.len().isqrt(), create_entry).into();
        }
        let [lower, upper] = distribution.bounds();
        let support = Interval::new(lower.interval().lower, upper.interval().upper);
        let interval = if kind.is_integer() {
            Interval::new(support.lower.ceil(), support.upper.floor())
        } else {
            support.to_open()
        };
        for offset in distribution.distribution.implementation.find_structural_zeros(distribution.arguments()) {
            values[offset] = exprs.constant(0.0);
        }
        let free_count = values.iter().filter(|value| is_missing(value)).count();
        let is_simplex_vertex = kind == ValueKind::Simplex && free_count == 1;
        for value in values.iter_mut().filter(|value| is_missing(value)) {
            *value = if is_simplex_vertex { exprs.constant(1.0) } else { exprs.add_input(interval, kind.is_integer()) };
        }
        if kind == ValueKind::Simplex {
            let sum = exprs.sum(values.iter().copied());
            if sum.op() == Some(Op::Sum) {
                exprs.assume_constant(sum.affine.node, 1.0);
            }
        }
        values
    }
}
