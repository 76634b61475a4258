//! A kernel as a function over a range of tasks.

use opsmith_runtime::DType;

use super::function::{Function, NAME, Parameters};
use super::memory::Memory;
use super::printer::Printer;
use super::{attention, nest, tile};
use crate::back::mlir::scalar::{Code, Name, Style, Value, list};
use crate::back::schedule::{Attention, Kernel, Settings, Strategy};
use crate::loops::{Atom, SymInt, TensorId};

pub(super) fn emit(kernel: &Kernel, settings: Settings) -> Function {
    function(Parameters::of(kernel), None, |mut printer, range| {
        let tasks = match kernel.strategy {
            Strategy::Tile(shape) => tile::emit(&mut printer, kernel, shape, settings, range),
            _ => nest::emit(&mut printer, kernel, settings, range),
        };
        (printer, tasks)
    })
}

/// `scratch_bytes` are those of each thread.
pub(super) fn attend(attention: &Attention, scratch_bytes: SymInt) -> Function {
    let parameters = Parameters::of_attention(attention);
    let scratch = Some((attention.scratch, scratch_bytes));
    function(parameters, scratch, |printer, range| {
        attention::emit(printer, attention, range)
    })
}

/// `body` prints the loops over a range of tasks, and gives their number.
fn function(
    parameters: Parameters,
    scratch: Option<(TensorId, SymInt)>,
    body: impl FnOnce(Printer, [Value; 2]) -> (Printer, SymInt),
) -> Function {
    let mut code = Code::new(Style::Kernel);
    // Only an argument can be `noalias`, so the loops are a function of their own.
    let (mut pointers, mut integers, [begin, end, thread]) = parameters.open(&mut code);
    if let Some((buffer, bytes)) = scratch {
        let position = parameters.buffers.get_index_of(&buffer);
        let pointer = &mut pointers[position.expect("the function uses it")];
        let bytes = code.index(bytes, &mut ());
        let offset = code.simple("arith.muli", bytes, thread);
        *pointer = code.advance(*pointer, offset, DType::U8);
    }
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
        "llvm.func internal {NAME}_loops({}) attributes {{always_inline}} {{",
        list(declared)
    ));
    for (&symbol, &value) in parameters.symbols.iter().zip(&integers) {
        code.bind_atom(Atom::Symbol(symbol), value);
    }
    let pointers = parameters.buffers.iter().copied().zip(pointers).collect();
    let printer = Printer {
        code,
        memory: Memory {
            pointers,
            ..Memory::default()
        },
    };
    let (mut printer, tasks) = body(printer, [begin, end]);
    printer.code.line("llvm.return");
    printer.code.close("}");
    Function {
        text: printer.code.finish(),
        tasks,
    }
}
