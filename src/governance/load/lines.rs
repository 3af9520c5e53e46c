//! Finds the line of each problem. A file is read for its lines only when it has a problem.

use std::{collections::HashMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

use super::{Draft, parse};
use crate::catalog::{Kind, Problem, Resource, ResourceId};

/// The shape of a document: each member or item, by its name or number, with its line.
#[derive(Default)]
struct Outline(Vec<(String, u64, Outline)>);

impl Outline {
    /// The line of the deepest part of the path that is there.
    fn line<'p>(&self, mut path: impl Iterator<Item = &'p str>) -> Option<u64> {
        let step = path.next()?;
        let by_number = step.parse().ok().and_then(|place: usize| self.0.get(place)).filter(|(name, ..)| name == step);
        let (_, line, inner) =
            by_number.or_else(|| self.0.iter().find(|(name, ..)| name.eq_ignore_ascii_case(step)))?;
        inner.line(path).or(Some(*line))
    }
}

impl Draft {
    pub fn locate(&self, problems: &mut [Problem]) {
        let mut outlines = HashMap::new();
        for problem in problems.iter_mut().filter(|problem| problem.line.is_none()) {
            let place = problem.id().and_then(|id| self.place_of(&id));
            let own_source = || {
                self.sources
                    .iter()
                    .position(|source| source.label == problem.file)
                    .filter(|_| problem.kind.is_none() && !problem.member.is_empty())
            };
            let Some(number) = place.map(|(_, place)| place.source).or_else(own_source) else { continue };
            let documents = outlines
                .entry(number)
                .or_insert_with(|| parse::<Outline>(&self.sources[number].text).unwrap_or_default());
            problem.file.clone_from(&self.sources[number].label);
            problem.line = match place {
                Some((kind, place)) => {
                    let position = place.position.to_string();
                    documents.get(place.document).and_then(|outline| {
                        outline.line([kind.plural(), &position].into_iter().chain(problem.member.split('.')))
                    })
                }
                None => documents.iter().find_map(|outline| outline.line([&*problem.member].into_iter())),
            };
        }
        problems.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    }

    /// A topic that only `events` describes is found at its event.
    fn place_of(&self, id: &ResourceId) -> Option<(Kind, super::Place)> {
        let describes = |(resource, _): &&(Resource, _)| {
            id.kind == Kind::Topic && matches!(resource, Resource::Event(event) if *event.topic == *id.name)
        };
        let own = self.places.get(id).map(|place| (id.kind, *place));
        own.or_else(|| Some((Kind::Event, *self.places.get(&self.resources.iter().find(describes)?.0.id())?)))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OutlineVisitor)
    }
}

struct OutlineVisitor;

macro_rules! leaves {
    ($($method:ident($($scalar:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $scalar)?) -> Result<Outline, E> {
            Ok(Outline::default())
        }
    )*};
}

impl<'de> Visitor<'de> for OutlineVisitor {
    type Value = Outline;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    leaves!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Outline, A::Error> {
        let mut outline = Outline::default();
        while let Some(item) = items.next_element::<Spanned<Outline>>()? {
            outline.0.push((outline.0.len().to_string(), item.referenced.line(), item.value));
        }
        Ok(outline)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Outline, A::Error> {
        let mut outline = Outline::default();
        while let Some((name, inner)) = members.next_entry::<Spanned<String>, Outline>()? {
            outline.0.push((name.value, name.referenced.line(), inner));
        }
        Ok(outline)
    }
}
