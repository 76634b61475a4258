// Draws four numbers. The input only gives their shape.
func.func @forward(%x: !torch.vtensor<[4],f64>) -> !torch.vtensor<[4],f64> {
  %none = torch.constant.none
  %0 = torch.aten.rand_like %x, %none, %none, %none, %none, %none : !torch.vtensor<[4],f64>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[4],f64>
  return %0 : !torch.vtensor<[4],f64>
}
