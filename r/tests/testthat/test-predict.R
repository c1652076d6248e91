group_model <- "model {
  for (i in 1:length(y)) { y[i] ~ dnorm(u[site[i]] + b * x[i], 4) }
  for (j in 1:max(site)) { u[j] ~ dnorm(mu, 1) }
  mu ~ dnorm(0, 0.1)
  b ~ dnorm(0, 0.1)
}"
old_rows <- data.frame(site = rep(c("a", "b", "c"), 2), x = c(0, 1, 2, 3, 1, 0), y = c(-2, 0.6, 3.1, -0.4, 0.4, 1.8))
new_rows <- data.frame(site = c("c", "new", "b"), x = c(4, 1, -1), y = NA)

test_that("predictions match a refit with missing responses, for text and for factors", {
  refitted <- suppressMessages(essaim(group_model, rbind(old_rows, new_rows), "y[7:9]", ess = 4000, seed = 1))$summary
  for (convert in list(identity, function(site) factor(site, rev(sort(unique(site)))))) {
    fit <- suppressMessages(essaim(group_model, transform(old_rows, site = convert(site)), ess = 4000, seed = 2))
    predicted <- suppressMessages(predict(fit, transform(new_rows, site = convert(site)), seed = 3))$summary
    expect_true(all(abs(predicted$mean - refitted$mean) < 4.5 * sqrt(predicted$mcse^2 + refitted$mcse^2)))
    expect_equal(predicted$sd, refitted$sd, tolerance = 0.07)
  }
})

test_that("the summary shows labels on request", {
  fit <- suppressMessages(essaim(group_model, old_rows, "u", seed = 1))
  expect_equal(rownames(summary(fit, labels = TRUE)), c("u[a]", "u[b]", "u[c]"))
  expect_error(predict(fit, new_rows), "--monitor b", class = "essaim_model_error")
})
