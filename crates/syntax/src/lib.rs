//! The BUGS language, from text to a tree with spans.
//!
//! ```
//! let file = essaim_syntax::parse("model { y ~ dnorm(mu, 1) }").unwrap();
//! assert_eq!(file.model.len(), 1);
//! ```

mod ast;
mod diagnostic;
mod lexer;
mod parser;
mod traversal;

pub use ast::*;
pub use diagnostic::{Diagnostic, Severity};
use parser::Parser;
pub use traversal::{iter_relations, retain_relations};

/// How deep loops, brackets, calls, signs and powers may nest, all counted together.
pub const MAX_NESTING: usize = 200;

/// Parses a model file, or returns its independent errors in source order.
pub fn parse(text: &str) -> Result<File, Vec<Diagnostic>> {
    Parser::parse_text(text, Parser::parse_file)
}

/// Parses one relation, such as `mu ~ dnorm(0, 1)`.
pub fn parse_relation(text: &str) -> Result<Relation, Vec<Diagnostic>> {
    Parser::parse_text(text, Parser::parse_relation)
}

/// Parses one variable with its indices, such as `theta[1:3, ]`.
pub fn parse_subset(text: &str) -> Result<Subset, Vec<Diagnostic>> {
    Parser::parse_text(text, Parser::parse_subset)
}
