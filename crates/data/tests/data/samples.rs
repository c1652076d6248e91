//! Files written by R, WinBUGS and spreadsheets, each against the same data as JSON.

use std::path::Path;

use essaim_data::{Data, ReadOptions};

use crate::{get_array, with_temp_file};

fn get_sample_path(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/samples").join(name)
}

fn read_samples(names: &[&str]) -> Data {
    let mut data = Data::default();
    for name in names {
        data.merge(essaim_data::read(get_sample_path(name), &ReadOptions::default()).unwrap()).unwrap();
    }
    data
}

const COLUMN_SAMPLES: &[&[&str]] = &[
    &["bom-crlf.csv"],
    &["row-names.csv"],
    &["semicolons.csv"],
    &["text-groups.csv"],
    &["tabs.txt"],
    #[cfg(feature = "xlsx")]
    &["workbook.xlsx"],
];
const ARRAY_SAMPLES: &[&[&str]] = &[
    &["dput.txt"],
    &["dput-old.txt"],
    &["dump.R"],
    &["dump-old.R"],
    &["winbugs.txt"],
    &["winbugs-constants.txt", "winbugs-rows.txt"],
];
const THREE_WAY_SAMPLES: &[&[&str]] = &[&["three-way.txt"]];

#[test]
fn reads_same_values_from_every_format() {
    for (expected, formats) in
        [("columns.json", COLUMN_SAMPLES), ("arrays.json", ARRAY_SAMPLES), ("three-way.json", THREE_WAY_SAMPLES)]
    {
        let expected = read_samples(&[expected]);
        for files in formats {
            let data = read_samples(files);
            for name in expected.names() {
                assert_eq!(get_array(&data, name), get_array(&expected, name), "{name} in {files:?}");
            }
        }
    }
}

#[test]
fn handles_corrupt_files_without_panic() {
    let json_samples: &[&[&str]] = &[&["arrays.json"]];
    let mut state = 1_usize;
    let mut draw_index = |bound: usize| {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        (state >> 8) % bound
    };
    let mut rejected_count = 0;
    for name in [COLUMN_SAMPLES, ARRAY_SAMPLES, json_samples].concat().concat() {
        let original = std::fs::read(get_sample_path(name)).unwrap();
        for iteration in 0..200 {
            let mut bytes = original.clone();
            let replacement_bytes = b"\"'`,;:()[]{}=\n\t #-L9\xE9";
            for _ in 0..=draw_index(4) {
                bytes[draw_index(original.len().min(if iteration % 2 == 0 { 60 } else { usize::MAX }))] =
                    replacement_bytes[draw_index(replacement_bytes.len())];
            }
            if iteration % 5 == 0 {
                bytes.truncate(draw_index(original.len()));
            }
            let options = ReadOptions { as_matrix: (iteration % 3 == 0).then(|| "X".into()), order: None };
            if let Err(message) = with_temp_file(bytes, |path| essaim_data::read(path, &options)) {
                assert!(message.starts_with("f:"), "{message}");
                rejected_count += 1;
            }
        }
    }
    assert!(rejected_count > 500);
}
