\name{essaim_forward}
\alias{essaim_forward}
\alias{essaim_unforward}
\title{Run the Packages That Are Built on JAGS}
\description{
\code{essaim_forward} installs a package named rjags, which only forwards to Essaim, in a library of your choice. It puts
that library first on the paths of this session and of its workers. Packages that import rjags then run on Essaim,
unchanged. It needs no compiler, and never replaces a real package.

\code{essaim_unforward} removes the forwarding packages, and takes the library off the paths if it is then empty.
}
\usage{
essaim_forward(library, packages = "rjags")
essaim_unforward(library)
}
\arguments{
\item{library}{A directory, which is created if necessary.}
\item{packages}{Any of \code{"rjags"}, \code{"jagsUI"} and \code{"R2jags"}. The real jagsUI and R2jags run on the
  forwarding rjags, so the last two are optional.}
}
\details{
Call it before rjags is loaded. In a later session, call it again, or put the library first with \code{\link{.libPaths}}.
}
\value{
The library's path, and the names of the removed packages, both invisibly.
}
\examples{
\dontrun{
essaim_forward("~/R/essaim")
library(gemtc)
summary(mtc.run(mtc.model(smoking)))
}
}
