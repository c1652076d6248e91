# Runs scripts in a new R, with `package` on their library line, and gives what they left in the workspace.
run_script <- function(names, package = "essaim", setup = character()) {
  lines <- c(setup, unlist(lapply(testthat::test_path("scripts", names), readLines)))
  lines[lines == "library(essaim)"] <- sprintf("library(%s)", package)
  callr::r(wd = withr::local_tempdir(), args = list(lines), function(lines) {
    options(warn = 2, essaim.threads = 2)
    source(exprs = parse(text = lines))
    as.list(globalenv())
  })
}

skip_unless_installed <- function(package) {
  testthat::skip_if_not(nzchar(system.file(package = package)), paste(package, "is not installed"))
}

# Asserts that `actual` has the attributes and the type of `expected`, and begins with its fields, recursively.
expect_same_structure <- function(actual, expected, path = "result") {
  get_attributes <- function(value) attributes(value)[setdiff(sort(names(attributes(value))), c("setup", "reasons"))]
  if (is.list(expected) && !is.null(names(expected))) {
    testthat::expect_equal(head(names(actual), length(expected)), names(expected), info = path)
    testthat::expect_equal(class(actual), class(expected), info = path)
  } else {
    testthat::expect_equal(get_attributes(actual), get_attributes(expected), info = path)
    testthat::expect_equal(list(mode(actual), length(actual)), list(mode(expected), length(expected)), info = path)
  }
  for (index in if (is.list(expected)) seq_along(expected)) {
    expect_same_structure(actual[[index]], expected[[index]], paste0(path, "$", names(expected)[index] %||% index))
  }
}

# Asserts that a package's script gives the same structures and fixed values on both, and returns the two workspaces.
run_on_both <- function(package) {
  skip_unless_installed(package)
  names <- c("structure-model.R", sprintf("structure-%s.R", tolower(package)))
  runs <- list(actual = run_script(names), expected = run_script(names, package, "options(warn = 0)"))
  expect_same_structure(runs$actual$results, runs$expected$results)
  testthat::expect_equal(runs$actual$values, runs$expected$values)
  runs
}
