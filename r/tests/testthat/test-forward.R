skip_if_not_installed("callr")
skip_if_not_installed("coda")

test_that("a package that imports rjags runs on the forwarding package, also in a worker, until that is removed", {
  library <- file.path(withr::local_tempdir(), "a library")
  results <- callr::r(args = list(library, binomial_model, binomial_data), function(library, text, data) {
    original_paths <- .libPaths()
    essaim::essaim_forward(library, c("jagsUI", "R2jags"))
    draw_samples <- function(text, data) rjags::coda.samples(rjags::jags.model(textConnection(text), data), "p", 4000)
    results <- list(
      mean = mean(unlist(callr::r(draw_samples, list(text, data)))),
      engine = environmentName(environment(rjags::jags.model)),
      classes = c(class(jagsUI::jags(data, NULL, "p", text)), class(R2jags::jags(data, NULL, "p", text))),
      removed = essaim::essaim_unforward(library)
    )
    c(results, is_restored = identical(.libPaths(), original_paths) && length(dir(library)) == 0)
  })
  expect_equal(results$mean, 40 / 102, tolerance = 0.01)
  expect_equal(results[-1], list(
    engine = "essaim", classes = c("jagsUI", "rjags"), removed = c("rjags", "jagsUI", "R2jags"), is_restored = TRUE
  ))
})

test_that("a real package is neither replaced nor removed", {
  library <- withr::local_tempdir()
  description <- file.path(library, "rjags", "DESCRIPTION")
  dir.create(dirname(description))
  writeLines("Package: rjags", description)
  expect_error(essaim_forward(library), "holds the real rjags")
  expect_length(essaim_unforward(library), 0)
  expect_equal(readLines(description), "Package: rjags")
  expect_error(essaim_forward(library, "runjags"), "packages must be among")
})

test_that("the real R2jags runs on the forwarding rjags", {
  skip_unless_installed("R2jags")
  # R warns when it attaches an R2jags that a later R built.
  forward <- sprintf("essaim::essaim_forward(%s)", deparse(withr::local_tempdir()))
  setup <- c(forward, "suppressWarnings(library(R2jags))")
  run <- run_script(c("structure-model.R", "structure-r2jags.R"), "R2jags", setup)
  expect_true(is_own_model(run$fit$model))
  expect_equal(run$values$fit$n.keep, 1000)
})

test_that("the forwarding rjags has every export of the real one", {
  skip_unless_installed("rjags")
  expect_setequal(forwarded_packages$rjags$exports, callr::r(function() getNamespaceExports("rjags")))
})
