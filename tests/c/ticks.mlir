// Adds 1 to each of a million counters, and returns the first and the last.
func.func @forward() -> !torch.vtensor<[2],f32> {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %last = torch.constant.int 1048575
  %none = torch.constant.none
  %ticks = torch.tensor.literal(dense<0.0> : tensor<1048576xf32>) {opsmith.name = "ticks"} : !torch.tensor<[1048576],f32>
  %before = torch.copy.to_vtensor %ticks : !torch.vtensor<[1048576],f32>
  %after = torch.aten.add.Scalar %before, %one, %one : !torch.vtensor<[1048576],f32>, !torch.int, !torch.int -> !torch.vtensor<[1048576],f32>
  torch.overwrite.tensor.contents %after overwrites %ticks : !torch.vtensor<[1048576],f32>, !torch.tensor<[1048576],f32>
  %ends = torch.aten.slice.Tensor %after, %zero, %zero, %none, %last : !torch.vtensor<[1048576],f32>, !torch.int, !torch.int, !torch.none, !torch.int -> !torch.vtensor<[2],f32>
  return %ends : !torch.vtensor<[2],f32>
}
