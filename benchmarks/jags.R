# Samples model.bug in the working directory, as request.json asks. It writes draws.bin (draw fastest, then chain, then
# variable), and response.json with the names and the CPU seconds of each phase.
suppressMessages(library(rjags))
get_cpu_seconds <- function() sum(proc.time()[1:2])

request <- jsonlite::fromJSON("request.json")
if (request$glm) load.module("glm", quiet = TRUE)
data <- jsonlite::fromJSON("data.json")
inits <- lapply(seq_len(request$chains), function(chain) {
  c(jsonlite::fromJSON("inits.json"), list(.RNG.name = "base::Mersenne-Twister", .RNG.seed = 100 + chain))
})

start <- get_cpu_seconds()
model <- jags.model("model.bug", data, inits, n.chains = request$chains, n.adapt = 0, quiet = TRUE)
update(model, request$warmup, progress.bar = "none")
invisible(adapt(model, 0, end.adaptation = TRUE))
warmup_end <- get_cpu_seconds()
draws <- coda.samples(model, request$monitor, request$draws, progress.bar = "none")
sampling_end <- get_cpu_seconds()

draws_array <- array(unlist(draws), c(request$draws, nvar(draws), request$chains))
writeBin(as.double(aperm(draws_array, c(1, 3, 2))), "draws.bin")
response <- list(names = I(varnames(draws)), setup = warmup_end - start, sampling = sampling_end - warmup_end)
jsonlite::write_json(response, "response.json", auto_unbox = TRUE, digits = NA)
