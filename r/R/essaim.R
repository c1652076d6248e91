# The native calls: the command line's, under the same names.

essaim <- function(model, data = NULL, monitor = NULL, ..., inits = NULL, order = NULL, dialect = NULL,
                   method = NULL, seed = NULL, threads = NULL, max_time = NULL,
                   ess = NULL, rhat = NULL, draws = NULL, chains = NULL, thin = NULL,
                   kernel = NULL, proposal = NULL, warmup = NULL, as_written = FALSE,
                   scheme = NULL, particles = NULL, rounds = NULL, resampling = NULL,
                   log_likelihood = FALSE, dic = FALSE, predictive = FALSE, prior_only = FALSE,
                   out = NULL, coda = FALSE, report_labels = FALSE, progress = TRUE) {
  reject_unknown_arguments(list(...), character(), "essaim()")
  options <- mget(setdiff(names(formals()), c("model", "data", "...", "inits", "order", "progress")))
  signal_diagnostics(run_model(model, data, inits, options, order, progress))
}

run_model <- function(model, data, inits, options, order = NULL, progress = TRUE) {
  do.call(sample_with_engine, c("run", build_engine_inputs(model, data, inits, options, order), progress = progress))
}

reject_unknown_arguments <- function(arguments, known, call) {
  names <- names(arguments) %||% character(length(arguments))
  for (name in setdiff(names, known)) {
    signal_error(call, if (nzchar(name)) paste(" has no argument", name) else " has too many arguments without a name")
  }
}

essaim_check <- function(model, data = NULL, monitor = NULL, ..., inits = NULL, order = NULL) {
  inputs <- build_engine_inputs(model, data, inits, list(monitor = monitor, seed = 0, ...), order)
  as_result(do.call(call_engine_with_progress, c("check", inputs, returns_fit = FALSE)))
}

essaim_simulate <- function(model, data = NULL, observe = NULL, seed = NULL, dialect = NULL) {
  inputs <- build_engine_inputs(model, data, NULL, list(seed = seed, dialect = dialect))
  do.call(call_engine, c("simulate", inputs, list(observe = as.list(as_names(observe %||% character(), "observe")))))
}

essaim_compare <- function(...) {
  fits <- list(...)
  expressions <- as.list(substitute(list(...)))[-1]
  if (length(fits) == 1 && is_bare_list(fits[[1]]) && !is.object(fits[[1]])) {
    fits <- fits[[1]]
    expressions <- fits
  }
  get_default_name <- function(index) {
    if (is.name(expressions[[index]])) as.character(expressions[[index]]) else paste("fit", index)
  }
  names <- names(fits) %||% character(length(fits))
  names[!nzchar(names)] <- vapply(which(!nzchar(names)), get_default_name, "")
  as_result(call_engine("compare", fits = lapply(fits, stored), names = as.list(as_utf8(names))))
}

as_result <- function(response) {
  signal_diagnostics(structure(response$result, text = response$text, class = "essaim_result"))
}

print.essaim_result <- function(x, ...) {
  cat(attr(x, "text"))
  invisible(x)
}

essaim_estimates <- function(fit, probability = 0.95) {
  call_engine("estimates", fit = stored(fit), probability = probability)
}

essaim_report <- function(fit, file = "report.html", labels = FALSE) {
  call_engine("report", fit = stored(fit), path = as_path(file, "file"), labels = labels)
  invisible(file)
}

essaim_save <- function(fit, folder) {
  call_engine("save", fit = stored(fit), path = as_path(folder, "folder"))
  invisible(folder)
}

essaim_read <- function(paths) {
  signal_diagnostics(new_fit(call_engine("read", paths = as.list(as_path(paths, "paths")))))
}

essaim_resume <- function(folder, ..., progress = TRUE) {
  options <- as_engine_options(list(...))
  fit <- sample_with_engine("resume", path = as_path(folder, "folder"), options = options, progress = progress)
  signal_diagnostics(fit)
}

essaim_merge <- function(fits) {
  signal_diagnostics(new_fit(call_engine("merge", fits = lapply(fits, stored))))
}
