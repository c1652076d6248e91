//! Detection of states at which the interpreter's direct arithmetic is too inaccurate to serve as a reference.

use std::cell::Cell;

/// A probability or a difference below this keeps too few significant digits.
const MIN_ACCURATE_MAGNITUDE: f64 = 1e-7;

thread_local!(static HAS_LOST_PRECISION: Cell<bool> = const { Cell::new(false) });

pub fn has_lost_precision() -> bool {
    HAS_LOST_PRECISION.get()
}

pub fn record_precision_loss() {
    HAS_LOST_PRECISION.set(true);
}

/// Returns `quantity`, and records a loss of precision if it is below [`MIN_ACCURATE_MAGNITUDE`].
pub fn check_magnitude(quantity: f64) -> f64 {
    if quantity < MIN_ACCURATE_MAGNITUDE {
        record_precision_loss();
    }
    quantity
}

/// Returns the result of `compute`, or `None` if it recorded a loss of precision.
pub fn evaluate_if_accurate<T>(compute: impl FnOnce() -> T) -> Option<T> {
    HAS_LOST_PRECISION.set(false);
    let value = compute();
    (!has_lost_precision()).then_some(value)
}
