// RUN: --convert-onnx-to-torch --convert-function-types-to-torch-types --finalize-torch-type-conversion --erase-onnx-entry-point --split-input-file

// Arithmetic on shapes leaves only the size that is dynamic.
func.func @shapes(%x: tensor<?x6xf32>) -> tensor<?x2x3xf32> {
  %shape = "onnx.Shape"(%x) {end = 1 : si64} : (tensor<?x6xf32>) -> tensor<1xi64>
  %rest = "onnx.Constant"() {value = dense<[2, 3]> : tensor<2xi64>} : () -> tensor<2xi64>
  %target = "onnx.Concat"(%shape, %rest) {axis = 0 : si64} : (tensor<1xi64>, tensor<2xi64>) -> tensor<3xi64>
  %y = "onnx.Reshape"(%x, %target) : (tensor<?x6xf32>, tensor<3xi64>) -> tensor<?x2x3xf32>
  return %y : tensor<?x2x3xf32>
}

// -----

// ONNX-MLIR's spellings: a version in the name, a type as an attribute, and NoValue.
func.func @spellings(%x: tensor<2x3xf32>, %high: tensor<f32>) -> tensor<2xi32> {
  %none = "onnx.NoValue"() {value} : () -> none
  %low = "onnx.Clip"(%x, %none, %high) : (tensor<2x3xf32>, none, tensor<f32>) -> tensor<*xf32>
  %mean = "onnx.ReduceMeanV13"(%low) {axes = [1], keepdims = 0 : si64} : (tensor<*xf32>) -> tensor<2xf32>
  %y = "onnx.Cast"(%mean) {to = i32} : (tensor<2xf32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

func.func @branch(%c: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "onnx.If"(%c) ({
    %negated = "onnx.Neg"(%x) : (tensor<2xf32>) -> tensor<2xf32>
    "onnx.Yield"(%negated) : (tensor<2xf32>) -> ()
  }, {
    "onnx.Yield"(%x) : (tensor<2xf32>) -> ()
  }) : (tensor<i1>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @wrong_type(%x: tensor<2xf32>) -> tensor<3xf32> {
  %y = "onnx.Relu"(%x) : (tensor<2xf32>) -> tensor<3xf32> // error: it gives tensor<2xf32>, but the model declares tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

func.func @mixed_types(%x: tensor<2xf32>, %y: tensor<2xf64>) -> tensor<2xf64> {
  %z = "onnx.Add"(%x, %y) : (tensor<2xf32>, tensor<2xf64>) -> tensor<2xf64> // error: `a` and `b` must have one type
  return %z : tensor<2xf64>
}

// -----

func.func @unknown_attribute(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "onnx.Softmax"(%x) {axes = [0]} : (tensor<2xf32>) -> tensor<2xf32> // error: it has no attribute `axes`
  return %y : tensor<2xf32>
}

// -----

func.func @folded_division() -> tensor<i64> {
  %zero = "onnx.Constant"() {value = dense<0> : tensor<i64>} : () -> tensor<i64>
  %y = "onnx.Div"(%zero, %zero) : (tensor<i64>, tensor<i64>) -> tensor<i64> // error: divided by zero
  return %y : tensor<i64>
}
