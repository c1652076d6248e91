//! Returns the heap's free pages to the system.

/// glibc keeps the freed temporaries of a compilation resident, in gaps that the sampler's buffers do not fit.
pub fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(padding: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
