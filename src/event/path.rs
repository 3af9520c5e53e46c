//! Field paths such as `customer.id` and `items[].sku`.

use std::{borrow::Cow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Member(String),
    /// `[]`: every element of an array.
    Items,
}

impl Step {
    /// What a name in a rule or a message stands for. A number picks an element.
    pub fn named(name: &str) -> Self {
        if name.parse::<usize>().is_ok() { Self::Items } else { Self::Member(name.into()) }
    }
}

/// A place in a payload. The empty path, written `*`, is the whole payload.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(pub Vec<Step>);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a field path; write it like `customer.id` or `items[].sku`, with `\\` before a literal dot")]
pub struct BadPath(String);

impl FieldPath {
    pub fn whole() -> Self {
        Self::default()
    }

    pub fn is_whole(&self) -> bool {
        self.0.is_empty()
    }

    pub fn child(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn member(&self, name: &str) -> Self {
        self.child(Step::Member(name.to_owned()))
    }

    /// The top-level member that the path starts in.
    pub fn head(&self) -> Option<&str> {
        match self.0.first()? {
            Step::Member(name) => Some(name),
            Step::Items => None,
        }
    }

    /// Whether `other` is this field or lies inside it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// Whether a change to one of the two is a change to the other. Either may leave out `[]`, as `fields` may.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|path| path.0.iter().filter(|step| **step != Step::Items));
        own.zip(others).all(|(own, other)| own == other)
    }

    /// The member names, when the path names one value and not an array's elements.
    pub fn members(&self) -> Option<Vec<String>> {
        self.0.iter().map(|step| if let Step::Member(name) = step { Some(name.clone()) } else { None }).collect()
    }
}

impl FromStr for FieldPath {
    type Err = BadPath;

    fn from_str(text: &str) -> Result<Self, BadPath> {
        if text == "*" {
            return Ok(Self::whole());
        }
        let bad = || BadPath(text.to_owned());
        let (mut steps, mut characters) = (Vec::new(), text.chars());
        // `None` straight after `[]`, where only a dot or another `[]` may follow.
        let mut name = Some(String::new());
        while let Some(character) = characters.next() {
            match character {
                '.' | '[' => {
                    match name.take() {
                        Some(name) if !name.is_empty() => steps.push(Step::Member(name)),
                        Some(_) if character == '.' || !steps.is_empty() => return Err(bad()),
                        _ => {}
                    }
                    match character {
                        '.' => name = Some(String::new()),
                        _ if characters.next() == Some(']') => steps.push(Step::Items),
                        _ => return Err(bad()),
                    }
                }
                '\\' => name.as_mut().ok_or_else(bad)?.push(characters.next().ok_or_else(bad)?),
                _ => name.as_mut().ok_or_else(bad)?.push(character),
            }
        }
        match name {
            Some(name) if name.is_empty() => return Err(bad()),
            Some(name) => steps.push(Step::Member(name)),
            None => {}
        }
        Ok(Self(steps))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_whole() {
            return out.write_str("*");
        }
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Items => out.write_str("[]")?,
                Step::Member(name) => {
                    let name = name.replace('\\', "\\\\").replace('.', "\\.").replace('[', "\\[");
                    let before = if position > 0 {
                        "."
                    } else if name == "*" {
                        "\\"
                    } else {
                        ""
                    };
                    write!(out, "{before}{name}")?;
                }
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for FieldPath {
    type Error = BadPath;

    fn try_from(text: String) -> Result<Self, BadPath> {
        text.parse()
    }
}

impl From<FieldPath> for String {
    fn from(path: FieldPath) -> Self {
        path.to_string()
    }
}

impl schemars::JsonSchema for FieldPath {
    fn schema_name() -> Cow<'static, str> {
        "FieldPath".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "description": "A field, such as `customer.id` or `items[].sku`"})
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    use super::*;

    fn any_text(random: &mut StdRng, pieces: std::ops::Range<usize>) -> String {
        const PIECES: [&str; 11] = ["a", "b", ".", "[", "]", "[]", "\\", "*", "é", " ", "\0"];
        (0..random.random_range(pieces)).map(|_| *PIECES.choose(random).unwrap()).collect()
    }

    #[test]
    fn any_text_is_refused_or_is_a_path_that_prints_as_itself() {
        let random = &mut StdRng::seed_from_u64(5);
        let paths: Vec<FieldPath> = (0..20_000).filter_map(|_| any_text(random, 0..8).parse().ok()).collect();
        assert!((2000..18_000).contains(&paths.len()));
        paths.iter().for_each(|path| assert_eq!(&path.to_string().parse::<FieldPath>().unwrap(), path));
    }

    #[test]
    fn a_path_through_members_of_any_name_can_be_written_and_read_back() {
        let random = &mut StdRng::seed_from_u64(6);
        for _ in 0..20_000 {
            let steps = (0..random.random_range(0..4))
                .map(|_| if random.random_ratio(1, 3) { Step::Items } else { Step::Member(any_text(random, 1..4)) });
            let path = FieldPath(steps.collect());
            assert_eq!(path.to_string().parse::<FieldPath>().unwrap(), path);
        }
    }
}
