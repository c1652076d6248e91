//! All that a fit holds but its draws.

use essaim_compiler::{Description, Output, Role};
use essaim_sampler::{Evidence, Statistics};
use serde::{Deserialize, Serialize};

use crate::problem::{InputFile, Problem, TargetFingerprint};
use crate::{Diagnostic, Ending, Options};

#[derive(Clone, Debug)]
pub(crate) struct FitMetadata {
    pub problem: Problem,
    pub options: Options,
    /// The files that the model and the data were read from.
    pub input_files: Vec<InputFile>,
    pub outputs: Vec<Output>,
    pub description: Description,
    /// Those of the compiler and of the run. The diagnostics of the draws are recomputed when a fit is loaded.
    pub warnings: Vec<String>,
    pub counters: DrawCounters,
    pub sampler: SamplerReport,
    /// How the posterior is improper, if it was found to be.
    pub impropriety: Option<Diagnostic>,
    /// `None` while the run is in progress.
    pub ending: Option<Ending>,
    /// The number of independent runs that were merged into it.
    pub part_count: usize,
    pub seconds: f64,
    /// `None` until warm-up is over.
    pub checkpoint: Option<Checkpoint>,
}

impl FitMetadata {
    pub fn new(problem: Problem, options: Options) -> Self {
        Self {
            problem,
            options,
            input_files: Vec::new(),
            outputs: Vec::new(),
            description: Description::default(),
            warnings: Vec::new(),
            counters: DrawCounters::new(1, 0),
            sampler: SamplerReport::default(),
            impropriety: None,
            ending: None,
            part_count: 1,
            seconds: 0.0,
            checkpoint: None,
        }
    }

    /// The number of monitored scalars, which are the first outputs.
    pub fn monitor_count(&self) -> usize {
        self.outputs.partition_point(|output| output.role == Role::Monitor)
    }

    pub fn add_warning(&mut self, warning: &Diagnostic) {
        let text = warning.to_string();
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }
}

/// How the retained draws relate to those that each chain generated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct DrawCounters {
    pub generated_count: usize,
    /// One draw in this many is retained.
    pub stride: usize,
    /// The factor of the stride that the run chose, to bound its memory.
    pub memory_stride: usize,
    /// The draws that were skipped or discarded before these.
    pub discarded_count: usize,
}

impl DrawCounters {
    pub fn new(stride: usize, discarded_count: usize) -> Self {
        Self { generated_count: 0, stride, memory_stride: 1, discarded_count }
    }
}

/// The state from which a run resumes exactly. Only `run` decodes it, and no later release needs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The target that the state belongs to. A checkpoint without one matches no target.
    pub fingerprint: Option<TargetFingerprint>,
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
}

/// What a sampler reports of its draws.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SamplerReport {
    pub plan: Vec<String>,
    pub statistics: Statistics,
    /// The error that a heavy tail of weights adds to each mean, in posterior standard deviations.
    pub tail_error: f64,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the model is defined everywhere, so that undefined proposals need no warning.
    #[serde(default)]
    pub is_defined_everywhere: bool,
    #[serde(default)]
    pub update: Option<UpdateSummary>,
}

/// How a fit was updated with more data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpdateSummary {
    /// Whether the earlier draws were reweighted. Otherwise the model was fitted again.
    pub reweighted: bool,
    /// A sentence that says which, and why.
    pub note: String,
    /// The log evidence of the new data given the old, if it is known.
    pub log_evidence: Option<Evidence>,
}

impl SamplerReport {
    /// Whether proposals were rejected because the model is undefined there.
    pub fn has_undefined_region(&self) -> bool {
        self.statistics.undefined > 0 && !self.is_defined_everywhere
    }

    /// Adds the counts and the diagnostics of an independent sampler, whose draws join these.
    pub fn accumulate(&mut self, other: &Self) {
        self.statistics.densities += other.statistics.densities;
        self.statistics.gradients += other.statistics.gradients;
        self.statistics.divergences += other.statistics.divergences;
        self.is_defined_everywhere = !(self.has_undefined_region() || other.has_undefined_region());
        self.statistics.undefined += other.statistics.undefined;
        self.tail_error = self.tail_error.max(other.tail_error);
        for diagnostic in &other.diagnostics {
            if !self.diagnostics.contains(diagnostic) {
                self.diagnostics.push(diagnostic.clone());
            }
        }
    }

    /// Averages the evidences of independent samplers, which are unbiased, in proportion to their draw counts.
    pub fn pool_evidence(reports: &[(&Self, usize)]) -> Option<Evidence> {
        let evidences: Vec<Evidence> =
            reports.iter().map(|(report, _)| report.statistics.log_evidence).collect::<Option<_>>()?;
        let max_estimate = evidences.iter().map(|evidence| evidence.estimate).fold(f64::NEG_INFINITY, f64::max);
        let (mut total_weight, mut sum, mut variance) = (0.0, 0.0, 0.0);
        for (&(_, draw_count), evidence) in reports.iter().zip(evidences) {
            let weight = draw_count.max(1) as f64;
            let term = weight * (evidence.estimate - max_estimate).exp();
            total_weight += weight;
            sum += term;
            variance += (term * evidence.se).powi(2);
        }
        Some(Evidence { estimate: max_estimate + (sum / total_weight).ln(), se: variance.sqrt() / sum })
    }
}
