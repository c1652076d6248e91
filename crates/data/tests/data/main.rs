//! Tests of the readers' public API.

mod json;
mod r;
mod samples;
mod store;
mod table;

use essaim_data::{Array, Data, DataError, ReadOptions};

const NA: f64 = f64::NAN;

/// Calls `read` on a file of this content, and gives its errors the file name `f`.
fn with_temp_file<T>(
    content: impl AsRef<[u8]>,
    read: impl FnOnce(&std::path::Path) -> Result<T, DataError>,
) -> Result<T, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    read(file.path()).map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), "f"))
}

#[track_caller]
fn read_with_options(content: impl AsRef<[u8]>, options: &ReadOptions) -> Data {
    with_temp_file(content, |path| essaim_data::read(path, options)).unwrap()
}

#[track_caller]
fn read_content(content: impl AsRef<[u8]>) -> Data {
    read_with_options(content, &ReadOptions::default())
}

#[track_caller]
fn get_array<'d>(data: &'d Data, name: &str) -> &'d Array {
    data.get(name).unwrap_or_else(|| panic!("no {name} in {data:?}")).unwrap()
}

#[track_caller]
fn assert_vector(data: &Data, name: &str, values: &[f64]) {
    assert_eq!(get_array(data, name), &Array::vector(values.to_vec()), "{name}");
}

/// Asserts that the file is rejected, with a message that contains `expected`.
#[track_caller]
fn assert_rejected(content: impl AsRef<[u8]>, expected: &str) {
    let message = with_temp_file(content, |path| essaim_data::read(path, &ReadOptions::default())).unwrap_err();
    assert!(message.contains(expected), "{message}");
}

/// Asserts that the file is read, but `y` has an error at `line` whose message contains `expected`.
#[track_caller]
fn assert_error_in_y(content: &str, line: usize, expected: &str) {
    let data = read_content(content);
    let error = data.get("y").unwrap().unwrap_err();
    assert!(error.line == Some(line) && error.file.is_some() && error.message.contains(expected), "{error}");
}
