//! The functions and distributions that a model file defines.

use crate::library::distributions::Distribution;
use crate::library::functions::UserFunction;

#[derive(Clone, Copy)]
pub struct UserFunctionEntry {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub function: &'static dyn UserFunction,
}

#[derive(Clone, Default)]
pub struct UserScope {
    pub functions: Vec<UserFunctionEntry>,
    pub distributions: Vec<&'static Distribution>,
}

impl UserScope {
    pub fn find_function(&self, name: &str) -> Option<UserFunctionEntry> {
        self.functions.iter().copied().find(|entry| entry.name == name)
    }

    pub fn find_distribution(&self, name: &str) -> Option<&'static Distribution> {
        self.distributions.iter().copied().find(|distribution| distribution.name() == name)
    }
}
