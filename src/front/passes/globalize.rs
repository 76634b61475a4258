//! GlobalizeObjectGraph: turns a tree of `torch.nn_module`s into global slots and plain functions.
//!
//! Each object is named by its path from the root, and each function is copied once for every
//! list of objects that it is called with. An object must therefore be known wherever it is used.

use std::collections::VecDeque;
use std::sync::Arc;

use opsmith_runtime::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inline::{self, Functions};
use super::{calling_conventions, dce, inline_slots};
use crate::ir::{Attribute, Builder, Module, Op, Position, Structural, Type, Value, ValueMap};

/// Leaves only public functions, with no objects, slots or calls, and with their type bounds applied.
/// `are_entries` is whether they will be compiled into one model.
pub(crate) fn flatten(module: &mut Module, are_entries: bool) -> Result<()> {
    globalize_object_graph(module)?;
    if module
        .functions()
        .iter()
        .any(|&function| module.is_public(function))
    {
        dce::remove_dead_functions(module)?;
    }
    inline::inline_calls(module)?;
    inline_slots::inline_global_slots(module, are_entries)?;
    calling_conventions::adjust_calling_conventions(module)
}

pub(crate) fn globalize_object_graph(module: &mut Module) -> Result<()> {
    let top: Vec<Op> = module.ops(module.top()).collect();
    let objects: Vec<Op> = top
        .iter()
        .copied()
        .filter(|&op| module.is(op, Structural::NnModule))
        .collect();
    if objects.is_empty() {
        return Ok(());
    }
    inline::resolve_indirect_calls(module);
    let mut graph = Globalizer::new(module, &top);
    let instances = graph.name_objects(&objects)?;
    graph.make_slots(&top, &instances)?;
    graph.make_functions(&instances)?;
    for op in top {
        let is_class_or_object =
            module.is(op, Structural::ClassType) || module.is(op, Structural::NnModule);
        if is_class_or_object || takes_object(module, op) {
            module.erase(op);
        }
    }
    Ok(())
}

fn holds_object(ty: &Type) -> bool {
    ty.contains(&|inner| matches!(inner, Type::Object(_)))
}

fn takes_object(module: &Module, op: Op) -> bool {
    module.is(op, Structural::Func) && module.function_type(op).0.iter().any(holds_object)
}

/// What an object holds under a name.
#[derive(Clone)]
enum Member {
    Object(Op),
    Slot(Arc<str>),
}

/// A function, and the object that each of its arguments is, if any.
type Specialization = (Op, Vec<Option<Op>>);

struct Globalizer<'m> {
    module: &'m mut Module,
    functions: Functions,
    classes: FxHashMap<Arc<str>, Op>,
    /// Each object's path from the root, with a final dot unless it is the root.
    paths: FxHashMap<Op, String>,
    members: FxHashMap<(Op, Arc<str>), Member>,
    /// The function behind each method of each class.
    methods: FxHashMap<(Op, Arc<str>), Op>,
    symbols: FxHashSet<Arc<str>>,
    specializations: FxHashMap<Specialization, Arc<str>>,
    /// Functions whose bodies still use objects, with the object that each argument is.
    pending: VecDeque<Specialization>,
}

impl<'m> Globalizer<'m> {
    fn new(module: &'m mut Module, top: &[Op]) -> Self {
        let name = |&op: &Op| Some((Arc::from(module.symbol_name(op)?), op));
        let is_class = |op: &&Op| module.is(**op, Structural::ClassType);
        let staying = top
            .iter()
            .filter(|op| !is_class(op) && !takes_object(module, **op));
        Self {
            functions: Functions::of(module),
            classes: top.iter().filter(is_class).filter_map(name).collect(),
            symbols: staying.filter_map(name).map(|entry| entry.0).collect(),
            paths: FxHashMap::default(),
            members: FxHashMap::default(),
            methods: FxHashMap::default(),
            specializations: FxHashMap::default(),
            pending: VecDeque::new(),
            module,
        }
    }

    /// The ops of one kind in the body of a class or an object.
    fn inside(&self, op: Op, kind: Structural) -> Vec<Op> {
        let module = &*self.module;
        module
            .ops(module.body(op, 0))
            .filter(|&op| module.is(op, kind))
            .collect()
    }

    fn name(&self, op: Op) -> Arc<str> {
        self.module
            .text_attribute(op, "name")
            .unwrap_or_default()
            .into()
    }

    fn class(&self, object: Op) -> Op {
        match self.module.ty(self.module.result(object)) {
            Type::Object(name) => self.classes[name],
            _ => unreachable!("the verifier gives every object a class"),
        }
    }

    fn fresh_symbol(&mut self, wanted: &str) -> Arc<str> {
        let mut name: Arc<str> = wanted.into();
        while !self.symbols.insert(name.clone()) {
            name = format!("{name}${}", self.symbols.len()).into();
        }
        name
    }

    /// Gives each object its path, and returns the objects from the root down. One that several
    /// slots share is named by the shortest path.
    fn name_objects(&mut self, objects: &[Op]) -> Result<Vec<Op>> {
        let module = &*self.module;
        let users = |object: Op| {
            module
                .uses(module.result(object))
                .iter()
                .map(|user| user.op)
        };
        if let Some(user) = objects
            .iter()
            .flat_map(|&op| users(op))
            .find(|&op| !module.is(op, Structural::Slot))
        {
            return Err(module.error(
                user,
                "cannot flatten an object that is held by anything but a slot",
            ));
        }
        let mut order: Vec<Op> = objects
            .iter()
            .copied()
            .filter(|&op| users(op).next().is_none())
            .collect();
        if let [first, second, ..] = order[..] {
            let other = module.location(first);
            return Err(module.error(
                second,
                format_args!("cannot flatten two root objects; the other is at {other}"),
            ));
        }
        self.paths
            .extend(order.first().map(|&root| (root, String::new())));
        let mut next = 0;
        while let Some(&object) = order.get(next) {
            next += 1;
            for slot in self.inside(object, Structural::Slot) {
                let Some(child) = self
                    .module
                    .defined_by(self.module.operands(slot)[0], Structural::NnModule)
                else {
                    continue;
                };
                self.members
                    .insert((object, self.name(slot)), Member::Object(child));
                if !self.paths.contains_key(&child) {
                    self.paths.insert(
                        child,
                        format!("{}{}.", self.paths[&object], self.name(slot)),
                    );
                    order.push(child);
                }
            }
        }
        Ok(order)
    }

    /// Makes a global slot of each slot that holds no object, and moves the values to the initializer.
    fn make_slots(&mut self, top: &[Op], objects: &[Op]) -> Result<()> {
        let mut initial = Vec::new();
        let mut position = Position::Start(self.module.top());
        for &object in objects {
            let attributes = self.inside(self.class(object), Structural::Attr);
            for (slot, attribute) in self
                .inside(object, Structural::Slot)
                .into_iter()
                .zip(attributes)
            {
                if self.members.contains_key(&(object, self.name(slot))) {
                    continue;
                }
                let name =
                    self.fresh_symbol(&format!("{}{}", self.paths[&object], self.name(slot)));
                self.members
                    .insert((object, self.name(slot)), Member::Slot(name.clone()));
                let module = &mut *self.module;
                let global = Builder::before(module, slot).op(Structural::GlobalSlot, &[], []);
                module.move_op(global, position);
                position = Position::After(global);
                module.set_attribute(global, "sym_name", Attribute::String(name.clone()));
                if let Some(bound) = module.attribute(attribute, "type").cloned() {
                    module.set_attribute(global, "typeBound", bound);
                }
                if module.attribute(attribute, "isPrivate").is_some() {
                    module.set_attribute(global, "sym_visibility", Attribute::string("private"));
                }
                initial.push((Attribute::Symbol(name), module.operands(slot)[0]));
            }
        }

        let module = &mut *self.module;
        let existing = top
            .iter()
            .find(|&&op| module.is(op, Structural::ModuleInitializer));
        let last = match existing.and_then(|&op| module.terminator(module.body(op, 0))) {
            Some(last) => last,
            None => {
                let initializer =
                    Builder::new(module, position).op(Structural::ModuleInitializer, &[], []);
                let body = module.add_region(initializer, []);
                let last =
                    Builder::at_end(module, body).op(Structural::InitializeGlobalSlots, &[], []);
                module.set_attribute(last, "slotSymNames", Attribute::Array(Vec::new()));
                last
            }
        };
        for &op in top {
            let has_values = !module.results(op).is_empty() || !module.operands(op).is_empty();
            if has_values && !module.is(op, Structural::NnModule) {
                module.move_op(op, Position::Before(last));
            }
        }
        for (name, value) in initial {
            module.add_operand(last, value);
            if let Some(Attribute::Array(names)) =
                module.attributes_mut(last).get_mut("slotSymNames")
            {
                names.push(name);
            }
        }
        Ok(())
    }

    fn make_functions(&mut self, objects: &[Op]) -> Result<()> {
        for function in self.module.functions() {
            if !takes_object(self.module, function) {
                self.pending.push_back((function, Vec::new()));
            } else if self.module.is_public(function) {
                return Err(self.module.error(
                    function,
                    "cannot flatten a public function that takes an object",
                ));
            }
        }
        for &object in objects {
            let class = self.class(object);
            for method in self.inside(class, Structural::Method) {
                let name = self
                    .module
                    .text_attribute(method, "function")
                    .unwrap_or_default();
                let Some(function) = self.functions.get(name) else {
                    continue;
                };
                self.methods.insert((class, self.name(method)), function);
                if self.module.attribute(method, "isPrivate").is_none() {
                    let mut arguments = vec![None; self.module.function_type(function).0.len()];
                    arguments[0] = Some(object);
                    let name = format!("{}{}", self.paths[&object], self.name(method));
                    let copy = self.specialize((function, arguments), &name);
                    self.module.attributes_mut(copy).remove("sym_visibility");
                }
            }
        }
        while let Some((function, arguments)) = self.pending.pop_front() {
            self.rewrite(function, &arguments)?;
        }
        Ok(())
    }

    /// Copies a function under a new name, to be rewritten for these objects.
    fn specialize(&mut self, key: Specialization, name: &str) -> Op {
        let name = self.fresh_symbol(name);
        let end = self.module.top();
        let copy = Builder::at_end(self.module, end).clone_op(key.0, &mut ValueMap::default());
        self.module
            .set_attribute(copy, "sym_name", Attribute::String(name.clone()));
        self.pending.push_back((copy, key.1.clone()));
        self.specializations.insert(key, name);
        copy
    }

    /// Replaces every use of an object in `function` with a slot or a plain call.
    fn rewrite(&mut self, function: Op, arguments: &[Option<Op>]) -> Result<()> {
        let body = self.module.body(function, 0);
        let mut objects: FxHashMap<Value, Op> = FxHashMap::default();
        for (index, &value) in self.module.arguments(body).iter().enumerate() {
            match arguments.get(index) {
                Some(&Some(object)) => drop(objects.insert(value, object)),
                _ if holds_object(self.module.ty(value)) => {
                    let message = format_args!(
                        "cannot flatten: which object argument {index} is cannot be known"
                    );
                    return Err(self.module.error(function, message));
                }
                _ => {}
            }
        }
        let mut finished = Vec::new();
        for op in inline::all_ops(self.module, function) {
            let receiver = self
                .module
                .operands(op)
                .first()
                .and_then(|value| objects.get(value))
                .copied();
            match (self.module.structural(op), receiver) {
                (Some(Structural::GetAttr | Structural::SetAttr), Some(object)) => {
                    if let Some(child) = self.access(op, object)? {
                        objects.insert(self.module.result(op), child);
                        finished.push(op);
                        continue;
                    }
                }
                (Some(Structural::CallMethod), Some(object)) => {
                    self.call_method(op, object, &objects)?
                }
                (Some(Structural::Call), _) => {
                    if let Some(callee) = self.functions.callee(self.module, op) {
                        let name = self
                            .module
                            .symbol_name(callee)
                            .unwrap_or_default()
                            .to_owned();
                        self.call(op, callee, &name, &objects);
                    }
                }
                _ => {}
            }
            self.check_no_objects(op, &objects)?;
        }
        for op in finished {
            self.module.erase(op);
        }
        for index in (0..arguments.len())
            .rev()
            .filter(|&index| arguments[index].is_some())
        {
            self.module.remove_argument(body, index);
            if let Some(Attribute::Array(all)) =
                self.module.attributes_mut(function).get_mut("arg_attrs")
                && index < all.len()
            {
                all.remove(index);
            }
        }
        Ok(())
    }

    fn check_no_objects(&self, op: Op, objects: &FxHashMap<Value, Op>) -> Result<()> {
        let module = &*self.module;
        let is_object = |value: &Value| {
            objects.contains_key(value) || matches!(module.ty(*value), Type::Object(_))
        };
        if module
            .operands(op)
            .iter()
            .chain(module.results(op))
            .any(is_object)
        {
            let rule = "an object may only be read, written, or passed to a call";
            return Err(module.error(
                op,
                format_args!("cannot flatten this use of an object: {rule}"),
            ));
        }
        Ok(())
    }

    /// Rewrites a `GetAttr` or `SetAttr`, unless it reads an object, which is then returned.
    fn access(&mut self, op: Op, object: Op) -> Result<Option<Op>> {
        let (name, module) = (self.name(op), &mut *self.module);
        let is_read = module.is(op, Structural::GetAttr);
        match self.members.get(&(object, name.clone())).cloned() {
            None => Err(module.error(op, format_args!("the object has no attribute `{name}`"))),
            Some(Member::Object(child)) if is_read => Ok(Some(child)),
            Some(Member::Object(_)) => Err(module.error(
                op,
                format_args!("cannot flatten a method that replaces the submodule `{name}`"),
            )),
            Some(Member::Slot(slot)) => {
                let value = module.operands(op)[1..].to_vec();
                module.set_operands(op, &value);
                module.set_kind(
                    op,
                    if is_read {
                        Structural::GlobalSlotGet
                    } else {
                        Structural::GlobalSlotSet
                    },
                );
                module.attributes_mut(op).remove("name");
                module.set_attribute(op, "slot", Attribute::Symbol(slot));
                Ok(None)
            }
        }
    }

    fn call_method(&mut self, op: Op, object: Op, objects: &FxHashMap<Value, Op>) -> Result<()> {
        let (name, module) = (self.name(op), &*self.module);
        let Some(&function) = self.methods.get(&(self.class(object), name.clone())) else {
            return Err(module.error(op, format_args!("the object has no method `{name}`")));
        };
        let [found, expected] = [
            (
                module.types(module.operands(op)),
                module.types(module.results(op)),
            ),
            module.function_type(function),
        ]
        .map(|(inputs, results)| Type::Function(inputs, results));
        if found != expected {
            return Err(module.error(
                op,
                format_args!("`{name}`: found {found}, expected {expected}"),
            ));
        }
        self.module.attributes_mut(op).remove("name");
        self.module.set_kind(op, Structural::Call);
        self.call(
            op,
            function,
            &format!("{}{name}", self.paths[&object]),
            objects,
        );
        Ok(())
    }

    /// Points a call at the copy of `callee` for its objects, which is called `name` if it is new.
    fn call(&mut self, op: Op, callee: Op, name: &str, objects: &FxHashMap<Value, Op>) {
        if !takes_object(self.module, callee) {
            return;
        }
        let mut operands = self.module.operands(op).to_vec();
        let key = (
            callee,
            operands
                .iter()
                .map(|value| objects.get(value).copied())
                .collect(),
        );
        if !self.specializations.contains_key(&key) {
            self.specialize(key.clone(), name);
        }
        operands.retain(|value| !objects.contains_key(value));
        self.module.set_operands(op, &operands);
        self.module.set_attribute(
            op,
            "callee",
            Attribute::Symbol(self.specializations[&key].clone()),
        );
    }
}
