//! One module a command. Each parses its flags, calls a library and prints.

mod annotate;
mod bench;
mod butterfly;
mod cargo;
mod completions;
mod count;
mod diff;
mod doctor;
mod export;
mod flame;
mod graph;
mod heap;
mod man;
mod merge;
mod pgo;
mod push;
mod record;
mod report;
mod samples;
mod tree;
mod view;

use std::process::ExitCode;

use anyhow::Result;

/// What the user asked for.
#[derive(clap::Subcommand)]
pub enum Command {
    Record(record::Args),
    Heap(Box<heap::Args>),
    Count(Box<count::Args>),
    Cargo(Box<cargo::Args>),
    Bench(Box<bench::Args>),
    Report(report::Args),
    Tree(tree::Args),
    Butterfly(butterfly::Args),
    Samples(samples::Args),
    Annotate(annotate::Args),
    Graph(graph::Args),
    Flame(flame::Args),
    View(view::Args),
    Diff(diff::Args),
    Export(export::Args),
    Merge(merge::Args),
    Push(push::Args),
    Pgo(Box<pgo::Args>),
    Doctor(doctor::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    /// Runs the command, and returns the status for dwell to exit with.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Record(args) => return record::run(args),
            Self::Bench(args) => return bench::run(&args),
            Self::Pgo(args) => return pgo::run(&args),
            Self::Heap(args) => return heap::run(&args),
            Self::Count(args) => return count::run(&args),
            Self::Cargo(args) => return cargo::run(*args),
            Self::Merge(args) => return merge::run(&args),
            Self::Push(args) => return push::run(&args),
            Self::Report(args) => report::run(&args)?,
            Self::Tree(args) => tree::run(&args)?,
            Self::Butterfly(args) => butterfly::run(&args)?,
            Self::Samples(args) => samples::run(&args)?,
            Self::Annotate(args) => annotate::run(&args)?,
            Self::Graph(args) => graph::run(&args)?,
            Self::Flame(args) => flame::run(&args)?,
            Self::View(args) => view::run(&args)?,
            Self::Diff(args) => diff::run(&args)?,
            Self::Doctor(args) => doctor::run(&args)?,
            Self::Completions(args) => completions::run(&args)?,
            Self::Man(args) => man::run(&args)?,
            Self::Export(args) => export::run(&args)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
