//! The criteria that a run must meet, shared by the stopping rule and the diagnostics.

use essaim_diagnostics::Shortfall;
use essaim_statistics::Summary;

/// The largest standard error of a log evidence that passes.
pub(crate) const MAX_EVIDENCE_SE: f64 = 0.1;
/// The tail ESS must reach this fraction of the bulk target.
const TAIL_ESS_FRACTION: f64 = 0.25;

/// The precision that every monitored scalar must reach.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ConvergenceCriteria {
    pub ess: f64,
    pub rhat: f64,
}

impl ConvergenceCriteria {
    /// About how many times longer the run must be for this scalar to pass: by its ESS, and by its R-hat.
    ///
    /// A statistic that is undefined, as for a constant, passes. R̂² − 1 falls as one over the length.
    pub fn estimate_length_ratios(self, summary: &Summary) -> [f64; 2] {
        let ess_ratio = f64::max(self.ess / summary.ess_bulk, TAIL_ESS_FRACTION * self.ess / summary.ess_tail);
        let rhat_ratio = (summary.rhat.powi(2) - 1.0) / (self.rhat.powi(2) - 1.0);
        [ess_ratio.max(0.0), rhat_ratio.max(0.0)]
    }

    /// The larger of the two ratios. The scalar passes if it is at most 1.
    pub fn estimate_length_ratio(self, summary: &Summary) -> f64 {
        let [ess_ratio, rhat_ratio] = self.estimate_length_ratios(summary);
        ess_ratio.max(rhat_ratio)
    }

    /// The statistics that miss their limits. The tail ESS counts only once the bulk ESS passes.
    pub fn find_shortfalls(self, summary: &Summary) -> Vec<Shortfall> {
        let mut shortfalls = Vec::new();
        if summary.rhat > self.rhat {
            shortfalls.push(Shortfall::Rhat { value: summary.rhat, limit: self.rhat });
        }
        let min_tail_ess = TAIL_ESS_FRACTION * self.ess;
        if summary.ess_bulk < self.ess {
            shortfalls.push(Shortfall::BulkEss { value: summary.ess_bulk, limit: self.ess });
        } else if summary.ess_tail < min_tail_ess {
            shortfalls.push(Shortfall::TailEss { value: summary.ess_tail, limit: min_tail_ess });
        }
        shortfalls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRITERIA: ConvergenceCriteria = ConvergenceCriteria { ess: 1000.0, rhat: 1.01 };

    fn build_summary(ess_bulk: f64, ess_tail: f64, rhat: f64) -> Summary {
        Summary { mean: 0.0, sd: 1.0, q2_5: -2.0, median: 0.0, q97_5: 2.0, mcse: 0.1, ess_bulk, ess_tail, rhat }
    }

    #[test]
    fn takes_length_ratio_from_worst_statistic() {
        assert_eq!(CRITERIA.estimate_length_ratio(&build_summary(500.0, 500.0, 1.0)), 2.0);
        assert_eq!(CRITERIA.estimate_length_ratio(&build_summary(2000.0, 50.0, 1.0)), 5.0);
        assert!((CRITERIA.estimate_length_ratio(&build_summary(2000.0, 2000.0, 1.03)) - 3.03).abs() < 0.01);
        assert_eq!(CRITERIA.estimate_length_ratio(&build_summary(f64::NAN, f64::NAN, f64::NAN)), 0.0);
    }

    #[test]
    fn lists_only_statistics_that_miss_their_limits() {
        assert_eq!(CRITERIA.find_shortfalls(&build_summary(1000.0, 250.0, 1.01)), []);
        let expected = [Shortfall::Rhat { value: 1.2, limit: 1.01 }, Shortfall::TailEss { value: 40.0, limit: 250.0 }];
        assert_eq!(CRITERIA.find_shortfalls(&build_summary(1000.0, 40.0, 1.2)), expected);
    }
}
