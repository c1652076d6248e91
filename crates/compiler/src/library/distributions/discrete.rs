//! Scalar distributions on the integers.

use essaim_ir::{Expr, Op};
use essaim_special::Tail;

use super::cdf::{convert_upper_tail, ln_beta_tail, ln_gamma_tail, ln_tail_from_hazard};
use super::combinatorics::ln_choose;
use super::shapes::{is_unbounded_shape, ln_dirichlet_moment, ln_gamma_ratio, ln_zero_count_mass};
use super::variates::{draw_beta, draw_binomial, draw_categorical, draw_ln_gamma, draw_poisson, draw_standard_uniform};

/// The widest constant support over which the normaliser of `dhyper` is unrolled, which makes it differentiable.
const MAX_UNROLLED_SUPPORT_WIDTH: f64 = 2000.0;

/// The log normalising constant of `dhyper`, as an external function of its four arguments.
static LN_HYPERGEOMETRIC_NORMALIZER: fn(&[f64]) -> f64 =
    |x| essaim_special::ln_hypergeometric_total(x[0], x[1], x[2], x[3], x[2]);

/// The log probability of the 1-based category `x` in a cumulative link model. `ln_cdf` must be symmetric about 0.
fn ln_ordinal_mass<'t>(
    x: Expr<'t>,
    location: Expr<'t>,
    cutpoints: &[Expr<'t>],
    ln_cdf: fn(Expr<'t>) -> Expr<'t>,
) -> Expr<'t> {
    let ln_category_mass = |category: usize| {
        let lower = category.checked_sub(1).map(|previous| cutpoints[previous] - location);
        match (lower, cutpoints.get(category)) {
            (None, _) => ln_cdf(cutpoints[0] - location),
            (Some(lower), None) => ln_cdf(-lower),
            (Some(lower), Some(&cutpoint)) => {
                let upper = cutpoint - location;
                // Reflection avoids cancellation when both bounds are far in the upper tail.
                let is_reflected = x.constant(0.0).continuous_less(lower);
                let ln_max = ln_cdf(is_reflected.select(-lower, upper));
                let ln_min = ln_cdf(is_reflected.select(-upper, lower));
                ln_max + (ln_min - ln_max).ln_1m_exp()
            }
        }
    };
    match x.value() {
        Some(value) => ln_category_mass((value as usize).clamp(1, cutpoints.len() + 1) - 1),
        None => x.gather(&(0..=cutpoints.len()).map(ln_category_mass).collect::<Vec<_>>()),
    }
}

/// ln((1 − p) / p), if a negative binomial can approach its Poisson limit. A `probability` that is itself a variable
/// keeps the textbook formula, which shows its conjugacy.
fn match_failure_odds<'t>(probability: Expr<'t>, size: Expr<'t>) -> Option<Expr<'t>> {
    (is_unbounded_shape(size) && probability.op() != Some(Op::Input)).then(|| -probability.logit())
}

fn ln_negative_binomial_tail<'t>(tail: Tail, x: Expr<'t>, size: Expr<'t>, ln_odds: Expr<'t>) -> Expr<'t> {
    /// A larger size is replaced by this one, at the same mean.
    const MAX_LN_SIZE: f64 = 40.0;
    if x.equals_constant(0.0) {
        return ln_tail_from_hazard(tail.opposite(), -ln_zero_count_mass(size, ln_odds));
    }
    let ln_size = size.ln().min(size.constant(MAX_LN_SIZE));
    ln_beta_tail(tail.opposite(), x + 1.0, ln_size.exp(), (ln_odds + (size.ln() - ln_size)).logistic())
}

define_distributions! {
    BERNOULLI as Bernoulli ["dbern"] "1 with the given probability, else 0" Integer (probability: Probability) {
        support() (0.0, 1.0);
        ln_density(x) match x.value() {
            Some(0.0) => (1.0 - probability).ln(),
            Some(_) => probability.ln(),
            None => x.select(probability.ln(), (1.0 - probability).ln()),
        };
        draw_scalar() draw_standard_uniform(probability.graph).less(probability);
    }
    CONSTRAINT ["dconstraint"] "dbern(condition != 0)" Integer (condition: ExtendedReal) {
        support() (0.0, 1.0);
        ln_density(x) x.select(condition.not_zero().ln(), (1.0 - condition.not_zero()).ln());
        draw_scalar() condition.not_zero();
    }
    BINOMIAL as Binomial ["dbin", "dbinom"] "C(n, x) pˣ (1−p)ⁿ⁻ˣ, for probability p and n trials" Integer (probability: Probability, trials: Count) {
        support() (0.0, trials);
        ln_density(x) x.graph.sum([ln_choose(trials, x), x * probability.ln(), (trials - x) * (1.0 - probability).ln()]);
        ln_tail(tail, x) ln_beta_tail(tail.opposite(), x + 1.0, trials - x, probability);
        draw_scalar() draw_binomial(probability, trials);
    }
    BETA_BINOMIAL ["dbetabin", "dbetabinom"] "dbin(p, trials), where p is dbeta(a, b)" Integer (a: Positive, b: Positive, trials: Count) {
        support() (0.0, trials);
        ln_density(x) ln_choose(trials, x) + ln_dirichlet_moment(&[a, b], &[x, trials - x]);
        draw_scalar() draw_binomial(draw_beta(a, b), trials);
    }
    POISSON as Poisson ["dpois"] "λˣ exp(−λ) / x!, for mean λ" Integer (mean: NonNegative) {
        support() (0.0, f64::INFINITY);
        ln_density(x) x * mean.ln() - mean - x.ln_factorial();
        ln_tail(tail, x) if x.equals_constant(0.0) { ln_tail_from_hazard(tail.opposite(), mean) } else { ln_gamma_tail(tail.opposite(), x + 1.0, mean) };
        draw_scalar() draw_poisson(mean);
    }
    NEGATIVE_BINOMIAL ["dnegbin", "dnbinom"] "Γ(x+r) pʳ (1−p)ˣ / (Γ(r) x!), for probability p and size r"
    Integer (probability: Probability, size: NonNegative) {
        support() (0.0, f64::INFINITY);
        parameter_constraint() (probability.log_indicator_positive(), "its probability must be above 0");
        ln_density(x) ln_gamma_ratio(size, x) - x.ln_factorial() + match match_failure_odds(probability, size) {
            Some(ln_odds) => ln_zero_count_mass(size, ln_odds) - x * (-ln_odds).softplus(),
            None => size * probability.ln() + x * (1.0 - probability).ln(),
        };
        ln_tail(tail, x) match match_failure_odds(probability, size) {
            Some(ln_odds) => ln_negative_binomial_tail(tail, x, size, ln_odds),
            None => ln_beta_tail(tail, size, x + 1.0, probability),
        };
        draw_scalar() draw_poisson(size.not_zero() * (draw_ln_gamma(size) - probability.logit()).exp());
    }
    GAMMA_POISSON ["dgampois"] "dnegbin(shape / (shape + mean), shape)" Integer (mean: NonNegative, shape: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) {
            let ln_odds = mean.ln() - shape.ln();
            ln_gamma_ratio(shape, x) - x.ln_factorial() + ln_zero_count_mass(shape, ln_odds) - x * (-ln_odds).softplus()
        };
        ln_tail(tail, x) ln_negative_binomial_tail(tail, x, shape, mean.ln() - shape.ln());
        draw_scalar() draw_poisson(mean * (draw_ln_gamma(shape) - shape.ln()).exp());
    }
    GEOMETRIC ["dgeom", "dgeom1"] "p (1−p)ˣ⁻¹, from 1" Integer (probability: Probability) {
        support() (1.0, f64::INFINITY);
        ln_density(x) probability.ln() + (x - 1.0) * (1.0 - probability).ln();
        ln_tail(tail, x) convert_upper_tail(tail, x * (1.0 - probability).ln());
        draw_scalar() (draw_standard_uniform(probability.graph).ln() / (1.0 - probability).ln()).floor() + 1.0;
    }
    GEOMETRIC_FROM_ZERO ["dgeom0"] "p (1−p)ˣ, from 0" Integer (probability: Probability) {
        support() (0.0, f64::INFINITY);
        ln_density(x) probability.ln() + x * (1.0 - probability).ln();
        ln_tail(tail, x) convert_upper_tail(tail, (x + 1.0) * (1.0 - probability).ln());
        draw_scalar() (draw_standard_uniform(probability.graph).ln() / (1.0 - probability).ln()).floor();
    }
    HYPERGEOMETRIC ["dhyper"] "∝ C(white, x) C(black, drawn − x) oddsˣ" Integer (white: Count, black: Count, drawn: Count, odds: Positive) {
        support() ((drawn - black).max(drawn.constant(0.0)), white.min(drawn));
        parameter_constraint() ((white + black - drawn).log_indicator(), "drawn cannot exceed white + black");
        ln_density(x) {
            let ln_weight = |x| ln_choose(white, x) + ln_choose(black, drawn - x) + x * odds.ln();
            let ln_normalizer = match (white.value(), black.value(), drawn.value()) {
                (Some(white), Some(black), Some(drawn)) if white.min(drawn) - (drawn - black).max(0.0) < MAX_UNROLLED_SUPPORT_WIDTH => {
                    let values = (drawn - black).max(0.0) as u64..=white.min(drawn) as u64;
                    x.graph.log_sum_exp(&values.map(|value| ln_weight(x.constant(value as f64))).collect::<Vec<_>>())
                }
                _ => x.graph.call(&LN_HYPERGEOMETRIC_NORMALIZER, &[white, black, drawn, odds]),
            };
            ln_weight(x) - ln_normalizer
        };
    }
    CATEGORICAL as Categorical ["dcat"] "weights[x] / sum(weights)" Integer (weights: Weights) {
        support() (1.0, weights.len() as f64);
        ln_density(x) x.gather(weights).ln() - x.graph.sum(weights.iter().copied()).ln();
        draw_scalar() draw_categorical(weights);
    }
    ORDERED_LOGIT ["dordered.logit"] "ilogit(cutpoints[x] − location) − ilogit(cutpoints[x−1] − location)" Integer (location: Real, cutpoints: Ordered) {
        support() (1.0, cutpoints.len() as f64 + 1.0);
        ln_density(x) ln_ordinal_mass(x, location, cutpoints, |z| z.logistic().ln());
    }
    ORDERED_PROBIT ["dordered.probit"] "phi(cutpoints[x] − location) − phi(cutpoints[x−1] − location)" Integer (location: Real, cutpoints: Ordered) {
        support() (1.0, cutpoints.len() as f64 + 1.0);
        ln_density(x) ln_ordinal_mass(x, location, cutpoints, Expr::ln_phi);
    }
}
