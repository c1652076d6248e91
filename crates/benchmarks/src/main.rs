//! Times the engine's inner loops, and prints `[description, unit, baseline time, time]` for each as JSON. A baseline
//! is the time of a minimal prototype of the same operation.
//!
//! Given a model file and a data file, it prints the nanoseconds of one state's density and gradient instead.

use std::hint::black_box;
use std::time::{Duration, Instant};

use essaim::{Array, Data, Example, Model, Options, Scheme, data::Order};
use essaim_compiler::CompileOptions;
use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_mcmc::{ChainState, KernelStats, Transition, UnitTransfer};
use essaim_target::Target;

const LOGISTIC_MODEL: &str = "model {
  for (i in 1:length(y)) { y[i] ~ dbern(ilogit(inprod(X[i, ], beta))) }
  for (k in 1:13) { beta[k] ~ dnorm(0, 0.1) }
}";
const LOGISTIC_ROW_COUNT: usize = 5120;
const LOGISTIC_COLUMN_COUNT: usize = 13;

/// The number of SIMD vectors, and of values, in a vectorized call.
const VECTOR_COUNT: usize = 32;
const VALUE_COUNT: f64 = (VECTOR_COUNT * LANES) as f64;

/// Batches of calls are short, so that some of them run without preemption.
const MIN_BATCH_DURATION: Duration = Duration::from_micros(500);
const BATCH_COUNT: usize = 50;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [model_path, data_path] = &arguments[..] {
        let data = essaim::read_data(&[data_path], &[], None).unwrap();
        let (mut target, point) = compile_target(&std::fs::read_to_string(model_path).unwrap(), &data);
        println!("{}", time_gradient(&mut *target, &point));
        return;
    }
    let (gradient_time, density_time) = time_logistic_regression();
    let rows = [
        ("`exp` of one value", "ns", 0.39, time_vector_function(columns::exp, VECTOR_COUNT) / VALUE_COUNT),
        ("`ln` of one value", "ns", 0.36, time_vector_function(columns::ln, VECTOR_COUNT) / VALUE_COUNT),
        ("one call of `exp` on 8 values", "ns", 3.5, time_vector_function(columns::exp, 1)),
        ("logistic regression of 5,120 × 13: density and gradient of one state", "µs", 19.0, gradient_time / 1e3),
        ("the density alone, of one of 256 particles", "µs", 13.0, density_time / 1e3),
        ("a round of `rao-blackwell` with 1,000 particles", "ms", 1.0, time_rao_blackwell_round() / 1e6),
        ("a unit transfer among 10 categories", "ns", 3.4, time_unit_transfer(10)),
        ("a unit transfer among 1000 categories", "ns", 4.2, time_unit_transfer(1000)),
    ];
    println!("{}", serde_json::json!(rows));
}

/// Returns the mean nanoseconds of `operation` in the fastest of [`BATCH_COUNT`] batches.
fn measure_nanoseconds(mut operation: impl FnMut()) -> f64 {
    let mut time_batch = |call_count: u32| {
        let start_time = Instant::now();
        (0..call_count).for_each(|_| operation());
        start_time.elapsed()
    };
    let mut call_count = 1;
    // The first call warms the caches.
    time_batch(call_count);
    while time_batch(call_count) < MIN_BATCH_DURATION {
        call_count *= 2;
    }
    let min_duration = (0..BATCH_COUNT).map(|_| time_batch(call_count)).min().unwrap();
    min_duration.as_nanos() as f64 / f64::from(call_count)
}

/// The time includes a copy of the input, since `function` overwrites it.
fn time_vector_function(function: fn(&mut [Lanes]), vector_count: usize) -> f64 {
    let input = vec![Lanes::from_fn(|lane| 0.3 + lane as f64); vector_count];
    let mut values = input.clone();
    measure_nanoseconds(|| {
        values.copy_from_slice(&input);
        function(black_box(&mut values));
    })
}

/// Returns the compiled target and an initial point.
fn compile_target(source: &str, data: &Data) -> (Box<dyn Target>, Vec<Lanes>) {
    let syntax_tree = essaim_syntax::parse(source).unwrap();
    let mut target = essaim_compiler::compile(&syntax_tree, data, &CompileOptions::default()).unwrap().target;
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    target.initialize_point(&mut point, 0.1, &mut Stream::new(1));
    (target, point)
}

/// Returns the nanoseconds per state of the density with its gradient, and of the density alone.
fn time_logistic_regression() -> (f64, f64) {
    let mut stream = Stream::new(1);
    let design = (0..LOGISTIC_ROW_COUNT * LOGISTIC_COLUMN_COUNT).map(|_| stream.uniform() - 0.5).collect();
    let responses = (0..LOGISTIC_ROW_COUNT).map(|_| stream.below(2) as f64).collect();
    let mut data = Data::default();
    data.insert("X", Array::from_listed(vec![LOGISTIC_ROW_COUNT, LOGISTIC_COLUMN_COUNT], design, Order::RowMajor));
    data.insert("y", Array::vector(responses));
    let (mut target, point) = compile_target(LOGISTIC_MODEL, &data);

    let gradient_time = time_gradient(&mut *target, &point);
    let points = point.repeat(VECTOR_COUNT);
    let mut log_densities = [Lanes::ZERO; VECTOR_COUNT];
    let density_time = measure_nanoseconds(|| target.log_densities(&points, &mut log_densities)) / VALUE_COUNT;
    (gradient_time, density_time)
}

fn time_gradient(target: &mut dyn Target, point: &[Lanes]) -> f64 {
    let mut gradient = vec![Lanes::ZERO; target.space().continuous_count];
    measure_nanoseconds(|| _ = black_box(target.log_density_and_gradient(point, &mut gradient))) / LANES as f64
}

/// Divides the time of a full run by its number of rounds, so that the proposals and the summaries are included.
fn time_rao_blackwell_round() -> f64 {
    const ROUND_COUNT: usize = 30;
    let model = Model::parse(Example::named("censored-exponential").unwrap().model).unwrap();
    let data = essaim::read_data(&["examples/censored-exponential/data.json"], &[], None).unwrap();
    let options = Options {
        scheme: Some(Scheme::RaoBlackwell),
        particles: Some(1000),
        rounds: Some(ROUND_COUNT),
        seed: Some(1),
        threads: Some(1),
        ..Options::default()
    };
    measure_nanoseconds(|| drop(model.run(&data, &options).unwrap())) / ROUND_COUNT as f64
}

fn time_unit_transfer(category_count: usize) -> f64 {
    const TRANSFER_COUNT: usize = 10_000;
    let rates = (0..category_count).map(|category| 1.0 + (category % 10) as f64 / 2.0).collect();
    let mut data = Data::default();
    data.insert("lambda", Array::vector(rates));
    data.insert("s", Array::scalar(4.0 * category_count as f64));
    let (mut target, point) = compile_target(Example::named("fermi-poisson").unwrap().model, &data);
    let mut kernel = UnitTransfer::new(&*target, 0).unwrap();
    kernel.set_transfer_count(TRANSFER_COUNT);
    let mut state = ChainState::new(point, Stream::new(2));
    let mut stats = KernelStats::default();
    measure_nanoseconds(|| kernel.step(&mut *target, &mut state, &mut stats)) / (TRANSFER_COUNT * LANES) as f64
}
