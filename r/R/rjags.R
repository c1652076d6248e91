# The calls of rjags on a model.

jags.model <- function(file, data = NULL, inits = NULL, n.chains = 1, n.adapt = 1000, quiet = FALSE) {
  options <- list(chains = as_count(n.chains, "n.chains", 1), skip_unknown_monitors = TRUE, dialect = "jags")
  n.adapt <- as_count(n.adapt, "n.adapt")
  inputs <- build_engine_inputs(file, resolve_data_names(data, parent.frame()), inits, options)
  response <- do.call(call_engine_with_progress, c("compile_live", inputs, progress = !quiet, returns_fit = FALSE))
  fit <- new_fit(response$live)
  signal_diagnostics(fit[c("notes", "warnings")])
  model <- new_live_model(fit, 0, n.adapt)
  model$recompile()
  model
}

update_model <- function(object, n.iter = 1, by = NULL, progress.bar = NULL, ...) {
  defer_iterations(get_model_environment(object), as_count(n.iter, "n.iter"))
}

# The engine tunes itself before the first draws.
adapt <- function(object, n.iter, end.adaptation = FALSE, ...) {
  live <- get_model_environment(object)
  if (is_model_adapting(live)) {
    live$iteration <- live$iteration + as_count(n.iter, "n.iter")
    live$is_adapting <- !end.adaptation
  }
  TRUE
}

draw_samples <- function(model, monitors, n.iter, thin, progress.bar = NULL, ..., node_terms = NULL) {
  thin <- as_count(thin, "thin", 1)
  draw_count <- count_retained_draws(as_count(n.iter, "n.iter", 1), thin)
  request <- list(monitor = monitors, draws = draw_count, thin = thin, node_terms = node_terms)
  signal_sample_diagnostics(sample_live_model(model, request, is_verbose(list(progress.bar = progress.bar))))
}

sort_bytewise <- function(names) sort(names, method = "radix")

coda.samples <- function(model, variable.names = NULL, n.iter, thin = 1, na.rm = TRUE, ...) {
  monitors <- as_monitors(variable.names, "variable.names")
  new_sorted_mcmc_list(draw_samples(model, monitors, n.iter, thin, ...), na.rm)
}

# The columns follow the sorted monitors, with a copy for each monitor that covers an element.
new_sorted_mcmc_list <- function(samples, na.rm = TRUE) {
  layouts <- samples$layouts[sort_bytewise(names(samples$layouts))]
  collect_field <- function(field) unlist(lapply(layouts, `[[`, field), use.names = FALSE)
  columns <- collect_field("columns") + 1
  is_retained <- !na.rm | !is.na(columns)
  names <- collect_field("element_names")[is_retained]
  new_mcmc_list(samples$draws, columns[is_retained], samples$start, samples$thin, samples$chain_rows, names)
}

# The monitors of the dic module that pool the chains, with the terms that each needs.
pooled_monitors <- c(
  "mean deviance" = "deviance", "mean WAIC" = "deviance",
  "mean pD" = "penalty", "mean popt" = "penalty", "trace pD" = "penalty"
)

jags.samples <- function(model, variable.names, n.iter, thin = 1, type = "trace", force.list = FALSE, ...) {
  monitors <- pair_monitor_types(variable.names, type)
  monitors$terms <- pooled_monitors[paste(monitors$type, monitors$name)]
  monitors$terms[monitors$name %in% list_variable_names(model)] <- NA
  is_pooled <- !is.na(monitors$terms)
  if (any(is_pooled & monitors$name == "popt") && model$nchain() < 2) {
    signal_error("popt needs at least 2 chains")
  }
  node_terms <- if (any(is_pooled)) max(monitors$terms[is_pooled])
  variables <- if (!all(is_pooled)) unique(monitors$name[!is_pooled])
  samples <- draw_samples(model, variables, n.iter, thin, ..., node_terms = node_terms)
  build_arrays <- function(type) {
    selected <- monitors[monitors$type == type, ]
    arrays <- Map(new_mcarray, selected$name, type, !is.na(selected$terms), MoreArgs = list(samples = samples))
    Filter(Negate(is.null), arrays[sort_bytewise(selected$name)])
  }
  arrays <- sapply(unique(monitors$type), build_arrays, simplify = FALSE)
  if (force.list || length(arrays) > 1) arrays else arrays[[1]]
}

# One name takes each type, one type applies to each name, and otherwise they are paired in order.
pair_monitor_types <- function(names, types) {
  as_monitors(names, "variable.names")
  if (length(types) == 0 || !all(types %in% c("trace", "mean", "variance"))) {
    signal_error('type must be "trace", "mean" or "variance"')
  }
  if (length(names) > 1 && !length(types) %in% c(1, length(names))) {
    signal_error("type must have length 1 or the length of variable.names (", length(names), ")")
  }
  unique(data.frame(name = as_names(names, "variable.names"), type = types))
}

dic.samples <- function(model, n.iter, thin = 1, type = "pD", ...) {
  if (!identical(type, "pD") && !identical(type, "popt")) {
    signal_error('type must be "pD" or "popt"')
  }
  if (type == "popt" && model$nchain() < 2) {
    signal_error("popt needs at least 2 chains")
  }
  nodes <- draw_samples(model, "deviance", n.iter, thin, ..., node_terms = "penalty")$nodes
  name_scores <- function(scores) structure(scores, names = nodes$names, class = "mcarray")
  scores <- list(deviance = name_scores(nodes$deviance), penalty = name_scores(nodes[[type]]), type = type)
  structure(scores, class = "dic")
}

print_model <- function(x, ...) {
  writeLines(c(sprintf("A live Essaim model at iteration %.0f:", x$iter()), "", x$model()))
  invisible(x)
}

get_model_coefficients <- function(object, chain = 1, ...) {
  if (!isTRUE(chain %in% seq_len(object$nchain()))) {
    signal_error("chain must be from 1 to ", object$nchain())
  }
  object$state()[[chain]]
}

list_variable_names <- function(object, ...) {
  live <- get_model_environment(object)
  union(live$fit$engine$variables$name, names(get_model_data(live)))
}

# All latent variables are listed under one sampler.
list.samplers <- function(object) {
  fit <- get_model_environment(object)$fit
  variables <- fit$engine$variables
  samplers <- list(variables$name[variables$unknown > 0])
  names(samplers) <- call_engine("sampler_name", fit = stored(fit))
  samplers[lengths(samplers) > 0]
}
