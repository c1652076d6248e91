\name{load.module}
\alias{load.module}
\alias{unload.module}
\alias{list.modules}
\alias{list.factories}
\alias{set.factory}
\alias{parallel.seeds}
\alias{jags.version}
\alias{read.jagsdata}
\alias{read.bugsdata}
\alias{read.data}
\title{The Calls of rjags That Need No Model}
\description{
Modules and factories are recorded, so that scripts can check them, but they do not change how a model is sampled.
\code{jags.version} gives the release of JAGS whose interface is followed. \code{parallel.seeds} draws a generator's
state for each chain from R's generator.

\code{read.jagsdata} evaluates a file of R assignments. \code{read.bugsdata} reads a WinBUGS list, whose arrays are by row.
}
\usage{
load.module(name, path, quiet = FALSE)
unload.module(name, quiet = FALSE)
list.modules()
list.factories(type)
set.factory(name, type, state)
parallel.seeds(factory, nchain)
jags.version()
read.jagsdata(file)
read.bugsdata(file)
read.data(file, format = c("jags", "bugs"))
}
\arguments{
\item{name}{A module or a factory. A module that does not come with JAGS is a warning.}
\item{type}{\code{"sampler"}, \code{"monitor"} or \code{"rng"}.}
\item{state}{Whether the factory is listed as active.}
\item{factory, nchain}{A loaded factory of type \code{"rng"}, and the number of chains.}
\item{file, format}{A data file and its format.}
\item{path, quiet}{Not used.}
}
\examples{
load.module("glm")
list.factories("sampler")
}
