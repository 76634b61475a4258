//! A kernel's accesses to device memory and to shared memory: through pointers for PTX, where a run
//! of neighbours is one access, and otherwise through memrefs.

use indexmap::IndexMap;
use opsmith_runtime::DType;
use rustc_hash::FxHashMap;

use crate::back::mlir::scalar::{Code, Loader, Name, Type, Value};
use crate::back::schedule::gpu::stored_as;
use crate::loops::{Load, SymInt, TensorId};

/// All of a PTX kernel's shared memory, whose size the launch gives.
pub(crate) const SHARED: &str = "llvm.mlir.global external @shared() \
    {addr_space = 3 : i32, alignment = 16 : i64} : !llvm.array<0 x i8>";

/// The type of a buffer in device memory.
pub(crate) fn buffer_type(dtype: DType) -> String {
    format!("memref<?x{}>", Type::from(stored_as(dtype)))
}

/// Elements of one dtype.
#[derive(Clone, Copy)]
pub(super) struct Array {
    dtype: DType,
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    Buffer(TensorId),
    /// From this byte of the workgroup's shared memory.
    Shared(i64),
}

impl From<Load> for Array {
    fn from(load: Load) -> Self {
        Self {
            dtype: stored_as(load.dtype),
            origin: Origin::Buffer(load.tensor),
        }
    }
}

#[derive(Default)]
pub(super) struct Memory {
    pub has_pointers: bool,
    pub buffers: FxHashMap<TensorId, Name>,
    /// Where shared memory ends, in bytes, for each type. Only with pointers do the types overlap.
    pub shared: IndexMap<Type, i64>,
}

impl Memory {
    /// The `bytes` of shared memory from `start` on.
    pub(super) fn share(&mut self, dtype: DType, start: i64, bytes: i64) -> Array {
        let dtype = stored_as(dtype);
        let end = self.shared.entry(dtype.into()).or_default();
        *end = (*end).max(start + bytes);
        let origin = Origin::Shared(start);
        Array { dtype, origin }
    }

    /// A pointer to an element, and its type. A constant part stays apart, for the instruction.
    pub(super) fn pointer(
        &mut self,
        code: &mut Code,
        array: Array,
        position: SymInt,
    ) -> (Name, &'static str) {
        let (mut pointer, start, ty) = match array.origin {
            Origin::Buffer(buffer) => (self.buffers[&buffer], 0, "!llvm.ptr<1>"),
            Origin::Shared(start) => {
                let shared = "llvm.mlir.addressof @shared : !llvm.ptr<3>".to_owned();
                (code.shared(shared), start, "!llvm.ptr<3>")
            }
        };
        let bytes = position.offset().wrapping_mul(array.dtype.size() as i64);
        let moves = [
            (position - position.offset(), array.dtype),
            (bytes.wrapping_add(start).into(), DType::I8),
        ];
        for (distance, unit) in moves.into_iter().filter(|it| !it.0.is(0)) {
            let (distance, unit) = (code.index(distance, self), Type::from(unit));
            pointer = code.shared(format!(
                "llvm.getelementptr {pointer}[{distance}] : ({ty}, i64) -> {ty}, {unit}"
            ));
        }
        (pointer, ty)
    }

    /// An element as `memref.load` and `memref.store` spell it.
    fn place(&mut self, code: &mut Code, array: Array, position: SymInt) -> String {
        let (name, start, ty) = match array.origin {
            Origin::Buffer(it) => (self.buffers[&it].to_string(), 0, buffer_type(array.dtype)),
            Origin::Shared(start) => {
                let (name, ty) = Self::shared_names(array.dtype.into());
                (name, start / array.dtype.size() as i64, ty)
            }
        };
        let position = code.index(position + start, self);
        let position = code.shared(format!("arith.index_cast {position} : i64 to index"));
        format!("{name}[{position}] : {ty}")
    }

    /// The name of the shared memref of `element`s, and what stands for its type until that is known.
    pub(super) fn shared_names(element: Type) -> (String, String) {
        let dtype = element.dtype;
        (format!("%shared_{dtype}"), format!("?shared_{dtype}?"))
    }

    /// `count` neighbours, of which the first is at a multiple of that count.
    pub(super) fn read(
        &mut self,
        code: &mut Code,
        array: Array,
        position: SymInt,
        count: i64,
    ) -> Vec<Value> {
        if !self.has_pointers {
            let read = |lane| {
                let (place, value) = (
                    self.place(code, array, position + lane),
                    code.fresh(array.dtype),
                );
                code.line(format_args!("{value} = memref.load {place}"));
                value
            };
            return (0..count).map(read).collect();
        }
        let ((pointer, ty), (run, alignment)) =
            (self.pointer(code, array, position), run(array, count));
        let whole = code.fresh(run);
        code.line(format_args!(
            "{whole} = llvm.load {pointer} {alignment} : {ty} -> {run}"
        ));
        let lane = |lane| {
            let lane = code.integer(DType::I32, lane);
            code.pure(
                array.dtype,
                format!("llvm.extractelement {whole}[{lane} : i32] : {run}"),
            )
        };
        match count {
            1 => vec![whole],
            _ => (0..count).map(lane).collect(),
        }
    }

    /// The inverse of [`read`](Self::read).
    pub(super) fn write(
        &mut self,
        code: &mut Code,
        array: Array,
        position: SymInt,
        values: &[Value],
    ) {
        let values: Vec<_> = values
            .iter()
            .map(|&it| code.cast(it, array.dtype))
            .collect();
        if !self.has_pointers {
            for (lane, value) in values.into_iter().enumerate() {
                let place = self.place(code, array, position + lane);
                code.line(format_args!("memref.store {value}, {place}"));
            }
            return;
        }
        let (pointer, ty) = self.pointer(code, array, position);
        let ((run, alignment), whole) = (run(array, values.len() as i64), pack(code, &values));
        code.line(format_args!(
            "llvm.store {whole}, {pointer} {alignment} : {run}, {ty}"
        ));
    }
}

/// The type of `count` neighbours, and the attribute for their alignment.
fn run(array: Array, count: i64) -> (Type, String) {
    let (dtype, lanes) = (array.dtype, count as usize);
    let alignment = format!("{{alignment = {} : i64}}", lanes * dtype.size());
    (Type { dtype, lanes }, alignment)
}

fn pack(code: &mut Code, values: &[Value]) -> Value {
    let [first, _, ..] = values else {
        return values[0];
    };
    let ty = Type {
        lanes: values.len(),
        ..first.ty
    };
    let empty = code.pure(ty, format!("llvm.mlir.poison : {ty}"));
    (0..).zip(values).fold(empty, |whole, (lane, value)| {
        let lane = code.integer(DType::I32, lane);
        code.pure(
            ty,
            format!("llvm.insertelement {value}, {whole}[{lane} : i32] : {ty}"),
        )
    })
}

impl Loader for Memory {
    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        self.read(code, load.into(), load.index[0], 1)[0]
    }
}
