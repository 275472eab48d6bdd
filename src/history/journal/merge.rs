//! Three-way merge of text by lines, which preserves line ends, encoding and the final newline.
//!
//! The diffs come from `similar`, but its `TextMerge` is not used. Like git, `TextMerge` joins
//! edits that touch into one conflict, whereas `docs/journal.md` promises that a rewind keeps the
//! user's edit of the very next line. With the base `a b`, one side's `A b` and the other's `a B`
//! (a letter is a line), `TextMerge` reports a conflict and [`merge`] gives `A B`.

use std::ops::Range;

use similar::{Algorithm, DiffOp};

/// The result of a merge.
pub struct Merged {
    pub bytes: Vec<u8>,
    pub conflict: bool,
}

/// Applies to `ours` the edits that lead from `base` to `theirs`. Where both sides changed the same
/// lines, or any part of a binary file, `theirs` wins and the result is marked as a conflict.
///
/// Unlike diff3, edits of neighbouring lines do not conflict unless their order is in doubt.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8]) -> Merged {
    merge_with(base, ours, theirs, None)
}

/// Like [`merge`], but a conflict keeps both sides, each after one of the `markers` and before the
/// next. The texts must not be UTF-16.
pub fn merge_marking(base: &[u8], ours: &[u8], theirs: &[u8], markers: [&str; 3]) -> Merged {
    merge_with(base, ours, theirs, Some(markers.map(str::as_bytes)))
}

/// Whether `content` is text, and so can be merged with other edits.
pub fn is_mergeable(content: &[u8]) -> bool {
    line_feed([content; 3]).is_some()
}

fn merge_with(base: &[u8], ours: &[u8], theirs: &[u8], markers: Option<[Line<'_>; 3]>) -> Merged {
    let sides = [base, ours, theirs];
    let Some(line_feed) = line_feed(sides) else {
        return Merged { bytes: theirs.to_vec(), conflict: true };
    };
    let [base, ours, theirs] = sides.map(|text| lines(text, line_feed));
    let mut edits = edits(&base, &ours, Side::Ours);
    edits.extend(self::edits(&base, &theirs, Side::Theirs));
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));

    let (mut lines, mut conflict, mut done) = (Vec::new(), false, 0);
    let mut rest = edits.as_slice();
    while let Some((cluster, range)) = next_cluster(&mut rest) {
        let [ours, theirs] = [Side::Ours, Side::Theirs].map(|it| apply(&base, &range, cluster, it));
        let collides = ours.is_some() && theirs.is_some() && ours != theirs;
        conflict |= collides;
        lines.extend(&base[done..range.start]);
        if let Some([start, middle, end]) = markers.filter(|_| collides) {
            let [ours, theirs] = [ours, theirs].map(Option::unwrap_or_default);
            lines.extend([&[start], &ours[..], &[middle], &theirs, &[end]].concat());
        } else if let (Some(ours), Some(theirs)) = (&ours, &theirs)
            && [ours.len(), theirs.len()] == [range.len(); 2]
        {
            // Both sides replaced line for line, so our lines beside the conflict can stay.
            let sides = base[range.clone()].iter().zip(ours).zip(theirs);
            lines.extend(
                sides.map(|((base, ours), theirs)| if theirs == base { ours } else { theirs }),
            );
        } else {
            lines.extend(theirs.or(ours).into_iter().flatten());
        }
        done = range.end;
    }
    lines.extend(&base[done..]);
    Merged { bytes: lines.join(line_feed), conflict }
}

type Line<'a> = &'a [u8];

/// The bytes of a line feed in the encoding that all `texts` share. `None` if any text is binary.
fn line_feed(texts: [&[u8]; 3]) -> Option<&'static [u8]> {
    let are_utf16 = |bom| texts.iter().all(|it| it.starts_with(bom) && it.len().is_multiple_of(2));
    if are_utf16(b"\xff\xfe") {
        Some(b"\n\0")
    } else if are_utf16(b"\xfe\xff") {
        Some(b"\0\n")
    } else {
        texts.iter().all(|text| !text.contains(&0)).then_some(b"\n")
    }
}

/// Splits `text` into lines. A line feed counts as a separator and not as a terminator, so a last
/// line without one is like any other line, and no merge can run two lines together.
fn lines<'a>(text: &'a [u8], line_feed: &[u8]) -> Vec<Line<'a>> {
    let (mut lines, mut start) = (Vec::new(), 0);
    for (index, unit) in text.chunks_exact(line_feed.len()).enumerate() {
        if unit == line_feed {
            lines.push(&text[start..index * unit.len()]);
            start = (index + 1) * unit.len();
        }
    }
    lines.push(&text[start..]);
    lines
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Ours,
    Theirs,
}

/// A range of the base's lines, and the lines that one side has in their place.
struct Edit<'a> {
    side: Side,
    range: Range<usize>,
    lines: &'a [Line<'a>],
}

impl Edit<'_> {
    /// Whether `later`, which starts no earlier, cannot be applied apart from this edit.
    fn collides(&self, later: &Self) -> bool {
        let is_text = |line: &&Line<'_>| line.iter().any(u8::is_ascii_alphanumeric);
        // Both sides may have added the same line, which must not come out twice.
        let repeats = || {
            let ends = [self.lines.first(), self.lines.last()].into_iter().flatten();
            let later_ends = [later.lines.first(), later.lines.last()].into_iter().flatten();
            ends.filter(is_text).any(|line| later.lines.contains(line))
                || later_ends.filter(is_text).any(|line| self.lines.contains(line))
        };
        let both_insert = self.range.is_empty() && later.range.is_empty();
        later.range.start < self.range.end
            || (later.range.start == self.range.end && (both_insert || repeats()))
    }
}

/// The edits from `base` to `changed`, with at least one unchanged line between any two.
fn edits<'a>(base: &[Line<'a>], changed: &'a [Line<'a>], side: Side) -> Vec<Edit<'a>> {
    let ops = similar::capture_diff_slices(Algorithm::Myers, base, changed);
    let is_equal = |op: &DiffOp| matches!(op, DiffOp::Equal { .. });
    let (mut edits, mut old, mut new) = (Vec::new(), 0, 0);
    for run in ops.chunk_by(|a, b| is_equal(a) == is_equal(b)) {
        let old_end = old + run.iter().map(|op| op.old_range().len()).sum::<usize>();
        let new_end = new + run.iter().map(|op| op.new_range().len()).sum::<usize>();
        if !run.iter().all(is_equal) {
            edits.push(Edit { side, range: old..old_end, lines: &changed[new..new_end] });
        }
        (old, new) = (old_end, new_end);
    }
    edits
}

/// Removes the next run of colliding edits from `rest`. Returns that run, and the range of the
/// base's lines that it spans.
fn next_cluster<'a, 'b>(rest: &mut &'b [Edit<'a>]) -> Option<(&'b [Edit<'a>], Range<usize>)> {
    let first = rest.first()?;
    let (mut furthest, mut length) = (first, 1);
    while let Some(next) = rest.get(length).filter(|next| furthest.collides(next)) {
        if next.range.end >= furthest.range.end {
            furthest = next;
        }
        length += 1;
    }
    Some((rest.split_off(..length)?, first.range.start..furthest.range.end))
}

/// One side's version of the base's lines in `range`. `None` if that side has no edit in `cluster`.
fn apply<'a>(
    base: &[Line<'a>],
    range: &Range<usize>,
    cluster: &[Edit<'a>],
    side: Side,
) -> Option<Vec<Line<'a>>> {
    let mut edits = cluster.iter().filter(|edit| edit.side == side).peekable();
    edits.peek()?;
    let (mut lines, mut done) = (Vec::new(), range.start);
    for edit in edits {
        lines.extend(&base[done..edit.range.start]);
        lines.extend(edit.lines);
        done = edit.range.end;
    }
    lines.extend(&base[done..range.end]);
    Some(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clean(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let merged = merge(base.as_bytes(), ours.as_bytes(), theirs.as_bytes());
        (!merged.conflict).then(|| String::from_utf8(merged.bytes).unwrap())
    }

    #[test]
    fn merges_what_has_one_reading() {
        for [base, ours, theirs, expected] in [
            ["a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"],
            ["a\nb\n", "a\nnew\nb\n", "A\nb\n", "A\nnew\nb\n"],
            ["a\nb\n", "a\nnew\nb\n", "a\n", "a\nnew\n"],
            ["a", "a\nb", "A", "A\nb"],
            ["a\nb", "a\nb\n", "A\nb", "A\nb\n"],
            ["a\r\nb\nc\r\n", "a\r\nb\nC\r\n", "a\r\nB\nc\r\n", "a\r\nB\nC\r\n"],
            ["a\nb\nc\n", "A\nb\nC\n", "A\nb\nc\n", "A\nb\nC\n"],
            [
                "f {\n}\n\ng {\n}\n",
                "f {\n}\n\ng {\n}\n\nh {\n}\n",
                "f {\n}\n",
                "f {\n}\n\nh {\n}\n",
            ],
        ] {
            assert_eq!(clean(base, ours, theirs).as_deref(), Some(expected));
            assert_eq!(clean(base, theirs, ours).as_deref(), Some(expected));
        }
    }

    #[test]
    fn conflicts_where_there_are_two() {
        for [base, ours, theirs] in [
            ["a\n", "b\n", "c\n"],
            ["a\nz\n", "a\nb\nz\n", "a\nc\nz\n"],
            ["a\nb\nc\n", "a\nb\nnew\nc\n", "a\n"],
            ["a\nz\n", "a\nback\nZ\n", "a\nback\nz\n"],
            ["a\0\nb\n", "A\0\nb\n", "a\0\nB\n"],
        ] {
            assert_eq!(clean(base, ours, theirs), None, "{ours:?}");
            assert_eq!(clean(base, theirs, ours), None, "{ours:?}");
        }
    }

    #[test]
    fn a_conflict_costs_only_its_own_lines() {
        assert_eq!(merge(b"a\nb\nc\n", b"1\nb\n3\n", b"A\nb\nc\n").bytes, b"A\nb\n3\n");
        assert_eq!(merge(b"a\nb\nc\n", b"1\n2\n3\n", b"A\nb\nc\n").bytes, b"A\n2\n3\n");
    }

    #[test]
    fn one_sides_edits_come_through_however_lines_repeat() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let [base, ours, theirs] = [(); 3].map(|()| {
                String::from_iter(
                    (0..rng.usize(..10)).filter_map(|_| rng.choice(["a\n", "\n", "b"])),
                )
            });
            for (a, b) in [(&base, &ours), (&ours, &base), (&ours, &ours)] {
                assert_eq!(clean(&base, a, b).as_ref(), Some(&ours));
            }
            assert_eq!(clean(&base, &ours, &theirs), clean(&base, &theirs, &ours));
        }
    }

    #[test]
    fn utf16_is_text() {
        for encode in [u16::to_le_bytes, u16::to_be_bytes] {
            // U+0A0A is spelled with the byte of a line feed.
            let [base, ours, theirs, expected] = ["ਊ\nb\nc", "ਊ\nb\nC", "ਊ\nB\nc", "ਊ\nB\nC"]
                .map(|it| Vec::from_iter(format!("\u{feff}{it}").encode_utf16().flat_map(encode)));
            let merged = merge(&base, &ours, &theirs);
            assert_eq!((merged.bytes, merged.conflict), (expected, false));
        }
    }

    #[test]
    fn edits_of_different_lines_all_survive_byte_for_byte() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let [mut base, mut ours, mut theirs, mut expected] = [const { Vec::new() }; 4];
            for number in 0..rng.u8(..12) {
                let end = rng.choice([&b"\n"[..], b"\r\n", b"\xe9\n"]).unwrap();
                let line = |tag: u8| [&[tag, b'a' + number], end].concat();
                let edited: Vec<_> = (0..rng.u8(..3)).flat_map(|it| line(b'1' + it)).collect();
                let editor = rng.u8(..3);
                base.extend(line(b'0'));
                ours.extend(if editor == 1 { edited.clone() } else { line(b'0') });
                theirs.extend(if editor == 2 { edited.clone() } else { line(b'0') });
                expected.extend(if editor == 0 { line(b'0') } else { edited });
            }
            let merged = merge(&base, &ours, &theirs);
            assert_eq!((merged.bytes, merged.conflict), (expected, false));
        }
    }
}
