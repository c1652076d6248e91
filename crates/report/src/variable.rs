//! A monitored variable, and the selection of variables by the severity of their diagnostics.

use essaim_statistics::{Draws, Summary};

use crate::cells::MAX_RHAT;

/// The ESS whose severity equals that of an R-hat of [`MAX_RHAT`].
const REFERENCE_ESS: f64 = 400.0;

/// One monitored scalar.
#[derive(Clone, Copy, Debug)]
pub struct Variable<'a> {
    /// The name, such as `theta` or `b[2,1]`.
    pub name: &'a str,
    /// The summary statistics.
    pub summary: &'a Summary,
    /// The draws, in the same order for all variables. Without draws, the variable has a table row but no plots.
    pub draws: Draws<'a>,
    /// Whether the variable is integer-valued.
    pub discrete: bool,
    /// Whether it is a missing observation, which is shown after the parameters.
    pub is_missing_data: bool,
    /// Whether its tails are light enough for its mean, sd and MCSE to be estimated.
    pub has_reliable_mean: bool,
}

impl<'a> Variable<'a> {
    /// The name of the array that the variable is an element of.
    pub(crate) fn array_name(&self) -> Option<&'a str> {
        self.name.bytes().position(|byte| byte == b'[').map(|bracket_index| &self.name[..bracket_index])
    }

    /// Whether the draws are finite and not all equal.
    pub(crate) fn is_plottable(&self) -> bool {
        self.summary.sd > 0.0 && self.summary.sd.is_finite() && self.draws.values().len() > 1
    }

    /// Returns a sort key that is 1 at [`MAX_RHAT`] or [`REFERENCE_ESS`], and larger for worse diagnostics.
    fn compute_severity(&self) -> f64 {
        let Summary { mean, sd, mcse, rhat, ess_bulk, ess_tail, .. } = *self.summary;
        if !mean.is_finite() {
            return f64::INFINITY;
        }
        // With weighted draws all variables have the same ESS, so only the MCSE distinguishes them.
        let ess = ess_bulk.min(ess_tail).min((sd / mcse).powi(2));
        let rhat_severity = (rhat - 1.0) / (MAX_RHAT - 1.0);
        rhat_severity.max(REFERENCE_ESS / ess).max(0.0)
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    severity: f64,
}

/// Selects at most `max_count` of `indices`: all of them in order if they fit, otherwise by descending severity.
///
/// Scalars are usually the quantities of interest, so they get up to half of the selection whatever their severity.
/// Missing data come last, and displace a parameter only if their diagnostics fail.
pub(crate) fn select_variables(
    variables: &[Variable],
    indices: impl Iterator<Item = usize>,
    max_count: usize,
) -> Vec<usize> {
    let to_candidate = |index: usize| {
        let severity = variables[index].compute_severity();
        let is_demoted = variables[index].is_missing_data && severity <= 1.0;
        Candidate { index, severity: if is_demoted { -1.0 } else { severity } }
    };
    let mut candidates: Vec<Candidate> = indices.map(to_candidate).collect();
    if candidates.len() > max_count {
        let compare_severity = |left: &Candidate, right: &Candidate| {
            right.severity.total_cmp(&left.severity).then(left.index.cmp(&right.index))
        };
        let is_scalar = |candidate: &Candidate| !variables[candidate.index].name.ends_with(']');
        let mut scalars: Vec<Candidate> = candidates.iter().copied().filter(is_scalar).take(max_count / 2).collect();
        let last_scalar_index = scalars.last().map(|scalar| scalar.index);
        candidates.retain(|candidate| !is_scalar(candidate) || Some(candidate.index) > last_scalar_index);

        let remaining_count = max_count - scalars.len();
        candidates.select_nth_unstable_by(remaining_count, compare_severity);
        candidates.truncate(remaining_count);
        candidates.append(&mut scalars);
        candidates.sort_unstable_by(compare_severity);
        candidates.sort_by_key(|candidate| variables[candidate.index].is_missing_data);
    }
    candidates.into_iter().map(|candidate| candidate.index).collect()
}
