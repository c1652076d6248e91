# A model with each awkward shape: undefined elements, a constant, a vector of length 1 and a multivariate node.
cat(file = "model.bug", "model {
  for (i in 1:12) { y[i] ~ dnorm(mu + d[group[i]], tau) }
  cured ~ dbin(p, 10)
  w[1:2] ~ dmulti(q[], 5)
  q[1] <- p
  q[2] <- 1 - p
  p ~ dunif(0, 1)
  for (k in 2:4) { d[k] ~ dnorm(0, 1) }
  mu ~ dnorm(0, 0.1)
  tau ~ dunif(0.5, 4)
  for (k in 1:11) { b[k] <- k * mu }
  for (k in 1:2) { Z[k, 1] <- k * tau }
  for (k in 1:2) { Z[k, 2] <- k * p }
  one <- 1
  v[1] <- mu + 1
}")
data <- list(y = c(1, 2, NA, 0.5, 1.4, 2.2, 0.1, 1.1, 0.7, 1.9, 0.3, 1.6), group = rep(2:4, 4), cured = 3, w = c(2, 3))
set.seed(1)
