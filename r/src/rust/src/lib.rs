//! The entry point of the R package. It takes a list with the name of a call and its arguments, and returns a list.
//!
//! It is stateless. R holds each fit as raw and numeric vectors, so a fit survives serialization and forking.

mod calls;
mod convert;
mod error;
mod fit;
mod live_model;
mod progress;
mod request;

use std::panic::{AssertUnwindSafe, catch_unwind};

use savvy::ffi::SEXP;
use savvy::{ListSexp, Sexp};

use crate::error::CallError;
use crate::request::Request;

/// Dispatches the call that `request` names. An error is returned as a list, which R converts to a condition.
///
/// If R is unwinding, the lowest bit of the result is set, and the other bits are the continuation token.
///
/// # Safety
/// `request` must be a list that R protects, and this must be R's main thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn essaim_handle_request(request: SEXP) -> SEXP {
    let result = catch_unwind(AssertUnwindSafe(|| calls::dispatch_request(&Request(ListSexp(request)))));
    let response = result.unwrap_or_else(|panic| Err(CallError::from_panic(&*panic))).or_else(CallError::into_response);
    response.map_or_else(savvy::handle_error, |Sexp(response)| response)
}
