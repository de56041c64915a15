//! Files in a lab, and their stacks.

use std::collections::BTreeMap;
use std::process::Output;

use crate::lab::{Lab, Setting, assert_refused};

/// Each stack, from the root and with `;` between its frames, and its value.
pub type Stacks = BTreeMap<String, u64>;

pub fn stacks<const N: usize>(rows: [(&str, u64); N]) -> Stacks {
    rows.into_iter().map(|(stack, value)| (stack.to_owned(), value)).collect()
}

impl Lab {
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn dwell(&self, arguments: &str) -> Output {
        self.command(Setting::Plain, &format!("./dwell {arguments}")).output().unwrap()
    }

    pub fn folded(&self, arguments: &str) -> Stacks {
        let text = self.shell(&format!("./dwell export --format folded {arguments}"));
        let rows = text.lines().map(|line| line.rsplit_once(' ').unwrap());
        rows.map(|(stack, value)| (stack.to_owned(), value.parse().unwrap())).collect()
    }

    /// Asserts that a file with these bytes is refused for this cause.
    #[track_caller]
    pub fn assert_unreadable(&self, bytes: impl AsRef<[u8]>, cause: &str) {
        self.write("bad", bytes);
        assert_refused(&self.dwell("report bad"), cause);
    }
}
