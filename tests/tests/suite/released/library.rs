//! A program that uses each stable item of the library with its released type. The compiler is
//! the check: none of these functions is ever called.

#![expect(dead_code)]

use futures_util::{future::BoxFuture, stream::BoxStream};
use informerd_cache::{
    crd,
    informer::{
        self, Event, Factory, Informer, Kind, LazyInformer, Lister, NoSuchIndex, NotFound, Options,
        SyncError,
    },
};
use informerd_topology::adapter::{self, Adapter, Key, Mode};
use k8s_openapi::{
    api::core::v1::{Pod, Service},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Client, Config,
    core::{ApiResource, DynamicObject, Selector},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
    fmt::{Debug, Display},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

fn is_handle<T: Clone + Debug + Send + Sync + 'static>() {}
fn is_value<T: Clone + Debug + Eq + Send + Sync + 'static>() {}
fn is_error<T: Error + Send + Sync + 'static>() {}
fn is_key<T: Display + Hash + Ord>() {}
fn is_kind<T: Kind>() {}
fn is_copy<T: Copy>() {}

/// Futures must stay `Send`, for `tokio::spawn`.
fn yields<T>(_: impl Future<Output = T> + Send) {}

fn factory(config: Config, factory: Factory, resource: ApiResource) {
    is_handle::<(Factory, Options)>();
    is_error::<informer::Error>();
    is_kind::<DynamicObject>();
    let _: fn(Options, &str) -> Result<Options, informer::Error> = Options::namespace;
    let _: fn(Options, &str, &str) -> Result<Options, informer::Error> = Options::selectors;
    let _: fn(Options, Duration) -> Options = Options::resync;
    yields::<Result<Factory, informer::Error>>(Factory::new(config, Options::default()));
    let _: Informer<Pod> = factory.informer::<Pod>();
    let _: Informer<DynamicObject> = factory.informer_of::<DynamicObject>(&resource);
    let _: LazyInformer<Pod> = factory.lazy::<Pod>(&());
    let _: Informer<Pod> = factory.unshared::<Pod>(&(), Options::default());
    let _: [fn(&Factory); 2] = [Factory::start, Factory::stop];
    yields::<bool>(factory.wait_for_sync());
    yields::<Result<(), SyncError>>(factory.synced());
    let _: fn(&Factory, Client) -> Client = Factory::read_your_writes;
}

fn informer(informer: Informer<Pod>, lazy: LazyInformer<Pod>, period: Option<Duration>) {
    is_handle::<(Informer<Pod>, LazyInformer<Pod>, Lister<Pod>, Event<Pod>)>();
    let _: BoxStream<'static, Event<Pod>> = informer.events();
    let _: BoxStream<'static, Event<Pod>> = informer.events_with_resync(period);
    informer.add_index("name", |_: &Pod| Vec::<String>::new());
    let _: [bool; 2] = [informer.has_synced(), informer.is_stopped()];
    yields::<bool>(informer.wait_for_sync());
    yields::<Result<(), SyncError>>(informer.synced());
    let _: Option<SyncError> = informer.error();
    let _: Option<Informer<Pod>> = lazy.get();
    yields::<Option<Informer<Pod>>>(lazy.ready());

    let lister: Lister<Pod> = informer.lister().namespace("shop");
    let _: Result<Arc<Pod>, NotFound> = lister.get("web");
    let _: Vec<Arc<Pod>> = lister.list(&Selector::default());
    let _: Result<Vec<Arc<Pod>>, NoSuchIndex> = lister.by_index("name", "value");
}

fn events_and_errors(pod: Arc<Pod>, missing: NotFound) {
    is_value::<(NotFound, NoSuchIndex, SyncError)>();
    is_error::<SyncError>();
    is_error::<NotFound>();
    is_error::<NoSuchIndex>();
    let _: [String; 2] = [missing.resource, missing.name];
    let _ = [
        Event::<Pod>::Added,
        Event::Deleted,
        Event::Tombstone,
        Event::Resync,
    ];
    let _ = [
        Event::Synced,
        Event::Updated {
            old: pod.clone(),
            new: pod,
        },
    ];
}

fn crds(client: Client, timeout: Duration, failure: Box<kube::Error>) {
    use crd::{Error, Outcome, State};
    is_value::<(State, Outcome)>();
    is_copy::<Outcome>();
    is_error::<Error>();
    let definition: CustomResourceDefinition = crd::resource_reservations();
    yields::<Result<State, Error>>(crd::check(&client, "name"));
    yields::<Result<(), Error>>(crd::wait(&client, "name", timeout));
    yields::<Result<Outcome, Error>>(crd::ensure(&client, &definition, timeout));
    let _ = [
        State::Terminating,
        State::Established,
        State::Pending(Some(State::Absent.to_string())),
    ];
    let _ = [Outcome::Created, Outcome::Upgraded, Outcome::Unchanged];
    let _ = [
        Error::Request(failure),
        Error::Timeout(State::Absent),
        Error::Unanswered,
        Error::Name(String::new()),
    ];
}

fn adapters(adapter: Box<dyn Adapter>, service: Service, nodes: BTreeSet<String>) {
    type Constructor = fn(&Factory, Client) -> Box<dyn Adapter>;
    let _: [Constructor; 3] = [
        adapter::endpoints,
        adapter::endpoint_slices_v1,
        adapter::endpoint_slices_v1beta1,
    ];
    is_value::<(Key, Mode)>();
    is_key::<Key>();
    is_copy::<Mode>();
    let key = Key {
        namespace: String::new(),
        name: String::new(),
    };
    let _: [Option<Mode>; 2] = [Mode::of(&service), Some(Mode::Node)];
    let services = BTreeMap::from([(Key::new("shop", "web"), Mode::Pool)]);
    let _: Vec<Key> = adapter.keys_by_service(&key);
    let _: Vec<Key> = adapter.keys_by_node_pool(&services, &nodes);
    let _update: BoxFuture<'_, kube::Result<()>> = adapter.update_trigger(&key);
}
