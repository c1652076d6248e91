//! Merges identical rows and sums of squares into sufficient statistics.

use super::{PassContext, PassOutcome, PassResult, Rewrite};
use crate::factor_graph::FactorGraph;

/// The factor count must fall by more than this ratio to be reported as a reduction to sufficient statistics.
const MIN_COMPRESSION_RATIO: usize = 2;

pub fn compress_factors<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    let initial_count = graph.factors.len();
    let (constant, factors) = graph.exprs.split_factors(graph.factors.iter().copied());
    graph.constant += constant;
    graph.factors = factors;

    let row_count = initial_count.max(graph.model.observations.len());
    if MIN_COMPRESSION_RATIO * graph.factors.len() < row_count {
        PassOutcome::Applied(Rewrite::CompressRows).into()
    } else if graph.factors.len() < initial_count {
        PassOutcome::Applied(Rewrite::MergeFactors).into()
    } else {
        PassOutcome::NoCandidates.into()
    }
}
