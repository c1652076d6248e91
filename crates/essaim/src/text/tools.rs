//! Model checks, comparisons, races and convergence experiments as text.

use std::iter;

use essaim_report::Number;
use essaim_report::text::{Table, format_estimate, format_list, format_with_error, join_names, join_paragraphs};

use crate::Check;
use crate::tools::benchmark::{Entrant, Race, RaceSeries};
use crate::tools::compare::{Comparison, Rank};
use crate::tools::converge::Convergence;

const MAX_LISTED_NAMES: usize = 12;
/// The convergence tables round values to this fraction of the stationary standard deviation.
const RELATIVE_RESOLUTION: f64 = 0.002;
/// The table of Gelman-Rubin factors has one row for this many chain lengths.
const GELMAN_RUBIN_STRIDE: usize = 5;

/// Formats the variables of a checked model, its unused data, its monitors and its plan.
pub fn format_check(check: &Check) -> String {
    let description = &check.description;
    let mut table = Table::new("", ["size", "observed", "unknown", "derived"]);
    for variable in &description.variables {
        let extents: Vec<String> = variable.extents.iter().map(usize::to_string).collect();
        let counts = [variable.observed, variable.unknown, variable.derived];
        let count_cells = counts.map(|count| if count == 0 { String::new() } else { count.to_string() });
        table.add_row(&variable.name, iter::once(extents.join(" x ")).chain(count_cells));
    }
    join_paragraphs([
        Some(table.to_string()),
        format_name_line("Unused data", &description.unused_data),
        format_name_line("Monitored", &check.monitored),
        format_list("Plan", description.iter_plan_sentences().chain(&check.plan)),
    ])
}

fn format_name_line(heading: &str, names: &[String]) -> Option<String> {
    let joined = join_names(names.iter().map(String::as_str), MAX_LISTED_NAMES);
    (!names.is_empty()).then(|| format!("{heading}: {joined}\n"))
}

/// Formats one table for each ranking that is not empty.
pub fn format_comparison(comparison: &Comparison) -> String {
    let elpd_headings = ["elpd", "difference", "parameters"];
    join_paragraphs([
        format_ranking("LOO", elpd_headings, &comparison.loo),
        format_ranking("WAIC", elpd_headings, &comparison.waic),
        format_ranking("DIC", ["DIC", "difference", "parameters"], &comparison.dic),
        format_ranking("Evidence", ["log evidence", "log Bayes factor", "probability"], &comparison.evidence),
        Some("The best fit comes first. Each ± is one standard error.\n".into()),
    ])
}

fn format_ranking(title: &str, headings: [&str; 3], ranks: &[Rank]) -> Option<String> {
    let mut table = Table::new(title, headings);
    for rank in ranks {
        let estimates = [rank.score, rank.difference].into_iter().chain(rank.parameters).chain(rank.probability);
        table.add_row(&rank.name, estimates.map(format_estimate));
    }
    (!ranks.is_empty()).then(|| table.to_string())
}

/// Formats the speed and the posterior means of each entrant, and whether the entrants agree.
pub fn format_race(race: &Race) -> String {
    let speeds = tabulate_speeds(&race.entrants);
    let means = tabulate_means(&race.entrants);
    let agreement = race.widest_gap.as_ref().map_or_else(String::new, |difference| {
        let conclusion = if race.agree { "agree within their errors" } else { "disagree" };
        format!(
            "The answers {conclusion}: the largest difference is {:.1} standard errors, in {}.\n",
            difference.standard_errors, difference.quantity
        )
    });
    format!("{speeds}\n{means}\nTarget ESS: {}. Seed: {}.\n{agreement}", race.target_ess, race.seed)
}

/// Formats the seconds of each entrant, with a row for each value of the setting.
pub fn format_race_series(series: &RaceSeries) -> String {
    let mut names: Vec<&String> = Vec::new();
    for entrant in series.races.iter().flat_map(|race| &race.entrants) {
        if !names.contains(&&entrant.name) {
            names.push(&entrant.name);
        }
    }
    let mut table = Table::new(&series.setting, &names);
    for (value, race) in iter::zip(&series.values, &series.races) {
        let format_seconds = |name: &&String| {
            let entrant = race.entrants.iter().find(|entrant| entrant.name == **name);
            entrant.map_or_else(String::new, |entrant| Number::significant(entrant.seconds, 3).to_string())
        };
        table.add_row(&value.to_string(), names.iter().map(format_seconds));
    }
    format!("The seconds that each entrant took\n{table}")
}

fn tabulate_speeds(entrants: &[Entrant]) -> Table {
    let mut table = Table::new("", ["seconds", "evaluations", "ESS", "ESS a second"]);
    for entrant in entrants {
        let cells = [
            Number::significant(entrant.seconds, 3),
            Number::fixed(entrant.evaluations as f64, 0),
            Number::fixed(entrant.ess, 0),
            Number::fixed(entrant.ess_per_second, 0),
        ];
        table.add_row(&entrant.name, cells);
    }
    table
}

fn tabulate_means(entrants: &[Entrant]) -> Table {
    let mut table = Table::new("mean", entrants.iter().map(|entrant| &entrant.name));
    let parameters = entrants.first().map_or(&[][..], |first| &first.parameters);
    for (index, parameter) in parameters.iter().enumerate() {
        let cells = entrants.iter().map(|entrant| match entrant.parameters.get(index) {
            Some(row) => format_with_error(row.summary.mean, row.summary.mcse),
            None => String::new(),
        });
        table.add_row(&parameter.name, cells);
    }
    if entrants.iter().any(|entrant| entrant.log_evidence.is_some()) {
        let cells = entrants.iter().map(|entrant| match entrant.log_evidence {
            Some(evidence) => format_with_error(evidence.estimate, evidence.se),
            None => String::new(),
        });
        table.add_row("log evidence", cells);
    }
    table
}

/// Formats the plan, the stationary distribution and the results of the four experiments.
pub fn format_convergence(convergence: &Convergence) -> String {
    let Convergence { variable, limit: stationary, seed, .. } = convergence;
    let [mean, sd] = [stationary.mean, stationary.variance.sqrt()].map(|value| round_value(convergence, value));
    join_paragraphs([
        format_list("Plan", &convergence.plan),
        Some(format!("{variable} has mean {mean} and sd {sd}. {}\n", stationary.origin)),
        Some(format_running_averages(convergence)),
        Some(format_step_distributions(convergence)),
        Some(format_central_limit(convergence)),
        Some(format_gelman_rubin(convergence)),
        Some(format!("Seed: {seed}.\n")),
    ])
}

fn round_value(convergence: &Convergence, value: f64) -> Number {
    Number::with_error(value, RELATIVE_RESOLUTION * convergence.limit.variance.sqrt())
}

fn format_running_averages(convergence: &Convergence) -> String {
    let chain_length = convergence.chain.len();
    let powers_of_four = iter::successors(Some(1), |power| Some(4 * power));
    let mut table = Table::new("steps", ["one chain", "independent draws"]);
    for step_count in powers_of_four.take_while(|&power| power < chain_length).chain([chain_length]) {
        let averages = [&convergence.chain, &convergence.independent]
            .map(|draws| draws[..step_count].iter().sum::<f64>() / step_count as f64);
        table.add_row(&step_count.to_string(), averages.map(|average| round_value(convergence, average)));
    }
    format!("The running average\n{table}")
}

fn format_step_distributions(convergence: &Convergence) -> String {
    let mut table = Table::new("steps", ["mean", "distance"]);
    for distribution in &convergence.laws {
        let cells = [round_value(convergence, distribution.mean), Number::fixed(distribution.distance, 3)];
        table.add_row(&distribution.steps.to_string(), cells);
    }
    let conclusion = match convergence.suggested_warmup {
        Some(step_count) => format!("which suggests a warm-up of {step_count} steps"),
        None => "and the chains did not come that close".to_owned(),
    };
    format!(
        "The distribution over {} chains from one initial state\n{table}\
         Sampling error alone leaves a distance of up to {:.3}, {conclusion}.\n",
        convergence.experiments.replicates, convergence.noise
    )
}

fn format_central_limit(convergence: &Convergence) -> String {
    let variances = [convergence.error_variance, convergence.asymptotic_variance, convergence.limit.variance];
    let [observed, asymptotic, independent] = variances.map(|variance| Number::significant(variance, 3));
    format!(
        "Over {} steps, √n (average - limit) has variance {observed}.\n\
         The asymptotic variance is {asymptotic}, against {independent} for independent draws.\n",
        convergence.experiments.steps
    )
}

fn format_gelman_rubin(convergence: &Convergence) -> String {
    let mut table = Table::new("length", ["factor"]);
    // Striding from the end keeps the longest length.
    let stride = if convergence.experiments.lengths.is_empty() { GELMAN_RUBIN_STRIDE } else { 1 };
    for &(length, factor) in convergence.gelman_rubin.iter().rev().step_by(stride).rev() {
        table.add_row(&length.to_string(), [Number::fixed(factor, 3)]);
    }
    format!("Gelman-Rubin, from dispersed initial states\n{table}")
}
