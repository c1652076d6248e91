//! Improper posteriors, whose fits must be reported as unreliable.

use essaim::{Data, Model, Options, data::parse_assignment};

/// Given `z = 0`, the likelihood does not depend on `a`, so that state has infinite posterior mass.
#[test]
fn reports_posterior_that_is_improper_in_one_discrete_state() {
    let data: Data = parse_assignment("y = 0").unwrap();
    for relations in ["a ~ dflat(); y ~ dnorm(z * a, 1)", "a ~ dhalfflat(); y ~ dpois(z * a)"] {
        let model = Model::parse(&format!("model {{ z ~ dbern(0.5); {relations} }}")).unwrap();
        let fit = model.run(&data, &Options { seed: Some(1), threads: Some(1), ..Options::default() }).unwrap();
        assert!(!fit.verdict().is_reliable(), "{relations}");
    }
}
