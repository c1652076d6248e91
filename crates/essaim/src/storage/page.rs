//! Writing an HTML page outside a results directory's transaction.

use std::path::Path;

use super::transaction::{Durability, replace_file};
use crate::Error;

/// The file name in a path that [`write_page`] accepts, or the error that it would return.
pub fn page_name(path: &Path) -> Result<&str, Error> {
    let extension = path.extension().unwrap_or_default();
    let is_page = extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm");
    let name = path.file_name().and_then(|name| name.to_str()).filter(|_| is_page);
    name.ok_or_else(|| Error::Usage(format!("the name of a page must end in .html, unlike {}", path.display())))
}

/// Writes an HTML page atomically. It replaces no file but another page.
pub fn write_page(html: &str, path: impl AsRef<Path>) -> Result<(), Error> {
    page_name(path.as_ref())?;
    replace_file(path.as_ref(), Durability::Buffered, |file| file.write_all(html.as_bytes()))
}
