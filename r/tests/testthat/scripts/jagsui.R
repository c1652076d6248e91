# An occupancy model, as an ecologist writes it for jagsUI.
library(essaim)

set.seed(1)
sites <- 120
forest <- runif(sites, -1, 1)
present <- rbinom(sites, 1, plogis(0.5 + 2 * forest))
y <- matrix(rbinom(3 * sites, 1, 0.5 * present), sites)
y[1:10, 3] <- NA
bugs_data <- list(y = y, M = nrow(y), J = ncol(y), forest = forest)

cat(file = "model.txt", "
model {
  for (k in 1:2) { beta[k] ~ dnorm(0, 0.1) }
  p ~ dunif(0, 1)
  for (i in 1:M) {
    logit(psi[i]) <- beta[1] + beta[2] * forest[i]
    z[i] ~ dbern(psi[i])
    for (j in 1:J) { y[i, j] ~ dbern(z[i] * p) }
    seen[i] <- sum(y[i, 1:2])
    seen.new[i] ~ dbin(z[i] * p, 2)
    error[i] <- pow(seen[i] - 2 * z[i] * p, 2)
    error.new[i] <- pow(seen.new[i] - 2 * z[i] * p, 2)
  }
  fit <- sum(error[])
  fit.new <- sum(error.new[])
  occupied <- sum(z[])
}")

z_start <- apply(y, 1, max, na.rm = TRUE)
inits <- function() list(z = z_start, p = runif(1), beta = rnorm(2))
params <- c("beta", "p", "occupied", "fit", "fit.new", "z")
out <- jags(bugs_data, inits, params, "model.txt",
  n.adapt = 1000, n.chains = 3, n.thin = 2, n.iter = 3000, n.burnin = 1000, parallel = TRUE, codaOnly = "z"
)

traceplot(out, c("beta", "p"))
whiskerplot(out, "beta")
print(out, digits = 2)
p_value <- pp.check(out, "fit", "fit.new")
unconverged <- which(out$summary[, 8] > 1.1)

grid <- seq(-1, 1, 0.1)
curves <- sapply(grid, function(x) plogis(out$sims.list$beta[, 1] + out$sims.list$beta[, 2] * x))
plot(grid, plogis(out$mean$beta[1] + out$mean$beta[2] * grid), type = "l")
matlines(grid, t(apply(curves, 2, quantile, c(0.025, 0.975))))
longer <- update(out, n.iter = 2400)
