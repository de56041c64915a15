//! `dwell graph`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use dwell_analysis::graph::{CallGraph, Pruning};
use dwell_render::graph;

use crate::input::{self, Input};
use crate::output;

/// Draw the call graph as SVG, or write it as DOT
#[derive(clap::Args)]
#[command(after_help = "Example:\n  dwell graph --metric cpu --focus parse -o parse.svg")]
pub struct Args {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "graph.svg")]
    output: PathBuf,
    /// The format [default: by the file's ending]
    #[arg(long)]
    format: Option<Format>,
    /// The most functions to draw
    #[arg(short = 'n', long, visible_alias = "limit", value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u16).range(1..=500))]
    nodes: u16,
    /// Leave out functions and calls below this percentage
    #[arg(long, value_name = "PERCENT", default_value = "0.5", value_parser = input::percentage)]
    min_share: f64,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Svg,
    Dot,
}

pub fn run(args: &Args) -> Result<()> {
    let format = match (args.format, args.output.extension().and_then(|ending| ending.to_str())) {
        (Some(format), _) => format,
        (None, Some("dot" | "gv")) => Format::Dot,
        (None, Some("svg") | None) => Format::Svg,
        (None, Some(other)) => bail!("cannot write a graph as .{other}; use .svg or .dot, or give --format"),
    };
    let profile = args.input.load()?;
    let measure = args.input.selection.measure(&profile)?;
    let graph =
        CallGraph::new(&measure, Pruning { max_nodes: args.nodes.into(), min_share: args.min_share })?;
    output::write_picture(&args.output, &measure.gaps(), |output| match format {
        Format::Svg => graph::svg(&measure, &graph, output),
        Format::Dot => graph::dot(&measure, &graph, output),
    })
}
