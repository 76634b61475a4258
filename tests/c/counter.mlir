// Returns x[index] and a running total of it, and doubles x in place.
func.func @forward(%x: !torch.tensor<[?,2],f32> {opsmith.name = "x */ \22\\\0A??/ 图"},
                   %index: !torch.vtensor<[1],si64> {opsmith.name = "type"})
    -> (!torch.vtensor<[1,2],f32>, !torch.vtensor<[1,2],f32>) {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %total = torch.tensor.literal(dense<[[100.0, 200.0]]> : tensor<1x2xf32>) {opsmith.name = "total"} : !torch.tensor<[1,2],f32>
  %old = torch.copy.to_vtensor %x : !torch.vtensor<[?,2],f32>
  %row = torch.aten.index_select %old, %zero, %index : !torch.vtensor<[?,2],f32>, !torch.int, !torch.vtensor<[1],si64> -> !torch.vtensor<[1,2],f32>
  %doubled = torch.aten.mul.Scalar %old, %two : !torch.vtensor<[?,2],f32>, !torch.int -> !torch.vtensor<[?,2],f32>
  torch.overwrite.tensor.contents %doubled overwrites %x : !torch.vtensor<[?,2],f32>, !torch.tensor<[?,2],f32>
  %before = torch.copy.to_vtensor %total : !torch.vtensor<[1,2],f32>
  %after = torch.aten.add.Tensor %before, %row, %one : !torch.vtensor<[1,2],f32>, !torch.vtensor<[1,2],f32>, !torch.int -> !torch.vtensor<[1,2],f32>
  torch.overwrite.tensor.contents %after overwrites %total : !torch.vtensor<[1,2],f32>, !torch.tensor<[1,2],f32>
  return %row, %after : !torch.vtensor<[1,2],f32>, !torch.vtensor<[1,2],f32>
}
