use essaim::{Array, Data, Model, unwatched};

use crate::*;

#[test]
fn refuses_to_merge_prior_with_posterior() {
    let model = Model::parse("model { y ~ dnorm(mu, 0.01); mu ~ dnorm(0, 1) }").unwrap();
    let mut data = Data::default();
    data.insert("y", Array::scalar(1.0));
    let build_mu_options = |seed| Options { monitor: vec!["mu".into()], ..build_options(seed) };
    let prior = model.simulate(&data, &build_mu_options(1), &mut unwatched).unwrap();
    let posterior = model.run(&data, &build_mu_options(2)).unwrap();
    assert_error_contains(Fit::merge(&[prior, posterior]), "some are of the prior");
}
