//! Runs the commands that the teaching pages give.

use crate::lab::Lab;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

fn run(lab: &Lab, commands: impl Iterator<Item = String>) {
    let script: Vec<_> = commands.collect();
    assert!(script.len() > 10);
    lab.shell(&format!("export PATH=$PWD:$PATH BROWSER=true; set -x\n{}", script.join("\n")));
}

/// On a smaller image. The programs check their own results.
#[test]
#[ignore = "needs gcc and make"]
fn every_command_of_the_tutorial_works() {
    let (lab, page) = (Lab::new(), page("tutorial"));
    lab.shell(&format!("cp -r '{ROOT}/examples' .; make -C examples/invert clean"));
    let commands = page.lines().filter_map(|line| line.strip_prefix("$ "));
    let quick =
        |line: &str| line.replace("make", "make SIDE=2000").replace("dwell bench", "dwell bench --runs 1");
    run(&lab, commands.map(quick));
}

#[test]
fn every_equivalent_of_another_tools_command_works() {
    let (lab, page) = (Lab::new(), page("equivalents"));
    let source = format!("{ROOT}/crates/dwell/tests/ship/stored/app.c");
    lab.shell(&format!("cc -O2 -g -Dspin=parse -o app '{source}'; ln app old; ln app new"));
    lab.shell("./dwell record -- ./app; cp profile.dwell run-1.dwell; cp profile.dwell run-2.dwell");
    let commands = page.split('`').filter(|span| span.starts_with("dwell ") && *span != "dwell record");
    let quick = |command: &str| match command {
        // Not every user may attach or count events, so these are only parsed.
        _ if command.contains("PID") || command.contains("--event") => {
            format!("{} --help", command.replace("PID", "1").trim_end_matches("-- ./app"))
        }
        // Status 3 is a verdict on the time, which is no concern here.
        _ if command.starts_with("dwell bench") => {
            let runs = if command.contains(" -r ") { "" } else { "--runs 2" };
            format!("{} {runs} || test $? = 3", command.replace("-r 20", "-r 2"))
        }
        _ => command.to_owned(),
    };
    run(&lab, commands.map(quick));
}
