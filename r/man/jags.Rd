\name{jags}
\alias{jags}
\alias{jagsUI}
\alias{jags.basic}
\alias{jags.View}
\alias{jags.parallel}
\alias{jags2}
\alias{jags2bugs}
\alias{autojags}
\alias{recompile}
\alias{attach.jags}
\alias{detach.jags}
\title{The Calls of jagsUI and R2jags}
\description{
\code{jags} takes the arguments of either package, and gives that package's class and fields. \code{update} on a fit
takes either package's arguments too, and draws anew from where the chains stopped. \code{autojags} continues until the
answer passes its checks. \code{jagsUI} is \code{jags} with jagsUI's conventions.
}
\usage{
jags(..., envir = parent.frame())
autojags(data = object, ..., object = NULL, envir = parent.frame())

jagsUI(data = NULL, inits = NULL, parameters.to.save = NULL,
       model.file = "model.bug", n.chains = 3, n.adapt = NULL, n.iter = 2000,
       n.burnin = NULL, n.thin = NULL, modules = "glm", factories = NULL,
       parallel = FALSE, n.cores = NULL, DIC = TRUE, store.data = FALSE,
       codaOnly = FALSE, seed = NULL, bugs.format = FALSE, verbose = TRUE, ...)
jags.basic(data = NULL, inits = NULL, parameters.to.save = NULL,
           model.file = "model.bug", n.chains = 3, n.adapt = NULL,
           n.iter = 2000, n.burnin = 0, n.thin = 1, modules = "glm",
           factories = NULL, parallel = FALSE, n.cores = NULL, DIC = TRUE,
           seed = NULL, save.model = FALSE, verbose = TRUE, ...)
jags.View(x, title = deparse1(substitute(x)), digits = 3)

jags.parallel(data = NULL, inits = NULL, parameters.to.save = NULL,
              model.file = "model.bug", n.chains = 2, n.iter = 2000,
              n.burnin = NULL, n.thin = NULL, n.cluster = NULL, DIC = TRUE,
              working.directory = NULL, jags.seed = 123, digits = 5,
              RNGname = NULL, jags.module = NULL, export_obj_names = NULL,
              envir = parent.frame(), ...)
jags2(data = NULL, inits = NULL, parameters.to.save = NULL,
      model.file = "model.bug", n.chains = 3, n.iter = 2000, n.burnin = NULL,
      n.thin = NULL, DIC = TRUE, jags.path = "", working.directory = NULL,
      clearWD = TRUE, refresh = NULL, ...)
jags2bugs(path = getwd(), parameters.to.save = NULL, n.chains = 3,
          n.iter = 2000, n.burnin = 1000, n.thin = 2, DIC = TRUE)
recompile(object, n.iter = 100, refresh = NULL, progress.bar = NULL)
attach.jags(x, overwrite = NA)
detach.jags()
}
\arguments{
\item{...}{For \code{jags}, the arguments of \code{jagsUI}, or those of R2jags's \code{jags}: \code{data},
  \code{inits}, \code{parameters.to.save}, \code{model.file}, \code{n.chains}, \code{n.iter}, \code{n.burnin},
  \code{n.thin}, \code{DIC}, \code{pD}, \code{n.iter.pd}, \code{n.adapt}, \code{working.directory}, \code{quiet} and
  the others.

  Of \code{\link{essaim}}'s arguments, all calls that sample take \code{seed}, \code{threads}, \code{log_likelihood},
  \code{predictive}, \code{kernel}, \code{as_written}, \code{dialect}, which here defaults to \code{"jags"}, and
  \code{ess} and \code{rhat} as convergence criteria.

  On a model, \code{autojags} takes jagsUI's \code{iter.increment}, \code{Rhat.limit}, \code{max.iter} and
  \code{save.all.iter}. On a fit, it takes R2jags's \code{n.iter}, \code{n.thin}, \code{Rhat} and \code{n.update}.}
\item{data}{As in \code{\link{essaim}}, or the names of variables to look up.}
\item{inits, model.file}{As \code{inits} and \code{model} in \code{\link{essaim}}.}
\item{parameters.to.save}{What to record. A name that the model lacks is a warning.}
\item{n.chains, n.iter, n.burnin, n.thin}{Each chain keeps \code{(n.iter - n.burnin) \%/\% n.thin} draws.}
\item{n.adapt}{Only offsets the numbers of the iterations: the engine warms up until it is tuned.}
\item{DIC}{Records \code{deviance}, and gives DIC with a penalty of half its variance.}
\item{parallel}{Gives a model for each chain. The chains run in parallel in either case.}
\item{n.cores}{The number of threads.}
\item{store.data}{Adds the fields \code{data} and \code{inits}.}
\item{codaOnly}{The variables for which only the mean is tabulated.}
\item{seed, jags.seed}{The seed. As in R2jags, only \code{jags.parallel} uses \code{jags.seed}.}
\item{bugs.format}{Prints the quartiles too.}
\item{verbose}{\code{FALSE} hides the progress of a long run.}
\item{save.model}{Gives the live model with the samples, for \code{update}.}
\item{working.directory}{The directory in which files are read.}
\item{path}{The directory of the CODA files.}
\item{envir}{Where to look up names.}
\item{object, x}{A fit from \code{jags}.}
\item{title, digits}{The viewer's title, and the decimals that it shows.}
\item{overwrite}{If \code{TRUE}, removes the variables in the workspace that would hide the attached draws.}
\item{modules, factories, n.cluster, RNGname, jags.module, export_obj_names, jags.path, clearWD, refresh, progress.bar}{
  Not used.}
}
\details{
The engine has its own warm-up, and as a rule needs far fewer iterations than JAGS. So \code{n.burnin} and
\code{n.thin} are limits. If the first draws are correlated and fail their checks, the chains move on by \code{n.burnin}
and draw again. While they hold fewer than one effective draw in two, they are drawn again further apart, up to
\code{n.thin}. The iterations are numbered as the script expects.

Without \code{n.burnin} or \code{n.thin}, jagsUI keeps every iteration, while R2jags burns half and thins to about 1000
draws. A call follows the package whose signature accepts it. If both do, it follows
\code{options(essaim.interface = "jagsUI")} or \code{"R2jags"}. Without that option it is R2jags's if the model is a
function, if \code{n.chains} or \code{n.iter} is left out, or if the counts have no names. Any other call has jagsUI's
defaults and both classes, and a message says so where the defaults differ.
}
\value{
A list with the fields of the call's package, followed by those that only the other has. In memory, its arrays of draws
are views of one copy. \code{saveRDS} writes \code{sims.list} and \code{samples} as ordinary arrays, and the draws in
\code{BUGSoutput} as views, which need this package to be read back.
\item{sims.list}{The draws of each variable, with the draw first.}
\item{mean, sd, q2.5, q25, q50, q75, q97.5, Rhat, n.eff, overlap0, f}{Lists of arrays in the variables' shapes.
  \code{Rhat} is the rank-normalised split R-hat, and \code{n.eff} the bulk ESS.}
\item{summary}{The same as a matrix.}
\item{samples}{An \code{mcmc.list}.}
\item{pD, DIC, mcmc.info, model}{As in jagsUI. The model is a live one, for \code{\link{coda.samples}}.}
\item{BUGSoutput}{As in R2jags.}
\item{essaim}{The \link[=essaim]{native fit} less its \code{draws}, with \code{reliable} and \code{reasons}. It may
  have more and shorter chains, which are the segments of the script's.}
}
\seealso{\link{coming-from-jags}, \code{\link{traceplot}}, \code{\link{essaim_forward}}}
\examples{
model <- function() {
  for (i in 1:N) {
    count[i] ~ dpois(rate[spray[i]])
  }
  for (s in 1:6) {
    rate[s] ~ dgamma(0.1, 0.1)
  }
}
set.seed(1)
fit <- jags(c(InsectSprays, N = 72), NULL, "rate", model,
            n.chains = 3, n.iter = 2000, n.burnin = 1000, n.thin = 1)
fit
fit$mean$rate
fit$BUGSoutput$DIC
update(fit, n.iter = 2000)$BUGSoutput$n.sims
}
