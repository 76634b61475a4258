//! The front of a library that has a version for each of several CPUs.
//!
//! Each version is a whole library under a name of its own, and only the weights are common. The
//! exported functions pass every call on to the best version that this CPU can run.

use super::{Export, symbol};
use crate::back::mlir::scalar::list;

/// What the symbols of every version start with.
pub(super) const PREFIX: &str = "opsmith_version_";

pub(super) fn version_name(number: usize) -> String {
    format!("{PREFIX}{number}")
}

/// `@opsmith_chosen`, for versions that are numbered from the best. If none suits, the last one
/// says what is missing.
pub(super) fn chooser(versions: usize) -> String {
    let (mut declarations, mut trials) = (String::new(), String::new());
    for number in 0..versions - 1 {
        let (check, next) = (symbol(&version_name(number), "check_cpu"), number + 1);
        declarations += &format!("llvm.func @{check}() -> i32\n");
        trials += &format!(
            "^try{number}:
  %number{number} = llvm.mlir.constant({number} : i32) : i32
  %status{number} = llvm.call @{check}() : () -> i32
  %suits{number} = llvm.icmp \"eq\" %status{number}, %zero : i32
  llvm.cond_br %suits{number}, ^keep(%number{number} : i32), ^try{next}
"
        );
    }
    let last = versions - 1;
    // Threads that race here all find the same.
    format!(
        "{declarations}llvm.mlir.global internal @opsmith_choice(-1 : i32) : i32
llvm.func @opsmith_chosen() -> i32 {{
  %zero = llvm.mlir.constant(0 : i32) : i32
  %choice = llvm.mlir.addressof @opsmith_choice : !llvm.ptr
  %known = llvm.load %choice atomic monotonic {{alignment = 4}} : !llvm.ptr -> i32
  %is_known = llvm.icmp \"sge\" %known, %zero : i32
  llvm.cond_br %is_known, ^done, ^try0
^done:
  llvm.return %known : i32
{trials}^try{last}:
  %last = llvm.mlir.constant({last} : i32) : i32
  llvm.br ^keep(%last : i32)
^keep(%found: i32):
  llvm.store %found, %choice atomic monotonic {{alignment = 4}} : i32, !llvm.ptr
  llvm.return %found : i32
}}
"
    )
}

/// The function that `spell` gives for `name`, which calls the same of the chosen version.
pub(super) fn function(
    name: &str,
    spell: impl Fn(&str) -> String,
    (types, result): (&[&str], &str),
    versions: usize,
) -> String {
    let arguments = list((0..types.len()).map(|n| format!("%a{n}")));
    let parameters = list((types.iter().enumerate()).map(|(n, ty)| format!("%a{n}: {ty}")));
    let (types, arrow) = (list(types), if result.is_empty() { "" } else { "->" });
    let (mut declarations, mut blocks) = (String::new(), String::new());
    for number in 0..versions {
        let callee = spell(&version_name(number));
        declarations += &format!("llvm.func @{callee}({types}) {arrow} {result}\n");
        let call = format!("llvm.call @{callee}({arguments}) : ({types}) -> ({result})");
        blocks += &match result.is_empty() {
            true => format!("^version{number}:\n  {call}\n  llvm.return\n"),
            false => format!(
                "^version{number}:\n  %{number} = {call}\n  llvm.return %{number} : {result}\n"
            ),
        };
    }
    let cases = list((1..versions).map(|number| format!("{number}: ^version{number}")));
    format!(
        "{declarations}llvm.func @{}({parameters}) {arrow} {result} {{
  %version = llvm.call @opsmith_chosen() : () -> i32
  llvm.switch %version : i32, ^version0 [{cases}]
{blocks}}}
",
        spell(name)
    )
}

pub(super) fn export(name: &str, export: &Export, versions: usize) -> String {
    let &(suffix, _, types, result) = export;
    function(name, |it| symbol(it, suffix), (types, result), versions)
}
