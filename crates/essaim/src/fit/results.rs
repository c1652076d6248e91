//! A fit's numbers without its draws: what `summary.json` holds.

use essaim_sampler::{Evidence, KernelStatistics, Method, Round, Scheme};
use essaim_statistics::Summary;
use serde::Serialize;

use crate::{Criteria, Ending, FORMAT, Fit, VERSION};

/// One row of the table.
#[derive(Clone, Debug, Serialize)]
pub struct Parameter {
    /// The scalar, such as `theta` or `b[2,1]`.
    pub name: String,
    /// Its posterior and its diagnostics.
    #[serde(flatten)]
    pub summary: Summary,
    /// False if its tails are too heavy for a mean, an sd or an MCSE. Its quantiles still hold.
    pub mean_reliable: bool,
}

/// What `summary.json` holds.
#[derive(Clone, Debug, Serialize)]
pub struct Results {
    /// The version of this format.
    pub format: u32,
    /// The version of Essaim.
    pub version: &'static str,
    /// The family of methods.
    pub method: Method,
    /// The scheme, for PMC.
    pub scheme: Option<Scheme>,
    /// The seed, unless another engine made the draws.
    pub seed: Option<u64>,
    /// Whether the answer passed its checks.
    pub reliable: bool,
    /// Why it did not.
    pub reasons: Vec<String>,
    /// What else the user should know.
    pub warnings: Vec<String>,
    /// The choices made in reading the data.
    pub notes: Vec<String>,
    /// Why the run ended.
    pub ending: Ending,
    /// The bulk ESS that each scalar had to reach.
    pub target_ess: f64,
    /// The number of chains.
    pub chains: usize,
    /// The kept draws of each.
    pub draws: usize,
    /// Whether the draws have weights.
    pub weighted: bool,
    /// The warm-up iterations of each chain.
    pub warmup: usize,
    /// The iterations for each kept draw.
    pub thin: usize,
    /// The points at which the density was computed, with or without its gradient. Warm-up counts.
    pub evaluations: u64,
    /// Those with the gradient.
    pub gradients: u64,
    /// The trajectories that diverged after warm-up.
    pub divergences: u64,
    /// The proposals that were rejected because their density is undefined.
    pub undefined: u64,
    /// The time that compiling and sampling took.
    pub seconds: f64,
    /// The log evidence, if it was estimated.
    pub log_evidence: Option<Evidence>,
    /// Why there is none, or what it does not mean.
    pub evidence_note: Option<String>,
    /// How the fit was updated with more data, if it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub update: Option<super::UpdateSummary>,
    /// LOO, WAIC and DIC, as far as what they need was recorded.
    pub criteria: Option<Criteria>,
    /// The rewrites and the kernels, in plain sentences.
    pub plan: Vec<String>,
    /// The acceptance rate of each kernel.
    pub kernels: Vec<KernelStatistics>,
    /// What happened in each round of PMC.
    pub rounds: Vec<Round>,
    /// A row for each monitored scalar.
    pub parameters: Vec<Parameter>,
}

impl Fit {
    /// Every number and message but the draws, ready to serialise.
    ///
    /// Unlike `summary.json`, its notes and warnings may name the labels and the paths of the data.
    pub fn results(&self) -> Results {
        let (options, statistics) = (self.options(), self.statistics());
        let to_parameter = |((name, summary), mean_reliable): ((String, &Summary), bool)| Parameter {
            name,
            summary: summary.clone(),
            mean_reliable,
        };
        Results {
            format: FORMAT,
            version: VERSION,
            method: options.method,
            scheme: (options.method == Method::Pmc).then(|| options.scheme.unwrap_or_default()),
            seed: options.seed,
            reliable: self.verdict().is_reliable(),
            reasons: self.verdict().reasons.clone(),
            warnings: self.warnings(),
            notes: self.notes(),
            ending: self.ending(),
            target_ess: options.convergence_criteria().ess,
            chains: self.draws().chains(),
            draws: self.draws().length(),
            weighted: self.draws().log_weights().is_some(),
            warmup: statistics.warmup,
            thin: self.thin(),
            evaluations: self.evaluations(),
            gradients: statistics.gradients,
            divergences: statistics.divergences,
            undefined: statistics.undefined,
            seconds: self.seconds(),
            log_evidence: self.log_evidence(),
            evidence_note: self.evidence_note().map(str::to_owned),
            update: self.update_summary().cloned(),
            criteria: self.criteria().cloned(),
            plan: self.plan(),
            kernels: statistics.kernels.clone(),
            rounds: statistics.rounds.clone(),
            parameters: self.names().zip(self.summaries()).zip(self.check_means()).map(to_parameter).collect(),
        }
    }
}
