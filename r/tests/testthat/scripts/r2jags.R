# A random-effects meta-analysis, as a health economist writes it for R2jags.
library(essaim)

set.seed(2)
effect <- c(-0.62, -0.11, -0.48, 0.09, -0.35, -0.71, -0.20, -0.39)
se <- c(0.25, 0.18, 0.30, 0.22, 0.15, 0.35, 0.20, 0.27)
trials <- length(effect)

# nolint start: object_usage_linter.
model <- function() {
  for (i in 1:trials) {
    effect[i] ~ dnorm(delta[i], 1 / se[i]^2)
    delta[i] ~ dnorm(d, 1 / tau^2)
  }
  d ~ dnorm(0, 1.0E-4)
  tau ~ dnorm(0, 1) %_% T(0, ) # nolint: T_and_F_symbol_linter.
  odds_ratio <- exp(d)
}
# nolint end

fit <- jags(
  data = list("effect", "se", "trials"), inits = list(list(d = 0), list(d = 1, tau = 0.5)),
  parameters.to.save = c("tau", "d", "odds_ratio", "delta"), model.file = model, n.chains = 2, n.iter = 10000
)
print(fit, digits.summary = 2)
traceplot(fit, varname = "d", ask = FALSE)
table <- fit$BUGSoutput$summary[c("d", "tau"), c("mean", "2.5%", "97.5%", "Rhat", "n.eff")]
shrinkage <- gelman.diag(as.mcmc(fit), multivariate = FALSE)$psrf

attach.jags(fit)
probability_of_benefit <- sum(odds_ratio < 1) / n.sims
detach.jags()
longer <- autojags(update(fit, n.iter = 1500), n.iter = 2000)
