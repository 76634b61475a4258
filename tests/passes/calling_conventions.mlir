// RUN: --torch-adjust-calling-conventions

func.func @pair(%x: !torch.tensor {torch.type_bound = !torch.vtensor<[?,2],f32>}, %n: !torch.int) -> !torch.tuple<tensor, int> {
  %pair = torch.prim.TupleConstruct %x, %n : !torch.tensor, !torch.int -> !torch.tuple<tensor, int>
  return %pair : !torch.tuple<tensor, int>
}
func.func @nothing(%x: !torch.tensor, %n: !torch.int) -> !torch.none {
  %pair = call @pair(%x, %n) : (!torch.tensor, !torch.int) -> !torch.tuple<tensor, int>
  %none = torch.constant.none
  return %none : !torch.none
}

// -----

func.func @f(%x: !torch.tensor<[3],f32> {torch.type_bound = !torch.vtensor<[2],f32>}) { // error: which its bound !torch.vtensor<[2],f32> rules out
  return
}
