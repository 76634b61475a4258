//! What `gpu-module-to-binary` makes.

use melior::StringRef;
use melior::ir::Module;
use melior::ir::attribute::{ArrayAttribute, AttributeLike};
use melior::ir::operation::OperationLike;
use opsmith_runtime::{Result, error};

use crate::back::mlir::instance::{has_name, top_level};

/// The object of the one `gpu.binary` in `module`.
pub(super) fn object(module: &Module<'_>) -> Result<Vec<u8>> {
    let bytes = || {
        let mut operations = top_level(module).into_iter();
        let binary = operations.find(|&operation| has_name(operation, "gpu.binary"))?;
        let objects = ArrayAttribute::try_from(binary.attribute("objects").ok()?).ok()?;
        let object = objects.element(0).ok()?;
        // SAFETY: the verifier lets only object attributes into this list, and their context
        // outlives the copy.
        unsafe {
            let raw = StringRef::from_raw(mlir_sys::mlirGPUObjectAttrGetObject(object.to_raw()));
            let raw = raw.to_raw();
            Some(std::slice::from_raw_parts(raw.data.cast::<u8>(), raw.length).to_vec())
        }
    };
    bytes().ok_or_else(|| error!("a gpu.binary holds no object"))
}
