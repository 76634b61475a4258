//! The function around the graph: its inputs, stored tensors, results and what it writes back.

use opsmith_runtime::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::guards::Input;
use super::nodes::{Importer, Scope, has_writes};
use super::schema::{InputSpec, OutputSpec, Program};
use super::sizes::Sizes;
use super::weights::Weights;
use crate::ir::{
    Attribute, Builder, DEFAULT_DTYPE, Module, NAME, Op, STRICT_SHAPES, Structural, TensorKind,
    Type, Value,
};
use crate::loops::{Atom, Symbol};
use crate::ops::aten;

pub(super) fn import(program: &Program, mut weights: Weights) -> Result<Module> {
    let (graph, signature) = (&program.graph_module.graph, &program.graph_module.signature);
    if graph.inputs.len() != signature.input_specs.len()
        || graph.outputs.len() != signature.output_specs.len()
    {
        bail!("the program's signature does not match its graph");
    }
    let mut module = Module::new();
    let top = module.top();
    let (function, body) = Builder::at_end(&mut module, top).function("main", []);
    module.set_attribute(function, STRICT_SHAPES, Attribute::Unit);
    if let Some(dtype) = super::dtypes::other_default(graph) {
        module.set_attribute(function, DEFAULT_DTYPE, Attribute::int(dtype.scalar_type()));
    }
    let mut importer = Importer {
        builder: Builder::at_end(&mut module, body),
        sizes: Sizes::new(&program.range_constraints)?,
        kind: match has_writes(graph) {
            true => TensorKind::Mutable,
            false => TensorKind::Value,
        },
        unwritable: FxHashMap::default(),
        batch_depth: 0,
    };
    let mut scope = Scope::new(graph);
    let (inputs, mut destinations) = importer.inputs(program, function, &mut scope)?;
    importer.bind_symbols(&inputs);
    let stored = importer.stored_tensors(program, &mut weights, &mut scope)?;
    importer.guards(program, &inputs)?;
    let outputs = importer.nodes(&mut scope)?;
    let outputs: Vec<Value> = (outputs.into_iter())
        .map(|output| importer.builder.copy_to(TensorKind::Value, output))
        .collect();
    let mut results = Vec::new();
    for (spec, output) in signature.output_specs.iter().zip(outputs) {
        let (name, destination) = match spec {
            OutputSpec::Result(_) => {
                results.push(output);
                continue;
            }
            OutputSpec::Token(_) => continue,
            OutputSpec::StoredMutation { name } => (name, stored.get(name.as_str()).copied()),
            OutputSpec::UserInputMutation { user_input_name } => (
                user_input_name,
                destinations.remove(user_input_name.as_str()),
            ),
        };
        (importer.write_back(output, destination))
            .map_err(|error| error.at(format!("`{name}`")))?;
    }
    importer.builder.op(Structural::Return, &results, []);
    Ok(module)
}

/// The tensors that a write-back can name.
pub(super) type Destinations<'a> = FxHashMap<&'a str, Value>;

impl<'a> Importer<'a, '_> {
    /// Adds the function's arguments. An input that was a constant when it was traced gets none.
    fn inputs(
        &mut self,
        program: &'a Program,
        function: Op,
        scope: &mut Scope<'a>,
    ) -> Result<(Vec<Input<'a>>, Destinations<'a>)> {
        let signature = &program.graph_module.signature;
        let written: FxHashSet<&str> = (signature.output_specs.iter())
            .filter_map(|spec| match spec {
                OutputSpec::UserInputMutation { user_input_name } => Some(user_input_name.as_str()),
                _ => None,
            })
            .collect();
        let (mut inputs, mut destinations) = (Vec::new(), Destinations::default());
        for (spec, input) in signature.input_specs.iter().zip(&scope.graph.inputs) {
            let name = match (spec, input.name()) {
                (InputSpec::Parameter { .. } | InputSpec::Stored { .. }, _) => continue,
                (InputSpec::CustomObj { custom_obj_name }, _) => {
                    bail!("`{custom_obj_name}` is a custom C++ object, which is not supported")
                }
                (InputSpec::Token(_), name) => {
                    scope
                        .values
                        .extend(name.map(|name| (name, self.builder.none())));
                    continue;
                }
                (InputSpec::UserInput(_), Some(name)) => name,
                _ => {
                    let name = match spec {
                        InputSpec::ConstantInput { name } => name.as_str(),
                        _ => "",
                    };
                    let value = self.operand(scope, input)?;
                    scope.values.insert(name, value);
                    inputs.push(Input {
                        name,
                        value,
                        size: None,
                    });
                    continue;
                }
            };
            let mut ty = (self.output_type(scope, input))
                .map_err(|error| error.at(format!("the input `{name}`")))?;
            if written.contains(name) {
                ty = ty.map_tensors(&|tensor| tensor.with_kind(TensorKind::Mutable));
            }
            let module = &mut *self.builder.module;
            let body = module.body(function, 0);
            let position = module.arguments(body).len();
            let argument = module.add_argument(body, ty);
            (module.argument_attributes_mut(function, position)).set(NAME, Attribute::string(name));
            destinations.insert(name, argument);
            let value = self.builder.copy_to(self.kind, argument);
            self.define(scope, name, value);
            let size = scope.graph.sym_int_values.get(name);
            let size = size.and_then(|size| self.sizes.size(size));
            inputs.push(Input { name, value, size });
        }
        Ok((inputs, destinations))
    }

    /// Spells out the inputs' symbolic sizes as ops, since a type's text shows them as `?`.
    fn bind_symbols(&mut self, inputs: &[Input]) {
        let mut declared: FxHashMap<Symbol, Value> = FxHashMap::default();
        for input in inputs {
            let Some((symbols, map)) = affine_map(self.builder.module.ty(input.value)) else {
                continue;
            };
            let mut operands = vec![self.builder.copy_to(TensorKind::Value, input.value)];
            for symbol in symbols {
                operands.push(*declared.entry(symbol).or_insert_with(|| {
                    let op = self.builder.op(Structural::SymbolicInt, &[], [Type::Int]);
                    let module = &mut *self.builder.module;
                    module.set_attribute(op, "symbol_name", Attribute::string(symbol.name()));
                    module.set_attribute(op, "min_val", Attribute::int(symbol.min));
                    module.set_attribute(op, "max_val", Attribute::int(symbol.max));
                    module.result(op)
                }));
            }
            let op = (self.builder).op(Structural::BindSymbolicShape, &operands, []);
            (self.builder.module).set_attribute(
                op,
                "shape_expressions",
                Attribute::Other(map.into()),
            );
        }
    }

    fn write_back(&mut self, value: Value, destination: Option<Value>) -> Result<()> {
        let module = &*self.builder.module;
        let types = destination
            .and_then(|to| Some((to, module.tensor_type(to)?, module.tensor_type(value)?)));
        let Some((destination, old, new)) = types else {
            bail!("the signature writes a tensor back to it, but it is no tensor of the graph");
        };
        if let Some(reason) = self.unwritable.get(&destination) {
            bail!("the program writes {reason}");
        }
        let ty = old.with_kind(TensorKind::Value);
        let value = match old.is_compatible(new) {
            true => self.builder.cast(value, &ty.into()),
            // A decomposed graph leaves the conversion and the broadcast to the final copy.
            false => {
                let old = self.builder.copy_to(TensorKind::Value, destination);
                self.builder.call_value(aten::COPY, &[old, value], ty)?
            }
        };
        self.builder
            .op(Structural::Overwrite, &[value, destination], []);
        Ok(())
    }
}

/// The symbols of a dynamic shape, and the affine map from them to the shape.
fn affine_map(ty: &Type) -> Option<(Vec<Symbol>, String)> {
    let (mut symbols, mut results) = (Vec::new(), Vec::new());
    for size in ty.as_tensor()?.sizes.as_ref()? {
        let (size, mut parts) = ((*size)?, Vec::new());
        for term in size.terms() {
            let mut factors = Vec::new();
            for atom in &term.factors {
                let &Atom::Symbol(symbol) = atom else {
                    return None;
                };
                let position = symbols.iter().position(|&known| known == symbol);
                factors.push(format!("s{}", position.unwrap_or(symbols.len())));
                symbols.extend(position.is_none().then_some(symbol));
            }
            factors.extend((term.coefficient != 1).then(|| term.coefficient.to_string()));
            parts.push(factors.join(" * "));
        }
        parts.extend((size.offset() != 0 || parts.is_empty()).then(|| size.offset().to_string()));
        results.push(parts.join(" + ").replace("+ -", "- "));
    }
    let names: Vec<String> = (0..symbols.len())
        .map(|position| format!("s{position}"))
        .collect();
    let map = format!(
        "affine_map<()[{}] -> ({})>",
        names.join(", "),
        results.join(", ")
    );
    (!symbols.is_empty()).then_some((symbols, map))
}
