"""From routines to running code: LLVM, the allocator, the thread pool and the driver."""
