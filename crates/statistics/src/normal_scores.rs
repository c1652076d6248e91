//! The normal scores of ranks, Φ⁻¹((rank − 3/8) / (draws + 1/4)) (Blom 1958).

use essaim_math::SimdLevel;
use fearless_simd::dispatch;

/// The scores of every integer and half-integer rank among some number of draws.
///
/// A group of ties is addressed by its *position*: the number of draws below it plus the number up to and including it.
/// That is twice its average rank less one, from 0 to twice the draws.
#[derive(Default)]
pub(crate) struct NormalScores {
    draw_count: usize,
    /// By position, up to the middle: the rest follows by symmetry. Empty until there are enough groups to amortise the
    /// table.
    lower_half: Vec<f64>,
}

impl NormalScores {
    /// Prepares to score `group_count` groups of ties among `draw_count` draws.
    pub fn prepare(&mut self, draw_count: usize, group_count: usize) {
        if draw_count != self.draw_count {
            self.draw_count = draw_count;
            self.lower_half.clear();
        }
        /// With fewer groups than one per this many draws, direct evaluation is cheaper than the table.
        const MAX_DRAWS_PER_GROUP: usize = 16;
        if self.lower_half.is_empty() && MAX_DRAWS_PER_GROUP * group_count > draw_count {
            self.fill_table();
        }
    }

    #[inline]
    pub fn get_score(&self, position: usize) -> f64 {
        let mirrored = position.min(2 * self.draw_count - position);
        let score = match self.lower_half.get(mirrored) {
            Some(&score) => score,
            None => approximate_lower_quantile(compute_probability(mirrored as u32, self.draw_count)),
        };
        if position > self.draw_count { -score } else { score }
    }

    fn fill_table(&mut self) {
        let draw_count = self.draw_count;
        self.lower_half.resize(draw_count + 1, 0.0);
        // The central formula vectorises, so it runs everywhere and the short tail is then overwritten.
        dispatch!(SimdLevel::selected().dispatch_token(), _simd => {
            for (position, score) in self.lower_half.iter_mut().enumerate() {
                *score = approximate_central_quantile(compute_probability(position as u32, draw_count));
            }
        });
        let tail =
            (0..).map(|position| compute_probability(position, draw_count)).take_while(|&p| p < TAIL_PROBABILITY);
        for (score, p) in self.lower_half.iter_mut().zip(tail) {
            *score = approximate_tail_quantile(p);
        }
    }
}

#[inline(always)]
fn compute_probability(position: u32, draw_count: usize) -> f64 {
    (f64::from(position) + 0.25) / (2.0 * draw_count as f64 + 0.5)
}

// The rational approximations are those of Wichura (1988). His far tail, below 1e-11, is not reached by any rank.
const TAIL_PROBABILITY: f64 = 0.075;

#[inline(never)]
fn approximate_lower_quantile(p: f64) -> f64 {
    if p < TAIL_PROBABILITY { approximate_tail_quantile(p) } else { approximate_central_quantile(p) }
}

#[inline(always)]
fn approximate_central_quantile(p: f64) -> f64 {
    const NUMERATOR: [f64; 8] = [
        2509.08092873012,
        33430.5755835881,
        67265.7709270087,
        45921.9539315499,
        13731.6937655095,
        1971.59095030655,
        133.141667891784,
        3.38713287279637,
    ];
    const DENOMINATOR: [f64; 8] = [
        5226.49527885285,
        28729.0857357219,
        39307.8958000927,
        21213.7943015866,
        5394.19602142475,
        687.187007492058,
        42.3133307016009,
        1.0,
    ];
    let offset = p - 0.5;
    let x = 0.180625 - offset * offset;
    offset * evaluate_polynomial(NUMERATOR, x) / evaluate_polynomial(DENOMINATOR, x)
}

#[inline(always)]
fn approximate_tail_quantile(p: f64) -> f64 {
    const NUMERATOR: [f64; 8] = [
        7.74545014278341e-4,
        0.0227238449892692,
        0.241780725177451,
        1.27045825245237,
        3.6478483247632,
        5.76949722146069,
        4.63033784615655,
        1.42343711074968,
    ];
    const DENOMINATOR: [f64; 8] = [
        1.05075007164442e-9,
        5.47593808499534e-4,
        0.0151986665636165,
        0.14810397642748,
        0.6897673349851,
        1.6763848301838,
        2.05319162663776,
        1.0,
    ];
    let x = (-p.ln()).sqrt() - 1.6;
    -evaluate_polynomial(NUMERATOR, x) / evaluate_polynomial(DENOMINATOR, x)
}

#[inline(always)]
fn evaluate_polynomial(descending_coefficients: [f64; 8], x: f64) -> f64 {
    descending_coefficients[1..].iter().fold(descending_coefficients[0], |value, coefficient| value * x + coefficient)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverts_normal_cdf_with_and_without_table() {
        let draw_count = 20_000;
        for group_count in [1, draw_count] {
            let mut scores = NormalScores::default();
            scores.prepare(draw_count, group_count);
            for position in 0..=2 * draw_count {
                let cdf = 0.5 * libm::erfc(-scores.get_score(position) / 2f64.sqrt());
                assert!((cdf / compute_probability(position as u32, draw_count) - 1.0).abs() < 1e-12, "at {position}");
            }
        }
    }
}
