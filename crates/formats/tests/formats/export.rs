use serde_json::json;
use toolrack_core::{ErrorKind, ToolDefinition};
use toolrack_formats::{ToolTable, Vendor, VendorTools};

use crate::fixtures::{raw, set_of, set_with, tree};

#[test]
fn each_vendor_gets_its_shape_around_the_schemas_own_text() {
    let schema = r#"{ "z": 1.50, "a": 123456789012345678901234567890, "$schema": "\u0078" }"#;
    let shapes = [
        r#"{"type":"function","function":{HEAD,"parameters":SCHEMA}}"#,
        r#"{"type":"function",HEAD,"parameters":SCHEMA,"strict":false}"#,
        r#"{HEAD,"input_schema":SCHEMA}"#,
        r#"{"toolSpec":{HEAD,"inputSchema":{"json":SCHEMA}}}"#,
        r#"{HEAD,"parametersJsonSchema":SCHEMA}"#,
    ];
    for (vendor, shape) in Vendor::ALL.iter().zip(shapes) {
        let expected = shape
            .replace("HEAD", r#""name":"echo","description":"Echoes.""#)
            .replace("SCHEMA", schema);
        let tools = VendorTools::new(&set_with(raw(schema)), *vendor).unwrap();
        assert_eq!(tools.definitions().as_str(), format!("[{expected}]"));
    }
}

#[test]
fn the_order_in_which_tools_came_changes_no_byte() {
    let names = [
        "b".to_owned(),
        "a".repeat(70),
        "a".repeat(71),
        "c".to_owned(),
    ];
    let define = |name: &String| ToolDefinition::new(name, "Works.");
    let (forward, backward) = (
        set_of(names.iter().map(define)),
        set_of(names.iter().rev().map(define)),
    );
    for &vendor in Vendor::ALL {
        for export in [VendorTools::new, VendorTools::portable] {
            let (a, b) = (
                export(&forward, vendor).unwrap(),
                export(&backward, vendor).unwrap(),
            );
            assert_eq!(a.definitions(), b.definitions());
        }
    }
}

#[test]
fn a_long_name_gets_a_suffix_that_never_changes() {
    let (long, longest_kept) = ("a".repeat(70), "b".repeat(64));
    let set = set_of([&long, &longest_kept].map(|name| ToolDefinition::new(name, "Works.")));
    let table = ToolTable::new(&set.list());
    let names: Vec<_> = table.iter().map(|tool| tool.name()).collect();
    assert_eq!(
        names,
        [format!("{}_6bd5e503", "a".repeat(55)), longest_kept]
    );
    assert_eq!(table.route(names[0]), long);
}

#[test]
fn a_shortened_name_does_not_take_another_tools() {
    let (long, squatter) = ("a".repeat(70), format!("{}_6bd5e503", "a".repeat(55)));
    let set = set_of([&long, &squatter].map(|name| ToolDefinition::new(name, "Works.")));
    let table = ToolTable::new(&set.list());
    assert_eq!(table.route(&squatter), squatter);
    let routes: Vec<_> = table.iter().map(|tool| table.route(tool.name())).collect();
    assert_eq!(routes, [squatter, long]);
}

#[test]
fn a_blank_description_is_made_from_the_name() {
    let tools =
        VendorTools::new(&set_of([ToolDefinition::new("ping", " ")]), Vendor::Bedrock).unwrap();
    assert_eq!(
        tree(tools.definitions())[0]["toolSpec"]["description"],
        json!("Calls the tool ping.")
    );
}

#[test]
fn too_many_tools_fail_with_counts_and_the_way_out() {
    let set = |count: usize| {
        set_of((0..count).map(|n| {
            let tool = ToolDefinition::new(format!("t{n}"), "Works.");
            match n {
                0 => tool,
                1..=20 => tool.with_server("files", "t"),
                _ => tool.with_server("github", "t"),
            }
        }))
    };
    for (vendor, max) in [(Vendor::OpenAiChat, 128), (Vendor::Gemini, 512)] {
        assert_eq!(
            VendorTools::new(&set(max), vendor).unwrap().table().len(),
            max
        );
        let error = VendorTools::new(&set(max + 1), vendor).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        let counts = format!("({} from `github`, 20 from `files`, 1 local)", max - 20);
        for words in [&counts, "`include`", "`exclude`", "`deny`"] {
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}

#[test]
fn a_vendor_is_read_from_its_name() {
    for vendor in Vendor::ALL {
        assert_eq!(vendor.to_string().parse::<Vendor>().unwrap(), *vendor);
    }
    let error = "claude".parse::<Vendor>().unwrap_err();
    assert!(
        error.to_string().contains("openai-responses, anthropic"),
        "{error}"
    );
}
