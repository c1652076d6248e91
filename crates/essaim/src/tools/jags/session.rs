//! An initialized model with its monitors. Iterations are run only when their results are needed.

use std::collections::HashSet;
use std::path::Path;

use essaim_compiler::NodeTerms;

use super::command::MonitorKind;
use super::dump::{write_file, write_variable};
use super::monitors::{self, Monitor, MonitorSource};
use crate::run::{LiveModel, SampleRequest};
use crate::{Data, Error, Watcher};

/// The limit on the iterations that one monitor records between two outputs.
const MAX_RECORDED_COUNT: usize = 100_000_000;

pub(super) struct Session {
    model: LiveModel,
    data_names: HashSet<String>,
    monitors: Vec<Monitor>,
    /// The number of the script's last iteration.
    iteration: usize,
    /// The last iteration that the monitors have recorded or passed.
    recorded_iteration: usize,
    /// The iterations since the last draw that no monitor records.
    pending_burnin: usize,
    /// The state of each chain, if it was computed after the last iteration.
    states: Option<Vec<Data>>,
    /// The warnings that have yet to be reported.
    pub warnings: Vec<String>,
}

impl Session {
    pub fn new(model: LiveModel, data: &Data) -> Self {
        let (data_names, monitors) = (data.names().map(str::to_owned).collect(), Vec::new());
        Self {
            model,
            data_names,
            monitors,
            iteration: 0,
            recorded_iteration: 0,
            pending_burnin: 0,
            states: None,
            warnings: Vec::new(),
        }
    }

    pub fn chain_count(&self) -> usize {
        self.model.chain_count()
    }

    pub fn add_iterations(&mut self, count: usize) {
        self.iteration += count;
        self.states = None;
    }

    /// As in JAGS, a monitor that cannot be set is only a warning.
    pub fn set_monitor(
        &mut self,
        name: String,
        kind: MonitorKind,
        thin: usize,
        watcher: &mut Watcher,
    ) -> Result<(), Error> {
        self.record_iterations(watcher)?;
        let variable = name.split('[').next().unwrap_or_default();
        let is_variable = self.data_names.contains(variable)
            || self.model.description().variables.iter().any(|declared| declared.name == variable);
        let source =
            if is_variable { Some(MonitorSource::Elements) } else { MonitorSource::from_dic_monitor(&name, kind) };
        let cause = match source {
            None => "the model has no such variable",
            Some(_) if self.monitors.iter().any(|it| it.name == name && it.kind == kind) => "it is already monitored",
            Some(source) if source.get_node_terms() == NodeTerms::Penalty && self.model.chain_count() < 2 => {
                "it needs at least 2 chains"
            }
            Some(source) => {
                self.monitors.push(Monitor::new(name, kind, source, self.iteration + 1, thin));
                return Ok(());
            }
        };
        self.warnings.push(format!("cannot monitor {name}: {cause}"));
        Ok(())
    }

    pub fn clear_monitor(&mut self, name: &str, kind: MonitorKind) {
        if self.monitors.extract_if(.., |monitor| monitor.name == name && monitor.kind == kind).count() == 0 {
            self.warnings.push(format!("cannot clear the monitor of {name}: there is none of that type"));
        }
    }

    /// Draws what the monitors record of the iterations so far.
    fn record_iterations(&mut self, watcher: &mut Watcher) -> Result<(), Error> {
        let (start, end) = (self.recorded_iteration, self.iteration);
        let iterations = self.collect_recorded_iterations()?;
        self.recorded_iteration = end;
        if iterations.is_empty() {
            self.pending_burnin += end - start;
            return Ok(());
        }
        let variables = self.monitors.iter().filter(|monitor| monitor.source == MonitorSource::Elements);
        let request = SampleRequest {
            monitor: variables.map(|monitor| monitor.name.clone()).collect(),
            draws: iterations.len(),
            thin: (end - start).div_ceil(iterations.len()),
            burnin: std::mem::take(&mut self.pending_burnin),
            node_terms: self.monitors.iter().map(|it| it.source.get_node_terms()).max().unwrap_or_default(),
            ..SampleRequest::default()
        };
        let samples = self.model.sample(&request, watcher)?;
        if samples.fit.ending().is_external() {
            return Err(Error::Cancelled);
        }
        let layouts = samples.locate_monitors(&Vec::from_iter(self.monitors.iter().map(|monitor| &monitor.name)));
        for (monitor, layout) in self.monitors.iter_mut().zip(layouts) {
            let elements = layout.into_iter().flat_map(|layout| layout.element_names.into_iter().zip(layout.columns));
            let elements = elements.filter_map(|(name, column)| Some((name, column?)));
            monitor.record_samples(&samples, &iterations, elements.collect());
        }
        self.warnings.extend(samples.fit.warnings());
        let reasons = samples.fit.verdict().reasons.iter();
        self.warnings.extend(reasons.map(|reason| format!("do not trust this answer: {reason}")));
        Ok(())
    }

    /// The pending iterations that some monitor records, in ascending order.
    fn collect_recorded_iterations(&self) -> Result<Vec<usize>, Error> {
        let (mut iterations, mut schedules) = (Vec::new(), HashSet::new());
        for monitor in &self.monitors {
            let iter_iterations = || monitor.iter_iterations(self.recorded_iteration, self.iteration);
            if iter_iterations().nth(MAX_RECORDED_COUNT).is_some() {
                let name = &monitor.name;
                return Err(Error::Usage(format!("{name} would record over {MAX_RECORDED_COUNT} iterations; thin it")));
            }
            // Two iterations determine the rest.
            if schedules.insert(Vec::from_iter(iter_iterations().take(2))) {
                iterations.extend(iter_iterations());
            }
        }
        iterations.sort_unstable();
        iterations.dedup();
        Ok(iterations)
    }

    /// Writes the files of the monitors of `name`, or of all monitors.
    pub fn write_coda(
        &mut self,
        name: Option<&str>,
        directory: &Path,
        stem: &str,
        watcher: &mut Watcher,
    ) -> Result<(), Error> {
        self.record_iterations(watcher)?;
        let selected = Vec::from_iter(self.monitors.iter().filter(|it| name.is_none_or(|name| it.name == name)));
        if selected.is_empty() {
            // runjags looks for these words.
            self.warnings.push(format!("There are no monitors of {} to write", name.unwrap_or("any variable")));
        }
        monitors::write_coda(&selected, self.model.chain_count(), directory, stem)
    }

    /// Writes the latent variables of the chain with this index, from 0, and the state of its generator.
    pub fn write_parameters(&mut self, chain: usize, path: &Path, watcher: &mut Watcher) -> Result<(), Error> {
        self.record_iterations(watcher)?;
        if self.pending_burnin > 0 {
            self.model.skip_iterations(std::mem::take(&mut self.pending_burnin), watcher)?;
        }
        let states = self.states.take().map_or_else(|| self.model.peek_states(watcher), Ok)?;
        let state = &self.states.insert(states)[chain];
        let [first, second, third] = self.model.generate_rng_states()[chain];
        write_file(path, |file| {
            writeln!(file, "`.RNG.name` <- \"base::Wichmann-Hill\"\n`.RNG.state` <- \nc({first}L,{second}L,{third}L)")?;
            let mut arrays = state.names().filter_map(|name| Some((name, state.get(name)?.ok()?)));
            arrays.try_for_each(|(name, array)| write_variable(name, array, file))
        })
    }

    /// Lists every latent variable under one sampler.
    pub fn write_samplers(&self, path: &Path) -> Result<(), Error> {
        let sampler = self.model.format_sampler_name();
        let mut latent = self.model.description().variables.iter().filter(|variable| variable.unknown > 0);
        write_file(path, |file| latent.try_for_each(|variable| writeln!(file, "1\t{sampler}\t{}", variable.name)))
    }
}
