//! Keeps informerd's credentials current, and with them the connections that present them.

use crate::{
    ConfigError, Error,
    credentials::Credentials,
    kubeconfig::{ConfigSource, Loaded, UserEntry},
    traffic::Traffic,
    transport::Transport,
};
use informerd_task::{Flight, SingleFlight};
use kube::Config;
use parking_lot::RwLock;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};
use tokio::{runtime::Handle, task::spawn_blocking, time::Instant};
use tower::BoxError;

/// The pause between two renewals. It doubles while a plugin or a provider gives nothing of use.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// One set of credentials, and the connections for them.
pub(crate) struct Session {
    pub(crate) config: Config,
    user: Option<UserEntry>,
    pub(crate) credentials: Credentials,
    pub(crate) own: Arc<Transport>,
    /// This transport has no client certificate, and resumes no TLS session that had one.
    pub(crate) anonymous: Arc<Transport>,
    /// Upstream has answered a request with something other than 401.
    accepted: AtomicBool,
}

pub(crate) struct Sessions {
    pub(crate) origin: ConfigSource,
    max_staleness: Duration,
    pub(crate) traffic: Arc<Traffic>,
    runtime: Handle,
    current: RwLock<Arc<Session>>,
    /// A plugin runs once, however many requests wait for it.
    renewal: SingleFlight<Renewal>,
    /// The next renewal may come however recent the last was.
    is_pause_over: AtomicBool,
}

/// How the last renewal went.
struct Renewal {
    ended: Option<Instant>,
    pause: Duration,
    failure: Option<String>,
    /// Why the kubeconfig could not be used again. Each cause is logged once.
    reload_failure: Option<String>,
}

impl Session {
    async fn log_in(
        loaded: Loaded,
        max_staleness: Duration,
        traffic: &Arc<Traffic>,
        previous: Option<&Self>,
    ) -> Result<Arc<Self>, BoxError> {
        let old = previous.map(|it| &it.credentials);
        let credentials = Credentials::load(&loaded.config, loaded.user.as_ref(), old).await?;
        Self::new(loaded, credentials, max_staleness, traffic, previous)
    }

    fn new(
        Loaded { config, user }: Loaded,
        credentials: Credentials,
        max_staleness: Duration,
        traffic: &Arc<Traffic>,
        previous: Option<&Self>,
    ) -> Result<Arc<Self>, BoxError> {
        let previous = previous.filter(|it| connects_alike(&it.config, &config));
        let transport =
            |certificate| Transport::new(&config, certificate, max_staleness, traffic.clone());
        Ok(Arc::new(Self {
            own: match previous.filter(|it| it.credentials.certificate == credentials.certificate) {
                Some(previous) => previous.own.clone(),
                None => transport(credentials.certificate.as_ref())?,
            },
            anonymous: previous.map_or_else(|| transport(None), |it| Ok(it.anonymous.clone()))?,
            config,
            user,
            credentials,
            accepted: AtomicBool::new(false),
        }))
    }

    /// Idle HTTP/1.1 connections have no pings, so they are given up when another one breaks.
    pub(crate) fn close_idle_connections(&self) {
        self.own.close_idle_connections();
        self.anonymous.close_idle_connections();
    }

    pub(crate) fn note_accepted(&self) {
        self.accepted.store(true, Relaxed);
    }
}

fn connects_alike(a: &Config, b: &Config) -> bool {
    a.root_cert == b.root_cert
        && a.accept_invalid_certs == b.accept_invalid_certs
        && a.tls_server_name == b.tls_server_name
        && a.proxy_url == b.proxy_url
}

impl Sessions {
    /// With `defers_login`, a plugin or a provider is first asked when a request needs it.
    pub(crate) async fn start(
        origin: ConfigSource,
        loaded: Loaded,
        max_staleness: Duration,
        defers_login: bool,
    ) -> Result<Arc<Self>, ConfigError> {
        let traffic = Arc::default();
        let user = &loaded.config.auth_info;
        let is_deferred = defers_login && (user.exec.is_some() || user.auth_provider.is_some());
        let first = match is_deferred {
            true => Credentials::before_login(&loaded.config)
                .await
                .and_then(|it| Session::new(loaded, it, max_staleness, &traffic, None)),
            false => Session::log_in(loaded, max_staleness, &traffic, None).await,
        };
        let first = first.map_err(|error| ConfigError::Credentials(error.to_string()))?;
        Ok(Arc::new(Self {
            origin,
            max_staleness,
            traffic,
            runtime: Handle::current(),
            renewal: SingleFlight::new(Renewal {
                ended: (first.credentials.has_expired() && !is_deferred).then(Instant::now),
                pause: MIN_PAUSE,
                failure: None,
                reload_failure: None,
            }),
            is_pause_over: AtomicBool::new(false),
            current: RwLock::new(first),
        }))
    }

    pub(crate) fn end_pause(&self) {
        self.is_pause_over.store(true, Relaxed);
    }

    pub(crate) fn current(&self) -> Arc<Session> {
        self.current.read().clone()
    }

    /// The session for a request. Only if it has expired does the request wait for the next.
    pub(crate) async fn unexpired(self: &Arc<Self>) -> Result<Arc<Session>, Error> {
        let session = self.current();
        if session.credentials.has_expired() {
            return self.wait_for_renewal(session, false).await;
        }
        Ok(self.renewing_in_background())
    }

    /// The current session, expired or not. If it is due to be replaced, that has begun.
    pub(crate) fn renewing_in_background(self: &Arc<Self>) -> Arc<Session> {
        let session = self.current();
        let Credentials {
            reread_at, expires, ..
        } = session.credentials;
        if reread_at
            .or(expires)
            .is_some_and(|due| due <= SystemTime::now())
        {
            let renew = |flight| self.clone().renew(flight, session.clone(), false);
            self.renewal.start(&self.runtime, renew);
        }
        session
    }

    /// Returns a session with other credentials than those which upstream has refused, if any.
    pub(crate) async fn replace_refused(
        self: &Arc<Self>,
        refused: &Arc<Session>,
    ) -> Result<Option<Arc<Session>>, Error> {
        let never_worked = !refused.accepted.load(Relaxed);
        let renewed = self.wait_for_renewal(refused.clone(), never_worked).await?;
        Ok(Some(renewed).filter(|it| !it.credentials.is_same_as(&refused.credentials)))
    }

    async fn wait_for_renewal(
        self: &Arc<Self>,
        old: Arc<Session>,
        never_worked: bool,
    ) -> Result<Arc<Session>, Error> {
        let reuse = |_: &Renewal| self.successor(&old).map(Ok);
        let renew = |flight| self.clone().renew(flight, old.clone(), never_worked);
        let renewed = self.renewal.run(&self.runtime, reuse, renew).await;
        let renewed = renewed.unwrap_or_else(|error| Err(error.to_string()));
        renewed.map_err(Error::Credentials)
    }

    /// The current session, if it has replaced `old`.
    fn successor(&self, old: &Arc<Session>) -> Option<Arc<Session>> {
        Some(self.current()).filter(|current| !Arc::ptr_eq(current, old))
    }

    /// Replaces `old`, unless that has been done or the last attempt was too recent. Open watches
    /// stay on the connections that they have.
    async fn renew(
        self: Arc<Self>,
        mut renewal: Flight<Renewal>,
        old: Arc<Session>,
        never_worked: bool,
    ) -> Result<Arc<Session>, String> {
        if let Some(successor) = self.successor(&old) {
            return Ok(successor);
        }
        let is_pause_over = self.is_pause_over.swap(false, Relaxed);
        if !is_pause_over && renewal.ended.is_some_and(|it| it.elapsed() < renewal.pause) {
            return renewal.failure.clone().map_or(Ok(old), Err);
        }
        let loaded = self.reload(&old, &mut renewal).await;
        let renewed = Session::log_in(loaded, self.max_staleness, &self.traffic, Some(&old)).await;
        let renewed = renewed.map_err(|error| error.to_string());
        match &renewed {
            Ok(session) => *self.current.write() = session.clone(),
            Err(cause) if renewal.failure.as_ref() == Some(cause) => {}
            Err(cause) => tracing::warn!("can't renew the credentials: {cause}"),
        }
        let is_of_use = renewed
            .as_ref()
            .is_ok_and(|it| !it.credentials.has_expired());
        let is_from_files = old.credentials.reread_at.is_some();
        renewal.pause = match is_from_files || (is_of_use && !never_worked) {
            true => MIN_PAUSE,
            false => MAX_PAUSE.min(renewal.pause * 2),
        };
        (renewal.ended, renewal.failure) = (Some(Instant::now()), renewed.clone().err());
        renewed
    }

    /// The configuration as it is now, or `old` if that can't be used.
    async fn reload(&self, old: &Session, renewal: &mut Renewal) -> Loaded {
        let old = Loaded {
            config: old.config.clone(),
            user: old.user.clone(),
        };
        let origin = self.origin.clone();
        let failure = match spawn_blocking(move || origin.reload()).await {
            Ok(Ok(Some(new))) if new.config.cluster_url == old.config.cluster_url => {
                renewal.reload_failure = None;
                return new;
            }
            Ok(Ok(Some(_))) => "the kubeconfig now names another server; restart to use it".into(),
            Ok(Err(error)) => error.to_string(),
            Ok(Ok(None)) | Err(_) => return old,
        };
        if renewal.reload_failure.as_ref() != Some(&failure) {
            tracing::warn!("{failure}");
        }
        renewal.reload_failure = Some(failure);
        old
    }
}
