//! Dispatch of each call to the engine's API.

use std::path::PathBuf;

use essaim::jags::{self, LiveModel, MonitorLayout};
use essaim::{Fit, text};
use savvy::Sexp;
use serde::Serialize;

use crate::convert::{build_list, to_arrays, to_sexp};
use crate::error::Result;
use crate::progress::run_with_progress;
use crate::request::Request;
use crate::{fit, live_model};

pub fn dispatch_request(request: &Request) -> Result<Sexp> {
    let get_path = || request.get::<PathBuf>("path");
    Ok(match request.get::<String>("call")?.as_str() {
        "run" => {
            let (model, data, options) = request.read_inputs()?;
            fit::to_response(&run_with_progress(request, |callback| model.run_watched(&data, &options, callback))?)
        }
        "extend" => {
            let (fit, extension) = (request.read_fit()?, request.get("options")?);
            fit::to_response(&run_with_progress(request, |callback| fit.extend(&extension, callback))?)
        }
        "resume" => {
            let (directory, extension) = (get_path()?, request.get("options")?);
            fit::to_response(&run_with_progress(request, |callback| Fit::resume(directory, &extension, callback))?)
        }
        "compile_live" => Ok(live_model::compile_model(request)?),
        "sample_live" => Ok(live_model::draw_samples(request)?),
        "peek_states" => Ok(live_model::peek_states(request)?),
        "sampler_name" => to_sexp(LiveModel::from_fit(&request.read_fit()?).format_sampler_name()),
        "layout" => {
            to_sexp(MonitorLayout::new(&request.get::<String>("monitor")?, &request.get::<Vec<usize>>("extents")?))
        }
        "jags_modules" => build_list(&[
            ("version", &|| to_sexp(jags::JAGS_VERSION)),
            ("modules", &|| to_sexp(jags::MODULES)),
            ("factories", &|| to_sexp(jags::FACTORIES)),
        ]),
        "read_data" => to_arrays(&request.read_data()?),
        "read" => fit::to_response(&Fit::open(&request.get::<Vec<PathBuf>>("paths")?)?),
        "merge" => fit::to_response(&Fit::merge(&request.read_fits()?)?),
        "save" => to_sexp(request.read_fit()?.save(get_path()?)?),
        "report" => {
            let fit = request.read_fit()?;
            let html = if request.get("labels")? { fit.report_with_labels() } else { fit.report() };
            to_sexp(essaim::write_page(&html, get_path()?)?)
        }
        "show" => to_sexp(text::format_fit(&request.read_fit()?, None, request.get("plan")?, None)),
        "match" => {
            let (pattern, names) = (request.get::<String>("pattern")?, request.get::<Vec<String>>("names")?);
            to_sexp(names.iter().map(|name| essaim::matches_subset(&pattern, name)).collect::<Vec<_>>())
        }
        "predict" => {
            fit::to_response(&request.read_fit()?.predict(&request.read_new_data()?, &request.get("options")?)?)
        }
        "labeled_names" => request.read_fit()?.format_labeled_names().try_into(),
        "estimates" => to_sexp(request.read_fit()?.estimates(request.get("probability")?)?),
        // The closures of a saved `jags.model` make this call, so its name and fields are part of the stored format.
        "inputs" => {
            let fit = request.read_fit()?;
            let Some((model, data)) = fit.model() else { return Ok(to_sexp(())?) };
            build_list(&[
                ("text", &|| to_sexp(model.text())),
                ("data", &|| to_arrays(data)),
                ("unused", &|| to_sexp(&fit.description().unused_data)),
            ])
        }
        "compare" => {
            let (names, fits) = (request.get::<Vec<String>>("names")?, request.read_fits()?);
            let fits: Vec<_> = names.iter().map(String::as_str).zip(&fits).collect();
            to_result_with_text(&essaim::compare(&fits)?, text::format_comparison)
        }
        "update" => {
            let (fit, data, options) = (request.read_fit()?, request.read_new_data()?, request.get("options")?);
            fit::to_response(&run_with_progress(request, |callback| fit.update(&data, &options, callback))?)
        }
        "sensitivity" => {
            let fit = request.read_fit()?;
            let sensitivity = run_with_progress(request, |callback| fit.measure_sensitivity(callback))?;
            to_result_with_text(&sensitivity, text::format_sensitivity)
        }
        "cross_validate" => {
            let (fit, options) = (request.read_fit()?, request.get("options")?);
            let result = run_with_progress(request, |callback| fit.cross_validate(&options, callback))?;
            to_result_with_text(&result, text::format_cross_validation)
        }
        "check" => {
            let (model, data, options) = request.read_inputs()?;
            let check = run_with_progress(request, |callback| model.check_watched(&data, &options, callback))?;
            to_result_with_text(&check, text::format_check)
        }
        "simulate" => {
            let (model, data, options) = request.read_inputs()?;
            let observed = request.get::<Vec<String>>("observe")?;
            let simulation = model.simulate_data_in_dialect(&data, &observed, options.seed, options.dialect)?;
            build_list(&[("data", &|| to_arrays(&simulation.data)), ("truth", &|| to_arrays(&simulation.truth))])
        }
        other => Err(savvy::Error::new(format!("there is no call named {other}"))),
    }?)
}

/// Converts a result, together with its text as the command line prints it.
fn to_result_with_text<T: Serialize>(result: &T, format: fn(&T) -> String) -> savvy::Result<Sexp> {
    build_list(&[("result", &|| to_sexp(result)), ("text", &|| to_sexp(format(result)))])
}
