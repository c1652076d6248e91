//! What can be wrong with a run, as values. Code matches on the values, and only `wording` turns them into text.

mod diagnostic;
mod ending;
mod format;
mod wording;

pub use diagnostic::{Diagnostic, Shortfall, WeightDiagnostic};
pub use ending::Ending;
pub use format::{add_full_stop, format_name_list, format_significant};
