library(essaim)

monitors <- c("mu", "d", "b", "Z", "q[2]", "one", "v")
fit <- jags(data, NULL, monitors, "model.bug", n.chains = 2, n.iter = 10000, n.adapt = 500, pD = TRUE, quiet = TRUE)
single <- jags(data, NULL, "d", "model.bug", n.chains = 1, n.iter = 5000, DIC = FALSE, quiet = TRUE)
results <- list(fit = fit, single = single, chains = as.mcmc(fit), longer = update(fit, n.iter = 1500))
results$longer$BUGSoutput$time2run <- NULL
# R2jags omits the last variable from last.values, and not the deviance.
for (name in c("fit", "single", "longer")) {
  results[[name]]$BUGSoutput$last.values <- NULL
}
fixed_fields <- c("n.iter", "n.burnin", "n.thin", "n.keep", "long.short", "dimension.short", "indexes.short", "program")
values <- list(
  fit = fit$BUGSoutput[fixed_fields], longer = results$longer$BUGSoutput[fixed_fields], total = results$longer$n.iter,
  constant = fit$BUGSoutput$summary["one", ], monitors = fit$parameters.to.save
)
