//! The expressions of a nest, each as an array over the variables that it mentions.

use opsmith_runtime::{DType, Tensor};
use rustc_hash::FxHashMap;

use super::super::structure::{Access, variable_of};
use super::ops::{Array, Source};
use super::{Field, Writer};
use crate::loops::{Atom, BinaryOp, Dims, Element, Kind, Load, SymInt, Symbol, Variable, raise};

/// An expression of constants and indices is computed now, if it has no more points than this.
const MAX_FOLDED: i64 = 1 << 14;

/// What holds for the nest that is being printed.
#[derive(Default)]
pub(super) struct Nest {
    values: FxHashMap<Element, Field>,
    /// Whether a load may be out of bounds at points where its value is not used.
    pub is_guarded: bool,
}

/// The frame of the operand that has all the variables, and so stays as it lies, or else theirs in order.
fn common_frame(fields: &[Field], is_constant: impl Fn(&Field) -> bool) -> Dims {
    let items = fields.iter().flat_map(|field| field.frame);
    let mut variables: Vec<Variable> = items.filter_map(variable_of).collect();
    variables.sort_by_key(|variable| variable.number);
    variables.dedup();
    let has_all = |field: &&Field| variables.iter().all(|it| field.frame.contains(&it.index()));
    let leader = fields
        .iter()
        .filter(has_all)
        .min_by_key(|it| is_constant(it));
    leader.map_or_else(|| Dims::of_variables(&variables), |field| field.frame)
}

impl Writer<'_> {
    /// Runs `work` as a nest of its own, with nothing bound.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::take(&mut self.nest);
        let result = work(self);
        self.nest = outer;
        result
    }

    pub(super) fn guarded<T>(&mut self, is_guarded: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.nest.is_guarded;
        self.nest.is_guarded |= is_guarded;
        let result = work(self);
        self.nest.is_guarded = outer;
        result
    }

    /// `values`, in which the accumulators stand for `running`.
    pub(super) fn step(&mut self, values: &[Element], running: &[Field]) -> Vec<Field> {
        let is_guarded = self.nest.is_guarded;
        self.nested(|writer| {
            writer.nest.is_guarded = is_guarded;
            for (position, &field) in running.iter().enumerate() {
                let accumulator = Element::accumulator(field.array.ty.dtype, position);
                writer.nest.values.insert(accumulator, field);
            }
            values.iter().map(|&value| writer.element(value)).collect()
        })
    }

    /// What `formula` makes of the elements of `fields`.
    pub(super) fn formula<const N: usize>(
        &mut self,
        fields: [Field; N],
        formula: impl FnOnce([Element; N]) -> Element,
    ) -> Field {
        let operands = std::array::from_fn(|position| {
            let Field { array, .. } = fields[position];
            (self.splat_of(array)).unwrap_or(Element::accumulator(array.ty.dtype, position))
        });
        self.step(&[formula(operands)], &fields)[0]
    }

    /// As [`formula`](Self::formula), for one array.
    pub(crate) fn each(&mut self, array: Array, formula: impl FnOnce(Element) -> Element) -> Array {
        let field = Field::of(array);
        let result = self.formula([field], |[element]| formula(element));
        self.arranged(result, field.frame).array
    }

    pub(super) fn combined(&mut self, op: BinaryOp, fields: [Field; 2]) -> Field {
        self.formula(fields, |[left, right]| Element::binary(op, left, right))
    }

    /// A `value` that mentions no variable, as a 0-d array.
    pub(crate) fn scalar(&mut self, value: Element) -> Array {
        let field = self.element(value);
        self.arranged(field, Dims::scalar()).array
    }

    /// `value` at each point of `axes`, if that is known now and worth storing.
    pub(super) fn tabulated(&self, axes: &[Variable], value: Element) -> Option<Tensor> {
        let (uses, shape) = (value.uses(), Dims::of_extents(axes));
        // A narrow weight stays narrow.
        let is_known = |load: &Load| {
            self.known.tensors.contains_key(&load.tensor)
                && load.dtype.size() >= value.dtype().size().min(4)
                && !load.is_lookup()
                && !self.nest.is_guarded
        };
        let is_known = shape.product().as_constant()? <= MAX_FOLDED
            && !uses.accumulator
            && uses.symbols.is_empty()
            && uses.loads.iter().all(is_known);
        is_known.then(|| {
            self.known
                .map(axes, value)
                .unwrap_or_else(|error| raise(error))
        })
    }

    fn folded(&mut self, value: Element) -> Option<Field> {
        // A view of a constant shares its data.
        value.as_load().is_none().then_some(())?;
        let mut axes: Vec<_> = value.uses().variables.into_iter().collect();
        axes.sort_by_key(|axis| axis.number);
        let array = self.constant(self.tabulated(&axes, value)?);
        let frame = Dims::of_variables(&axes);
        Some(Field { array, frame })
    }

    pub(crate) fn element(&mut self, element: Element) -> Field {
        let element = element.weak_if(false);
        if let Some(&known) = self.nest.values.get(&element) {
            return known;
        }
        let field = self
            .folded(element)
            .unwrap_or_else(|| match self.target.expand(element) {
                Some(simpler) => self.element(simpler),
                None => self.operation(element),
            });
        self.nest.values.insert(element, field);
        field
    }

    fn pointwise<const N: usize>(
        &mut self,
        fields: [Field; N],
        op: impl FnOnce(&mut Self, [Array; N]) -> Array,
    ) -> Field {
        let is_constant = |field: &Field| {
            let source = self.ops.sources.get(&field.array.number);
            matches!(source, Some(Source::Data(_) | Source::Splat(_)))
        };
        let frame = common_frame(&fields, is_constant);
        let operands = fields.map(|field| self.aligned(field, frame));
        let array = op(self, operands);
        Field { array, frame }
    }

    fn operation(&mut self, element: Element) -> Field {
        let (target, dtype) = (self.target, element.dtype());
        let access = Access::of(element, self.graph);
        if let Some(field) = access.and_then(|access| self.load(access)) {
            return field;
        }
        match element.kind() {
            Kind::Index(index) => self.index(index),
            Kind::Unary(op, operand) => {
                let operand = self.element(operand);
                self.pointwise([operand], |writer, [it]| target.unary(writer, op, it))
            }
            Kind::Binary(op, left, right) => {
                let operands = [left, right].map(|it| self.element(it));
                let operands = [operands[0], self.formula(operands, |it| harmless(op, it))];
                self.pointwise(operands, |writer, it| target.binary(writer, op, it))
            }
            Kind::MultiplyAdd(left, right, addend) => self.element(left * right + addend),
            Kind::Compare(predicate, left, right) => {
                let operands = [left, right].map(|it| self.element(it));
                self.pointwise(operands, |writer, it| target.compare(writer, predicate, it))
            }
            Kind::Select(condition, then, otherwise) | Kind::Guard(condition, then, otherwise) => {
                let [condition, otherwise] = [condition, otherwise].map(|it| self.element(it));
                let is_guard = matches!(element.kind(), Kind::Guard(..));
                let then = self.guarded(is_guard, |writer| writer.element(then));
                self.pointwise([condition, then, otherwise], |writer, it| {
                    target.select(writer, it)
                })
            }
            Kind::Cast(operand) if dtype == DType::Bool => self.element(operand.differs(0)),
            Kind::Cast(operand) => {
                let operand = self.element(operand);
                self.cast(operand, dtype)
            }
            Kind::Bitcast(operand) => {
                let operand = self.element(operand);
                self.pointwise([operand], |writer, [it]| target.bitcast(writer, it, dtype))
            }
            other => unreachable!("{other:?} is folded, bound or loaded"),
        }
    }

    /// A float goes through an integer that holds it, and then wraps, as in the loop IR.
    fn cast(&mut self, operand: Field, dtype: DType) -> Field {
        let (target, from) = (self.target, operand.array.ty.dtype);
        let convert = |writer: &mut Self, field: Field, dtype| Field {
            array: target.cast(writer, field.array, dtype),
            ..field
        };
        match dtype {
            _ if !from.is_float() || !dtype.is_integer() => convert(self, operand, dtype),
            DType::I32 | DType::U64 => convert(self, operand, dtype),
            DType::I64 => {
                let whole = convert(self, operand, dtype);
                self.formula([operand, whole], |[float, whole]| {
                    float.abs().less(2f64.powi(63)).select(whole, i64::MIN)
                })
            }
            _ => {
                let wider = if dtype == DType::U32 {
                    DType::I64
                } else {
                    DType::I32
                };
                let whole = convert(self, operand, wider);
                convert(self, whole, dtype)
            }
        }
    }

    fn index(&mut self, index: SymInt) -> Field {
        let Some(atom) = index.as_atom() else {
            let (op, parts): (_, Vec<SymInt>) = match index.terms() {
                [term] if index.offset() == 0 => {
                    let factors = term.factors.iter().map(|&factor| factor.into());
                    (
                        BinaryOp::Multiply,
                        factors.chain([term.coefficient.into()]).collect(),
                    )
                }
                terms => {
                    let terms = terms.iter().map(|term| term.value());
                    (
                        BinaryOp::Add,
                        terms.chain([index.offset().into()]).collect(),
                    )
                }
            };
            let first = self.element(parts[0].into());
            return parts[1..].iter().fold(first, |result, &part| {
                let part = self.element(part.into());
                self.combined(op, [result, part])
            });
        };
        let (left, right) = match (atom, atom.operands()) {
            (_, Some(operands)) => operands,
            (Atom::Symbol(symbol), _) => return self.symbol(symbol),
            (Atom::Variable(variable), _) => {
                let array = self.target.iota(self, variable.extent);
                let frame = [index].into();
                return Field { array, frame };
            }
            _ => unreachable!("{atom} is an element"),
        };
        let operands = [left, right].map(|it| self.element(it.into()));
        self.formula(operands, |[dividend, divisor]| match atom {
            Atom::Min(..) => dividend.minimum(divisor),
            Atom::Max(..) => dividend.maximum(divisor),
            Atom::FloorDiv(..) if left.is_at_least(0) => dividend / divisor,
            Atom::FloorDiv(..) => dividend.floor_divide(divisor),
            _ if left.is_at_least(0) => dividend % divisor,
            _ => dividend - dividend.floor_divide(divisor) * divisor,
        })
    }

    fn symbol(&mut self, symbol: Symbol) -> Field {
        if let Some(&array) = self.symbols.get(&symbol) {
            return Field::of(array);
        }
        let found = self.graph.symbols.iter().find(|it| it.symbol == symbol);
        let source = *found.expect("a symbol is defined before it is read");
        let input = self.whole(self.graph.inputs[source.input].tensor);
        let size = self.target.size(self, input, source.axis);
        self.formula([Field::of(size)], |[size]| {
            (size.to(DType::I64) - source.offset) / source.scale
        })
    }
}

/// The right operand of `op`, made such that every dialect gives what the loop IR defines.
fn harmless(op: BinaryOp, [left, right]: [Element; 2]) -> Element {
    let dtype = left.dtype();
    match op {
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => right & (i64::from(dtype.bits()) - 1),
        BinaryOp::Divide | BinaryOp::Remainder if dtype.is_integer() => {
            let overflows = match BinaryOp::Max.identity(dtype).filter(|_| dtype.is_signed()) {
                Some(lowest) => left.equals(Element::constant(dtype, lowest)) & right.equals(-1),
                None => false.into(),
            };
            (right.equals(0) | overflows).select(1, right)
        }
        _ => right,
    }
}
