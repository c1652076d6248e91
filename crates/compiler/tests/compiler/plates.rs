//! Plates at sizes that the random models do not reach, against the same models unrolled.

use essaim_compiler::{CompileOptions, CompiledModel, FailureReason, PassOutcome, PlateMode, Rewrite};
use essaim_data::{Array, Data};
use essaim_math::{LANES, Lanes, Stream};

use crate::{compile_model, draw_outputs, parse_data};

const ROW_COUNT: usize = 1201;
/// Heavy-tailed and not hierarchical, so that no pass removes or whitens a coordinate.
const PRIORS: &str = "for (k in 1:8) { b[k] ~ dt(0, 4, 5) }; for (k in 1:12) { u[k] ~ dt(0, 4, 5) }";

fn simulate_data(row_count: usize) -> Data {
    let (mut data, mut stream) = (parse_data(&format!("N = {row_count}")), Stream::new(3));
    let mut insert = |name: &str, column_count: usize, draw: &dyn Fn(usize, &mut Stream) -> f64| {
        let values = (0..row_count * column_count).map(|index| draw(index % row_count, &mut stream)).collect();
        let extents = if column_count == 1 { vec![row_count] } else { vec![row_count, column_count] };
        data.insert(name, Array { extents, values });
    };
    insert("X", 8, &|_, stream| stream.normal());
    insert("y", 1, &|_, stream| 1.0 + stream.normal());
    insert("hit", 1, &|_, stream| stream.below(2) as f64);
    insert("count", 1, &|_, stream| stream.below(6) as f64);
    insert("sorted", 1, &|row, _| (1 + row * 12 / row_count) as f64);
    insert("shuffled", 1, &|_, stream| 1.0 + stream.below(12) as f64);
    insert("length", 1, &|_, stream| 1.0 + stream.below(3) as f64);
    insert("seen", 5, &|row, stream| {
        if stream.below(9) == 0 { f64::NAN } else { f64::from(row % 3 > 0 && stream.below(2) == 0) }
    });
    data
}

fn compile_rows(row: &str, data: &Data, plate_mode: PlateMode, monitors: &[&str]) -> Result<CompiledModel, String> {
    let monitors = monitors.iter().map(|&monitor| monitor.to_owned()).collect();
    let options = CompileOptions { plate_mode, monitors, ..CompileOptions::default() };
    compile_model(&format!("model {{ {PRIORS}; for (i in 1:N) {{ {row} }} }}"), data, &options)
}

fn has_outcome(model: &CompiledModel, outcome: PassOutcome) -> bool {
    model.pass_reports.iter().any(|report| report.pass == "plates" && report.outcome == outcome)
}

/// A point that gives a coordinate the same values in every model that has its name.
fn create_point(model: &CompiledModel, scale: f64) -> Vec<Lanes> {
    let draw_values = |coordinate: usize| {
        let name = model.target.coordinate_name(coordinate);
        let mut stream = Stream::new(name.bytes().fold(0, |hash, byte| hash * 131 + u64::from(byte)));
        Lanes::from_fn(|_| scale * stream.normal())
    };
    (0..model.target.space().dimension()).map(draw_values).collect()
}

/// The log density without and with the gradient, and then the gradient in the order of the coordinates' names.
fn evaluate_density(model: &mut CompiledModel, scale: f64) -> Vec<Lanes> {
    let point = create_point(model, scale);
    let mut gradient = point.clone();
    let densities = [model.target.log_density(&point), model.target.log_density_and_gradient(&point, &mut gradient)];
    let mut order = Vec::from_iter(0..point.len());
    order.sort_by_key(|&coordinate| model.target.coordinate_name(coordinate));
    densities.into_iter().chain(order.into_iter().map(|coordinate| gradient[coordinate])).collect()
}

const OCCUPANCY: &str = "z[i] ~ dbern(ilogit(b[1] + b[2] * X[i, 1] + u[sorted[i]]))
    for (j in 1:5) { seen[i, j] ~ dbern(z[i] * ilogit(b[3] + b[4] * X[i, j])) }";

#[test]
fn matches_unrolled_density_and_gradient() {
    let (template, statistics) = (Rewrite::CompileTemplate, Rewrite::CompressRows);
    let data = simulate_data(ROW_COUNT);
    for (row, rewrite) in [
        ("hit[i] ~ dbern(ilogit(u[1] + inprod(X[i, ], b)))", template),
        ("hit[i] ~ dbern(phi(u[sorted[i]] * X[i, 1] + u[shuffled[i]]))", template),
        ("count[i] ~ dbin(ilogit(b[1] + inprod(X[i, 1:length[i]], b[2:(length[i] + 1)])), 5 + hit[i])", template),
        ("log(m[i]) <- u[shuffled[i]] + b[1] * step(X[i, 2] / 10 - 0.1) * X[i, 1]; count[i] ~ dpois(m[i])", template),
        ("y[i] ~ dt(b[1] * X[i, 1] + exp(u[sorted[i]] * count[i] / 9), exp(b[2]), 4)", template),
        ("y[i] ~ dnorm(u[shuffled[i]] + inprod(X[i, ], b), exp(u[1]) * (1 + count[i]))", statistics),
        ("y[i] ~ dnorm(b[1] * X[i, 1] + u[sorted[i]], exp(u[shuffled[i]]))", statistics),
        ("count[i] ~ dpois(exp(u[shuffled[i]]) * exp(X[i, 1]))", statistics),
        ("z[i] ~ dbern(ilogit(b[1])); y[i] ~ dnorm(u[z[i] + 1], exp(b[z[i] + 2]))", template),
        (OCCUPANCY, template),
        (
            "z[i, 1] ~ dbern(0.7); for (t in 2:6) { z[i, t] ~ dbern(ilogit(b[1] * X[i, 1] + u[t] * z[i, t - 1]))
             seen[i, t - 1] ~ dbern(z[i, t] * ilogit(b[2])) }",
            template,
        ),
    ] {
        let [mut plated, mut unrolled] =
            [PlateMode::Automatic, PlateMode::Unrolled].map(|mode| compile_rows(row, &data, mode, &[]).unwrap());
        assert!(has_outcome(&plated, PassOutcome::Applied(rewrite)), "{row}: {:#?}", plated.pass_reports);
        // At the larger scale, products of probabilities leave the range of the fast form.
        for scale in [0.5, 40.0] {
            let (actual, expected) = (evaluate_density(&mut plated, scale), evaluate_density(&mut unrolled, scale));
            assert_eq!(actual.len(), expected.len(), "{row}");
            for lane in (0..LANES).filter(|&lane| scale < 1.0 || expected[0][lane] > -1e9) {
                for (actual, expected) in actual.iter().zip(&expected).map(|(a, b)| (a[lane], b[lane])) {
                    assert!((actual - expected).abs() < 1e-7 * (1.0 + expected.abs()), "{row}: {actual} {expected}");
                }
            }
        }
    }
}

#[test]
fn draws_states_and_deviance_as_unrolled() {
    const DRAW_COUNT: usize = 200;
    let data = simulate_data(ROW_COUNT);
    let [actual, expected] = [PlateMode::Automatic, PlateMode::Unrolled].map(|mode| {
        let mut model = compile_rows(OCCUPANCY, &data, mode, &["deviance", "z"]).unwrap();
        let point: Vec<Lanes> = create_point(&model, 0.5).iter().map(|values| Lanes::splat(values[0])).collect();
        let (mut means, mut stream) = (vec![0.0; model.outputs.len()], Stream::new(1));
        for _ in 0..DRAW_COUNT {
            let outputs = draw_outputs(&mut model, &point, &mut stream);
            means
                .iter_mut()
                .zip(outputs)
                .for_each(|(mean, values)| *mean += values.sum() / (LANES * DRAW_COUNT) as f64);
        }
        means
    });
    // Five standard errors of a difference of two means of 1,600 indicators.
    assert!(actual[1..].iter().zip(&expected[1..]).all(|(actual, expected)| (actual - expected).abs() < 0.09));
    assert!((actual[0] / expected[0] - 1.0).abs() < 2e-3, "{} {}", actual[0], expected[0]);
}

#[test]
fn gives_same_values_on_any_thread_count() {
    let mut model = compile_rows(OCCUPANCY, &simulate_data(6000), PlateMode::Automatic, &["z"]).unwrap();
    let [serial, parallel] = [1, 3].map(|thread_count| {
        model.target.set_thread_count(thread_count);
        let point = create_point(&model, 0.5);
        (evaluate_density(&mut model, 0.5), draw_outputs(&mut model, &point, &mut Stream::new(1)))
    });
    assert!(serial == parallel);
}

#[test]
fn names_invalid_row_of_plate() {
    let mut data = simulate_data(ROW_COUNT);
    let mut counts = data.get("count").unwrap().unwrap().clone();
    counts.values[776] = 7.0;
    data.insert("count", counts);
    for (row, expected) in [
        ("count[i] ~ dbin(ilogit(b[1] * X[i, 1]), 6)", "count[777]"),
        ("y[i] ~ dt(b[count[i] + 2] * X[i, 1], 1, 4)", "i = 777"),
        ("z[i] ~ dbern(ilogit(b[1] * X[i, 1])); count[i] ~ dbin(0.5, 5 + z[i])", "count[777]"),
    ] {
        let error = compile_rows(row, &data, PlateMode::Automatic, &[]).err().expect(row);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn says_why_rows_are_unrolled() {
    let row = "e[i] ~ dt(0, 1, 4); count[i] ~ dpois(exp(e[i] + b[1] * X[i, 1]))";
    let model = compile_rows(row, &simulate_data(ROW_COUNT), PlateMode::Automatic, &[]).unwrap();
    assert!(has_outcome(&model, PassOutcome::Failed(FailureReason::RowsHaveOwnUnknowns)));
}

#[test]
fn sums_and_draws_identical_rows_as_unrolled() {
    const DRAW_COUNT: usize = 100;
    let text = "model { for (k in 1:12) { u[k] ~ dt(0, 4, 5) }
        for (i in 1:200) {
          z[i] ~ dbern(ilogit(u[1])); site[i] ~ dcat(exp(u[1:7])); band[i] ~ dcat(1:5)
          seen[i] ~ dbern(z[i] * ilogit(u[site[i]] + u[7 + band[i]]))
        }
        total[1] <- mean(z); total[2] <- mean(site); total[3] <- mean(band * z) }";
    let mut data = Data::default();
    data.insert("seen", Array { extents: vec![200], values: (0..200).map(|row| f64::from(row < 30)).collect() });
    let [actual, expected] = [PlateMode::Automatic, PlateMode::Unrolled].map(|plate_mode| {
        let monitors = vec!["total".to_owned(), "deviance".to_owned()];
        let mut model =
            compile_model(text, &data, &CompileOptions { plate_mode, monitors, ..CompileOptions::default() }).unwrap();
        let (point, mut stream) = (create_point(&model, 0.5), Stream::new(1));
        let mut means = vec![Lanes::ZERO; model.outputs.len()];
        for _ in 0..DRAW_COUNT {
            let outputs = draw_outputs(&mut model, &point, &mut stream);
            means.iter_mut().zip(outputs).for_each(|(mean, values)| *mean = *mean + values / DRAW_COUNT as f64);
        }
        (evaluate_density(&mut model, 0.5), means, model.target.space().output_cost)
    });
    let assert_close = |actual: &[Lanes], expected: &[Lanes], tolerance: f64| {
        let errors = actual.iter().zip(expected).map(|(&a, &b)| (a - b) / (b.map(f64::abs) + 1.0));
        assert!(errors.flat_map(|errors| errors.0).all(|error| error.abs() < tolerance), "{actual:?} {expected:?}");
    };
    assert_close(&actual.0, &expected.0, 1e-9);
    // At least five standard errors of a difference of two means of 20,000 rows.
    assert_close(&actual.1, &expected.1, 0.045);
    assert!(actual.2 < 0.7 * expected.2, "the draws cost {} and {}", actual.2, expected.2);
}
