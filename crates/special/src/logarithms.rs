//! Elementary functions in the forms that do not cancel.

use std::f64::consts::LN_2;

/// ln(1 − eˣ) for x ≤ 0, after Mächler (2012).
pub fn ln_1m_exp(x: f64) -> f64 {
    if x > -LN_2 { (-x.exp_m1()).ln() } else { (-x.exp()).ln_1p() }
}

/// ln(eˣ + eʸ)
pub fn ln_add_exp(x: f64, y: f64) -> f64 {
    let (low, high) = if x < y { (x, y) } else { (y, x) };
    if low == high { high + LN_2 } else { high + (low - high).exp().ln_1p() }
}

/// x − ln(1 + x)
pub(crate) fn x_minus_ln_1p(x: f64) -> f64 {
    if x.abs() > 0.1 {
        return x - x.ln_1p();
    }
    // ln(1 + x) = 2 artanh s, whose first term leaves x − 2s = xs.
    let s = x / (2.0 + x);
    let series = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0].iter().fold(0.0, |sum, odd| (sum + 2.0 / odd) * s * s);
    s * (x - series)
}

/// eˣ − 1 − x
pub(crate) fn exp_m1_minus_x(x: f64) -> f64 {
    if x.abs() > 0.1 { x.exp_m1() - x } else { x_minus_ln_1p(x.exp_m1()) }
}
