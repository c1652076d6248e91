use essaim_mcmc::KernelKind;

use crate::targets::{Distribution, TestTarget};

#[test]
fn builds_each_kind_under_its_registered_name() {
    let target = TestTarget::new(Distribution::SkewedPair);
    for &kind in KernelKind::ALL {
        assert_eq!(KernelKind::from_name(kind.name()), Some(kind));
        if kind.name() == "collapsed-gibbs" {
            assert!(kind.build_kernel(&target, vec![1]).is_err(), "the target has no labels");
            continue;
        }
        let kernel = kind.build_kernel(&target, vec![1]).unwrap();
        assert_eq!((kernel.name(), kernel.coordinates()), (kind.name(), &[1][..]));
        assert!(kernel.describe("theta[2]", false).contains("theta[2]"));
    }
    assert_eq!(KernelKind::from_name("gibs"), None);
}

#[test]
fn reports_first_unsupported_coordinate() {
    let find_unsupported = |name, distribution| {
        let result = KernelKind::from_name(name).unwrap().build_kernel(&TestTarget::new(distribution), vec![0, 1]);
        result.err().map(|error| error.coordinate)
    };
    assert_eq!(find_unsupported("gibbs", Distribution::SkewedPair), Some(0));
    assert_eq!(find_unsupported("nuts", Distribution::IntegerPair), Some(0));
}
