# Reusing a fit by reweighting its draws.

essaim_update <- function(fit, data, ..., ess = NULL, seed = NULL, threads = NULL, out = NULL, progress = TRUE) {
  reject_unknown_arguments(list(...), character(), "essaim_update()")
  options <- as_engine_options(list(ess = ess, seed = seed %||% draw_reweighting_seed(), threads = threads, out = out))
  updated <- sample_with_engine(
    "update",
    fit = stored(fit), data = as_engine_data(data, "data"), options = options, progress = progress
  )
  signal_diagnostics(updated)
}

essaim_sensitivity <- function(fit, progress = TRUE) {
  as_result(call_engine_with_progress("sensitivity", fit = stored(fit), progress = progress, returns_fit = FALSE))
}

essaim_cross_validate <- function(fit, folds = NULL, by = NULL, seed = NULL, threads = NULL, progress = TRUE) {
  seed <- seed %||% draw_reweighting_seed()
  options <- as_engine_options(list(folds = folds, by = by, seed = seed, threads = threads))
  as_result(call_engine_with_progress(
    "cross_validate",
    fit = stored(fit), options = options, progress = progress, returns_fit = FALSE
  ))
}

draw_reweighting_seed <- function() sample.int(.Machine$integer.max, 1)
