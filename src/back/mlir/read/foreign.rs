//! Linalg on tensors from any producer.

use std::sync::Arc;

use melior::ir::attribute::{StringAttribute, TypeAttribute};
use melior::ir::operation::{OperationLike, OperationMutLike, OperationRef};
use melior::ir::r#type::{DimSize, FunctionType, RankedTensorType};
use melior::ir::{Attribute, AttributeLike, Module, ShapedTypeLike, Type};
use opsmith_runtime::{DType, Result, bail, error};
use rustc_hash::FxHashMap;

use crate::back::llvm::Effort;
use crate::back::mlir::instance::{
    Instance, editable, has_name, is_declaration, nested, position, string_attribute, symbol_name,
    top_level,
};
use crate::back::mlir::program::{Body, Program};
use crate::back::mlir::reference::{Callee, Port};
use crate::back::mlir::scalar;
use crate::loops::{Graph, Input, Output, SymInt, TensorType, check_rank};

/// One function of an MLIR text in upstream dialects.
pub(crate) struct Foreign {
    pub(crate) text: Arc<str>,
    pub name: String,
    callee: Callee,
    /// A graph with the function's inputs and outputs, and no nodes.
    pub interface: Graph,
}

impl Foreign {
    /// Parses `text`. Unless named, the entry is its only public function, else `forward` or `main`.
    pub(crate) fn parse(text: &Arc<str>, entry: Option<&str>) -> Result<Self> {
        let instance = Instance::new();
        let module = instance.parse_foreign(text)?;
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
        check_operations(&module, text)?;
        let function = choose(&functions, entry)?;
        let name = symbol_name(function).unwrap_or_default();
        let signature = (function.attribute("function_type").ok())
            .and_then(|attribute| TypeAttribute::try_from(attribute).ok())
            .and_then(|attribute| FunctionType::try_from(attribute.value()).ok())
            .ok_or_else(|| error!("function @{name} has no type"))?;

        let mut interface = Graph::default();
        let mut port = |label: String, ty: Result<Type<'_>, melior::Error>| {
            let ty = ty.map_err(|cause| error!("{cause}"))?;
            let (port, dtype) =
                describe(ty, &label).map_err(|error| error.at(format!("@{name}: {label}")))?;
            let shape = port.shape;
            Ok((port, interface.tensors.push(TensorType { dtype, shape })))
        };
        let inputs =
            (0..signature.input_count()).map(|n| port(format!("input_{n}"), signature.input(n)));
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
            interface,
        })
    }

    /// The text again, with the function renamed if `name` is given.
    pub(crate) fn text(&self, name: Option<&str>) -> Result<String> {
        let Some(name) = name.filter(|&name| name != self.name) else {
            return Ok(self.text.to_string());
        };
        let instance = Instance::new();
        let module = instance.parse(&self.text)?;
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
        self.callee
            .add(program, body, self.text.clone(), true, Effort::Loops);
    }
}

/// The hexadecimal digits of each resource. MLIR reads past the end of one that is too short.
pub(crate) fn resources(text: &str) -> FxHashMap<&str, &str> {
    let section = text.rsplit_once("{-#").map_or("", |(_, section)| section);
    let mut found = FxHashMap::default();
    let mut rest = section;
    while let Some((before, data)) = rest.split_once("\"0x") {
        let key = before.trim_end().trim_end_matches(':').trim_end();
        let key = match key.strip_suffix('"') {
            Some(quoted) => quoted.rsplit('"').next(),
            None => key
                .rsplit(|c: char| c.is_whitespace() || c == '{' || c == ',')
                .next(),
        };
        let digits;
        (digits, rest) = data.split_once('"').unwrap_or((data, ""));
        // The first four bytes are the alignment.
        found.insert(key.unwrap_or_default(), digits.get(8..).unwrap_or_default());
    }
    found
}

/// The resource that holds an attribute's elements, if one does.
pub(crate) fn resource_name(value: Attribute<'_>) -> Option<String> {
    // SAFETY: the attribute is live.
    let is_resource = unsafe { mlir_sys::mlirAttributeIsADenseResourceElements(value.to_raw()) };
    let spelling = is_resource.then(|| value.to_string())?;
    let (name, _) = spelling
        .strip_prefix("dense_resource<")?
        .split_once("> :")?;
    Some(name.trim_matches('"').to_owned())
}

/// Why the resource that `operation` takes its value from cannot be used, if it cannot.
fn resource_fault(
    operation: OperationRef<'_, '_>,
    resources: &FxHashMap<&str, &str>,
) -> Option<String> {
    let value = operation.attribute("value").ok()?;
    let name = resource_name(value)?;
    let Some(found) = resources.get(name.as_str()).map(|digits| digits.len() / 2) else {
        return Some(format!("the text has no data for the resource `{name}`"));
    };
    let (port, dtype) = describe(value.r#type(), &name).ok()?;
    let needed = port.shape.product() * dtype.size();
    (!needed.is(found as i64))
        .then(|| format!("the resource `{name}` has {found} bytes, not {needed}"))
}

/// MLIR writes a repeated value out in full, so a few characters could ask for terabytes.
fn splat_fault(operation: OperationRef<'_, '_>) -> Option<String> {
    const MAX_BYTES: i64 = 1 << 28;
    let value = operation.attribute("value").ok()?;
    // SAFETY: the attribute is live, and is asked about its elements only if it has some.
    let is_splat = value.is_dense_elements()
        && unsafe { mlir_sys::mlirDenseElementsAttrIsSplat(value.to_raw()) };
    let (port, dtype) = describe(value.r#type(), "").ok().filter(|_| is_splat)?;
    (!(port.shape.product() * dtype.size()).is_at_most(MAX_BYTES)).then(|| {
        format!("a constant of one value has more than {MAX_BYTES} bytes: use linalg.fill")
    })
}

/// Refuses ops that reach memory or the outside directly, and constants whose data is missing.
fn check_operations(module: &Module<'_>, text: &str) -> Result<()> {
    const DIALECTS: [&str; 11] = [
        "affine",
        "arith",
        "cf",
        "complex",
        "func",
        "index",
        "linalg",
        "math",
        "ml_program",
        "scf",
        "tensor",
    ];
    let resources = resources(text);
    for operation in nested(module.as_operation()).into_iter().skip(1) {
        let name = operation.name();
        let name = name.as_string_ref();
        let name = name.as_str().unwrap_or_default();
        let fault = match DIALECTS.contains(&name.split('.').next().unwrap_or_default()) {
            // MLIR 22 bufferizes it as if it did not read its operand, and may store garbage.
            true if name.starts_with("ml_program.global_store") => Some(format!(
                "{name} is not supported: pass the state in and out instead"
            )),
            true => resource_fault(operation, &resources).or_else(|| splat_fault(operation)),
            false => Some(format!("{name} is not an op of linalg on tensors")),
        };
        match (fault, position(operation.location())) {
            (Some(fault), Some([line, _])) => bail!("line {line}: {fault}"),
            (Some(fault), None) => bail!("{fault}"),
            (None, _) => {}
        }
    }
    Ok(())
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

/// A ranked tensor or a number. Each dynamic size gets a symbol named after `label`.
pub(crate) fn describe(ty: Type<'_>, label: &str) -> Result<(Port, DType)> {
    let tensor = RankedTensorType::try_from(ty).ok();
    check_rank(tensor.map_or(0, |tensor| tensor.rank()))?;
    let size = |(axis, size)| match size {
        Ok(DimSize::Static(size)) => SymInt::from(size as i64),
        _ => SymInt::symbol(&format!("{label}.size({axis})"), 0, SymInt::MAX_SIZE),
    };
    let sizes = tensor
        .iter()
        .flat_map(|tensor| (0..tensor.rank()).map(|axis| tensor.dim_size(axis)));
    let port = Port {
        shape: sizes.enumerate().map(size).collect(),
        element: tensor.map_or(ty, |tensor| tensor.element()).to_string(),
        is_scalar: tensor.is_none(),
    };
    // An integer with no sign counts as signed.
    let spells = |dtype: &DType| {
        let plain = scalar::Type::from(*dtype).to_string();
        match dtype.is_integer() && !dtype.is_signed() {
            true => port.element == format!("u{plain}"),
            false => port.element == plain || port.element == format!("s{plain}"),
        }
    };
    let dtype = DType::all()
        .filter(|dtype| !dtype.is_complex())
        .find(spells)
        .or((port.element == "index").then_some(DType::I64));
    match dtype {
        Some(dtype) if tensor.is_none_or(|tensor| tensor.encoding().is_none()) => Ok((port, dtype)),
        _ => bail!("expected a ranked tensor of bools, integers or floats, found {ty}"),
    }
}

/// Any text in upstream dialects, verified and as MLIR prints it.
pub(crate) fn reprint(text: &str) -> Result<String> {
    Ok(Instance::new()
        .parse_foreign(text)?
        .as_operation()
        .to_string())
}
