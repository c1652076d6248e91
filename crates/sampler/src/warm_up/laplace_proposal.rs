//! Independence Metropolis-Hastings from the normal approximation at the mode, with no other warm-up.
//!
//! Large data make a density expensive and its posterior nearly normal, so adapting local kernels would be most of the run.

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::matrix::Vector;
use essaim_math::{LANES, Lanes, Stream};
use essaim_mcmc::{ChainState, Kernel};
use essaim_optimize::{Mode, ModeSearch};

use super::autocorrelation::MixingStats;
use super::window::{WindowRunner, WindowStats};
use crate::thresholds::laplace;

impl WindowRunner<'_, '_, '_> {
    /// Replaces the local kernel by that proposal if the density is expensive, and a trial accepts most of its draws
    /// with light-tailed weights. Returns the statistics of the trial.
    pub fn try_laplace_proposal(&mut self, mut search: ModeSearch, stream: &mut Stream) -> Option<WindowStats> {
        let [Kernel::Hamiltonian(local_kernel)] = &self.kernel.local_kernels.kernels[..] else { return None };
        (self.target.space().density_cost >= laplace::MIN_DENSITY_COST && !search.is_truncated).then_some(())?;
        // It runs too if sampling meets an outlying weight.
        let fallback = local_kernel.clone().with_covariance_factor(&search.modes[0].covariance_factor)?;
        self.move_to_mean(&mut search.modes[0], stream);
        let fit = essaim_pmc::build_laplace_proposal(self.target.space(), &search).ok()?;
        let mut state = ChainState::new(self.batch.point().to_vec(), stream.split());
        let (trial, sampler) =
            self.run_independence_trial(&fit, laplace::TRIAL_LENGTH, &mut state, &MixingStats::default());
        (sampler.stats.acceptance_rate()? >= laplace::MIN_ACCEPTANCE_RATE && !sampler.has_outlying_weight())
            .then_some(())?;
        self.batch.chains.state = state;
        self.kernel.local_kernels.kernels[0] = fallback.into();
        (self.kernel.proposal, self.kernel.independence_only) = (Some(fit.mixture), true);
        Some(trial)
    }

    /// Moves `mode` by one Newton step on the expected log density under its normal approximation. That removes the
    /// linear part of the log weights, which skewness causes. Antithetic pairs cancel the normal part of the gradient.
    fn move_to_mean(&mut self, mode: &mut Mode, stream: &mut Stream) {
        let (dimension, factor) = (mode.point.len(), &mode.covariance_factor);
        let [mut noise, mut offsets, mut point, mut gradient] = [(); 4].map(|()| vec![Lanes::ZERO; dimension]);
        let mut gradient_sum = Vector::zeros(dimension);
        for _ in 0..laplace::MEAN_BATCH_COUNT {
            stream.fill_normal(&mut noise);
            for values in &mut noise {
                *values = Lanes::from_fn(|lane| if lane % 2 == 0 { values[lane] } else { -values[lane - 1] });
            }
            columns::multiply_transposed(&mut offsets, &factor.transpose(), MatrixStructure::Upper, &noise);
            columns::add_broadcast(&mut point, &offsets, 1.0, &mode.point);
            self.target.log_density_and_gradient(&point, &mut gradient);
            gradient_sum += Vector::from_iterator(dimension, gradient.iter().map(|derivatives| derivatives.sum()));
        }
        self.stats.count_gradients(self.target, laplace::MEAN_BATCH_COUNT);
        let step = factor.tr_mul(&gradient_sum) / (LANES * laplace::MEAN_BATCH_COUNT) as f64;
        // A step that is not finite fails this test too.
        if step.norm() < laplace::MAX_MEAN_DISTANCE {
            mode.point.iter_mut().zip(&(factor * step)).for_each(|(value, shift)| *value += shift);
        }
    }
}
