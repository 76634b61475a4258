; What LLVM calls for `math.fpowi`: a whole power, by repeated squaring.

define hidden float @__powisf2(float %base, i32 %power) nounwind {
start:
  %negative = icmp slt i32 %power, 0
  %negated = sub i32 0, %power
  %count = select i1 %negative, i32 %negated, i32 %power
  br label %step
step:
  %bits = phi i32 [%count, %start], [%rest, %step]
  %factor = phi float [%base, %start], [%square, %step]
  %before = phi float [1.0, %start], [%after, %step]
  %is_odd = trunc i32 %bits to i1
  %product = fmul float %before, %factor
  %after = select i1 %is_odd, float %product, float %before
  %square = fmul float %factor, %factor
  %rest = lshr i32 %bits, 1
  %is_over = icmp eq i32 %rest, 0
  br i1 %is_over, label %end, label %step
end:
  %inverse = fdiv float 1.0, %after
  %result = select i1 %negative, float %inverse, float %after
  ret float %result
}

define hidden double @__powidf2(double %base, i32 %power) nounwind {
start:
  %negative = icmp slt i32 %power, 0
  %negated = sub i32 0, %power
  %count = select i1 %negative, i32 %negated, i32 %power
  br label %step
step:
  %bits = phi i32 [%count, %start], [%rest, %step]
  %factor = phi double [%base, %start], [%square, %step]
  %before = phi double [1.0, %start], [%after, %step]
  %is_odd = trunc i32 %bits to i1
  %product = fmul double %before, %factor
  %after = select i1 %is_odd, double %product, double %before
  %square = fmul double %factor, %factor
  %rest = lshr i32 %bits, 1
  %is_over = icmp eq i32 %rest, 0
  br i1 %is_over, label %end, label %step
end:
  %inverse = fdiv double 1.0, %after
  %result = select i1 %negative, double %inverse, double %after
  ret double %result
}
