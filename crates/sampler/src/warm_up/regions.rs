//! Estimates of the mass of the region around each lane, by optimization and the Laplace approximation.

use essaim_math::matrix::cholesky;
use essaim_math::{LANES, Lanes, Mask, columns};
use essaim_mcmc::KernelStats;
use essaim_optimize::{Objective, estimate_precision};
use essaim_target::Target;

use crate::thresholds::regions;

/// The local optimum of each lane over the continuous coordinates, given its integers.
pub(super) struct Regions {
    pub optima: Vec<Lanes>,
    pub log_densities: Lanes,
    /// Up to a constant that all lanes share. It omits the volume above [`regions::MAX_HESSIAN_DIMENSION`].
    pub log_masses: Lanes,
    /// The conditional standard deviation of each continuous coordinate, or 1 where the volume is omitted.
    pub std_devs: Vec<Lanes>,
    /// The lanes whose optimum is known to have a positive definite precision.
    pub concave_lanes: Mask,
}

impl Regions {
    pub fn estimate(target: &mut dyn Target, point: &[Lanes], stats: &mut KernelStats) -> Self {
        let (mut optima, dimension) = (point.to_vec(), target.space().continuous_count);
        let log_densities = if dimension == 0 {
            stats.evaluate_log_density(target, point)
        } else {
            let mut objective = Objective::new(target);
            let maxima = objective.maximize(&mut optima, regions::MAX_EVALUATION_COUNT, regions::TOLERANCE);
            stats.gradient_count += objective.evaluation_count;
            stats.cost += objective.cost;
            maxima
        };
        let (mut log_masses, mut std_devs) = (log_densities, vec![Lanes::splat(1.0); dimension]);
        let mut concave_lanes = if dimension == 0 { Mask::ALL } else { Mask::NONE };
        let has_volume = (1..=regions::MAX_HESSIAN_DIMENSION).contains(&dimension);
        for lane in log_densities.mask_where(|log_density| has_volume && log_density.is_finite()).lanes() {
            let precision = estimate_precision(target, &columns::extract_lane(&optima, lane));
            stats.count_gradients(target, regions::HESSIAN_PASS_COUNT * (dimension + 1).div_ceil(LANES));
            let scales = precision.diagonal().map(|curvature| curvature.abs().max(regions::MIN_CURVATURE).powf(-0.5));
            columns::set_lane(&mut std_devs, lane, scales.as_slice());
            log_masses[lane] += match cholesky(precision) {
                Some(factor) => {
                    concave_lanes = concave_lanes | Mask(1 << lane);
                    -factor.diagonal().map(|pivot| pivot.max(regions::MIN_CURVATURE.sqrt()).ln()).sum()
                }
                None => scales.map(f64::ln).sum(),
            };
        }
        Self { optima, log_densities, log_masses, std_devs, concave_lanes }
    }
}
