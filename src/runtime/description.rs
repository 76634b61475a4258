//! A signature as JSON: what a library says about itself, and what the cache stores.

use serde::{Deserialize, Serialize};

use super::{Signature, Size, TensorSpec};
use crate::DType;

/// The version of the C API, which covers this JSON too.
const ABI_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    abi_version: u32,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    written: Vec<usize>,
    random: bool,
}

#[derive(Serialize, Deserialize)]
struct Port {
    name: String,
    dtype: String,
    shape: Vec<Extent>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Extent {
    Fixed(usize),
    Dynamic {
        formula: String,
        min: usize,
        max: usize,
    },
}

impl From<&Signature> for Description {
    fn from(signature: &Signature) -> Self {
        let extent = |size: &Size| match size.clone() {
            Size::Fixed(size) => Extent::Fixed(size),
            Size::Dynamic { formula, min, max } => Extent::Dynamic { formula, min, max },
        };
        let port = |spec: &TensorSpec| Port {
            name: spec.name.clone(),
            dtype: spec.dtype.to_string(),
            shape: spec.shape.iter().map(extent).collect(),
        };
        Self {
            abi_version: ABI_VERSION,
            inputs: signature.inputs.iter().map(port).collect(),
            outputs: signature.outputs.iter().map(port).collect(),
            written: signature.written.clone(),
            random: signature.random,
        }
    }
}

impl Description {
    /// The signature again, unless a dtype is unknown.
    pub(crate) fn into_signature(self) -> Option<Signature> {
        let size = |extent| match extent {
            Extent::Fixed(size) => Size::Fixed(size),
            Extent::Dynamic { formula, min, max } => Size::Dynamic { formula, min, max },
        };
        let spec = |port: Port| {
            Some(TensorSpec {
                dtype: DType::all().find(|dtype| dtype.to_string() == port.dtype)?,
                name: port.name,
                shape: port.shape.into_iter().map(size).collect(),
            })
        };
        Some(Signature {
            inputs: self.inputs.into_iter().map(spec).collect::<Option<_>>()?,
            outputs: self.outputs.into_iter().map(spec).collect::<Option<_>>()?,
            written: self.written,
            random: self.random,
        })
    }
}
