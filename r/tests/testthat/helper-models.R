options(essaim.threads = 2)

# The posterior of p is beta(40, 62).
binomial_model <- "model { cured ~ dbin(p, n); p ~ dbeta(1, 1) }"
binomial_data <- list(cured = 39, n = 100)

# It needs Markov chains, and has a scalar, a vector and a matrix with undefined elements.
regression_model <- "model {
  for (i in 1:length(y)) { y[i] ~ dt(b[1] + b[2] * x[i], pow(sigma, -2), 5) }
  for (k in 1:2) { b[k] ~ dnorm(0, 0.01) }
  sigma ~ dunif(0, 10)
  M[1, 2] <- 10 * b[1]
  M[2, 1] <- b[2] + 100
}"
regression_data <- withr::with_seed(1, {
  x <- seq(-1, 1, length.out = 20)
  list(x = x, y = 1 + 2 * x + stats::rnorm(20, sd = 0.5))
})

fit_regression_jags <- function(...) {
  jags(regression_data, NULL, c("sigma", "b", "M"), regression_model, n.chains = 3, n.iter = 1500, n.burnin = 500, ...)
}

# The draws from random starting values, after set.seed(stream).
draw_with_random_inits <- function(global_seed, ...) {
  set.seed(global_seed)
  jags(regression_data, function() list(b = rnorm(2)), "b", regression_model, ...)$sims.list$b
}

new_model <- function() {
  jags.model(textConnection(regression_model), regression_data, list(.RNG.seed = 5), n.chains = 2)
}

# For runs that are short on purpose.
suppress_unreliable <- function(code) suppressWarnings(code, classes = "essaim_untrusted")

expect_within_error <- function(fit, name, exact) {
  testthat::expect_lt(abs(fit$summary[name, "mean"] - exact), 5 * fit$summary[name, "mcse"])
}
