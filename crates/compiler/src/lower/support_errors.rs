//! Errors for a `~` relation whose density is zero or undefined in every state. They name the invalid argument or
//! observation, and the data that the arguments are computed from.

use essaim_ir::Expr;
use essaim_syntax::Diagnostic;

use super::{LValue, Lowerer};
use crate::library::distributions::{DistributionInstance, ValueKind};
use crate::resolve::{RelationBody, ResolvedExpr, ResolvedRelation};
use crate::shape::format_number;

/// The number of deterministic relations through which an argument is traced back to the data.
const MAX_TRACE_DEPTH: usize = 4;
const MAX_LISTED_DATA_COUNT: usize = 6;
/// The longest invalid argument whose elements are listed.
const MAX_LISTED_ARGUMENT_LENGTH: usize = 9;
/// Bounds from interval analysis are rounded to 12 decimal places, since an open bound is stored just inside its limit.
const BOUND_ROUNDING_SCALE: f64 = 1e12;

impl<'a, 't> Lowerer<'a, 't> {
    /// The error for a relation instance without a finite log density. `observed` is `None` for a latent node.
    pub(super) fn diagnose_zero_density(
        &mut self,
        relation: &'a ResolvedRelation,
        distribution: &DistributionInstance<'t>,
        observed: Option<&[Expr<'t>]>,
        lvalue: &LValue,
        counters: &[i32],
    ) -> Diagnostic {
        let RelationBody::Stochastic(stochastic) = &relation.body else {
            unreachable!("only stochastic relations have densities")
        };
        let user_defined = distribution.distribution.implementation.as_user_defined();
        if let Some(error) =
            user_defined.and_then(|definition| definition.find_error(distribution.arguments(), observed))
        {
            return error.called_at(stochastic.span);
        }
        let name = self.format_subset_name(relation.target.variable, &lvalue.offsets);
        // Named arguments are reordered and converted, so their source names do not describe the parameters.
        let mut argument_names = vec![None; distribution.arguments.len()];
        if !stochastic.has_named_arguments() {
            for (argument_name, expr) in argument_names.iter_mut().zip(stochastic.iter_argument_exprs()) {
                *argument_name = self.format_expr_name(expr, counters);
            }
        }
        let mut data_descriptions = Vec::new();
        let outer_depth = std::mem::take(&mut self.recursion_depth);
        for expr in stochastic.iter_argument_exprs() {
            self.collect_data_reads(expr, counters, &mut data_descriptions);
        }
        self.recursion_depth = outer_depth;

        let message = describe_invalid_argument(distribution, &name, &argument_names)
            .or_else(|| self.describe_invalid_observation(relation, distribution, observed?, lvalue, &argument_names))
            .unwrap_or_else(|| describe_zero_density(distribution, &name, observed));
        let definition = distribution.distribution;
        let signature = format!("{}({})", definition.name(), definition.format_parameter_list());
        let help = if data_descriptions.is_empty() {
            format!("check the value, and the order of the arguments: {signature}; a missing value is written NA")
        } else {
            format!("{}; check the data, and the order of the arguments: {signature}", data_descriptions.join(", "))
        };
        Diagnostic::error(message).at(relation.span).help(help)
    }

    /// Appends a description such as "area[2] is 0" for each scalar datum that `expr` reads.
    fn collect_data_reads(&mut self, expr: &'a ResolvedExpr, counters: &[i32], descriptions: &mut Vec<String>) {
        match expr {
            ResolvedExpr::Read(access) => {
                if let Ok(lvalue) = self.evaluate_lvalue(access, counters)
                    && let [offset] = lvalue.offsets[..]
                {
                    self.trace_element(access.variable, offset, descriptions);
                }
            }
            ResolvedExpr::Call(_, arguments, _) => {
                for argument in arguments {
                    self.collect_data_reads(argument, counters, descriptions);
                }
            }
            ResolvedExpr::Negate(operand)
            | ResolvedExpr::Not(operand)
            | ResolvedExpr::LoopInvariant { expr: operand, .. } => {
                self.collect_data_reads(operand, counters, descriptions);
            }
            ResolvedExpr::Chain(first, rest, _) => {
                self.collect_data_reads(first, counters, descriptions);
                for (_, operand) in rest {
                    self.collect_data_reads(operand, counters, descriptions);
                }
            }
            _ => {}
        }
    }

    /// Describes an element if it is a datum, or the data that it reads if it is deterministic.
    fn trace_element(&mut self, variable: usize, offset: usize, descriptions: &mut Vec<String>) {
        if let Some(instance) = self.variables[variable].deterministic_definitions.get(offset)
            && let RelationBody::Deterministic(expr) = &self.get_relation(instance).body
        {
            if self.recursion_depth < MAX_TRACE_DEPTH {
                self.recursion_depth += 1;
                self.collect_data_reads(expr, &self.get_counters(instance), descriptions);
                self.recursion_depth -= 1;
            }
        } else if let Some(value) = self.evaluate_element(variable, offset).and_then(Expr::value) {
            let description = format!("{} is {}", self.format_element_name(variable, offset), format_number(value));
            if descriptions.len() < MAX_LISTED_DATA_COUNT && !descriptions.contains(&description) {
                descriptions.push(description);
            }
        }
    }

    /// Describes the first element of `observed` that is outside the support, or else a violated sum constraint.
    fn describe_invalid_observation(
        &self,
        relation: &ResolvedRelation,
        distribution: &DistributionInstance<'t>,
        observed: &[Expr<'t>],
        lvalue: &LValue,
        argument_names: &[Option<String>],
    ) -> Option<String> {
        let (variable, distribution_name) = (relation.target.variable, distribution.distribution.name());
        let format_bound = |bound: Expr, value: f64| {
            if bound.value().is_none() {
                // Adding 0 turns −0 into +0.
                return format_number((value * BOUND_ROUNDING_SCALE).round() / BOUND_ROUNDING_SCALE + 0.0);
            }
            let mut scalars = distribution.arguments.iter().map(|argument| argument.as_scalar());
            let argument_index = scalars.position(|scalar| scalar.is_some_and(|scalar| scalar.is_identical(bound)));
            match argument_index.and_then(|index| argument_names[index].as_ref()) {
                Some(argument_name) => format!("{argument_name}, which is {}", format_number(value)),
                None => format_number(value),
            }
        };
        let Some(index) = observed.iter().position(|&x| is_violated(distribution.log_support_indicator(x))) else {
            let required_sum = distribution.distribution.implementation.required_sum(distribution.arguments())?;
            let expected_sum = required_sum.value()?;
            let actual_sum: f64 = observed.iter().map(|x| x.affine.offset).sum();
            let name = self.format_subset_name(variable, &lvalue.offsets);
            let (actual, expected) = (format_number(actual_sum), format_bound(required_sum, expected_sum));
            return (actual_sum != expected_sum)
                .then(|| format!("{name} adds up to {actual}, but {distribution_name} needs {expected}"));
        };
        let value = observed[index].affine.offset;
        let [lower, upper] = distribution.bounds();
        let requirement = if value < lower.interval().lower {
            format!("allows nothing below {}", format_bound(lower, lower.interval().lower))
        } else if value > upper.interval().upper {
            format!("allows at most {}", format_bound(upper, upper.interval().upper))
        } else if value.is_infinite() {
            "gives finite numbers only".to_owned()
        } else {
            "gives integers only".to_owned()
        };
        let name = self.format_element_name(variable, lvalue.offsets[index]);
        Some(format!("{name} is {}, but {distribution_name} {requirement}", format_number(value)))
    }
}

fn is_violated(log_indicator: Expr) -> bool {
    log_indicator.equals_constant(f64::NEG_INFINITY)
}

/// Describes the first argument that is outside its domain, or else a violated constraint between the arguments.
fn describe_invalid_argument(
    distribution: &DistributionInstance,
    name: &str,
    argument_names: &[Option<String>],
) -> Option<String> {
    let definition = distribution.distribution;
    let mut bindings = definition.parameters.iter().zip(&distribution.arguments);
    let Some(index) =
        bindings.position(|(parameter, value)| is_violated(parameter.domain.log_membership_indicator(value)))
    else {
        let constraint = definition.implementation.parameter_constraint(distribution.arguments())?;
        return is_violated(constraint.log_indicator)
            .then(|| format!("the {} of {name} is invalid: {}", definition.name(), constraint.message));
    };
    let parameter = &definition.parameters[index];
    let source_note = argument_names[index].as_ref().map_or(String::new(), |source_name| format!(", {source_name},"));
    let actual = match distribution.arguments[index].to_constants().as_deref() {
        Some(&[value]) if value.is_nan() => "but the data leave it undefined, as in log(0) or 0/0".to_owned(),
        Some(values) if values.len() <= MAX_LISTED_ARGUMENT_LENGTH => {
            let formatted_values: Vec<String> = values.iter().copied().map(format_number).collect();
            format!("but is {}", formatted_values.join(", "))
        }
        _ => "and never is".to_owned(),
    };
    Some(format!("the {} of {name}{source_note} must be {}, {actual}", parameter.name, parameter.domain.description()))
}

/// The fallback message, for valid arguments and an observation within the bounds.
fn describe_zero_density(distribution: &DistributionInstance, name: &str, observed: Option<&[Expr]>) -> String {
    let distribution_name = distribution.distribution.name();
    let Some(&[x]) = observed else {
        return format!("{name} has no possible value under {distribution_name} with these arguments and bounds");
    };
    let value = format_number(x.affine.offset);
    if distribution.kind() == ValueKind::Real && distribution.bounds().iter().any(|bound| bound.is_identical(x)) {
        format!("{name} is exactly {value}, where the density of {distribution_name} is 0 or infinite")
    } else {
        format!("{name} is {value}, which {distribution_name} cannot give with these arguments")
    }
}
