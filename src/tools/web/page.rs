//! Converting the bytes of a page to text that a model can read. HTML becomes Markdown.

use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use encoding_rs::{Encoding, UTF_8};
use htmd::element_handler::{Element, HandlerResult, Handlers};

use crate::util::text;

/// The nesting depth at which a page is cut off. Parsing HTML takes time that grows with the square
/// of its depth, and the conversion recurses.
const MAX_DEPTH: usize = 500;
/// The stack size of the thread that converts HTML.
const STACK: usize = 64 << 20;

/// Elements that are left out together with their content.
const SKIPPED: &str = "script style noscript template svg iframe object canvas nav img";
const TABLE_PARTS: [&str; 7] = ["table", "thead", "tbody", "tfoot", "tr", "th", "td"];
/// Elements that need no end tag.
const UNCLOSED: &str =
    "area base br col dd dt embed hr img input li link meta option p source td th tr track wbr";

/// Returns the text of `body`, and whether that is all of it. Fails for media and binary data.
/// `content_type` must be in lower case.
pub fn to_text(body: &[u8], content_type: &str) -> Result<(String, bool)> {
    let charset = content_type.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
    let encoding = charset.and_then(|name| Encoding::for_label(name.trim_matches('"').as_bytes()));
    let content = encoding.unwrap_or(UTF_8).decode(body).0;
    let is_media =
        ["image/", "audio/", "video/", "/pdf"].iter().any(|media| content_type.contains(media));
    ensure!(
        !is_media && !content.contains('\0'),
        "it is not text, but {}",
        text::one_line(content_type, 60)
    );
    if !content_type.contains("html") {
        return Ok((content.into_owned(), true));
    }
    let html = shallow_part(&content);
    let convert = || {
        let converter = htmd::HtmlToMarkdown::builder().skip_tags(SKIPPED.split(' ').collect());
        converter.add_handler(TABLE_PARTS.into(), table_part).build().convert(html)
    };
    let markdown = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, convert)?;
        anyhow::Ok(thread.join().map_err(|_| anyhow!("its HTML cannot be read"))??)
    })?;
    Ok((markdown, html.len() == content.len()))
}

/// Converts one element of a table, and keeps every cell in its column. The converter's own
/// handling of tables drops the header cell of a row.
fn table_part(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let content = handlers.walk_children_content(element.node, element.context);
    let content = content.trim();
    let markdown = match element.tag {
        "table" => format!("\n\n{content}\n\n"),
        "th" | "td" => format!("| {content} "),
        "tr" => format!("{content} |\n"),
        _ => format!("{content}\n"),
    };
    Some(markdown.into())
}

/// Returns `html` up to the first tag at which more than [`MAX_DEPTH`] elements are open. The depth
/// is estimated by a scan of the tags, because a real parse is the cost to be avoided.
fn shallow_part(html: &str) -> &str {
    let (mut open, mut depth) = (HashMap::<String, usize>::new(), 0);
    let mut inert_until = None;
    for (at, _) in html.match_indices('<') {
        let (before, tag) = html.split_at(at);
        let (is_end, rest) = match tag.strip_prefix("</") {
            Some(rest) => (true, rest),
            None => (false, tag.split_at(1).1),
        };
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next();
        let name = name.unwrap_or_default().to_ascii_lowercase();
        let is_element = name.starts_with(|c: char| c.is_ascii_alphabetic());
        // Comments and scripts may hold text that looks like unclosed tags, so they are skipped.
        inert_until = inert_until.filter(|&end| end > at);
        if inert_until.is_none() && tag.starts_with("<!--") {
            inert_until = Some(tag.find("-->").map_or(html.len(), |length| at + length));
        } else if inert_until.is_none() && name == "script" && !is_end {
            let closes = |(at, _): &(usize, &str)| {
                text::head(tag.split_at(*at).1, 8).eq_ignore_ascii_case("</script")
            };
            inert_until =
                Some(tag.match_indices("</").find(closes).map_or(html.len(), |it| at + it.0));
        }
        // Within SVG, unlike in HTML, a tag such as `<path/>` closes itself.
        let is_shape = name != "svg"
            && open.get("svg").is_some_and(|&count| count > 0)
            && text::head(rest, 4096).split('>').next().is_some_and(|it| it.ends_with('/'));
        if !is_element
            || inert_until.is_some()
            || is_shape
            || UNCLOSED.split(' ').any(|it| it == name)
        {
            continue;
        }
        let count = open.entry(name).or_default();
        if !is_end {
            (*count, depth) = (*count + 1, depth + 1);
        } else if *count > 0 {
            (*count, depth) = (*count - 1, depth - 1);
        }
        if depth > MAX_DEPTH {
            return before;
        }
    }
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rows_header_keeps_its_column() {
        let html = "<table><thead><tr><th>Option<th>Default<th>Max</thead>\n\
            <tr>\n<th>timeout</th> <td></td><td>600</td></tr></table>";
        let (text, _) = to_text(html.as_bytes(), "text/html").unwrap();
        let cells = |row: &str| row.split('|').map(str::trim).collect::<Vec<_>>().join(",");
        let rows: Vec<_> = text.lines().filter(|row| !row.is_empty()).map(cells).collect();
        assert_eq!(rows, [",Option,Default,Max,", ",timeout,,600,"]);
    }

    #[test]
    fn nothing_that_looks_like_a_script_hides_how_deep_a_page_is() {
        for start in ["<!-- <script> -->", "<script>'<script>'</SCRIPT>"] {
            let html = format!("{start}{}", "<div>".repeat(2 * MAX_DEPTH));
            assert_eq!(shallow_part(&html).matches("<div>").count(), MAX_DEPTH, "{start}");
        }
    }
}
