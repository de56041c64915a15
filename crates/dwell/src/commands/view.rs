//! `dwell view`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use dwell_binary::arch;
use dwell_render::numbers::counted;
use dwell_render::page::Page;

use crate::input::Input;
use crate::output;
use crate::source::SourceArgs;

/// Explore the whole profile in one offline HTML page
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  dwell view\n  dwell view --base profile.dwell.old\n  \
                        dwell view --no-source --no-open -o bug.html")]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "profile.html")]
    output: PathBuf,
    /// Compare with this earlier profile, in the table and the flame graph
    #[arg(long, visible_alias = "diff", value_name = "OLD")]
    base: Option<PathBuf>,
    /// Put no source text into the page
    #[arg(long, conflicts_with = "source_dir")]
    no_source: bool,
    /// Print the page's path instead of opening a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    input: Input,
}

pub fn run(args: &Args) -> Result<()> {
    let (profile, selection) = (args.input.load()?, &args.input.selection);
    let measure = selection.measure(&profile)?;
    let mut page =
        Page::new(&measure, selection.flags(), |code| arch::disassemble(code, arch::Syntax::Intel))?;
    if let Some(path) = &args.base {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        page.compare(&name, &selection.load(path)?)
            .with_context(|| format!("cannot compare with {}", path.display()))?;
    }
    let sources = (!args.no_source).then(|| args.sources.load(&profile, page.files()));
    let gaps = sources.as_ref().map(|sources| sources.own_gaps(&profile)).unwrap_or_default();
    output::write_picture(&args.output, &gaps, |output| page.write(sources.as_ref(), output))?;
    let quoted = sources.map_or(0, |sources| page.files().filter(|&id| sources.lines(id).is_some()).count());
    if quoted > 0 {
        let files = counted(quoted as u64, "file");
        output::say(&format!("the page holds source text from {files}; --no-source leaves it out"));
    }
    if args.output == Path::new("-") {
        return Ok(());
    }
    let path = std::path::absolute(&args.output)?;
    if args.no_open || !open_browser(&path) {
        output::write_data(None, |output| writeln!(output, "{}", path.display()))?;
    }
    Ok(())
}

/// Starts `$BROWSER`, or else the desktop's browser, and says whether there was one to start.
fn open_browser(page: &Path) -> bool {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let desktop = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).map(|_| "xdg-open".to_owned());
    let words = variable("BROWSER").or(desktop).and_then(|command| shlex::split(&command));
    let Some([program, arguments @ ..]) = words.as_deref() else { return false };
    let mut command = Command::new(program);
    command.args(arguments).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().is_ok()
}
