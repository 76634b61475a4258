//! A model's entries as JSON: what a library says about itself, and what the cache stores.

use serde::{Deserialize, Serialize};

use crate::dtype::DType;
use crate::error::Result;
use crate::signature::{Entry, Signature, Size, TensorSpec};
use crate::{bail, error};

/// The version of the C API, which covers this JSON too. Keys may be added within a version.
const ABI_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Description {
    abi_version: u32,
    /// The entry that `NAME_run` calls.
    #[serde(flatten)]
    first: Ports,
    #[serde(default)]
    entries: Vec<Named>,
    /// What the code that runs on this machine was compiled for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    cpu: String,
}

#[derive(Serialize, Deserialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    ports: Ports,
}

#[derive(Serialize, Deserialize)]
struct Ports {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    written: Vec<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    continued: Vec<(usize, usize)>,
    #[serde(default)]
    random: bool,
}

#[derive(Serialize, Deserialize)]
struct Port {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    own_name: Option<String>,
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

impl From<&Signature> for Ports {
    fn from(signature: &Signature) -> Self {
        let extent = |size: &Size| match size.clone() {
            Size::Fixed(size) => Extent::Fixed(size),
            Size::Dynamic { formula, min, max } => Extent::Dynamic { formula, min, max },
        };
        let port = |spec: &TensorSpec| Port {
            name: spec.name.clone(),
            own_name: spec.own_name.clone(),
            dtype: spec.dtype.to_string(),
            shape: spec.shape.iter().map(extent).collect(),
        };
        Self {
            inputs: signature.inputs.iter().map(port).collect(),
            outputs: signature.outputs.iter().map(port).collect(),
            written: signature.written.clone(),
            continued: signature.continued.clone(),
            random: signature.random,
        }
    }
}

impl Named {
    fn into_entry(self) -> Result<Entry> {
        let size = |extent| match extent {
            Extent::Fixed(size) => Size::Fixed(size),
            Extent::Dynamic { formula, min, max } => Size::Dynamic { formula, min, max },
        };
        let spec = |Port {
                        name,
                        own_name,
                        dtype,
                        shape,
                    }| match DType::named(&dtype) {
            Some(dtype) => Ok(TensorSpec {
                name,
                own_name,
                dtype,
                shape: shape.into_iter().map(size).collect(),
            }),
            None => {
                Err(error!(Unsupported; "the dtype {dtype} is newer than this runtime").at(name))
            }
        };
        let specs = |ports: Vec<Port>| ports.into_iter().map(spec).collect::<Result<_>>();
        let Ports {
            inputs,
            outputs,
            written,
            continued,
            random,
        } = self.ports;
        let mut signature = Signature::new(specs(inputs)?, specs(outputs)?, written, random);
        signature.continued = continued;
        Ok(Entry::new(self.name, signature))
    }
}

impl Description {
    /// There is at least one entry.
    pub fn of(entries: &[Entry]) -> Self {
        let named = |entry: &Entry| Named {
            name: entry.name.clone(),
            ports: (&entry.signature).into(),
        };
        Self {
            abi_version: ABI_VERSION,
            first: (&entries[0].signature).into(),
            entries: entries.iter().map(named).collect(),
            cpu: String::new(),
        }
    }

    pub fn for_cpu(self, cpu: &str) -> Self {
        let cpu = cpu.to_owned();
        Self { cpu, ..self }
    }

    /// The entries in a library's `json`. One of release 1 lists none, and has a single entry.
    pub(crate) fn read(json: &[u8]) -> Result<Vec<Entry>> {
        #[derive(Deserialize)]
        struct Version {
            abi_version: u32,
        }
        let malformed =
            |cause| error!(InvalidFile; "the library's signature is not opsmith's: {cause}");
        let Version { abi_version } = serde_json::from_slice(json).map_err(malformed)?;
        if abi_version > ABI_VERSION {
            bail!(Unsupported; "the library has version {abi_version} of the C API, and the newest known is {ABI_VERSION}");
        }
        let mut all: Self = serde_json::from_slice(json).map_err(malformed)?;
        if all.entries.is_empty() {
            let (name, ports) = ("forward".to_owned(), all.first);
            all.entries.push(Named { name, ports });
        }
        all.entries.into_iter().map(Named::into_entry).collect()
    }

    pub fn into_entries(self) -> Result<Vec<Entry>> {
        self.entries.into_iter().map(Named::into_entry).collect()
    }
}
