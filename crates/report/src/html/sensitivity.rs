//! The sensitivity of each variable to the priors.

use essaim_statistics::PowerSensitivity;
use maud::html;

use super::page::Section;
use crate::number::Number;
use crate::variable::Variable;

/// `sensitivities` are those of the first of `variables`.
pub(super) fn render_section(variables: &[Variable], sensitivities: &[PowerSensitivity]) -> Option<Section> {
    let body = html! {
        div.scroll {
            table {
                thead { tr { th { "variable" } th { "sensitivity" } th { "shift of the mean, in sd" } } }
                tbody { @for (variable, sensitivity) in variables.iter().zip(sensitivities) {
                    @let distance = Number::fixed(sensitivity.distance, 3);
                    tr {
                        th { (variable.name) }
                        td { @if sensitivity.is_sensitive() { mark { (distance) } } @else { (distance) } }
                        td { (Number::fixed(sensitivity.mean_shift, 2)) }
                    }
                } }
            }
        }
        p.note {
            "How fast each posterior changes as the top-level priors are raised to a power, per doubling of that "
            "power. From " (PowerSensitivity::THRESHOLD) ", the priors matter: check that they say what you mean."
            @if sensitivities.len() < variables.len() { " The first " (sensitivities.len()) " variables are shown." }
        }
    };
    (!sensitivities.is_empty()).then_some(Section { title: "Prior sensitivity", body })
}
