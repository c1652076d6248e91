//! The initial particles of the completion schemes, from short Gibbs chains.
//!
//! A completion weight measures only the mode that its particle is in, so these chains also test for multimodality.

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_optimize::MIN_MODE_SEPARATION;

use super::gibbs::{GibbsStage, GibbsSweep};
use crate::particles::{Moments, ParticleSet, find_max};
use crate::{Context, Error, WeightDiagnostic};

/// The dispersion of the initial values of each group of eight chains.
const INIT_SCALES: [f64; 4] = [1.0, 1.0, 1.5, 2.5];
const WARMUP_SWEEP_COUNT: usize = 30;
const RETAINED_SWEEP_COUNT: usize = 32;
/// Each chain is evaluated at its initial point and after each retained sweep.
pub(super) const EVALUATION_COUNT: u64 = (INIT_SCALES.len() * LANES * (1 + RETAINED_SWEEP_COUNT)) as u64;
/// A chain whose mean log density is this far below the best is stuck in a region of negligible mass.
const MAX_LOG_DENSITY_DEFICIT: f64 = 8.0;

pub(super) fn draw_initial_particles(
    sweep: &mut GibbsSweep,
    group_count: usize,
    stream: &mut Stream,
    context: Context,
) -> Result<(ParticleSet, Option<WeightDiagnostic>), Error> {
    let dimension = sweep.target.space().dimension();
    let (mut states, mut mean_log_densities) = (ParticleSet::zeros(dimension, 0), Vec::new());
    for init_scale in INIT_SCALES {
        let mut initial_point = vec![Lanes::ZERO; dimension];
        let is_feasible = sweep.target.initialize_point(&mut initial_point, init_scale, stream);
        let Some(feasible_point) = is_feasible.lanes().next().map(|lane| columns::extract_lane(&initial_point, lane))
        else {
            continue;
        };
        columns::copy_where(&mut initial_point, !is_feasible, &columns::splat(&feasible_point));
        let (mut point, mut mean_log_density) =
            (ParticleSet { dimension, group_count: 1, values: initial_point.clone() }, Lanes::ZERO);
        for iteration in 0..WARMUP_SWEEP_COUNT + RETAINED_SWEEP_COUNT {
            context.report_progress(0)?;
            sweep.stages.iter_mut().flatten().for_each(|block| block.draw(&mut point.values, stream));
            let is_nonfinite = point
                .values
                .iter()
                .fold(Mask::NONE, |is_nonfinite, value| is_nonfinite | !value.mask_where(f64::is_finite));
            columns::copy_where(&mut point.values, is_nonfinite, &initial_point);
            if iteration >= WARMUP_SWEEP_COUNT {
                mean_log_density =
                    mean_log_density + sweep.target.log_density(&point.values) / RETAINED_SWEEP_COUNT as f64;
                states.append(&point);
            }
        }
        mean_log_densities.push(mean_log_density);
    }
    let chains = select_chains(&mean_log_densities);
    if chains.is_empty() {
        return Err(Error::NoFeasiblePoint);
    }
    let get_state_index = |chain: usize, iteration: usize| {
        (chain / LANES * RETAINED_SWEEP_COUNT + iteration % RETAINED_SWEEP_COUNT) * LANES + chain % LANES
    };

    let compute_chain_moments = |&chain: &usize| {
        let indices = Vec::from_iter((0..RETAINED_SWEEP_COUNT).map(|iteration| get_state_index(chain, iteration)));
        states.select_particles(&indices).compute_moments(0.0)
    };
    let moments: Vec<Moments> = chains.iter().map(compute_chain_moments).collect();
    let mut parameters = sweep.stages[GibbsStage::Parameters as usize].iter().flat_map(|block| block.coordinates());
    let separated_coordinate = parameters.find(|&&coordinate| are_chains_separated(&moments, coordinate));
    let diagnostic =
        separated_coordinate.map(|&index| WeightDiagnostic::SeveralModes(sweep.target.coordinate_name(index)));

    let indices =
        (0..LANES * group_count).map(|slot| get_state_index(chains[slot % chains.len()], slot / chains.len()));
    Ok((states.select_particles(&Vec::from_iter(indices)), diagnostic))
}

/// Returns the chains that are not stuck in a region of negligible mass.
fn select_chains(mean_log_densities: &[Lanes]) -> Vec<usize> {
    let threshold = find_max(mean_log_densities).value - MAX_LOG_DENSITY_DEFICIT;
    (0..LANES * mean_log_densities.len())
        .filter(|chain| mean_log_densities[chain / LANES][chain % LANES] > threshold)
        .collect()
}

/// Whether the chains with these `moments` are in different modes of `coordinate`.
fn are_chains_separated(moments: &[Moments], coordinate: usize) -> bool {
    let means = moments.iter().map(|chain| chain.means[coordinate]);
    let range = means.clone().fold(f64::MIN, f64::max) - means.fold(f64::MAX, f64::min);
    let std_dev = moments.iter().map(|chain| chain.std_devs[coordinate]).sum::<f64>() / moments.len() as f64;
    range > MIN_MODE_SEPARATION * std_dev
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excludes_chains_with_low_density() {
        assert_eq!(select_chains(&[Lanes::from_fn(|lane| -3.0 * lane as f64)]), [0, 1, 2]);
    }

    #[test]
    fn detects_chains_in_separate_modes() {
        let moments = [[0.0, 0.0], [15.9, 16.1]].map(|means| Moments { means: means.into(), std_devs: vec![2.0; 2] });
        assert!(!are_chains_separated(&moments, 0));
        assert!(are_chains_separated(&moments, 1));
    }
}
