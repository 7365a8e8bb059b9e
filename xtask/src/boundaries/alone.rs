//! Each crate builds by itself. In a workspace build, its neighbours turn on features for it.

use anyhow::Result;

use super::Subject;
use crate::crates::Crate;
use crate::process::Run;

pub(super) fn check(subject: &Subject) -> Result<Vec<String>> {
    let mut broken = Vec::new();
    for package in &subject.crates {
        for flags in feature_choices(package) {
            let choice = format!("--package {} {flags}", package.name);
            println!("{}", choice.trim_end());
            let mut check = subject.cargo("check");
            if let Err(error) = check.args(choice.split_whitespace()).run() {
                broken.push(error.to_string());
            }
        }
    }
    Ok(broken)
}

fn feature_choices(package: &Crate) -> Vec<String> {
    let features = package.optional_features();
    let mut choices = vec![String::new()];
    if !features.is_empty() {
        choices.extend(["--no-default-features".into(), "--all-features".into()]);
    }
    let alone = |feature| format!("--no-default-features --features {feature}");
    choices.extend(features.iter().map(alone));
    choices
}
