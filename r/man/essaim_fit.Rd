\name{essaim_fit}
\alias{update.essaim_fit}
\alias{print.essaim_fit}
\alias{summary.essaim_fit}
\alias{essaim_estimates}
\alias{essaim_merge}
\alias{essaim_rescue}
\title{Read, Extend and Merge Fits}
\description{
\code{update} continues exactly where a run stopped, with no new warm-up, also after \code{saveRDS} and in another R
process.

\code{essaim_estimates} gives Bayes estimates with their expected losses, and shortest intervals.
\code{essaim_merge} joins runs of one posterior that have different seeds.
\code{essaim_rescue} gives the fit of the last run that Ctrl-C stopped, or whose directory could not be written. The
condition holds it too, as \code{fit}.
}
\usage{
\method{update}{essaim_fit}(object, ..., progress = TRUE)
\method{print}{essaim_fit}(x, plan = FALSE, ...)
\method{summary}{essaim_fit}(object, labels = FALSE, ...)
essaim_estimates(fit, probability = 0.95)
essaim_merge(fits)
essaim_rescue()
}
\arguments{
\item{object, x, fit}{A fit.}
\item{...}{For \code{update}: a new \code{ess} or \code{rhat} to reach, or \code{draws} to add to each chain;
  \code{max_time}, \code{threads} and \code{out}. With none, it finishes what was first asked for.
  \code{discard = TRUE} drops the earlier draws, and allows \code{skip}, \code{thin}, \code{monitor},
  \code{log_likelihood}, \code{dic} and \code{predictive}.}
\item{progress}{Whether a long run shows its progress.}
\item{labels}{Names each row by the label of its group, as in \code{u[north]}.}
\item{plan}{Also prints how the model was rewritten and sampled.}
\item{probability}{That of the intervals.}
\item{fits}{A list of fits.}
}
\section{Other packages}{
Fits from \code{\link{essaim}} and \code{\link{jags}} have methods for \code{coda::as.mcmc.list},
\code{posterior::as_draws}, \code{loo::loo} and \code{loo::waic}. If the log-likelihood was not recorded, the last two
let the chains draw again to get it.
}
\value{A fit, or from \code{summary} and \code{essaim_estimates} a data frame.}
\examples{
fit <- essaim("model { y ~ dbin(p, 100); p ~ dbeta(1, 1) }", list(y = 39), seed = 1)
summary(update(fit, ess = 10000))
essaim_estimates(fit, 0.9)
if (requireNamespace("posterior", quietly = TRUE)) posterior::summarise_draws(fit)
}
