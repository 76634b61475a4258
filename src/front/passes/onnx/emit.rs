//! Adds torch ops to the function that is being converted on this thread.

use std::cell::RefCell;
use std::collections::BTreeSet;

use opsmith_runtime::{DType, Error};
use rustc_hash::{FxHashMap, FxHashSet};

use super::operand::Operand;
use super::sizes::Origin;
use super::tensor::Tensor;
use crate::front::import::numbers::{item_type, scalar_overload};
use crate::ir::{self, Builder, Elements, Module, Op, Position, Structural, TensorKind, Type};
use crate::loops::vocabulary::{self, IntoValue, Value, result_type};
use crate::loops::{Dims, Element, Symbol, refuse};
use crate::ops::{self, OpId, aten};

/// The most nodes that unrolled loops and second attempts may add.
const MAX_REPEATED: usize = 200_000;
/// Ranks that depend on the inputs may add so many copies of the function, and so many nodes.
const MAX_SIDES: usize = 4;
const MAX_SIDE_NODES: usize = 2000;

/// How the function gets a tensor. All but the first add their ops only if something uses them.
#[derive(Clone)]
pub(super) enum Source {
    Value(ir::Value),
    Literal(Elements),
    /// A vector of `int64` formulas.
    Sizes(Dims),
}

/// What the conversion knows about the function's values, and their types do not say.
#[derive(Default)]
pub(super) struct Notes {
    /// The shape of each tensor but the literals.
    pub shapes: FxHashMap<ir::Value, Dims>,
    /// The widenings and roundings of 16-bit floats around each entry.
    pub implicit_casts: FxHashSet<ir::Value>,
}

/// What holds in the function, or in one open region.
#[derive(Default)]
pub(super) struct Scope {
    /// The numbers that are at hand.
    pub numbers: FxHashMap<Element, Origin>,
    /// What each value of the onnx ops has become.
    pub operands: FxHashMap<ir::Value, Operand>,
    /// The value that each of these conditions has here.
    pub answers: FxHashMap<Element, bool>,
}

/// What tells the ranks of the outputs, where those depend on the inputs.
#[derive(Default)]
pub(super) struct Hints {
    /// Each symbol of the inputs, with its value in the inputs at hand.
    pub sizes: FxHashMap<Symbol, Option<i64>>,
    /// The inputs at hand that hold a few bools or integers, and so may be compiled in.
    pub switches: BTreeSet<usize>,
    /// What the model declares for each output.
    pub ranks: Vec<Option<usize>>,
}

pub(super) struct Emitter {
    pub module: Module,
    pub function: Op,
    /// Ops from this one on are the emitter's own.
    pub first_new: Op,
    pub position: Position,
    /// The onnx op that new ops and refusals belong to.
    pub current: Op,
    /// How many more nodes may be converted.
    budget: usize,
    /// How many more nodes may be converted for the sides of conditions that they do not belong to.
    spare: usize,
    pub sources: FxHashMap<Tensor, Source>,
    /// The tensors that depend on nothing but constants and sizes.
    pub foldable: FxHashSet<Tensor>,
    /// The function's, then that of each open region.
    pub scopes: Vec<Scope>,
    /// The condition that the latest refusal asks to have decided.
    pub question: Option<Element>,
    pub hints: Hints,
    /// The branches and loops under construction, outermost first.
    pub open: Vec<Op>,
    /// Whether any code runs only sometimes.
    pub branches: bool,
    /// How many random ops there are.
    pub draws: usize,
    /// The inputs that would have had to be constants.
    pub needed: BTreeSet<usize>,
    pub notes: Notes,
}

thread_local! {
    static EMITTER: RefCell<Option<Emitter>> = const { RefCell::new(None) };
}

/// Calls do not nest, so `action` cannot use [`Tensor`]'s ops.
pub(super) fn with<T>(action: impl FnOnce(&mut Emitter) -> T) -> T {
    EMITTER.with_borrow_mut(|slot| action(slot.as_mut().expect("a function is being converted")))
}

pub(super) fn with_emitter<T>(emitter: Emitter, work: impl FnOnce() -> T) -> (Emitter, T) {
    EMITTER.set(Some(emitter));
    let result = work();
    (EMITTER.take().expect("conversions do not nest"), result)
}

pub(super) fn tensor_type(tensor: Tensor) -> Type {
    Type::vtensor(tensor.shape(), tensor.dtype()).without_symbols()
}

impl Emitter {
    pub(super) fn new(mut module: Module, function: Op, hints: Hints) -> Self {
        let size = module.walk(module.body(function, 0)).len();
        Self {
            first_new: marker(&mut module),
            position: Position::End(module.body(function, 0)),
            module,
            function,
            current: function,
            budget: size + MAX_REPEATED,
            spare: MAX_SIDES * size + MAX_SIDE_NODES,
            sources: FxHashMap::default(),
            foldable: FxHashSet::default(),
            scopes: vec![Scope::default()],
            question: None,
            hints,
            open: Vec::new(),
            branches: false,
            draws: 0,
            needed: BTreeSet::new(),
            notes: Notes::default(),
        }
    }

    pub(super) fn enter(&mut self, op: Op) {
        self.current = op;
        self.spend();
    }

    pub(super) fn spend(&mut self) {
        self.budget = (self.budget.checked_sub(1))
            .unwrap_or_else(|| refuse!("its loops unroll to too many nodes"));
    }

    /// Whether one more node may be converted twice.
    pub(super) fn spend_on_a_side(&mut self) -> bool {
        self.spare = self.spare.saturating_sub(1);
        self.spare > 0
    }

    /// Whether a refusal is about more than the path that it came from. `needs` inputs were needed before.
    pub(super) fn is_stuck(&self, needs: usize) -> bool {
        self.budget == 0 || self.question.is_some() || self.needed.len() > needs
    }

    /// A refusal of `op`, for the message of a check.
    pub(super) fn describe(&self, op: Op, error: &Error) -> String {
        let (place, kind) = (
            self.module.location(op).without_folders(),
            self.module.kind(op),
        );
        format!("{place}: {kind}: {}", error.cause())
    }

    /// Fails the call unless the bool `truth` is as `expected`.
    pub(super) fn assert(&mut self, truth: ir::Value, expected: bool, message: &str) {
        let mut builder = self.builder();
        let truth = if expected {
            truth
        } else {
            builder.value(aten::__NOT__, &[truth], Type::Bool)
        };
        let op = builder.op(Structural::RuntimeAssert, &[truth], []);
        // The final graph numbers its sizes anew, and must not take these for its own.
        let message = ir::Attribute::string(message.replace("n#", "scratch#"));
        self.module.set_attribute(op, "message", message);
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function's stays open")
    }

    pub(super) fn builder(&mut self) -> Builder<'_> {
        Builder {
            location: self.module.location(self.current).clone(),
            position: self.position,
            module: &mut self.module,
        }
    }

    /// Says that `value` holds `scratch`, and so knows its sizes.
    pub(super) fn define(&mut self, scratch: vocabulary::Tensor, value: ir::Value) -> Tensor {
        let tensor = Tensor(scratch);
        self.sources.entry(tensor).or_insert(Source::Value(value));
        self.notes.shapes.insert(value, scratch.shape());
        for (axis, size) in scratch.shape().into_iter().enumerate() {
            if size.as_constant().is_none() {
                self.learn(size.into(), Origin::Size(value, axis));
            }
        }
        tensor
    }

    pub(super) fn tensor(&mut self, tensor: Tensor) -> ir::Value {
        match self.sources[&tensor].clone() {
            Source::Value(value) => value,
            Source::Literal(elements) => {
                // Outside every region, so that all later ops can use it.
                let outside = self.open.first().map(|&op| Position::Before(op));
                let mut builder = self.builder();
                builder.position = outside.unwrap_or(builder.position);
                let value = builder.literal(TensorKind::Value, elements);
                self.sources.insert(tensor, Source::Value(value));
                value
            }
            Source::Sizes(sizes) => {
                let items: Vec<_> = sizes
                    .into_iter()
                    .map(|size| self.number(size.into()))
                    .collect();
                let mut builder = self.builder();
                let (list, dtype) = (builder.list(Type::Int, &items), builder.dtype(DType::I64));
                let operands = [list, dtype, builder.none(), builder.bool(false)];
                builder.value(aten::TENSOR, &operands, tensor_type(tensor))
            }
        }
    }

    /// The function's value for an argument of type `declared`.
    fn operand(&mut self, value: &Value, declared: ops::Type) -> ir::Value {
        match (value, declared.required()) {
            (Value::None, _) => self.builder().none(),
            (Value::String(text), _) => self.builder().string(text),
            (Value::Tensor(tensor), _) => self.tensor(Tensor(*tensor)),
            (Value::Scalar(number), ops::Type::Float) => self.number(number.to(DType::F64)),
            (Value::Scalar(number), _) => self.number(*number),
            (Value::List(items), declared) => {
                let item = match declared {
                    ops::Type::List(&item) => item,
                    other => other,
                };
                let items: Vec<_> = items
                    .iter()
                    .map(|value| self.operand(value, item))
                    .collect();
                (self.builder()).list(item_type(item, TensorKind::Value), &items)
            }
        }
    }

    fn is_foldable(&self, value: &Value) -> bool {
        match value {
            Value::Tensor(tensor) => self.foldable.contains(&Tensor(*tensor)),
            Value::List(items) => items.iter().all(|item| self.is_foldable(item)),
            _ => true,
        }
    }

    fn add(&mut self, id: OpId, operands: &[Value], results: &[Value]) {
        let is_at_hand = |result: &Value| match result {
            Value::Tensor(tensor) => self.sources.contains_key(&Tensor(*tensor)),
            Value::Scalar(number) => number.as_number().is_some(),
            _ => false,
        };
        // This drops the ops that change nothing: a cast to the same type, a whole slice.
        if !results.is_empty() && results.iter().all(is_at_hand) {
            return;
        }
        self.draws += usize::from(id.is_random() && id != aten::SCALED_DOT_PRODUCT_ATTENTION);
        let is_foldable = !id.is_random() && operands.iter().all(|one| self.is_foldable(one));
        let arguments = operands.iter().zip(&id.schema().arguments);
        let operands: Vec<_> = arguments
            .map(|(value, argument)| self.operand(value, argument.ty))
            .collect();
        let types = results.iter().map(|result| match result {
            Value::Tensor(tensor) => tensor_type(Tensor(*tensor)),
            Value::Scalar(number) if number.dtype() == DType::Bool => Type::Bool,
            Value::Scalar(number) if number.dtype().is_float() => Type::Float,
            Value::Scalar(_) => Type::Int,
            other => refuse!("{id} gives {}, which an entry cannot use", other.describe()),
        });
        let op = self.builder().op(id, &operands, types);
        for (result, value) in results.iter().zip(self.module.results(op).to_vec()) {
            match *result {
                Value::Tensor(scratch) => {
                    let tensor = self.define(scratch, value);
                    self.foldable.extend(is_foldable.then_some(tensor));
                }
                Value::Scalar(number) => self.learn(number, Origin::Value(value)),
                _ => {}
            }
        }
    }
}

/// Adds a torch op. A number that stands for a tensor selects the `Scalar` overload, or else becomes
/// a tensor of the dtype that the operands promote to.
pub(super) fn call(mut id: OpId, operands: &[Value]) -> Vec<Value> {
    let mut operands = operands.to_vec();
    let takes_tensor = |id: OpId, position: usize| {
        id.schema().arguments[position].ty.required() == ops::Type::Tensor
    };
    let tensors = (0..operands.len()).filter(|&position| takes_tensor(id, position));
    let promoted: Vec<Value> = tensors.map(|position| operands[position].clone()).collect();
    for (position, operand) in operands.iter_mut().enumerate() {
        let (&mut Value::Scalar(number), true) = (&mut *operand, takes_tensor(id, position)) else {
            continue;
        };
        match scalar_overload(id, position).filter(|other| other.has_entry()) {
            Some(overload) => id = overload,
            None => *operand = Tensor::scalar(number, result_type(&promoted)).into_value(),
        }
    }
    let results = ops::call(id, &operands);
    with(|emitter| emitter.add(id, &operands, &results));
    results
}

/// The result of the one random op that `draw` calls, which gets the node's seed if it has one.
pub(crate) fn seeded(seed: Option<i64>, draw: impl FnOnce() -> Tensor) -> Tensor {
    let tensor = draw();
    with(|emitter| {
        if let (Some(seed), Some(&Source::Value(value))) = (seed, emitter.sources.get(&tensor))
            && let Some(op) = emitter.module.defining_op(value)
        {
            (emitter.module).set_attribute(op, ir::SEED, ir::Attribute::int(seed));
        }
    });
    tensor
}

/// An op that is newer than all of `module`'s, and is in no block.
pub(super) fn marker(module: &mut Module) -> Op {
    let top = module.top();
    let op = Builder::at_end(module, top).op(Structural::ConstantNone, &[], []);
    module.erase(op);
    op
}
