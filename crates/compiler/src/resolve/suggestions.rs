//! Errors for undefined names, with spelling suggestions.

use essaim_syntax::Diagnostic;

/// A suggestion may differ from the name by one edit for this many characters.
const CHARACTERS_PER_EDIT: usize = 3;

/// The functions and distributions of other engines that are missing here, with the nearest alternative.
const UNSUPPORTED_NAMES: &[(&[&str], &str)] = &[
    (&["cut"], "cut() stops feedback in WinBUGS, which no posterior does; fit the two parts one after the other"),
    (
        &["dCRP"],
        "truncate the process: `v[k] ~ dbeta(1, conc)`, `w[1:K] <- stick_breaking(v[1:(K-1)])`, `z[i] ~ dcat(w[1:K])`",
    ),
    (&["car.l1"], "use car.normal, or define the prior with `distribution`"),
    (&["spatial.pred", "spatial.unipred"], "add the new sites to spatial.exp, with NA for their values"),
    (&["spatial.matern"], "build the covariance matrix with besselK, and use dmnorm.vcov"),
    (&["stoch.trend"], "write the second differences out: `x[t] ~ dnorm(2 * x[t - 1] - x[t - 2], tau)`"),
    (&["dlike.emp", "dprior.emp"], "fit both stages in one model, or a distribution to the draws of the first"),
    (&["dstable"], "its density has no closed form; dt has tails as heavy, and dnt is skewed"),
    (&["integral", "solution"], "`ode` can compute an integral; for a root, write out a few Newton steps"),
    (
        &["replicate.post", "replicate.postM", "replicate.prior", "post.p.value", "prior.p.value", "p.valueM"],
        "give a new variable the same distribution, or run with --predictive",
    ),
    (
        &["co.selection", "co.selection.model", "co.selection.pred", "jump.lin.pred", "jump.model.id"],
        "in place of reversible jumps, multiply each coefficient by an indicator with a dbern prior",
    ),
    (&["eigen", "eigen.vals", "svd"], "chol, det and solve are built in; compute the spectrum of data beforehand"),
    (&["besselJ", "besselY"], "of the Bessel functions, besselI and besselK are built in"),
    (&["D"], "D( , ) can only be the left side of a relation, or the third argument of `ode`"),
];

/// Finds the candidate that `name` is most likely a misspelling of, ignoring case.
pub fn find_similar_name<'c>(name: &str, candidates: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let edit_distance = |candidate: &&str| strsim::osa_distance(&name.to_lowercase(), &candidate.to_lowercase());
    let nearest = candidates.filter(|candidate| *candidate != name).min_by_key(edit_distance)?;
    (edit_distance(&nearest) <= name.len() / CHARACTERS_PER_EDIT).then_some(nearest)
}

/// The error for an undefined `name` of some `kind`, such as "function". It suggests one of `candidates` if it can.
pub fn undefined_name_error<'c>(kind: &str, name: &str, candidates: impl Iterator<Item = &'c str>) -> Diagnostic {
    let error = Diagnostic::error(format!("there is no {kind} called {name}"));
    if let Some((_, help)) = UNSUPPORTED_NAMES.iter().find(|(names, _)| names.contains(&name) && kind != "variable") {
        return Diagnostic::error(format!("{name} is not supported")).help(*help);
    }
    match find_similar_name(name, candidates) {
        Some(suggestion) => error.help(format!("did you mean {suggestion}?")),
        None if kind == "distribution" => error.help(format!(
            "to define it, write `distribution x ~ {name}(a, b) {{ logdensity <- ... }}` before `model`"
        )),
        None => error,
    }
}
