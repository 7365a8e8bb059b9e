//! Settings whose shape only their plugin knows.

use std::borrow::Cow;
use std::fmt;

use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use toolrack_core::Result;

use super::{Expander, Text};
use crate::file::Located;

/// Any TOML value, on its way to becoming JSON.
#[derive(Debug, Clone)]
pub(crate) enum Tree {
    Scalar(Value),
    Text(Text),
    List(Vec<Tree>),
    Table(Vec<(String, Tree)>),
}

impl Tree {
    pub(crate) fn is_literal(&self) -> bool {
        match self {
            Self::Scalar(_) => true,
            Self::Text(text) => text.as_literal().is_some(),
            Self::List(items) => items.iter().all(Self::is_literal),
            Self::Table(entries) => entries.iter().all(|(_, value)| value.is_literal()),
        }
    }

    pub(crate) fn to_json<'a>(&'a self, expand: &'a Expander) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move {
            Ok(match self {
                Self::Scalar(value) => value.clone(),
                Self::Text(text) => expand.text(text).await?.into(),
                Self::List(items) => {
                    let mut list = Vec::with_capacity(items.len());
                    for item in items {
                        list.push(item.to_json(expand).await?);
                    }
                    list.into()
                }
                Self::Table(entries) => {
                    let mut object = Map::new();
                    for (key, value) in entries {
                        object.insert(key.clone(), value.to_json(expand).await?);
                    }
                    object.into()
                }
            })
        })
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Unplaced(Tree);

        impl<'de> Deserialize<'de> for Unplaced {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(AnyValue).map(Self)
            }
        }

        let Located {
            offset,
            value: Unplaced(mut tree),
        } = Located::deserialize(deserializer)?;
        if let Self::Text(text) = &mut tree {
            text.offset = offset;
        }
        Ok(tree)
    }
}

impl JsonSchema for Tree {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Tree".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Tree, E> {
        Ok(Tree::Scalar(flag.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Tree, E> {
        Ok(Tree::Scalar(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Tree, E> {
        Ok(Tree::Scalar(number.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Tree, E> {
        Text::parse(0, text).map(Tree::Text).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Tree, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Tree, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Tree::Table)
    }
}
