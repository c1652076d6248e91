//! The bundled examples, so that an installed program is enough to start.

use std::fs;
use std::path::Path;

use serde::Serialize;

use crate::Error;

/// A model and its data.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Example {
    /// The name.
    pub name: &'static str,
    /// A one-line description.
    pub about: &'static str,
    /// The text of `model.bug`.
    pub model: &'static str,
    /// The name of the data file.
    pub data_file: &'static str,
    /// The text of the data file.
    pub data: &'static str,
}

macro_rules! example {
    ($name:literal, $data_file:literal, $about:literal) => {
        Example {
            name: $name,
            about: $about,
            model: include_str!(concat!("../../bundled/", $name, "/model.bug")),
            data_file: $data_file,
            data: include_str!(concat!("../../bundled/", $name, "/", $data_file)),
        }
    };
}

/// Every bundled example.
pub static EXAMPLES: &[Example] = &[
    example!("coal", "coal.csv", "a change point in British coal-mining disasters, 1851-1962 (Jarrett 1979)"),
    example!("gaussian", "data.json", "the mean and variance of a normal sample"),
    example!("binomial", "data.json", "a binomial count under a flat prior"),
    example!("log-normal", "data.json", "the mean and variance of a log-normal sample"),
    example!("two-rates", "data.json", "Poisson counts whose rate changes at a known time"),
    example!("bernoulli", "data.json", "coin flips under a beta prior"),
    example!("censored-exponential", "data.json", "failure times, some of them censored"),
    example!("fermi-poisson", "data.json", "Poisson counts given their total"),
    example!("fermi-binomial", "data.json", "the Fermi model: binomial counts given their total"),
    example!("occupancy", "data.json", "site occupancy with imperfect detection"),
    example!("cormack-jolly-seber", "data.json", "survival from capture histories"),
    example!("network-meta-analysis", "data.json", "a random-effects network meta-analysis"),
    example!("censored-weibull", "data.json", "Weibull regression on censored survival times"),
];

impl Example {
    /// The name of every example's model file.
    pub const MODEL_FILE: &str = "model.bug";

    /// Returns the example called `name`.
    pub fn named(name: &str) -> Result<&'static Self, Error> {
        EXAMPLES.iter().find(|example| example.name == name).ok_or_else(|| {
            let names: Vec<&str> = EXAMPLES.iter().map(|example| example.name).collect();
            Error::Usage(format!("no example is called {name:?}; the examples are {}", names.join(", ")))
        })
    }

    /// Writes the model and the data in `directory`. Returns an error if that would overwrite a file that differs.
    pub fn write(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        let directory = directory.as_ref();
        let files = [(directory.join(Self::MODEL_FILE), self.model), (directory.join(self.data_file), self.data)];
        for (path, text) in &files {
            if path.exists() && fs::read(path).map_err(Error::from_io("read", path))? != text.as_bytes() {
                let path = path.display();
                return Err(Error::Results(format!(
                    "{path} exists and differs from the example; choose another directory"
                )));
            }
        }
        fs::create_dir_all(directory).map_err(Error::from_io("create the directory", directory))?;
        files.iter().try_for_each(|(path, text)| fs::write(path, text).map_err(Error::from_io("write", path)))
    }
}
