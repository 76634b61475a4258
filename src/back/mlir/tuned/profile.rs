//! Makes a model time its own kernels, into a table that it returns as its first output.

use opsmith_runtime::DType::{F32, I32, I64};

use super::printer::Printer;
use crate::back::llvm::Effort;
use crate::back::mlir::program::{Lowering, Unit};
use crate::back::mlir::scalar::{Code, Name, Style, Type, Value, list};
use crate::back::schedule::{Attention, Kernel, Plan, Settings, Step, Strategy, Words};
use crate::loops::{Atom, BinaryOp, Graph, Summand, SymInt, TensorId, Uses, Variable};

/// Each row of the table holds nanoseconds, floating-point operations, how often the threads were
/// given the work, and in how many pieces in all.
pub(crate) const COLUMNS: usize = 4;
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
    /// One core doing nothing but multiply-adds: of floats in the first row, and of integers in the second.
    Peak,
    Kernel {
        loops: String,
        ops: Vec<String>,
        is_integer: bool,
    },
    /// The elapsed time of the `members` rows before it, whose own times add up over threads.
    Group { members: usize },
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
        Step::Run(_) | Step::Attend(_) => 1,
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
        let length = COLUMNS * (2 + rows_needed(&plan.steps));
        Self {
            buffer: plan.add_table(interface, length),
            rows: vec![Row::Peak, Row::Peak],
            length,
        }
    }

    /// Clears the table, whose memory has been reserved, and fills its first rows.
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
        let is_integer = matches!(kernel.strategy, Strategy::Tile(tile) if tile.words.is_some());
        self.meter(
            Row::Kernel {
                loops,
                ops,
                is_integer,
            },
            operations,
        )
    }

    /// Counts the keys that the rows' ranges hold, which must come before its call.
    pub(super) fn attention(&mut self, printer: &mut Printer, attention: &Attention) -> Meter {
        let [first, end] = attention.range;
        let (rows, none) = (
            [&attention.batch[..], &[attention.row]].concat(),
            printer.index(0),
        );
        let total = printer.repeat_nest(&rows, vec![none], &|printer, so_far| {
            let count = printer.element((end - first).maximum(0));
            vec![printer.code.binary(BinaryOp::Add, so_far[0], count)]
        });
        let visits = Variable {
            number: u32::MAX,
            extent: SymInt::MAX_SIZE.into(),
        };
        printer.code.bind_atom(Atom::Variable(visits), total[0]);
        let row = Row::Kernel {
            loops: attention.outline(),
            ops: attention.source_ops(),
            is_integer: false,
        };
        self.meter(
            row,
            visits.index() * (attention.depth.extent + attention.column.extent) * 2,
        )
    }

    pub(super) fn group(&mut self, members: usize) -> Meter {
        self.meter(Row::Group { members }, 0.into())
    }
}

impl Meter {
    /// Counts a call whose `tasks` go to the pool. Only the model's own thread makes those.
    pub(super) fn count_shared(self, printer: &mut Printer, tasks: Value) {
        let (table, code) = (printer.memory.pointers[&self.table], &mut printer.code);
        for (column, amount) in [(2, code.integer(I64, 1)), (3, tasks)] {
            let cell = code.word(table, COLUMNS * self.row + column);
            let before = code.load_number(I64, cell);
            let after = code.simple("arith.addi", before, amount);
            code.store_number(after, cell);
        }
    }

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

/// Times multiply-adds into the table's `row`: those of `words`, or else of floats.
fn probe(code: &mut Code, row: usize, lanes: usize, words: Option<Words>) {
    let sum = Type {
        dtype: words.map_or(F32, |_| I32),
        lanes,
    };
    let group = words.map_or(1, Words::group) as usize;
    let operands = (words.map_or([F32; 2], |it| it.operands)).map(|dtype| Type {
        dtype,
        lanes: lanes * group,
    });
    // Volatile accesses keep LLVM from merging the chains, or dropping them.
    let load = |code: &mut Code, ty: Type| {
        let value = code.fresh(ty);
        code.line(format_args!(
            "{value} = llvm.load volatile %cell : !llvm.ptr -> {ty}"
        ));
        value
    };
    let start = code.assign("llvm.call @profile_now() : () -> i64");
    let factor = load(code, operands[1]);
    let first = Vec::from_iter((0..PEAK_CHAINS).map(|_| load(code, sum)));
    let [running, last] = [(); 2].map(|()| Vec::from_iter(first.iter().map(|_| code.fresh(sum))));
    let [zero, one, turns] = [0, 1, PEAK_TURNS].map(|it| code.integer(I64, it));
    let pairs = list(
        running
            .iter()
            .zip(&first)
            .map(|(inner, outer)| format!("{inner} = {outer}")),
    );
    let (types, turn) = (list(first.iter().map(|it| it.ty)), code.name());
    code.open(format_args!(
        "{} = scf.for {turn} = {zero} to {turns} step {one} iter_args({pairs}) -> ({types}) : i64 {{",
        list(&last)
    ));
    let step = |&sum: &Value| match words {
        Some(words) => {
            // A sum serves as the other operand, so that no product can leave the loop.
            let row = code.pure(
                operands[0],
                format!("llvm.bitcast {sum} : {} to {}", sum.ty, operands[0]),
            );
            words.add_products(code, sum, row, factor)
        }
        None => code.multiply_add([factor, factor, sum]),
    };
    let next = list(running.iter().map(step));
    code.line(format_args!("scf.yield {next} : {types}"));
    code.close("}");
    for value in last {
        code.line(format_args!(
            "llvm.store volatile {value}, %cell : {sum}, !llvm.ptr"
        ));
    }
    let operations = code.integer(I64, 2 * PEAK_TURNS * (PEAK_CHAINS * lanes * group) as i64);
    let row = code.word("%table", COLUMNS * row);
    code.line(format_args!(
        "llvm.call @profile_add({row}, {start}, {operations}) : (!llvm.ptr, i64, i64) -> ()"
    ));
}

/// The functions that [`DECLARATIONS`] names.
pub(super) fn support(settings: Settings) -> Unit {
    let (lanes, mut code) = (settings.lanes() as usize, Code::new(Style::Kernel));
    let vector = Type { dtype: F32, lanes };
    probe(&mut code, 0, lanes, None);
    if let Some(dot) = settings.dot {
        probe(
            &mut code,
            1,
            lanes,
            Some(Words {
                dot,
                operands: dot.operands,
            }),
        );
    }
    let probes = code.finish();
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
llvm.func @profile_peak(%table: !llvm.ptr) {{
  %one = arith.constant 1 : i64
  %ones = arith.constant dense<1.0> : {vector}
  %cell = llvm.alloca %one x {vector} : (i64) -> !llvm.ptr
  llvm.store volatile %ones, %cell : {vector}, !llvm.ptr
  {probes}
  llvm.return
}}"
    );
    Unit {
        text,
        lowering: Lowering::Pointers,
        effort: Effort::Scheduled,
    }
}
