//! Dual numbers for forward-mode differentiation, so that a test writes each density once.

use std::iter::Sum;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Debug)]
pub struct Dual(pub f64, pub f64);

impl From<f64> for Dual {
    fn from(value: f64) -> Self {
        Self(value, 0.0)
    }
}

impl Dual {
    pub fn exp(self) -> Self {
        let value = self.0.exp();
        Self(value, value * self.1)
    }
    pub fn ln(self) -> Self {
        Self(self.0.ln(), self.1 / self.0)
    }
    pub fn square(self) -> Self {
        self * self
    }
    pub fn abs(self) -> Self {
        self * self.0.signum()
    }
    /// ln(eˣ + eʸ)
    pub fn ln_add(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let (high, low) = if self.0 > other.0 { (self, other) } else { (other, self) };
        high + ((low - high).exp() + 1.0).ln()
    }
    /// The logarithm of the logistic function.
    pub fn ln_logistic(self) -> Self {
        -(-self).ln_add(0.0)
    }
}

macro_rules! impl_operator {
    ($($name:ident $method:ident |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl<T: Into<Dual>> $name<T> for Dual {
            type Output = Dual;
            #[allow(clippy::suspicious_arithmetic_impl)]
            fn $method(self, other: T) -> Dual {
                let ($a, $b): (Dual, Dual) = (self, other.into());
                $result
            }
        }
    )*};
}
impl_operator! {
    Add add |a, b| Dual(a.0 + b.0, a.1 + b.1);
    Sub sub |a, b| Dual(a.0 - b.0, a.1 - b.1);
    Mul mul |a, b| Dual(a.0 * b.0, a.0 * b.1 + a.1 * b.0);
    Div div |a, b| Dual(a.0 / b.0, (a.1 - a.0 / b.0 * b.1) / b.0);
}

impl Neg for Dual {
    type Output = Self;
    fn neg(self) -> Self {
        self * -1.0
    }
}

impl Sum for Dual {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(0.0.into(), Add::add)
    }
}
