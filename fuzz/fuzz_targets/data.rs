//! A data file in any format, read with each reader option and then passed to a model that uses its variables.

#![no_main]

use std::sync::LazyLock;

use essaim_data::{Order, ReadOptions, read, read_matrix};
use tempfile::NamedTempFile;

static INPUT_FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    std::fs::write(INPUT_FILE.path(), bytes).unwrap();
    read_matrix(INPUT_FILE.path()).ok();
    read(INPUT_FILE.path(), &ReadOptions { order: Some(Order::RowMajor), as_matrix: Some("X".to_owned()) }).ok();
    if let Ok(data) = read(INPUT_FILE.path(), &ReadOptions::default()) {
        let names = data.names().filter(|name| name.chars().all(|letter| letter.is_ascii_alphanumeric()));
        let format_relation = |name: &str| format!("for (i in 1:length({name})) {{ {name}[i] ~ dnorm(mu, 1) }}\n");
        let relations: String = names.take(2).map(format_relation).collect();
        essaim_fuzz::compile_and_evaluate(&format!("model {{ mu ~ dnorm(0, 1)\n{relations}}}"), &data);
    }
});
