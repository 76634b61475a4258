//! Maps, reductions and checks as `linalg.generic`.

use opsmith_runtime::DType;
use rustc_hash::FxHashSet;

use super::super::structure::{Affine, frame_shape, variable_of};
use super::{Operand, Writer, extract, from_index, tensor_type, type_list, typed};
use crate::back::mlir::scalar::{Value, list};
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Fold, Kind, Load, SymInt, TensorType, Uses, Variable,
};

/// An f32 sum that may have more terms than this is kept in f64. PyTorch sums in a tree, and one
/// running f32 total drifts visibly from that.
const LONG_SUM: i64 = 1 << 14;

/// The loads that run at every point: those that no guard protects.
fn unguarded_loads(roots: &[Element]) -> Vec<Load> {
    fn data_in(index: SymInt, found: &mut Vec<Element>, seen: &mut FxHashSet<Atom>) {
        for atom in index.atoms() {
            match (atom, atom.operands()) {
                (Atom::Data(element), _) => found.push(element),
                (_, Some((left, right))) if seen.insert(atom) => [left, right]
                    .into_iter()
                    .for_each(|i| data_in(i, found, seen)),
                _ => {}
            }
        }
    }
    let mut atoms = FxHashSet::default();
    let (mut loads, mut seen) = (Vec::new(), FxHashSet::default());
    let mut pending: Vec<Element> = roots.iter().rev().copied().collect();
    while let Some(element) = pending.pop() {
        if !seen.insert(element) {
            continue;
        }
        let start = pending.len();
        match element.kind() {
            Kind::Guard(condition, _, otherwise) => pending.extend([condition, otherwise]),
            Kind::Index(index) => data_in(index, &mut pending, &mut atoms),
            Kind::Load(_, index) => index
                .iter()
                .for_each(|&i| data_in(i, &mut pending, &mut atoms)),
            _ => pending.extend(element.operands()),
        }
        pending[start..].reverse();
        loads.extend(element.as_load());
    }
    loads
}

/// An indexing map's result for a sum of positive multiples of the loops, such as a window's.
///
/// Tiling takes a tile's slice from the map's values at its corners. That goes wrong, in MLIR and
/// in IREE, for an offset, a division or a negative slope, so those never stand in a map.
fn indexing(index: SymInt, size: SymInt, loops: &[Variable]) -> Option<String> {
    let Affine { offset, slopes } = Affine::of(index)?;
    let term = |&(variable, slope): &(Variable, SymInt)| {
        let axis = loops.iter().position(|&other| other == variable)?;
        match slope.as_constant()? {
            1 => Some(format!("d{axis}")),
            slope => (slope > 0).then(|| format!("d{axis} * {slope}")),
        }
    };
    let terms: Vec<_> = slopes.iter().map(term).collect::<Option<_>>()?;
    // Linalg takes a loop's length from any operand that it indexes directly.
    let suits = match variable_of(index) {
        Some(variable) => variable.extent == size,
        None => offset.is(0) && index.is_within(size),
    };
    suits.then(|| match terms.is_empty() {
        true => "0".to_owned(),
        false => terms.join(" + "),
    })
}

/// An operand of a generic op, and the index at which it is read.
pub(super) type Input = (Operand, Dims);

/// Prints what a generic op yields, given its block's arguments.
type Body<'a, W> = &'a mut dyn FnMut(&mut W, &[Value]) -> Vec<Value>;

fn is_empty(loops: &[Variable]) -> bool {
    loops.iter().any(|variable| variable.extent.is(0))
}

impl Writer<'_> {
    /// `load` as an operand of a generic op, unless it must be extracted element by element.
    fn input(&mut self, load: Load, loops: &[Variable]) -> Option<Input> {
        let operand = self.tensors.get(load.tensor);
        if frame_shape(load.index) == operand.ty.shape
            && (load.index.iter()).all(|&it| it.is(0) || variable_of(it).is_some())
        {
            return Some((operand, load.index));
        }
        if let Some((source, view)) = self.view(load.element(), loops) {
            return Some((self.moved(source, &view.moves), view.frame));
        }
        let mut pairs = load.index.into_iter().zip(operand.ty.shape);
        let has_map = pairs.all(|(index, size)| indexing(index, size, loops).is_some());
        has_map.then_some((operand, load.index))
    }

    /// Updates `outs` over `axes` and `steps`. In `values`, the accumulators are the old elements.
    fn generic(
        &mut self,
        [axes, steps]: [&[Variable]; 2],
        values: &[Element],
        outs: Vec<Operand>,
    ) -> Vec<Operand> {
        let steps: Vec<_> = (steps.iter().copied().filter(|it| !it.extent.is(1))).collect();
        let loops = [axes, &steps].concat();
        if is_empty(&loops) {
            return outs;
        }
        let (mut ins, mut loaded) = (Vec::new(), Vec::new());
        for load in unguarded_loads(values) {
            if let Some(input) = self.input(load, &loops) {
                ins.push(input);
                loaded.push(load.element());
            }
        }
        let indexed = indexed_variables(values, &loaded);
        let mut body = |this: &mut Self, arguments: &[Value]| {
            let code = &mut this.code;
            for (&element, &argument) in loaded.iter().zip(arguments) {
                code.bind_element(element, argument);
            }
            for (position, &old) in arguments[arguments.len() - values.len()..]
                .iter()
                .enumerate()
            {
                code.bind_element(Element::accumulator(old.ty.dtype, position), old);
            }
            let values = values.iter();
            values
                .map(|&it| code.element(it, &mut this.tensors))
                .collect()
        };
        self.generic_op([axes, &steps], &indexed, ins, outs, &mut body)
    }

    /// A generic op, in whose body the `indexed` variables are numbers.
    pub(super) fn generic_op(
        &mut self,
        [axes, steps]: [&[Variable]; 2],
        indexed: &[Variable],
        mut ins: Vec<Input>,
        outs: Vec<Operand>,
        body: Body<'_, Self>,
    ) -> Vec<Operand> {
        let loops = [axes, steps].concat();
        // A loop that no operand measures gets one that exists for its shape alone.
        for step in steps {
            if !ins.iter().any(|(_, index)| index.contains(&step.index())) {
                let (dtype, shape) = (DType::Bool, Dims::from([step.extent]));
                ins.push((
                    self.empty(TensorType { dtype, shape }),
                    [step.index()].into(),
                ));
            }
        }
        let dimensions = |count| list((0..count).map(|axis| format!("d{axis}")));
        let map = |&(operand, index): &Input| {
            // A dimension of one element takes the loop that it lines up with, if that is as short.
            let aligned = |axis: usize| (axis + loops.len()).checked_sub(index.len());
            let result = |axis: usize| match aligned(axis) {
                Some(own) if operand.ty.shape[axis].is(1) && loops[own].extent.is(1) => {
                    Some(format!("d{own}"))
                }
                _ => indexing(index[axis], operand.ty.shape[axis], &loops),
            };
            list((0..index.len()).filter_map(result))
        };
        let written = outs.iter().map(|_| dimensions(axes.len()));
        let maps: Vec<_> = ins.iter().map(map).chain(written).collect();
        let ins: Vec<_> = ins.into_iter().map(|(operand, _)| operand).collect();

        let domain = dimensions(loops.len());
        let maps = list(
            maps.iter()
                .map(|map| format!("affine_map<({domain}) -> ({map})>")),
        );
        let kinds = list((0..loops.len()).map(|axis| match axis < axes.len() {
            true => "\"parallel\"",
            false => "\"reduction\"",
        }));
        let types: Vec<_> = outs.iter().map(|out| out.ty).collect();
        let results = self.fresh(&types);
        let names = list(results.iter().map(|result| result.name));
        let reads = match ins.is_empty() {
            true => String::new(),
            false => format!("ins({}) ", typed(&ins, None)),
        };
        let code = &mut self.code;
        code.open(format_args!(
            "{names} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} \
             {reads}outs({}) {{",
            typed(&outs, None)
        ));
        let arguments: Vec<_> = (ins.iter().chain(&outs))
            .map(|tensor| code.fresh(tensor.ty.dtype))
            .collect();
        let declared = list(
            arguments
                .iter()
                .map(|value| format!("{value}: {}", value.ty)),
        );
        code.label(format_args!("bb0({declared})"));
        for (axis, &variable) in loops.iter().enumerate() {
            if indexed.contains(&variable) {
                let index = code.assign(format_args!("linalg.index {axis} : index"));
                let index = from_index(code, index);
                code.bind_atom(Atom::Variable(variable), index);
            }
        }
        let values = body(self, &arguments);
        let code = &mut self.code;
        let value_types = list(values.iter().map(|value| value.ty));
        code.line(format_args!(
            "linalg.yield {} : {value_types}",
            list(&values)
        ));
        code.close(format_args!("}} -> ({})", type_list(&types, false)));
        results
    }

    pub(super) fn map(&mut self, axes: &[Variable], value: Element, ty: TensorType) -> Operand {
        if let Some((source, view)) = self.view(value, axes).filter(|_| !is_empty(axes)) {
            return self.moved(source, &view.arranged(Dims::of_variables(axes)).moves);
        }
        let empty = self.empty(ty);
        let Some(number) = value.as_number() else {
            return self.generic([axes, &[]], &[value], vec![empty])[0];
        };
        let (value, tensor) = (self.code.constant(ty.dtype, number), tensor_type(ty));
        let name = self.code.assign(format_args!(
            "linalg.fill ins({value} : {}) outs({} : {tensor}) -> {tensor}",
            value.ty, empty.name
        ));
        Operand { name, ty }
    }

    pub(super) fn reduce(&mut self, fold: &Fold, types: &[TensorType]) -> Vec<Operand> {
        let mut fold = fold.clone();
        let is_long = !Dims::of_extents(&fold.steps).product().is_at_most(LONG_SUM);
        // Other compilers sum a product in their own way, and only if it has its name.
        let needs_f64 = is_long && self.calls_out;
        if !needs_f64
            && !is_empty(&[&fold.axes[..], &fold.steps].concat())
            && let Some(result) = self.named(&fold, types[0])
        {
            return vec![result];
        }
        let reductions = fold.reductions().filter(|_| is_long).unwrap_or_default();
        for (position, (op, term)) in reductions.into_iter().enumerate() {
            if (op, term.dtype()) == (BinaryOp::Add, DType::F32) {
                let total = Element::accumulator(DType::F64, position);
                fold.initial[position] = fold.initial[position].to(DType::F64);
                fold.update[position] = total + term.to(DType::F64);
            }
        }
        let start = |(&initial, ty): (&Element, &TensorType)| {
            let dtype = initial.dtype();
            self.map(&fold.axes, initial, TensorType { dtype, ..*ty })
        };
        let outs = fold.initial.iter().zip(types).map(start).collect();
        let totals = self.generic([&fold.axes, &fold.steps], &fold.update, outs);
        let finish = |(total, &ty): (Operand, &TensorType)| match total.ty == ty {
            true => total,
            false => self.narrow(total, ty),
        };
        totals.into_iter().zip(types).map(finish).collect()
    }

    /// Rounds a tensor of f64 totals to f32.
    fn narrow(&mut self, wide: Operand, ty: TensorType) -> Operand {
        let (empty, name) = (self.empty(ty), self.code.name());
        let (from, to) = (typed(&[wide], None), typed(&[empty], None));
        self.code.open(format_args!(
            "{name} = linalg.map ins({from}) outs({to}) (%wide: f64, %unset: f32) {{"
        ));
        let narrow = self.code.assign("arith.truncf %wide : f64 to f32");
        self.code.line(format_args!("linalg.yield {narrow} : f32"));
        self.code.close("}");
        Operand { name, ty }
    }

    /// Whether `condition` holds all over `domain`.
    pub(super) fn all(&mut self, domain: &[Variable], condition: Element) -> Value {
        if domain.iter().all(|variable| variable.extent.is(1)) {
            return self.code.element(condition, &mut self.tensors);
        }
        let (dtype, shape) = (DType::Bool, Dims::scalar());
        let start = self.map(&[], true.into(), TensorType { dtype, shape });
        let update = Element::accumulator(dtype, 0) & condition;
        let verdict = self.generic([&[], domain], &[update], vec![start])[0];
        extract(&mut self.code, verdict, "")
    }
}

/// The variables that `values` need as numbers, given that `loaded` come in as block arguments.
fn indexed_variables(values: &[Element], loaded: &[Element]) -> Vec<Variable> {
    let mut elements = Uses::of(values.iter().copied()).elements;
    elements.retain(|element| matches!(element.kind(), Kind::Index(_) | Kind::Load(..)));
    let loaded: FxHashSet<_> = loaded.iter().collect();
    let computed = elements
        .into_iter()
        .filter(|element| !loaded.contains(element));
    Uses::of(computed).variables.into_iter().collect()
}
