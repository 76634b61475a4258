//! The ops of a function as it is built. Those that nothing comes to use are never printed.

use std::sync::Arc;

use indexmap::IndexMap;
use opsmith_runtime::{DType, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::constants::{is_large, literal_attribute};
use super::Writer;
use crate::loops::{Dims, Element, Number, Origin, TensorType};

/// An SSA value. Two of them may share a number, where the dialect spells their types alike.
#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub(super) number: u32,
    pub ty: TensorType,
    /// Whether it is a list of sizes of TOSA's own type, and not a tensor.
    pub(super) is_shape: bool,
}

impl Array {
    /// The same bits as another dtype.
    pub(crate) fn read_as(self, dtype: DType) -> Self {
        let ty = TensorType { dtype, ..self.ty };
        Self { ty, ..self }
    }

    /// The type of as many elements of this dtype as `shape` has.
    pub(crate) fn shaped(self, shape: impl Into<Dims>) -> TensorType {
        let shape = shape.into();
        TensorType { shape, ..self.ty }
    }
}

pub(super) struct Op {
    pub name: String,
    pub operands: Vec<Array>,
    pub results: Vec<Array>,
    pub attributes: String,
    pub regions: Vec<Block>,
    /// For a large constant, which has no attribute yet.
    pub weight: Option<Tensor>,
    pub origin: Arc<Origin>,
}

pub(crate) struct Block {
    pub(super) arguments: Vec<Array>,
    pub(super) ops: Vec<Op>,
    pub(super) results: Vec<Array>,
}

/// What is known of a value.
#[derive(Clone)]
pub(super) enum Source {
    /// Each element is this constant.
    Splat(Element),
    Data(Tensor),
    /// The name of the op that made it, and its first operand.
    Op(String, Array),
    Reshaped(Array),
}

/// A block that is still open.
#[derive(Default)]
struct Scope {
    ops: Vec<Op>,
    /// Its ops without regions, by their names, attributes, operands and types.
    shared: FxHashMap<(String, String, Vec<u32>, DType, Dims), Array>,
}

#[derive(Default)]
pub(super) struct Ops {
    scopes: Vec<Scope>,
    count: u32,
    pub sources: FxHashMap<u32, Source>,
}

impl Block {
    /// Drops the ops that no result depends on, and gives the values that come from outside.
    fn sweep(&mut self) -> Vec<Array> {
        let mut live: IndexMap<u32, Array> =
            self.results.iter().map(|it| (it.number, *it)).collect();
        let mut own: FxHashSet<u32> = self.arguments.iter().map(|it| it.number).collect();
        self.ops.reverse();
        self.ops.retain_mut(|op| {
            let is_live = op.results.iter().any(|it| live.contains_key(&it.number));
            if is_live {
                let outer = op.regions.iter_mut().flat_map(Self::sweep);
                live.extend(outer.chain(op.operands.clone()).map(|it| (it.number, it)));
                own.extend(op.results.iter().map(|it| it.number));
            }
            is_live
        });
        self.ops.reverse();
        live.into_values()
            .filter(|it| !own.contains(&it.number))
            .collect()
    }

    /// Hands each of `blocks` what any of them reads from outside, as further arguments.
    pub(super) fn isolate(blocks: &mut [Self]) -> Vec<Array> {
        let outer = blocks.iter_mut().flat_map(Self::sweep);
        let outer: IndexMap<u32, Array> = outer.map(|it| (it.number, it)).collect();
        for block in blocks {
            block.arguments.extend(outer.values());
        }
        outer.into_values().collect()
    }
}

impl Writer<'_> {
    fn fresh(&mut self, ty: TensorType) -> Array {
        self.ops.count += 1;
        Array {
            number: self.ops.count,
            ty,
            is_shape: false,
        }
    }

    fn scope(&mut self) -> &mut Scope {
        self.ops.scopes.last_mut().expect("a block is open")
    }

    /// A block with arguments of `types`, which hands out what `body` gives.
    pub(crate) fn block(
        &mut self,
        types: &[TensorType],
        body: impl FnOnce(&mut Self, &[Array]) -> Vec<Array>,
    ) -> Block {
        let arguments: Vec<_> = types.iter().map(|&ty| self.fresh(ty)).collect();
        self.ops.scopes.push(Scope::default());
        let results = self.nested(|writer| body(writer, &arguments));
        let ops = self.ops.scopes.pop().unwrap_or_default().ops;
        let mut block = Block {
            arguments,
            ops,
            results,
        };
        if self.ops.scopes.is_empty() {
            block.sweep();
            self.refuse_flaws(&block);
        }
        block
    }

    /// Refuses the first op of a type that the dialect does not have.
    fn refuse_flaws(&mut self, block: &Block) {
        let flaw = |arrays: &[Array]| {
            let mut tensors = arrays.iter().filter(|it| !it.is_shape);
            tensors.find_map(|it| self.target.flaw(it.ty))
        };
        let mut pending: Vec<&Op> = block.ops.iter().rev().collect();
        while let Some(op) = pending.pop() {
            // A weight is blamed on the op that reads it.
            let results = if op.operands.is_empty() {
                &[][..]
            } else {
                &op.results
            };
            if let Some(flaw) = flaw(&op.operands).or_else(|| flaw(results)) {
                self.origin = op.origin.clone();
                self.lacks(flaw);
            }
            pending.extend(op.regions.iter().flat_map(|region| region.ops.iter().rev()));
        }
        for (output, result) in self.graph.outputs.iter().zip(&block.results) {
            if let Some(flaw) = flaw(&[*result]) {
                self.origin = self.stored(output.tensor).origin.clone();
                self.lacks(flaw);
            }
        }
    }

    pub(crate) fn op_with_regions(
        &mut self,
        (name, attributes): (&str, &str),
        operands: &[Array],
        regions: Vec<Block>,
        types: &[TensorType],
    ) -> Vec<Array> {
        let results: Vec<_> = types.iter().map(|&ty| self.fresh(ty)).collect();
        let op = Op {
            name: name.to_owned(),
            operands: operands.to_vec(),
            results: results.clone(),
            attributes: attributes.to_owned(),
            regions,
            weight: None,
            origin: self.origin.clone(),
        };
        self.scope().ops.push(op);
        results
    }

    /// An op with one result, unless the block has an equal one.
    pub(crate) fn op(
        &mut self,
        name: &str,
        operands: &[Array],
        attributes: &str,
        ty: TensorType,
    ) -> Array {
        let numbers = operands.iter().map(|it| it.number).collect();
        let key = (
            name.to_owned(),
            attributes.to_owned(),
            numbers,
            ty.dtype,
            ty.shape,
        );
        if let Some(&known) = self.scope().shared.get(&key) {
            return known;
        }
        let result = self.op_with_regions((name, attributes), operands, Vec::new(), &[ty])[0];
        self.scope().shared.insert(key, result);
        let source = operands
            .first()
            .map(|&first| Source::Op(name.to_owned(), first));
        (self.ops.sources).extend(source.map(|source| (result.number, source)));
        result
    }

    /// As [`op`](Self::op), for one without operands that gives a list of `length` sizes.
    pub(crate) fn shape_op(&mut self, name: &str, attributes: &str, length: usize) -> Array {
        let (dtype, shape) = (DType::I64, [length].into());
        let mut result = self.op(name, &[], attributes, TensorType { dtype, shape });
        result.is_shape = true;
        if let Some(op) = self
            .scope()
            .ops
            .last_mut()
            .filter(|op| op.results[0].number == result.number)
        {
            op.results[0] = result;
        }
        result
    }

    /// The operand from which the op `name` made `array`, if it did.
    pub(crate) fn made_by(&self, array: Array, name: &str) -> Option<Array> {
        match self.ops.sources.get(&array.number)? {
            Source::Op(own, operand) if own == name => Some(*operand),
            _ => None,
        }
    }

    /// The constant that each element of `array` is, if that is known.
    pub(crate) fn splat_of(&self, array: Array) -> Option<Element> {
        match self.ops.sources.get(&array.number)? {
            Source::Splat(value) => Some(value.bitcast(array.ty.dtype)),
            _ => None,
        }
    }

    fn literal(&mut self, value: &str, ty: TensorType) -> Array {
        let syntax = self.target.syntax();
        let [name, attribute] = syntax.constant;
        let spelled = syntax.tensor_type(ty);
        self.op(name, &[], &format!("{attribute} = {value} : {spelled}"), ty)
    }

    /// The constant `value` all over a static `shape`.
    pub(crate) fn splat(&mut self, value: Element, shape: impl Into<Dims>) -> Array {
        let (dtype, shape) = (value.dtype(), shape.into());
        let number = (self.target.syntax().number)(dtype, value.as_number().unwrap_or_default());
        let result = self.literal(&format!("dense<{number}>"), TensorType { dtype, shape });
        (self.ops.sources).insert(result.number, Source::Splat(value.weak_if(false)));
        result
    }

    pub(crate) fn constant(&mut self, data: Tensor) -> Array {
        let (dtype, shape) = (data.dtype(), Dims::from(data.shape()));
        let ty = TensorType { dtype, shape };
        let result = if data.bytes().len() <= dtype.size() {
            let number = Number::read(dtype, data.bytes(), 0).unwrap_or_default();
            return self.splat(Element::constant(dtype, number), shape);
        } else if is_large(&data) {
            // It may become an argument, so it is defined where those are.
            let result = self.fresh(ty);
            self.ops.scopes[0].ops.push(Op {
                name: self.target.syntax().constant[0].to_owned(),
                operands: Vec::new(),
                results: vec![result],
                attributes: String::new(),
                regions: Vec::new(),
                weight: Some(data.clone()),
                origin: self.origin.clone(),
            });
            result
        } else {
            self.literal(&literal_attribute(&data, self.target.syntax().number), ty)
        };
        self.ops.sources.insert(result.number, Source::Data(data));
        result
    }
}
