//! Scalar functions, which are broadcast over arrays.

use std::f64::consts::FRAC_PI_2;

use essaim_ir::Unary;

use super::{Function, FunctionBody};
use crate::shape::EQUALITY_TOLERANCE;

define_scalar_functions! {
    ALL;
    ["abs"] (x) "the absolute value" => x.abs();
    ["exp"] (x) "eˣ" => x.exp();
    ["log"] (x) "the natural logarithm" => x.ln();
    ["sqrt"] (x) "the square root" => x.sqrt();
    ["pow"] (x, y) "x to the power y" => x.pow(y);
    ["sin"] (x) "the sine" => x.unary(Unary::Sin);
    ["cos"] (x) "the cosine" => x.unary(Unary::Cos);
    ["tan"] (x) "the tangent" => x.unary(Unary::Sin) / x.unary(Unary::Cos);
    ["sinh"] (x) "the hyperbolic sine" => (x.exp_m1() - (-x).exp_m1()) * 0.5;
    ["cosh"] (x) "the hyperbolic cosine" => (x.exp() + (-x).exp()) * 0.5;
    ["tanh"] (x) "the hyperbolic tangent" => (x * 2.0).logistic() * 2.0 - 1.0;
    ["arcsin", "asin"] (x) "the inverse of sin" => x.unary(Unary::Asin);
    ["arccos", "acos"] (x) "the inverse of cos" => FRAC_PI_2 - x.unary(Unary::Asin);
    ["arctan", "atan"] (x) "the inverse of tan" => x.unary(Unary::Atan);
    ["arcsinh", "asinh"] (x) "the inverse of sinh" => x.unary(Unary::Asinh);
    ["arccosh", "acosh"] (x) "the inverse of cosh" => (x + ((x - 1.0) * (x + 1.0)).sqrt()).ln();
    ["arctanh", "atanh"] (x) "the inverse of tanh" => ((1.0 + x).ln() - (1.0 - x).ln()) * 0.5;
    ["logit"] (p) "ln(p / (1 − p))" => p.ln() - (1.0 - p).ln();
    ["ilogit", "expit"] (x) "1 / (1 + e⁻ˣ)" => x.logistic();
    ["probit"] (p) "the inverse of phi" => p.ln().unary(Unary::ProbitOfLn);
    ["phi", "iprobit"] (x) "the standard normal distribution function" => x.unary(Unary::Phi);
    ["cloglog"] (p) "ln(−ln(1 − p))" => (-(1.0 - p).ln()).ln();
    ["icloglog"] (x) "1 − exp(−eˣ)" => 1.0 - (-x.exp()).exp();
    ["loggam", "lgamma"] (x) "ln Γ(x)" => x.ln_gamma();
    ["logfact", "lfactorial"] (x) "ln Γ(x + 1)" => x.ln_factorial();
    ["step"] (x) "1 if x ≥ 0, else 0" => x.constant(0.0).less_or_equal(x);
    ["equals"] (x, y) "1 if x and y differ by less than 2⁻⁴⁸, else 0" =>
        if x.is_integer() && y.is_integer() { x.equal(y) } else { (x - y).abs().less(x.constant(EQUALITY_TOLERANCE)) };
    ["ifelse"] (condition, a, b) "a if the condition is not 0, else b; the other may be invalid" => condition.select_continuously(a, b);
    ["round"] (x) "⌊x + ½⌋" => if x.is_integer() { x } else { (x + 0.5).floor() };
    ["trunc"] (x) "x rounded towards 0" => x.less(x.constant(0.0)).select(x.ceil(), x.floor());
    ["dround"] (x, digits) "x rounded to `digits` decimal places, half to even" => {
        let scale = x.constant(10.0).pow(digits);
        (x * scale).unary(Unary::RoundEven) / scale
    };
}
