\name{jags.model}
\alias{jags.model}
\alias{coda.samples}
\alias{jags.samples}
\alias{dic.samples}
\alias{diffdic}
\alias{adapt}
\alias{list.samplers}
\title{The Calls of rjags}
\description{
\code{jags.model} checks a model, and the first call that draws warms its chains up. Every later call continues where
the last one stopped, also after \code{saveRDS}. A call that fails or is interrupted leaves the model as it was.

\code{update(model, n.iter)} advances the count of iterations. They are run if the next draws need them, as the burn-in
is in \code{\link{jags}}. \code{coef(model, chain)} gives the latent variables at a chain's next draw, and
\code{variable.names(model)} the names of all variables.
}
\usage{
jags.model(file, data = NULL, inits = NULL, n.chains = 1, n.adapt = 1000,
           quiet = FALSE)
coda.samples(model, variable.names = NULL, n.iter, thin = 1, na.rm = TRUE, ...)
jags.samples(model, variable.names, n.iter, thin = 1, type = "trace",
             force.list = FALSE, ...)
dic.samples(model, n.iter, thin = 1, type = "pD", ...)
diffdic(dic1, dic2)
adapt(object, n.iter, end.adaptation = FALSE, ...)
list.samplers(object)
}
\arguments{
\item{file, data, inits}{As \code{model}, \code{data} and \code{inits} in \code{\link{essaim}}. \code{.RNG.seed} or
  \code{.RNG.state} among the starting values fixes the draws.}
\item{n.chains}{The number of chains.}
\item{n.adapt, end.adaptation}{They only affect the numbers of the iterations. The engine warms up until it is tuned.}
\item{quiet}{Hides the progress of a long compilation.}
\item{object, model}{A live model.}
\item{n.iter, thin}{Each chain keeps \code{n.iter \%/\% thin} draws. The thinning is a limit, as in \code{\link{jags}}.}
\item{variable.names}{Variables, elements, ranges or \code{"deviance"}. For \code{jags.samples}, the means of
  \code{"deviance"}, \code{"WAIC"}, \code{"pD"} and \code{"popt"} have a value for each observed node, and the trace of
  \code{"pD"} one for each iteration. These pool the chains.}
\item{na.rm}{Drops the undefined elements of arrays.}
\item{type}{For \code{jags.samples}, \code{"trace"}, \code{"mean"} or \code{"variance"}, or a vector of them. For
  \code{dic.samples}, \code{"pD"} or \code{"popt"}.}
\item{force.list}{Puts the result in a list named after the type.}
\item{dic1, dic2}{Results of \code{dic.samples}.}
\item{...}{\code{progress.bar = "none"} hides the progress of a long run.}
}
\value{
\code{coda.samples} gives an \code{mcmc.list}. \code{jags.samples} gives an \code{mcarray} for each variable, with the
iteration and the chain last. \code{dic.samples} gives the mean \code{deviance} and the \code{penalty} of each observed
node. \code{list.samplers} lists all latent variables under one name.

A model has the class \code{jags}, and the functions \code{ptr}, \code{data}, \code{model}, \code{state},
\code{nchain}, \code{iter}, \code{sync} and \code{recompile}.
}
\seealso{\link{coming-from-jags}, \code{\link{load.module}}}
\examples{
text <- "model {
  for (i in 1:length(y)) { y[i] ~ dnorm(mu, tau) }
  mu ~ dnorm(0, 1e-4)
  tau ~ dgamma(0.01, 0.01)
}"
set.seed(1)
model <- jags.model(textConnection(text), list(y = sleep$extra), n.chains = 3)
update(model, 500)
samples <- coda.samples(model, c("mu", "tau"), n.iter = 1000)
summary(samples)
dic.samples(model, 1000)
}
