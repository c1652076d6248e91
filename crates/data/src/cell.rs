//! Parsing of a table cell, or of a string in a list.

/// Parses a number with a decimal point. A missing-value token is NaN.
#[inline]
pub(crate) fn parse_number(text: &str) -> Option<f64> {
    match fast_float2::parse::<f64, _>(text) {
        Ok(value) if value.is_finite() => Some(value),
        _ => parse_keyword(text),
    }
}

fn parse_keyword(text: &str) -> Option<f64> {
    Some(match text {
        "" | "NA" | "NaN" | "nan" => f64::NAN,
        "TRUE" | "True" | "true" => 1.0,
        "FALSE" | "False" | "false" => 0.0,
        "Inf" | "inf" | "Infinity" => f64::INFINITY,
        "-Inf" | "-inf" | "-Infinity" => f64::NEG_INFINITY,
        _ => {
            let digits = text.strip_prefix('−').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?;
            -parse_number(digits)?
        }
    })
}

/// Whether `label` is how SAS, Stata, SQL, pandas or a spreadsheet writes a missing value. `None` is a common group name.
pub(crate) fn is_missing_marker(label: &str) -> bool {
    [".", "n/a", "null", "<na>", "\\n"].iter().any(|marker| label.eq_ignore_ascii_case(marker))
}

/// Parses a number with a decimal comma.
pub(crate) fn parse_comma_number(text: &str) -> Option<f64> {
    text.contains(',').then(|| parse_number(&text.replace(',', ".")))?
}

/// Parses a number with either decimal separator.
pub(crate) fn parse_any_number(text: &str) -> Option<f64> {
    parse_number(text).or_else(|| parse_comma_number(text))
}

/// Parses a fraction such as `1/3`.
pub(crate) fn parse_fraction(text: &str) -> Option<f64> {
    let (numerator, denominator) = text.split_once('/')?;
    Some(parse_number(numerator.trim())? / parse_number(denominator.trim())?).filter(|ratio| ratio.is_finite())
}

/// Whether `separator` could be a thousands separator in `number`, as in `1,234`.
pub(crate) fn is_ambiguous_separator(number: &str, separator: char) -> bool {
    number.trim_start_matches(['-', '+', '−']).split_once(separator).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && after.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// Whether `label` is a formatted quantity, which must not be coded as a factor level: `12%`, `$5`, `3 kg`, `1/2/2020`.
pub(crate) fn is_formatted_number(label: &str) -> bool {
    let label = label.trim_start_matches(|c: char| "<>=≤≥~(+-−$€£¥".contains(c) || c.is_whitespace());
    let unit = label.trim_start_matches(|c: char| c.is_numeric() || c.is_whitespace() || ".,．'/:".contains(c));
    let number = &label[..label.len() - unit.len()];
    // `1a` and `10-19` are names of groups; `1.5kg` and `5 mg` are not.
    let is_unit = !unit.contains(|c: char| c.is_ascii_digit())
        && (!unit.starts_with(char::is_alphabetic) || !number.chars().all(char::is_numeric));
    number.starts_with(char::is_numeric) && is_unit
}

/// Whether a label is a spreadsheet error such as `#DIV/0!`, or an unevaluated formula.
pub(crate) fn is_formula_error(label: &str) -> bool {
    label == "#N/A"
        || (label.starts_with('#') && label.ends_with(['!', '?']))
        || (label.starts_with('=') && label.len() > 1)
}
