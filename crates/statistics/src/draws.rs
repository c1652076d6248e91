//! Unweighted or weighted draws, for the statistics that apply to both.

use std::borrow::Cow;

use crate::chains::Chains;
use crate::ess::estimate_raw_ess;
use crate::estimate::Estimate;
use crate::lanes::compute_mean_and_variance;

use crate::weights::Weights;

/// The draws of one scalar.
#[derive(Clone, Copy, Debug)]
pub enum Draws<'a> {
    /// Draws from Markov chains, with equal weights.
    Chains(Chains<'a>),
    /// Independent draws, one for each weight. Those of zero weight are ignored, even NaN.
    Weighted(&'a [f64], &'a Weights),
}

impl<'a> From<Chains<'a>> for Draws<'a> {
    fn from(chains: Chains<'a>) -> Self {
        Self::Chains(chains)
    }
}

impl<'a> Draws<'a> {
    /// Every draw, whatever its weight.
    pub fn values(self) -> &'a [f64] {
        match self {
            Self::Chains(chains) => chains.pooled(),
            Self::Weighted(values, _) => values,
        }
    }

    /// The mean and the variance. Equal weights give the usual unbiased variance.
    pub fn mean_and_variance(self) -> (f64, f64) {
        match self {
            Self::Chains(chains) => compute_mean_and_variance(chains.pooled()),
            Self::Weighted(values, weights) => {
                let (mean, variance) = weights.compute_moments(values);
                (mean.estimate, variance)
            }
        }
    }

    /// The mean, with its Monte Carlo standard error.
    pub fn mean(self) -> Estimate {
        match self {
            Self::Chains(chains) => {
                let (estimate, variance) = self.mean_and_variance();
                Estimate {
                    estimate,
                    se: if variance == 0.0 { 0.0 } else { (variance / estimate_raw_ess(chains)).sqrt() },
                }
            }
            Self::Weighted(values, weights) => weights.compute_moments(values).0,
        }
    }

    /// Other values from the same chains, or under the same weights.
    pub fn with_values<'b>(self, values: &'b [f64]) -> Draws<'b>
    where
        'a: 'b,
    {
        match self {
            Self::Chains(chains) => Draws::Chains(Chains { values, count: chains.count }),
            Self::Weighted(_, weights) => Draws::Weighted(values, weights),
        }
    }

    /// The draws of positive weight, and the probability of each.
    pub(crate) fn select_support(self) -> (Cow<'a, [f64]>, Cow<'a, [f64]>) {
        match self {
            Self::Chains(chains) => {
                let values = chains.pooled();
                (values.into(), vec![(values.len() as f64).recip(); values.len()].into())
            }
            Self::Weighted(values, weights) => weights.select_support(values),
        }
    }
}
