//! The requests that reflectors and the registry make, as traits, so that tests can script the apiserver.

use futures_util::future::BoxFuture;
use informerd_task::Instant;
use informerd_upstream::{
    Error, Event, Fetched, Heartbeat, Identity, Purpose, Stream, Upstream,
    discovery::{self, ApiResource},
};
use informerd_wire::{Document, ResourceVersion, event::EventType, parameters::Parameters};
use std::{sync::Arc, time::Duration};

/// An apiserver that can be listed and watched.
pub trait ListWatch: Send + Sync + 'static {
    type Watch: WatchStream;

    /// Every served type, in the order of kubectl's preference.
    fn catalog(&self) -> BoxFuture<'_, Result<Vec<ApiResource>, Error>>;

    /// Who is asking, and in which cluster.
    fn identity(&self) -> BoxFuture<'_, Identity>;

    /// Whether upstream was out of reach when that was last tried.
    fn is_offline(&self) -> bool;

    /// The types of one version of one API group.
    fn served<'a>(
        &'a self,
        group: &'a str,
        version: &'a str,
    ) -> BoxFuture<'a, Result<Vec<ApiResource>, Error>>;

    /// Gets an object or one page of a list.
    fn fetch<'a>(
        &'a self,
        purpose: Purpose,
        url: &'a str,
        accept: &'a str,
    ) -> BoxFuture<'a, Result<Fetched, Error>>;

    /// Whether requests take so long that the link is likely to be slow too.
    fn is_remote(&self) -> bool;

    /// Whether upstream answers at all. This takes at most a few seconds.
    fn is_reachable(&self) -> BoxFuture<'_, bool>;

    /// Opens a watch with bookmarks, which the apiserver ends after `duration`.
    fn watch<'a>(
        &'a self,
        purpose: Purpose,
        path: &'a str,
        query: Parameters<'a>,
        accept: &'a str,
        duration: Duration,
    ) -> BoxFuture<'a, Result<Self::Watch, Error>>;
}

/// An open watch.
pub trait WatchStream: Send {
    type Event: WatchEvent;

    /// Returns `None` at a clean end. Cancelling the future must lose nothing.
    fn next(&mut self) -> impl Future<Output = Result<Option<Self::Event>, Error>> + Send;

    /// Shows that the apiserver is still there while the watch is quiet.
    fn liveness(&self) -> Arc<dyn Liveness>;

    /// The time since the watch was opened.
    fn age(&self) -> Duration;

    /// The time until the apiserver is to end the watch.
    fn remaining(&self) -> Duration;

    /// The time since the watch last delivered any bytes.
    fn silence(&self) -> Duration;

    /// The silence after which a watch with periodic bookmarks counts as stuck.
    fn max_silence(&self) -> Duration;

    /// Whether the events cross the link in gzip.
    fn is_compressed(&self) -> bool {
        false
    }
}

/// One undecoded event of a watch.
pub trait WatchEvent: Send + Sync {
    /// Reads `levels` levels of the object ahead. Fails for an ERROR event.
    fn decode(&self, levels: usize) -> Result<(EventType, Document<'_>), Error>;

    /// If this is no change but a proof that another instance hands on, the time before which the
    /// watch has now brought every change, and etcd's revision then.
    fn proof(&self) -> Option<(Instant, ResourceVersion)>;
}

/// The evidence that a watch's apiserver is alive.
pub trait Liveness: Send + Sync {
    fn last_heard(&self) -> Instant;

    /// Notes that a read has relied on the evidence, which is then worth more requests.
    fn note_hit(&self) {}
}

impl ListWatch for Upstream {
    type Watch = Stream;

    fn catalog(&self) -> BoxFuture<'_, Result<Vec<ApiResource>, Error>> {
        Box::pin(discovery::catalog(self))
    }

    fn identity(&self) -> BoxFuture<'_, Identity> {
        Box::pin(Upstream::identity(self))
    }

    fn is_offline(&self) -> bool {
        Upstream::is_offline(self)
    }

    fn served<'a>(
        &'a self,
        group: &'a str,
        version: &'a str,
    ) -> BoxFuture<'a, Result<Vec<ApiResource>, Error>> {
        Box::pin(discovery::served(self, group, version))
    }

    fn fetch<'a>(
        &'a self,
        purpose: Purpose,
        url: &'a str,
        accept: &'a str,
    ) -> BoxFuture<'a, Result<Fetched, Error>> {
        Box::pin(Upstream::fetch(self, purpose, url, accept))
    }

    fn is_reachable(&self) -> BoxFuture<'_, bool> {
        Box::pin(Upstream::is_reachable(self))
    }

    fn is_remote(&self) -> bool {
        Upstream::is_remote(self)
    }

    fn watch<'a>(
        &'a self,
        purpose: Purpose,
        path: &'a str,
        query: Parameters<'a>,
        accept: &'a str,
        duration: Duration,
    ) -> BoxFuture<'a, Result<Stream, Error>> {
        Box::pin(Upstream::watch(
            self, purpose, path, query, accept, duration,
        ))
    }
}

impl WatchStream for Stream {
    type Event = Event;

    fn next(&mut self) -> impl Future<Output = Result<Option<Event>, Error>> + Send {
        Stream::next(self)
    }

    fn liveness(&self) -> Arc<dyn Liveness> {
        Arc::new(self.heartbeat())
    }

    fn age(&self) -> Duration {
        Stream::age(self)
    }

    fn remaining(&self) -> Duration {
        Stream::remaining(self)
    }

    fn silence(&self) -> Duration {
        Stream::silence(self)
    }

    fn max_silence(&self) -> Duration {
        Stream::max_silence(self)
    }

    fn is_compressed(&self) -> bool {
        Stream::is_compressed(self)
    }
}

impl WatchEvent for Event {
    fn decode(&self, levels: usize) -> Result<(EventType, Document<'_>), Error> {
        Event::decode(self, levels)
    }

    fn proof(&self) -> Option<(Instant, ResourceVersion)> {
        Event::proof(self)
    }
}

impl Liveness for Heartbeat {
    fn last_heard(&self) -> Instant {
        self.last()
    }

    fn note_hit(&self) {
        Heartbeat::note_hit(self);
    }
}
