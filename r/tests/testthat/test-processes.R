test_that("set.seed makes a run repeat, on any number of threads", {
  expect_identical(draw_with_random_inits(1, threads = 1), draw_with_random_inits(1, threads = 2))
  expect_false(identical(draw_with_random_inits(1), draw_with_random_inits(2)))
})

test_that("an explicit seed fixes random initial values, and preserves R's generator state", {
  expect_identical(draw_with_random_inits(1, seed = 5), draw_with_random_inits(2, seed = 5))
  expect_identical(runif(1), withr::with_seed(2, runif(1)))
})

test_that("forked children sample on threads after their parent has", {
  skip_on_os("windows")
  draw_with_seed <- function(seed) {
    essaim(regression_model, regression_data, chains = 32, threads = 2, seed = seed)$draws
  }
  expected <- lapply(1:2, draw_with_seed)
  expect_identical(parallel::mclapply(1:2, draw_with_seed, mc.cores = 2), expected)
})

test_that("fits from a cluster can be extended locally", {
  cluster <- parallel::makeCluster("localhost", master = "localhost")
  withr::defer(parallel::stopCluster(cluster))
  sets <- lapply(c(10, 90), function(cured) list(cured = cured, n = 100))
  fits <- parallel::parLapply(cluster, sets, essaim, model = binomial_model, seed = 1)
  expect_within_error(update(fits[[1]], ess = 2000), "p", 11 / 102)
  expect_within_error(fits[[2]], "p", 91 / 102)
})

test_that("a saved fit and a saved model continue exactly in a new R process", {
  skip_if_not_installed("callr")
  fit <- fit_regression_jags(seed = 1)
  file <- withr::local_tempfile()
  saveRDS(fit, file)
  extend_saved_fit <- function(file) {
    fit <- readRDS(file)
    list(fit$sims.list, update(fit, n.iter = 800)$sims.list, essaim::coda.samples(fit$model, "b", 800))
  }
  expect_identical(callr::r(extend_saved_fit, list(file)), extend_saved_fit(file))
})

test_that("Ctrl-C stops a run, and keeps its draws", {
  skip_if_not_installed("callr")
  skip_on_os("windows")
  child <- callr::r_bg(args = list(regression_model, regression_data), function(model, data) {
    # Once there are draws, the child sends itself SIGINT.
    send_interrupt <- function(stage, ...) if (stage == "sampling") tools::pskill(Sys.getpid(), tools::SIGINT)
    utils::assignInNamespace("new_progress_line", function(...) list(show = send_interrupt, clear = list), "essaim")
    caught <- tryCatch(essaim::essaim(model, data, draws = 1e5, thin = 100, seed = 1), interrupt = identity)
    list(caught$fit, essaim::essaim_rescue())
  })
  withr::defer(child$kill())
  child$wait(60000)
  fits <- child$get_result()
  expect_equal(fits[[1]]$ending, "interrupted")
  expect_gt(fits[[1]]$length, 0)
  expect_identical(fits[[2]]$draws, fits[[1]]$draws)
})

test_that("an error in R during a run unwinds through the engine", {
  run_with_time_limit <- function() {
    setTimeLimit(elapsed = 0.3)
    on.exit(setTimeLimit())
    essaim(regression_model, regression_data, draws = 1e5, thin = 100)
  }
  expect_error(run_with_time_limit(), "time limit")
  expect_true(essaim(binomial_model, binomial_data, seed = 1)$reliable)
})
