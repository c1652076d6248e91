//! The generalised Pareto fit to the tail of a sample (Zhang and Stephens 2009; Vehtari et al. 2024).

const MIN_TAIL_LENGTH: usize = 5;
/// The weakly informative prior on the shape, from Vehtari et al. (2024).
const PRIOR_SHAPE: f64 = 0.5;
const PRIOR_SAMPLE_SIZE: f64 = 10.0;

/// Values this close, relative to their size, differ by rounding alone.
const RELATIVE_TOLERANCE: f64 = 1e-12;

/// The Pareto shape of the heavier tail of some draws. From 1/2 their distribution has no variance, and from 1 no mean.
///
/// It is minus infinity when both tails are flat, infinity when a draw is infinite, and NaN when a draw is NaN or there
/// are too few to estimate it. Repeated draws from rejected proposals and the steps of a discrete distribution both
/// make it noisier.
pub fn estimate_tail_pareto_k(values: &[f64]) -> f64 {
    if !values.iter().all(|value| value.is_finite()) {
        return if values.iter().any(|value| value.is_nan()) { f64::NAN } else { f64::INFINITY };
    }
    let estimate_shape =
        |values: &mut [f64]| Tail::from_sample(values).and_then(|tail| tail.estimate_shape()).unwrap_or(f64::NAN);
    let mut values = values.to_vec();
    let upper = estimate_shape(&mut values);
    values.iter_mut().for_each(|value| *value = -*value);
    upper.max(estimate_shape(&mut values))
}

/// Replaces the largest of some finite log weights by quantiles of their fitted Pareto distribution, and returns its
/// shape.
///
/// `efficiency` is the ESS per draw. On return the weights are divided by their maximum.
pub(crate) fn smooth_log_weights(log_weights: &mut [f64], efficiency: f64) -> f64 {
    let Some(length) = Tail::choose_length(log_weights.len(), efficiency) else { return f64::INFINITY };
    let mut draws: Vec<(f64, usize)> = log_weights.iter().copied().zip(0..).collect();
    let (_, cutoff, tail_draws) =
        draws.select_nth_unstable_by(log_weights.len() - length - 1, |a, b| a.0.total_cmp(&b.0));
    tail_draws.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let max_log = tail_draws[length - 1].0;
    log_weights.iter_mut().for_each(|log| *log -= max_log);
    let tail = Tail::from_sorted((cutoff.0 - max_log).exp(), tail_draws.iter().map(|(log, _)| (log - max_log).exp()));
    let Some(distribution) = tail.fit_distribution() else { return tail.estimate_shape().unwrap_or(f64::INFINITY) };
    for (rank, &(_, index)) in tail_draws.iter().enumerate() {
        let excess = distribution.quantile((rank as f64 + 0.5) / length as f64);
        log_weights[index] = (tail.cutoff + excess).ln().min(0.0);
    }
    distribution.shape
}

/// The largest values of a sample.
pub(crate) struct Tail {
    /// The largest value outside the tail.
    cutoff: f64,
    /// By how much each value of the tail exceeds the cutoff, increasing.
    excesses: Vec<f64>,
}

/// A generalised Pareto distribution that starts at 0.
struct GeneralizedPareto {
    shape: f64,
    scale: f64,
}

impl GeneralizedPareto {
    fn quantile(&self, probability: f64) -> f64 {
        let exponential = -(-probability).ln_1p();
        self.scale * if self.shape == 0.0 { exponential } else { (self.shape * exponential).exp_m1() / self.shape }
    }
}

impl Tail {
    /// The tail length for `draw_count` draws with an ESS per draw of `efficiency`. `None` if it is below the minimum.
    fn choose_length(draw_count: usize, efficiency: f64) -> Option<usize> {
        let draw_count = draw_count as f64;
        Some((0.2 * draw_count).min(3.0 * (draw_count / efficiency).sqrt()).ceil() as usize)
            .filter(|&n| n >= MIN_TAIL_LENGTH)
    }

    /// The tail above `cutoff`, from its values in increasing order.
    fn from_sorted(cutoff: f64, values: impl Iterator<Item = f64>) -> Self {
        Self { cutoff, excesses: values.map(|value| value - cutoff).collect() }
    }

    /// The tail of independent finite values, which it reorders.
    pub fn from_sample(values: &mut [f64]) -> Option<Self> {
        let body_count = values.len() - Self::choose_length(values.len(), 1.0)?;
        let (_, cutoff, tail) = values.select_nth_unstable_by(body_count - 1, f64::total_cmp);
        tail.sort_unstable_by(f64::total_cmp);
        Some(Self::from_sorted(*cutoff, tail.iter().copied()))
    }

    /// The fitted distribution, unless the tail is flat or too much of it ties with the cutoff.
    fn fit_distribution(&self) -> Option<GeneralizedPareto> {
        if self.is_flat(&self.excesses) { None } else { fit_pareto(&self.excesses) }
    }

    /// The fitted shape. Where ties with the cutoff prevent a fit, the shape of what lies above them, if enough does.
    pub fn estimate_shape(&self) -> Option<f64> {
        if self.is_flat(&self.excesses) {
            return Some(f64::NEG_INFINITY);
        }
        fit_pareto(&self.excesses).map(|distribution| distribution.shape).or_else(|| {
            match &self.excesses[self.excesses.partition_point(|&excess| excess == 0.0)..] {
                positive_excesses if positive_excesses.len() < MIN_TAIL_LENGTH => None,
                positive_excesses if self.is_flat(positive_excesses) => Some(f64::NEG_INFINITY),
                positive_excesses => fit_pareto(positive_excesses).map(|distribution| distribution.shape),
            }
        })
    }

    fn is_flat(&self, excesses: &[f64]) -> bool {
        let max_excess = excesses[excesses.len() - 1];
        max_excess - excesses[0] <= RELATIVE_TOLERANCE * (self.cutoff + max_excess).abs()
    }
}

/// Averages θ = −shape / scale over a grid, weighted by its profile likelihood.
fn fit_pareto(excesses: &[f64]) -> Option<GeneralizedPareto> {
    let count = excesses.len() as f64;
    let (quartile, max_excess) = (excesses[(excesses.len() + 2) / 4 - 1], excesses[excesses.len() - 1]);
    if quartile <= 0.0 {
        return None;
    }
    let grid_size = 30 + excesses.len().isqrt();
    let grid: Vec<(f64, f64)> = (0..grid_size)
        .map(|point| {
            let theta =
                max_excess.recip() + (1.0 - (grid_size as f64 / (point as f64 + 0.5)).sqrt()) / (3.0 * quartile);
            let shape = sum_log_terms(excesses, theta) / count;
            (theta, count * ((-theta / shape).ln() - shape - 1.0))
        })
        .filter(|(_, log_likelihood)| log_likelihood.is_finite())
        .collect();
    let max_log = grid.iter().fold(f64::NEG_INFINITY, |max_log, point| max_log.max(point.1));
    let (weighted_sum, total) = grid.iter().fold((0.0, 0.0), |(weighted_sum, total), (theta, log_likelihood)| {
        let weight = (log_likelihood - max_log).exp();
        (weighted_sum + weight * theta, total + weight)
    });
    let theta = weighted_sum / total;
    let shape = excesses.iter().map(|excess| (-theta * excess).ln_1p()).sum::<f64>() / count;
    // Shrinkage towards the prior stabilises the shape in short tails.
    let distribution = GeneralizedPareto {
        shape: (count * shape + PRIOR_SAMPLE_SIZE * PRIOR_SHAPE) / (count + PRIOR_SAMPLE_SIZE),
        scale: -shape / theta,
    };
    (distribution.shape.is_finite() && distribution.scale.is_finite()).then_some(distribution)
}

/// Σ ln(1 − θx), with one logarithm for each block of terms whose product stays in range.
fn sum_log_terms(excesses: &[f64], theta: f64) -> f64 {
    let block_sum = |block: &[f64]| {
        let product: f64 = block.iter().map(|excess| 1.0 - theta * excess).product();
        if product.is_normal() { product.ln() } else { block.iter().map(|excess| (-theta * excess).ln_1p()).sum() }
    };
    excesses.chunks(16).map(block_sum).sum()
}
