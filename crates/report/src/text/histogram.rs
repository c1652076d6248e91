//! Histograms on one line of text.

use essaim_statistics::Histogram;

use crate::binning::{choose_bins, compute_bulk_range, find_finite_range};
use crate::variable::Variable;

/// The characters for bars of zero to eight eighths of the line height.
const BLOCK_CHARACTERS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The margin on each side of the 95% interval, relative to its length.
const RELATIVE_MARGIN: f64 = 0.2;

/// Formats a histogram of `variable` in `width` block characters, such as `▁▂▅█▇▄▂▁`. Empty bins are spaces.
pub fn format_text_histogram(variable: &Variable, width: usize) -> String {
    if !variable.is_plottable() || width == 0 {
        return " ".repeat(width);
    }
    let extremes = find_finite_range(variable.draws.values());
    let (lower, upper) = compute_bulk_range(variable.summary, RELATIVE_MARGIN, extremes);
    let histogram = Histogram::new(variable.draws, choose_bins(lower, upper, variable.discrete, width));
    let (_, max_mass) = find_finite_range(histogram.masses());
    let bars = histogram.masses().iter().map(|mass| {
        let eighth_count = (mass / max_mass * 8.0).ceil() as usize;
        BLOCK_CHARACTERS[eighth_count.min(8)]
    });
    bars.chain(std::iter::repeat(' ')).take(width).collect()
}
