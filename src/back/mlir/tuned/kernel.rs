//! A kernel as a function over a range of tasks.

use super::function::{Function, NAME, Parameters};
use super::memory::Memory;
use super::printer::Printer;
use super::{nest, tile};
use crate::back::mlir::scalar::{Code, Name, Style, list};
use crate::back::schedule::{Kernel, Settings, Strategy};
use crate::loops::Atom;

pub(super) fn emit(kernel: &Kernel, settings: Settings) -> Function {
    let parameters = Parameters::of(kernel);
    let mut code = Code::new(Style::Kernel);
    // Only an argument can be `noalias`, so the loops are a function of their own.
    let (pointers, mut integers, [begin, end, _]) = parameters.open(&mut code);
    integers.extend([begin, end]);
    let names: Vec<Name> = pointers
        .iter()
        .copied()
        .chain(integers.iter().map(|value| value.name))
        .collect();
    let types = || {
        pointers
            .iter()
            .map(|_| "!llvm.ptr")
            .chain(integers.iter().map(|_| "i64"))
    };
    code.line(format_args!(
        "llvm.call {NAME}_loops({}) : ({}) -> ()",
        list(&names),
        list(types())
    ));
    code.line("llvm.return");
    code.close("}");
    let declared = names.iter().zip(types()).map(|(name, ty)| {
        format!(
            "{name}: {ty}{}",
            if ty == "i64" { "" } else { " {llvm.noalias}" }
        )
    });
    code.open(format_args!(
        "llvm.func internal {NAME}_loops({}) {{",
        list(declared)
    ));
    for (&symbol, &value) in parameters.symbols.iter().zip(&integers) {
        code.bind_atom(Atom::Symbol(symbol), value);
    }
    let pointers = parameters.buffers.iter().copied().zip(pointers).collect();
    let mut printer = Printer {
        code,
        memory: Memory {
            pointers,
            ..Memory::default()
        },
    };
    let tasks = match kernel.strategy {
        Strategy::Tile(shape) => tile::emit(&mut printer, kernel, shape, settings, [begin, end]),
        _ => nest::emit(&mut printer, kernel, settings, [begin, end]),
    };
    printer.code.line("llvm.return");
    printer.code.close("}");
    Function {
        text: printer.code.finish(),
        parameters,
        tasks,
    }
}
