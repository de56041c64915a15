//! The caches of this machine.

use std::io;
use std::path::Path;

use dwell_translate::board::Geometry;

const FOLDER: &str = "/sys/devices/system/cpu/cpu0/cache";

/// The first-level instruction and data caches and the last-level cache, as the kernel describes them.
pub fn host_caches() -> io::Result<[Geometry; 3]> {
    let folders = (0..)
        .map(|index| Path::new(FOLDER).join(format!("index{index}")))
        .take_while(|folder| folder.exists());
    let mut caches = folders.map(|folder| describe(&folder)).collect::<io::Result<Vec<_>>>()?;
    caches.sort_by_key(|&(level, ..)| level);
    let first = |wanted: &str| caches.iter().find(|(_, kind, _)| kind == wanted);
    match [first("Instruction"), first("Data"), caches.last()] {
        [Some(instructions), Some(data), Some(last)] => Ok([instructions.2, data.2, last.2]),
        _ => Err(io::Error::other(format!("{FOLDER} does not list them"))),
    }
}

/// A cache's level, kind and shape.
fn describe(folder: &Path) -> io::Result<(u32, String, Geometry)> {
    let text = |name| std::fs::read_to_string(folder.join(name)).map(|text| text.trim_end().to_owned());
    let number = |name| text(name)?.trim_end_matches('K').parse::<u32>().map_err(io::Error::other);
    let geometry = Geometry::near(
        u64::from(number("size")?) << 10,
        number("ways_of_associativity")?,
        number("coherency_line_size")?,
    );
    Ok((number("level")?, text("type")?, geometry.map_err(io::Error::other)?))
}
