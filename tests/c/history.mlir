// Stores `row` after the earlier ones in the second half of `rows`, and then returns the row at `index`.
func.func @append(%row: !torch.vtensor<[1,2],f32> {opsmith.name = "row"},
                  %index: !torch.vtensor<[1],si64> {opsmith.name = "index"}) -> !torch.vtensor<[1,2],f32> {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %rows = torch.tensor.literal(dense<0.0> : tensor<2x4096x2xf32>) {opsmith.name = "rows"} : !torch.tensor<[2,4096,2],f32>
  %next = torch.tensor.literal(dense<0> : tensor<1xsi64>) {opsmith.name = "next"} : !torch.tensor<[1],si64>
  %half = torch.aten.select.int %rows, %zero, %one : !torch.tensor<[2,4096,2],f32>, !torch.int, !torch.int -> !torch.tensor<[4096,2],f32>
  %0 = torch.aten.index_copy_ %half, %zero, %next, %row : !torch.tensor<[4096,2],f32>, !torch.int, !torch.tensor<[1],si64>, !torch.vtensor<[1,2],f32> -> !torch.tensor<[4096,2],f32>
  %1 = torch.aten.add_.Scalar %next, %one, %one : !torch.tensor<[1],si64>, !torch.int, !torch.int -> !torch.tensor<[1],si64>
  %found = torch.aten.index_select %half, %zero, %index : !torch.tensor<[4096,2],f32>, !torch.int, !torch.vtensor<[1],si64> -> !torch.vtensor<[1,2],f32>
  return %found : !torch.vtensor<[1,2],f32>
}

// The sum of all rows. It writes nothing, so alone it would take them for a constant.
func.func @total() -> !torch.vtensor<[2],f32> {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %false = torch.constant.bool false
  %none = torch.constant.none
  %rows = torch.tensor.literal(dense<0.0> : tensor<2x4096x2xf32>) {opsmith.name = "rows"} : !torch.tensor<[2,4096,2],f32>
  %axes = torch.prim.ListConstruct %zero, %one : (!torch.int, !torch.int) -> !torch.list<int>
  %sum = torch.aten.sum.dim_IntList %rows, %axes, %false, %none : !torch.tensor<[2,4096,2],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[2],f32>
  return %sum : !torch.vtensor<[2],f32>
}
