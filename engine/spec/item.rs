//! A TOML value that may be a number, text, list or table. Serde's untagged enums would lose its spans and errors.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use kernspec_oracles::dtype::Scalar;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// A value and its span in the file. Wraps toml's type so that it can implement `JsonSchema`.
#[derive(PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(transparent)]
pub struct Spanned<T>(toml::Spanned<T>);

impl<T> Spanned<T> {
    pub fn get_ref(&self) -> &T {
        self.0.get_ref()
    }

    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }
}

impl<T: fmt::Display> fmt::Display for Spanned<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.get_ref().fmt(f)
    }
}

pub enum Item<T> {
    Number(Scalar),
    Text(String),
    List(Vec<Spanned<Item<T>>>),
    Table(T),
}

/// The table type of an [`Item`] that must not be a table.
pub enum NoTable {}

/// The items of a list, or any other value as a list of one.
pub fn items<T>(item: &Spanned<Item<T>>) -> &[Spanned<Item<T>>] {
    if let Item::List(items) = item.get_ref() { items } else { std::slice::from_ref(item) }
}

impl<'de> Deserialize<'de> for NoTable {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(Error::custom("invalid type: table, expected a number, text in quotes or a list"))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Item<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ItemVisitor(PhantomData))
    }
}

struct ItemVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ItemVisitor<T> {
    type Value = Item<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number that fits 64 bits, text in quotes or a list")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Item<T>, E> {
        Ok(Item::Number(Scalar::Bool(value)))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Item<T>, E> {
        Ok(Item::Number(Scalar::Int(value)))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Item<T>, E> {
        Ok(Item::Number(i64::try_from(value).map_or(Scalar::Float(value as f64), Scalar::Int)))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Item<T>, E> {
        Ok(Item::Number(Scalar::Float(value)))
    }

    fn visit_str<E>(self, value: &str) -> Result<Item<T>, E> {
        Ok(Item::Text(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Item<T>, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Item::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Item<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(Item::Table)
    }
}
