//! Reads from binaries the machine code that a profile does not hold.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dwell_analysis::focus::LISTED_MATCHES;
use dwell_analysis::{Error, names};
use dwell_binary::{Binary, DebugSearch, Symbolizer};
use dwell_profile::{Builder, Code, Frame, FunctionId, Metric, Module, ModuleId, Profile, Unit};

/// The code in the profile that covers any of `addresses`, which are in order.
pub fn covering<'p>(profile: &'p Profile, addresses: &[(ModuleId, u64)]) -> Vec<&'p Code> {
    let covers = |code: &&Code| {
        let next = addresses.get(addresses.partition_point(|&place| place < (code.module, code.start)));
        next.is_some_and(|&(module, address)| module == code.module && code.addresses().contains(&address))
    };
    profile.code.iter().filter(covers).collect()
}

/// Adds the code at those of `addresses` that the profile lacks. The binary must be the recorded build.
pub fn complete(profile: &mut Profile, addresses: &[(ModuleId, u64)]) -> Result<()> {
    let held = covering(profile, addresses);
    let is_missing =
        |&(_, address): &(ModuleId, u64)| !held.iter().any(|code| code.addresses().contains(&address));
    let missing: Vec<_> = addresses.iter().copied().filter(is_missing).collect();
    let Some(&(module, _)) = missing.first() else { return Ok(()) };
    ensure!(
        !profile.modules[module].is_kernel(),
        "dwell does not read the kernel's code; try `dwell butterfly`"
    );
    let held = if profile.code.is_empty() { "no code" } else { "the code of hot functions only" };
    let binary =
        open_same_build(&profile.modules[module]).with_context(|| format!("the profile holds {held}"))?;
    add_code(profile, binary, &missing);
    Ok(())
}

/// Adds the code of `function`, which is at `addresses`, from a binary that the user vouches for.
pub fn borrow(
    profile: &mut Profile,
    function: FunctionId,
    addresses: &[(ModuleId, u64)],
    path: &Path,
) -> Result<()> {
    let Some(&(module, _)) = addresses.first() else { return Ok(()) };
    let (binary, recorded) = (open(path)?, &profile.modules[module]);
    if !recorded.build_id.is_empty() {
        ensure!(
            binary.module().build_id == recorded.build_id,
            "{} is not the recorded build",
            path.display()
        );
    } else {
        ensure!(
            binary.name() == recorded.name(),
            "the function is in {}, not in {}",
            recorded.name(),
            binary.name()
        );
    }
    profile.code.clear();
    add_code(profile, binary, addresses);
    // The binary has its own entries for the module and its functions, which the samples do not refer to.
    for code in &mut profile.code {
        code.module = module;
        for span in &mut code.spans {
            span.frames = vec![Frame { function, ..span.frames[span.frames.len() - 1] }];
        }
    }
    Ok(())
}

fn add_code(profile: &mut Profile, binary: Binary, addresses: &[(ModuleId, u64)]) {
    let mut builder = Builder::resume(std::mem::take(profile));
    let mut symbolizer = Symbolizer::new(Arc::new(binary), &mut builder);
    let mut covered = 0;
    for &(_, address) in addresses {
        if let Some(code) = (address >= covered).then(|| symbolizer.code(address, &mut builder)).flatten() {
            covered = code.addresses().end;
            builder.profile.code.push(code);
        }
    }
    *profile = builder.profile;
}

fn open_same_build(module: &Module) -> Result<Binary> {
    let path = Path::new(&module.path);
    ensure!(path.is_file(), "{} is not a file on this machine", module.path);
    ensure!(
        !module.build_id.is_empty(),
        "no build-id shows that {} is unchanged; if it is, name it with --binary",
        module.path
    );
    let binary = open(path)?;
    ensure!(binary.module() == *module, "{} was rebuilt since the recording", module.path);
    Ok(binary)
}

fn open(path: &Path) -> Result<Binary> {
    Binary::open(path, DebugSearch::default()).with_context(|| format!("cannot read {}", path.display()))
}

/// A profile without samples that holds the code of one function, given by name or as `0xADDRESS`.
pub fn of_binary(path: &Path, wanted: &str) -> Result<(Profile, FunctionId)> {
    let mut builder = Builder::new([Metric::sampled(Metric::WALL, Unit::Nanoseconds)]);
    let mut symbolizer = Symbolizer::new(Arc::new(open(path)?), &mut builder);
    let address = match wanted.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16)) {
        Some(Ok(address)) => address,
        _ => find_symbol(&symbolizer, wanted)?,
    };
    let code = symbolizer.code(address, &mut builder);
    let code =
        code.with_context(|| format!("{} has no function of known size at {address:#x}", path.display()))?;
    let function = symbolizer.location(code.start, &mut builder).frames[0].function;
    builder.profile.code.push(code);
    Ok((builder.profile, function))
}

fn find_symbol(symbolizer: &Symbolizer, wanted: &str) -> Result<u64, Error> {
    let symbols: Vec<_> = symbolizer.functions().collect();
    let all_names = symbols.iter().map(|(_, name)| name.as_str());
    let selected = symbols.iter().zip(names::select(wanted, all_names.clone()));
    let mut found: Vec<_> = selected.filter_map(|(symbol, selected)| selected.then_some(symbol)).collect();
    found.dedup_by_key(|(address, _)| *address);
    match found[..] {
        [] => Err(names::no_match("function", wanted, all_names)),
        [(address, _)] => Ok(*address),
        _ => {
            let listed = found.iter().take(LISTED_MATCHES);
            let matches = listed.map(|(address, name)| (format!("{address:#x}  {name}"), 0.0)).collect();
            Err(Error::Ambiguous { kind: "function", wanted: wanted.to_owned(), count: found.len(), matches })
        }
    }
}
