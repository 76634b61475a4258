//! Checks at load time that the CPU has the features that the code was compiled for.

use opsmith_runtime::DType;
use opsmith_runtime::abi::Status;

use crate::back::mlir::link::{support, tables};
use crate::back::mlir::program::Unit;
use crate::back::mlir::scalar::{Code, Style};
use crate::back::targets::Target;
use crate::back::targets::features::{Feature, WORDS};
use crate::loops::Predicate;

/// The units that define `@opsmith_library_check_cpu`.
pub(super) fn check(target: &Target, features: &[Feature]) -> Vec<Unit> {
    let mut code = Code::new(Style::Plain);
    let mut messages = String::new();
    code.open("func.func private @opsmith_library_check_cpu() -> i32 {");
    let success = code.integer(DType::I32, 0);
    if features.is_empty() {
        code.close(format_args!("return {success} : i32 }}"));
        return vec![Unit::glue(code.finish())];
    }
    let words = code.words(WORDS.div_ceil(2));
    code.line(format_args!(
        "func.call @opsmith_library_read_cpu({words}) : (!llvm.ptr) -> ()"
    ));
    for &(name, bits) in features {
        let (cpu, baseline) = (target.cpu(), target.architecture().baseline());
        let message = format!(
            "this CPU lacks `{name}`, and the model was compiled for `{cpu}`: \
             compile it for several CPUs, as with `--target-cpu {baseline},{cpu}`"
        );
        let start = code.integer(DType::I32, messages.len() as i64);
        messages += &(message + "\0");
        for bit in bits {
            let address = code.shared(format!(
                "llvm.getelementptr {words}[{}] : (!llvm.ptr) -> !llvm.ptr, i32",
                bit / 32
            ));
            let word = code.load_number(DType::I32, address);
            let mask = code.integer(DType::I32, (1_i32 << (bit % 32)).into());
            let masked = code.simple("arith.andi", word, mask);
            let is_set = code.compare(Predicate::Equal, masked, mask);
            code.exit_unless(is_set, start);
        }
    }
    code.line(format_args!("return {success} : i32"));
    let start = code.failed_block();
    code.line(format_args!(
        "%texts = llvm.mlir.addressof @opsmith_text_features : !llvm.ptr
  %message = llvm.getelementptr %texts[{start}] : (!llvm.ptr, i32) -> !llvm.ptr, i8
  %status = arith.constant {} : i32
  %result = func.call @opsmith_library_fail(%status, %message) : (i32, !llvm.ptr) -> i32
  return %result : i32",
        Status::UnsupportedCpu as i32
    ));
    code.close("}");
    code.line("func.func private @opsmith_library_fail(i32, !llvm.ptr) -> i32");
    code.line("func.func private @opsmith_library_read_cpu(!llvm.ptr)");
    code.line(tables::string("opsmith_text_features", &messages));
    vec![support::cpu_reader(target), Unit::glue(code.finish())]
}
