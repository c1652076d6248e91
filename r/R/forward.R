# Packages named rjags, jagsUI and R2jags that only forward to this one, for the packages that import them.

forwarding_field <- "Config/essaim/forwarding"

# The version that each follows, and its exports. An export with a name is forwarded to a function of another name.
forwarded_packages <- list(
  rjags = list(version = "4-17", depends = "coda", exports = c(
    "jags.model", "jags.samples", "coda.samples", "dic.samples", "diffdic", "adapt", "load.module", "unload.module",
    "list.modules", "list.samplers", "list.factories", "set.factory", "parallel.seeds", "jags.version", "read.data",
    "read.jagsdata", "read.bugsdata"
  )),
  jagsUI = list(version = "1.6.3", exports = c(
    jags = "jagsUI", autojags = "run_jagsui_autojags", "jagsUI", "jags.basic", "jags.View", "traceplot", "densityplot",
    "whiskerplot", "pp.check"
  )),
  R2jags = list(version = "0.8-9", depends = "rjags", exports = c(
    jags = "run_r2jags", autojags = "run_r2jags_autojags", "jags.parallel", "jags2", "jags2bugs", "recompile",
    "traceplot", "attach.jags", "detach.jags"
  ))
)

essaim_forward <- function(library, packages = "rjags") {
  library <- as_library_path(library)
  if (!is.character(packages) || !all(packages %in% names(forwarded_packages))) {
    signal_error("packages must be among ", toString(names(forwarded_packages)))
  }
  packages <- intersect(names(forwarded_packages), c(packages, if ("R2jags" %in% packages) "rjags"))
  for (package in packages) {
    check_replaceable(package, library)
  }
  if (!dir.exists(library) && !dir.create(library, showWarnings = FALSE, recursive = TRUE)) {
    signal_error("cannot create the library ", library, kind = "file")
  }
  library <- normalizePath(library, "/")
  for (package in packages) {
    install_forwarding_package(package, library)
  }
  .libPaths(c(library, .libPaths()))
  # Worker processes read the variable, and not this session's paths.
  set_worker_libraries(union(library, get_worker_libraries()))
  invisible(library)
}

essaim_unforward <- function(library) {
  library <- normalizePath(as_library_path(library), "/", mustWork = FALSE)
  paths <- Filter(is_forwarding_package, file.path(library, names(forwarded_packages)))
  unlink(paths, recursive = TRUE, expand = FALSE)
  if (any(dir.exists(paths))) {
    signal_error("cannot remove ", toString(paths[dir.exists(paths)]), kind = "file")
  }
  if (length(dir(library)) == 0) {
    .libPaths(setdiff(.libPaths(), library))
    set_worker_libraries(setdiff(get_worker_libraries(), library))
  }
  for (package in Filter(isNamespaceLoaded, basename(paths))) {
    message(package, " forwards to Essaim until R is restarted.")
  }
  invisible(basename(paths))
}

as_library_path <- function(library) {
  if (!is.character(library) || length(library) != 1 || is.na(library) || !nzchar(library)) {
    signal_error("library must be the path of one directory")
  }
  path.expand(library)
}

get_worker_libraries <- function() strsplit(Sys.getenv("R_LIBS"), .Platform$path.sep, fixed = TRUE)[[1]]

set_worker_libraries <- function(paths) Sys.setenv(R_LIBS = paste(paths, collapse = .Platform$path.sep))

is_forwarding_package <- function(path) {
  description <- file.path(path, "DESCRIPTION")
  file.exists(description) && !is.na(read.dcf(description, forwarding_field)[1])
}

check_replaceable <- function(package, library) {
  path <- file.path(library, package)
  if (file.exists(path) && !is_forwarding_package(path)) {
    signal_error(library, " holds the real ", package, ", which is never replaced; name another library")
  }
  if (is_original_loaded(package)) {
    signal_error("the real ", package, " is already loaded; restart R and call essaim_forward() first")
  }
}

install_forwarding_package <- function(package, library) {
  source <- file.path(tempfile("forwarding"), package)
  on.exit(unlink(dirname(source), recursive = TRUE))
  write_forwarding_package(package, source)
  previous_libraries <- get_worker_libraries()
  on.exit(set_worker_libraries(previous_libraries), add = TRUE)
  set_worker_libraries(c(library, .libPaths()))
  flags <- c("--no-docs", "--no-byte-compile", "--no-test-load")
  arguments <- c("CMD", "INSTALL", flags, "-l", shQuote(c(library, source)))
  output <- suppressWarnings(system2(file.path(R.home("bin"), "R"), arguments, stdout = TRUE, stderr = TRUE))
  if (!is.null(attr(output, "status"))) {
    signal_error("cannot install ", package, " in ", library, ":\n", paste(output, collapse = "\n"), kind = "file")
  }
}

# The functions are bound when the package is loaded, so it follows any later release of Essaim.
write_forwarding_package <- function(package, directory) {
  forwarded <- forwarded_packages[[package]]
  targets <- forwarded$exports
  names(targets) <- ifelse(nzchar(names(targets) %||% character(length(targets))), names(targets), targets)
  description <- list(
    Package = package, Version = forwarded$version, Title = "Forwards to Essaim",
    Description = "Made by essaim::essaim_forward(), and removed by essaim::essaim_unforward().",
    Author = "The Essaim contributors", Maintainer = utils::maintainer("essaim"), License = "MIT",
    Depends = forwarded$depends, Imports = "essaim"
  )
  description[[forwarding_field]] <- "true"
  load_hook <- bquote(function(libname, pkgname) {
    namespace <- asNamespace(pkgname)
    namespace$.essaim <- asNamespace("essaim")
    targets <- .(targets)
    list2env(structure(mget(targets, namespace$.essaim), names = names(targets)), namespace)
    if (pkgname == "rjags") {
      dyn.load(file.path(libname, pkgname, paste0(pkgname, .Platform$dynlib.ext)))
      options(jags.pb = getOption("jags.pb", "text"))
    }
  })
  dir.create(file.path(directory, "R"), recursive = TRUE)
  write.dcf(Filter(Negate(is.null), description), file.path(directory, "DESCRIPTION"))
  writeLines(sprintf("export(%s)", names(targets)), file.path(directory, "NAMESPACE"))
  writeLines(c(".onLoad <-", deparse(load_hook)), file.path(directory, "R", "forward.R"))
  if (package == "rjags") {
    # R2jags reads this function when it is installed, or else has a copy that calls the routines in src/forward.c.
    writeLines("update.jags <- function(...) stats::update(...)", file.path(directory, "R", "update.R"))
    dir.create(file.path(directory, "inst"))
    file.copy(getLoadedDLLs()$essaim[["path"]], file.path(directory, "inst", paste0(package, .Platform$dynlib.ext)))
  }
}
