//! Tests of every scheme against exact values.

mod annealing;
mod censored;
mod dual;
mod hard_densities;
mod mixture;
mod models;
mod population;
mod schemes;
mod test_target;
