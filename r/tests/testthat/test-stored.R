# Objects that earlier releases saved. stored/N holds those of storage format N.
read_fixture <- function(name) readRDS(testthat::test_path("stored", "1", paste0(name, ".rds")))

# Returns the fit as the engine rebuilds it from the saved state.
reload_fit <- function(fit) {
  suppressWarnings(essaim_read(essaim_save(fit, withr::local_tempfile())), classes = "essaim_untrusted")
}

expect_warmup_warning <- function(code) {
  testthat::expect_warning(suppressWarnings(code, classes = "essaim_untrusted"), "warmed up again")
}

test_that("a saved fit opens with the same draws and summary", {
  fit <- read_fixture("essaim")
  reloaded <- reload_fit(fit)
  expect_identical(reloaded$draws, fit$draws)
  expect_equal(reloaded$summary, fit$summary, tolerance = 1e-12)
  expect_output(print(fit), "sigma")
})

test_that("extending a saved fit retains its draws and warns of the new warm-up", {
  fit <- read_fixture("essaim")
  expect_warmup_warning(extended <- update(fit, draws = 20))
  expect_equal(extended$length, fit$length + 20)
  for (name in c("mu", "sigma")) {
    draws_by_chain <- matrix(extended$draws[[name]], extended$length)
    expect_identical(as.vector(draws_by_chain[seq_len(fit$length), ]), fit$draws[[name]])
  }
})

test_that("a saved jags() fit opens with the same draws and summary", {
  fit <- read_fixture("jags")
  reloaded <- reload_fit(fit)
  expect_identical(reloaded$draws, fit$sims.list)
  expect_identical(fit$BUGSoutput$sims.list$u, reloaded$draws$u)
  expect_equal(reloaded$summary, fit$essaim$summary, tolerance = 1e-12)
  expect_equal(reloaded$summary$mean, unname(fit$summary[, "mean"]), tolerance = 1e-12)
  expect_output(print(fit), "u\\[4\\]")
})

test_that("updating a saved jags() fit warns of the new warm-up", {
  fit <- read_fixture("jags")
  expect_warmup_warning(updated <- update(fit, n.iter = 30, n.thin = 1))
  expect_equal(dim(updated$sims.list$u), c(30 * fit$mcmc.info$n.chains, 4))
  expect_equal(updated$mcmc.info$n.iter, fit$mcmc.info$n.iter + 30)
})

test_that("the closures of a saved model still run", {
  model <- read_fixture("live")
  expect_equal(c(model$iter(), model$nchain()), c(1010, 2))
  expect_match(model$model(), "dpois", all = FALSE)
  expect_length(model$data()$y, 8)
  expect_setequal(names(model$state()[[2]]), c("u", "mu", "sigma"))
})

test_that("sampling a saved model warns of the new warm-up", {
  model <- read_fixture("live")
  expect_warmup_warning(samples <- coda.samples(model, "mu", 30))
  expect_equal(attr(samples[[1]], "mcpar"), c(1011, 1040, 1))
  expect_equal(model$iter(), 1040)
})

test_that("update() on a saved model warns of the new warm-up", {
  model <- read_fixture("live")
  update(model, 10)
  expect_equal(model$iter(), 1020)
  expect_warmup_warning(coda.samples(model, "mu", 30))
})
