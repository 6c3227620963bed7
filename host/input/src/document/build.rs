//! From the parser's events to trees, within the limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_saphyr::granit_parser::{
    ErrorKind as Syntax, Event, Marker, Parser, ScalarStyle, ScanError, Tag,
};

use super::fault::Fault;
use super::node::{Content, Entry, Node};
use super::{MAX_DEPTH, MAX_EXPANDED_BYTES, MAX_NODES, pasted};
use crate::error::{Position, quote};

/// The root of each document in `source` that is not empty.
pub(super) fn documents(source: &str) -> Result<Vec<Node>, Fault> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(source) {
        let (event, span) = event.map_err(|error| syntax_fault(source, &error))?;
        let position = position(&span.start);
        builder.accept(event, position).map_err(|fault| fault.or_at(position))?;
    }
    Ok(builder.roots)
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

fn syntax_fault(source: &str, error: &ScanError) -> Fault {
    let position = position(error.marker());
    let fault = match error.kind() {
        Syntax::RecursionLimitExceeded => return too_deep().or_at(position),
        // The parser points at the value that it was reading, on an earlier line than the tab.
        Syntax::TabInPlainScalar => pasted::next_tab(source, position.line),
        Syntax::MappingValueNotAllowed | Syntax::InvalidColonPlacement => Fault::invalid(
            "unexpected `:`; check the indentation, and put quotes around text that has a colon",
        ),
        Syntax::ExpectedBlockMappingKey | Syntax::ExpectedBlockSequenceEntry => {
            Fault::invalid(format!("{}; check the indentation", error.info()))
        }
        _ => Fault::invalid(error.info()),
    };
    pasted::explain(source, position.line)
        .or_else(|| pasted::foreign_line(source, position.line))
        .unwrap_or(fault.or_at(position))
}

fn too_deep() -> Fault {
    Fault::over_limit(format!("nested deeper than the limit of {MAX_DEPTH} levels"))
}

/// What a node would come to with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add(&mut self, child: Size) {
        self.nodes += child.nodes;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// A list or map whose end has not come yet. A map's children are keys and values in turn.
struct Open {
    position: Position,
    anchor: usize,
    children: Vec<Node>,
    size: Size,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
    roots: Vec<Node>,
}

impl Builder {
    fn accept(&mut self, event: Event<'_>, position: Position) -> Result<(), Fault> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                check_tag(tag.as_deref())?;
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let size = Size { nodes: 1, bytes: value.len(), depth: 0 };
                // The parser makes up a `~` where no value was written.
                let value = match style {
                    ScalarStyle::Plain { implicit: true, .. } => "".into(),
                    _ => value,
                };
                let content = if matches!(style, ScalarStyle::Plain { .. }) && !is_text {
                    pasted::check_plain(&value, position)?;
                    Content::Plain(value.into())
                } else {
                    Content::Quoted(value.into())
                };
                self.count(size)?;
                self.attach(Node { position, content }, size, anchor_id);
            }
            Event::Alias { anchor_id, .. } => {
                let (node, size) = self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                    Fault::invalid("this alias refers to a value that contains it")
                })?;
                self.count(size)?;
                self.attach(Node { position, ..node }, size, 0);
            }
            Event::SequenceStart { anchor_id, tag, .. }
            | Event::MappingStart { anchor_id, tag, .. } => {
                check_tag(tag.as_deref())?;
                let size = Size { nodes: 1, bytes: 0, depth: 1 };
                self.count(size)?;
                self.open.push(Open { position, anchor: anchor_id, children: Vec::new(), size });
            }
            Event::SequenceEnd { .. } => self.close(|items| Ok(Content::List(items.into())))?,
            Event::MappingEnd { .. } => self.close(map)?,
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, size: Size) -> Result<(), Fault> {
        self.total.add(size);
        if self.open.len() + size.depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let limit = match self.total {
            Size { nodes, .. } if nodes > MAX_NODES => format!("{MAX_NODES} keys and values"),
            Size { bytes, .. } if bytes > MAX_EXPANDED_BYTES => {
                format!("{} MiB of text", MAX_EXPANDED_BYTES >> 20)
            }
            _ => return Ok(()),
        };
        Err(Fault::over_limit(format!("over the limit of {limit}, with aliases written out")))
    }

    fn close(&mut self, finish: fn(Vec<Node>) -> Result<Content, Fault>) -> Result<(), Fault> {
        if let Some(Open { position, anchor, children, size }) = self.open.pop() {
            self.attach(Node { position, content: finish(children)? }, size, anchor);
        }
        Ok(())
    }

    /// The parser numbers anchors from 1, and gives 0 for none.
    fn attach(&mut self, node: Node, size: Size, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.size.add(size);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None => self.roots.push(node),
        }
    }
}

/// Dropping another tool's tag (`!env HOME`) would leave a value that means something else.
fn check_tag(tag: Option<&Tag>) -> Result<(), Fault> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => Err(Fault::invalid(format!(
            "the tag {} is not supported; put quotes around text that starts with `!`",
            quote(&tag.original())
        ))),
        _ => Ok(()),
    }
}

/// Pairs keys with values and carries out `<<` merges, in which a map's own keys win, then those
/// of the earliest source.
fn map(children: Vec<Node>) -> Result<Content, Fault> {
    let mut lines: HashMap<Arc<str>, usize> = HashMap::with_capacity(children.len() / 2);
    let mut entries = Vec::with_capacity(children.len() / 2);
    let mut merge = None;
    let mut children = children.into_iter();
    while let (Some(Node { position, content }), Some(value)) = (children.next(), children.next()) {
        let is_merge = matches!(&content, Content::Plain(key) if &**key == "<<");
        let (Content::Plain(key) | Content::Quoted(key)) = content else {
            let message = "a key must be text; is this a `{{ template }}` that was not filled in?";
            return Err(Fault::invalid(message).or_at(position));
        };
        if let Some(first) = lines.insert(key.clone(), position.line) {
            let (key, second) = (quote(&key), position.line);
            let message = format!("duplicate key {key}: set on line {first} and on line {second}");
            return Err(Fault::invalid(message).or_at(position));
        }
        if is_merge {
            merge = Some((entries.len(), value));
        } else {
            entries.push(Entry { key, position, value });
        }
    }
    if let Some((index, sources)) = merge {
        let mut taken: HashSet<_> = lines.into_keys().collect();
        let mut merged = merged_entries(&sources)?;
        merged.retain(|entry| taken.insert(entry.key.clone()));
        entries.splice(index..index, merged);
    }
    Ok(Content::Map(entries.into()))
}

fn merged_entries(sources: &Node) -> Result<Vec<Entry>, Fault> {
    let sources = match &sources.content {
        Content::List(items) => items,
        _ => std::slice::from_ref(sources),
    };
    let mut merged = Vec::new();
    for source in sources {
        let Content::Map(entries) = &source.content else {
            let message = format!("`<<` merges maps, found {}", source.describe());
            return Err(Fault::invalid(message).or_at(source.position));
        };
        merged.extend_from_slice(entries);
    }
    Ok(merged)
}
