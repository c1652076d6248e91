use essaim_data::{parse_assignment, read_text, write_json};

use crate::*;

fn build_edge_case_data() -> Data {
    let mut data = Data::default();
    let values =
        vec![NA, f64::INFINITY, f64::NEG_INFINITY, -0.0, 5e-324, f64::MAX, 0.1 + 0.2, 100.0, 1e21, 1.5e300, 10.0, 0.0];
    data.insert("a\"b", Array { extents: vec![2, 3, 2], values });
    data.insert("N", Array::scalar(20.0));
    data
}

fn assert_same_bits(left: &Data, right: &Data) {
    let bits = |data: &Data| -> Vec<_> {
        let arrays = data.names().map(|name| (name.to_owned(), get_array(data, name)));
        arrays
            .map(|(name, array)| {
                (name, array.extents.clone(), array.values.iter().map(|v| v.to_bits()).collect::<Vec<_>>())
            })
            .collect()
    };
    assert_eq!(bits(left), bits(right));
}

#[test]
fn round_trips_through_serde_and_json_writer() {
    assert_same_bits(
        &serde_json::from_str(&serde_json::to_string(&build_edge_case_data()).unwrap()).unwrap(),
        &build_edge_case_data(),
    );
    let mut json = Vec::new();
    write_json(&build_edge_case_data(), &mut json).unwrap();
    serde_json::from_slice::<serde_json::Value>(&json).expect("strict JSON");
    assert_same_bits(&read_content(json), &build_edge_case_data());
}

#[test]
fn encodes_labels_in_collation_order() {
    let mut data = Data::default();
    data.insert_text("g", ["Zoo", "e\u{301}tang", "bog", "", "Bog", "\u{e9}tang", "fen"]);
    assert_eq!(data.levels("g").unwrap(), ["bog", "Bog", "étang", "fen", "Zoo"]);
    assert_vector(&data, "g", &[5.0, 3.0, 1.0, NA, 2.0, 3.0, 4.0]);
}

#[test]
fn reports_both_sources_of_duplicate_name() {
    let mut data = read_content("N <- 3");
    let file = data.source("N").unwrap().to_owned();
    let message = data.merge(parse_assignment("N=12").unwrap()).unwrap_err().to_string();
    assert!(message.contains(&file) && message.contains("--set"), "{message}");
    data.merge(parse_assignment("dose = c(1, -2.5)").unwrap()).unwrap();
    assert_vector(&data, "dose", &[1.0, -2.5]);
    assert_vector(&data, "N", &[3.0]);
}

#[test]
fn rejects_malformed_assignments_and_arrays() {
    for text in ["N", "N=", "=3", "N=many", "N=1,5", "N=1 M=2", ""] {
        assert!(parse_assignment(text).is_err(), "{text}");
    }
    let mut data = Data::default();
    data.insert("X", Array { extents: vec![2, 2], values: vec![1.0] });
    assert!(data.get("X").unwrap().is_err());
}

#[test]
fn decodes_common_encodings() {
    let text = "# durée en années\nmodel {}\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows_1252: Vec<u8> = text.replace('\n', "\r\n").chars().map(|c| c as u8).collect();
    for bytes in [utf16, windows_1252, text.replace('\n', "\r").into_bytes(), format!("\u{feff}{text}").into_bytes()] {
        assert_eq!(with_temp_file(bytes, |path| read_text(path)).unwrap(), text);
    }
    assert!(
        with_temp_file(b"\x7fELF\x02\x01\0\0", |path| read_text(path))
            .unwrap_err()
            .starts_with("f: this is a binary file")
    );
}

#[test]
fn decodes_text_across_chunk_boundaries() {
    for padding in 65_530..65_540 {
        let text = format!("{}\r\nforêt dégagée\r\n", " ".repeat(padding));
        let windows_1252: Vec<u8> = text.chars().map(|c| c as u8).collect();
        for bytes in [text.as_bytes(), &windows_1252] {
            assert_eq!(&with_temp_file(bytes, |path| read_text(path)).unwrap()[padding..], "\nforêt dégagée\n");
        }
    }
}
