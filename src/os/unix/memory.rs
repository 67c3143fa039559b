//! Tunes glibc's allocator for large results. Other allocators are left as they are.

/// Hands freed memory back to the system, which glibc otherwise keeps after a large result.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Makes glibc keep freed memory until [`release_memory`]. Otherwise each large result is read into
/// fresh pages, and the page faults take longer than all other work on it.
///
/// Call this before starting a second thread, which would get an arena of its own.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        // `malloc_trim` shrinks only the main arena from its end.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
