//! Finds where the model itself has no positive density, which distinguishes that from overflow and cancellation.

use essaim_ir::ExprGraph;
use essaim_math::Lanes;
use essaim_target::DomainViolations;
use essaim_vm::{Interpreter, Program};

use super::TargetSpec;
use crate::domain_violations::{VIOLATION_KIND_COUNT, count_violations};
use crate::plate::PlateDensity;

#[derive(Clone)]
pub struct DomainCheck(Interpreter);

impl DomainCheck {
    pub fn new(exprs: &ExprGraph, spec: &TargetSpec) -> Self {
        let log_density = exprs.expr(spec.log_density);
        let mut outputs = count_violations(log_density);
        for node in exprs.subgraph([log_density]).nodes().iter().map(|&node| exprs.node(node)) {
            if PlateDensity::from_node(node).is_some() {
                outputs
                    .iter_mut()
                    .zip(PlateDensity::read_violation_counts(node))
                    .for_each(|(sum, count)| *sum = *sum + count);
            }
        }
        Self(Program::new(exprs, &spec.inputs, &outputs).into())
    }

    pub fn find_violations(&mut self, point: &[Lanes]) -> DomainViolations {
        let mut counts = [Lanes::ZERO; VIOLATION_KIND_COUNT];
        self.0.run(point, &mut counts);
        let [has_invalid_argument, has_invalid_count, violates_constraint] =
            counts.map(|count| count.mask_where(|value| value > 0.0));
        DomainViolations {
            undefined: has_invalid_argument & !has_invalid_count,
            out_of_support: has_invalid_count | violates_constraint,
        }
    }
}
