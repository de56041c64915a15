//! The flags of each kind of build, for each compiler.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::profile::Kind;
use crate::spool::Spool;

/// Four times LLVM's threshold at `-O3`.
const LLVM_INLINE: &str = "-inline-threshold=1000";
/// Four times and twice gcc's limits at `-O2`.
const GCC_INLINE: [&str; 2] = ["--param=max-inline-insns-auto=60", "--param=inline-unit-growth=80"];
/// Tells apart the blocks of one line, in the build that is counted and in the one that uses the counts.
const DISCRIMINATORS: &str = "-fdebug-info-for-profiling";
/// BOLT needs the relocations to move code.
pub const KEEP_RELOCATIONS: &str = "-Wl,--emit-relocs";
const HUGE_PAGES: &str = "-Wl,-z,common-page-size=2097152,-z,max-page-size=2097152";

/// Compilers that take the same flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Family {
    Gcc,
    Clang,
    Rustc,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gcc => "gcc",
            Self::Clang => "clang",
            Self::Rustc => "rustc",
        }
    }
}

/// A change that may or may not help, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Candidate {
    Lto,
    Inline,
    Align,
    Bolt,
}

impl Candidate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lto => "lto",
            Self::Inline => "inline",
            Self::Align => "align",
            Self::Bolt => "bolt",
        }
    }
}

/// What a build adds to the project's own flags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Recipe {
    Plain,
    Instrumented(Spool),
    /// The baseline's code, with the debug data that turns the counts of instructions into those of lines.
    LineTables,
    Optimized {
        profile: PathBuf,
        candidates: Vec<Candidate>,
    },
}

/// Flags for the two things that one call of a compiler may do.
#[derive(Debug, Default)]
pub struct Flags {
    pub compile: Vec<String>,
    pub link: Vec<String>,
}

impl Flags {
    fn add(&mut self, compile: &[&str], link: &[&str]) {
        self.compile.extend(compile.iter().map(|&flag| flag.to_owned()));
        self.link.extend(link.iter().map(|&flag| flag.to_owned()));
    }

    /// Adds a flag for the C compiler that drives the linker.
    pub fn add_for_linker(&mut self, family: Family, flag: &str) {
        self.link.push(if family == Family::Rustc { format!("-Clink-arg={flag}") } else { flag.to_owned() });
    }
}

impl Recipe {
    /// The flags that decide the code. The shim adds others that only gather evidence.
    pub fn flags(&self, family: Family) -> Flags {
        let mut flags = Flags::default();
        match self {
            Self::Plain => {}
            Self::Instrumented(spool) => instrument(family, spool, &mut flags),
            Self::LineTables if family == Family::Clang => {
                flags.add(&["-gline-tables-only", DISCRIMINATORS], &[])
            }
            Self::LineTables => {}
            Self::Optimized { profile, candidates } => {
                if let Some(kind) = self.profile_kind(family) {
                    use_profile(family, kind, profile, &mut flags);
                }
                candidates.iter().for_each(|&it| add_candidate(family, it, candidates, &mut flags));
            }
        }
        flags
    }

    /// What a compiler is given to optimize with. One whose code never ran has nothing.
    pub fn profile_kind(&self, family: Family) -> Option<Kind> {
        let Self::Optimized { profile, .. } = self else { return None };
        let readable: &[_] = match family {
            Family::Gcc => &[Kind::Gcc],
            Family::Clang => &[Kind::Llvm, Kind::Lines],
            Family::Rustc => &[Kind::Llvm],
        };
        readable.iter().copied().find(|kind| kind.within(profile).exists())
    }
}

fn instrument(family: Family, spool: &Spool, flags: &mut Flags) {
    let generate = |option| format!("{option}profile-generate={}", spool.unwatched().display());
    match family {
        // Under -pthread gcc would count atomically, at several times the cost. Lost counts are corrected later.
        Family::Gcc => flags.add(&[&generate("-f"), "-fprofile-update=single"], &[&generate("-f")]),
        Family::Clang => flags.add(&[&generate("-f")], &[&generate("-f")]),
        Family::Rustc => flags.add(&[&generate("-C")], &[]),
    }
}

fn use_profile(family: Family, kind: Kind, folder: &Path, flags: &mut Flags) {
    let option = if kind == Kind::Lines { "profile-sample-use" } else { "profile-use" };
    let using = |prefix| format!("{prefix}{option}={}", kind.within(folder).display());
    match family {
        Family::Gcc => flags.add(
            &[&using("-f"), "-fprofile-correction", "-Wno-missing-profile", "-Wno-error=coverage-mismatch"],
            &[],
        ),
        Family::Clang => flags.add(&[&using("-f"), "-Wno-error=backend-plugin"], &[]),
        Family::Rustc => flags.add(&[&using("-C")], &[]),
    }
    flags.compile.extend((kind == Kind::Lines).then(|| DISCRIMINATORS.to_owned()));
}

fn add_candidate(family: Family, candidate: Candidate, all: &[Candidate], flags: &mut Flags) {
    match (candidate, family) {
        (Candidate::Lto, Family::Gcc) => flags.add(&["-flto=auto"], &["-flto=auto"]),
        (Candidate::Lto, Family::Clang) => flags.add(&["-flto=thin"], &["-flto=thin", "-fuse-ld=lld"]),
        // Asking Cargo for LTO would rename every symbol, and the profile would match none.
        (Candidate::Lto, Family::Rustc) => flags.add(&["-Cembed-bitcode=yes"], &["-Clto=fat"]),
        (Candidate::Inline, Family::Gcc) => flags.add(&GCC_INLINE, &GCC_INLINE),
        (Candidate::Inline, Family::Clang) => {
            flags.add(&["-mllvm", LLVM_INLINE], &[]);
            flags.link.extend(all.contains(&Candidate::Lto).then(|| format!("-Wl,-mllvm,{LLVM_INLINE}")));
        }
        (Candidate::Inline, Family::Rustc) => flags.compile.push(format!("-Cllvm-args={LLVM_INLINE}")),
        (Candidate::Align, _) => flags.add_for_linker(family, HUGE_PAGES),
        (Candidate::Bolt, _) => {
            flags.add_for_linker(family, KEEP_RELOCATIONS);
            if family == Family::Gcc {
                // BOLT does its own splitting, and cannot always follow gcc's.
                flags.add(&["-fno-reorder-blocks-and-partition"], &["-fno-reorder-blocks-and-partition"]);
            }
        }
    }
}
