//! What the hook and the shim agree on. The hook includes this file, so it uses nothing from `std`.

/// Holds the path of dwell itself. Where it is not set, the hook does nothing.
pub const SHIM_VARIABLE: &core::ffi::CStr = c"DWELL_PGO_SHIM";

/// Whose flags a compiler takes.
pub enum Language {
    Gcc,
    Clang,
    Rustc,
}

/// Recognizes a compiler by its file, such as `/usr/bin/x86_64-linux-gnu-g++-12`.
pub fn language(path: &[u8]) -> Option<Language> {
    let name = path.rsplit(|&byte| byte == b'/').next()?;
    let is_version = |part: &&[u8]| part.first().is_some_and(u8::is_ascii_digit);
    match name.rsplit(|&byte| byte == b'-').find(|part| !is_version(part))? {
        b"gcc" | b"g++" | b"cc" | b"c++" | b"gfortran" => Some(Language::Gcc),
        b"clang" | b"clang++" => Some(Language::Clang),
        b"rustc" => Some(Language::Rustc),
        _ => None,
    }
}
