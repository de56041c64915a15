//! Completions and manual pages, read by the shells and by mandoc.

use crate::lab::Lab;

#[test]
fn bash_completes_commands_flags_and_values() {
    let lab = Lab::new();
    lab.shell("./dwell completions bash > completions");
    for (typed, expected) in
        [("butt", "butterfly"), ("heap --sam", "--sample"), ("export --format speed", "speedscope")]
    {
        let script = format!(
            "source completions; COMP_WORDS=(dwell {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _dwell dwell ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(lab.shell(&format!("bash -c '{script}'")).trim(), expected);
    }
}

#[test]
#[ignore = "needs fish and zsh"]
fn fish_completes_a_flag_and_zsh_accepts_its_script() {
    let lab = Lab::new();
    lab.shell("./dwell completions zsh > _dwell; zsh -n _dwell; ./dwell completions fish > dwell.fish");
    let found =
        lab.shell("HOME=$PWD fish --no-config -c 'source dwell.fish; complete -C \"dwell tree --inv\"'");
    assert!(found.starts_with("--inverted\t"), "{found}");
}

#[test]
#[ignore = "needs mandoc"]
fn each_command_has_a_page_with_its_examples_on_lines_of_their_own() {
    let lab = Lab::new();
    lab.shell("./dwell man new/man1; mandoc -T lint -W error new/man1/*.1");
    let help = lab.shell("./dwell --help");
    let list =
        help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> = list.filter_map(|line| line[2..].split(' ').next()).collect();
    assert!(names.contains(&"record"));
    for name in names.into_iter().filter(|name| !["", "help"].contains(name)) {
        assert!(lab.path(&format!("new/man1/dwell-{name}.1")).exists(), "{name}");
    }
    let page = lab.shell("mandoc -T ascii new/man1/dwell-butterfly.1");
    assert!(page.lines().any(|line| line.trim() == "dwell butterfly -f malloc"), "{page}");
}
