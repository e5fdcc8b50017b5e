//! Checking for, waiting for and installing a CustomResourceDefinition. Nothing here deletes one.
//!
//! ```no_run
//! use informerd_cache::crd;
//! use std::time::Duration;
//!
//! # async fn run(client: kube::Client) -> Result<(), crd::Error> {
//! crd::ensure(&client, &crd::resource_reservations(), Duration::from_secs(60)).await?;
//! if crd::check(&client, "demands.scaler.palantir.com").await? == crd::State::Established {
//!     println!("demands can be made");
//! }
//! # Ok(())
//! # }
//! ```

mod upgrade;

use informerd_task::Backoff;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use std::{fmt, time::Duration};
use tokio::time::{sleep, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Where a CRD stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// There is none of that name.
    Absent,
    /// The CRD exists, but its type is not served. This has the apiserver's reason, if it gives one.
    Pending(Option<String>),
    /// The CRD is being deleted.
    Terminating,
    /// The CRD's type is served.
    Established,
}

/// The change that [`ensure`] had to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The CRD was absent.
    Created,
    /// The CRD differed.
    Upgraded,
    /// The CRD matched, and nothing was written.
    Unchanged,
}

/// Why a CRD is not known to be established.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The apiserver refused, or could not be reached.
    #[error("{}", describe(.0))]
    Request(#[source] Box<kube::Error>),
    /// The time ran out, with the CRD in this state.
    #[error("the time ran out, and it is {0}")]
    Timeout(State),
    /// The time ran out before the apiserver had answered.
    #[error("the apiserver didn't answer in time")]
    Unanswered,
    /// No CRD can have this name.
    #[error("{0:?} can't name a CRD; write it like widgets.example.com")]
    Name(String),
}

/// Asks the apiserver once. `name` is `PLURAL.GROUP`.
pub async fn check(client: &Client, name: &str) -> Result<State, Error> {
    Ok(State::of(get(client, name).await?.as_ref()))
}

/// Waits until it is established. Failures that may pass are retried.
pub async fn wait(client: &Client, name: &str, patience: Duration) -> Result<(), Error> {
    let established = || async {
        match check(client, name).await? {
            State::Established => Ok(()),
            state => Err(Error::Timeout(state)),
        }
    };
    retry(patience, established).await
}

/// Creates `desired`, or upgrades what is there to it, and waits until it is established.
///
/// Labels, annotations, names, versions and conversion settings that others added are kept. Each
/// version of `desired` is set whole, and it decides which is stored. Conflicts, and failures that
/// may pass, are retried. If the time runs out, the CRD stays as it is.
pub async fn ensure(
    client: &Client,
    desired: &CustomResourceDefinition,
    patience: Duration,
) -> Result<Outcome, Error> {
    let started = tokio::time::Instant::now();
    let outcome = retry(patience, || install(client, desired)).await?;
    wait(
        client,
        &desired.name_any(),
        patience.saturating_sub(started.elapsed()),
    )
    .await?;
    Ok(outcome)
}

/// The Spark scheduler's `resourcereservations.sparkscheduler.palantir.com`, in v1beta1.
pub fn resource_reservations() -> CustomResourceDefinition {
    serde_json::from_str(include_str!("crd/resourcereservations.json")).expect("it is a CRD")
}

async fn install(client: &Client, desired: &CustomResourceDefinition) -> Result<Outcome, Error> {
    let (api, name) = (
        Api::<CustomResourceDefinition>::all(client.clone()),
        desired.name_any(),
    );
    let Some(live) = get(client, &name).await? else {
        let mut fresh = desired.clone();
        // The definition may have been saved from another cluster.
        (
            fresh.metadata.resource_version,
            fresh.metadata.managed_fields,
        ) = (None, None);
        api.create(&PostParams::default(), &fresh)
            .await
            .map_err(Box::new)
            .map_err(Error::Request)?;
        return Ok(Outcome::Created);
    };
    if State::of(Some(&live)) == State::Terminating {
        return Err(Error::Timeout(State::Terminating));
    }
    let Some(patch) = upgrade::patch(&live, desired) else {
        return Ok(Outcome::Unchanged);
    };
    let patched = api
        .patch(&name, &PatchParams::default(), &Patch::Merge(patch))
        .await;
    patched.map_err(Box::new).map_err(Error::Request)?;
    Ok(Outcome::Upgraded)
}

async fn get(client: &Client, name: &str) -> Result<Option<CustomResourceDefinition>, Error> {
    if !name.contains('.') || !informerd_wire::path::is_dns_subdomain(name) {
        return Err(Error::Name(name.to_owned()));
    }
    Api::all(client.clone())
        .get_opt(name)
        .await
        .map_err(Box::new)
        .map_err(Error::Request)
}

/// Returns the last error once `patience` is over.
async fn retry<T, F>(patience: Duration, attempt: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let (mut last, mut backoff) = (Error::Unanswered, Backoff::new());
    let attempts = async {
        loop {
            last = match attempt().await {
                Err(error) if error.may_pass() => error,
                result => return result,
            };
            match last {
                Error::Timeout(_) => sleep(POLL_INTERVAL).await,
                _ => backoff.pause(Duration::ZERO).await,
            }
        }
    };
    // Even no patience leaves time for an answer.
    let result = timeout(patience.max(Duration::from_secs(1)), attempts).await;
    result.unwrap_or(Err(last))
}

impl Error {
    fn may_pass(&self) -> bool {
        match self {
            Self::Request(error) => match &**error {
                kube::Error::Api(status) => matches!(status.code, 404 | 409 | 429 | 500..),
                _ => true,
            },
            Self::Timeout(_) | Self::Unanswered => true,
            Self::Name(_) => false,
        }
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::Service(cause) => cause.to_string(),
        error => error.to_string(),
    }
}

impl State {
    fn of(crd: Option<&CustomResourceDefinition>) -> Self {
        let Some(crd) = crd else { return Self::Absent };
        let conditions = || {
            crd.status
                .iter()
                .flat_map(|it| it.conditions.iter().flatten())
        };
        if crd.metadata.deletion_timestamp.is_some() {
            Self::Terminating
        } else if conditions().any(|it| it.type_ == "Established" && it.status == "True") {
            Self::Established
        } else {
            Self::Pending(
                conditions()
                    .find(|it| it.status == "False")
                    .and_then(|it| it.message.clone()),
            )
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("absent"),
            Self::Pending(None) => f.write_str("not established"),
            Self::Pending(Some(reason)) => write!(
                f,
                "not established: {}",
                reason.replace(char::is_control, " ")
            ),
            Self::Terminating => f.write_str("being deleted"),
            Self::Established => f.write_str("established"),
        }
    }
}
