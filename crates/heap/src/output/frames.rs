//! Tells the frames that only pass a request on to the allocator.

/// How such functions' names start, in C++ and in Rust. Of a class template, only `allocate` is meant.
const STARTS: [&str; 20] = [
    "operator new",
    "__rust_alloc",
    "__rust_realloc",
    "__rdl_",
    "__rg_",
    "__rustc::",
    "alloc::alloc::",
    "alloc::raw_vec::",
    "std::alloc::",
    "std::sys::alloc::",
    "core::alloc::",
    "std::__libcpp_allocate",
    "std::__1::__libcpp_allocate",
    "std::__1::__libcpp_operator_new",
    "__gnu_cxx::new_allocator<",
    "std::__new_allocator<",
    "std::allocator<",
    "std::allocator_traits<",
    "std::__1::allocator_traits<",
    "std::__1::allocator<",
];

/// Whether a function of this name is one.
pub fn is_allocator(name: &str) -> bool {
    let name = dwell_analysis::names::without_parameters(name).trim_start_matches('<');
    let Some(start) = STARTS.iter().find(|start| name.starts_with(**start)) else { return false };
    !start.ends_with('<') || name.ends_with("::allocate")
}

#[cfg(test)]
mod tests {
    use super::is_allocator;

    #[test]
    fn allocating_is_hidden_and_constructing_is_not() {
        assert!(is_allocator("operator new[](unsigned long)"));
        assert!(is_allocator("std::__new_allocator<int>::allocate(unsigned long, void const*)"));
        assert!(is_allocator("<alloc::raw_vec::RawVecInner>::finish_grow"));
        assert!(!is_allocator("std::allocator_traits<std::allocator<A>>::construct<A>(A*)"));
        assert!(!is_allocator("Pool::allocate(unsigned long)"));
    }
}
