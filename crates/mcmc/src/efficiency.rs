//! The cost of an effective draw, which every decision in warm-up minimizes.

use essaim_math::LANES;

/// The ESS of folded draws at which R-hat is reliably below 1.01, with sixteen half chains.
const MIN_FOLDED_ESS: f64 = 1500.0;
const MIN_FOLDED_WEIGHT: f64 = 0.3;
/// The lower bound limits the gain that is attributed to antithetic chains.
const MIN_AUTOCORRELATION: f64 = -0.55;
const MAX_AUTOCORRELATION: f64 = 1.0 - 1e-6;
/// The exclusive upper bound on the thinning interval.
const THIN_LIMIT: usize = 5000;
/// Candidate intervals grow by one part in this many.
const THIN_GROWTH_DIVISOR: usize = 4;
/// Thinning must reduce the cost to this fraction, because the autocorrelation may be overestimated.
const MAX_COST_RATIO_TO_UNTHINNED: f64 = 0.85;
/// The same, for a longer interval against a shorter one.
const MAX_COST_RATIO_TO_THINNED: f64 = 0.97;

/// The objective of adaptation: the requested ESS, and the cost of retaining a draw.
#[derive(Clone, Copy, Debug)]
pub struct EfficiencyModel {
    /// The requested bulk ESS.
    pub target_ess: f64,
    /// The cost of recording, summarizing and writing one draw of eight chains.
    pub storage_cost: f64,
}

/// The maximum lag-one autocorrelations over the variables of a chain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Autocorrelations {
    /// Of the values.
    pub bulk: f64,
    /// Of the absolute deviations from the mean. It is high in antithetic chains, whose `bulk` is low.
    pub folded: f64,
}

/// A thinning interval, with the resulting cost of an effective draw.
#[derive(Clone, Copy, Debug)]
pub struct ThinningCost {
    /// The number of iterations for each retained draw.
    pub thin: usize,
    /// The cost of one effective draw in each of eight chains.
    pub cost: f64,
}

impl EfficiencyModel {
    /// Returns the required folded ESS as a fraction of the required bulk ESS.
    pub(crate) fn compute_folded_weight(&self) -> f64 {
        (MIN_FOLDED_ESS / self.target_ess).clamp(MIN_FOLDED_WEIGHT, 1.0)
    }

    /// Returns the cheapest thinning of a first-order autoregressive chain.
    pub fn optimize_thinning(&self, autocorrelations: Autocorrelations, iteration_cost: f64) -> ThinningCost {
        let folded_weight = self.compute_folded_weight();
        let evaluate_thinning = |thin: usize| {
            let compute_time = |autocorrelation: f64| {
                let thinned = autocorrelation.clamp(MIN_AUTOCORRELATION, MAX_AUTOCORRELATION).powi(thin as i32);
                (1.0 + thinned) / (1.0 - thinned)
            };
            let time = compute_time(autocorrelations.bulk).max(folded_weight * compute_time(autocorrelations.folded));
            ThinningCost { thin, cost: time * (thin as f64 * iteration_cost + self.storage_cost) }
        };
        let mut best = evaluate_thinning(1);
        let intervals = std::iter::successors(Some(2), |thin| Some(thin + 1 + thin / THIN_GROWTH_DIVISOR));
        for thin in intervals.take_while(|&thin| thin < THIN_LIMIT) {
            let candidate = evaluate_thinning(thin);
            let max_ratio = if best.thin == 1 { MAX_COST_RATIO_TO_UNTHINNED } else { MAX_COST_RATIO_TO_THINNED };
            if candidate.cost < max_ratio * best.cost {
                best = candidate;
            } else if thin > 2 * (best.thin + 1) {
                break;
            }
        }
        best
    }

    /// Returns the cost of the entire run, if one effective draw in each of eight chains costs `effective_draw_cost`.
    pub fn project_run_cost(&self, effective_draw_cost: f64) -> f64 {
        effective_draw_cost * self.target_ess.max(MIN_FOLDED_ESS) / LANES as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thins_only_if_storage_dominates_a_correlated_chain() {
        let select_thin = |autocorrelation: f64, storage_cost: f64| {
            let model = EfficiencyModel { target_ess: 1000.0, storage_cost };
            model.optimize_thinning(Autocorrelations { bulk: autocorrelation, folded: autocorrelation }, 1.0).thin
        };
        assert_eq!(select_thin(0.0, 1000.0), 1);
        assert_eq!(select_thin(0.9, 0.0), 1);
        assert!(select_thin(0.9, 1000.0) > 20);
    }

    #[test]
    fn projects_at_least_the_ess_that_rhat_needs() {
        let project = |target_ess| EfficiencyModel { target_ess, storage_cost: 0.0 }.project_run_cost(8.0);
        assert_eq!([project(10.0), project(4000.0)], [MIN_FOLDED_ESS, 4000.0]);
    }
}
