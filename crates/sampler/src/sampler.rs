//! The sampler that a run drives.

use essaim_math::{Lanes, Stream};
use essaim_pmc::WeightDiagnostic;
use essaim_target::{LazyThreadPool, Target};

use crate::chains::Workers;
use crate::checkpoint::{SamplerState, TargetShape};
use crate::context::RunContext;
use crate::names::CoordinateNames;
use crate::numerical_limits::{find_limited_coordinates, has_undefined_region};
use crate::particles::Particles;
use crate::{
    Batch, Checkpoint, Diagnostic, Error, InitStrategy, ProgressCallback, Settings, Statistics, plan, warm_up,
};

/// A source of draws, after warm-up.
pub struct Sampler {
    checkpoint: Checkpoint,
    target: Box<dyn Target>,
    names: CoordinateNames,
    thread_pool: LazyThreadPool,
    workers: Workers,
}

/// Runs warm-up by the requested method, and returns the resulting state and its plan, except that of any chains.
fn build_state(
    target: &mut dyn Target,
    settings: &Settings,
    names: &CoordinateNames,
    context: &mut RunContext,
) -> Result<(SamplerState, Vec<String>), Error> {
    let (mut stream, mut sentences) = (Stream::new(settings.seed), Vec::new());
    let uses_pmc = settings.uses_pmc(target.space());
    let (mut pilot_chains, mut pmc_failure) = (None, None);
    if uses_pmc {
        let mut result = Particles::new(target, settings, names, stream.split(), context)?;
        if let Ok(particles) = &mut result
            && particles.needs_pilot_chains(target.space())
        {
            let chains = pilot_chains.insert(warm_up::warm_up_chains(target, settings, names, &mut stream, context)?);
            if !particles.check_coverage(target, chains) {
                result = Err(particles.to_failure(WeightDiagnostic::MissedRegion));
            }
        }
        match result {
            Ok(particles) => {
                let sentence = if particles.has_grid() {
                    plan::describe_grid(names)
                } else if particles.has_flow() {
                    plan::describe_flow(names)
                } else {
                    plan::describe_scheme(settings.scheme, names)
                };
                return Ok((SamplerState::Particles(Box::new(particles)), vec![sentence]));
            }
            Err(failure) => sentences.push(plan::describe_pmc_fallback(&pmc_failure.insert(failure).diagnostic)),
        }
    }
    target.set_thread_count(context.thread_pool.thread_count());
    let mut chains = match pilot_chains {
        Some(chains) => chains,
        None => warm_up::warm_up_chains(target, settings, names, &mut stream, context)?,
    };
    if let Some(failure) = &pmc_failure {
        warm_up::estimate_evidence(&mut chains, failure, target, settings, &mut stream, context)?;
    }
    Ok((SamplerState::Chains(Box::new(chains)), sentences))
}

/// Returns the target that `state` is on.
fn select_target(target: Box<dyn Target>, state: &SamplerState) -> Result<Box<dyn Target>, Error> {
    match state {
        SamplerState::Chains(chains) if chains.is_unmarginalized() => {
            target.build_unmarginalized().ok_or(Error::CheckpointMismatch)
        }
        _ => Ok(target),
    }
}

impl Sampler {
    /// Assigns kernels, finds initial values and adapts. The sampler owns clones of `target`.
    pub fn warm_up(
        target: &dyn Target,
        settings: &Settings,
        thread_count: usize,
        progress_callback: &mut ProgressCallback,
    ) -> Result<Self, Error> {
        settings.validate()?;
        let (mut target, thread_pool) = (target.clone_box(), LazyThreadPool::new(thread_count.max(1)));
        let mut names = CoordinateNames::new(&*target);
        let mut context = RunContext::new(&thread_pool, progress_callback);
        let (state, mut plan) = build_state(&mut *target, settings, &names, &mut context)?;
        let shape = target.space().into();
        let target = select_target(target, &state)?;
        if let SamplerState::Chains(chains) = &state {
            if chains.is_unmarginalized() {
                names = CoordinateNames::new(&*target);
            }
            plan.extend(plan::describe_chains(chains, &names));
        }
        let checkpoint = Checkpoint { shape, plan, state };
        Ok(Self { checkpoint, target, names, thread_pool, workers: Workers::default() })
    }

    /// Resumes from a checkpoint of the same target.
    pub fn resume(target: &dyn Target, checkpoint: Checkpoint, thread_count: usize) -> Result<Self, Error> {
        if checkpoint.shape != TargetShape::from(target.space()) {
            return Err(Error::CheckpointMismatch);
        }
        let target = select_target(target.clone_box(), &checkpoint.state)?;
        let (names, thread_pool) = (CoordinateNames::new(&*target), LazyThreadPool::new(thread_count.max(1)));
        Ok(Self { checkpoint, target, names, thread_pool, workers: Workers::default() })
    }

    /// The state from which [`Sampler::resume`] returns the draws that this sampler would.
    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint.clone()
    }

    /// Returns the next `draw_count` retained draws of each chain, or the next `draw_count` weighted particles.
    pub fn advance(&mut self, draw_count: usize) -> Batch {
        match &mut self.checkpoint.state {
            SamplerState::Particles(particles) => particles.advance(&mut *self.target, draw_count, &self.thread_pool),
            SamplerState::Chains(chains) => {
                let outputs = chains.advance(&mut *self.target, &mut self.workers, &self.thread_pool, draw_count, true);
                Batch::from_chains(&outputs, chains.chain_count, draw_count, self.target.space().output_count)
            }
        }
    }

    /// Advances by `draw_count` draws without recording them.
    pub fn skip(&mut self, draw_count: usize) {
        match &mut self.checkpoint.state {
            SamplerState::Particles(_) => drop(self.advance(draw_count)),
            SamplerState::Chains(chains) => {
                chains.advance(&mut *self.target, &mut self.workers, &self.thread_pool, draw_count, false);
            }
        }
    }

    /// The number of chains in each batch: 1 for weighted particles.
    pub fn chain_count(&self) -> usize {
        match &self.checkpoint.state {
            SamplerState::Chains(chains) => chains.chain_count,
            SamplerState::Particles(_) => 1,
        }
    }

    /// Records the first `chain_count` lanes from now on, with `thin` iterations for each draw. Every lane of a batch
    /// advances, so `chain_count` may rise to a multiple of eight. Weighted particles are unaffected.
    pub fn set_recording(&mut self, chain_count: usize, thin: usize) {
        if let SamplerState::Chains(chains) = &mut self.checkpoint.state {
            chains.chain_count = chain_count.clamp(1, chains.batches.len() * essaim_math::LANES);
            chains.thin = thin.max(1);
        }
    }

    fn as_particles(&self) -> Option<&Particles> {
        match &self.checkpoint.state {
            SamplerState::Chains(_) => None,
            SamplerState::Particles(particles) => Some(particles),
        }
    }

    /// Whether batches have weights.
    pub fn is_weighted(&self) -> bool {
        self.as_particles().is_some()
    }

    /// The error that a heavy tail of weights adds to each mean, in posterior standard deviations.
    pub fn tail_error(&self) -> f64 {
        self.as_particles().map_or(0.0, Particles::tail_error)
    }

    /// The standard error of the log evidence, if more draws can reduce it.
    pub fn evidence_error(&self) -> Option<f64> {
        self.as_particles().map(Particles::evidence_error)
    }

    /// If the progress callback stopped warm-up, the number of draws that are at hand. They are all that a run may take.
    pub fn count_salvaged_draws(&self) -> Option<usize> {
        let buffered_count = self.as_particles().map_or(0, Particles::count_buffered_draws);
        self.diagnostics()
            .contains(&Diagnostic::Weights(WeightDiagnostic::Interrupted))
            .then(|| buffered_count.max(crate::thresholds::pmc::MIN_SALVAGED_DRAW_COUNT))
    }

    /// The total number of draws, if a fixed number of PMC rounds limits it.
    pub fn max_draw_count(&self) -> Option<usize> {
        self.as_particles()?.max_draw_count
    }

    /// The estimated cost of `advance(1)`, in about nanoseconds, from which a caller can bound the duration of a call.
    pub fn cost_per_draw(&self) -> f64 {
        match &self.checkpoint.state {
            SamplerState::Chains(chains) => chains.estimate_draw_cost(self.target.space()),
            SamplerState::Particles(particles) => particles.cost_per_draw,
        }
    }

    /// The estimated cost of one gradient, or else of one density, in every chain.
    pub fn estimate_evaluation_cost(&self) -> f64 {
        let space = self.target.space();
        let lane_cost = space.gradient_cost.unwrap_or(space.density_cost) / essaim_math::LANES as f64;
        lane_cost * self.chain_count() as f64
    }

    /// Sentences that say which methods were selected, and why.
    pub fn plan(&self) -> &[String] {
        &self.checkpoint.plan
    }

    /// The counters so far.
    pub fn statistics(&self) -> Statistics {
        match &self.checkpoint.state {
            SamplerState::Chains(chains) => chains.collect_statistics(&self.names),
            SamplerState::Particles(particles) => particles.collect_statistics(),
        }
    }

    /// The diagnostics so far, each of which makes the draws unreliable.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        match &self.checkpoint.state {
            SamplerState::Chains(chains) => chains.collect_diagnostics(self.target.space(), &self.names),
            SamplerState::Particles(particles) => particles.collect_diagnostics(),
        }
    }

    /// One recent draw in each lane, if there is one and the target can classify its non-finite densities.
    fn get_probe_origin(&self) -> Option<Vec<Lanes>> {
        self.target.space().has_domain_check.then_some(())?;
        match &self.checkpoint.state {
            SamplerState::Chains(chains) => Some(chains.batches.first()?.point().to_vec()),
            SamplerState::Particles(particles) => particles.get_sample_points(),
        }
    }

    /// The diagnostic, if overflow or cancellation cuts the posterior. It costs a few evaluations for each parameter.
    pub fn diagnose_numerical_limits(&mut self) -> Option<Diagnostic> {
        let origin = self.get_probe_origin()?;
        let limited = find_limited_coordinates(&mut *self.target, &origin, &self.names.select_traced_coordinates());
        (!limited.is_empty()).then(|| Diagnostic::NumericalLimit { parameters: self.names.collect_names(&limited) })
    }

    /// Whether undefined proposals may come from the model, and not only from overflow or from impossible counts.
    pub fn may_have_undefined_region(&mut self) -> bool {
        let coordinates = self.names.select_traced_coordinates();
        self.get_probe_origin().is_none_or(|origin| has_undefined_region(&mut *self.target, &origin, &coordinates))
    }

    /// Returns new chains with the adapted kernels and no thinning. If unit transfer is the only kernel, a draw is one
    /// transfer.
    pub fn replicate_chains(&self, chain_count: usize, init_strategy: &InitStrategy, seed: u64) -> Result<Self, Error> {
        let SamplerState::Chains(chains) = &self.checkpoint.state else {
            return Err(Error::Setting("weighted particles have no chains to replicate".to_owned()));
        };
        Settings { chain_count: Some(chain_count), ..Settings::default() }.validate()?;
        let mut target = self.target.clone_box();
        let replicas =
            chains.replicate(&mut *target, &self.names, chain_count, init_strategy, &mut Stream::new(seed))?;
        let checkpoint = Checkpoint {
            shape: target.space().into(),
            plan: plan::describe_chains(&replicas, &self.names),
            state: SamplerState::Chains(Box::new(replicas)),
        };
        Self::resume(&*target, checkpoint, self.thread_pool.thread_count())
    }
}
