//! Moves what is known of the arguments' dynamic sizes from ops into attributes.
//!
//! No back end of torch-mlir takes `torch.symbolic_int` or `torch.bind_symbolic_shape`. But a model
//! is right only in the ranges that it was exported for, so opsmith must find those again.

use crate::front::evaluate::{BINDINGS, bindings};
use crate::ir::{Attribute, Module, Structural};

pub(super) fn move_bindings(module: &mut Module) {
    for function in module.functions() {
        let body = module.body(function, 0);
        for position in 0..module.arguments(body).len() {
            let all = bindings(module, function, position);
            if !all.is_empty() {
                (module.argument_attributes_mut(function, position))
                    .set(BINDINGS, Attribute::Array(all));
            }
        }
        for kind in [Structural::BindSymbolicShape, Structural::SymbolicInt] {
            for op in module.walk(body) {
                let is_unused = module
                    .results(op)
                    .iter()
                    .all(|&it| module.uses(it).is_empty());
                if module.is(op, kind) && is_unused {
                    module.erase(op);
                }
            }
        }
    }
}
