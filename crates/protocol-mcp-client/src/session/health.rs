//! Notices a server that is still connected but no longer answers.

use super::{Ask, Era, Session};
use crate::link::Failure;

impl Session {
    /// Returns if, after a call has timed out, the server says nothing at all for another
    /// `timeout`, not even to a request that takes no work.
    pub(crate) async fn wedged(&self) -> &'static str {
        let exchange = self.exchange();
        let probe = Ask::new(match self.era {
            Era::Legacy => "ping",
            Era::Modern => "server/discover",
        });
        loop {
            self.call_timed_out.notified().await;
            let heard = exchange.heard();
            let answer = self.request(probe, exchange.settings.conduct.timeout).await;
            if matches!(answer, Err(Failure::Silent(_))) && exchange.heard() == heard {
                return "it has stopped answering";
            }
        }
    }
}
