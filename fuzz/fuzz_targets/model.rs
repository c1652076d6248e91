//! A model's text, and after a line `---` its data as assignments, one on each line.

#![no_main]

use essaim_data::{Data, parse_assignment};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, assignments) = input.split_once("\n---\n").unwrap_or((input, ""));
    let mut data = Data::default();
    for variable in assignments.lines().filter_map(|line| parse_assignment(line).ok()) {
        // A name that is given twice keeps its first value.
        data.merge(variable).ok();
    }
    essaim_fuzz::compile_and_evaluate(text, &data);
});
