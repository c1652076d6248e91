//! Quantities that are computed from the stored draws of a fit: predictions at new data, and log priors.

use std::path::PathBuf;
use std::time::Instant;

use essaim_compiler::{Description, DrawProgram, FitInputs};
use essaim_math::{LANES, Lanes, Stream};
use essaim_sampler::Statistics;
use serde::{Deserialize, Serialize};

use crate::fit::{DrawShape, FitMetadata, SamplerReport};
use crate::options::generate_seed;
use crate::problem::Problem;
use crate::storage::OutputDirectory;
use crate::{Data, Draws, Error, Fit, Model, Options};

/// Separates the random stream of a prediction from that of a run with the same seed.
const SEED_SALT: u64 = 0x7072_6564;

/// The options of [`Fit::predict`], named as on the command line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PredictOptions {
    /// Variables, elements or ranges. None means the observed variables.
    pub monitor: Vec<String>,
    /// The seed of the new draws. Without one, a random seed is drawn and recorded.
    pub seed: Option<u64>,
    /// The directory for the results.
    pub out: Option<PathBuf>,
}

impl Fit {
    /// Evaluates the model at `new_data` for each stored draw, with no refit. The result has the chains and the weights
    /// of this fit, and is unreliable if this fit is.
    ///
    /// `new_data` overwrite the data of the fit, and keep its coding of labels. Responses, and the effects of new
    /// groups and new rows, are drawn from their distributions.
    pub fn predict(&self, new_data: &Data, options: &PredictOptions) -> Result<Self, Error> {
        let start = Instant::now();
        let (model, prediction) =
            self.compile_from_draws(|inputs| inputs.compile_prediction(new_data, &options.monitor))?;
        let directory = options.out.as_deref().map(|path| OutputDirectory::lock(path, None)).transpose()?;
        let seed = options.seed.map_or_else(generate_seed, Ok)?;
        let mut program = prediction.program;
        let draws = self.evaluate_draws(&mut program, seed)?;
        let mut metadata = self.derive_metadata(model, prediction.data, program);
        metadata.options = Options {
            monitor: options.monitor.clone(),
            seed: Some(seed),
            out: options.out.clone(),
            ..metadata.options
        };
        metadata.description = prediction.description;
        metadata.warnings = model.render_warnings(&prediction.warnings);
        metadata.seconds = start.elapsed().as_secs_f64();
        let fit = Self::from_draws(metadata, draws, None);
        match directory.map_or(Ok(()), |directory| directory.write_results(&fit)) {
            Ok(()) => Ok(fit),
            Err(cause) => Err(Error::Unsaved { fit: Box::new(fit), cause: Box::new(cause) }),
        }
    }

    /// The log prior of each parameter at each draw, as far as it and its parents were monitored. That of a multivariate
    /// parameter is under its first element. If every parameter was, the last column is [`crate::JOINT_LOG_DENSITY`].
    pub fn compute_log_priors(&self) -> Result<Self, Error> {
        let (model, mut program) = self.compile_from_draws(|inputs| inputs.compile_log_priors())?;
        let draws = self.evaluate_draws(&mut program, 0)?;
        Ok(Self::from_draws(self.derive_metadata(model, Data::default(), program), draws, None))
    }

    fn compile_from_draws<T>(
        &self,
        compile: impl FnOnce(FitInputs) -> Result<T, Vec<essaim_syntax::Diagnostic>>,
    ) -> Result<(&Model, T), Error> {
        let (Problem::Model { model, data }, false) = (&self.metadata.problem, self.options().prior_only) else {
            return Err(Error::Results(
                "this needs the fit of a BUGS model to data, and not a prediction, a simulation, a density or imported draws".into(),
            ));
        };
        let options = &self.options().to_compile_options()?;
        let compiled = compile(FitInputs { file: model.syntax_tree(), data, options, outputs: self.outputs() });
        Ok((model, compiled.map_err(|errors| model.render_errors(&errors))?))
    }

    fn evaluate_draws(&self, program: &mut DrawProgram, seed: u64) -> Result<Draws, Error> {
        let (stored, column_count) = (self.draws(), program.outputs.len());
        let mut draws = Draws::zeroed(DrawShape { column_count, ..stored.shape() })?;
        let mut stream = Stream::new(seed ^ SEED_SALT);
        let (mut inputs, mut outputs) = (vec![Lanes::ZERO; program.columns.len()], vec![Lanes::ZERO; column_count]);
        for start in (0..stored.total()).step_by(LANES) {
            let lane_count = LANES.min(stored.total() - start);
            for (input, &column) in inputs.iter_mut().zip(&program.columns) {
                *input = Lanes::from_fn(|lane| stored.column(column)[start + lane % lane_count]);
            }
            program.evaluate(&inputs, &mut stream, &mut outputs);
            for (column, output) in outputs.iter().enumerate() {
                draws.column_mut(column)[start..][..lane_count].copy_from_slice(&output.0[..lane_count]);
            }
        }
        if let Some(log_weights) = stored.log_weights() {
            draws.column_mut(column_count).copy_from_slice(log_weights);
        }
        Ok(draws)
    }

    /// The metadata of quantities that `program` computes from these draws.
    fn derive_metadata(&self, model: &Model, data: Data, program: DrawProgram) -> FitMetadata {
        let (source, options) = (&self.metadata, self.options());
        // These draws cannot be extended, so they have the criteria of a run of fixed length.
        let fixed_length = Options { draws: Some(self.draws().length()), rhat: options.rhat, ..Options::default() };
        let ess = Some(fixed_length.convergence_criteria().ess.min(options.convergence_criteria().ess));
        let options = Options {
            ess,
            method: options.method,
            seed: options.seed,
            dialect: options.dialect,
            threads: options.threads,
            ..fixed_length
        };
        let sampler = SamplerReport {
            statistics: Statistics { log_evidence: None, undefined: 0, ..source.sampler.statistics.clone() },
            tail_error: source.sampler.tail_error,
            diagnostics: self.diagnostics().iter().filter(|diagnostic| !diagnostic.is_warning()).cloned().collect(),
            ..SamplerReport::default()
        };
        FitMetadata {
            outputs: program.outputs,
            description: Description::default(),
            counters: source.counters,
            ending: source.ending,
            sampler,
            ..FitMetadata::new(Problem::Prediction { model: model.clone(), data }, options)
        }
    }
}
