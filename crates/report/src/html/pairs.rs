//! Scatter plots of the most correlated variables.

use std::iter::zip;

use maud::{Markup, Render, html};

use super::coordinates::Coordinates;
use super::page::Section;
use super::plot::{Color, Plot, Scale, Shape};
use super::subsample::gather_values;
use crate::number::Number;
use crate::variable::{Variable, select_variables};

const MAX_CANDIDATES: usize = 48;
const MAX_PAIRS: usize = 4;

struct Pair<'a> {
    x: &'a Variable<'a>,
    y: &'a Variable<'a>,
    correlation: f64,
}

pub(super) fn render_section(
    variables: &[Variable],
    plottable_indices: &[usize],
    sample_indices: &[usize],
) -> Option<Section> {
    let count_draws = |index: usize| variables[index].draws.values().len();
    let draw_count = count_draws(*plottable_indices.first()?);
    let aligned_indices = plottable_indices.iter().copied().filter(|&index| count_draws(index) == draw_count);
    let candidate_indices = select_variables(variables, aligned_indices, MAX_CANDIDATES);
    let candidates: Vec<&Variable> = candidate_indices.into_iter().map(|index| &variables[index]).collect();
    let pairs = find_correlated_pairs(&candidates, sample_indices);
    let body = html! {
        p.note {
            "The most correlated pairs"
            @if candidates.len() < plottable_indices.len() { " among " (candidates.len()) " of the variables" }
            ", each with " (sample_indices.len()) " representative draws."
        }
        div.plots.panel.square { @for pair in &pairs { (plot_pair(pair, sample_indices)) } }
    };
    (!pairs.is_empty()).then_some(Section { title: "Pairs", body })
}

/// Selects pairs by their correlation at `sample_indices`, then sorts those by their correlation over all draws.
fn find_correlated_pairs<'a>(candidates: &[&'a Variable<'a>], sample_indices: &[usize]) -> Vec<Pair<'a>> {
    let unit_vectors: Vec<Vec<f32>> =
        candidates.iter().map(|variable| normalize_sample(variable, sample_indices)).collect();
    let mut pairs = Vec::new();
    for (y_index, &y) in candidates.iter().enumerate() {
        for (x_index, &x) in candidates[..y_index].iter().enumerate() {
            let correlation = f64::from(dot(&unit_vectors[x_index], &unit_vectors[y_index]));
            if !correlation.is_nan() {
                pairs.push(Pair { x, y, correlation });
            }
        }
    }
    let compare_correlation = |left: &Pair, right: &Pair| right.correlation.abs().total_cmp(&left.correlation.abs());
    if pairs.len() > MAX_PAIRS {
        pairs.select_nth_unstable_by(MAX_PAIRS, compare_correlation);
        pairs.truncate(MAX_PAIRS);
    }
    for pair in &mut pairs {
        pair.correlation = compute_correlation(pair.x, pair.y);
    }
    pairs.sort_by(compare_correlation);
    pairs
}

fn plot_pair(pair: &Pair, sample_indices: &[usize]) -> Markup {
    let [x, y] = [pair.x, pair.y].map(|variable| gather_values(variable.draws.values(), sample_indices));
    Plot::new(&format!("Correlation {}", Number::fixed(pair.correlation, 2)))
        .with_x_axis(pair.x.name, Scale::for_values(pair.x.discrete))
        .with_y_axis(pair.y.name, Scale::for_values(pair.y.discrete))
        .add_mark(Shape::Scatter, Color::Primary, Coordinates::Values(&x), &y)
        .render()
}

/// Returns the draws at `sample_indices`, centered and scaled to unit norm.
fn normalize_sample(variable: &Variable, sample_indices: &[usize]) -> Vec<f32> {
    let (mean, inverse_sd) = (variable.summary.mean, variable.summary.sd.recip());
    let values = gather_values(variable.draws.values(), sample_indices);
    let mut scores: Vec<f32> = values.iter().map(|value| ((value - mean) * inverse_sd) as f32).collect();
    let inverse_norm = dot(&scores, &scores).sqrt().recip();
    for score in &mut scores {
        *score *= inverse_norm;
    }
    scores
}

fn dot(left: &[f32], right: &[f32]) -> f32 {
    const LANE_COUNT: usize = 16;
    let (left_blocks, left_remainder) = left.as_chunks::<LANE_COUNT>();
    let (right_blocks, right_remainder) = right.as_chunks::<LANE_COUNT>();
    let mut sums = [0.0; LANE_COUNT];
    for (left_block, right_block) in zip(left_blocks, right_blocks) {
        sums = std::array::from_fn(|lane| sums[lane] + left_block[lane] * right_block[lane]);
    }
    zip(left_remainder, right_remainder).map(|(left, right)| left * right).chain(sums).sum()
}

/// Computes the correlation r from the variance of the sum of the standardized variables, which is 2 + 2r.
fn compute_correlation(x: &Variable, y: &Variable) -> f64 {
    let [x_scale, y_scale] = [x, y].map(|variable| variable.draws.mean_and_variance().1.sqrt().recip());
    let sums: Vec<f64> = zip(x.draws.values(), y.draws.values()).map(|(x, y)| x * x_scale + y * y_scale).collect();
    let (_, sum_variance) = x.draws.with_values(&sums).mean_and_variance();
    sum_variance / 2.0 - 1.0
}
