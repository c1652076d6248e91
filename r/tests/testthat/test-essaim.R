test_that("a run reaches its target ESS and the exact answer", {
  fit <- essaim(binomial_model, binomial_data, ess = 3000, seed = 1)
  expect_true(fit$reliable)
  expect_gte(fit$summary["p", "ess_bulk"], 3000)
  expect_within_error(fit, "p", 40 / 102)
  expect_equal(mean(fit$draws$p), summary(fit)["p", "mean"])
  expect_output(print(fit, plan = TRUE), "Plan.*The answer passed its checks")
  expect_equal(essaim_estimates(fit, 0.9)$interval[[1]], qbeta(c(0.05, 0.95), 40, 62), tolerance = 0.03)
})

test_that("PMC gives the evidence, and draws that need no weights", {
  fit <- essaim(binomial_model, binomial_data, method = "pmc", seed = 1, ess = 4000)
  expect_lt(abs(fit$log_evidence$estimate + log(101)), 0.005 + 5 * fit$log_evidence$se)
  expect_equal(sum(fit$weights * fit$particles$p), fit$summary["p", "mean"])
  expect_equal(sd(fit$draws$p), sqrt(40 * 62 / 102^2 / 103), tolerance = 0.05)
  expect_true(all(fit$draws$p %in% fit$particles$p))
})

test_that("options reach the engine", {
  fit <- suppress_unreliable(essaim(regression_model, regression_data, "b[2]",
    kernel = "slice", chains = 2, draws = 30, thin = 3, warmup = 40, predictive = TRUE, seed = 7
  ))
  expect_equal(unlist(fit[c("chains", "length", "thin", "warmup", "seed")], use.names = FALSE), c(2, 30, 3, 40, 7))
  expect_equal(rownames(fit$summary), "b[2]")
  expect_match(fit$kernels$kernel, "slice")
  expect_equal(dim(fit$replicates$y), c(60, 20))
  expect_within_error(essaim(binomial_model, binomial_data, "p", prior_only = TRUE, seed = 1), "p", 0.5)
})

test_that("an answer that must not be trusted comes with a warning", {
  expect_warning(fit <- essaim(regression_model, regression_data, draws = 10, seed = 1), class = "essaim_untrusted")
  expect_false(fit$reliable)
  expect_output(print(fit), "must not be trusted.*ESS")
})

test_that("update continues a fit exactly", {
  full <- essaim(regression_model, regression_data, draws = 400, seed = 1)
  half <- suppress_unreliable(essaim(regression_model, regression_data, draws = 100, seed = 1))
  expect_identical(update(half, draws = 300)$draws, full$draws)
})

test_that("results are written, read, resumed and reported", {
  directory <- withr::local_tempdir()
  fit <- essaim(binomial_model, binomial_data, seed = 1, out = file.path(directory, "first"), coda = TRUE)
  expect_true(file.exists(file.path(directory, "first", "CODAindex.txt")))
  essaim_save(fit, file.path(directory, "second"))
  expect_identical(essaim_read(file.path(directory, "second"))$draws, fit$draws)
  expect_equal(essaim_resume(file.path(directory, "first"), draws = 10)$length, fit$length + 10)
  expect_match(readLines(essaim_report(fit, file.path(directory, "page.html")), warn = FALSE), "<figure", all = FALSE)
  expect_error(essaim_save(fit, directory), class = "essaim_error")
})

test_that("a report shows group labels only on request", {
  directory <- withr::local_tempdir()
  data_file <- file.path(directory, "data.csv")
  writeLines(c("site,y", "Northmoor,3", "Southfen,5"), data_file)
  model <- "model { for (i in 1:2) { y[i] ~ dpois(rate[site[i]]); rate[i] ~ dexp(1) } }"
  fit_model <- function(...) suppressMessages(essaim(model, data_file, seed = 1, ...))
  shows_labels <- function(fit, ...) {
    lines <- readLines(essaim_report(fit, withr::local_tempfile(fileext = ".html"), ...), warn = FALSE)
    any(grepl("Northmoor", lines, fixed = TRUE))
  }
  expect_false(shows_labels(fit_model()))
  expect_true(shows_labels(fit_model(), labels = TRUE))
  expect_true(shows_labels(fit_model(report_labels = TRUE)))
})

test_that("fits are compared under their names", {
  flat <- essaim(binomial_model, binomial_data, method = "pmc", seed = 1)
  sceptical <- essaim(sub("dbeta(1, 1)", "dbeta(2, 20)", binomial_model, fixed = TRUE), binomial_data,
    method = "pmc", seed = 2
  )
  ranking <- essaim_compare(sceptical, flat)$evidence
  expect_equal(ranking$name, c("flat", "sceptical"))
  exact <- lbeta(41, 81) - lbeta(2, 20) - lbeta(40, 62)
  expect_lt(abs(ranking$difference$estimate[2] - exact), 0.01 + 5 * ranking$difference$se[2])
  expect_output(print(essaim_compare(list(a = flat, sceptical))), "\na .*\nfit 2 ")
})

test_that("runs with different seeds merge", {
  fits <- lapply(1:2, function(seed) essaim(binomial_model, binomial_data, draws = 200, seed = seed))
  expect_identical(essaim_merge(fits)$draws$p, c(fits[[1]]$draws$p, fits[[2]]$draws$p))
})

test_that("a model is checked and simulated without sampling", {
  expect_warning(check <- essaim_check(regression_model, c(regression_data, spare = 1)), "does not use spare")
  expect_equal(check$unused_data, "spare")
  expect_equal(check$variables$observed[check$variables$name == "y"], 20)
  simulated <- essaim_simulate(binomial_model, list(n = 1e6), seed = 1)
  expect_lt(abs(simulated$data$cured / 1e6 - simulated$truth$p), 0.005)
})
