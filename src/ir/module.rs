//! The arena that holds ops, values and blocks, and the edits that keep its links in step.

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::{Attribute, Attributes, Location, OpKind, Structural, Type};
use crate::loops::SymInt;

/// An op in a [`Module`]. Handles are never reused, so they suit `SecondaryMap` keys.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Op(u32);
entity_impl!(Op, "op");

/// An op's result or a block's argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Value(u32);
entity_impl!(Value, "value");

/// Arguments and a sequence of ops. A region is a list of blocks, nearly always just one.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Block(u32);
entity_impl!(Block, "block");

/// Where a value comes from, with its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Definition {
    Result(Op, usize),
    Argument(Block, usize),
}

/// Operand number `index` of `op`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Use {
    pub(crate) op: Op,
    pub(crate) index: usize,
}

/// A place for an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Start(Block),
    End(Block),
    Before(Op),
    After(Op),
}

/// The strides and storage offset, in elements, that eager PyTorch gave a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) strides: Vec<SymInt>,
    pub(crate) offset: SymInt,
}

#[derive(Clone, Debug)]
struct OpData {
    kind: OpKind,
    operands: Vec<Value>,
    /// Where each operand's use list mentions this op, so that a use is dropped in constant time.
    use_slots: Vec<usize>,
    results: Vec<Value>,
    attributes: Attributes,
    regions: Vec<Vec<Block>>,
    successors: Vec<Block>,
    location: Location,
    parent: Option<Block>,
    previous: Option<Op>,
    next: Option<Op>,
}

#[derive(Clone, Debug)]
struct ValueData {
    ty: Type,
    definition: Definition,
    uses: Vec<Use>,
}

#[derive(Clone, Debug)]
struct BlockData {
    owner: Op,
    arguments: Vec<Value>,
    first: Option<Op>,
    last: Option<Op>,
}

/// A whole program: a `builtin.module` op and everything inside it.
#[derive(Clone, Debug)]
pub(crate) struct Module {
    ops: PrimaryMap<Op, OpData>,
    values: PrimaryMap<Value, ValueData>,
    blocks: PrimaryMap<Block, BlockData>,
    layouts: FxHashMap<Value, Layout>,
    root: Op,
}

impl Default for Module {
    fn default() -> Self {
        Self::new()
    }
}

/// Reading.
impl Module {
    /// The `builtin.module` op, which holds the module's attributes.
    pub(crate) fn root(&self) -> Op {
        self.root
    }

    /// The block that holds the functions.
    pub(crate) fn top(&self) -> Block {
        self.body(self.root, 0)
    }

    pub(crate) fn kind(&self, op: Op) -> &OpKind {
        &self.ops[op].kind
    }

    pub(crate) fn operands(&self, op: Op) -> &[Value] {
        &self.ops[op].operands
    }

    pub(crate) fn results(&self, op: Op) -> &[Value] {
        &self.ops[op].results
    }

    /// The first result, which must exist.
    pub(crate) fn result(&self, op: Op) -> Value {
        self.ops[op].results[0]
    }

    pub(crate) fn attributes(&self, op: Op) -> &Attributes {
        &self.ops[op].attributes
    }

    pub(crate) fn attribute(&self, op: Op, name: &str) -> Option<&Attribute> {
        self.ops[op].attributes.get(name)
    }

    pub(crate) fn location(&self, op: Op) -> &Location {
        &self.ops[op].location
    }

    /// Each region's blocks.
    pub(crate) fn regions(&self, op: Op) -> &[Vec<Block>] {
        &self.ops[op].regions
    }

    /// The first block of a region, which must exist.
    pub(crate) fn body(&self, op: Op, region: usize) -> Block {
        self.ops[op].regions[region][0]
    }

    /// The blocks that a branch may go to.
    pub(crate) fn successors(&self, op: Op) -> &[Block] {
        &self.ops[op].successors
    }

    /// The block that holds `op`; `None` for the root and for erased ops.
    pub(crate) fn parent_block(&self, op: Op) -> Option<Block> {
        self.ops[op].parent
    }

    pub(crate) fn is_erased(&self, op: Op) -> bool {
        self.ops[op].parent.is_none() && op != self.root
    }

    pub(crate) fn next(&self, op: Op) -> Option<Op> {
        self.ops[op].next
    }

    pub(crate) fn previous(&self, op: Op) -> Option<Op> {
        self.ops[op].previous
    }

    /// The op that has `block` in one of its regions.
    pub(crate) fn owner(&self, block: Block) -> Op {
        self.blocks[block].owner
    }

    pub(crate) fn arguments(&self, block: Block) -> &[Value] {
        &self.blocks[block].arguments
    }

    /// The ops directly in `block`, in order. Collect them to edit while going through them.
    pub(crate) fn ops(&self, block: Block) -> impl Iterator<Item = Op> + Clone + '_ {
        std::iter::successors(self.blocks[block].first, |&op| self.ops[op].next)
    }

    /// The last op of `block`.
    pub(crate) fn terminator(&self, block: Block) -> Option<Op> {
        self.blocks[block].last
    }

    pub(crate) fn ty(&self, value: Value) -> &Type {
        &self.values[value].ty
    }

    pub(crate) fn definition(&self, value: Value) -> Definition {
        self.values[value].definition
    }

    /// Every use of `value`, in no particular order.
    pub(crate) fn uses(&self, value: Value) -> &[Use] {
        &self.values[value].uses
    }

    pub(crate) fn layout(&self, value: Value) -> Option<&Layout> {
        self.layouts.get(&value)
    }
}

/// Editing. Each edit takes time in proportion to what it touches, never to the module's size.
impl Module {
    pub(crate) fn new() -> Self {
        let mut module = Self {
            ops: PrimaryMap::new(),
            values: PrimaryMap::new(),
            blocks: PrimaryMap::new(),
            layouts: FxHashMap::default(),
            root: Op(0),
        };
        module.root = module.create(Structural::Module.into(), Location::Unknown);
        module.add_region(module.root, []);
        module
    }

    /// Makes an op with no operands or results that is in no block yet.
    pub(super) fn create(&mut self, kind: OpKind, location: Location) -> Op {
        self.ops.push(OpData {
            kind,
            operands: Vec::new(),
            use_slots: Vec::new(),
            results: Vec::new(),
            attributes: Attributes::default(),
            regions: Vec::new(),
            successors: Vec::new(),
            location,
            parent: None,
            previous: None,
            next: None,
        })
    }

    /// Makes `op`, a `builtin.module`, the whole program.
    pub(super) fn set_root(&mut self, op: Op) {
        self.unlink(op);
        self.root = op;
    }

    pub(crate) fn set_kind(&mut self, op: Op, kind: impl Into<OpKind>) {
        self.ops[op].kind = kind.into();
    }

    pub(crate) fn set_location(&mut self, op: Op, location: Location) {
        self.ops[op].location = location;
    }

    pub(crate) fn attributes_mut(&mut self, op: Op) -> &mut Attributes {
        &mut self.ops[op].attributes
    }

    pub(crate) fn set_attribute(&mut self, op: Op, name: &str, value: impl Into<Attribute>) {
        self.ops[op].attributes.set(name, value);
    }

    pub(crate) fn set_type(&mut self, value: Value, ty: impl Into<Type>) {
        self.values[value].ty = ty.into();
    }

    pub(crate) fn set_layout(&mut self, value: Value, layout: Layout) {
        self.layouts.insert(value, layout);
    }

    pub(super) fn set_successors(&mut self, op: Op, successors: Vec<Block>) {
        self.ops[op].successors = successors;
    }

    fn new_value(&mut self, ty: Type, definition: Definition) -> Value {
        let uses = Vec::new();
        self.values.push(ValueData {
            ty,
            definition,
            uses,
        })
    }

    pub(crate) fn add_result(&mut self, op: Op, ty: Type) -> Value {
        let value = self.new_value(ty, Definition::Result(op, self.ops[op].results.len()));
        self.ops[op].results.push(value);
        value
    }

    pub(crate) fn add_argument(&mut self, block: Block, ty: Type) -> Value {
        let index = self.blocks[block].arguments.len();
        let value = self.new_value(ty, Definition::Argument(block, index));
        self.blocks[block].arguments.push(value);
        value
    }

    /// Removes a result that has no uses.
    pub(crate) fn remove_result(&mut self, op: Op, index: usize) {
        self.ops[op].results.remove(index);
        for (index, &value) in self.ops[op].results.iter().enumerate().skip(index) {
            self.values[value].definition = Definition::Result(op, index);
        }
    }

    /// Removes an argument that has no uses.
    pub(crate) fn remove_argument(&mut self, block: Block, index: usize) {
        self.blocks[block].arguments.remove(index);
        for (index, &value) in self.blocks[block].arguments.iter().enumerate().skip(index) {
            self.values[value].definition = Definition::Argument(block, index);
        }
    }

    /// Gives `op` one more region, and returns that region's only block.
    pub(crate) fn add_region(
        &mut self,
        op: Op,
        arguments: impl IntoIterator<Item = Type>,
    ) -> Block {
        let block = self.create_block(op);
        self.add_blocks(op, vec![block]);
        for ty in arguments {
            self.add_argument(block, ty);
        }
        block
    }

    /// Makes a block for a later [`Self::add_blocks`] on `owner`.
    pub(super) fn create_block(&mut self, owner: Op) -> Block {
        self.blocks.push(BlockData {
            owner,
            arguments: Vec::new(),
            first: None,
            last: None,
        })
    }

    /// Gives `op` one more region, of any number of blocks.
    pub(super) fn add_blocks(&mut self, op: Op, blocks: Vec<Block>) {
        self.ops[op].regions.push(blocks);
    }

    pub(crate) fn add_operand(&mut self, op: Op, value: Value) {
        let (data, uses) = (&mut self.ops[op], &mut self.values[value].uses);
        let index = data.operands.len();
        data.operands.push(value);
        data.use_slots.push(uses.len());
        uses.push(Use { op, index });
    }

    fn drop_use(&mut self, op: Op, index: usize) {
        let slot = self.ops[op].use_slots[index];
        let uses = &mut self.values[self.ops[op].operands[index]].uses;
        uses.swap_remove(slot);
        if let Some(moved) = uses.get(slot) {
            self.ops[moved.op].use_slots[moved.index] = slot;
        }
    }

    pub(crate) fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        self.drop_use(op, index);
        let (data, uses) = (&mut self.ops[op], &mut self.values[value].uses);
        data.operands[index] = value;
        data.use_slots[index] = uses.len();
        uses.push(Use { op, index });
    }

    pub(crate) fn set_operands(&mut self, op: Op, operands: &[Value]) {
        for index in 0..self.ops[op].operands.len() {
            self.drop_use(op, index);
        }
        self.ops[op].operands.clear();
        self.ops[op].use_slots.clear();
        for &value in operands {
            self.add_operand(op, value);
        }
    }

    /// Makes every user of `old` use `new`.
    pub(crate) fn replace_uses(&mut self, old: Value, new: Value) {
        self.replace_uses_if(old, new, |_| true);
    }

    pub(crate) fn replace_uses_if(&mut self, old: Value, new: Value, test: impl Fn(Use) -> bool) {
        for user in self.values[old].uses.clone() {
            if test(user) {
                self.set_operand(user.op, user.index, new);
            }
        }
    }

    /// Replaces the results of `op` with `values`, and erases it.
    pub(crate) fn replace_op(&mut self, op: Op, values: &[Value]) {
        debug_assert_eq!(self.ops[op].results.len(), values.len());
        for (index, &value) in values.iter().enumerate() {
            self.replace_uses(self.ops[op].results[index], value);
        }
        self.erase(op);
    }

    /// Removes `op` and all that is inside it. Any op that still uses a result must go too.
    pub(crate) fn erase(&mut self, op: Op) {
        let mut pending = vec![op];
        while let Some(op) = pending.pop() {
            for &block in self.ops[op].regions.iter().flatten() {
                pending.extend(self.ops(block));
            }
            self.set_operands(op, &[]);
            self.unlink(op);
            // This lets go of a literal's data.
            self.ops[op].attributes = Attributes::default();
        }
    }

    fn unlink(&mut self, op: Op) {
        let data = &mut self.ops[op];
        if let Some(block) = data.parent.take() {
            let (previous, next) = (data.previous.take(), data.next.take());
            self.link(block, previous, next);
        }
    }

    /// Makes two ops neighbours; `None` stands for an end of the block.
    fn link(&mut self, block: Block, previous: Option<Op>, next: Option<Op>) {
        match previous {
            Some(previous) => self.ops[previous].next = next,
            None => self.blocks[block].first = next,
        }
        match next {
            Some(next) => self.ops[next].previous = previous,
            None => self.blocks[block].last = previous,
        }
    }

    /// Moves `op` to `position`, which must not be relative to an erased op.
    pub(crate) fn move_op(&mut self, op: Op, position: Position) {
        if position == Position::Before(op) || position == Position::After(op) {
            return;
        }
        self.unlink(op);
        let block_of = |anchor: Op| self.ops[anchor].parent.expect("the anchor is in a block");
        let (block, previous, next) = match position {
            Position::Start(block) => (block, None, self.blocks[block].first),
            Position::End(block) => (block, self.blocks[block].last, None),
            Position::Before(next) => (block_of(next), self.ops[next].previous, Some(next)),
            Position::After(last) => (block_of(last), Some(last), self.ops[last].next),
        };
        self.ops[op].parent = Some(block);
        self.link(block, previous, Some(op));
        self.link(block, Some(op), next);
    }
}
