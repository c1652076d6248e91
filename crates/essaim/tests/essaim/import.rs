use std::fs;

use essaim::{Diagnostic, Fit, Method, Options};

use crate::*;

#[test]
fn round_trips_coda_files_and_tables() {
    let directory = tempfile::tempdir().unwrap();
    let options = Options { out: Some(directory.path().into()), ..build_options(1) };
    let chains = build_normals().run(&Options { coda: true, chains: Some(11), ..options.clone() }).unwrap();
    fs::rename(directory.path().join("state.bin"), directory.path().join("state.backup")).unwrap();
    assert_same_draws(&Fit::open(&[directory.path()]).unwrap(), &chains);
    assert_same_draws(&Fit::open(&[directory.path().join("draws.csv")]).unwrap(), &chains);

    fs::rename(directory.path().join("state.backup"), directory.path().join("state.bin")).unwrap();
    let particles = build_normals().run(&Options { method: Method::Pmc, ..options }).unwrap();
    assert_same_draws(&Fit::open(&[directory.path().join("draws.csv")]).unwrap(), &particles);
}

#[test]
fn drops_warmup_and_sampler_columns_of_stan_files() {
    let directory = tempfile::tempdir().unwrap();
    for chain in 1..=2 {
        let text = format!(
            "# model = m\nlp__,divergent__,b.2.1\n-9,1,99\n# Adaptation terminated\n# 1, 2\n-1,0,{chain}\n-2,1,nan\n# \n#  Elapsed\n"
        );
        fs::write(directory.path().join(format!("output_{chain}.csv")), text).unwrap();
    }
    let fit = Fit::open(&[directory.path()]).unwrap();
    assert_eq!(fit.names().collect::<Vec<_>>(), ["lp__", "b[2,1]"]);
    assert_eq!(format!("{:?}", fit.column("b[2,1]").unwrap()), "[1.0, NaN, 2.0, NaN]");
    assert!(fit.warnings().contains(&Diagnostic::ImportedDivergences { divergence_count: 2 }.to_string()));
}

#[test]
fn reports_line_of_each_error() {
    let cases = [
        (&[("a.csv", "lp__,x\n1,2\n1,two\n")][..], "a.csv:3: \"two\" is not a number"),
        (&[("a.csv", "lp__,x\n1,2\n1\n")], "a.csv:3: this row has 1 values"),
        (&[("a.csv", "year,count\n1,2\n")], "a.csv:1: this is not a table of draws"),
        (&[("CODAindex.txt", "x 1 9\n"), ("CODAchain1.txt", "1 0.5\n")], "up to line 9, but there are 1"),
        (&[("CODAindex.txt", "x 1 2\ny 3 3\n"), ("CODAchain1.txt", "")], "CODAindex.txt:2: y has 1 draws, but x has 2"),
    ];
    for (files, expected) in cases {
        let directory = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
        assert_error_contains(Fit::open(&[directory.path()]), expected);
    }
}
