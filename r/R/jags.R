# The calls that jagsUI and R2jags share, and the choice between their conventions.

engine_arguments <- c(
  "threads", "ess", "rhat", "log_likelihood", "predictive", "as_written", "kernel", "dialect", "seed", "envir"
)

jags <- function(..., envir = parent.frame()) {
  call <- match_interface(list(jagsUI = jagsUI, R2jags = run_r2jags), ...)
  interface <- call$interface %||% infer_interface(call$arguments)
  arguments <- add_defaults(call$arguments, if (identical(interface, "R2jags")) run_r2jags else jagsUI)
  run_jags(arguments, interface, envir)
}

# Matches the arguments to the signature of each package. The interface is NULL if both read the call in the same way.
match_interface <- function(signatures, ..., preferred = getOption("essaim.interface")) {
  if (!is.null(preferred) && !isTRUE(preferred %in% names(signatures))) {
    signal_error('the option essaim.interface must be "jagsUI" or "R2jags"')
  }
  expressions <- as.list(substitute(list(...)))[-1]
  call <- as.call(c(quote(jags), stats::setNames(as.list(seq_along(expressions)), names(expressions))))
  is_given <- nzchar(vapply(expressions, function(code) if (is.name(code)) as.character(code) else "value", ""))
  values <- lapply(seq_along(expressions), function(index) if (is_given[index]) ...elt(index))
  match_signature <- function(signature) {
    indices <- tryCatch(unlist(as.list(match.call(signature, call))[-1]), error = function(error) NULL)
    if (!is.null(indices) || length(values) == 0) stats::setNames(values[indices], names(indices))[is_given[indices]]
  }
  readings <- lapply(signatures, match_signature)
  is_valid <- function(arguments, signature) {
    is_known <- all(names(arguments) %in% c(names(formals(signature)), engine_arguments))
    !is.null(arguments) && is_known && !is.numeric(arguments[["DIC"]]) && !is.numeric(arguments[["parameters.to.save"]])
  }
  interface <- choose_interface(readings, names(which(mapply(is_valid, readings, signatures))), preferred)
  arguments <- readings[[interface %||% "jagsUI"]] %||%
    signal_error("an argument is given twice, or its name is ambiguous")
  list(interface = interface, arguments = arguments)
}

choose_interface <- function(readings, valid_interfaces, preferred) {
  sort_arguments <- function(arguments) arguments[order(as.character(names(arguments)))]
  if (length(valid_interfaces) < 2) {
    c(valid_interfaces, "jagsUI")[1]
  } else if (!is.null(preferred)) {
    preferred
  } else if (!identical(sort_arguments(readings$jagsUI), sort_arguments(readings$R2jags))) {
    "R2jags"
  }
}

# Only jagsUI has `seed`. It has no default counts, and takes no function as a model.
infer_interface <- function(arguments) {
  if ("seed" %in% names(arguments)) {
    "jagsUI"
  } else if (!all(c("n.chains", "n.iter") %in% names(arguments)) || is.function(arguments[["model.file"]])) {
    "R2jags"
  }
}

add_defaults <- function(arguments, signature) {
  defaults <- formals(signature)
  c(arguments, lapply(defaults[setdiff(names(defaults), c(names(arguments), "...", "envir"))], eval))
}

# The arguments of the calling function, with their defaults.
collect_arguments <- function(..., frame = parent.frame()) {
  c(mget(setdiff(names(formals(sys.function(sys.parent()))), "..."), frame), list(...))
}

# `interface` is "jagsUI", "R2jags", or NULL for a call that could be either's.
run_jags <- function(arguments, interface, caller) {
  counts <- resolve_iteration_counts(arguments, as_r2jags = identical(interface, "R2jags"))
  if (is.null(interface)) {
    report_default_counts(counts, resolve_iteration_counts(arguments, as_r2jags = TRUE))
  }
  run <- start_chains(arguments, counts, interface, caller)
  new_jags(signal_sample_diagnostics(run$samples), counts, run$setup)
}

# R2jags discards half as burn-in, and thins to about 1,000 draws. jagsUI does neither.
resolve_iteration_counts <- function(arguments, as_r2jags = FALSE) {
  total <- as_count(arguments[["n.iter"]], "n.iter", 1)
  burnin <- as_count(arguments[["n.burnin"]] %||% if (as_r2jags) total %/% 2 else 0, "n.burnin")
  if (burnin >= total) {
    signal_error("n.iter (", total, ") includes the burn-in, and so must exceed n.burnin (", burnin, ")")
  }
  thin <- as_count(arguments[["n.thin"]] %||% if (as_r2jags) max(1, (total - burnin) %/% 1000) else 1, "n.thin", 1)
  adapt <- as_count(arguments[["n.adapt"]] %||% 100, "n.adapt")
  list(total = total, burnin = burnin, thin = thin, adapt = adapt, draws = count_retained_draws(total - burnin, thin))
}

report_default_counts <- function(counts, r2jags_counts) {
  if (counts$draws != r2jags_counts$draws) {
    message(sprintf(
      "Each chain keeps %.0f draws, as in jagsUI. For the %.0f of R2jags, give n.burnin = %.0f and n.thin = %.0f, %s",
      counts$draws, r2jags_counts$draws, r2jags_counts$burnin, r2jags_counts$thin,
      'or set options(essaim.interface = "R2jags").'
    ))
  }
}

check_argument_names <- function(arguments, ...) {
  signatures <- list(jagsUI, run_r2jags, jags.parallel, ...)
  reject_unknown_arguments(arguments, c(unlist(lapply(lapply(signatures, formals), names)), engine_arguments), "jags()")
}

# What a fit retains of its call for update(). saveRDS writes it, so the field names are part of the stored format.
build_jags_setup <- function(arguments, previous = list()) {
  dic <- arguments[["DIC"]] %||% previous$dic
  if (!isTRUE(dic) && !isFALSE(dic)) {
    signal_error("DIC must be TRUE or FALSE")
  }
  parameters <- arguments[["parameters.to.save"]] %||% setdiff(previous$parameters, if (!dic) "deviance")
  previous$parameters <- union(as_monitors(parameters, "parameters.to.save"), if (dic) "deviance")
  previous$dic <- dic
  previous$coda_only <- if (is.character(arguments[["codaOnly"]])) arguments[["codaOnly"]]
  previous
}

build_sample_request <- function(arguments, counts, setup) {
  request <- list(monitor = setup$parameters, draws = counts$draws, thin = counts$thin, summarize_all = TRUE)
  request$threads <- arguments[["threads"]] %||% arguments[["n.cores"]]
  c(request, arguments[names(arguments) %in% c("ess", "rhat", "log_likelihood", "predictive", "max_thin")])
}

# Returns the first samples, and a setup that holds the live model.
start_chains <- function(arguments, counts, interface, caller, signature = NULL) {
  check_argument_names(arguments, signature %||% jagsUI)
  setup <- build_jags_setup(arguments, list(
    interface = interface, model_file = if (is.character(arguments$model.file)) arguments$model.file,
    is_parallel = isTRUE(arguments[["parallel"]]), bugs_format = isTRUE(arguments[["bugs.format"]])
  ))
  data <- resolve_data_names(arguments$data, arguments[["envir"]] %||% caller)
  if (!is.null(arguments[["working.directory"]])) {
    previous_directory <- setwd(arguments[["working.directory"]])
    on.exit(setwd(previous_directory))
  }
  options <- arguments[names(arguments) %in% c("as_written", "kernel", "dialect", "seed")]
  options$dialect <- options$dialect %||% "jags"
  options <- c(options, chains = as_count(arguments$n.chains, "n.chains", 1), skip_unknown_monitors = TRUE)
  inits <- with_seed(options$seed, build_seeded_inits(arguments$inits, options$chains))
  request <- c(build_sample_request(arguments, counts, setup), burnin = counts$burnin, max_thin = counts$max_thin)
  inputs <- build_engine_inputs(arguments$model.file, data, inits, options)
  samples <- sample_with_request(inputs, request, is_verbose(arguments))
  samples$start <- counts$adapt + counts$burnin + counts$thin
  setup$model <- new_live_model(samples$live_fit, samples$start + (counts$draws - 1) * counts$thin)
  setup$stored_inputs <- if (isTRUE(arguments[["store.data"]])) list(inits = inits, data = data)
  if (setup$dic && isTRUE(arguments[["pD"]])) {
    samples$dic <- dic.samples(setup$model, arguments[["n.iter.pd"]] %||% 1000, progress.bar = "none")
  }
  list(samples = samples, setup = setup)
}

# As in both packages, R's generator seeds each chain, so that the stored initial values repeat the run.
build_seeded_inits <- function(inits, chain_count) {
  inits <- build_chain_inits(inits, chain_count, NULL)
  add_seed <- function(values) {
    if (is.null(values) || (is_bare_list(values) && is.null(derive_seed(list(values))))) {
      seed <- as.double(sample.int(.Machine$integer.max, 1))
      values[c(".RNG.name", ".RNG.seed")] <- list("base::Mersenne-Twister", seed)
    }
    values
  }
  lapply(rep_len(if (length(inits) > 0) inits else list(list()), max(chain_count, length(inits))), add_seed)
}

update_jags <- function(object, ...) {
  setup <- get_jags_setup(object)
  signatures <- list(jagsUI = update_jagsui_signature, R2jags = update_r2jags_signature)
  call <- match_interface(signatures, ..., preferred = setup$interface %||% getOption("essaim.interface"))
  arguments <- add_defaults(call$arguments, signatures[[call$interface %||% "jagsUI"]])
  check_argument_names(arguments)
  if (is.null(arguments$n.thin)) {
    arguments$n.thin <- object$mcmc.info$n.thin
    if (is.null(call$interface) && arguments$n.thin > 1) {
      message("update() keeps n.thin = ", arguments$n.thin, ", as in jagsUI. For R2jags's default, give n.thin = 1.")
    }
  }
  continue_jags(object, arguments)
}

get_jags_setup <- function(object) {
  as_native_fit(object)
  setup <- attr(object, "setup")
  setup$model <- setup[["model"]] %||% object$model
  setup
}

continue_jags <- function(object, arguments) {
  setup <- build_jags_setup(arguments, get_jags_setup(object))
  counts <- resolve_iteration_counts(arguments[intersect(c("n.iter", "n.thin", "n.adapt"), names(arguments))])
  samples <- continue_chains(setup, arguments, counts)
  counts$earlier <- object$mcmc.info$n.iter
  counts$update_count <- (object[["update.count"]] %||% 0) + 1
  new_jags(signal_sample_diagnostics(samples), counts, setup)
}

# jagsUI recompiles the model, which restarts the numbering after a new adaptive phase.
continue_chains <- function(setup, arguments, counts) {
  samples <- sample_live_model(setup$model, build_sample_request(arguments, counts, setup), is_verbose(arguments))
  if (!identical(setup$interface, "R2jags")) {
    live <- get_model_environment(setup$model)
    live$iteration <- counts$adapt + counts$burnin + counts$draws * counts$thin
    samples$start <- counts$adapt + counts$burnin + counts$thin
  }
  samples
}

autojags <- function(data = object, ..., object = NULL, envir = parent.frame()) {
  if (inherits(data, c("jagsUI", "rjags"))) {
    run_r2jags_autojags(data, ...)
  } else {
    run_jagsui_autojags(data, ..., envir = envir)
  }
}

# The script's limit on R-hat applies in addition to the engine's, which is usually stricter.
combine_rhat_limits <- function(limit, arguments) max(1.001, min(limit, arguments[["rhat"]] %||% 1.01))

# The fields of the call's package come first, in its order. Those that only the other package has follow.
new_jags <- function(samples, counts, setup) {
  statistics <- build_jags_statistics(samples$fit$engine$summary)
  fields <- lapply(list(build_jagsui_fields, build_r2jags_fields), do.call, list(samples, statistics, counts, setup))
  is_r2jags <- identical(setup$interface, "R2jags")
  fields <- unlist(if (is_r2jags) rev(fields) else fields, recursive = FALSE)
  fields <- fields[!duplicated(names(fields))]
  if (!is_r2jags && !setup$dic) {
    fields$DIC <- NULL
  }
  fields$essaim <- drop_fields(samples$fit, "draws")
  r2jags_class <- c(if (isTRUE(setup$is_parallel)) "rjags.parallel", "rjags")
  structure(fields, setup = setup, class = if (is_r2jags) r2jags_class else setup$interface %||% c("jagsUI", "rjags"))
}
