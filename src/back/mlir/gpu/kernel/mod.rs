//! A launch as a function: of the gpu dialect, or of the LLVM dialect for PTX.

mod attention;
mod fill;
mod memory;
mod printer;
mod product;
mod teams;
mod threads;
mod worker;

pub(super) use memory::{SHARED, buffer_type};

use indexmap::IndexSet;
use opsmith_runtime::DType;

use self::memory::Memory;
use self::printer::Printer;
use crate::back::mlir::scalar::{Code, Style, list};
use crate::back::schedule::Buffers;
use crate::back::schedule::gpu::{
    GRID_WIDTH, Launch, LaunchPlan, Mapping, Part, Settings, THREADS, timing,
};
use crate::loops::{Atom, SymInt};

/// Stands for a kernel's name until equal kernels have been merged.
const NAME: &str = "@?";

/// Who reads the function. MLIR's lowerings disagree on how it declares its shared memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    People,
    Spirv,
    Ptx,
}

/// A launch's function: its position among the distinct ones, and the shared memory to ask for.
#[derive(Clone, Copy)]
pub(super) struct Callee {
    pub number: usize,
    pub shared_bytes: i64,
}

/// Adds the functions of a plan's launches to `functions`, where equal ones are one.
pub(super) fn add(
    functions: &mut IndexSet<String>,
    plan: &LaunchPlan,
    reader: Reader,
) -> Vec<Callee> {
    let callee = |launch| {
        let (text, shared_bytes) = emit(&plan.host.buffers, launch, plan.settings, reader);
        let number = functions.insert_full(text).0;
        Callee {
            number,
            shared_bytes,
        }
    };
    plan.launches.iter().map(callee).collect()
}

/// The text of each function, under the name `kernel_N`.
pub(super) fn named(functions: &IndexSet<String>) -> impl Iterator<Item = String> {
    let name = |(number, text): (usize, &String)| text.replace(NAME, &format!("@kernel_{number}"));
    functions.iter().enumerate().map(name)
}

fn emit(buffers: &Buffers, launch: &Launch, settings: Settings, reader: Reader) -> (String, i64) {
    let is_ptx = reader == Reader::Ptx;
    let mut printer = Printer {
        code: Code::new(if is_ptx { Style::Ptx } else { Style::Gpu }),
        memory: Memory {
            has_pointers: is_ptx,
            ..Memory::default()
        },
        settings,
        thread: 0.into(),
        variables: 0,
    };
    // The header lists the shared memory, which is known only once the body is printed.
    printer.code.open("");
    let mut parameters = Vec::new();
    for &buffer in &launch.buffers {
        let name = printer.code.name();
        parameters.push(match is_ptx {
            // Buffers that share memory are all only read.
            true => format!("{name}: !llvm.ptr<1> {{llvm.noalias}}"),
            false => format!("{name}: {}", buffer_type(buffers[buffer].dtype)),
        });
        printer.memory.buffers.insert(buffer, name);
    }
    for &symbol in &launch.symbols {
        let mut value = printer.code.fresh(DType::I64);
        parameters.push(format!("{value}: i64"));
        if is_ptx && symbol == timing::clock() {
            value = printer.intrinsic("read.ptx.sreg.globaltimer", &[], DType::I64);
        }
        printer.code.bind_atom(Atom::Symbol(symbol), value);
    }
    body(&mut printer, launch);
    printer
        .code
        .line(if is_ptx { "llvm.return" } else { "gpu.return" });
    printer.code.close("}");

    let (parameters, mut text, mut arrays) = (list(parameters), printer.code.finish(), Vec::new());
    for (&element, &bytes) in &printer.memory.shared {
        let (name, unknown) = Memory::shared_names(element);
        let ty = format!(
            "memref<{}x{element}, 3>",
            bytes / element.dtype.size() as i64
        );
        text = text.replace(&unknown, &ty);
        arrays.push((name, ty));
    }
    let header = match reader {
        Reader::People => format!(
            "gpu.func {NAME}({parameters}) workgroup({}) kernel attributes {{known_block_size = array<i32: {THREADS}, 1, 1>}} {{",
            list(arrays.iter().map(|(name, ty)| format!("{name} : {ty}")))
        ),
        Reader::Spirv => {
            let abi = format!("#spirv.entry_point_abi<workgroup_size = [{THREADS}, 1, 1]>");
            let allocate = |(name, ty)| format!("\n  {name} = memref.alloc() : {ty}");
            let arrays: String = arrays.into_iter().map(allocate).collect();
            format!(
                "gpu.func {NAME}({parameters}) kernel attributes {{spirv.entry_point_abi = {abi}}} {{{arrays}"
            )
        }
        // Two workgroups on a processor hide each other's waits, so each may have half its registers.
        Reader::Ptx => format!(
            "llvm.func {NAME}({parameters}) attributes {{gpu.kernel, nvvm.kernel, \
             nvvm.maxntid = array<i32: {THREADS}, 1, 1>, nvvm.minctasm = 2 : i32}} {{"
        ),
    };
    let shared = printer.memory.shared.into_values().filter(|_| is_ptx).max();
    (header + &text, shared.unwrap_or(0))
}

fn body(printer: &mut Printer, launch: &Launch) {
    let groups = launch.groups();
    printer.thread = built_in(printer, "thread_id x", THREADS.into());
    let mut group = built_in(printer, "block_id x", groups.min(GRID_WIDTH));
    if !groups.is_at_most(GRID_WIDTH) {
        group = group + built_in(printer, "block_id y", groups.ceil_div(GRID_WIDTH)) * GRID_WIDTH;
    }
    for part in &launch.parts {
        printer.only_if(group.within(part.groups()), |printer| {
            let own = printer.define(group, part.groups());
            printer.only_if(part.guard, |printer| emit_part(printer, part, own));
        });
        group = group - part.groups();
    }
}

fn emit_part(printer: &mut Printer, part: &Part, group: SymInt) {
    let kernels = &part.kernels;
    match &part.mapping {
        Mapping::Threads { width } => threads::emit(printer, &kernels[0], group, *width),
        Mapping::Rows(team) => teams::emit(printer, kernels, group, *team),
        Mapping::Product(product) => product::emit(printer, &kernels[0], group, product),
        Mapping::Attention(attention) => attention::emit(printer, &kernels[1], group, attention),
    }
}

fn built_in(printer: &mut Printer, name: &str, extent: SymInt) -> SymInt {
    let variable = printer.variable(extent);
    let index = printer.code.assign(format_args!("gpu.{name}"));
    let value = format!("arith.index_castui {index} : index to i64");
    let value = printer.code.pure(DType::I64, value);
    printer.code.bind_atom(Atom::Variable(variable), value);
    variable.index()
}
