//! In-place, `out=` and `_copy` forms, each described by its functional partner.

use super::OpId;

/// How to compute an op with its partner.
///
/// Each of the op's own results is either one of its arguments
/// ([`Schema::aliased_argument`](super::Schema::aliased_argument)) or the partner's result at the
/// same position. A partner may be a variant in turn: `t_copy.out`, then `t_copy`, then `t`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variant {
    pub kind: VariantKind,
    pub functional: OpId,
    /// One for each of the partner's arguments.
    pub arguments: &'static [Source],
    /// Empty for a `_copy` form.
    pub writes: &'static [Write],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VariantKind {
    /// `add_`: the destination keeps its shape and its dtype.
    InPlace,
    /// `add.out`: the destination keeps its dtype, and is resized if need be.
    Out,
    /// `t_copy`: the partner is a view, and this is a fresh copy of it.
    Copy,
    /// `t_`, `squeeze_`, `resize_`: the tensor becomes the partner's result; no element is written.
    Metadata,
}

/// Where one of the partner's arguments comes from. Numbers are positions of the variant's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Argument(usize),
    /// The default in the partner's schema.
    Default,
    /// The dtype of this tensor: a factory's `out=` form has no dtype argument.
    DTypeOf(usize),
    /// The first argument or, when that is `None`, the dtype of the second.
    ArgumentElseDTypeOf(usize, usize),
}

/// The variant's `argument`, a tensor or a list of them, receives the partner's `result`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Write {
    pub argument: usize,
    pub result: usize,
}

mod generated {
    use super::Source::{self, *};
    use super::{VariantKind, Write};

    /// What many variants have in common.
    pub(super) struct Mapping(pub VariantKind, pub &'static [Source], pub &'static [Write]);

    include!(concat!(env!("OUT_DIR"), "/ops/variants.rs"));
}

impl OpId {
    /// The functional partner, if this is an in-place, `out=` or `_copy` form that has one.
    pub fn variant(self) -> Option<Variant> {
        let &(functional, mapping) = self.row_in(&generated::VARIANTS)?;
        let generated::Mapping(kind, arguments, writes) = generated::MAPPINGS[usize::from(mapping)];
        Some(Variant {
            kind,
            functional: OpId(functional),
            arguments,
            writes,
        })
    }

    /// The ops whose functional partner this is.
    pub fn variants(self) -> impl Iterator<Item = OpId> {
        let rows = generated::VARIANTS.iter();
        rows.filter(move |(_, (functional, _))| *functional == self.0)
            .map(|&(id, _)| OpId(id))
    }
}
