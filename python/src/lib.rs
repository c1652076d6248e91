//! The extension module of the Python package. It converts values and calls [`essaim`].
//!
//! Its type stubs are in `_essaim/native.pyi`.

mod classes;
mod convert;
mod density;
mod errors;
mod fit;
mod inputs;
mod model;
mod progress;
mod tools;
mod variates;

#[pyo3::pymodule]
mod native {
    #[pymodule_export]
    use crate::{
        classes::{Data, Density, Fit, Model, Options},
        tools::{
            analyze_markov_file, analyze_markov_matrix, compare_fits, count_available_threads, list_examples,
            run_command, write_example, write_page,
        },
        variates::{
            accept_reject, estimate_by_importance_sampling, estimate_by_monte_carlo, sample_box_muller,
            sample_by_inversion, sample_sum_of_twelve,
        },
    };

    #[pymodule_export]
    const VERSION: &str = essaim::VERSION;
    #[pymodule_export]
    const JOINT_LOG_DENSITY: &str = essaim::JOINT_LOG_DENSITY;
}
