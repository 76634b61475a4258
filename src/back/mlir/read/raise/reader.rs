//! What is known while a function is read: its values, where it stands, and how it checks.

use std::cell::RefCell;

use melior::ir::ValueLike;
use melior::ir::operation::OperationLike;
use opsmith_runtime::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes::{Op, key, tensor_constant};
use crate::back::mlir::instance::nested;
use crate::back::mlir::read::values::resources;
use crate::loops::vocabulary::{self, Tensor, extent, record_node};
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Fold, Kind, Load, Operation, Origin, Predicate, Rewriter,
    SymInt, TensorId, Uses, Variable,
};

/// An index with more parts than this is left for the scheduler to look through.
const MAX_ATOMS: usize = 16;

/// The entries that ops of `tm_tensor` mean. This layer cannot name them.
#[derive(Clone, Copy)]
pub(crate) struct Entries {
    /// The first so many of a stable sort along a dimension, descending or not, and their positions.
    pub first_sorted: fn(Tensor, i64, bool, SymInt) -> (Tensor, Tensor),
    /// Of queries, keys and values, under a mask.
    pub attention: fn([Tensor; 3], Option<Tensor>) -> Tensor,
}

/// The function, and what is the same each time that it is read.
pub(super) struct Source<'a> {
    pub function: Op<'a>,
    pub entries: Entries,
    /// The hexadecimal digits of each resource.
    resources: FxHashMap<&'a str, &'a str>,
    constants: RefCell<FxHashMap<usize, opsmith_runtime::Tensor>>,
    users: FxHashMap<usize, Vec<Op<'a>>>,
}

impl<'a> Source<'a> {
    pub(super) fn new(function: Op<'a>, text: &'a str, entries: Entries) -> Self {
        let mut users: FxHashMap<usize, Vec<Op<'a>>> = FxHashMap::default();
        for op in nested(function) {
            (op.operands()).for_each(|value| users.entry(key(value)).or_default().push(op));
        }
        Self {
            function,
            entries,
            resources: resources(text),
            constants: RefCell::default(),
            users,
        }
    }

    pub(super) fn users<'c>(&self, value: impl ValueLike<'c>) -> &[Op<'a>] {
        self.users.get(&key(value)).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Held {
    Scalar(Element),
    Tensor(Tensor),
    /// A tensor that a nest of loops writes element by element: see [`Nest`].
    Draft {
        number: usize,
        /// How many loops carry it. In one that does not, it is an older version.
        depth: usize,
        is_written: bool,
    },
}

/// Two of the inputs' sizes, or one and a constant, that every call needs to be equal.
#[derive(Clone)]
pub(super) struct Equality {
    pub sizes: [SymInt; 2],
    pub origin: [String; 2],
    pub message: String,
}

/// The one `tensor.insert` into a draft.
#[derive(Clone)]
pub(super) struct Write {
    pub domain: Vec<Variable>,
    pub condition: Element,
    pub index: Dims,
    pub value: Element,
}

pub(super) struct Draft {
    pub base: Tensor,
    /// Where the element that will be replaced was read.
    pub read: Option<(Vec<Variable>, Dims)>,
    pub write: Option<Write>,
}

/// The state of loops over elements.
#[derive(Default)]
pub(super) struct Nest {
    pub drafts: Vec<Draft>,
    /// The accumulators of the fold that is being read, if one is.
    pub running: Vec<Element>,
    /// The loops of that fold.
    pub steps: Vec<Variable>,
    /// What must hold at each of its steps but depends on the accumulators, and the message.
    pub pending: Option<(Element, String)>,
}

/// What is known of the lookups so far.
#[derive(Default)]
pub(super) struct Lookups {
    /// For a tensor of indices, the size of the axes that it indexes, if that is one constant.
    pub sizes: FxHashMap<TensorId, Option<i64>>,
    /// The maps that only look up rows which were computed for them.
    pub moved: FxHashSet<TensorId>,
    /// Those rows, by their definitions.
    pub rows: FxHashMap<(Vec<Variable>, Element), Tensor>,
}

pub(super) struct Reader<'a> {
    pub source: &'a Source<'a>,
    /// By the [`key`] of each SSA value.
    pub values: FxHashMap<usize, Held>,
    /// For each number, how many ops in a row make it.
    pub chains: FxHashMap<usize, usize>,
    /// The op that is being read, and its place.
    pub origin: [String; 2],
    /// The loops around that op, if it works on elements.
    pub loops: Option<Vec<Variable>>,
    /// Whether the branches around it, inside those loops, are taken.
    pub reached: Element,
    /// How many branches and loops over whole tensors are around it.
    pub depth: usize,
    /// How many more blocks may be read, since each side of a branch reads all that follow.
    pub budget: usize,
    pub nest: Nest,
    pub lookups: Lookups,
    pub equalities: Vec<Equality>,
    /// What the elements are of each tensor that only moves others, or is a formula of its index.
    definitions: FxHashMap<TensorId, (Vec<Variable>, Element)>,
    /// How each map and each reduction is defined.
    pub maps: FxHashMap<TensorId, (Vec<Variable>, Element)>,
    pub folds: FxHashMap<TensorId, Fold>,
    /// The latest maximum, outside any region.
    pub peaks: Option<Tensor>,
    /// What has been checked over some loops, outside any region.
    checked: FxHashSet<(Vec<Variable>, Element)>,
    /// The indices that are stored in tables, outside any region.
    tables: FxHashMap<Element, Element>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: &'a Source<'a>) -> Self {
        Self {
            source,
            values: FxHashMap::default(),
            chains: FxHashMap::default(),
            origin: Default::default(),
            loops: None,
            reached: true.into(),
            depth: 0,
            budget: 1024,
            nest: Nest::default(),
            lookups: Lookups::default(),
            equalities: Vec::new(),
            definitions: FxHashMap::default(),
            maps: FxHashMap::default(),
            folds: FxHashMap::default(),
            peaks: None,
            checked: FxHashSet::default(),
            tables: FxHashMap::default(),
        }
    }

    fn as_origin(&self) -> Origin {
        let [op, place] = self.origin.clone();
        Origin {
            op,
            place,
            ..Origin::default()
        }
    }

    pub(super) fn set_origin(&mut self, origin: [String; 2]) {
        self.origin = origin;
        vocabulary::set_origin(self.as_origin());
    }

    pub(super) fn describe(&self, cause: &str) -> String {
        self.as_origin().describe(cause)
    }

    pub(super) fn constant_data(&self, op: Op<'_>) -> Result<opsmith_runtime::Tensor> {
        let (mut constants, own) = (self.source.constants.borrow_mut(), op.to_raw().ptr as usize);
        if let Some(known) = constants.get(&own) {
            return Ok(known.clone());
        }
        let data = tensor_constant(op, &self.source.resources)?;
        Ok(constants.entry(own).or_insert(data).clone())
    }

    /// What `work` gives, for an op that is reached only where `condition` holds too.
    pub(super) fn when<T>(
        &mut self,
        condition: Element,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.reached;
        self.reached = outer.guard(condition, false);
        let result = work(self)?;
        self.reached = outer;
        Ok(result)
    }

    /// `load` through the views and insertions that it can be seen through.
    pub(super) fn seen_through(&self, mut load: Load) -> Element {
        while let Some((axes, value)) = self.definitions.get(&load.tensor) {
            let value = value.substitute(axes, load.index);
            let uses = value.uses();
            match (value.as_load(), value.kind()) {
                _ if uses.atoms.len() > MAX_ATOMS => break,
                _ if uses.loads.is_empty() => return value,
                (Some(next), _) => load = next,
                (_, Kind::Cast(inner)) if let Some(next) = inner.as_load() => {
                    return self.seen_through(next).to(value.dtype());
                }
                _ => break,
            }
        }
        load.element()
    }

    pub(super) fn without_views(&self, element: Element) -> Element {
        element.map_loads(|load| Some(self.seen_through(load)))
    }

    /// `elements` without views, over loops in which each counter that they take apart has become
    /// its digits. Producers flatten what can be vectorised only so.
    pub(super) fn unflattened(&self, domain: &mut Vec<Variable>, elements: &mut [Element]) {
        elements
            .iter_mut()
            .for_each(|it| *it = self.without_views(*it));
        while let Some((position, base, count)) =
            digit(domain, elements).filter(|_| domain.len() < 8)
        {
            let first = domain.iter().map(|it| it.number + 1).max().unwrap_or(0);
            let parts = Dims::from([count, base.into()]).variables(first);
            let whole = parts[0].index() * base + parts[1].index();
            let old: Vec<_> = domain.splice(position..=position, parts).collect();
            elements
                .iter_mut()
                .for_each(|it| *it = it.substitute(&old, [whole].into()));
        }
    }

    /// The element at `index`, as a constant or a formula if it is one.
    pub(super) fn load(&self, tensor: Tensor, index: Dims) -> Element {
        let element = tensor.at(index).weak_if(false);
        // Stored, whether a row is empty would come between the kernels of its softmax.
        if let Some((axes, test)) = self.maps.get(&tensor.id())
            && let Some(peak) = test.operands().next().and_then(Element::as_load)
            && self.folds.contains_key(&peak.tensor)
            && *test == peak.element().equals(f64::NEG_INFINITY)
        {
            return test.substitute(axes, index);
        }
        let seen = element.as_load().map(|load| self.seen_through(load));
        seen.filter(|it| it.uses().loads.is_empty())
            .unwrap_or(element)
    }

    pub(super) fn map(&mut self, shape: Dims, value: impl FnOnce(Dims) -> Element) -> Tensor {
        let axes = shape.variables(0);
        self.map_over(&axes, value(Dims::of_variables(&axes)))
    }

    pub(super) fn map_over(&mut self, axes: &[Variable], value: Element) -> Tensor {
        let tensor = vocabulary::map(Dims::of_extents(axes), |index| {
            value.substitute(axes, index)
        });
        let is_cast = matches!(value.kind(), Kind::Cast(inner) if inner.dtype().is_integer());
        let moved = if is_cast {
            value.operands().next()
        } else {
            Some(value)
        };
        let is_moved = moved
            .and_then(Element::as_load)
            .is_some_and(|it| !it.is_lookup());
        let is_formula = value.as_number().is_some() || value.as_index().is_some();
        // A cast of a cast would make the search recurse along the graph.
        let is_chained = is_cast
            && moved
                .and_then(Element::as_load)
                .is_some_and(|it| self.seen_through(it).as_load().is_none());
        self.maps.insert(tensor.id(), (axes.to_vec(), value));
        if (is_moved && !is_chained) || is_formula {
            let value = self.without_views(value);
            self.definitions.insert(tensor.id(), (axes.to_vec(), value));
        }
        tensor
    }

    pub(super) fn view(
        &mut self,
        source: Tensor,
        shape: Dims,
        at: impl FnOnce(Dims) -> Dims,
    ) -> Tensor {
        let axes = shape.variables(0);
        match shape.product().is(0) {
            true => self.map_over(&axes, Element::zero(source.dtype())),
            false => self.map_over(&axes, self.load(source, at(Dims::of_variables(&axes)))),
        }
    }

    /// `base` with `part` at `index`, which is a slice over `domain`.
    pub(super) fn insert(
        &mut self,
        part: Tensor,
        base: Tensor,
        domain: &[Variable],
        index: Dims,
    ) -> Tensor {
        let at = |point| Rewriter::new().with_variables(domain, point).dims(index);
        let result = base.overwritten(part, at);
        let starts = at(vec![0; domain.len()].into());
        let steps = (index.into_iter().zip(starts)).map(|(index, start)| index - start);
        if result != base && steps.eq(Dims::of_variables(domain)) {
            let axes = base.shape().variables(0);
            let own = (axes.iter().zip(starts)).map(|(axis, start)| axis.index() - start);
            let (own, old) = (own.collect::<Dims>(), base.at(Dims::of_variables(&axes)));
            let value = own.inside(part.shape()).guard(part.at(own), old);
            self.definitions.insert(result.id(), (axes, value));
        }
        result
    }

    /// The operands of an op that reads or writes one element of `tensor`, once they are checked.
    pub(super) fn index_into(&mut self, tensor: Tensor, operands: &[Held]) -> Result<Dims> {
        let index = Held::scalars(operands)?
            .into_iter()
            .map(|it| self.tabled(it).to_index());
        let index: Dims = index.collect();
        for (position, size) in index.into_iter().zip(tensor.shape()) {
            self.require(position.within(size), "out-of-bounds access");
            if let Some(load) = Element::from(position).as_load() {
                let size = size.as_constant().filter(|&size| size > 1);
                let known = self.lookups.sizes.entry(load.tensor).or_insert(size);
                *known = size.filter(|_| *known == size);
            }
        }
        Ok(index)
    }

    pub(super) fn extract(&mut self, tensor: Tensor, operands: &[Held]) -> Result<Element> {
        let index = self.index_into(tensor, operands)?;
        let element = self.load(tensor, index);
        // Such an index is checked only once the fold has ended.
        Ok(
            match Uses::of(index.into_iter().map(Element::from)).accumulator {
                true => {
                    (index.inside(tensor.shape())).guard(element, Element::zero(tensor.dtype()))
                }
                false => element,
            },
        )
    }

    /// An index that is computed from data, and is the same along some loop, is computed once.
    fn tabled(&mut self, index: Element) -> Element {
        let (uses, loops) = (index.uses(), self.loops.clone().unwrap_or_default());
        let (axes, others): (Vec<Variable>, Vec<Variable>) = loops
            .into_iter()
            .partition(|it| uses.variables.contains(it));
        let repeats = Dims::of_extents(&others).product();
        let is_worthwhile = index.as_load().is_none()
            && !uses.loads.is_empty()
            && !uses.accumulator
            && self.reached.as_bool() == Some(true)
            && self.nest.drafts.is_empty()
            && !repeats.is(1);
        if !is_worthwhile {
            return index;
        }
        // Its loads are checked only if the loops run at all.
        let value = (repeats.greater(0)).guard(index, Element::zero(index.dtype()));
        if let Some(&known) = self.tables.get(&value) {
            return known;
        }
        let table = self.map_over(&axes, value).at(Dims::of_variables(&axes));
        self.tables
            .extend((self.depth == 0).then_some((value, table)));
        table
    }

    /// Ends the call unless `condition` holds wherever the current op is reached.
    pub(super) fn require(&mut self, condition: Element, message: &str) {
        let mut condition = [self.reached.guard(condition, true)];
        if condition[0].uses().accumulator {
            let pending = self.nest.pending.take();
            let (earlier, message) = pending.unwrap_or((true.into(), message.to_owned()));
            self.nest.pending = Some((earlier & condition[0], message));
            return;
        }
        let mut loops = self.loops.clone().unwrap_or_default();
        self.unflattened(&mut loops, &mut condition);
        let ([mut condition], used) = (condition, condition[0].uses().variables);
        let (domain, others): (Vec<Variable>, Vec<Variable>) = loops
            .into_iter()
            .partition(|variable| used.contains(variable));
        for other in others {
            condition = other.extent.greater(0).guard(condition, true);
        }
        if domain.is_empty() {
            self.note_equalities(condition, message);
            vocabulary::require(condition, message);
            return;
        }
        let check = (domain.clone(), condition);
        if !self.checked.contains(&check) && !Dims::of_extents(&domain).product().is(0) {
            let message = message.to_owned();
            record_node(
                Operation::Check {
                    domain,
                    condition,
                    message,
                },
                &[],
            );
        }
        self.checked.extend((self.depth == 0).then_some(check));
    }

    fn note_equalities(&mut self, condition: Element, message: &str) {
        let is_plain = |size: &SymInt| match size.as_symbol() {
            Some(symbol) => symbol.name().starts_with("input_"),
            None => size
                .as_constant()
                .is_some_and(|it| (0..=SymInt::MAX_SIZE).contains(&it)),
        };
        match condition.kind() {
            Kind::Binary(BinaryOp::And, a, b) => {
                [a, b]
                    .into_iter()
                    .for_each(|part| self.note_equalities(part, message));
            }
            Kind::Compare(Predicate::Equal, a, b) if self.depth == 0 => {
                if let [Some(a), Some(b)] = [b, a].map(|it| it.as_index().filter(is_plain)) {
                    self.equalities.push(Equality {
                        sizes: [a, b],
                        origin: self.origin.clone(),
                        message: message.to_owned(),
                    });
                }
            }
            _ => {}
        }
    }

    pub(super) fn require_shape(&mut self, found: Dims, expected: Dims) {
        for (a, b) in found.into_iter().zip(expected) {
            self.require(b.equals(a), "the operands' sizes differ");
        }
    }

    /// `value` as a size, which must not be negative.
    pub(super) fn size(&mut self, value: Element) -> SymInt {
        let value = value.resolved();
        let is_formula = value.as_index().is_some() && value.uses().loads.is_empty();
        let fits = value.at_least(0) & (value.at_most(SymInt::MAX_SIZE) | is_formula);
        if !value
            .as_index()
            .is_some_and(|it| is_formula && it.is_at_least(0))
        {
            self.require(fits, "a size is negative or too large");
        }
        extent(value, 0, SymInt::MAX_SIZE).abridged()
    }
}

/// The first loop whose counter `elements` divide by a factor of its extent: its position, the
/// least such factor, and the other.
fn digit(domain: &[Variable], elements: &[Element]) -> Option<(usize, i64, SymInt)> {
    let atoms = Uses::of(elements.iter().copied()).atoms;
    let digits = atoms.into_iter().filter_map(|atom| {
        let (Atom::Mod(whole, base) | Atom::FloorDiv(whole, base)) = atom else {
            return None;
        };
        let position = domain.iter().position(|it| it.index() == whole)?;
        let count = domain[position].extent.exact_div(base)?;
        Some((position, base.as_constant().filter(|&it| it > 1)?, count))
    });
    digits.min_by_key(|it| (it.0, it.1))
}

impl Held {
    pub(super) fn scalar(self) -> Result<Element> {
        match self {
            Self::Scalar(value) => Ok(value),
            _ => bail!("the loop IR has no form for this op on a tensor"),
        }
    }

    pub(super) fn scalars(all: &[Self]) -> Result<Vec<Element>> {
        all.iter().map(|each| each.scalar()).collect()
    }

    /// A number is a 0-d tensor.
    pub(super) fn tensor(self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Scalar(value)
                if value.uses().variables.is_empty() && !value.uses().accumulator =>
            {
                Ok(vocabulary::map(Dims::scalar(), |_| value))
            }
            _ => bail!("a loop reads a tensor that it writes element by element"),
        }
    }
}
