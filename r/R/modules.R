# The calls of rjags that need no model. Modules and factories are recorded for scripts to check, and change nothing.

module_state <- list2env(list(loaded = c("basemod", "bugs"), inactive_factories = character()), parent = emptyenv())

jags.version <- function() package_version(call_engine("jags_modules")$version)

list.modules <- function() module_state$loaded

load.module <- function(name, path, quiet = FALSE) {
  if (!is.character(name) || length(name) != 1) {
    signal_error("name must be one string")
  }
  if (!name %in% c(module_state$loaded, call_engine("jags_modules")$modules)) {
    warning("Essaim has no module ", name, ", so a model that needs it may be rejected", call. = FALSE)
  }
  module_state$loaded <- union(module_state$loaded, name)
  invisible()
}

unload.module <- function(name, quiet = FALSE) {
  if (!name %in% module_state$loaded) {
    warning("module ", name, " is not loaded", call. = FALSE)
  }
  module_state$loaded <- setdiff(module_state$loaded, name)
  module_state$inactive_factories <- intersect(module_state$inactive_factories, get_factory_names())
  invisible()
}

# The factories of the loaded modules, latest module first.
get_factory_names <- function(types = c("sampler", "monitor", "rng")) {
  factories <- call_engine("jags_modules")$factories
  rows <- which(factories$kind %in% types & factories$module %in% module_state$loaded)
  as.character(unlist(factories$names[rows[order(-match(factories$module[rows], module_state$loaded))]]))
}

list.factories <- function(type) {
  names <- get_factory_names(match.arg(type, c("sampler", "monitor", "rng")))
  data.frame(factory = names, status = !names %in% module_state$inactive_factories)
}

set.factory <- function(name, type, state) {
  match.arg(type, c("sampler", "monitor", "rng"))
  module_state$inactive_factories <- c(setdiff(module_state$inactive_factories, name), if (!state) name)
  invisible()
}

# The states come from R's generator, and are valid in JAGS too.
parallel.seeds <- function(factory, nchain) {
  if (!isTRUE(factory %in% get_factory_names("rng"))) {
    signal_error("factory must be one of ", toString(get_factory_names("rng")))
  }
  generate_seed <- function(chain) {
    if (factory == "base::BaseRNG") {
      list(.RNG.name = "base::Wichmann-Hill", .RNG.state = sample.int(30000, 3))
    } else {
      list(.RNG.name = factory, .RNG.state = sample.int(.Machine$integer.max, 6))
    }
  }
  lapply(seq_len(as_count(nchain, "nchain", 1)), generate_seed)
}

# The file is R code, and may hold the settings of a generator, which the engine's readers drop.
read.jagsdata <- function(file) {
  variables <- new.env(parent = baseenv())
  eval(parse(file), variables)
  as.list(variables, all.names = TRUE, sorted = TRUE)
}

read.bugsdata <- function(file) {
  call_engine("read_data", files = list(as_path(file, "file")), variables = list(), order = "RowMajor")
}

read.data <- function(file, format = c("jags", "bugs")) {
  if (match.arg(format) == "jags") read.jagsdata(file) else read.bugsdata(file)
}
