# Calls into Rust, and the conditions that they signal.

# The fit of the last run that was interrupted, or that could not be written.
partial_results <- new.env(parent = emptyenv())

`%||%` <- function(value, fallback) if (is.null(value)) fallback else value

# The closures of a saved jags.model() call this function by name, so its name and arguments are stored format.
call_engine <- function(call, ...) {
  check_response(.Call(C_handle_request, list(call = call, ...)))
}

check_response <- function(response) {
  if (!is.list(response) || is.null(response[["error_kind"]])) {
    return(response)
  }
  fit <- if (!is.null(response$fit)) store_partial_fit(response$fit)
  signal_error(response$message, kind = response$error_kind, fit = fit)
}

sample_with_engine <- function(call, ..., progress = TRUE) {
  new_fit(call_engine_with_progress(call, ..., progress = progress))
}

# An interrupt is deferred until the engine has stopped, so that the draws are not lost.
call_engine_with_progress <- function(call, ..., progress = TRUE, returns_fit = TRUE) {
  line <- new_progress_line(progress)
  on.exit(line$clear())
  interrupted <- FALSE
  observer <- function(stage, elapsed, remaining) {
    interrupted <<- tryCatch(allowInterrupts(!is.null(.Call(C_check_interrupt))), interrupt = function(condition) TRUE)
    if (!interrupted) line$show(stage, elapsed, remaining)
    !interrupted
  }
  request <- list(call = call, observer = observer, ...)
  suspendInterrupts({
    response <- .Call(C_handle_request, request)
    if (interrupted && returns_fit) {
      store_partial_fit(response[["fit"]] %||% if (is.null(response[["error_kind"]])) response)
    }
  })
  if (interrupted) {
    line$clear()
    resignal_interrupt(if (returns_fit) partial_results$fit)
  }
  check_response(response)
}

resignal_interrupt <- function(fit) {
  signalCondition(structure(list(message = "", call = NULL, fit = fit), class = c("interrupt", "condition")))
  if (!is.null(fit)) {
    message("Interrupted. essaim_rescue() gives the draws so far.")
  }
  invokeRestart("abort")
}

store_partial_fit <- function(response) {
  partial_results$fit <- if (!is.null(response)) new_fit(response)
  partial_results$fit
}

essaim_rescue <- function() {
  partial_results$fit %||% signal_error("no interrupted or unsaved run has left draws to rescue")
}

# At the console the line is redrawn in place. In a log, one line is written per minute.
new_progress_line <- function(is_enabled) {
  initial_delay <- 1
  console_interval <- 0.5
  log_interval <- 60
  width <- 60
  next_update <- if (!isTRUE(is_enabled)) Inf else if (interactive()) initial_delay else log_interval
  is_drawn <- FALSE
  show <- function(stage, elapsed, remaining) {
    if (elapsed >= next_update) {
      estimate <- if (isTRUE(remaining < 1e9)) paste0(", about ", format_duration(remaining), " left")
      text <- paste0(format_duration(elapsed), " ", stage, estimate)
      is_drawn <<- interactive()
      next_update <<- elapsed + if (is_drawn) console_interval else log_interval
      if (is_drawn) message("\r", formatC(text, width = -width), appendLF = FALSE) else message(text)
    }
  }
  clear <- function() {
    if (is_drawn) message("\r", strrep(" ", width), "\r", appendLF = FALSE)
    is_drawn <<- FALSE
  }
  list(show = show, clear = clear)
}

format_duration <- function(seconds) {
  sprintf("%d:%02d:%02d", seconds %/% 3600, seconds %/% 60 %% 60, floor(seconds %% 60))
}

signal_error <- function(..., kind = "usage", fit = NULL) {
  # R truncates messages at 1,000 characters by default, and one message lists all of a model's errors.
  previous_options <- options(warning.length = 8170)
  on.exit(options(previous_options))
  stop(errorCondition(paste0(...), fit = fit, class = c(paste0("essaim_", kind, "_error"), "essaim_error")))
}

# Signals a result's notes, warnings and reasons. `reported` holds the notes and warnings that were already signaled.
signal_diagnostics <- function(result, reported = character()) {
  for (note in setdiff(result$notes, reported)) {
    message(note)
  }
  for (text in setdiff(result$warnings, reported)) {
    warning(warningCondition(text, class = "essaim_warning"))
  }
  if (length(result$reasons) > 0) {
    warning(warningCondition(format_unreliable(result$reasons), class = c("essaim_untrusted", "essaim_warning")))
  }
  result
}

format_unreliable <- function(reasons) paste0("do not trust this answer: ", reasons, collapse = "\n")

# Rust requires UTF-8. Text with no declared encoding is unchanged if it is valid UTF-8, whatever the locale.
as_utf8 <- function(text) {
  needs_conversion <- Encoding(text) == "latin1" | !validUTF8(text)
  text[needs_conversion] <- iconv(enc2utf8(text[needs_conversion]), "UTF-8", "UTF-8", sub = "byte")
  text
}

as_path <- function(path, argument) {
  if (!is.character(path) || anyNA(path)) {
    signal_error(argument, " must be a path")
  }
  as_utf8(path.expand(path))
}

# The options that were given, as the engine reads them.
as_engine_options <- function(options) {
  options$threads <- options$threads %||% getOption("essaim.threads")
  if (inherits(options$max_time, "difftime")) {
    options$max_time <- as.double(options$max_time, units = "secs")
  }
  options <- options[!vapply(options, is.null, NA)]
  for (name in intersect(c("monitor", "kernel", "proposal"), names(options))) {
    options[[name]] <- as.list(as_names(options[[name]], name))
  }
  if (!is.null(options$out)) {
    options$out <- as_path(options$out, "out")
  }
  # Even an empty list must have names.
  stats::setNames(options, as.character(names(options)))
}

as_names <- function(names, argument) {
  names <- unlist(names, use.names = FALSE)
  if (!is.character(names) || anyNA(names)) {
    signal_error(argument, " must be text")
  }
  as_utf8(names)
}

as_count <- function(value, argument, minimum = 0) {
  if (!is.numeric(value) || length(value) != 1 || !is.finite(value) || value < minimum) {
    signal_error(argument, " must be a number of at least ", minimum)
  }
  floor(value)
}
