//! The generated op table and the forms of its rows.

use std::sync::LazyLock;

use super::{AliasCondition, Argument, HiddenWrites, Literal, Schema, TorchMlirOp, Type};

/// A name; positions in `ARGUMENT_LISTS` (arguments, results), `FLAGS` and `TAGS`; the schema's text.
pub(super) struct Row(pub &'static str, u16, u16, pub u16, pub u16, &'static str);

pub(super) const VALUE_SEMANTICS: u16 = 1 << 0;
pub(super) const READ_ONLY: u16 = 1 << 1;
pub(super) const PURE: u16 = 1 << 2;
pub(super) const RANDOM: u16 = 1 << 3;
pub(super) const EFFECT: u16 = 1 << 4;
pub(super) const METADATA_ONLY: u16 = 1 << 5;
pub(super) const ALWAYS_ALIASES: u16 = 1 << 6;
pub(super) const MAYBE_ALIASES: u16 = 1 << 7;
const VARARGS: u16 = 1 << 8;
const VARRETURNS: u16 = 1 << 9;
pub(super) const AUTOCAST: u16 = 1 << 10;

/// What a row of `ARGUMENTS` holds where it says nothing.
const PLAIN: Argument = Argument {
    name: "",
    ty: Type::Any,
    default: None,
    keyword_only: false,
    length: None,
    symbolic: false,
    alias: None,
    write: false,
};

include!(concat!(env!("OUT_DIR"), "/ops/table.rs"));

pub(super) static SCHEMAS: LazyLock<Vec<Schema>> = LazyLock::new(|| {
    let list = |list: u16| {
        let positions = ARGUMENT_LISTS[usize::from(list)].iter();
        positions
            .map(|&position| ARGUMENTS[usize::from(position)])
            .collect()
    };
    let schema = |&Row(_, arguments, returns, flags, _, text): &Row| Schema {
        arguments: list(arguments),
        returns: list(returns),
        varargs: FLAGS[usize::from(flags)] & VARARGS != 0,
        varreturns: FLAGS[usize::from(flags)] & VARRETURNS != 0,
        text,
    };
    OPS.iter().map(schema).collect()
});
