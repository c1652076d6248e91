//! The cells of the summary table, which the HTML and text outputs share.

use essaim_statistics::Summary;

use crate::number::Number;

/// An R-hat above this value indicates that the chains disagree (Vehtari et al. 2021).
pub(crate) const MAX_RHAT: f64 = 1.01;

/// Where the MCSE is missing or inflated, digits are printed down to a measure of dispersion divided by this.
const DISPERSION_DIVISOR: f64 = 50.0;

/// The column headings of [`format_cells`].
pub const HEADINGS: [&str; 8] = ["mean", "sd", "2.5%", "median", "97.5%", "MCSE", "ESS", "R-hat"];

/// Follows the mean of a variable whose tails are too heavy for it.
pub const UNRELIABLE_MEAN_MARK: &str = "*";
/// Explains [`UNRELIABLE_MEAN_MARK`] under a table.
pub const UNRELIABLE_MEAN_NOTE: &str = "* The tails are too heavy for a mean, an sd or an MCSE. The quantiles hold.";

/// Formats a row of the summary table, with the digits that its Monte Carlo error supports.
pub fn format_cells(summary: &Summary, is_discrete: bool) -> [Number; 8] {
    let Summary { mean, sd, q2_5, median, q97_5, mcse, ess_bulk, rhat, .. } = *summary;
    // A heavy tail inflates the error of the mean, but not that of the quantiles.
    let quantile_error = if q97_5 > q2_5 { mcse.min((q97_5 - q2_5) / DISPERSION_DIVISOR) } else { 0.0 };
    // The quantiles of a small positive quantity, such as a variance, must not be rounded to zero.
    let excludes_zero = quantile_error > 0.0 && (q2_5 > 0.0 || q97_5 < 0.0);
    let format_quantile = |value| {
        let rounded = Number::with_error(value, quantile_error);
        let rounded = if excludes_zero { rounded.with_min_digits(2) } else { rounded };
        rounded.trim_integer_decimals(is_discrete)
    };
    let moment_error = if mcse.is_nan() { sd / DISPERSION_DIVISOR } else { mcse };
    // A value above the threshold must not be rounded down to it.
    let printed_rhat = if rhat > MAX_RHAT { rhat.max(MAX_RHAT + 0.001) } else { rhat };
    [
        Number::with_error(mean, moment_error),
        Number::with_error(sd, moment_error),
        format_quantile(q2_5),
        format_quantile(median),
        format_quantile(q97_5),
        Number::with_error(mcse, mcse),
        Number::fixed(ess_bulk.floor(), 0),
        Number::fixed(printed_rhat, 3),
    ]
}
