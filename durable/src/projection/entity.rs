//! The durable singleton that runs a projection.

use std::time::{Duration, SystemTime};

use airside_cluster::SHARDS;
use airside_core::{Codec, Failure, RemoteMessage, ReplyTo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Projection, StoredEvent};
use crate::entity::{Durable, DurableContext, State, versions};
use crate::store::{EventRow, Position, Scan, ShardId};
use crate::value::Stored;

/// A poll applies no further event after this time, so that its progress is committed, and readers
/// of the view get their turn.
const POLL_TIME: Duration = Duration::from_millis(250);

/// The names of the variants and fields are wire format.
#[derive(Serialize, Deserialize)]
#[serde(bound = "V: Serialize + DeserializeOwned + Send + 'static")]
pub(super) enum ProjectionMessage<V: Send + 'static> {
    View(ReplyTo<V>),
    /// The reply's error says why the rebuild was refused.
    Rebuild(ReplyTo<Result<(), String>>),
    /// Applies up to `limit` new events of `shards`, and replies with the shards that may have more.
    Poll {
        shards: Vec<u16>,
        limit: usize,
        reply: ReplyTo<Vec<u16>>,
    },
}

impl<V: Serialize + DeserializeOwned + Send + 'static> RemoteMessage for ProjectionMessage<V> {
    const NAME: &'static str = "airside.projection";
    const CODEC: Codec = Codec::Cbor;
}

/// The state of a projection's singleton. The field names are stored format.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ViewState<V> {
    view: V,
    /// Whether the positions are at the start, and the `reset` hook has not yet been committed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    needs_reset: bool,
    /// Whether an earlier version of the projection stored the view.
    #[serde(skip)]
    is_outdated: bool,
}

pub(super) struct ProjectionEntity<P> {
    projection: P,
    /// The number of the last applied event of each shard.
    positions: Vec<u64>,
}

pub(super) fn source_shards<P: Projection>() -> u16 {
    if P::Source::SINGLETON { 1 } else { SHARDS }
}

impl<P: Projection> Durable for ProjectionEntity<P> {
    const NAME: &'static str = P::NAME;
    const SINGLETON: bool = true;
    const VERSION: u32 = P::VERSION;

    type Message = ProjectionMessage<P::View>;
    type State = ViewState<P::View>;
    type Event = ();

    async fn started(
        &mut self,
        state: &mut State<Self::State>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        let mut positions = ctx.runtime().client.call(|store| store.positions()).await?;
        positions.retain(|position| *position.projection == *P::NAME);
        if let Some(other) = positions.iter().find(|it| *it.source.entity_type != *P::Source::NAME)
        {
            let source = &other.source.entity_type;
            return Err(
                format!("it has read the events of {source:?} so far; give it a new NAME").into()
            );
        }
        if positions.is_empty() || state.is_outdated {
            let start = Self::first_positions(ctx).await??;
            self.begin_at(start, state, ctx);
            return Ok(());
        }
        for Position { source, number, .. } in positions {
            if let Some(position) = self.positions.get_mut(usize::from(source.number)) {
                *position = number;
            }
        }
        Ok(())
    }

    async fn handle(
        &mut self,
        message: Self::Message,
        state: &mut State<Self::State>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        match message {
            ProjectionMessage::View(reply) => reply.send(state.view.clone()),
            ProjectionMessage::Rebuild(reply) => match Self::first_positions(ctx).await? {
                Ok(start) => {
                    self.begin_at(start, state, ctx);
                    reply.send(Ok(()));
                }
                Err(why) => reply.send(Err(why)),
            },
            ProjectionMessage::Poll { shards, limit, reply } => {
                reply.send(self.poll(shards, limit, state, ctx).await?);
            }
        }
        Ok(())
    }

    fn upgrade_state(_: Stored<'_>) -> Result<Self::State, Failure> {
        Ok(ViewState { is_outdated: true, ..ViewState::default() })
    }
}

impl<P: Projection> ProjectionEntity<P> {
    pub(super) fn new(projection: P) -> Self {
        Self { projection, positions: vec![0; source_shards::<P>().into()] }
    }

    /// Returns the positions before the oldest events. The inner error says why the projection must
    /// not begin there.
    async fn first_positions(
        ctx: &mut DurableContext<Self>,
    ) -> Result<Result<Vec<u64>, String>, Failure> {
        let ranges =
            ctx.runtime().client.call(|store| store.event_ranges(P::Source::NAME.into())).await?;
        let mut positions = vec![0; source_shards::<P>().into()];
        for range in ranges {
            if range.first_number() > 1 && !P::SKIPS_TRIMMED_EVENTS {
                return Ok(Err(trimmed_events_error::<P>()));
            }
            if let Some(position) = positions.get_mut(usize::from(range.shard)) {
                *position = range.first_number() - 1;
            }
        }
        Ok(Ok(positions))
    }

    /// Empties the view, and stores a position for every shard. That also keeps the events that the
    /// projection has not read from being trimmed.
    fn begin_at(
        &mut self,
        start: Vec<u64>,
        state: &mut State<ViewState<P::View>>,
        ctx: &mut DurableContext<Self>,
    ) {
        **state = ViewState { needs_reset: true, ..ViewState::default() };
        self.positions = start;
        for shard in 0..source_shards::<P>() {
            self.store_position(shard, ctx);
        }
    }

    fn store_position(&self, shard: u16, ctx: &mut DurableContext<Self>) {
        let source = ShardId { entity_type: P::Source::NAME.into(), number: shard };
        let number = self.positions[usize::from(shard)];
        ctx.change().positions.push(Position { projection: P::NAME.into(), source, number });
    }

    /// Applies up to `limit` new events of `shards`, and returns the shards that may have more.
    async fn poll(
        &mut self,
        shards: Vec<u16>,
        mut limit: usize,
        state: &mut State<ViewState<P::View>>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<Vec<u16>, Failure> {
        if state.needs_reset {
            // If the hook ran first and the commit were lost, the old positions would outlive the
            // view that the hook has cleared.
            ctx.committed().await?;
            self.projection.reset().await?;
            state.needs_reset = false;
        }
        let cursor = |shard: u16| Some((shard, self.positions.get(usize::from(shard))? + 1));
        let scan = Scan {
            entity_type: P::Source::NAME.into(),
            cursors: shards.into_iter().filter_map(cursor).collect(),
        };
        // An error of the store is not a failure of the projection, and the client has logged it.
        let Ok(rows) = ctx.runtime().client.call(|store| store.scan_events(scan.clone())).await
        else {
            return Ok(Vec::new());
        };
        let deadline = Instant::now() + POLL_TIME;
        let mut unfinished = Vec::new();
        for ((shard, first), page) in scan.cursors.iter().zip(scan.split(rows)) {
            let mut is_complete = page.is_complete;
            for row in page.rows {
                if limit == 0 || Instant::now() >= deadline {
                    is_complete = false;
                    break;
                }
                limit -= 1;
                self.apply(row, state, ctx).await?;
            }
            let has_advanced = self.positions[usize::from(*shard)] >= *first;
            if has_advanced {
                self.store_position(*shard, ctx);
            }
            if !is_complete {
                unfinished.push(*shard);
            }
        }
        Ok(unfinished)
    }

    async fn apply(
        &mut self,
        row: EventRow,
        state: &mut State<ViewState<P::View>>,
        ctx: &mut DurableContext<Self>,
    ) -> Result<(), Failure> {
        let EventRow { shard, number, entity, time, value } = row;
        let index = usize::from(shard.number);
        if number != self.positions[index] + 1 && !P::SKIPS_TRIMMED_EVENTS {
            return Err(trimmed_events_error::<P>().into());
        }
        let describe = |why: &dyn std::fmt::Display| {
            format!("event {number} of shard {}: {why}", shard.number)
        };
        let event =
            ctx.runtime().codec.decode(&value, versions::<P::Source>(), P::Source::upgrade_event);
        let event = StoredEvent {
            event: event.map_err(|why| describe(&why))?,
            id: entity.to_string(),
            time: SystemTime::UNIX_EPOCH + Duration::from_millis(time),
            shard: shard.number,
            number,
        };
        self.projection
            .apply(event, &mut state.view)
            .await
            .map_err(|failure| describe(&failure))?;
        self.positions[index] = number;
        Ok(())
    }
}

fn trimmed_events_error<P: Projection>() -> String {
    format!(
        "some events of {:?} have been trimmed, so the view of {:?} would be incomplete; set \
         SKIPS_TRIMMED_EVENTS to accept that",
        P::Source::NAME,
        P::NAME
    )
}
