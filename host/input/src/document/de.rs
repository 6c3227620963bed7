//! Serde's view of the tree: the type that is asked for decides how a scalar is read.

use std::any::type_name;
use std::slice;

use serde::de::{self, DeserializeSeed, Deserializer, Error as _, Visitor};

use super::fault::{Fault, plain_words};
use super::node::{Content, Entry, Node};
use super::scalar::{self, Untyped};
use crate::error::quote;

impl Node {
    fn mismatch(&self, expected: &str) -> Fault {
        Fault::invalid(format!("expected {expected}, found {}", self.describe()))
    }

    fn integer<T: TryFrom<i128>>(&self, min: i128, max: i128) -> Result<T, Fault> {
        let value = self.text().and_then(scalar::integer);
        let value = value.ok_or_else(|| self.mismatch("a whole number"))?;
        T::try_from(value).map_err(|_| match value {
            ..0 => self.mismatch(&format!("a whole number, {min} or more")),
            _ => self.mismatch(&format!("a whole number, {max} or less")),
        })
    }

    fn items(&self) -> Result<&[Node], Fault> {
        match &self.content {
            Content::List(items) => Ok(items),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.mismatch("a list (`- item` lines, or `[a, b]`)")),
        }
    }

    fn entries(&self) -> Result<&[Entry], Fault> {
        match &self.content {
            Content::Map(entries) => Ok(entries),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.mismatch("a map (`key: value` lines)")),
        }
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            visitor.$visit(self.integer::<$type>(<$type>::MIN.into(), <$type>::MAX.into())?)
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        // JSON's visitor would turn `.inf` into null without a word.
        let is_json = || type_name::<V::Value>() == type_name::<serde_json::Value>();
        match &self.content {
            Content::Plain(text) => match scalar::untyped(text) {
                Untyped::Null => visitor.visit_unit(),
                Untyped::Bool(value) => visitor.visit_bool(value),
                Untyped::Unsigned(value) => visitor.visit_u64(value),
                Untyped::Signed(value) => visitor.visit_i64(value),
                Untyped::Float(value) if value.is_finite() || !is_json() => {
                    visitor.visit_f64(value)
                }
                Untyped::Float(_) | Untyped::Text => visitor.visit_str(text),
            },
            Content::Quoted(text) => visitor.visit_str(text),
            Content::List(_) => self.deserialize_seq(visitor),
            Content::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let value = self.text().and_then(scalar::boolean);
        visitor.visit_bool(value.ok_or_else(|| self.mismatch("true or false"))?)
    }

    integers! {
        deserialize_i8 visit_i8 i8,
        deserialize_i16 visit_i16 i16,
        deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64,
        deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64,
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let value = self.text().and_then(scalar::float);
        visitor.visit_f64(value.ok_or_else(|| self.mismatch("a number, such as 2 or 0.5"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.text() {
            Some(text) if !self.is_null() => visitor.visit_str(text),
            _ => Err(self.mismatch(&plain_words(&visitor))),
        }
    }

    same_as!(deserialize_f64: deserialize_f32);
    same_as!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    same_as!(deserialize_any: deserialize_bytes deserialize_byte_buf);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.entries() {
            Ok([]) => visitor.visit_unit(),
            _ => Err(self.mismatch("no value")),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let mut items = Items(self.items()?.iter());
        let value = visitor.visit_seq(&mut items)?;
        match items.0.next() {
            Some(extra) => Err(Fault::invalid("the list has too many items").or_at(extra.position)),
            None => Ok(value),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.items()?.len() {
            found if found == length => self.deserialize_seq(visitor),
            found => {
                Err(Fault::invalid(format!("expected a list of {length} items, found {found}")))
            }
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_map(Entries { rest: self.entries()?.iter(), current: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let expected = || format!("one of {}", crate::error::quote_all(variants));
        match (&self.content, self.text()) {
            // A bare name is that choice with nothing set.
            (_, Some(text)) if !self.is_null() || variants.contains(&text) => {
                let mut spellings = variants.iter().filter(|name| name.eq_ignore_ascii_case(text));
                let name = match (spellings.next(), spellings.next()) {
                    (Some(name), None) => name,
                    _ => text,
                };
                let position = self.position;
                visitor.visit_enum(&Entry {
                    key: name.into(),
                    position,
                    value: Node::empty(position),
                })
            }
            (Content::Map(entries), _) => match &**entries {
                [] => Err(self.mismatch(&expected())),
                [entry] => visitor.visit_enum(entry),
                [first, second, ..] => Err(too_many_choices(first, second, variants)),
            },
            _ => Err(self.mismatch(&expected())),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }
}

fn too_many_choices(first: &Entry, second: &Entry, variants: &'static [&'static str]) -> Fault {
    let is_choice = |entry: &Entry| variants.contains(&&*entry.key);
    let stray = |stray: &Entry, choice: &Entry| {
        let (key, choice) = (quote(&stray.key), quote(&choice.key));
        Fault::invalid(format!(
            "unknown key {key} beside {choice}; should it be indented under it?"
        ))
        .or_at(stray.position)
    };
    match (is_choice(first), is_choice(second)) {
        (true, true) => {
            let (this, other, line) = (quote(&second.key), quote(&first.key), first.position.line);
            Fault::invalid(format!("{this} conflicts with {other} on line {line}; keep only one"))
                .or_at(second.position)
        }
        (true, false) => stray(second, first),
        (false, true) => stray(first, second),
        (false, false) => Fault::unknown_field(&first.key, variants).or_at(first.position),
    }
}

struct Items<'a>(slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        let read = |item: &Node| seed.deserialize(item).map_err(|f| f.or_at(item.position));
        self.0.next().map(read).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

impl Entry {
    fn read_key<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(&self.key_node()).map_err(|fault| fault.or_at(self.position))
    }

    fn read_value<T>(&self, read: impl FnOnce(&Node) -> Result<T, Fault>) -> Result<T, Fault> {
        read(&self.value).map_err(|fault| fault.or_at(self.value_position()))
    }
}

struct Entries<'a> {
    rest: slice::Iter<'a, Entry>,
    current: Option<&'a Entry>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Fault> {
        self.current = self.rest.next();
        self.current.map(|entry| entry.read_key(seed)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        let entry = self.current.take().expect("serde asks for a key before its value");
        entry.read_value(|value| seed.deserialize(value))
    }
}

impl<'de> de::EnumAccess<'de> for &Entry {
    type Error = Fault;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Fault> {
        Ok((self.read_key(seed)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &Entry {
    type Error = Fault;

    fn unit_variant(self) -> Result<(), Fault> {
        self.read_value(|value| de::Deserialize::deserialize(value))
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Fault> {
        self.read_value(|value| seed.deserialize(value))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Fault> {
        self.read_value(|value| value.deserialize_tuple(length, visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        self.read_value(|value| value.deserialize_map(visitor))
    }
}
