//! Weights that average over the missing data of all particles (Celeux, Marin and Robert 2006).
//!
//! With θ′ a particle before its move, k the conditional density of the missing data z and π the joint density,
//!
//! ```text
//! wᵢ = Σₗ π(zₗ, θᵢ) / k(zₗ | θ′ₗ)  ÷  Σₗ k(zₗ | θ′ᵢ) π(θᵢ | zₗ) / k(zₗ | θ′ₗ)
//! ```

use std::iter::zip;

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{LANES, Lanes, SimdLevel, columns};
use essaim_target::LowRankLogDensity;

use super::gibbs::{GibbsStage, GibbsSweep};
use super::log_sum_exp::LogSumExp;
use crate::block::{Block, concatenate_log_weights, concatenate_points};
use crate::context::JobCost;
use crate::particles::ParticleSet;
use crate::weights::compute_log_weight;
use crate::{Context, Error};

/// The terms that are summed at a time, so that they stay in the L1 cache.
const CHUNK_SIZE: usize = 128;
/// The cost of one term of the low-rank sums, in addition to 1 ns for each factor.
const TERM_OVERHEAD_NS: usize = 8;

/// Replaces the completion weights of a round. `log_transitions` holds ln k(zᵢ | θ′ᵢ) and ln π(θᵢ | zᵢ).
/// Returns the number of points at which the density was evaluated.
pub(super) fn update_weights(
    sweep: &mut GibbsSweep,
    previous_points: &ParticleSet,
    log_transitions: &[[Lanes; 2]],
    blocks: &mut [Block],
    initial_evaluation_count: u64,
    context: Context,
) -> Result<u64, Error> {
    let (proposed_points, log_weights) = (concatenate_points(blocks), concatenate_log_weights(blocks));
    let is_feasible = |&particle_index: &usize| log_weights[particle_index / LANES][particle_index % LANES].is_finite();
    let sources = collect_sources(
        sweep,
        &proposed_points,
        log_transitions,
        (0..LANES * proposed_points.group_count).filter(is_feasible),
    );
    let round = RoundTransitions { previous_points, proposed_points: &proposed_points, log_transitions, sources };
    let mut jobs: Vec<_> = blocks.iter_mut().flat_map(|block| &mut block.log_weights).enumerate().collect();
    let update_feasible_lanes =
        |current: &mut Lanes, updated: Lanes| *current = current.mask_where(f64::is_finite).select(updated, *current);
    let term_count = round.sources.len();
    let low_rank = match &sweep.stages.each_ref().map(Vec::as_slice) {
        [[latent], [_]] => sweep.target.factorize_low_rank(latent.coordinates()),
        _ => None,
    };
    if let Some(mut low_rank) = low_rank {
        let factors = LowRankFactors::new(&mut *low_rank, &round);
        let job_cost = JobCost {
            nanoseconds: (term_count * (TERM_OVERHEAD_NS + factors.rank)) as f64,
            evaluation_count: 0,
            initial_evaluation_count,
        };
        context.run_jobs(
            &mut (),
            |()| Box::new(()),
            &mut jobs,
            job_cost,
            |(), (group, current)| update_feasible_lanes(current, factors.compute_log_weights(*group)),
        )?;
        return Ok(2 * (LANES * proposed_points.group_count) as u64);
    }
    let job_cost = JobCost {
        nanoseconds: term_count as f64 * sweep.cost(),
        evaluation_count: (LANES * term_count) as u64,
        initial_evaluation_count,
    };
    context.run_jobs(sweep, GibbsSweep::clone_box, &mut jobs, job_cost, |sweep, (group, current)| {
        update_feasible_lanes(current, round.compute_log_weights(sweep, *group))
    })?;
    Ok(job_cost.evaluation_count * proposed_points.group_count as u64)
}

/// A particle whose missing data are used.
#[derive(Clone, Copy)]
struct LatentSource {
    particle: usize,
    /// ln Σ 1 / k(zₗ | θ′ₗ), over the particles that have these missing data.
    log_factor: f64,
}

/// Returns a source for each of `particles`. Those with equal discrete missing data are merged into one.
fn collect_sources(
    sweep: &GibbsSweep,
    proposed_points: &ParticleSet,
    log_transitions: &[[Lanes; 2]],
    particles: impl Iterator<Item = usize>,
) -> Vec<LatentSource> {
    let build_source = |particle: usize| LatentSource {
        particle,
        log_factor: -log_transitions[particle / LANES][0][particle % LANES],
    };
    let mut sources: Vec<LatentSource> = particles.map(build_source).collect();
    let latent: Vec<usize> =
        sweep.stages[GibbsStage::Latent as usize].iter().flat_map(|block| block.coordinates()).copied().collect();
    let get_latent_bits = |&LatentSource { particle, .. }: &LatentSource| {
        latent
            .iter()
            .map(move |&coordinate| proposed_points.group(particle / LANES)[coordinate][particle % LANES].to_bits())
    };
    if latent.iter().all(|&coordinate| coordinate >= sweep.target.space().continuous_count) {
        sources.sort_by(|a, b| get_latent_bits(a).cmp(get_latent_bits(b)));
        sources.dedup_by(|duplicate, retained| {
            let is_same = get_latent_bits(duplicate).eq(get_latent_bits(retained));
            if is_same {
                let gap = (retained.log_factor - duplicate.log_factor).abs();
                retained.log_factor = retained.log_factor.max(duplicate.log_factor) + (-gap).exp().ln_1p();
            }
            is_same
        });
    }
    sources
}

struct RoundTransitions<'a> {
    previous_points: &'a ParticleSet,
    proposed_points: &'a ParticleSet,
    log_transitions: &'a [[Lanes; 2]],
    sources: Vec<LatentSource>,
}

impl RoundTransitions<'_> {
    /// Computes the log weights of one group, by evaluating its parameters with each source's missing data.
    fn compute_log_weights(&self, sweep: &mut GibbsSweep, group: usize) -> Lanes {
        let (mut numerator, mut denominator) = (LogSumExp::EMPTY, LogSumExp::EMPTY);
        let (mut point, mut source) =
            (self.previous_points.group(group).to_vec(), vec![Lanes::ZERO; self.proposed_points.dimension]);
        let mut terms = [[Lanes::ZERO; CHUNK_SIZE]; 2];
        for chunk in self.sources.chunks(CHUNK_SIZE) {
            for (slot, &LatentSource { particle: particle_index, log_factor }) in chunk.iter().enumerate() {
                zip(&mut source, self.proposed_points.group(particle_index / LANES))
                    .for_each(|(destination, values)| *destination = Lanes::splat(values[particle_index % LANES]));
                point.copy_from_slice(self.previous_points.group(group));
                let log_transition = sweep.evaluate_transition(GibbsStage::Latent, &mut point, &source)
                    + sweep.evaluate_transition(GibbsStage::Parameters, &mut point, self.proposed_points.group(group));
                let log_divisor = Lanes::splat(-log_factor);
                terms[0][slot] = compute_log_weight(sweep.target.log_density(&point), log_divisor);
                terms[1][slot] = compute_log_weight(log_transition, log_divisor);
            }
            dispatch!(SimdLevel::selected().dispatch_token(), simd => {
                numerator.add_terms(simd, &terms[0][..chunk.len()]);
                denominator.add_terms(simd, &terms[1][..chunk.len()]);
            });
        }
        compute_log_weight(numerator.ln(), denominator.ln())
    }
}

/// The log density as a(z)·b(θ). Each conditional is then the joint over a normalizer, which one particle determines.
struct LowRankFactors {
    rank: usize,
    /// For each source: a(zₗ), then the constants of its terms in the numerator and the denominator.
    sources: Vec<f64>,
    /// For each group: b(θ), then b(θ) + b(θ′), then the log normalizer of k(· | θ′).
    group_factors: ParticleSet,
}

impl LowRankFactors {
    fn new(low_rank: &mut dyn LowRankLogDensity, round: &RoundTransitions) -> Self {
        let (rank, group_count) = (low_rank.rank(), round.proposed_points.group_count);
        let (mut sources, mut group_factors) =
            (ParticleSet::zeros(rank + 2, group_count), ParticleSet::zeros(2 * rank + 1, group_count));
        for (group, &[log_latent, log_parameters]) in round.log_transitions.iter().enumerate() {
            let (a, constants) = sources.group_mut(group).split_at_mut(rank);
            let (b, remainder) = group_factors.group_mut(group).split_at_mut(rank);
            let (previous_b, log_normalizer) = remainder.split_at_mut(rank);
            low_rank.evaluate_factors(round.previous_points.group(group), a, previous_b);
            low_rank.evaluate_factors(round.proposed_points.group(group), a, b);
            log_normalizer[0] = columns::dot(a, previous_b) - log_latent;
            constants.copy_from_slice(&[Lanes::ZERO, log_parameters - columns::dot(a, b)]);
            columns::add_scaled(previous_b, Lanes::splat(1.0), b);
        }
        let build_row = |source: &LatentSource| {
            let mut row = sources.extract_particle(source.particle);
            row[rank..].iter_mut().for_each(|constant| *constant += source.log_factor);
            row
        };
        Self { rank, sources: round.sources.iter().flat_map(build_row).collect(), group_factors }
    }

    fn compute_log_weights(&self, group: usize) -> Lanes {
        let (rank, factors) = (self.rank, self.group_factors.group(group));
        let mut sums = [LogSumExp::EMPTY; 2];
        let mut terms = [[Lanes::ZERO; CHUNK_SIZE]; 2];
        let chunks = self.sources.chunks(CHUNK_SIZE * (rank + 2));
        dispatch!(SimdLevel::selected().dispatch_token(), simd => for chunk in chunks {
            let [numerators, denominators] = &mut terms;
            for ((source, numerator), denominator) in zip(zip(chunk.chunks_exact(rank + 2), numerators), denominators) {
                let mut numerator_term = f64x8::splat(simd, source[rank]);
                let mut denominator_term = f64x8::splat(simd, source[rank + 1]);
                for ((&a, b), b_sum) in zip(zip(source, &factors[..rank]), &factors[rank..]) {
                    numerator_term = b.load(simd).mul_add(a, numerator_term);
                    denominator_term = b_sum.load(simd).mul_add(a, denominator_term);
                }
                numerator.store(numerator_term);
                denominator.store(denominator_term);
            }
            for (sum, terms) in zip(&mut sums, &terms) {
                sum.add_terms(simd, &terms[..chunk.len() / (rank + 2)]);
            }
        });
        compute_log_weight(sums[0].ln(), sums[1].ln() - factors[2 * rank])
    }
}
