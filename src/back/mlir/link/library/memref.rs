//! MLIR's two calling conventions for memrefs, as wrappers around the library's own call.
//!
//! A descriptor is a row of words: allocated, aligned, offset, the sizes, the strides. Results are
//! returned through a hidden pointer, as C returns any struct of their size.

use opsmith_runtime::abi::dlpack;
use opsmith_runtime::{DType, Signature, TensorSpec};

use crate::back::mlir::link::entry::TENSOR;
use crate::back::mlir::link::support;
use crate::back::mlir::program::Unit;
use crate::back::mlir::scalar::{Code, Name, Style, list};

const DECLARATIONS: &str = "
func.func private @opsmith_library_call(!llvm.ptr, !llvm.ptr)
func.func private @opsmith_library_describe(!llvm.ptr, !llvm.ptr, i32, i32, i64)
";
const TENSOR_WORDS: usize = 6;

fn descriptor_words(spec: &TensorSpec) -> usize {
    3 + 2 * spec.shape.len()
}

fn result_words(signature: &Signature) -> usize {
    signature.outputs.iter().map(descriptor_words).sum()
}

pub(super) fn by_pointer_name(name: &str) -> String {
    format!("_mlir_ciface_{name}")
}

/// The two functions of a library that has this many `versions`.
pub(super) fn front(name: &str, signature: &Signature, versions: usize) -> String {
    let (mut code, result_words) = (Code::new(Style::Plain), result_words(signature));
    expanded(&mut code, name, signature, result_words);
    let types = vec!["!llvm.ptr"; usize::from(result_words > 0) + signature.inputs.len()];
    code.finish() + &super::dispatch::function(name, by_pointer_name, (&types, ""), versions)
}

/// The units that define `name` and `_mlir_ciface_name`.
pub(super) fn units(name: &str, signature: &Signature) -> [Unit; 2] {
    let result_words = result_words(signature);
    let mut code = Code::new(Style::Plain);
    by_pointer(&mut code, name, signature, result_words);
    expanded(&mut code, name, signature, result_words);
    let text = code.finish() + DECLARATIONS;
    [Unit::glue(text), support::memref_unit()]
}

/// Fills item `position` of `tensors` from a descriptor, and gives that item.
fn describe(
    code: &mut Code,
    tensors: Name,
    position: usize,
    memref: &str,
    spec: &TensorSpec,
) -> Name {
    let tensor = code.assign(format_args!(
        "llvm.getelementptr {tensors}[{position}] : (!llvm.ptr) -> !llvm.ptr, {TENSOR}"
    ));
    let rank = code.integer(DType::I32, spec.shape.len() as i64);
    let dtype = code.integer(DType::I32, dlpack::dtype_word(spec.dtype).into());
    let element = code.integer(DType::I64, spec.dtype.size() as i64);
    code.line(format_args!(
        "func.call @opsmith_library_describe({tensor}, {memref}, {rank}, {dtype}, {element}) \
         : (!llvm.ptr, !llvm.ptr, i32, i32, i64) -> ()"
    ));
    tensor
}

fn by_pointer(code: &mut Code, name: &str, signature: &Signature, result_words: usize) {
    let result = (result_words > 0).then(|| "%result: !llvm.ptr".to_owned());
    let inputs = (0..signature.inputs.len()).map(|n| format!("%input{n}: !llvm.ptr"));
    let parameters = list(result.into_iter().chain(inputs));
    code.open(format_args!(
        "llvm.func @_mlir_ciface_{name}({parameters}) {{"
    ));
    let inputs = code.words(TENSOR_WORDS * signature.inputs.len());
    let outputs = code.words(TENSOR_WORDS * signature.outputs.len());
    // The results are built apart, since the caller may pass one descriptor as input and result.
    let results = code.words(result_words);
    let (blank, bytes) = (
        code.integer(DType::I8, 0),
        code.integer(DType::I64, 8 * result_words as i64),
    );
    code.line(format_args!(
        "\"llvm.intr.memset\"({results}, {blank}, {bytes}) <{{isVolatile = false}}> : (!llvm.ptr, i8, i64) -> ()"
    ));
    for (position, spec) in signature.inputs.iter().enumerate() {
        describe(code, inputs, position, &format!("%input{position}"), spec);
    }
    let (mut start, mut pairs) = (0, Vec::new());
    for (position, spec) in signature.outputs.iter().enumerate() {
        let memref = code.word(results, start).to_string();
        pairs.push((describe(code, outputs, position, &memref, spec), start));
        start += descriptor_words(spec);
    }
    code.line(format_args!(
        "func.call @opsmith_library_call({inputs}, {outputs}) : (!llvm.ptr, !llvm.ptr) -> ()"
    ));
    for (tensor, start) in pairs {
        let data = code.load_pointer(tensor);
        for field in [start, start + 1] {
            let address = code.word(results, field);
            code.store_pointer(data, address);
        }
    }
    if result_words > 0 {
        code.line(format_args!(
            "\"llvm.intr.memcpy\"(%result, {results}, {bytes}) <{{isVolatile = false}}> : (!llvm.ptr, !llvm.ptr, i64) -> ()"
        ));
    }
    code.line("llvm.return");
    code.close("}");
}

fn expanded(code: &mut Code, name: &str, signature: &Signature, result_words: usize) {
    let field = |input, word| {
        let ty = if word < 2 { "!llvm.ptr" } else { "i64" };
        (format!("%input{input}_{word}"), ty)
    };
    let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
    if result_words > 0 {
        parameters.push(format!(
            "%result: !llvm.ptr {{llvm.sret = !llvm.array<{result_words} x i64>}}"
        ));
        arguments.push("%result".to_owned());
    }
    for (input, spec) in signature.inputs.iter().enumerate() {
        let fields = (0..descriptor_words(spec)).map(|word| field(input, word));
        parameters.extend(fields.map(|(name, ty)| format!("{name}: {ty}")));
    }
    code.open(format_args!("llvm.func @{name}({}) {{", list(parameters)));
    for (input, spec) in signature.inputs.iter().enumerate() {
        let memref = code.words(descriptor_words(spec));
        for word in 0..descriptor_words(spec) {
            let ((value, ty), address) = (field(input, word), code.word(memref, word));
            code.line(format_args!(
                "llvm.store {value}, {address} : {ty}, !llvm.ptr"
            ));
        }
        arguments.push(memref.to_string());
    }
    let types = list(arguments.iter().map(|_| "!llvm.ptr"));
    code.line(format_args!(
        "llvm.call @_mlir_ciface_{name}({}) : ({types}) -> ()",
        list(arguments)
    ));
    code.line("llvm.return");
    code.close("}");
}
