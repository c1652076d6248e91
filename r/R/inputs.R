# Conversion of models, data and initial values to the form that the engine reads.

# The arguments of a call that takes a model.
build_engine_inputs <- function(model, data, inits, options, order = NULL) {
  inits <- build_chain_inits(inits, options$chains %||% 8, options$seed)
  options$seed <- options$seed %||% derive_seed(inits) %||% sample.int(.Machine$integer.max, 1)
  if (!is.null(order)) {
    order <- list(column = "ColumnMajor", row = "RowMajor")[[toString(order)]] %||%
      signal_error('order must be "column" or "row"')
  }
  c(read_model_source(model), list(
    data = as_engine_data(data, "data", order),
    inits = lapply(inits, as_engine_data, "inits", order),
    options = as_engine_options(options)
  ))
}

read_model_source <- function(model) {
  if (inherits(model, "connection")) {
    model <- read_connection(model)
  } else if (is.function(model)) {
    model <- c("model", deparse(as_block(body(model)), width.cutoff = 500, control = "digits17"))
  } else if (!is.character(model) || length(model) == 0 || anyNA(model)) {
    signal_error("the model must be a file's path, a string, a connection or a function")
  } else if (length(model) == 1 && (!grepl("[{~\n]", sub("^~", "", model, useBytes = TRUE), useBytes = TRUE) ||
    (nchar(model, "bytes") < 1024 && file.exists(model)))) {
    return(list(file = as_path(model, "the model")))
  }
  list(text = paste(as_utf8(model), collapse = "\n"))
}

read_connection <- function(connection) {
  if (!isOpen(connection)) {
    on.exit(close(connection))
  }
  readLines(connection, warn = FALSE)
}

as_block <- function(code) if (is.call(code) && identical(code[[1]], quote(`{`))) code else call("{", code)

# Strings without a name are files. Data frames without a name give their columns.
as_engine_data <- function(data, argument, order = NULL) {
  if (!is.null(data) && !is.list(data) && !is.environment(data) && !is.atomic(data)) {
    signal_error(argument, " must be a named list")
  }
  data <- as.list(data)
  is_named <- nzchar(names(data) %||% character(length(data)))
  is_file <- !is_named & vapply(data, is.character, NA)
  is_frame <- !is_named & vapply(data, is.data.frame, NA)
  if (!all(is_named | is_file | is_frame)) {
    signal_error("element ", which(!(is_named | is_file | is_frame))[1], " of ", argument, " has no name")
  }
  variables <- c(data[is_named], unlist(lapply(unname(data[is_frame]), as.list), recursive = FALSE))
  variables <- variables[!vapply(variables, is.null, NA) & !startsWith(as.character(names(variables)), ".")]
  if (anyDuplicated(names(variables))) {
    signal_error(names(variables)[anyDuplicated(names(variables))], " is given twice in ", argument, kind = "data")
  }
  list(
    files = as.list(as_path(as.character(unlist(data[is_file])), argument)),
    variables = Map(as_engine_variable, variables, names(variables)),
    order = order
  )
}

# Returns an array of doubles, or an error message, which is signaled only if the model reads the variable.
as_numbers <- function(value, name) {
  if (is.data.frame(value)) {
    columns <- Map(as_numbers, value, paste0(name, "$", names(value)))
    return(Find(is.character, columns) %||% do.call(cbind, unname(columns)) %||% double())
  }
  if (is.character(value)) {
    numbers <- suppressWarnings(as.double(value))
    if (all(is.na(numbers) == is.na(value))) {
      return(structure(numbers, dim = dim(value)))
    }
    return(as_utf8(paste0(name, " is text; convert it with factor() if it names groups, or else with as.numeric()")))
  }
  if (!typeof(value) %in% c("logical", "integer", "double")) {
    return(as_utf8(paste0(name, " is of class ", class(value)[1], ", and not a number, a vector or an array")))
  }
  if (is.double(value) && !is.object(value)) value else structure(as.double(value), dim = dim(value))
}

# Factors and text keep their labels. The engine reads text by the rules for the cells of a table.
as_engine_variable <- function(value, name) {
  if (is.factor(value) && is.null(dim(value))) {
    list(codes = as.double(value), levels = as.list(as_utf8(levels(value))))
  } else if (is.character(value)) {
    cells <- as_utf8(replace(as.vector(value), is.na(value), ""))
    list(cells = as.list(cells), extents = as.list(dim(value) %||% length(value)))
  } else {
    as_numbers(value, name)
  }
}

# The JAGS interfaces also accept variable names, and look them up in the caller's environment.
resolve_data_names <- function(data, caller) {
  is_name <- function(item) is.character(item) && length(item) == 1
  if (is.environment(data) || !is.null(names(data)) || length(data) == 0 || !all(vapply(data, is_name, NA))) {
    return(data)
  }
  look_up_variable <- function(name) {
    get0(name, caller) %||%
      if (!file.exists(name)) signal_error("data names ", name, ", which does not exist", kind = "data")
  }
  values <- lapply(stats::setNames(nm = unlist(data)), look_up_variable)
  c(values, as.list(names(Filter(is.null, values))))
}

# A list with the starting values of each chain.
build_chain_inits <- function(inits, chains, seed) {
  if (is.function(inits)) {
    generate_inits <- function(chain) if ("chain" %in% names(formals(inits))) inits(chain = chain) else inits()
    with_seed(seed, lapply(seq_len(as_count(chains, "the number of chains", 1)), generate_inits))
  } else if (length(inits) == 0) {
    list()
  } else if (is.null(names(inits)) || all(vapply(inits, is_bare_list, NA))) {
    unname(as.list(inits))
  } else {
    list(inits)
  }
}

is_bare_list <- function(value) is.list(value) && !is.data.frame(value)

# A seed must also fix random starting values, and restore the state of R's generator.
with_seed <- function(seed, code) {
  if (!is.null(seed)) {
    previous_seed <- globalenv()$.Random.seed
    set.seed(as_count(seed, "seed") %% .Machine$integer.max)
    on.exit(restore_seed(previous_seed))
  }
  code
}

restore_seed <- function(seed) {
  workspace <- globalenv()
  if (is.null(seed)) rm(".Random.seed", envir = workspace) else workspace$.Random.seed <- seed
}

# Scripts for JAGS fix their draws by .RNG.seed or .RNG.state in each chain's starting values.
derive_seed <- function(inits) {
  seeds <- unlist(lapply(Filter(is.list, inits), function(chain) chain[c(".RNG.seed", ".RNG.state")]))
  if (is.numeric(seeds)) {
    Reduce(function(hash, seed) (69069 * hash + floor(seed)) %% .Machine$integer.max, seeds[is.finite(seeds)], 0)
  }
}
