//! MaximizeValueSemantics: replaces mutable tensors, their views and their writes with values.
//!
//! An input or a buffer that is written stays mutable: it is copied once at the start, and
//! overwritten once at the end. A function in which a mutable tensor crosses a call, an object or
//! an unknown op is left as it is, since what happens to the tensor there cannot be seen.

mod control;
mod exceptions;
mod link;
mod memory;
#[cfg(test)]
mod tests;
mod undo;

use exceptions::Exception;
use link::{Step, View};
use memory::{Memory, Origin, undecided};
use undo::OVERLAP;

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layouts::{Layouts, Sharing, gives_item, is_fixed_list, is_state, item_at};
use super::reduce_op_variants::reduce_to_functional;
use crate::ir::{
    Attribute, Block, Builder, Module, Op, Position, Structural, TensorKind, Type, Value,
};
use crate::ops::{self, OpId};

pub(crate) fn maximize_value_semantics(module: &mut Module) -> Result<()> {
    let mut called = FxHashSet::default();
    for op in module.walk(module.top()) {
        for name in ["callee", "function", "value"] {
            if let Some(Attribute::Symbol(symbol)) = module.attribute(op, name) {
                called.insert(symbol.clone());
            }
        }
    }
    for function in module.functions() {
        reduce_to_functional(module, function)?;
        let (inputs, results) = module.function_type(function);
        let is_called = module
            .symbol_name(function)
            .is_some_and(|name| called.contains(name));
        let keeps_signature =
            is_called && inputs.iter().chain(&results).any(Type::has_mutable_tensor);
        if !keeps_signature && needs_and_allows_rewrite(module, function) {
            let layouts = Layouts::of(module, function);
            Rewrite::new(module, layouts).function(function)?;
        }
    }
    Ok(())
}

fn needs_and_allows_rewrite(module: &Module, function: Op) -> bool {
    use Structural as S;
    let is_mutable = |&value: &Value| module.ty(value).has_mutable_tensor();
    let touches = |op: Op| {
        module
            .operands(op)
            .iter()
            .chain(module.results(op))
            .any(is_mutable)
    };
    let is_understood = |op: Op| {
        let in_known_region = matches!(
            module
                .parent_op(op)
                .and_then(|parent| module.structural(parent)),
            Some(S::Func | S::If | S::Loop)
        );
        let is_known = matches!(
            module.structural(op),
            Some(
                S::Return
                    | S::TensorLiteral
                    | S::StaticInfoCast
                    | S::Derefine
                    | S::CopyToTensor
                    | S::CopyToValueTensor
                    | S::Overwrite
                    | S::BindSymbolicShape
                    | S::ListConstruct
                    | S::ListUnpack
                    | S::TupleConstruct
                    | S::TupleUnpack
                    | S::DictConstruct
                    | S::If
                    | S::IfYield
                    | S::Loop
                    | S::LoopCondition
            )
        );
        in_known_region && (is_known || module.registry_op(op).is_some())
    };
    let body = module.body(function, 0);
    let mut involved = module.walk(body);
    involved.retain(|&op| touches(op));
    module.regions(function)[0].len() == 1
        && module
            .terminator(body)
            .is_some_and(|last| module.is(last, S::Return))
        && (!involved.is_empty() || module.arguments(body).iter().any(is_mutable))
        && involved.into_iter().all(is_understood)
}

/// What a value of the original program stands for.
#[derive(Clone)]
enum Handle {
    View(View),
    /// A list, a tuple or an optional of these original values, which is built anew for each use.
    Group(Structural, Vec<Value>),
}

/// An input or a buffer.
struct External {
    value: Value,
    /// The `copy.to_vtensor` that reads it, unless it is a container.
    copy: Option<Op>,
    base: View,
}

struct Rewrite<'m> {
    module: &'m mut Module,
    layouts: Layouts,
    memory: Memory,
    handles: FxHashMap<Value, Handle>,
    /// The replacement of each `copy.to_vtensor`, which its users get as they are reached.
    snapshots: FxHashMap<Value, Value>,
    externals: Vec<External>,
    exceptions: Vec<Exception>,
    /// The lists of sizes that views were taken with, and will be taken again with.
    view_lists: FxHashSet<Value>,
    list_writes: usize,
    /// Ops to erase at the end; errors name them until then.
    finished: Vec<Op>,
}

impl<'m> Rewrite<'m> {
    fn new(module: &'m mut Module, layouts: Layouts) -> Self {
        Self {
            module,
            layouts,
            memory: Memory::default(),
            handles: FxHashMap::default(),
            snapshots: FxHashMap::default(),
            externals: Vec::new(),
            exceptions: Vec::new(),
            view_lists: FxHashSet::default(),
            list_writes: 0,
            finished: Vec::new(),
        }
    }

    fn function(mut self, function: Op) -> Result<()> {
        let body = self.module.body(function, 0);
        let first = self
            .module
            .ops(body)
            .next()
            .expect("a function has a terminator");
        let ops: Vec<Op> = self.module.ops(body).collect();
        for argument in self.module.arguments(body).to_vec() {
            self.add_external(argument, Position::Before(first));
        }
        let contents = |&argument: &Value| match self.view(argument) {
            Some(base) => self.memory.views[base].value,
            None => argument,
        };
        let inputs: Vec<Value> = self.module.arguments(body).iter().map(contents).collect();
        let end = self.ops(ops)?;
        self.read_operands(end)?;
        for external in &self.externals {
            self.memory.check(self.module, external.base)?;
        }
        self.exclude_exceptions(&inputs)?;

        let mut unwritten = Vec::new();
        for External { value, copy, base } in self.externals {
            let mut builder = Builder::before(self.module, end);
            match copy {
                Some(_) if self.memory.is_written(base) => {
                    let new = self.memory.read(&mut builder, base)?;
                    let new = builder.cast(new, &self.memory.views[base].ty);
                    builder.op(Structural::Overwrite, &[new, value], []);
                }
                Some(copy) => unwritten.push((value, copy)),
                None => {
                    if let Some(write) = self
                        .memory
                        .origins(base)
                        .find_map(|origin| self.memory.write_since(origin, 0))
                    {
                        return Err(undecided(self.module, write));
                    }
                }
            }
        }
        for (value, copy) in unwritten {
            self.module
                .set_type(value, self.module.ty(value).with_value_tensors());
            if let Some(literal) = self.module.defining_op(value) {
                self.module
                    .set_kind(literal, Structural::ValueTensorLiteral);
            }
            self.module.replace_op(copy, &[value]);
        }
        self.finished
            .into_iter()
            .for_each(|op| self.module.erase(op));
        Ok(())
    }

    fn add_external(&mut self, value: Value, position: Position) {
        let (copy, contents) = if self.module.ty(value).is_tensor(TensorKind::Mutable) {
            let contents = Builder::new(self.module, position).copy_to(TensorKind::Value, value);
            (self.module.defining_op(contents), contents)
        } else if self.module.ty(value).has_mutable_tensor() {
            self.module
                .set_type(value, self.module.ty(value).with_value_tensors());
            (None, value)
        } else {
            return;
        };
        let base = self.memory.allocate(self.module, contents, &[]);
        self.handles.insert(value, Handle::View(base));
        self.externals.push(External { value, copy, base });
    }

    /// Rewrites all of `block` but its terminator, and returns that.
    fn block(&mut self, block: Block) -> Result<Op> {
        self.ops(self.module.ops(block).collect())
    }

    fn ops(&mut self, mut ops: Vec<Op>) -> Result<Op> {
        let end = ops.pop().expect("a block has a terminator");
        ops.into_iter().try_for_each(|op| self.op(op))?;
        Ok(end)
    }

    fn view(&self, value: Value) -> Option<View> {
        match self.handles.get(&value)? {
            Handle::View(view) => Some(*view),
            Handle::Group(..) => None,
        }
    }

    /// The memory that `values` may reach.
    fn origins(&self, values: &[Value]) -> Vec<Origin> {
        let mut found = Vec::new();
        for value in values {
            match self.handles.get(value) {
                Some(Handle::View(view)) => found.extend(self.memory.origins(*view)),
                Some(Handle::Group(_, items)) => found.extend(self.origins(items)),
                None => {}
            }
        }
        found
    }

    /// Gives `value` a storage of its own, if it is mutable.
    fn allocate(&mut self, value: Value, shared: &[Origin]) {
        if self.module.ty(value).has_mutable_tensor() {
            self.module
                .set_type(value, self.module.ty(value).with_value_tensors());
            let base = self.memory.allocate(self.module, value, shared);
            self.handles.insert(value, Handle::View(base));
        }
    }

    /// Makes `value` another name for `view`.
    fn alias(&mut self, value: Value, view: View) {
        self.module
            .set_type(value, self.module.ty(value).with_value_tensors());
        self.handles.insert(value, Handle::View(view));
    }

    /// What the original `value` holds just before `op`.
    fn read(&mut self, op: Op, value: Value) -> Result<Value> {
        let ty = self.module.ty(value).with_value_tensors();
        match self.handles.get(&value).cloned() {
            None => Ok(self.snapshots.get(&value).copied().unwrap_or(value)),
            Some(Handle::View(view)) => {
                let mut builder = Builder::before(self.module, op);
                let contents = self.memory.read(&mut builder, view)?;
                Ok(builder.cast(contents, &ty))
            }
            Some(Handle::Group(kind, items)) => {
                let items: Vec<Value> = items
                    .into_iter()
                    .map(|item| self.read(op, item))
                    .collect::<Result<_>>()?;
                Ok(Builder::before(self.module, op).value(kind, &items, ty))
            }
        }
    }

    fn read_operands(&mut self, op: Op) -> Result<()> {
        for (index, operand) in self.module.operands(op).to_vec().into_iter().enumerate() {
            if self.handles.contains_key(&operand) || self.snapshots.contains_key(&operand) {
                let value = self.read(op, operand)?;
                self.module.set_operand(op, index, value);
            }
        }
        Ok(())
    }

    /// Drops `op`, whose results are the original `values`.
    fn forward(&mut self, op: Op, values: &[Value]) -> Result<()> {
        for (result, &value) in self.module.results(op).to_vec().into_iter().zip(values) {
            if let Some(handle) = self.handles.get(&value) {
                self.handles.insert(result, handle.clone());
            } else {
                let (value, ty) = (
                    self.read(op, value)?,
                    self.module.ty(result).with_value_tensors(),
                );
                self.snapshots
                    .insert(result, Builder::before(self.module, op).cast(value, &ty));
            }
        }
        self.finished.push(op);
        Ok(())
    }

    fn op(&mut self, op: Op) -> Result<()> {
        use Structural as S;
        if let Some(id) = self.module.registry_op(op) {
            return self.registry_op(op, id);
        }
        let operands = self.module.operands(op).to_vec();
        let result = self.module.results(op).first().copied();
        let is_mutable = result.is_some_and(|result| self.module.ty(result).has_mutable_tensor());
        let handle = operands
            .first()
            .and_then(|first| self.handles.get(first))
            .cloned();
        match (self.module.structural(op), result, handle) {
            (Some(S::If), ..) => self.branch(op),
            (Some(S::Loop), ..) => self.repeat(op),
            (Some(S::TensorLiteral), Some(result), _) if is_state(self.module, op) => {
                self.add_external(result, Position::After(op));
                Ok(())
            }
            (Some(S::TensorLiteral), Some(result), _) => {
                self.module.set_kind(op, S::ValueTensorLiteral);
                self.allocate(result, &[]);
                Ok(())
            }
            (Some(S::CopyToTensor), Some(result), _) => {
                let contents = self.read(op, operands[0])?;
                let base = self.memory.allocate(self.module, contents, &[]);
                self.handles.insert(result, Handle::View(base));
                self.finished.push(op);
                Ok(())
            }
            (Some(S::CopyToValueTensor), Some(result), _) => {
                let contents = self.read(op, operands[0])?;
                self.snapshots.insert(result, contents);
                self.finished.push(op);
                Ok(())
            }
            (Some(S::Overwrite), ..) => self.overwrite(op, operands[0], operands[1]),
            (Some(S::StaticInfoCast), _, Some(_))
            | (Some(S::Derefine), _, Some(Handle::Group(S::Derefine, _))) => {
                self.forward(op, &operands)
            }
            (
                Some(kind @ (S::Derefine | S::TupleConstruct | S::ListConstruct)),
                Some(result),
                _,
            ) if (is_mutable
                || operands
                    .iter()
                    .any(|operand| self.handles.contains_key(operand)))
                && (kind != S::ListConstruct || is_fixed_list(self.module, result)) =>
            {
                self.handles.insert(result, Handle::Group(kind, operands));
                self.finished.push(op);
                Ok(())
            }
            (Some(S::ListUnpack | S::TupleUnpack), _, Some(Handle::Group(_, items)))
                if items.len() == self.module.results(op).len() =>
            {
                self.forward(op, &items)
            }
            (Some(S::ListUnpack), _, Some(Handle::View(list)))
                if self.memory.views[list].link.is_some() =>
            {
                self.take_views(op, list, Step::Item)
            }
            (Some(S::ListUnpack), ..) => {
                let maker = self.module.defining_op(operands[0]);
                let is_new =
                    maker.is_some_and(|maker| self.layouts.sharing(maker) == Sharing::Nothing);
                let is_only_use = self.module.uses(operands[0]).len() == 1;
                self.keep(op, !(is_new && is_only_use && self.list_writes == 0))
            }
            _ => {
                // No mutable tensor is used in other regions, but a copy of one may be.
                for block in self.module.regions(op).concat() {
                    self.module
                        .walk(block)
                        .into_iter()
                        .try_for_each(|inner| self.read_operands(inner))?;
                }
                self.keep(op, true)
            }
        }
    }

    fn registry_op(&mut self, op: Op, id: OpId) -> Result<()> {
        let operands = self.module.operands(op).to_vec();
        let mut arguments = id.schema().arguments.iter().zip(&operands).enumerate();
        if let Some((index, (argument, _))) = arguments.find(|(_, (argument, _))| argument.write) {
            return self.change_container(op, id, index, argument);
        }
        let gives_tensor = matches!(self.module.results(op), &[result] if self.module.ty(result).has_mutable_tensor());
        let exception = self.note_exception(op)?;
        let handle = operands
            .first()
            .and_then(|first| self.handles.get(first))
            .filter(|_| gives_tensor);
        match (handle.cloned(), self.layouts.sharing(op)) {
            (Some(Handle::View(_)), Sharing::Same) => self.forward(op, &operands),
            (Some(Handle::View(parent)), Sharing::View) => {
                self.take_views(op, parent, |_| Step::Op(op))
            }
            (Some(Handle::View(list)), _)
                if gives_item(id) && self.memory.views[list].link.is_some() =>
            {
                self.take_views(op, list, |_| Step::Op(op))
            }
            (Some(Handle::Group(Structural::ListConstruct, items)), _)
                if gives_item(id)
                    && let Some(item) = self
                        .module
                        .constant_int(operands[1])
                        .and_then(|index| item_at(&items, index)) =>
            {
                self.forward(op, &[item])
            }
            // An op from one optional to a tensor can only unwrap it.
            (Some(Handle::Group(Structural::Derefine, items)), Sharing::Undecided)
                if operands.len() == 1
                    && [items[0], self.module.result(op)]
                        .iter()
                        .all(|&value| self.module.tensor_type(value).is_some()) =>
            {
                self.forward(op, &items)
            }
            (Some(Handle::View(source)), Sharing::Nothing) if let Some(exception) = exception => {
                self.keep(op, false)?;
                let shared: Vec<Origin> = self.memory.origins(source).collect();
                let copy = self
                    .view(self.module.result(op))
                    .expect("the result is mutable");
                self.memory.share_in_exception(copy, &shared, exception);
                Ok(())
            }
            (_, sharing) => self.keep(op, sharing != Sharing::Nothing),
        }
    }

    /// Keeps `op`, on values. Its results get storages of their own.
    fn keep(&mut self, op: Op, may_share: bool) -> Result<()> {
        let results = self.module.results(op).to_vec();
        let is_mutable = results
            .iter()
            .any(|&result| self.module.ty(result).has_mutable_tensor());
        let shared = if may_share && is_mutable {
            self.origins(self.module.operands(op))
        } else {
            Vec::new()
        };
        self.read_operands(op)?;
        results
            .into_iter()
            .for_each(|result| self.allocate(result, &shared));
        Ok(())
    }

    /// Keeps `op`, on values. Its results are views of `parent`.
    fn take_views(&mut self, op: Op, parent: View, step: impl Fn(usize) -> Step) -> Result<()> {
        self.read_operands(op)?;
        let others = self.module.operands(op)[1..].iter();
        self.view_lists
            .extend(others.filter(|&&other| matches!(self.module.ty(other), Type::List(_))));
        for (index, result) in self.module.results(op).to_vec().into_iter().enumerate() {
            self.module
                .set_type(result, self.module.ty(result).with_value_tensors());
            let view = self
                .memory
                .add_view(self.module, parent, step(index), result);
            self.handles.insert(result, Handle::View(view));
        }
        Ok(())
    }

    fn overwrite(&mut self, op: Op, new: Value, destination: Value) -> Result<()> {
        let Some(view) = self.view(destination) else {
            return Err(self
                .module
                .error(op, "the destination is not a mutable tensor"));
        };
        let new = self.read(op, new)?;
        let geometry = self.layouts.geometry(self.module, destination);
        let mut builder = Builder::before(self.module, op);
        match geometry.and_then(|geometry| geometry.overlaps_itself()) {
            Some(true) => return Err(self.module.error(op, OVERLAP)),
            Some(false) => {}
            None => self.memory.require_no_overlap(&mut builder, view)?,
        }
        self.finished.push(op);
        self.memory.write(&mut builder, op, view, new)
    }

    /// An op that writes its operand at `index`, which by now can only be a list or a dict.
    fn change_container(
        &mut self,
        op: Op,
        id: OpId,
        index: usize,
        argument: &ops::Argument,
    ) -> Result<()> {
        let mut operands = self.module.operands(op).to_vec();
        let container = operands[index];
        let view = self.view(container);
        let is_tensor = self
            .module
            .tensor_type(self.module.refined(container))
            .is_some();
        if is_tensor || (argument.ty.innermost() == ops::Type::Tensor && view.is_some()) {
            return Err(self.module.error(
                op,
                format!("writes `{}`, and has no functional form", argument.name),
            ));
        }
        let is_view_list = view.is_some_and(|view| self.memory.views[view].link.is_some());
        if is_view_list || self.view_lists.contains(&container) {
            return Err(self.module.error(
                op,
                "changes a list that a view was taken with or returned in",
            ));
        }
        let Some(view) = view else {
            return self.keep(op, true);
        };

        operands.remove(index);
        let added = self.origins(&operands);
        let mut values: Vec<Value> = operands
            .into_iter()
            .map(|operand| self.read(op, operand))
            .collect::<Result<_>>()?;
        values.insert(index, self.memory.extend(self.module, op, view, &added)?);
        self.module.set_operands(op, &values);
        self.list_writes += 1;
        for (position, result) in self.module.results(op).to_vec().into_iter().enumerate() {
            if id.schema().aliased_argument(position) == Some(index)
                && self.module.tensor_type(result).is_none()
            {
                self.alias(result, view);
            } else {
                self.memory.check(self.module, view)?;
                self.allocate(result, &self.origins(&[container]));
            }
        }
        Ok(())
    }
}
