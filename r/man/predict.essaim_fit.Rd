\name{predict.essaim_fit}
\alias{predict.essaim_fit}
\title{Predict at New Data}
\description{
Evaluates the model at new data for each stored draw, with no refit. Labels keep the coding of the fit. Responses, and
the effects of new groups and new rows, are drawn from their distributions.
}
\usage{
\method{predict}{essaim_fit}(object, newdata = NULL, monitor = NULL, ..., seed = NULL, out = NULL)
}
\arguments{
\item{object}{A fit that monitored the parameters which the prediction depends on.}
\item{newdata}{A data frame or a named list, whose variables overwrite those of the fit. Counts such as \code{N} follow.}
\item{monitor}{The variables to predict. The default is the observed ones.}
\item{...}{Nothing: the arguments that follow must be named in full.}
\item{seed}{The seed of the new draws. By default it comes from R's generator.}
\item{out}{A directory for the results.}
}
\value{A fit with the same chains, which cannot be extended.}
\examples{
model <- "model { for (i in 1:length(dist)) { dist[i] ~ dnorm(b * speed[i], 0.004) }; b ~ dnorm(0, 0.01) }"
summary(predict(essaim(model, cars, seed = 1), data.frame(speed = c(10, 30))))
}
