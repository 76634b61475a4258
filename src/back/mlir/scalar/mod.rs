//! Prints scalar and vector code as `arith`, `math` and `scf` ops.
//!
//! This file holds the text and its scopes, `operations` the ops on values that are already
//! printed, and `expressions` the walk over the loop IR's formulas.

mod clamped;
mod expressions;
mod float8;
mod memory;
mod operations;

use std::fmt::{self, Display, Write};
use std::mem;

use rustc_hash::FxHashMap;

pub(crate) use expressions::Loader;
pub(crate) use operations::literal;

use opsmith_runtime::{DType, Encoding};

use crate::loops::{Atom, Element, Number};

/// A scalar if `lanes` is 1, else a vector. A bool is an `i1`, integers print without sign, and
/// 8-bit floats as their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub lanes: usize,
}

impl Type {
    pub(crate) fn with(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Self {
        Self { dtype, lanes: 1 }
    }
}

impl Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.lanes, self.dtype.encoding()) {
            (1, Encoding::Bool) => formatter.write_str("i1"),
            (1, Encoding::Complex) => write!(formatter, "complex<f{}>", self.dtype.part().bits()),
            (1, Encoding::BF16) => formatter.write_str("bf16"),
            (1, Encoding::F16 | Encoding::F32 | Encoding::F64) => {
                write!(formatter, "f{}", self.dtype.bits())
            }
            (1, Encoding::Signed | Encoding::Unsigned | Encoding::F8(_)) => {
                write!(formatter, "i{}", self.dtype.bits())
            }
            (lanes @ (0 | 2..), _) => {
                write!(formatter, "vector<{lanes}x{}>", Self::from(self.dtype))
            }
        }
    }
}

/// An SSA name of any type, such as a pointer's or a tensor's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Name(u32);

impl Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "%{}", self.0)
    }
}

/// A number or a vector of them. It prints as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value {
    pub name: Name,
    pub ty: Type,
}

impl Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(formatter)
    }
}

/// Prints items with commas between them.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// What a region has computed, and so may be reused until the region closes.
#[derive(Default)]
struct Scope {
    texts: FxHashMap<String, Name>,
    elements: FxHashMap<Element, Value>,
    atoms: FxHashMap<Atom, Value>,
}

/// Which of two equivalent spellings an op gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// The plainest upstream op, for text that people and other compilers read.
    Plain,
    /// What vectorises well.
    Kernel,
    /// As `Plain`, but indices that fit are divided in 32 bits: GPUs emulate 64-bit division.
    Gpu,
    /// As `Gpu`, with an intrinsic for each float `math` op. MLIR's own lowering would call NVIDIA's
    /// libdevice, even where PTX has an instruction. All arithmetic on indices that fit is in 32 bits.
    Ptx,
}

/// The text of a function as it is written.
pub(crate) struct Code {
    text: String,
    names: u32,
    depth: usize,
    scopes: Vec<Scope>,
    /// In a kernel, the values of the names that are constants.
    constants: FxHashMap<Name, (DType, Number)>,
    style: Style,
    /// Whether the open function has a branch to its block `^failed`.
    may_fail: bool,
    /// Under a guard whose condition is a vector: the lanes that may load.
    pub mask: Option<Value>,
    /// What follows each op: its location, or nothing.
    pub suffix: String,
}

impl Code {
    pub(crate) fn new(style: Style) -> Self {
        Self {
            text: String::new(),
            names: 0,
            depth: 0,
            scopes: vec![Scope::default()],
            constants: FxHashMap::default(),
            style,
            may_fail: false,
            mask: None,
            suffix: String::new(),
        }
    }

    pub(crate) fn finish(self) -> String {
        self.text
    }

    pub(crate) fn line(&mut self, line: impl Display) {
        let indent = 2 * self.depth.min(32);
        // Writing to a string cannot fail.
        let _ = write!(self.text, "{:indent$}{line}", "");
        // An op ends with the line, unless that opens a region or a block.
        if !self.text.ends_with(['{', ':']) {
            self.text += &self.suffix;
        }
        self.text.push('\n');
    }

    /// A name for the caller to define, such as a block argument's.
    pub(crate) fn name(&mut self) -> Name {
        self.names += 1;
        Name(self.names - 1)
    }

    /// As [`name`](Self::name), for a number or a vector.
    pub(crate) fn fresh(&mut self, ty: impl Into<Type>) -> Value {
        let (name, ty) = (self.name(), ty.into());
        Value { name, ty }
    }

    /// Prints an op with one result.
    pub(crate) fn assign(&mut self, operation: impl Display) -> Name {
        let name = self.name();
        self.line(format_args!("{name} = {operation}"));
        name
    }

    /// As [`assign`](Self::assign), but reuses an equal op that is still in scope.
    pub(crate) fn shared(&mut self, operation: String) -> Name {
        if let Some(name) = self.find(|scope| scope.texts.get(&operation)) {
            return name;
        }
        let name = self.assign(&operation);
        self.innermost().texts.insert(operation, name);
        name
    }

    /// As [`shared`](Self::shared), for a number or a vector.
    pub(crate) fn pure(&mut self, ty: impl Into<Type>, operation: String) -> Value {
        let (name, ty) = (self.shared(operation), ty.into());
        Value { name, ty }
    }

    /// Prints a line that ends in `{`, and enters its region.
    pub(crate) fn open(&mut self, header: impl Display) {
        self.line(header);
        self.depth += 1;
        self.scopes.push(Scope::default());
    }

    /// Leaves a region, and prints a line that starts with `}`.
    pub(crate) fn close(&mut self, footer: impl Display) {
        self.scopes.pop();
        self.depth -= 1;
        self.line(footer);
    }

    /// Leaves a region and enters the next, with a line such as `} else {`.
    pub(crate) fn reopen(&mut self, line: impl Display) {
        self.scopes.pop();
        self.depth -= 1;
        self.open(line);
    }

    /// Forgets afterwards what `work` bound and computed, although it is still in the region.
    pub(crate) fn scoped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.enter_scope();
        let result = work(self);
        self.leave_scope();
        result
    }

    pub(crate) fn enter_scope(&mut self) {
        self.scopes.push(Scope::default());
    }

    pub(crate) fn leave_scope(&mut self) {
        self.scopes.pop();
    }

    /// Names for new blocks.
    pub(crate) fn labels<const N: usize>(&mut self) -> [String; N] {
        [(); N].map(|()| format!("block{}", self.name().0))
    }

    /// Starts a block of the function's own region.
    pub(crate) fn label(&mut self, label: impl Display) {
        self.depth -= 1;
        self.line(format_args!("^{label}:"));
        self.depth += 1;
    }

    /// In the function's own region: goes to the block `^failed(i32)` unless `condition` holds.
    pub(crate) fn exit_unless(&mut self, condition: Value, status: Value) {
        self.may_fail = true;
        let next = self.name().0;
        self.line(format_args!(
            "cf.cond_br {condition}, ^passed{next}, ^failed({status} : i32)"
        ));
        self.label(format_args!("passed{next}"));
    }

    /// Starts the block that [`exit_unless`](Self::exit_unless) goes to, and gives its status.
    pub(crate) fn failed_block(&mut self) -> Value {
        // Nothing from the other blocks is sure to have run.
        *self.innermost() = Scope::default();
        let status = self.fresh(DType::I32);
        self.label(format_args!("failed({status}: i32)"));
        status
    }

    /// Ends a function that returns a status: zero here, and that of [`exit_unless`](Self::exit_unless).
    pub(crate) fn close_with_status(&mut self) {
        let success = self.integer(DType::I32, 0);
        self.line(format_args!("return {success} : i32"));
        // MLIR would not convert a block that nothing reaches.
        if mem::take(&mut self.may_fail) {
            let status = self.failed_block();
            self.line(format_args!("return {status} : i32"));
        }
        self.close("}");
    }

    fn find<T: Copy>(&self, look: impl Fn(&Scope) -> Option<&T>) -> Option<T> {
        self.scopes.iter().rev().find_map(look).copied()
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the first scope never ends")
    }
}
