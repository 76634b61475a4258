// RUN: --torch-reduce-op-variants

// The partner of `pow_.Scalar` is `pow.Tensor_Scalar`, and the destination keeps its dtype.
func.func @in_place(%x: !torch.tensor<[2],f16>, %y: !torch.tensor<[2],f64>) {
  %int2 = torch.constant.int 2
  %a = torch.aten.pow_.Scalar %x, %int2 : !torch.tensor<[2],f16>, !torch.int -> !torch.tensor<[2],f16>
  %b = torch.aten.mul_.Tensor %a, %y : !torch.tensor<[2],f16>, !torch.tensor<[2],f64> -> !torch.tensor<[2],f16>
  return
}

// -----

func.func @out(%x: !torch.tensor<[2],f32>, %out: !torch.tensor<[2],f32>) -> !torch.tensor<[2],f32> {
  %same = torch.operator "aten.tanh.out"(%x, %out) : (!torch.tensor<[2],f32>, !torch.tensor<[2],f32>) -> !torch.tensor<[2],f32>
  return %same : !torch.tensor<[2],f32>
}

// -----

func.func @omitted_default(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  %y = torch.operator "torch.aten.gelu"(%x) : (!torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32>
  return %y : !torch.vtensor<[2],f32>
}

// -----

func.func @omitted_default(%n: !torch.int) -> !torch.vtensor {
  %y = torch.operator "torch.aten.gelu"(%n) : (!torch.int) -> !torch.vtensor // error: found !torch.int, expected Tensor
  return %y : !torch.vtensor
}
