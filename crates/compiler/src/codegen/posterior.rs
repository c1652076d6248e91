//! The compiled model as a [`Target`].

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use essaim_ir::ExprGraph;
use essaim_math::{Lanes, Mask, Stream};
use essaim_target::{
    CollapsedLabels, Component, Conditional, CountFactors, DomainViolations, IndependentSites, LowRankLogDensity,
    ParameterSpace, Prior, Proposal, RelaxedDensity, SitePartition, SmoothCount, Target,
};

use super::density::Density;
use super::domain_check::DomainCheck;
use super::fast_view::FastView;
use super::initial_point::{InitializedTarget, RepairCache, RepairContext, find_initial_point};
use super::worker_pool::create_executor;
use super::{
    GeneratedQuantities, TargetSpec, components, conditional, low_rank, markov_blanket, relaxation,
    replace_poles_with_nan,
};
use crate::initialize::Initializer;

/// The state that all clones of a posterior share. Programs that few samplers need are compiled on demand.
struct SharedState {
    spec: TargetSpec,
    exprs: Mutex<ExprGraph>,
    repairs: RepairCache,
}

impl SharedState {
    fn lock_exprs(&self) -> MutexGuard<'_, ExprGraph> {
        self.exprs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
pub struct Posterior {
    shared: Arc<SharedState>,
    density: Density,
    fast_view: Option<FastView>,
    /// It is compiled on first use.
    domain_check: Option<DomainCheck>,
    initializer: Initializer,
    generated_quantities: GeneratedQuantities,
    thread_count: usize,
}

impl Posterior {
    pub fn new(exprs: ExprGraph, target: InitializedTarget, generated_quantities: GeneratedQuantities) -> Self {
        let InitializedTarget { mut spec, initializer, density, repairs } = target;
        spec.space.density_cost = density.cost();
        spec.space.gradient_cost = Some(density.gradient_cost());
        spec.space.output_count = generated_quantities.output_count();
        spec.space.output_cost = generated_quantities.cost();
        let fast_view = FastView::new(exprs.expr(spec.log_density), &spec.inputs, &mut spec.space);
        let shared = SharedState { spec, exprs: Mutex::new(exprs), repairs };
        Self {
            shared: Arc::new(shared),
            density,
            fast_view,
            domain_check: None,
            initializer,
            generated_quantities,
            thread_count: 1,
        }
    }
}

impl Target for Posterior {
    fn space(&self) -> &ParameterSpace {
        &self.shared.spec.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        let shared = &*self.shared;
        let evaluate = |point: &[Lanes]| self.density.evaluate_initial_point(point, || shared.lock_exprs());
        let context =
            RepairContext { spec: &shared.spec, cache: &shared.repairs, borrow_exprs: || shared.lock_exprs() };
        find_initial_point(&mut self.initializer, evaluate, context, point, init_scale, stream)
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        replace_poles_with_nan(self.density.evaluate(point, None, || self.shared.lock_exprs()))
    }

    fn write_outputs(&mut self, point: &[Lanes], stream: &mut Stream, outputs: &mut [Lanes]) {
        self.generated_quantities.write_outputs(point, stream, outputs);
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        replace_poles_with_nan(self.density.evaluate(point, Some(gradient), || self.shared.lock_exprs()))
    }

    fn get_fast_view(&mut self) -> Option<&mut dyn Target> {
        Some(self.fast_view.as_mut()?)
    }

    fn find_domain_violations(&mut self, point: &[Lanes]) -> DomainViolations {
        let compile_check = || DomainCheck::new(&self.shared.lock_exprs(), &self.shared.spec);
        self.domain_check.get_or_insert_with(compile_check).find_violations(point)
    }

    fn set_thread_count(&mut self, thread_count: usize) {
        if std::mem::replace(&mut self.thread_count, thread_count) != thread_count {
            let executor = create_executor(thread_count);
            self.fast_view.iter_mut().for_each(|view| view.set_executor(executor.clone()));
            self.density.set_executor(executor.clone());
            self.generated_quantities.set_executor(executor);
        }
    }

    fn coordinate_name(&self, coordinate: usize) -> String {
        self.shared.spec.coordinate_names[coordinate].clone()
    }

    fn partition_sites(&self, coordinates: &[usize]) -> Vec<Box<dyn IndependentSites>> {
        markov_blanket::partition_sites(&self.shared.lock_exprs(), &self.shared.spec, coordinates)
    }

    fn partition_varying_sites(&self, coordinates: &[usize]) -> SitePartition {
        markov_blanket::partition_varying_sites(&self.shared.lock_exprs(), &self.shared.spec, coordinates)
    }

    fn find_smooth_counts(&self) -> Vec<SmoothCount> {
        relaxation::find_smooth_counts(&self.shared.lock_exprs(), &self.shared.spec)
    }

    fn relax_counts(&self, counts: &[usize]) -> Option<Box<dyn RelaxedDensity>> {
        Some(Box::new(RelaxedPosterior::new(self.shared.clone(), counts)))
    }

    fn find_conditionals(&self, coordinates: &[usize]) -> Vec<Box<dyn Conditional>> {
        conditional::compile_gibbs_blocks(&self.shared.lock_exprs(), &self.shared.spec, coordinates)
    }

    fn find_collapsed_labels(&self) -> Option<Box<dyn CollapsedLabels>> {
        Some(Box::new(self.shared.spec.collapsed_labels.clone()?))
    }

    fn build_unmarginalized(&self) -> Option<Box<dyn Target>> {
        let target = self.shared.spec.unmarginalized.as_deref()?.as_ref()?;
        Some(target.lock().unwrap_or_else(PoisonError::into_inner).clone_box())
    }

    fn factorize_low_rank(&self, first_block: &[usize]) -> Option<Box<dyn LowRankLogDensity>> {
        low_rank::factorize_log_density(&self.shared.lock_exprs(), &self.shared.spec, first_block)
    }

    fn find_count_factors(&self, constraint_index: usize) -> Option<Box<dyn CountFactors>> {
        markov_blanket::find_count_factors(&self.shared.lock_exprs(), &self.shared.spec, constraint_index)
    }

    fn find_prior(&self, coordinate: usize) -> Option<Box<dyn Prior>> {
        self.shared.spec.priors.get(coordinate)?.as_ref()?.compile_prior()
    }

    fn find_components(&self, max_dimension: usize) -> Vec<Box<dyn Component>> {
        components::compile_components(&self.shared.lock_exprs(), &self.shared.spec, max_dimension)
    }

    fn proposals(&self) -> Vec<Box<dyn Proposal>> {
        self.shared.spec.proposals.iter().map(Proposal::clone_box).collect()
    }
}

#[derive(Clone)]
struct RelaxedPosterior {
    shared: Arc<SharedState>,
    density: Density,
    /// The coordinate of each input of `density`: the continuous ones, the relaxed counts, then the others.
    coordinates: Vec<usize>,
    /// The least value of each input. A count of 0 that is not relaxed would make its relaxed children impossible.
    floors: Vec<f64>,
    arguments: Vec<Lanes>,
}

impl RelaxedPosterior {
    fn new(shared: Arc<SharedState>, counts: &[usize]) -> Self {
        let (spec, exprs) = (&shared.spec, shared.lock_exprs());
        let continuous_count = spec.space.continuous_count;
        let mut is_relaxed = vec![false; spec.space.dimension()];
        counts.iter().for_each(|&count| is_relaxed[count] = true);
        let others = (continuous_count..is_relaxed.len()).filter(|&coordinate| !is_relaxed[coordinate]);
        let coordinates: Vec<usize> = (0..continuous_count).chain(counts.iter().copied()).chain(others).collect();
        let smooth_counts = relaxation::find_smooth_counts(&exprs, spec);
        let mut floors = vec![f64::NEG_INFINITY; is_relaxed.len()];
        smooth_counts
            .iter()
            .for_each(|count| floors[count.coordinate] = count.bounds.0 + relaxation::MIN_RELAXED_COUNT);
        let floors = coordinates.iter().map(|&coordinate| floors[coordinate]).collect();
        let inputs = Vec::from_iter(smooth_counts.iter().map(|count| spec.inputs[count.coordinate]));
        let log_density =
            relaxation::relax_log_density(exprs.expr(spec.log_density), &inputs, |margin| margin.constant(0.0));
        let density =
            Density::new(log_density, &spec.collect_inputs(&coordinates), continuous_count + counts.len(), true);
        drop(exprs);
        Self { shared, density, coordinates, floors, arguments: Vec::new() }
    }
}

impl RelaxedDensity for RelaxedPosterior {
    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        self.arguments.clear();
        let read_argument = |(&coordinate, &floor): (&usize, &f64)| {
            point[coordinate].map(|value| if value < floor { floor } else { value })
        };
        self.arguments.extend(self.coordinates.iter().zip(&self.floors).map(read_argument));
        replace_poles_with_nan(self.density.evaluate(&self.arguments, Some(gradient), || self.shared.lock_exprs()))
    }

    fn cost(&self) -> f64 {
        self.density.gradient_cost()
    }

    fn clone_box(&self) -> Box<dyn RelaxedDensity> {
        Box::new(self.clone())
    }
}
