//! Makes names from a profile safe and short enough to show.

use dwell_analysis::names::without_parameters;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Replaces the characters that would steer a terminal or reorder the text around them.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(steers, "\u{fffd}")
}

/// A printable function name within `width` columns.
///
/// What tells least goes first: parameters, template arguments from the innermost, then outer scopes.
pub fn shorten(name: &str, width: usize) -> String {
    let name = printable(name);
    if name.width() <= width {
        return name;
    }
    let bare = without_parameters(&name);
    let mut attempts = [usize::MAX, 1, 0].into_iter().map(|depth| collapse_arguments(bare, depth));
    if let Some(fitting) = attempts.find(|attempt| attempt.width() <= width) {
        return fitting;
    }
    let collapsed = collapse_arguments(bare, 0);
    let mut tails = collapsed.match_indices("::").map(|(at, _)| &collapsed[at + 2..]);
    match tails.find(|tail| tail.width() < width) {
        Some(tail) => format!("…{tail}"),
        None => keep_start(collapsed.rsplit("::").next().unwrap_or(&collapsed), width),
    }
}

/// Replaces the template arguments nested deeper than `keep` with `…`.
fn collapse_arguments(name: &str, keep: usize) -> String {
    let mut short = String::new();
    // For each open bracket, whether it holds arguments. Rust's `<T as Trait>::f` does not.
    let mut open = Vec::new();
    let mut depth = 0;
    for (at, character) in name.char_indices() {
        let before = &name[..at];
        let in_operator = matches!(character, '<' | '>')
            && before.trim_end_matches(['<', '>', '=', '-']).ends_with("operator");
        if character == '>' && !in_operator && !before.ends_with('-') {
            depth -= usize::from(open.pop() == Some(true));
        }
        if depth <= keep {
            short.push(character);
        }
        if character == '<' && !in_operator {
            open.push(at > 0);
            depth += usize::from(at > 0);
            if at > 0 && depth - 1 == keep {
                short.push('…');
            }
        }
    }
    short
}

/// The printable start of a text, within `width` columns.
pub fn keep_start(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width { text } else { fitting(text.chars(), width).chain(['…']).collect() }
}

/// The printable end of a text such as a path, within `width` columns.
pub fn keep_end(text: &str, width: usize) -> String {
    let text = printable(text);
    if text.width() <= width {
        return text;
    }
    let reversed: Vec<_> = fitting(text.chars().rev(), width).chain(['…']).collect();
    reversed.into_iter().rev().collect()
}

/// The characters that leave one of `width` columns free.
fn fitting(characters: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    characters.take_while(move |character| {
        used += character.width().unwrap_or(0);
        used < width
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_loses_what_tells_least() {
        let name = "std::vector<std::pair<int, long>, Alloc<int> >::push_back(int const&) const";
        assert_eq!(shorten(name, 60), "std::vector<std::pair<int, long>, Alloc<int> >::push_back");
        assert_eq!(shorten(name, 50), "std::vector<std::pair<…>, Alloc<…> >::push_back");
        assert_eq!(shorten(name, 30), "std::vector<…>::push_back");
        assert_eq!(shorten(name, 12), "…push_back");
        assert_eq!(shorten(name, 6), "push_…");
    }

    #[test]
    fn operators_and_trait_methods_keep_their_brackets() {
        assert_eq!(shorten("Stream<char, Traits>::operator<<(int)", 24), "Stream<…>::operator<<");
        assert_eq!(shorten("<Vec<fn() -> u8, A> as Drop>::drop", 24), "<Vec<…> as Drop>::drop");
    }

    #[test]
    fn escapes_do_not_reach_the_terminal_and_wide_characters_count_twice() {
        assert_eq!(shorten("a\x1b[2Jb\n", 20), "a\u{fffd}[2Jb\u{fffd}");
        assert_eq!(keep_end("/源/代码.c", 8), "…/代码.c");
    }
}
