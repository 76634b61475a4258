//! The ops under construction, with the symbolic shape of each tensor that they give.

use opsmith_runtime::{DType, Tensor};
use rustc_hash::FxHashMap;

use crate::front::passes::decompose::replay::Replay;
use crate::ir::{self, Block, Elements, Op, Position, Structural, TensorKind, Type};
use crate::loops::vocabulary::Value;
use crate::loops::{
    Dims, Element, Graph, Kind, Predicate, SymInt, Symbol, TensorId, TensorType, Variable,
};
use crate::ops::{OpId, aten};

#[derive(Clone, Copy)]
pub(super) struct Part {
    pub value: ir::Value,
    pub dtype: DType,
    pub shape: Dims,
}

/// A loop nest. The part for an expression in it is 0-d, or has an axis for each loop, of size 1
/// where the expression does not depend on that loop.
pub(super) struct Nest {
    pub loops: Vec<Variable>,
    /// The accumulators.
    pub bound: FxHashMap<Element, Part>,
    /// Whether a guard protects the loads, which therefore may be out of bounds.
    pub is_guarded: bool,
    /// By the expression, and whether it is guarded.
    pub written: FxHashMap<(Element, bool), Part>,
}

impl Nest {
    pub(super) fn new(loops: &[Variable]) -> Self {
        Self {
            loops: loops.to_vec(),
            bound: FxHashMap::default(),
            is_guarded: false,
            written: FxHashMap::default(),
        }
    }

    /// The shape of a part that depends on `variables` alone.
    pub(super) fn shape_along(&self, variables: &[Variable]) -> Dims {
        let size = |it: &Variable| {
            if variables.contains(it) {
                it.extent
            } else {
                1.into()
            }
        };
        self.loops.iter().map(size).collect()
    }
}

pub(super) struct Writer<'a, 'm> {
    pub replay: &'a mut Replay<'m>,
    pub graph: &'a Graph,
    pub tensors: FxHashMap<TensorId, Part>,
}

fn tensor_type(dtype: DType, shape: Dims) -> Type {
    Type::vtensor(shape, dtype).without_symbols()
}

/// torch-mlir computes on no wider unsigned integer than a byte, and on no 8-bit float.
fn is_plain(dtype: DType) -> bool {
    dtype.float8().is_none() && !matches!(dtype, DType::U16 | DType::U32 | DType::U64)
}

impl<'a, 'm> Writer<'a, 'm> {
    pub(super) fn new(replay: &'a mut Replay<'m>, graph: &'a Graph) -> Self {
        Self {
            replay,
            graph,
            tensors: FxHashMap::default(),
        }
    }

    /// One that a node has given, or an operand, or the result of an op that stayed whole.
    pub(super) fn tensor(&self, id: TensorId) -> Option<Part> {
        let TensorType { dtype, shape } = self.graph.tensors[id];
        let given = |(known, value): &(Value, ir::Value)| {
            let value = *value;
            matches!(known, Value::Tensor(tensor) if tensor.id() == id && tensor.dtype() == dtype)
                .then_some(Part {
                    value,
                    dtype,
                    shape,
                })
        };
        (self.tensors.get(&id).copied()).or_else(|| self.replay.known.iter().find_map(given))
    }

    pub(super) fn all_of(&self, ids: &[TensorId]) -> Option<Vec<Part>> {
        ids.iter().map(|&id| self.tensor(id)).collect()
    }

    pub(super) fn bind(&mut self, symbol: Symbol, value: ir::Value) {
        let number = Value::Scalar(SymInt::from(symbol).into());
        self.replay.known.push((number, value));
    }

    /// The first result of an op that the back end takes. A second one holds positions.
    pub(super) fn op(
        &mut self,
        id: OpId,
        operands: &[ir::Value],
        dtype: DType,
        shape: Dims,
    ) -> Option<Part> {
        (id.torch_mlir()?.lowered && is_plain(dtype)).then_some(())?;
        let types = [dtype, DType::I64].map(|dtype| tensor_type(dtype, shape));
        let types = types.into_iter().take(id.schema().returns.len());
        let op = self.replay.builder.call(id, operands, types).ok()?;
        let value = self.replay.builder.module.results(op)[0];
        Some(Part {
            value,
            dtype,
            shape,
        })
    }

    pub(super) fn literal(&mut self, data: Tensor) -> Option<Part> {
        let (dtype, shape) = (data.dtype(), Dims::from(data.shape()));
        let value = (self.replay.builder).literal(TensorKind::Value, Elements::dense(data));
        is_plain(dtype).then_some(Part {
            value,
            dtype,
            shape,
        })
    }

    pub(super) fn numbers(&mut self, sizes: impl Into<Dims>) -> Option<Vec<ir::Value>> {
        (sizes.into().into_iter().map(|size| self.replay.size(size))).collect()
    }

    pub(super) fn list(&mut self, sizes: impl Into<Dims>) -> Option<ir::Value> {
        let items = self.numbers(sizes)?;
        Some(self.replay.builder.list(Type::Int, &items))
    }

    /// `part` as `shape`, by an op that takes that shape.
    fn resized(&mut self, id: OpId, part: Part, shape: Dims) -> Option<Part> {
        if shape == part.shape {
            return Some(part);
        }
        let operands = [part.value, self.list(shape)?];
        self.op(id, &operands, part.dtype, shape)
    }

    pub(super) fn reshaped(&mut self, part: Part, shape: impl Into<Dims>) -> Option<Part> {
        self.resized(aten::VIEW, part, shape.into())
    }

    pub(super) fn broadcast(&mut self, part: Part, shape: Dims) -> Option<Part> {
        self.resized(aten::BROADCAST_TO, part, shape)
    }

    pub(super) fn as_bool(&mut self, part: Part) -> ir::Value {
        (self.replay.builder).value(aten::BOOL_TENSOR, &[part.value], Type::Bool)
    }

    /// A condition that depends on no loop, as a `!torch.bool`.
    pub(super) fn truth(&mut self, condition: Element) -> Option<ir::Value> {
        if let Kind::Compare(predicate, a, b) = condition.kind()
            && let Some(sizes) = a.as_index().zip(b.as_index())
            && let Some(operands) = self.numbers([sizes.0, sizes.1])
        {
            let id = match predicate {
                Predicate::Equal => aten::EQ_INT,
                Predicate::NotEqual => aten::NE_INT,
                Predicate::Less => aten::LT_INT,
                Predicate::LessOrEqual => aten::LE_INT,
            };
            return Some(self.replay.builder.value(id, &operands, Type::Bool));
        }
        let part = self.element(&mut Nest::new(&[]), condition)?;
        Some(self.as_bool(part))
    }

    /// Adds an op whose regions `fill` makes, unless that fails.
    pub(super) fn with_regions(
        &mut self,
        kind: Structural,
        operands: &[ir::Value],
        types: &[TensorType],
        fill: impl FnOnce(&mut Self, Op) -> Option<()>,
    ) -> Option<Vec<Part>> {
        let results = types.iter().map(|ty| tensor_type(ty.dtype, ty.shape));
        let op = self.replay.builder.op(kind, operands, results);
        if fill(self, op).is_none() {
            self.replay.builder.module.erase(op);
            return None;
        }
        let results = self.replay.builder.module.results(op).iter().zip(types);
        let part = |(&value, &TensorType { dtype, shape })| Part {
            value,
            dtype,
            shape,
        };
        Some(results.map(part).collect())
    }

    /// Has `work` add its ops to `block`, outside which its numbers are not at hand.
    pub(super) fn inside<T>(&mut self, block: Block, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.replay.builder.position, Position::End(block));
        let count = self.replay.known.len();
        let result = work(self);
        self.replay.known.truncate(count);
        self.replay.builder.position = outer;
        result
    }

    /// A `prim.Loop`, which ends early once the carried flag at `proceed` is false.
    pub(super) fn carry(
        &mut self,
        (counter, count): (Symbol, SymInt),
        initial: &[Part],
        proceed: Option<usize>,
        body: impl FnOnce(&mut Self, Vec<Part>) -> Option<Vec<Part>>,
    ) -> Option<Vec<Part>> {
        let always = self.replay.builder.bool(true);
        let flagged = |this: &mut Self, parts: &[Part]| {
            let flag = proceed.map_or(always, |position| this.as_bool(parts[position]));
            let values = parts.iter().map(|part| part.value);
            [flag].into_iter().chain(values).collect::<Vec<_>>()
        };
        let operands = [vec![self.replay.size(count)?], flagged(self, initial)].concat();
        let of = |&Part { dtype, shape, .. }| TensorType { dtype, shape };
        let types: Vec<_> = initial.iter().map(of).collect();
        self.with_regions(Structural::Loop, &operands, &types, |this, op| {
            let module = &mut *this.replay.builder.module;
            let block = module.add_region(op, [Type::Int]);
            let argument = |part: &Part| Part {
                value: module.add_argument(block, tensor_type(part.dtype, part.shape)),
                ..*part
            };
            let carried = initial.iter().map(argument).collect();
            let trip = module.arguments(block)[0];
            this.inside(block, |this| {
                this.bind(counter, trip);
                let next = body(this, carried)?;
                let operands = flagged(this, &next);
                (this.replay.builder).op(Structural::LoopCondition, &operands, []);
                Some(())
            })
        })
    }
}
