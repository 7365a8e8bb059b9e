//! Feeds parsed TOML to serde.
//!
//! The `toml` crate's own deserializer will not do: its errors quote values, which may be secrets.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, Visitor,
};
use serde_spanned::de::{SpannedDeserializer, is_spanned};
use toml::Spanned;
use toml::de::{DeString, DeValue};

use super::problem::Problem;

/// The parser holds brackets and dotted keys to this each, but the two multiply.
pub(super) const MAX_DEPTH: usize = 80;
pub(super) const TOO_DEEP: &str = "this is nested more than 80 levels deep";

/// A value, and the byte at which it starts in the file. Unlike `Spanned`, it has a JSON Schema.
#[derive(Debug, Clone)]
pub(crate) struct Located<T> {
    pub(crate) offset: usize,
    pub(crate) value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer).map(|spanned| Self {
            offset: spanned.span().start,
            value: spanned.into_inner(),
        })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Located{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    node: &'a Node<'a>,
    text: &'a str,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(node: &'a Node<'a>, text: &'a str) -> Self {
        Self {
            node,
            text,
            depth: 0,
        }
    }

    fn read_child<S: DeserializeSeed<'a>>(
        self,
        node: &'a Node<'a>,
        seed: S,
    ) -> Result<S::Value, Problem> {
        let depth = self.depth + 1;
        let read = match depth {
            ..=MAX_DEPTH => seed.deserialize(Self {
                node,
                depth,
                ..self
            }),
            _ => Err(Problem::custom(TOO_DEEP)),
        };
        read.map_err(|problem| problem.at(node.span().start))
    }

    fn as_written(self) -> &'a str {
        self.text.get(self.node.span()).unwrap_or_default()
    }
}

impl<'a> Deserializer<'a> for Reader<'a> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Problem> {
        let out_of_range = || Problem::custom("the number is out of range");
        match self.node.get_ref() {
            DeValue::String(text) => visitor.visit_str(text),
            DeValue::Datetime(_) => visitor.visit_str(self.as_written()),
            DeValue::Boolean(flag) => visitor.visit_bool(*flag),
            DeValue::Integer(number) => {
                let number = i64::from_str_radix(number.as_str(), number.radix());
                visitor.visit_i64(number.map_err(|_| out_of_range())?)
            }
            DeValue::Float(number) => {
                let number = number.as_str().parse().ok().filter(|n: &f64| n.is_finite());
                visitor.visit_f64(number.ok_or_else(out_of_range)?)
            }
            DeValue::Array(items) => visitor.visit_seq(Items(items.iter(), self)),
            DeValue::Table(table) => {
                // Last first, so that the first mistake in the file is the one reported.
                let mut entries: Vec<_> = table.iter().collect();
                entries.sort_by_key(|(key, _)| std::cmp::Reverse(key.span().start));
                visitor.visit_map(Entries(entries, self))
            }
        }
    }

    /// People write `PORT = 8080`. As text, `1.10` must not turn into `1.1`.
    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.node.get_ref() {
            DeValue::Boolean(_) | DeValue::Integer(_) | DeValue::Float(_) => {
                visitor.visit_str(self.as_written())
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.node.get_ref() {
            _ if is_spanned(name) => {
                visitor.visit_map(SpannedDeserializer::new(self, self.node.span()))
            }
            // A derived struct would also fill its fields from a list, by position.
            DeValue::Array(_) => Err(Problem::invalid_type(de::Unexpected::Seq, &visitor)),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct seq
        tuple tuple_struct newtype_struct map enum identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, Problem> for Reader<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Node<'a> = Spanned<DeValue<'a>>;

struct Items<'a>(std::slice::Iter<'a, Node<'a>>, Reader<'a>);

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let item = self.0.next();
        item.map(|node| self.1.read_child(node, seed)).transpose()
    }
}

struct Entries<'a>(Vec<(&'a Spanned<DeString<'a>>, &'a Node<'a>)>, Reader<'a>);

impl<'a> de::MapAccess<'a> for Entries<'a> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let Some((key, _)) = self.0.last() else {
            return Ok(None);
        };
        let read = seed.deserialize(de::value::StrDeserializer::<Problem>::new(key.get_ref()));
        read.map(Some)
            .map_err(|problem| problem.at(key.span().start))
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (key, node) = self
            .0
            .pop()
            .ok_or_else(|| Problem::custom("a value has no key"))?;
        let read = self.1.read_child(node, seed);
        read.map_err(|problem| problem.under(key.get_ref()))
    }
}
