//! The latency and throughput of x86-64 instructions, in cycles, without counters.
//!
//! A small program times unrolled loops: an empty one, a chain of dependent additions, the sequence as
//! written, and copies of it on other registers. An addition takes one cycle on every x86-64 processor,
//! so the chain turns ticks into cycles at whatever speed the core is running.

mod flow;
mod rename;
mod tools;

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use self::flow::Flow;
pub use self::tools::examine;
use crate::{Distribution, Error, error, image};

/// Instructions in a loop: enough to hide its branch, and few enough for the cache of decoded ones.
const UNROLL: usize = 500;
const ITERATIONS: usize = 100;
/// Ticks of the time stamp counter to measure for, which is about a tenth of a second.
const TOTAL_TICKS: usize = 300_000_000;
const PATIENCE_SECONDS: usize = 10;
/// Disturbances only add time, so each loop is judged by this quantile of its rounds.
const UNDISTURBED: f64 = 0.1;
/// The loops in `harness.s`.
const LOOPS: usize = 4;
/// Copies are said to wait for their own results if a turn of all takes less than this many latencies.
const SATURATED: f64 = 1.1;

/// What one pass through a sequence costs.
#[derive(Clone, Debug, PartialEq)]
pub struct Timing {
    /// The instructions as given.
    pub sequence: String,
    /// Cycles when each pass waits for the one before. `None` if a pass uses no result of that one.
    pub latency: Option<f64>,
    /// Cycles when passes are independent. `None` if they cannot be made so.
    pub throughput: Option<f64>,
    /// Why a figure is missing, or is only a bound.
    pub notes: Vec<String>,
}

/// Times a sequence in a child process. `setup` runs before each loop, to give registers their values.
pub fn time(sequence: &str, setup: &str) -> Result<Timing, Error> {
    measure(sequence, setup).map_err(|cause| Error::Sequence(sequence.to_owned(), cause))
}

/// The contents of one loop.
#[derive(Default)]
struct Body {
    setup: String,
    text: String,
    /// How many passes the text holds.
    passes: usize,
}

fn measure(sequence: &str, setup: &str) -> Result<Timing, String> {
    if !cfg!(target_arch = "x86_64") {
        return Err("--asm needs an x86-64 processor".into());
    }
    let flow = decode(sequence)?;
    if flow.instructions == 0 {
        return Err("it holds no instruction".into());
    }
    let written =
        Body { setup: tools::in_own_syntax(setup), text: tools::in_own_syntax(sequence), passes: 1 };
    let setup_flow = decode(setup).map_err(|cause| format!("in --asm-setup, {cause}"))?;
    let mut timing = Timing { sequence: sequence.into(), latency: None, throughput: None, notes: Vec::new() };
    let time_alone = || run(flow.instructions, &written, &Body::default()).map(|[cycles, _]| Some(cycles));
    if flow.waits_for(&flow).is_empty() {
        timing.throughput = time_alone()?;
        timing
            .notes
            .push(format!("`{sequence}` has no latency to measure: feed its result back into an input."));
        return Ok(timing);
    }
    match copies(sequence, setup, &flow, &setup_flow) {
        Ok(copies) => {
            let [latency, throughput] = run(flow.instructions, &written, &copies)?;
            (timing.latency, timing.throughput) = (Some(latency), Some(throughput));
            if throughput * (copies.passes as f64) < latency * SATURATED {
                let passes = copies.passes;
                timing.notes.push(format!(
                    "There are registers for only {passes} copies of `{sequence}`, so its throughput may be better."
                ));
            }
        }
        Err(tie) => {
            timing.latency = time_alone()?;
            timing
                .notes
                .push(format!("`{sequence}` has no throughput to measure: its copies are tied by {tie}."));
        }
    }
    Ok(timing)
}

fn decode(instructions: &str) -> Result<Flow, String> {
    if instructions.trim().is_empty() {
        return Ok(Flow::default());
    }
    tools::machine_code(instructions).map(|code| Flow::new(&code))
}

/// Independent copies of a sequence, or what ties them together.
fn copies(sequence: &str, setup: &str, flow: &Flow, setup_flow: &Flow) -> Result<Body, String> {
    let renamings = rename::renamings(flow, setup_flow);
    // An instruction may use a register without naming it, or accept no other.
    let second = renamings.get(1).and_then(|renaming| decode(&rename::apply(renaming, sequence)).ok());
    let ties = second.as_ref().unwrap_or(flow).waits_for(flow);
    if !ties.is_empty() {
        return Err(ties.join(" and "));
    }
    let all = |text| renamings.iter().map(|it| tools::in_own_syntax(&rename::apply(it, text))).collect();
    let body = Body { setup: all(setup), text: all(sequence), passes: renamings.len() };
    match tools::machine_code(&body.text) {
        Ok(_) => Ok(body),
        Err(_) => Err("registers that no others can replace".into()),
    }
}

/// The cycles of one pass in each of the two bodies.
fn run(instructions: usize, written: &Body, copies: &Body) -> Result<[f64; 2], String> {
    let repeats = |body: &Body| UNROLL.div_ceil(instructions * body.passes.max(1));
    let mut source = format!(
        ".set UNROLL, {UNROLL}\n.set ITERATIONS, {ITERATIONS}\n.set TOTAL_TICKS, {TOTAL_TICKS}\n\
         .set PATIENCE_SECONDS, {PATIENCE_SECONDS}\n"
    );
    for (name, body) in [("written", written), ("copies", copies)] {
        source += &format!(".set {}_REPEATS, {}\n", name.to_uppercase(), repeats(body));
        source += &format!(".macro {name}\n{}.endm\n.macro {name}_setup\n{}.endm\n", body.text, body.setup);
    }
    let program = tools::program(&(source + include_str!("harness.s")))?;
    let child =
        image::spawn(&program, |it| it.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let output = child.and_then(|child| child.wait_with_output()).map_err(|error| error.to_string())?;
    let ticks: Vec<_> =
        output.stdout.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word) as f64).collect();
    if !output.status.success() || ticks.len() < LOOPS {
        return Err(fault(output.status));
    }
    let [empty, chain, first, second]: [f64; LOOPS] = std::array::from_fn(|slot| {
        Distribution::new(ticks.iter().copied().skip(slot).step_by(LOOPS)).quantile(UNDISTURBED)
    });
    let cycle = (chain - empty) / UNROLL as f64;
    Ok([(first, written), (second, copies)]
        .map(|(ticks, body)| (ticks - empty).max(0.0) / cycle / (repeats(body) * body.passes) as f64))
}

fn fault(status: ExitStatus) -> String {
    let cause = match status.signal() {
        Some(libc::SIGALRM) => return format!("it did not finish in {PATIENCE_SECONDS} seconds"),
        Some(libc::SIGILL) => "this processor does not have the instruction",
        Some(libc::SIGSEGV | libc::SIGBUS) => {
            "it used a bad address or an instruction that only the kernel may"
        }
        Some(libc::SIGFPE) => "a division by zero or an overflow; set the registers with --asm-setup",
        _ => "it must run through to its end",
    };
    format!("it {}: {cause}", error::ending(status))
}
