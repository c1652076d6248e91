//! Reductions of long ranges in loops, which lowering shares between iterations.

use std::ops::ControlFlow;

use essaim_compiler::{CompileOptions, compile_with_progress};
use essaim_data::{Array, Data};

use crate::oracle::{CheckStats, check_against_reference};

fn build_data(row_count: usize) -> Data {
    let mut data = Data::default();
    let build_values = |count: usize| (0..count).map(|index| 1.0 + 0.05 * (index as f64).powi(2).sin()).collect();
    data.insert("N", Array::scalar(row_count as f64));
    data.insert("y", Array::vector(build_values(row_count)));
    data.insert("X", Array { extents: vec![row_count, 2], values: build_values(2 * row_count) });
    data
}

fn format_model(statistic: &str) -> String {
    format!(
        "model {{ a ~ dunif(0, 1)
            for (t in 1:N) {{
                e[t] <- 1 + 0.01 * sin(a * t)
                for (j in 1:2) {{ s[t, j] <- {statistic} }}
                y[t] ~ dt(a * s[t, 1] - s[t, 2], 1, 4)
            }}
        }}"
    )
}

const STATISTICS: [&str; 8] = [
    "sum(e[1:t])",
    "prod(e[t:N])",
    "mean(e[max(1, t - 70):t])",
    "max(X[1:t, j]) + min(X[t:N, 3 - j])",
    "sum(X[1:t, j])",
    "(X[t, j] - mean(X[, j])) / sd(X[, j])",
    "sd(X[2:N, j])",
    "X[t, j] / length(X[, j])",
];

#[test]
fn matches_reference_interpreter() {
    for statistic in STATISTICS {
        let mut stats = CheckStats::default();
        assert_eq!(check_against_reference(&format_model(statistic), &build_data(130), 8, 1, &mut stats), Ok(()));
        assert!(stats.density_count > 0 && stats.skipped_model_count == 0, "{statistic}: {stats:?}");
    }
}

/// The compiler reports progress after a fixed amount of work, so the reports measure its complexity.
#[test]
fn work_grows_far_slower_than_square_of_length() {
    for statistic in STATISTICS {
        let file = essaim_syntax::parse(&format_model(statistic)).unwrap();
        let [short_count, long_count] = [750, 3000].map(|row_count| {
            let mut report_count = 1;
            let mut count_report = |_| {
                report_count += 1;
                ControlFlow::Continue(())
            };
            let options = CompileOptions::default();
            assert!(compile_with_progress(&file, &build_data(row_count), &options, &mut count_report).unwrap().is_ok());
            report_count
        });
        assert!(long_count < 6 * short_count, "{statistic}: {short_count} and {long_count} reports");
    }
}
