//! The models of the calibration cases. They have few observations, so that priors and Jacobians affect the posterior.

pub struct GenerativeModel {
    /// Separated by spaces.
    pub observed_names: &'static str,
    /// Separated by spaces.
    pub monitored_names: &'static str,
    pub relations: &'static str,
}

impl GenerativeModel {
    const fn new(observed_names: &'static str, monitored_names: &'static str, relations: &'static str) -> Self {
        Self { observed_names, monitored_names, relations }
    }
}

pub const NORMAL: GenerativeModel = GenerativeModel::new(
    "y",
    "mu tau",
    "mu ~ dnorm(0, 1); tau ~ dgamma(2, 2); for (i in 1:3) { y[i] ~ dnorm(mu, tau) }",
);
pub const STUDENT_T: GenerativeModel = GenerativeModel::new(
    "y",
    "mu tau",
    "mu ~ dlogis(0, 2); tau ~ dlnorm(0, 2); for (i in 1:3) { y[i] ~ dt(mu, tau, 5) }",
);
pub const CENSORED_TIMES: GenerativeModel = GenerativeModel::new(
    "late",
    "rate t[2]",
    "rate ~ dgamma(4, 4); for (i in 1:4) { t[i] ~ dexp(rate); late[i] ~ dinterval(t[i], i / 3) }",
);
pub const BIMODAL: GenerativeModel = GenerativeModel::new("y", "a", "a ~ dnorm(0.5, 1); y ~ dnorm(a^2, 1000)");
pub const INDEPENDENT_COUNTS: GenerativeModel =
    GenerativeModel::new("s", "n", "for (i in 1:3) { n[i] ~ dnegbin(0.4, i / 2) }; s ~ dsum(n[1], n[2], n[3])");
pub const DEPENDENT_COUNTS: GenerativeModel = GenerativeModel::new(
    "s y",
    "n",
    "for (i in 1:3) { n[i] ~ dpois(1 + i) }; s ~ dsum(n[1], n[2], n[3]); y ~ dnorm(sqrt(n[1] * n[2]), 1)",
);
pub const PREDICTION: GenerativeModel = GenerativeModel::new(
    "y",
    "mu spread new",
    "mu ~ dt(0, 1, 5); y ~ dlogis(mu, 2); spread ~ dexp(1); new ~ dweib(1 + spread, exp(mu))",
);
pub const DOSE_RESPONSE: GenerativeModel = GenerativeModel::new(
    "y",
    "a b",
    "a ~ dnorm(0, 1); b ~ dnorm(0, 1); for (i in 1:40) { probit(p[i]) <- a + b * (i %% 3); y[i] ~ dbern(p[i]) }",
);
pub const REGRESSION: GenerativeModel = GenerativeModel::new(
    "y",
    "a b s",
    "a ~ dnorm(0, 1); b ~ dnorm(1, 1); s ~ dunif(0.2, 2); for (i in 1:5) { y[i] ~ dnorm(a + b * i / 3, 1 / s^2) }",
);
pub const HIDDEN_MARKOV: GenerativeModel = GenerativeModel::new(
    "y",
    "P[1,1] z[1] z[4] gap",
    "gap ~ dlnorm(0.5, 4); for (k in 1:2) { P[k, 1:2] ~ ddirch(2 + 12 * c(2 - k, k - 1)) }; z[1] ~ dcat(c(1, 2))
     for (i in 2:6) { z[i] ~ dcat(P[z[i - 1], ]) }; for (i in 1:6) { y[i] ~ dnorm(gap * z[i], 0.5) }",
);
pub const N_MIXTURE: GenerativeModel = GenerativeModel::new(
    "y",
    "r p n[1]",
    "r ~ dgamma(8, 2); p ~ dbeta(3, 3); for (i in 1:3) { n[i] ~ dpois(r); for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }",
);
pub const CONJUGATE_HIERARCHY: GenerativeModel = GenerativeModel::new(
    "y k",
    "shape r[1] p",
    "shape ~ dlnorm(1, 4); p ~ dbeta(shape, 2); k ~ dbin(p, 5)
     for (i in 1:3) { r[i] ~ dgamma(shape, 2); y[i] ~ dpois(r[i] * i) }",
);
pub const BOUNDED: GenerativeModel = GenerativeModel::new(
    "y s",
    "top a b",
    "top ~ dgamma(3, 1); for (i in 1:2) { y[i] ~ dunif(0, top) }; a ~ dexp(1) T(, top); b ~ dlogis(0, 1); s ~ dsum(a, b)",
);
pub const COVARIANCE: GenerativeModel = GenerativeModel::new(
    "y",
    "W[1,1] W[2,1] w[1]",
    "R[1:2, 1] <- c(3, 1); R[1:2, 2] <- c(1, 3); W[1:2, 1:2] ~ dwish(R, 5); w[1:2] ~ ddirch(c(2, 3))
     for (i in 1:2) { y[i, 1:2] ~ dmt(3 * w, W, 6) }",
);
pub const RANDOM_EFFECTS: GenerativeModel = GenerativeModel::new(
    "y",
    "m s u[1]",
    "m ~ dnorm(0, 1); s ~ dunif(0.2, 2); for (i in 1:4) { u[i] ~ dnorm(m, 1 / s^2); y[i] ~ dbin(ilogit(u[i]), 8) }",
);
/// Each indicator changes both the location and the scale of its prior. With normal data, `b` would be marginalized.
pub const SPIKE_AND_SLAB: GenerativeModel = GenerativeModel::new(
    "y",
    "z b",
    "for (j in 1:2) { z[j] ~ dbern(0.4); b[j] ~ dnorm(z[j], 10000 - 9999 * z[j]) }
     for (i in 1:3) { y[i] ~ dlogis(b[1] + b[2] * (i - 2), 2) }",
);
/// A count that must be sampled, and a parameter whose only child is marginalized.
pub const SAMPLED_COUNT: GenerativeModel = GenerativeModel::new(
    "x y",
    "n m",
    "n ~ dpois(3); k ~ dpois(3); x ~ dt(sqrt(n * k), 4, 5); m ~ dt(0, 1, 5); u ~ dnorm(m, 4); y ~ dnorm(u, 4)",
);
pub const DETECTED_COUNTS: GenerativeModel = GenerativeModel::new(
    "y",
    "r p n[1]",
    "r ~ dgamma(8, 4); p ~ dbeta(3, 5); for (i in 1:3) { n[i] ~ dpois(r); y[i] ~ dbin(1 - pow(1 - p, n[i]), 5) }",
);
pub const COUNT_CHAIN: GenerativeModel = GenerativeModel::new(
    "y",
    "phi g n[1] n[3] kept[2] born[3] arrived[3]",
    "phi ~ dbeta(4, 3); g ~ dgamma(6, 12); n[1] ~ dpois(4); for (t in 1:3) { y[t] ~ dbin(0.7, n[t]) }
     for (t in 2:3) {
       kept[t] ~ dbin(phi, n[t - 1]); born[t] ~ dpois(g * n[t - 1]); arrived[t] ~ dpois(2 * g)
       n[t] <- kept[t] + born[t] + arrived[t]
     }",
);
pub const ENTRY_HISTORY: GenerativeModel = GenerativeModel::new(
    "y",
    "phi e z[1] z[4] z[7]",
    "phi ~ dbeta(4, 2); e ~ dbeta(2, 4); z[1] ~ dbern(e); for (t in 1:7) { y[t] ~ dbern(0.6 * z[t]) }
     for (t in 2:7) { z[t] ~ dbern(phi * z[t - 1] + e * prod(1 - z[1:(t - 1)])) }",
);
pub const TOPICS: GenerativeModel = GenerativeModel::new(
    "word",
    "share topic[1,1] topic[2,3] z[1]",
    "for (k in 1:2) { topic[k, 1:3] ~ ddirch(c(0.4, 0.6, k)) }; share ~ dbeta(1, 2)
     for (i in 1:5) { z[i] ~ dbern(share); word[i] ~ dcat(topic[z[i] + 1, ]) }",
);
/// Its counts are no chain that can be summed, and `settled` is often at a bound.
pub const POPULATION: GenerativeModel = GenerativeModel::new(
    "y",
    "rate p born[1] settled[2]",
    "rate ~ dlnorm(3, 2); p ~ dlnorm(-2, 16) T(, 1)
     for (j in 1:3) { born[j] ~ dpois(rate); settled[j] ~ dbin(p, born[j]); y[j] ~ dpois(0.01 * born[j] + 0.1 * settled[j]) }",
);
pub const CLAMPED_RATES: GenerativeModel =
    GenerativeModel::new("y", "m r", "m ~ dunif(0.5, 2); r ~ dexp(m); y ~ dpois(4 * min(1.5, max(0.4, r)))");
pub const DETECTION_TIMES: GenerativeModel = GenerativeModel::new(
    "missed",
    "rate t[1] z[2]",
    "rate ~ dlnorm(0, 2); for (i in 1:3) { z[i] ~ dbern(0.7); t[i] ~ dexp(rate); missed[i] ~ dbern(z[i] * step(t[i] - i / 2) + 1 - z[i]) }",
);
