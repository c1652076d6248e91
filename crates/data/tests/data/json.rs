use essaim_data::{Array, ReadOptions};

use crate::*;

#[test]
fn maps_outermost_array_to_first_index() {
    let data = read_content(r#"{"A": [[[1,2],[3,4],[5,6]], [[7,8],[9,10],[11,12]]], "N": 3, "none": []}"#);
    let values = vec![1.0, 7.0, 3.0, 9.0, 5.0, 11.0, 2.0, 8.0, 4.0, 10.0, 6.0, 12.0];
    assert_eq!(get_array(&data, "A"), &Array { extents: vec![2, 3, 2], values });
    assert_vector(&data, "N", &[3.0]);
    assert_vector(&data, "none", &[]);
}

#[test]
fn reads_python_and_jsonlite_output() {
    let data = read_content(
        r#"{"y": [NaN, -Infinity, "NA", "Inf", null, true, "2.5"], "g": ["\u00e9", "z", null], ".RNG.seed": 1}"#,
    );
    assert_vector(&data, "y", &[NA, f64::NEG_INFINITY, NA, f64::INFINITY, NA, 1.0, 2.5]);
    assert_vector(&data, "g", &[1.0, 2.0, NA]);
    assert_eq!(data.names().collect::<Vec<_>>(), ["g", "y"]);
}

#[test]
fn requires_name_for_top_level_array() {
    let data = read_with_options("[[1, 2], [3, 4]]", &ReadOptions { as_matrix: Some("X".into()), order: None });
    assert_eq!(get_array(&data, "X").values, [1.0, 3.0, 2.0, 4.0]);
    assert_rejected("[[1, 2], [3, 4]]", "f:1: expected an object");
}

#[test]
fn defers_variable_errors_until_access() {
    assert_error_in_y("{\"N\": 5,\n\"y\": [[1, 2],\n[\"<0.05\", 3]]}", 3, r#"y[2,1] is the text "<0.05""#);
    assert_error_in_y(r#"{"y": "many"}"#, 1, r#"y is the text "many""#);
    assert_error_in_y(r#"{"y": {"a": [1, {"b": []}]}}"#, 1, "holds an object");
    assert_error_in_y(r#"{"y": 1, "y": 2}"#, 1, "twice");
    for ragged in ["[[1, 2], [3]]", "[1, [2]]", "[[1], 2]", "[[], 1]", "[1, []]", "[[[]], [1]]", "[[], [[]]]"] {
        assert_error_in_y(&format!(r#"{{"y": {ragged}}}"#), 1, "not rectangular");
    }
}

#[test]
fn reports_line_of_syntax_error() {
    assert_rejected("{\n\"y\": [1, 2\n\"x\": 3}", "f:3: expected a comma or ]");
    assert_rejected("{\"y\": [1, 2", "the end of the file");
    assert_rejected("{\"y\": 1e999}", "1e999");
    assert_rejected("{\"y\": 1} {\"x\": 1}", "expected the end of the file");
    assert_rejected(format!("{{\"y\": {}", "[".repeat(100_000)), "limit of 64");
    assert_rejected("{\"y\": ".repeat(100_000), "limit of 64");
}

#[test]
fn parses_numbers_across_chunk_boundaries() {
    let values: Vec<f64> = (1..30_000).map(|i| 1.0 / f64::from(i)).collect();
    assert_vector(&read_content(format!("{{\"y\": {values:?}}}")), "y", &values);
}

#[test]
fn reads_data_frames_of_pandas_and_jsonlite() {
    for content in [
        r#"{"y": {"0": null, "1": 2.5, "2": null}, "g": {"0": "b", "1": "a", "2": "b"}}"#,
        r#"[{"g": "b"}, {"y": 2.5, "g": "a"}, {"g": "b"}]"#,
    ] {
        let data = read_content(content);
        assert_vector(&data, "y", &[NA, 2.5, NA]);
        assert_vector(&data, "g", &[2.0, 1.0, 2.0]);
    }
    assert_error_in_y(r#"{"y": {"0": 1, "2": 3}}"#, 1, "holds an object");
    assert_rejected(r#"[{"y": 1, "y": 2}]"#, "twice in this record");
}

#[test]
fn reads_long_runs_of_numbers_across_buffers() {
    let expected: Vec<f64> = (0..60_000).map(|index| f64::from(index % 977 - 488) / 8.0 * f64::from(index)).collect();
    let separators = [",", ", ", ",", " ,", ",\n", ",", ",  "].into_iter().cycle();
    let items: String =
        expected.iter().zip(separators).map(|(value, separator)| format!("{value}{separator}")).collect();
    assert_vector(&read_content(format!("{{\"y\": [{items} null]}}")), "y", &[&expected[..], &[NA]].concat());
    assert_rejected("{\"y\": [1, 2,\n3, --4, 5]}", "f:2: y holds --4");
}
