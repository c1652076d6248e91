//! Quantiles of unweighted or weighted draws.

use crate::draws::Draws;
use crate::marginal::Marginal;
use crate::sort::{SortOrder, interpolate_quantile};

impl Draws<'_> {
    /// Quantiles as defined for [`crate::Summary`]. `None` if there are no draws, if one is NaN, or if a weighted draw
    /// is infinite.
    pub fn quantiles<const N: usize>(self, probabilities: [f64; N]) -> Option<[f64; N]> {
        match self {
            Self::Chains(chains) => SortOrder::can_sort(chains.pooled()).then(|| {
                let mut order = SortOrder::default();
                order.sort(chains.pooled());
                probabilities.map(|probability| interpolate_quantile(order.sorted(), probability))
            }),
            Self::Weighted(..) => {
                let marginal = Marginal::new(self)?;
                Some(probabilities.map(|probability| marginal.quantile(probability)))
            }
        }
    }
}
