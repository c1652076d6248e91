//! Expressions as real numbers, for formulas that are generic over both.

use essaim_math::Real;

use crate::Expr;

impl Real for Expr<'_> {
    fn zero_like(self) -> Self {
        self.constant(0.0)
    }

    fn is_infinite(self) -> bool {
        self.affine.offset.is_infinite()
    }

    fn exp(self) -> Self {
        Expr::exp(self)
    }

    fn ln(self) -> Self {
        Expr::ln(self)
    }

    fn interpolate_logistic(self, lower: Self, upper: Self) -> (Self, Self) {
        let width = upper - lower;
        let fraction = self.logistic();
        let value = lower + width * fraction;
        let log_terms = [width.ln(), width.log_indicator_positive(), fraction.ln(), (1.0 - fraction).ln()];
        (value, self.graph.sum(log_terms))
    }
}
