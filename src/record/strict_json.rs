//! A first pass over a line: its envelope, and the faults that let two readers see two things.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::Files;
use crate::domain::Sha256;

#[derive(Default)]
pub struct Envelope {
    pub seq: Option<u64>,
    pub prev: Option<Sha256>,
    pub kind: Option<String>,
    pub time: Option<String>,
    pub format: Option<u32>,
    pub files: Files,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

fn no_repeats<E: Error>(mut keys: Vec<Key<'_>>) -> Result<(), E> {
    keys.sort_unstable();
    keys.windows(2)
        .find(|pair| pair[0] == pair[1])
        .map_or(Ok(()), |pair| Err(E::custom(format!("the key `{}` appears twice", pair[0].0))))
}

impl<'de> Deserialize<'de> for Envelope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Envelope {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut keys = Vec::with_capacity(16);
        while let Some(key) = map.next_key::<Key<'de>>()? {
            match &*key.0 {
                "seq" => self.seq = map.next_value()?,
                "prev" => self.prev = map.next_value()?,
                "type" => self.kind = map.next_value()?,
                "time" => self.time = map.next_value()?,
                "format" if self.seq == Some(0) => self.format = map.next_value()?,
                "files" => self.files = map.next_value::<Cited>()?.0,
                _ => _ = map.next_value::<Checked>()?,
            }
            keys.push(key);
        }
        no_repeats(keys).map(|()| self)
    }
}

struct Cited(Files);

impl<'de> Deserialize<'de> for Cited {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Files::new()))
    }
}

impl<'de> Visitor<'de> for Cited {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("attachments by role")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut keys = Vec::new();
        while let Some((key, digest)) = map.next_entry::<Key<'de>, Sha256>()? {
            self.0.insert(key.0.to_string(), digest);
            keys.push(key);
        }
        no_repeats(keys).map(|()| self)
    }
}

/// Any JSON value without repeated keys, or integers that a double cannot hold.
struct Checked;

impl<'de> Deserialize<'de> for Checked {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Checked {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self, E> {
        self.visit_u64(number.unsigned_abs())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self, E> {
        if number < 1 << 53 { Ok(self) } else { Err(E::custom(format!("the integer {number} is not below 2^53"))) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut keys = Vec::new();
        while let Some((key, Self)) = map.next_entry()? {
            keys.push(key);
        }
        no_repeats(keys).map(|()| self)
    }
}
