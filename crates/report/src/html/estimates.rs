//! The summary table.

use essaim_statistics::Summary;
use maud::{Markup, html};

use super::page::Section;
use crate::cells::{HEADINGS, MAX_RHAT, UNRELIABLE_MEAN_MARK, UNRELIABLE_MEAN_NOTE, format_cells};
use crate::variable::{Variable, select_variables};

const MAX_ROWS: usize = 500;

/// Renders the table. The names of the variables in `plotted_indices` link to their cards.
pub(super) fn render_section(variables: &[Variable], plotted_indices: &[usize], ess_target: f64) -> Option<Section> {
    let row_indices = select_variables(variables, 0..variables.len(), MAX_ROWS);
    let has_rhat = row_indices.iter().any(|&index| !variables[index].summary.rhat.is_nan());
    // R-hat is the last column.
    let column_count = HEADINGS.len() - usize::from(!has_rhat);
    let body = html! {
        @if row_indices.len() < variables.len() {
            p.note { (row_indices.len()) " of the " (variables.len()) " variables, worst first." }
        }
        div.scroll {
            table {
                thead { tr { th { "variable" } @for heading in &HEADINGS[..column_count] { th { (heading) } } } }
                tbody { @for &index in &row_indices {
                    @let card_index = plotted_indices.contains(&index).then_some(index);
                    (render_row(&variables[index], card_index, column_count, ess_target))
                } }
            }
        }
        @if row_indices.iter().any(|&index| !variables[index].has_reliable_mean) { p.note { (UNRELIABLE_MEAN_NOTE) } }
        p.note {
            "MCSE is the Monte Carlo standard error of the mean, and sets the digits shown. "
            "ESS is the number of independent draws that would be as precise."
            @if has_rhat { " An R-hat above " (MAX_RHAT) " means that the chains disagree." }
        }
    };
    (!row_indices.is_empty()).then_some(Section { title: "Estimates", body })
}

fn render_row(variable: &Variable, card_index: Option<usize>, column_count: usize, ess_target: f64) -> Markup {
    let Summary { mean, ess_bulk, rhat, .. } = *variable.summary;
    let mut cells = format_cells(variable.summary, variable.discrete).map(|cell| cell.to_string());
    if !variable.has_reliable_mean {
        cells[0].push_str(UNRELIABLE_MEAN_MARK);
    }
    let is_mean_flagged = !(mean.is_finite() && variable.has_reliable_mean);
    let highlights = [is_mean_flagged, false, false, false, false, false, ess_bulk < ess_target, rhat > MAX_RHAT];
    html! {
        tr {
            @match card_index {
                Some(index) => th { a href={ "#v" (index) } { (variable.name) } },
                None => th { (variable.name) },
            }
            @for (cell, is_highlighted) in cells.iter().zip(highlights).take(column_count) {
                td { @if is_highlighted { mark { (cell) } } @else { (cell) } }
            }
        }
    }
}
