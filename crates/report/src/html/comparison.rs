//! The information criteria of a fit.

use essaim_statistics::{Criterion, Dic, Estimate, Pointwise};
use maud::{Markup, Render, html};

use super::coordinates::Coordinates;
use super::page::Section;
use super::plot::{Color, Plot, Scale, Shape};
use super::render_estimate;

const MAX_PLOTTED_OBSERVATIONS: usize = 500;
const MIN_PLOTTED_PARETO_K: f64 = -1.0;
const MAX_PLOTTED_PARETO_K: f64 = 3.0;

/// The information criteria of a fit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison<'a> {
    /// A sentence that states what the likelihood conditions on, and what is marginalized out of it.
    pub conditioning: &'a str,
    /// The latent states that could not be summed out, which make LOO and WAIC unreliable.
    pub conditioned_states: &'a [String],
    /// The score of each observation, for LOO and WAIC. May be empty.
    pub pointwise: &'a [Pointwise],
    /// DIC, with pD as half the variance of the deviance.
    pub dic: Option<Dic>,
    /// DIC, with Plummer's penalty.
    pub plummer_dic: Option<Dic>,
}

pub(super) fn render_section(comparison: &Comparison) -> Section {
    let Comparison { conditioning, conditioned_states, pointwise, dic, plummer_dic } = *comparison;
    let unreliable_count = pointwise.iter().filter(|score| !score.is_reliable()).count();
    let body = html! {
        @if !conditioning.is_empty() { p { (conditioning) } }
        div.scroll {
            table {
                thead { tr { th { "criterion" } th { "value" } th { "effective parameters" } th { "elpd" } } }
                tbody {
                    @if !pointwise.is_empty() {
                        @for (name, criterion) in [("LOOIC", Criterion::Loo), ("WAIC", Criterion::Waic)] {
                            @let elpd = criterion.elpd(pointwise);
                            @let effective_parameters = criterion.parameters(pointwise);
                            (render_row(name, [Some(elpd.times(-2.0)), Some(effective_parameters), Some(elpd)]))
                        }
                    }
                    @for (name, dic) in [("DIC, pD from the variance", dic), ("DIC, Plummer's pD", plummer_dic)] {
                        @if let Some(dic) = dic { (render_row(name, [Some(dic.dic), Some(dic.penalty), None])) }
                    }
                }
            }
        }
        p.note {
            "Lower values predict better. The standard errors of LOOIC and WAIC come from the variance over "
            "observations; those of DIC are Monte Carlo errors."
        }
        @if !conditioned_states.is_empty() {
            p { mark {
                "LOOIC and WAIC must not be trusted: " (conditioned_states.join(", ")) " could not be summed out."
            } }
        }
        @if unreliable_count > 0 {
            p { mark {
                "LOOIC and WAIC must not be trusted: Pareto k is above " (pointwise[0].pareto_k_limit)
                " for " (unreliable_count) " of the " (pointwise.len()) " observations."
            } }
        }
        @if !pointwise.is_empty() { div.plots.panel { (plot_pareto_k(pointwise)) } }
    };
    Section { title: "Comparison", body }
}

fn render_row(name: &str, cells: [Option<Estimate>; 3]) -> Markup {
    html! { tr { th { (name) } @for cell in cells { td { @if let Some(cell) = cell { (render_estimate(cell)) } } } } }
}

/// Plots the Pareto k of each observation, or the maximum in each bucket if there are too many observations.
fn plot_pareto_k(pointwise: &[Pointwise]) -> Markup {
    let bucket_size = pointwise.len().div_ceil(MAX_PLOTTED_OBSERVATIONS);
    let clamp_pareto_k = |score: &Pointwise| score.pareto_k.clamp(MIN_PLOTTED_PARETO_K, MAX_PLOTTED_PARETO_K);
    let find_max = |bucket: &[Pointwise]| bucket.iter().map(clamp_pareto_k).fold(MIN_PLOTTED_PARETO_K, f64::max);
    let maxima: Vec<f64> = pointwise.chunks(bucket_size).map(find_max).collect();
    let x = Coordinates::Sequence { first: 1.0, step: bucket_size as f64 };
    Plot::new(if bucket_size == 1 { "Influence of each observation" } else { "Largest influence among neighbours" })
        .with_double_width()
        .with_x_axis("observation", Scale::Integer)
        .with_y_axis(&format!("Pareto k ({MIN_PLOTTED_PARETO_K} to {MAX_PLOTTED_PARETO_K})"), Scale::Linear)
        .add_reference_line(Color::Accent, pointwise[0].pareto_k_limit)
        .add_mark(Shape::Dots, Color::Primary, x, &maxima)
        .render()
}
