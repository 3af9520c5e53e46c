//! Text for the everyday regular expressions: literals, classes, groups, choices and repeats.
//!
//! It is a guess, which the caller checks against the real pattern.

use std::{iter::Peekable, str::Chars};

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

const MAX_NESTING: usize = 16;
const MAX_BYTES: usize = 10_000;

/// `stretch` is how often to repeat what has no upper limit, at least.
pub fn matching(pattern: &str, stretch: usize, rng: &mut StdRng) -> Option<String> {
    Writer { pattern: pattern.chars().peekable(), stretch, rng }.group(0)
}

struct Writer<'a> {
    pattern: Peekable<Chars<'a>>,
    stretch: usize,
    rng: &'a mut StdRng,
}

impl Writer<'_> {
    /// One of the choices up to the closing bracket, or up to the end.
    fn group(&mut self, nesting: usize) -> Option<String> {
        let (mut choices, mut text) = (Vec::new(), String::new());
        while let Some(character) = self.pattern.next() {
            let options = match character {
                ')' => break,
                '^' | '$' => continue,
                '|' => {
                    choices.push(std::mem::take(&mut text));
                    continue;
                }
                '(' if nesting >= MAX_NESTING => return None,
                '(' => {
                    if self.pattern.next_if_eq(&'?').is_some() {
                        self.pattern.next_if_eq(&':')?;
                    }
                    vec![self.group(nesting + 1)?]
                }
                '[' => texts(self.class()?),
                '\\' => texts(escaped(self.pattern.next()?)),
                '.' => texts(('a'..='z').collect()),
                literal => vec![literal.to_string()],
            };
            for _ in 0..self.repeats()? {
                text.push_str(options.choose(self.rng)?);
                if text.len() > MAX_BYTES {
                    return None;
                }
            }
        }
        choices.push(text);
        choices.choose(self.rng).cloned()
    }

    fn class(&mut self) -> Option<Vec<char>> {
        let (negated, mut members) = (self.pattern.next_if_eq(&'^').is_some(), Vec::new());
        loop {
            match (self.pattern.next()?, members.last().copied()) {
                (']', _) => break,
                ('\\', _) => members.extend(escaped(self.pattern.next()?)),
                ('-', Some(from)) if self.pattern.peek() != Some(&']') => {
                    members.extend((from..=self.pattern.next()?).skip(1).take(128));
                }
                (member, _) => members.push(member),
            }
        }
        Some(if negated {
            escaped('w').into_iter().filter(|other| !members.contains(other)).collect()
        } else {
            members
        })
    }

    fn repeats(&mut self) -> Option<usize> {
        let (least, most) = match self.pattern.next_if(|next| matches!(next, '?' | '*' | '+' | '{')) {
            None => return Some(1),
            Some('?') => (0, Some(1)),
            Some('{') => {
                let range: String = self.pattern.by_ref().take_while(|next| *next != '}').collect();
                let (least, most) = range.split_once(',').unwrap_or((&range, &range));
                (least.parse().ok().filter(|least| *least <= MAX_BYTES)?, most.parse().ok())
            }
            Some(_) => (1, None),
        };
        // Lazy or greedy, a repeat matches the same texts.
        self.pattern.next_if_eq(&'?');
        let count = least.max(self.stretch) + self.rng.random_range(0..4);
        Some(most.map_or(count, |most| count.min(most)))
    }
}

fn escaped(character: char) -> Vec<char> {
    match character {
        'd' => ('0'..='9').collect(),
        'w' | 'S' => ('a'..='z').chain('A'..='Z').chain('0'..='9').collect(),
        'D' => ('a'..='z').collect(),
        's' | 'W' => vec![' '],
        literal => vec![literal],
    }
}

fn texts(characters: Vec<char>) -> Vec<String> {
    characters.into_iter().map(String::from).collect()
}
