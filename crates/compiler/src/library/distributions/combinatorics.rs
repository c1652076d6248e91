//! Logarithms of the combinatorial functions in normalising constants.

use essaim_ir::{Expr, Op};

/// ln B(a, b)
pub fn ln_beta<'t>(a: Expr<'t>, b: Expr<'t>) -> Expr<'t> {
    a.ln_gamma() + b.ln_gamma() - (a + b).ln_gamma()
}

/// ln Γ(a + n) − ln Γ(a). A small constant `n`, which is common, expands to a cheaper and more accurate sum.
pub fn ln_rising_factorial<'t>(a: Expr<'t>, n: Expr<'t>) -> Expr<'t> {
    // Sums are flattened, so `a + (trials − x)` may be evaluated as `(a + trials) − x`, which rounds a small `a` to 0.
    let is_sum = n.affine.offset != 0.0 || n.op() == Some(Op::Sum);
    match n.value() {
        Some(count @ (0.0 | 1.0 | 2.0)) => a.graph.sum((0..count as u32).map(|k| (a + f64::from(k)).ln())),
        _ if a.equals_constant(0.0) => (-n).log_indicator(),
        // For a = n = 0, the difference would be ∞ − ∞.
        None if a.interval().lower <= 0.0 || is_sum => n.select((a + n).ln_gamma() - a.ln_gamma(), n.constant(0.0)),
        _ => (a + n).ln_gamma() - a.ln_gamma(),
    }
}

/// ln C(n, k)
pub fn ln_choose<'t>(n: Expr<'t>, k: Expr<'t>) -> Expr<'t> {
    if k.equals_constant(0.0) { k } else { n.ln_factorial() - k.ln_factorial() - (n - k).ln_factorial() }
}
