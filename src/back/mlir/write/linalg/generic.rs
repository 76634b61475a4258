//! Maps, reductions and checks as `linalg.generic`.

use opsmith_runtime::DType;
use rustc_hash::FxHashSet;

use super::{Operand, Writer, extract, from_index, tensor_type, type_list, typed};
use crate::back::mlir::scalar::{Value, list};
use crate::loops::{
    Atom, BinaryOp, Dims, Element, Fold, Kind, Load, SymInt, TensorType, Uses, Variable,
};

/// An f32 sum that may have more terms than this is kept in f64. PyTorch sums in a tree, and one
/// running f32 total drifts visibly from that.
const LONG_SUM: i64 = 1 << 14;

/// An affine map cannot share a subexpression, so an index with more divisions is computed instead.
const MAX_DIVISIONS: u32 = 16;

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

/// `index` as an affine expression of the loops, if it is one with no more than `divisions`.
fn affine(index: SymInt, loops: &[Variable], divisions: &mut u32) -> Option<String> {
    let mut divided = |op, dividend, divisor: SymInt| {
        *divisions = divisions.checked_sub(1)?;
        let divisor = divisor.as_constant().filter(|&divisor| divisor > 0)?;
        Some(format!(
            "(({}) {op} {divisor})",
            affine(dividend, loops, divisions)?
        ))
    };
    let mut parts = Vec::new();
    for term in index.terms() {
        let factor = match term.factors[..] {
            [Atom::Variable(variable)] => {
                format!("d{}", loops.iter().position(|&other| other == variable)?)
            }
            [Atom::FloorDiv(dividend, divisor)] => divided("floordiv", dividend, divisor)?,
            [Atom::Mod(dividend, divisor)] => divided("mod", dividend, divisor)?,
            _ => return None,
        };
        parts.push(match term.coefficient {
            1 => factor,
            coefficient => format!("{factor} * {coefficient}"),
        });
    }
    if index.offset() != 0 || parts.is_empty() {
        parts.push(index.offset().to_string());
    }
    Some(parts.join(" + "))
}

fn bare_variable(index: SymInt) -> Option<Variable> {
    match index.as_atom()? {
        Atom::Variable(variable) => Some(variable),
        _ => None,
    }
}

/// The results of a load's indexing map, if linalg would accept one for it.
fn indexing(load: Load, shape: Dims, loops: &[Variable]) -> Option<String> {
    let result = |(index, size): (SymInt, SymInt)| {
        // Linalg takes a loop's length from any operand that it indexes directly.
        let suits = match bare_variable(index) {
            Some(variable) => variable.extent == size,
            None => index.is_within(size),
        };
        affine(index, loops, &mut { MAX_DIVISIONS }).filter(|_| suits)
    };
    let results: Option<Vec<_>> = load.index.into_iter().zip(shape).map(result).collect();
    results.map(list)
}

fn is_empty(loops: &[Variable]) -> bool {
    loops.iter().any(|variable| variable.extent.is(0))
}

impl Writer<'_> {
    /// Updates `outs` over `axes` and `steps`. In `values`, the accumulators are the old elements.
    fn generic(
        &mut self,
        [axes, steps]: [&[Variable]; 2],
        values: &[Element],
        outs: Vec<Operand>,
    ) -> Vec<Operand> {
        let mut loops = axes.to_vec();
        loops.extend(steps.iter().filter(|step| !step.extent.is(1)));
        if is_empty(&loops) {
            return outs;
        }
        let dimensions = |count| list((0..count).map(|axis| format!("d{axis}")));
        let (mut ins, mut maps, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
        let mut measured: FxHashSet<Variable> = axes.iter().copied().collect();
        for load in unguarded_loads(values) {
            let operand = self.tensors.get(load.tensor);
            if let Some(map) = indexing(load, operand.ty.shape, &loops) {
                measured.extend(load.index.into_iter().filter_map(bare_variable));
                ins.push(operand);
                maps.push(map);
                loaded.push(load.element());
            }
        }
        // A loop that no operand measures gets one that exists for its shape alone.
        for (axis, step) in loops.iter().enumerate() {
            if !measured.contains(step) {
                let (dtype, shape) = (DType::Bool, Dims::from([step.extent]));
                ins.push(self.empty(TensorType { dtype, shape }));
                maps.push(format!("d{axis}"));
            }
        }
        maps.extend(outs.iter().map(|_| dimensions(axes.len())));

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
        for (&element, &argument) in loaded.iter().zip(&arguments) {
            code.bind_element(element, argument);
        }
        for (position, &old) in arguments[ins.len()..].iter().enumerate() {
            code.bind_element(Element::accumulator(old.ty.dtype, position), old);
        }
        let indexed = indexed_variables(values, &loaded);
        for (axis, &variable) in loops.iter().enumerate() {
            if indexed.contains(&variable) {
                let index = code.assign(format_args!("linalg.index {axis} : index"));
                let index = from_index(code, index);
                code.bind_atom(Atom::Variable(variable), index);
            }
        }
        let values: Vec<_> = (values.iter())
            .map(|&value| code.element(value, &mut self.tensors))
            .collect();
        let value_types = list(values.iter().map(|value| value.ty));
        code.line(format_args!(
            "linalg.yield {} : {value_types}",
            list(&values)
        ));
        code.close(format_args!("}} -> ({})", type_list(&types, false)));
        results
    }

    pub(super) fn map(&mut self, axes: &[Variable], value: Element, ty: TensorType) -> Operand {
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
fn indexed_variables(values: &[Element], loaded: &[Element]) -> FxHashSet<Variable> {
    let mut elements = Uses::of(values.iter().copied()).elements;
    elements.retain(|element| matches!(element.kind(), Kind::Index(_) | Kind::Load(..)));
    let loaded: FxHashSet<_> = loaded.iter().collect();
    let computed = elements
        .into_iter()
        .filter(|element| !loaded.contains(element));
    Uses::of(computed).variables.into_iter().collect()
}
