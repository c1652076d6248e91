skip_if_not_installed("coda")
skip_if_not_installed("callr")

test_that("a script for jagsUI runs", {
  with(run_script("jagsui.R"), {
    expect_equal(dim(curves), c(3000, 21))
    expect_equal(dim(out$sims.list$z), c(3000, 120))
    expect_equal(rownames(out$summary), c("beta[1]", "beta[2]", "p", "occupied", "fit", "fit.new", "deviance"))
    expect_length(unconverged, 0)
    expect_equal(out$sims.list$occupied, rowSums(out$sims.list$z))
    expect_true(all(out$mean$z[z_start == 1] == 1))
    expect_lt(abs(out$mean$occupied - sum(present)), 3 * out$sd$occupied)
    expect_equal(p_value, mean(out$sims.list$fit.new > out$sims.list$fit))
    expect_equal(longer$mcmc.info$n.samples, 3600)
  })
})

test_that("a script for R2jags runs", {
  with(run_script("r2jags.R"), {
    counts <- unlist(fit$BUGSoutput[c("n.burnin", "n.thin", "n.keep", "n.sims")], use.names = FALSE)
    expect_equal(counts, c(5000, 5, 1000, 2000))
    expect_equal(dim(fit$BUGSoutput$sims.array), c(1000, 2, 12))
    expect_true(all(fit$BUGSoutput$sims.list$tau > 0))
    expect_equal(table["d", "mean"], weighted.mean(effect, 1 / (se^2 + table["tau", "mean"]^2)), tolerance = 0.05)
    expect_lt(max(shrinkage[, 1]), 1.1)
    expect_equal(probability_of_benefit, mean(fit$BUGSoutput$sims.list$d < 0))
    expect_equal(longer$BUGSoutput$n.sims, 4000)
  })
})

test_that("a script for rjags gives what rjags gives", {
  skip_if_not(nzchar(system.file(package = "rjags")))
  actual <- run_script("rjags.R")
  expected <- run_script("rjags.R", "rjags")
  for (name in c("samples", "late")) {
    expect_equal(lapply(actual[[name]], attributes), lapply(expected[[name]], attributes))
  }
  for (name in c("statistics", "shrinkage", "cell_means")) {
    expect_equal(attributes(actual[[name]]), attributes(expected[[name]]))
  }
  get_shape <- function(array) attributes(array)[c("dim", "varname", "type", "iterations")]
  expect_equal(lapply(actual$arrays, get_shape), lapply(expected$arrays, get_shape))
  expect_equal(names(actual$dic), names(expected$dic))
  expect_equal(actual$iterations, expected$iterations)

  error <- sqrt(actual$statistics[, "Time-series SE"]^2 + expected$statistics[, "Time-series SE"]^2)
  expect_lt(max(abs(actual$statistics[, "Mean"] - expected$statistics[, "Mean"]) / error), 5)
  expect_lt(max(abs(actual$statistics[, "SD"] / expected$statistics[, "SD"] - 1)), 0.08)
  expect_lt(max(abs(actual$cell_means - expected$cell_means)), 0.07)
  expect_lt(abs(sum(actual$dic$deviance) - sum(expected$dic$deviance)), 0.4)
  expect_lt(abs(sum(actual$dic$penalty) - sum(expected$dic$penalty)), 0.5)
})
