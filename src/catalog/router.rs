//! From a request's path and method to the routes that fit it.
//!
//! Several contexts can fit one path (`/orders/{id}` and `/orders/new`), and all of their routes compete. Contexts
//! are found by trying each arrangement of parameters that is in use, which is a handful however many routes there are.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use http::Method;
use smallvec::SmallVec;

use super::{Route, snapshot::Map};
use crate::condition::Index;

/// A context. Bit `n` of `holes` is set when segment `n` is a parameter, and the segment is then its name.
#[derive(Clone, PartialEq)]
pub(super) struct Pattern {
    segments: Vec<String>,
    holes: u64,
}

impl Pattern {
    pub fn parse(context: &str) -> Option<Self> {
        let mut pattern = Self { segments: Vec::new(), holes: 0 };
        for (position, segment) in segments(context.strip_prefix('/').unwrap_or(context)).enumerate() {
            let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            let text = name.unwrap_or(&segment);
            let is_repeated = name.is_some() && pattern.parameters().any(|(_, known)| known == text);
            if position >= 64 || text.is_empty() || is_repeated || text.contains(['{', '}', '?', '#', '*', '\0']) {
                return None;
            }
            pattern.holes |= u64::from(name.is_some()) << position;
            pattern.segments.push(text.into());
        }
        Some(pattern)
    }

    pub fn parameters(&self) -> impl Iterator<Item = (usize, &str)> {
        self.segments.iter().map(String::as_str).enumerate().filter(|(position, _)| self.holes >> position & 1 == 1)
    }

    /// Whether every path that `other` fits, this fits too.
    pub fn covers(&self, other: &Self) -> bool {
        self.segments.len() == other.segments.len()
            && other.holes & !self.holes == 0
            && key(&self.segments, self.holes) == key(&other.segments, self.holes)
    }
}

fn segments(path: &str) -> impl Iterator<Item = Cow<'_, str>> {
    path.split_terminator('/').map(|segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy())
}

/// The fixed segments, with `0xff` after each and `0xfe` for a parameter. Neither byte occurs in text.
fn key(segments: &[impl AsRef<str>], holes: u64) -> SmallVec<[u8; 96]> {
    let mut key = SmallVec::new();
    for (position, segment) in segments.iter().enumerate() {
        key.extend_from_slice(if holes >> position & 1 == 1 { &[0xfe] } else { segment.as_ref().as_bytes() });
        key.push(0xff);
    }
    key
}

/// The routes of one context and method.
#[derive(Clone)]
struct Group {
    pattern: Pattern,
    method: Method,
    index: Index<Arc<Route>>,
    routes: imbl::OrdMap<String, Arc<Route>>,
}

#[derive(Clone, Default)]
pub(super) struct Router {
    groups: Map<Vec<u8>, Vec<Group>>,
    /// How many routes have each number of segments and arrangement of parameters.
    arrangements: BTreeMap<(usize, u64), usize>,
}

/// A context that a request fits.
pub struct Fit<'a> {
    pub index: &'a Index<Arc<Route>>,
    pub params: SmallVec<[(&'a str, Cow<'a, str>); 2]>,
    routes: &'a imbl::OrdMap<String, Arc<Route>>,
}

impl<'a> Fit<'a> {
    pub fn routes(&self) -> impl Iterator<Item = &'a Arc<Route>> + use<'a> {
        self.routes.values()
    }
}

pub enum Lookup<'a> {
    NoContext,
    /// The methods that the context does take.
    OtherMethods(Vec<Method>),
    Fits(Vec<Fit<'a>>),
}

impl Router {
    pub fn insert(&mut self, route: &Arc<Route>) {
        let pattern = &route.pattern;
        *self.arrangements.entry((pattern.segments.len(), pattern.holes)).or_default() += 1;
        let groups = self.groups.entry(key(&pattern.segments, pattern.holes).to_vec()).or_default();
        let position = groups.iter().position(|group| group.holds(route)).unwrap_or_else(|| {
            groups.push(Group {
                pattern: pattern.clone(),
                method: route.method.clone(),
                index: Index::default(),
                routes: Default::default(),
            });
            groups.len() - 1
        });
        groups[position].index.insert(&route.condition, route.clone());
        groups[position].routes.insert(route.spec.name.clone(), route.clone());
    }

    pub fn remove(&mut self, route: &Route) {
        let (arrangement, key) =
            ((route.pattern.segments.len(), route.pattern.holes), key(&route.pattern.segments, route.pattern.holes));
        self.arrangements.entry(arrangement).and_modify(|count| *count -= 1);
        self.arrangements.retain(|_, count| *count > 0);
        let Some(groups) = self.groups.get_mut(&key[..]) else { return };
        for group in groups.iter_mut().filter(|group| group.holds(route)) {
            group.index.remove(&route.condition);
            group.routes.remove(&route.spec.name);
        }
        groups.retain(|group| !group.routes.is_empty());
        if groups.is_empty() {
            self.groups.remove(&key[..]);
        }
    }

    pub fn lookup<'a>(&'a self, method: &Method, path: &'a str) -> Lookup<'a> {
        let segments: SmallVec<[_; 8]> = segments(path.strip_prefix('/').unwrap_or(path)).take(65).collect();
        let (mut fits, mut others) = (Vec::new(), Vec::new());
        for group in self.groups_for(&segments).filter(|_| segments.iter().all(|segment| !segment.is_empty())) {
            if group.method == method {
                let params =
                    group.pattern.parameters().map(|(position, name)| (name, segments[position].clone())).collect();
                fits.push(Fit { index: &group.index, params, routes: &group.routes });
            } else if !others.contains(&group.method) {
                others.push(group.method.clone());
            }
        }
        match (fits.is_empty(), others.is_empty()) {
            (false, _) => Lookup::Fits(fits),
            (true, false) => Lookup::OtherMethods(others),
            (true, true) => Lookup::NoContext,
        }
    }

    /// The routes that see every request that `route` sees, itself included.
    pub fn rivals<'a>(&'a self, route: &'a Route) -> impl Iterator<Item = &'a Arc<Route>> {
        let covers = |group: &&Group| group.method == route.method && group.pattern.covers(&route.pattern);
        self.groups_for(&route.pattern.segments).filter(covers).flat_map(|group| group.routes.values())
    }

    fn groups_for<'a, 's, S: AsRef<str>>(
        &'a self,
        segments: &'s [S],
    ) -> impl Iterator<Item = &'a Group> + use<'a, 's, S> {
        let arrangements = self.arrangements.range((segments.len(), 0)..=(segments.len(), u64::MAX));
        arrangements.filter_map(|((_, holes), _)| self.groups.get(&key(segments, *holes)[..])).flatten()
    }
}

impl Group {
    fn holds(&self, route: &Route) -> bool {
        self.pattern == route.pattern && self.method == route.method
    }
}
