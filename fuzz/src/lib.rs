//! The code that both fuzz targets run on a model and its data.

use essaim_compiler::{CompileOptions, compile};
use essaim_data::Data;
use essaim_math::{Lanes, Stream};

/// Compiles a model and evaluates it once, or renders its errors.
pub fn compile_and_evaluate(text: &str, data: &Data) {
    let diagnostics = match essaim_syntax::parse(text).and_then(|file| compile(&file, data, &CompileOptions::default()))
    {
        Ok(mut compiled) => {
            let space = compiled.target.space().clone();
            let mut stream = Stream::new(1);
            let mut point = vec![Lanes::ZERO; space.dimension()];
            compiled.target.initialize_point(&mut point, 1.0, &mut stream);
            compiled.target.log_density_and_gradient(&point, &mut vec![Lanes::ZERO; space.continuous_count]);
            compiled.target.write_outputs(&point, &mut stream, &mut vec![Lanes::ZERO; space.output_count]);
            compiled.warnings
        }
        Err(errors) => {
            assert!(!errors.is_empty(), "a failed compilation must return an error");
            errors
        }
    };
    for diagnostic in diagnostics {
        diagnostic.render("model.bug", text);
    }
}
