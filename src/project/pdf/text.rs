//! The text of a PDF. `hayro` interprets each page, and this file joins the glyphs that it draws
//! into words and lines.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, SoftMask, interpret_page,
};

use crate::util::text;

/// The most pages that are read at once.
const MAX_PAGES: usize = 500;
/// The size of a font in the units of its glyphs.
const EM: f64 = 1000.0;

/// The text of `pages`, counted from 1, with a heading for each page.
pub fn of(bytes: Vec<u8>, pages: RangeInclusive<usize>) -> Result<String> {
    let (pdf, cache) = (Pdf::new(bytes)?, InterpreterCache::new());
    let count = pdf.pages().len();
    ensure!(*pages.start() <= count, "it has only {}", text::count(count, "page"));
    let mut wanted = (1..).zip(pdf.pages().iter()).filter(|(number, _)| pages.contains(number));
    let mut all = String::new();
    for (number, page) in wanted.by_ref().take(MAX_PAGES) {
        let (area, settings) = (Rect::new(0.0, 0.0, 1.0, 1.0), Default::default());
        let mut context = Context::new(Affine::IDENTITY, area, &cache, pdf.xref(), settings);
        let mut drawn = PageText::default();
        interpret_page(page, &mut context, &mut drawn);
        all += &match drawn.text.trim() {
            "" => format!("[Page {number} of {count} has no text. It may be a picture]\n"),
            text => format!("[Page {number} of {count}]\n{text}\n"),
        };
    }
    all.extend(wanted.next().map(|(next, _)| format!("[Cut before page {next}. Give `pages`]\n")));
    Ok(all)
}

/// Collects the text of a page in the order in which it is drawn.
#[derive(Default)]
struct PageText {
    text: String,
    /// Where on the page the last glyph ended.
    pen: Point,
}

impl Device<'_> for PageText {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, _: &DrawMode) {
        for glyph in run.glyphs() {
            let to_page = props.transform * glyph.transform();
            // In the glyph's own units, the pen of a word that goes on is at the origin.
            let pen = to_page.inverse() * self.pen;
            if pen.y.abs() > 0.6 * EM {
                self.text.push('\n');
            } else if !(-0.15 * EM..EM).contains(&pen.x) && !self.text.ends_with(' ') {
                self.text.push(' ');
            }
            match glyph.as_unicode() {
                Some(BfString::String(letters)) => self.text += &letters,
                Some(BfString::Char(letter)) => self.text.push(letter),
                None => self.text.push(char::REPLACEMENT_CHARACTER),
            }
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            self.pen = to_page * Point::new(width.map_or(EM / 2.0, f64::from), 0.0);
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_transparency_group(&mut self) {}
}
