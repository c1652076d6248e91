# Runs random models on JAGS and on Essaim, and compares their posteriors.
#
# Usage: Rscript tests/jags.R ESSAIM DIRECTORY [COUNT]
# DIRECTORY holds the output of the test write_models_for_jags. Models run in seed order until COUNT are compared.

suppressPackageStartupMessages(library(rjags))
for (module in c("glm", "mix")) load.module(module, quiet = TRUE)

max_z_score <- 5
min_ess <- 100

read_json <- function(directory, file) {
  lapply(jsonlite::read_json(file.path(directory, file), simplifyVector = TRUE), function(value) value + 0)
}

# run_jags and run_essaim return a list of chains, or a string that describes the failure.
run_jags <- function(directory, iterations) {
  data <- read_json(directory, "data.json")
  true_values <- read_json(directory, "truth.json")
  inits <- true_values
  for (name in intersect(names(true_values), names(data))) inits[[name]][!is.na(data[[name]])] <- NA
  inits <- Filter(function(value) !all(is.na(value)), inits)
  seeded_inits <- lapply(1:2, function(seed) c(inits, .RNG.name = "base::Mersenne-Twister", .RNG.seed = seed))
  model_path <- file.path(directory, "model.bug")
  tryCatch(
    suppressWarnings({
      model <- jags.model(model_path, data, seeded_inits, 2, n.adapt = iterations / 4, quiet = TRUE)
      coda.samples(model, names(true_values), iterations, thin = iterations / 1000, progress.bar = "none")
    }),
    error = function(error) "JAGS failed"
  )
}

run_essaim <- function(essaim, directory, ess) {
  output_directory <- tempfile()
  on.exit(unlink(output_directory, recursive = TRUE))
  arguments <- c(
    "run", file.path(directory, "model.bug"), "--data", file.path(directory, "data.json"), "--seed", 1,
    "--out", output_directory, "--ess", ess, "--threads", 1, "--dialect", "jags",
    rbind("--monitor", names(read_json(directory, "truth.json")))
  )
  status <- suppressWarnings(system2(essaim, shQuote(arguments), stdout = FALSE, stderr = FALSE, timeout = 300))
  if (status != 0) {
    return(if (status == 3) "Essaim reported an unreliable fit" else "FAIL: Essaim failed")
  }
  draws <- read.csv(file.path(output_directory, "draws.csv"), check.names = FALSE)
  lapply(split(draws, draws$.chain), as.matrix)
}

# The mean of a function of one scalar, and its squared standard error.
estimate_mean <- function(chains, name, statistic) {
  values <- sapply(chains, function(chain) statistic(chain[, name]))
  ess <- if (sd(values) > 0) posterior::ess_basic(values) else length(values)
  c(mean = mean(values), variance = var(c(values)) / ess + 1e-5, ess = ess)
}

# The largest z-score between the engines, over bounded statistics of location and scale.
compare_posteriors <- function(essaim_chains, jags_chains) {
  worst <- list(z_score = 0, ess = Inf)
  for (name in intersect(colnames(essaim_chains[[1]]), colnames(jags_chains[[1]]))) {
    pooled <- unlist(lapply(essaim_chains, function(chain) chain[, name]))
    if (diff(range(pooled, unlist(jags_chains[, name]))) < 1e-9) next
    center <- median(pooled)
    scale <- if (IQR(pooled) > 0) IQR(pooled) else 1
    for (power in 1:2) {
      statistic <- function(x) tanh((x - center) / scale)^power
      estimates <- sapply(list(essaim_chains, jags_chains), estimate_mean, name, statistic)
      z_score <- abs(diff(estimates["mean", ])) / sqrt(sum(estimates["variance", ]))
      if (isTRUE(z_score > worst$z_score)) worst[c("z_score", "name")] <- list(z_score, name)
      worst$ess <- min(worst$ess, estimates["ess", 2], na.rm = TRUE)
    }
  }
  worst
}

# A short run decides most models. The others are rerun with twenty times as many iterations.
check_model <- function(essaim, directory) {
  for (run_length in list(c(iterations = 2000, ess = 1000), c(iterations = 40000, ess = 4000))) {
    jags_chains <- run_jags(directory, run_length[["iterations"]])
    if (is.character(jags_chains)) return(jags_chains)
    essaim_chains <- run_essaim(essaim, directory, run_length[["ess"]])
    if (is.character(essaim_chains)) return(essaim_chains)
    worst <- compare_posteriors(essaim_chains, jags_chains)
    if (worst$z_score < max_z_score && worst$ess >= min_ess) return("agree")
  }
  if (worst$ess < min_ess) return("JAGS mixed too slowly")
  sprintf("FAIL: %s differs by %.1f", worst$name, worst$z_score)
}

arguments <- commandArgs(trailingOnly = TRUE)
model_count <- if (length(arguments) > 2) as.integer(arguments[3]) else 300
outcomes <- character()
for (seed in sort(as.integer(list.files(arguments[2])))) {
  if (sum(grepl("^(agree|FAIL)", outcomes)) >= model_count) break
  outcome <- check_model(arguments[1], file.path(arguments[2], seed))
  cat(sprintf("%d: %s\n", seed, outcome))
  outcomes <- c(outcomes, outcome)
}
print(as.matrix(table(outcomes)))
quit(status = as.integer(any(startsWith(outcomes, "FAIL"))))
