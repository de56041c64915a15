//! Which source text is shown.

use std::path::{Path, PathBuf};

use dwell_analysis::source::Sources;
use dwell_profile::{File, Profile, SourceHash};

const DISK: [(&str, &str); 3] =
    [("/src/lib/a.c", "now"), ("/old/lib/a.c", "then"), ("/old/../secret", "key")];

/// The first line of the file if it is shown, and what is said about it.
fn load(file: File, folders: &[&str]) -> (Option<String>, String) {
    let mut profile = Profile::default();
    let id = profile.files.push(file);
    let folders: Vec<_> = folders.iter().map(PathBuf::from).collect();
    let read = |path: &Path| {
        DISK.iter().find(|(known, _)| path == Path::new(known)).map(|(_, text)| text.as_bytes().to_vec())
    };
    let sources = Sources::load(&profile, [id], &folders, read);
    (
        sources.line(Some(id), 1).map(str::to_owned),
        sources.gaps(&profile).into_iter().map(|gap| gap.text).collect(),
    )
}

fn recorded(content: Option<&str>) -> File {
    File {
        path: "/src/lib/a.c".into(),
        hash: content.map(|text| SourceHash::of(text.as_bytes())),
        newer_than_binary: false,
    }
}

#[test]
fn a_file_with_the_recorded_hash_is_shown_wherever_it_is() {
    assert_eq!(load(recorded(Some("now")), &[]), (Some("now".into()), String::new()));
    assert_eq!(load(recorded(Some("then")), &["/old"]), (Some("then".into()), String::new()));
}

#[test]
fn a_changed_file_is_flagged_and_not_shown() {
    let edited_before_recording = File { newer_than_binary: true, ..recorded(Some("now")) };
    for (file, folders) in [(recorded(Some("then")), &["/src"][..]), (edited_before_recording, &[])] {
        let (line, note) = load(file, folders);
        assert!(line.is_none() && note.contains("changed"), "{note}");
    }
}

#[test]
fn without_a_hash_only_a_named_folder_is_read() {
    assert_eq!(load(recorded(None), &[]).0, None);
    let (line, note) = load(recorded(None), &["/old"]);
    assert!(line == Some("then".into()) && note.contains("cannot be checked"), "{note}");
    for path in ["../secret", "/src/lib/a.c/..", "/old/../secret"] {
        assert_eq!(load(File { path: path.into(), ..File::default() }, &["/old"]).0, None);
    }
}
