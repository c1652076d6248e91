//! Writes the factors of a sampled label as one term for each of its values, times the indicator of that value.
//!
//! Through `mean[label[i]]`, every component of a mixture enters every factor, so their full conditionals could be drawn
//! only in turn, each from all the data. After the expansion they share no factor.

use std::ops::RangeInclusive;

use essaim_ir::{Expr, Op};

use super::{PassContext, PassResult, Rewrite};
use crate::factor_graph::FactorGraph;

/// With fewer values, the components in turn are about as cheap.
const VALUE_COUNTS: RangeInclusive<f64> = 4.0..=100.0;
/// The most values of all labels together.
const MAX_TERM_COUNT: f64 = 100_000.0;
const TABULATION_BUDGET: usize = 20_000_000;

pub fn expand_labels<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    let (exprs, mut result, mut budget) = (graph.exprs, PassResult::default(), TABULATION_BUDGET);
    let discrete = graph.select_sampled(|_, scalar| scalar.is_discrete);
    let selects_parameter = |node: Expr| {
        node.op() == Some(Op::Gather) && node.operands()[1..].iter().any(|element| element.value().is_none())
    };
    let mut labels = Vec::new();
    for component in exprs.find_components(&graph.factors, &graph.collect_inputs(&discrete)) {
        let [leaf] = component.leaves[..] else { continue };
        let scalar = graph.scalars[discrete[leaf]];
        if scalar.is_pinned || !VALUE_COUNTS.contains(&(scalar.range_width() + 1.0)) {
            continue;
        }
        let slice = exprs.slice_between(&[scalar.input], &graph.collect_factors(&component.roots));
        if slice.nodes().iter().any(|&node| selects_parameter(exprs.node(node))) {
            labels.push((discrete[leaf], component.roots));
        }
    }
    if labels.iter().map(|&(scalar, _)| graph.scalars[scalar].range_width() + 1.0).sum::<f64>() > MAX_TERM_COUNT {
        return result;
    }
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for (index, factors) in labels {
        let scalar = graph.scalars[index];
        let (min_value, value_count) = (scalar.bounds[0].affine.offset, scalar.range_width() as usize + 1);
        let log_density = exprs.sum(graph.collect_factors(&factors));
        let Some(table) = log_density.tabulate(scalar.input, min_value, value_count, &mut budget) else { break };
        for offset in 0..value_count {
            let is_selected = exprs.node(scalar.input).equal(exprs.constant(min_value + offset as f64));
            let (constant, summands) = exprs.split_summands([table.value_at(offset)]);
            let constant = if constant.is_finite() { is_selected * constant } else { (-is_selected).log_indicator() };
            added.extend(summands.into_iter().map(|summand| is_selected * summand).chain([constant]));
        }
        removed.extend(factors);
        result.record_rewrite(Rewrite::ExpandLabels, graph, &[index]);
    }
    graph.replace_factors(removed, added);
    result
}
