# Methods for the classes of rjags, jagsUI, R2jags and R2WinBUGS.
#
# Results have exactly those classes, and a session may load the originals too. R keeps one method for a class, so each
# of these passes another package's objects on to that package's method.

# For each class: the package that defines it, how to recognize this package's objects, and the methods by generic.
get_shared_classes <- function() {
  is_never_own <- function(object) FALSE
  list(
    jags = list("rjags", is_own_model, list(
      print = print_model, update = update_model, coef = get_model_coefficients, variable.names = list_variable_names
    )),
    mcarray = list("rjags", is_never_own, list(
      print = print_mcarray, summary = summarize_mcarray, as.mcmc.list = convert_mcarray_to_mcmc_list
    )),
    summary.mcarray = list("rjags", is_never_own, list(print = print_mcarray_summary)),
    dic = list("rjags", is_never_own, list(print = print_dic, `-` = diffdic)),
    diffdic = list("rjags", is_never_own, list(print = print_diffdic)),
    jagsUI = list("jagsUI", is_own_fit, list(
      print = print_jagsui, summary = summarize_jagsui, update = update_jags, plot = plot.essaim_fit,
      as.mcmc = convert_rjags_to_mcmc
    )),
    jagsUIbasic = list("jagsUI", function(object) !is.null(attr(object, "setup")), list(update = update_jagsui_basic)),
    rjags = list("R2jags", is_own_fit, list(
      print = print_rjags, update = update_jags, plot = plot.essaim_fit, as.mcmc = convert_rjags_to_mcmc
    )),
    rjags.parallel = list("R2jags", is_own_fit, list(update = update_jags)),
    bugs = list("R2WinBUGS", function(object) !is.null(attr(object, "reasons")), list(
      print = print_bugs, plot = plot.essaim_fit, as.mcmc.list = convert_bugs_to_mcmc_list
    ))
  )
}

# A forwarding package holds this package's namespace as `.essaim`.
is_original_loaded <- function(package) isNamespaceLoaded(package) && is.null(asNamespace(package)$.essaim)

new_shared_method <- function(generic, class, package, is_own, own_method) {
  list(generic, class, package, is_own, own_method) # Forces the promises.
  function(...) {
    method_name <- paste0(generic, ".", class)
    original <- if (is_original_loaded(package)) get0(method_name, asNamespace(package), inherits = FALSE)
    # The object is the first argument, unless the call names its arguments.
    index <- Position(function(index) inherits(...elt(index), class), seq_len(...length()), nomatch = 1)
    if (is.null(original) || is_own(...elt(index))) own_method(...) else original(...)
  }
}

register_shared_methods <- function(...) {
  classes <- get_shared_classes()
  for (class in names(classes)) {
    entry <- stats::setNames(classes[[class]], c("package", "is_own", "methods"))
    for (generic in names(entry$methods)) {
      namespace <- if (startsWith(generic, "as.mcmc")) "coda" else "stats"
      if (isNamespaceLoaded(namespace)) {
        method <- new_shared_method(generic, class, entry$package, entry$is_own, entry$methods[[generic]])
        registerS3method(generic, class, method, asNamespace(namespace))
      }
    }
  }
}

# A package that is loaded later replaces these methods, so they are registered again after it.
.onLoad <- function(libname, pkgname) {
  register_shared_methods()
  for (package in c("coda", "rjags", "jagsUI", "R2jags", "R2WinBUGS")) {
    setHook(packageEvent(package, "onLoad"), register_shared_methods)
  }
}
