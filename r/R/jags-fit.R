# What the fields of jagsUI and R2jags have in common.

quantile_fields <- c(`2.5%` = "q2.5", `25%` = "q25", `50%` = "q50", `75%` = "q75", `97.5%` = "q97.5")

build_jags_statistics <- function(summary) {
  c(summary[c("mean", "sd", quantile_fields)], list(
    overlap0 = summary$q2.5 <= 0 & summary$q97.5 >= 0,
    f = summary$share_of_sign,
    Rhat = summary$rhat,
    n.eff = replace(round(summary$ess_bulk), which(summary$sd == 0), 1)
  ))
}

build_summary_table <- function(fit, statistics, columns, extra_columns) {
  table <- do.call(cbind, statistics[c("mean", "sd", quantile_fields, extra_columns)])[columns, , drop = FALSE]
  dimnames(table) <- list(fit$engine$names[columns], c("mean", "sd", names(quantile_fields), extra_columns))
  table
}

# Both packages treat a variable with one recorded element as a scalar.
collapse_single_element <- function(layout) {
  columns <- get_columns(list(layout))
  if (length(columns) == 1) list(extents = NULL, columns = columns) else layout
}

get_last_draw <- function(fit, rows) new_view(fit, seq_along(fit$engine$names), NULL, rows[length(rows)])[]

# The penalty is half the variance of the deviance within a chain, averaged over the chains.
compute_variance_dic <- function(samples) {
  column <- match("deviance", samples$fit$engine$names)
  chains <- lapply(samples$chain_rows, new_view, fit = samples$fit, columns = column, attributes = NULL)
  penalty <- mean(vapply(chains, stats::var, 0)) / 2
  list(penalty = penalty, dic = mean(vapply(chains, mean, 0)) + penalty)
}

# `reasons` is NULL for a fit that another package made.
print_table <- function(table, chain_count, draw_count, scores, reasons) {
  cat(sprintf("%.0f draws, %.0f in each chain.\n\n", draw_count, draw_count / chain_count))
  print(table)
  if (length(scores) > 0) {
    cat("\n", toString(sprintf("%s = %.1f", names(scores), scores)), "\n", sep = "")
  }
  if (!is.null(reasons)) {
    assessment <- if (length(reasons) == 0) "The answer passed its checks." else vapply(reasons, format_unreliable, "")
    writeLines(c("", strwrap(assessment)))
  }
}
