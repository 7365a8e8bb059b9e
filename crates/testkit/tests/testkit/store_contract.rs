//! The store's contract suite passes `MemoryStore`, and fails a store that breaks a rule.

use tokio::task::yield_now;
use toolrack_core::{
    Error, ErrorKind, Insertion, Json, MemoryStore, Record, Result, Store, async_trait,
};
use toolrack_testkit::store;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    Reformats,
    FoldsCase,
    SortsForPeople,
    IgnoresRevision,
    NeverExpires,
    PrefersGroupFull,
    LooksThenInserts,
    LooksThenRemoves,
    CountsThenInserts,
    Hangs,
    DownButSaysAbsent,
    DownAndQuotesValues,
}

#[derive(Debug, Clone)]
struct Flawed(Flaw, MemoryStore);

impl Flawed {
    fn fail_if_down(&self, detail: &str) -> Result<()> {
        match self.0 {
            Flaw::DownButSaysAbsent | Flaw::DownAndQuotesValues => {
                Err(Error::new(ErrorKind::StoreUnavailable, detail))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Store for Flawed {
    async fn get(&self, name: &str, key: &str) -> Result<Option<Record>> {
        match self.0 {
            Flaw::Hangs => std::future::pending().await,
            Flaw::DownButSaysAbsent => return Ok(None),
            Flaw::FoldsCase => return self.1.get(name, &key.to_lowercase()).await,
            _ => self.fail_if_down("down")?,
        }
        self.1.get(name, key).await
    }

    async fn insert(&self, name: &str, record: &Record, limit: Option<u32>) -> Result<Insertion> {
        self.fail_if_down(record.value().as_str())?;
        let with_value = |value: Json| {
            let copy = Record::new(record.key(), value).with_group(record.group());
            copy.with_revision(record.revision())
        };
        let peers = self
            .1
            .list(name, Some(record.group()), "", u32::MAX)
            .await?;
        let is_full = limit.is_some_and(|limit| peers.len() >= limit as usize);
        let is_taken = self.1.get(name, record.key()).await?.is_some();
        yield_now().await;
        match self.0 {
            Flaw::Reformats => {
                let value = record.value().as_str().replace(' ', "").parse()?;
                self.1.insert(name, &with_value(value), limit).await
            }
            Flaw::NeverExpires if record.group() == "brief" => {
                (self
                    .1
                    .insert(name, &with_value(record.value().clone()), limit))
                .await
            }
            Flaw::PrefersGroupFull if is_full => Ok(Insertion::GroupFull),
            Flaw::LooksThenInserts if !is_taken => {
                (self.1.insert(name, record, limit).await).map(|_| Insertion::Inserted)
            }
            Flaw::CountsThenInserts if !is_full => self.1.insert(name, record, None).await,
            _ => self.1.insert(name, record, limit).await,
        }
    }

    async fn replace(&self, name: &str, record: &Record, mut revision: i64) -> Result<bool> {
        self.fail_if_down("down")?;
        if let (Flaw::IgnoresRevision, Some(old)) = (self.0, self.1.get(name, record.key()).await?)
        {
            revision = old.revision();
        }
        self.1.replace(name, record, revision).await
    }

    async fn remove(&self, name: &str, key: &str, revision: i64) -> Result<bool> {
        self.fail_if_down("down")?;
        let seen = self.1.get(name, key).await?;
        yield_now().await;
        let removed = self.1.remove(name, key, revision).await?;
        Ok(match self.0 {
            Flaw::LooksThenRemoves => seen.is_some_and(|seen| seen.revision() == revision),
            _ => removed,
        })
    }

    async fn list(
        &self,
        name: &str,
        group: Option<&str>,
        after: &str,
        limit: u32,
    ) -> Result<Vec<Record>> {
        self.fail_if_down("down")?;
        let mut records = self.1.list(name, group, after, limit).await?;
        if self.0 == Flaw::SortsForPeople {
            records.sort_by_key(|record| record.key().to_lowercase());
        }
        Ok(records)
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_memory_store_keeps_the_contract() {
    let memory = MemoryStore::new();
    store::check(|| memory.clone()).await;
}

#[tokio::test(start_paused = true)]
async fn each_flaw_is_reported_as_the_rule_that_it_breaks() {
    for (flaw, rule) in [
        (Flaw::Reformats, "comes back as it was stored"),
        (Flaw::FoldsCase, "finds only its own records"),
        (Flaw::SortsForPeople, "the order of the keys' bytes"),
        (Flaw::IgnoresRevision, "needs the current revision"),
        (Flaw::NeverExpires, "an expired record is absent"),
        (Flaw::PrefersGroupFull, "in preference to a full group"),
        (Flaw::LooksThenInserts, "race to insert a key"),
        (Flaw::LooksThenRemoves, "race to change a revision"),
        (Flaw::CountsThenInserts, "limit holds in a race"),
        (Flaw::Hangs, "each method ends"),
        (Flaw::DownButSaysAbsent, "is STORE_UNAVAILABLE"),
        (Flaw::DownAndQuotesValues, "an error shows no value"),
    ] {
        let flawed = Flawed(flaw, MemoryStore::new());
        let checked = tokio::spawn(async move {
            match flawed.fail_if_down("") {
                Ok(()) => store::check(|| flawed.clone()).await,
                Err(_) => store::check_unavailable(&flawed).await,
            }
        });
        let panic = checked.await.unwrap_err().to_string();
        assert!(panic.contains(rule), "{flaw:?}: {panic}");
    }
}
