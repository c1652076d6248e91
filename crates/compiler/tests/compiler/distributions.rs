//! Tests that cover every distribution and function in the reference tables.

use essaim_compiler::{CompileOptions, Dialect, OptimizationLevel, format_distribution_table, format_function_table};
use essaim_data::{Array, Data};
use essaim_math::{LANES, Lanes, Stream};

use crate::extensions::{DISTRIBUTION_CASES, is_covered};
use crate::generator::PRODUCTION_SOURCES;
use crate::oracle::{CheckStats, check_against_reference};
use crate::probe::format_with_latent_arguments;
use crate::{compile_model, draw_outputs, parse_data, rerun_at_other_simd_levels};

/// Each scalar distribution with arguments, and truncation bounds of substantial mass.
/// `@` marks a continuous argument.
const SCALAR_CASES: [(&str, &str, &str); 31] = [
    ("dnorm", "@0.3, @1.7", "-0.5, 1"),
    ("dt", "@0.3, @1.7, @3.5", "-0.5, 1"),
    ("dnt", "@0.6, @1.7, @4.5", "-0.5, 1"),
    ("dlogis", "@0.3, @1.7", "-0.5, 1"),
    ("ddexp", "@0.3, @1.7", "-0.5, 1"),
    ("dunif", "@-1.2, @2.1", "-0.5, 1"),
    ("dnormmix", "c(@-1, @1.5), c(@2, @0.7), c(@1, @3)", "-0.5, 1"),
    ("dlnorm", "@0.3, @1.7", "0.5, 2"),
    ("dbeta", "@2.3, @1.4", "0.3, 0.8"),
    ("dexp", "@1.3", "0.5, 2"),
    ("dgamma", "@2.3, @1.4", "0.5, 2"),
    ("dinvgamma", "@2.3, @1.4", "0.5, 2"),
    ("dgen.gamma", "@2.3, @1.4, @1.6", "0.5, 2"),
    ("dweib", "@1.6, @0.7", "0.5, 2"),
    ("dchisqr", "@3.4", "0.5, 2"),
    ("dnchisqr", "@3.4, @1.5", "1.5, 6"),
    ("df", "@3.4, @6.5", "0.5, 2"),
    ("dpar", "@2.5, @0.4", "0.5, 2"),
    ("dscaled.gamma", "@1.5, @3.2", "0.5, 2"),
    ("dbern", "@0.3", "0, 1"),
    ("dbin", "@0.3, 7", "1, 3"),
    ("dbetabin", "@1.4, @2.2, 7", "1, 3"),
    ("dpois", "@2.6", "0.5, 3"),
    ("dnegbin", "@0.4, @2.5", "1, 3"),
    ("dgeom", "@0.3", "2, 5"),
    ("dgeom0", "@0.3", "2, 5"),
    ("dhyper", "6, 4, 5, @1.7", "2, 4"),
    ("dcat", "c(@1, @3, @0.5, @2)", "2, 3"),
    ("dordered.logit", "@0.4, c(@-1, @0.2, @1.5)", "2, 3"),
    ("dordered.probit", "@0.4, c(@-1, @0.2, @1.5)", "2, 3"),
    ("dpick", "@0.3, 1, 3", "1, 3"),
];

/// The other distributions: a left-hand side, a right-hand side, an observed value, and whether it is proper.
const OTHER_CASES: [(&str, &str, &str, bool); 16] = [
    ("x[1:2]", "dmnorm(c(@0.3, @-1), A * @1.2)", "c(0.5, -0.2)", true),
    ("x[1:2]", "dmnorm.vcov(c(@0.3, @-1), A * @1.2)", "c(0.5, -0.2)", true),
    ("x[1:2]", "dmt(c(@0.3, @-1), A * @1.2, @4.5)", "c(0.5, -0.2)", true),
    ("x[1:2, 1:2]", "dwish(A * @1.2, @4.5)", "structure(c(2, 0.4, 0.4, 1), dim = c(2L, 2L))", true),
    ("x[1:2, 1:2]", "dinvwish(A * @1.2, @9.5)", "structure(c(2, 0.4, 0.4, 1), dim = c(2L, 2L))", true),
    ("x[1:2, 1:2]", "dscaled.wishart(c(@1.2, @0.7), @3.5)", "structure(c(2, 0.4, 0.4, 1), dim = c(2L, 2L))", true),
    ("x[1:3]", "ddirch(c(@1.5, @2, @3.2))", "c(0.25, 0.25, 0.5)", true),
    ("x[1:3]", "dmulti(c(@1.5, @2, @3.2), 4)", "c(1, 0, 3)", true),
    ("x[1:3]", "dsample(c(@1.5, @2, @3.2), 2)", "c(1, 0, 1)", true),
    ("x[1:3]", "drw1(@1.4, 1:3)", "c(1, -0.25, -0.75)", true),
    ("x[1:3]", "car.normal(c(2, 1, 3, 2), c(1, 1, 2, 2), c(1, 2, 1), @1.4)", "c(1, -0.25, -0.75)", false),
    ("x[1:3]", "dcar_normal(c(2, 1, 3, 2), c(1, 1, 2, 2), c(1, 2, 1), @1.4)", "c(1, -0.25, 0.5)", false),
    ("x", "dflat()", "0.4", false),
    ("x", "dhalfflat()", "0.4", false),
    ("x", "dloglik(@-1.3)", "0", false),
    ("x", "dconstraint(@1 > 0.95)", "1", false),
];

const MATRIX_DATA: &str = "A = structure(c(1.5, -0.4, -0.4, 0.8), dim = c(2L, 2L))";

const MASS_TOLERANCE: f64 = 1e-5;
const QUANTILE_TOLERANCE: f64 = 1e-5;
/// The Kolmogorov statistic of a correct sample exceeds this with probability 1 in 130,000.
const MAX_KOLMOGOROV_STATISTIC: f64 = 2.5;
/// The quadrature step in asinh x, by the number of continuous coordinates.
const QUADRATURE_STEPS: [f64; 4] = [0.0, 0.002, 0.04, 0.08];
/// The quadrature covers |asinh x| up to this.
const QUADRATURE_RADIUS: f64 = 4.5;
const MAX_ENUMERATED_VALUE: f64 = 200.0;

fn strip_markers(distribution: &str) -> String {
    distribution.replace('@', "")
}

type ScalarCase = (&'static str, &'static str, &'static str);

/// [`SCALAR_CASES`], and those of the distributions that the reference interpreter lacks.
fn list_all_scalar_cases() -> impl Iterator<Item = ScalarCase> {
    SCALAR_CASES.into_iter().chain(DISTRIBUTION_CASES.map(|(name, arguments, _, _, bounds)| (name, arguments, bounds)))
}

fn is_discrete(name: &str) -> bool {
    name == "dgampois" || crate::interpreter::distributions::is_discrete(name)
}

/// Yields the name, the call and the bounds of each of `cases`, without and with truncation.
fn list_scalar_distributions(
    cases: impl IntoIterator<Item = ScalarCase>,
) -> impl Iterator<Item = (&'static str, String, &'static str)> {
    cases.into_iter().flat_map(|(name, arguments, bounds)| {
        [String::new(), format!(" T({bounds})")]
            .map(|truncation| (name, format!("{name}({arguments}){truncation}"), bounds))
    })
}

/// Formats a relation with a negligible likelihood, which prevents pruning and so makes `x` a coordinate.
fn format_unpruned_relation(left: &str, distribution: &str) -> String {
    format!("{left} ~ {distribution}; y ~ dloglik(1e-12 * sin(sum(x * x)))")
}

fn parse_table_names(table: &str) -> impl Iterator<Item = &str> {
    table.lines().filter_map(|row| row.strip_prefix("| `")?.split('(').next())
}

#[test]
fn covers_every_distribution_and_function() {
    for name in parse_table_names(&format_distribution_table()).filter(|name| !is_covered(name)) {
        let call = format!("{name}(");
        assert!(
            SCALAR_CASES.iter().any(|case| case.0 == name) || OTHER_CASES.iter().any(|case| case.1.starts_with(&call)),
            "no test case has {name}"
        );
        assert!(PRODUCTION_SOURCES.iter().any(|source| source.contains(&call)), "no random model has {name}");
    }
    // These rearrange or count their arguments, and are tested against exact values below.
    let exact = ["dim", "rep", "ranked"];
    for name in parse_table_names(&format_function_table()).filter(|name| !exact.contains(name)) {
        assert!(
            is_covered(name) || PRODUCTION_SOURCES.iter().any(|source| source.contains(&format!("{name}("))),
            "no random model has {name}"
        );
    }
}

#[test]
fn densities_gradients_and_draws_match_reference() {
    let scalars = list_scalar_distributions(SCALAR_CASES)
        .map(|(_, distribution, bounds)| ("x", distribution, bounds.split(' ').next_back().unwrap()));
    let others = OTHER_CASES.into_iter().map(|(left, distribution, datum, _)| (left, distribution.to_owned(), datum));
    for (left, distribution, datum) in scalars.chain(others) {
        let relation = format_with_latent_arguments(left, &distribution);
        let observed = (relation.clone(), format!("x = {datum}; {MATRIX_DATA}"));
        let latent = (format!("{relation}; y ~ dt(mean(x), 1, 4)"), format!("y = 0.7; {MATRIX_DATA}"));
        let pruned = (relation, MATRIX_DATA.to_owned());
        for (model, inputs) in
            [observed, latent, pruned].into_iter().take(if distribution.starts_with("dloglik") { 1 } else { 3 })
        {
            let mut stats = CheckStats::default();
            let result =
                check_against_reference(&format!("model {{ {model} }}"), &parse_data(&inputs), 1000, 1, &mut stats);
            assert_eq!(result, Ok(()), "{model}");
            assert!(stats.density_count >= LANES, "{model}: {stats:?}");
        }
    }
    rerun_at_other_simd_levels();
}

/// Sums the density over the discrete coordinates, and integrates it over the continuous ones by the trapezoid rule.
fn integrate_density(relations: &str) -> f64 {
    let options = CompileOptions {
        dialect: Some(Dialect::Jags),
        optimization_level: OptimizationLevel::AsWritten,
        ..CompileOptions::default()
    };
    let mut target =
        compile_model(&format!("model {{ {relations} }}"), &parse_data(MATRIX_DATA), &options).unwrap().target;
    let space = target.space().clone();
    let step = QUADRATURE_STEPS[space.continuous_count];
    let max_node = (QUADRATURE_RADIUS / step) as i32;
    let nodes = (-max_node..=max_node).map(|node| f64::from(node) * step);
    let build_axis = |coordinate: usize| match coordinate
        .checked_sub(space.continuous_count)
        .map(|index| space.discrete_bounds[index])
    {
        None => nodes.clone().map(|t| (t.sinh(), step * t.cosh())).collect(),
        Some((lower, upper)) => {
            (lower as i32..=upper.min(MAX_ENUMERATED_VALUE) as i32).map(|value| (f64::from(value), 1.0)).collect()
        }
    };
    let axes: Vec<Vec<(f64, f64)>> = (0..space.dimension()).map(build_axis).collect();
    let mut start = vec![Lanes::ZERO; axes.len()];
    target.initialize_point(&mut start, 1.0, &mut Stream::new(1));
    let mut point = start.clone();
    let node_count: usize = axes.iter().map(Vec::len).product();
    let mut sum = 0.0;
    for first in (0..node_count).step_by(LANES) {
        let mut weights = Lanes::from_fn(|lane| f64::from(first + lane < node_count));
        let mut stride = 1;
        for (values, axis) in point.iter_mut().zip(&axes) {
            let node = |lane: usize| axis[(first + lane) / stride % axis.len()];
            *values = Lanes::from_fn(|lane| node(lane).0);
            weights = Lanes::from_fn(|lane| weights[lane] * node(lane).1);
            stride *= axis.len();
        }
        let log_densities = target.log_density(&point);
        let satisfies_sum_constraints = |lane: usize| {
            space
                .sum_constraints
                .iter()
                .all(|terms| terms.iter().map(|&term| point[term][lane] - start[term][0]).sum::<f64>() == 0.0)
        };
        let lanes = (0..LANES).filter(|&lane| satisfies_sum_constraints(lane) && !log_densities[lane].is_nan());
        sum += lanes.map(|lane| weights[lane] * log_densities[lane].exp()).sum::<f64>();
    }
    sum
}

#[test]
fn proper_distributions_integrate_to_one() {
    let others =
        OTHER_CASES.into_iter().filter(|case| case.3).map(|(left, distribution, ..)| (left, distribution.to_owned()));
    for (left, distribution) in
        list_scalar_distributions(list_all_scalar_cases()).map(|(_, distribution, _)| ("x", distribution)).chain(others)
    {
        let mass = integrate_density(&format_unpruned_relation(left, &strip_markers(&distribution)));
        assert!((mass - 1.0).abs() < MASS_TOLERANCE, "{distribution} has mass {mass}");
    }
}

/// Draws `batch_count` batches of the `monitors` of a model without observations.
fn draw_from_prior(relations: &str, inputs: &Data, monitors: &[&str], batch_count: usize) -> Vec<Vec<Lanes>> {
    let options = CompileOptions {
        dialect: Some(Dialect::Jags),
        monitors: monitors.iter().map(|&name| name.to_owned()).collect(),
        ..CompileOptions::default()
    };
    let mut model = compile_model(&format!("model {{ {relations} }}"), inputs, &options).unwrap();
    let mut stream = Stream::new(1);
    (0..batch_count).map(|_| draw_outputs(&mut model, &[], &mut stream)).collect()
}

#[test]
fn draws_follow_cdf() {
    for (name, arguments, bounds) in list_all_scalar_cases() {
        let arguments = strip_markers(arguments);
        let cdf = |x: &str| format!("p{}({x}, {arguments})", &name[1..]);
        let (lower, upper) = bounds.split_once(", ").unwrap();
        let offset = if is_discrete(name) { 1e-3 } else { 0.0 };
        for is_truncated in [false, true] {
            let (truncation, below, mass) = match is_truncated {
                true => {
                    (format!("T({bounds})"), cdf(&format!("{lower} - {offset}")), format!("{} - below", cdf(upper)))
                }
                false => (String::new(), "0".to_owned(), "1".to_owned()),
            };
            // The randomized probability integral transform, which is uniform for discrete distributions too.
            let (left, right) = (cdf(&format!("x - {offset}")), cdf("x"));
            let relations = format!(
                "x ~ {name}({arguments}) {truncation}; v ~ dunif(0, 1); below <- {below}
                 u <- (v * {left} + (1 - v) * {right} - below) / ({mass})"
            );
            let mut uniforms: Vec<f64> =
                draw_from_prior(&relations, &parse_data(""), &["u"], 500).iter().flat_map(|u| u[0].0).collect();
            uniforms.sort_by(f64::total_cmp);
            let draw_count = uniforms.len() as f64;
            let deviations =
                uniforms.iter().enumerate().map(|(rank, uniform)| (uniform - (rank as f64 + 0.5) / draw_count).abs());
            let statistic = deviations.max_by(f64::total_cmp).unwrap() * draw_count.sqrt();
            assert!(statistic < MAX_KOLMOGOROV_STATISTIC, "{name} {truncation}: {statistic}");
        }
    }
}

#[test]
fn quantiles_invert_cdf() {
    let mut inputs = Data::default();
    inputs.insert("levels", Array::vector(vec![1e-9, 0.02, 0.47, 0.93, 1.0 - 1e-6]));
    for (name, arguments, _) in list_all_scalar_cases() {
        let (stem, arguments) = (&name[1..], strip_markers(arguments));
        let relations = format!(
            "v ~ dunif(0.999, 1)
             for (i in 1:5) {{
               p[i] <- levels[i] * v; x[i] <- q{stem}(p[i], {arguments})
               at[i] <- p{stem}(x[i], {arguments}); before[i] <- p{stem}(x[i] - 1, {arguments})
             }}"
        );
        let outputs = draw_from_prior(&relations, &inputs, &["p", "at", "before"], 1).remove(0);
        for level in 0..5 {
            let [p, cdf_at_quantile, cdf_before_quantile] = [0, 5, 10].map(|first| outputs[first + level][0]);
            let is_inverse = if is_discrete(name) {
                cdf_before_quantile < p && p <= cdf_at_quantile
            } else {
                (cdf_at_quantile / p - 1.0).abs() < QUANTILE_TOLERANCE
            };
            assert!(is_inverse, "{name} at {p}: {cdf_before_quantile}, {cdf_at_quantile}");
        }
    }
}

#[test]
fn array_functions_return_documented_values() {
    let inputs = parse_data("v = c(3, 1, 3, 2); M = structure(1:6, dim = c(2L, 3L))");
    let cases: [(&str, &[f64]); 9] = [
        ("dim(M)", &[2.0, 3.0]),
        ("rep(v[1:2], 2)", &[3.0, 1.0, 3.0, 1.0]),
        ("rep(v[1:2], c(1, 2))", &[3.0, 1.0, 1.0]),
        ("rank(v)", &[3.0, 1.0, 4.0, 2.0]),
        ("order(v)", &[2.0, 4.0, 1.0, 3.0]),
        ("c(rank(v, 1), ranked(v, 2))", &[4.0, 2.0]),
        ("t(M)", &[1.0, 3.0, 5.0, 2.0, 4.0, 6.0]),
        ("M[c(2, 2, 1), 3]", &[6.0, 6.0, 5.0]),
        ("c(-2^2, 2^-1 * 3, round(-2.5), dround(2.5, 0), -7 %% 3, 0^0)", &[-4.0, 1.5, -2.0, 2.0, 2.0, 1.0]),
    ];
    for (expression, expected) in cases {
        let outputs = draw_from_prior(&format!("x <- {expression}"), &inputs, &["x"], 1).remove(0);
        assert_eq!(outputs.iter().map(|values| values[0]).collect::<Vec<_>>(), expected, "{expression}");
    }
}
