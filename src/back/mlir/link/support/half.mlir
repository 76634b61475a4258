// The conversions that LLVM calls where the CPU has no instruction for a 16-bit float. They are
// not in libc, and are weak so that a C compiler's own copies cause no clash.

llvm.func weak @__extendhfsf2(%half: f16) -> f32 {
  %narrow = arith.bitcast %half : f16 to i16
  %bits = arith.extui %narrow : i16 to i32
  %c13 = arith.constant 13 : i32
  %c16 = arith.constant 16 : i32
  %sign_mask = arith.constant 0x8000 : i32
  %rest_mask = arith.constant 0x7fff : i32
  %half_infinity = arith.constant 0x7c00 : i32
  %infinity = arith.constant 0x7f800000 : i32
  %two_to_112 = arith.constant 0x77800000 : f32
  %rest = arith.andi %bits, %rest_mask : i32
  %moved = arith.shli %rest, %c13 : i32
  // Multiplying corrects the exponent's bias, and normalises a subnormal.
  %tiny = arith.bitcast %moved : i32 to f32
  %scaled = arith.mulf %tiny, %two_to_112 : f32
  %finite = arith.bitcast %scaled : f32 to i32
  %special = arith.ori %moved, %infinity : i32
  %is_special = arith.cmpi uge, %rest, %half_infinity : i32
  %magnitude = arith.select %is_special, %special, %finite : i32
  %low_sign = arith.andi %bits, %sign_mask : i32
  %sign = arith.shli %low_sign, %c16 : i32
  %wide = arith.ori %sign, %magnitude : i32
  %result = arith.bitcast %wide : i32 to f32
  llvm.return %result : f32
}

llvm.func weak @__truncsfhf2(%float: f32) -> f16 {
  %bits = arith.bitcast %float : f32 to i32
  %c1 = arith.constant 1 : i32
  %c13 = arith.constant 13 : i32
  %c16 = arith.constant 16 : i32
  %rest_mask = arith.constant 0x7fffffff : i32
  %infinity = arith.constant 0x7f800000 : i32
  %least_normal = arith.constant 0x38800000 : i32
  %half_infinity = arith.constant 0x7c00 : i32
  %half_nan = arith.constant 0x7e00 : i32
  %rest = arith.andi %bits, %rest_mask : i32
  // Adding one half makes the processor round to a multiple of the smallest subnormal.
  %one_half = arith.constant 0.5 : f32
  %one_half_bits = arith.constant 0x3f000000 : i32
  %magnitude = arith.bitcast %rest : i32 to f32
  %sum = arith.addf %magnitude, %one_half : f32
  %sum_bits = arith.bitcast %sum : f32 to i32
  %subnormal = arith.subi %sum_bits, %one_half_bits : i32
  // Corrects the bias and adds just under half a unit; the odd bit sends ties to even.
  %correction = arith.constant 0x37fff001 : i32
  %kept = arith.shrui %rest, %c13 : i32
  %odd = arith.andi %kept, %c1 : i32
  %corrected = arith.subi %rest, %correction : i32
  %rounded = arith.addi %corrected, %odd : i32
  %unbounded = arith.shrui %rounded, %c13 : i32
  %normal = arith.minui %unbounded, %half_infinity : i32
  %is_subnormal = arith.cmpi ult, %rest, %least_normal : i32
  %is_nan = arith.cmpi ugt, %rest, %infinity : i32
  %number = arith.select %is_subnormal, %subnormal, %normal : i32
  %unsigned = arith.select %is_nan, %half_nan, %number : i32
  %high_sign = arith.xori %bits, %rest : i32
  %sign = arith.shrui %high_sign, %c16 : i32
  %wide = arith.ori %sign, %unsigned : i32
  %narrow = arith.trunci %wide : i32 to i16
  %result = arith.bitcast %narrow : i16 to f16
  llvm.return %result : f16
}

llvm.func weak @__truncsfbf2(%float: f32) -> bf16 {
  %bits = arith.bitcast %float : f32 to i32
  %c1 = arith.constant 1 : i32
  %c16 = arith.constant 16 : i32
  %under_half = arith.constant 0x7fff : i32
  %nan = arith.constant 0x7fc0 : i32
  %kept = arith.shrui %bits, %c16 : i32
  %odd = arith.andi %kept, %c1 : i32
  %bias = arith.addi %under_half, %odd : i32
  %rounded = arith.addi %bits, %bias : i32
  %number = arith.shrui %rounded, %c16 : i32
  %is_nan = arith.cmpf uno, %float, %float : f32
  %wide = arith.select %is_nan, %nan, %number : i32
  %narrow = arith.trunci %wide : i32 to i16
  %result = arith.bitcast %narrow : i16 to bf16
  llvm.return %result : bf16
}

// Through f32, as PyTorch converts.
llvm.func weak @__truncdfhf2(%double: f64) -> f16 {
  %float = arith.truncf %double : f64 to f32
  %result = llvm.call @__truncsfhf2(%float) : (f32) -> f16
  llvm.return %result : f16
}

llvm.func weak @__truncdfbf2(%double: f64) -> bf16 {
  %float = arith.truncf %double : f64 to f32
  %result = llvm.call @__truncsfbf2(%float) : (f32) -> bf16
  llvm.return %result : bf16
}
