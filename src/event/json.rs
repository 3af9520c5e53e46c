//! JSON read once and in place, so that a payload's text is never rewritten.

use std::borrow::Cow;

use jsonschema::json::{Array, JsonText, Node as _, Object};
pub use jsonschema::json::{JsonTextDocument as Document, JsonTextNode as Node};
use jsonschema_value::LazyInstance;

use super::Step;

/// The depth at which the reader itself gives up.
pub const DEPTH_ANY: usize = 127;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    /// The reader's message gives a position and never quotes the data.
    #[error("not JSON: {0}")]
    Malformed(serde_json::Error),
    #[error("the JSON is nested more than {0} levels deep")]
    TooDeep(usize),
}

pub fn parse(text: &[u8], depth_max: usize) -> Result<Document<'_>, JsonError> {
    let document = JsonText::parse(text).map_err(|error| match error.to_string().starts_with("recursion limit") {
        true => JsonError::TooDeep(depth_max),
        false => JsonError::Malformed(error),
    })?;
    let could_be_deep = depth_max < DEPTH_ANY
        && memchr::memchr_iter(b'{', text).count() + memchr::memchr_iter(b'[', text).count() > depth_max;
    if could_be_deep && is_deeper(document.root(), depth_max) {
        return Err(JsonError::TooDeep(depth_max));
    }
    Ok(document)
}

fn is_deeper(node: Node<'_>, levels: usize) -> bool {
    if let Some(object) = node.as_object() {
        levels == 0 || object.members().any(|(_, child)| is_deeper(child, levels - 1))
    } else {
        node.as_array().is_some_and(|array| levels == 0 || array.elements().any(|child| is_deeper(child, levels - 1)))
    }
}

/// The node's text, exactly as it was sent.
pub fn text<'a>(node: Node<'a>) -> &'a [u8] {
    match node.lazy_value() {
        LazyInstance::Deferred { bytes, .. } => bytes,
        LazyInstance::Ready(_) => unreachable!("a node of JSON text keeps its text"),
    }
}

pub fn members<'a>(node: Node<'a>) -> impl Iterator<Item = (Cow<'a, str>, Node<'a>)> {
    node.as_object().into_iter().flat_map(|object| object.members())
}

pub fn elements<'a>(node: Node<'a>) -> Option<impl Iterator<Item = Node<'a>>> {
    node.as_array().map(|array| array.elements())
}

pub fn member<'a>(node: Node<'a>, name: &str) -> Option<Node<'a>> {
    node.as_object()?.members().find(|(found, _)| found == name).map(|(_, child)| child)
}

pub fn string<'a>(node: Node<'a>) -> Option<Cow<'a, str>> {
    node.as_string()
}

/// Follows member names, and numbers into arrays.
pub fn descend<'a>(node: Node<'a>, path: &[String]) -> Option<Node<'a>> {
    path.iter().try_fold(node, |node, name| match node.as_object() {
        Some(object) => object.get(name),
        None => elements(node)?.nth(name.parse().ok()?),
    })
}

/// A string without its quotes, or a number or boolean as it was typed.
pub fn scalar_text<'a>(node: Node<'a>) -> Option<Cow<'a, str>> {
    let literal = || str::from_utf8(text(node)).ok().filter(|_| node.is_number() || node.as_boolean().is_some());
    node.as_string().or_else(|| literal().map(Cow::Borrowed))
}

pub fn write_string(out: &mut Vec<u8>, text: &str) {
    // Writing a string to memory cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// What becomes of one member or element when a value is copied.
#[derive(Clone)]
pub struct Selection<'p> {
    /// `None` keeps everything.
    pub keep: Option<Vec<&'p [Step]>>,
    pub hide: Vec<&'p [Step]>,
    /// Written in place of a hidden value. Without it, the value is left out.
    pub mask: Option<&'p str>,
}

impl<'p> Selection<'p> {
    /// The selection inside one child, or `None` when nothing of that child is kept.
    pub fn inside(&self, is_step: impl Fn(&Step) -> bool) -> Option<Self> {
        let tails = |paths: &[&'p [Step]]| -> Vec<&'p [Step]> {
            paths
                .iter()
                .filter_map(|path| path.split_first())
                .filter(|(step, _)| is_step(step))
                .map(|(_, tail)| tail)
                .collect()
        };
        let keep = self.keep.as_deref().filter(|_| !self.keeps_all()).map(tails);
        let hide = if self.hides_all() { vec![&[][..]] } else { tails(&self.hide) };
        let inside = Self { keep, hide, mask: self.mask };
        let is_dropped = inside.keep.as_ref().is_some_and(Vec::is_empty) || (inside.hides_all() && self.mask.is_none());
        (!is_dropped).then_some(inside)
    }

    pub fn member(&self, name: &str) -> Option<Self> {
        self.inside(|step| matches!(step, Step::Member(member) if member == name))
    }

    fn keeps_all(&self) -> bool {
        self.keep.as_ref().is_none_or(|paths| paths.iter().any(|path| path.is_empty()))
    }

    fn hides_all(&self) -> bool {
        self.hide.iter().any(|path| path.is_empty())
    }

    /// Copies the selected parts of `node`. Whatever is kept whole keeps its text.
    pub fn copy(&self, node: Node<'_>, out: &mut Vec<u8>) {
        if self.hides_all() {
            return out.extend_from_slice(self.mask.unwrap_or("null").as_bytes());
        }
        if self.keeps_all() && self.hide.is_empty() {
            return out.extend_from_slice(text(node));
        }
        if node.as_object().is_some() {
            let kept = members(node).filter_map(|(name, child)| Some((self.member(&name)?, name, child)));
            write_list(out, *b"{}", kept, |out, (inside, name, child)| {
                write_string(out, &name);
                out.push(b':');
                inside.copy(child, out);
            });
        } else if let Some(elements) = elements(node) {
            // A path may leave out `[]`: `items.email` must hide each item's address too.
            let through = |paths: &[&'p [Step]]| {
                paths.iter().map(|path| path.strip_prefix(&[Step::Items]).unwrap_or(path)).collect()
            };
            let inside = Self { keep: self.keep.as_deref().map(through), hide: through(&self.hide), mask: self.mask };
            let kept = elements.filter(|_| !inside.hides_all() || self.mask.is_some());
            write_list(out, *b"[]", kept, |out, child| inside.copy(child, out));
        } else {
            out.extend_from_slice(if self.keeps_all() { text(node) } else { b"null" });
        }
    }
}

/// Writes items between brackets, with commas.
pub fn write_list<T>(
    out: &mut Vec<u8>,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(out, item);
    }
    out.push(close);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::FieldPath;

    fn select(text: &str, keep: Option<&[&str]>, hide: &[&str], mask: Option<&str>) -> String {
        let paths = |names: &[&str]| names.iter().map(|name| name.parse().unwrap()).collect::<Vec<FieldPath>>();
        let (keep, hide) = (keep.map(paths), paths(hide));
        let selection = Selection {
            keep: keep.as_ref().map(|paths| paths.iter().map(|path| &path.0[..]).collect()),
            hide: hide.iter().map(|path| &path.0[..]).collect(),
            mask,
        };
        let mut out = Vec::new();
        selection.copy(parse(text.as_bytes(), 100).unwrap().root(), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_selection_keeps_numbers_as_typed_and_reaches_into_arrays() {
        let order = r#"{"total": 1.10, "email": "a@b", "items": [{"sku": "x", "note": "n"}]}"#;
        assert_eq!(
            select(order, Some(&["total", "items[].sku"]), &[], None),
            r#"{"total":1.10,"items":[{"sku":"x"}]}"#
        );
        assert_eq!(select(order, None, &["email", "items.note"], None), r#"{"total":1.10,"items":[{"sku":"x"}]}"#);
        assert_eq!(select(order, Some(&["email"]), &["email"], Some("\"*\"")), r#"{"email":"*"}"#);
        assert_eq!(select(order, None, &[], None), order);
    }

    #[test]
    fn a_repeated_member_cannot_smuggle_a_hidden_field() {
        assert_eq!(select(r#"{"email":"a","em\u0061il":"b","n":1}"#, None, &["email"], None), r#"{"n":1}"#);
    }

    #[test]
    fn depth_is_counted_in_levels_and_not_in_brackets() {
        let nested = |levels: usize| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
        assert!(parse(nested(100).as_bytes(), 100).is_ok());
        for levels in [101, 5000] {
            assert!(matches!(parse(nested(levels).as_bytes(), 100), Err(JsonError::TooDeep(100))));
        }
        assert!(parse(format!("[{}[]]", "[],".repeat(500)).as_bytes(), 2).is_ok());
    }
}
