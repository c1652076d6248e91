//! Self-contained HTML pages.
//!
//! A page is written on every run, so rendering must be cheap. A few linear passes reduce the draws to some hundreds
//! of numbers for each plot, and `plots.js` draws those as SVG at the width of the viewport. The diagnostics and the
//! tables need no script.

mod card;
mod comparison;
mod convergence;
mod coordinates;
mod estimates;
mod intervals;
mod marginal;
mod mixing;
mod page;
mod pairs;
mod plot;
mod population;
mod predictive;
mod report;
mod sensitivity;
mod subsample;

use std::fmt::Write;

pub use comparison::Comparison;
pub use convergence::{CentralLimit, Convergence, StationaryDistribution, StepDistribution};
use essaim_statistics::Estimate;
use maud::{Markup, Render, html};
pub use population::Round;
pub use predictive::PredictiveCheck;
pub use report::{LabelCoding, Report};

use crate::number::Number;

impl Render for Number {
    fn render_to(&self, buffer: &mut String) {
        write!(buffer, "{self}").expect("writing to a string cannot fail");
    }
}

/// Renders `estimate ± se`. An `se` of zero or NaN is omitted.
fn render_estimate(Estimate { estimate, se }: Estimate) -> Markup {
    html! { (Number::with_error(estimate, se)) @if se > 0.0 { span.error { " ± " (Number::with_error(se, se)) } } }
}
