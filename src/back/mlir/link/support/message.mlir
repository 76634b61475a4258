// Turns the body's status into the API's and a last error, as the run-time crate's `Message` does.

// As in tensors.mlir.
!tensor = !llvm.struct<(ptr, i32, i32, i32, i32, ptr, ptr, i64)>
// A message is a run of pieces: a kind and two numbers, as `link::tables` writes them.
!piece = !llvm.array<3 x i64>

llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
func.func private @opsmith_library_last_error() -> !llvm.ptr
// The first piece of each message, the pieces, and their texts.
func.func private @opsmith_message_starts() -> !llvm.ptr
func.func private @opsmith_message_pieces() -> !llvm.ptr
func.func private @opsmith_message_texts() -> !llvm.ptr
// How many messages each entry has.
func.func private @opsmith_message_count() -> i64

llvm.mlir.global private constant @opsmith_text_words("%s\00")
llvm.mlir.global private constant @opsmith_text_number("%ld\00")
llvm.mlir.global private constant @opsmith_text_unknown("?\00")

func.func private @opsmith_explain(%entry: i64, %own: i32, %inputs: !llvm.ptr, %notes: !llvm.ptr) -> i32 {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %capacity = arith.constant 1024 : i64
  %error = func.call @opsmith_library_last_error() : () -> !llvm.ptr
  %starts = func.call @opsmith_message_starts() : () -> !llvm.ptr
  %pieces = func.call @opsmith_message_pieces() : () -> !llvm.ptr
  %wide = arith.extsi %own : i32 to i64
  %each = func.call @opsmith_message_count() : () -> i64
  %skipped = arith.muli %entry, %each : i64
  %within = arith.subi %wide, %one : i64
  %index = arith.addi %skipped, %within : i64
  %start_field = llvm.getelementptr %starts[%index] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %start = llvm.load %start_field : !llvm.ptr -> i64
  cf.br ^next(%start, %zero : i64, i64)
^next(%position: i64, %written: i64):
  // The length counts what did not fit, too.
  %length = arith.minsi %written, %capacity : i64
  %room = arith.subi %capacity, %length : i64
  %end = llvm.getelementptr %error[%length] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %field = llvm.getelementptr %pieces[%position] : (!llvm.ptr, i64) -> !llvm.ptr, !piece
  %piece = llvm.load %field : !llvm.ptr -> !piece
  %kind = llvm.extractvalue %piece[0] : !piece
  %first = llvm.extractvalue %piece[1] : !piece
  %second = llvm.extractvalue %piece[2] : !piece
  cf.switch %kind : i64, [default: ^done, 1: ^text, 2: ^size, 3: ^note, 4: ^rank, 5: ^cause]
^text:
  %texts = func.call @opsmith_message_texts() : () -> !llvm.ptr
  %fixed = llvm.getelementptr %texts[%first] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  cf.br ^string(%fixed : !llvm.ptr)
^cause:
  %cause_field = llvm.getelementptr %notes[%first] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %cause = llvm.load %cause_field : !llvm.ptr -> !llvm.ptr
  cf.br ^string(%cause : !llvm.ptr)
^string(%text: !llvm.ptr):
  %words = llvm.mlir.addressof @opsmith_text_words : !llvm.ptr
  %letters = llvm.call @snprintf(%end, %room, %words, %text) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  cf.br ^advance(%letters : i32)
^size:
  %shape_field = llvm.getelementptr %inputs[%first, 5] : (!llvm.ptr, i64) -> !llvm.ptr, !tensor
  %shape = llvm.load %shape_field : !llvm.ptr -> !llvm.ptr
  %size_field = llvm.getelementptr %shape[%second] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %size = llvm.load %size_field : !llvm.ptr -> i64
  cf.br ^number(%size : i64)
^note:
  %note_field = llvm.getelementptr %notes[%first] : (!llvm.ptr, i64) -> !llvm.ptr, i64
  %note = llvm.load %note_field : !llvm.ptr -> i64
  cf.br ^number(%note : i64)
^rank:
  %rank_field = llvm.getelementptr %inputs[%first, 3] : (!llvm.ptr, i64) -> !llvm.ptr, !tensor
  %narrow_rank = llvm.load %rank_field : !llvm.ptr -> i32
  %rank = arith.extsi %narrow_rank : i32 to i64
  cf.br ^number(%rank : i64)
^number(%number: i64):
  %UNKNOWN = arith.constant -9223372036854775808 : i64
  %is_known = arith.cmpi ne, %number, %UNKNOWN : i64
  %known = llvm.mlir.addressof @opsmith_text_number : !llvm.ptr
  %unknown = llvm.mlir.addressof @opsmith_text_unknown : !llvm.ptr
  %format = llvm.select %is_known, %known, %unknown : i1, !llvm.ptr
  %digits = llvm.call @snprintf(%end, %room, %format, %number) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, i64) -> i32
  cf.br ^advance(%digits : i32)
^advance(%count: i32):
  %added = arith.extui %count : i32 to i64
  %longer = arith.addi %length, %added : i64
  %later = arith.addi %position, %one : i64
  cf.br ^next(%later, %longer : i64, i64)
^done:
  %status = arith.trunci %first : i64 to i32
  return %status : i32
}
