//! A fit as text.

use std::collections::HashMap;
use std::path::Path;

use essaim_report::text::{Table, format_estimate, format_list, format_with_error, join_paragraphs};
use essaim_report::{HEADINGS, Number, UNRELIABLE_MEAN_MARK, UNRELIABLE_MEAN_NOTE};

use crate::{Criteria, Estimates, Evidence, Fit, UpdateSummary};

const HISTOGRAM_WIDTH: usize = 12;
/// The maximum number of rows in the summary table if an output directory holds all of them.
const MAX_ROWS_IF_SAVED: usize = 60;
const MAX_ROUNDS: usize = 60;
const MAX_LIKELY_VALUES: usize = 12;

/// Formats the summary table, the evidence, the information criteria and the run's metadata.
///
/// `estimates` adds a table of Bayes estimates, and holds the probability of their intervals. `includes_plan` adds the
/// plan and the statistics of the kernels or rounds. If the fit was saved in `output_directory`, a long summary table
/// is truncated and refers to that directory.
pub fn format_fit(
    fit: &Fit,
    estimates: Option<(&[Estimates], f64)>,
    includes_plan: bool,
    output_directory: Option<&Path>,
) -> String {
    format_fit_with_names(fit, &fit.names().collect::<Vec<_>>(), estimates, includes_plan, output_directory)
}

/// [`format_fit`] with other `names` for the rows of the summary table, such as [`Fit::format_labeled_names`].
pub fn format_fit_with_names(
    fit: &Fit,
    names: &[String],
    estimates: Option<(&[Estimates], f64)>,
    includes_plan: bool,
    output_directory: Option<&Path>,
) -> String {
    let options = fit.options();
    let includes_kernels = includes_plan || !options.kernel.is_empty() || !options.proposal.is_empty();
    let includes_rounds = includes_plan || options.scheme.is_some();
    join_paragraphs([
        Some(format_summary_table(fit, names, output_directory)),
        format_evidence(fit),
        fit.update_summary().map(format_update),
        fit.criteria().map(format_criteria),
        estimates.map(|(estimates, probability)| format_bayes_estimates(fit, estimates, probability)),
        includes_plan.then(|| format_list("Plan", fit.plan())).flatten(),
        includes_kernels.then(|| format_kernels(fit)).flatten(),
        includes_rounds.then(|| format_rounds(fit)).flatten(),
        Some(format_footer(fit, output_directory)),
    ])
}

fn format_summary_table(fit: &Fit, names: &[String], output_directory: Option<&Path>) -> String {
    let row_count = fit.summaries().len();
    let max_row_count = if output_directory.is_some() { MAX_ROWS_IF_SAVED } else { row_count };
    // Weighted draws have no R-hat, which is the last heading.
    let cell_count = HEADINGS.len() - usize::from(fit.weights().is_some());
    let mut table = Table::new("", &HEADINGS[..cell_count]);
    let reliable_means = fit.check_means();
    for (column, name) in names.iter().enumerate().take(max_row_count) {
        let mut cells = fit.cells(column).map(|cell| cell.to_string());
        if !reliable_means[column] {
            cells[0].push_str(UNRELIABLE_MEAN_MARK);
        }
        table.add_row(name, cells.into_iter().take(cell_count).chain([fit.text_histogram(column, HISTOGRAM_WIDTH)]));
    }
    let has_marks = reliable_means.iter().take(max_row_count).any(|is_reliable| !is_reliable);
    let table = if has_marks { format!("{table}{UNRELIABLE_MEAN_NOTE}\n") } else { table.to_string() };
    match output_directory {
        Some(directory) if row_count > max_row_count => {
            let omitted_count = row_count - max_row_count;
            format!("{table}For the other {omitted_count} rows: essaim summary {}\n", directory.display())
        }
        _ => table,
    }
}

fn format_evidence(fit: &Fit) -> Option<String> {
    let Some(evidence) = fit.log_evidence() else {
        return fit.evidence_note().map(|reason| format!("There is no evidence: {reason}\n"));
    };
    // Too few particles can also give a standard error of zero.
    let is_exact = evidence.se == 0.0 && fit.verdict().is_reliable();
    let notes: Vec<&str> = is_exact.then_some("exact").into_iter().chain(fit.evidence_note()).collect();
    let suffix = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) };
    Some(format!("Log evidence: {}{suffix}\n", format_with_error(evidence.estimate, evidence.se)))
}

fn format_update(update: &UpdateSummary) -> String {
    let format_line = |evidence: Evidence| {
        format!("Log evidence of the new data, given the old: {}\n", format_with_error(evidence.estimate, evidence.se))
    };
    format!("{}\n{}", update.note, update.log_evidence.map(format_line).unwrap_or_default())
}

fn format_criteria(criteria: &Criteria) -> String {
    let mut table = Table::new("", ["criterion", "parameters", "elpd"]);
    for (name, score) in [("LOO", criteria.loo), ("WAIC", criteria.waic)] {
        if let Some(score) = score {
            table.add_row(name, [score.information_criterion, score.parameters, score.elpd].map(format_estimate));
        }
    }
    for (name, dic) in [("DIC (Plummer)", criteria.plummer_dic), ("DIC (variance)", criteria.dic)] {
        if let Some(dic) = dic {
            table.add_row(name, [dic.dic, dic.penalty].map(format_estimate));
        }
    }
    format!("{table}{}\n", criteria.conditioning)
}

fn format_bayes_estimates(fit: &Fit, rows: &[Estimates], probability: f64) -> String {
    let interval_heading = format!("shortest {}%", Number::with_error(100.0 * probability, 0.0));
    let headings = ["mean", "squared loss", "median", "absolute loss", "mode", "0-1 loss", &interval_heading];
    let mut table = Table::new("", headings);
    let mcse_by_name: HashMap<String, f64> =
        fit.names().zip(fit.summaries().iter().map(|summary| summary.mcse)).collect();
    for row in rows {
        table.add_row(&row.name, format_estimate_cells(row, mcse_by_name[&row.name]));
    }
    let likely_values = rows.iter().filter(|row| !row.likely_values.is_empty()).map(format_likely_values);
    join_paragraphs([Some(table.to_string()), format_list("Likely values", likely_values)])
}

fn format_estimate_cells(row: &Estimates, mcse: f64) -> [String; 7] {
    let is_discrete = !row.likely_values.is_empty();
    let format_value = |value: f64| Number::with_error(value, if is_discrete { 0.0 } else { mcse }).to_string();
    let [squared_loss, absolute_loss, zero_one_loss] =
        [row.mean, row.median, row.mode].map(|estimate| Number::significant(estimate.expected_loss, 3).to_string());
    let mean = Number::with_error(row.mean.value, mcse).to_string();
    let median = format_value(row.median.value);
    let mode = match row.mode_tolerance {
        0.0 => format_value(row.mode.value),
        tolerance => format_with_error(row.mode.value, tolerance),
    };
    let interval = format!("{} to {}", format_value(row.interval.0), format_value(row.interval.1));
    [mean, squared_loss, median, absolute_loss, mode, zero_one_loss, interval]
}

fn format_likely_values(row: &Estimates) -> String {
    let values = row.likely_values.iter().take(MAX_LIKELY_VALUES);
    let entries: Vec<String> = values.map(|(value, probability)| format!("{value} ({probability:.3})")).collect();
    let ellipsis = if row.likely_values.len() > MAX_LIKELY_VALUES { ", ..." } else { "" };
    format!("{}: {}{ellipsis}", row.name, entries.join(", "))
}

fn format_kernels(fit: &Fit) -> Option<String> {
    let lines = fit.statistics().kernels.iter().map(|kernel| {
        let acceptance = kernel.acceptance.map(|rate| format!(": {:.1}% accepted", 100.0 * rate)).unwrap_or_default();
        format!("{} on {}{acceptance}", kernel.kernel, kernel.unknowns)
    });
    format_list("Kernels", lines)
}

fn format_rounds(fit: &Fit) -> Option<String> {
    let rounds = &fit.statistics().rounds;
    let mut table = Table::new("round", ["particles", "ESS", "perplexity", "Pareto k", "log evidence"]);
    for (round_number, round) in (1..).zip(rounds).take(MAX_ROUNDS) {
        let name = format!("{round_number}{}", if round.kept { "" } else { " (adapting)" });
        let cells = [
            Number::fixed(round.particles as f64, 0),
            Number::fixed(round.ess, 0),
            Number::fixed(round.perplexity, 2),
            Number::fixed(round.pareto_k.unwrap_or(f64::NAN), 2),
            Number::fixed(round.log_evidence.unwrap_or(f64::NAN), 3),
        ];
        table.add_row(&name, cells);
    }
    match rounds.len() {
        0 => None,
        1..=MAX_ROUNDS => Some(table.to_string()),
        round_count => Some(format!("{table}These are the first {MAX_ROUNDS} of {round_count} rounds.\n")),
    }
}

fn format_footer(fit: &Fit, output_directory: Option<&Path>) -> String {
    let metadata: Vec<String> = fit.facts().iter().map(|(name, value)| format!("{name}: {value}.")).collect();
    let assessment =
        if fit.verdict().is_reliable() { "The answer passed its checks." } else { "The answer must not be trusted." };
    let report_path = output_directory.map(|directory| directory.join("report.html"));
    let report_note = report_path.map(|path| format!(" Plots are in {}", path.display())).unwrap_or_default();
    format!("{}\n{assessment}{report_note}\n", metadata.join(" "))
}
