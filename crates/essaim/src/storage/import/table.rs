//! Draws as CSV: Stan's, with one chain in a file, or in the layout of the R package posterior.

use std::collections::BTreeMap;
use std::path::Path;

use super::stan::StanConfiguration;
use super::{ImportedChain, import_error, parse_number};
use crate::Error;

pub(super) fn read_chains(path: &Path) -> Result<Vec<ImportedChain>, Error> {
    let file = std::fs::File::open(path).map_err(Error::from_io("read", path))?;
    let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(file);
    let mut layout: Option<HeaderLayout> = None;
    let mut chains: BTreeMap<i64, ImportedChain> = BTreeMap::new();
    let mut configuration = StanConfiguration::default();
    let mut warmup_row_count = 0;
    for record in reader.into_records() {
        let mut record = record.map_err(|error| import_error(path, None, error.to_string()))?;
        let line = record.position().map_or(0, |position| position.line() as usize);
        if record.iter().all(|field| field.trim().is_empty()) {
            continue;
        }
        // A full row that starts with `#DIV/0!` is an invalid draw, not a comment.
        let is_full_row = record.len() > 1 && layout.as_ref().is_some_and(|layout| layout.field_count == record.len());
        if record[0].starts_with("# ") || (record[0].starts_with('#') && !is_full_row) {
            // What Stan wrote before this comment is warm-up.
            if record[0].contains("Adaptation terminated") {
                chains.clear();
                warmup_row_count = 0;
            } else if layout.is_none() {
                configuration.add_comment(&record[0]);
            }
            continue;
        }
        let Some(layout) = &layout else {
            record.trim();
            layout = Some(
                HeaderLayout::from_header(&record, &configuration)
                    .map_err(|message| import_error(path, Some(line), message))?,
            );
            warmup_row_count = configuration.count_warmup_rows();
            continue;
        };
        if record.len() != layout.field_count {
            let message = format!("this row has {} values, but the header has {}", record.len(), layout.field_count);
            return Err(import_error(path, Some(line), message));
        }
        // Without adaptation, no comment marks the end of warm-up.
        if warmup_row_count > 0 {
            warmup_row_count -= 1;
            continue;
        }
        let parse_field = |field: usize| parse_number(&record[field], path, line);
        let chain = chains.entry(layout.chain.map_or(Ok(1.0), parse_field)? as i64).or_insert_with(|| ImportedChain {
            names: layout.names.clone(),
            columns: vec![Vec::new(); layout.names.len()],
            ..ImportedChain::default()
        });
        for (column, &field) in chain.columns.iter_mut().zip(&layout.fields) {
            column.push(parse_field(field)?);
        }
        if let Some(field) = layout.log_weight {
            chain.log_weights.get_or_insert_default().push(parse_field(field)?);
        }
        chain.divergence_count += u64::from(layout.divergent.map_or(Ok(0.0), parse_field)? > 0.0);
    }
    if chains.is_empty() {
        return Err(import_error(path, None, "there are no draws"));
    }
    Ok(chains.into_values().collect())
}

/// What each field of a row is.
struct HeaderLayout {
    field_count: usize,
    names: Vec<String>,
    fields: Vec<usize>,
    chain: Option<usize>,
    log_weight: Option<usize>,
    divergent: Option<usize>,
}

impl HeaderLayout {
    fn from_header(header: &csv::StringRecord, configuration: &StanConfiguration) -> Result<Self, String> {
        if let Some(method) = configuration.find_non_sampling_method(header) {
            return Err(format!(
                "this is Stan's output from {method}, whose rows are not draws from the posterior; run Stan with \
                 method=sample"
            ));
        }
        let find_field = |expected: &str| header.iter().position(|name| name == expected);
        let (chain, log_weight, divergent) = (
            find_field(".chain"),
            find_field(".log_weight"),
            find_field("divergent__").or(find_field("n_divergent__")),
        );
        if chain.is_none() && !configuration.is_present() && !header.iter().any(|name| name.ends_with("__")) {
            return Err("this is not a table of draws: it has no .chain column, and neither Stan's comments nor a \
                        column of Stan's such as lp__"
                .to_owned());
        }
        let is_variable =
            |name: &str| name == "lp__" || !(name.is_empty() || name.starts_with('.') || name.ends_with("__"));
        let to_bugs_name = |name: &str| if chain.is_some() { name.to_owned() } else { convert_stan_name(name) };
        let variables = header.iter().enumerate().filter(|(_, name)| is_variable(name));
        let (fields, names) = variables.map(|(field, name)| (field, to_bugs_name(name))).unzip();
        Ok(Self { field_count: header.len(), names, fields, chain, log_weight, divergent })
    }
}

/// Stan's `b.2.1` as `b[2,1]`.
fn convert_stan_name(name: &str) -> String {
    match name.split_once('.') {
        Some((variable, indices)) if indices.split('.').all(|index| index.parse::<usize>().is_ok()) => {
            format!("{variable}[{}]", indices.replace('.', ","))
        }
        _ => name.to_owned(),
    }
}
