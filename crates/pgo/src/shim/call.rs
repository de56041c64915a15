//! What one call of a compiler does, as its arguments tell.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::recipe::Family;

const SOURCES: &str = "c cc cp cpp cxx c++ C CPP i ii m mm cppm f for f90 f95 f03 f08 F F90";
const HEADERS: &str = "h hh hpp hxx H";
/// Options of gcc and clang whose value is the next word.
const WITH_VALUE: &str = "-o -x -I -D -U -L -l -B -T -u -e -z -MF -MT -MQ -MJ -include -include-pch -imacros \
    -isystem -iquote -idirafter -isysroot -target --sysroot --param -mllvm -Xclang -Xlinker -Xassembler \
    -Xpreprocessor -dumpbase -dumpdir";
/// With these, no code is made.
const NO_CODE: &str = "-E -M -MM -### -fsyntax-only -cc1 -cc1as --version --help";
/// Words that ask for a program without symbols.
const STRIPS: &str = "-s -Wl,-s -Wl,--strip-all strip=symbols -Cstrip=symbols";
const LONGEST_NAME: usize = 255;
/// Where Autoconf, CMake and Meson find out what the compiler can do.
const PROBES: [&str; 5] = ["conftest.", "/CMakeTmp", "/CMakeScratch/", "/CompilerId", "/meson-private"];

#[derive(Debug, Default)]
pub struct Call {
    /// The arguments, with those in `@file` spelled out.
    pub words: Vec<String>,
    pub sources: Vec<PathBuf>,
    /// Folders that are searched for headers.
    pub includes: Vec<PathBuf>,
    pub compiles: bool,
    pub links: bool,
    pub optimizes: bool,
    /// The output's path does not fit in one file name, which is what gcc makes of it for the profile.
    pub has_long_output: bool,
}

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Whether an argument has the linker leave symbols and debug data out.
pub fn strips(word: &str) -> bool {
    is_in(STRIPS, word)
}

impl Call {
    /// `None` for a call that has no part in the program: a question, a probe, or a tool of the build.
    pub fn new(family: Family, arguments: &[OsString]) -> Option<Self> {
        let words = arguments.iter().flat_map(|word| expand(family, &word.to_string_lossy())).collect();
        let call = Self { words, ..Self::default() };
        // rustc's link would lack the runtime that a build script's instrumented C needs.
        let in_build_script = env::var_os("CARGO_CFG_TARGET_ARCH").is_some();
        let call = if family == Family::Rustc { call.of_rustc() } else { call.of_c() };
        call.filter(|call| !in_build_script && (call.compiles || call.links))
    }

    fn of_c(mut self) -> Option<Self> {
        let folder = env::current_dir().unwrap_or_default();
        let is_probe = |text: &str| PROBES.iter().any(|probe| text.contains(probe));
        if is_probe(&folder.to_string_lossy())
            || self.words.iter().any(|it| is_in(NO_CODE, it) || is_probe(it))
        {
            return None;
        }
        let (mut words, mut language) = (self.words.iter().map(String::as_str), "none");
        while let Some(word) = words.next() {
            let separate = if is_in(WITH_VALUE, word) { words.next() } else { None };
            let value = |option: &str| word.strip_prefix(option).map(|joined| separate.unwrap_or(joined));
            self.has_long_output |= value("-o").is_some_and(|output| {
                !output.starts_with('/')
                    && folder.join(output).with_extension("gcda").as_os_str().len() > LONGEST_NAME
            });
            language = value("-x").unwrap_or(language);
            self.includes.extend(value("-I").map(PathBuf::from));
            self.optimizes = value("-O").map_or(self.optimizes, |level| level != "0");
            if word == "-" || !word.starts_with('-') {
                let ending = Path::new(word).extension().and_then(|it| it.to_str()).unwrap_or_default();
                let (is_source, is_header) = match language {
                    "none" => (is_in(SOURCES, ending), is_in(HEADERS, ending)),
                    _ => (!language.starts_with("assembler"), language.ends_with("header")),
                };
                self.compiles |= is_source || is_header;
                self.links |= !is_header;
                self.sources.extend(is_source.then(|| word.into()));
            }
        }
        self.links &= !self.words.iter().any(|word| is_in("-c -S -r", word));
        Some(self)
    }

    /// Cargo does not optimize build scripts, macros or what only they need.
    fn of_rustc(mut self) -> Option<Self> {
        let words: Vec<_> =
            self.words.iter().flat_map(|word| word.trim_start_matches("-C").splitn(2, '=')).collect();
        let values = |option| words.windows(2).filter(move |pair| pair[0] == option).map(|pair| pair[1]);
        let kinds: Vec<_> = values("--crate-type").flat_map(|kinds| kinds.split(',')).collect();
        let is_tool =
            kinds.contains(&"proc-macro") || values("--crate-name").any(|it| it.starts_with("build_script_"));
        self.optimizes = values("opt-level").next_back().map_or(words.contains(&"-O"), |level| level != "0");
        self.sources = words.iter().filter(|word| word.ends_with(".rs")).map(PathBuf::from).collect();
        self.compiles = !self.sources.is_empty() && !words.contains(&"--print");
        self.links = self.compiles && kinds.iter().all(|kind| is_in("bin cdylib", kind));
        (self.optimizes && !is_tool).then_some(self)
    }

    /// The flags that choose the machine, with which the watcher must be compiled too.
    pub fn target_flags(&self) -> Vec<&str> {
        let mut flags = Vec::new();
        for (index, word) in self.words.iter().enumerate() {
            if is_in("-target --sysroot", word) {
                flags.extend(self.words[index..].iter().take(2).map(String::as_str));
            } else if is_in("-m32 -mx32", word)
                || word.starts_with("--target=")
                || word.starts_with("--sysroot=")
            {
                flags.push(word);
            }
        }
        flags
    }

    /// Whether rustc makes a program for the machine that the system's C compiler does.
    pub fn is_for_host(&self) -> bool {
        let target =
            self.words.iter().skip_while(|word| !word.starts_with("--target=") && *word != "--target");
        let target: Vec<_> = target.take(2).collect();
        target.is_empty() || target.iter().any(|word| word.ends_with("x86_64-unknown-linux-gnu"))
    }
}

fn expand(family: Family, word: &str) -> Vec<String> {
    match word.strip_prefix('@').and_then(|path| fs::read_to_string(path).ok()) {
        Some(text) if family == Family::Rustc => text.lines().map(str::to_owned).collect(),
        Some(text) => shlex::split(&text).unwrap_or_default(),
        None => vec![word.to_owned()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(family: Family, line: &str) -> Option<(bool, bool)> {
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        Call::new(family, &words).map(|call| (call.compiles, call.links))
    }

    #[test]
    fn compiling_and_linking_are_told_apart() {
        for (line, expected) in [
            ("-O2 a.c -o a", Some((true, true))),
            ("-c -MF a.d -include b.h a.cpp", Some((true, false))),
            ("-shared a.o -o a.c", Some((false, true))),
            ("-x c++-header all.hxx.cxx", Some((true, false))),
            ("-xc -c -", Some((true, false))),
            ("-c start.S", None),
            ("-r a.o b.o", None),
            ("-MM a.c", None),
            ("-v", None),
            ("-o conftest conftest.c", None),
        ] {
            assert_eq!(parse(Family::Gcc, line), expected, "{line}");
        }
        for (line, expected) in [
            ("-O main.rs", Some((true, true))),
            ("lib.rs --crate-type lib -C opt-level=3", Some((true, false))),
            ("lib.rs --crate-type=proc-macro -Copt-level=3", None),
            ("--crate-name build_script_build build.rs -C opt-level=3", None),
            ("main.rs", None),
            ("-vV", None),
        ] {
            assert_eq!(parse(Family::Rustc, line), expected, "{line}");
        }
    }
}
