//! The intermediate representation: a hash-consed expression graph, with simplification and automatic differentiation.
//!
//! A model is unrolled into an [`ExprGraph`], in which equal subexpressions are one node. Constructors simplify as they
//! build, so `ln(logistic(x))` never exists. Every transformation, differentiation included, maps expressions to
//! expressions of the same graph. [`ExprGraph::format_listing`] prints a graph and [`ExprGraph::verify`] checks it.
//!
//! This crate has no notion of distributions or samplers. `essaim-vm` evaluates graphs, reading them through
//! [`NodeArena`].

mod affine;
mod arena;
mod autodiff;
mod block;
mod collect_terms;
mod continuity;
mod convexity;
mod degree;
mod dependencies;
mod elimination;
mod enumerate;
mod expr;
mod graph;
mod hypergeometric;
mod interval;
mod linear_space;
pub mod monitor;
mod op;
mod print;
mod products;
mod real;
mod separable;
mod simplify;
mod sparse_ldl;
mod subgraph;
mod substitute;
mod sum_of_squares;
mod template;
mod verify;

pub use affine::{AffineKey, AffineValue, NodeId};
pub use arena::NodeArena;
pub use block::{AdjointArguments, BlockKernel, BlockOperation, BlockUsage, Executor, KernelContext};
pub use dependencies::{Component, Scope};
pub use elimination::eliminate_greedily;
pub use enumerate::RunLengthTable;
pub use expr::Expr;
pub use graph::ExprGraph;
pub use hypergeometric::evaluate_series;
pub use interval::Interval;
pub use op::{ExternalFunction, MAX_CHECKED_EXPONENT, Op, SeriesOutput, Unary, Variate};
pub use products::{LinearProduct, ProductDecomposition};
pub use sparse_ldl::{SparseLdl, SparseSymmetricMatrix};
pub use subgraph::Subgraph;
pub use substitute::Bindings;
pub use sum_of_squares::{GivensFactorization, SquareDecomposition, SumOfSquares, WeightedSquare};
pub use template::Template;
pub use verify::VerifyError;
