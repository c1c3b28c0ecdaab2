//! The light and the dark palette, and which colour stands for which series.

use std::collections::HashMap;

/// The rules for drawings, in which `var(--NAME)` is a colour of the palette.
const DRAWING_STYLE: &str = include_str!("drawing.css");

/// The number of colours for series, which are `s0` to `s6`.
const SERIES_COLOUR_COUNT: usize = 7;

/// Each colour's name, its light form and its dark form.
const PALETTE: [(&str, &str, &str); 17] = [
    ("paper", "#fff", "#14171b"),
    ("card", "#f6f7f9", "#1d2127"),
    ("ink", "#1b1f24", "#e6e9ed"),
    ("faint", "#59636e", "#a2abb6"),
    ("rule", "#d8dde3", "#363d46"),
    ("link", "#0b5cad", "#79b8ff"),
    ("good", "#14692e", "#6fdd8b"),
    ("warn", "#8a5a00", "#e8b849"),
    ("bad", "#b3261e", "#ff8a80"),
    ("s0", "#0072b2", "#56b4e9"),
    ("s1", "#d55e00", "#ff9248"),
    ("s2", "#009e73", "#3fcf9f"),
    ("s3", "#b8589a", "#e58fc6"),
    ("s4", "#a87b00", "#e3c945"),
    ("s5", "#6a51c4", "#a795f5"),
    ("s6", "#2a9bb5", "#6fdbe8"),
    ("grey", "#6e7781", "#a2abb6"),
];

const IN_THE_DARK: &str = "@media screen and (prefers-color-scheme: dark)";

/// The number of each name that a report's charts show, so that it has the same colour and marker in all of them.
/// Colours repeat after seven names, but no two of 35 names have both the same colour and the same marker.
#[derive(Default)]
pub struct Colours {
    number_by_name: HashMap<String, usize>,
}

impl Colours {
    /// Numbers the names in the order in which they first appear.
    pub fn of_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut number_by_name = HashMap::new();
        for name in names {
            let unused_number = number_by_name.len();
            number_by_name.entry(name.to_owned()).or_insert(unused_number);
        }
        Self { number_by_name }
    }

    pub fn number_of(&self, name: &str) -> usize {
        self.number_by_name.get(name).copied().unwrap_or_default()
    }

    pub fn class_of(&self, name: &str) -> String {
        format!("s{}", self.number_of(name) % SERIES_COLOUR_COUNT)
    }
}

/// Returns the palette as CSS variables, and the rules for drawings.
pub fn page_style() -> String {
    let light = String::from_iter(PALETTE.map(|(name, light, _)| format!("--{name}: {light}; ")));
    let dark = String::from_iter(PALETTE.map(|(name, _, dark)| format!("--{name}: {dark}; ")));
    format!(":root {{ color-scheme: light dark; {light}}}\n{IN_THE_DARK} {{ :root {{ {dark}}} }}\n{DRAWING_STYLE}")
}

/// Returns the rules for drawings with the colours written out, since few programs that read SVG know variables.
pub fn picture_style() -> String {
    let (mut light_rules, mut dark_rules) = (DRAWING_STYLE.to_owned(), DRAWING_STYLE.to_owned());
    for (name, light, dark) in PALETTE {
        let variable = format!("var(--{name})");
        light_rules = light_rules.replace(&variable, light);
        dark_rules = dark_rules.replace(&variable, dark);
    }
    format!("{light_rules}{IN_THE_DARK} {{\n{dark_rules}}}\n")
}
