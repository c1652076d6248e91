\name{essaim-package}
\alias{essaim-package}
\alias{coming-from-jags}
\docType{package}
\title{Coming from JAGS}
\description{
Write \code{library(essaim)} instead of \code{library(jagsUI)}, \code{library(R2jags)} or \code{library(rjags)}, and
keep the rest of the script. \code{\link{jags}} and \code{\link{jags.model}} take the same arguments and give the same
fields. \code{\link{essaim}} is the native call, which runs until the answer is precise enough.

If coda is installed, it is attached too, as rjags does.
}
\section{What differs}{
\itemize{
\item Starting values are never needed. Those that you give are used, and may be partial.
\item The number of draws is the script's. \code{n.adapt} is not used, and \code{n.burnin} and \code{n.thin} are applied
  only as far as they are needed: see \code{\link{jags}}.
\item Chains always run in parallel, and \code{set.seed} makes a run repeat on any number of cores.
\item R-hat and the effective size are those of Vehtari et al. (2021). A run passes if every monitor has an R-hat of at
  most 1.01 and an effective size of at least 400. Otherwise a warning says why it must not be trusted.
\item \code{dic.samples} gives totals, and no value for each observation. \code{loo::loo(fit)} scores each one.
}
}
\section{Conditions}{
An error has the command line's message, the class \code{essaim_error}, and one of \code{essaim_model_error},
\code{essaim_data_error}, \code{essaim_usage_error}, \code{essaim_sampling_error}, \code{essaim_file_error},
\code{essaim_results_error} and \code{essaim_internal_error}. Warnings have the class \code{essaim_warning}, and the one
for an answer that must not be trusted also has \code{essaim_untrusted}.
}
\section{Options}{
\code{options(essaim.threads = 1)} sets the threads of every run that does not name them. Use it when several R
processes share the cores.
}
\references{
Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021). Rank-normalization, folding, and localization: an improved
R-hat for assessing convergence of MCMC. \emph{Bayesian Analysis} 16, 667--718.
}
