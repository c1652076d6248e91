//! The monitors of a script: what each has recorded, and the CODA files that they make.

use core::fmt::NumBuffer;
use std::io::{self, Write};
use std::path::Path;

use essaim_compiler::NodeTerms;

use super::command::MonitorKind;
use super::dump::{append_value, write_file};
use crate::Error;
use crate::run::{NodeScore, NodeScores, Samples};

/// What a monitor records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MonitorSource {
    /// The elements of a variable, or the total deviance, in each chain.
    Elements,
    /// A statistic of each observed node, pooled over chains.
    NodeScore(NodeScore),
    /// The total penalty at each iteration, pooled over chains.
    PenaltyTrace,
}

impl MonitorSource {
    /// The monitor of JAGS's `dic` module that has this name and kind, if there is one.
    pub fn from_dic_monitor(name: &str, kind: MonitorKind) -> Option<Self> {
        Some(match (name, kind) {
            ("deviance", MonitorKind::Trace) => Self::Elements,
            ("deviance", MonitorKind::Mean) => Self::NodeScore(NodeScore::Deviance),
            ("WAIC", MonitorKind::Mean) => Self::NodeScore(NodeScore::LogDensityVariance),
            ("pD", MonitorKind::Mean) => Self::NodeScore(NodeScore::Penalty),
            ("popt", MonitorKind::Mean) => Self::NodeScore(NodeScore::Optimism),
            ("pD", MonitorKind::Trace) => Self::PenaltyTrace,
            _ => return None,
        })
    }

    pub fn get_node_terms(self) -> NodeTerms {
        match self {
            Self::Elements => NodeTerms::None,
            Self::NodeScore(NodeScore::Deviance | NodeScore::LogDensityVariance) => NodeTerms::Deviance,
            Self::NodeScore(_) | Self::PenaltyTrace => NodeTerms::Penalty,
        }
    }
}

pub(super) struct Monitor {
    pub name: String,
    pub kind: MonitorKind,
    pub source: MonitorSource,
    /// It records this iteration, and then one in `thin`.
    first_iteration: usize,
    thin: usize,
    series: Vec<Series>,
    node_scores: NodeScores,
}

/// The values of one element in each chain, or in one chain if they are pooled.
struct Series {
    name: String,
    chains: Vec<Vec<f64>>,
}

impl Monitor {
    pub fn new(name: String, kind: MonitorKind, source: MonitorSource, first_iteration: usize, thin: usize) -> Self {
        Self { name, kind, source, first_iteration, thin, series: Vec::new(), node_scores: NodeScores::default() }
    }

    /// The iterations that it records after `start`, up to `end`.
    pub fn iter_iterations(&self, start: usize, end: usize) -> impl Iterator<Item = usize> + use<> {
        let elapsed = (start + 1).saturating_sub(self.first_iteration);
        (self.first_iteration + elapsed.next_multiple_of(self.thin)..=end).step_by(self.thin)
    }

    /// Records its share of `samples`, whose draws are of `iterations`. `elements` are its names and columns.
    pub fn record_samples(&mut self, samples: &Samples, iterations: &[usize], elements: Vec<(String, usize)>) {
        let is_recorded = |iteration: usize| (iteration - self.first_iteration).is_multiple_of(self.thin);
        let select_values = |values: &mut dyn Iterator<Item = f64>| {
            Vec::from_iter(values.zip(iterations).filter_map(|(value, &it)| is_recorded(it).then_some(value)))
        };
        let read_element = |(name, column): (String, usize)| {
            let chains = (0..samples.chain_count).map(|chain| select_values(&mut samples.iter_chain(column, chain)));
            Series { name, chains: chains.collect() }
        };
        let new_series = match self.source {
            MonitorSource::NodeScore(_) => return self.node_scores.merge(&samples.node_scores),
            MonitorSource::Elements => elements.into_iter().map(read_element).collect(),
            MonitorSource::PenaltyTrace => {
                let chains = vec![select_values(&mut samples.compute_penalty_trace().into_iter())];
                vec![Series { name: self.name.clone(), chains }]
            }
        };
        if self.series.is_empty() {
            self.series = new_series;
            return;
        }
        for (series, new_series) in self.series.iter_mut().zip(new_series) {
            series.chains.iter_mut().zip(new_series.chains).for_each(|(chain, values)| chain.extend(values));
        }
    }

    fn write_trace(&self, chain: usize, file: &mut dyn Write) -> io::Result<()> {
        let mut text = Vec::new();
        for series in &self.series {
            for (iteration, &value) in (self.first_iteration..).step_by(self.thin).zip(&series.chains[chain]) {
                text.extend_from_slice(iteration.format_into(&mut NumBuffer::new()).as_bytes());
                text.extend_from_slice(b"  ");
                append_value(value, &mut text);
                text.push(b'\n');
            }
            file.write_all(&text)?;
            text.clear();
        }
        Ok(())
    }

    fn write_table(&self, chain: usize, file: &mut dyn Write) -> io::Result<()> {
        let summarize_series = |series: &Series| {
            let values = &series.chains[chain];
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let squares = values.iter().map(|value| (value - mean).powi(2));
            if self.kind == MonitorKind::Mean { mean } else { squares.sum::<f64>() / (values.len() as f64 - 1.0) }
        };
        let rows: Vec<(&String, f64)> = match self.source {
            MonitorSource::NodeScore(score) => {
                self.node_scores.names().iter().zip(self.node_scores.compute_scores(score)).collect()
            }
            _ => self.series.iter().map(|series| (&series.name, summarize_series(series))).collect(),
        };
        let mut text = Vec::new();
        for (name, value) in rows {
            write!(text, "{name} ")?;
            append_value(value, &mut text);
            text.push(b'\n');
        }
        file.write_all(&text)
    }
}

/// Writes the index, chain and table files that `monitors` need. Monitors that pool the chains have the number 0.
pub(super) fn write_coda(monitors: &[&Monitor], chain_count: usize, directory: &Path, stem: &str) -> Result<(), Error> {
    let get_path = |suffix: String| directory.join(format!("{stem}{suffix}.txt"));
    for (is_pooled, numbers) in [(false, 1..=chain_count), (true, 0..=0)] {
        let selected = monitors.iter().filter(|monitor| (monitor.source != MonitorSource::Elements) == is_pooled);
        let (traces, tables): (Vec<&Monitor>, Vec<_>) = selected.partition(|it| it.kind == MonitorKind::Trace);
        if !traces.is_empty() {
            let index_path = get_path(if is_pooled { "index0" } else { "index" }.to_owned());
            write_file(&index_path, |file| write_index(&traces, file))?;
        }
        for (chain, number) in numbers.enumerate() {
            if !traces.is_empty() {
                let path = get_path(format!("chain{number}"));
                write_file(&path, |file| traces.iter().try_for_each(|monitor| monitor.write_trace(chain, file)))?;
            }
            if !tables.is_empty() {
                let path = get_path(format!("table{number}"));
                write_file(&path, |file| tables.iter().try_for_each(|monitor| monitor.write_table(chain, file)))?;
            }
        }
    }
    Ok(())
}

/// Each element's name, with its first and last line in the files of the chains.
fn write_index(monitors: &[&Monitor], file: &mut dyn Write) -> io::Result<()> {
    let mut line_count = 0;
    for Series { name, chains } in monitors.iter().flat_map(|monitor| &monitor.series) {
        writeln!(file, "{name} {} {}", line_count + 1, line_count + chains[0].len())?;
        line_count += chains[0].len();
    }
    Ok(())
}
