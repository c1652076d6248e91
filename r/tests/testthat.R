library(testthat)
library(essaim)

test_check("essaim")
