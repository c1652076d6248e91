# A fit's draws in each shape that scripts read. All are views of one vector: see src/views.c.

# The rows of equally weighted draws: all rows, or a resample of weighted particles.
get_equally_weighted_rows <- function(fit) fit$engine$resampled %||% seq_len(fit$chains * fit$length)

# A view is serialized as an ordinary array, which any R can read. A `redundant` one is serialized as its descriptor.
new_view <- function(fit, columns, attributes, rows = get_equally_weighted_rows(fit), redundant = FALSE) {
  offsets <- (as.double(columns) - 1) * fit$chains * fit$length
  .Call(C_new_view, list(fit$engine$store, offsets, as.integer(rows), redundant), attributes)
}

# A list of arrays with the draw first. A scalar is a vector, or with `scalar = 1` a matrix of one column.
reshape_draws <- function(fit, layouts, rows = get_equally_weighted_rows(fit), scalar = NULL, ...) {
  lapply(layouts, function(layout) {
    extents <- if (length(layout$extents) > 0) layout$extents else scalar
    new_view(fit, layout$columns, if (length(extents) > 0) list(dim = c(length(rows), extents)), rows, ...)
  })
}

# A list of arrays, from one value for each column. A scalar has the extents `scalar`.
reshape_values <- function(values, layouts, scalar = NULL) {
  lapply(layouts, function(layout) {
    structure(values[layout$columns], dim = if (length(layout$extents) > 0) layout$extents else scalar)
  })
}

get_columns <- function(layouts) {
  columns <- unlist(lapply(layouts, `[[`, "columns"), use.names = FALSE)
  columns[!is.na(columns)]
}

# Iterations by chains by columns.
new_draws_array <- function(fit, columns, names = fit$engine$names[columns], ...) {
  attributes <- list(dim = c(fit$length, fit$chains, length(columns)), dimnames = list(NULL, NULL, names))
  new_view(fit, columns, attributes, ...)
}

# The rows of each of `chain_count` chains. If the fit has more, several of them in turn supply each.
get_chain_rows <- function(fit, chain_count = fit$chains) {
  get_segment_rows <- function(segment) seq.int((segment - 1) * fit$length + 1, length.out = fit$length)
  lapply(seq_len(chain_count), function(chain) {
    fit$engine$resampled %||% as.integer(unlist(lapply(seq(chain, fit$chains, chain_count), get_segment_rows)))
  })
}

# An object of coda's class, made without coda.
new_mcmc_list <- function(fit, columns, start = fit$engine$first_iteration, thin = fit$thin,
                          chain_rows = get_chain_rows(fit), names = fit$engine$names[columns]) {
  draw_count <- length(chain_rows[[1]])
  attributes <- list(
    dim = c(draw_count, length(columns)),
    dimnames = list(NULL, names),
    mcpar = c(start, start + thin * (draw_count - 1), thin),
    class = "mcmc"
  )
  structure(lapply(chain_rows, new_view, fit = fit, columns = columns, attributes = attributes), class = "mcmc.list")
}

parse_variable_name <- function(names) sub("\\s*\\[.*", "", trimws(names))

# Returns the indices of the `names` that match a pattern such as `b`, `b[2]`, `b[1:3]` or `B[2, ]`.
find_matching_scalars <- function(pattern, names) {
  compact_pattern <- gsub("\\s", "", as_utf8(pattern))
  which(as.logical(call_engine("match", pattern = compact_pattern, names = as.list(names))))
}
