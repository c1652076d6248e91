//! Input that exceeds these limits is rejected.

/// Bytes in a data file, or in a workbook once unpacked.
pub const DATA_BYTES: u64 = 2 << 30;
/// Bytes in a workbook, which is compressed, or in a file read entirely into a string.
pub const WHOLE_FILE_BYTES: u64 = 256 << 20;
/// Depth of brackets, and so the dimensions of an array.
pub const NESTING: usize = 64;
/// Columns of a table.
pub const COLUMNS: usize = 1_000_000;
/// Values that one file defines implicitly: ranges, the cells of a sheet, gaps in a rectangle.
pub const IMPLIED_VALUES: usize = 50_000_000;
