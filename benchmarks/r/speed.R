# Times runs through R against the same runs by the command. Fails if R takes over 1.2 times as long, plus 20 ms.
# Usage: Rscript speed.R COMMAND DIRECTORY..., where each directory holds model.bug, data.json and case.json.
suppressMessages(library(essaim))

command <- commandArgs(TRUE)[1]
directories <- commandArgs(TRUE)[-1]
repeat_count <- 5

# The CPU milliseconds of this process and its children. The two alternate, so that both run under the same load.
measure_min_times <- function(run_in_r, flags) {
  run_command <- function() stopifnot(system2(command, shQuote(flags), stdout = FALSE, stderr = FALSE) %in% c(0, 3))
  measure_milliseconds <- function(run) 1000 * sum(system.time(suppressWarnings(run()))[-3])
  apply(replicate(repeat_count, c(measure_milliseconds(run_command), measure_milliseconds(run_in_r))), 1, min)
}

time_case <- function(directory) {
  model <- file.path(directory, "model.bug")
  data_file <- file.path(directory, "data.json")
  data <- jsonlite::fromJSON(data_file)
  monitor <- jsonlite::fromJSON(file.path(directory, "case.json"))$monitor
  flags <- c("run", model, "--data", data_file, paste0("--monitor=", monitor), "--seed=1", "--threads=1")
  run_native <- function() essaim(model, data, monitor, ess = 4000, seed = 1, threads = 1)
  run_jags <- function() jags(data, NULL, monitor, model, 3, 1000, 0, 1, seed = 1, threads = 1)
  c(measure_min_times(run_native, c(flags, "--ess=4000")), measure_min_times(run_jags, c(flags, jags_flags)))
}

jags_flags <- c("--monitor=deviance", "--chains=3", "--draws=1000")
times <- t(vapply(directories, time_case, double(4)))
writeLines(c(
  "| model | command, to a target | `essaim()` | command, fixed length | `jags()` |",
  "|---|--:|--:|--:|--:|",
  sprintf("| %s | %s |", basename(directories), apply(round(times), 1, paste, collapse = " | "))
))
quit(status = any(times[, c(2, 4)] > 1.2 * times[, c(1, 3)] + 20))
