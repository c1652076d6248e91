//! Forward filtering, backward smoothing and backward sampling of one chain.
//!
//! The window of a state grows until the predictive mass beyond it, times a bound on the likelihood, is negligible.
//! Later data may favour values that the filter dropped, so the smoothed mass at both edges of each window is checked
//! too, and the chain is summed again with a smaller tolerance if that is not negligible.

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8, mask64x8};
use essaim_math::{Lanes, Mask, SimdLevel, Stream, columns, vector};

use super::function::{CHUNK_SIZE, Chunk, CountFunction, FunctionEvaluator};
use super::transition::{Transition, TransitionMatrix, draw_index, draw_survivors};

/// The logarithm of the relative mass that a window may omit, in each attempt.
const LOG_TOLERANCES: [f64; 3] = [-25.0, -80.0, -300.0];
/// The most smoothed mass at the edge of a window.
const MAX_EDGE_MASS: f64 = 1e-7;
/// A count whose likelihood is 0 until its prior has decreased by this much is impossible.
const MAX_LOG_PRIOR_DECREASE: f64 = 800.0;
/// The columns of a new transition matrix, beyond its rows.
const EXTRA_COLUMN_COUNT: usize = 2 * CHUNK_SIZE;

#[derive(Clone, Copy)]
pub enum StateSource {
    /// The function that is the log prior of the first count, up to a constant.
    Prior(usize),
    Transition(usize),
}

pub struct CountState {
    pub source: StateSource,
    /// The function that is the log-likelihood of the count, up to a constant. Its origin is the lowest possible count.
    pub likelihood: usize,
    /// The input that bounds that function from above, if the observations are discrete.
    pub likelihood_bound: usize,
    /// The largest count of the window.
    pub max_count: usize,
    /// Whether `max_count` ends the support, and not only the computation.
    pub is_bounded: bool,
}

#[derive(Clone, Copy)]
pub struct Parameters<'a> {
    pub functions: &'a [CountFunction],
    pub transitions: &'a [Transition],
    pub inputs: &'a [Lanes],
}

/// The distributions of one state, over the counts from `first_count`.
#[derive(Default)]
struct Window {
    first_count: usize,
    /// Given the earlier observations. It is not computed for the first state.
    predicted: Vec<Lanes>,
    /// Given those and its own.
    filtered: Vec<Lanes>,
    /// Given all observations.
    smoothed: Vec<Lanes>,
    /// The derivative of the log sum in the mean number of recruits that follow each count.
    mean_derivatives: Vec<Lanes>,
    /// Whether possible counts were dropped below it and above it.
    is_truncated: [bool; 2],
}

pub struct ChainFilter {
    evaluator: FunctionEvaluator,
    matrices: Vec<TransitionMatrix>,
    windows: Vec<Window>,
    log_terms: Vec<Lanes>,
    predicted: Vec<Lanes>,
    draw_weights: Vec<f64>,
}

/// The running maxima that decide where a window ends.
struct TailBound {
    max_log_term: Lanes,
    max_log_prior: Lanes,
    max_log_likelihood: Lanes,
    /// The predictive distribution may have a mode up to here.
    max_mean: Lanes,
    log_tolerance: f64,
}

impl TailBound {
    /// Overwrites `log_likelihoods` with the log terms of a chunk that ends at `last_count`. Returns the lanes in which
    /// its last term is negligible, and those in which all later terms are too.
    fn update(&mut self, log_priors: &Chunk, log_likelihoods: &mut Chunk, last_count: usize) -> (Mask, Mask) {
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            let impossible = f64x8::splat(simd, f64::NEG_INFINITY);
            let mut maxima = [&self.max_log_term, &self.max_log_prior, &self.max_log_likelihood].map(|max| max.load(simd));
            for step in 0..CHUNK_SIZE {
                let (log_prior, log_likelihood) = (log_priors[step].load(simd), log_likelihoods[step].load(simd));
                let log_term = log_prior + log_likelihood;
                // An invalid argument makes a count impossible.
                let is_valid = log_term.simd_le(f64::MAX);
                let values = [is_valid.select(log_term, impossible), log_prior, is_valid.select(log_likelihood, impossible)];
                log_likelihoods[step].store(values[0]);
                for index in 0..maxima.len() {
                    maxima[index] = values[index].simd_gt(maxima[index]).select(values[index], maxima[index]);
                }
            }
            let [max_log_term, max_log_prior, max_log_likelihood] = maxima;
            self.max_log_term.store(max_log_term);
            self.max_log_prior.store(max_log_prior);
            self.max_log_likelihood.store(max_log_likelihood);

            let (log_prior, threshold) = (log_priors[CHUNK_SIZE - 1].load(simd), max_log_term + self.log_tolerance);
            // A geometric tail that decreases by d at each step is at most 1 + 1/d < exp(1/√d) times its first term.
            let decrease = log_priors[CHUNK_SIZE - 2].load(simd) - log_prior;
            let log_tail = log_prior + f64x8::splat(simd, 1.0) / decrease.sqrt();
            let is_past_mode = self.max_mean.load(simd).simd_le(last_count as f64);
            let is_impossible =
                max_log_term.simd_eq(impossible) & log_prior.simd_lt(max_log_prior - MAX_LOG_PRIOR_DECREASE);
            let is_complete =
                (log_tail + max_log_likelihood).simd_lt(threshold) | !log_prior.simd_gt(impossible) | is_impossible;
            let is_negligible = log_likelihoods[CHUNK_SIZE - 1].load(simd).simd_lt(threshold);
            (Mask(is_negligible.to_bitmask() as u8), Mask((is_complete & is_past_mode).to_bitmask() as u8))
        })
    }
}

impl ChainFilter {
    pub fn new(evaluator: FunctionEvaluator, transitions: &[Transition]) -> Self {
        let matrix_count = transitions.iter().map(|transition| transition.matrix + 1).max().unwrap_or(0);
        Self {
            evaluator,
            matrices: std::iter::repeat_with(TransitionMatrix::default).take(matrix_count).collect(),
            windows: Vec::new(),
            log_terms: Vec::new(),
            predicted: Vec::new(),
            draw_weights: Vec::new(),
        }
    }

    /// Call it after each evaluation, since the next has other inputs. It frees the matrices, which each job has.
    pub fn invalidate_transitions(&mut self) {
        self.matrices.fill_with(TransitionMatrix::default);
    }

    /// Returns the log sum in the `active` lanes, and leaves the windows filtered and smoothed unless none is finite.
    pub fn sum_chain(&mut self, parameters: Parameters, states: &[CountState], active: Mask) -> Lanes {
        self.windows.resize_with(self.windows.len().max(states.len()), Window::default);
        let (mut log_sum, mut inaccurate) = (Lanes::ZERO, Mask::NONE);
        for log_tolerance in LOG_TOLERANCES {
            log_sum = active.select(Lanes::ZERO, Lanes::splat(f64::NAN));
            for (index, state) in states.iter().enumerate() {
                let finite = log_sum.mask_where(f64::is_finite);
                if finite.any() {
                    let log_normalizer = self.filter_state(parameters, state, index, finite, log_tolerance);
                    log_sum = log_sum + finite.select(log_normalizer, Lanes::ZERO);
                }
            }
            let finite = log_sum.mask_where(f64::is_finite);
            inaccurate = if finite.any() { finite & self.smooth_windows(parameters, states) } else { Mask::NONE };
            // The only counts from which a later one can be reached may have been dropped.
            let may_be_possible = states.len() > 1 && log_sum.mask_where(|value| value == f64::NEG_INFINITY).any();
            if !inaccurate.any() && !may_be_possible {
                break;
            }
        }
        inaccurate.select(Lanes::splat(f64::NAN), log_sum)
    }

    /// Fills the window at `index`, and returns the log-likelihood of its observations given the earlier ones.
    fn filter_state(
        &mut self,
        parameters: Parameters,
        state: &CountState,
        index: usize,
        active: Mask,
        log_tolerance: f64,
    ) -> Lanes {
        let (max_log_term, overflowed) = self.compute_log_terms(parameters, state, index, active, log_tolerance);
        let valid = active & !overflowed & max_log_term.mask_where(f64::is_finite);
        let (window, origin) = (&mut self.windows[index], parameters.functions[state.likelihood].origin);
        let log_normalizer = dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            let is_valid = mask64x8::from_bitmask(simd, valid.0.into());
            let shift = is_valid.select(max_log_term.load(simd), f64x8::splat(simd, f64::MAX));
            let is_significant = |log_term: &Lanes| log_term.load(simd).simd_gt(shift + log_tolerance).any_true();
            // One negligible count remains at each edge, to measure the smoothed mass there.
            let start = self.log_terms.iter().position(is_significant).unwrap_or(0).saturating_sub(1);
            let end = (self.log_terms.iter().rposition(is_significant).unwrap_or(0) + 2).min(self.log_terms.len());
            window.first_count = origin + start;
            window.is_truncated = [start > 0, !state.is_bounded || origin + end <= state.max_count];
            window.predicted.clear();
            window.predicted.extend_from_slice(self.predicted.get(start..end).unwrap_or_default());
            window.filtered.resize(end - start, Lanes::ZERO);
            let mut sum = f64x8::splat(simd, 0.0);
            for (mass, log_term) in window.filtered.iter_mut().zip(&self.log_terms[start..end]) {
                mass.store(vector::exp(log_term.load(simd) - shift));
                sum += mass.load(simd);
            }
            let sum = is_valid.select(sum, f64x8::splat(simd, 1.0));
            let scale = f64x8::splat(simd, 1.0) / sum;
            for mass in &mut window.filtered {
                mass.store(mass.load(simd) * scale);
            }
            Lanes::from(vector::ln(sum) + max_log_term.load(simd))
        });
        overflowed.select(Lanes::splat(f64::NAN), log_normalizer)
    }

    /// Fills `log_terms` and `predicted` from the lowest possible count. Returns the largest log term, and the lanes
    /// that have mass beyond the largest count.
    fn compute_log_terms(
        &mut self,
        parameters: Parameters,
        state: &CountState,
        index: usize,
        active: Mask,
        log_tolerance: f64,
    ) -> (Lanes, Mask) {
        let Parameters { functions, transitions, inputs } = parameters;
        let (impossible, bound) = (Lanes::splat(f64::NEG_INFINITY), inputs[state.likelihood_bound]);
        let mut tail = TailBound {
            max_log_term: impossible,
            max_log_prior: impossible,
            max_log_likelihood: bound.mask_where(f64::is_finite).select(bound, impossible),
            max_mean: Lanes::ZERO,
            log_tolerance,
        };
        if let StateSource::Transition(transition) = state.source {
            tail.max_mean = self.prepare_transition(parameters, transition, index - 1, log_tolerance);
        }
        self.log_terms.clear();
        self.predicted.clear();
        let (mut log_priors, mut log_terms) = ([Lanes::ZERO; CHUNK_SIZE], [Lanes::ZERO; CHUNK_SIZE]);
        let mut first_count = functions[state.likelihood].origin;
        loop {
            let end = first_count + CHUNK_SIZE;
            match state.source {
                StateSource::Prior(prior) => {
                    self.evaluator.evaluate_chunk(functions, prior, first_count, inputs, &mut log_priors);
                }
                StateSource::Transition(transition) => {
                    let (transition, previous) = (&transitions[transition], &self.windows[index - 1]);
                    let matrix = &mut self.matrices[transition.matrix];
                    let row_count = previous.first_count + previous.filtered.len();
                    let has_constant_mean = functions[transition.recruitment].is_constant_in_count();
                    matrix.extend_to(row_count, end.max(row_count + EXTRA_COLUMN_COUNT), has_constant_mean);
                    matrix.predict_chunk(previous.first_count, &previous.filtered, first_count, &mut log_priors);
                    self.predicted.extend_from_slice(&log_priors);
                    columns::ln(&mut log_priors);
                }
            }
            self.evaluator.evaluate_chunk(functions, state.likelihood, first_count, inputs, &mut log_terms);
            if state.is_bounded && end > state.max_count {
                log_terms[state.max_count + 1 - first_count..].fill(impossible);
            }
            let (negligible, complete) = tail.update(&log_priors, &mut log_terms, end - 1);
            self.log_terms.extend_from_slice(&log_terms);
            let pending = active & !complete;
            if end > state.max_count {
                // Many observations make the bound on the likelihood useless, so here the last term decides.
                return (tail.max_log_term, if state.is_bounded { Mask::NONE } else { pending & !negligible });
            }
            if !pending.any() && !state.is_bounded {
                return (tail.max_log_term, Mask::NONE);
            }
            first_count = end;
        }
    }

    /// Computes the means of the recruits that follow the window at `index`. Returns the largest mean of the next count.
    fn prepare_transition(&mut self, parameters: Parameters, owner: usize, index: usize, log_tolerance: f64) -> Lanes {
        let Parameters { functions, transitions, inputs } = parameters;
        let (transition, window) = (&transitions[owner], &self.windows[index]);
        let (matrix, survival) = (&mut self.matrices[transition.matrix], inputs[transition.survival]);
        if matrix.owner != Some(owner) {
            // The factor graph has its own indicator that the probability is valid.
            matrix.reset(owner, survival.map(|probability| probability.clamp(0.0, 1.0)));
        }
        let row_count = window.first_count + window.filtered.len();
        matrix.compute_means(row_count, transition.recruitment, functions, inputs, &mut self.evaluator);
        let tolerance = log_tolerance.exp();
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            let mut max_mean = f64x8::splat(simd, 0.0);
            for (mass, count) in window.filtered.iter().zip(window.first_count..) {
                let mean = survival.load(simd).mul_add(count as f64, matrix.means[count].load(simd));
                max_mean = (mass.load(simd).simd_gt(tolerance) & mean.simd_gt(max_mean)).select(mean, max_mean);
            }
            Lanes::from(max_mean)
        })
    }

    /// Returns the lanes that have too much smoothed mass at the edge of some window.
    fn smooth_windows(&mut self, parameters: Parameters, states: &[CountState]) -> Mask {
        let last = &mut self.windows[states.len() - 1];
        last.smoothed.clone_from(&last.filtered);
        let mut inaccurate = Mask::NONE;
        for (index, state) in states.iter().enumerate().rev() {
            let StateSource::Transition(transition) = state.source else { break };
            let matrix = &self.matrices[parameters.transitions[transition].matrix];
            let [previous, window] = self.windows.get_disjoint_mut([index - 1, index]).expect("the indices differ");
            previous.smoothed.resize(previous.filtered.len(), Lanes::ZERO);
            previous.mean_derivatives.resize(previous.filtered.len(), Lanes::ZERO);
            let ratios = &mut self.log_terms;
            ratios.resize(window.smoothed.len(), Lanes::ZERO);
            dispatch!(SimdLevel::selected().dispatch_token(), simd => {
                let zero = f64x8::splat(simd, 0.0);
                for (ratio, (smoothed, predicted)) in ratios.iter_mut().zip(window.smoothed.iter().zip(&window.predicted)) {
                    let predicted = predicted.load(simd);
                    ratio.store(predicted.simd_ge(f64::MIN_POSITIVE).select(smoothed.load(simd) / predicted, zero));
                }
                // Four rows at a time hide the latency of the additions.
                let last_offset = previous.filtered.len() - 1;
                for first_offset in (0..=last_offset).step_by(4) {
                    let offsets: [usize; 4] = std::array::from_fn(|step| (first_offset + step).min(last_offset));
                    let rows = offsets
                        .map(|offset| &matrix.get_row(previous.first_count + offset)[window.first_count..][..=ratios.len()]);
                    let (mut sums, mut shifted_sums) = ([zero; 4], [zero; 4]);
                    for (column, ratio) in ratios.iter().enumerate() {
                        for step in 0..4 {
                            shifted_sums[step] = rows[step][column].load(simd).mul_add(ratio.load(simd), shifted_sums[step]);
                            sums[step] = rows[step][column + 1].load(simd).mul_add(ratio.load(simd), sums[step]);
                        }
                    }
                    for step in 0..4 {
                        let mass = previous.filtered[offsets[step]].load(simd);
                        previous.smoothed[offsets[step]].store(mass * sums[step]);
                        // The derivative of a Poisson probability in its mean is the previous probability minus itself.
                        previous.mean_derivatives[offsets[step]].store(mass * (shifted_sums[step] - sums[step]));
                    }
                }
            });
            for (is_truncated, offset) in previous.is_truncated.into_iter().zip([0, previous.smoothed.len() - 1]) {
                if is_truncated {
                    inaccurate = inaccurate | previous.smoothed[offset].mask_where(|mass| mass > MAX_EDGE_MASS);
                }
            }
        }
        inaccurate
    }

    /// Adds the derivatives of the last [`Self::sum_chain`], each of which is an expectation under the smoothed counts.
    pub fn add_gradient(&mut self, parameters: Parameters, states: &[CountState], gradient: &mut [Lanes]) {
        let Parameters { functions, transitions, inputs } = parameters;
        for (index, state) in states.iter().enumerate() {
            let window = &self.windows[index];
            let mut add_function = |function: usize, window: &Window, weights: &[Lanes]| {
                self.evaluator.add_gradient(&functions[function], window.first_count, weights, inputs, gradient);
            };
            add_function(state.likelihood, window, &window.smoothed);
            match state.source {
                StateSource::Prior(prior) => add_function(prior, window, &window.smoothed),
                StateSource::Transition(transition) => {
                    let (transition, previous) = (&transitions[transition], &self.windows[index - 1]);
                    add_function(transition.recruitment, previous, &previous.mean_derivatives);
                    let means = &self.matrices[transition.matrix].means;
                    let derivative = differentiate_survival(previous, window, means, inputs[transition.survival]);
                    gradient[transition.survival] = gradient[transition.survival] + derivative;
                }
            }
        }
    }

    /// Writes a joint draw of each count and of its survivors in one lane, after [`Self::sum_chain`].
    pub fn draw_chain(
        &mut self,
        parameters: Parameters,
        states: &[CountState],
        lane: usize,
        needs_survivors: bool,
        stream: &mut Stream,
        draws: &mut [[Lanes; 2]],
    ) {
        let mut successor: Option<(&Transition, usize)> = None;
        for (index, state) in states.iter().enumerate().rev() {
            let (window, weights) = (&self.windows[index], &mut self.draw_weights);
            weights.clear();
            weights.extend(window.filtered.iter().zip(window.first_count..).map(|(mass, count)| match successor {
                Some((transition, next_count)) => {
                    mass[lane] * self.matrices[transition.matrix].get_row(count)[1 + next_count][lane]
                }
                None => mass[lane],
            }));
            let count = window.first_count + draw_index(weights, stream);
            draws[index][0][lane] = count as f64;
            if let Some((transition, next_count)) = successor.filter(|_| needs_survivors) {
                let survival = parameters.inputs[transition.survival][lane];
                let mean = self.matrices[transition.matrix].means[count][lane];
                draws[index + 1][1][lane] = draw_survivors([count, next_count], survival, mean, weights, stream) as f64;
            }
            if let StateSource::Transition(transition) = state.source {
                successor = Some((&parameters.transitions[transition], count));
            }
        }
    }
}

/// The derivative in the probability of survival p: the expected survivors minus p times the expected previous count,
/// over p (1 − p). The survivors are the count minus the recruits.
fn differentiate_survival(previous: &Window, window: &Window, means: &[Lanes], survival: Lanes) -> Lanes {
    dispatch!(SimdLevel::selected().dispatch_token(), simd => {
        let (zero, survival) = (f64x8::splat(simd, 0.0), survival.load(simd));
        let mut excess = zero;
        for (mass, count) in window.smoothed.iter().zip(window.first_count..) {
            excess = mass.load(simd).mul_add(count as f64, excess);
        }
        for (offset, count) in (previous.first_count..).take(previous.smoothed.len()).enumerate() {
            let (mass, mean) = (previous.smoothed[offset].load(simd), means[count].load(simd));
            let recruits = mean * (mass + previous.mean_derivatives[offset].load(simd));
            excess -= mass.simd_gt(0.0).select(mass.mul_add(survival * count as f64, recruits), zero);
        }
        let variance = survival - survival * survival;
        Lanes::from(variance.simd_gt(0.0).select(excess / variance, zero))
    })
}
