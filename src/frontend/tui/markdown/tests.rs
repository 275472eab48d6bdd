//! Rendering Markdown as models write it.

use super::*;
use crate::frontend::tui::Theme;
use crate::project::Project;

const SAMPLE: &str = "# Title\n\nSome *text* with `code`, 漢字 and a [link](https://example.com).\n\n\
    1. one\n   - nested and long enough to wrap around\n2. two\n\n   ```rust\n   let a = 1;\n\n   ```\n\n   more\n\n\
    > quoted\n\n| a | long heading |\n|--:|---|\n| 1 | some words that must wrap in here |\n\n---\n\n\
    - [x] Vec<String>\n\n````\n```\n````\n```sh\nunclosed";

fn render<'a>(pieces: impl Iterator<Item = &'a str>) -> String {
    render_in(30, pieces)
}

/// Lays out after each piece, as the chat does, and checks that no row is cut off.
fn render_in<'a>(width: usize, pieces: impl Iterator<Item = &'a str>) -> String {
    let project = Project::discover(".".as_ref(), &[], &[]).unwrap();
    let mut cx = Cx::new("", Theme::dark(), project.into(), std::time::Instant::now());
    let mut document = Document::default();
    for piece in pieces {
        document.push(piece);
        document.blocks.iter_mut().for_each(|block| block.lay_out(width, &mut cx));
    }
    document.finish();
    let rows = |block: &mut Block| {
        block.lay_out(width, &mut cx);
        block.rows().iter().for_each(|row| assert!(row.width() <= width, "{row} in {width}"));
        block
            .rows()
            .iter()
            .map(|row| row.to_string().trim_end().to_owned() + "\n")
            .collect::<String>()
    };
    document.blocks.iter_mut().map(rows).collect::<Vec<_>>().join("\n")
}

#[test]
fn renders_the_same_however_it_is_split() {
    let whole = render([SAMPLE].into_iter());
    insta::with_settings!({ snapshot_path => "../../../../snapshots", prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!("markdown", whole);
    });
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..50 {
        assert_eq!(render(SAMPLE.split_inclusive(|_| rng.u8(..4) == 0)), whole);
    }
}

/// Text that looks like markup and is none.
const LITERALS: [&str; 48] = [
    "pkg/__init__.py",
    "__main__",
    "__init__ and __str__.",
    "self.__dict__",
    "snake_case_name",
    "src/_a_/b",
    "_private_.py",
    "a*b*c",
    "2**3**4",
    "x**2 + y**2",
    "a * b * c",
    "*.rs",
    "*.rs,*.py",
    "*.test.*",
    "src/*.rs and lib/*.rs",
    "**/*.rs",
    "**/target/**",
    "count(*) and sum(*)",
    "f(*args, **kwargs)",
    "Vec<T>",
    "Box<std::io::Error>",
    "<div class=\"a\">",
    "<!-- note -->",
    "<me@example.com>",
    "a && b &c;",
    "&amp; &lt;b&gt; &#27;",
    r".\_build",
    r"target\*",
    r"%APPDATA%\_x",
    r"C:\Users\me\.config\_cache\*.log",
    r"\\host\share",
    r"pkg\__init__.py",
    r"C:\temp\",
    r"^\d+\.\d+\(s\)$",
    r"\[x\]",
    "~5 to ~10",
    "5~10 and 20~30",
    "~old~",
    "~/a:~/b",
    "handlers[0](event)",
    "vec![1](2)",
    "[a]()",
    "[a](b \"title\")",
    "[^1]",
    "[^1]: note",
    "[docs]: https://example.com",
    ">= 3",
    "$5 and $6",
];

fn flat(markdown: &str) -> String {
    render_in(100, [markdown].into_iter()).trim_end().to_owned()
}

#[test]
fn text_that_only_looks_like_markup_keeps_every_character() {
    for literal in LITERALS {
        for text in [literal.to_owned(), format!("see {literal} here"), format!("{literal}\nnext")]
        {
            assert_eq!(flat(&text).replace("\n\n", "\n"), text);
        }
        assert_eq!(flat(&format!("- `{literal}`")), format!("• {literal}"));
    }
}

#[test]
fn markup_is_still_rendered() {
    for (markdown, shown) in [
        ("*a*, _b c_, **d**/**e** (***f***) ~~g~~ __h i__.", "a, b c, d/e (f) g h i."),
        (
            "**Note:** **`x`** **.env** **src/** **file**s 这是**重点**内容",
            "Note: x .env src/ files 这是重点内容",
        ),
        ("**pkg/__init__.py** and *well*-known", "pkg/__init__.py and well-known"),
        (r"snake\_case \* `a\|b`", r"snake_case * a\|b"),
        ("[a](b_c_d) ![e](f.png)", "a (b_c_d) e (f.png)"),
        ("3. a\n7. b\n7) c\n\n+ d", "3. a\n7. b\n\n7) c\n\n+ d"),
        ("42.", "42."),
        ("Use `&nbsp;` or `&#124;`, not &nbsp;.", "Use &nbsp; or &#124;, not &nbsp;."),
        ("```rust src/a.rs\nlet a;\n```", "rust src/a.rs\n│ let a;"),
        ("> ```src/a.rs\n> let a;", "▎ src/a.rs\n▎ let a;"),
        (">>> 1 + 1", ">>> 1 + 1"),
    ] {
        assert_eq!(flat(markdown), shown);
    }
}

#[test]
fn a_table_keeps_every_cell() {
    for (row, shown) in [
        (r"| `string \| null` | z |", "string | null │ z"),
        ("| `string | null` | z |", "string | null │ z"),
        ("| ``a || `b` `` | z |", "a || `b`  │ z"),
        (r"| a \| b | z |", "a | b │ z"),
        ("| a | b | **c** | z |", "a │ b | c | z"),
        ("a | b | z", "a │ b | z"),
        ("| a<br>b | z |", "a │ z\nb │"),
    ] {
        let table = flat(&format!("| h | i |\n|---|---|\n{row}"));
        assert_eq!(table.splitn(3, '\n').last(), Some(shown));
    }
    let wide = "|a|b|c|d|\n|-|-|-|-|\n|first|second|third|fourth|";
    assert_eq!(render([wide].into_iter()), "a: first\nb: second\nc: third\nd: fourth\n");
}

#[test]
fn rendering_drops_no_word() {
    const MARKS: [&str; 52] = [
        " ",
        " ",
        " ",
        "\n",
        "\n",
        "\n\n",
        "\n    ",
        "\n- ",
        "\n  - ",
        "\n1. ",
        "\n> ",
        "\n# ",
        "\n---\n",
        "\n===\n",
        "\n```\n",
        "\n```a.",
        "\n~~~\n",
        "\n|-|-|\n",
        "\n|",
        "|",
        "|",
        "|\n",
        r"\|",
        "*",
        "**",
        "_",
        "__",
        "~",
        "~~",
        "`",
        "``",
        "\\",
        "[",
        "]",
        "](",
        ")",
        "]: ",
        "![",
        "[^",
        "][",
        "<",
        ">",
        "</",
        "<!--",
        "-->",
        "://",
        "&",
        "\"",
        " \"",
        "\t",
        "\n- [x] ",
        "\n> > > > > > > > > > > > ",
    ];
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Each word is one letter that occurs once, so no wrapping can split it.
        let words = Vec::from_iter(('\u{4e00}'..).take(rng.usize(1..25)));
        let mut source = String::new();
        for &word in &words {
            source.extend((0..rng.usize(..4)).map(|_| MARKS[rng.usize(..MARKS.len())]));
            source.push(word);
        }
        let (width, odds) = (rng.usize(20..80), rng.u8(1..60));
        let shown = render_in(width, source.split_inclusive(|_| rng.u8(..odds) == 0));
        let lost: String = words.iter().filter(|&&word| !shown.contains(word)).collect();
        assert!(lost.is_empty(), "seed {seed}: {source:?} loses {lost}:\n{shown}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "seed {seed}: {shown:?}");
    }
}
