\name{essaim_compare}
\alias{essaim_compare}
\title{Rank Fits by LOO, WAIC, DIC and Evidence}
\description{
Ranks fits to the same observations by each score that all of them have. LOO and WAIC need
\code{log_likelihood = TRUE}, DIC needs the deviance, and Bayes factors need \code{method = "pmc"}.
}
\usage{essaim_compare(...)}
\arguments{\item{...}{Two or more fits from \code{\link{essaim}} or \code{\link{jags}}, or one list of them.}}
\value{
A list of the data frames \code{loo}, \code{waic}, \code{dic} and \code{evidence}, best fit first. Each \code{score},
\code{difference} and \code{probability} has an \code{estimate} and an \code{se}. A score that some fit lacks is empty.
}
\examples{
model <- "model { y ~ dbin(p, 100); p ~ dbeta(a, a) }"
flat <- essaim(model, list(y = 39, a = 1), method = "pmc", seed = 1)
fair <- essaim(model, list(y = 39, a = 200), method = "pmc", seed = 2)
essaim_compare(flat, fair)
}
