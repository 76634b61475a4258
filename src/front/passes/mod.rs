//! Passes over the torch and onnx dialects, one file each, and the flags that name them.

pub(crate) mod backend_contract;
mod bindings;
pub(crate) mod calling_conventions;
pub(crate) mod cse;
pub(crate) mod dce;
pub(crate) mod decompose;
pub(crate) mod fold;
mod formulas;
pub(crate) mod globalize;
mod inference;
pub(crate) mod inline;
pub(crate) mod inline_slots;
mod layouts;
pub(crate) mod maximize_value_semantics;
pub(crate) mod onnx;
pub(crate) mod pipeline;
pub(crate) mod reduce_op_variants;
pub(crate) mod refine_types;
mod share_state;

use opsmith_runtime::Result;

use crate::ir::Module;
use crate::ops::OpId;

/// What a user may tell the passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct PassOptions {
    /// Ops that decomposition keeps whole, by names such as `aten.softmax.int`.
    backend_legal_ops: Vec<String>,
}

impl PassOptions {
    /// Adds an op to those that decomposition keeps. Its name may start with `torch.`.
    pub(crate) fn keep(&mut self, name: &str) -> Result<()> {
        let id = OpId::lookup(name.strip_prefix("torch.").unwrap_or(name))?;
        self.backend_legal_ops.push(id.name().into());
        Ok(())
    }

    fn keeps(&self, op: OpId) -> bool {
        self.backend_legal_ops.iter().any(|name| name == op.name())
    }
}

/// A pass as `opsmith opt` offers it.
pub(crate) struct Pass {
    /// The flag, without its dashes.
    pub(crate) name: &'static str,
    /// One line for `--help`.
    pub(crate) summary: &'static str,
    pub(crate) run: fn(&mut Module, &PassOptions) -> Result<()>,
}

/// Every pass that has a flag.
pub(crate) const PASSES: &[Pass] = &[
    Pass {
        name: "torch-prepare-for-globalize-object-graph",
        summary: "Turn indirect calls of known functions into direct ones",
        run: |module, _| {
            inline::resolve_indirect_calls(module);
            Ok(())
        },
    },
    Pass {
        name: "torch-globalize-object-graph",
        summary: "Turn nn.Module objects into global slots and plain functions",
        run: |module, _| globalize::globalize_object_graph(module),
    },
    Pass {
        name: "torch-inline-global-slots",
        summary: "Move global slots into the functions that use them",
        run: |module, _| inline_slots::inline_global_slots(module, false),
    },
    Pass {
        name: "torch-adjust-calling-conventions",
        summary: "Apply torch.type_bound, and flatten tuple and None results",
        run: |module, _| calling_conventions::adjust_calling_conventions(module),
    },
    Pass {
        name: "torch-flatten-object-graph",
        summary: "Globalize, inline calls and slots, and adjust calling conventions",
        run: |module, _| globalize::flatten(module, false),
    },
    Pass {
        name: "inline",
        summary: "Replace each call with the callee's body",
        run: |module, _| inline::inline_calls(module),
    },
    Pass {
        name: "symbol-dce",
        summary: "Erase private functions that nothing public leads to",
        run: |module, _| dce::remove_dead_functions(module),
    },
    Pass {
        name: "cse",
        summary: "Merge equal pure ops",
        run: |module, _| cse::eliminate_common(module),
    },
    Pass {
        name: "dce",
        summary: "Erase ops whose results nothing uses",
        run: |module, _| dce::remove_dead_code(module),
    },
    Pass {
        name: "torch-refine-types",
        summary: "Infer dtypes, ranks and sizes",
        run: |module, _| refine_types::refine_types(module),
    },
    Pass {
        name: "torch-decompose-complex-ops",
        summary: "Replace ops with parts that torch-mlir can lower, but for `legal-ops`",
        run: decompose::decompose,
    },
    Pass {
        name: "canonicalize",
        summary: "Fold constants, sizes and decided branches, and erase what that leaves dead",
        run: |module, _| fold::fold(module).and_then(|()| dce::remove_dead_code(module)),
    },
    Pass {
        name: "torch-verify-backend-contract",
        summary: "Check value semantics, ranks, dtypes and decomposition",
        run: |module, options| backend_contract::verify(module, options),
    },
    Pass {
        name: "torch-verify-backend-contract-no-decompositions",
        summary: "Check value semantics, ranks and dtypes",
        run: |module, _| backend_contract::verify_types(module),
    },
    Pass {
        name: "torch-lower-to-backend-contract",
        summary: "Run every pass that the backend contract needs, and check it",
        run: pipeline::lower_to_backend_contract,
    },
    Pass {
        name: "torch-reduce-op-variants",
        summary: "Replace in-place, out= and _copy forms with functional ops on value tensors",
        run: |module, _| reduce_op_variants::reduce_op_variants(module),
    },
    Pass {
        name: "torch-maximize-value-semantics",
        summary: "Replace mutable tensors, their views and their writes with values",
        run: |module, _| maximize_value_semantics::maximize_value_semantics(module),
    },
    Pass {
        name: "convert-onnx-to-torch",
        summary: "Replace onnx ops with torch ops, between casts",
        run: |module, _| onnx::convert_ops(module, &[]),
    },
    Pass {
        name: "convert-function-types-to-torch-types",
        summary: "Give functions value tensors in place of builtin ones",
        run: |module, _| onnx::convert_function_types(module),
    },
    Pass {
        name: "finalize-torch-type-conversion",
        summary: "Remove the casts between builtin and value tensors",
        run: |module, _| onnx::remove_casts(module),
    },
    Pass {
        name: "erase-onnx-entry-point",
        summary: "Erase onnx.EntryPoint",
        run: |module, _| {
            onnx::erase_entry_point(module);
            Ok(())
        },
    },
];
