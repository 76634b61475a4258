//! The torch dialect as data: read a model, look at its ops, rewrite them, and run passes.
//!
//! Each op that has an entry has a function that adds it to a [`Builder`], such as
//! [`aten::add_tensor`], and a struct that names its operands, such as [`aten::AddTensorOperands`].
//! An argument that has a default is an `Option`.
//!
//! Nothing here needs MLIR, so it is there with `default-features = false` too.
//!
//! ```
//! use opsmith::dialect::Module;
//!
//! let text = "func.func @f(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
//!   %0 = torch.aten.relu %x : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
//!   return %0 : !torch.vtensor<[2],f32>
//! }";
//! let mut module = Module::parse(text, "example.mlir")?;
//! for op in module.ops() {
//!     if module.name(op) == "aten.relu" {
//!         module.replace(op, "aten.leaky_relu", &module.operands(op))?;
//!     }
//! }
//! assert!(module.to_string().contains("torch.aten.leaky_relu %arg0, %float"));
//! module.run_passes("torch-lower-to-backend-contract")?;
//! assert!(module.replace(module.ops()[0], "aten.rellu", &[]).is_err());
//! # Ok::<(), opsmith::Error>(())
//! ```

mod builder;
mod typed;

use std::fmt;
use std::path::Path;

pub use builder::Builder;
pub use typed::*;

use opsmith_runtime::{Result, bail};

use crate::front::import::{self, Contents};
use crate::ir;
use crate::ops::OpId;

/// Functions of torch ops. It prints as torch-mlir does.
///
/// A method may panic if it is given an [`Op`] or a [`Value`] of another module.
#[derive(Clone)]
pub struct Module(pub(crate) ir::Module);

/// An op in a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Op(ir::Op);

/// An argument, or an op's result, in a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(ir::Value);

impl Module {
    /// Reads a `.pt2` or `.onnx` file, or text in the torch or onnx dialect.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let file = import::record::read_model(path.as_ref()).map_err(|error| error.at(&name))?;
        match import::read(&file, path.as_ref()).map_err(|error| error.at(&name))? {
            Contents::Module(module) => Ok(Self(*module)),
            Contents::Bytecode => {
                bail!("this is MLIR bytecode, and the torch dialect is read only as text")
            }
            Contents::Programs => import::pt2::read(&file, None)
                .map(Self)
                .map_err(|error| error.at(&name)),
            Contents::Text(text) => Self::parse(text, &name),
        }
    }

    /// Reads and verifies text in the torch dialect. Errors call it `name`.
    pub fn parse(text: &str, name: &str) -> Result<Self> {
        ir::parse(text.trim_start_matches('\u{feff}'), name).map(Self)
    }

    /// Every op at any depth, functions included, in program order.
    pub fn ops(&self) -> Vec<Op> {
        self.0.walk(self.0.top()).into_iter().map(Op).collect()
    }

    /// The op's name. For a registry op, such as `aten.add.Tensor`,
    /// [`registry::find`](crate::api::registry::find) tells the rest.
    pub fn name(&self, op: Op) -> String {
        self.0.kind(op.0).to_string()
    }

    /// What the op takes. A registry op has one value for each argument of its schema.
    pub fn operands(&self, op: Op) -> Vec<Value> {
        self.0.operands(op.0).iter().copied().map(Value).collect()
    }

    /// What the op gives.
    pub fn results(&self, op: Op) -> Vec<Value> {
        self.0.results(op.0).iter().copied().map(Value).collect()
    }

    /// The op that gives `value`, unless it is an argument.
    pub fn producer(&self, value: Value) -> Option<Op> {
        self.0.defining_op(value.0).map(Op)
    }

    /// The value's type as text, such as `!torch.vtensor<[?,4],f32>`.
    pub fn type_of(&self, value: Value) -> String {
        self.0.ty(value.0).to_string()
    }

    /// Puts the registry op `name` in the place of `op`, with the same result types.
    ///
    /// Arguments beyond `operands` take their defaults. The whole module is verified, and a
    /// failure leaves it as it was.
    pub fn replace(&mut self, op: Op, name: &str, operands: &[Value]) -> Result<Op> {
        let id = OpId::lookup(name)?;
        if self.0.is_erased(op.0) {
            bail!("the op to replace has been removed already");
        }
        let operands: Vec<_> = operands.iter().map(|value| value.0).collect();
        let mut module = self.0.clone();
        let types = module.types(module.results(op.0));
        let new = ir::Builder::before(&mut module, op.0).call(id, &operands, types)?;
        let results = module.results(new).to_vec();
        module.replace_op(op.0, &results);
        ir::verify(&module)?;
        self.0 = module;
        Ok(Op(new))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Module").finish_non_exhaustive()
    }
}
