//! The conditions on the inputs' sizes that PyTorch checks before it runs a loaded program.

use opsmith_runtime::{Result, bail, error};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::nodes::Importer;
use super::schema::{GraphModule, Program};
use super::sizes::accepted;
use crate::ir::{Constant, Type, Value};
use crate::loops::SymInt;
use crate::loops::formula::Formula;
use crate::ops::aten;

/// One of the caller's flattened inputs, constants among them.
pub(super) struct Input<'a> {
    pub name: &'a str,
    pub value: Value,
    /// The size that a dynamic `int` input is recorded to equal.
    pub size: Option<SymInt>,
}

/// A node of Python's pytree: a container, or with no type a leaf.
#[derive(Deserialize)]
struct Tree {
    #[serde(rename = "type")]
    kind: Option<String>,
    context: serde_json::Value,
    children_spec: Vec<Tree>,
}

impl Tree {
    /// Each child's key or field name; its position if it has neither.
    fn keys(&self, module: &GraphModule) -> Vec<String> {
        use serde_json::Value as Json;
        let text = self.context.as_str().unwrap_or_default();
        if let Some(tuple) = module.treespec_namedtuple_fields.get(text) {
            return tuple.field_names.clone();
        }
        let names = match serde_json::from_str(text) {
            // A dataclass lists its fields, then those that are `None`.
            Ok(Json::Array(lists)) if lists.first().is_some_and(Json::is_array) => lists[0].clone(),
            other => other.unwrap_or_default(),
        };
        let key = |position: usize| match &names[position] {
            Json::String(name) => name.clone(),
            Json::Number(number) => number.to_string(),
            _ => position.to_string(),
        };
        (0..self.children_spec.len()).map(key).collect()
    }

    fn leaves(&self, module: &GraphModule, path: String, found: &mut Vec<String>) {
        if self.kind.is_none() {
            return found.push(path);
        }
        for (key, child) in self.keys(module).iter().zip(&self.children_spec) {
            child.leaves(module, format!("{path}_{key}"), found);
        }
    }
}

/// The path of each flattened input in Python's arguments: `past_0` for `past[0]`.
fn paths(module: &GraphModule) -> Option<Vec<String>> {
    let signature = module.module_call_graph.first()?.signature.as_ref()?;
    let (_, tree): (i64, Tree) = serde_json::from_str(&signature.in_spec).ok()?;
    let [positional, keywords] = &tree.children_spec[..] else {
        return None;
    };
    let mut found = Vec::new();
    let names = signature.forward_arg_names.as_ref()?;
    for (name, child) in names.iter().zip(&positional.children_spec) {
        child.leaves(module, name.clone(), &mut found);
    }
    for (name, child) in keywords.keys(module).iter().zip(&keywords.children_spec) {
        child.leaves(module, name.clone(), &mut found);
    }
    Some(found)
}

/// `past_0` for `L['past'][0]`.
fn path(formula: &Formula) -> Option<String> {
    let Formula::Apply(name, operands) = formula else {
        return None;
    };
    let ("[]" | ".", [outer, key]) = (name.as_str(), &operands[..]) else {
        return None;
    };
    let key = match key {
        Formula::Text(key) => key.clone(),
        Formula::Int(position) => position.to_string(),
        _ => return None,
    };
    match outer {
        Formula::Name(name) if name == "L" => Some(key),
        _ => Some(format!("{}_{key}", path(outer)?)),
    }
}

struct Sources<'a>(FxHashMap<String, &'a Input<'a>>);

impl Sources<'_> {
    fn input(&self, formula: &Formula) -> Option<&Input<'_>> {
        self.0.get(&path(formula)?).copied()
    }

    /// The tensor and the axis in `L['x'].size()[1]`.
    fn axis(&self, formula: &Formula) -> Option<(Value, i64)> {
        match formula {
            Formula::Apply(name, operands) if name == "[]" => match &operands[..] {
                [Formula::Apply(method, object), Formula::Int(axis)] if method == "size" => {
                    Some((self.input(object.first()?)?.value, *axis))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

impl Importer<'_, '_> {
    /// Asserts what the inputs' types do not say already.
    pub(super) fn guards(&mut self, program: &Program, inputs: &[Input]) -> Result<()> {
        self.size_guards(program, inputs)?;
        let mut sources = FxHashMap::default();
        for (position, input) in inputs.iter().enumerate() {
            sources.insert(format!("flat_args_{position}"), input);
            sources.insert(input.name.to_owned(), input);
        }
        let paths = paths(&program.graph_module).filter(|paths| paths.len() == inputs.len());
        sources.extend(paths.into_iter().flatten().zip(inputs));
        let sources = Sources(sources);
        for text in &program.guards_code {
            let guard = Formula::parse(text)?;
            // Inputs arrive dense, whatever strides they were traced with.
            let on_strides = guard.applies("stride") || guard.applies("storage_offset");
            if !on_strides && !self.is_certain(&guard, &sources) {
                let condition = (self.evaluate(&guard, &sources))
                    .map_err(|error| error.at(format!("the guard `{text}`")))?;
                let shown = text
                    .replace("L['", "")
                    .replace("'].", ".")
                    .replace("'][", "[");
                self.assert(
                    condition,
                    &format!("the inputs break the exported guard {shown}"),
                )?;
            }
        }
        Ok(())
    }

    /// Asserts the ranges of derived sizes, such as `2*s0`, and those of `int` inputs.
    fn size_guards(&mut self, program: &Program, inputs: &[Input]) -> Result<()> {
        let leaf = |formula: &Formula| match formula {
            Formula::Name(name) => Some(self.sizes.symbol(name)),
            _ => None,
        };
        let ranges: FxHashMap<SymInt, (i64, i64)> = (program.range_constraints.iter())
            .filter_map(|(text, &range)| {
                Some((Formula::parse(text).ok()?.size(&leaf)?, accepted(range)))
            })
            .collect();
        // Each size with the input that has it, and the axis unless the input is that number.
        let mut places: Vec<(SymInt, &Input, Option<usize>)> = Vec::new();
        for input in inputs {
            let ty = self.builder.module.tensor_type(input.value);
            let sizes = ty
                .into_iter()
                .flat_map(|ty| ty.sizes.iter().flatten())
                .enumerate();
            places.extend(sizes.filter_map(|(axis, size)| Some(((*size)?, input, Some(axis)))));
            places.extend(input.size.map(|size| (size, input, None)));
        }
        for (position, &(size, input, axis)) in places.iter().enumerate() {
            let name = match axis {
                Some(axis) => format!("dimension {axis} of the input `{}`", input.name),
                None => format!("the input `{}`", input.name),
            };
            let (min, max) = ranges.get(&size).copied().unwrap_or((0, SymInt::MAX_SIZE));
            let limits = [
                (
                    ">=",
                    "least",
                    min,
                    min > 0 && !(axis.is_some() && size.is_at_least(min)),
                ),
                (
                    "<=",
                    "most",
                    max,
                    max < SymInt::MAX_SIZE && !(axis.is_some() && size.is_at_most(max)),
                ),
            ];
            for (comparison, word, limit, _) in limits.into_iter().filter(|limit| limit.3) {
                let operands = [self.size_at(input.value, axis), self.builder.int(limit)];
                let condition = self.apply(comparison, &operands)?;
                self.assert(condition, &format!("{name} must be at {word} {limit}"))?;
            }
            let is_twin =
                |&(at, place): &(usize, &(SymInt, _, _))| at != position && place.0 == size;
            if axis.is_none()
                && let Some((_, &(_, other, other_axis))) = places.iter().enumerate().find(is_twin)
            {
                let operands = [input.value, self.size_at(other.value, other_axis)];
                let condition = self.apply("==", &operands)?;
                self.assert(
                    condition,
                    &format!("{name} must match the input `{}`", other.name),
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn size_at(&mut self, input: Value, axis: Option<usize>) -> Value {
        axis.map_or(input, |axis| {
            let axis = self.builder.int(axis as i64);
            self.builder
                .value(aten::SIZE_INT, &[input, axis], Type::Int)
        })
    }

    /// Whether `guard` equates two sizes that have one formula.
    fn is_certain(&self, guard: &Formula, sources: &Sources) -> bool {
        let leaf = |formula: &Formula| {
            let (tensor, axis) = sources.axis(formula)?;
            let sizes = self.builder.module.tensor_type(tensor)?.sizes.as_ref()?;
            *sizes.get(usize::try_from(axis).ok()?)?
        };
        matches!(guard, Formula::Apply(name, sides) if name == "==" && matches!(&sides[..],
            [a, b] if a.size(&leaf).is_some_and(|size| b.size(&leaf) == Some(size))))
    }

    pub(super) fn apply(&mut self, function: &str, operands: &[Value]) -> Result<Value> {
        let value = self.scalar_op(function, operands)?;
        value.ok_or_else(|| error!("`{function}` is not supported here"))
    }

    fn evaluate(&mut self, formula: &Formula, sources: &Sources) -> Result<Value> {
        if let Some((tensor, axis)) = sources.axis(formula) {
            return Ok(self.size_at(tensor, Some(axis as usize)));
        }
        if let Some(input) = sources.input(formula) {
            return Ok(input.value);
        }
        if let Some(path) = path(formula) {
            bail!("no input is known as `{path}`");
        }
        let constant = match formula {
            Formula::Int(value) => Constant::Int(*value),
            Formula::Float(value) => Constant::Float(*value),
            Formula::Name(name) if name == "True" || name == "False" => {
                Constant::Bool(name == "True")
            }
            Formula::Name(name) if name == "inf" => Constant::Float(f64::INFINITY),
            Formula::Name(name) if name == "nan" => Constant::Float(f64::NAN),
            Formula::Name(name) | Formula::Text(name) => bail!("`{name}` is not supported here"),
            Formula::Apply(function, operands) => {
                let operands = operands
                    .iter()
                    .map(|operand| self.evaluate(operand, sources));
                let operands: Vec<Value> = operands.collect::<Result<_>>()?;
                return self.apply(function, &operands);
            }
        };
        Ok(self.builder.constant(constant))
    }
}
