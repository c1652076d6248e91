//! Preparing the run loop: by a warm-up, from a checkpoint, or by a new warm-up where the checkpoint does not match.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;

use essaim_compiler::{Output, monitor};
use essaim_math::Stream;
use essaim_sampler::Sampler;
use essaim_target::{MemoryBudget, resolve_thread_count};
use rand::Rng;

use super::checkpoint::{EarlierSegment, ResumeState, RunState};
use super::heuristics::estimate_sampler_memory;
use super::impropriety::detect_impropriety;
use super::run_loop::RunLoop;
use crate::fit::{DrawCounters, FitMetadata, SamplerReport};
use crate::problem::{CompiledProblem, TargetFingerprint};
use crate::progress::{Progress, ProgressReporter};
use crate::storage::OutputDirectory;
use crate::{Diagnostic, Draws, Error, Extension, Method, Options};

/// Adaptation on an improper posterior would never end. A few draws show the user where the chains go.
const IMPROPER_WARMUP_ITERATIONS: usize = 50;

/// After a request to stop, the sampler has this many polls of a few milliseconds to return with its plan.
const MAX_STOPPED_POLLS: usize = 10;

/// Warms a sampler up, with progress reports.
pub(crate) fn warm_up(
    compiled: &CompiledProblem,
    options: &Options,
    reporter: &mut ProgressReporter,
) -> Result<Sampler, Error> {
    let report_progress = RefCell::new(|progress: essaim_sampler::Progress| {
        let report = Progress { stage: progress.stage, warnings: &compiled.warnings, ..Progress::default() };
        let planned_count = progress.planned_count.map(|count| count as f64);
        let must_stop = reporter.report_progress(report, progress.completed_count, planned_count).is_some();
        if must_stop || compiled.callback_error.has_error() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let (last_progress, stopped_poll_count) = (Cell::new(None), Cell::new(0));
    let mut callback = |progress| {
        last_progress.set(Some(progress));
        if stopped_poll_count.get() > 0 { ControlFlow::Break(()) } else { report_progress.borrow_mut()(progress) }
    };
    // The optimisers that find starting values report nothing, so a model's own evaluations repeat the last report.
    let mut repeat_report = |_| match (last_progress.get(), report_progress.try_borrow_mut()) {
        (Some(progress), Ok(mut report)) => {
            if stopped_poll_count.get() > 0 || report(progress).is_break() {
                stopped_poll_count.update(|count| count + 1);
            }
            if stopped_poll_count.get() > MAX_STOPPED_POLLS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        }
        _ => ControlFlow::Continue(()),
    };
    let settings = options.to_sampler_settings()?;
    check_sampler_memory(compiled, options)?;
    let thread_count = resolve_thread_count(options.threads);
    let sampler = monitor::run_monitored(&mut repeat_report, || {
        Sampler::warm_up(&*compiled.target, &settings, thread_count, &mut callback)
    });
    compiled.callback_error.take_error()?;
    if let Some(Err(essaim_sampler::Error::CancelledWhileAdapting(sentences))) = &sampler {
        let plan = compiled.description.iter_plan_sentences().chain(sentences).cloned().collect();
        let warnings = [&compiled.warnings[..], &[Diagnostic::WarmupStopped { plan }.to_string()]].concat();
        reporter.report_progress(Progress { stage: "stopping", warnings: &warnings, ..Progress::default() }, 0, None);
    }
    Ok(sampler.ok_or(Error::Cancelled)??)
}

fn check_sampler_memory(compiled: &CompiledProblem, options: &Options) -> Result<(), Error> {
    let space = compiled.target.space();
    let Some(byte_count) = estimate_sampler_memory(space.dimension(), space.output_count, options.chains) else {
        return Ok(());
    };
    MemoryBudget::default().check(byte_count).map_err(|shortage| {
        Error::Sampling(format!(
            "sampling {} parameters and recording {} values {shortage}",
            space.dimension(),
            space.output_count
        ))
    })
}

pub(super) fn prepare_first_run<'a, 'w>(
    mut metadata: FitMetadata,
    compiled: CompiledProblem,
    directory: Option<&'a OutputDirectory>,
    mut reporter: ProgressReporter<'a, 'w>,
) -> Result<RunLoop<'a, 'w>, Error> {
    let options = metadata.options.clone();
    if compiled.description.no_evidence.is_some() && !options.prior_only {
        let mut stream = Stream::new(options.seed.unwrap_or_default());
        metadata.impropriety = detect_impropriety(&mut *compiled.target.clone_box(), &mut stream);
    }
    let sampler = warm_up(&compiled, &limit_improper_warmup(options, &metadata), &mut reporter)?;
    let fingerprint = TargetFingerprint::new(&metadata.problem, &*compiled.target);
    RunLoop::new(metadata, None, compiled, sampler, fingerprint, RunState::default(), directory, reporter)
}

pub(super) fn prepare_extension<'a, 'w>(
    metadata: FitMetadata,
    draws: Draws,
    extension: &Extension,
    directory: Option<&'a OutputDirectory>,
    mut reporter: ProgressReporter<'a, 'w>,
) -> Result<RunLoop<'a, 'w>, Error> {
    let compiled = metadata.problem.compile(&metadata.options, &mut reporter)?;
    prepare_compiled_extension(metadata, compiled, draws, extension, directory, reporter)
}

pub(super) fn prepare_compiled_extension<'a, 'w>(
    mut metadata: FitMetadata,
    mut compiled: CompiledProblem,
    draws: Draws,
    extension: &Extension,
    directory: Option<&'a OutputDirectory>,
    mut reporter: ProgressReporter<'a, 'w>,
) -> Result<RunLoop<'a, 'w>, Error> {
    if extension.discard {
        let DrawCounters { discarded_count, generated_count, .. } = metadata.counters;
        metadata.counters = DrawCounters::new(extension.thin.unwrap_or(1), discarded_count + generated_count);
    }
    let Some(checkpoint) = metadata.checkpoint.take() else {
        metadata.counters = DrawCounters::new(metadata.counters.stride, 0);
        return prepare_first_run(metadata, compiled, directory, reporter);
    };
    let retained = (!extension.discard).then_some(draws);
    let has_new_outputs = !are_same_outputs(&compiled.outputs, &metadata.outputs);
    if has_new_outputs && retained.is_some() {
        compiled = compile_stored_outputs(&metadata, &mut reporter)?;
    }

    let fingerprint = TargetFingerprint::new(&metadata.problem, &*compiled.target);
    let thread_count = resolve_thread_count(metadata.options.threads);
    let (sampler, mut state) = match ResumeState::from_checkpoint(&checkpoint, &fingerprint) {
        Some(ResumeState { mut sampler, run }) => {
            // A live model stores no outputs, whatever its checkpoint recorded.
            if (has_new_outputs || metadata.outputs.is_empty()) && retained.is_none() {
                sampler = sampler.with_output_count(compiled.outputs.len());
            }
            (Sampler::resume(&*compiled.target, sampler, thread_count)?, run)
        }
        None => {
            let draw_count = retained.as_ref().map_or(0, Draws::length);
            let warning = Diagnostic::WarmupRepeated { draw_count }.to_string();
            compiled.warnings.push(warning);
            let sampler = repeat_warm_up(&metadata, retained.as_ref(), &compiled, &mut reporter)?;
            let segment = EarlierSegment {
                report: metadata.sampler.clone(),
                draw_count: retained.as_ref().map_or(0, Draws::total),
            };
            let next_check = metadata.counters.generated_count;
            (sampler, RunState { next_check, earlier_segment: Some(segment), ..RunState::default() })
        }
    };

    let has_new_criteria = extension.ess.or(extension.rhat).is_some();
    if extension.discard {
        let earlier_segment = state.earlier_segment.map(|EarlierSegment { report, .. }| EarlierSegment {
            report: SamplerReport {
                statistics: report.statistics,
                is_defined_everywhere: report.is_defined_everywhere,
                ..SamplerReport::default()
            },
            draw_count: 0,
        });
        state = RunState { earlier_segment, ..RunState::default() };
    } else if has_new_criteria || metadata.ending.is_some_and(|ending| !ending.is_external()) {
        state.next_check = metadata.counters.generated_count;
        state.stopping_rule = Default::default();
    }
    let retained = retained.filter(|draws| draws.length() > 0);
    RunLoop::new(metadata, retained, compiled, sampler, fingerprint, state, directory, reporter)
}

/// Warms up a sampler whose draws can follow the `retained` ones.
fn repeat_warm_up(
    metadata: &FitMetadata,
    retained: Option<&Draws>,
    compiled: &CompiledProblem,
    reporter: &mut ProgressReporter,
) -> Result<Sampler, Error> {
    let mut options = limit_improper_warmup(metadata.options.clone(), metadata);
    // The original seed could reproduce the stored draws.
    let position = metadata.counters.discarded_count + metadata.counters.generated_count;
    let base_seed = Stream::new(options.seed.unwrap_or_default()).split().next_u64();
    options.seed = Some(base_seed.wrapping_add(position as u64));
    let shape = retained.map(Draws::shape).filter(|shape| shape.length > 0);
    if let Some(shape) = shape.filter(|shape| !shape.is_weighted) {
        options.chains = Some(shape.chain_count);
        options.thin = Some(metadata.sampler.statistics.thin.max(1));
        if options.method == Method::Pmc {
            // PMC fell back on chains, and the stored evidence still holds.
            options.method = Method::Mcmc;
        }
    }
    let sampler = warm_up(compiled, &options, reporter)?;
    if shape.is_some_and(|shape| shape.is_weighted != sampler.is_weighted()) {
        return Err(Error::Results(
            "the stored draws are weighted particles, but PMC now needs Markov chains for this model; the stored fit \
             is unchanged: start a new run"
                .into(),
        ));
    }
    Ok(sampler)
}

fn limit_improper_warmup(options: Options, metadata: &FitMetadata) -> Options {
    if metadata.impropriety.is_none() || options.scheme.is_some() {
        return options;
    }
    let warmup = options.warmup.or(Some(IMPROPER_WARMUP_ITERATIONS));
    Options { method: Method::Mcmc, warmup, thin: options.thin.or(Some(1)), ..options }
}

/// Compiles for the columns of the stored draws, whose default monitors may differ from this version's.
fn compile_stored_outputs(metadata: &FitMetadata, reporter: &mut ProgressReporter) -> Result<CompiledProblem, Error> {
    let monitor = metadata.outputs[..metadata.monitor_count()].iter().map(Output::name).collect();
    let compiled = metadata.problem.compile(&Options { monitor, ..metadata.options.clone() }, reporter)?;
    if !are_same_outputs(&compiled.outputs, &metadata.outputs) {
        return Err(Error::Results(
            "the model no longer records the same values as the stored draws; discard them, or start a new run".into(),
        ));
    }
    Ok(compiled)
}

/// Ignores the value in a role, which may be NaN.
fn are_same_outputs(first: &[Output], second: &[Output]) -> bool {
    fn to_key(output: &Output) -> impl PartialEq {
        (&output.variable, &output.indices, std::mem::discriminant(&output.role))
    }
    first.iter().map(to_key).eq(second.iter().map(to_key))
}
