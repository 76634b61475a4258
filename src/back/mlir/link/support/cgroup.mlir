// How many whole cores this process's cgroups pay for: the least of its own and all their ancestors,
// in both versions of cgroups. Counts are compared without sign, and -1 is no limit.

llvm.func @fopen(!llvm.ptr, !llvm.ptr) -> !llvm.ptr
llvm.func @fclose(!llvm.ptr) -> i32
llvm.func @fscanf(!llvm.ptr, !llvm.ptr, ...) -> i32
llvm.func @sscanf(!llvm.ptr, !llvm.ptr, ...) -> i32
llvm.func @snprintf(!llvm.ptr, i64, !llvm.ptr, ...) -> i32
llvm.func @strlen(!llvm.ptr) -> i64
llvm.func @strncmp(!llvm.ptr, !llvm.ptr, i64) -> i32
llvm.func @strrchr(!llvm.ptr, i32) -> !llvm.ptr
llvm.func @strstr(!llvm.ptr, !llvm.ptr) -> !llvm.ptr

llvm.mlir.global private constant @opsmith_text_read_mode("re\00")
llvm.mlir.global private constant @opsmith_text_joined("%s%s\00")
llvm.mlir.global private constant @opsmith_text_two_numbers("%ld %ld\00")
llvm.mlir.global private constant @opsmith_text_max("/cpu.max\00")
llvm.mlir.global private constant @opsmith_text_quota("/cpu.cfs_quota_us\00")
llvm.mlir.global private constant @opsmith_text_period("/cpu.cfs_period_us\00")
llvm.mlir.global private constant @opsmith_text_groups("/proc/self/cgroup\00")
llvm.mlir.global private constant @opsmith_text_mounts("/proc/self/mountinfo\00")
llvm.mlir.global private constant @opsmith_text_usual_v1("/sys/fs/cgroup/cpu\00")
llvm.mlir.global private constant @opsmith_text_usual_v2("/sys/fs/cgroup\00")
llvm.mlir.global private constant @opsmith_text_line(" %2047[^\0A]%*[^\0A]\00")
// The number, the controllers and the path. Version 2 lists no controllers.
llvm.mlir.global private constant @opsmith_text_group_v1("%*d:%[^:]:%[^\0A]\00")
llvm.mlir.global private constant @opsmith_text_group_v2("0::%[^\0A]\00")
// The group that is mounted and its folder, and after a dash the type, a source and the options.
llvm.mlir.global private constant @opsmith_text_mount("%*s %*s %*s %s %s\00")
llvm.mlir.global private constant @opsmith_text_mount_v1(" - cgroup \00")
llvm.mlir.global private constant @opsmith_text_mount_v2(" - cgroup2 \00")
llvm.mlir.global private constant @opsmith_text_options("%*s %*s %*s %s\00")
llvm.mlir.global private constant @opsmith_text_in_commas(",%s,\00")
llvm.mlir.global private constant @opsmith_text_cpu(",cpu,\00")

// Room for a line, or for any two parts of lines together.
!text = !llvm.array<4160 x i8>

// The first two numbers in the file `folder` + `name`. One that is missing is -1.
func.func private @opsmith_read_numbers(%folder: !llvm.ptr, %name: !llvm.ptr) -> (i64, i64) {
  %one = arith.constant 1 : i64
  %missing = arith.constant -1 : i64
  %room = arith.constant 4160 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %joined = llvm.mlir.addressof @opsmith_text_joined : !llvm.ptr
  %mode = llvm.mlir.addressof @opsmith_text_read_mode : !llvm.ptr
  %format = llvm.mlir.addressof @opsmith_text_two_numbers : !llvm.ptr
  %path = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %first_field = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  %second_field = llvm.alloca %one x i64 : (i64) -> !llvm.ptr
  llvm.store %missing, %first_field : i64, !llvm.ptr
  llvm.store %missing, %second_field : i64, !llvm.ptr
  %0 = llvm.call @snprintf(%path, %room, %joined, %folder, %name) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %file = llvm.call @fopen(%path, %mode) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_open = llvm.icmp "ne" %file, %null : !llvm.ptr
  scf.if %is_open {
    %1 = llvm.call @fscanf(%file, %format, %first_field, %second_field) vararg(!llvm.func<i32 (ptr, ptr, ...)>)
      : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
    %2 = llvm.call @fclose(%file) : (!llvm.ptr) -> i32
  }
  %first = llvm.load %first_field : !llvm.ptr -> i64
  %second = llvm.load %second_field : !llvm.ptr -> i64
  return %first, %second : i64, i64
}

// The quota of the group in `folder` alone. Without one, version 1 says -1 and version 2 a word.
func.func private @opsmith_own_quota(%folder: !llvm.ptr) -> i64 {
  %zero = arith.constant 0 : i64
  %max_file = llvm.mlir.addressof @opsmith_text_max : !llvm.ptr
  %quota_file = llvm.mlir.addressof @opsmith_text_quota : !llvm.ptr
  %period_file = llvm.mlir.addressof @opsmith_text_period : !llvm.ptr
  %both:2 = func.call @opsmith_read_numbers(%folder, %max_file) : (!llvm.ptr, !llvm.ptr) -> (i64, i64)
  %is_v2 = arith.cmpi sgt, %both#0, %zero : i64
  cf.cond_br %is_v2, ^judge(%both#0, %both#1 : i64, i64), ^v1
^v1:
  %first:2 = func.call @opsmith_read_numbers(%folder, %quota_file) : (!llvm.ptr, !llvm.ptr) -> (i64, i64)
  %second:2 = func.call @opsmith_read_numbers(%folder, %period_file) : (!llvm.ptr, !llvm.ptr) -> (i64, i64)
  cf.br ^judge(%first#0, %second#0 : i64, i64)
^judge(%quota: i64, %period: i64):
  %least = arith.minsi %quota, %period : i64
  %is_limited = arith.cmpi sgt, %least, %zero : i64
  cf.cond_br %is_limited, ^divide, ^unlimited
^divide:
  %cores = arith.divsi %quota, %period : i64
  return %cores : i64
^unlimited:
  %none = arith.constant -1 : i64
  return %none : i64
}

// The least quota from `mount` + `group` up to `mount`. A folder that is missing has none.
func.func private @opsmith_tightest_quota(%mount: !llvm.ptr, %group: !llvm.ptr) -> i64 {
  %one = arith.constant 1 : i64
  %none = arith.constant -1 : i64
  %room = arith.constant 4160 : i64
  %slash = arith.constant 47 : i32
  %end = arith.constant 0 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %joined = llvm.mlir.addressof @opsmith_text_joined : !llvm.ptr
  %folder = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %0 = llvm.call @snprintf(%folder, %room, %joined, %mount, %group) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %length = llvm.call @strlen(%mount) : (!llvm.ptr) -> i64
  %below = llvm.getelementptr %folder[%length] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  cf.br ^look(%none : i64)
^look(%before: i64):
  %own = func.call @opsmith_own_quota(%folder) : (!llvm.ptr) -> i64
  %least = arith.minui %before, %own : i64
  %last = llvm.call @strrchr(%below, %slash) : (!llvm.ptr, i32) -> !llvm.ptr
  %has_parent = llvm.icmp "ne" %last, %null : !llvm.ptr
  cf.cond_br %has_parent, ^up, ^done
^up:
  llvm.store %end, %last : i8, !llvm.ptr
  cf.br ^look(%least : i64)
^done:
  return %least : i64
}

// Reads the next line of `file`, which may be null, and closes the file after its last.
func.func private @opsmith_next_line(%file: !llvm.ptr, %line: !llvm.ptr) -> i1 {
  %one = arith.constant 1 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %format = llvm.mlir.addressof @opsmith_text_line : !llvm.ptr
  %is_open = llvm.icmp "ne" %file, %null : !llvm.ptr
  cf.cond_br %is_open, ^read, ^done(%is_open : i1)
^read:
  %count = llvm.call @fscanf(%file, %format, %line) vararg(!llvm.func<i32 (ptr, ptr, ...)>)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %is_read = arith.cmpi eq, %count, %one : i32
  cf.cond_br %is_read, ^done(%is_read : i1), ^close
^close:
  %0 = llvm.call @fclose(%file) : (!llvm.ptr) -> i32
  cf.br ^done(%is_read : i1)
^done(%has_line: i1):
  return %has_line : i1
}

// Whether `format` finds `wanted` strings in `line`.
func.func private @opsmith_scan(%line: !llvm.ptr, %format: !llvm.ptr, %wanted: i32, %first: !llvm.ptr,
                                %second: !llvm.ptr) -> i1 {
  %count = llvm.call @sscanf(%line, %format, %first, %second) vararg(!llvm.func<i32 (ptr, ptr, ...)>)
    : (!llvm.ptr, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> i32
  %matches = arith.cmpi eq, %count, %wanted : i32
  return %matches : i1
}

// Whether `cpu` is in a list with commas.
func.func private @opsmith_lists_cpu(%list: !llvm.ptr) -> i1 {
  %one = arith.constant 1 : i64
  %room = arith.constant 4160 : i64
  %null = llvm.mlir.zero : !llvm.ptr
  %format = llvm.mlir.addressof @opsmith_text_in_commas : !llvm.ptr
  %cpu = llvm.mlir.addressof @opsmith_text_cpu : !llvm.ptr
  %text = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %0 = llvm.call @snprintf(%text, %room, %format, %list) vararg(!llvm.func<i32 (ptr, i64, ptr, ...)>)
    : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr) -> i32
  %place = llvm.call @strstr(%text, %cpu) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_listed = llvm.icmp "ne" %place, %null : !llvm.ptr
  return %is_listed : i1
}

// The part of `group` below the mounted group `root`, or null if it lies elsewhere.
func.func private @opsmith_group_below(%group: !llvm.ptr, %root: !llvm.ptr) -> !llvm.ptr {
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %same = arith.constant 0 : i32
  %end = arith.constant 0 : i8
  %slash = arith.constant 47 : i8
  %null = llvm.mlir.zero : !llvm.ptr
  %length = llvm.call @strlen(%root) : (!llvm.ptr) -> i64
  %is_top = arith.cmpi eq, %length, %one : i64
  %skipped = arith.select %is_top, %zero, %length : i64
  %order = llvm.call @strncmp(%group, %root, %skipped) : (!llvm.ptr, !llvm.ptr, i64) -> i32
  %is_prefix = arith.cmpi eq, %order, %same : i32
  cf.cond_br %is_prefix, ^boundary, ^done(%null : !llvm.ptr)
^boundary:
  %rest = llvm.getelementptr %group[%skipped] : (!llvm.ptr, i64) -> !llvm.ptr, i8
  %next = llvm.load %rest : !llvm.ptr -> i8
  %is_root = arith.cmpi eq, %next, %end : i8
  %is_child = arith.cmpi eq, %next, %slash : i8
  %is_inside = arith.ori %is_root, %is_child : i1
  cf.cond_br %is_inside, ^done(%rest : !llvm.ptr), ^done(%null : !llvm.ptr)
^done(%below: !llvm.ptr):
  return %below : !llvm.ptr
}

// The quota of `group`, wherever its hierarchy is mounted. A container may see only a part of that.
func.func private @opsmith_group_quota(%group: !llvm.ptr, %is_v2: i1) -> i64 {
  %one = arith.constant 1 : i64
  %single = arith.constant 1 : i32
  %pair = arith.constant 2 : i32
  %none = arith.constant -1 : i64
  %false = arith.constant false
  %true = arith.constant true
  %null = llvm.mlir.zero : !llvm.ptr
  %line = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %root = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %mount = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %path = llvm.mlir.addressof @opsmith_text_mounts : !llvm.ptr
  %mode = llvm.mlir.addressof @opsmith_text_read_mode : !llvm.ptr
  %type_v1 = llvm.mlir.addressof @opsmith_text_mount_v1 : !llvm.ptr
  %type_v2 = llvm.mlir.addressof @opsmith_text_mount_v2 : !llvm.ptr
  %type = llvm.select %is_v2, %type_v2, %type_v1 : i1, !llvm.ptr
  %file = llvm.call @fopen(%path, %mode) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  cf.br ^next(%none, %false : i64, i1)
^next(%before: i64, %is_found: i1):
  %has_line = func.call @opsmith_next_line(%file, %line) : (!llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %has_line, ^type, ^end
^type:
  %tail = llvm.call @strstr(%line, %type) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %has_type = llvm.icmp "ne" %tail, %null : !llvm.ptr
  cf.cond_br %has_type, ^version, ^next(%before, %is_found : i64, i1)
^version:
  cf.cond_br %is_v2, ^places, ^options
^options:
  %options = llvm.mlir.addressof @opsmith_text_options : !llvm.ptr
  %has_options = func.call @opsmith_scan(%tail, %options, %single, %root, %null)
    : (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %has_options, ^controllers, ^next(%before, %is_found : i64, i1)
^controllers:
  %has_cpu = func.call @opsmith_lists_cpu(%root) : (!llvm.ptr) -> i1
  cf.cond_br %has_cpu, ^places, ^next(%before, %is_found : i64, i1)
^places:
  %places = llvm.mlir.addressof @opsmith_text_mount : !llvm.ptr
  %has_places = func.call @opsmith_scan(%line, %places, %pair, %root, %mount)
    : (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %has_places, ^locate, ^next(%before, %is_found : i64, i1)
^locate:
  %below = func.call @opsmith_group_below(%group, %root) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  %is_inside = llvm.icmp "ne" %below, %null : !llvm.ptr
  cf.cond_br %is_inside, ^read, ^next(%before, %is_found : i64, i1)
^read:
  %quota = func.call @opsmith_tightest_quota(%mount, %below) : (!llvm.ptr, !llvm.ptr) -> i64
  %least = arith.minui %before, %quota : i64
  cf.br ^next(%least, %true : i64, i1)
^end:
  cf.cond_br %is_found, ^done(%before : i64), ^guess
^guess:
  %usual_v1 = llvm.mlir.addressof @opsmith_text_usual_v1 : !llvm.ptr
  %usual_v2 = llvm.mlir.addressof @opsmith_text_usual_v2 : !llvm.ptr
  %usual = llvm.select %is_v2, %usual_v2, %usual_v1 : i1, !llvm.ptr
  %guessed = func.call @opsmith_tightest_quota(%usual, %group) : (!llvm.ptr, !llvm.ptr) -> i64
  cf.br ^done(%guessed : i64)
^done(%cores: i64):
  return %cores : i64
}

func.func private @opsmith_quota() -> i64 {
  %one = arith.constant 1 : i64
  %single = arith.constant 1 : i32
  %pair = arith.constant 2 : i32
  %null = llvm.mlir.zero : !llvm.ptr
  %line = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %controllers = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %group = llvm.alloca %one x !text : (i64) -> !llvm.ptr
  %path = llvm.mlir.addressof @opsmith_text_groups : !llvm.ptr
  %mode = llvm.mlir.addressof @opsmith_text_read_mode : !llvm.ptr
  // The topmost group that can be seen holds this process, even where /proc cannot say so.
  %top = llvm.mlir.addressof @opsmith_text_usual_v2 : !llvm.ptr
  %outermost = func.call @opsmith_own_quota(%top) : (!llvm.ptr) -> i64
  %file = llvm.call @fopen(%path, %mode) : (!llvm.ptr, !llvm.ptr) -> !llvm.ptr
  cf.br ^next(%outermost : i64)
^next(%before: i64):
  %has_line = func.call @opsmith_next_line(%file, %line) : (!llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %has_line, ^v2, ^done
^v2:
  %form_v2 = llvm.mlir.addressof @opsmith_text_group_v2 : !llvm.ptr
  %is_v2 = func.call @opsmith_scan(%line, %form_v2, %single, %group, %null)
    : (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %is_v2, ^read, ^v1
^v1:
  %form_v1 = llvm.mlir.addressof @opsmith_text_group_v1 : !llvm.ptr
  %is_v1 = func.call @opsmith_scan(%line, %form_v1, %pair, %controllers, %group)
    : (!llvm.ptr, !llvm.ptr, i32, !llvm.ptr, !llvm.ptr) -> i1
  cf.cond_br %is_v1, ^controllers, ^next(%before : i64)
^controllers:
  %has_cpu = func.call @opsmith_lists_cpu(%controllers) : (!llvm.ptr) -> i1
  cf.cond_br %has_cpu, ^read, ^next(%before : i64)
^read:
  %quota = func.call @opsmith_group_quota(%group, %is_v2) : (!llvm.ptr, i1) -> i64
  %least = arith.minui %before, %quota : i64
  cf.br ^next(%least : i64)
^done:
  return %before : i64
}
