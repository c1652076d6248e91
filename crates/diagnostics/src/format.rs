//! Names and numbers inside sentences.

/// `a`, `a and b`, `a, b and c`, or `a, b, c and 7 more`.
pub fn format_name_list(names: &[String]) -> String {
    const MAX_LISTED: usize = 3;
    match names {
        [] => String::new(),
        [name] => name.clone(),
        [leading @ .., last] if names.len() <= MAX_LISTED => format!("{} and {last}", leading.join(", ")),
        _ => format!("{} and {} more", names[..MAX_LISTED].join(", "), names.len() - MAX_LISTED),
    }
}

/// A number to about three significant digits.
pub fn format_significant(value: f64) -> String {
    match value.abs() {
        magnitude if magnitude == 0.0 || !magnitude.is_finite() => value.to_string(),
        magnitude if !(1e-3..1e6).contains(&magnitude) => format!("{value:.2e}"),
        magnitude => format!("{value:.*}", (2.0 - magnitude.log10().floor()).max(0.0) as usize),
    }
}

/// Ends a one-line message with a full stop. Messages may begin with a name, so their case is unchanged.
pub fn add_full_stop(message: String) -> String {
    if message.ends_with('.') || message.contains('\n') { message } else { message + "." }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abbreviates_long_name_lists() {
        let names = ["a", "b", "c", "d", "e"].map(String::from);
        let lists = [0, 1, 2, 3, 5].map(|count| format_name_list(&names[..count]));
        assert_eq!(lists, ["", "a", "a and b", "a, b and c", "a, b, c and 2 more"]);
    }

    #[test]
    fn rounds_to_three_significant_digits() {
        let texts = [0.0, 0.012345, -3.0, 1234.5, 2.5e7].map(format_significant);
        assert_eq!(texts, ["0", "0.0123", "-3.00", "1234", "2.50e7"]);
    }
}
