// RUN:

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.add.Tensor %v, %v : !torch.vtensor<[2],f32>, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: aten.add.Tensor: found 2 operand(s), expected 3
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.mm %v, %i : !torch.vtensor<[2],f32>, !torch.int -> !torch.vtensor<[2],f32> // error: operand 1 (`mat2`): found !torch.int, expected Tensor
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.operator "aten.special_zeta"(%c, %v) : (!torch.bool, !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> // error: operand 0 (`self`): found !torch.bool, expected Tensor
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.dim %v : !torch.vtensor<[2],f32> -> !torch.float // error: result 0: found !torch.float, expected int
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.relu_ %v : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: operand 0 (`self`) is written: found !torch.vtensor<[2],f32>, expected !torch.tensor
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.neg.out %m, %v : !torch.tensor, !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: operand 1 (`out`) is written
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.prim.ListConstruct %c : (!torch.bool) -> !torch.list<int> // error: found !torch.bool, expected !torch.int or a subtype
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.tensor_static_info_cast %v : !torch.vtensor<[2],f32> to !torch.vtensor<[3],f32> // error: no tensor is both
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.copy.to_tensor %v : !torch.tensor // error: found (!torch.tensor), expected (!torch.tensor<[2],f32>)
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.vtensor.literal(dense<1.0> : tensor<2xf64>) : !torch.vtensor<[2],f32> // error: the data is a tensor<2xf64>
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = "torch.constant.int"() : () -> !torch.int // error: the attribute `value` must be an integer
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.prim.If %c -> (!torch.int) {
    torch.prim.If.yield %i : !torch.int
  } else {
    torch.prim.If.yield // error: found (), expected (!torch.int)
  }
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  torch.prim.Loop %i, %c, init() { // error: the block's arguments: found (), expected (!torch.int)
    torch.prim.Loop.condition %c, iter()
  } : (!torch.int, !torch.bool) -> ()
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  torch.prim.If.yield // error: must stand directly inside a torch.prim.If
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  call @g() : () -> () // error: no func.func is named @g
  return
}

// -----

func.func @f(%i: !torch.int) { // error: the body must end in `return`
}

// -----

func.func private @f(!torch.int)
func.func private @f(!torch.int) // error: @f is defined twice

// -----

torch.class_type @C {
  torch.attr "a" : !torch.int
}
%f = torch.constant.float 1.0
%o = torch.nn_module {
  torch.slot "b", %f : !torch.float // error: found `b`, expected `a`
} : !torch.nn.Module<"C">

// -----

torch.class_type @C {
  torch.attr "a" : !torch.int
}
%f = torch.constant.float 1.0
%o = torch.nn_module {} : !torch.nn.Module<"C"> // error: found 0 slot(s), but @C has 1 attribute(s)

// -----

torch.global_slot @a : !torch.int // error: gives it no value
torch.global_slot.module_initializer {
  torch.initialize.global_slots []
}
