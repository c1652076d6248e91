//! Adaptive quadrature of log integrands over one variable, driven one point at a time.
//!
//! The grid extends both ways from a posterior draw until the terms are negligible. The sums over its even and odd
//! points are two estimates, and the grid is refined until they agree. A sum over every integer needs no such test.

use essaim_ir::Interval;

/// A term below this fraction of the sum is negligible.
const NEGLIGIBLE_FRACTION: f64 = 1e-9;
/// The largest difference of the even and odd sums, relative to their total. The error of a smooth integrand's total is
/// about its square.
const TOLERANCE: f64 = 1e-3;
/// The same on the finest grid, which only a discontinuous integrand needs.
const FINEST_GRID_TOLERANCE: f64 = 0.05;
/// The scale and step of each successive grid on the reals, whose points are `start + scale * sinh(index * step)`.
const REAL_GRIDS: [(f64, f64); 5] = [(1.0, 0.2), (0.1, 0.125), (1e-3, 0.0625), (1e-6, 0.03125), (1e-10, 0.005)];
/// The length, in `index * step`, of the negligible tail that is searched for another mode.
const REAL_TAIL_LENGTH: f64 = 1.5;
const INTEGER_TAIL_POINT_COUNT: usize = 2;
/// The first stride on the integers, as a fraction of the standard deviation of a Poisson count with mean `start`.
const INITIAL_STRIDE_FRACTION: f64 = 0.125;
const STRIDE_FACTOR: f64 = 4.0;
/// After this many points in one direction, a stride that was never refined is increased.
const COARSENING_POINT_COUNT: usize = 512;
/// After this many points in one direction, the integral is NaN.
const MAX_POINT_COUNT: usize = 20_000;

/// The domain of an integral.
#[derive(Clone, Copy)]
pub enum Axis {
    Integers(Interval),
    Reals,
}

/// The sums of one integrand over the even and odd points, divided by exp(`log_scale`).
#[derive(Clone, Copy)]
struct Accumulator {
    log_scale: f64,
    sums: [f64; 2],
    previous_log_term: f64,
    start_log_term: f64,
}

impl Accumulator {
    const EMPTY: Self = Self {
        log_scale: f64::MIN,
        sums: [0.0; 2],
        previous_log_term: f64::NEG_INFINITY,
        start_log_term: f64::NEG_INFINITY,
    };

    /// Adds a term to each sum with `weights`, and returns whether it is negligible.
    fn add_term(&mut self, log_term: f64, weights: [f64; 2]) -> bool {
        if log_term > self.log_scale {
            let factor = (self.log_scale - log_term).exp();
            self.sums = self.sums.map(|sum| sum * factor);
            self.log_scale = log_term;
        }
        let term = (log_term - self.log_scale).exp();
        self.sums = [0, 1].map(|parity| self.sums[parity] + weights[parity] * term);
        self.previous_log_term = log_term;
        term <= NEGLIGIBLE_FRACTION * (self.sums[0] + self.sums[1])
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Upward,
    Downward,
    /// The least integer, where zero inflation puts an isolated mass.
    LowerBound,
    Converged,
    Failed,
}

/// The state of one integration. Its result does not depend on earlier integrations.
#[derive(Clone)]
pub struct Quadrature {
    axis: Axis,
    start: f64,
    accumulators: Vec<Accumulator>,
    phase: Phase,
    refinement_count: usize,
    stride: f64,
    /// The signed index of the current point on the grid.
    index: isize,
    /// The number of consecutive points with negligible and non-increasing terms.
    tail_point_count: usize,
    has_second_mode: bool,
}

impl Quadrature {
    pub fn new(axis: Axis, integrand_count: usize) -> Self {
        Self {
            axis,
            start: f64::NAN,
            accumulators: vec![Accumulator::EMPTY; integrand_count],
            phase: Phase::Failed,
            refinement_count: 0,
            stride: 1.0,
            index: 0,
            tail_point_count: 0,
            has_second_mode: false,
        }
    }

    /// Starts an integration from a point at which every integrand is finite.
    pub fn start_at(&mut self, start: f64) {
        self.start = start;
        self.refinement_count = 0;
        self.stride = (INITIAL_STRIDE_FRACTION * start.abs().sqrt()).floor().max(1.0);
        self.reset_grid();
    }

    fn reset_grid(&mut self) {
        self.accumulators.fill(Accumulator::EMPTY);
        (self.phase, self.index, self.tail_point_count, self.has_second_mode) = (Phase::Upward, 0, 0, false);
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Converged | Phase::Failed)
    }

    /// The point at which the integrands are needed next.
    pub fn compute_point(&self) -> f64 {
        match self.axis {
            Axis::Integers(interval) if self.phase == Phase::LowerBound => interval.lower,
            Axis::Integers(_) => self.start + self.stride * self.index as f64,
            Axis::Reals => {
                let (scale, step) = REAL_GRIDS[self.refinement_count];
                self.start + scale * (step * self.index as f64).sinh()
            }
        }
    }

    /// The logarithm of an integral, or NaN if the integration failed.
    pub fn compute_log_integral(&self, integrand: usize) -> f64 {
        let Accumulator { log_scale, sums, .. } = self.accumulators[integrand];
        if self.phase == Phase::Converged { log_scale + (sums[0] + sums[1]).ln() } else { f64::NAN }
    }

    /// Takes the log integrands at the current point, in which NaN counts as −∞, and moves to the next point.
    pub fn add_values(&mut self, log_values: impl Iterator<Item = f64>) {
        let (log_weight, weight, tail_length) = match self.axis {
            Axis::Integers(_) => (0.0, self.stride, INTEGER_TAIL_POINT_COUNT),
            Axis::Reals => {
                let (scale, step) = REAL_GRIDS[self.refinement_count];
                ((step * self.index as f64).cosh().ln(), scale * step, (REAL_TAIL_LENGTH / step) as usize)
            }
        };
        let weights = match self.phase {
            Phase::LowerBound => [0.5, 0.5],
            _ if self.index % 2 == 0 => [weight, 0.0],
            _ => [0.0, weight],
        };
        let (mut is_negligible, mut is_increasing) = (true, false);
        for (accumulator, log_value) in self.accumulators.iter_mut().zip(log_values) {
            let log_term = if log_value.is_finite() { log_value + log_weight } else { f64::NEG_INFINITY };
            if self.index == 0 {
                accumulator.start_log_term = log_term;
            }
            is_increasing |= log_term > accumulator.previous_log_term;
            is_negligible &= accumulator.add_term(log_term, weights);
        }
        self.has_second_mode |= is_increasing && self.tail_point_count > 0;
        self.tail_point_count = if is_negligible && !is_increasing { self.tail_point_count + 1 } else { 0 };

        let point_count = self.index.unsigned_abs();
        if self.accumulators[0].start_log_term == f64::NEG_INFINITY || point_count > MAX_POINT_COUNT {
            self.phase = Phase::Failed;
        } else if self.phase == Phase::LowerBound {
            self.finish_grid();
        } else if matches!(self.axis, Axis::Integers(_))
            && self.refinement_count == 0
            && point_count > COARSENING_POINT_COUNT
        {
            self.stride *= STRIDE_FACTOR;
            self.reset_grid();
        } else {
            self.advance_index(self.tail_point_count >= tail_length);
        }
    }

    fn advance_index(&mut self, is_tail_complete: bool) {
        let interval = if let Axis::Integers(interval) = self.axis { interval } else { Interval::ALL };
        let is_bounded = matches!(self.axis, Axis::Integers(_));
        if self.phase == Phase::Upward {
            self.index += 1;
            if !(is_tail_complete || (is_bounded && self.compute_point() > interval.upper)) {
                return;
            }
            (self.phase, self.index, self.tail_point_count) = (Phase::Downward, -1, 0);
            for accumulator in &mut self.accumulators {
                accumulator.previous_log_term = accumulator.start_log_term;
            }
        } else if is_tail_complete {
            if is_bounded && interval.lower.is_finite() && self.compute_point() > interval.lower {
                self.phase = Phase::LowerBound;
                return;
            }
            return self.finish_grid();
        } else {
            self.index -= 1;
        }
        if is_bounded && self.compute_point() < interval.lower {
            self.finish_grid();
        }
    }

    /// Accepts the sums, or starts again on a finer grid.
    fn finish_grid(&mut self) {
        let compute_error = |&Accumulator { sums: [even, odd], .. }: &Accumulator| (even - odd).abs() / (even + odd);
        let error = self.accumulators.iter().map(compute_error).fold(0.0, f64::max);
        match self.axis {
            Axis::Integers(_) if self.stride == 1.0 || error < TOLERANCE => self.phase = Phase::Converged,
            Axis::Reals if error < TOLERANCE && !self.has_second_mode => self.phase = Phase::Converged,
            Axis::Reals if self.refinement_count + 1 == REAL_GRIDS.len() => {
                self.phase = if error < FINEST_GRID_TOLERANCE { Phase::Converged } else { Phase::Failed };
            }
            _ => {
                self.refinement_count += 1;
                self.stride = (self.stride / STRIDE_FACTOR).floor().max(1.0);
                self.reset_grid();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use essaim_ir::Unary;

    use super::*;

    #[track_caller]
    fn assert_normalized(axis: Axis, start: f64, tolerance: f64, log_density: impl Fn(f64) -> f64) {
        let mut quadrature = Quadrature::new(axis, 1);
        quadrature.start_at(start);
        while !quadrature.is_finished() {
            quadrature.add_values([log_density(quadrature.compute_point())].into_iter());
        }
        let log_integral = quadrature.compute_log_integral(0);
        assert!(log_integral.abs() < tolerance, "the log integral is {log_integral}");
    }

    fn ln_poisson_mass(count: f64, mean: f64) -> f64 {
        count * mean.ln() - mean - Unary::LnGamma.evaluate(count + 1.0)
    }

    fn ln_normal_density(value: f64, mean: f64, sd: f64) -> f64 {
        -0.5 * ((value - mean) / sd).powi(2) - (sd * std::f64::consts::TAU.sqrt()).ln()
    }

    #[test]
    fn sums_counts_of_any_scale() {
        let axis = Axis::Integers(Interval::new(0.0, f64::INFINITY));
        for mean in [0.01, 3.0, 400.0, 1e7] {
            assert_normalized(axis, f64::round(mean + 2.0 * f64::sqrt(mean)), 1e-6, |n| ln_poisson_mass(n, mean));
        }
        assert_normalized(axis, 900.0, 2e-3, |n| 1e-3f64.ln() + n * 0.999f64.ln());
        assert_normalized(axis, 1e6, 1e-6, |n| ln_poisson_mass(n - 999_999.0, 2.0));
        for start in [0.0, 310.0] {
            assert_normalized(axis, start, 1e-6, |n| {
                0.5f64.ln() + if n == 0.0 { 0.0 } else { ln_poisson_mass(n, 300.0) }
            });
        }
    }

    #[test]
    fn integrates_reals_of_any_scale_and_shape() {
        for sd in [1e-7, 0.03, 1.0, 1e6] {
            assert_normalized(Axis::Reals, 5.0 + 2.5 * sd, 1e-4, |x| ln_normal_density(x, 5.0, sd));
        }
        assert_normalized(Axis::Reals, 3.0, 1e-4, |x| -(std::f64::consts::PI * (1.0 + x * x)).ln());
        assert_normalized(Axis::Reals, 0.3, 0.01, |x| f64::from((0.0..1.0).contains(&x)).ln());
        assert_normalized(Axis::Reals, 20.5, 1e-4, |x| 0.5f64.ln() + ln_normal_density(x.abs(), 20.0, 1.0));
    }
}
