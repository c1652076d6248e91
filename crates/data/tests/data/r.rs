use essaim_data::{Order, ReadOptions};

use crate::*;

#[test]
fn infers_array_order_from_list_syntax() {
    let (column_major, row_major) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    let ambiguous = "list(y = structure(c(1,2,3,4,5,6), .Dim = c(2,3)))";
    let winbugs = "list(y = structure(.Data = c(1,2,3,4,5,6), .Dim = c(2,3)))";
    assert_error_in_y(ambiguous, 1, "state the array order");
    for (text, order, values, note) in [
        (ambiguous, Some(Order::RowMajor), row_major, "row by row"),
        (winbugs, None, row_major, "WinBUGS"),
        (winbugs, Some(Order::ColumnMajor), column_major, "as asked"),
        ("list(y = structure(.Data = 1:6, .Dim = c(2,3)))", None, column_major, "as R writes"),
        ("y <- structure(.Data = c(1,2,3,4,5,6), .Dim = c(2,3))", Some(Order::RowMajor), column_major, "dump"),
    ] {
        let data = read_with_options(text, &ReadOptions { order, as_matrix: None });
        assert_eq!(get_array(&data, "y").values, values, "{text}");
        assert!(data.notes()[0].contains(note), "{:?}", data.notes());
    }
    assert_eq!(get_array(&read_content("list(y = structure(c(1,2), .Dim = c(2,1)))"), "y").extents, [2, 1]);
}

#[test]
fn reads_columns_of_dumped_data_frame() {
    let data = read_content(
        r#"d <-
structure(list(f = structure(c(2L, 1L, NA), levels = c("low", "high"), class = "factor"),
s = c("b", NA, "a"), ok = c(TRUE, FALSE, NA), down = -1:-3, named = c(a = 1, `b c` = NA_real_, d = -Inf)),
class = "data.frame", row.names = c(NA, -3L))"#,
    );
    assert_vector(&data, "f", &[2.0, 1.0, NA]);
    assert_eq!(data.levels("f").unwrap(), ["low", "high"]);
    assert_vector(&data, "s", &[2.0, NA, 1.0]);
    assert_vector(&data, "ok", &[1.0, 0.0, NA]);
    assert_vector(&data, "down", &[-1.0, -2.0, -3.0]);
    assert_vector(&data, "named", &[1.0, NA, f64::NEG_INFINITY]);
}

#[test]
fn reads_legacy_syntax() {
    assert_vector(&read_content("\"y\" <-\nas.integer(c(1, 2))\nz = numeric(0)"), "y", &[1.0, 2.0]);
    assert_vector(&read_content("structure(list(3, 4), .Names = c(\"x\", \"y\"))"), "y", &[4.0]);
    assert_vector(
        &read_content("Initial values, chain 1\n\nlist(y = .5, .RNG.name = \"base::Mersenne-Twister\")"),
        "y",
        &[0.5],
    );
}

#[test]
fn reports_cause_of_each_error() {
    assert_error_in_y("N <- 3\ny <- matrix(c(1, \")\"), 2)", 2, "matrix()");
    assert_error_in_y("y <- c(1, \"<2\")", 1, "y[2] is the text \"<2\"");
    assert_error_in_y("y <- c(1, na)", 1, "\"na\"");
    assert_error_in_y("y <- structure(1:5, dim = 2:3)", 1, "5 values, which do not fit its dimensions 2 × 3");
    assert_rejected("list(N = 3\n y = 2)", "f:2: expected a comma or )");
    assert_rejected("y <- 1/3", "\"/3\"");
    assert_rejected("list(1, 2)", "has a name");
    assert_rejected("y <- 1:1e12", "limit");
    assert_rejected(format!("y <- {}", "c(".repeat(100_000)), "limit of 64");
    assert_rejected([0x1F, 0x8B, 8, 0], "dump(");
}

#[test]
fn fills_arrays_from_rectangle_headers() {
    let data = read_content("list(N = 2)\nA[,2,1] y[] A[ , 1, 2]\n1 2 3\n4 NA\n6\nEND\n");
    assert_eq!(
        get_array(&data, "A"),
        &Array { extents: vec![2, 2, 2], values: vec![NA, NA, 1.0, 4.0, 3.0, 6.0, NA, NA] }
    );
    assert_vector(&data, "y", &[2.0, NA]);
    assert_vector(&data, "N", &[2.0]);
    assert_rejected("y[] x[]\n1 2\n3\n4 5\n6\nEND", "f:3: this row does not have 2 values");
    assert_error_in_y("y[,1] y[,1]\n1 2\nEND", 1, "twice");
    assert_error_in_y("y[,2000000000]\n1\nEND", 1, "limit");
}

#[test]
fn skips_functions_and_formulas() {
    let content = "y <-\nfunction (a, b = c(1, 2)) \n{\n  # it's a }\n  paste(\")\", a)\n}\nshort <- function(x) x +\n 1\n\
                   model <-\nlog(y) ~ a + \n  (1 | g)\nsettings <- list(terms = ~a, n = 2)\nx <- 3";
    assert_vector(&read_content(content), "x", &[3.0]);
    assert_error_in_y(content, 2, "is a function");
    assert_error_in_y("y <- a ~ b", 1, "is a formula");
    assert_rejected("y <- function() {\nx <- 3", "a closing bracket");
}

#[test]
fn reads_hexadecimal_numbers() {
    let data = read_content("y <- c(0x1.999999999999ap-4, -0x1.8p+1, 0x0p+0, 0xFFL, 0)");
    assert_vector(&data, "y", &[0.1, -3.0, 0.0, 255.0, 0.0]);
}

#[test]
fn reads_data_frame_beside_other_variables() {
    let data = read_content("x <- 7\nd <- structure(list(x = 1:2, y = c(3, 4)), class = \"data.frame\")");
    assert_vector(&data, "x", &[7.0]);
    assert_vector(&data, "y", &[3.0, 4.0]);
}
