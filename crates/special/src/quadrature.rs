//! Adaptive quadrature of decaying functions.

/// The tolerated difference between a panel and its halves, relative to the integral. The halves are 4,000 times more
/// accurate.
const TOLERANCE: f64 = 1e-11;

/// Bounds the cost for an integrand with rounding noise.
const MAX_SPLITS: u32 = 2_000;

/// The seven-point Lobatto rule. It evaluates both endpoints, so a discontinuity between two panels is detected.
fn integrate_lobatto(f: &impl Fn(f64) -> f64, from: f64, to: f64) -> f64 {
    const NODES_AND_WEIGHTS: [(f64, f64); 2] =
        [(0.468_848_793_470_714_2, 0.431_745_381_209_862_6), (0.830_223_896_278_567, 0.276_826_047_361_565_94)];
    let half_width = 0.5 * (to - from);
    let center = from + half_width;
    let interior_sum: f64 = NODES_AND_WEIGHTS
        .iter()
        .map(|(node, weight)| weight * (f(center - half_width * node) + f(center + half_width * node)))
        .sum();
    half_width * (256.0 / 525.0 * f(center) + interior_sum + (f(from) + f(to)) / 21.0)
}

fn refine_panel(
    f: &impl Fn(f64) -> f64,
    (from, to): (f64, f64),
    coarse_estimate: f64,
    tolerance: f64,
    remaining_splits: &mut u32,
) -> f64 {
    let middle = from + 0.5 * (to - from);
    let (left, right) = (integrate_lobatto(f, from, middle), integrate_lobatto(f, middle, to));
    if (left + right - coarse_estimate).abs() > tolerance && *remaining_splits > 0 {
        *remaining_splits -= 1;
        refine_panel(f, (from, middle), left, tolerance, remaining_splits)
            + refine_panel(f, (middle, to), right, tolerance, remaining_splits)
    } else {
        left + right
    }
}

/// The integral of exp(`ln_f`) over the positive numbers, on panels that double in length from `first_panel_width`.
/// `ln_f` starts at 0, never exceeds it by much, and is unimodal.
pub(crate) fn integrate_decaying(first_panel_width: f64, ln_f: impl Fn(f64) -> f64) -> f64 {
    let f = |v| ln_f(v).exp();
    let (mut from, mut to) = (0.0, first_panel_width.max(f64::MIN_POSITIVE));
    let (mut total, mut remaining_splits) = (0.0, MAX_SPLITS);
    while to < f64::INFINITY {
        let coarse_estimate = integrate_lobatto(&f, from, to);
        total +=
            refine_panel(&f, (from, to), coarse_estimate, TOLERANCE * (total + coarse_estimate), &mut remaining_splits);
        if total.is_nan() || f(to) * to <= f64::EPSILON * total {
            break;
        }
        (from, to) = (to, 2.0 * to);
    }
    total
}
