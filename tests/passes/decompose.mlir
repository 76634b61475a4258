// RUN: --torch-decompose-complex-ops=legal-ops=aten.log_softmax.int --cse --dce

// The dynamic size that `view` needs is computed from the operand's.
func.func @forward(%x: !torch.vtensor<[?,?,3],f32>) -> !torch.vtensor<[?],f32> {
  %int0 = torch.constant.int 0
  %last = torch.constant.int -1
  %flat = torch.aten.flatten.using_ints %x, %int0, %last : !torch.vtensor<[?,?,3],f32>, !torch.int, !torch.int -> !torch.vtensor<[?],f32>
  return %flat : !torch.vtensor<[?],f32>
}

// -----

// A list operand, and an op that the user keeps whole.
func.func @forward(%x: !torch.vtensor<[2],f32>, %y: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2,2],f32> {
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %a = torch.aten.softmax.int %x, %int0, %none : !torch.vtensor<[2],f32>, !torch.int, !torch.none -> !torch.vtensor<[2],f32>
  %b = torch.aten.log_softmax.int %y, %int0, %none : !torch.vtensor<[2],f32>, !torch.int, !torch.none -> !torch.vtensor<[2],f32>
  %list = torch.prim.ListConstruct %a, %b : (!torch.vtensor<[2],f32>, !torch.vtensor<[2],f32>) -> !torch.list<vtensor>
  %both = torch.aten.stack %list, %int0 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[2,2],f32>
  return %both : !torch.vtensor<[2,2],f32>
}

// -----

// Without a rank there is nothing to run, and a view of a mutable tensor must stay one.
func.func @forward(%x: !torch.vtensor, %y: !torch.tensor<[2,3],f32>) -> (!torch.vtensor, !torch.tensor<[6],f32>) {
  %int0 = torch.constant.int 0
  %int1 = torch.constant.int 1
  %a = torch.aten.flatten.using_ints %x, %int0, %int1 : !torch.vtensor, !torch.int, !torch.int -> !torch.vtensor
  %b = torch.aten.flatten.using_ints %y, %int0, %int1 : !torch.tensor<[2,3],f32>, !torch.int, !torch.int -> !torch.tensor<[6],f32>
  return %a, %b : !torch.vtensor, !torch.tensor<[6],f32>
}
