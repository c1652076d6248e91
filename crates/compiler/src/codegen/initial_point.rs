//! Finds an initial point with a finite density.

use std::ops::Deref;
use std::sync::OnceLock;

use essaim_ir::ExprGraph;
use essaim_math::{Lanes, Mask, Stream};
use essaim_target::{INIT_CYCLE_LENGTH, retry_initial_points};

use super::TargetSpec;
use super::count_repair::{CountRepair, select_counts};
use super::density::Density;
use super::feasibility_search::FeasibilitySearch;
use crate::factor_graph::{FactorGraph, Parameterization};
use crate::initialize::{InitialValues, Initializer};

/// The cycles of retries before the local search. Only the first uses the user's initial values, because they may be
/// the infeasible ones.
const RETRY_CYCLE_COUNT: usize = 2;

/// A target that is known to have a feasible point.
pub struct InitializedTarget {
    pub spec: TargetSpec,
    pub(super) initializer: Initializer,
    pub(super) density: Density,
    pub(super) repairs: RepairCache,
}

/// The programs that repair an infeasible point, which are compiled on first use.
#[derive(Default)]
pub struct RepairCache {
    counts: OnceLock<Option<CountRepair>>,
    search: OnceLock<FeasibilitySearch>,
}

pub struct RepairContext<'a, F> {
    pub spec: &'a TargetSpec,
    pub cache: &'a RepairCache,
    pub borrow_exprs: F,
}

impl InitializedTarget {
    /// On failure, returns the best point of each lane, none of which is feasible.
    pub fn new<'t>(
        graph: &FactorGraph<'_, 't>,
        parameterization: &Parameterization<'t>,
        is_optimized: bool,
        initial_values: &InitialValues,
        stream: &mut Stream,
    ) -> Result<Self, Vec<Lanes>> {
        let exprs = graph.exprs;
        let spec = TargetSpec::new(graph, parameterization, is_optimized);
        let mut initializer = Initializer::new(graph, parameterization, initial_values, &spec.space.sum_constraints);
        let mut density =
            Density::new(exprs.expr(spec.log_density), &spec.inputs, spec.space.continuous_count, is_optimized);
        let mut point = vec![Lanes::ZERO; spec.inputs.len()];
        let evaluate = |point: &[Lanes]| density.evaluate_initial_point(point, || exprs);
        let repairs = RepairCache::default();
        let context = RepairContext { spec: &spec, cache: &repairs, borrow_exprs: || exprs };
        let feasible = find_initial_point(&mut initializer, evaluate, context, &mut point, 1.0, stream);
        if feasible.any() { Ok(Self { spec, initializer, density, repairs }) } else { Err(point) }
    }
}

/// Draws points and repairs their counts until the density is finite in every lane, and runs a local search if that
/// fails. Returns the feasible lanes of `point`.
pub fn find_initial_point<T: Deref<Target = ExprGraph>>(
    initializer: &mut Initializer,
    mut evaluate_log_density: impl FnMut(&[Lanes]) -> Lanes,
    RepairContext { spec, cache, borrow_exprs }: RepairContext<impl Fn() -> T>,
    point: &mut [Lanes],
    init_scale: f64,
    stream: &mut Stream,
) -> Mask {
    let mut find_feasible_lanes = |point: &[Lanes]| {
        let has_finite_density = evaluate_log_density(point).mask_where(f64::is_finite);
        point.iter().fold(has_finite_density, |mask, coordinate| mask & coordinate.mask_where(f64::is_finite))
    };
    let build_count_repair = || (!select_counts(spec).is_empty()).then(|| CountRepair::new(&borrow_exprs(), spec));
    let mut count_repair = None;
    let feasible = retry_initial_points(point, RETRY_CYCLE_COUNT, |attempt, multiplier, candidate| {
        let uses_initial_values = attempt < INIT_CYCLE_LENGTH && init_scale <= 1.0;
        initializer.draw_point(candidate, init_scale * multiplier, uses_initial_values, stream);
        let feasible = find_feasible_lanes(candidate);
        if feasible == Mask::ALL {
            return feasible;
        }
        let Some(repair) = count_repair.get_or_insert_with(|| cache.counts.get_or_init(build_count_repair).clone())
        else {
            return feasible;
        };
        repair.repair_counts(candidate, !feasible);
        find_feasible_lanes(candidate)
    });
    if feasible == Mask::ALL {
        return feasible;
    }
    let mut search = cache.search.get_or_init(|| FeasibilitySearch::new(&borrow_exprs(), spec)).clone();
    search.repair_point(&spec.space, point, stream);
    find_feasible_lanes(point)
}
