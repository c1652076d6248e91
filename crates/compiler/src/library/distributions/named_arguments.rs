//! NIMBLE's named arguments and alternative parameterisations.

use essaim_ir::Expr;
use smallvec::SmallVec;

use super::definition::Distribution;
use crate::shape::Value;
use crate::symmetric_matrix::SymmetricMatrix;

/// For each parameter of a distribution, its NIMBLE keyword followed by those of alternative parameterisations.
const KEYWORDS: &[(&str, &[&[&str]])] = &[
    ("dnorm", &[&["mean"], &["tau", "sd", "var"]]),
    ("dlnorm", &[&["meanlog"], &["taulog", "sdlog", "varlog"]]),
    ("dt", &[&["mu"], &["tau", "sigma", "sigma2"], &["df"]]),
    ("dexp", &[&["rate", "scale"]]),
    ("dlogis", &[&["location"], &["rate", "scale"]]),
    ("ddexp", &[&["location"], &["rate", "scale"]]),
    ("dgamma", &[&["shape", "mean"], &["rate", "scale", "sd"]]),
    ("dinvgamma", &[&["shape"], &["scale", "rate"]]),
    ("dbeta", &[&["shape1", "mean"], &["shape2", "sd"]]),
    ("dweib", &[&["shape"], &["lambda", "scale", "rate"]]),
    ("dunif", &[&["min", "mean"], &["max", "sd"]]),
    ("dchisqr", &[&["df"]]),
    ("dpois", &[&["lambda"]]),
    ("dbern", &[&["prob"]]),
    ("dgeom0", &[&["prob"]]),
    ("dcat", &[&["prob"]]),
    ("dbin", &[&["prob"], &["size"]]),
    ("dnegbin", &[&["prob"], &["size"]]),
    ("dmulti", &[&["prob"], &["size"]]),
    ("ddirch", &[&["alpha"]]),
    ("dmnorm", &[&["mean"], &["prec", "cov", "cholesky"]]),
    ("dmt", &[&["mu"], &["prec", "scale", "cholesky"], &["df"]]),
    ("dwish", &[&["R", "S", "cholesky"], &["df"]]),
    ("dinvwish", &[&["S", "R", "cholesky"], &["df"]]),
    ("car.proper", &[&["mu"], &["C"], &["adj"], &["num"], &["M"], &["tau"], &["gamma"]]),
    ("dcar_normal", &[&["adj"], &["weights"], &["num"], &["tau"], &["c"], &["zero_mean"]]),
];

/// For each distribution that takes `cholesky`: the flag that says which matrix it is the factor of, and the keyword of
/// that matrix if the flag is 0 and if it is 1, the default.
const CHOLESKY_FLAGS: [(&str, &str, [&str; 2]); 4] = [
    ("dmnorm", "prec_param", ["cov", "prec"]),
    ("dmt", "prec_param", ["scale", "prec"]),
    ("dwish", "scale_param", ["R", "S"]),
    ("dinvwish", "scale_param", ["R", "S"]),
];

/// Finds the candidate that equals `keyword`, or else the only one that it abbreviates, as R does.
pub fn match_keyword<'c>(keyword: &str, candidates: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let completions: SmallVec<&str, 2> = candidates.filter(|candidate| candidate.starts_with(keyword)).collect();
    match completions[..] {
        [only] => Some(only),
        _ => completions.into_iter().find(|&candidate| candidate == keyword),
    }
}

/// An argument that has been matched to a parameter, with the keyword that selects its parameterisation.
type BoundArgument<'a, 't> = (&'a str, Value<'t>);

/// Whether arguments may be omitted, so that even a positional call needs [`bind_named_arguments`].
pub fn has_default_arguments(distribution: &Distribution) -> bool {
    distribution.name() == "dcar_normal"
}

/// Reorders optionally named `arguments` to the positional order of BUGS, and converts them to its parameterisation.
pub fn bind_named_arguments<'t>(
    distribution: &Distribution,
    mut arguments: Vec<(Option<&str>, Value<'t>)>,
) -> Result<SmallVec<Value<'t>, 2>, String> {
    let name = distribution.name();
    let Some(&(_, signature)) = KEYWORDS.iter().find(|&&(candidate, _)| candidate == name) else {
        return Err(format!("{name} takes no named arguments"));
    };
    let factored_keyword = take_cholesky_flag(name, &mut arguments)?;
    // NIMBLE's precomputed eigenvalues are redundant.
    arguments.retain(|(keyword, _)| name != "car.proper" || *keyword != Some("evs"));
    let mut slots: Vec<Option<BoundArgument>> = vec![None; signature.len()];
    let (named, positional): (Vec<_>, Vec<_>) = arguments.into_iter().partition(|(keyword, _)| keyword.is_some());
    for (keyword, mut value) in named.into_iter().chain(positional) {
        let candidates = signature.iter().copied().flatten().copied();
        let mut keyword = keyword.map(|keyword| match_keyword(keyword, candidates).unwrap_or(keyword));
        if keyword == Some("cholesky") && factored_keyword.is_some() {
            (keyword, value) = (factored_keyword, multiply_cholesky_factor(value));
        }
        let index = match keyword {
            Some(keyword) => signature.iter().position(|keywords| keywords.contains(&keyword)).ok_or_else(|| {
                format!("{name} has no argument called {keyword}; it has {}", signature.concat().join(", "))
            })?,
            None => slots.iter().position(Option::is_none).ok_or(format!("{name} is given too many arguments"))?,
        };
        if slots[index].replace((keyword.unwrap_or(signature[index][0]), value)).is_some() {
            return Err(format!("{name} is given {} twice", signature[index].join(" or ")));
        }
    }
    if has_default_arguments(distribution) {
        fill_car_defaults(&mut slots);
    }
    if name == "car.proper" {
        fill_proper_car_defaults(&mut slots);
    }
    if let Some(missing_index) = slots.iter().position(Option::is_none) {
        return Err(format!("{name} is not given {}", signature[missing_index].join(" or ")));
    }
    let (keywords, values): (Vec<&str>, _) = slots.into_iter().flatten().collect();
    convert_parameterization(name, &keywords, values)
}

/// Supplies the defaults of `dcar_normal`: unit weights, a component count to be computed, and no sum constraint.
fn fill_car_defaults(slots: &mut [Option<BoundArgument>]) {
    let [Some((_, adjacent)), weights, _, _, component_count, zero_mean] = slots else { return };
    let graph = adjacent.items[0].graph;
    let repeat_constant = |value: f64, length: usize| ("", Value::vector(vec![graph.constant(value); length]));
    weights.get_or_insert(repeat_constant(1.0, adjacent.items.len()));
    component_count.get_or_insert(repeat_constant(-1.0, 1));
    zero_mean.get_or_insert(repeat_constant(0.0, 1));
}

/// Supplies the defaults of `dcar_proper`, under which each area's conditional mean is that of its neighbours.
fn fill_proper_car_defaults(slots: &mut [Option<BoundArgument>]) {
    let [_, weights @ None, Some((_, adjacent)), Some((_, counts)), variances @ None, ..] = slots else { return };
    let repeat_weight =
        |count: &Expr<'_>| std::iter::repeat_n(count.affine.offset.recip(), count.affine.offset as usize);
    let values = counts.items.iter().flat_map(repeat_weight).take(adjacent.items.len());
    *weights = Some(("", Value::vector(values.map(|value| adjacent.items[0].constant(value)))));
    *variances = Some(("", Value::vector(counts.items.iter().map(|count| count.max(count.constant(1.0)).recip()))));
}

/// Removes the flag that goes with `cholesky`, and returns the keyword of the matrix that the factor stands for.
fn take_cholesky_flag(name: &str, arguments: &mut Vec<(Option<&str>, Value)>) -> Result<Option<&'static str>, String> {
    let Some((_, flag, keywords)) = CHOLESKY_FLAGS.into_iter().find(|entry| entry.0 == name) else { return Ok(None) };
    let Some(index) = arguments.iter().position(|(keyword, _)| *keyword == Some(flag)) else {
        return Ok(Some(keywords[1]));
    };
    let value = arguments.remove(index).1.as_scalar().and_then(Expr::value);
    if !arguments.iter().any(|(keyword, _)| keyword.is_some_and(|keyword| "cholesky".starts_with(keyword))) {
        return Err(format!("{name} takes {flag} only together with the named argument cholesky"));
    }
    Ok(Some(keywords[usize::from(value.ok_or(format!("the {flag} of {name} must be one fixed value"))? != 0.0)]))
}

/// UᵀU, where U is the upper triangle of `factor`. Any other shape is left to the check of the arguments.
fn multiply_cholesky_factor(factor: Value) -> Value {
    if !factor.is_square_matrix() {
        return factor;
    }
    let (graph, dimension) = (factor.items[0].graph, factor.items.len().isqrt());
    let get_column = |column: usize, length: usize| &factor.items[column * dimension..][..length];
    let entries = SymmetricMatrix::build_entries(dimension, |row, column| {
        graph.dot(get_column(row, column + 1), get_column(column, column + 1))
    });
    Value::array(&factor.extents, entries)
}

/// Converts `values` from the parameterisation that `keywords` select to that of the BUGS distribution `name`.
fn convert_parameterization<'t>(
    name: &str,
    keywords: &[&str],
    mut values: SmallVec<Value<'t>, 2>,
) -> Result<SmallVec<Value<'t>, 2>, String> {
    let first = values[0].items[0];
    if matches!(name, "dgamma" | "dbeta" | "dunif") && (keywords[0] == "mean" || keywords[1] == "sd") {
        if keywords != ["mean", "sd"] {
            return Err(format!("{name} takes mean and sd together or not at all"));
        }
        [values[0].items[0], values[1].items[0]] = match_moments(name, first, values[1].items[0]);
        return Ok(values);
    }
    for (keyword, value) in keywords.iter().zip(&mut values) {
        let x = value.items[0];
        value.items[0] = match (name, *keyword) {
            ("dinvwish", "S") => x,
            (_, "cov" | "S") | ("dinvwish", "R") | ("dmt", "scale") if value.is_square_matrix() => {
                value.items = SymmetricMatrix::new(&value.items).invert().into();
                continue;
            }
            (_, "sd" | "sdlog" | "sigma") => x.log_indicator().guard(x.square().recip(), f64::NAN),
            ("dweib", "scale") => x.pow(-first),
            ("dweib", "rate") => x.pow(first),
            ("dinvgamma", "scale") => x,
            ("dinvgamma", "rate") | (_, "var" | "varlog" | "sigma2" | "scale") => x.recip(),
            _ => x,
        };
    }
    Ok(values)
}

/// The parameters of `dgamma`, `dbeta` or `dunif` that give this mean and standard deviation.
fn match_moments<'t>(name: &str, mean: Expr<'t>, sd: Expr<'t>) -> [Expr<'t>; 2] {
    match name {
        "dgamma" => [(mean / sd).square(), mean / sd.square()],
        "dbeta" => [mean, 1.0 - mean].map(|fraction| fraction * (mean * (1.0 - mean) / sd.square() - 1.0)),
        _ => [-1.0, 1.0].map(|sign| mean + sd * (sign * 3f64.sqrt())),
    }
}
