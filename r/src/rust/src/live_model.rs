//! The calls on a live model, which R holds as a fit without draws.

use essaim::jags::{LiveModel, NodeScore, SampleRequest, Samples};
use essaim::{Data, Fit};
use savvy::{OwnedListSexp, Sexp};

use crate::convert::{build_list, to_arrays, to_numeric, to_sexp};
use crate::error::Result;
use crate::fit;
use crate::progress::run_with_progress;
use crate::request::Request;

/// Continues the request's fit, or else starts from its model and data.
fn read_model(request: &Request) -> Result<LiveModel> {
    if !request.get_field("fit").is_null() {
        return Ok(LiveModel::from_fit(&request.read_fit()?));
    }
    let (model, data, options) = request.read_inputs()?;
    Ok(LiveModel::new(&model, &data, &options)?)
}

pub fn compile_model(request: &Request) -> Result<Sexp> {
    let mut model = read_model(request)?;
    run_with_progress(request, |callback| model.check(callback).map(drop))?;
    let live_fit = model.to_fit()?;
    Ok(build_list(&[("live", &|| fit::to_response(&live_fit))])?)
}

pub fn peek_states(request: &Request) -> Result<Sexp> {
    let (mut model, burnin) = (read_model(request)?, request.get::<usize>("burnin")?);
    let states = run_with_progress(request, |callback| {
        if burnin > 0 {
            model.skip_iterations(burnin, callback)?;
        }
        model.peek_states(callback)
    })?;
    let live_fit = model.to_fit()?;
    Ok(build_list(&[
        ("live", &|| fit::to_response(&live_fit)),
        ("states", &|| to_array_lists(&states)),
        ("rng_states", &|| to_sexp(model.generate_rng_states())),
    ])?)
}

fn to_array_lists(states: &[Data]) -> savvy::Result<Sexp> {
    let mut list = OwnedListSexp::new(states.len(), false)?;
    for (index, state) in states.iter().enumerate() {
        list.set_value(index, to_arrays(state)?)?;
    }
    list.into()
}

pub fn draw_samples(request: &Request) -> Result<Sexp> {
    let (mut model, sample_request) = (read_model(request)?, request.get::<SampleRequest>("request")?);
    let samples = run_with_progress(request, |callback| model.sample(&sample_request, callback))?;
    Ok(to_response(&samples, &sample_request.monitor, &model.to_fit()?)?)
}

fn to_response(samples: &Samples, monitors: &[String], live_fit: &Fit) -> savvy::Result<Sexp> {
    let convert_scores = |score| to_numeric(samples.node_scores.compute_scores(score));
    let convert_nodes = || {
        build_list(&[
            ("names", &|| to_sexp(samples.node_scores.names())),
            ("deviance", &|| convert_scores(NodeScore::Deviance)),
            ("WAIC", &|| convert_scores(NodeScore::LogDensityVariance)),
            ("pD", &|| convert_scores(NodeScore::Penalty)),
            ("popt", &|| convert_scores(NodeScore::Optimism)),
            ("penalty_trace", &|| to_numeric(samples.compute_penalty_trace().into_iter())),
        ])
    };
    let convert_layouts = || {
        let mut list = OwnedListSexp::new(monitors.len(), false)?;
        for (index, layout) in samples.locate_monitors(monitors).into_iter().enumerate() {
            list.set_value(index, to_sexp(layout)?)?;
        }
        list.into()
    };
    build_list(&[
        ("fit", &|| fit::to_response(&samples.fit)),
        ("live", &|| fit::to_response(live_fit)),
        ("all_values", &|| samples.all_draws.as_ref().map_or_else(|| to_sexp(()), |draws| draws.values().try_into())),
        ("segment_length", &|| to_sexp(samples.draws().length())),
        ("needs_more_draws", &|| to_sexp(samples.needs_more_draws())),
        ("layouts", &convert_layouts),
        ("nodes", &convert_nodes),
    ])
}
