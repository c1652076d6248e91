//! The initial values of chains.

mod blocks;
mod modes;

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_mcmc::{EfficiencyModel, KernelStats, ModeJump};
use essaim_optimize::{ModeSearch, select_dense_coordinates};
use essaim_target::{Component, Target};

use self::blocks::{BlockTarget, build_conditional_densities};
use self::modes::Modes;
use crate::Error;
use crate::lanes::{assign_round_robin, find_max};
use crate::names::CoordinateNames;
use crate::thresholds::{self, init};

/// The initial values of replicate chains.
#[derive(Clone, Debug, PartialEq)]
pub enum InitStrategy {
    /// One of the target's initial points, for all chains.
    Common,
    /// A different initial point for each chain.
    Dispersed,
    /// The current states of the original chains, assigned round-robin.
    Warm,
    /// These coordinates, for all chains.
    At(Vec<f64>),
}

/// Returns eight dispersed points at which the log density is finite.
pub(crate) fn find_initial_points(
    target: &mut dyn Target,
    names: &CoordinateNames,
    stream: &mut Stream,
) -> Result<Vec<Lanes>, Error> {
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    let (mut candidate, mut initialized) = (point.clone(), Mask::NONE);
    for attempt in 0..init::MAX_ATTEMPTS {
        let feasible = target.initialize_point(&mut candidate, 1.0, stream);
        // A lane prefers its own candidate, since the user may have given initial values for each chain.
        columns::copy_where(&mut point, feasible & !initialized, &candidate);
        let unused = feasible & initialized;
        initialized = initialized | feasible;
        for (source, destination) in unused.lanes().zip((!initialized).lanes()) {
            columns::set_lane(&mut point, destination, &columns::extract_lane(&candidate, source));
            initialized = initialized | Mask(1 << destination);
        }
        if initialized == Mask::ALL || initialized.any() && attempt >= init::MIN_ATTEMPTS {
            fill_other_lanes(&mut point, initialized);
            redraw_overflowing_points(target, &mut point, stream);
            return Ok(point);
        }
    }
    Err(Error::NoInitialValues(if point.is_empty() { "the unknowns".to_owned() } else { names.format_all() }))
}

/// What the mode search contributes to warm-up.
#[derive(Default)]
pub(crate) struct ModeSummary {
    /// The largest number of significant modes in any block. It is 0 without a search.
    pub mode_count: usize,
    /// A kernel for each block with several.
    pub jumps: Vec<ModeJump>,
    /// Whether the posterior is small and irregular enough for a grid proposal.
    pub needs_grid: bool,
    /// The search, if it found one mode whose normal approximation is accurate.
    pub normal_mode: Option<ModeSearch>,
}

/// Moves feasible points toward the typical set, by a mode search and by optimization.
pub(crate) fn refine_initial_points(
    target: &mut dyn Target,
    point: &mut Vec<Lanes>,
    model: EfficiencyModel,
    stream: &mut Stream,
    stats: &mut KernelStats,
) -> ModeSummary {
    use thresholds::modes::{BASE_BUDGET, BUDGET_FRACTION, MAX_DIMENSION};
    let budget = BASE_BUDGET + BUDGET_FRACTION * model.target_ess / LANES as f64 * model.storage_cost;
    let dimension = target.space().dimension();
    if dimension > MAX_DIMENSION || select_dense_coordinates(target.space()).len() < dimension {
        optimize_points(target, point, stats);
        let components = target.find_components(MAX_DIMENSION);
        let needs_grid = essaim_pmc::needs_grid(target, &[]);
        return ModeSummary { needs_grid, ..search_blocks(target, components, point, budget, stream, stats) };
    }
    let modes = Modes::search(target, budget, stream, stats);
    let needs_grid = modes.needs_grid(target);
    if let Some(draws) = modes.draw_from_laplace(target, stream, stats) {
        *point = draws;
        return ModeSummary { mode_count: 1, jumps: Vec::new(), needs_grid, normal_mode: Some(modes.search) };
    }
    optimize_points(target, point, stats);
    modes.relocate_chains(point);
    // The modes of independent components multiply, so each component gets its own jumps.
    let components = if modes.len() > 1 { target.find_components(MAX_DIMENSION) } else { Vec::new() };
    if components.is_empty() {
        return ModeSummary {
            mode_count: modes.len(),
            jumps: Vec::from_iter(modes.build_jump((0..dimension).collect())),
            needs_grid,
            normal_mode: None,
        };
    }
    ModeSummary {
        mode_count: modes.len(),
        needs_grid,
        ..search_blocks(target, components, point, budget, stream, stats)
    }
}

/// Searches each of `components`, then the other top-level coordinates given the rest of the best chain.
fn search_blocks(
    target: &mut dyn Target,
    components: Vec<Box<dyn Component>>,
    point: &mut [Lanes],
    budget: f64,
    stream: &mut Stream,
    stats: &mut KernelStats,
) -> ModeSummary {
    let log_densities = evaluate_log_density(target, point, stats);
    let best_lane = log_densities.mask_where(|value| value == find_max(log_densities)).lanes().next().unwrap_or(0);
    let origin = columns::extract_lane(point, best_lane);
    let conditionals = build_conditional_densities(target, &components, &origin);
    let (conditional_count, block_count) = (conditionals.len(), conditionals.len() + components.len());
    let mut summary = ModeSummary::default();
    for (index, density) in conditionals.into_iter().chain(components).enumerate() {
        let (coordinates, is_conditional) = (density.coordinates().to_vec(), index < conditional_count);
        let mut values: Vec<Lanes> = coordinates.iter().map(|&coordinate| point[coordinate]).collect();
        let mut block = BlockTarget::new(target, density, values.clone());
        let modes = Modes::search(&mut block, budget / block_count as f64, stream, stats);
        if is_conditional {
            // The modes hold only together with the other coordinates of `origin`.
            for lane in modes.relocate_chains(&mut values).lanes() {
                columns::set_lane(point, lane, &origin);
            }
        } else if let Some(draws) = modes.draw_from_laplace(&mut block, stream, stats) {
            values = draws;
        } else {
            modes.relocate_chains(&mut values);
        }
        coordinates.iter().zip(values).for_each(|(&coordinate, value)| point[coordinate] = value);
        summary.mode_count = summary.mode_count.max(modes.len());
        summary.jumps.extend(modes.build_jump(coordinates));
    }
    summary
}

/// Evaluates the log density, with the gradient if there is one: a target may compile the density alone on first use.
fn evaluate_log_density(target: &mut dyn Target, point: &[Lanes], stats: &mut KernelStats) -> Lanes {
    if target.space().gradient_cost.is_none() {
        return stats.evaluate_log_density(target, point);
    }
    stats.count_gradients(target, 1);
    target.log_density_and_gradient(point, &mut vec![Lanes::ZERO; target.space().continuous_count])
}

/// Draws less dispersed points for lanes whose log density is so low that rounding removes all terms but one, as when
/// a large covariate is in an exponent.
fn redraw_overflowing_points(target: &mut dyn Target, point: &mut [Lanes], stream: &mut Stream) {
    let mut log_density = evaluate_log_density(target, point, &mut KernelStats::default());
    let mut candidate = point.to_vec();
    for scale in init::OVERFLOW_SCALES {
        let overflowing = log_density.mask_where(|value| value < init::OVERFLOW_LOG_DENSITY);
        if !overflowing.any() {
            break;
        }
        let feasible = target.initialize_point(&mut candidate, scale, stream);
        let candidate_log_density = evaluate_log_density(target, &candidate, &mut KernelStats::default());
        let improved = overflowing & feasible & (log_density * init::OVERFLOW_REDUCTION).simd_lt(candidate_log_density);
        columns::copy_where(point, improved, &candidate);
        log_density = improved.select(candidate_log_density, log_density);
    }
}

/// Overwrites the lanes outside `sources` with those inside, round-robin.
fn fill_other_lanes(point: &mut [Lanes], sources: Mask) {
    for (source, destination) in assign_round_robin(sources) {
        point.iter_mut().for_each(|values| values[destination] = values[source]);
    }
}

/// Partly maximizes the log density in each lane, which is much faster than a chain's transient.
///
/// Standardized coordinates keep their random values, and the optimizer stops once its gains are within a typical
/// draw's distance from the maximum: the joint mode of a hierarchical model is the neck of a funnel, far from its mass.
fn optimize_points(target: &mut dyn Target, point: &mut [Lanes], stats: &mut KernelStats) {
    let space = target.space();
    let coordinates: Vec<usize> = (0..space.continuous_count)
        .filter(|coordinate| !space.standardised.contains(coordinate) && !space.discontinuous.contains(coordinate))
        .collect();
    if coordinates.is_empty() || space.gradient_cost.is_none() {
        return;
    }
    let mut values: Vec<Lanes> = coordinates.iter().map(|&coordinate| point[coordinate]).collect();
    let mut full_gradient = vec![Lanes::ZERO; space.continuous_count];
    let objective = |values: &[Lanes], gradient: &mut [Lanes]| {
        coordinates.iter().zip(values).for_each(|(&coordinate, &value)| point[coordinate] = value);
        stats.count_gradients(target, 1);
        let log_density = target.log_density_and_gradient(point, &mut full_gradient);
        coordinates.iter().zip(gradient).for_each(|(&coordinate, derivative)| *derivative = full_gradient[coordinate]);
        log_density
    };
    let tolerance = init::BASE_TOLERANCE + init::TOLERANCE_PER_COORDINATE * coordinates.len() as f64;
    let log_density =
        essaim_optimize::maximize(objective, coordinates.len(), &mut values, init::MAX_OPTIMIZER_ITERATIONS, tolerance);
    coordinates.iter().zip(values).for_each(|(&coordinate, value)| point[coordinate] = value);
    fill_other_lanes(point, !find_negligible_optima(log_density, point.len()));
}

/// Returns the lanes whose log density is so far below the best that no volume compensates for it. Their gradients
/// would distort the initial metric.
fn find_negligible_optima(log_density: Lanes, dimension: usize) -> Mask {
    let threshold = find_max(log_density) - init::BASE_DEFICIT - init::DEFICIT_PER_COORDINATE * dimension as f64;
    log_density.mask_where(|value| value < threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejects_optima_far_below_best() {
        let log_density = Lanes::from_fn(|lane| -200.0 * lane as f64);
        assert_eq!(find_negligible_optima(log_density, 1).lanes().collect::<Vec<_>>(), [6, 7]);
        assert!(!find_negligible_optima(log_density, 10).any());
    }
}
