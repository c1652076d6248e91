library(essaim)

monitors <- c("mu", "d", "Z", "b[3]", "one", "v", "tau")
fit <- jags(data, NULL, monitors, "model.bug", 2, 500, 5001, 1000, 2, store.data = TRUE, codaOnly = "tau", verb = FALSE)
basic <- jags.basic(data, NULL, c("mu", "d"), "model.bug", 2, 500, 3000, save.model = TRUE, verbose = FALSE)
longer <- update(fit, n.adapt = 500, n.iter = 4000, verbose = FALSE)
results <- list(
  fit = fit, basic = basic, longer = longer[c("sims.list", "Rhat", "samples", "data", "mcmc.info", "update.count")],
  sorted = jags.basic(data, NULL, monitors, "model.bug", 2, 500, 3000, verbose = FALSE),
  basic_update = update(basic, n.adapt = 500, n.iter = 3000, verbose = FALSE)$samples
)
values <- list(counts = lapply(list(fit, longer), function(fit) fit$mcmc.info[1:7]), constant = fit$summary["one", ])
