//! Tests of editing and overwriting text files.

use super::*;

fn try_edit(file: &[u8], old: &str, new: &str) -> Result<Vec<u8>, EditError> {
    TextFile::decode(file)
        .unwrap()
        .edit(old, new, false, |_| true)
        .map(|edited| edited.file.encode())
}

fn edit(file: &str, old: &str, new: &str) -> String {
    String::from_utf8(try_edit(file.as_bytes(), old, new).unwrap()).unwrap()
}

fn overwrite(file: &str, content: &str) -> String {
    let file = TextFile::decode(file.as_bytes()).unwrap();
    String::from_utf8(file.overwrite(content).unwrap().encode()).unwrap()
}

#[test]
fn new_lines_take_the_ending_of_their_place() {
    assert_eq!(edit("a\r\nb\r\n", "a", "x\ny"), "x\r\ny\r\nb\r\n");
    assert_eq!(edit("a\r\nb", "b", "x\ny"), "a\r\nx\r\ny");
    assert_eq!(edit("a\nb\n", "a\r\nb", "x\r\ny"), "x\ny\n");
    assert_eq!(edit("a\r\nb\r\n", "\nb", "\nc"), "a\r\nc\r\n");
}

#[test]
fn untouched_lines_keep_their_own_endings() {
    assert_eq!(edit("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nx\nc\nd"), "a\r\nb\nx\nc\r\nd\n");
    assert_eq!(overwrite("a\r\nb\nc\r\nd\n", "A\nb\nc\nd\n"), "A\r\nb\nc\r\nd\n");
}

#[test]
fn bytes_in_other_encodings_survive() {
    let foreign: [&[u8]; 3] = [b"\xe9", b"\xd6\xd0\xce\xc4", b"\x95\x5c\x8e\xa6"];
    for line in foreign {
        let file = [b"n=1\n", line, b"\n"].concat();
        assert_eq!(try_edit(&file, "1", "2").unwrap(), [b"n=2\n", line, b"\n"].concat());
        assert_eq!(try_edit(&file, "1", "é"), Err(EditError::UnknownEncoding));
        let file = TextFile::decode(&file).unwrap();
        assert_eq!(file.overwrite(&file.text()), Err(EditError::UnknownEncoding));
    }
}

#[test]
fn utf16_is_edited_as_utf16() {
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf16 = |text: &str| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let edited = try_edit(&utf16("\u{feff}n=1\r\né🦀\r\n"), "1", "漢").unwrap();
        assert_eq!(edited, utf16("\u{feff}n=漢\r\né🦀\r\n"));
    }
}

#[test]
fn the_bom_and_the_tail_stay() {
    for (file, wanted) in
        [("\u{feff}a\nb\n", "\u{feff}x\nb\n"), ("a\nb", "x\nb"), ("a\nb\n\n\n", "x\nb\n\n\n")]
    {
        assert_eq!(edit(file, "a", "x"), wanted);
        assert_eq!(edit(file, " a\n b\n", " x\n b\n"), wanted);
        assert_eq!(overwrite(file, "x\nb\n"), wanted);
    }
}

#[test]
fn spaces_match_tabs_and_are_turned_into_them() {
    let file = "func f() {\n\tif a {\n\t\tb()\n\t}\n}\n";
    let new = "    if a {\n        for {\n            c()\n        }\n    }";
    assert_eq!(
        edit(file, "    if a {\n        b()\n    }", new),
        "func f() {\n\tif a {\n\t\tfor {\n\t\t\tc()\n\t\t}\n\t}\n}\n"
    );
    assert_eq!(
        edit(file, "    b()", "    if c {\n      d()\n    }"),
        "func f() {\n\tif a {\n\t\tif c {\n\t\t\td()\n\t\t}\n\t}\n}\n"
    );
}

#[test]
fn text_quoted_without_its_indent_is_put_back_at_its_depth() {
    let file = "class A:\n    def f():\n        return 1\n";
    assert_eq!(
        edit(file, "def f():\n    return 1", "def f():\n    if x:\n        return 2"),
        "class A:\n    def f():\n        if x:\n            return 2\n"
    );
}

#[test]
fn a_loose_match_can_be_deleted_whole() {
    assert_eq!(edit("a\n\tb\nc\n", "    b\n", ""), "a\nc\n");
}

#[test]
fn different_tokens_miss_and_show_the_nearest_lines() {
    let file = b"use x;\n\nfn add(a: u8) {\n    a + 1\n}\n";
    let missed = try_edit(file, "fn add(a: u8) {\n    invented()\n}", "x").unwrap_err().to_string();
    assert!(missed.contains("from line 2, are:\n\nfn add(a: u8) {\n    a + 1\n}"), "{missed}");
    assert!(matches!(try_edit(b"let ab;\n", "let a b;", "x"), Err(EditError::Missing(_))));
}

#[test]
fn several_matches_are_named_by_line() {
    assert_eq!(try_edit(b"x\ny\nx\n", "x", "z"), Err(EditError::Ambiguous("1, 3".into())));
    assert_eq!(try_edit(b"\tx\n\t\tx\n", "  x", "z"), Err(EditError::Ambiguous("1, 2".into())));
    assert_eq!(try_edit(b"}\n}\n}\n", "}\n}", "z"), Err(EditError::Ambiguous("1, 2".into())));
    let all =
        TextFile::decode(b"x\r\ny\nx\n").unwrap().edit("x", "1\n2", true, |_| true).unwrap().file;
    assert_eq!(all.encode(), b"1\r\n2\r\ny\n1\n2\n");
}

#[test]
fn an_edit_changes_no_byte_outside_its_match() {
    let parts: [&[u8]; 8] = [b"a", b" ", b"\t", b"\n", b"\r\n", b"\r", b"\xe9", "漢".as_bytes()];
    let mut rng = fastrand::Rng::with_seed(11);
    for _ in 0..2000 {
        let [before, after] = [(); 2].map(|()| {
            (0..rng.usize(..9)).filter_map(|_| rng.choice(parts)).collect::<Vec<_>>().concat()
        });
        let edited = try_edit(&[&before, &b"<OLD"[..], &after].concat(), "<OLD", "x\ny").unwrap();
        let middle =
            edited.strip_prefix(&before[..]).and_then(|rest| rest.strip_suffix(&after[..]));
        assert!(matches!(middle, Some(b"x\ny" | b"x\r\ny")), "{before:?} {after:?} {edited:?}");
    }
}

#[test]
fn an_edit_that_was_made_already_is_called_so() {
    assert!(matches!(try_edit(b"port = 9090\n", "8080", "9090"), Err(EditError::Made(_))));
}

#[test]
fn whitespace_that_carries_meaning_is_not_forgiven() {
    assert!(try_edit(b"b - -c\n", "b--c", "x").is_err());
    assert!(try_edit(b"f(\"a  b\")\n", "f(\"a b\")", "x").is_err());
    assert_eq!(edit("f(a,b)\n", "f(a, b)", "g()"), "g()\n");
}

#[test]
fn the_second_half_of_a_character_is_no_match() {
    assert_eq!(try_edit(b"\x95\x5c\n", "\\", "/"), Err(EditError::MidCharacter));
}

#[test]
fn misquoted_spacing_does_not_get_into_a_changed_line() {
    assert_eq!(edit("a = 1\nb = 2\n", "a  = 1\nb  = 2", "a  = 9\nb  = 2"), "a = 9\nb = 2\n");
    assert_eq!(edit("a    = 1\n", "a = 1", "a = 9"), "a    = 9\n");
    assert_eq!(edit("a = 1\n", "a  = 1", "a   = 1"), "a   = 1\n");
}
