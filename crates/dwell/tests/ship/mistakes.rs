//! What a newcomer types, and what dwell answers.

use crate::lab::{Lab, Setting, text};

/// A lab with a program that has no debug data, and a recording of it.
fn recorded() -> Lab {
    let lab = Lab::new();
    lab.shell(concat!("cc -O2 -o app '", env!("CARGO_MANIFEST_DIR"), "/tests/ship/stored/app.c'"));
    lab.record(Setting::Plain, "-- ./app");
    lab
}

#[test]
fn a_refusal_names_the_command_that_was_meant() {
    let lab = recorded();
    let cases = [
        ("./app input", "dwell record -- ./app"),
        ("stat ./app", "dwell bench"),
        ("reprot", "'report'"),
        ("report app", "it is a program; record it with `dwell record -- ./app`"),
        ("annotate spin", "write `-f spin`"),
        ("butterfly spin", "write `-f spin`"),
        ("report --sort calls", "`dwell count`"),
        ("report --metric leaked-bytes", "only wall, cpu; `dwell heap` measures that"),
        ("tree --metric d1-misses", "`dwell count --cache` measures that"),
        ("flame -o flame.png", "use .svg"),
        ("heap -p 0", "dwell record -p"),
        ("record -p server", "pidof"),
        ("cargo --pid 0", "dwell record -p"),
    ];
    for (arguments, remedy) in cases {
        let output = lab.command(Setting::Plain, &format!("./dwell {arguments}")).output().unwrap();
        assert!(!output.status.success() && text(&output.stderr).contains(remedy), "{arguments}: {output:?}");
    }
}

#[test]
fn a_page_complains_of_the_programs_missing_source_and_not_of_the_systems() {
    let lab = Lab::new();
    lab.shell(concat!(
        "cp '",
        env!("CARGO_MANIFEST_DIR"),
        "/tests/ship/stored/app.c' .; cc -O2 -g -o app app.c"
    ));
    lab.record(Setting::Plain, "-- ./app");
    assert!(!lab.shell("./dwell view --no-open 2>&1").contains("not found"));
    assert!(lab.shell("rm app.c; ./dwell view --no-open 2>&1").contains("Source of app.c"));
}

#[test]
fn a_table_of_lines_says_why_it_has_functions_in_it() {
    let lab = Lab::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ship/stored/app.c");
    lab.shell(&format!(
        "echo 'void run(); int main() {{ run(); }}' > main.c; cc -O2 -c -Dmain=run '{source}'"
    ));
    let notes = |build: &str| {
        lab.shell(&format!("{build}; ./dwell record -- ./app"));
        lab.report("--by line --metric cpu").0["notes"].to_string()
    };
    assert!(notes("cc -g -o app main.c app.o").contains("app has no line data"));
    assert!(!notes(&format!("cc -g -O2 -o app '{source}'")).contains("app has no line data"));
}
