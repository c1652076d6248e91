//! The migration from format 1, which encoded structs by position with postcard.
//!
//! These types are frozen: their order is that of format 1, and their names are those of format 2. So a value is
//! migrated by decoding it as postcard and encoding it as MessagePack, and no live type takes part.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Rewrites a pickled model, data or options in format 2.
pub(super) fn migrate_value<T: DeserializeOwned + Serialize>(bytes: &[u8]) -> Option<Vec<u8>> {
    rmp_serde::to_vec_named(&postcard::from_bytes_exact::<T>(bytes).ok()?).ok()
}

/// Rewrites a fit's record as an archive of format 2, and returns the bytes that follow it.
pub(super) fn migrate_archive(bytes: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (record, draw_values) = postcard::take_from_bytes::<Record>(bytes).ok()?;
    let Record { run_state, plan, statistics, tail_error, .. } = record;
    let to_diagnostic = |text| Diagnostic::Migrated { text };
    let diagnostics = record.diagnostics.into_iter().map(|(problem, advice, _)| format!("{problem}; {advice}"));
    let archive = Archive {
        problem: record.problem,
        // An extension must compile the model as the stored draws did.
        options: Options { dialect: Some(Dialect::Format1), ..record.options },
        input_files: record.input_files,
        outputs: record.outputs,
        description: record.description,
        warnings: record.warnings,
        counters: run_state,
        sampler: SamplerReport { plan, statistics, tail_error, diagnostics: diagnostics.map(to_diagnostic).collect() },
        impropriety: record.impropriety.map(to_diagnostic),
        ending: record.ending,
        part_count: record.part_count,
        seconds: record.seconds,
        // With no fingerprint it matches no target, so an extension warms up again.
        checkpoint: record.checkpoint.map(|state| Checkpoint { fingerprint: None, state }),
        shape: record.shape,
    };
    Some((rmp_serde::to_vec_named(&archive).ok()?, draw_values))
}

#[derive(Deserialize)]
struct Record {
    problem: Problem,
    options: Options,
    input_files: Vec<InputFile>,
    outputs: Vec<Output>,
    description: Description,
    warnings: Vec<String>,
    run_state: RunState,
    checkpoint: Option<ByteBuf>,
    plan: Vec<String>,
    statistics: Statistics,
    tail_error: f64,
    /// The problem, the advice, and whether it is persistent.
    diagnostics: Vec<(String, String, bool)>,
    impropriety: Option<String>,
    ending: Option<Ending>,
    part_count: usize,
    seconds: f64,
    shape: DrawShape,
}

#[derive(Serialize)]
struct Archive {
    problem: Problem,
    options: Options,
    input_files: Vec<InputFile>,
    outputs: Vec<Output>,
    description: Description,
    warnings: Vec<String>,
    counters: RunState,
    sampler: SamplerReport,
    impropriety: Option<Diagnostic>,
    ending: Option<Ending>,
    part_count: usize,
    seconds: f64,
    checkpoint: Option<Checkpoint>,
    shape: DrawShape,
}

#[derive(Serialize)]
struct SamplerReport {
    plan: Vec<String>,
    statistics: Statistics,
    tail_error: f64,
    diagnostics: Vec<Diagnostic>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Diagnostic {
    Migrated { text: String },
}

#[derive(Serialize)]
struct Checkpoint {
    fingerprint: Option<()>,
    state: ByteBuf,
}

/// Declares types that are read as format 1 and written as format 2.
macro_rules! frozen_types {
    ($($item:item)*) => { $(#[derive(Deserialize, Serialize)] $item)* };
}

frozen_types! {
    #[serde(rename_all = "snake_case")]
    enum Problem { Model { model: Model, data: Data }, Density {}, Imported { path: String } }

    pub(super) struct Model { name: String, content: String, path: Option<String> }

    pub(super) struct Data { variables: BTreeMap<String, DataVariable>, notes: Vec<String> }
    struct DataVariable { content: Result<Array, DataError>, levels: Option<Vec<String>>, source: Option<String> }
    struct Array { extents: Vec<usize>, values: Vec<f64> }
    struct DataError { file: Option<String>, line: Option<usize>, message: String }

    pub(super) struct Options {
        monitor: Vec<String>,
        skip_unknown_monitors: bool,
        inits: Vec<Data>,
        method: Method,
        ess: Option<f64>,
        rhat: Option<f64>,
        seed: Option<u64>,
        threads: Option<usize>,
        chains: Option<usize>,
        warmup: Option<usize>,
        draws: Option<usize>,
        thin: Option<usize>,
        max_time: Option<f64>,
        kernel: Vec<String>,
        proposal: Vec<String>,
        as_written: bool,
        scheme: Option<Scheme>,
        particles: Option<usize>,
        rounds: Option<usize>,
        resampling: Option<Resampling>,
        log_likelihood: bool,
        dic: bool,
        predictive: bool,
        prior_only: bool,
        out: Option<String>,
        coda: bool,
        command: Option<String>,
        part: Option<Part>,
        /// Not part of format 1.
        #[serde(skip_deserializing)]
        dialect: Option<Dialect>,
    }
    #[serde(rename_all = "kebab-case")]
    enum Dialect { Format1 }
    struct Part { index: usize, of: usize }
    #[serde(rename_all = "kebab-case")]
    enum Method { Auto, Mcmc, Pmc }
    #[serde(rename_all = "kebab-case")]
    enum Scheme { Importance, Local, Completion, RaoBlackwell, Mixture }
    #[serde(rename_all = "kebab-case")]
    enum Resampling { Multinomial, Residual, Stratified, Systematic }

    struct InputFile { path: String, size: usize, checksum: u32 }

    struct Output { variable: String, indices: Vec<usize>, role: Role, varies: bool, whole: bool }
    enum Role { Monitor, Pointwise(f64), Replicate(f64), Deviance, Penalty }

    struct Description {
        variables: Vec<VariableDescription>,
        unused_data: Vec<String>,
        rewrites: Vec<(String, String)>,
        no_evidence: Option<String>,
        evidence_caveat: Option<String>,
        pointwise_sums_out: Vec<String>,
    }
    struct VariableDescription { name: String, extents: Vec<usize>, observed: usize, unknown: usize, derived: usize }

    /// Format 2 reads its counters, and ignores the rest.
    struct RunState {
        generated_count: usize,
        stride: usize,
        memory_stride: usize,
        next_check: usize,
        expected_end: f64,
        discarded_count: usize,
        stopping_rule: StoppingRule,
    }
    struct StoppingRule(Vec<usize>, Vec<f64>, Vec<(usize, f64)>, usize, usize);

    struct Statistics {
        warmup: usize,
        thin: usize,
        densities: u64,
        gradients: u64,
        divergences: u64,
        undefined: u64,
        kernels: Vec<KernelStatistics>,
        rounds: Vec<Round>,
        log_evidence: Option<Evidence>,
    }
    struct KernelStatistics { kernel: String, unknowns: String, acceptance: Option<f64> }
    struct Round {
        kept: bool,
        particles: usize,
        ess: f64,
        perplexity: f64,
        pareto_k: Option<f64>,
        log_evidence: Option<f64>,
        means: Vec<Option<f64>>,
    }
    struct Evidence { estimate: f64, se: f64 }

    #[serde(rename_all = "kebab-case")]
    enum Ending { Precise, Complete, Interrupted, TimeLimit, Stalled, TooSlow, Doubtful }

    struct DrawShape { column_count: usize, chain_count: usize, length: usize, is_weighted: bool }
}
