//! Reading the files and images that the user attaches to a prompt. Each is checked, and an image
//! is made small enough for any provider.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbaImage};
use serde::{Deserialize, Serialize};

use super::{Notebook, Project, TextFile, pdf};
use crate::project;
use crate::protocol::Image;
use crate::util::text;

/// How many files and images one prompt may carry.
pub const MAX_COUNT: usize = 20;
const MAX_TEXT: usize = 1 << 20;
/// The longest side of an image, in pixels. Providers scale a larger image down, or refuse it.
const MAX_SIDE: u32 = 1568;
/// The largest image, in bytes. Base64 adds a third, and the result is still under every provider's
/// limit.
const MAX_IMAGE: usize = 3 << 20;

/// A file that the user attached to a prompt, with the content that it had then.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// The path as the user gave it.
    pub path: PathBuf,
    pub content: Content,
}

/// What an attachment holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Image),
    /// The content was deleted by `belay files remove`.
    Removed,
}

impl Attachment {
    /// Reads the file at `path`. The content decides whether it is text or an image, and the name
    /// does not.
    pub fn read(project: &Project, path: &Path) -> Result<Self> {
        let content = || {
            let bytes = read_bytes(project, path)?;
            if format_of(&bytes).is_some() {
                return fit(bytes).map(Content::Image);
            }
            let content = if pdf::is_pdf(&bytes) {
                pdf::text_of(bytes, 1..=usize::MAX)?
            } else {
                let file = TextFile::decode(&bytes);
                let file =
                    file.context("it is not text, a PDF, or a PNG, JPEG, GIF or WebP image")?;
                Notebook::cells_or_text(path, &file)
            };
            let (size, limit) = (text::bytes(content.len() as u64), text::bytes(MAX_TEXT as u64));
            ensure!(content.len() <= MAX_TEXT, "it is {size}, over the limit of {limit} for text");
            Ok(Content::Text(content.replace("\r\n", "\n")))
        };
        let content = content().with_context(|| format!("cannot attach {}", path.display()))?;
        Ok(Self { path: path.to_owned(), content })
    }
}

/// Reads a file that the user named. The file may be outside the project, but must not be
/// sensitive.
pub fn read_bytes(project: &Project, path: &Path) -> Result<Vec<u8>> {
    ensure!(
        !project.names_sensitive(path),
        "it is a sensitive path (secrets, keys, .git or Belay's own data) and is closed"
    );
    let file = project.cwd().join(path);
    match (project::read_file(&file)?, project.origin().zip(file.strip_prefix(project.root()).ok()))
    {
        // A worktree has no copy of what git ignores, such as a log.
        (None, Some((origin, name))) => read_bytes(origin, name),
        (bytes, _) => bytes.context("there is no such file"),
    }
}

/// The format of an image, if Belay reads it.
pub fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled)
}

/// A pasted image, checked and scaled as an attached one is.
pub fn fit_pasted(image: &Image) -> Result<Image> {
    let fitted = || fit(BASE64_STANDARD.decode(&image.base64)?);
    fitted().context("cannot attach the pasted image")
}

/// Scales and encodes raw pixels, such as those from a clipboard.
pub fn fit_pixels(pixels: RgbaImage) -> Result<Image> {
    shrink(pixels.into(), Orientation::NoTransforms, ImageFormat::Png)
}

/// Checks an encoded image, and converts it if a provider might not accept it as it is.
pub fn fit(bytes: Vec<u8>) -> Result<Image> {
    let format = format_of(&bytes).context("it is not a PNG, JPEG, GIF or WebP image")?;
    let (picture, orientation) =
        decode(&bytes, format).context("the image is damaged or too large to read")?;
    // Some providers refuse GIFs, and some ignore a photo's orientation.
    let is_plain = format != ImageFormat::Gif && orientation == Orientation::NoTransforms;
    if is_plain && !is_large(&picture) && bytes.len() <= MAX_IMAGE {
        return Ok(encoded(&bytes, format));
    }
    shrink(picture, orientation, format)
}

fn is_large(picture: &DynamicImage) -> bool {
    picture.width().max(picture.height()) > MAX_SIDE
}

/// Scales the picture down if it is large, and turns it upright. The result is a PNG, unless the
/// original was a JPEG or the PNG would be too large: then it is a JPEG.
fn shrink(
    mut picture: DynamicImage,
    orientation: Orientation,
    format: ImageFormat,
) -> Result<Image> {
    if is_large(&picture) {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    picture.apply_orientation(orientation);
    let mut bytes = Vec::new();
    if format != ImageFormat::Jpeg {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_IMAGE {
            return Ok(encoded(&bytes, ImageFormat::Png));
        }
        bytes.clear();
    }
    picture.into_rgb8().write_to(&mut Cursor::new(&mut bytes), ImageFormat::Jpeg)?;
    Ok(encoded(&bytes, ImageFormat::Jpeg))
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation)> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

fn encoded(bytes: &[u8], format: ImageFormat) -> Image {
    Image { media_type: format.to_mime_type().to_owned(), base64: BASE64_STANDARD.encode(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_picture_is_scaled_down_in_proportion() {
        let png =
            BASE64_STANDARD.decode(fit_pixels(RgbaImage::new(3136, 20)).unwrap().base64).unwrap();
        let picture = image::load_from_memory(&png).unwrap();
        assert_eq!((picture.width(), picture.height()), (1568, 10));
    }
}
