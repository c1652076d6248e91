//! Integrates a field out where its likelihood is normal, and the missing elements of an observed one.

use std::iter::zip;

use essaim_dense::iter_packed_positions;
use essaim_ir::{Bindings, Expr, Variate};
use essaim_math::vector::LN_SQRT_2PI;

use super::field::Field;
use crate::dense::{DenseMatrix, MatrixRole, Operation};
use crate::factor_graph::FactorGraph;
use crate::passes::{FailureReason, PassContext, PassResult, Rewrite};
use crate::symmetric_matrix::{NormalMatrix, SymmetricMatrix};

/// The budget for the Hessian of a likelihood, in products, as a multiple of its cost.
const HESSIAN_BUDGET_PER_COST: usize = 10;

/// It must precede compression, which would couple the elements of the likelihood.
pub fn marginalize_fields<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    let mut result = PassResult::default();
    // Children go first, since their priors are part of the likelihood of their parents.
    for field in Field::find_all(graph).iter().rev() {
        let (exprs, inputs) = (graph.exprs, graph.collect_inputs(&field.scalars));
        let (_, mut likelihood) = exprs.split_summands(graph.factors.iter().copied().chain([-field.node.log_prior]));
        let dependents = exprs.slice_between(&inputs, &likelihood);
        likelihood.retain(|factor| dependents.contains(factor.affine.node));
        let marginal = match field.node.is_partly_observed {
            true if likelihood.is_empty() && field.normal.role == MatrixRole::Covariance => {
                Ok(integrate_missing(field))
            }
            true => Err(FailureReason::HasContinuousChildren),
            false => integrate_field(graph, field, &likelihood, HESSIAN_BUDGET_PER_COST * dependents.cost()),
        };
        match marginal {
            Ok(Marginal { log_integral, draws }) => {
                zip(&field.scalars, draws).for_each(|(&scalar, draw)| graph.eliminate_scalar(scalar, draw));
                let removed = likelihood.into_iter().chain([field.node.log_prior]).map(|term| -term);
                graph.replace_factors([], removed.chain([log_integral]).collect());
                result.record_rewrite(Rewrite::MarginalizeGaussian, graph, &field.scalars);
            }
            Err(reason) => result.record_failure(reason, graph, &field.scalars),
        }
    }
    result
}

struct Marginal<'t> {
    /// The logarithm of the integral of the prior times the likelihood.
    log_integral: Expr<'t>,
    draws: Vec<Expr<'t>>,
}

fn integrate_field<'t>(
    graph: &FactorGraph<'_, 't>,
    field: &Field<'_, 't>,
    likelihood: &[Expr<'t>],
    hessian_budget: usize,
) -> Result<Marginal<'t>, FailureReason> {
    let (exprs, inputs) = (graph.exprs, graph.collect_inputs(&field.scalars));
    if exprs.compute_degrees(likelihood, &inputs).iter().any(|&degree| degree > 2) {
        return Err(FailureReason::NotQuadratic);
    }
    let parents = graph.find_prior_dependencies(&graph.select_sampled(|_, scalar| !scalar.is_discrete));
    if inputs.iter().any(|&input| parents.contains(input)) {
        return Err(FailureReason::HasContinuousChildren);
    }
    let (likelihood, zero) = (exprs.sum(likelihood.iter().copied()), exprs.constant(0.0));
    let gradient = likelihood.gradient(&inputs);
    let hessian = exprs.jacobian(&gradient, &inputs, hessian_budget).ok_or(FailureReason::BudgetExceeded)?;
    let mut curvatures = Vec::with_capacity(inputs.len());
    for (row, entries) in hessian.iter().enumerate() {
        curvatures.push(match entries[..] {
            [] => zero,
            [(column, entry)] if column as usize == row => -entry,
            _ => return Err(FailureReason::SharedFactor),
        });
    }
    let bind_field =
        |values: &[Expr<'t>]| zip(&inputs, values).map(|(&input, value)| (input, value.affine)).collect::<Bindings>();
    let linear_terms = exprs.substitute(&gradient, &bind_field(field.mean()));
    let whiten = |noise: Vec<Expr<'t>>| {
        let whitened = field.normal.whiten(&curvatures, &linear_terms, &noise);
        (
            zip(field.mean(), whitened.values).map(|(&mean, value)| mean + value).collect::<Vec<_>>(),
            whitened.log_density,
        )
    };
    // The noise is exactly standard normal, so the integral follows from the density at 0.
    let (mode, log_prior) = whiten(vec![zero; inputs.len()]);
    let (draws, _) = whiten(inputs.iter().map(|_| exprs.variate(Variate::Normal, &[])).collect());
    Ok(Marginal { log_integral: log_prior + likelihood.substitute(&bind_field(&mode)), draws })
}

/// The observed elements are normal with their own block of the covariance.
fn integrate_missing<'t>(field: &Field<'_, 't>) -> Marginal<'t> {
    let (values, covariance) = (&field.node.values, &field.normal.matrix);
    let exprs = values[0].graph;
    let (observed, missing): (Vec<usize>, Vec<usize>) =
        (0..values.len()).partition(|&index| values[index].value().is_some());
    let select_observed = |items: &[Expr<'t>]| observed.iter().map(|&index| items[index]).collect::<Vec<_>>();
    let (x, mean) = (select_observed(values), select_observed(field.mean()));
    let block =
        SymmetricMatrix::build_entries(x.len(), |row, column| covariance.get_entry(observed[row], observed[column]));
    let [ln_determinant, distance] =
        NormalMatrix::from_covariance(SymmetricMatrix::new(&block)).evaluate_terms(&x, &mean);
    let log_validity = field.node.distribution.log_validity_indicator();
    let log_integral = (ln_determinant - distance) * 0.5 - x.len() as f64 * LN_SQRT_2PI + log_validity;

    let order = [&observed[..], &missing[..]].concat();
    let permuted =
        iter_packed_positions(order.len()).map(|(row, column)| covariance.get_entry(order[row], order[column]));
    let residuals = zip(x, mean).map(|(x, mean)| x - mean);
    let arguments = residuals.chain(missing.iter().map(|_| exprs.variate(Variate::Normal, &[])));
    let operation = Operation::DrawConditional { given_count: observed.len() };
    let node = DenseMatrix::new(&permuted.collect::<Vec<_>>()).apply(operation, arguments);
    let draws = (0..).zip(missing).map(|(output, index)| field.mean()[index] + node.block_output(output)).collect();
    Marginal { log_integral, draws }
}
