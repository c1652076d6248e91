test_that("a fit is updated, power-scaled and cross-validated", {
  model <- "model { for (i in 1:length(y)) { y[i] ~ dnorm(mu, 1) }; mu ~ dnorm(0, 1) }"
  y <- sin(1:42)
  fit <- essaim(model, list(y = y[1:41]), method = "mcmc", seed = 1)

  updated <- essaim_update(fit, list(y = y), seed = 2)
  expect_true(updated$update$reweighted)
  evidence <- updated$update$log_evidence
  expected <- dnorm(y[42], sum(y[1:41]) / 42, sqrt(1 + 1 / 42), log = TRUE)
  expect_lt(abs(evidence$estimate - expected), 4.5 * evidence$se)

  expect_equal(essaim_sensitivity(fit)$parameters$diagnosis, "")
  validation <- essaim_cross_validate(fit, folds = 3, seed = 3)
  expect_equal(c(validation$refits, nrow(validation$scores)), c(3, 41))
})
