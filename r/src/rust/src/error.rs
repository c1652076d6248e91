//! The errors of a call, and their conversion to R conditions.

use std::any::Any;

use essaim::{DataError, Error};
use savvy::Sexp;

use crate::convert::{build_list, to_sexp};
use crate::fit;

pub type Result<T> = std::result::Result<T, CallError>;

pub enum CallError {
    Engine(Error),
    /// R is unwinding, or the R code sent a malformed request.
    Runtime(savvy::Error),
}

impl CallError {
    pub fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Self::Runtime(savvy::Error::new(format!("a bug in Essaim: {}", cause.unwrap_or("it panicked"))))
    }

    /// Returns the kind of the condition, its message, and the fit that could not be saved, if any.
    pub fn into_response(self) -> savvy::Result<Sexp> {
        let (kind, message, unsaved) = match self {
            Self::Runtime(unwinding @ savvy::Error::Aborted(_)) => return Err(unwinding),
            Self::Runtime(error) => ("internal", error.to_string(), None),
            Self::Engine(Error::Unsaved { fit, cause }) => (classify_error(&cause), cause.to_string(), Some(fit)),
            Self::Engine(error) => (classify_error(&error), error.to_string(), None),
        };
        build_list(&[
            ("error_kind", &|| to_sexp(kind)),
            ("message", &|| to_sexp(&message)),
            ("fit", &|| unsaved.as_deref().map_or_else(|| to_sexp(()), fit::to_response)),
        ])
    }
}

fn classify_error(error: &Error) -> &'static str {
    match error {
        Error::Model(_) => "model",
        Error::Data(_) => "data",
        Error::Usage(_) => "usage",
        Error::File { .. } => "file",
        Error::Results(_) => "results",
        _ => "sampling",
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl From<DataError> for CallError {
    fn from(error: DataError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<savvy::Error> for CallError {
    fn from(error: savvy::Error) -> Self {
        Self::Runtime(error)
    }
}
