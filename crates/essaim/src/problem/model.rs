//! A parsed BUGS model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use essaim_compiler::{
    CompileOptions, CompiledModel, Description, DrawFunction, DrawFunctionError, DrawRequest, Output,
    compile_with_progress,
};
use essaim_data::Data;
use essaim_syntax::{Diagnostic, File};
use serde::{Deserialize, Serialize};

use super::describe_reading;
use crate::progress::{ProgressReporter, Watcher, unwatched};
use crate::{Error, Options, Role};

/// A BUGS model, parsed once and run on any data. Clones share it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "SourceText", try_from = "SourceText")]
pub struct Model {
    source: SourceText,
    syntax_tree: Arc<File>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SourceText {
    name: String,
    content: Arc<str>,
    path: Option<PathBuf>,
}

/// What a model and its data hold, and how they would be sampled.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// What is observed, unknown, derived and unused, and the rewrites that apply.
    #[serde(flatten)]
    pub description: Description,
    /// The scalars that a run would record.
    pub monitored: Vec<String>,
    /// What the sampler would try, in plain sentences.
    pub plan: Vec<String>,
    /// What the user should know, though the model can run.
    pub warnings: Vec<String>,
    /// The choices made in reading the model and the data, such as the numbers given to labels.
    pub notes: Vec<String>,
}

impl Model {
    /// Parses a model's text. Messages call it `model`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_named("model", text)
    }

    /// Parses a model's text. Messages call it `name`.
    pub fn parse_named(name: &str, text: &str) -> Result<Self, Error> {
        SourceText { name: name.to_owned(), content: text.into(), path: None }.try_into()
    }

    /// Reads and parses a model file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let content = essaim_data::read_text(path)?.into();
        SourceText { name: path.display().to_string(), content, path: Some(path.to_owned()) }.try_into()
    }

    /// Its name in messages.
    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.source.content
    }

    /// Finds every error that can be found without sampling, and says what a run would do.
    pub fn check(&self, data: &Data, options: &Options) -> Result<Check, Error> {
        self.check_watched(data, options, &mut unwatched)
    }

    /// As [`Model::check`], with a progress callback that may stop it.
    pub fn check_watched(&self, data: &Data, options: &Options, watcher: &mut Watcher) -> Result<Check, Error> {
        let options = Options { seed: options.seed.or(Some(0)), ..options.clone() }.settled()?;
        let (compiled, warnings) =
            self.compile(data, &options, &mut ProgressReporter::new(watcher, options.max_time))?;
        Ok(Check {
            plan: essaim_sampler::describe_plan(&*compiled.target, &options.to_sampler_settings()?)?,
            monitored: compiled
                .outputs
                .iter()
                .filter(|output| output.role == Role::Monitor)
                .map(Output::name)
                .collect(),
            notes: describe_reading(data, &compiled.description),
            description: compiled.description,
            warnings,
        })
    }

    pub(crate) fn syntax_tree(&self) -> &File {
        &self.syntax_tree
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.source.path.as_deref()
    }

    /// The posterior, and the compiler's warnings as text.
    pub(crate) fn compile(
        &self,
        data: &Data,
        options: &Options,
        reporter: &mut ProgressReporter,
    ) -> Result<(CompiledModel, Vec<String>), Error> {
        self.compile_with(data, &options.to_compile_options()?, reporter)
    }

    pub(crate) fn compile_with(
        &self,
        data: &Data,
        options: &CompileOptions,
        reporter: &mut ProgressReporter,
    ) -> Result<(CompiledModel, Vec<String>), Error> {
        let compiled = compile_with_progress(&self.syntax_tree, data, options, &mut |progress| {
            reporter.report_compilation(progress)
        })
        .ok_or(Error::Cancelled)?
        .map_err(|errors| self.source.to_error(&errors))?;
        let warnings = self.render_warnings(&compiled.warnings);
        Ok((compiled, warnings))
    }

    pub(crate) fn render_warnings(&self, warnings: &[Diagnostic]) -> Vec<String> {
        warnings.iter().map(|warning| strip_severity(&self.source.render(warning))).collect()
    }

    pub(crate) fn render_errors(&self, errors: &[Diagnostic]) -> Error {
        self.source.to_error(errors)
    }

    /// Compiles log densities as functions of stored draws. The inner error says why the draws do not suffice.
    pub(crate) fn compile_draw_function(
        &self,
        data: &Data,
        options: &Options,
        request: DrawRequest,
    ) -> Result<Result<DrawFunction, DrawFunctionError>, Error> {
        essaim_compiler::compile_draw_function(&self.syntax_tree, data, &options.to_compile_options()?, request)
            .map_err(|errors| self.source.to_error(&errors))
    }

    /// The value of each observed element, after any transformation of the data.
    pub(crate) fn collect_observed_values(&self, data: &Data, options: &Options) -> Result<Vec<f64>, Error> {
        essaim_compiler::collect_observed_values(&self.syntax_tree, data, &options.to_compile_options()?)
            .map_err(|errors| self.source.to_error(&errors))
    }
}

impl SourceText {
    fn render(&self, diagnostic: &Diagnostic) -> String {
        diagnostic.render(&self.name, &self.content)
    }

    fn to_error(&self, errors: &[Diagnostic]) -> Error {
        Error::Model(strip_severity(&errors.iter().map(|error| self.render(error)).collect::<Vec<_>>().join("\n\n")))
    }
}

/// Each front end puts its own `error` or `warning` before a message.
fn strip_severity(message: &str) -> String {
    message.split_once(": ").map_or(message, |(_, rest)| rest).to_owned()
}

impl TryFrom<SourceText> for Model {
    type Error = Error;

    fn try_from(source: SourceText) -> Result<Self, Error> {
        let syntax_tree = essaim_syntax::parse(&source.content).map_err(|errors| source.to_error(&errors))?;
        Ok(Self { source, syntax_tree: Arc::new(syntax_tree) })
    }
}

impl From<Model> for SourceText {
    fn from(model: Model) -> Self {
        model.source
    }
}
