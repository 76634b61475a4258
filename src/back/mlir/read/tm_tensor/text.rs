//! Writes a function of `scf` loops over the operands of one op.

use melior::ir::operation::{OperationLike, OperationRef};
use melior::ir::{Value, ValueLike};
use opsmith_runtime::Result;

use crate::back::mlir::read::values::describe;
use crate::back::mlir::scalar::list;

/// A tensor, or with a rank of zero perhaps a number.
#[derive(Clone)]
pub(super) struct Named {
    pub name: String,
    pub ty: String,
    pub element: String,
    pub rank: usize,
}

/// The function's body so far.
pub(super) struct Text {
    pub operands: Vec<Named>,
    pub lines: String,
    count: usize,
}

impl Text {
    pub(super) fn new(op: OperationRef<'_, '_>) -> Result<Self> {
        let named = |(position, value): (usize, Value)| {
            let (port, _) = describe(value.r#type(), "")?;
            Ok(Named {
                name: format!("%a{position}"),
                ty: value.r#type().to_string(),
                element: port.element,
                rank: port.shape.len(),
            })
        };
        Ok(Self {
            operands: op
                .operands()
                .enumerate()
                .map(named)
                .collect::<Result<_>>()?,
            lines: "%zero = arith.constant 0 : index\n%one = arith.constant 1 : index\n".to_owned(),
            count: 0,
        })
    }

    pub(super) fn name(&mut self) -> String {
        self.count += 1;
        format!("%v{}", self.count)
    }

    pub(super) fn value(&mut self, text: impl std::fmt::Display) -> String {
        let name = self.name();
        self.lines += &format!("{name} = {text}\n");
        name
    }

    pub(super) fn size(&mut self, tensor: &Named, axis: usize) -> String {
        let axis = self.value(format!("arith.constant {axis} : index"));
        self.value(format!(
            "tensor.dim {}, {axis} : {}",
            tensor.name, tensor.ty
        ))
    }

    /// The sizes of `tensor`, but perhaps for one.
    pub(super) fn sizes(&mut self, tensor: &Named, except: Option<usize>) -> Vec<String> {
        let axes = (0..tensor.rank).filter(|&axis| Some(axis) != except);
        axes.map(|axis| self.size(tensor, axis)).collect()
    }

    pub(super) fn extract(&mut self, tensor: &Named, index: &[String]) -> Named {
        let text = format!(
            "tensor.extract {}[{}] : {}",
            tensor.name,
            list(index),
            tensor.ty
        );
        number(self.value(text), &tensor.element)
    }

    pub(super) fn insert(&mut self, value: &Named, tensor: &Named, index: &[String]) -> Named {
        let (into, index) = (&tensor.name, list(index));
        let name = self.value(format!(
            "tensor.insert {} into {into}[{index}] : {}",
            value.name, tensor.ty
        ));
        Named {
            name,
            ..tensor.clone()
        }
    }

    pub(super) fn select(&mut self, condition: &str, then: &Named, otherwise: &Named) -> Named {
        let text = format!(
            "arith.select {condition}, {}, {} : {}",
            then.name, otherwise.name, then.ty
        );
        number(self.value(text), &then.ty)
    }

    pub(super) fn body(&mut self, arguments: &[Named], result: &str) -> Named {
        let [names, types] = names_and_types(arguments);
        number(
            self.value(format!("\"tm.body\"({names}) : ({types}) -> {result}")),
            result,
        )
    }

    /// A nest of loops over `sizes`, which carries values through `step`.
    pub(super) fn nest(
        &mut self,
        sizes: &[String],
        initial: Vec<Named>,
        step: impl FnOnce(&mut Self, &[String], Vec<Named>) -> Vec<Named>,
    ) -> Vec<Named> {
        let (mut index, mut results, mut carried) = (Vec::new(), Vec::new(), initial);
        let [_, types] = names_and_types(&carried);
        for size in sizes {
            let [inner, outer] = [(); 2].map(|()| {
                let fresh = |old: &Named| Named {
                    name: self.name(),
                    ..old.clone()
                };
                carried.iter().map(fresh).collect::<Vec<_>>()
            });
            let starts =
                list((inner.iter().zip(&carried)).map(|(a, b)| format!("{} = {}", a.name, b.name)));
            let (counter, [names, _]) = (self.name(), names_and_types(&outer));
            self.lines += &format!(
                "{names} = scf.for {counter} = %zero to {size} step %one iter_args({starts}) -> ({types}) {{\n"
            );
            index.push(counter);
            results.push(outer);
            carried = inner;
        }
        let mut next = step(self, &index, carried);
        while let Some(outer) = results.pop() {
            self.lines += &format!("scf.yield {} : {types}\n}}\n", names_and_types(&next)[0]);
            next = outer;
        }
        next
    }
}

pub(super) fn number(name: String, ty: &str) -> Named {
    Named {
        name,
        ty: ty.to_owned(),
        element: ty.to_owned(),
        rank: 0,
    }
}

pub(super) fn names(values: Vec<Named>) -> Vec<String> {
    values.into_iter().map(|value| value.name).collect()
}

pub(super) fn names_and_types(values: &[Named]) -> [String; 2] {
    [
        list(values.iter().map(|it| &it.name)),
        list(values.iter().map(|it| &it.ty)),
    ]
}
