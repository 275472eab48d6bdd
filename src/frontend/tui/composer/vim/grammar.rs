//! Reading the keys of normal and visual mode as a command, such as `"a2dw`.

use std::iter::Peekable;
use std::slice::Iter;

/// A larger count is taken for this one.
const MAX_COUNT: usize = 99_999;

/// One key. A keymap or a keyboard layout can make it stand for another letter than it types.
#[derive(Debug, Clone, Copy)]
pub struct Stroke {
    /// The letter with which vim names the key's command.
    pub name: char,
    /// What is on the key in a Latin layout, which names a text object or a register.
    pub letter: char,
    /// What the key types, which `f` looks for and `r` writes.
    pub text: char,
}

/// A whole command.
#[derive(Debug, Clone, Copy)]
pub struct Action {
    pub register: Option<char>,
    pub count: Option<usize>,
    pub verb: Verb,
}

/// What a command does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Move(Motion),
    /// Selects an object in visual mode.
    Select(Object),
    Operate(Operator, Target),
    /// One of `i`, `I`, `a`, `A`, `o` and `O`.
    Insert(char),
    Put {
        is_before: bool,
    },
    /// `~`, which also moves on.
    SwitchCase,
    Visual {
        by_lines: bool,
    },
    OtherEnd,
    Undo,
    Redo,
    Repeat,
}

/// What is done to a stretch of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Delete,
    Change,
    Yank,
    Indent,
    Outdent,
    Lower,
    Upper,
    SwitchCase,
    Replace(char),
    Join {
        with_space: bool,
    },
    /// `p` and `P` in visual mode.
    PutOver {
        keeps_register: bool,
    },
}

impl Operator {
    /// Whether the operator acts on whole lines, whatever part of them is selected.
    pub fn takes_lines(self) -> bool {
        matches!(self, Self::Indent | Self::Outdent | Self::Join { .. })
    }
}

/// The text that an operator acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Motion(Motion),
    Object(Object),
    /// As many lines as the count says, as in `dd`.
    Lines,
    /// What visual mode has selected, or all of its lines.
    Selection {
        by_lines: bool,
    },
}

/// A way to move the caret.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Motion {
    Left,
    Right,
    Up,
    Down,
    /// `-` and `+`, which also go to the first word.
    LineAbove,
    LineBelow,
    LineStart,
    FirstWord,
    LineEnd,
    Column,
    Word {
        is_big: bool,
    },
    WordBack {
        is_big: bool,
    },
    WordEnd {
        is_big: bool,
    },
    WordEndBack {
        is_big: bool,
    },
    Find(Find),
    FindAgain {
        is_reversed: bool,
    },
    FirstLine,
    LastLine,
    Paragraph {
        is_back: bool,
    },
    Match,
}

/// `f`, `F`, `t` or `T`, with its letter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Find {
    pub letter: char,
    pub is_back: bool,
    pub stops_short: bool,
}

/// A text object: the `iw` of `ciw`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Object {
    pub kind: Kind,
    pub is_around: bool,
}

/// What a text object is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word { is_big: bool },
    Sentence,
    Paragraph,
    Quotes(char),
    Brackets(char, char),
}

/// Why keys are no command.
#[derive(Debug, PartialEq, Eq)]
pub enum Problem {
    Unfinished,
    Unknown,
}

pub fn parse(strokes: &[Stroke], is_visual: bool) -> Result<Action, Problem> {
    let mut reader = Reader { strokes: strokes.iter().peekable(), count: None };
    reader.read_count();
    let register = match reader.strokes.next_if(|stroke| stroke.name == '"') {
        Some(_) => Some(reader.next()?.letter),
        None => None,
    };
    reader.read_count();
    let verb = reader.verb(is_visual)?;
    Ok(Action { register, count: reader.count, verb })
}

struct Reader<'a> {
    strokes: Peekable<Iter<'a, Stroke>>,
    /// The product of the counts so far: `2d3w` deletes six words.
    count: Option<usize>,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Stroke, Problem> {
        self.strokes.next().copied().ok_or(Problem::Unfinished)
    }

    fn read_count(&mut self) {
        let mut number = 0;
        while let Some(digit) = self.strokes.peek().and_then(|stroke| stroke.name.to_digit(10))
            && (digit, number) != (0, 0)
        {
            number = (number * 10 + digit as usize).min(MAX_COUNT);
            self.strokes.next();
        }
        if number > 0 {
            self.count = Some(self.count.unwrap_or(1).saturating_mul(number).min(MAX_COUNT));
        }
    }

    /// Reads the name of a command, and whether a `g` came before it.
    fn name(&mut self) -> Result<(bool, char), Problem> {
        match self.next()?.name {
            'g' => Ok((true, self.next()?.name)),
            name => Ok((false, name)),
        }
    }

    fn verb(&mut self, is_visual: bool) -> Result<Verb, Problem> {
        use Operator::*;
        if is_visual && let Some(object) = self.object()? {
            return Ok(Verb::Select(object));
        }
        let name = self.name()?;
        let operator = match name {
            (false, 'd') => Delete,
            (false, 'c') => Change,
            (false, 'y') => Yank,
            (false, '>') => Indent,
            (false, '<') => Outdent,
            (true, 'u') => Lower,
            (true, 'U') => Upper,
            (true, '~') => SwitchCase,
            (false, 'r') => Replace(self.next()?.text),
            (has_g, 'J') => Join { with_space: !has_g },
            (false, mode @ ('v' | 'V')) => return Ok(Verb::Visual { by_lines: mode == 'V' }),
            (false, letter) if let Some(verb) = short_verb(letter, is_visual) => return Ok(verb),
            _ => return self.motion(name).map(Verb::Move),
        };
        let target = match operator {
            _ if is_visual => Target::Selection { by_lines: false },
            Replace(_) => Target::Motion(Motion::Right),
            Join { .. } => Target::Lines,
            _ => self.target(name)?,
        };
        Ok(Verb::Operate(operator, target))
    }

    /// Reads what follows the operator of this name.
    fn target(&mut self, operator: (bool, char)) -> Result<Target, Problem> {
        self.read_count();
        if let Some(object) = self.object()? {
            return Ok(Target::Object(object));
        }
        match self.name()? {
            name if [operator, (false, operator.1), (false, '_')].contains(&name) => {
                Ok(Target::Lines)
            }
            name => self.motion(name).map(Target::Motion),
        }
    }

    fn object(&mut self) -> Result<Option<Object>, Problem> {
        let Some(first) = self.strokes.next_if(|stroke| matches!(stroke.name, 'i' | 'a')) else {
            return Ok(None);
        };
        let is_around = first.name == 'a';
        let kind = match self.next()?.letter {
            letter @ ('w' | 'W') => Kind::Word { is_big: letter == 'W' },
            's' => Kind::Sentence,
            'p' => Kind::Paragraph,
            quote @ ('"' | '\'' | '`') => Kind::Quotes(quote),
            '(' | ')' | 'b' => Kind::Brackets('(', ')'),
            '{' | '}' | 'B' => Kind::Brackets('{', '}'),
            '[' | ']' => Kind::Brackets('[', ']'),
            '<' | '>' => Kind::Brackets('<', '>'),
            _ => return Err(Problem::Unknown),
        };
        Ok(Some(Object { kind, is_around }))
    }

    fn motion(&mut self, (has_g, letter): (bool, char)) -> Result<Motion, Problem> {
        let is_big = letter.is_uppercase();
        Ok(match (has_g, letter) {
            (false, 'h') => Motion::Left,
            (false, 'l') => Motion::Right,
            (_, 'k') => Motion::Up,
            (_, 'j') => Motion::Down,
            (false, '-') => Motion::LineAbove,
            (false, '+') => Motion::LineBelow,
            (false, '0') => Motion::LineStart,
            (false, '^' | '_') => Motion::FirstWord,
            (false, '$') => Motion::LineEnd,
            (false, '|') => Motion::Column,
            (false, 'w' | 'W') => Motion::Word { is_big },
            (false, 'b' | 'B') => Motion::WordBack { is_big },
            (false, 'e' | 'E') => Motion::WordEnd { is_big },
            (true, 'e' | 'E') => Motion::WordEndBack { is_big },
            (false, 'f' | 'F' | 't' | 'T') => Motion::Find(Find {
                letter: self.next()?.text,
                is_back: letter.is_uppercase(),
                stops_short: matches!(letter, 't' | 'T'),
            }),
            (false, ';' | ',') => Motion::FindAgain { is_reversed: letter == ',' },
            (true, 'g') => Motion::FirstLine,
            (false, 'G') => Motion::LastLine,
            (false, '{' | '}') => Motion::Paragraph { is_back: letter == '{' },
            (false, '%') => Motion::Match,
            _ => return Err(Problem::Unknown),
        })
    }
}

/// The command that is whole in one `letter`.
fn short_verb(letter: char, is_visual: bool) -> Option<Verb> {
    use Operator::*;
    let over = |operator, motion| Verb::Operate(operator, Target::Motion(motion));
    let on_selection = |operator| Verb::Operate(operator, Target::Selection { by_lines: false });
    let on_its_lines = |operator| Verb::Operate(operator, Target::Selection { by_lines: true });
    Some(match (is_visual, letter) {
        (false, 'x') => over(Delete, Motion::Right),
        (false, 'X') => over(Delete, Motion::Left),
        (false, 's') => over(Change, Motion::Right),
        (false, 'D') => over(Delete, Motion::LineEnd),
        (false, 'C') => over(Change, Motion::LineEnd),
        (false, 'S') => Verb::Operate(Change, Target::Lines),
        (false, 'Y') => Verb::Operate(Yank, Target::Lines),
        (false, 'i' | 'I' | 'a' | 'A' | 'o' | 'O') => Verb::Insert(letter),
        (false, 'p' | 'P') => Verb::Put { is_before: letter == 'P' },
        (false, '~') => Verb::SwitchCase,
        (false, 'u') => Verb::Undo,
        (false, 'U') => Verb::Redo,
        (false, '.') => Verb::Repeat,
        (true, 'x') => on_selection(Delete),
        (true, 's') => on_selection(Change),
        (true, 'u') => on_selection(Lower),
        (true, 'U') => on_selection(Upper),
        (true, '~') => on_selection(SwitchCase),
        (true, 'p' | 'P') => on_selection(PutOver { keeps_register: letter == 'P' }),
        (true, 'X' | 'D') => on_its_lines(Delete),
        (true, 'C' | 'S' | 'R') => on_its_lines(Change),
        (true, 'Y') => on_its_lines(Yank),
        (true, 'o' | 'O') => Verb::OtherEnd,
        _ => return None,
    })
}
