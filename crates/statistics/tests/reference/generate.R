# Writes values.json from the R packages posterior and loo. Run `Rscript generate.R` in this directory.
# The draws are not stored: ../statistics/draws.rs makes the same ones from the same recurrence.

generate_uniforms <- function(count, seed) {
  values <- numeric(count)
  for (i in seq_len(count)) {
    seed <- (48271 * seed) %% 2147483647
    values[i] <- seed / 2147483647
  }
  values
}

# An autoregression that moves with probability `acceptance`, and otherwise repeats its value.
simulate_ar1 <- function(count, seed, ar_coefficient, acceptance = 1) {
  noise <- matrix(generate_uniforms(4 * count, seed), nrow = 4)
  values <- numeric(count)
  state <- 0
  for (i in seq_len(count)) {
    if (noise[4, i] < acceptance) state <- ar_coefficient * state + 2 * (noise[1, i] + noise[2, i] + noise[3, i] - 1.5)
    values[i] <- state
  }
  values
}

reshape_draws <- function(x, shape) {
  chain <- col(x) - 1
  switch(shape,
    plain = x,
    rounded = floor(2 * x),
    binary = (x > 0.5) + 0,
    rare = (x > 2) + 0,
    heavy = 1 / x,
    spiked = (x * x)^2 * (x * x)^2 * (x * x)^2 * (x * x)^2,
    offset = 1e6 + x / 1024,
    shifted = x + chain,
    scaled = x * (1 + chain),
    stuck = x * (chain > 0),
    alternating = x / 1024 + row(x) %% 2
  )
}

build_chain_case <- function(count, length, ar_coefficient, acceptance, shape) {
  x <- reshape_draws(matrix(simulate_ar1(count * length, 20211, ar_coefficient, acceptance), ncol = count), shape)
  quantiles <- unname(quantile(x, c(0.025, 0.5, 0.975)))
  list(
    count = count, length = length, ar_coefficient = ar_coefficient, acceptance = acceptance, shape = shape,
    summary = list(
      mean = mean(x), sd = sd(x), q2_5 = quantiles[1], median = quantiles[2], q97_5 = quantiles[3],
      mcse = posterior::mcse_mean(x), ess_bulk = posterior::ess_bulk(x), ess_tail = posterior::ess_tail(x),
      rhat = posterior::rhat(x)
    )
  )
}

chain_cases <- read.table(header = TRUE, text = "
  count length ar_coefficient acceptance shape
      8   1000   0          1    plain
     16    251   0.5        0.4  plain
      8    200   0.3        0.8  plain
      4   1001   0.9        1    plain
      4   2000   0.995      1    plain
      3    701   0.97       0.5  plain
      4    500  -0.3        1    plain
      4    500  -0.9        1    plain
      1   1000   0.6        1    plain
      1    333   0.6        0.3  plain
      2      7   0.2        1    plain
      3     13   0.2        1    plain
      4      4   0.2        1    plain
      8    500   0.7        1    rounded
      5    301   0.7        0.5  rounded
      8    500   0.5        1    binary
      4    999   0          1    rare
      8    500   0.3        0.8  heavy
      8    500   0.3        1    spiked
      8    500   0.3        1    offset
      4    400   0.3        1    shifted
      4    401   0.3        1    scaled
      4    400   0.3        1    stuck
      4    400   0          1    alternating
")

# Weights with a Pareto tail of the given shape.
build_weight_case <- function(count, shape) {
  fit <- loo::psis(-shape * log(generate_uniforms(count, 20212)), r_eff = 1)
  list(count = count, shape = shape, pareto_k = loo::pareto_k_values(fit))
}

# Normal observations, the last an outlier, under draws of their mean in four chains.
compute_log_likelihood <- function(length, precision) {
  observations <- c(simulate_ar1(19, 20213, 0), 9)
  means <- 0.3 * simulate_ar1(4 * length, 20214, 0.6, 0.8)
  outer(means, observations, function(mean, y) 0.5 * log(precision / (2 * pi)) - 0.5 * precision * (y - mean)^2)
}

fit_loo <- function(length, precision) {
  pointwise <- compute_log_likelihood(length, precision)
  loo::loo(pointwise, r_eff = loo::relative_eff(exp(pointwise), chain_id = rep(1:4, each = length)))
}

build_criteria_case <- function(length, precision) {
  fit <- fit_loo(length, precision)
  waic <- loo::waic(compute_log_likelihood(length, precision))
  comparison <- loo::loo_compare(fit, fit_loo(length, 0.3))
  list(
    length = length, precision = precision, loo = c(t(fit$estimates[1:2, ])), waic = c(t(waic$estimates[1:2, ])),
    pareto_k = loo::pareto_k_values(fit), difference = unname(comparison[2, c("elpd_diff", "se_diff")])
  )
}

# The same draws, as if they came from importance sampling.
build_weighted_case <- function(length, precision) {
  pointwise <- compute_log_likelihood(length, precision)
  log_weights <- 0.4 * simulate_ar1(4 * length, 20215, 0)
  fit <- loo::psis(log_weights - pointwise, r_eff = rep(1, ncol(pointwise)))
  elpd <- log(colSums(weights(fit, log = FALSE) * exp(pointwise)))
  probabilities <- exp(log_weights) / sum(exp(log_weights))
  waic <- log(colSums(probabilities * exp(pointwise))) - diag(cov.wt(pointwise, probabilities)$cov)
  list(length = length, precision = precision, loo = sum(elpd), waic = sum(waic), pareto_k = loo::pareto_k_values(fit))
}

build_autocorrelation_case <- function(count, length, ar_coefficient, lags) {
  x <- matrix(simulate_ar1(count * length, 20216, ar_coefficient), ncol = count)
  covariances <- rowMeans(apply(x, 2, function(chain) acf(chain, lags - 1, "covariance", plot = FALSE)$acf))
  list(count = count, length = length, ar_coefficient = ar_coefficient, correlations = covariances / covariances[1])
}

reference <- suppressWarnings(list(
  chains = unname(do.call(Map, c(build_chain_case, chain_cases))),
  weights = Map(build_weight_case, c(30, 100, 1000, 4000, 4000, 10000), c(0.5, 0.2, -0.5, 0.7, 3, 0.1)),
  criteria = Map(build_criteria_case, c(500, 101), c(1, 2)),
  weighted = Map(build_weighted_case, c(500, 101), c(1, 2)),
  autocorrelations = Map(build_autocorrelation_case, c(8, 1), c(301, 450), c(0.5, 0.98), c(10, 110))
))
sections <- vapply(names(reference), function(name) {
  cases <- vapply(reference[[name]], jsonlite::toJSON, "", auto_unbox = TRUE, digits = I(13), na = "null")
  sprintf("\"%s\": [\n%s\n]", name, paste(cases, collapse = ",\n"))
}, "")
writeLines(c("{", paste(sections, collapse = ",\n"), "}"), "values.json")
