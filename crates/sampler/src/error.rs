//! The errors of the sampler.

use essaim_mcmc::KernelKind;

/// An error that prevents sampling from starting.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The progress callback cancelled warm-up.
    #[error("stopped during warm-up, before there were any draws")]
    Cancelled,
    /// The same, after a window of adaptation. The sentences give the kernels, and what was slow.
    #[error("stopped during warm-up, before there were any draws")]
    CancelledWhileAdapting(Vec<String>),
    /// A setting is out of range, or conflicts with another.
    #[error("{0}")]
    Setting(String),
    /// No kernel has this name.
    #[error("no kernel is called `{0}`; the kernels are {all}", all = format_kernel_names())]
    UnknownKernel(String),
    /// A kernel was chosen for a name that is not sampled.
    #[error("the {kernel} kernel was chosen for `{name}`, which is not among the sampled unknowns ({parameters})")]
    UnknownName {
        /// The kernel's name.
        kernel: String,
        /// The name as given.
        name: String,
        /// The names that are sampled.
        parameters: String,
    },
    /// A kernel does not support a parameter.
    #[error("the {kernel} kernel cannot update {name}: {reason}")]
    UnsupportedParameter {
        /// The kernel's name.
        kernel: String,
        /// The parameter's name.
        name: String,
        /// The reason.
        reason: String,
    },
    /// The density is zero at every initial point that was tried.
    #[error("found no values of {0} under which the data are possible")]
    NoInitialValues(String),
    /// The PMC scheme does not support the model.
    #[error("{0}")]
    Scheme(String),
    /// A checkpoint was made for another target.
    #[error("the checkpoint does not fit this model")]
    CheckpointMismatch,
}

fn format_kernel_names() -> String {
    KernelKind::ALL.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
}

impl From<essaim_pmc::Error> for Error {
    fn from(error: essaim_pmc::Error) -> Self {
        match error {
            essaim_pmc::Error::Cancelled => Self::Cancelled,
            essaim_pmc::Error::NoFeasiblePoint => Self::NoInitialValues("the unknowns".to_owned()),
            other => Self::Scheme(other.to_string()),
        }
    }
}
