; glibc keeps these two out of its shared library, because each registers a handler in the name of
; its caller's library. Unloading that library must then run or drop the handlers.

@identity = internal global i8 0

declare i32 @__cxa_atexit(ptr, ptr, ptr)
declare i32 @__register_atfork(ptr, ptr, ptr, ptr)
declare void @__cxa_finalize(ptr)

define hidden i32 @atexit(ptr %handler) nounwind {
  %status = call i32 @__cxa_atexit(ptr %handler, ptr null, ptr @identity)
  ret i32 %status
}

define hidden i32 @pthread_atfork(ptr %before, ptr %parent, ptr %child) nounwind {
  %status = call i32 @__register_atfork(ptr %before, ptr %parent, ptr %child, ptr @identity)
  ret i32 %status
}

define hidden void @opsmith_unload() nounwind {
  call void @__cxa_finalize(ptr @identity)
  ret void
}
