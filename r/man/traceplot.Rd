\name{traceplot}
\alias{traceplot}
\alias{densityplot}
\alias{whiskerplot}
\alias{pp.check}
\alias{plot.essaim_fit}
\title{Plot a Fit}
\description{
Traces, densities, both side by side, means with intervals, and a posterior predictive check.
}
\usage{
traceplot(x, parameters = varname, Rhat_min = NULL, layout = mfrow, ask = NULL,
          varname = NULL, mfrow = NULL, ...)
densityplot(x, parameters = NULL, layout = NULL, ask = NULL, ...)
\method{plot}{essaim_fit}(x, parameters = NULL, ask = NULL, ...)
whiskerplot(x, parameters, quantiles = c(0.025, 0.975), zeroline = TRUE, ...)
pp.check(x, observed, simulated, xlab = observed, ylab = simulated,
         main = NULL, ...)
}
\arguments{
\item{x}{A fit from \code{\link{jags}} or \code{\link{essaim}}. \code{traceplot} and \code{densityplot} hand an
  \code{mcmc.list} to coda.}
\item{parameters, varname}{Variables, elements or ranges. The default is all.}
\item{Rhat_min}{Shows only the scalars with a larger R-hat.}
\item{layout, mfrow}{The rows and columns of a page.}
\item{ask}{Whether to wait between pages. The default is to wait on a screen.}
\item{quantiles}{The ends of the whiskers.}
\item{zeroline}{Draws a line at 0.}
\item{observed, simulated}{The monitors that hold a discrepancy of the data and of their replicate.}
\item{xlab, ylab, main}{The labels of the axes, and the title. The default title is the p-value.}
\item{...}{Graphical parameters, for \code{whiskerplot}, \code{pp.check} and coda.}
}
\value{
\code{pp.check} gives the Bayesian p-value. \code{whiskerplot} gives the ends of the whiskers, and the others the names
that they plotted, invisibly.
}
\examples{
fit <- essaim("model { for (i in 1:3) { y[i] ~ dbin(p[i], 20); p[i] ~ dbeta(1, 1) } }",
              list(y = c(3, 9, 14)), seed = 1)
traceplot(fit, "p[1:2]")
whiskerplot(fit, "p")
}
