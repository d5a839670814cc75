//! What an operator can see and do in a store, without running any entity.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_cluster::SINGLETON_ID;
use ciborium::Value as Cbor;
use serde::Serialize;
use serde_json::Value as Json;

use crate::store::{
    DeadLetter, IfMissing, MessageKey, Millis, StateKey, Store, StoreError, StoreLocation,
    StoredValue,
};

/// Why an operator's command has failed.
#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    /// The store cannot be used.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// What the command names is not in the store, or cannot be read.
    #[error("{0}")]
    Row(String),
}

/// The stored state of one entity.
#[derive(Serialize)]
pub struct StateReport {
    /// The version of the type that stored it.
    pub version: u32,
    /// The state.
    pub state: Json,
}

/// A stored message that kept failing.
#[derive(Serialize)]
pub struct DeadLetterReport {
    /// The message's key.
    pub key: String,
    /// The type of its receiver.
    #[serde(rename = "type")]
    pub entity_type: String,
    /// The id of its receiver.
    pub id: String,
    /// How long ago it was sent.
    pub age_seconds: f64,
    /// The last failure of its handler.
    pub cause: String,
    /// The message.
    pub message: Json,
}

/// What waits for the entities of one type.
#[derive(Clone, Default, Serialize)]
pub struct TypeBacklog {
    /// The name of the type.
    #[serde(rename = "type")]
    pub entity_type: String,
    /// The number of stored messages that have not been handled.
    pub messages: u64,
    /// The age of the oldest of them, or 0.
    pub oldest_seconds: f64,
    /// The number of stored dead letters.
    pub dead_letters: u64,
}

/// How far a projection is behind.
#[derive(Clone, Serialize)]
pub struct ProjectionLag {
    /// The name of the projection.
    pub name: String,
    /// The type whose events it reads.
    pub source: String,
    /// The number of events that it has not handled.
    pub lag: u64,
}

/// An existing store.
pub struct StoreAdmin(Arc<dyn Store>);

impl StoreAdmin {
    /// Opens the store. It does not create one.
    pub async fn open(location: &StoreLocation) -> Result<Self, StoreError> {
        Ok(Self(location.open_store(IfMissing::Fail).await?))
    }

    /// Returns the state of an entity. Without an `id` it is a singleton's, or a projection's view.
    pub async fn state(
        &self,
        entity_type: &str,
        id: Option<&str>,
    ) -> Result<StateReport, AdminError> {
        let id = id.unwrap_or(SINGLETON_ID);
        let key = StateKey { entity_type: entity_type.into(), entity: id.into() };
        let Some(Some(stored)) = self.0.load_states(vec![key]).await?.pop() else {
            return Err(AdminError::Row(format!(
                "no state is stored for the entity {id:?} of the type {entity_type:?}"
            )));
        };
        let state = read_json(&stored).ok_or_else(|| {
            AdminError::Row("the stored state is damaged: it is not valid CBOR".into())
        })?;
        Ok(StateReport { version: stored.version, state })
    }

    /// Returns the backlog of each type that has one.
    pub async fn backlogs(&self) -> Result<Vec<TypeBacklog>, StoreError> {
        read_backlogs(&*self.0, self.0.now().await?).await
    }

    /// Returns the oldest thousand dead letters.
    pub async fn dead_letters(&self) -> Result<Vec<DeadLetterReport>, StoreError> {
        let now = self.0.now().await?;
        let report = |DeadLetter { message, cause }| DeadLetterReport {
            key: message.key.to_string(),
            entity_type: message.shard.entity_type.to_string(),
            id: message.entity.to_string(),
            age_seconds: seconds_between(message.sent_at, now),
            cause,
            message: read_json(&message.value).unwrap_or_default(),
        };
        Ok(self.0.dead_letters().await?.into_iter().map(report).collect())
    }

    /// Makes the dead letter `key` a stored message again.
    pub async fn retry_dead_letter(&self, key: &str) -> Result<(), AdminError> {
        self.remove_dead_letter(key, true).await
    }

    /// Deletes the dead letter `key`.
    pub async fn drop_dead_letter(&self, key: &str) -> Result<(), AdminError> {
        self.remove_dead_letter(key, false).await
    }

    async fn remove_dead_letter(&self, key: &str, retry: bool) -> Result<(), AdminError> {
        if let Ok(key) = key.parse::<MessageKey>()
            && self.0.remove_dead_letter(key, retry).await?
        {
            return Ok(());
        }
        Err(AdminError::Row(format!("no dead letter has the key {key:?}")))
    }

    /// Returns the lag of each projection.
    pub async fn projections(&self) -> Result<Vec<ProjectionLag>, StoreError> {
        read_projection_lags(&*self.0).await
    }

    /// Deletes the positions and the view of a projection that no node runs any more.
    pub async fn forget_projection(&self, name: &str) -> Result<(), AdminError> {
        if self.0.forget_projection(name.into()).await? {
            return Ok(());
        }
        Err(AdminError::Row(format!("the store has no projection called {name:?}")))
    }

    /// Lets any quorum use the store. No node may be running.
    pub async fn adopt(&self) -> Result<(), StoreError> {
        // On average a shard uses far fewer than a thousand versions in a millisecond. So after a
        // restore, this is above every version that was lost, and no message's key is used again.
        self.0.adopt(self.0.now().await? * 1000).await
    }
}

fn seconds_between(earlier: Millis, later: Millis) -> f64 {
    later.saturating_sub(earlier) as f64 / 1000.0
}

pub(crate) async fn read_backlogs(
    store: &dyn Store,
    now: Millis,
) -> Result<Vec<TypeBacklog>, StoreError> {
    let backlogs = store.backlogs().await?.into_iter().map(|backlog| TypeBacklog {
        entity_type: backlog.entity_type.to_string(),
        messages: backlog.messages,
        oldest_seconds: seconds_between(backlog.oldest_sent_at.unwrap_or(now), now),
        dead_letters: backlog.dead_letters,
    });
    Ok(backlogs.collect())
}

pub(crate) async fn read_projection_lags(
    store: &dyn Store,
) -> Result<Vec<ProjectionLag>, StoreError> {
    let mut handled = BTreeMap::<_, u64>::new();
    for position in store.positions().await? {
        *handled.entry((position.projection, position.source.entity_type)).or_default() +=
            position.number;
    }
    let mut lags = Vec::new();
    for ((name, source), handled) in handled {
        let emitted: u64 =
            store.event_ranges(source.clone()).await?.iter().map(|range| range.last).sum();
        lags.push(ProjectionLag {
            name: name.to_string(),
            source: source.to_string(),
            lag: emitted.saturating_sub(handled),
        });
    }
    Ok(lags)
}

fn read_json(stored: &StoredValue) -> Option<Json> {
    ciborium::from_reader(stored.cbor()).ok().map(to_json)
}

/// JSON has only texts as keys, so any other key is written as its own JSON.
fn to_json(value: Cbor) -> Json {
    match value {
        Cbor::Array(items) => items.into_iter().map(to_json).collect(),
        Cbor::Map(entries) => {
            let key = |key| match to_json(key) {
                Json::String(text) => text,
                other => other.to_string(),
            };
            Json::Object(
                entries.into_iter().map(|(name, value)| (key(name), to_json(value))).collect(),
            )
        }
        other => {
            serde_json::to_value(&other).unwrap_or_else(|_| Json::String(format!("{other:?}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_with_any_keys_is_shown_as_json() {
        let state =
            (BTreeMap::from([((1, 2), Some("a"))]), BTreeMap::from([("b", None::<u8>)]), -1.5);
        let mut bytes = Vec::new();
        ciborium::into_writer(&state, &mut bytes).unwrap();
        let json = read_json(&StoredValue { version: 1, bytes }).unwrap();
        assert_eq!(json.to_string(), r#"[{"[1,2]":"a"},{"b":null},-1.5]"#);
        assert_eq!(read_json(&StoredValue { version: 1, bytes: vec![0x82] }), None);
    }
}
