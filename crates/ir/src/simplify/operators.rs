//! Operator overloads between expressions and numbers.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::Expr;

impl Neg for Expr<'_> {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        self * -1.0
    }
}

macro_rules! impl_binary_operators {
    ($($operator:ident $method:ident $builder:ident),*) => {$(
        impl $operator for Expr<'_> {
            type Output = Self;
            #[inline]
            fn $method(self, other: Self) -> Self {
                self.$builder(other)
            }
        }
        impl $operator<f64> for Expr<'_> {
            type Output = Self;
            #[inline]
            fn $method(self, other: f64) -> Self {
                self.$builder(self.constant(other))
            }
        }
        impl<'g> $operator<Expr<'g>> for f64 {
            type Output = Expr<'g>;
            #[inline]
            fn $method(self, other: Expr<'g>) -> Expr<'g> {
                other.constant(self).$builder(other)
            }
        }
    )*};
}
impl_binary_operators!(Add add build_sum, Sub sub build_difference, Mul mul build_product, Div div build_quotient);
