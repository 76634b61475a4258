//! Copying ops and blocks within a module.

use rustc_hash::FxHashMap;

use super::{Block, Builder, Op, Position, Value};

/// Which value stands for which in a copy. A value that it lacks stands for itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct ValueMap {
    values: FxHashMap<Value, Value>,
    blocks: FxHashMap<Block, Block>,
}

impl ValueMap {
    pub(crate) fn insert(&mut self, old: Value, new: Value) {
        self.values.insert(old, new);
    }

    pub(crate) fn insert_all(&mut self, old: &[Value], new: &[Value]) {
        self.values
            .extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub(crate) fn get(&self, old: Value) -> Value {
        self.values.get(&old).copied().unwrap_or(old)
    }

    pub(crate) fn get_all(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.get(value)).collect()
    }
}

impl Builder<'_> {
    /// Inserts a copy of `op` and its regions, and records the copied values in `map`.
    pub(crate) fn clone_op(&mut self, op: Op, map: &mut ValueMap) -> Op {
        let module = &mut *self.module;
        let copy = module.create(module.kind(op).clone(), module.location(op).clone());
        *module.attributes_mut(copy) = module.attributes(op).clone();
        module.set_operands(copy, &map.get_all(module.operands(op)));
        let successors = module.successors(op).iter();
        let successors = successors.map(|block| *map.blocks.get(block).unwrap_or(block));
        module.set_successors(copy, successors.collect());
        for old in module.results(op).to_vec() {
            let new = module.add_result(copy, module.ty(old).clone());
            if let Some(layout) = module.layout(old) {
                module.set_layout(new, layout.clone());
            }
            map.insert(old, new);
        }
        for blocks in module.regions(op).to_vec() {
            let copies: Vec<Block> = blocks.iter().map(|_| module.create_block(copy)).collect();
            for (&old, &new) in blocks.iter().zip(&copies) {
                map.blocks.insert(old, new);
                for argument in module.arguments(old).to_vec() {
                    let value = module.add_argument(new, module.ty(argument).clone());
                    if let Some(layout) = module.layout(argument) {
                        module.set_layout(value, layout.clone());
                    }
                    map.insert(argument, value);
                }
            }
            for (&old, &new) in blocks.iter().zip(&copies) {
                for inner in module.ops(old).collect::<Vec<_>>() {
                    Builder::new(module, Position::End(new)).clone_op(inner, map);
                }
            }
            module.add_blocks(copy, copies);
        }
        self.insert(copy);
        copy
    }

    /// Inserts a copy of `block`, less its terminator, with `arguments` for the block's own.
    /// Returns the copies of the terminator's operands.
    pub(crate) fn inline_block(
        &mut self,
        block: Block,
        arguments: &[Value],
        map: &mut ValueMap,
    ) -> Vec<Value> {
        map.insert_all(self.module.arguments(block), arguments);
        let mut ops: Vec<Op> = self.module.ops(block).collect();
        let Some(terminator) = ops.pop() else {
            return Vec::new();
        };
        for op in ops {
            self.clone_op(op, map);
        }
        map.get_all(self.module.operands(terminator))
    }
}
