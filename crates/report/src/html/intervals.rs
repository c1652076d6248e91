//! An interval plot for each array.

use essaim_statistics::Summary;
use maud::{Markup, Render, html};

use super::coordinates::Coordinates;
use super::page::Section;
use super::plot::{Color, Plot, Scale, Shape};
use super::subsample::subsample_indices;
use crate::variable::Variable;

const MAX_ARRAYS: usize = 40;
const MAX_LABELED_ELEMENTS: usize = 30;
const MAX_ELEMENTS: usize = 300;

pub(super) fn render_section(variables: &[Variable]) -> Option<Section> {
    let arrays = group_by_array(variables);
    let body = html! {
        p.note {
            "Posterior means with 95% intervals."
            @if arrays.len() > MAX_ARRAYS { " The first " (MAX_ARRAYS) " of " (arrays.len()) " arrays are shown." }
        }
        div.plots.panel { @for &(name, elements) in arrays.iter().take(MAX_ARRAYS) { (plot_array(name, elements)) } }
    };
    (!arrays.is_empty()).then_some(Section { title: "Arrays", body })
}

/// Returns the name and the elements of each array that has at least two consecutive elements in `variables`.
fn group_by_array<'a>(variables: &'a [Variable<'a>]) -> Vec<(&'a str, &'a [Variable<'a>])> {
    let groups = variables.chunk_by(|left, right| left.array_name() == right.array_name());
    groups.filter(|group| group.len() > 1).filter_map(|group| Some((group[0].array_name()?, group))).collect()
}

fn plot_array(array_name: &str, elements: &[Variable]) -> Markup {
    let indices: Vec<usize> = subsample_indices(elements.len(), MAX_ELEMENTS).collect();
    let gather_statistic = |get_statistic: fn(&Summary) -> f64| -> Vec<f64> {
        indices.iter().map(|&index| get_statistic(elements[index].summary)).collect()
    };
    let lower_bounds = gather_statistic(|summary| summary.q2_5);
    let upper_bounds = gather_statistic(|summary| summary.q97_5);
    let means = gather_statistic(|summary| summary.mean);
    let positions: Vec<f64> = indices.iter().map(|&index| index as f64 + 1.0).collect();
    let (title, x) = if indices.len() < elements.len() {
        let title = format!("{array_name} ({} of {} elements, evenly spaced)", indices.len(), elements.len());
        (title, Coordinates::Values(&positions))
    } else {
        (array_name.to_owned(), Coordinates::ONE_BASED_INDICES)
    };
    let plot = Plot::new(&title)
        .with_double_width()
        .with_y_axis(array_name, Scale::Linear)
        .add_mark(Shape::Ranges(&upper_bounds), Color::Light, x, &lower_bounds)
        .add_mark(Shape::Dots, Color::Primary, x, &means);
    if elements.len() <= MAX_LABELED_ELEMENTS {
        return plot.add_row_labels(elements.iter().map(|element| element.name)).render();
    }
    let label = format!("position, from {} to {}", elements[0].name, elements[elements.len() - 1].name);
    plot.with_x_axis(&label, Scale::Integer).render()
}
