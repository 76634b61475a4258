//! Prints a launch plan: its kernels, which go on to PTX or SPIR-V, and the host's part.

mod body;
mod dialect;
mod kernel;
mod object;
mod ptx;
mod spirv;

pub(crate) use body::add;
pub(crate) use dialect::dialect_text;
pub(crate) use ptx::ptx_text;
pub(crate) use spirv::{Shader, instructions};

use indexmap::IndexSet;
use opsmith_runtime::Result;

use super::program::Launched;

/// What a device is given to load: PTX, or a list of [`Shader`]s as JSON.
pub(super) fn code(functions: &IndexSet<String>, launched: &Launched) -> Result<String> {
    match launched.settings.is_ptx() {
        true => ptx::assemble(functions, launched.settings),
        false => spirv::shaders(functions, launched),
    }
}
