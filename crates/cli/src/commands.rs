//! The subcommands. Each maps its arguments to an API call, and the result to output and an exit status.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use essaim::{
    CrossValidationOptions, Data, EXAMPLES, Error, Example, Experiments, Extension, Fit, Model, Options,
    PredictOptions, UpdateOptions, markov, text,
};
use serde::Serialize;

use crate::ExitStatus;
use crate::arguments::{
    CheckArgs, Command, CompareArgs, ConvergeArgs, CrossValidateArgs, DataArgs, ExampleArgs, ExecutionArgs, FormatArgs,
    InputArgs, KernelArgs, LengthArgs, MarkovArgs, OutputArgs, PmcArgs, PredictArgs, RaceArgs, ReportArgs, ResumeArgs,
    RunArgs, SeedAndThreadArgs, SensitivityArgs, SimulateArgs, UpdateArgs,
};
use crate::terminal::{ProgressDisplay, log_message, print_text};

type CommandResult = Result<ExitStatus, Error>;

/// Runs `command`, which was parsed from `command_line`.
pub fn run_command(command: Command, command_line: &[OsString]) -> CommandResult {
    match command {
        Command::Run(arguments) => sample_posterior(arguments, command_line),
        Command::Check(arguments) => check_model(arguments),
        Command::Resume(arguments) => resume_run(&arguments),
        Command::Summary(arguments) => print_fit(&Fit::open(&arguments.paths)?, &arguments.output, None, 0),
        Command::Report(arguments) => write_report(arguments),
        Command::Predict(arguments) => predict_from_fit(arguments),
        Command::Compare(arguments) => compare_fits(&arguments),
        Command::Update(arguments) => update_fit(arguments),
        Command::Sensitivity(arguments) => measure_sensitivity(&arguments),
        Command::CrossValidate(arguments) => cross_validate_fit(arguments),
        Command::Race(arguments) => benchmark_methods(arguments),
        Command::Converge(arguments) => measure_convergence(arguments, command_line),
        Command::Simulate(arguments) => simulate_prior(arguments, command_line),
        Command::Markov(arguments) => analyze_markov_chain(arguments),
        Command::Jags(arguments) => crate::jags::run_script(&arguments),
        Command::Example(ExampleArgs { name: None, .. }) => list_examples(),
        Command::Example(ExampleArgs { name: Some(name), out }) => write_example(&name, out.as_deref()),
    }
}

fn sample_posterior(arguments: RunArgs, command_line: &[OsString]) -> CommandResult {
    let RunArgs { inputs, method, execution, length, kernels, pmc, output, .. } = arguments;
    let RunArgs { out, coda, report_labels, log_likelihood, dic, predictive, .. } = arguments;
    let common_options = build_options(execution, length, kernels, pmc);
    let options =
        Options { method: method.method, out, coda, report_labels, log_likelihood, dic, predictive, ..common_options };
    let (model, data, options) = read_inputs(inputs, record_command(options, command_line)?)?;
    run_and_print_fit(&output, options.out.as_deref(), |display| {
        model.run_watched(&data, &options, &mut display.create_callback())
    })
}

fn check_model(arguments: CheckArgs) -> CommandResult {
    let CheckArgs { inputs, method, kernels, pmc, format } = arguments;
    let common_options = build_options(ExecutionArgs::default(), LengthArgs::default(), kernels, pmc);
    let (model, data, options) = read_inputs(inputs, Options { method: method.method, ..common_options })?;
    let check = model.check_watched(&data, &options, &mut ProgressDisplay::default().create_callback())?;
    log_messages("note", &check.notes);
    print_result(&format, &check, text::format_check)?;
    Ok(report_diagnostics(&check.warnings, &[]))
}

fn resume_run(arguments: &ResumeArgs) -> CommandResult {
    let &ResumeArgs { ref directory, ess, rhat, draws, threads, max_time, ref output } = arguments;
    let extension = Extension { ess, rhat, draws, threads, max_time, ..Extension::default() };
    run_and_print_fit(output, Some(directory), |display| {
        Fit::resume(directory, &extension, &mut display.create_callback())
    })
}

fn write_report(arguments: ReportArgs) -> CommandResult {
    let fit = Fit::open(&arguments.paths)?;
    let default_directory = if arguments.paths[0].is_dir() { &arguments.paths[0] } else { Path::new("") };
    let report_path = arguments.out.unwrap_or_else(|| default_directory.join("report.html"));
    let html = if arguments.report_labels { fit.report_with_labels() } else { fit.report() };
    essaim::write_page(&html, &report_path)?;
    print_text(&format!("Wrote {}\n", report_path.display()))?;
    Ok(report_diagnostics(&fit.warnings(), &fit.verdict().reasons))
}

fn predict_from_fit(arguments: PredictArgs) -> CommandResult {
    let PredictArgs { directory, data, monitor, seed, output, out } = arguments;
    let (fit, new_data) = (Fit::load(&directory)?, read_data(&data)?);
    let options = PredictOptions { monitor, seed, out };
    let result = fit.predict(&new_data, &options);
    print_run_result(result, &output, options.out.as_deref(), 0)
}

fn compare_fits(arguments: &CompareArgs) -> CommandResult {
    let names: Vec<String> = arguments.directories.iter().map(|directory| directory.display().to_string()).collect();
    let fits: Vec<Fit> = arguments.directories.iter().map(Fit::load).collect::<Result<_, _>>()?;
    let named_fits: Vec<(&str, &Fit)> = names.iter().map(String::as_str).zip(&fits).collect();
    let comparison = essaim::compare(&named_fits)?;
    print_result(&arguments.format, &comparison, text::format_comparison)?;
    Ok(report_diagnostics(&comparison.warnings, &comparison.reasons))
}

fn update_fit(arguments: UpdateArgs) -> CommandResult {
    let UpdateArgs { directory, data, ess, seed_and_threads: SeedAndThreadArgs { seed, threads }, output, out } =
        arguments;
    let (fit, data) = (Fit::load(directory)?, read_data(&data)?);
    let options = UpdateOptions { ess, seed, threads, out };
    run_and_print_fit(&output, options.out.as_deref(), |display| {
        fit.update(&data, &options, &mut display.create_callback())
    })
}

fn measure_sensitivity(arguments: &SensitivityArgs) -> CommandResult {
    let sensitivity =
        Fit::load(&arguments.directory)?.measure_sensitivity(&mut ProgressDisplay::default().create_callback())?;
    print_result(&arguments.format, &sensitivity, text::format_sensitivity)?;
    Ok(report_diagnostics(&sensitivity.warnings, &sensitivity.reasons))
}

fn cross_validate_fit(arguments: CrossValidateArgs) -> CommandResult {
    let CrossValidateArgs { directory, folds, by, seed_and_threads: SeedAndThreadArgs { seed, threads }, format } =
        arguments;
    let options = CrossValidationOptions { folds, by, seed, threads };
    let result = Fit::load(directory)?.cross_validate(&options, &mut ProgressDisplay::default().create_callback())?;
    print_result(&format, &result, text::format_cross_validation)?;
    Ok(report_diagnostics(&[], &result.reasons))
}

fn benchmark_methods(arguments: RaceArgs) -> CommandResult {
    let RaceArgs { inputs, entrants, vary, execution, length, kernels, pmc, format } = arguments;
    let (model, data, options) = read_inputs(inputs, build_options(execution, length, kernels, pmc))?;
    if let Some((setting, values)) = vary {
        let mut display = ProgressDisplay::default();
        let series =
            model.race_series(&data, &options, &entrants, (&setting, &values), &mut display.create_callback())?;
        display.finish();
        print_result(&format, &series, text::format_race_series)?;
        return Ok(report_diagnostics(&[], &series.reasons));
    }
    let race = model.race(&data, &options, &entrants, &mut ProgressDisplay::default().create_callback())?;
    print_result(&format, &race, text::format_race)?;
    let warnings: Vec<String> =
        race.refused.iter().map(|(name, message)| format!("{name} did not run: {message}")).collect();
    Ok(report_diagnostics(&warnings, &race.reasons))
}

fn measure_convergence(arguments: ConvergeArgs, command_line: &[OsString]) -> CommandResult {
    let ConvergeArgs { inputs, replicates, steps, length, chains, lengths, execution, kernels, format, out: page_path } =
        arguments;
    // The file name is validated first, since an error after the experiments would discard their results.
    essaim::page_name(&page_path)?;
    let options = build_options(execution, LengthArgs { chains, ..LengthArgs::default() }, kernels, PmcArgs::default());
    let (model, data, options) = read_inputs(inputs, record_command(options, command_line)?)?;
    let experiments = Experiments { replicates, steps, length, lengths };
    let convergence =
        model.converge(&data, &options, experiments, &mut ProgressDisplay::default().create_callback())?;
    print_result(&format, &convergence, text::format_convergence)?;
    essaim::write_page(&convergence.html(), &page_path)?;
    log_message("note", format_args!("the plots are in {}", page_path.display()));
    Ok(report_diagnostics(&[], &convergence.reasons))
}

fn simulate_prior(arguments: SimulateArgs, command_line: &[OsString]) -> CommandResult {
    let SimulateArgs { inputs, write_data, observe, write_truth, execution, length, output, out } = arguments;
    let options = Options { out, ..build_options(execution, length, KernelArgs::default(), PmcArgs::default()) };
    let (model, data, options) = read_inputs(inputs, record_command(options, command_line)?)?;
    if let Some(data_path) = write_data {
        let simulation = model.simulate_data_in_dialect(&data, &observe, options.seed, options.dialect)?;
        essaim::write_data(&simulation.data, &data_path)?;
        let observed_names = simulation.observed.join(", ");
        log_message("note", format_args!("{} holds the data, with {observed_names} simulated", data_path.display()));
        if let Some(truth_path) = write_truth {
            essaim::write_data(&simulation.truth, truth_path)?;
        }
    }
    let options = Options { prior_only: true, fixed: model.find_supplied_parameters(&data, &observe), ..options };
    run_and_print_fit(&output, options.out.as_deref(), |display| {
        model.run_watched(&data, &options, &mut display.create_callback())
    })
}

fn analyze_markov_chain(arguments: MarkovArgs) -> CommandResult {
    let MarkovArgs { matrix, start, initial_distribution, steps, path, seed, format } = arguments;
    let questions = markov::Questions { start, initial_law: initial_distribution, steps, path, seed };
    let study = markov::study(&markov::read(matrix)?, &questions)?;
    print_result(&format, &study, text::format_markov_study)?;
    Ok(ExitStatus::Success)
}

fn list_examples() -> CommandResult {
    let lines: String = EXAMPLES.iter().map(|example| format!("{:23}{}\n", example.name, example.about)).collect();
    print_text(&format!("{lines}\nTo write one out: essaim example NAME\n"))?;
    Ok(ExitStatus::Success)
}

fn write_example(name: &str, output_directory: Option<&Path>) -> CommandResult {
    let example = Example::named(name)?;
    let directory = output_directory.unwrap_or(Path::new(name));
    example.write(directory)?;
    let [model, data] =
        [Example::MODEL_FILE, example.data_file].map(|file_name| quote_argument(directory.join(file_name).as_os_str()));
    print_text(&format!("Wrote {model} and {data}. To run them:\n\n    essaim run {model} --data {data}\n"))?;
    Ok(ExitStatus::Success)
}

fn build_options(execution: ExecutionArgs, length: LengthArgs, kernels: KernelArgs, pmc: PmcArgs) -> Options {
    let ExecutionArgs { seed_and_threads: SeedAndThreadArgs { seed, threads }, max_time } = execution;
    let LengthArgs { ess, rhat, draws, chains, thin } = length;
    let KernelArgs { kernel, proposal, warmup, as_written } = kernels;
    let PmcArgs { scheme, particles, rounds, resampling } = pmc;
    let options = Options { seed, threads, max_time, ess, rhat, draws, chains, thin, ..Options::default() };
    Options { kernel, proposal, warmup, as_written, scheme, particles, rounds, resampling, ..options }
}

/// Generates a seed if `options` has none, and records the command line that reproduces the draws.
fn record_command(options: Options, command_line: &[OsString]) -> Result<Options, Error> {
    let resolved_options = options.settled()?;
    let mut arguments: Vec<String> = command_line[1..].iter().map(|argument| quote_argument(argument)).collect();
    if let (None, Some(generated_seed)) = (options.seed, resolved_options.seed) {
        arguments.push(format!("--seed {generated_seed}"));
    }
    Ok(Options { command: Some(format!("essaim {}", arguments.join(" "))), ..resolved_options })
}

/// Quotes `argument` for a POSIX shell. Quoting fails only on a NUL, which no command-line argument contains.
fn quote_argument(argument: &OsStr) -> String {
    shlex::try_quote(&argument.to_string_lossy()).unwrap_or_default().into_owned()
}

fn read_data(arguments: &DataArgs) -> Result<Data, Error> {
    essaim::read_data(&arguments.data, &arguments.set, arguments.order)
}

/// Reads the model and the data, and adds the initial values and the monitors to `options`.
fn read_inputs(inputs: InputArgs, options: Options) -> Result<(Model, Data, Options), Error> {
    let model = Model::read(&inputs.model)?;
    let data = read_data(&inputs.data)?;
    let inits =
        inputs.inits.iter().map(|path| essaim::read_data(&[path], &[], inputs.data.order)).collect::<Result<_, _>>()?;
    Ok((model, data, Options { dialect: inputs.dialect, inits, monitor: inputs.monitor, ..options }))
}

/// Calls `run_sampler` with a progress display, and prints the fit even if it could not be saved.
fn run_and_print_fit(
    output: &OutputArgs,
    output_directory: Option<&Path>,
    run_sampler: impl FnOnce(&mut ProgressDisplay) -> Result<Fit, Error>,
) -> CommandResult {
    let mut display = ProgressDisplay::default();
    let result = run_sampler(&mut display);
    print_run_result(result, output, output_directory, display.finish())
}

fn print_run_result(
    result: Result<Fit, Error>,
    output: &OutputArgs,
    output_directory: Option<&Path>,
    logged_warning_count: usize,
) -> CommandResult {
    match result {
        Ok(fit) => print_fit(&fit, output, output_directory, logged_warning_count),
        Err(Error::Unsaved { fit, cause }) => print_fit(&fit, output, None, logged_warning_count).and(Err(*cause)),
        Err(error) => Err(error),
    }
}

#[derive(Serialize)]
struct FitJson {
    #[serde(flatten)]
    results: essaim::Results,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimates: Option<Vec<essaim::Estimates>>,
}

/// Prints `fit` and its diagnostics, except for the first `logged_warning_count` warnings.
fn print_fit(
    fit: &Fit,
    output: &OutputArgs,
    output_directory: Option<&Path>,
    logged_warning_count: usize,
) -> CommandResult {
    log_messages("note", &fit.notes());
    let interval_probability = output.estimates;
    let estimates = interval_probability.map(|probability| fit.estimates(probability)).transpose()?;
    let names = if output.labels { fit.format_labeled_names() } else { fit.names().collect() };
    if output.format.json {
        let mut results = fit.results();
        results.parameters.iter_mut().zip(names).for_each(|(parameter, name)| parameter.name = name);
        print_json(&FitJson { results, estimates })?;
    } else {
        let estimates = estimates.as_deref().zip(interval_probability);
        print_text(&text::format_fit_with_names(fit, &names, estimates, output.plan, output_directory))?;
    }
    let warnings = fit.warnings();
    Ok(report_diagnostics(warnings.get(logged_warning_count..).unwrap_or_default(), &fit.verdict().reasons))
}

fn print_result<T: Serialize>(format: &FormatArgs, result: &T, format_text: fn(&T) -> String) -> Result<(), Error> {
    if format.json { print_json(result) } else { print_text(&format_text(result)) }
}

fn print_json(result: &impl Serialize) -> Result<(), Error> {
    let json = serde_json::to_string_pretty(result).map_err(|error| Error::Results(error.to_string()))?;
    print_text(&(json + "\n"))
}

/// Logs `warnings` and the `reasons` why a result is unreliable, and returns the exit status that they imply.
fn report_diagnostics(warnings: &[String], reasons: &[String]) -> ExitStatus {
    log_messages("warning", warnings);
    log_messages("do not trust this answer", reasons);
    if reasons.is_empty() { ExitStatus::Success } else { ExitStatus::Unreliable }
}

fn log_messages(label: &str, messages: &[String]) {
    for message in messages {
        log_message(label, message);
    }
}
