# The fit that essaim() returns.
#
# saveRDS writes its fields, including those of `fit$engine`, so their names are part of the stored format.

new_fit <- function(response) {
  fit <- response$results
  names(fit)[names(fit) == "draws"] <- "length"
  fit[c("format", "parameters")] <- NULL
  # saveRDS writes an environment only once. Views refer to the inner one, since the state holds the user's data.
  engine_fields <- setdiff(names(response), c("results", "weights", "values"))
  fit$engine <- list2env(response[engine_fields], parent = emptyenv())
  fit$engine$store <- list2env(response["values"], parent = emptyenv())
  fit$engine$resampled <- if (!is.null(response$resampled)) as.integer(response$resampled)
  summary_columns <- c("mean", "sd", "q2.5", "q50", "q97.5", "mcse", "ess_bulk", "ess_tail", "rhat")
  if (!all(response$summary$mean_reliable)) {
    summary_columns <- c(summary_columns, "mean_reliable")
  }
  fit$summary <- structure(response$summary[summary_columns], row.names = response$names, class = "data.frame")
  fit$draws <- reshape_draws(fit, response$monitors)
  fit$log_likelihood <- reshape_draws(fit, response$log_likelihood)
  fit$replicates <- reshape_draws(fit, response$replicates)
  if (fit$weighted) {
    fit$particles <- reshape_draws(fit, response$monitors, seq_len(fit$length))
    fit$weights <- response$weights
  }
  structure(fit, class = "essaim_fit")
}

# Whether `fit` came from this package's jags(). The packages that it stands in for use the same classes.
is_own_fit <- function(fit) inherits(fit, c("jagsUI", "rjags")) && inherits(fit[["essaim"]], "essaim_fit")

as_native_fit <- function(fit) {
  if (is_own_fit(fit)) {
    fit <- fit$essaim
  }
  if (!inherits(fit, "essaim_fit")) {
    signal_error("this needs a fit from essaim() or jags(), not an object of class ", class(fit)[1])
  }
  fit
}

# Returns the serialized fit that the engine restores.
# The closures of a saved jags.model() call this function by name, so its name is stored format.
stored <- function(fit) {
  engine <- as_native_fit(fit)$engine
  list(state = engine$state, values = engine$store$values)
}

# A fit nested in another object omits the arrays that would be serialized twice.
drop_fields <- function(fit, fields) {
  fit[fields] <- NULL
  fit
}

extend_fit <- function(fit, ..., progress = TRUE) {
  sample_with_engine("extend", fit = stored(fit), options = as_engine_options(list(...)), progress = progress)
}

update.essaim_fit <- function(object, ..., progress = TRUE) {
  signal_diagnostics(extend_fit(object, ..., progress = progress), reported = c(object$notes, object$warnings))
}

print.essaim_fit <- function(x, plan = FALSE, ...) {
  cat(call_engine("show", fit = stored(x), plan = plan))
  writeLines(strwrap(sprintf("- %s", x$reasons), exdent = 2))
  invisible(x)
}

summary.essaim_fit <- function(object, labels = FALSE, ...) {
  table <- object$summary
  if (labels) {
    rownames(table) <- make.unique(call_engine("labeled_names", fit = stored(object)))
  }
  table
}

predict.essaim_fit <- function(object, newdata = NULL, monitor = NULL, ..., seed = NULL, out = NULL) {
  reject_unknown_arguments(list(...), character(), "predict()")
  options <- as_engine_options(list(monitor = monitor, seed = seed %||% sample.int(.Machine$integer.max, 1), out = out))
  options$threads <- NULL
  response <- call_engine("predict", fit = stored(object), data = as_engine_data(newdata, "newdata"), options = options)
  signal_diagnostics(new_fit(response))
}
