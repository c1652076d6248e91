//! The sampling options.

use std::fmt;
use std::str::FromStr;

use essaim_mcmc::{AdaptiveMetropolis, KernelKind};
use essaim_pmc::{Resampling, Scheme};
use essaim_target::ParameterSpace;
use serde::{Deserialize, Serialize};

use crate::Error;

/// The options that determine a run's draws. `None` leaves the value to warm-up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The family of methods.
    pub method: Method,
    /// The requested effective sample size. It only determines how much adaptation is cost-effective.
    pub target_ess: f64,
    /// The number of chains. The default is 8.
    pub chain_count: Option<usize>,
    /// The number of warm-up iterations of each chain.
    pub warmup_iterations: Option<usize>,
    /// The number of iterations for each retained draw.
    pub thin: Option<usize>,
    /// The seed of every random stream.
    pub seed: u64,
    /// Whether the user gave initial values. A resampling scheme then starts from them.
    pub has_initial_values: bool,
    /// The user's kernels. A choice with names overrides one without, and a later one overrides an earlier one.
    pub kernels: Vec<KernelChoice>,
    /// The scheme of [`Method::Pmc`].
    pub scheme: Scheme,
    /// The number of particles in each round of PMC.
    pub particle_count: Option<usize>,
    /// The number of rounds of PMC.
    pub round_count: Option<usize>,
    /// How PMC resamples.
    pub resampling: Resampling,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            target_ess: 1000.0,
            chain_count: None,
            warmup_iterations: None,
            thin: None,
            seed: 0,
            has_initial_values: false,
            kernels: Vec::new(),
            scheme: Scheme::default(),
            particle_count: None,
            round_count: None,
            resampling: Resampling::default(),
        }
    }
}

impl Settings {
    /// A target without coordinates has nothing to weight, so it never uses PMC.
    pub(crate) fn uses_pmc(&self, space: &ParameterSpace) -> bool {
        self.method == Method::Pmc && space.dimension() > 0
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let counts = [
            ("chains", self.chain_count),
            ("thin", self.thin),
            ("particles", self.particle_count),
            ("rounds", self.round_count),
        ];
        if let Some((name, _)) = counts.into_iter().find(|&(_, count)| count == Some(0)) {
            return Err(Error::Setting(format!("`{name}` must be at least 1")));
        }
        if !(self.target_ess >= 1.0 && self.target_ess.is_finite()) {
            return Err(Error::Setting(format!("`ess` must be at least 1, and is {}", self.target_ess)));
        }
        let is_independence_sampler =
            |choice: &KernelChoice| choice.kind.name() == AdaptiveMetropolis::INDEPENDENCE_NAME;
        if self.warmup_iterations == Some(0) && self.kernels.iter().any(is_independence_sampler) {
            return Err(Error::Setting(
                "the `independent` kernel fits its proposal in warm-up, so `warmup` must not be 0".to_owned(),
            ));
        }
        Ok(())
    }
}

/// A family of methods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The fastest reliable method that gives unweighted chains.
    #[default]
    Auto,
    /// Markov kernels only.
    Mcmc,
    /// Population Monte Carlo, with the evidence.
    Pmc,
}

/// A kernel for some parameters. It is parsed from and formatted as `KIND[:NAME,…]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelChoice {
    /// The kernel.
    pub kind: KernelKind,
    /// Variables (`b`), elements (`b[2,1]`) or ranges (`b[1:3,]`). An empty list means every parameter.
    pub names: Vec<String>,
}

impl FromStr for KernelChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (kind_name, list) = text.split_once(':').unwrap_or((text, ""));
        let kind_name = kind_name.trim();
        let kind = KernelKind::from_name(kind_name).ok_or_else(|| Error::UnknownKernel(kind_name.to_owned()))?;
        let mut is_in_brackets = false;
        let items = list.split(|character| {
            is_in_brackets = (is_in_brackets || character == '[') && character != ']';
            character == ',' && !is_in_brackets
        });
        let names = items.map(|item| item.split_whitespace().collect::<String>()).filter(|name| !name.is_empty());
        Ok(Self { kind, names: names.collect() })
    }
}

impl fmt::Display for KernelChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.names.is_empty() { "" } else { ":" };
        write!(formatter, "{}{colon}{}", self.kind.name(), self.names.join(","))
    }
}
