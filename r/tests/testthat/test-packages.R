fit <- fit_regression_jags(seed = 1, log_likelihood = TRUE)

test_that("coda reads a fit", {
  skip_if_not_installed("coda")
  for (object in list(fit, fit$essaim)) {
    expect_lt(max(coda::gelman.diag(object, multivariate = FALSE)$psrf), 1.1)
  }
  expect_equal(as.matrix(coda::as.mcmc.list(fit$BUGSoutput))[, "sigma"], fit$sims.list$sigma)
  sample_with <- function(sampler, ...) sampler(unserialize(serialize(fit$model, NULL)), "M", 1000, ...)
  chains <- list(coda::as.mcmc.list(sample_with(jags.samples)$M), sample_with(coda.samples, na.rm = FALSE))
  expect_equal(as.matrix(chains[[1]]), as.matrix(chains[[2]]))
})

test_that("posterior agrees with the engine's table", {
  skip_if_not_installed("posterior")
  table <- posterior::summarise_draws(fit$essaim, "mean", "rhat", "ess_bulk")
  expect_equal(table$variable, rownames(fit$summary))
  for (column in c("mean", "rhat", "ess_bulk")) {
    expect_equal(as.double(table[[column]]), fit$essaim$summary[[column]], tolerance = 1e-3)
  }
  expect_equal(posterior::as_draws_df(fit)$sigma, fit$sims.list$sigma)
})

test_that("loo agrees with the engine's scores, and records a missing log-likelihood", {
  skip_if_not_installed("loo")
  expected <- fit$essaim$criteria$loo$elpd$estimate
  scores <- loo::loo(fit)
  expect_equal(nrow(scores$pointwise), 20)
  expect_equal(scores$estimates["elpd_loo", "Estimate"], expected, tolerance = 0.005)
  expect_message(scores <- loo::loo(fit_regression_jags(seed = 2)), "draw again")
  expect_equal(scores$estimates["elpd_loo", "Estimate"], expected, tolerance = 0.03)
})
