//! The names of JAGS's modules and factories. Scripts and packages check them, but they change nothing here.

use serde::Serialize;

/// The release of JAGS whose interface is followed.
pub const JAGS_VERSION: &str = "4.3.1";

/// The modules that come with JAGS. It loads the first two at the start.
pub const MODULES: [&str; 7] = ["basemod", "bugs", "dic", "glm", "lecuyer", "mix", "msm"];

/// The factories of one type in one module.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Factory {
    /// One of [`MODULES`].
    pub module: &'static str,
    /// `sampler`, `monitor` or `rng`.
    pub kind: &'static str,
    /// Their names, in order of precedence.
    pub names: &'static [&'static str],
}

/// The factories of every module.
pub const FACTORIES: [Factory; 8] = [
    Factory { module: "basemod", kind: "sampler", names: &["base::Finite", "base::Slice"] },
    Factory { module: "basemod", kind: "monitor", names: &["base::Variance", "base::Mean", "base::Trace"] },
    Factory { module: "basemod", kind: "rng", names: &["base::BaseRNG"] },
    Factory {
        module: "bugs",
        kind: "sampler",
        names: &[
            "bugs::BinomSlice",
            "bugs::RW1",
            "bugs::Censored",
            "bugs::Sum",
            "bugs::DSum",
            "bugs::Conjugate",
            "bugs::Dirichlet",
            "bugs::MNormal",
        ],
    },
    Factory { module: "dic", kind: "monitor", names: &["dic::WAIC", "dic::PDTrace", "dic::PD", "dic::Deviance"] },
    Factory {
        module: "glm",
        kind: "sampler",
        names: &["glm::Holmes-Held", "glm::Generic", "glm::ScaledWishart", "glm::ScaledGamma"],
    },
    Factory { module: "lecuyer", kind: "rng", names: &["lecuyer::RngStream"] },
    Factory { module: "mix", kind: "sampler", names: &["mix::LDA", "mix::DirichletCat", "mix::TemperedMix"] },
];

/// The loaded modules, and the factories that were turned off.
pub(super) struct ModuleRegistry {
    pub loaded: Vec<String>,
    pub inactive_factories: Vec<String>,
}

impl Default for ModuleRegistry {
    fn default() -> Self {
        Self { loaded: MODULES[..2].iter().map(|&name| name.to_owned()).collect(), inactive_factories: Vec::new() }
    }
}

impl ModuleRegistry {
    /// The name and the state of each loaded factory of this kind, latest module first.
    pub fn format_factories(&self, kind: &str) -> Vec<String> {
        let get_factories = |module| FACTORIES.iter().filter(move |it| it.module == module && it.kind == kind);
        let names = self.loaded.iter().rev().map(String::as_str).flat_map(get_factories).flat_map(|it| it.names);
        let is_inactive = |name: &str| self.inactive_factories.iter().any(|inactive| inactive == name);
        names.map(|name| format!("{name:<20} {}", if is_inactive(name) { "off" } else { "on" })).collect()
    }
}
