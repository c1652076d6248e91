# A live model: the state of the chains, which each call replaces with its continuation.

# saveRDS writes these closures with their environment. So the names in it, and those of the functions that they call,
# are part of the stored format. `chains` selects among the chains of `fit`, which has no draws.
new_live_model <- function(fit, iteration, n.adapt = 0, chains = seq_len(fit$chains)) {
  live <- environment()
  list(fit, iteration, n.adapt, chains) # Forces the promises, which would otherwise save the caller's variables.
  structure(class = "jags", list(
    ptr = function() get_model_pointer(live),
    data = function() get_model_data(live),
    model = function() strsplit(call_engine("inputs", fit = stored(fit))$text, "\r?\n")[[1]],
    state = function(internal = FALSE) get_model_states(live, internal),
    nchain = function() length(chains),
    iter = function() as.integer(iteration),
    sync = function() invisible(),
    recompile = function() reset_iterations(live)
  ))
}

# A model for each chain, as a run on a cluster leaves them. Each advances on its own.
split_live_model <- function(model) {
  live <- get_model_environment(model)
  lapply(seq_len(live$fit$chains), new_live_model, fit = live$fit, iteration = live$iteration, n.adapt = 0)
}

is_own_model <- function(model) {
  is.list(model) && is.function(model$iter) && is.environment(environment(model$iter)$live)
}

get_model_environment <- function(model) {
  if (!is_own_model(model)) {
    signal_error("this needs a model from Essaim's jags.model(), not an object of class ", class(model)[1])
  }
  environment(model$iter)
}

# The model is plain R data. Its pointer serves only the routines in src/forward.c.
get_model_pointer <- function(live) .Call(C_new_model_pointer, live)

is_model_adapting <- function(live) isTRUE(live$is_adapting)

get_model_data <- function(live) {
  inputs <- call_engine("inputs", fit = stored(live$fit))
  inputs$data[!names(inputs$data) %in% inputs$unused]
}

# A saved model needs no recompilation, but rjags's restarts the numbering and the adaptive phase.
reset_iterations <- function(live) {
  live$iteration <- live$n.adapt
  live$is_adapting <- live$n.adapt == 0
  invisible()
}

# The iterations are run when a later call needs them.
defer_iterations <- function(live, count) {
  live$iteration <- live$iteration + count
  live$pending_burnin <- (live$pending_burnin %||% 0) + count
  live$states <- NULL
  invisible()
}

# Each chain's latent variables at its next draw, for use as initial values.
get_model_states <- function(live, internal = FALSE) {
  if (is.null(live$states)) {
    response <- call_engine_with_progress(
      "peek_states",
      fit = stored(live$fit), burnin = live$pending_burnin %||% 0, progress = FALSE, returns_fit = FALSE
    )
    live$fit <- new_fit(response$live)
    live$pending_burnin <- 0
    live$states <- response[c("states", "rng_states")]
  }
  add_generator <- function(state, rng_state) {
    c(list(.RNG.state = rng_state), state, list(.RNG.name = "base::Wichmann-Hill"))
  }
  states <- if (internal) Map(add_generator, live$states$states, live$states$rng_states) else live$states$states
  states[live$chains %||% TRUE]
}

# The closures of a model in storage format 1 call this function by name.
chain_states <- function(fit) get_model_states(list2env(list(fit = fit)))

# Advances the model by `request`, whose fields are those of the engine's SampleRequest.
sample_live_model <- function(model, request, progress) {
  live <- get_model_environment(model)
  request$burnin <- live$pending_burnin %||% 0
  samples <- sample_with_request(list(fit = stored(live$fit)), request, progress)
  samples$chain_rows <- samples$chain_rows[live$chains %||% TRUE]
  samples$start <- live$iteration + request$thin
  samples$reported <- c(live$fit$notes, live$fit$warnings)
  live$fit <- samples$live_fit
  live$iteration <- live$iteration + request$draws * request$thin
  live$pending_burnin <- live$states <- live$is_adapting <- NULL
  samples
}

# `inputs` holds a fit to continue, or a model with its data.
sample_with_request <- function(inputs, request, progress) {
  arguments <- c("sample_live", inputs, list(request = as_engine_options(request), progress = progress))
  response <- do.call(call_engine_with_progress, arguments)
  fit <- new_fit(response$fit)
  # As in JAGS, a name that the model lacks is only a warning, unless no monitor remains.
  if (length(request$monitor) > 0 && nrow(fit$summary) == 0 && is.null(request$node_terms)) {
    signal_error(paste(fit$warnings, collapse = "\n"), kind = "model")
  }
  # The verdict on a long run may come from a subset of its draws.
  draws <- fit
  if (!is.null(response$all_values)) {
    store <- list2env(list(values = response$all_values), parent = emptyenv())
    draws <- list(chains = fit$chains, length = response$segment_length, engine = list(store = store))
  }
  live_fit <- new_fit(response$live)
  list(
    fit = fit, draws = draws, chain_rows = get_chain_rows(draws, live_fit$chains), thin = request$thin,
    layouts = stats::setNames(response$layouts, request$monitor), nodes = response$nodes,
    needs_more_draws = response$needs_more_draws, live_fit = live_fit
  )
}

signal_sample_diagnostics <- function(samples) {
  signal_diagnostics(samples$fit, samples$reported)
  samples
}

count_retained_draws <- function(iterations, thin) {
  if (iterations < thin) {
    signal_error(
      "no draw would be kept: there are ", iterations, " iterations after burn-in, and the thinning is ", thin
    )
  }
  iterations %/% thin
}

as_monitors <- function(names, argument) {
  if (length(names) == 0) {
    signal_error(argument, " must name at least one variable")
  }
  unique(as_names(names, argument))
}

is_verbose <- function(arguments) {
  progress_bar <- arguments[["progress.bar"]] %||% getOption("jags.pb")
  !isFALSE(arguments[["verbose"]]) && !isTRUE(arguments[["quiet"]]) && !identical(progress_bar, "none")
}
