//! The analysis of a finite Markov chain as text.

use essaim_report::Number;
use essaim_report::text::{Table, format_list, join_names, join_paragraphs};

use crate::tools::markov::{Class, State, Study};

const MAX_STATES_PER_CLASS: usize = 8;
const SIGNIFICANT_DIGITS: u8 = 6;

/// Formats the classes, the states, the absorption probabilities and the simulated path.
pub fn format_markov_study(study: &Study) -> String {
    let analysis = &study.analysis;
    let ergodicity = match (analysis.irreducible, analysis.ergodic) {
        (_, true) => "irreducible and aperiodic, so it is ergodic",
        (true, false) => "irreducible but periodic, so it is not ergodic",
        (false, false) => "reducible, so it is not ergodic",
    };
    let classes = (1..).zip(&analysis.classes);
    let class_lines =
        classes.map(|(class_number, class)| format!("{class_number}: {}", format_class(class, &analysis.states)));
    let path = study.seed.map(|seed| {
        let names: Vec<&str> = study.path.iter().map(|&index| analysis.states[index].name.as_str()).collect();
        format!("A path, with seed {seed}\n  {}\n", names.join(" "))
    });
    join_paragraphs([
        Some(format!("The matrix is stochastic. The chain is {ergodicity}.\n")),
        format_list("Classes", class_lines),
        Some(format_states(study)),
        format_absorption(&analysis.states),
        path,
    ])
}

fn format_value(value: f64) -> String {
    let is_integer = value.fract() == 0.0;
    let number =
        if is_integer { Number::with_error(value, 0.0) } else { Number::significant(value, SIGNIFICANT_DIGITS) };
    number.to_string()
}

fn format_class(class: &Class, states: &[State]) -> String {
    let names = join_names(class.states.iter().map(|&index| states[index].name.as_str()), MAX_STATES_PER_CLASS);
    let period = class.period.map_or_else(|| "never returned to".to_owned(), |period| format!("period {period}"));
    match &class.equilibrium {
        Some(equilibrium) if equilibrium.reversible => format!("{names} (closed, {period}, reversible)"),
        Some(_) => format!("{names} (closed, {period}, not reversible)"),
        None => format!("{names} (transient, {period})"),
    }
}

fn format_states(study: &Study) -> String {
    let headings = ["class", "kind", "invariant distribution", "mean return time"].map(str::to_owned);
    let step_headings = study.laws.iter().map(|distribution| format!("after {}", distribution.steps));
    let mut table = Table::new("state", headings.into_iter().chain(step_headings));
    for (index, state) in study.analysis.states.iter().enumerate() {
        let kind = match (state.absorbing, state.recurrent) {
            (true, _) => "absorbing",
            (false, true) => "recurrent",
            (false, false) => "transient",
        };
        let cells = [
            (state.class + 1).to_string(),
            kind.to_owned(),
            format_value(state.invariant_probability),
            state.mean_return_time.map_or_else(|| "-".to_owned(), format_value),
        ];
        let step_cells = study.laws.iter().map(|distribution| format_value(distribution.probabilities[index]));
        table.add_row(&state.name, cells.into_iter().chain(step_cells));
    }
    table.to_string()
}

/// Formats the mean absorption time and the absorption probabilities of each transient state, if there is one.
fn format_absorption(states: &[State]) -> Option<String> {
    let rows: Vec<_> = states.iter().filter_map(|state| Some((&state.name, state.absorption.as_ref()?))).collect();
    let (_, first_absorption) = rows.first()?;
    let closed_class_count = first_absorption.probabilities.len();
    let mut headings = vec!["mean absorption time".to_owned()];
    headings.extend((1..=closed_class_count).map(|class_number| format!("absorbed in class {class_number}")));
    let mut table = Table::new("from", headings);
    for (name, absorption) in rows {
        let values = [&absorption.mean_time].into_iter().chain(&absorption.probabilities);
        table.add_row(name, values.map(|&value| format_value(value)));
    }
    Some(table.to_string())
}
