# A two-way layout with a missing value, as a course writes it for rjags.
library(essaim)

load.module("glm")
model_text <- "model {
  for (i in 1:N) { y[i] ~ dnorm(cell[group[i], arm[i]], tau) }
  for (g in 1:3) {
    for (a in 1:2) { cell[g, a] ~ dnorm(mu, 0.5) }
    gain[g] <- cell[g, 2] - cell[g, 1]
  }
  mu ~ dnorm(0, 0.01)
  tau <- 1 / (Sigma * Sigma)
  Sigma ~ dunif(0, 10)
}"
set.seed(3)
study <- expand.grid(group = factor(c("low", "mid", "high")), arm = 1:2, repeat_number = 1:6)
study$y <- rnorm(nrow(study), 2 + study$arm)
study$y[5] <- NA
data <- list(y = study$y, group = study$group, arm = study$arm, N = nrow(study))
inits <- function(chain) list(mu = chain, .RNG.name = "base::Mersenne-Twister", .RNG.seed = chain)

model <- jags.model(textConnection(model_text), data = data, inits = inits, n.chains = 3, n.adapt = 500)
update(model, 1000)
samples <- coda.samples(model, c("mu", "cell", "gain[2:3]", "Sigma", "y[5]"), n.iter = 4001, thin = 2)
statistics <- summary(samples)$statistics
shrinkage <- gelman.diag(samples, multivariate = FALSE)$psrf
late <- window(samples, start = 3502)
intervals <- HPDinterval(samples)
traceplot(samples[, "mu"])
plot(samples[, 1:2])

arrays <- jags.samples(model, c("mu", "cell", "gain[2:3]"), n.iter = 1000)
cell_means <- summary(arrays$cell, mean)$stat
dic <- dic.samples(model, n.iter = 4000)
iterations <- model$iter()
