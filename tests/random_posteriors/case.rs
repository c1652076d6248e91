//! A test case: a BUGS model with its data, and the same posterior as a Rust function.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The map from a node's value to the coordinate in which the oracle integrates it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    Identity,
    Log,
    Logit,
    /// The identity, on integers.
    Discrete,
}

impl Transform {
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Self::Identity | Self::Discrete => value,
            Self::Log => value.ln(),
            Self::Logit => value.ln() - (-value).ln_1p(),
        }
    }

    /// Returns the coordinates between which an `f64` draw neither underflows nor rounds to a bound.
    pub fn get_representable_range(self) -> [f64; 2] {
        match self {
            Self::Identity | Self::Discrete => [f64::MIN, f64::MAX],
            Self::Log => [-650.0, 650.0],
            Self::Logit => [-650.0, 30.0],
        }
    }
}

/// A region to which the prior or the data point, so that a mode may be near.
#[derive(Clone, Copy)]
pub struct Hint {
    pub center: f64,
    pub scale: f64,
}

/// A stochastic node with its prior. Everything but `relations` refers to its coordinate.
pub struct Parameter {
    pub name: String,
    /// The BUGS relations that give it its prior.
    pub relations: String,
    pub transform: Transform,
    pub bounds: [f64; 2],
    pub hints: Vec<Hint>,
    /// The log prior density, with the Jacobian of `transform`.
    pub log_prior: Box<dyn Fn(f64) -> f64>,
}

impl Parameter {
    pub fn with_hint(mut self, center: f64, scale: f64) -> Self {
        self.hints.push(Hint { center, scale });
        self
    }
}

type PointFunction<T> = Box<dyn Fn(&[f64]) -> T>;

pub struct Case {
    /// The BUGS relations, less those of `parameters`.
    relations: String,
    pub data: BTreeMap<&'static str, Value>,
    /// The axes of the quadrature, outermost first.
    pub parameters: Vec<Parameter>,
    /// The nodes that `log_likelihood` integrates in closed form. They are monitored, but not compared.
    integrated_names: Vec<&'static str>,
    /// The log joint density, less each `Parameter::log_prior`.
    pub log_likelihood: PointFunction<f64>,
    /// A hint for the innermost axis, given the other coordinates.
    pub conditional_hint: Option<PointFunction<Hint>>,
}

impl Case {
    pub fn new(
        relations: impl Into<String>,
        parameters: impl Into<Vec<Parameter>>,
        log_likelihood: impl Fn(&[f64]) -> f64 + 'static,
    ) -> Self {
        Self {
            relations: relations.into(),
            data: BTreeMap::new(),
            parameters: parameters.into(),
            integrated_names: Vec::new(),
            log_likelihood: Box::new(log_likelihood),
            conditional_hint: None,
        }
    }

    pub fn with_data(mut self, name: &'static str, values: impl Into<Value>) -> Self {
        self.data.insert(name, values.into());
        self
    }

    pub fn with_integrated(mut self, name: &'static str) -> Self {
        self.integrated_names.push(name);
        self
    }

    pub fn with_conditional_hint(self, hint: impl Fn(&[f64]) -> Hint + 'static) -> Self {
        Self { conditional_hint: Some(Box::new(hint)), ..self }
    }

    pub fn list_monitors(&self) -> Vec<String> {
        let names = self.parameters.iter().map(|parameter| parameter.name.as_str());
        names.chain(self.integrated_names.iter().copied()).map(str::to_owned).collect()
    }

    pub fn format_model(&self) -> String {
        let priors = self.parameters.iter().flat_map(|parameter| parameter.relations.lines());
        let lines: Vec<&str> = self.relations.lines().chain(priors).map(str::trim).collect();
        format!("model {{\n  {}\n}}\n", lines.join("\n  "))
    }

    pub fn format_data(&self) -> String {
        serde_json::to_string(&self.data).unwrap()
    }
}
