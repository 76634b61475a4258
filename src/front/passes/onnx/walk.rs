//! The walk over a function's onnx ops. It refuses by unwinding.

use std::collections::BTreeMap;

use super::boundary::torch_type;
use super::emit::{Emitter, with};
use super::fork::Walk;
use super::node::Node;
use super::operand::Operand;
use super::prelude::{Tensor, aten};
use super::{is, onnx_name, support};
use crate::front::evaluate::Arguments;
use crate::front::import::onnx::{GRAPHS, NO_VALUE};
use crate::ir::{
    Attribute, Block, Elements, Module, Op, Position, Structural, TensorKind, TensorType, Type,
    Value,
};
use crate::loops::ASSUMED;
use crate::loops::{refuse, vocabulary};

pub(super) fn function_body(
    function: Op,
    arguments: &Arguments,
    fixed: &BTreeMap<usize, opsmith_runtime::Tensor>,
) {
    let (body, old) = with(|emitter| {
        let (module, body) = (&emitter.module, emitter.module.body(function, 0));
        let old: Vec<Op> = module.ops(body).collect();
        match (module.regions(function)[0].len(), old.last()) {
            (1, Some(&last)) => emitter.position = Position::Before(last),
            _ => refuse!("a function of several blocks is not supported"),
        }
        (body, old)
    });
    let mut inputs = Vec::new();
    for (position, argument) in arguments.all.iter().enumerate() {
        let Some(argument) = argument else {
            inputs.push(Operand::Absent);
            continue;
        };
        let scratch = vocabulary::input(&argument.name, argument.dtype, argument.shape);
        let input = with(|emitter| {
            let value = emitter.module.arguments(body)[position];
            let Some(declared) = emitter.module.tensor_type(value) else {
                refuse!("the input `{}` is not a tensor", argument.name);
            };
            let sizes = Some(argument.shape.into_iter().map(Some).collect());
            let ty = Type::from(TensorType {
                sizes,
                ..declared.clone()
            });
            emitter.module.set_type(value, ty.clone());
            let cast = torch_type(&ty).map(|ty| {
                emitter
                    .builder()
                    .value(Structural::UnrealizedCast, &[value], ty)
            });
            emitter.define(scratch, cast.unwrap_or(value))
        });
        inputs.push(Operand::Tensor(match fixed.get(&position) {
            Some(value) => fixed_input(input, value, &argument.name),
            None => input,
        }));
    }
    let results = Graph(body).run(&inputs);
    with(|emitter| finish(emitter, &old, &results));
}

/// `value` in place of `input`, with a check that each call passes just that.
fn fixed_input(input: Tensor, value: &opsmith_runtime::Tensor, name: &str) -> Tensor {
    if (input.dtype(), input.rank()) != (value.dtype(), value.shape().len()) {
        let (dtype, shape) = (input.dtype(), input.shape());
        refuse!("the input `{name}` must be {dtype}{shape}, found {value:?}");
    }
    let constant = Tensor::literal(&Elements::dense(value.clone()));
    let message = format!("{ASSUMED}, with another value of the input `{name}`");
    for (size, fixed) in input.shape().into_iter().zip(constant.shape()) {
        super::sizes::require(size.equals(fixed), &message);
    }
    aten::_assert_async_msg(aten::all(input.equals(constant)), message);
    constant
}

/// Returns `results` as the function's types, and erases the `old` ops.
fn finish(emitter: &mut Emitter, old: &[Op], results: &[Operand]) {
    let last = old[old.len() - 1];
    emitter.current = last;
    for (index, result) in results.iter().enumerate() {
        let &Operand::Tensor(tensor) = result else {
            refuse!("output {index} is not a tensor; sequences and optionals cannot be outputs");
        };
        let mut value = emitter.tensor(tensor);
        let declared = emitter.module.ty(emitter.module.operands(last)[index]);
        if let Some(declared) = declared
            .as_tensor()
            .filter(|ty| ty.kind == TensorKind::Builtin)
        {
            let ty = match declared.rank().and(declared.dtype()) {
                Some(_) => declared.clone(),
                None => TensorType::new(TensorKind::Builtin, tensor.shape(), tensor.dtype()),
            };
            value = (emitter.builder()).value(Structural::UnrealizedCast, &[value], ty);
        }
        emitter.module.set_operand(last, index, value);
    }
    emitter.module.set_kind(last, Structural::Return);
    for &op in old[..old.len() - 1].iter().rev() {
        emitter.module.erase(op);
    }
}

/// A subgraph, which an entry may run any number of times.
#[derive(Clone, Copy)]
pub(crate) struct Graph(Block);

impl Graph {
    /// Converts the graph's nodes here, on `inputs`, and gives its outputs.
    pub(crate) fn run(self, inputs: &[Operand]) -> Vec<Operand> {
        let (owner, mut ops) = with(|emitter| {
            let arguments = emitter.module.arguments(self.0);
            if arguments.len() != inputs.len() {
                let (found, given) = (arguments.len(), inputs.len());
                refuse!("its graph takes {found} inputs, but is given {given}");
            }
            let arguments = arguments.to_vec();
            (emitter.scope().operands).extend(arguments.into_iter().zip(inputs.iter().cloned()));
            let ops = emitter.module.ops(self.0);
            let old = ops.filter(|&op| op < emitter.first_new).collect::<Vec<_>>();
            (emitter.current, old)
        });
        let is_end = |emitter: &mut Emitter, op| {
            emitter.module.is(op, Structural::Return)
                || matches!(onnx_name(&emitter.module, op), Some("Yield" | "Return"))
        };
        let Some(last) = ops.pop().filter(|&op| with(|emitter| is_end(emitter, op))) else {
            refuse!("its graph does not end in onnx.Yield");
        };
        Walk::run(self.0, ops, convert_op);
        with(|emitter| {
            emitter.current = owner;
            operands(emitter, last)
        })
    }
}

fn operands(emitter: &Emitter, op: Op) -> Vec<Operand> {
    let operand = |value: &Value| match (emitter.scopes.iter().rev())
        .find_map(|scope| scope.operands.get(value))
    {
        Some(operand) => operand.clone(),
        None => refuse!("an operand is used before it is defined"),
    };
    emitter.module.operands(op).iter().map(operand).collect()
}

/// Each region under the name of its attribute.
fn graphs(module: &Module, op: Op) -> Vec<(String, Graph)> {
    let names: Vec<&str> = match module.attribute(op, GRAPHS).and_then(Attribute::as_array) {
        Some(names) => names.iter().filter_map(Attribute::as_str).collect(),
        None if module.regions(op).len() == 2 => vec!["then_branch", "else_branch"],
        None => vec!["body"],
    };
    let graph = |(name, blocks): (&str, &Vec<Block>)| match blocks[..] {
        [block] => (name.to_owned(), Graph(block)),
        _ => refuse!("each of its regions must be one block"),
    };
    names
        .into_iter()
        .zip(module.regions(op))
        .map(graph)
        .collect()
}

fn convert_op(op: Op) {
    let found = with(|emitter| {
        emitter.enter(op);
        let module = &emitter.module;
        let Some(name) = onnx_name(module, op) else {
            refuse!("it cannot stand among onnx ops");
        };
        if is(module, op, NO_VALUE) {
            return None;
        }
        let (entry, signature, opset) =
            support::find(module, op, name).unwrap_or_else(|_| refuse!("it is out of place"));
        let is_used = |&result: &Value| !module.uses(result).is_empty();
        let node = Node {
            signature,
            opset,
            operands: operands(emitter, op),
            attributes: module.attributes(op).clone(),
            graphs: graphs(module, op),
            outputs: module.results(op).iter().map(is_used).collect(),
        };
        Some((entry, node))
    });
    let outputs = found.map_or(vec![Operand::Absent], |(entry, node)| {
        node.check();
        entry.run(node)
    });
    let results = with(|emitter| emitter.module.results(op).to_vec());
    for (position, result) in results.into_iter().enumerate() {
        let is_used = with(|emitter| !emitter.module.uses(result).is_empty());
        let output = match outputs.get(position) {
            _ if !is_used => continue,
            Some(Operand::Tensor(tensor)) => Operand::Tensor(tensor.folded()),
            Some(other) => other.clone(),
            None => refuse!("it has no output {position}"),
        };
        with(|emitter| {
            if let (Operand::Tensor(tensor), Some(declared)) =
                (&output, emitter.module.tensor_type(result))
            {
                let found = TensorType::new(declared.kind, tensor.shape(), tensor.dtype());
                if !found.is_compatible(declared) {
                    refuse!("it gives {found}, but the model declares {declared}");
                }
            }
            emitter.scope().operands.insert(result, output);
        });
    }
}
