//! The beta function and the tails of the beta distribution.

use crate::continued_fraction::evaluate_lentz;
use crate::gamma::{ln_gamma_kernel, ln_gamma_kernel_with_excess};
use crate::logarithms::{exp_m1_minus_x, x_minus_ln_1p};
use crate::quadrature::integrate_decaying;
use crate::{Tail, is_positive_and_finite, ln_add_exp, ln_gamma};

/// Below this sum of the shapes, the log-gammas are too small to cancel badly.
const MAX_DIRECT_SHAPE_SUM: f64 = 20.0;

/// ln B(a, b) for positive a and b.
pub fn ln_beta(a: f64, b: f64) -> f64 {
    let (small, large, shape_sum) = (a.min(b), a.max(b), a + b);
    if !(is_positive_and_finite(a) && is_positive_and_finite(b)) {
        f64::NAN
    } else if shape_sum < MAX_DIRECT_SHAPE_SUM {
        ln_gamma(a) + ln_gamma(b) - ln_gamma(shape_sum)
    } else {
        let ln_kernel_at_mode = |shape| ln_gamma_kernel(shape, shape);
        let ln_fraction =
            if small / shape_sum >= f64::MIN_POSITIVE { (small / shape_sum).ln() } else { small.ln() - shape_sum.ln() };
        small * ln_fraction - large * (small / large).ln_1p() + ln_kernel_at_mode(shape_sum)
            - ln_kernel_at_mode(small)
            - ln_kernel_at_mode(large)
    }
}

/// The logarithm of a tail of the beta distribution, at any x.
pub fn ln_beta_tail(tail: Tail, a: f64, b: f64, x: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && a + b < f64::INFINITY) || x.is_nan() {
        return f64::NAN;
    }
    if x <= 0.0 || x >= 1.0 {
        return tail.ln_at_boundary(if x > 0.0 { Tail::Upper } else { Tail::Lower });
    }
    // Compensating for the rounding error of a + b keeps `residual` accurate near the mean.
    let residual = (a + b).mul_add(-x, a) - (a.min(b) - (a + b - a.max(b))) * x;
    let lower = LowerTail { a, b, x, y: 1.0 - x, residual };
    let upper = LowerTail { a: b, b: a, x: lower.y, y: x, residual: -residual };
    let convergent_tail = if residual > x - lower.y { Tail::Lower } else { Tail::Upper };
    tail.evaluate_from_smaller(convergent_tail, |evaluated_tail| {
        let oriented = if evaluated_tail == Tail::Lower { &lower } else { &upper };
        let fast_result = if evaluated_tail == convergent_tail { oriented.evaluate_continued_fraction() } else { None };
        lower.ln_kernel() + fast_result.unwrap_or_else(|| oriented.integrate_numerically())
    })
}

/// P(X ≤ x). Both x and y = 1 − x are stored, since only the smaller of the two is exact. The continued fraction and
/// the quadrature each return ln(tail / kernel).
struct LowerTail {
    a: f64,
    b: f64,
    x: f64,
    y: f64,
    /// a − (a + b) x, which is zero at the mean.
    residual: f64,
}

impl LowerTail {
    /// ln(xᵃ yᵇ / B(a, b)), for an exact x.
    fn ln_kernel(&self) -> f64 {
        let &Self { a, b, x, y, residual } = self;
        let shape_sum = a + b;
        if shape_sum < MAX_DIRECT_SHAPE_SUM {
            return a * x.ln() + b * (-x).ln_1p() - ln_beta(a, b);
        }
        ln_gamma_kernel_with_excess(a, shape_sum * x, -residual)
            + ln_gamma_kernel_with_excess(b, shape_sum * y, residual)
            - ln_gamma_kernel(shape_sum, shape_sum)
    }

    /// DLMF 8.17.22 two terms at a time, and written in terms of `residual` so that nothing cancels when x is near 1.
    fn evaluate_continued_fraction(&self) -> Option<f64> {
        let &Self { a, b, x, y, residual } = self;
        let start = residual + 1.0;
        let fraction = evaluate_lentz(a / (a + 1.0) * start, |n| {
            let divisor = a + (2.0 * n - 1.0);
            let common_term = n * ((b - n) * x / divisor);
            let numerator = common_term * ((a + (n - 1.0)) / divisor) * ((a + b + (n - 1.0)) * x);
            (numerator, n + common_term + (a + n) / (divisor + 2.0) * (start + n * (1.0 + y)))
        });
        fraction.map(|fraction| -fraction.ln())
    }

    /// Integrates over the logit of the variable, downwards from x.
    fn integrate_numerically(&self) -> f64 {
        let &Self { a, b, x, y, residual } = self;
        let shape_sum = a + b;
        let (small, large, sign) = if x < y { (x, y, -1.0) } else { (y, x, 1.0) };
        let ln_ratio = |v: f64| {
            let change = small * (sign * v).exp_m1();
            if v < 1.0 {
                -residual * v - shape_sum * (small * exp_m1_minus_x(sign * v) - x_minus_ln_1p(change))
            } else if change < 1.0 {
                (if x < y { -a } else { b }) * v - shape_sum * change.ln_1p()
            } else {
                -a * v - shape_sum * ln_add_exp(small.ln(), large.ln() - v)
            }
        };
        integrate_decaying((1.0 + residual.abs() + (shape_sum * x * y).sqrt()).recip(), ln_ratio).ln()
    }
}
