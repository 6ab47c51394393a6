//! Generates the JSON Schema of specs from the types in `wire.rs`.

use std::borrow::Cow;

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::format::Format;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::item::{Item, NoTable, Spanned};
use super::{Allow, FailureKind, Layout, block_format, catalogue, wire};
use crate::language::Arrays;

/// Builds the schema. The caller passes the names of `backends` and `fills`, which later stages define.
pub fn schema(backends: &[&str], fills: &[&str]) -> Value {
    let offer_names = |table: &mut Schema| {
        for (key, value) in table.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            let names = match key.as_str() {
                "op" => json!(Vec::from_iter(catalogue::listed().into_iter().map(|(id, _)| id))),
                "dtype" | "dtypes" => json!(Vec::from_iter(Dtype::all().map(Dtype::name))),
                "compute" | "matmul" => json!(Format::ALL.map(|format| format.name)),
                "allow" => json!(Allow::default().flags().map(|(name, _)| name)),
                "layouts" => json!(Layout::NAMED.map(|(name, _)| name)),
                "kind" => json!(FailureKind::NAMED.map(|(name, _)| name)),
                "arrays" => json!(Arrays::NAMED.map(|(name, _)| name)),
                "backend" | "backends" | "baseline" => json!(backends),
                "format" => json!(Vec::from_iter(block_format::built_in_names())),
                "fills" => json!(fills),
                _ => continue,
            };
            // The names are only for completion. The empty schema accepts anything else, since the engine explains a
            // wrong name better.
            value["allOf"] = json!([{ "anyOf": [{ "enum": names }, { "items": { "enum": names } }, {}] }]);
        }
    };
    // Draft 7 is the one that TOML editors read.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<wire::Spec>();
    RecursiveTransform(offer_names).transform(&mut schema);
    schema.insert("title".into(), "A kernspec spec".into());
    schema.to_value()
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        format!("Spanned<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl<T: JsonSchema> JsonSchema for Item<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("ValueOr{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let list = json!({ "type": "array", "items": generator.subschema_for::<Self>() });
        json_schema!({ "anyOf": [{ "type": ["number", "boolean", "string"] }, list, generator.subschema_for::<T>()] })
    }
}

impl JsonSchema for NoTable {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Formula".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        false.into()
    }
}
