//! From a [`View`] to A2UI's messages.

use serde_json::{Map, Value, json};

use crate::view::{Button, Field, Item, Kind, View};
use crate::{CATALOG_ID, markdown};

/// Renderers of 0.9.1 take this too, and those of 0.9 nothing else.
const VERSION: &str = "v0.9";

/// The messages that make the surface `id`.
pub(crate) fn messages(id: &str, view: &View) -> Value {
    let mut tree = Tree::default();
    let mut children = tree.heading_and_text("h3", &view.title, &view.text);
    if !view.items.is_empty() {
        let items = view.items.iter().zip(1..);
        let items = Vec::from_iter(items.map(|(item, position)| tree.item(item, position)));
        children.push(tree.add(json!({"component": "List", "children": items})));
    }

    let (mut values, mut context, mut checks) = (Map::new(), Map::new(), Vec::new());
    for (place, field) in view.fields.iter().enumerate() {
        let binding = json!({"path": format!("/field_{place}")});
        let (mut input, value) = input(field);
        if field.required {
            let check = required(field, &binding);
            input["checks"] = json!([check]);
            checks.push(check);
        }
        input["value"] = binding.clone();
        children.push(tree.add(input));
        values.insert(format!("field_{place}"), value);
        context.insert(field.name.clone(), binding);
    }
    let submit = [Button {
        label: "Submit".to_owned(),
        action: "submit".to_owned(),
    }];
    let lacks_button = view.buttons.is_empty() && !view.fields.is_empty();
    let buttons = if lacks_button {
        &submit[..]
    } else {
        &view.buttons
    };
    children.extend(tree.buttons(buttons, &context.into(), checks));

    let column = tree.add(json!({"component": "Column", "children": children}));
    let mut components = vec![json!({"id": "root", "component": "Card", "child": column})];
    // A parent comes before its children.
    components.extend(tree.0.into_iter().rev());
    json!([
        {"version": VERSION, "createSurface": {"surfaceId": id, "catalogId": CATALOG_ID}},
        {"version": VERSION, "updateDataModel": {"surfaceId": id, "path": "/", "value": values}},
        {"version": VERSION, "updateComponents": {"surfaceId": id, "components": components}},
    ])
}

/// The components so far. Its methods give the ids of those that they add.
#[derive(Default)]
struct Tree(Vec<Value>);

impl Tree {
    fn add(&mut self, mut component: Value) -> String {
        let id = format!("c{}", self.0.len());
        component["id"] = id.as_str().into();
        self.0.push(component);
        id
    }

    fn text(&mut self, markdown: &str) -> String {
        self.add(json!({"component": "Text", "text": markdown}))
    }

    /// Only some renderers read a heading as Markdown, so one that needs escapes goes as body text.
    fn heading_and_text(&mut self, variant: &str, title: &str, text: &str) -> Vec<String> {
        let escaped = markdown::escape(title);
        let heading = match escaped == title {
            true => self.add(json!({"component": "Text", "text": title, "variant": variant})),
            false => self.text(&format!("#### {escaped}")),
        };
        let lines = text.lines().map(markdown::escape);
        let lines = lines.filter(|line| !line.is_empty());
        [heading]
            .into_iter()
            .chain(lines.map(|line| self.text(&line)))
            .collect()
    }

    fn item(&mut self, item: &Item, position: usize) -> String {
        let mut children = self.heading_and_text("h4", &item.title, &item.text);
        let context = json!({"item": item.title, "position": position});
        children.extend(self.buttons(&item.buttons, &context, Vec::new()));
        self.add(json!({"component": "Column", "children": children}))
    }

    /// Only the first waits for `checks`, so that a "Cancel" always works.
    fn buttons(
        &mut self,
        buttons: &[Button],
        context: &Value,
        checks: Vec<Value>,
    ) -> Option<String> {
        let (mut checks, mut children) = (Some(checks), Vec::new());
        for Button { label, action } in buttons {
            let (label, event) = (
                markdown::escape(label),
                json!({"name": action, "context": context}),
            );
            let mut button = json!({"component": "Button", "child": self.text(&label), "action": {"event": event}});
            if let Some(checks) = checks.take() {
                (button["variant"], button["checks"]) = ("primary".into(), checks.into());
            }
            children.push(self.add(button));
        }
        (!children.is_empty()).then(|| self.add(json!({"component": "Row", "children": children})))
    }
}

/// The field's component, and the value that it starts with.
fn input(field: &Field) -> (Value, Value) {
    let Field { label, value, .. } = field;
    let text = |variant| {
        let input = json!({"component": "TextField", "label": label, "variant": variant});
        (input, json!(value))
    };
    let moment = |date, time| {
        let input = json!({"component": "DateTimeInput", "label": label, "enableDate": date, "enableTime": time});
        (input, json!(value))
    };
    let choice = |variant| {
        let options = field.options.iter();
        let options = Vec::from_iter(options.map(|it| json!({"label": it, "value": it})));
        let input = json!({"component": "ChoicePicker", "label": label, "variant": variant, "options": options});
        (
            input,
            json!(Some(value).filter(|it| !it.is_empty()).as_slice()),
        )
    };
    match field.kind() {
        Kind::Text => text("shortText"),
        Kind::LongText => text("longText"),
        Kind::Number => text("number"),
        Kind::Checkbox => (
            json!({"component": "CheckBox", "label": label}),
            json!(value == "true"),
        ),
        Kind::Choice => choice("mutuallyExclusive"),
        Kind::MultipleChoice => choice("multipleSelection"),
        Kind::Date => moment(true, false),
        Kind::Time => moment(false, true),
        Kind::DateTime => moment(true, true),
    }
}

fn required(field: &Field, binding: &Value) -> Value {
    // To `required`, an empty checkbox has a value too.
    let condition = match field.kind() {
        Kind::Checkbox => binding.clone(),
        _ => json!({"call": "required", "args": {"value": binding}, "returnType": "boolean"}),
    };
    json!({"condition": condition, "message": "Required"})
}
