\name{essaim_update}
\alias{essaim_update}
\alias{essaim_sensitivity}
\alias{essaim_cross_validate}
\title{Reuse a Fit by Reweighting}
\description{
\code{essaim_update} gives the fit to more data. It reweights the draws if that leaves enough of them, and otherwise fits
the model again. \code{essaim_sensitivity} measures how each monitored scalar responds as the top-level priors, or the
likelihood, are raised to a power. \code{essaim_cross_validate} runs K-fold cross-validation if \code{folds} or \code{by}
is given, and otherwise refits for each observation on which PSIS-LOO fails.
}
\usage{
essaim_update(fit, data, ..., ess = NULL, seed = NULL, threads = NULL, out = NULL, progress = TRUE)
essaim_sensitivity(fit, progress = TRUE)
essaim_cross_validate(fit, folds = NULL, by = NULL, seed = NULL, threads = NULL, progress = TRUE)
}
\arguments{
\item{fit}{A fit from \code{\link{essaim}} or \code{\link{jags}}.}
\item{data}{The rows of the fit followed by the new ones. Variables that it lacks are kept.}
\item{...}{Must be empty.}
\item{ess}{The effective sample size below which the model is fitted again. The default is 400.}
\item{folds}{The number of folds: 10, or the number of groups if that is less.}
\item{by}{The name of a vector in the data that gives the group of each row.}
\item{seed, threads, out, progress}{As in \code{\link{essaim}}.}
}
\value{
\code{essaim_update} returns a fit, whose \code{update} says whether it was \code{reweighted}, and holds the
\code{log_evidence} of the new data given the old. \code{essaim_sensitivity} returns a list with the data frame
\code{parameters}, and \code{essaim_cross_validate} one with \code{elpd} and the data frame \code{scores}.
}
\examples{
model <- "model { for (i in 1:length(y)) { y[i] ~ dt(mu, 1, 4) }; mu ~ dnorm(0, 1) }"
y <- sin(1:42)
fit <- essaim(model, list(y = y[1:40]), seed = 1)
essaim_update(fit, list(y = y), seed = 2)
essaim_sensitivity(fit)
essaim_cross_validate(fit, folds = 4, seed = 3)
}
