# The value that a model sees for an expression of its data.
evaluate_in_model <- function(expression, data) {
  model <- sprintf("model { value <- %s; unknown ~ dnorm(0, 1) }", expression)
  suppressWarnings(essaim(model, data, "value", draws = 1, chains = 1), classes = "essaim_warning")$draws$value
}

test_that("a model may be a file, lines, a connection or a function", {
  draw_from_model <- function(model) essaim(model, binomial_data, seed = 1)$draws
  file <- withr::local_tempfile(lines = binomial_model)
  expected <- draw_from_model(binomial_model)
  expect_identical(draw_from_model(file), expected)
  expect_identical(draw_from_model(file(file)), expected)
  expect_identical(draw_from_model(c("model {", "cured ~ dbin(p, n) # a comment", "p ~ dbeta(1, 1) }")), expected)
  expect_identical(draw_from_model(textConnection(binomial_model)), expected)
  expect_identical(draw_from_model(function() {
    cured ~ dbin(p, n)
    p ~ dbeta(1L, 1e0)
  }), expected)
})

test_that("a function keeps its bounds and every digit", {
  model <- eval(str2lang("function() { x ~ dnorm(0, 1); T(2, ); third <- 0.33333333333333331 }"))
  fit <- essaim(model, monitor = c("x", "third"), seed = 1)
  expect_within_error(fit, "x", dnorm(2) / pnorm(-2))
  expect_identical(fit$draws$third[1], 1 / 3)
})

test_that("text in another encoding is not lost", {
  model <- paste0("# pr\xe9cision\n", binomial_model)
  expect_true(essaim(model, binomial_data, seed = 1)$reliable)
})

test_that("R's types convert to numbers in column-major order", {
  expect_equal(evaluate_in_model("x[1] + 10 * x[2]", list(x = factor(c("10", "2"), c("2", "5", "10")))), 13)
  expect_equal(evaluate_in_model("x[1] + 10 * x[2]", list(x = c("oak", "ash", NA))), 12)
  expect_equal(evaluate_in_model("sum(x)", list(x = c(TRUE, FALSE, TRUE))), 2)
  expect_equal(evaluate_in_model("x[2, 1, 3]", list(x = array(1:24, 2:4))), 14)
  expect_equal(evaluate_in_model("x[2, 1]", list(x = table(c(1, 2, 2), c(1, 1, 1)))), 2)
  expect_equal(evaluate_in_model("x[1, 2]", list(x = data.frame(a = 1:2, b = factor(c("y", "x"))))), 2)
  expect_equal(evaluate_in_model("b[2] * k", list(data.frame(b = 3:4), k = 2)), 8)
  expect_equal(evaluate_in_model("b[2]", data.frame(b = 3:4, label = c("x", "y"))), 4)
  expect_equal(evaluate_in_model("a", list2env(list(a = 5, spare = mean))), 5)
  file <- withr::local_tempfile(lines = c("b", 1, 2), fileext = ".csv")
  expect_equal(evaluate_in_model("sum(b) * k", list(file, k = 2)), 6)
})

test_that("NA of any type is imputed", {
  for (y in list(c(TRUE, NA), c(1L, NA), c(1, NA))) {
    fit <- essaim("model { for (i in 1:2) { y[i] ~ dbern(p) }; p ~ dbeta(1, 1) }", list(y = y), "y", seed = 1)
    expect_within_error(fit, "y[2]", 2 / 3)
  }
})

test_that("a non-numeric variable is rejected only if the model reads it", {
  expect_equal(evaluate_in_model("a", list(a = 1, text = "x", nested = list(1), nothing = NULL, empty = double())), 1)
  expect_error(
    evaluate_in_model("a[1]", list(a = c("1.5", "n/a"))),
    "among numbers", class = "essaim_error"
  )
  expect_error(evaluate_in_model("a[1, 1]", list(a = data.frame(b = 1, c = "x"))), "a\\$c is text")
  expect_error(evaluate_in_model("a", list(a = list(1))), "a is of class list")
  expect_error(evaluate_in_model("a", list(a = 1, a = 2)), "a is given twice", class = "essaim_data_error")
  expect_error(evaluate_in_model("a", list(a = 1, 2)), "element 2 of data has no name")
})

test_that("errors are conditions with the command line's message", {
  error <- expect_error(essaim(binomial_model, list(cured = 27, n = 21)), class = "essaim_model_error")
  expect_match(conditionMessage(error), "cured is 27.*model:1:")
  expect_error(essaim("absent.bug"), "absent.bug", class = "essaim_error")
  expect_error(essaim(42), "the model must be", class = "essaim_usage_error")
  expect_error(essaim_report(list()), "needs a fit")
  invalid_arguments <- list(
    ess = -1, ess = NA, ess = Inf, chains = 2.5, chains = 1:2, draws = "many", method = "magic", seed = -1,
    kernel = 1, dic = NA, out = 1, threads = mean, order = "any", iterations = 10
  )
  for (index in seq_along(invalid_arguments)) {
    arguments <- c(list(binomial_model, binomial_data), invalid_arguments[index])
    expect_error(do.call(essaim, arguments), names(invalid_arguments)[index], class = "essaim_usage_error")
  }
})

test_that("a corrupt fit is rejected", {
  fit <- essaim(binomial_model, binomial_data, seed = 1)
  fit$engine$store$values <- 1
  expect_error(update(fit), "do not belong", class = "essaim_results_error")
  fit$engine$state <- rev(fit$engine$state)
  expect_error(update(fit), "damaged", class = "essaim_results_error")
})

test_that("starting values reach their chains", {
  model <- "model { x ~ dnorm(0, 1); y ~ dnorm(abs(x), 400) }"
  get_draw_signs <- function(inits) {
    fit <- suppress_unreliable(essaim(model, list(y = 3),
      inits = inits, chains = 2, draws = 1, kernel = "random-walk", warmup = 0, seed = 1
    ))
    sign(fit$draws$x)
  }
  expect_equal(get_draw_signs(list(list(x = 3), list(x = -3))), c(1, -1))
  expect_equal(get_draw_signs(function(chain) list(x = c(-3, 3)[chain])), c(-1, 1))
  expect_equal(get_draw_signs(list(x = -3)), c(-1, -1))
})
