draw_coefficients <- function(model, count) suppress_unreliable(coda.samples(model, "b", count))[[2]][, ]

test_that("a live model continues from its last iteration", {
  full <- draw_coefficients(new_model(), 60)
  model <- new_model()
  expect_equal(draw_coefficients(model, 20)[, "b[1]"], full[1:20, "b[1]"], ignore_attr = TRUE)
  update(model, 15)
  expect_equal(draw_coefficients(model, 25)[, "b[1]"], full[36:60, "b[1]"], ignore_attr = TRUE)
  expect_equal(model$iter(), 1060)
})

test_that("a model returns its text, data and state", {
  model <- new_model()
  expect_equal(paste(model$model(), collapse = "\n"), regression_model)
  expect_equal(model$data(), regression_data)
  expect_setequal(variable.names(model), c("x", "y", "b", "sigma", "M"))
  draw_coefficients(model, 2)
  expect_equal(as.vector(coef(model, 2)$b), unname(draw_coefficients(model, 2)[1, ]))
  expect_equal(jags.model(regression_model, regression_data, model$state(), 2)$nchain(), 2)
})

test_that("a failed call leaves the model as it was", {
  model <- new_model()
  expect_error(coda.samples(model, "absent", 10), "cannot monitor absent")
  expect_error(jags.samples(model, "b", 10, type = "median"), "type must be")
  expect_equal(draw_coefficients(model, 5), draw_coefficients(new_model(), 5))
})

test_that("jags.samples averages each chain when asked", {
  trace <- jags.samples(new_model(), "M", 1000)$M
  expect_equal(dim(trace), c(2, 2, iteration = 1000, chain = 2))
  means <- jags.samples(new_model(), "M", 1000, type = "mean")$M
  expect_equal(as.vector(means), as.vector(apply(trace, c(1, 2, 4), mean)))
  both <- jags.samples(new_model(), "M", 1000, type = c("trace", "variance"))
  expect_equal(as.vector(both$variance$M), as.vector(apply(both$trace$M, c(1, 2, 4), var)))
})

test_that("the penalty of a normal mean is one parameter", {
  model <- jags.model("model { for (i in 1:3) { y[i] ~ dnorm(m, 1) }; m ~ dnorm(0, 1e-6) }",
    list(y = 1:3), list(.RNG.seed = 1),
    n.chains = 2
  )
  dic <- dic.samples(model, 20000)
  expect_equal(sum(dic$penalty), 1, tolerance = 0.06)
  expect_equal(sum(dic$deviance), 3 * log(2 * pi) + 3, tolerance = 0.01)
  expect_equal(unclass(dic - dic), c(`y[1]` = 0, `y[2]` = 0, `y[3]` = 0))
})

test_that("JAGS's own modules are accepted", {
  expect_silent(load.module("glm"))
  expect_warning(load.module("wiener"), "no module wiener")
  set.factory("glm::Generic", "sampler", FALSE)
  expect_equal(with(list.factories("sampler"), factory[!status]), "glm::Generic")
  lapply(c("glm", "wiener"), unload.module)
  expect_equal(list.modules(), c("basemod", "bugs"))
})

test_that("a long run returns every draw, though a subset is checked", {
  samples <- coda.samples(jags.model(binomial_model, binomial_data, list(.RNG.seed = 1), 2), "p", 20000)
  expect_equal(length(unique(unlist(samples))), 40000)
  expect_equal(mean(unlist(samples)), 40 / 102, tolerance = 0.003)
})

test_that("a state restarts a model with new random numbers", {
  model <- new_model()
  draw_from_state <- function() {
    draw_coefficients(jags.model(regression_model, regression_data, model$state(TRUE), 2), 5)
  }
  first <- draw_from_state()
  expect_identical(draw_from_state(), first)
  update(model, 1)
  expect_false(identical(draw_from_state(), first))
})
