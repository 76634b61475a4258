//! Each operation on awkward values, as scalars and as vectors, against the interpreter.

use super::*;

pub(super) const AWKWARD: [f64; 16] = [
    0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    3.0,
    1e-7,
    67.0,
    -128.0,
    255.0,
    65519.0,
    -2147483648.0,
    1e30,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Every operation that the loop IR has on `x` and `y`.
fn every_operation(x: Element, y: Element) -> Vec<Element> {
    use {BinaryOp::*, Predicate::*, UnaryOp::*};
    let mut all: Vec<_> = DType::all()
        .filter(|dtype| !dtype.is_complex())
        .map(|dtype| x.to(dtype))
        .collect();
    let mut unary = vec![Negate, Abs, Not];
    let mut binary = vec![Add, Subtract, Multiply, Divide, Remainder, Min, Max];
    if x.dtype().is_float() {
        unary.extend([
            Floor, Ceil, Trunc, RoundEven, Sqrt, Exp, Expm1, Log, Log1p, Log2, Log10,
        ]);
        unary.extend([
            Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
        ]);
        unary.extend([Erf, Erfc]);
        binary.extend([Power, Atan2]);
    } else {
        binary.extend([And, Or, Xor, ShiftLeft, ShiftRight]);
    }
    all.extend(unary.into_iter().map(|op| Element::unary(op, x)));
    all.extend(binary.into_iter().map(|op| Element::binary(op, x, y)));
    all.extend([Equal, NotEqual, Less, LessOrEqual].map(|test| Element::compare(test, x, y)));
    all.push(x.less(y).select(x, y));
    all
}

/// A graph of [`every_operation`], and inputs that pair up the awkward values.
pub(super) fn operations_graph(dtype: DType) -> (Graph, [Tensor; 2], Vec<Element>) {
    let count = AWKWARD.len().pow(2);
    let mut elements = Vec::new();
    let graph = graph(|| {
        let [x, y] = ["x", "y"].map(|name| record::input(name, dtype, [count]));
        let at = |index: Dims| every_operation(x.at(index), y.at(index));
        elements = at([0].into());
        for which in 0..elements.len() {
            record::output(record::map([count], |index| at(index)[which]));
        }
    });
    let x = tensor(
        dtype,
        &[count],
        (0..count).map(|n| AWKWARD[n / AWKWARD.len()]),
    );
    let y = tensor(dtype, &[count], AWKWARD.into_iter().cycle());
    (graph, [x, y], elements)
}

const SOME_DTYPES: [DType; 10] = {
    use DType::*;
    [Bool, U8, I32, I64, F8E4M3FNUZ, F8E5M2, F16, BF16, F32, F64]
};

#[test]
fn scalar_operations_match_the_interpreter() {
    // The baseline CPU has no instructions for 16-bit floats, so it needs the support code.
    let baseline = Target::new(Some(Target::host().triple()), None).unwrap();
    for dtype in SOME_DTYPES {
        let (graph, inputs, elements) = operations_graph(dtype);
        let model = reference_for(&graph, &baseline);
        let (found, expected) = (
            run(&model, &inputs).unwrap(),
            interpret(&graph, &inputs).unwrap(),
        );
        assert_close(&found, &expected, |n| format!("{dtype} {:?}", elements[n]));
    }
}

/// Loads and stores eight elements from `%start` on.
struct Vectors;

impl Vectors {
    fn address(code: &mut Code, base: scalar::Name, dtype: DType) -> (scalar::Name, Type) {
        let dtype = if dtype == DType::Bool {
            DType::U8
        } else {
            dtype
        };
        let element = Type::from(dtype);
        let address =
            format!("llvm.getelementptr {base}[%start] : (!llvm.ptr, i64) -> !llvm.ptr, {element}");
        (code.shared(address), Type { dtype, lanes: 8 })
    }
}

impl Loader for Vectors {
    fn load(&mut self, code: &mut Code, load: Load) -> Value {
        let slot = code.word("%inputs", cranelift_entity::EntityRef::index(load.tensor));
        let base = code.load_pointer(slot);
        let (address, ty) = Self::address(code, base, load.dtype);
        let value = code.pure(
            ty,
            format!("llvm.load {address} {{alignment = 1}} : !llvm.ptr -> {ty}"),
        );
        code.cast(value, load.dtype)
    }
}

#[test]
fn vector_operations_match_the_interpreter() {
    for dtype in SOME_DTYPES {
        let (graph, inputs, elements) = operations_graph(dtype);
        let mut code = Code::new(Style::Kernel);
        code.open("func.func private @opsmith_body_0(%context: !llvm.ptr, %inputs: !llvm.ptr, %w: !llvm.ptr, %s: !llvm.ptr) -> i32 {");
        let [zero, eight, count] =
            [0, 8, AWKWARD.len().pow(2) as i64].map(|n| code.integer(DType::I64, n));
        let shape = code.words(1);
        code.store_number(count, shape);
        code.open(format_args!(
            "scf.for %start = {zero} to {count} step {eight} : i64 {{"
        ));
        for (position, &element) in elements.iter().enumerate() {
            let index = code.integer(DType::I64, position as i64);
            let base = code.assign(format_args!(
                "func.call @opsmith_output(%context, {index}, {shape}) : (!llvm.ptr, i64, !llvm.ptr) -> !llvm.ptr"
            ));
            let (address, ty) = Vectors::address(&mut code, base, element.dtype());
            let value = code.element(element, &mut Vectors);
            let value = code.cast(value, ty.dtype);
            let value = code.splat(value, 8);
            code.line(format_args!(
                "llvm.store {value}, {address} {{alignment = 1}} : {ty}, !llvm.ptr"
            ));
        }
        code.close("}");
        let success = code.integer(DType::I32, 0);
        code.line(format_args!("return {success} : i32"));
        code.close("}");
        let model = compile(kernels(&graph, [code.finish()]), &Target::host(), 1);
        let (found, expected) = (
            run(&model, &inputs).unwrap(),
            interpret(&graph, &inputs).unwrap(),
        );
        assert_close(&found, &expected, |n| format!("{dtype} {:?}", elements[n]));
    }
}
