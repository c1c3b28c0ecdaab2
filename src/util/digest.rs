//! SHA-256 digests, and their one spelling as 64 lowercase hex digits.
//!
//! `verify` parses and prints millions of digests for a large run, so neither direction allocates.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::Digest;

const DIGEST_BYTES: usize = 32;
const HEX_DIGITS: usize = 2 * DIGEST_BYTES;

/// The number of bytes that the short form of a digest shows.
const SHORT_BYTES: usize = 6;

const JSON_PIECE_BYTES: usize = 1024;

/// How error messages describe a valid digest.
const EXPECTED: &str = "a SHA-256 of 64 lowercase hex digits";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sha256(pub [u8; DIGEST_BYTES]);

impl Sha256 {
    pub const ZERO: Self = Self([0; DIGEST_BYTES]);

    /// Hashes the bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    /// Hashes a value's compact JSON. Any maps in the value must be ordered, or equal values could hash differently.
    pub fn of_json(value: &impl Serialize) -> Self {
        // The text of a graph can take hundreds of megabytes, so it is never held whole.
        let mut writer = BufWriter::with_capacity(JSON_PIECE_BYTES, HashingWriter::default());
        serde_json::to_writer(&mut writer, value).expect("our types have string keys and cannot fail to serialise");
        let (mut hashing, unwritten) = writer.into_parts();
        hashing.0.update(unwritten.unwrap_or_default());
        hashing.0.into()
    }

    /// Returns the first 12 hex digits.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..SHORT_BYTES])
    }

    /// Parses exactly 64 lowercase hex digits.
    ///
    /// Capitals are refused: with two spellings, a byte of a record could change and leave its digest equal.
    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let digits: &[u8; HEX_DIGITS] = text.try_into().ok()?;
        // There is no early return here, because the CPU cannot predict a branch on random digits.
        let mut all_valid = true;
        for digit in digits {
            all_valid &= digit.is_ascii_digit() | (b'a'..=b'f').contains(digit);
        }
        if !all_valid {
            return None;
        }
        let mut bytes = [0; DIGEST_BYTES];
        for (position, byte) in bytes.iter_mut().enumerate() {
            let high = hex_digit_value(digits[2 * position]);
            let low = hex_digit_value(digits[2 * position + 1]);
            *byte = (high << 4) | low;
        }
        Some(Self(bytes))
    }
}

#[derive(Default)]
struct HashingWriter(sha2::Sha256);

impl Write for HashingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the value of a valid hex digit, without a branch.
///
/// In ASCII, `0` to `9` are 0x30 to 0x39, and `a` to `f` are 0x61 to 0x66. So the low four bits are the value of a
/// numeral, and 9 less than the value of a letter. Only letters have bit 6 set.
fn hex_digit_value(digit: u8) -> u8 {
    let low_bits = digit & 0x0f;
    let letter_bit = digit >> 6;
    low_bits + 9 * letter_bit
}

impl From<sha2::Sha256> for Sha256 {
    /// Finishes a hasher that was fed piece by piece.
    fn from(hasher: sha2::Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; HEX_DIGITS];
        hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
        let text = str::from_utf8(&digits).map_err(|_| fmt::Error)?;
        f.write_str(text)
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Sha256 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_hex(text.as_bytes()).ok_or_else(|| format!("expected {EXPECTED}"))
    }
}

impl Serialize for Sha256 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl JsonSchema for Sha256 {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Sha256".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "pattern": "^[0-9a-f]{64}$"})
    }
}

impl<'de> Deserialize<'de> for Sha256 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(HexDigestVisitor)
    }
}

/// Parses a digest straight from the deserialiser's text, without copying it into a `String`.
struct HexDigestVisitor;

impl de::Visitor<'_> for HexDigestVisitor {
    type Value = Sha256;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Sha256, E> {
        text.parse().map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A dependency that turned on serde_json's `preserve_order` would change the digests in stored runs.
    #[test]
    fn the_digest_of_a_json_object_does_not_depend_on_the_order_of_its_keys() {
        assert_eq!(Sha256::of_json(&serde_json::json!({"b": 1, "a": 2})), Sha256::of(r#"{"a":2,"b":1}"#));
    }
}
