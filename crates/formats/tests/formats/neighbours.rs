//! Keywords whose meaning rests on others, which the rewriting must not turn against arguments that
//! the tool takes.

use serde_json::{Value, json};
use toolrack_core::Schema;
use toolrack_formats::Vendor;

use crate::fixtures::portable;

fn assert_still_fits(schema: Value, a: Value) {
    let arguments = json!({"a": a});
    Schema::compile(&schema)
        .unwrap()
        .validate(&arguments)
        .unwrap();
    for vendor in [Vendor::Anthropic, Vendor::Gemini, Vendor::Bedrock] {
        let tool = portable(&schema, vendor);
        let shown = tool.input_schema();
        let fits = Schema::compile(shown).unwrap().validate(&arguments);
        assert!(fits.is_ok(), "{vendor}: {shown}: {fits:?}");
    }
}

fn with_a(rule: Value, definition: Value) -> Value {
    json!({"properties": {"a": rule}, "$defs": {"it": definition}})
}

#[test]
fn a_closed_root_opens_when_folding_loses_what_evaluated_a_property() {
    let open = json!({"patternProperties": {"^a": {}}});
    let referring = json!({"$ref": "#/$defs/it", "$defs": {"it": {"unevaluatedProperties": {}}}});
    for mut schema in [referring, json!({"allOf": [{"allOf": [open]}]})] {
        schema["unevaluatedProperties"] = json!(false);
        assert_still_fits(schema, json!(1));
    }
}

#[test]
fn a_closed_root_stays_closed_when_folding_loses_nothing() {
    let schema = json!({"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": false});
    let tool = portable(&schema, Vendor::Gemini);
    let shown = Schema::compile(tool.input_schema()).unwrap();
    assert!(shown.validate(json!({"a": 1})).is_ok());
    assert!(shown.validate(json!({"b": 1})).is_err());
}

#[test]
fn inlining_does_not_pair_contains_with_another_schemas_bounds() {
    let (contains, fewest) = (json!({"contains": {}}), json!({"minContains": 2}));
    let most = json!({"maxContains": 0});
    for (beside, definition) in [
        (&contains, &fewest),
        (&fewest, &contains),
        (&most, &contains),
    ] {
        let mut rule = beside.clone();
        rule["$ref"] = json!("#/$defs/it");
        assert_still_fits(with_a(rule, definition.clone()), json!([1]));
    }
}

#[test]
fn an_inlined_schema_does_not_count_what_its_neighbours_evaluate() {
    let rule = json!({"not": {"$ref": "#/$defs/it", "allOf": [{"properties": {"b": {}}}]}});
    let schema = with_a(rule, json!({"unevaluatedProperties": false}));
    assert_still_fits(schema, json!({"b": 1}));
}

#[test]
fn added_items_count_as_a_dropped_rule_where_unevaluated_items_are_judged() {
    let rule = json!({"not": {"type": "array", "unevaluatedItems": false}});
    assert_still_fits(with_a(rule, json!({})), json!([1]));
}

#[test]
fn dependencies_beside_their_newer_form_count_as_a_dropped_rule() {
    let rule = json!({"not": {"dependencies": {"b": ["c"]}, "dependentRequired": {"b": ["d"]}}});
    assert_still_fits(with_a(rule, json!({})), json!({"b": 1, "d": 1}));
}
