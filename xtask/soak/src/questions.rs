//! Writes whose upstream first has the caller confirm them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::client::{Answer, Client, answer, messages, read};
use crate::config::TOOLS_KEY;
use crate::tally::Outcome;
use crate::upstream::{DEADLINE, Upstream};

/// What the caller does about its question.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reply {
    Accept,
    Decline,
    /// It is gone until the call's deadline has passed, and then accepts.
    Late,
    Vanish,
}

/// How far a call came.
#[derive(Debug)]
enum Ending {
    Unasked(Answer),
    Replied(Answer),
    Left,
}

impl Reply {
    pub(crate) fn suits(self, upstream: &Upstream) -> bool {
        match self {
            Self::Accept | Self::Vanish => upstream.names_its_calls(),
            Self::Decline => true,
            Self::Late => upstream.has_deadline(),
        }
    }

    /// Makes the call with these `params`, whose argument is `n`.
    pub(crate) async fn converse(
        self,
        client: &Client,
        upstream: &Upstream,
        is_modern: bool,
        n: u64,
        params: Value,
    ) -> Result<Outcome> {
        let ending = match is_modern {
            true => self.in_rounds(client, n, params).await?,
            false => self.in_session(client, n, params).await?,
        };
        Ok(self.judge(&ending, n, upstream.names_its_calls()))
    }

    async fn in_rounds(self, client: &Client, n: u64, mut params: Value) -> Result<Ending> {
        let call = |params| answer(client.mcp(TOOLS_KEY, true, n, "tools/call", params));
        let round = match call(params.clone()).await? {
            Answer::Result { result, .. } if result["resultType"] == "input_required" => result,
            other => return Ok(Ending::Unasked(other)),
        };
        let mut questions = round["inputRequests"].as_object().into_iter().flatten();
        let (key, question) = questions.next().context("a round has no question")?;
        let Some(result) = self.to(question, n).await? else {
            return Ok(Ending::Left);
        };
        params["requestState"] = round["requestState"].clone();
        params["inputResponses"] = json!({key: result});
        Ok(Ending::Replied(call(params).await?))
    }

    async fn in_session(self, client: &Client, n: u64, params: Value) -> Result<Ending> {
        let request = client.in_session(client.mcp(TOOLS_KEY, false, n, "tools/call", params));
        let mut response = request.send().await?.error_for_status()?;
        let mut stream = String::new();
        let question = loop {
            let Some(chunk) = response.chunk().await? else {
                return Ok(Ending::Unasked(read(&stream)?));
            };
            stream += std::str::from_utf8(&chunk)?;
            if let Some(start) = stream.find("elicitation/create")
                && let Some(length) = stream[start..].find('\n')
            {
                let head = String::from_iter(stream.drain(..start + length));
                break messages(&head)?.pop().context("no question")?;
            }
        };
        let Some(result) = self.to(&question, n).await? else {
            return Ok(Ending::Left);
        };
        let reply = json!({"jsonrpc": "2.0", "id": question["id"], "result": result});
        client.tell(&reply).await?;
        Ok(Ending::Replied(read(&(stream + &response.text().await?))?))
    }

    /// The upstream quotes the call's arguments, and writes only if it gets the same back.
    async fn to(self, question: &Value, n: u64) -> Result<Option<Value>> {
        let (arguments, message) = (json!({"n": n}), question["params"]["message"].as_str());
        let is_own = message.is_some_and(|it| it.ends_with(&arguments.to_string()));
        ensure!(is_own, "it got another call's question");
        match self {
            Self::Vanish => return Ok(None),
            Self::Decline => return Ok(Some(json!({"action": "decline"}))),
            Self::Late => sleep(DEADLINE + Duration::from_secs(1)).await,
            Self::Accept => {}
        }
        Ok(Some(json!({"action": "accept", "content": arguments})))
    }

    fn judge(self, ending: &Ending, n: u64, must_be_asked: bool) -> Outcome {
        use Ending::{Left, Replied, Unasked};
        match (self, ending) {
            (Self::Vanish, Left) => Outcome::Expected,
            (Self::Accept, Replied(Answer::Result { result, .. }))
                if result["structuredContent"]["n"] == n =>
            {
                Outcome::Expected
            }
            (Self::Late, Replied(Answer::Failure(code))) if code == "TIMEOUT" => Outcome::Expected,
            (Self::Decline, Replied(Answer::Failure(code))) if code == "decline" => {
                Outcome::Expected
            }
            (_, Unasked(Answer::Failure(code))) if code == "decline" && !must_be_asked => {
                Outcome::Expected
            }
            (_, Unasked(answer)) | (_, Replied(answer @ Answer::Failure(_))) => {
                Outcome::of_unexpected(answer)
            }
            _ => Outcome::Wrong(format!("{:.200}", format!("{ending:?}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::{Replied, Unasked};
    use super::*;

    #[tokio::test]
    async fn a_question_must_be_the_calls_own() {
        let question = json!({"params": {"message": r#"[sessions] {"n":17}"#}});
        assert!(Reply::Accept.to(&question, 17).await.is_ok());
        assert!(Reply::Accept.to(&question, 7).await.is_err());
    }

    #[test]
    fn a_call_must_end_as_its_own_reply_says() {
        let failure = |code: &str| Answer::Failure(code.into());
        let written = |n: u64| Answer::Result {
            result: json!({"structuredContent": {"n": n}}),
            notices: 0,
        };
        for (reply, ending) in [
            (Reply::Accept, Unasked(written(7))),
            (Reply::Accept, Replied(written(8))),
            (Reply::Accept, Replied(failure("accept"))),
            (Reply::Accept, Replied(failure("decline"))),
            (Reply::Accept, Replied(Answer::RpcError(-32602))),
            (Reply::Decline, Replied(written(7))),
            (Reply::Decline, Unasked(failure("decline"))),
            (Reply::Late, Replied(written(7))),
        ] {
            let outcome = reply.judge(&ending, 7, true);
            assert!(matches!(outcome, Outcome::Wrong(_)), "{reply:?} {ending:?}");
        }
    }
}
