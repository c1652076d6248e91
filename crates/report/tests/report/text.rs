use essaim_report::text::{Table, format_list, format_with_error, join_names, join_paragraphs};
use essaim_report::{Number, format_cells, format_text_histogram};
use essaim_statistics::Summary;

use crate::fixtures::{TestFit, simulate_ar1};

#[test]
fn rounds_to_digits_of_standard_error() {
    let cases = [
        (3.06421, 0.004, "3.064"),
        (3.06421, 0.0012, "3.0642"),
        (0.9996, 0.004, "1.000"),
        (-0.0004, 0.004, "0.000"),
        (-0.05, 0.004, "-0.050"),
        (12345.6, 30.0, "12346"),
        (1.23456e-9, 4e-12, "1.235e-9"),
        (3e-15, 4e-12, "0"),
        (-1.23456e12, 4e9, "-1.235e12"),
        (1e6 + 0.001234, 3e-5, "1000000.00123"),
        (2.5, 0.0, "2.5"),
        (1200.0, 0.0, "1200"),
        (0.0, 0.0, "0"),
        (1.0 / 3.0, f64::NAN, "0.333333"),
        (f64::NAN, 1.0, "–"),
        (f64::NEG_INFINITY, 1.0, "-∞"),
    ];
    for (value, se, expected) in cases {
        assert_eq!(Number::with_error(value, se).to_string(), expected);
    }
}

fn format_row([mean, sd, q2_5, median, q97_5, mcse]: [f64; 6], is_discrete: bool) -> String {
    let summary = Summary { mean, sd, q2_5, median, q97_5, mcse, ess_bulk: 999.7, ess_tail: 900.0, rhat: 1.0012 };
    format_cells(&summary, is_discrete).map(|cell| cell.to_string()).join(" ")
}

#[test]
fn preserves_significant_digits_of_quantiles() {
    assert_eq!(format_row([40.071, 2.44, 36.0, 40.0, 46.0, 0.04], true), "40.07 2.44 36 40 46 0.04 999 1.001");
    // The large MCSE of a heavy-tailed variable must not round its quantiles to zero.
    assert_eq!(
        format_row([912.0, 3e4, 0.000_31, 0.52, 14.26, 800.0], false),
        "912 30000 0.00031 0.52 14.3 800 999 1.001"
    );
}

#[test]
fn formats_text_histograms() {
    let mut fit = TestFit::with_chain_count(1);
    fit.add_variable("die", [1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 4.0]);
    fit.add_variable("constant", [1.5; 10]);
    fit.add_variable("outlier", simulate_ar1(40_000, 1, 0.0).into_iter().chain([1e6]));
    let lines: Vec<String> = fit.variables().iter().map(|variable| format_text_histogram(variable, 5)).collect();
    assert_eq!(lines, ["█▄ ▂ ", "     ", "▁▅█▅▁"]);
}

#[test]
fn aligns_columns_by_display_width() {
    let mut table = Table::new("name", ["mean", "sd"]);
    table.add_row("東京都", ["1.5", "0.25"]);
    table.add_row("b", ["-100.0"]);
    assert_eq!(table.to_string(), "name      mean    sd\n東京都     1.5  0.25\nb       -100.0\n");
}

#[test]
fn omits_zero_or_undefined_standard_error() {
    assert_eq!(format_with_error(3.06421, 0.004), "3.064 ± 0.004");
    assert_eq!(format_with_error(2.5, 0.0), "2.5");
    assert_eq!(format_with_error(2.5, f64::NAN), "2.5");
}

#[test]
fn counts_omitted_names() {
    assert_eq!(join_names(["a", "b"], 2), "a, b");
    assert_eq!(join_names(["a", "b", "c", "d", "e"], 2), "a, b and 3 more");
}

#[test]
fn skips_empty_lists_between_paragraphs() {
    let paragraphs = [format_list("Plan", ["a", "b"]), format_list("Kernels", [""; 0]), Some("Seed: 1.\n".into())];
    assert_eq!(join_paragraphs(paragraphs), "Plan\n  a\n  b\n\nSeed: 1.\n");
}
