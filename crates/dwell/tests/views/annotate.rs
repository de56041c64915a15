//! Listings of a real program.

use serde_json::Value;

use crate::{Folder, items};

const PROGRAM: &str = include_str!("programs/ackermann.c");

fn built(flags: &str) -> Folder {
    let folder = Folder::new();
    folder.write("ackermann.c", PROGRAM);
    folder.write("mix.h", include_str!("programs/mix.h"));
    folder.run(&format!("cc {flags} -Wl,--build-id -o app ackermann.c"));
    folder
}

fn recorded(flags: &str) -> Folder {
    let folder = built(flags);
    folder.run("dwell record -q -- ./app");
    folder
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> u64 {
    rows.into_iter().map(|row| row[key].as_u64().unwrap()).sum()
}

fn words(instruction: &Value) -> Vec<&str> {
    instruction["text"].as_str().unwrap().split(' ').collect()
}

/// The address, bytes and mnemonic of each instruction by objdump, which comes with the C compiler.
fn by_objdump(folder: &Folder) -> Vec<(u64, String, String)> {
    let listing = folder.run("objdump --disassemble=ackermann --insn-width=16 -M intel app");
    let parse = |line: &str| {
        let [address, bytes, text] = line.split('\t').collect::<Vec<_>>()[..] else { return None };
        let address = u64::from_str_radix(address.trim_matches([' ', ':']), 16).ok()?;
        Some((address, bytes.trim().to_owned(), text.split(' ').next()?.to_owned()))
    };
    listing.lines().filter_map(parse).collect()
}

fn assert_matches_objdump(listing: &Value, expected: &[(u64, String, String)]) {
    assert_eq!(items(listing, "instructions").len(), expected.len());
    for (ours, (address, bytes, mnemonic)) in items(listing, "instructions").iter().zip(expected) {
        assert!(
            ours["address"] == *address && ours["bytes"] == **bytes,
            "{ours} against {address:x} {bytes}"
        );
        // Padding has several spellings.
        assert!(words(ours)[0] == mnemonic || words(ours)[0] == "nop", "{ours} against {mnemonic}");
    }
}

#[test]
fn ackermanns_instructions_match_objdump_and_add_up_to_the_function() {
    let folder = recorded("-O1 -g");
    let listing = folder.json("dwell annotate -f ackermann -m cpu");
    assert_matches_objdump(&listing, &by_objdump(&folder));
    let report = folder.json("dwell report -m cpu");
    let row = items(&report, "rows").iter().find(|row| row["name"] == "ackermann").unwrap();
    assert!(listing["self"].as_u64() > Some(0) && listing["self"] == row["self"]);
    for part in ["instructions", "blocks", "lines"] {
        assert_eq!(sum(items(&listing, part), "self"), row["self"], "{part}");
    }
    let instructions = items(&listing, "instructions");
    assert_eq!(sum(instructions, "ticks"), listing["ticks"]);
    assert!(instructions.iter().all(|it| it["inclusive"].as_u64() <= row["inclusive"].as_u64()));
    let recursion = instructions.iter().filter(|it| it["callee"] == "ackermann");
    assert!(sum(recursion, "inclusive") > sum([row], "inclusive") / 2);
}

#[test]
fn a_loop_inlined_from_a_header_stands_beside_that_files_lines() {
    let folder = recorded("-O2 -g");
    let listing = folder.json("dwell annotate -f checksum -m cpu");
    let (instructions, whole) = (items(&listing, "instructions"), sum([&listing], "self"));
    assert_eq!(sum(instructions, "self"), whole);
    let in_header =
        |it: &&Value| it["file"].as_str().unwrap().ends_with("mix.h") && it["inlined"][0] == "mix";
    assert!(sum(instructions.iter().filter(in_header), "self") > whole * 9 / 10);
    assert!(sum(items(&listing, "loops"), "self") > whole * 9 / 10);
    let text = folder.run("dwell annotate -f checksum");
    assert!(text.contains("mix.h:3 [mix] state = state *") && text.contains("↻ loop"), "{text}");
    let source = folder.run("dwell annotate -f checksum --source");
    assert!(source.contains("return mix(seed) + 1;") && source.contains("mix.h: mix, inlined"), "{source}");
}

#[test]
fn a_listing_outlives_a_rebuild_and_changed_source_is_flagged() {
    let folder = recorded("-O1 -g");
    let expected = by_objdump(&folder);
    assert!(folder.run("dwell annotate -f ackermann").contains("return n + 1;"));
    folder.write("ackermann.c", &format!("\n\n{PROGRAM}"));
    folder.run("cc -O0 -g -Wl,--build-id -o app ackermann.c");
    assert_matches_objdump(&folder.json("dwell annotate -f ackermann"), &expected);
    let text = folder.run("dwell annotate -f ackermann");
    assert!(text.contains("ackermann.c: changed since the recording") && !text.contains("return"), "{text}");
}

#[test]
fn code_that_the_profile_lacks_is_read_from_the_same_build_only() {
    let folder = recorded("-O1");
    let mut profile =
        dwell_profile::file::read(std::fs::File::open(folder.path().join("profile.dwell")).unwrap()).unwrap();
    profile.code.clear();
    folder.save("profile.dwell", &profile);
    assert_matches_objdump(&folder.json("dwell annotate -f ackermann"), &by_objdump(&folder));
    assert!(folder.error("dwell annotate -f ackermann --source").contains("build it with -g"));
    folder.run("cc -O0 -Wl,--build-id -o app ackermann.c");
    assert!(folder.error("dwell annotate -f ackermann").contains("was rebuilt since the recording"));
}

#[test]
fn a_binary_is_listed_without_a_profile_in_either_syntax() {
    let folder = built("-O2");
    assert_matches_objdump(&folder.json("dwell annotate --binary app -f ackermann"), &by_objdump(&folder));
    let intel = folder.run("dwell annotate --binary app -f main --bytes");
    assert!(intel.contains("call   checksum") && intel.contains("puts") && !intel.contains('%'), "{intel}");
    assert!(folder.run("dwell annotate --binary app -f main --syntax att").contains("%rax"));
    assert!(folder.error("dwell annotate --binary app -f akermann").contains("the nearest: ackermann"));
}
