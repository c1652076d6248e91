//! The special functions, against mpmath and against identities.

mod extremes;
mod quantiles;
mod reference;
