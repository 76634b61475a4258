// RUN: --mlir-print-debuginfo

#early = loc("model.py":3:4)
func.func @f(%x: !torch.int loc(#early)) {
  %0 = torch.aten.neg.int %x : !torch.int -> !torch.int loc(#late)
  %1 = torch.aten.neg.int %0 : !torch.int -> !torch.int loc(fused<"why">["a", "b.py":1:2 to :9])
  %2 = torch.aten.neg.int %1 : !torch.int -> !torch.int
  return loc(unknown)
} loc("f")
#late = loc(callsite("negate"(#early) at "train.py":10:1))
