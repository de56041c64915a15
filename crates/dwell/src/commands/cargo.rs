//! `dwell cargo`, which `cargo dwell` runs.

use std::env;
use std::path::{self, Path};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Arg;
use clap::builder::{TypedValueParser, UnknownArgumentValueParser};

use super::{count, heap, record};
use crate::cargo::{self, Build};
use crate::recording::Common;

/// Build a Rust program with release settings and debug data, and record it
#[derive(clap::Args)]
#[group(skip)]
#[command(
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true,
    subcommand_value_name = "TOOL",
    subcommand_help_heading = "Tools [default: record]",
    override_usage = "cargo dwell [record|heap|count] [OPTIONS] [-- ARGUMENTS...]",
    after_help = "Examples:\n  cargo dwell -- input.json\n  cargo dwell --bench parse -- --profile-time 5\n  \
                  cargo dwell heap --test large -- reads_a_big_file"
)]
pub struct Args {
    #[command(subcommand)]
    tool: Option<Tool>,
    #[command(flatten)]
    default: Built<record::Args>,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Record where it runs and where it waits
    #[command(override_usage = usage("record"), after_help = example("record"))]
    Record(Built<record::Args>),
    /// Record its allocations
    #[command(override_usage = usage("heap"), after_help = example("heap"))]
    Heap(Built<heap::Args>),
    /// Count its instructions, calls and branches
    #[command(override_usage = usage("count"), after_help = example("count"))]
    Count(Built<count::Args>),
}

fn usage(tool: &str) -> String {
    format!("cargo dwell {tool} [OPTIONS] [-- ARGUMENTS...]")
}

fn example(tool: &str) -> String {
    format!("Example:\n  cargo dwell {tool} --bin app -- input.json")
}

// The flags of one tool, and of the build that it measures.
#[derive(clap::Args)]
#[command(mut_args = for_a_built_program)]
struct Built<T: clap::Args> {
    #[command(flatten)]
    tool: T,
    #[command(flatten)]
    build: Build,
}

fn for_a_built_program(argument: Arg) -> Arg {
    match argument.get_id().as_str() {
        // There is nothing to attach to, and `-p` is Cargo's.
        "pid" => {
            let tip = UnknownArgumentValueParser::suggest("`dwell record -p PID` joins a running process");
            argument.short(None).hide(true).value_parser(tip.map(|_| 0u32))
        }
        "command" => {
            let argument = argument.trailing_var_arg(false).last(true).value_hint(clap::ValueHint::AnyPath);
            argument.value_name("ARGUMENTS").help("The program's arguments")
        }
        _ => argument,
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    match args.tool.unwrap_or(Tool::Record(args.default)) {
        Tool::Record(built) => built.run(|tool| &mut tool.common, record::run),
        Tool::Heap(built) => built.run(|tool| &mut tool.common, |tool| heap::run(&tool)),
        Tool::Count(built) => built.run(|tool| &mut tool.common, |tool| count::run(&tool)),
    }
}

impl<T: clap::Args> Built<T> {
    fn run(mut self, common: fn(&mut T) -> &mut Common, run: fn(T) -> Result<ExitCode>) -> Result<ExitCode> {
        let common = common(&mut self.tool);
        if cargo::act_as_runner(&common.command)? {
            return Ok(ExitCode::SUCCESS);
        }
        let launch = match self.build.run(&common.command, common.quiet)? {
            Ok(launch) => launch,
            Err(status) => return Ok(status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into())),
        };
        if env::current_dir()? != Path::new(&launch.folder) {
            for path in common.debug_dir.iter_mut().chain([&mut common.output]) {
                *path = path::absolute(&*path)?;
            }
            env::set_current_dir(&launch.folder)
                .with_context(|| format!("cannot enter {}", launch.folder.display()))?;
        }
        for (name, value) in launch.variables {
            // SAFETY: no other thread exists yet.
            unsafe { env::set_var(name, value) };
        }
        common.command = launch.command;
        run(self.tool)
    }
}
