\name{essaim_report}
\alias{essaim_report}
\alias{essaim_save}
\alias{essaim_read}
\alias{essaim_resume}
\title{The Report and the Results Directory}
\description{
\code{essaim_report} writes the table and the plots as one HTML page. \code{essaim_save} writes the results directory that
the command line reads. \code{essaim_read} reads one, or another engine's CODA or Stan CSV files.
\code{essaim_resume} resumes the run in a directory, from its last checkpoint if it was killed.
}
\usage{
essaim_report(fit, file = "report.html", labels = FALSE)
essaim_save(fit, folder)
essaim_read(paths)
essaim_resume(folder, ..., progress = TRUE)
}
\arguments{
\item{fit}{A fit from \code{\link{essaim}} or \code{\link{jags}}.}
\item{file}{The page to write.}
\item{labels}{Whether to show the labels of the groups in a data file. They are omitted by default, unless the run had
  \code{report_labels = TRUE}.}
\item{folder}{A results directory. One that holds other files is rejected.}
\item{paths}{A directory, or files of draws.}
\item{..., progress}{As in \code{\link{update.essaim_fit}}.}
}
\value{The path that was written, invisibly, or the fit that was read.}
\examples{
fit <- essaim("model { y ~ dbin(p, 100); p ~ dbeta(1, 1) }", list(y = 39), seed = 1)
page <- essaim_report(fit, tempfile(fileext = ".html"))
if (interactive()) browseURL(page)

directory <- essaim_save(fit, tempfile())
essaim_resume(directory, ess = 5000)
}
