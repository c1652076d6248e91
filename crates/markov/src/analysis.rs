//! The long-run behaviour of a chain. A time above 10³⁰⁸ is infinite, which JSON writes as `null`.

use std::iter::zip;

use serde::Serialize;

use crate::absorption::{Absorption, compute_absorptions};
use crate::stationary::{Equilibrium, compute_equilibrium};
use crate::{Chain, graph};

/// The long-run properties of a transition matrix.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Analysis {
    /// Whether every state leads to every other.
    pub irreducible: bool,
    /// Whether the chain is irreducible and has period 1.
    pub ergodic: bool,
    /// The communicating classes: the closed ones and then the transient ones, each by their first state.
    pub classes: Vec<Class>,
    /// The states, in the order of the rows.
    pub states: Vec<State>,
}

/// A communicating class: a maximal set of mutually reachable states.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Class {
    /// The indices of its states, in ascending order.
    pub states: Vec<usize>,
    /// Whether the chain can never leave it, which in a finite chain makes its states recurrent.
    pub closed: bool,
    /// The greatest common divisor of the possible return times. `None` for a state that is never returned to.
    pub period: Option<usize>,
    /// For a closed class.
    pub equilibrium: Option<Equilibrium>,
}

/// The long-run properties of one state.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct State {
    /// Its name.
    pub name: String,
    /// Its index in [`Analysis::classes`].
    pub class: usize,
    /// Whether the chain returns to it with probability 1. If not, the state is transient.
    pub recurrent: bool,
    /// Whether the chain never leaves it.
    pub absorbing: bool,
    /// Its probability under the invariant distribution of its class, or 0 if it is transient.
    pub invariant_probability: f64,
    /// The mean number of steps between two visits, if it is recurrent.
    pub mean_return_time: Option<f64>,
    /// For a transient state.
    pub absorption: Option<Absorption>,
}

impl Chain {
    /// Classifies the states, and finds the invariant distributions and the absorption of transient states.
    pub fn analyse(&self) -> Analysis {
        let mut classes: Vec<Class> =
            graph::find_classes(self).into_iter().map(|states| self.analyze_class(states)).collect();
        classes.sort_by_key(|class| !class.closed);

        let mut states = Vec::new();
        for (index, class) in classes.iter().enumerate() {
            for (rank, &state) in class.states.iter().enumerate() {
                let probability = class.equilibrium.as_ref().map(|equilibrium| equilibrium.invariant_law[rank]);
                let properties = State {
                    name: self.names()[state].clone(),
                    class: index,
                    recurrent: class.closed,
                    absorbing: class.closed && class.states.len() == 1,
                    invariant_probability: probability.unwrap_or(0.0),
                    mean_return_time: probability.map(f64::recip),
                    absorption: None,
                };
                states.push((state, properties));
            }
        }
        states.sort_unstable_by_key(|&(index, _)| index);
        let mut states: Vec<State> = states.into_iter().map(|(_, state)| state).collect();

        let closed: Vec<_> = classes.iter().filter(|class| class.closed).map(|class| &class.states[..]).collect();
        let transient: Vec<_> =
            zip(0.., &states).filter(|(_, state)| !state.recurrent).map(|(index, _)| index).collect();
        for (state, absorption) in compute_absorptions(self, &closed, &transient) {
            states[state].absorption = Some(absorption);
        }
        let irreducible = classes.len() == 1;
        Analysis { irreducible, ergodic: irreducible && classes[0].period == Some(1), classes, states }
    }

    fn analyze_class(&self, states: Vec<usize>) -> Class {
        let mut is_member = vec![false; self.state_count()];
        states.iter().for_each(|&state| is_member[state] = true);
        let closed = states.iter().all(|&from| self.successors(from).all(|to| is_member[to]));
        Class {
            closed,
            period: graph::compute_period(self, states[0], |state| is_member[state]),
            equilibrium: closed.then(|| compute_equilibrium(self, &states)),
            states,
        }
    }
}
