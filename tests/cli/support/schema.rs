//! The published schema, applied by a validator that is not ours.

use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

pub const TEXT: &str = include_str!("../../../docs/record.schema.json");

static SCHEMA: LazyLock<(Schemas, SchemaIndex)> = LazyLock::new(|| {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    compiler.add_resource("record.json", serde_json::from_str(TEXT).unwrap()).unwrap();
    let index = compiler.compile("record.json", &mut schemas).unwrap();
    (schemas, index)
});

pub fn fault(record: &Value) -> Option<String> {
    SCHEMA.0.validate(record, SCHEMA.1).err().map(|fault| fault.to_string())
}
