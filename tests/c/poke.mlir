// Adds 1 to the rows of `table` at `rows`, one after another, and then returns the row at `index`.
func.func @forward(%table: !torch.tensor<[?,2],f32>, %rows: !torch.vtensor<[3],si64>,
                   %index: !torch.vtensor<[1],si64>) -> !torch.vtensor<[1,2],f32> {
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %ones = torch.vtensor.literal(dense<1.0> : tensor<3x2xf32>) : !torch.vtensor<[3,2],f32>
  %0 = torch.aten.index_add_ %table, %zero, %rows, %ones, %one : !torch.tensor<[?,2],f32>, !torch.int, !torch.vtensor<[3],si64>, !torch.vtensor<[3,2],f32>, !torch.int -> !torch.tensor<[?,2],f32>
  %found = torch.aten.index_select %table, %zero, %index : !torch.tensor<[?,2],f32>, !torch.int, !torch.vtensor<[1],si64> -> !torch.vtensor<[1,2],f32>
  return %found : !torch.vtensor<[1,2],f32>
}
