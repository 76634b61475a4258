//! Scans and scatters, whose order matters, as nests of `scf.for`.
//!
//! They write to flat tensors: IREE takes the length of one element of a higher rank to be that of
//! a whole row or more, and writes out of range.

use super::super::structure::Slot;
use super::{Operand, Writer, extract, from_index, tensor_type};
use crate::back::mlir::scalar::{Name, Value, list};
use crate::loops::{Atom, Dims, Element, Fold, Scatter, TensorType, Variable};

fn flat(ty: TensorType) -> TensorType {
    let shape = [ty.shape.product()].into();
    TensorType { shape, ..ty }
}

impl Writer<'_> {
    /// Loops over `variables` in row-major order, carrying values of `types` through `body`.
    fn nest(
        &mut self,
        variables: &[Variable],
        types: &[String],
        initial: Vec<Name>,
        body: &mut dyn FnMut(&mut Self, Vec<Name>) -> Vec<Name>,
    ) -> Vec<Name> {
        let Some((&variable, inner)) = variables.split_first() else {
            return body(self, initial);
        };
        if variable.extent.is(0) {
            return initial;
        }
        let code = &mut self.code;
        let [zero, extent, one] =
            [0.into(), variable.extent, 1.into()].map(|bound| self.tensors.position(code, bound));
        let index = code.name();
        let carried: Vec<_> = types.iter().map(|_| code.name()).collect();
        let results: Vec<_> = types.iter().map(|_| code.name()).collect();
        let starts = list(
            carried
                .iter()
                .zip(&initial)
                .map(|(name, start)| format!("{name} = {start}")),
        );
        code.open(format_args!(
            "{} = scf.for {index} = {zero} to {extent} step {one} iter_args({starts}) -> ({}) {{",
            list(&results),
            list(types)
        ));
        let index = from_index(code, index);
        code.bind_atom(Atom::Variable(variable), index);
        let next = self.nest(inner, types, carried, body);
        (self.code).line(format_args!("scf.yield {} : {}", list(next), list(types)));
        self.code.close("}");
        results
    }

    fn insert(&mut self, value: Value, tensor: Name, ty: TensorType, positions: &str) -> Name {
        let ty = tensor_type(ty);
        (self.code).assign(format_args!(
            "tensor.insert {value} into {tensor}[{positions}] : {ty}"
        ))
    }

    /// Prints `elements` with the accumulators standing for `running`.
    fn step(&mut self, elements: &[Element], running: &[Value]) -> Vec<Value> {
        self.code.scoped(|code| {
            for (position, &value) in running.iter().enumerate() {
                code.bind_element(Element::accumulator(value.ty.dtype, position), value);
            }
            let values = elements.iter();
            values
                .map(|&element| code.element(element, &mut self.tensors))
                .collect()
        })
    }

    pub(super) fn scan(&mut self, fold: &Fold, types: &[TensorType]) -> Vec<Operand> {
        let count = types.len();
        let point = Dims::of_variables(&fold.axes).then(Dims::of_variables(&fold.steps));
        let shape = types[0].shape;
        let point = [point.flatten(shape)];
        let types: Vec<_> = types.iter().map(|&ty| flat(ty)).collect();
        let tensor_types: Vec<_> = types.iter().map(|&ty| tensor_type(ty)).collect();
        let empties = types.iter().map(|&ty| self.empty(ty).name).collect();
        let names = self.nest(
            &fold.axes,
            &tensor_types,
            empties,
            &mut |this, mut carried| {
                let initial = this.step(&fold.initial, &[]);
                let mut carried_types = tensor_types.clone();
                carried_types.extend(initial.iter().map(|value| value.ty.to_string()));
                carried.extend(initial.iter().map(|value| value.name));
                let mut last = this.nest(
                    &fold.steps,
                    &carried_types,
                    carried,
                    &mut |this, mut carried| {
                        let running = carried[count..].iter().zip(&initial);
                        let running: Vec<_> = running
                            .map(|(&name, &like)| Value { name, ..like })
                            .collect();
                        let positions = this.tensors.positions(&mut this.code, &point);
                        for (which, value) in
                            this.step(&fold.update, &running).into_iter().enumerate()
                        {
                            carried[which] =
                                this.insert(value, carried[which], types[which], &positions);
                            carried[count + which] = value.name;
                        }
                        carried
                    },
                );
                last.truncate(count);
                last
            },
        );
        let results = names.into_iter().zip(types);
        (results.map(|(name, ty)| self.reshaped(Operand { name, ty }, shape))).collect()
    }

    /// A scatter that fills a slice, as an insertion of that slice.
    fn overwrite(&mut self, scatter: &Scatter, base: Operand) -> Option<Operand> {
        let Slot {
            starts,
            sizes,
            strides,
            axes,
        } = Slot::of(scatter, base.ty.shape)?;
        let shape = Dims::of_extents(&axes);
        let part = self.map(&axes, scatter.value, TensorType { shape, ..base.ty });
        let part = self.reshaped(part, sizes);
        Some(self.insert_slice(part, base, starts, &strides))
    }

    pub(super) fn scatter(&mut self, scatter: &Scatter, ty: TensorType) -> Operand {
        let base = self.coerce(self.tensors.get(scatter.base), ty);
        if let Some(result) = self.overwrite(scatter, base) {
            return result;
        }
        let (shape, ty) = (ty.shape, flat(ty));
        let (base, tensor) = (self.reshaped(base, ty.shape), tensor_type(ty));
        let index = [self
            .tensors
            .safe(scatter.index, scatter.base)
            .flatten(shape)];
        let write = |this: &mut Self, name| {
            let positions = this.tensors.positions(&mut this.code, &index);
            let reads_old = scatter.value.uses().accumulator;
            let old = reads_old.then(|| extract(&mut this.code, Operand { name, ty }, &positions));
            let value = this.step(&[scatter.value], old.as_slice())[0];
            this.insert(value, name, ty, &positions)
        };
        let types = [tensor.clone()];
        let names = self.nest(
            &scatter.domain,
            &types,
            vec![base.name],
            &mut |this, carried| {
                if scatter.condition.as_bool() == Some(true) {
                    return vec![write(this, carried[0])];
                }
                let condition = this.step(&[scatter.condition], &[])[0];
                let result = this.code.name();
                (this.code).open(format_args!("{result} = scf.if {condition} -> {tensor} {{"));
                let written = write(this, carried[0]);
                (this.code).line(format_args!("scf.yield {written} : {tensor}"));
                this.code.reopen("} else {");
                (this.code).line(format_args!("scf.yield {} : {tensor}", carried[0]));
                this.code.close("}");
                vec![result]
            },
        );
        self.reshaped(Operand { name: names[0], ty }, shape)
    }
}
