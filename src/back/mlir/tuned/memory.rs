//! Loads and stores at flat addresses: scalar, contiguous or gathered, as the address moves with the lane.

use indexmap::IndexMap;
use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::back::mlir::scalar::{Code, Loader, Name, Type, Value, list};
use crate::back::schedule::Store;
use crate::loops::{Atom, Element, Load, Number, Predicate, SymInt, Symbol, TensorId, Variable};

const AVX_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Memory {
    pub pointers: FxHashMap<TensorId, Name>,
    /// The symbols whose values are in `%frame`, with their words.
    pub kept: IndexMap<Symbol, usize>,
    /// The variable that counts the lanes of a vector.
    pub lane: Option<Variable>,
    /// The mask of a loop's last, partial vector. Its first lane is always on.
    pub tail: Option<Value>,
    /// How many of its lanes are on, if that is a constant.
    pub tail_count: Option<i64>,
    /// The open loops, outermost first.
    pub loops: Vec<Variable>,
}

/// A scalar pointer, and how the lanes spread from it.
enum Address {
    Single(Name),
    Contiguous(Name, usize),
    Scattered(Name, Value),
}

/// Memory holds bools as bytes, and moves 16-bit floats as their bits.
pub(super) fn stored(dtype: DType) -> DType {
    match dtype {
        DType::Bool => DType::U8,
        DType::F16 | DType::BF16 => DType::U16,
        other => other,
    }
}

impl Code {
    /// `pointer` advanced by `count` elements. With several counts it gives several pointers.
    pub(super) fn advance(&mut self, pointer: Name, count: Value, dtype: DType) -> Name {
        let (index, element) = (count.ty, Type::from(stored(dtype)));
        let result = pointers(count.ty.lanes);
        self.shared(format!(
            "llvm.getelementptr {pointer}[{count}] : (!llvm.ptr, {index}) -> {result}, {element}"
        ))
    }

    pub(super) fn advance_by(&mut self, pointer: Name, count: i64, dtype: DType) -> Name {
        /// MLIR keeps a smaller index in the op itself.
        const INLINE: u64 = 1 << 28;
        let element = Type::from(stored(dtype));
        match count.unsigned_abs() {
            0 => pointer,
            1..INLINE => self.shared(format!(
                "llvm.getelementptr {pointer}[{count}] : (!llvm.ptr) -> !llvm.ptr, {element}"
            )),
            _ => {
                let count = self.integer(DType::I64, count);
                self.advance(pointer, count, dtype)
            }
        }
    }

    /// Room for `count` elements on the stack. It must be taken outside every loop.
    pub(super) fn stack(&mut self, count: i64, dtype: DType) -> Name {
        let bytes = self.integer(DType::I64, count * dtype.size() as i64);
        self.assign(format_args!(
            "llvm.alloca {bytes} x i8 {{alignment = 64}} : (i64) -> !llvm.ptr"
        ))
    }

    pub(super) fn read(&mut self, pointer: Name, ty: Type) -> Value {
        let (value, alignment) = (self.fresh(ty), ty.dtype.size());
        self.line(format_args!(
            "{value} = llvm.load {pointer} {{alignment = {alignment}}} : !llvm.ptr -> {ty}"
        ));
        value
    }

    /// As [`read`](Self::read), but the lanes from `count` on are zero, and touch no memory.
    pub(super) fn read_first(&mut self, pointer: Name, ty: Type, count: i64) -> Value {
        if count >= ty.lanes as i64 {
            return self.read(pointer, ty);
        }
        let (lanes, bools) = (
            list((0..ty.lanes as i64).map(|lane| lane < count)),
            ty.with(DType::Bool),
        );
        let mask = self.pure(bools, format!("arith.constant dense<[{lanes}]> : {bools}"));
        self.read_masked("load", (pointer, 1), ty, mask)
    }

    /// A load or a gather, through so many pointers.
    fn read_masked(
        &mut self,
        kind: &str,
        (source, count): (Name, usize),
        ty: Type,
        mask: Value,
    ) -> Value {
        let (zero, value, alignment) = (
            self.constant(ty, Number::default()),
            self.fresh(ty),
            ty.dtype.size(),
        );
        let types = format!("({}, {}, {ty}) -> {ty}", pointers(count), mask.ty);
        self.line(format_args!("{value} = llvm.intr.masked.{kind} {source}, {mask}, {zero} {{alignment = {alignment} : i32}} : {types}"));
        value
    }

    pub(super) fn write(&mut self, value: Value, pointer: Name) {
        let (ty, alignment) = (value.ty, value.ty.dtype.size());
        self.line(format_args!(
            "llvm.store {value}, {pointer} {{alignment = {alignment}}} : {ty}, !llvm.ptr"
        ));
    }

    /// A `locality` of 3 asks for the nearest cache, and 2 for the next.
    pub(super) fn prefetch(&mut self, pointer: Name, locality: u8) {
        let hints = format!("rw = 0 : i32, hint = {locality} : i32, cache = 1 : i32");
        self.line(format_args!(
            "\"llvm.intr.prefetch\"({pointer}) <{{{hints}}}> : (!llvm.ptr) -> ()"
        ));
    }

    /// 0, 1, 2 and so on.
    pub(super) fn lane_numbers(&mut self, lanes: usize) -> Value {
        let ty = Type {
            dtype: DType::I64,
            lanes,
        };
        self.pure(
            ty,
            format!("arith.constant dense<[{}]> : {ty}", list(0..lanes)),
        )
    }

    /// `mask`, in a form of which LLVM cannot prove any lane to be off.
    ///
    /// When LLVM 22 splits a masked load into AVX registers and finds a whole part to be off, it
    /// may load that part with no mask at all.
    fn opaque(&mut self, mask: Value, buffer: Name) -> Value {
        let address = self.pure(
            DType::I64,
            format!("llvm.ptrtoint {buffer} : !llvm.ptr to i64"),
        );
        let last_page = self.integer(DType::I64, -4096);
        let never = self.compare(Predicate::Equal, address, last_page);
        let never = self.splat(never, mask.ty.lanes);
        self.simple("arith.ori", mask, never)
    }

    fn every_lane(&mut self, lanes: usize) -> Value {
        self.mask.unwrap_or_else(|| {
            self.integer(
                Type {
                    dtype: DType::Bool,
                    lanes,
                },
                1,
            )
        })
    }
}

fn pointers(lanes: usize) -> String {
    if lanes == 1 {
        "!llvm.ptr".to_owned()
    } else {
        format!("vector<{lanes}x!llvm.ptr>")
    }
}

impl Memory {
    /// Adds the terms of `offset` from the outermost loop's inwards, so that LLVM can hoist the
    /// partial sums. Returns the scalar part, and the sum of the terms that differ by lane.
    fn offset(
        &mut self,
        code: &mut Code,
        mut pointer: Name,
        offset: SymInt,
        dtype: DType,
    ) -> (Name, Option<Value>) {
        let mut terms: Vec<SymInt> = offset.terms().iter().map(|term| term.value()).collect();
        terms.sort_by_cached_key(|&term| {
            let used = Element::from(term).uses().variables;
            self.loops
                .iter()
                .rposition(|variable| used.contains(variable))
        });
        let mut spread = None;
        for term in terms {
            let value = code.index(term, self);
            match (value.ty.lanes, spread) {
                (1, _) => pointer = code.advance(pointer, value, dtype),
                (_, None) => spread = Some(value),
                (_, Some(sum)) => spread = Some(code.simple("arith.addi", sum, value)),
            }
        }
        (code.advance_by(pointer, offset.offset(), dtype), spread)
    }

    /// `pointer` advanced by an `offset` that is the same in every lane.
    pub(super) fn pointer(
        &mut self,
        code: &mut Code,
        pointer: Name,
        offset: SymInt,
        dtype: DType,
    ) -> Name {
        self.offset(code, pointer, offset, dtype).0
    }

    fn address(&mut self, code: &mut Code, load: Load) -> Address {
        let (base, position) = (self.pointers[&load.tensor], load.index[0]);
        let adjacent = self
            .lane
            .filter(|&lane| position.split(Atom::Variable(lane)).0.is(1));
        let rest = adjacent.map_or(position, |lane| position - lane.index());
        let (pointer, spread) = self.offset(code, base, rest, load.dtype);
        match (adjacent.map(|lane| code.index(lane.index(), self)), spread) {
            (None, None) => Address::Single(pointer),
            (Some(lanes), None) => Address::Contiguous(pointer, lanes.ty.lanes),
            (None, Some(spread)) => Address::Scattered(pointer, spread),
            (Some(lanes), Some(spread)) => {
                Address::Scattered(pointer, code.simple("arith.addi", spread, lanes))
            }
        }
    }

    pub(super) fn store(&mut self, code: &mut Code, store: Store) {
        if store.condition.as_bool() == Some(true) {
            return self.store_where_masked(code, store);
        }
        let condition = code.element(store.condition, self);
        if condition.ty.lanes == 1 {
            code.open(format_args!("scf.if {condition} {{"));
            self.store_where_masked(code, store);
            return code.close("}");
        }
        let outer = code.mask;
        code.mask = Some(outer.map_or(condition, |outer| {
            code.simple("arith.andi", outer, condition)
        }));
        code.scoped(|code| self.store_where_masked(code, store));
        code.mask = outer;
    }

    fn store_where_masked(&mut self, code: &mut Code, store: Store) {
        let value = code.element(store.value, self);
        self.put(code, value, store.target());
    }

    pub(super) fn put(&mut self, code: &mut Code, value: Value, target: Load) {
        let dtype = stored(target.dtype);
        let value = if value.ty.dtype == DType::Bool {
            code.cast(value, dtype)
        } else {
            code.bitcast(value, dtype)
        };
        let lanes = self
            .lane
            .map_or(1, |lane| code.index(lane.index(), self).ty.lanes);
        let (value, alignment) = (code.splat(value, lanes), dtype.size());
        let (kind, target, count) = match self.address(code, target) {
            Address::Single(pointer) if lanes == 1 => return code.write(value, pointer),
            Address::Contiguous(pointer, _) if code.mask.is_none() => {
                return code.write(value, pointer);
            }
            Address::Contiguous(pointer, _)
                if let Some(count) = self.tail_count.filter(|_| code.mask == self.tail) =>
            {
                return code.write_first(value, count.max(0) as usize, pointer);
            }
            Address::Contiguous(pointer, _) => ("store", pointer, 1),
            Address::Scattered(pointer, spread) => {
                ("scatter", code.advance(pointer, spread, dtype), lanes)
            }
            Address::Single(pointer) => {
                let nowhere = code.integer(
                    Type {
                        dtype: DType::I64,
                        lanes,
                    },
                    0,
                );
                ("scatter", code.advance(pointer, nowhere, dtype), lanes)
            }
        };
        let mask = code.every_lane(lanes);
        let types = format!("{}, {} into {}", value.ty, mask.ty, pointers(count));
        code.line(format_args!("llvm.intr.masked.{kind} {value}, {target}, {mask} {{alignment = {alignment} : i32}} : {types}"));
    }
}

impl Loader for Memory {
    fn symbol(&mut self, code: &mut Code, symbol: Symbol) -> Option<Value> {
        let word = code.word("%frame", *self.kept.get(&symbol)?);
        Some(code.load_number(DType::I64, word))
    }

    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        if let Some(value) = self.load_spaced(code, load) {
            return value;
        }
        let dtype = stored(load.dtype);
        let masked = |code: &mut Code, kind: &str, source: Name, count: usize, lanes: usize| {
            let mask = code.every_lane(lanes);
            code.read_masked(kind, (source, count), Type { dtype, lanes }, mask)
        };
        let value = match (self.address(code, load), code.mask) {
            (Address::Single(pointer), Some(mask)) if code.mask != self.tail => {
                let (any, zero) = (code.any(mask), code.constant(dtype, Number::default()));
                code.guard(any, zero, |code| code.read(pointer, dtype.into()))
            }
            (Address::Single(pointer), _) => code.read(pointer, dtype.into()),
            (Address::Contiguous(pointer, lanes), None) => {
                code.read(pointer, Type { dtype, lanes })
            }
            (Address::Contiguous(pointer, lanes), Some(mask)) => {
                let is_constant = code.mask == self.tail && self.tail_count.is_some();
                if !is_constant && lanes * dtype.size() > AVX_BYTES {
                    code.mask = Some(code.opaque(mask, self.pointers[&load.tensor]));
                }
                let value = masked(code, "load", pointer, 1, lanes);
                code.mask = Some(mask);
                value
            }
            (Address::Scattered(pointer, spread), _) => {
                let sources = code.advance(pointer, spread, dtype);
                masked(code, "gather", sources, spread.ty.lanes, spread.ty.lanes)
            }
        };
        if load.dtype == DType::Bool {
            code.cast(value, DType::Bool)
        } else {
            code.bitcast(value, load.dtype)
        }
    }
}
