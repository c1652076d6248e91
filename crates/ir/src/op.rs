//! The operations that a node can perform.

use essaim_math::vector::MIN_SOFTPLUS_ARGUMENT;
use essaim_special as special;

use crate::Interval;

/// The largest argument of [`Unary::CheckedExp`], about ln 10¹⁰⁰.
pub const MAX_CHECKED_EXPONENT: f64 = 230.0;

/// What a node computes from its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Op {
    /// A value that the caller supplies.
    Input,
    /// The sum of any number of operands.
    Sum,
    /// A product in which zero times anything, even ∞ or NaN, is zero.
    Mul,
    /// A correctly rounded quotient, for integer operands.
    Div,
    /// A power whose base may be negative or whose value must be exact.
    Pow,
    /// The maximum of two operands.
    Max,
    /// 1 if the first operand is below the second, else 0.
    Less,
    /// As `Less`, selecting between formulas that agree at the threshold, so that the result is continuous.
    ContinuousLess,
    /// 1 if the first operand is at most the second, else 0.
    LessOrEqual,
    /// 1 if the operands are equal, else 0.
    Equal,
    /// The first operand if it is finite, else the second.
    FiniteOr,
    /// The second operand if the first is not 0, else the third.
    Select,
    /// The remaining operand whose 1-based index is the first operand, or NaN if that index is invalid.
    Gather,
    /// ln Σ exp, in which NaN counts as −∞.
    LogSumExp,
    /// The logarithm of the product of any number of operands, or NaN if one is very large or very small.
    LnProduct,
    /// exp(first − second), and 0 where that is NaN: the derivative of `LogSumExp`.
    SoftmaxWeight,
    /// A 0-based index, by inversion: the first operand is uniform, and the others are the probabilities.
    Categorical,
    /// 0 if the operand is at least 0, else −∞.
    LogIndicator,
    /// 0 if the operand is above 0, else −∞.
    LogIndicatorPositive,
    /// ln Γ(a + n) − ln Γ(a). The operands are ln a, so that a may overflow or underflow, and n ≥ 0.
    LnRisingFactorial,
    /// The derivative of `LnRisingFactorial` with respect to ln a.
    LnRisingFactorialDerivative,
    /// A function of one operand.
    Unary(Unary),
    /// An output of a hypergeometric series. The operands are ln x, a uniform variate, the given number of numerator
    /// parameters, and then the denominator parameters.
    Series(SeriesOutput, u32),
    /// An [`ExternalFunction`], by its index in the arena.
    Call(u32),
    /// A [`BlockOperation`](crate::BlockOperation), by its index in the arena. Only its outputs have values.
    Block(u32),
    /// The vector-Jacobian product of a block. The operands are the block node and the adjoint of each of its outputs.
    /// Its own outputs are the adjoints of the block's inputs.
    BlockAdjoint,
    /// One output of its operand, which is a `Block` or a `BlockAdjoint`.
    BlockOutput(u32),
    /// A random variate, with a serial number that prevents hash-consing from merging independent variates.
    Variate(Variate, u32),
}

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "these are the conventional names of the functions")]
pub enum Unary {
    Exp,
    /// eˣ, or NaN where a product of a few such values could overflow.
    CheckedExp,
    Ln,
    Sqrt,
    Recip,
    Square,
    Abs,
    Floor,
    RoundEven,
    /// NaN if x is, else 0.
    NanFlag,
    Logistic,
    /// ln(1 + eˣ)
    Softplus,
    /// ln ln(1 + eˣ)
    LnSoftplus,
    LnSoftplusDerivative,
    /// ln(x / (1 − x)). It is one node until a substitution gives x a form from which 1 − x can be derived.
    Logit,
    /// eˣ − 1
    ExpM1,
    /// ln(1 − eˣ)
    Ln1mExp,
    LnGamma,
    Digamma,
    Trigamma,
    Phi,
    LnPhi,
    /// The derivative of ln Φ.
    InverseMills,
    /// The inverse of ln Φ.
    ProbitOfLn,
    Sin,
    Cos,
    Asin,
    Atan,
    Asinh,
}

impl Unary {
    /// Evaluates the function at `x`.
    pub fn evaluate(self, x: f64) -> f64 {
        match self {
            Self::CheckedExp if x > MAX_CHECKED_EXPONENT => f64::NAN,
            Self::Exp | Self::CheckedExp => x.exp(),
            Self::Ln => x.ln(),
            Self::Sqrt => x.sqrt(),
            Self::Recip => x.recip(),
            Self::Square => x * x,
            Self::Abs => x.abs(),
            Self::Floor => x.floor(),
            Self::NanFlag => {
                if x.is_nan() {
                    x
                } else {
                    0.0
                }
            }
            Self::RoundEven => x.round_ties_even(),
            Self::Logistic => (1.0 + (-x).exp()).recip(),
            Self::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Self::LnSoftplus if x < MIN_SOFTPLUS_ARGUMENT => x,
            Self::LnSoftplus => Self::Softplus.evaluate(x).ln(),
            Self::LnSoftplusDerivative if x < MIN_SOFTPLUS_ARGUMENT => 1.0,
            Self::LnSoftplusDerivative => Self::Logistic.evaluate(x) / Self::Softplus.evaluate(x),
            Self::Logit => x.ln() - (1.0 - x).ln(),
            Self::ExpM1 => x.exp_m1(),
            Self::Ln1mExp => special::ln_1m_exp(x),
            Self::LnGamma if x == 0.0 => f64::INFINITY,
            Self::LnGamma if x < 0.0 => f64::NAN,
            Self::LnGamma => special::ln_gamma(x),
            Self::Digamma => special::digamma(x),
            Self::Trigamma => special::trigamma(x),
            Self::Phi => special::ln_phi(x).exp(),
            Self::LnPhi => special::ln_phi(x),
            Self::InverseMills => (-0.5 * x * x - essaim_math::vector::LN_SQRT_2PI - special::ln_phi(x)).exp(),
            Self::ProbitOfLn => special::probit_of_ln(x),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Asin => x.asin(),
            Self::Atan => x.atan(),
            Self::Asinh => x.asinh(),
        }
    }

    /// Returns an interval that contains the image of `x`, ignoring NaN.
    pub(crate) fn map_interval(self, x: Interval) -> Interval {
        let map_increasing = |x: Interval| Interval::new(self.evaluate(x.lower), self.evaluate(x.upper));
        match self {
            Self::Exp => map_increasing(x).clamp_to_positive(),
            Self::CheckedExp => Interval::NON_NEGATIVE,
            Self::Ln if x.lower <= Interval::TINY => Interval::new(f64::NEG_INFINITY, x.upper.ln()),
            Self::Sqrt => map_increasing(x.meet(Interval::NON_NEGATIVE)),
            Self::Recip => x.recip(),
            Self::Square => x.abs().mul(x.abs()),
            Self::Abs => x.abs(),
            Self::Logistic | Self::Phi => map_increasing(x).clamp_to_open_unit(),
            Self::Softplus | Self::InverseMills | Self::Trigamma => Interval::POSITIVE,
            Self::Ln | Self::Floor | Self::RoundEven | Self::Atan | Self::Asinh => map_increasing(x),
            Self::ExpM1 => {
                let (image, min_value) = (map_increasing(x), (-1f64).next_up());
                Interval::new(image.lower.max(min_value), image.upper.max(min_value))
            }
            Self::Ln1mExp | Self::LnPhi => Interval::new(f64::NEG_INFINITY, 0.0),
            Self::Sin | Self::Cos => Interval::new(-1.0, 1.0),
            Self::LnSoftplusDerivative => Interval::UNIT,
            Self::LnSoftplus | Self::Logit | Self::NanFlag => Interval::ALL,
            Self::LnGamma | Self::Digamma | Self::ProbitOfLn | Self::Asin => Interval::ALL,
        }
    }
}

/// A statistic of the distribution of n whose unnormalized masses are the terms of a hypergeometric series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SeriesOutput {
    /// The logarithm of the sum of the terms.
    LnSum,
    /// The mean, which is the derivative of `LnSum` with respect to ln x.
    Mean,
    /// The variance, which is the derivative of `Mean` with respect to ln x.
    Variance,
    /// A random draw.
    Draw,
}

/// The distribution of a random variate. The operands of its node are the parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variate {
    /// Uniform on (0, 1).
    Uniform,
    /// Standard normal.
    Normal,
    /// The logarithm of a gamma variate with rate 1. Takes the shape.
    LnGamma,
    /// Takes the mean.
    Poisson,
    /// Takes the probability, then the number of trials.
    Binomial,
}

/// An opaque scalar function, such as an iterative one. It is evaluated lane by lane and differentiated numerically.
pub trait ExternalFunction: Sync {
    /// Returns the value, or NaN for invalid `arguments`.
    fn call(&self, arguments: &[f64]) -> f64;

    /// An interval that contains every possible value.
    fn interval(&self) -> Interval {
        Interval::ALL
    }
}

impl<F: Fn(&[f64]) -> f64 + Sync> ExternalFunction for F {
    fn call(&self, arguments: &[f64]) -> f64 {
        self(arguments)
    }
}
