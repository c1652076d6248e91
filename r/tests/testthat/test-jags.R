fit <- fit_regression_jags(seed = 1)

test_that("jagsUI's fields describe the draws, in the variables' shapes", {
  expect_equal(lapply(fit$sims.list, dim), list(sigma = NULL, b = c(3000, 2), M = c(3000, 2, 2), deviance = NULL))
  expect_equal(fit$sims.list$M[, 1, 2], 10 * fit$sims.list$b[, 1])
  expect_true(all(is.na(fit$sims.list$M[, 1, 1])))
  expect_equal(fit$mean$M, apply(fit$sims.list$M, 2:3, mean))

  draws <- do.call(rbind, fit$samples)
  expect_equal(colnames(draws), c("sigma", "b[1]", "b[2]", "M[2,1]", "M[1,2]", "deviance"))
  expect_equal(draws[, "sigma"], fit$sims.list$sigma)
  summarize_draws <- function(x) c(mean = mean(x), sd = sd(x), quantile(x, c(0.025, 0.25, 0.5, 0.75, 0.975)))
  expect_equal(fit$summary[, 1:7], t(apply(draws, 2, summarize_draws)))
  expect_equal(colnames(fit$summary)[8:11], c("Rhat", "n.eff", "overlap0", "f"))
  fields <- c("mean", "sd", "q2.5", "q25", "q50", "q75", "q97.5", "Rhat", "n.eff", "overlap0", "f")
  expect_equal(unname(sapply(fit[fields], function(field) field$b[2])), unname(fit$summary["b[2]", ]))
  expect_equal(attr(fit$samples[[1]], "mcpar"), c(601, 1600, 1))
  expect_output(print(fit), "b\\[2\\].*DIC.*passed its checks")
})

test_that("f and overlap0 follow the sign", {
  fit <- jags(NULL, NULL, "x", "model { x[1] ~ dnorm(-1, 1); x[2] ~ dnorm(-5, 1) }", DIC = FALSE, seed = 1)
  expect_equal(fit$f$x, array(colMeans(fit$sims.list$x < 0)))
  expect_equal(fit$overlap0$x, array(c(TRUE, FALSE)))
  expect_null(fit$DIC)
})

test_that("the deviance and DIC are jagsUI's", {
  deviance <- with(c(fit$sims.list, regression_data), {
    -2 * sum(dt((y - b[7, 1] - b[7, 2] * x) / sigma[7], 5, log = TRUE) - log(sigma[7]))
  })
  expect_equal(fit$sims.list$deviance[7], deviance)
  expect_equal(fit$pD, mean(sapply(fit$samples, function(chain) var(chain[, "deviance"]))) / 2)
  expect_equal(fit$DIC, fit$mean$deviance + fit$pD)
})

test_that("BUGSoutput shows the same draws as R2jags lays them out", {
  output <- fit$BUGSoutput
  expect_equal(setdiff(names(output$sims.list), "M"), c("b", "deviance", "sigma"))
  shuffled <- match(output$sims.list$sigma, fit$sims.list$sigma)
  expect_true(is.unsorted(shuffled))
  expect_equal(sort(output$sims.list$sigma), sort(fit$sims.list$sigma))
  expect_equal(output$sims.list$b, fit$sims.list$b[shuffled, ])
  expect_equal(output$sims.matrix[, "sigma"], output$sims.list$sigma[, 1])
  expect_equal(output$sims.array[, 2, "b[2]"], fit$sims.list$b[1001:2000, 2])
  expect_equal(colMeans(output$sims.matrix), output$summary[, "mean"])
  expect_equal(output$median$sigma, array(fit$q50$sigma))
  expect_equal(output$last.values[[2]]$b, array(fit$sims.list$b[2000, ]))
  expect_equal(output$DIC, fit$DIC)
})

test_that("the draws are held once, and BUGSoutput adds none to a file", {
  get_used_bytes <- function() 8 * gc()["Vcells", "used"]
  before <- get_used_bytes()
  wide <- jags(NULL, NULL, "x", "model { for (i in 1:100) { x[i] ~ dnorm(0, 1) } }", n.iter = 3000, seed = 1)
  draws_bytes <- 8 * 9000 * 100
  expect_lt(get_used_bytes() - before, 1.3 * draws_bytes)
  full <- length(serialize(wide, NULL))
  expect_lt(full, 3.2 * draws_bytes)
  wide$BUGSoutput <- NULL
  expect_lt(full - length(serialize(wide, NULL)), 0.1 * draws_bytes)
})

test_that("saved draws hold no data, and jagsUI's need no package", {
  contains_bytes <- function(object, bytes) length(grepRaw(bytes, serialize(object, NULL), fixed = TRUE)) > 0
  # The engine's state stores doubles as little-endian, and R's serialization as big-endian.
  encodings <- lapply(c("little", "big"), function(endian) writeBin(regression_data$y[1], raw(), endian = endian))
  expect_true(contains_bytes(fit, encodings[[1]]))
  for (datum in encodings) {
    expect_false(contains_bytes(fit[c("sims.list", "samples", "BUGSoutput")], datum))
  }
  expect_false(contains_bytes(fit_regression_jags(seed = 2)[c("sims.list", "samples")], "essaim"))
})

test_that("changing a copy of the draws does not modify the fit", {
  saved <- unserialize(serialize(fit, NULL))
  saved$BUGSoutput$sims.list$sigma[1] <- -1
  saved <- unserialize(serialize(saved, NULL))
  expect_equal(saved$BUGSoutput$sims.list$sigma[, 1], c(-1, fit$BUGSoutput$sims.list$sigma[-1]))
  expect_identical(saved$BUGSoutput$sims.matrix, fit$BUGSoutput$sims.matrix)
})

test_that("a script gets the number of draws that its package gives", {
  count_draws <- function(...) {
    nrow(suppress_unreliable(jags(binomial_data, NULL, "p", binomial_model, ...))$samples[[1]])
  }
  expect_equal(count_draws(n.chains = 1, n.iter = 101, n.burnin = 50, n.thin = 3), 17)
  expect_equal(count_draws(n.chains = 2, n.iter = 5500, parallel = TRUE), 5500)
  expect_equal(count_draws(n.chains = 2, n.iter = 5500, jags.seed = 1), 1375)
  expect_equal(count_draws(), 1000)
  expect_message(expect_equal(count_draws(n.chains = 2, n.iter = 5500), 5500), "n.burnin = 2750 and n.thin = 2")
  expect_error(count_draws(n.iter = 100, n.burnin = 100), "must exceed n.burnin")
  expect_error(count_draws(n.iter = 100, n.burnin = 0, n.thin = 200), "no draw would be kept")
  expect_equal(count_draws(3, 5000, 2000, 1000, 2), 500)
  expect_equal(count_draws(3, 5000, 2000, 2), 1500)
  expect_equal(count_draws(n.ch = 2, n.iter = 5500, parall = TRUE), 5500)
  expect_equal(count_draws(n.ch = 2, n.iter = 5500, progress = "none"), 1375)
  expect_message(count_draws(n.chains = 2, n.iter = 5500, n.adapt = 500), "as in jagsUI")
  withr::with_options(list(essaim.interface = "R2jags"), {
    expect_equal(count_draws(n.chains = 2, n.iter = 5500, n.adapt = 500), 1375)
  })
  expect_error(count_draws(n.itre = 100), "no argument n.itre")
})

test_that("thinning is applied only as far as it is needed", {
  fit_thinned <- function(...) {
    jags(regression_data, NULL, "b", regression_model, 3, 1e6, 0, 2000, seed = 1, ...)$essaim
  }
  slow <- fit_thinned(kernel = "random-walk")
  expect_gt(min(slow$summary$ess_bulk), 750)
  expect_equal(slow$length * slow$chains, 1500)
  expect_lt(slow$thin, 500)
})

test_that("an unknown monitor is a warning, unless no monitor remains", {
  fit_model <- function(names) jags(binomial_data, NULL, names, binomial_model, DIC = FALSE, seed = 1)
  expect_warning(expect_named(fit_model(c("p", "q"))$mean, "p"), "cannot monitor q", class = "essaim_warning")
  expect_error(fit_model("q"), "cannot monitor q")
  expect_error(fit_model(character()), "at least one")
})

test_that("update replaces the draws, and can change the monitors", {
  longer <- update(fit, "b[2]", n.iter = 2000, n.thin = 2)
  expect_equal(rownames(longer$summary), c("b[2]", "deviance"))
  expect_equal(attr(longer$samples[[1]], "mcpar"), c(102, 2100, 2))
  expect_lt(mean(longer$sims.list$b %in% fit$sims.list$b[, 2]), 0.01)
  expect_equal(update(fit, 800)$BUGSoutput$n.keep, 800)
})

test_that("each update advances the chains, with its package's default thinning", {
  fit_thinned <- function(...) {
    jags(binomial_data, NULL, "p", binomial_model, n.chains = 2, n.iter = 4000, n.thin = 4, ...)
  }
  count_draws <- function(fit) nrow(update(fit, n.iter = 1600)$samples[[1]])
  expect_equal(count_draws(fit_thinned(verbose = FALSE)), 400)
  expect_equal(count_draws(fit_thinned(quiet = TRUE)), 1600)
  expect_message(expect_equal(count_draws(fit_thinned(n.burnin = 0)), 400), "give n.thin = 1")
  expect_false(identical(update(fit, n.iter = 1000)$sims.list, update(fit, n.iter = 1000)$sims.list))
})

test_that("jags.seed fixes only the draws of jags.parallel, and stored initial values repeat a run", {
  draw_twice <- function(call, ...) {
    sapply(1:2, function(run) call(binomial_data, NULL, "p", binomial_model, ...)$sims.list$p)
  }
  expect_false(anyDuplicated(t(draw_twice(jags, jags.seed = 1))) > 0)
  expect_equal(anyDuplicated(t(draw_twice(jags.parallel))), 2)
  first <- jagsUI(binomial_data, NULL, "p", binomial_model, store.data = TRUE)
  expect_identical(jagsUI(first$data, first$inits, "p", binomial_model)$sims.list, first$sims.list)
})

test_that("printing takes abbreviated arguments, and the viewer needs no console", {
  expect_output(print(fit, dig = 1), sprintf("sigma +%.1f ", fit$mean$sigma))
  expect_output(print(fit$BUGSoutput, dig = 4), format(round(fit$mean$deviance, 4), nsmall = 4), fixed = TRUE)
  expect_equal(jags.View(fit, digits = 2)["sigma", "mean"], round(fit$mean$sigma, 2))
})

test_that("jags2bugs reads the files of the jags program", {
  directory <- withr::local_tempfile()
  native <- essaim(binomial_model, binomial_data, "p", chains = 2, draws = 500, seed = 1, out = directory, coda = TRUE)
  output <- jags2bugs(directory, "p", n.chains = 2)
  expect_equal(as.vector(output$sims.array), native$draws$p)
  expect_equal(output$mean$p, array(mean(native$draws$p)))
})

test_that("autojags continues until the chains agree, or max.iter", {
  fit_model <- function(...) {
    autojags(regression_data, NULL, "b", regression_model, 3, iter.increment = 20, save.all.iter = TRUE, seed = 1, ...)
  }
  expect_true(fit_model()$essaim$reliable)
  expect_warning(expect_equal(fit_model(max.iter = 50)$mcmc.info$n.samples, 150), class = "essaim_untrusted")
})

test_that("plots choose their scalars by name, range and R-hat", {
  withr::local_pdf(NULL)
  expect_equal(traceplot(fit, c("b[2:5]", "M[1, ]", "sigma")), c("b[2]", "M[1,2]", "sigma"))
  expect_equal(traceplot(fit$BUGSoutput, varname = "b"), c("b[1]", "b[2]"))
  expect_equal(traceplot(fit, Rhat_min = sort(fit$summary[, "Rhat"])[5]), names(which.max(fit$summary[, "Rhat"])))
  expect_equal(plot(fit), rownames(fit$summary))
  expect_equal(densityplot(fit, "M"), c("M[2,1]", "M[1,2]"))
  expect_equal(whiskerplot(fit, "b"), fit$summary[2:3, c("2.5%", "97.5%")])
  expect_error(traceplot(fit, "beta"), "no draws of beta")
})
