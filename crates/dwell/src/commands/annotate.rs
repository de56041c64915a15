//! `dwell annotate`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use dwell_analysis::annotate::{self, Annotation};
use dwell_analysis::{Gap, Measure};
use dwell_binary::arch;
use dwell_profile::{Code, FunctionId};
use dwell_render::text::Detail;
use dwell_render::{json, text};

use crate::input::{DEFAULT_FILE, Input};
use crate::source::SourceArgs;
use crate::{code, output};

/// Show the cost of each instruction and source line of one function
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  dwell annotate -f parse --source\n  dwell annotate --binary ./app -f parse"
)]
pub struct Args {
    /// The function [default: the one whose own code ran most]
    #[arg(short, long, value_name = "FUNCTION")]
    function: Option<String>,
    /// Show source lines only
    #[arg(long, visible_alias = "source-only")]
    source: bool,
    /// Fold nothing away
    #[arg(long)]
    all: bool,
    /// Show the bytes of each instruction
    #[arg(long)]
    bytes: bool,
    /// How to spell instructions
    #[arg(long, default_value = "intel")]
    syntax: Syntax,
    /// Take the code from this executable or library; without FILE, list a function that has no profile
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Syntax {
    Intel,
    Att,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(path) = args.binary.as_ref().filter(|_| args.input.file == Path::new(DEFAULT_FILE)) {
        let wanted = args.function.as_ref().context("--binary without a profile needs --function")?;
        ensure!(!args.source, "--source needs a profile");
        let (profile, function) = code::of_binary(path, wanted)?;
        return show(args, &Measure::named(&profile, None)?, function, &[&profile.code[0]], None);
    }
    let mut profile = args.input.load_for(args.function.as_deref())?;
    let measure = args.input.selection.measure(&profile)?;
    let function = annotate::choose(&measure, args.function.as_deref())?;
    let addresses = if args.source { Vec::new() } else { annotate::addresses(&measure, function) };
    let missing = match &args.binary {
        Some(path) => code::borrow(&mut profile, function, &addresses, path).err(),
        None => code::complete(&mut profile, &addresses).err(),
    };
    let measure = args.input.selection.measure(&profile)?;
    show(args, &measure, function, &code::covering(&profile, &addresses), missing)
}

/// `missing` says why some of the function's code could not be read.
fn show(
    args: &Args,
    measure: &Measure,
    function: FunctionId,
    code: &[&Code],
    missing: Option<Error>,
) -> Result<()> {
    let syntax = match args.syntax {
        Syntax::Intel => arch::Syntax::Intel,
        Syntax::Att => arch::Syntax::Att,
    };
    let annotation = Annotation::new(measure, function, code, |code| arch::disassemble(code, syntax));
    if annotation.entries.is_empty() && annotation.sections.is_empty() {
        let name = &annotation.row.subject.name;
        match (args.source, missing) {
            (true, _) => bail!("`{name}` has no line data; build it with -g, or leave out --source"),
            (false, Some(cause)) => bail!("cannot list `{name}`: {cause:#}"),
            (false, None) => {
                bail!("the profile has neither instructions nor lines for `{name}`; try `dwell butterfly`")
            }
        }
    }
    let sources = args.sources.load(measure.profile, annotation.files());
    let mut gaps = if measure.profile.samples.is_empty() { Vec::new() } else { measure.gaps() };
    gaps.extend(missing.map(|cause| Gap::general(format!("Instructions are missing: {cause:#}."))));
    gaps.extend(sources.gaps(measure.profile));
    if args.json {
        return output::write_data(None, |output| {
            json::annotate(measure, &annotation, &sources, &gaps, output)
        });
    }
    let list = if annotation.entries.is_empty() { text::source_lines } else { text::instructions };
    let detail = Detail { all: args.all, bytes: args.bytes };
    output::print_view(&gaps, |width, output| list(measure, &annotation, &sources, detail, width, output))
}
