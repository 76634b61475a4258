// RUN:

// Types, aliases and attributes.
#rows = #sparse_tensor.encoding<{ map = (d0, d1) -> (d0 : dense, d1 : compressed) }>
!matrix = !torch.vtensor<[?, 3], f32>
module @kept attributes {
  my.numbers = [1, -2 : i8, 255 : ui8, 18446744073709551615 : ui64, 3 : index, 2.5, 0.1 : f16, 0x7FF0000000000000 : f64],
  my.rest = {flag, "two words" = "tab\t\"é\"", symbol = @a::@b, sizes = array<i64: 1, 2>, type = (i32) -> ()}
} {
  func.func private @tensors(!matrix, !torch.tensor<*,unk>, !torch.tensor<*,si64>, !torch.vtensor<[],i1>,
                             !torch.vtensor<[2],unk>, !torch.vtensor<[4,4],bf16,#rows>, !torch.vtensor<[1],complex<f64>>,
                             !torch.tensor<[0],!torch.quint8>, !torch.vtensor<[8],f8E5M2>, tensor<0x?xi64>, tensor<*xf32>)
  func.func private @others(!torch.list<optional<vtensor>> {my.note = "first"}, !torch.tuple<>, !torch.union<float, int, none>,
                            !torch.dict<str, tuple<bool, number>>, !torch.nn.Module<"a.b">, !torch.Device, !torch.Generator,
                            !torch.any, !torch.LinearParams, index) -> (i1 {my.flag}) attributes {my.value = 1}
}

// -----

func.func @constants() {
  %0 = torch.constant.int -9223372036854775808
  %1 = torch.constant.float 1.0e-6 {my.flag}
  %2 = torch.constant.float 0xFFF0000000000000
  %3 = torch.constant.bool true
  %4 = torch.constant.str "a\0Ab"
  %5 = torch.constant.device "cuda:0"
  %6 = torch.constant.none
  %7 = "torch.constant.number"() {value = 1.5} : () -> !torch.number
  %8 = torch.tensor.literal(dense<[[1, -2], [3, 4]]> : tensor<2x2xsi8>) : !torch.tensor
  %9 = torch.vtensor.literal(dense<[0.5, 0.5]> : tensor<2xbf16>) : !torch.vtensor<[2],bf16>
  %10 = torch.vtensor.literal(dense<"0x0000803F0000C07F"> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %11 = torch.vtensor.literal(dense<[true, false]> : tensor<2xi1>) : !torch.vtensor<[2],i1>
  %12 = torch.vtensor.literal(dense<> : tensor<0x3xf64>) : !torch.vtensor<[0,3],f64>
  %13 = torch.vtensor.literal(dense<7> : tensor<1000000x1000000xsi64>) : !torch.vtensor<[1000000,1000000],si64>
  %14 = torch.vtensor.literal(dense_resource<present> : tensor<2xf16>) : !torch.vtensor<[2],f16>
  %15 = torch.vtensor.literal(dense_resource<absent> : tensor<2xf16>) : !torch.vtensor<[2],f16>
  return
}
{-#
  dialect_resources: { builtin: { present: "0x02000000003C00C0" } }
#-}

// -----

func.func @structure(%x: !torch.vtensor<[?],f32>, %i: !torch.int, %s: !torch.str, %c: !torch.bool) -> !torch.int {
  %n = torch.symbolic_int "s0" {min_val = 2, max_val = 9} : !torch.int
  torch.bind_symbolic_shape %x, [%n], affine_map<()[s0] -> (s0 * 2)> : !torch.vtensor<[?],f32>
  %m = torch.copy.to_tensor %x : !torch.tensor<[?],f32>
  torch.overwrite.tensor.contents %x overwrites %m : !torch.vtensor<[?],f32>, !torch.tensor<[?],f32>
  %loose = torch.tensor_static_info_cast %m : !torch.tensor<[?],f32> to !torch.tensor
  %maybe = torch.derefine %loose : !torch.tensor to !torch.optional<tensor>
  %list = torch.prim.ListConstruct %i, %n : (!torch.int, !torch.int) -> !torch.list<int>
  %a, %b = torch.prim.ListUnpack %list : !torch.list<int> -> !torch.int, !torch.int
  %pair = torch.prim.TupleConstruct %a, %s : !torch.int, !torch.str -> !torch.tuple<int, str>
  %parts:2 = torch.prim.TupleUnpack %pair : !torch.tuple<int, str> -> !torch.int, !torch.str
  %dict = torch.prim.DictConstruct keys(%parts#1 : !torch.str) values(%b : !torch.int) -> !torch.dict<str, int>
  %text = torch.aten.format(%s, %i) : !torch.str, !torch.int -> !torch.str
  torch.prim.Print(%text) : !torch.str
  %unset = torch.prim.Uninitialized : !torch.int
  %best:2 = torch.aten.max.dim %x, %i, %c : !torch.vtensor<[?],f32>, !torch.int, !torch.bool -> !torch.vtensor, !torch.vtensor
  torch.runtime.assert %c, "must hold"
  %sum = torch.prim.Loop %i, %c, init(%unset) {
  ^body(%step: !torch.int, %total: !torch.int):
    %next = torch.prim.If %c -> (!torch.int) {
      torch.prim.If.yield %step : !torch.int
    } else {
      torch.prim.If.yield %total : !torch.int
    }
    torch.prim.Loop.condition %c, iter(%next : !torch.int)
  } : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  %shaped = torch.shape.calculate {
    torch.shape.calculate.yield %x : !torch.vtensor<[?],f32>
  } shapes {
    torch.shape.calculate.yield.shapes %list : !torch.list<int>
  } : !torch.vtensor<[?],f32>
  %typed = torch.dtype.calculate {
    torch.dtype.calculate.yield %m : !torch.tensor<[?],f32>
  } dtypes {
    torch.dtype.calculate.yield.dtypes %i : !torch.int
  } : !torch.tensor<[?],f32>
  %params = torch.linear_params.create %m, %loose : !torch.tensor<[?],f32>, !torch.tensor
  %unknown = torch.operator "my.op"(%i) {my.flag} : (!torch.int) -> !torch.int {
  ^bb0(%inner: !torch.int):
    torch.operator_terminator %inner : !torch.int
  }
  %known = torch.operator "aten.neg.int"(%unknown) : (!torch.int) -> !torch.int
  %bit = torch.constant.bool 1
  %short = torch.operator "aten.gelu"(%m) : (!torch.tensor<[?],f32>) -> !torch.tensor
  return %sum : !torch.int
}

// -----

// torch-mlir lacks the first op, and would refuse the operands of the next two.
func.func @as_operators(%v: !torch.vtensor, %m: !torch.tensor, %b: !torch.bool) {
  %0 = torch.aten.special_zeta %v, %v : !torch.vtensor, !torch.vtensor -> !torch.vtensor
  %1 = torch.aten.mul.Scalar %v, %b : !torch.vtensor, !torch.bool -> !torch.vtensor
  %2 = torch.aten.mul_.Tensor %m, %v : !torch.tensor, !torch.vtensor -> !torch.tensor
  return
}

// -----

func.func @upstream(%x: !torch.vtensor<[?],f32>, %b: !torch.bool) -> !torch.int {
  %t = torch_c.to_builtin_tensor %x : !torch.vtensor<[?],f32> -> tensor<?xf32>
  %u = tensor.cast %t : tensor<?xf32> to tensor<2xf32>
  %v = builtin.unrealized_conversion_cast %u : tensor<2xf32> to !torch.vtensor<[2],f32>
  %c = torch_c.to_i1 %b
  %one = arith.constant 1 : i64
  cf.cond_br %c, ^twice, ^done(%one : i64)
^twice:
  %two = arith.addi %one, %one : i64
  cf.br ^done(%two : i64)
^done(%n: i64):
  %r = torch_c.from_i64 %n
  return %r : !torch.int
}

// -----

func.func @main_graph(%x: tensor<2xf32>) -> tensor<2xf32> attributes {input_names = ["x"]} {
  %0 = onnx.Constant dense<[1.0, 2.0]> : tensor<2xf32>
  %1 = "onnx.NoValue"() {value} : () -> none
  %2 = "onnx.Softmax"(%x) {axis = -1 : si64} : (tensor<2xf32>) -> tensor<2xf32>
  onnx.Return %2 : tensor<2xf32>
}
"onnx.EntryPoint"() {func = @main_graph} : () -> ()
