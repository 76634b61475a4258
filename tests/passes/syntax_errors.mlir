// RUN:

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.sofmax.int %v : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: no op `aten.sofmax.int`; closest is `aten.softmax.int`
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.relu %w : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: `%w` is not defined here
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %v = torch.constant.int 1 // error: `%v` is defined twice
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.relu %m : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: operand 0 has type !torch.tensor, not !torch.vtensor<[2],f32>
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0:2 = torch.aten.relu %v : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: has 1 result(s), but 2 named
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.aten.relu %v !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32> // error: expected `:`, found `!torch.vtensor`
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.constant.int 9223372036854775808000 // error: is not a value of i64
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.vtensor.literal(dense<[1.0, 2.0, 3.0]> : tensor<2xf32>) : !torch.vtensor<[2],f32> // error: this list has 3 items, but the type says 2
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.vtensor.literal(dense<128> : tensor<si8>) : !torch.vtensor<[],si8> // error: 128 is not a value of si8
  return
}

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = torch.vtensor.literal(dense_resource<w> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  return
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F" } } #-} // error: needs 8 bytes, but this has 4

// -----

func.func @f(%v: !torch.vtensor<[2],f32>, %m: !torch.tensor, %i: !torch.int, %c: !torch.bool) {
  %0 = linalg.fill ins(%i) // error: can be read only in the generic form
  return
}

// -----

func.func private @f(!torch.vtensor<[2],i64>) // error: integers need a sign: `si64`

// -----

func.func private @f(!torch.lists<int>) // error: no type `!torch.lists`

// -----

func.func @f(%i: !torch.int) -> !torch.bool {
  return %i : !torch.int // error: returns (!torch.int), but the function declares (!torch.bool)
}
