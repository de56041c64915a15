//! Tries each thing that dwell can use, the way that a recording would.

use std::path::Path;

use dwell_analysis::Check;
use dwell_binary::{Binary, DebugSearch, Debuginfod, KernelSymbols};

use crate::procfs::Task;
use crate::samplers::Sampler;
use crate::samplers::perf::{Perf, Reach};
use crate::samplers::ptrace::Ptrace;
use crate::samplers::timer::Timer;
use crate::{Counter, Error};

type Outcome = Result<String, String>;

/// Checks samplers, counters and symbol sources. It changes no setting and uses no network.
pub fn examine() -> Vec<Check> {
    let counters = Counter::all()
        .map(|counter| (counter.name.clone(), Perf::try_counter(&counter).map(|()| String::new())));
    let groups = [("Samplers", samplers()), ("Events", counters.into()), ("Symbols", symbols())];
    let checks = |(group, found): (_, Vec<(String, Outcome)>)| {
        found.into_iter().map(move |(name, outcome)| Check { group, name, outcome })
    };
    groups.into_iter().flat_map(checks).collect()
}

fn samplers() -> Vec<(String, Outcome)> {
    fn describe(sampler: Result<impl Sampler, Error>, what: &str) -> Outcome {
        let cause = |error| if let Error::Sampler(_, cause) = error { cause } else { error.to_string() };
        sampler.map(|sampler| format!("{} Hz, {what}", sampler.frequency())).map_err(cause)
    }
    let found = [
        ("perf", describe(Perf::for_adoption(Reach::Kernel, None), "with kernel frames")),
        ("timer", describe(Timer::new(None), "for dynamic programs that dwell starts")),
        ("perf, user space", describe(Perf::for_adoption(Reach::User, None), "kernel time has no stacks")),
        ("ptrace", describe(Ptrace::checked(std::process::id(), None), "stops threads briefly")),
        ("waiting stacks", waiting_stacks()),
    ];
    found.map(|(name, outcome)| (name.to_owned(), outcome)).into()
}

/// Yama limits reading another process's memory just as it limits tracing.
fn waiting_stacks() -> Outcome {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match (scope.trim(), nix::unistd::Uid::effective().is_root()) {
        ("3", _) => Err("kernel.yama.ptrace_scope is 3; set it to 1 and reboot".into()),
        ("2", false) => Err("use sudo, or `sudo sysctl kernel.yama.ptrace_scope=1`".into()),
        ("1", false) => {
            Ok("of programs that dwell starts; for -p use sudo, or `sudo sysctl kernel.yama.ptrace_scope=0`"
                .into())
        }
        _ => Ok("of started and attached programs".into()),
    }
}

fn symbols() -> Vec<(String, Outcome)> {
    let mappings = Task::main(std::process::id()).mappings();
    let library = mappings.iter().find(|mapping| mapping.path.contains("/libc."));
    let library =
        library.and_then(|mapping| Binary::open(Path::new(&*mapping.path), DebugSearch::default()).ok());
    let servers = Debuginfod::from_environment(|_| {}).map(|client| client.server_count());
    let found = [
        (
            "kernel",
            KernelSymbols::are_visible().then(|| "/proc/kallsyms".into()),
            "use sudo, or `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
        ),
        (
            "C library",
            library.filter(Binary::has_debug_data).map(|_| "lines and inlines".into()),
            "install libc6-dbg or glibc-debuginfo",
        ),
        (
            "debuginfod",
            servers.map(|count| format!("{count} in DEBUGINFOD_URLS")),
            "set DEBUGINFOD_URLS to your distribution's server",
        ),
    ];
    found.map(|(name, found, remedy)| (name.to_owned(), found.ok_or_else(|| remedy.to_owned()))).into()
}
