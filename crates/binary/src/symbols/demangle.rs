//! From a linker's name to the one in the source.

use cpp_demangle::{DemangleOptions, ParseOptions};

/// Real template names nest deeper than the library's default allows.
const NESTING_LIMIT: u32 = 400;

/// What compilers append to the parts and variants of a function.
const CLONE_SUFFIXES: [&str; 9] = [
    ".cold",
    ".part.",
    ".isra.",
    ".constprop.",
    ".lto_priv.",
    ".llvm.",
    ".localalias",
    ".__uniq.",
    ".specialized.",
];

/// The source name of a Rust, C++ or C function. All parts and variants of a function get the same one.
pub(super) fn demangle(symbol: &[u8]) -> String {
    let symbol = String::from_utf8_lossy(symbol);
    let symbol = stem(&symbol);
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    // glibc calls its own functions through hidden aliases.
    cpp(symbol).unwrap_or_else(|| symbol.strip_prefix("__GI_").unwrap_or(symbol).to_owned())
}

/// A linker's name without its version, and without what marks a part or variant.
pub(super) fn stem(symbol: &str) -> &str {
    let end = CLONE_SUFFIXES.iter().chain(&["@"]).filter_map(|suffix| symbol.find(suffix)).min();
    &symbol[..end.filter(|&end| end > 0).unwrap_or(symbol.len())]
}

fn cpp(symbol: &str) -> Option<String> {
    // The library also reads bare types, and would turn a C function called `f` into `float`.
    symbol.starts_with("_Z").then_some(())?;
    let parsing = ParseOptions::default().recursion_limit(NESTING_LIMIT);
    let printing = DemangleOptions::new().no_return_type().recursion_limit(NESTING_LIMIT);
    let name = cpp_demangle::Symbol::new_with_options(symbol, &parsing)
        .ok()?
        .demangle_with_options(&printing)
        .ok()?;
    // An empty parameter pack leaves its comma behind.
    Some(name.replace(", >", ">"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_match_cxxfilt_without_clone_suffixes() {
        let cases = [
            ("_ZN2ns6Parser4nextEPKci.isra.0.cold", "ns::Parser::next(char const*, int)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("f", "f"),
            ("_Znot", "_Znot"),
        ];
        for (symbol, name) in cases {
            assert_eq!(super::demangle(symbol.as_bytes()), name);
        }
    }
}
