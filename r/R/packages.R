# Methods for coda, posterior and loo. None of the three is needed to install or to run.

# rjags attaches coda, so scripts call its functions without loading it.
# It is attached after this package's traceplot().
.onAttach <- function(libname, pkgname) {
  if (!"package:coda" %in% search() && requireNamespace("coda", quietly = TRUE)) {
    attachNamespace("coda", pos = match("package:essaim", search()) + 1)
  }
}

as.mcmc.list.essaim_fit <- function(x, ...) new_mcmc_list(x, seq_along(x$engine$names))

convert_jagsui_to_mcmc_list <- function(x, ...) x$samples

convert_rjags_to_mcmc_list <- function(x, ...) convert_bugs_to_mcmc_list(x$BUGSoutput)

convert_bugs_to_mcmc_list <- function(x, ...) array_to_mcmc_list(x$sims.array, c(x$n.burnin + x$n.thin, x$n.thin))

# R2jags's as.mcmc() sorts the columns by their full names, in the locale's order.
convert_rjags_to_mcmc <- function(x, ...) {
  output <- x$BUGSoutput
  output$sims.array <- output$sims.array[, , order(dimnames(output$sims.array)[[3]]), drop = FALSE]
  convert_bugs_to_mcmc_list(output)
}

array_to_mcmc_list <- function(draws_array, numbering) {
  build_chain <- function(chain) {
    draws <- array(draws_array[, chain, ], dim(draws_array)[-2], dimnames(draws_array)[-2])
    coda::mcmc(draws, start = numbering[[1]], thin = numbering[[2]])
  }
  coda::mcmc.list(lapply(seq_len(ncol(draws_array)), build_chain))
}

as_draws.essaim_fit <- function(x, ...) {
  posterior::as_draws_array(new_draws_array(x, seq_along(x$engine$names)))
}

convert_jags_to_draws <- function(x, ...) posterior::as_draws_array(x[["samples"]] %||% convert_rjags_to_mcmc_list(x))

loo.essaim_fit <- function(x, ...) {
  draws_array <- get_log_likelihood_array(as_native_fit(x))
  # Each observation is scaled by its largest likelihood, which leaves its efficiency as it is, and cannot underflow.
  efficiency <- loo::relative_eff(exp(sweep(draws_array, 3, apply(draws_array, 3, max))))
  loo::loo(draws_array, r_eff = replace(efficiency, !is.finite(efficiency), 1), ...)
}

waic.essaim_fit <- function(x, ...) loo::waic(get_log_likelihood_array(as_native_fit(x)), ...)

get_log_likelihood_array <- function(fit) {
  if (length(fit$log_likelihood) == 0) {
    message("The log-likelihood was not recorded, so the chains draw again. log_likelihood = TRUE saves that time.")
    extended_fit <- extend_fit(fit, discard = TRUE, draws = fit$length, thin = fit$engine$stride, log_likelihood = TRUE)
    fit <- signal_diagnostics(extended_fit, reported = c(extended_fit$notes, extended_fit$warnings))
  }
  if (length(fit$log_likelihood) == 0) {
    signal_error("the model has no observations to score", kind = "results")
  }
  new_draws_array(fit, sort(get_columns(fit$engine$log_likelihood)), fit$criteria$observations)
}
