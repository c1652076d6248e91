//! The virtual machine that evaluates expression graphs on eight states at once.
//!
//! A [`Program`] is compiled in three steps: scheduling into batches of equal operations, register allocation, and
//! emission of bytecode. An [`Interpreter`] then runs one SIMD kernel for each batch.

mod allocate;
mod blocks;
mod bytecode;
mod cost;
mod data;
mod instruction;
mod interpreter;
mod kernels;
mod program;
mod schedule;

pub use interpreter::Interpreter;
pub use program::Program;
