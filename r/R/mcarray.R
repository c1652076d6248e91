# rjags's classes mcarray, dic and diffdic.

# The monitor's own dimensions come first, then the iteration and the chain unless the monitor pools them.
new_mcarray <- function(name, type, is_pooled, samples) {
  draw_count <- length(samples$chain_rows[[1]])
  layout <- samples$layouts[[name]]
  if (is_pooled) {
    values <- if (type == "trace") samples$nodes$penalty_trace else samples$nodes[[name]]
    extents <- if (type == "trace") c(1, iteration = draw_count) else length(values)
  } else if (is.null(layout)) {
    return(NULL)
  } else {
    summarize_chain <- function(rows) {
      draws <- new_view(samples$draws, layout$columns + 1, list(dim = c(draw_count, length(layout$columns))), rows)
      switch(type, trace = t(draws), mean = colMeans(draws), variance = apply(draws, 2, stats::var))
    }
    values <- unlist(lapply(samples$chain_rows, summarize_chain))
    extents <- c(layout$extents, iteration = if (type == "trace") draw_count, chain = length(samples$chain_rows))
  }
  iterations <- c(start = samples$start, end = samples$start + samples$thin * (draw_count - 1), thin = samples$thin)
  varname <- layout$name %||% name
  structure(values, dim = extents, class = "mcarray", varname = varname, type = type, iterations = iterations)
}

summarize_mcarray <- function(object, FUN = mean, ...) {
  is_sampled <- (names(dim(object)) %||% character(length(dim(object)))) %in% c("iteration", "chain")
  statistic <- if (any(is_sampled)) {
    apply(unclass(object), which(!is_sampled), FUN, ...)
  } else {
    structure(c(unclass(object)), dim = dim(object))
  }
  dropped_extents <- if (any(is_sampled)) dim(object)[is_sampled] else character()
  structure(list(stat = statistic, drop.dims = dropped_extents), class = "summary.mcarray")
}

print_mcarray <- function(x, ...) {
  print_mcarray_summary(summarize_mcarray(x), ...)
  invisible(x)
}

print_mcarray_summary <- function(x, ...) {
  cat("mcarray:\n")
  print(x$stat, ...)
  if (length(x$drop.dims) > 0) {
    cat("\nMarginalizing over:", paste0(names(x$drop.dims), "(", x$drop.dims, ")", collapse = ","), "\n")
  }
  invisible(x)
}

# As in rjags, the iterations are numbered from 1.
convert_mcarray_to_mcmc_list <- function(x, ...) {
  if (!"iteration" %in% names(dim(x))) {
    signal_error('only samples of type "trace" make chains')
  }
  extents <- unname(dim(x)[!names(dim(x)) %in% c("iteration", "chain")])
  names <- call_engine("layout", monitor = attr(x, "varname"), extents = as.list(extents))$element_names
  counts <- c(prod(extents), dim(x)[["iteration"]])
  draws_array <- array(x, c(counts, length(x) / prod(counts)), list(names, NULL, NULL))
  array_to_mcmc_list(aperm(draws_array, c(2, 3, 1)), c(1, 1))
}

print_dic <- function(x, digits = 4, ...) {
  totals <- c(sum(x$deviance), sum(x$penalty))
  scores <- vapply(c(totals, sum(totals)), format, "", digits = digits)
  cat(paste0(c("Mean deviance:  ", "penalty ", "Penalized deviance: "), scores, "\n"), sep = "")
  invisible(x)
}

diffdic <- function(dic1, dic2) {
  if (!identical(dic1$type, dic2$type)) {
    signal_error("the penalties differ in type: ", dic1$type, " and ", dic2$type)
  }
  scores <- lapply(list(dic1, dic2), function(dic) c(unclass(dic$deviance) + unclass(dic$penalty)))
  node_names <- lapply(scores, names)
  if (length(scores[[1]]) != length(scores[[2]]) || !setequal(node_names[[1]], node_names[[2]])) {
    signal_error("the two models must have the same observed nodes")
  }
  structure(scores[[1]] - scores[[2]][node_names[[1]] %||% TRUE], class = "diffdic")
}

print_diffdic <- function(x, ...) {
  standard_error <- sqrt(length(x)) * stats::sd(x)
  cat("Difference: ", format(sum(x)), "\nSample standard error: ", format(standard_error), "\n", sep = "")
  invisible(x)
}
