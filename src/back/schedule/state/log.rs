//! The log of old values, from which a call that fails takes back its writes in place.

use std::sync::Arc;

use opsmith_runtime::DType;

use crate::back::schedule::access::mentions;
use crate::back::schedule::plan::{Buffer, Buffers, Kernel, Step, Store};
use crate::loops::{Dims, Element, Origin, SymInt, Variable};

/// The steps that log what `store` is about to overwrite, at each point of `domain`.
pub(crate) fn log(
    buffers: &mut Buffers,
    domain: &[Variable],
    store: Store,
    origins: &[Arc<Origin>],
) -> [Step; 3] {
    let (buffer, condition, index) = (store.buffer, store.condition, store.index);
    let Buffer { dtype, shape, .. } = buffers[buffer].clone();
    // Where whole rows are written, as in a cache, a row needs only one position.
    let is_row = |&axis: &Variable| {
        !index.is_empty()
            && (index.at(-1), shape.size(-1)) == (axis.index(), axis.extent)
            && !(index.without(-1).into_iter()).any(|place| mentions(place, axis))
            && !mentions(condition, axis)
    };
    let row = domain.iter().copied().find(is_row);
    let outer: Vec<Variable> = domain
        .iter()
        .copied()
        .filter(|&it| Some(it) != row)
        .collect();
    let (extents, inside) = (Dims::of_extents(&outer), usize::from(row.is_some()));
    let point = Dims::of_variables(&outer).flatten(extents);
    let position = index
        .without_tail(inside)
        .flatten(shape.without_tail(inside));
    let position = condition.guard(Element::from(position), Element::from(SymInt::from(-1)));
    let value = condition.guard(Element::load(dtype, buffer, index), Element::zero(dtype));
    let (length, place) = row.map_or((1.into(), 0.into()), |it| (it.extent, it.index()));

    let positions = buffers.push(Buffer::workspace(DType::I64, [extents.product()].into()));
    let values = buffers.push(Buffer::workspace(
        dtype,
        [extents.product() * length].into(),
    ));
    let fill = |axes, store| Step::Run(Kernel::map(axes, vec![store], origins.to_vec()));
    [
        fill(
            outer,
            Store::new(positions, [point].into(), position.to(DType::I64)),
        ),
        fill(
            domain.to_vec(),
            Store::new(values, [point * length + place].into(), value),
        ),
        Step::Remember {
            buffer,
            positions,
            values,
            length,
        },
    ]
}
