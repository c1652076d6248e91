//! The card of one variable: its main statistics and its plots.

use essaim_statistics::Draws;
use maud::{Markup, html};

use super::marginal::BinnedMarginal;
use super::{mixing, population};
use crate::cells::{HEADINGS, format_cells};
use crate::variable::Variable;

/// Renders a card with the anchor `v{index}`. `sample_indices` selects the draws for scatter plots.
pub(super) fn render_card(variable: &Variable, index: usize, sample_indices: &[usize]) -> Markup {
    let marginal = BinnedMarginal::new(variable);
    let [mean, sd, .., ess, rhat] = {
        let cells = format_cells(variable.summary, variable.discrete);
        std::array::from_fn::<_, { HEADINGS.len() }, _>(|column| (HEADINGS[column], cells[column]))
    };
    let statistics: &[_] = if variable.summary.rhat.is_nan() { &[mean, sd, ess] } else { &[mean, sd, ess, rhat] };
    html! {
        article id={ "v" (index) } data-name=(variable.name) {
            div.heading {
                h3 { (variable.name) }
                p { @for (heading, cell) in statistics { span { (heading) " " b { (cell) } } " " } }
            }
            div.plots {
                (marginal.plot_posterior(variable))
                @match variable.draws {
                    Draws::Chains(chains) => {
                        (mixing::plot_trace(variable, chains))
                        (mixing::plot_running_mean(variable))
                        (mixing::plot_autocorrelation(variable, chains))
                        @if chains.count > 1 {
                            (mixing::plot_ranks(variable, &marginal))
                            (mixing::plot_gelman_rubin(chains))
                        }
                    }
                    Draws::Weighted(_, weights) => {
                        (mixing::plot_running_mean(variable))
                        (population::plot_weight_by_value(variable, weights, sample_indices))
                    }
                }
            }
        }
    }
}
