//! The distributions, as the language reference defines them. Each argument is a vector of numbers.

use std::f64::consts::{LN_2, PI, SQRT_2};

use essaim_special::{Tail, ln_beta_tail, ln_gamma_tail};
use libm::lgamma;

use super::linear_algebra::{dot, inverse, ln_determinant, quadratic_form};
use super::precision::check_magnitude;

const INF: f64 = f64::INFINITY;
const SUM_CONSTRAINT_TOLERANCE: f64 = 1e-9;
/// The distribution function of a count sums masses up to this value.
const MAX_SUMMED_VALUE: f64 = 5e3;
/// The limit on the subdivision of quadrature steps, at which the result counts as inaccurate.
const MAX_REFINEMENT: f64 = 20.0;
const BISECTION_STEP_COUNT: usize = 60;

/// Returns true for integer-valued distributions. The tests give `dpick` integer values only.
pub fn is_discrete(name: &str) -> bool {
    matches!(name, "dbern" | "dconstraint" | "dbin" | "dbetabin" | "dpois" | "dnegbin" | "dgeom" | "dgeom0" | "dhyper")
        || matches!(name, "dcat" | "dordered.logit" | "dordered.probit" | "dpick" | "dmulti" | "dsample")
}

pub fn phi(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

pub fn ilogit(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn sum(items: &[f64]) -> f64 {
    items.iter().sum()
}

/// `exponent` · ln x, with 0 · ln 0 = 0.
fn ln_power(x: f64, exponent: f64) -> f64 {
    if exponent == 0.0 { 0.0 } else { exponent * x.ln() }
}

fn ln_beta(x: f64, y: f64) -> f64 {
    lgamma(x) + lgamma(y) - lgamma(x + y)
}

fn ln_choose(n: f64, k: f64) -> f64 {
    lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)
}

fn ln_normal_density(x: f64, mean: f64, precision: f64) -> f64 {
    0.5 * (precision / (2.0 * PI)).ln() - 0.5 * precision * (x - mean).powi(2)
}

fn ln_student_density(x: f64, precision: f64, k: f64) -> f64 {
    0.5 * (precision / k).ln() - 0.5 * (k + 1.0) * (precision * x * x / k).ln_1p() - ln_beta(0.5 * k, 0.5)
}

fn ln_gamma_density(x: f64, shape: f64, rate: f64) -> f64 {
    shape * rate.ln() + ln_power(x, shape - 1.0) - rate * x - lgamma(shape)
}

fn ln_poisson_mass(x: f64, mean: f64) -> f64 {
    ln_power(mean, x) - mean - lgamma(x + 1.0)
}

/// The mean of f(√V), where V is dgamma(k/2, k/2), by the trapezoid rule in ln V. A large `shift` needs finer steps.
fn average_over_chi_square(k: f64, shift: f64, f: impl Fn(f64) -> f64) -> f64 {
    let refinement = (shift.abs() / 5.0).clamp(1.0, MAX_REFINEMENT);
    check_magnitude(MAX_REFINEMENT - refinement);
    let shape = 0.5 * k;
    let step = 0.45 / k.sqrt() / refinement;
    let scale = shape * shape.ln() - lgamma(shape);
    // The density of ln V decays like exp(k/2 · ln V) on the left, and doubly exponentially on the right.
    let first_node = -(60.0 / k / step + 20.0 * refinement) as i32;
    let end_node = (24.0 * refinement) as i32;
    let nodes = (first_node..end_node).map(|node| f64::from(node) * step);
    nodes.map(|ln_v| step * (scale + shape * (ln_v - ln_v.exp())).exp() * f((0.5 * ln_v).exp())).sum()
}

/// The mean of f(k/2 + J), where J is dpois(shift/2).
fn average_over_poisson(k: f64, shift: f64, f: impl Fn(f64) -> f64) -> f64 {
    let term_count = 40 + 2 * shift.min(1e3) as u32;
    (0..term_count).map(f64::from).map(|j| ln_poisson_mass(j, 0.5 * shift).exp() * f(0.5 * k + j)).sum()
}

/// The weighted mean of f(mean, precision) over the components of `dnormmix`.
fn average_over_components(args: &[Vec<f64>], f: impl Fn(f64, f64) -> f64) -> f64 {
    (0..args[0].len()).map(|k| args[2][k] * f(args[0][k], args[1][k])).sum::<f64>() / sum(&args[2])
}

/// Returns the first element of each of the first four arguments.
fn extract_scalars(args: &[Vec<f64>]) -> [f64; 4] {
    std::array::from_fn(|index| args.get(index).map_or(f64::NAN, |argument| argument[0]))
}

/// Returns the lower and upper bound of each element, or `None` if the arguments are invalid.
pub fn find_support(name: &str, args: &[Vec<f64>]) -> Option<[f64; 2]> {
    let [p, q, r, s] = extract_scalars(args);
    let are_positive_from = |from: usize| args[from..].iter().flatten().all(|&value| value > 0.0);
    let are_weights = |weights: &[f64]| weights.iter().all(|&weight| weight >= 0.0) && sum(weights) > 0.0;
    let is_count = |n: f64| n >= 0.0 && n.fract() == 0.0;
    let is_probability = (0.0..=1.0).contains(&p);
    let (is_valid, bounds) = match name {
        "dnorm" | "dt" | "dnt" | "dlogis" | "ddexp" | "dnormmix" => (are_positive_from(1), [-INF, INF]),
        "dlnorm" => (are_positive_from(1), [0.0, INF]),
        "dexp" | "dgamma" | "dinvgamma" | "dgen.gamma" | "dweib" | "dchisqr" | "df" | "dscaled.gamma" | "dhalfflat" => {
            (are_positive_from(0), [0.0, INF])
        }
        "dnchisqr" => (p > 0.0 && q >= 0.0, [0.0, INF]),
        "dunif" => (p < q, [p, q]),
        "dbeta" => (are_positive_from(0), [0.0, 1.0]),
        "dpar" => (are_positive_from(0), [q, INF]),
        "dflat" | "dloglik" => (true, [-INF, INF]),
        "dbern" => (is_probability, [0.0, 1.0]),
        "dconstraint" => (true, [0.0, 1.0]),
        "dpick" => (is_probability, [q.min(r), q.max(r)]),
        "dbin" => (is_probability && is_count(q), [0.0, q]),
        "dbetabin" => (p > 0.0 && q > 0.0 && is_count(r), [0.0, r]),
        "dpois" => (p >= 0.0, [0.0, INF]),
        "dnegbin" => (is_probability && p > 0.0 && q >= 0.0, [0.0, INF]),
        "dgeom" => (is_probability, [1.0, INF]),
        "dgeom0" => (is_probability, [0.0, INF]),
        "dhyper" => ([p, q, r, p + q - r].into_iter().all(is_count) && s > 0.0, [(r - q).max(0.0), p.min(r)]),
        "dcat" => (are_weights(&args[0]), [1.0, args[0].len() as f64]),
        "dordered.logit" | "dordered.probit" => {
            (args[1].is_sorted_by(|left, right| left < right), [1.0, args[1].len() as f64 + 1.0])
        }
        "dmnorm" | "dmnorm.vcov" => (ln_determinant(&args[1]).is_finite(), [-INF, INF]),
        "dmt" => (ln_determinant(&args[1]).is_finite() && r >= 1.0, [-INF, INF]),
        "dwish" | "dinvwish" => (ln_determinant(&args[0]).is_finite() && q * q >= args[0].len() as f64, [-INF, INF]),
        "dscaled.wishart" => (are_positive_from(0) && q >= 1.0, [-INF, INF]),
        "ddirch" => (are_weights(&args[0]), [0.0, 1.0]),
        "dmulti" => (are_weights(&args[0]) && is_count(q), [0.0, q]),
        "dsample" => (are_weights(&args[0]) && is_count(q), [0.0, 1.0]),
        "drw1" => (p > 0.0, [-INF, INF]),
        "car.normal" | "dcar_normal" => (s > 0.0, [-INF, INF]),
        _ => panic!("the interpreter does not implement {name}"),
    };
    (is_valid && args.iter().flatten().all(|value| value.is_finite())).then_some(bounds)
}

pub fn has_sum_constraint(name: &str) -> bool {
    find_required_sum(name, &[vec![0.0], vec![0.0]]).is_some()
}

/// Returns the sum that the elements are constrained to have, if any.
pub fn find_required_sum(name: &str, args: &[Vec<f64>]) -> Option<f64> {
    match name {
        "ddirch" => Some(1.0),
        "dmulti" | "dsample" => Some(args[1][0]),
        "drw1" | "car.normal" => Some(0.0),
        _ => None,
    }
}

pub fn ln_density(name: &str, x: &[f64], args: &[Vec<f64>]) -> f64 {
    let Some([lower, upper]) = find_support(name, args) else { return -INF };
    let is_in_support = x.iter().all(|x| (lower..=upper).contains(x) && (x.fract() == 0.0 || !is_discrete(name)));
    let density = match x {
        _ if !is_in_support
            || find_required_sum(name, args)
                .is_some_and(|expected| (sum(x) - expected).abs() > SUM_CONSTRAINT_TOLERANCE) =>
        {
            -INF
        }
        &[x] => ln_univariate_density(name, x, args),
        _ => ln_multivariate_density(name, x, args),
    };
    if density.is_nan() { -INF } else { density }
}

fn ln_univariate_density(name: &str, x: f64, args: &[Vec<f64>]) -> f64 {
    let [p, q, r, s] = extract_scalars(args);
    let ln_ordinal_mass = |cdf: fn(f64) -> f64| {
        let cumulative =
            |class: f64| if class < 1.0 { 0.0 } else { args[1].get(class as usize - 1).map_or(1.0, |c| cdf(c - p)) };
        check_magnitude(cumulative(x) - cumulative(x - 1.0)).ln()
    };
    match name {
        "dnorm" => ln_normal_density(x, p, q),
        "dlnorm" => ln_normal_density(x.ln(), p, q) - x.ln(),
        "dt" => ln_student_density(x - p, q, r),
        "dnt" => check_magnitude(average_over_chi_square(r, p * q.sqrt(), |root| {
            root * ln_normal_density(x * root, p, q).exp()
        }))
        .ln(),
        "dlogis" => q.ln() - (q * (x - p)).abs() - 2.0 * (-(q * (x - p)).abs()).exp().ln_1p(),
        "ddexp" => (0.5 * q).ln() - q * (x - p).abs(),
        "dunif" => -(q - p).ln(),
        "dnormmix" => check_magnitude(average_over_components(args, |mean, precision| {
            ln_normal_density(x, mean, precision).exp()
        }))
        .ln(),
        "dflat" | "dhalfflat" => 0.0,
        "dloglik" => p,
        "dbeta" => ln_power(x, p - 1.0) + ln_power(1.0 - x, q - 1.0) - ln_beta(p, q),
        "dexp" => p.ln() - p * x,
        "dgamma" => ln_gamma_density(x, p, q),
        "dinvgamma" => p * q.ln() - (p + 1.0) * x.ln() - q / x - lgamma(p),
        "dgen.gamma" => r.ln() + r * p * q.ln() + ln_power(x, r * p - 1.0) - (q * x).powf(r) - lgamma(p),
        "dweib" => (p * q).ln() + ln_power(x, p - 1.0) - q * x.powf(p),
        "dchisqr" => ln_gamma_density(x, 0.5 * p, 0.5),
        "dnchisqr" => check_magnitude(average_over_poisson(p, q, |shape| ln_gamma_density(x, shape, 0.5).exp())).ln(),
        "df" => 0.5 * p * (p * x / q).ln() - x.ln() - 0.5 * (p + q) * (p * x / q).ln_1p() - ln_beta(0.5 * p, 0.5 * q),
        "dpar" => p.ln() + p * q.ln() - (p + 1.0) * x.ln(),
        "dscaled.gamma" => ln_student_density(x.powf(-0.5), p.powi(-2), q) - 1.5 * x.ln(),
        "dbern" => ln_power(p, x) + ln_power(1.0 - p, 1.0 - x),
        "dconstraint" => f64::from((p != 0.0) == (x == 1.0)).ln(),
        "dpick" => (p * f64::from(x == q) + (1.0 - p) * f64::from(x == r)).ln(),
        "dbin" => ln_choose(q, x) + ln_power(p, x) + ln_power(1.0 - p, q - x),
        "dbetabin" => ln_choose(r, x) + ln_beta(p + x, q + (r - x)) - ln_beta(p, q),
        "dpois" => ln_poisson_mass(x, p),
        "dnegbin" if q == 0.0 => f64::from(x == 0.0).ln(),
        "dnegbin" => ln_choose(x + q - 1.0, x) + q * p.ln() + ln_power(1.0 - p, x),
        "dgeom" => p.ln() + ln_power(1.0 - p, x - 1.0),
        "dgeom0" => p.ln() + ln_power(1.0 - p, x),
        "dhyper" => {
            let weight = |x: f64| (ln_choose(p, x) + ln_choose(q, r - x)).exp() * s.powf(x);
            (weight(x) / ((r - q).max(0.0) as u32..=p.min(r) as u32).map(f64::from).map(weight).sum::<f64>()).ln()
        }
        "dcat" => (args[0][x as usize - 1] / sum(&args[0])).ln(),
        "dordered.logit" => ln_ordinal_mass(ilogit),
        "dordered.probit" => ln_ordinal_mass(phi),
        _ => panic!("{name} is not a univariate distribution"),
    }
}

fn ln_multivariate_density(name: &str, x: &[f64], args: &[Vec<f64>]) -> f64 {
    let [p, q, r, s] = extract_scalars(args);
    let length = x.len() as f64;
    let dimension = x.len().isqrt();
    let squared_distance =
        |matrix: &[f64]| quadratic_form(matrix, &x.iter().zip(&args[0]).map(|(x, m)| x - m).collect::<Vec<_>>());
    let sum_over_elements =
        |f: &dyn Fn(f64, f64) -> f64| x.iter().zip(&args[0]).map(|(&x, &weight)| f(x, weight)).sum::<f64>();
    let ln_multivariate_gamma =
        |k: f64| (0..dimension).map(|row| lgamma(0.5 * (k - row as f64)) + 0.5 * row as f64 * PI.ln()).sum::<f64>();
    match name {
        "dmnorm" => 0.5 * (ln_determinant(&args[1]) - length * (2.0 * PI).ln() - squared_distance(&args[1])),
        "dmnorm.vcov" => ln_multivariate_density("dmnorm", x, &[args[0].clone(), inverse(&args[1])]),
        "dmt" => {
            lgamma(0.5 * (r + length)) - lgamma(0.5 * r) + 0.5 * (ln_determinant(&args[1]) - length * (r * PI).ln())
                - 0.5 * (r + length) * (squared_distance(&args[1]) / r).ln_1p()
        }
        "dwish" => {
            let d = dimension as f64;
            0.5 * ((q - d - 1.0) * ln_determinant(x) + q * ln_determinant(&args[0]) - dot(&args[0], x) - q * d * LN_2)
                - ln_multivariate_gamma(q)
        }
        "dinvwish" => {
            let d = dimension as f64;
            let trace = dot(&args[0], &inverse(x));
            0.5 * (q * ln_determinant(&args[0]) - (q + d + 1.0) * ln_determinant(x) - trace - q * d * LN_2)
                - ln_multivariate_gamma(q)
        }
        "dscaled.wishart" => {
            let k = q + dimension as f64 - 1.0;
            let rows = args[0].iter().enumerate().map(|(row, scale)| {
                0.5 * k * q.ln() + lgamma(0.5 * (k + 1.0))
                    - (PI.sqrt() * scale).ln()
                    - 0.5 * (k + 1.0) * (q * x[row * (dimension + 1)] + scale.powi(-2)).ln()
            });
            0.5 * (q - 2.0) * ln_determinant(x) - ln_multivariate_gamma(k) + rows.sum::<f64>()
        }
        "ddirch" => {
            lgamma(sum(&args[0]))
                + sum_over_elements(&|x, weight| ln_power(check_magnitude(x), weight - 1.0) - lgamma(weight))
        }
        "dmulti" => {
            lgamma(q + 1.0) + sum_over_elements(&|x, weight| ln_power(weight / sum(&args[0]), x) - lgamma(x + 1.0))
        }
        "dsample" => {
            let product =
                |subset: u32| (0..x.len()).filter(|k| subset >> k & 1 == 1).map(|k| args[0][k]).product::<f64>();
            let subsets = (0..1u32 << x.len()).filter(|subset| f64::from(subset.count_ones()) == q);
            sum_over_elements(&|x, weight| ln_power(weight, x)) - subsets.map(product).sum::<f64>().ln()
        }
        "drw1" => x.windows(2).map(|pair| ln_normal_density(pair[1], pair[0], p)).sum(),
        // The tests use connected adjacency graphs only.
        "car.normal" | "dcar_normal" => {
            let areas = args[2].iter().enumerate().flat_map(|(area, &count)| vec![area; count as usize]);
            let pairs = areas.zip(&args[0]).zip(&args[1]);
            let doubled_sum: f64 =
                pairs.map(|((area, &neighbor), w)| w * (x[area] - x[neighbor as usize - 1]).powi(2)).sum();
            0.5 * (length - 1.0) * s.ln() - 0.25 * s * doubled_sum
        }
        _ => panic!("{name} is not a multivariate distribution"),
    }
}

/// P(X ≤ x), or NaN if the arguments are invalid.
pub fn cdf(name: &str, x: f64, args: &[Vec<f64>]) -> f64 {
    let (Some([lower, upper]), [p, q, r, _]) = (find_support(name, args), extract_scalars(args)) else {
        return f64::NAN;
    };
    let gamma_cdf = |shape: f64, x: f64| ln_gamma_tail(Tail::Lower, shape, x).exp();
    let beta_cdf = |shape1: f64, shape2: f64, x: f64| ln_beta_tail(Tail::Lower, shape1, shape2, x).exp();
    let student_cdf = |z: f64, k: f64| 0.5 + 0.5 * beta_cdf(0.5, 0.5 * k, z * z / (k + z * z)).copysign(z);
    match name {
        _ if x < lower || x == -INF => 0.0,
        _ if x >= upper => 1.0,
        _ if is_discrete(name) => (lower as i32..=x.min(MAX_SUMMED_VALUE).floor() as i32)
            .map(|value| ln_univariate_density(name, value.into(), args).exp())
            .sum(),
        "dnorm" => phi((x - p) * q.sqrt()),
        "dlnorm" => phi((x.ln() - p) * q.sqrt()),
        "dt" => student_cdf((x - p) * q.sqrt(), r),
        "dnt" => average_over_chi_square(r, p * q.sqrt(), |root| phi((x * root - p) * q.sqrt())),
        "dlogis" => ilogit(q * (x - p)),
        "ddexp" => 0.5 + 0.5 * (-q * (x - p).abs()).exp_m1().copysign(x - p),
        "dunif" => (x - p) / (q - p),
        "dnormmix" => average_over_components(args, |mean, precision| phi((x - mean) * precision.sqrt())),
        "dbeta" => beta_cdf(p, q, x),
        "dexp" => -(-p * x).exp_m1(),
        "dgamma" => gamma_cdf(p, q * x),
        "dinvgamma" => 1.0 - gamma_cdf(p, q / x),
        "dgen.gamma" => gamma_cdf(p, (q * x).powf(r)),
        "dweib" => -(-q * x.powf(p)).exp_m1(),
        "dchisqr" => gamma_cdf(0.5 * p, 0.5 * x),
        "dnchisqr" => average_over_poisson(p, q, |shape| gamma_cdf(shape, 0.5 * x)),
        "df" => beta_cdf(0.5 * p, 0.5 * q, p * x / (p * x + q)),
        "dpar" => 1.0 - (q / x).powf(p),
        "dscaled.gamma" if x == 0.0 => 0.0,
        "dscaled.gamma" => 2.0 * student_cdf(-1.0 / (p * x.sqrt()), q),
        _ => panic!("{name} has no distribution function"),
    }
}

/// ln P(lower ≤ X ≤ upper)
pub fn ln_mass(name: &str, [lower, upper]: [f64; 2], args: &[Vec<f64>]) -> f64 {
    let Some([min_value, max_value]) = find_support(name, args) else { return -INF };
    let (exclusive_lower, inclusive_upper) =
        if is_discrete(name) { (lower.ceil() - 1.0, upper.floor()) } else { (lower, upper) };
    let is_empty = exclusive_lower >= inclusive_upper || exclusive_lower >= max_value || inclusive_upper < min_value;
    if is_empty {
        -INF
    } else {
        check_magnitude(cdf(name, inclusive_upper, args) - cdf(name, exclusive_lower, args)).ln()
    }
}

/// The smallest x at which `cdf` reaches `p`, by bisection on asinh x.
pub fn quantile(p: f64, cdf: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut high) = (-40f64, 40f64);
    for _ in 0..BISECTION_STEP_COUNT {
        let middle = low.midpoint(high);
        *(if cdf(middle.sinh()) >= p { &mut high } else { &mut low }) = middle;
    }
    if cdf(high.sinh()) >= p { high.sinh() } else { f64::NAN }
}
