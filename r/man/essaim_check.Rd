\name{essaim_check}
\alias{essaim_check}
\alias{essaim_simulate}
\title{Check a Model, or Simulate Its Data}
\description{
\code{essaim_check} reports every error that can be found without sampling, and says what a run would do.
\code{essaim_simulate} draws one data set from the prior.
}
\usage{
essaim_check(model, data = NULL, monitor = NULL, ..., inits = NULL, order = NULL)
essaim_simulate(model, data = NULL, observe = NULL, seed = NULL, dialect = NULL)
}
\arguments{
\item{model, data, monitor, inits, order, seed, dialect, ...}{As in \code{\link{essaim}}.}
\item{observe}{The variables to simulate. The default is those that are observed, or else those on which no other
  depends. Their missing values stay missing.}
}
\value{
From \code{essaim_check}, a list with \code{variables}, \code{unused_data}, \code{monitored} and \code{plan}.
From \code{essaim_simulate}, the lists \code{data} and \code{truth}, which holds the values they were simulated from.
}
\examples{
model <- "model { for (i in 1:n) { y[i] ~ dpois(rate) }; rate ~ dgamma(4, 1) }"
simulated <- essaim_simulate(model, list(n = 20), seed = 1)
simulated$truth
essaim_check(model, simulated$data)
}
