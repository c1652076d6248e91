//! Forward sampling of a lowered block.

use essaim_ir::Bindings;
use essaim_syntax::Diagnostic;

use super::Lowerer;

/// Binds the inputs of each latent node to a variate of its distribution.
pub fn bind_prior_draws(lowerer: &Lowerer) -> Result<Bindings, Diagnostic> {
    let mut bindings = Bindings::default();
    for node in &lowerer.graph.latent_nodes {
        if let Some(error) = &node.argument_error {
            return Err(Diagnostic::clone(error));
        }
        let Some(draws) = node.distribution.draw_elements() else {
            let error = Diagnostic::error("an improper distribution cannot be drawn from");
            return Err(lowerer.attach_instance_span(node.instance, error));
        };
        bindings.extend(node.values.iter().zip(draws).filter_map(|(value, draw)| Some((value.node()?, draw.affine))));
    }
    Ok(bindings)
}
