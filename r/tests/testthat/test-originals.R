# Each test runs the same scripts on an original package and on this one.
skip_if_not_installed("callr")

test_that("results have the structure and the scores of rjags's", {
  runs <- run_on_both("rjags")
  actual <- runs$actual$results$means
  expected <- runs$expected$results$means
  tolerances <- c(deviance = 0.01, WAIC = 0.06, pD = 0.06, popt = 0.25)
  for (name in names(tolerances)) {
    expect_equal(as.vector(actual[[name]]), as.vector(expected[[name]]), tolerance = tolerances[[name]], info = name)
  }
})

test_that("results have the structure of R2jags's", {
  outputs <- lapply(run_on_both("R2jags"), function(run) unlist(run$fit$BUGSoutput[c("DIC", "DIC2")]))
  expect_equal(outputs$actual, outputs$expected, tolerance = 0.04)
})

test_that("results have the structure of jagsUI's", {
  runs <- run_on_both("jagsUI")
  expect_equal(runs$actual$fit$DIC, runs$expected$fit$DIC, tolerance = 0.04)
})

test_that("the real rjags and this package each keep their own models, in either order of loading", {
  skip_unless_installed("rjags")
  update_both <- function(packages, text, data) {
    lapply(packages, loadNamespace)
    count_iterations <- function(package) {
      model <- asNamespace(package)$jags.model(textConnection(text), data, n.adapt = 0, quiet = TRUE)
      update(model, 7)
      model$iter()
    }
    vapply(packages, count_iterations, 0, USE.NAMES = FALSE)
  }
  for (packages in list(c("rjags", "essaim"), c("essaim", "rjags"))) {
    expect_equal(callr::r(update_both, list(packages, binomial_model, binomial_data)), c(7, 7))
  }
})

test_that("the jags program writes the same files, names and iteration numbers as JAGS's", {
  programs <- list(actual = c(Sys.getenv("ESSAIM_PROGRAM"), "jags"), expected = Sys.which("jags"))
  skip_if_not(all(nzchar(unlist(programs))), "ESSAIM_PROGRAM is not set, or JAGS is not installed")
  sources <- normalizePath(test_path("scripts", c("structure-model.R", "program.cmd")))
  read_outputs <- function(program) {
    withr::local_dir(withr::local_tempdir())
    sys.source(sources[1], environment())
    writeLines(sprintf("%s <- c(%s)", names(data), vapply(data, toString, "")), "data.R")
    expect_equal(system2(program[1], shQuote(c(program[-1], sources[2])), stdout = FALSE, stderr = FALSE), 0)
    read_keys <- function(file) if (grepl("index", file)) readLines(file) else utils::read.table(file)[[1]]
    sapply(dir(pattern = "[.]txt$"), read_keys, simplify = FALSE)
  }
  files <- lapply(programs, read_outputs)
  expect_length(files$expected, 11)
  expect_equal(files$actual, files$expected)
})
