//! Starting and extending runs.

mod checkpoint;
mod fixed_length;
mod heuristics;
mod impropriety;
mod live_model;
mod node_scores;
mod run_loop;
mod samples;
mod setup;
mod stopping;

use std::path::Path;

pub use live_model::{LiveModel, SampleRequest};
pub use node_scores::{NodeScore, NodeScores};
pub(crate) use run_loop::compute_batch_size;
pub use samples::{MonitorLayout, Samples};
pub(crate) use setup::warm_up;

use crate::fit::FitMetadata;
use crate::problem::{InputFile, Problem};
use crate::progress::{ProgressReporter, Watcher, unwatched};
use crate::storage::{OutputDirectory, ReadPurpose, read_directory};
use crate::{Data, Density, Draws, Error, Extension, Fit, Model, Options};

impl Model {
    /// Samples the posterior.
    pub fn run(&self, data: &Data, options: &Options) -> Result<Fit, Error> {
        self.run_watched(data, options, &mut unwatched)
    }

    /// Samples the posterior, with a progress callback that may stop the run.
    pub fn run_watched(&self, data: &Data, options: &Options, watcher: &mut Watcher) -> Result<Fit, Error> {
        start_run(Problem::from_model(self, data), options, watcher)
    }
}

impl Density {
    /// Samples it.
    pub fn run(&self, options: &Options) -> Result<Fit, Error> {
        self.run_watched(options, &mut unwatched)
    }

    /// Samples it, with a progress callback that may stop the run.
    pub fn run_watched(&self, options: &Options, watcher: &mut Watcher) -> Result<Fit, Error> {
        start_run(Problem::Density { density: Some(self.clone()) }, options, watcher)
    }
}

impl Fit {
    /// Continues exactly where the run stopped, with no new warm-up, and returns the longer fit.
    ///
    /// If the fit's checkpoint does not match the model as this version compiles it, the run keeps its draws, warms up
    /// again, and adds a warning.
    pub fn extend(&self, extension: &Extension, watcher: &mut Watcher) -> Result<Self, Error> {
        let draws = if extension.discard { Draws::default() } else { self.draws().clone() };
        let directory = extension.out.as_deref().map(|path| OutputDirectory::lock(path, Some(&self.metadata)));
        extend_run(self.metadata.clone(), draws, extension, directory.transpose()?, watcher)
    }

    /// Extends the run in a results directory, whether it was killed, stopped or finished, and updates the directory.
    ///
    /// It is an error if a file that the model or the data came from has changed since.
    pub fn resume(directory: impl AsRef<Path>, extension: &Extension, watcher: &mut Watcher) -> Result<Self, Error> {
        let path = directory.as_ref();
        let (metadata, draws, output_directory) = match &extension.out {
            None => OutputDirectory::lock_and_read(path)?,
            Some(output_path) => {
                let (metadata, draws) = read_directory(path, ReadPurpose::Resume)?;
                let output_directory = OutputDirectory::lock(output_path, Some(&metadata))?;
                (metadata, draws, output_directory)
            }
        };
        metadata.input_files.iter().try_for_each(InputFile::verify_unchanged)?;
        let extension = Extension { out: Some(output_directory.path().to_owned()), ..extension.clone() };
        extend_run(metadata, draws, &extension, Some(output_directory), watcher)
    }
}

fn start_run(problem: Problem, options: &Options, watcher: &mut Watcher) -> Result<Fit, Error> {
    let options = options.settled()?;
    let mut reporter = ProgressReporter::new(watcher, options.max_time);
    let directory = options.out.as_deref().map(|path| OutputDirectory::lock(path, None)).transpose()?;
    let compiled = problem.compile(&options, &mut reporter)?;
    let mut metadata = FitMetadata::new(problem, options);
    if let Some(directory) = &directory {
        let input_paths = metadata.problem.collect_input_paths();
        metadata.input_files = input_paths.into_iter().filter_map(InputFile::from_path).collect();
        // With this, the run can be resumed however early it is killed.
        directory.write_checkpoint(&metadata, &Draws::default())?;
    }
    let run = setup::prepare_first_run(metadata, compiled, directory.as_ref(), reporter);
    // A run that was only stopped can be resumed.
    if let (Err(error), Some(directory)) = (&run, &directory)
        && !matches!(error, Error::Cancelled)
    {
        directory.remove_checkpoint();
    }
    run?.run_to_end()
}

fn extend_run(
    mut metadata: FitMetadata,
    draws: Draws,
    extension: &Extension,
    directory: Option<OutputDirectory>,
    watcher: &mut Watcher,
) -> Result<Fit, Error> {
    if metadata.part_count > 1 {
        return Err(Error::Results("a merged fit cannot be extended; extend its parts and merge them again".into()));
    }
    metadata.options = extension.apply(&metadata.options, draws.length())?;
    let reporter = ProgressReporter::new(watcher, extension.max_time);
    let mut run = setup::prepare_extension(metadata, draws, extension, directory.as_ref(), reporter)?;
    run.skip_draws(extension.skip)?;
    run.run_to_end()
}
