# The plots of jagsUI and R2jags. essaim_report() has more.

traceplot <- function(x, parameters = varname, Rhat_min = NULL, layout = mfrow, ask = NULL,
                      varname = NULL, mfrow = NULL, ...) {
  if (inherits(x, c("mcmc", "mcmc.list"))) {
    return(coda::traceplot(x, ...))
  }
  plot_panels(x, parameters, Rhat_min, layout, ask, list(plot_trace_panel))
}

densityplot <- function(x, parameters = NULL, layout = NULL, ask = NULL, ...) {
  if (inherits(x, c("mcmc", "mcmc.list"))) {
    return(coda::densplot(x, ...))
  }
  plot_panels(x, parameters, NULL, layout, ask, list(plot_density_panel))
}

plot.essaim_fit <- function(x, parameters = NULL, ask = NULL, ...) {
  plot_panels(x, parameters, NULL, NULL, ask, list(plot_trace_panel, plot_density_panel))
}

# The names of the scalars, their R-hats, and a function that gives the draws of one as iterations by chains.
get_plot_data <- function(x) {
  if (inherits(x, "bugs")) {
    get_chains <- function(scalar) matrix(x$sims.array[, , scalar], x$n.keep)
    return(list(names = rownames(x$summary), rhat = as.data.frame(x$summary)$Rhat, get_chains = get_chains))
  }
  fit <- as_native_fit(x)
  chains <- x[["samples"]] %||% new_mcmc_list(fit, seq_along(fit$engine$names))
  names <- colnames(chains[[1]])
  get_chains <- function(scalar) do.call(cbind, lapply(chains, function(chain) as.double(chain[, scalar])))
  list(names = names, rhat = fit$summary$rhat[match(names, fit$engine$names)], get_chains = get_chains)
}

select_scalars <- function(parameters, names) {
  if (is.null(parameters)) {
    return(seq_along(names))
  }
  matches <- lapply(as_names(parameters, "parameters"), find_matching_scalars, names)
  if (any(lengths(matches) == 0)) {
    signal_error("the fit holds no draws of ", toString(parameters[lengths(matches) == 0]))
  }
  unique(unlist(matches))
}

plot_panels <- function(x, parameters, min_rhat, layout, ask, panels) {
  draws <- get_plot_data(x)
  names <- draws$names
  selected <- select_scalars(parameters, names)
  if (!is.null(min_rhat)) {
    selected <- selected[which(draws$rhat[selected] > min_rhat)]
  }
  if (length(selected) == 0) {
    message("No R-hat exceeds ", min_rhat, ".")
    return(invisible(character()))
  }
  layout <- layout %||% choose_layout(length(selected), length(panels))
  previous_parameters <- graphics::par(mfrow = layout, mar = c(2.5, 2.5, 2, 1))
  has_pages <- length(selected) * length(panels) > prod(layout)
  previous_ask <- grDevices::devAskNewPage(ask %||% (has_pages && grDevices::dev.interactive()))
  on.exit({
    graphics::par(previous_parameters)
    grDevices::devAskNewPage(previous_ask)
  })
  for (scalar in selected) {
    chains <- draws$get_chains(scalar)
    colors <- grDevices::hcl.colors(ncol(chains), "Dark 3")
    rhat <- draws$rhat[scalar] %||% NA
    for (panel in panels) {
      if (any(is.finite(chains))) panel(chains, colors) else graphics::plot.new()
      graphics::title(paste0(names[scalar], if (!is.na(rhat)) sprintf(", R-hat %.2f", rhat)))
    }
  }
  invisible(names[selected])
}

# Returns the rows and columns of a page: a row per scalar if it has several panels, and otherwise a grid.
choose_layout <- function(scalar_count, panel_count) {
  max_rows <- 4
  max_plots <- 9
  if (panel_count > 1) c(min(scalar_count, max_rows), panel_count) else grDevices::n2mfrow(min(scalar_count, max_plots))
}

plot_trace_panel <- function(chains, colors) {
  graphics::matplot(chains, type = "l", lty = 1, col = colors, xlab = "", ylab = "")
}

plot_density_panel <- function(chains, colors) {
  finite <- chains[is.finite(chains)]
  if (length(finite) < 2 || all(finite == round(finite))) {
    return(graphics::plot(proportions(table(finite)), xlab = "", ylab = ""))
  }
  pooled <- stats::density(finite)
  limits <- range(pooled$x)
  estimate_density <- function(draws) stats::density(draws, pooled$bw, from = limits[1], to = limits[2], na.rm = TRUE)$y
  densities <- apply(chains, 2, estimate_density)
  graphics::matplot(pooled$x, densities, type = "l", lty = 1, col = colors, xlab = "", ylab = "")
}

whiskerplot <- function(x, parameters, quantiles = c(0.025, 0.975), zeroline = TRUE, ...) {
  fit <- as_native_fit(x)
  selected <- select_scalars(parameters, fit$engine$names)
  limits <- apply(new_draws_array(fit, selected), 3, stats::quantile, quantiles, na.rm = TRUE)
  positions <- seq_along(selected)
  defaults <- list(
    xlim = c(0.5, length(selected) + 0.5), ylim = range(limits), xlab = "", ylab = "", pch = 19, xaxt = "n"
  )
  means <- fit$summary$mean[selected]
  do.call(graphics::plot, c(list(positions, means), utils::modifyList(defaults, list(...))))
  graphics::axis(1, positions, fit$engine$names[selected])
  graphics::segments(positions, limits[1, ], positions, limits[2, ], lwd = 2)
  if (zeroline) {
    graphics::abline(h = 0, lty = 2)
  }
  invisible(t(limits))
}

pp.check <- function(x, observed, simulated, xlab = observed, ylab = simulated, main = NULL, ...) {
  fit <- as_native_fit(x)
  selected <- lapply(list(observed, simulated), select_scalars, fit$engine$names)
  if (any(lengths(selected) != 1)) {
    signal_error("observed and simulated must each name one scalar")
  }
  draws <- lapply(selected, function(column) new_view(fit, column, NULL))
  p_value <- mean(draws[[2]] > draws[[1]])
  limits <- range(draws, finite = TRUE)
  title <- sprintf("Bayesian p-value %.2f", p_value)
  defaults <- list(xlim = limits, ylim = limits, xlab = xlab, ylab = ylab, main = main %||% title)
  do.call(graphics::plot, c(draws, utils::modifyList(defaults, list(...))))
  graphics::abline(0, 1)
  p_value
}
