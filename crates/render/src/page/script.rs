//! Joins the page's modules into one script, so that building dwell needs no JavaScript tools.
//!
//! Each module becomes a function that returns its exports. That takes little, because the linter holds
//! the modules to `import { … } from "…";` and to `export` at the start of a declaration.

macro_rules! modules {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("../../page/", $path)))),*] };
}

/// Each module comes after those that it imports. No two have the same file name.
const MODULES: &[(&str, &str)] = modules![
    "data.js",
    "sums/weight.js",
    "sums/measure.js",
    "sums/tally.js",
    "sums/arcs.js",
    "sums/counts.js",
    "sums/holdings.js",
    "sums/groupings.js",
    "sums/branches.js",
    "sums/sums.js",
    "format.js",
    "state.js",
    "context.js",
    "comparison.js",
    "parts/dom.js",
    "parts/list.js",
    "parts/cells.js",
    "parts/switches.js",
    "parts/track.js",
    "parts/timeline.js",
    "parts/toolbar.js",
    "parts/footer.js",
    "parts/keys.js",
    "views/overview.js",
    "views/flame-paint.js",
    "views/flame.js",
    "views/table.js",
    "views/tree.js",
    "views/graph.js",
    "views/butterfly.js",
    "views/instructions.js",
    "views/source.js",
    "views/samples.js",
    "views/memory-chart.js",
    "views/memory.js",
    "main.js",
];

/// The page's one script.
pub(super) fn link() -> String {
    let modules = MODULES.iter().map(|(path, source)| wrap(path, source));
    format!("const modules = {{}};\n{}", modules.collect::<String>())
}

fn wrap(path: &str, source: &str) -> String {
    let (mut body, mut exports) = (String::new(), Vec::new());
    // Documentation would be a third of the script.
    let lines = source.lines().map(str::trim_start).filter(|line| !is_comment(line));
    for line in lines {
        if let Some(declaration) = line.strip_prefix("export ") {
            let words = declaration.split(|next: char| !next.is_alphanumeric() && next != '_');
            exports.extend(words.filter(|&word| word != "async").nth(1));
            body += declaration;
        } else {
            let line =
                line.strip_prefix("import {").map_or(line.to_owned(), |rest| format!("const {{{rest}"));
            body += &match line.strip_suffix(".js\";").and_then(|line| line.split_once("} from \"")) {
                Some((names, path)) => {
                    format!("{names}}} = modules[\"{}.js\"];", dwell_profile::last_component(path))
                }
                None => line,
            };
        }
        body.push('\n');
    }
    format!(
        "modules[\"{}\"] = (() => {{\n{body}return {{ {} }};\n}})();\n",
        dwell_profile::last_component(path),
        exports.join(", ")
    )
}

fn is_comment(line: &str) -> bool {
    let whole_block = line.starts_with("/**") && line.find("*/").is_none_or(|end| end + 2 == line.len());
    whole_block || line.starts_with("//") || line.starts_with("* ") || matches!(line, "*" | "*/" | "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_becomes_a_function_of_its_exports() {
        let source =
            "import {\n  a,\n} from \"../x/y.js\";\n/**\n * Why.\n */\nexport async function f() {}\n";
        let expected = "modules[\"z.js\"] = (() => {\nconst {\na,\n} = modules[\"y.js\"];\n\
                        async function f() {}\nreturn { f };\n})();\n";
        assert_eq!(wrap("w/z.js", source), expected);
    }

    #[test]
    fn every_module_is_defined_once_and_before_its_use() {
        let (script, mut defined) = (link(), Vec::new());
        for mention in script.split("modules[\"").skip(1) {
            let (name, rest) = mention.split_once("\"]").unwrap();
            assert_eq!(defined.contains(&name), !rest.starts_with(" = "), "{name}");
            defined.push(name);
        }
        assert!(!script.contains("</") && !script.contains("<!--"), "the script would end its element");
    }
}
