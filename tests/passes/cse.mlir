// RUN: --cse

// Equal ops merge, also from inside a branch, but not across sibling branches or signs of zero.
func.func @values(%x: !torch.vtensor, %c: !torch.bool) -> (!torch.vtensor, !torch.float, !torch.float) {
  %zero = torch.constant.float 0.0
  %minus = torch.constant.float -0.0
  %again = torch.constant.float 0.0
  %a = torch.aten.tanh %x : !torch.vtensor -> !torch.vtensor
  %r = torch.prim.If %c -> (!torch.vtensor) {
    %b = torch.aten.tanh %x : !torch.vtensor -> !torch.vtensor
    %e = torch.aten.exp %b : !torch.vtensor -> !torch.vtensor
    torch.prim.If.yield %e : !torch.vtensor
  } else {
    %e = torch.aten.exp %a : !torch.vtensor -> !torch.vtensor
    torch.prim.If.yield %e : !torch.vtensor
  }
  return %r, %minus, %again : !torch.vtensor, !torch.float, !torch.float
}

// -----

// Nothing merges here: a tensor is written, a list grows, and random draws differ.
func.func @state(%x: !torch.tensor, %v: !torch.vtensor, %i: !torch.int) {
  %none = torch.constant.none
  %before = torch.aten.item %x : !torch.tensor -> !torch.number
  %w = torch.aten.relu_ %x : !torch.tensor -> !torch.tensor
  %after = torch.aten.item %x : !torch.tensor -> !torch.number
  %a = torch.prim.ListConstruct : () -> !torch.list<int>
  %b = torch.prim.ListConstruct : () -> !torch.list<int>
  %n = torch.aten.len.t %a : !torch.list<int> -> !torch.int
  %g = torch.aten.append.t %a, %i : !torch.list<int>, !torch.int -> !torch.list<int>
  %m = torch.aten.len.t %a : !torch.list<int> -> !torch.int
  %r = torch.aten.bernoulli %v, %none : !torch.vtensor, !torch.none -> !torch.vtensor
  %s = torch.aten.bernoulli %v, %none : !torch.vtensor, !torch.none -> !torch.vtensor
  return
}
