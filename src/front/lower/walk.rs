//! The walk over a function's ops, with a value for each of the IR's. It refuses by unwinding.

use rustc_hash::{FxHashMap, FxHashSet};

use super::support::Liveness;
use crate::front::evaluate::{Arguments, declared_symbol};
use crate::front::evaluate::{conform, run, scalar_value};
use crate::ir::{self, Attribute, Block, Module, NAME, Op, OpKind, Structural, TensorKind, Type};
use crate::loops::vocabulary::{
    self, Dims, Element, FromValue, IntoValue, Tensor, Value, map, refuse, require,
};
use crate::loops::{Origin, Symbol, raise};
use crate::ops::{Aliasing, OpId, prim};

/// What an IR value stands for.
#[derive(Clone)]
pub(super) enum Slot {
    Fixed(Value),
    /// A list or a mutable tensor, by its position among the cells.
    Cell(usize),
}

/// Something that an op may change for all who hold it.
#[derive(Clone)]
pub(super) struct Cell {
    value: Value,
    /// How many run-time branches and loops were open when it was made.
    depth: usize,
    /// Whether a view or a container holds a copy that would miss a change.
    shared: bool,
}

pub(super) struct Walker<'m> {
    pub module: &'m Module,
    liveness: &'m Liveness,
    /// The op that a refusal is about.
    pub current: Op,
    pub slots: FxHashMap<ir::Value, Slot>,
    pub cells: Vec<Cell>,
    pub depth: usize,
    /// How many ops were visited, to bound unrolling.
    pub steps: usize,
    /// The cells of inputs and state, with the tensors that they start as.
    lasting: Vec<(usize, Tensor)>,
    /// The mutable tensors that are overwritten somewhere.
    overwritten: FxHashSet<ir::Value>,
    changes_lists: bool,
    input_symbols: FxHashSet<Symbol>,
}

/// The position of the list that an op changes.
fn changed_list(id: OpId) -> Option<usize> {
    let is_list =
        |argument: &crate::ops::Argument| matches!(argument.ty, crate::ops::Type::List(_));
    (id.schema().arguments.iter()).position(|argument| argument.write && is_list(argument))
}

impl<'m> Walker<'m> {
    pub(super) fn new(module: &'m Module, function: Op, liveness: &'m Liveness) -> Self {
        let ops = module.walk(module.body(function, 0));
        let uncast = |&value: &ir::Value| {
            let cast = module.defined_by(value, Structural::StaticInfoCast)?;
            Some(module.operands(cast)[0])
        };
        let overwritten = (ops
            .iter()
            .filter(|&&op| module.is(op, Structural::Overwrite)))
        .flat_map(|&op| std::iter::successors(Some(module.operands(op)[1]), uncast))
        .collect();
        Self {
            module,
            liveness,
            current: function,
            slots: FxHashMap::default(),
            cells: Vec::new(),
            depth: 0,
            steps: 0,
            lasting: Vec::new(),
            overwritten,
            changes_lists: (ops.iter())
                .any(|&op| module.registry_op(op).and_then(changed_list).is_some()),
            input_symbols: FxHashSet::default(),
        }
    }

    pub(super) fn function(&mut self, function: Op, arguments: &Arguments) {
        let module = self.module;
        let body = module.body(function, 0);
        if module.regions(function)[0].len() > 1 {
            refuse!("a function of several blocks is not supported");
        }
        let mut slots = Vec::new();
        for (argument, &value) in arguments.all.iter().zip(module.arguments(body)) {
            let input = (argument.as_ref())
                .map(|argument| vocabulary::input(&argument.name, argument.dtype, argument.shape));
            let sizes = input.into_iter().flat_map(Tensor::shape);
            (self.input_symbols).extend(sizes.flat_map(|size| Element::from(size).uses().symbols));
            slots.push(match (input, module.tensor_type(value)) {
                (None, _) => Slot::Fixed(Value::None),
                (Some(input), None) => Slot::Fixed(input.item().into_value()),
                (Some(input), Some(ty)) if ty.kind == TensorKind::Mutable => {
                    self.lasting_cell(input)
                }
                (Some(input), Some(_)) => Slot::Fixed(Value::Tensor(input)),
            });
        }
        for result in self.block(body, slots) {
            output(self.read(&result));
        }
        for &(cell, first) in &self.lasting {
            let last = Tensor::bind(&self.cells[cell].value, "result");
            if last != first {
                vocabulary::write_back(first, last);
            }
        }
    }

    /// Lowers the ops of `block`, and returns what its terminator takes.
    pub(super) fn block(&mut self, block: Block, arguments: Vec<Slot>) -> Vec<Slot> {
        let module = self.module;
        (self.slots).extend(module.arguments(block).iter().copied().zip(arguments));
        for op in module.ops(block).filter(|&op| self.liveness.contains(op)) {
            self.enter(op);
            self.steps += 1;
            if module.next(op).is_none() {
                return self.operand_slots(op);
            }
            let results = self.op(op);
            self.define(op, results);
        }
        refuse!("a block does not end with a terminator")
    }

    /// Blames `op` for the nodes and the refusals that follow.
    pub(super) fn enter(&mut self, op: Op) {
        self.current = op;
        let (kind, location) = (self.module.kind(op), self.module.location(op));
        // Most ops are constants, which record nothing.
        if self.module.operands(op).is_empty()
            && self
                .module
                .attribute(op, "value")
                .is_some_and(|value| value.as_elements().is_none())
        {
            return;
        }
        let place = if location.is_unknown() {
            String::new()
        } else {
            location.without_folders().to_string()
        };
        let op = kind.to_string();
        vocabulary::set_origin(Origin {
            location: ir::Place(&location.clone().named(op.as_str())).to_string(),
            op,
            place,
        });
    }

    fn define(&mut self, op: Op, slots: Vec<Slot>) {
        let results = self.module.results(op);
        if results.len() != slots.len() {
            refuse!(
                "it gives {} values, but the model declares {}",
                slots.len(),
                results.len()
            );
        }
        for (&result, slot) in results.iter().zip(slots) {
            // Which of its results an op fills in depends on the device, so unused ones may differ.
            let is_ignored = results.len() > 1 && self.module.uses(result).is_empty();
            let slot = match slot {
                Slot::Fixed(value) if !is_ignored => {
                    Slot::Fixed(conform(value, self.module.ty(result)))
                }
                other => other,
            };
            self.slots.insert(result, slot);
        }
    }

    pub(super) fn operand_slots(&self, op: Op) -> Vec<Slot> {
        let slot = |value| match self.slots.get(value) {
            Some(slot) => slot.clone(),
            None => refuse!("an operand is used before it is defined"),
        };
        self.module.operands(op).iter().map(slot).collect()
    }

    pub(super) fn read(&self, slot: &Slot) -> Value {
        match slot {
            Slot::Fixed(value) => value.clone(),
            Slot::Cell(cell) => self.cells[*cell].value.clone(),
        }
    }

    /// Reads a value that something else will hold from now on.
    pub(super) fn share(&mut self, slot: &Slot) -> Value {
        if let Slot::Cell(cell) = slot {
            self.cells[*cell].shared = true;
        }
        self.read(slot)
    }

    fn cell(&mut self, value: Value) -> Slot {
        let (depth, shared) = (self.depth, false);
        self.cells.push(Cell {
            value,
            depth,
            shared,
        });
        Slot::Cell(self.cells.len() - 1)
    }

    fn lasting_cell(&mut self, tensor: Tensor) -> Slot {
        self.lasting.push((self.cells.len(), tensor));
        self.cell(Value::Tensor(tensor))
    }

    /// A value that nothing else holds yet.
    fn fresh(&mut self, value: Value) -> Slot {
        match value {
            Value::List(_) if self.changes_lists => self.cell(value),
            _ => Slot::Fixed(value),
        }
    }

    fn write(&mut self, slot: &Slot, value: Value) {
        match *slot {
            Slot::Cell(cell) if self.cells[cell].depth != self.depth => {
                refuse!(
                    "it changes a value from outside a branch or loop that is decided at run time"
                )
            }
            Slot::Cell(cell) if !self.cells[cell].shared => self.cells[cell].value = value,
            _ => refuse!("it changes a value that a view or a container shares"),
        }
    }

    fn op(&mut self, op: Op) -> Vec<Slot> {
        let operands = self.operand_slots(op);
        match *self.module.kind(op) {
            OpKind::Registry(id) => {
                let seed = self.module.attribute(op, ir::SEED);
                vocabulary::set_seed(seed.and_then(Attribute::as_int));
                self.registry_op(id, operands)
            }
            OpKind::Structural(structural) => self.structural_op(op, structural, operands),
            OpKind::Operator(_) | OpKind::Other(_) => refuse!("it is not supported"),
        }
    }

    fn registry_op(&mut self, id: OpId, operands: Vec<Slot>) -> Vec<Slot> {
        let schema = id.schema();
        match id {
            prim::UNCHECKED_CAST => return operands,
            prim::UNINITIALIZED => return vec![self.cell(Value::None)],
            prim::RAISEEXCEPTION => {
                require(false, self.raised_message(self.current));
                return Vec::new();
            }
            _ => {}
        }
        let changed = changed_list(id);
        let keeps_operands = changed.is_some() || id.aliasing() != Aliasing::Never;
        let value =
            |(position, slot): (usize, &Slot)| match keeps_operands && changed != Some(position) {
                true => self.share(slot),
                false => self.read(slot),
            };
        let values: Vec<Value> = operands.iter().enumerate().map(value).collect();
        let mut results = match id {
            prim::TUPLEINDEX => run(crate::ops::aten::__GETITEM___T, &values),
            _ => run(id, &values),
        };
        if let Some(position) = changed {
            self.write(&operands[position], results.swap_remove(0));
            return vec![operands[position].clone()];
        }
        let is_fresh =
            id != prim::TUPLEINDEX && schema.returns.iter().all(|result| result.alias.is_none());
        let slot = |value| {
            if is_fresh {
                self.fresh(value)
            } else {
                Slot::Fixed(value)
            }
        };
        results.into_iter().map(slot).collect()
    }

    /// What a `prim.RaiseException` says.
    pub(super) fn raised_message(&self, op: Op) -> String {
        match self.module.constant(self.module.operands(op)[0]) {
            Some(ir::Constant::Str(message)) => format!("the model raises an exception: {message}"),
            _ => "the model raises an exception".to_owned(),
        }
    }

    fn structural_op(&mut self, op: Op, structural: Structural, operands: Vec<Slot>) -> Vec<Slot> {
        use Structural as S;
        let module = self.module;
        let slot = match structural {
            S::If => return self.branch(op, &operands[0]),
            S::Loop => return self.repeat(op, operands),
            S::Derefine | S::StaticInfoCast | S::UnrealizedCast => return operands,
            S::TensorLiteral | S::ValueTensorLiteral => self.literal(op),
            S::ListConstruct | S::TupleConstruct => {
                let items = operands.iter().map(|item| self.share(item)).collect();
                self.fresh(Value::List(items))
            }
            S::ListUnpack | S::TupleUnpack => {
                let items = Vec::<Value>::bind(&self.read(&operands[0]), "operand");
                return items.into_iter().map(Slot::Fixed).collect();
            }
            S::CopyToTensor => self.cell(self.read(&operands[0])),
            S::CopyToValueTensor => Slot::Fixed(self.read(&operands[0])),
            S::Overwrite => {
                self.write(&operands[1], self.read(&operands[0]));
                return Vec::new();
            }
            S::RuntimeAssert => {
                let message = module.text_attribute(op, "message").unwrap_or_default();
                require(
                    Element::bind(&self.read(&operands[0]), "condition"),
                    message,
                );
                return Vec::new();
            }
            S::SymbolicInt => match declared_symbol(module, op) {
                Some(symbol) if self.input_symbols.contains(&symbol) => {
                    Slot::Fixed(vocabulary::SymInt::from(symbol).into_value())
                }
                _ => refuse!("its value is used, but no input's shape determines it"),
            },
            _ => match module
                .results(op)
                .first()
                .and_then(|&result| module.constant(result))
            {
                Some(constant) => Slot::Fixed(scalar_value(constant)),
                None => refuse!("it is not supported"),
            },
        };
        vec![slot]
    }

    /// A constant or, if something overwrites it, state that lasts from one call to the next.
    fn literal(&mut self, op: Op) -> Slot {
        let (module, result) = (self.module, self.module.result(op));
        let elements = module
            .literal(result)
            .unwrap_or_else(|| refuse!("it holds no tensor"));
        let data = elements.tensor().unwrap_or_else(|error| raise(error));
        match module.attribute(op, NAME).and_then(Attribute::as_str) {
            Some(name) if self.overwritten.contains(&result) => {
                self.lasting_cell(vocabulary::state(name, data))
            }
            None if self.overwritten.contains(&result) => {
                self.cell(Value::Tensor(vocabulary::constant(data)))
            }
            _ => Slot::Fixed(Value::Tensor(vocabulary::constant(data))),
        }
    }

    /// `slots` as values of the types that `values` declare.
    pub(super) fn conformed(&self, slots: Vec<Slot>, values: &[ir::Value]) -> Vec<Slot> {
        let slot = |(slot, ty): (Slot, Type)| match slot {
            Slot::Fixed(value) => Slot::Fixed(conform(value, &ty)),
            cell => cell,
        };
        slots
            .into_iter()
            .zip(self.module.types(values))
            .map(slot)
            .collect()
    }
}

/// Hands a result to the caller: a list item by item, and a number as a 0-d tensor.
fn output(value: Value) {
    match value {
        Value::Tensor(tensor) => vocabulary::output(tensor),
        Value::Scalar(number) => vocabulary::output(map(Dims::scalar(), |_| number)),
        Value::List(items) => items.into_iter().for_each(output),
        Value::None => {}
        Value::String(_) => refuse!("a model cannot return a string"),
    }
}
