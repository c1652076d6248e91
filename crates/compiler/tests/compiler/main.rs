//! Tests of the compiler's public interface against a reference interpreter that shares none of its algebra.

mod counts;
mod definitions;
mod dense;
mod dialects;
mod distributions;
mod equations;
mod extensions;
mod gaussian_effects;
mod generator;
mod interpreter;
mod messages;
mod numerics;
mod oracle;
mod passes;
mod pipeline;
mod plates;
mod probe;
mod random_models;
mod range_reductions;
mod regressions;

use std::process::Command;

use essaim_compiler::{CompileOptions, CompiledModel, compile};
use essaim_data::{Data, parse_assignment};
use essaim_math::{Lanes, SimdLevel, Stream};

/// Parses assignments in R syntax, such as `N = 3; y = c(1, NA, 2)`.
fn parse_data(assignments: &str) -> Data {
    let mut data = Data::default();
    for assignment in assignments.split(';').filter(|text| !text.trim().is_empty()) {
        data.merge(parse_assignment(assignment.trim()).unwrap()).unwrap();
    }
    data
}

/// Compiles a model, or returns its rendered errors.
fn compile_model(text: &str, data: &Data, options: &CompileOptions) -> Result<CompiledModel, String> {
    let result = essaim_syntax::parse(text).and_then(|file| compile(&file, data, options));
    result.map_err(|errors| errors.iter().map(|error| error.render("model.bug", text) + "\n").collect())
}

fn draw_outputs(model: &mut CompiledModel, point: &[Lanes], stream: &mut Stream) -> Vec<Lanes> {
    let mut outputs = vec![Lanes::ZERO; model.outputs.len()];
    model.target.write_outputs(point, stream, &mut outputs);
    outputs
}

/// Reruns the calling test in a subprocess for each narrower SIMD level, since a process selects its level only once.
fn rerun_at_other_simd_levels() {
    if std::env::var_os("ESSAIM_SIMD").is_some() {
        return;
    }
    let thread = std::thread::current();
    for simd_level in &SimdLevel::detect_available()[1..] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([thread.name().unwrap(), "--exact", "--include-ignored"]).env("ESSAIM_SIMD", simd_level.name());
        let output = command.output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(stdout.contains("ok. 1 passed"), "under {}:\n{stdout}", simd_level.name());
    }
}
