//! Linalg on tensors from any producer.

use std::sync::Arc;

use melior::StringRef;
use melior::ir::attribute::{StringAttribute, TypeAttribute};
use melior::ir::operation::{OperationLike, OperationMutLike, OperationRef};
use melior::ir::r#type::FunctionType;
use melior::ir::{Attribute, AttributeLike, Type};
use opsmith_runtime::{Result, Tensor, bail, error};
use rustc_hash::FxHashMap;

use super::module::{self, Kept};
use super::values::describe;
use crate::back::llvm::Effort;
use crate::back::mlir::instance::{
    Instance, editable, has_name, is_declaration, string_attribute, symbol_name, top_level,
};
use crate::back::mlir::program::{Body, Program};
use crate::back::mlir::reference::{Callee, Port};
use crate::back::mlir::scalar;
use crate::back::mlir::write::WEIGHT_ATTRIBUTE;
use crate::loops::{Dims, Graph, Input, Output, TensorType};

/// The tensors of a file beside the text.
pub(crate) type NamedWeights = FxHashMap<String, Tensor>;

/// One function of an MLIR text in upstream dialects.
pub(crate) struct Foreign {
    pub(crate) text: Arc<str>,
    pub name: String,
    callee: Callee,
    /// What its last arguments are bound to.
    pub(super) weights: Vec<(Tensor, Port)>,
    /// Whether the text is in other dialects than those of linalg on tensors.
    needs_lowering: bool,
    /// A graph with the function's inputs and outputs, and no nodes.
    pub interface: Graph,
}

impl Foreign {
    /// Parses `text`. Unless named, the entry is its only public function, else `forward` or `main`.
    pub(crate) fn parse(
        text: &Arc<str>,
        entry: Option<&str>,
        weights: Option<&NamedWeights>,
    ) -> Result<Self> {
        let instance = Instance::new();
        module::rehearse(&instance, text)?;
        let (module, needs_lowering) = module::lowered(&instance, text, Kept::None)?;
        let mut functions = top_level(&module);
        functions.retain(|operation| operation.has_attribute("function_type"));
        for &function in &functions {
            let name = symbol_name(function).unwrap_or_default();
            if is_declaration(&function) {
                bail!("function @{name} has no body");
            } else if !has_name(function, "func.func") {
                bail!("function @{name} is not a func.func: opsmith runs linalg on tensors");
            } else if name.starts_with("opsmith_") {
                bail!("function @{name}: names that start with opsmith_ are reserved");
            }
        }
        module::check_dialects(&module)?;
        let function = choose(&functions, entry)?;
        let name = symbol_name(function).unwrap_or_default();
        let signature = (function.attribute("function_type").ok())
            .and_then(|attribute| TypeAttribute::try_from(attribute).ok())
            .and_then(|attribute| FunctionType::try_from(attribute.value()).ok())
            .ok_or_else(|| error!("function @{name} has no type"))?;

        let weights = weights.map_or(Ok(Vec::new()), |all| bound(function, signature, all))?;
        let mut interface = Graph::default();
        let mut port = |label: String, ty: Result<Type<'_>, melior::Error>| {
            let ty = ty.map_err(|cause| error!("{cause}"))?;
            let (port, dtype) =
                describe(ty, &label).map_err(|error| error.at(format!("@{name}: {label}")))?;
            let shape = port.shape;
            Ok((port, interface.tensors.push(TensorType { dtype, shape })))
        };
        let inputs = (0..signature.input_count() - weights.len())
            .map(|n| port(format!("input_{n}"), signature.input(n)));
        let (inputs, input_tensors): (Vec<_>, Vec<_>) = inputs.collect::<Result<_>>()?;
        let results =
            (0..signature.result_count()).map(|n| port(format!("output_{n}"), signature.result(n)));
        let (results, output_tensors): (Vec<_>, Vec<_>) = results.collect::<Result<_>>()?;
        for (position, tensor) in input_tensors.into_iter().enumerate() {
            let (name, initial) = (format!("input_{position}"), None);
            interface.inputs.push(Input {
                name,
                tensor,
                initial,
            });
        }
        for tensor in output_tensors {
            interface.outputs.push(Output {
                tensor,
                writes: None,
            });
        }
        (interface.solve_input_symbols())
            .map_err(|symbol| error!("{} has no size", symbol.name()))?;
        let quoted = function
            .attribute("sym_name")
            .map_err(|cause| error!("{cause}"))?;
        let callee = Callee {
            symbol: format!("@{quoted}"),
            inputs,
            weights: Vec::new(),
            results,
            takes_symbols: false,
        };
        Ok(Self {
            text: text.clone(),
            name,
            callee,
            weights,
            needs_lowering,
            interface,
        })
    }

    pub(crate) fn has_weights(&self) -> bool {
        !self.weights.is_empty()
    }

    /// The text as linalg on tensors, with the function renamed if `name` is given.
    pub(crate) fn text(&self, name: Option<&str>) -> Result<String> {
        let name = name.unwrap_or(&self.name);
        if name == self.name && !self.needs_lowering {
            return Ok(self.text.to_string());
        }
        let instance = Instance::new();
        let (module, _) = module::lowered(&instance, &self.text, Kept::None)?;
        let new_name = StringAttribute::new(instance.context(), name).into();
        for operation in top_level(&module) {
            if symbol_name(operation).as_ref() == Some(&self.name) {
                editable(operation).set_attribute("sym_name", new_name);
            }
        }
        if !module.as_operation().verify() {
            bail!(
                "cannot rename @{} to @{name}: one of the names is in use",
                self.name
            );
        }
        Ok(module.as_operation().to_string())
    }

    /// The function as a program of the reference pipeline.
    pub(crate) fn add_to(&self, program: &mut Program, name: &str) {
        let body = Body::new(name, self.interface.clone());
        program.needs.halves |= self.text.contains("f16");
        let weight = |(data, port): &(Tensor, Port)| (program.weights.add(data), port.clone());
        let weights = self.weights.iter().map(weight).collect();
        let callee = Callee {
            weights,
            ..self.callee.clone()
        };
        callee.add(program, body, self.text.clone(), true, Effort::Loops);
    }
}

/// The weight of each of the last arguments of `function` that name one.
fn bound(
    function: OperationRef<'_, '_>,
    signature: FunctionType<'_>,
    all: &NamedWeights,
) -> Result<Vec<(Tensor, Port)>> {
    let name = |position: usize| {
        let attributes = function.attribute("arg_attrs").ok()?.to_raw();
        // SAFETY: the verifier has seen to one dictionary for each argument, and the result is
        // null or an attribute.
        let name = unsafe {
            let own = mlir_sys::mlirArrayAttrGetElement(attributes, position as isize);
            let key = StringRef::new(WEIGHT_ATTRIBUTE).to_raw();
            Attribute::from_option_raw(mlir_sys::mlirDictionaryAttrGetElementByName(own, key))?
        };
        Some((
            name.to_string().trim_matches('"').to_owned(),
            signature.input(position).ok()?,
        ))
    };
    let mut weights = Vec::new();
    for (name, ty) in (0..signature.input_count()).rev().map_while(name) {
        let data = all
            .get(&name)
            .ok_or_else(|| error!("its weights file has no `{name}`"))?;
        let (port, dtype) = describe(ty, &name)?;
        // The text has no sign for an integer, and holds an 8-bit float as one.
        let is_respelled = dtype.is_integer()
            && data.dtype().size() == dtype.size()
            && (data.dtype().is_integer() || data.dtype().float8().is_some());
        weights.push(match data.dtype() {
            _ if port.shape != Dims::from(data.shape())
                || (data.dtype() != dtype && !is_respelled) =>
            {
                bail!("`{name}` in its weights file is not a {ty}")
            }
            same if same == dtype => (data.clone(), port),
            _ => (Tensor::from_bytes(dtype, data.shape(), data.bytes())?, port),
        });
    }
    weights.reverse();
    Ok(weights)
}

fn choose<'c, 'a>(
    functions: &[OperationRef<'c, 'a>],
    entry: Option<&str>,
) -> Result<OperationRef<'c, 'a>> {
    let named = |name: &str| {
        let mut functions = functions.iter().copied();
        functions.find(|&function| symbol_name(function).as_deref() == Some(name))
    };
    let mut public = functions.to_vec();
    public.retain(|&function| {
        string_attribute(function, "sym_visibility").is_none_or(|v| v == "public")
    });
    let found = match (entry, &public[..]) {
        (Some(name), _) => named(name),
        (None, &[only]) => Some(only),
        (None, _) => named("forward").or_else(|| named("main")),
    };
    found.ok_or_else(|| {
        let names = scalar::list(
            functions
                .iter()
                .filter_map(|&function| symbol_name(function)),
        );
        match entry {
            _ if functions.is_empty() => error!("the text holds no function"),
            Some(name) => error!("there is no function `{name}`; the functions are {names}"),
            None => error!("name the entry function, which is one of {names}"),
        }
    })
}
