//! Which key a letter of another alphabet is on, so that shortcuts work without a change of layout.
//! The data is `assets/layouts.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

static LAYOUTS: LazyLock<Layouts> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/layouts.toml")).expect("the tests read this file")
});

#[derive(Deserialize)]
struct Layouts {
    us: String,
    others: Vec<String>,
}

/// What the key of `letter` gives in the US layout: `a` for `ф`, and `A` for `Ф`. `base` is the
/// terminal's own word on that.
///
/// A layout such as Dvorak moves ASCII letters to other keys, and there a letter means itself.
pub fn us_key(letter: char, base: Option<char>) -> Option<char> {
    if letter.is_ascii() && base.is_none() {
        return None;
    }
    let (Layouts { us, others }, lower) = (&*LAYOUTS, letter.to_lowercase().next()?);
    let pairs = others.iter().flat_map(|layout| layout.chars().zip(us.chars()));
    let mut keys = pairs.filter(|&(known, _)| known == lower).map(|(_, key)| key);
    let key = match base {
        None => keys.next()?,
        // Hebrew has punctuation on two letter keys, and French on the digits.
        Some(base) if letter.is_ascii() && !base.is_ascii_digit() => {
            keys.find(|&key| key == base)?
        }
        Some(base) => base,
    };
    Some(if letter.is_uppercase() { key.to_ascii_uppercase() } else { key })
}
