//! Encodes labels as factor codes.

use std::cmp::Reverse;
use std::collections::HashMap;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Assigns codes in order of first occurrence, then renumbers them alphabetically.
#[derive(Default)]
pub(crate) struct LevelEncoder(HashMap<String, usize>);

impl LevelEncoder {
    /// The label's provisional code.
    pub fn encode_label(&mut self, label: &str) -> f64 {
        // NFKC normalisation merges labels that differ only in the encoding of accents and spaces.
        let label: &str = if label.is_ascii() { label } else { &label.nfkc().collect::<String>() };
        let next_code = self.0.len();
        self.0.get(label).copied().unwrap_or_else(|| {
            self.0.insert(label.to_owned(), next_code);
            next_code
        }) as f64
    }

    /// Replaces provisional codes by 1, 2, … and returns the labels in that order.
    pub fn finish(self, codes: &mut [f64]) -> Vec<String> {
        let mut labels: Vec<_> = self.0.into_iter().collect();
        labels.sort_by_cached_key(|(label, _)| build_collation_key(label));
        let mut ranks = vec![0.0; labels.len()];
        for (rank, (_, code)) in labels.iter().enumerate() {
            ranks[*code] = (rank + 1) as f64;
        }
        for code in codes.iter_mut().filter(|code| !code.is_nan()) {
            *code = ranks[*code as usize];
        }
        labels.into_iter().map(|(label, _)| label).collect()
    }
}

/// Compares by base letters, then accents, then case with lowercase first, as R's `factor` does in an English locale.
fn build_collation_key(label: &str) -> (String, String, Reverse<String>) {
    let decomposed: String = label.nfd().flat_map(char::to_lowercase).collect();
    (decomposed.chars().filter(|&c| !is_combining_mark(c)).collect(), decomposed, Reverse(label.to_owned()))
}

/// Two of the sorted labels that differ only in case or a final full stop, and so may be a typing error.
pub(crate) fn find_similar_labels(labels: &[String]) -> Option<[&str; 2]> {
    fn fold_case(label: &str) -> impl Iterator<Item = char> {
        label.trim_end_matches('.').chars().flat_map(char::to_lowercase)
    }
    labels.windows(2).find(|pair| fold_case(&pair[0]).eq(fold_case(&pair[1]))).map(|pair| [&*pair[0], &*pair[1]])
}
