//! Tests of the parser's public API.

mod grammar;
mod limits;
mod messages;
