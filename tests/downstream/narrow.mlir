func.func @f(%x: tensor<?x?xf32>, %flag: tensor<1x1x1x1x1x1x1xi1>) -> (tensor<?x?xf16>, tensor<1x1x1x1x1x1x1xi1>) {
  %0 = arith.truncf %x : tensor<?x?xf32> to tensor<?x?xf16>
  return %0, %flag : tensor<?x?xf16>, tensor<1x1x1x1x1x1x1xi1>
}
