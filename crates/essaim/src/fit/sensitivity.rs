//! The sensitivity of a fit to its priors, which needs neither the model nor the data.

use essaim_statistics::PowerSensitivity;

use crate::Fit;

const MAX_DRAW_COUNT: usize = 4000;

/// Equally probable draws, and the sum at each of the log priors that are scaled.
pub(crate) struct PriorScaling {
    pub draw_indices: Vec<usize>,
    log_priors: Vec<f64>,
}

impl Fit {
    /// Scales the priors of the monitored real scalars that depend on no other node. A hierarchical prior is part of
    /// the model's structure, and is left as it is. Returns `None` if there are no such scalars or no draws.
    pub(crate) fn prepare_prior_scaling(&self) -> Option<PriorScaling> {
        let priors = &self.description().priors;
        (!priors.is_empty() && self.draws.length() > 0 && !self.options().prior_only).then_some(())?;
        let draw_indices = self.subsample_draws(MAX_DRAW_COUNT);
        let mut log_priors = vec![0.0; draw_indices.len()];
        for (column, prior) in priors {
            prior.add_log_densities(&self.gather_column(*column, &draw_indices), &mut log_priors);
        }
        Some(PriorScaling { draw_indices, log_priors })
    }

    pub(crate) fn gather_column(&self, column: usize, draw_indices: &[usize]) -> Vec<f64> {
        let values = self.draws.column(column);
        draw_indices.iter().map(|&index| values[index]).collect()
    }

    pub(crate) fn measure_prior_sensitivity(&self, scaling: &PriorScaling, column: usize) -> PowerSensitivity {
        PowerSensitivity::new(&self.gather_column(column, &scaling.draw_indices), &scaling.log_priors)
    }
}
