//! Data files to named arrays, for Essaim.
//!
//! [`read()`] detects the format from the content: JSON, R's `dump` and `dput`, WinBUGS lists and rectangles, delimited
//! text, or xlsx. Text is read as a stream, so memory use depends on the number of values, not on the file size. A
//! syntax error fails the read; an error in one variable is deferred to [`Data::get`], since the model may never use
//! it.

mod array;
mod cell;
mod column;
mod data;
mod error;
mod format;
mod json;
mod levels;
pub mod limits;
mod packing;
mod r;
mod read;
mod recode;
mod rectangle;
mod scanner;
mod table;
mod text;
mod variable;
mod write;

pub use array::{Array, Order};
pub use data::Data;
pub use error::DataError;
pub use read::{ReadOptions, parse_assignment, read, read_matrix, read_text};
pub use table::Matrix;
pub use write::write_json;
