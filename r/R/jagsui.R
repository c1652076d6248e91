# The calls of jagsUI, and its fields.

jagsUI <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug", n.chains = 3,
                   n.adapt = NULL, n.iter = 2000, n.burnin = NULL, n.thin = NULL, modules = "glm", factories = NULL,
                   parallel = FALSE, n.cores = NULL, DIC = TRUE, store.data = FALSE, codaOnly = FALSE, seed = NULL,
                   bugs.format = FALSE, verbose = TRUE, ...) {
  run_jags(collect_arguments(...), "jagsUI", parent.frame())
}

update_jagsui_signature <- function(parameters.to.save = NULL, n.adapt = NULL, n.iter = 1000, n.thin = NULL,
                                    modules = "glm", factories = NULL, DIC = NULL, codaOnly = FALSE, verbose = TRUE,
                                    ...) {
}

jags.basic <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug", n.chains = 3,
                       n.adapt = NULL, n.iter = 2000, n.burnin = 0, n.thin = 1, modules = "glm", factories = NULL,
                       parallel = FALSE, n.cores = NULL, DIC = TRUE, seed = NULL, save.model = FALSE, verbose = TRUE,
                       ...) {
  arguments <- collect_arguments(...)
  run <- start_chains(arguments, resolve_iteration_counts(arguments), "jagsUI", parent.frame(), jags.basic)
  samples <- signal_sample_diagnostics(run$samples)
  if (save.model) new_jagsui_basic(samples, run$setup) else new_sorted_mcmc_list(samples)
}

new_jagsui_basic <- function(samples, setup) {
  fields <- list(samples = new_jagsui_samples(samples), model = get_jagsui_model(setup))
  structure(fields, setup = setup, class = "jagsUIbasic")
}

update_jagsui_basic <- function(object, parameters.to.save = NULL, n.adapt = NULL, n.iter = 1000, n.thin = NULL,
                                modules = "glm", factories = NULL, DIC = NULL, verbose = TRUE, ...) {
  n.thin <- n.thin %||% attr(object$samples[[1]], "mcpar")[3]
  arguments <- collect_arguments(...)[-1]
  check_argument_names(arguments)
  setup <- build_jags_setup(arguments, attr(object, "setup"))
  samples <- continue_chains(setup, arguments, resolve_iteration_counts(arguments))
  new_jagsui_basic(signal_sample_diagnostics(samples), setup)
}

run_jagsui_autojags <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug",
                                n.chains = 3, n.adapt = NULL, iter.increment = 1000, n.burnin = 0, n.thin = 1,
                                save.all.iter = FALSE, modules = "glm", factories = NULL, parallel = FALSE,
                                n.cores = NULL, DIC = TRUE, store.data = FALSE, codaOnly = FALSE, seed = NULL,
                                bugs.format = FALSE, Rhat.limit = 1.1, max.iter = 100000, verbose = TRUE, ...) {
  arguments <- collect_arguments(...)
  arguments$n.iter <- as_count(n.burnin, "n.burnin") + as_count(iter.increment, "iter.increment", 1)
  arguments$rhat <- combine_rhat_limits(Rhat.limit, arguments)
  counts <- resolve_iteration_counts(arguments)
  max_draws <- max(counts$draws, (as_count(max.iter, "max.iter", 1) - counts$burnin) %/% counts$thin)
  counts$max_thin <- if (!save.all.iter) (max_draws * counts$thin) %/% counts$draws
  run <- start_chains(arguments, counts, "jagsUI", parent.frame(), run_jagsui_autojags)
  samples <- run$samples
  while (save.all.iter && counts$draws < max_draws && samples$needs_more_draws) {
    arguments$n.iter <- counts$burnin + min(2 * counts$draws, max_draws) * counts$thin
    counts <- resolve_iteration_counts(arguments)
    samples <- continue_chains(run$setup, arguments, counts)
  }
  samples$reported <- NULL
  new_jags(signal_sample_diagnostics(samples), counts, run$setup)
}

new_jagsui_samples <- function(samples) {
  columns <- get_columns(samples$fit$engine$monitors)
  new_mcmc_list(samples$fit, columns, samples$start, samples$thin, samples$chain_rows)
}

get_jagsui_model <- function(setup) {
  if (!isTRUE(setup$is_parallel)) {
    return(setup$model)
  }
  models <- split_live_model(setup$model)
  stats::setNames(models, paste0("cluster", seq_along(models)))
}

build_jagsui_fields <- function(samples, statistics, counts, setup) {
  fit <- samples$fit
  layouts <- lapply(fit$engine$monitors, collapse_single_element)
  is_summarized <- !names(layouts) %in% setup$coda_only
  reshape_statistic <- function(values) replace(reshape_values(values, layouts), !is_summarized, list(NA))
  summarized_columns <- get_columns(layouts[is_summarized])
  c(
    list(sims.list = reshape_draws(fit, layouts, unlist(samples$chain_rows))),
    list(mean = reshape_values(statistics$mean, layouts)),
    lapply(statistics[-1], reshape_statistic),
    if (setup$dic) stats::setNames(compute_variance_dic(samples), c("pD", "DIC")),
    list(
      summary = build_summary_table(fit, statistics, summarized_columns, c("Rhat", "n.eff", "overlap0", "f")),
      samples = new_jagsui_samples(samples), modfile = setup$model_file
    ),
    setup$stored_inputs,
    list(
      model = get_jagsui_model(setup), parameters = setup$parameters,
      mcmc.info = build_mcmc_info(samples, counts, setup), run.date = Sys.time(),
      parallel = isTRUE(setup$is_parallel), bugs.format = isTRUE(setup$bugs_format), calc.DIC = setup$dic
    ),
    if (!is.null(counts$update_count)) list(update.count = counts$update_count)
  )
}

# For a continuation, all earlier iterations are burn-in.
build_mcmc_info <- function(samples, counts, setup) {
  fit <- samples$fit
  chain_count <- as.double(length(samples$chain_rows))
  run_count <- if (isTRUE(setup$is_parallel)) chain_count else 1
  columns <- get_columns(fit$engine$monitors[sort_bytewise(names(fit$engine$monitors))])
  get_end_values <- function(rows) stats::setNames(get_last_draw(fit, rows)[columns], fit$engine$names[columns])
  earlier <- counts$earlier %||% 0
  c(
    list(
      n.chains = chain_count, n.adapt = rep(counts$adapt, run_count), sufficient.adapt = rep(TRUE, run_count),
      n.iter = earlier + counts$total, n.burnin = earlier + counts$burnin, n.thin = counts$thin,
      n.samples = chain_count * counts$draws, end.values = lapply(samples$chain_rows, get_end_values),
      elapsed.mins = fit$seconds / 60
    ),
    if (isTRUE(setup$is_parallel)) list(n.cores = chain_count)
  )
}

get_jagsui_table <- function(x, digits) {
  printed_columns <- c("mean", "sd", "2.5%", "50%", "97.5%", "overlap0", "f", "Rhat", "n.eff")
  table <- as.data.frame(round(x$summary[, printed_columns, drop = FALSE], digits))
  table$overlap0 <- table$overlap0 == 1
  table
}

print_jagsui <- function(x, digits = 3, ...) {
  digits <- list(...)[["digits.summary"]] %||% digits
  is_bugs_format <- isTRUE(x[["bugs.format"]])
  table <- if (is_bugs_format) round(x$summary[, 1:9, drop = FALSE], digits) else get_jagsui_table(x, digits)
  print_table(table, x$mcmc.info$n.chains, x$mcmc.info$n.samples, c(pD = x$pD, DIC = x$DIC), x[["essaim"]]$reasons)
  invisible(x)
}

summarize_jagsui <- function(object, ...) object$summary

# Without a console there is no viewer, and the table is only returned.
jags.View <- function(x, title = deparse1(substitute(x)), digits = 3) {
  table <- get_jagsui_table(x, digits)
  if (interactive()) {
    # An IDE replaces the function on the search path.
    get("View", globalenv())(table, title)
  }
  invisible(table)
}
