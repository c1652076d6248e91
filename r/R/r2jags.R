# The calls of R2jags, and its fields.

run_r2jags <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug", n.chains = 3,
                       n.iter = 2000, n.burnin = NULL, n.thin = NULL, DIC = TRUE, pD = FALSE, n.iter.pd = NULL,
                       n.adapt = 100, working.directory = NULL, jags.seed = 123, refresh = NULL, progress.bar = NULL,
                       digits = 5, RNGname = NULL, jags.module = NULL, quiet = FALSE, checkMissing = FALSE, ...) {
  run_jags(collect_arguments(...), "R2jags", parent.frame())
}

update_r2jags_signature <- function(n.iter = 1000, n.thin = 1, refresh = NULL, progress.bar = NULL, ...) {
}

jags.parallel <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug",
                          n.chains = 2, n.iter = 2000, n.burnin = NULL, n.thin = NULL, n.cluster = NULL, DIC = TRUE,
                          working.directory = NULL, jags.seed = 123, digits = 5, RNGname = NULL, jags.module = NULL,
                          export_obj_names = NULL, envir = parent.frame(), ...) {
  arguments <- collect_arguments(...)
  arguments$seed <- arguments[["seed"]] %||% jags.seed
  run_jags(c(arguments, parallel = TRUE), "R2jags", envir)
}

# R2jags runs the jags program for this call, and returns only the draws.
jags2 <- function(data = NULL, inits = NULL, parameters.to.save = NULL, model.file = "model.bug", n.chains = 3,
                  n.iter = 2000, n.burnin = NULL, n.thin = NULL, DIC = TRUE, jags.path = "", working.directory = NULL,
                  clearWD = TRUE, refresh = NULL, ...) {
  arguments <- collect_arguments(...)
  arguments[c("jags.path", "clearWD")] <- NULL
  run_jags(arguments, "R2jags", parent.frame())$BUGSoutput
}

jags2bugs <- function(path = getwd(), parameters.to.save = NULL, n.chains = 3, n.iter = 2000, n.burnin = 1000,
                      n.thin = 2, DIC = TRUE) {
  fit <- essaim_read(file.path(path, c("CODAindex.txt", sprintf("CODAchain%d.txt", seq_len(n.chains)))))
  samples <- list(fit = fit, chain_rows = get_chain_rows(fit))
  counts <- list(total = n.iter, burnin = n.burnin, thin = n.thin)
  setup <- list(dic = DIC && "deviance" %in% fit$engine$names)
  build_bugs_output(samples, build_jags_statistics(fit$engine$summary), counts, setup)
}

run_r2jags_autojags <- function(object, n.iter = 1000, n.thin = 1, Rhat = 1.1, n.update = 2, refresh = NULL,
                                progress.bar = NULL, ...) {
  arguments <- collect_arguments(...)[-1]
  arguments$rhat <- combine_rhat_limits(Rhat, arguments)
  arguments$max_thin <- as_count(n.thin, "n.thin", 1) * as_count(n.update, "n.update", 1)
  continue_jags(object, arguments)
}

# A saved fit continues without this call.
recompile <- function(object, n.iter = 100, refresh = NULL, progress.bar = NULL) {
  model <- get_jags_setup(object)$model
  model$recompile()
  invisible(adapt(model, n.iter, end.adaptation = TRUE))
}

build_r2jags_fields <- function(samples, statistics, counts, setup) {
  list(
    model = if (isTRUE(setup$is_parallel)) split_live_model(setup$model) else setup$model,
    BUGSoutput = build_bugs_output(samples, statistics, counts, setup),
    parameters.to.save = setup$parameters, model.file = setup$model_file,
    n.iter = (counts$earlier %||% 0) + counts$total, DIC = setup$dic
  )
}

# R2jags's arrays have only the indices that were recorded, so `d[2:4]` has three elements.
drop_unrecorded_indices <- function(layout) {
  layout <- collapse_single_element(layout)
  if (length(layout$extents) == 0) {
    return(layout)
  }
  indices <- arrayInd(which(!is.na(layout$columns)), layout$extents)
  ranges <- apply(indices, 2, function(index) sort(unique(index)), simplify = FALSE)
  columns <- do.call(`[`, c(list(array(layout$columns, layout$extents)), ranges))
  list(extents = lengths(ranges), columns = as.vector(columns), indices = unname(split(indices + 0, row(indices))))
}

# The variables are sorted, a scalar has a dimension of its own, and the pooled draws are in a random order.
build_bugs_output <- function(samples, statistics, counts, setup) {
  fit <- samples$fit
  layouts <- lapply(fit$engine$monitors[sort_bytewise(names(fit$engine$monitors))], drop_unrecorded_indices)
  columns <- get_columns(layouts)
  names <- fit$engine$names[columns]
  rows <- unlist(samples$chain_rows)
  shuffled_rows <- with_seed(fit$seed %||% 0, rows[sample.int(length(rows))])
  shape <- c(length(samples$chain_rows[[1]]), length(samples$chain_rows))
  statistics$Rhat[which(statistics$sd == 0)] <- 1
  reshape_as_arrays <- function(values, selected = TRUE) reshape_values(values, layouts[selected], scalar = 1)
  get_last_values <- function(rows) reshape_as_arrays(get_last_draw(fit, rows), names(layouts) != "deviance")
  positions <- match(seq_along(fit$engine$names), columns)
  fields <- list(
    n.chains = shape[2], n.iter = counts$total, n.burnin = counts$burnin, n.thin = counts$thin,
    n.keep = shape[1], n.sims = length(rows),
    sims.array = new_view(fit, columns, rows = rows, redundant = TRUE, list(
      dim = c(shape, length(names)), dimnames = list(NULL, NULL, names)
    )),
    sims.list = reshape_draws(fit, layouts, shuffled_rows, scalar = 1, redundant = TRUE),
    sims.matrix = new_view(fit, columns, rows = shuffled_rows, redundant = TRUE, list(
      dim = c(length(rows), length(names)), dimnames = list(NULL, names)
    )),
    summary = build_summary_table(fit, statistics, columns, if (shape[2] > 1) c("Rhat", "n.eff")),
    mean = reshape_as_arrays(statistics$mean), sd = reshape_as_arrays(statistics$sd),
    median = reshape_as_arrays(statistics$q50), root.short = names(layouts),
    long.short = unname(lapply(layouts, function(layout) positions[get_columns(list(layout))])),
    dimension.short = as.double(lengths(lapply(layouts, `[[`, "extents"))),
    indexes.short = unname(lapply(layouts, `[[`, "indices")),
    last.values = lapply(samples$chain_rows, get_last_values),
    program = "jags", model.file = setup$model_file, isDIC = setup$dic
  )
  dic <- if (setup$dic) compute_variance_dic(samples)
  # Releases of R2jags before 0.8 call half the variance pD, which scripts still read.
  penalty <- if (is.null(samples[["dic"]])) dic$penalty else sum(samples$dic$penalty)
  optional_fields <- list(
    DICbyR = if (setup$dic) TRUE, pV = dic$penalty, DIC = dic$dic, time2run = c("Running time (secs)" = fit$seconds),
    pD = penalty, DIC2 = if (!is.null(samples[["dic"]])) sum(samples$dic$deviance) + penalty
  )
  structure(c(fields, Filter(Negate(is.null), optional_fields)), reasons = as.character(fit$reasons), class = "bugs")
}

print_rjags <- function(x, digits = 3, intervals = c(0.025, 0.25, 0.5, 0.75, 0.975), ...) {
  output <- x$BUGSoutput
  table <- output$summary
  if (!missing(intervals)) {
    quantiles <- lapply(seq_len(nrow(table)), function(column) stats::quantile(output$sims.matrix[, column], intervals))
    table <- cbind(table[, 1:2, drop = FALSE], do.call(rbind, quantiles), table[, -(1:7), drop = FALSE])
  }
  colnames(table)[1:2] <- c("mu.vect", "sd.vect")
  output$summary <- table[order(rownames(table) == "deviance"), , drop = FALSE]
  print_bugs(output, list(...)[["digits.summary"]] %||% digits)
  invisible(x)
}

print_bugs <- function(x, digits.summary = 1, ...) {
  scores <- unlist(x[intersect(c("pV", "DIC", if (!is.null(x[["DIC2"]])) c("pD", "DIC2")), names(x))])
  print_table(round(x$summary, digits.summary), x$n.chains, x$n.sims, scores, attr(x, "reasons"))
  invisible(x)
}

attach.jags <- function(x, overwrite = NA) {
  values <- c(x$BUGSoutput$sims.list, list(n.sims = x$BUGSoutput$n.sims))
  masked_names <- intersect(names(values), ls(globalenv()))
  if (isTRUE(overwrite)) {
    rm(list = masked_names, envir = globalenv())
  } else if (length(masked_names) > 0) {
    warning(
      "the workspace's ", toString(masked_names), " will hide the draws; overwrite = TRUE removes them",
      call. = FALSE
    )
  }
  if ("jags.sims" %in% search()) {
    detach.jags()
  }
  attach(values, name = "jags.sims", warn.conflicts = FALSE)
}

detach.jags <- function() detach("jags.sims", character.only = TRUE)
