\name{essaim}
\alias{essaim}
\title{Sample the Posterior of a BUGS Model}
\description{
Runs until every monitor is precise enough, with no starting values and no tuning, and warns if the answer must not be
trusted. The options are those of the command \command{essaim run}.
}
\usage{
essaim(model, data = NULL, monitor = NULL, ..., inits = NULL, order = NULL, dialect = NULL,
       method = NULL, seed = NULL, threads = NULL, max_time = NULL,
       ess = NULL, rhat = NULL, draws = NULL, chains = NULL, thin = NULL,
       kernel = NULL, proposal = NULL, warmup = NULL, as_written = FALSE,
       scheme = NULL, particles = NULL, rounds = NULL, resampling = NULL,
       log_likelihood = FALSE, dic = FALSE, predictive = FALSE,
       prior_only = FALSE, out = NULL, coda = FALSE,
       report_labels = FALSE, progress = TRUE)
}
\arguments{
\item{model}{A file's path, the text, a connection, or a function whose body is the model.}
\item{data}{A named list, a data frame or an environment. Logicals are 0 and 1, factors are their codes, text is coded
  alphabetically, a data frame
  is a matrix, and \code{NA} is missing. An element without a name is a data frame, which gives its columns, or the path
  of a data file. What the model does not read may be anything.}
\item{monitor}{What to record, such as \code{"beta"}, \code{"z[1:10]"} or \code{"deviance"}. The default is the unknowns
  and the derived scalars, less long arrays.}
\item{...}{Nothing: the arguments that follow must be named in full.}
\item{inits}{Starting values, perhaps partial: a named list, a list of those for the chains in turn, or a function that
  gives one and may take \code{chain}.}
\item{dialect}{\code{"jags"}, \code{"bugs"} or \code{"nimble"}: whose meaning the few ambiguous spellings have, such as
  \code{1:n+1}. By default it is inferred from the model, and a spelling that stays ambiguous is an error.}
\item{order}{\code{"column"} or \code{"row"}: the order of the arrays in a file that holds a \code{list(...)}.}
\item{method}{\code{"auto"} (the default), \code{"mcmc"} for Markov kernels only, or \code{"pmc"} for weighted particles
  and the evidence.}
\item{seed}{It gives the same draws on any number of threads. The default comes from R's generator.}
\item{threads}{The default is the option \code{essaim.threads}, or else one for each core.}
\item{max_time}{Seconds, or a \code{difftime}, after which the run stops with the draws that it has.}
\item{ess, rhat}{The bulk effective sample size to reach (1000), and the largest R-hat that passes (1.01).}
\item{draws}{Fixes the kept draws of each chain. The run is then diagnosed at an effective size of 400.}
\item{chains, thin, warmup}{The number of chains (8), the iterations for each kept draw, and those of warm-up.}
\item{kernel}{Kernels instead of the planner's, such as \code{"slice"} or \code{"nuts:alpha,beta"}.}
\item{proposal}{Your own proposals, such as \code{"p ~ dunif(0, p + 1)"}.}
\item{as_written}{Turns the model rewrites off.}
\item{scheme}{For PMC: \code{"mixture"}, \code{"importance"}, \code{"local"}, \code{"completion"} or
  \code{"rao-blackwell"}.}
\item{particles, rounds}{The size of PMC. \code{rounds} fixes its length.}
\item{resampling}{\code{"systematic"}, \code{"stratified"}, \code{"residual"} or \code{"multinomial"}.}
\item{log_likelihood, dic, predictive}{Record what LOO and WAIC, DIC, and predictive checks need.}
\item{prior_only}{Ignores the observations, and draws from the prior.}
\item{out, coda}{A directory for the results and for checkpoints, and whether to write CODA files there.}
\item{report_labels}{Whether the report shows the labels of the groups in a data file. By default they are only in
  \file{labels.json}.}
\item{progress}{Whether a long run shows its progress.}
}
\value{
A list of class \code{essaim_fit}, with \link[=update.essaim_fit]{methods}.
\item{summary}{A data frame with a row for each monitored scalar.}
\item{draws}{An array for each variable, with the draw first and one chain after another. Weighted particles are
  resampled, so these draws always count the same.}
\item{particles, weights}{For weighted runs, the particles as they were drawn, and their weights.}
\item{log_likelihood, replicates}{Like \code{draws}, for each observed variable, if they were recorded.}
\item{reliable, reasons, warnings}{Whether the result passed its checks, why it did not, and any other warnings.}
\item{log_evidence}{Under PMC, its \code{estimate} and \code{se}.}
\item{criteria}{LOO, WAIC and DIC, as far as what they need was recorded.}
\item{chains, length, seed, plan}{The number of chains, the draws of each, the seed, and how the model was sampled.}
The other fields are those of \file{summary.json} in a results directory.
}
\seealso{\code{\link{essaim_compare}}, \code{\link{essaim_check}}, \code{\link{essaim_report}}}
\examples{
model <- "model {
  for (i in 1:length(dist)) { dist[i] ~ dnorm(a + b * speed[i], pow(sigma, -2)) }
  a ~ dnorm(0, 1e-4)
  b ~ dnorm(0, 1e-2)
  sigma ~ dunif(0, 100)
}"
fit <- essaim(model, cars, seed = 1)
fit
mean(fit$draws$b > 3)

essaim(model, cars, method = "pmc", seed = 1)$log_evidence
}
