library(essaim)

load.module("dic", quiet = TRUE)
inits <- function(chain) list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = chain)
data$cured <- "3"
model <- jags.model("model.bug", data, inits, n.chains = 2, quiet = TRUE)
writeLines("list(M = structure(.Data = c(1, 2, 3, 4, 5, 6), .Dim = c(2, 3)))", "bugs.txt")
dump("data", "jags.txt")
results <- list(
  model = model,
  padded = coda.samples(model, c("mu", "d", "Z", "v", "b[3]", "b[2:3]"), 3000, na.rm = FALSE, progress = "none"),
  traces = jags.samples(model, c("mu", "d", "Z[2,1:2]", "deviance", "pD"), 6000, thin = 2),
  types = jags.samples(model, c("Z", "mu", "d"), 3000, type = c("variance", "mean", "variance")),
  means = jags.samples(model, c("deviance", "WAIC", "pD", "popt"), 20000, type = "mean"),
  dic = dic.samples(model, 3000),
  optimism = dic.samples(model, 3000, type = "popt")
)
results <- c(results, list(
  difference = results$dic - results$dic,
  summaries = lapply(c(results$traces, results$means), summary, mean),
  chains = as.mcmc.list(results$traces$`Z[2,1:2]`)
))
values <- list(
  iteration = model$iter(), data = model$data(), variables = sort(variable.names(model)), modules = list.modules(),
  factories = lapply(c("sampler", "monitor", "rng"), list.factories), version = jags.version()[, 1],
  bugs_data = read.bugsdata("bugs.txt"), jags_data = read.jagsdata("jags.txt"),
  seeds = lapply(parallel.seeds("base::BaseRNG", 2), names), missing = is.na(coef(model)$y)
)
