//! The assignment of a kernel to each coordinate.

use std::collections::HashSet;

use essaim_math::Lanes;
use essaim_mcmc::{
    AdaptiveMetropolis, CollapsedGibbs, Gibbs, Hamiltonian, Kernel, KernelKind, MetropolisHastings, ModeJump,
    PairExchange, SingleSiteMetropolis, Slice, Sweep, Transition, UnitTransfer, UnsupportedCoordinate,
};
use essaim_target::{ParameterSpace, SmoothCount, Target};

use crate::names::CoordinateNames;
use crate::thresholds::assignment;
use crate::{Error, Settings};

/// The kernels with which warm-up begins.
pub(crate) struct Assignment {
    pub sweep: Sweep,
    /// Whether the user specified a kernel or a proposal, so that warm-up must not replace any.
    pub is_user_specified: bool,
}

/// An assignment in progress.
struct SweepBuilder {
    kernels: Vec<Kernel>,
    is_assigned: Vec<bool>,
    is_sum_constrained: Vec<bool>,
}

impl SweepBuilder {
    fn new(space: &ParameterSpace) -> Self {
        let mut is_sum_constrained = vec![false; space.dimension()];
        space.sum_constraints.iter().flatten().for_each(|&coordinate| is_sum_constrained[coordinate] = true);
        Self { kernels: Vec::new(), is_assigned: vec![false; space.dimension()], is_sum_constrained }
    }

    /// Appends `kernel`, unless it has no coordinates.
    fn add_kernel(&mut self, kernel: impl Into<Kernel>) {
        let kernel = kernel.into();
        kernel.coordinates().iter().for_each(|&coordinate| self.is_assigned[coordinate] = true);
        if !kernel.coordinates().is_empty() {
            self.kernels.push(kernel);
        }
    }

    fn check_unconstrained(&self, coordinates: &[usize]) -> Result<(), UnsupportedCoordinate> {
        let reason = "its sum with other counts is known, so it can only exchange units with them";
        match coordinates.iter().find(|&&coordinate| self.is_sum_constrained[coordinate]) {
            Some(&coordinate) => Err(UnsupportedCoordinate { coordinate, reason }),
            None => Ok(()),
        }
    }

    /// Returns the coordinates that have no kernel and no sum constraint, and satisfy `predicate`.
    fn find_unassigned(&self, predicate: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_free = |coordinate: usize| !self.is_assigned[coordinate] && !self.is_sum_constrained[coordinate];
        (0..self.is_assigned.len()).filter(|&coordinate| is_free(coordinate) && predicate(coordinate)).collect()
    }

    fn add_sum_constraint_kernels(&mut self, target: &dyn Target) {
        let space = target.space();
        for index in (0..space.sum_constraints.len()).filter(|&index| space.sum_constraints[index].len() > 1) {
            match UnitTransfer::new(target, index) {
                Some(kernel) => self.add_kernel(kernel),
                None => self.add_kernel(PairExchange::new(target, index)),
            }
        }
    }

    /// Gives each remaining coordinate the best kernel that its structure allows.
    fn add_default_kernels(&mut self, target: &dyn Target) {
        let space = target.space();
        self.add_sum_constraint_kernels(target);
        let mut is_smooth = vec![false; space.dimension()];
        is_smooth[..space.continuous_count].fill(space.gradient_cost.is_some());
        space.discontinuous.iter().for_each(|&coordinate| is_smooth[coordinate] = false);
        let is_wide_count = find_wide_counts(target);
        self.add_kernel(Gibbs::new(
            target,
            self.find_unassigned(|coordinate| !is_smooth[coordinate] && !is_wide_count[coordinate]),
        ));

        let slow = self.find_unassigned(|coordinate| space.slow_coordinates.contains(&coordinate));
        if !slow.is_empty() {
            self.add_kernel(AdaptiveMetropolis::mixed_sampler(slow));
        }

        let smooth = self.find_unassigned(|coordinate| is_smooth[coordinate]);
        let nonsmooth = self.find_unassigned(|coordinate| !is_smooth[coordinate]);
        let continuous: Vec<usize> =
            nonsmooth.iter().copied().filter(|&index| index < space.continuous_count).collect();
        self.add_kernel(SingleSiteMetropolis::with_adapted_step_count(nonsmooth));
        if assignment::RANDOM_WALK_DIMENSIONS.contains(&continuous.len()) {
            let step_count = assignment::RANDOM_WALK_STEPS_PER_COORDINATE * continuous.len();
            self.add_kernel(AdaptiveMetropolis::random_walk(continuous).with_step_count(step_count));
        }
        if !smooth.is_empty() {
            self.add_kernel(Hamiltonian::with_adapted_length(space, smooth));
        }
    }
}

/// For each coordinate, whether it is one of many counts whose ranges are too wide to enumerate for a Gibbs update.
fn find_wide_counts(target: &dyn Target) -> Vec<bool> {
    let mut is_wide = vec![false; target.space().dimension()];
    select_wide_counts(target.find_smooth_counts()).into_iter().for_each(|coordinate| is_wide[coordinate] = true);
    is_wide
}

fn select_wide_counts(mut counts: Vec<SmoothCount>) -> Vec<usize> {
    counts.retain(|count| (assignment::MIN_WIDE_RANGE..f64::INFINITY).contains(&(count.bounds.1 - count.bounds.0)));
    let are_many = counts.len() >= assignment::MIN_WIDE_COUNT_TOTAL;
    counts.into_iter().filter(|_| are_many).map(|count| count.coordinate).collect()
}

/// Assigns the user's proposals, then the user's kernels, then the defaults.
pub(crate) fn assign_kernels(
    target: &dyn Target,
    settings: &Settings,
    names: &CoordinateNames,
) -> Result<Assignment, Error> {
    let build_error = |kernel: &str, error: UnsupportedCoordinate| Error::UnsupportedParameter {
        kernel: kernel.to_owned(),
        name: names.get(error.coordinate).to_owned(),
        reason: error.reason.to_owned(),
    };
    let mut builder = SweepBuilder::new(target.space());
    let proposals = MetropolisHastings::new(target);
    builder.check_unconstrained(proposals.coordinates()).map_err(|error| build_error(proposals.name(), error))?;
    let is_user_specified = !proposals.coordinates().is_empty() || !settings.kernels.is_empty();
    builder.add_kernel(proposals);
    for (kind, coordinates) in resolve_kernel_choices(settings, names, &builder.is_assigned)? {
        let kernel = builder.check_unconstrained(&coordinates).and_then(|()| kind.build_kernel(target, coordinates));
        builder.add_kernel(kernel.map_err(|error| build_error(kind.name(), error))?);
    }
    builder.add_default_kernels(target);
    Ok(Assignment { sweep: Sweep { kernels: builder.kernels }, is_user_specified })
}

/// Assigns kernels that use no gradient, and that warm-up must not replace: collapsed Gibbs sampling, full
/// conditionals, and single-site steps for the rest.
pub(crate) fn assign_gibbs_kernels(target: &dyn Target) -> Assignment {
    let mut builder = SweepBuilder::new(target.space());
    builder.add_sum_constraint_kernels(target);
    builder.add_kernel(CollapsedGibbs::new(target));
    let is_wide_count = find_wide_counts(target);
    builder.add_kernel(Gibbs::new(target, builder.find_unassigned(|coordinate| !is_wide_count[coordinate])));
    builder.add_kernel(SingleSiteMetropolis::with_adapted_step_count(builder.find_unassigned(|_| true)));
    Assignment { sweep: Sweep { kernels: builder.kernels }, is_user_specified: true }
}

/// Returns `sweep` with single-site steps in place of the Gibbs updates of `counts`. Those enumerate wide ranges, which
/// gains little once another kernel moves the counts far.
pub(crate) fn assign_kernels_beside_relaxation(target: &dyn Target, sweep: &Sweep, counts: &[usize]) -> Sweep {
    let (mut single_sites, mut kernels) = (counts.to_vec(), Vec::new());
    for kernel in &sweep.kernels {
        let mut others = kernel.coordinates().to_vec();
        others.retain(|coordinate| counts.binary_search(coordinate).is_err());
        match kernel {
            Kernel::SingleSiteMetropolis(_) => single_sites.extend(others),
            Kernel::Gibbs(_) => kernels.extend((!others.is_empty()).then(|| Gibbs::new(target, others).into())),
            _ => kernels.push(kernel.clone()),
        }
    }
    single_sites.sort_unstable();
    kernels.insert(0, SingleSiteMetropolis::with_adapted_step_count(single_sites).into());
    Sweep { kernels }
}

/// Returns the coordinates of each of the user's choices. A choice without names gets those that nothing else names.
pub(crate) fn resolve_kernel_choices(
    settings: &Settings,
    names: &CoordinateNames,
    has_proposal: &[bool],
) -> Result<Vec<(KernelKind, Vec<usize>)>, Error> {
    let default_index = settings.kernels.iter().rposition(|choice| choice.names.is_empty());
    let mut choice_indices: Vec<Option<usize>> =
        has_proposal.iter().map(|&has_proposal| default_index.filter(|_| !has_proposal)).collect();
    for (index, choice) in settings.kernels.iter().enumerate() {
        for name in &choice.names {
            let coordinates = names.find_matches(name);
            if coordinates.is_empty() {
                let parameters = if has_proposal.is_empty() { "there are none".to_owned() } else { names.format_all() };
                return Err(Error::UnknownName {
                    kernel: choice.kind.name().to_owned(),
                    name: name.clone(),
                    parameters,
                });
            }
            coordinates.into_iter().for_each(|coordinate| choice_indices[coordinate] = Some(index));
        }
    }
    let mut choices: Vec<_> = settings.kernels.iter().map(|choice| (choice.kind, Vec::new())).collect();
    for (coordinate, choice_index) in choice_indices.into_iter().enumerate() {
        if let Some(index) = choice_index {
            choices[index].1.push(coordinate);
        }
    }
    choices.retain(|(_, coordinates)| !coordinates.is_empty());
    Ok(choices)
}

/// Completes the assignment once `point` shows the constrained sums: each unit transfer kernel gets its number of
/// transfers, or is replaced by pair exchange.
pub(crate) fn configure_count_kernels(sweep: &mut Sweep, target: &dyn Target, point: &[Lanes]) {
    for kernel in &mut sweep.kernels {
        let Kernel::UnitTransfer(transfer) = kernel else { continue };
        match select_transfer_count(transfer.count_units(target, point), transfer.coordinates().len()) {
            Some(transfer_count) => transfer.set_transfer_count(transfer_count),
            None => *kernel = PairExchange::new(target, transfer.constraint_index()).into(),
        }
    }
}

/// Moves the coordinates whose scale differs greatly between the regions of `jumps` from HMC to slice sampling. No
/// metric suits both a mode and a plateau, and the step size of the narrower would hold back every coordinate.
pub(crate) fn isolate_multiscale_coordinates(sweep: &mut Sweep, jumps: &[ModeJump], space: &ParameterSpace) {
    let Some(Kernel::Hamiltonian(hmc)) = sweep.kernels.last() else { return };
    let multiscale: HashSet<usize> =
        jumps.iter().flat_map(|jump| jump.find_multiscale_coordinates(assignment::MAX_HMC_SCALE_RATIO)).collect();
    let (isolated, remaining): (Vec<usize>, Vec<usize>) =
        hmc.coordinates().iter().partition(|coordinate| multiscale.contains(coordinate));
    if !isolated.is_empty() {
        sweep.kernels.pop();
        sweep.kernels.push(Slice::new(isolated).into());
        if !remaining.is_empty() {
            sweep.kernels.push(Hamiltonian::with_adapted_length(space, remaining).into());
        }
    }
}

/// Returns enough transfers to move most units in one iteration, or `None` if pair exchange is cheaper.
fn select_transfer_count(unit_count: f64, dimension: usize) -> Option<usize> {
    let max_unit_count = assignment::BASE_UNIT_COUNT + assignment::UNITS_PER_COORDINATE * dimension as f64;
    (unit_count <= max_unit_count.min(assignment::MAX_UNIT_COUNT))
        .then(|| (unit_count as usize).max(assignment::MIN_TRANSFER_COUNT))
}

/// Returns true if the dimension is low enough for an independence proposal.
pub(crate) fn can_fit_proposal(space: &ParameterSpace) -> bool {
    (1..=assignment::MAX_TOTAL_PROPOSAL_DIMENSION).contains(&space.dimension())
        && space.dimension() - space.standardised.len() <= assignment::MAX_PROPOSAL_DIMENSION
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_unit_transfer_only_for_small_sums() {
        assert_eq!([1.0, 2400.0, 2401.0].map(|units| select_transfer_count(units, 2)), [Some(4), Some(2400), None]);
        assert_eq!(select_transfer_count(5e6, 1_000_000), None);
    }

    #[test]
    fn avoids_enumeration_only_for_many_wide_finite_ranges() {
        let count_selected = |total: usize, upper: f64| {
            select_wide_counts((0..total).map(|coordinate| SmoothCount { coordinate, bounds: (0.0, upper) }).collect())
                .len()
        };
        assert_eq!([count_selected(20, 200.0), count_selected(3, 200.0), count_selected(20, 10.0)], [20, 0, 0]);
    }

    #[test]
    fn fits_proposal_only_in_low_dimensions() {
        let can_fit = |continuous_count| can_fit_proposal(&ParameterSpace { continuous_count, ..Default::default() });
        assert_eq!([0, 1, 40, 41].map(can_fit), [false, true, true, false]);
    }
}
