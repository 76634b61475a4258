//! Makes a model time its own kernels, into a table that it returns as its first output.

use opsmith_runtime::DType::{F32, I64};

use super::printer::Printer;
use crate::back::llvm::Effort;
use crate::back::mlir::program::{Lowering, Unit};
use crate::back::mlir::scalar::{Name, Type, list};
use crate::back::schedule::{Kernel, Plan, Settings, Step};
use crate::loops::{BinaryOp, Graph, Summand, SymInt, TensorId, Uses};

/// Each row of the table holds nanoseconds and then floating-point operations.
const COLUMNS: usize = 2;
/// The probe of the multiply-add peak runs for about a tenth of a millisecond.
const PEAK_TURNS: i64 = 40_000;
/// Enough independent sums to fill four pipelines, yet few enough for sixteen registers.
const PEAK_CHAINS: usize = 12;

pub(super) const DECLARATIONS: &str = "llvm.func @profile_now() -> i64
llvm.func @profile_add(!llvm.ptr, i64, i64)
llvm.func @profile_peak(!llvm.ptr)
";

/// What a row of the table measures.
pub(crate) enum Row {
    /// One core doing nothing but multiply-adds.
    Peak,
    Kernel {
        loops: String,
        ops: Vec<String>,
    },
    /// The elapsed time of the `members` rows before it, whose own times add up over threads.
    Group {
        members: usize,
    },
}

pub(super) struct Table {
    pub buffer: TensorId,
    pub rows: Vec<Row>,
    length: usize,
}

/// Where one call is recorded.
#[derive(Clone, Copy)]
pub(super) struct Meter {
    table: TensorId,
    row: usize,
    operations: SymInt,
}

fn rows_needed(steps: &[Step]) -> usize {
    let each = |step: &Step| match step {
        Step::Run(_) => 1,
        Step::Parallel { body, .. } => body.len() + 1,
        Step::If {
            then, otherwise, ..
        } => rows_needed(then) + rows_needed(otherwise),
        Step::Loop { body, .. } => rows_needed(body),
        _ => 0,
    };
    steps.iter().map(each).sum()
}

impl Table {
    /// Puts the table before the outputs of `plan` and of its `interface`.
    pub(super) fn add_to(plan: &mut Plan, interface: &mut Graph) -> Self {
        let length = COLUMNS * (1 + rows_needed(&plan.steps));
        Self {
            buffer: plan.add_table(interface, length),
            rows: vec![Row::Peak],
            length,
        }
    }

    /// Clears the table, whose memory has been reserved, and fills its first row.
    pub(super) fn begin(&self, printer: &mut Printer) {
        let (table, code) = (printer.memory.pointers[&self.buffer], &mut printer.code);
        let zero = code.integer(I64, 0);
        for position in 0..self.length {
            let word = code.word(table, position);
            code.store_number(zero, word);
        }
        code.line(format_args!(
            "llvm.call @profile_peak({table}) : (!llvm.ptr) -> ()"
        ));
    }

    fn meter(&mut self, row: Row, operations: SymInt) -> Meter {
        self.rows.push(row);
        Meter {
            table: self.buffer,
            row: self.rows.len() - 1,
            operations,
        }
    }

    /// Only sums of products count as operations, as they are executed: after Winograd's savings.
    pub(super) fn kernel(&mut self, kernel: &Kernel) -> Meter {
        let (loops, ops) = (kernel.outline(), kernel.source_ops());
        let products = kernel
            .fold
            .reductions()
            .into_iter()
            .flatten()
            .filter(|&(op, term)| op == BinaryOp::Add && Summand::of(term).is_some());
        // How much of a kernel runs is not known if the data decides it.
        let conditions = Uses::of(kernel.stores.iter().map(|store| store.condition));
        let is_certain = conditions.loads.is_empty();
        let operations = kernel.points() * (2 * products.filter(|_| is_certain).count());
        self.meter(Row::Kernel { loops, ops }, operations)
    }

    pub(super) fn group(&mut self, members: usize) -> Meter {
        self.meter(Row::Group { members }, 0.into())
    }
}

impl Meter {
    pub(super) fn around(self, printer: &mut Printer, call: impl FnOnce(&mut Printer)) {
        let start: Name = printer.code.assign("llvm.call @profile_now() : () -> i64");
        call(printer);
        let operations = printer.index(self.operations);
        let table = printer.memory.pointers[&self.table];
        let row = printer.code.word(table, COLUMNS * self.row);
        printer.code.line(format_args!(
            "llvm.call @profile_add({row}, {start}, {operations}) : (!llvm.ptr, i64, i64) -> ()"
        ));
    }
}

/// The functions that [`DECLARATIONS`] names.
pub(super) fn support(settings: Settings) -> Unit {
    let lanes = settings.lanes() as usize;
    let vector = Type { dtype: F32, lanes };
    let chains = || 0..PEAK_CHAINS;
    let types = list(chains().map(|_| vector));
    let lines = |line: &dyn Fn(usize) -> String| chains().map(line).collect::<String>();
    // Volatile accesses keep LLVM from merging the chains, or dropping them.
    let loads =
        lines(&|n| format!("%first{n} = llvm.load volatile %cell : !llvm.ptr -> {vector}\n"));
    let stores =
        lines(&|n| format!("llvm.store volatile %last#{n}, %cell : {vector}, !llvm.ptr\n"));
    let products = lines(&|n| {
        format!(
            "%next{n} = llvm.intr.fmuladd(%factor, %factor, %sum{n}) \
             : ({vector}, {vector}, {vector}) -> {vector}\n"
        )
    });
    let pairs = list(chains().map(|n| format!("%sum{n} = %first{n}")));
    let next = list(chains().map(|n| format!("%next{n}")));
    let operations = 2 * PEAK_TURNS * (PEAK_CHAINS * lanes) as i64;
    let text = format!(
        "llvm.func @clock_gettime(i32, !llvm.ptr) -> i32
llvm.func @profile_now() -> i64 {{
  %two = arith.constant 2 : i64
  %monotonic = arith.constant 1 : i32
  %billion = arith.constant 1000000000 : i64
  %time = llvm.alloca %two x i64 : (i64) -> !llvm.ptr
  %status = llvm.call @clock_gettime(%monotonic, %time) : (i32, !llvm.ptr) -> i32
  %field = llvm.getelementptr %time[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %seconds = llvm.load %time : !llvm.ptr -> i64
  %rest = llvm.load %field : !llvm.ptr -> i64
  %whole = arith.muli %seconds, %billion : i64
  %now = arith.addi %whole, %rest : i64
  llvm.return %now : i64
}}
llvm.func @profile_add(%row: !llvm.ptr, %start: i64, %operations: i64) {{
  %now = llvm.call @profile_now() : () -> i64
  %elapsed = arith.subi %now, %start : i64
  %field = llvm.getelementptr %row[1] : (!llvm.ptr) -> !llvm.ptr, i64
  %0 = llvm.atomicrmw add %row, %elapsed monotonic : !llvm.ptr, i64
  %1 = llvm.atomicrmw add %field, %operations monotonic : !llvm.ptr, i64
  llvm.return
}}
llvm.func @profile_peak(%row: !llvm.ptr) {{
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %turns = arith.constant {PEAK_TURNS} : i64
  %operations = arith.constant {operations} : i64
  %ones = arith.constant dense<1.0> : {vector}
  %cell = llvm.alloca %one x {vector} : (i64) -> !llvm.ptr
  llvm.store volatile %ones, %cell : {vector}, !llvm.ptr
  %start = llvm.call @profile_now() : () -> i64
  %factor = llvm.load volatile %cell : !llvm.ptr -> {vector}
  {loads}
  %last:{PEAK_CHAINS} = scf.for %turn = %zero to %turns step %one iter_args({pairs}) -> ({types}) : i64 {{
    {products}
    scf.yield {next} : {types}
  }}
  {stores}
  llvm.call @profile_add(%row, %start, %operations) : (!llvm.ptr, i64, i64) -> ()
  llvm.return
}}"
    );
    Unit {
        text,
        lowering: Lowering::Vector,
        effort: Effort::Scheduled,
    }
}
