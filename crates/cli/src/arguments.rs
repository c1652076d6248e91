//! The commands and their options. The doc comments on variants and fields are the text of `--help`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser};
use essaim::data::Order;
use essaim::{Dialect, Experiments, Method, Resampling, Scheme};
use serde::de::DeserializeOwned;

const SCHEME_NAMES: &[&str] = &["mixture", "importance", "local", "completion", "rao-blackwell"];

const EPILOGUE: &str = "\
To start: essaim example coal

Exit status: 0 the answer passed its checks, 1 the model, the data or a file is invalid,
2 invalid usage, 3 the answer must not be trusted.";

/// Bayesian inference for BUGS models, by MCMC and Population Monte Carlo
#[derive(Parser)]
#[command(name = "essaim", bin_name = "essaim", version, after_help = EPILOGUE, disable_help_subcommand = true)]
#[command(defer = true)]
pub enum Command {
    /// Sample the posterior of a model
    Run(RunArgs),
    /// Check a model and its data, and print the sampling plan
    Check(CheckArgs),
    /// Continue a run that was stopped or killed, or extend a finished one
    Resume(ResumeArgs),
    /// Print the table of a results directory, or of CODA or Stan CSV files
    Summary(SummaryArgs),
    /// Write the HTML report of a results directory, or of CODA or Stan CSV files
    Report(ReportArgs),
    /// Predict at new data from the draws in a results directory, with no refit
    Predict(PredictArgs),
    /// Rank fits by LOO, WAIC, DIC and evidence
    Compare(CompareArgs),
    /// Update a fit with more data, by reweighting its draws if that suffices
    Update(UpdateArgs),
    /// Measure the sensitivity of a fit to its priors and its likelihood
    Sensitivity(SensitivityArgs),
    /// Refit where PSIS-LOO fails, or cross-validate by folds of groups
    CrossValidate(CrossValidateArgs),
    /// Run several methods to the same precision, and compare their speeds and answers
    Race(RaceArgs),
    /// Measure the convergence of thousands of chains to their limit
    Converge(ConvergeArgs),
    /// Draw from the prior, and simulate a data set
    Simulate(SimulateArgs),
    /// Analyse a finite Markov chain from its transition matrix
    Markov(MarkovArgs),
    /// Run a script of JAGS commands, as the jags program does
    Jags(JagsArgs),
    /// List the bundled examples, or write one out
    Example(ExampleArgs),
}

#[derive(Args)]
pub struct DataArgs {
    /// A data file: JSON, R, WinBUGS, CSV or xlsx. NAME=FILE reads a table as one matrix
    #[arg(long, value_name = "FILE")]
    pub data: Vec<PathBuf>,
    /// A constant, such as N=12
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,
    /// The order of the arrays in a list(...): column as in R, row as in WinBUGS
    #[arg(long, value_parser = build_order_parser())]
    pub order: Option<Order>,
}

#[derive(Args, Default)]
pub struct SeedAndThreadArgs {
    /// The seed. It gives the same draws on any number of threads [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
}

#[derive(Args)]
#[command(mut_arg("seed", |seed| seed.help("The seed [default: from the files that set .RNG.seed or .RNG.state, or else random]")))]
pub struct JagsArgs {
    /// The file of commands [default: the standard input]
    pub script: Option<PathBuf>,
    #[command(flatten)]
    pub seed_and_threads: SeedAndThreadArgs,
}

#[derive(Args)]
pub struct InputArgs {
    /// The file of BUGS code
    pub model: PathBuf,
    /// Whose meaning 1:n+1, pnorm(x, 0, 2) and dhyper have [default: inferred from the model]
    #[arg(long, value_parser = build_enum_parser::<Dialect>(&["jags", "bugs", "nimble"]))]
    pub dialect: Option<Dialect>,
    #[command(flatten)]
    pub data: DataArgs,
    /// A file of initial values, perhaps partial. They are never needed
    #[arg(long, value_name = "FILE")]
    pub inits: Vec<PathBuf>,
    /// What to record: beta, b[2,1], z[1:10] or deviance [default: the latent variables and derived scalars]
    #[arg(long, value_name = "NAME")]
    pub monitor: Vec<String>,
}

#[derive(Args, Default)]
pub struct ExecutionArgs {
    #[command(flatten)]
    pub seed_and_threads: SeedAndThreadArgs,
    /// Stop after this long, such as 90, 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    pub max_time: Option<f64>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Length")]
pub struct LengthArgs {
    /// Run until every monitor has this bulk ESS [default: 1000]
    #[arg(long, value_name = "N")]
    pub ess: Option<f64>,
    /// The largest R-hat that passes [default: 1.01]
    #[arg(long, value_name = "X")]
    pub rhat: Option<f64>,
    /// Retain exactly this many draws of each chain, or weighted particles
    #[arg(long, value_name = "N")]
    pub draws: Option<usize>,
    /// The number of chains [default: 8]
    #[arg(long, value_name = "N")]
    pub chains: Option<usize>,
    /// Retain one iteration in N
    #[arg(long, value_name = "N")]
    pub thin: Option<usize>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Kernels")]
pub struct KernelArgs {
    /// gibbs, collapsed-gibbs, random-walk, one-at-a-time, independent, slice, nuts or hmc, for all latent variables or the named ones
    #[arg(long, value_name = "KIND[:NAME,...]")]
    pub kernel: Vec<String>,
    /// A custom proposal, such as 'p ~ dunif(0, p + 1)'
    #[arg(long, value_name = "STATEMENT")]
    pub proposal: Vec<String>,
    /// The warm-up iterations of each chain [default: until tuned]
    #[arg(long, value_name = "N")]
    pub warmup: Option<usize>,
    /// Do not rewrite the model
    #[arg(long)]
    pub as_written: bool,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Population Monte Carlo")]
pub struct PmcArgs {
    /// How particles are proposed and weighted [default: mixture]
    #[arg(long, value_parser = build_enum_parser::<Scheme>(SCHEME_NAMES))]
    pub scheme: Option<Scheme>,
    /// The particles in each round
    #[arg(long, value_name = "N")]
    pub particles: Option<usize>,
    /// Run exactly this many rounds
    #[arg(long, value_name = "N")]
    pub rounds: Option<usize>,
    /// How particles are resampled [default: systematic]
    #[arg(long, value_name = "ALGORITHM")]
    #[arg(value_parser = build_enum_parser::<Resampling>(&["systematic", "stratified", "residual", "multinomial"]))]
    pub resampling: Option<Resampling>,
}

#[derive(Args)]
pub struct MethodArgs {
    /// auto: the fastest valid method that gives chains. mcmc: Markov kernels only. pmc: weighted particles and the evidence
    #[arg(long, default_value = "auto", hide_possible_values = true)]
    #[arg(value_parser = build_enum_parser::<Method>(&["auto", "mcmc", "pmc"]))]
    pub method: Method,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct FormatArgs {
    /// Print JSON, and no tables
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Also print Bayes estimates, and shortest intervals of probability P [default: 0.95]
    #[arg(long, value_name = "P", num_args = 0..=1, require_equals = true, default_missing_value = "0.95")]
    #[arg(value_parser = parse_probability)]
    pub estimates: Option<f64>,
    /// Also print how the model was rewritten and sampled
    #[arg(long)]
    pub plan: bool,
    /// Print the labels of groups in place of their indices, as in u[north]
    #[arg(long)]
    pub labels: bool,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub method: MethodArgs,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    #[command(flatten)]
    pub length: LengthArgs,
    #[command(flatten)]
    pub kernels: KernelArgs,
    #[command(flatten)]
    pub pmc: PmcArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write the draws, the summary, the report and checkpoints in this directory
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also write CODA files there
    #[arg(long, requires = "out")]
    pub coda: bool,
    /// Show the labels of the data's groups in the report
    #[arg(long, requires = "out")]
    pub report_labels: bool,
    /// Record the log-likelihood of each observation, for LOO and WAIC
    #[arg(long)]
    pub log_likelihood: bool,
    /// Record the deviance and its penalty, for DIC
    #[arg(long)]
    pub dic: bool,
    /// Record replicated data, for the report's predictive checks
    #[arg(long)]
    pub predictive: bool,
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    #[command(flatten)]
    pub method: MethodArgs,
    #[command(flatten)]
    pub kernels: KernelArgs,
    #[command(flatten)]
    pub pmc: PmcArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// The results directory
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// Run to this bulk ESS [default: finish the original run]
    #[arg(long, value_name = "N")]
    pub ess: Option<f64>,
    /// The largest R-hat that passes
    #[arg(long, value_name = "X")]
    pub rhat: Option<f64>,
    /// Add this many draws to each chain
    #[arg(long, value_name = "N")]
    pub draws: Option<usize>,
    /// The number of threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Stop after this long, such as 90, 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    pub max_time: Option<f64>,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct SummaryArgs {
    /// A results directory, or another engine's files or their directory
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct ReportArgs {
    /// A results directory, or another engine's files or their directory
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// The page to write [default: report.html, in that directory or else in the current one]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Show the labels of the data's groups in the report
    #[arg(long)]
    pub report_labels: bool,
}

#[derive(Args)]
#[command(mut_arg("data", |data| data.help("A file of new data, which overwrite those of the fit. NAME=FILE reads a table as one matrix")))]
#[command(mut_arg("set", |set| set.help("A new constant, such as dose=2.5")))]
pub struct PredictArgs {
    /// The results directory of the fit
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    #[command(flatten)]
    pub data: DataArgs,
    /// What to predict: y, mu or mu[1:10] [default: the observed variables]
    #[arg(long, value_name = "NAME")]
    pub monitor: Vec<String>,
    /// The seed of the new draws [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write the draws, the summary and the report in this directory
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The results directories
    #[arg(value_name = "DIR", required = true, num_args = 2..)]
    pub directories: Vec<PathBuf>,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
#[command(mut_arg("data", |data| data.required_unless_present("set").help("A data file with the earlier rows followed by the new ones. Other variables are kept")))]
pub struct UpdateArgs {
    /// The results directory of the earlier fit
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    #[command(flatten)]
    pub data: DataArgs,
    /// Fit the model again if the weights are worth fewer draws [default: 400]
    #[arg(long, value_name = "N")]
    pub ess: Option<f64>,
    #[command(flatten)]
    pub seed_and_threads: SeedAndThreadArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write the updated fit in this directory
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct SensitivityArgs {
    /// The results directory
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct CrossValidateArgs {
    /// The results directory
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
    /// The number of folds [default: 10 with --by, and otherwise a refit wherever PSIS-LOO fails]
    #[arg(long, value_name = "K")]
    pub folds: Option<usize>,
    /// A vector in the data whose groups of rows are held out together
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    #[command(flatten)]
    pub seed_and_threads: SeedAndThreadArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct RaceArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// An entrant: a method, a kernel or a scheme, and any options of its own, such as slice or 'local; particles=500' [default: mcmc and pmc]
    #[arg(long = "with", value_name = "ENTRANT")]
    pub entrants: Vec<String>,
    /// Race once for each value of a constant or an option, such as N=10,100 or particles=500,5000
    #[arg(long, value_name = "NAME=N,...", value_parser = parse_series)]
    pub vary: Option<(String, Vec<usize>)>,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    #[command(flatten)]
    pub length: LengthArgs,
    #[command(flatten)]
    pub kernels: KernelArgs,
    #[command(flatten)]
    pub pmc: PmcArgs,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
#[command(mut_arg("monitor", |monitor| monitor.required(true).help("The scalar to monitor. Of an array, the element of largest mean")))]
pub struct ConvergeArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// The number of replicate chains
    #[arg(long, value_name = "N", default_value_t = Experiments::default().replicates)]
    pub replicates: usize,
    /// The steps of each chain up to its last recorded distribution, and again for its average
    #[arg(long, value_name = "N", default_value_t = Experiments::default().steps)]
    pub steps: usize,
    /// The length of the running average and of the Gelman-Rubin chains [default: 32 times --steps]
    #[arg(long, value_name = "N")]
    pub length: Option<usize>,
    /// The number of Gelman-Rubin chains [default: 8]
    #[arg(long, value_name = "N")]
    pub chains: Option<usize>,
    /// Tabulate the Gelman-Rubin factor at these lengths
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    pub lengths: Vec<usize>,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    #[command(flatten)]
    pub kernels: KernelArgs,
    #[command(flatten)]
    pub format: FormatArgs,
    /// The page of plots to write
    #[arg(long, value_name = "FILE", default_value = "converge.html")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct SimulateArgs {
    #[command(flatten)]
    pub inputs: InputArgs,
    /// Write one simulated data set in this new JSON file
    #[arg(long, value_name = "FILE")]
    pub write_data: Option<PathBuf>,
    /// A variable to simulate as data, whatever values it is given [default: the responses]
    #[arg(long, value_name = "NAME")]
    pub observe: Vec<String>,
    /// Write the values that it was simulated from in this new JSON file
    #[arg(long, value_name = "FILE", requires = "write_data")]
    pub write_truth: Option<PathBuf>,
    #[command(flatten)]
    pub execution: ExecutionArgs,
    #[command(flatten)]
    pub length: LengthArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write the draws, the summary and the report in this directory
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct MarkovArgs {
    /// A table with a row for each state to move from. Its header or first column may name the states
    pub matrix: PathBuf,
    /// The state at time 0 [default: the first]
    #[arg(long, value_name = "STATE")]
    pub start: Option<String>,
    /// The probability of each state at time 0
    #[arg(long = "initial-law", value_name = "P,...", value_delimiter = ',', conflicts_with = "start")]
    pub initial_distribution: Option<Vec<f64>>,
    /// Print the distribution after these numbers of steps
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    pub steps: Vec<u64>,
    /// Simulate a path of this many steps
    #[arg(long, value_name = "N")]
    pub path: Option<usize>,
    /// The seed of the path [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub format: FormatArgs,
}

#[derive(Args)]
pub struct ExampleArgs {
    /// The example to write out. Without it, they are listed
    pub name: Option<String>,
    /// The directory to write it in [default: its name]
    #[arg(long, value_name = "DIR", requires = "name")]
    pub out: Option<PathBuf>,
}

/// Returns a parser that accepts `names`, which are the serialized names of the variants of `T`.
fn build_enum_parser<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value::<T>(name.into()))
}

fn build_order_parser() -> impl TypedValueParser<Value = Order> {
    PossibleValuesParser::new(["column", "row"])
        .map(|name| if name == "row" { Order::RowMajor } else { Order::ColumnMajor })
}

/// The range is validated during parsing, since an error after the run would discard its draws.
fn parse_probability(text: &str) -> Result<f64, &'static str> {
    let is_in_range = |probability: &f64| (0.01..=1.0).contains(probability);
    text.parse::<f64>().ok().filter(is_in_range).ok_or("give a probability from 0.01 to 1, such as 0.9")
}

fn parse_series(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let parse_values = |(name, list): (&str, &str)| {
        let values: Option<Vec<usize>> = list.split(',').map(|value| value.trim().parse().ok()).collect();
        Some((name.trim().to_owned(), values?))
    };
    text.split_once('=').and_then(parse_values).ok_or("give a name and non-negative integers, such as N=10,100,1000")
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
    let parse_with_unit =
        |(suffix, seconds): (&str, f64)| Some(seconds * text.strip_suffix(suffix)?.parse::<f64>().ok()?);
    units.into_iter().find_map(parse_with_unit).ok_or("give a number of seconds, or a time such as 90s, 30m, 2h or 1d")
}
