//! Finding the result in seeded random answers, and in those that a fuzzer found.

use fastrand::Rng;
use serde_json::json;
use toolrack_core::ErrorKind;
use toolrack_testkit::mcp::Step;

use crate::rig::{Rig, assert_mentions, full_result, mock};

fn prose(rng: &mut Rng) -> String {
    let pieces = [
        "```",
        "```json\n",
        "~~~",
        "`",
        "{",
        "}",
        "{}",
        "\"",
        "\\",
        "\r\n",
        "é ",
    ];
    (0..rng.usize(..9))
        .map(|_| rng.choice(pieces).unwrap())
        .collect()
}

#[tokio::test]
async fn a_fenced_result_is_found_in_any_prose_and_taken_only_if_it_is_this_turns() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (mut result, is_ours) = (full_result(), seed % 4 > 0);
        result["summary"] = json!(prose(rng));
        result["turn_id"] = json!(if is_ours { "turn_7" } else { "turn_8" });
        let fence = rng.choice(["```", "~~~", "````"]).unwrap();
        let answer = format!(
            "{}\n{fence}json\n{result:#}\n{fence}\n{}",
            prose(rng),
            prose(rng)
        );

        let rig = Rig::new(mock([Step::Text(answer.clone())])).await;
        let found = rig.turn().await.map(|report| json!(report.result()));
        let expected = is_ours.then_some(result).ok_or(ErrorKind::InvalidOutput);
        assert_eq!(found.map_err(|error| error.kind()), expected, "{answer}");
    }
}

#[tokio::test]
async fn a_blank_turn_id_does_not_hide_another_turns_before_it() {
    let result = r#"{"schema_version": "1.0", "run_id": "run_1", "role": "dev",
        "turn_id": "turn_8", "turn_id": ""}"#;
    let rig = Rig::new(mock([Step::Text(result.into())])).await;

    assert_mentions(rig.turn().await.unwrap_err(), &["another turn's", "turn_8"]);
}
