//! The deviance information criterion (Spiegelhalter et al. 2002).

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::draws::Draws;
use crate::estimate::Estimate;

/// DIC and its two parts, with Monte Carlo standard errors. Lower is better; [`Estimate::minus`] compares two fits.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Dic {
    /// The posterior mean of the deviance.
    pub mean_deviance: Estimate,
    /// The effective number of parameters, pD.
    pub penalty: Estimate,
    /// Their sum.
    pub dic: Estimate,
}

impl Dic {
    /// With pD as half the variance of the deviance (Gelman et al. 2004), as in jagsUI and R2jags.
    pub fn from_variance(deviance: Draws) -> Self {
        let (mean, variance) = deviance.mean_and_variance();
        let terms: Vec<f64> = deviance.values().iter().map(|value| 0.5 * (value - mean).powi(2)).collect();
        let mut dic = Self::from_terms(deviance, &terms);
        // The terms give the standard errors, but their mean is the biased variance.
        dic.penalty.estimate = 0.5 * variance;
        dic.dic.estimate = mean + 0.5 * variance;
        dic
    }

    /// With pD as the mean of `penalty`: draws of Plummer's (2002) divergence between the predictions of two
    /// independent chains, as in rjags. None unless there is one for each draw of the deviance, in its order.
    pub fn from_penalty(deviance: Draws, penalty: &[f64]) -> Option<Self> {
        (penalty.len() == deviance.values().len()).then(|| Self::from_terms(deviance, penalty))
    }

    fn from_terms(deviance: Draws, penalty: &[f64]) -> Self {
        let sums: Vec<f64> = zip(deviance.values(), penalty).map(|(deviance, penalty)| deviance + penalty).collect();
        let [mean_deviance, penalty, dic] =
            [deviance.values(), penalty, &sums].map(|values| deviance.with_values(values).mean());
        Self { mean_deviance, penalty, dic }
    }
}
