//! Flame graphs and call graphs.

use dwell_profile::Activity;
use roxmltree::{Document, Node};

use crate::made_up::{MadeUp, profile};
use crate::{AWKWARD_NAMES, Folder, awkward_profile, succeed};

fn number(node: Node, attribute: &str) -> f64 {
    node.attribute(attribute).unwrap().parse().unwrap()
}

fn tagged<'a>(root: Node<'a, 'a>, tag: &'a str) -> impl Iterator<Item = Node<'a, 'a>> {
    root.descendants().filter(move |node| node.has_tag_name(tag))
}

/// The first line of each tooltip, and the group that it belongs to.
fn named<'a>(svg: &'a Document) -> Vec<(&'a str, Node<'a, 'a>)> {
    tagged(svg.root(), "title")
        .map(|title| (title.text().unwrap().lines().next().unwrap(), title.parent().unwrap()))
        .collect()
}

fn rects<'a>(svg: &'a Document, name: &str) -> Vec<Node<'a, 'a>> {
    tagged(named(svg).into_iter().find(|(known, _)| *known == name).unwrap().1, "rect").collect()
}

#[test]
fn awkward_names_stay_text_in_every_picture() {
    let folder = Folder::holding(&awkward_profile());
    for (view, scripts) in
        [("graph", 0), ("flame", 1), ("flame --inverted", 1), ("flame --diff profile.dwell.old", 1)]
    {
        let text = folder.run(&format!("dwell {view} -o -"));
        let svg = Document::parse(&text).unwrap();
        let names: Vec<_> = named(&svg).into_iter().map(|(name, _)| name).collect();
        for name in AWKWARD_NAMES.into_iter().filter(|name| !name.contains('\n')) {
            assert_eq!(names.iter().filter(|&&known| known == name).count(), 1, "{name} in {view}");
        }
        assert_eq!(tagged(svg.root(), "script").count(), scripts);
    }
}

#[test]
#[ignore = "needs graphviz"]
fn graphviz_shows_awkward_names_as_they_are() {
    let folder = Folder::holding(&awkward_profile());
    folder.run("dwell graph -o graph.dot");
    let text = folder.run("dot -Tsvg graph.dot");
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let svg = Document::parse_with_options(&text, options).unwrap();
    for name in AWKWARD_NAMES.into_iter().filter(|name| !name.contains('\n')) {
        assert!(tagged(svg.root(), "text").any(|text| text.text() == Some(name)), "{name}");
    }
}

#[test]
fn a_flame_is_as_wide_as_its_share_and_blue_as_far_as_it_waited() {
    let mut made_up = MadeUp::new();
    made_up.add("main > work", 750, 750);
    made_up.state = Activity::Waiting.into();
    made_up.add("main > sleep", 250, 250);
    let text = Folder::holding(&made_up.finish()).run("dwell flame -o -");
    let svg = Document::parse(&text).unwrap();
    let whole = number(rects(&svg, "all")[0], "width");
    let is_blue = |rect: &Node| rect.attribute("fill").is_some_and(|fill| fill[5..7] > fill[1..3]);
    let parts = |name| -> Vec<_> {
        rects(&svg, name).iter().map(|rect| (number(*rect, "width") / whole, is_blue(rect))).collect()
    };
    assert_eq!(parts("work"), [(0.75, false)]);
    assert_eq!(parts("main"), [(1.0, false), (0.25, true)]);
    assert_eq!(parts("sleep").last(), Some(&(0.25, true)));
}

#[test]
fn a_differential_flame_colours_only_what_changed() {
    let folder = Folder::holding(&profile(&[("grows", 500), ("steady", 500), ("vanishes", 500)]));
    folder.save("profile.dwell", &profile(&[("grows", 1000), ("steady", 510)]));
    let text = folder.run("dwell flame --diff profile.dwell.old -o -");
    let svg = Document::parse(&text).unwrap();
    let red_against_green = ["grows", "steady", "vanishes"].map(|name| {
        let fill = rects(&svg, name)[0].attribute("fill").unwrap();
        fill[1..3].cmp(&fill[3..5]) as i8
    });
    assert_eq!(red_against_green, [1, 0, -1]);
}

#[test]
#[ignore = "needs chromium"]
fn a_flame_zooms_and_searches_in_a_browser() {
    let folder = Folder::holding(&profile(&[
        ("main > a > x > y > x", 20),
        ("main > a > z", 20),
        ("main > b > x", 60),
    ]));
    let driver = format!("<script><![CDATA[{}]]></script></svg>", include_str!("programs/use_flame.js"));
    folder.write("flame.svg", &folder.run("dwell flame -o -").replace("</svg>", &driver));
    let mut browser = folder.command(
        "chromium --headless --no-sandbox --disable-background-networking --user-data-dir=browser --dump-dom",
    );
    let text = succeed(
        browser.arg(format!("file://{}/flame.svg", folder.path().display())).env("HOME", folder.path()),
    );
    let svg = Document::parse(&text).unwrap();
    let width = |name| {
        (number(rects(&svg, name)[0], "width") / number(rects(&svg, "all")[0], "width") * 100.0).round()
    };
    assert_eq!([width("a"), width("z")], [100.0, 50.0]);
    assert_eq!(rects(&svg, "b")[0].parent().unwrap().attribute("class"), Some("outside"));
    assert!(tagged(svg.root(), "text").any(|text| text.text() == Some("x: 80.0%")));
}

/// Left, top, right and bottom.
type Area = [f64; 4];

fn overlap(a: Area, b: Area) -> bool {
    a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
}

/// Points along each Bézier segment of a path.
fn trace(path: Node) -> Vec<[f64; 2]> {
    let numbers =
        path.attribute("d").unwrap()[1..].split([',', ' ', 'C']).map(|number| number.parse().unwrap());
    let numbers: Vec<f64> = numbers.collect();
    let at = |segment: &[f64], t: f64| {
        let weights = [(1.0 - t).powi(3), 3.0 * t * (1.0 - t).powi(2), 3.0 * t * t * (1.0 - t), t.powi(3)];
        [0, 1].map(|axis| (0..4).map(|point| weights[point] * segment[2 * point + axis]).sum())
    };
    numbers
        .windows(8)
        .step_by(6)
        .flat_map(|segment| (1..20).map(move |step| at(segment, f64::from(step) / 20.0)))
        .collect()
}

#[test]
fn nothing_in_a_tangled_graph_overlaps_or_is_clipped() {
    for seed in 0..5 {
        let (mut made_up, mut random) = (MadeUp::new(), fastrand::Rng::with_seed(seed));
        for _ in 0..60 {
            let names = (0..random.usize(1..7))
                .map(|_| random.usize(1..50))
                .map(|n| format!("{}f{n}", "scope::".repeat(n % 9)));
            made_up.add(&names.collect::<Vec<_>>().join(" > "), 1, 1);
        }
        let text = Folder::holding(&made_up.finish()).run("dwell graph -o -");
        let svg = Document::parse(&text).unwrap();
        let class = |name| svg.descendants().filter(move |node| node.attribute("class") == Some(name));
        let text_width = |text: Node, size: f64| text.text().unwrap().chars().count() as f64 * size * 0.602;
        let mut areas = Vec::new();
        for node in class("node") {
            let [x, y, width, height] =
                ["x", "y", "width", "height"].map(|key| number(tagged(node, "rect").next().unwrap(), key));
            assert!(
                tagged(node, "text")
                    .all(|text| text_width(text, 12.0) < width && number(text, "y") < y + height)
            );
            areas.push([x, y, x + width, y + height]);
        }
        assert_eq!(areas.len(), 40);
        for label in class("edge").flat_map(|edge| tagged(edge, "text")) {
            let (x, baseline) = (number(label, "x"), number(label, "y"));
            areas.push([x, baseline - 9.0, x + text_width(label, 11.0), baseline + 1.0]);
        }
        let points: Vec<_> = tagged(svg.root(), "path").flat_map(trace).collect();
        for (index, &area) in areas.iter().enumerate() {
            assert!(
                area[0] >= 0.0 && area[2] <= number(svg.root_element(), "width") - 14.0,
                "{area:?} is clipped"
            );
            assert!(!areas[..index].iter().any(|&other| overlap(area, other)), "{area:?} overlaps");
            let inner = [area[0] + 0.5, area[1] + 0.5, area[2] - 0.5, area[3] - 0.5];
            assert!(!points.iter().any(|&[x, y]| overlap(inner, [x, y, x, y])), "an edge crosses {area:?}");
        }
    }
}
