// RUN: --torch-lower-to-backend-contract

// A call, a type bound, a write, a branch on the rank, and a composite op.
func.func private @activate(%x: !torch.tensor) -> !torch.tensor {
  %same = torch.aten.relu_ %x : !torch.tensor -> !torch.tensor
  return %x : !torch.tensor
}
func.func @forward(%x: !torch.tensor {torch.type_bound = !torch.vtensor<[?,3],f32>}) -> !torch.tensor {
  %int2 = torch.constant.int 2
  %squared = torch.aten.square %x : !torch.tensor -> !torch.tensor
  %active = call @activate(%squared) : (!torch.tensor) -> !torch.tensor
  %rank = torch.aten.dim %active : !torch.tensor -> !torch.int
  %is_matrix = torch.aten.eq.int %rank, %int2 : !torch.int, !torch.int -> !torch.bool
  %result = torch.prim.If %is_matrix -> (!torch.tensor) {
    %a = torch.aten.tanh %active : !torch.tensor -> !torch.tensor
    torch.prim.If.yield %a : !torch.tensor
  } else {
    %b = torch.aten.all %active : !torch.tensor -> !torch.tensor
    torch.prim.If.yield %b : !torch.tensor
  }
  return %result : !torch.tensor
}

// -----

func.func @forward(%x: !torch.vtensor<[2,3],f32>) -> !torch.vtensor {
  %y = torch.aten.mm %x, %x : !torch.vtensor<[2,3],f32>, !torch.vtensor<[2,3],f32> -> !torch.vtensor // error: 3 and 2 differ
  return %y : !torch.vtensor
}
