//! Searches for modes that an annealed population has lost.
//!
//! At a high temperature a narrow mode has almost no mass, so no particle may remain in it. This search does not depend
//! on mass. It optimizes from the particles of any temperature that lie apart from the known modes, and
//! from the peaks of scans along each coordinate.

use std::iter::zip;

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_optimize::{Mode, Objective, add_modes_from_points};

use super::extrapolation::Extrapolation;
use super::sample_history::evaluate_mixture;
use super::{decisions, flow_decisions};
use crate::flow::Flow;
use crate::mixture::FALLBACK_STD_DEV;
use crate::particles::{ParticleSet, find_max, flatten_groups};
use crate::persistent::{Evaluator, Generation};
use crate::{Error, Mixture};

/// L-BFGS need not converge: it must only reach a point that the flow does not cover.
const OPTIMIZER_ITERATION_LIMIT: usize = 14;
const MAX_BATCH_COUNT: usize = 24;
/// An outlier is measured against this many particles of similar density, and in at least this unit of log density.
const PEER_COUNT: usize = 64;
const MIN_QUARTILE_RANGE: f64 = 0.5;
/// Normal tails extrapolate the density of a known mode. The other layers only keep it positive.
const NORMAL_LAYER_WEIGHTS: [f64; 3] = [1.0, 1e-250, 1e-250];
/// The groups of values that a scan tries for each coordinate.
const SCAN_GROUP_COUNT: usize = 4;
const MAX_SCAN_COUNT: usize = 24;
/// The limit on the optima that neither converge nor have mass, such as the neck of a funnel.
const MAX_NEGLIGIBLE_MODE_COUNT: usize = 2;

/// A flow, and the log integral of the target over the region that it covers.
#[derive(Clone, Copy)]
pub(super) struct Coverage<'s> {
    pub flow: &'s Flow,
    pub log_evidence: f64,
}

impl Coverage<'_> {
    pub fn compute_log_weight(self, point: &[f64], log_density: f64) -> f64 {
        log_density - self.log_evidence - self.flow.evaluate_group(&columns::splat(point))[0]
    }

    /// Without convergence, Laplace's estimate of the mass is only a hint.
    fn is_mode_missed(self, mode: &Mode) -> bool {
        let log_weight = self.compute_log_weight(&mode.point, mode.log_density);
        (mode.has_converged || mode.log_mass() > self.log_evidence)
            && decisions::is_mode_missed(mode.log_mass(), self.log_evidence, log_weight)
    }
}

pub(super) struct ExtrapolationOutcome {
    /// Whether it found modes that the flow misses.
    pub has_new_modes: bool,
    /// Whether the modes differ in height, and are too far from normal to extrapolate.
    pub has_unscreened_unequal_modes: bool,
}

pub(super) struct MissedModeSearch<'s, 'a, 'c> {
    pub evaluator: &'s mut Evaluator<'a, 'c>,
    coverage: Coverage<'s>,
    /// The optima that the flow does not cover, with or without mass.
    optima: Vec<Mode>,
    /// The number of missed modes from which an earlier search has scanned.
    scanned_mode_count: usize,
    /// The optimum from the center of each of the flow's clusters.
    cluster_optima: Vec<Vec<f64>>,
}

impl<'s, 'a, 'c> MissedModeSearch<'s, 'a, 'c> {
    pub fn new(evaluator: &'s mut Evaluator<'a, 'c>, coverage: Coverage<'s>) -> Self {
        Self { evaluator, coverage, optima: Vec::new(), scanned_mode_count: 0, cluster_optima: Vec::new() }
    }

    /// The modes with significant mass that the flow does not cover.
    pub fn collect_missed_modes(&self) -> Vec<Mode> {
        self.optima.iter().filter(|mode| self.coverage.is_mode_missed(mode)).cloned().collect()
    }

    /// Optimizes from each of `starts`, and returns the optima.
    pub fn search_from_points(&mut self, starts: &[Vec<f64>]) -> Result<Vec<Vec<f64>>, Error> {
        let mut optima = Vec::new();
        for batch in starts.chunks(LANES) {
            self.evaluator.context.report_progress(self.evaluator.evaluation_count)?;
            let mut point = columns::splat(&batch[0]);
            batch.iter().enumerate().for_each(|(lane, values)| columns::set_lane(&mut point, lane, values));
            let coverage = self.coverage;
            let should_refine = |point: &[f64], log_density, optima: &[Mode]| {
                let is_negligible = |mode: &&Mode| !mode.has_converged && !coverage.is_mode_missed(mode);
                let negligible_count = optima.iter().filter(is_negligible).count();
                negligible_count < MAX_NEGLIGIBLE_MODE_COUNT
                    && decisions::is_point_missed(coverage.compute_log_weight(point, log_density))
            };
            let mut objective = Objective::new(self.evaluator.target);
            add_modes_from_points(
                &mut objective,
                &mut point,
                OPTIMIZER_ITERATION_LIMIT,
                should_refine,
                &mut self.optima,
            );
            let Objective { evaluation_count, cost, .. } = objective;
            self.evaluator.evaluation_count += evaluation_count;
            self.evaluator.cost += cost;
            optima.extend((0..batch.len()).map(|lane| columns::extract_lane(&point, lane)));
        }
        Ok(optima)
    }

    /// Searches from `centers`, which are within the flow's clusters, and from `history`.
    /// `build_proposal` adds modes to the flow. Returns whether the search was truncated while it still found modes.
    pub fn search_everywhere(
        &mut self,
        centers: &[Vec<f64>],
        history: &Generation,
        build_proposal: impl Fn(&[Mode]) -> Mixture,
        stream: &mut Stream,
    ) -> Result<bool, Error> {
        let (mut origins, mut scan_count, mut scanned_mode_count) = (Vec::new(), 0, self.scanned_mode_count);
        let (mut batch_count, mut empty_batch_count, mut outliers) = (0, 0, Vec::new().into_iter());
        while flow_decisions::should_search_again(
            empty_batch_count,
            self.coverage.flow.map_count() + scanned_mode_count,
        ) {
            if batch_count == MAX_BATCH_COUNT {
                return Ok(true);
            }
            let initial_modes = self.collect_missed_modes();
            let mut starts = if batch_count == 0 { centers.to_vec() } else { Vec::new() };
            let center_count = starts.len();
            let start_count = LANES - center_count % LANES;
            if empty_batch_count == 0 {
                outliers = rank_outliers(history, build_proposal(&initial_modes)).into_iter();
            }
            starts.extend(outliers.by_ref().take(start_count).map(|index| history.points.extract_particle(index)));
            let optima = self.search_from_points(&starts)?;
            origins.extend_from_slice(&optima[..center_count]);
            self.cluster_optima.extend_from_slice(&optima[..center_count]);
            loop {
                let modes = self.collect_missed_modes();
                origins.extend(modes[scanned_mode_count..].iter().map(|mode| mode.point.clone()));
                scanned_mode_count = modes.len();
                let Some(origin) = origins.pop().filter(|_| scan_count < MAX_SCAN_COUNT) else { break };
                scan_count += 1;
                let starts = self.scan_axes(&origin, stream)?;
                self.search_from_points(&starts)?;
            }
            batch_count += 1;
            empty_batch_count = if scanned_mode_count > initial_modes.len() { 0 } else { empty_batch_count + 1 };
        }
        self.scanned_mode_count = scanned_mode_count;
        Ok(false)
    }

    /// Searches by an [`Extrapolation`] of every optimum so far. `clusters` are the points of the flow's maps.
    pub fn search_by_extrapolation(
        &mut self,
        clusters: &[ParticleSet],
        stream: &mut Stream,
    ) -> Result<ExtrapolationOutcome, Error> {
        let mut extrapolation = Extrapolation::default();
        for (optimum, cluster) in zip(&self.cluster_optima, clusters) {
            extrapolation.add_point(self.evaluator, optimum, &cluster.compute_moments(FALLBACK_STD_DEV).std_devs)?;
        }
        extrapolation.add_modes(self.evaluator, &self.optima)?;
        let is_complete = extrapolation.search_for_modes(self.evaluator, &mut self.optima, stream)?;
        Ok(ExtrapolationOutcome {
            has_new_modes: self.collect_missed_modes().len() > self.scanned_mode_count,
            has_unscreened_unequal_modes: !is_complete && extrapolation.has_unequal_modes(),
        })
    }

    /// Replaces each coordinate of `origin` in turn by draws from the prior, in one batch. Returns the point of maximum
    /// weight on each axis that has one which neither the flow nor a known optimum covers.
    fn scan_axes(&mut self, origin: &[f64], stream: &mut Stream) -> Result<Vec<Vec<f64>>, Error> {
        let (dimension, coordinates) = (origin.len(), Vec::from_iter(0..origin.len()));
        let values = self.evaluator.draw_reference_points(SCAN_GROUP_COUNT, stream);
        let group_count = dimension * SCAN_GROUP_COUNT;
        let mut points = ParticleSet { dimension, group_count, values: columns::splat(origin).repeat(group_count) };
        for group in 0..group_count {
            let coordinate = group / SCAN_GROUP_COUNT;
            points.group_mut(group)[coordinate] = values.group(group % SCAN_GROUP_COUNT)[coordinate];
        }
        let log_target = self.evaluator.evaluate_target(&points)?;
        let min_log_density = find_max(&log_target).value - flow_decisions::MAX_SCAN_LOG_DENSITY_DEFICIT;
        let score_group = |group: usize| {
            let Coverage { flow, log_evidence } = self.coverage;
            let log_weights = log_target[group] - flow.evaluate_group(points.group(group)) - log_evidence;
            Lanes::from_fn(|lane| {
                let is_known =
                    |mode: &Mode| mode.contains_point(&points.extract_particle(LANES * group + lane), &coordinates);
                let is_candidate = log_target[group][lane] > min_log_density
                    && decisions::is_point_missed(log_weights[lane])
                    && !self.optima.iter().any(is_known);
                if is_candidate { log_weights[lane] } else { f64::NEG_INFINITY }
            })
        };
        let scores: Vec<Lanes> = (0..group_count).map(score_group).collect();
        let maxima = scores.chunks(SCAN_GROUP_COUNT).map(find_max).enumerate();
        let candidates = maxima.filter(|(_, max)| max.value > f64::NEG_INFINITY);
        Ok(candidates
            .map(|(axis, max)| points.extract_particle(axis * SCAN_GROUP_COUNT * LANES + max.index))
            .take(LANES)
            .collect())
    }
}

/// Returns the indices of the particles that lie far from `proposal` for their density, the farthest first.
///
/// In the known modes, particles of equal density are about equally far out. One in another mode stands out among them.
fn rank_outliers(history: &Generation, mut proposal: Mixture) -> Vec<usize> {
    (proposal.flow, proposal.radial.layer_weights) = (None, NORMAL_LAYER_WEIGHTS);
    let log_target = flatten_groups(&history.compute_log_target());
    let log_proposal = flatten_groups(&evaluate_mixture(&proposal, &history.points));
    let mut indices: Vec<usize> = (0..log_target.len()).filter(|&index| log_target[index].is_finite()).collect();
    indices.sort_by(|&first, &second| log_target[second].total_cmp(&log_target[first]));
    let find_outlier = |peers: &mut [usize]| {
        peers.sort_by(|&first, &second| log_proposal[first].total_cmp(&log_proposal[second]));
        let [min, lower, median, upper] = [0, 1, 2, 3].map(|quartile| log_proposal[peers[quartile * peers.len() / 4]]);
        (peers[0], (median - min) / (upper - lower + MIN_QUARTILE_RANGE))
    };
    let mut outliers: Vec<(usize, f64)> = indices.chunks_mut(PEER_COUNT).map(find_outlier).collect();
    outliers.sort_by(|first, second| second.1.total_cmp(&first.1));
    outliers.into_iter().map(|(index, _)| index).collect()
}
