//! The functions and operators, on `f64` values.

use essaim_syntax::Operator;

use super::distributions::{self, ilogit, phi, quantile};
use super::linear_algebra::{dot, inverse, ln_determinant};
use super::precision::{check_magnitude, record_precision_loss};

/// Rounding may decide the comparison of two values whose relative difference is below this.
const COMPARISON_ROUNDOFF: f64 = 8.0 * f64::EPSILON;

/// Returns `p`, and records a loss of precision if it is close to 0 or 1.
fn check_probability(p: f64) -> f64 {
    check_magnitude(p.min(1.0 - p));
    p
}

/// Returns the function called `name`, if it is applied elementwise.
pub fn find_scalar_function(name: &str) -> Option<fn(&[f64]) -> f64> {
    Some(match name {
        "abs" => |x| x[0].abs(),
        "exp" => |x| check_magnitude(x[0].exp()),
        "log" => |x| x[0].ln(),
        "sqrt" => |x| x[0].sqrt(),
        "pow" => |x| x[0].powf(x[1]),
        "sin" => |x| x[0].sin(),
        "cos" => |x| x[0].cos(),
        "tan" => |x| x[0].tan(),
        "sinh" => |x| x[0].sinh(),
        "cosh" => |x| x[0].cosh(),
        "tanh" => |x| x[0].tanh(),
        "arcsin" => |x| x[0].asin(),
        "arccos" => |x| x[0].acos(),
        "arctan" => |x| x[0].atan(),
        "arcsinh" => |x| x[0].asinh(),
        "arccosh" => |x| x[0].acosh(),
        "arctanh" => |x| check_probability(x[0].abs()).atanh().copysign(x[0]),
        "logit" => |x| (check_probability(x[0]) / (1.0 - x[0])).ln(),
        "ilogit" => |x| check_probability(ilogit(x[0])),
        "probit" => |x| quantile(check_probability(x[0]), phi),
        "phi" => |x| check_probability(phi(x[0])),
        "cloglog" => |x| (-(1.0 - check_probability(x[0])).ln()).ln(),
        "icloglog" => |x| check_probability(1.0 - (-x[0].exp()).exp()),
        "loggam" => |x| libm::lgamma(x[0]),
        "logfact" => |x| libm::lgamma(x[0] + 1.0),
        "step" => |x| f64::from(x[0] >= 0.0),
        "equals" => |x| f64::from((x[0] - x[1]).abs() < 2f64.powi(-48)),
        "ifelse" => |x| if x[0] != 0.0 { x[1] } else { x[2] },
        "round" => |x| (x[0] + 0.5).floor(),
        "trunc" => |x| x[0].trunc(),
        "dround" => |x| (x[0] * 10f64.powf(x[1])).round_ties_even() / 10f64.powf(x[1]),
        "dsum" => |x| x.iter().sum(),
        _ => return None,
    })
}

pub fn apply_operator(operator: Operator, left: f64, right: f64) -> f64 {
    use Operator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    let is_comparison = matches!(operator, Less | LessOrEqual | Greater | GreaterOrEqual | Equal | NotEqual);
    if is_comparison && left != right && (left - right).abs() < COMPARISON_ROUNDOFF * left.abs() {
        record_precision_loss();
    }
    match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply if left == 0.0 || right == 0.0 => 0.0,
        Operator::Multiply => left * right,
        Operator::Divide => left / right,
        Operator::Power => left.powf(right),
        Operator::Remainder => left - right * (left / right).floor(),
        Operator::Less => f64::from(left < right),
        Operator::LessOrEqual => f64::from(left <= right),
        Operator::Greater => f64::from(left > right),
        Operator::GreaterOrEqual => f64::from(left >= right),
        Operator::Equal => f64::from(left == right),
        Operator::NotEqual => f64::from(left != right),
        Operator::And => f64::from(left != 0.0 && right != 0.0),
        Operator::Or => f64::from(left != 0.0 || right != 0.0),
        Operator::Sequence | Operator::MatrixProduct => unreachable!("`:` and `%*%` are not elementwise"),
    }
}

/// Evaluates a function of arrays. The length of the result depends only on the lengths of `args`.
pub fn evaluate_array_function(name: &str, args: &[Vec<f64>]) -> Vec<f64> {
    let x = &args[0];
    let all = || args.iter().flatten().copied();
    let mean = || x.iter().sum::<f64>() / x.len() as f64;
    let order = || {
        let mut indices: Vec<usize> = (0..x.len()).collect();
        indices.sort_by(|&first, &second| (x[first] + 0.0).total_cmp(&(x[second] + 0.0)));
        indices
    };
    let find_extremum =
        |select: fn(f64, f64) -> f64| if all().any(f64::is_nan) { f64::NAN } else { all().fold(x[0], select) };
    let value = match name {
        "sort" => return order().into_iter().map(|index| x[index]).collect(),
        "order" => return order().into_iter().map(|index| index as f64 + 1.0).collect(),
        "rank" => return evaluate_array_function("order", &[evaluate_array_function("order", args)]),
        "inverse" => return inverse(x),
        "sum" => all().sum(),
        "prod" => all().product(),
        "max" => find_extremum(f64::max),
        "min" => find_extremum(f64::min),
        "mean" => mean(),
        "sd" => (x.iter().map(|item| (item - mean()).powi(2)).sum::<f64>() / (x.len() - 1) as f64).sqrt(),
        "inprod" => dot(x, &args[1]),
        "logdet" => ln_determinant(x),
        "dinterval" => args[1].iter().filter(|&&cutpoint| cutpoint < x[0]).count() as f64,
        "interp.lin" => match args[1].partition_point(|&knot| knot < x[0]) {
            0 => args[2][0],
            k if k == args[1].len() => args[2][k - 1],
            k => {
                args[2][k - 1] + (args[2][k] - args[2][k - 1]) * (x[0] - args[1][k - 1]) / (args[1][k] - args[1][k - 1])
            }
        },
        _ => evaluate_distribution_function(name, x, &args[1..]),
    };
    vec![value]
}

/// Evaluates `logdensity.foo`, `dfoo`, `pfoo` or `qfoo`.
fn evaluate_distribution_function(name: &str, x: &[f64], args: &[Vec<f64>]) -> f64 {
    let distribution = &format!("d{}", name.strip_prefix("logdensity.").unwrap_or(&name[1..]));
    match &name[..1] {
        _ if distributions::find_support(distribution, args).is_none() => f64::NAN,
        "l" => distributions::ln_density(distribution, x, args),
        "d" => distributions::ln_density(distribution, x, args).exp(),
        "p" => check_probability(distributions::cdf(distribution, x[0], args)),
        _ => {
            let value = quantile(check_probability(x[0]), |x| distributions::cdf(distribution, x, args));
            if distributions::is_discrete(distribution) {
                value.round()
            } else {
                check_magnitude(value.abs()).copysign(value)
            }
        }
    }
}
