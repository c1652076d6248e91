//! What a fit is of, a model with its data or a density, and the target that it compiles to.

mod data;
mod density;
mod fingerprint;
mod input_file;
mod model;
mod variable_graph;

pub use data::read_data;
pub(crate) use data::{describe_reading, find_label_codings};
pub use density::Density;
pub(crate) use density::{CallbackErrorSlot, EvaluationCounter};
use essaim_compiler::{CompiledModel, Description, Output};
use essaim_data::Data;
use essaim_target::Target;
pub(crate) use fingerprint::TargetFingerprint;
pub(crate) use input_file::InputFile;
pub use model::{Check, Model};
use serde::{Deserialize, Serialize};
pub(crate) use variable_graph::VariableGraph;

use crate::progress::ProgressReporter;
use crate::{Error, Options};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Problem {
    Model {
        model: Model,
        data: Data,
    },
    Density {
        /// A closure cannot be stored, so it is absent from a fit that was loaded.
        #[serde(skip)]
        density: Option<Density>,
    },
    /// Quantities that were computed from the draws of another fit.
    Prediction {
        model: Model,
        data: Data,
    },
    /// Draws that another engine made.
    Imported {
        path: String,
    },
}

pub(crate) struct CompiledProblem {
    pub target: Box<dyn Target>,
    pub outputs: Vec<Output>,
    pub description: Description,
    pub warnings: Vec<String>,
    pub callback_error: CallbackErrorSlot,
    /// The exact counts of a density, which replace those of the sampler.
    pub counter: Option<EvaluationCounter>,
}

impl Problem {
    pub fn from_model(model: &Model, data: &Data) -> Self {
        Self::Model { model: model.clone(), data: data.clone() }
    }

    pub fn compile(&self, options: &Options, reporter: &mut ProgressReporter) -> Result<CompiledProblem, Error> {
        match self {
            Self::Model { model, data } => {
                let (CompiledModel { target, outputs, description, .. }, warnings) =
                    model.compile(data, options, reporter)?;
                Ok(CompiledProblem {
                    target,
                    outputs,
                    description,
                    warnings,
                    callback_error: Default::default(),
                    counter: None,
                })
            }
            Self::Density { density: Some(density) } => density.compile(options),
            Self::Density { density: None } => {
                Err(Error::Results("a saved fit does not hold its density: attach it before extending the fit".into()))
            }
            Self::Prediction { .. } => {
                Err(Error::Results("a prediction cannot be extended: extend its fit, and predict again".into()))
            }
            Self::Imported { path } => Err(Error::Results(format!("{path} holds draws, but no model to sample"))),
        }
    }

    /// The paths of the files that the model and its data were read from, as the user gave them.
    pub fn collect_input_paths(&self) -> Vec<&std::path::Path> {
        let (Self::Model { model, data } | Self::Prediction { model, data }) = self else { return Vec::new() };
        let data_paths: std::collections::BTreeSet<&str> = data.names().filter_map(|name| data.source(name)).collect();
        model.path().into_iter().chain(data_paths.into_iter().map(AsRef::as_ref)).collect()
    }
}
