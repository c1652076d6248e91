//! The modified Bessel function of the second kind.

/// ln(eˣ K_ν(x)) for x > 0 and ν = `order`.
///
/// It applies the trapezoidal rule, which converges geometrically here, to ∫ exp(−x (cosh t − 1)) cosh(νt) dt on t ≥ 0.
pub fn ln_scaled_bessel_k(x: f64, order: f64) -> f64 {
    /// Terms this far below the largest, on the log scale, are negligible.
    const MAX_LN_RATIO: f64 = 40.0;
    const MAX_STEP: f64 = 0.2;
    if !(x > 0.0 && x.is_finite() && order.is_finite()) {
        return if x == 0.0 { f64::INFINITY } else { f64::NAN };
    }
    let order = order.abs();
    // The integrand is even, so the integral is half that of exp(νt − x (cosh t − 1)) over the real line.
    let ln_integrand = |t: f64| order * t - 2.0 * (x.sqrt() * (0.5 * t).sinh()).powi(2);
    let mode = (order / x).asinh();
    let (ln_max, step) = (ln_integrand(mode), (0.5 / x.hypot(order).sqrt()).min(MAX_STEP));
    let sum_side = |step: f64| -> f64 {
        let ln_ratios = (1..10_000).map(|index| ln_integrand(mode + step * f64::from(index)) - ln_max);
        ln_ratios.take_while(|&ln_ratio| ln_ratio > -MAX_LN_RATIO).map(f64::exp).sum()
    };
    ln_max + (0.5 * step * (1.0 + sum_side(step) + sum_side(-step))).ln()
}
