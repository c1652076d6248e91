//! The tables of the language reference, generated from the definitions.

use super::distributions::iter_distributions;
use super::functions::iter_functions;

/// Formats a call with the canonical name, followed by the aliases.
fn format_signature(names: &[&str], parameter_list: &str) -> String {
    let aliases: String = names[1..].iter().map(|alias| format!(", `{alias}`")).collect();
    format!("`{}({parameter_list})`{aliases}", names[0])
}

/// Formats all distributions as a Markdown table.
pub fn format_distribution_table() -> String {
    let mut table = "| distribution | density | arguments |\n| --- | --- | --- |\n".to_owned();
    for distribution in iter_distributions() {
        let signature = format_signature(distribution.names, &distribution.format_parameter_list());
        let parameters = distribution.parameters.iter();
        let domains: Vec<String> =
            parameters.map(|parameter| format!("{}: {}", parameter.name, parameter.domain.description())).collect();
        table += &format!("| {signature} | {} | {} |\n", distribution.description, domains.join("; "));
    }
    table
}

/// Formats all functions as a Markdown table.
pub fn format_function_table() -> String {
    let mut table = "| function | meaning |\n| --- | --- |\n".to_owned();
    for function in iter_functions() {
        let signature = format_signature(function.names, &function.parameters.join(", "));
        table += &format!("| {signature} | {} |\n", function.description);
    }
    table
}
