//! Renders Essaim's results as HTML pages with plots, and as text for a terminal.
//!
//! This crate does not depend on models or samplers. Fill a [`Report`] or a [`Convergence`] with borrowed values and
//! call its `render_html` method. The page is one self-contained file, and all text in it is escaped. [`text`] has
//! aligned tables and the other elements of terminal output.
//!
//! ```
//! use essaim_report::{Report, Variable};
//! use essaim_statistics::{Chains, Summariser};
//!
//! let values: Vec<f64> = (0..400).map(|draw| f64::from(draw * draw).sin()).collect();
//! let draws = Chains { values: &values, count: 4 }.into();
//! let summary = Summariser::default().summarise(draws);
//! let (discrete, is_missing_data, has_reliable_mean) = (false, false, true);
//! let variables = [Variable { name: "theta", summary: &summary, draws, discrete, is_missing_data, has_reliable_mean }];
//! let report = Report { title: "model.bug", reliable: true, variables: &variables, ..Report::default() };
//! assert!(report.render_html().contains("theta"));
//! ```

mod binning;
mod cells;
mod html;
mod number;
pub mod text;
mod variable;

pub use cells::{HEADINGS, UNRELIABLE_MEAN_MARK, UNRELIABLE_MEAN_NOTE, format_cells};
pub use html::{
    CentralLimit, Comparison, Convergence, LabelCoding, PredictiveCheck, Report, Round, StationaryDistribution,
    StepDistribution,
};
pub use number::Number;
pub use text::histogram::format_text_histogram;
pub use variable::Variable;
