use essaim_data::read_matrix;

use crate::*;

#[test]
fn reads_same_table_in_every_dialect() {
    for text in [
        "y,x\n1.5,2\n,4",
        "y, x\r1.5, \"2\"\rNA , 4\r",
        "Survey of 2020\n\ny,x\n1.5,2\n,\n\nNA,4\n  \n",
        "Exported:,today\nRows:,2\ny,x,z\n1.5,2,a\n,4,b\n",
        "# a comment, with, commas\ny,x\n1.5,2\n,4\n",
        "y,x\n1.5,2,\n,4,\n",
        "y,x,\n1.5,2,\n,4,a note\n",
        ",,y,x\n,a,1.5,2\n,b,,4\n",
        "sep=|\ny|x\n1.5|2\n|4\n",
        "y;x\n1,5;2\n;4\n",
        "y;x\n1.5;2\n;4\n",
        "y\tx\n1,5\t2\n\t4\n",
        "y,x\n\"1,5\",2\n,4\n",
        "\"y\" \"x\"\n\"1\" 1.5 2\n\"2\" NA 4\n",
        "  y    x\n  1.5  2\n  NA   4\n",
        "y,x,inf,2020\n1.5,2,0,1\n,4,1,1\n",
        "y,x,note\n1.5,2,\"a;b\nc\"\n,4,d;e\n",
    ] {
        let data = read_content(text);
        assert_vector(&data, "y", &[1.5, NA]);
        assert_vector(&data, "x", &[2.0, 4.0]);
    }
}

#[test]
fn reads_single_column_tables() {
    assert_vector(&read_content("y\n1,5\n2,25\n3\n"), "y", &[1.5, 2.25, 3.0]);
    assert_vector(&read_content("My counts\ny\n1\n\"\"\n3\n"), "y", &[1.0, NA, 3.0]);
    assert_vector(&read_content("y\nwet meadow\ndry heath\n"), "y", &[2.0, 1.0]);
    assert!(read_content("y\n1\n\n3\n").notes()[0].contains("empty rows were skipped"));
    assert!(read_content("y\n1\n3\n\n").notes().is_empty());
}

#[test]
fn encodes_text_columns_as_factors() {
    let data = read_content("sex,ok,age,site\nM,T,10-19,wood\nF,F,0-9,Wood\nNA,T,0-9,\n");
    assert_vector(&data, "sex", &[2.0, 1.0, NA]);
    assert_vector(&data, "ok", &[1.0, 0.0, 1.0]);
    assert_eq!(data.levels("age").unwrap(), ["0-9", "10-19"]);
    assert!(data.notes()[0].contains("different groups"));
    assert_vector(&read_content("x,g\n1,wet wood\n2,wet\u{a0}wood\n3,ｗet wood\n"), "g", &[1.0; 3]);
}

#[test]
fn rejects_ambiguous_numbers() {
    assert_error_in_y("x,y\r\n1,2\r\n\r\n3,<0.05\r\n", 4, "y[2] is the text \"<0.05\"");
    assert_error_in_y("x,y\n1,\"1,234\"\n2,987\n", 2, "thousands");
    assert_error_in_y("x;y\n1,5;987\n2;1.234\n", 3, "thousands");
    assert_error_in_y("x;y\n1;1.234\n", 2, "thousands");
    assert_error_in_y("x,y\n1,#DIV/0!\n2,a\n", 2, "#DIV/0!");
    assert_error_in_y("y,y\n1,2\n", 1, "twice");
    for formatted in ["12%", "$5", "3 kg", "1.5kg", "1/2/2020", "\"1,234.5\"", "(3)"] {
        assert_error_in_y(&format!("x,y\n1,{formatted}\n"), 2, "not a plain number");
    }
    assert_vector(&read_content("x;y\n1;1,234\n"), "y", &[1.234]);
    assert_vector(&read_content("x;y\n0.5;1.234\n"), "y", &[1.234]);
    assert_vector(&read_content("x,y\n1,−1.234\n"), "y", &[-1.234]);
}

#[test]
fn rejects_malformed_tables() {
    assert_rejected("y,x\n1,2\n3,4,5\n6,7\n", "f:3: this row has 3 fields");
    assert_rejected("y,x\n1,2\n3", "f:3: this row has 1 field");
    assert_rejected("y,x\n1,a\n2,\"b\n3,c\n", "f:3: a quote opens");
    assert_rejected("g,y\na,1\nb,2\nTotal,3\n", "f:4: the last row is labelled \"Total\"");
    assert_rejected("1,2\n3,4\n", "no header");
    assert_rejected("y,x\n", "no rows");
    assert_rejected(" \n", "empty");
}

#[test]
fn reads_table_as_matrix() {
    let options = ReadOptions { as_matrix: Some("X".into()), order: None };
    for text in
        ["a,b\n1,2\n3,4\n", "1,2\n3,4\n", "1 2\n3 4\n", ",0,1\n0,1,2\n1,3,4\n", "site,2001,2002\na,1,2\nb,3,4\n"]
    {
        let expected = Array { extents: vec![2, 2], values: vec![1.0, 3.0, 2.0, 4.0] };
        assert_eq!(get_array(&read_with_options(text, &options), "X"), &expected, "{text}");
    }
    assert_eq!(get_array(&read_with_options("a,5,2\nb,3,4\n", &options), "X").values, [5.0, 3.0, 2.0, 4.0]);
    assert_eq!(get_array(&read_with_options("NA,1,2\n3,4,5\n", &options), "X").extents, [2, 3]);
    assert!(
        with_temp_file("a,b\n1,x\n", |path| essaim_data::read(path, &options)).unwrap_err().contains("only numbers")
    );
}

#[test]
fn preserves_row_and_column_names() {
    let matrix = with_temp_file("from,dry,wet\ndry,3/4,1/4\nwet,0.5,0.5\n", |path| read_matrix(path)).unwrap();
    assert_eq!(matrix.array.values, [0.75, 0.5, 0.25, 0.5]);
    assert_eq!(matrix.row_names.unwrap(), ["dry", "wet"]);
    assert_eq!(matrix.column_names.unwrap(), ["dry", "wet"]);
    for text in ["3/4 1/4\n1/2 1/2\n", "[[0.75, 0.25], [0.5, 0.5]]", "{\"P\": [[0.75, 0.25], [0.5, 0.5]]}"] {
        let unlabeled = with_temp_file(text, |path| read_matrix(path)).unwrap();
        assert_eq!((&unlabeled.array, unlabeled.row_names, unlabeled.column_names), (&matrix.array, None, None));
    }
}

#[cfg(feature = "xlsx")]
#[test]
fn rejects_unevaluated_formula() {
    let data = read_content(include_bytes!("samples/uncalculated.xlsx"));
    assert_vector(&data, "x", &[1.234, 2.0]);
    assert!(data.get("y").unwrap().unwrap_err().message.contains("recalculate"));
}

#[cfg(feature = "xlsx")]
#[test]
fn rejects_ambiguous_separator_in_text_cell() {
    let data = read_content(include_bytes!("samples/text-numbers.xlsx"));
    assert_vector(&data, "dose", &[1.5, 2.25]);
    assert!(data.get("n").unwrap().unwrap_err().message.contains("separate thousands"));
}

#[cfg(feature = "xlsx")]
#[test]
fn rejects_workbook_above_uncompressed_size_limit() {
    let mut bytes = include_bytes!("samples/uncalculated.xlsx").to_vec();
    let directory_entry = bytes.windows(4).position(|signature| signature == b"PK\x01\x02").unwrap();
    bytes[directory_entry + 24..][..4].copy_from_slice(&4_000_000_000_u32.to_le_bytes());
    assert_rejected(bytes, "limit of 2048 MiB");
}

#[test]
fn reads_constant_logical_columns() {
    let data = read_content("x,no,yes\n1,F,T\n2,,T\n3,F,NA\n");
    assert_vector(&data, "no", &[0.0, NA, 0.0]);
    assert_vector(&data, "yes", &[1.0, 1.0, NA]);
}

#[test]
fn never_encodes_missing_value_marker_as_group() {
    for marker in [".", "N/A", "n/a", "NULL", "<NA>"] {
        let content =
            format!("x,group,ok,empty,y\n1,{marker},T,{marker},1\n2,b,{marker},{marker},{marker}\n3,None,F,,3\n");
        let data = read_content(&content);
        assert_vector(&data, "group", &[NA, 1.0, 2.0]);
        assert_vector(&data, "ok", &[1.0, NA, 0.0]);
        assert_vector(&data, "empty", &[NA; 3]);
        assert_error_in_y(&content, 3, "among numbers");
    }
}
