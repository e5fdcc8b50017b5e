//! A controller for the Spark scheduler. It tells of each Demand, beside the nodes that its
//! application has reserved. The CRD of Demands is optional, and may be installed at any time.
//!
//! ```sh
//! cargo run -p informerd-cache --example demands
//! ```

use futures_util::StreamExt;
use informerd_cache::{
    crd,
    informer::{Event, Factory, Lister, Options},
};
use kube::{
    ResourceExt,
    core::{ApiResource, GroupVersionKind, NotUsed, Object},
};
use serde::Deserialize;
use std::{collections::BTreeMap, error::Error, time::Duration};

type Demand = Object<DemandSpec, NotUsed>;
type Reservation = Object<ReservationSpec, NotUsed>;

#[derive(Clone, Deserialize)]
struct DemandSpec {
    units: Vec<Unit>,
}

#[derive(Clone, Deserialize)]
struct Unit {
    count: u32,
}

#[derive(Clone, Deserialize)]
struct ReservationSpec {
    reservations: BTreeMap<String, Slot>,
}

#[derive(Clone, Deserialize)]
struct Slot {
    node: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let config = kube::Config::infer().await?;
    let client = kube::Client::try_from(config.clone())?;
    crd::ensure(
        &client,
        &crd::resource_reservations(),
        Duration::from_secs(60),
    )
    .await?;

    let of =
        |group, version, kind| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let factory = Factory::new(config, Options::default()).await?;
    let reservations = factory.informer_of(&of(
        "sparkscheduler.palantir.com",
        "v1beta1",
        "ResourceReservation",
    ));
    let demands = factory.lazy::<Demand>(&of("scaler.palantir.com", "v1alpha2", "Demand"));
    factory.start();
    factory.synced().await?;

    println!("waiting for Demands to be served");
    let mut events = demands.ready().await.ok_or("it was stopped")?.events();
    while let Some(event) = events.next().await {
        match event {
            Event::Added(demand) | Event::Updated { new: demand, .. } => {
                report(&demand, &reservations.lister());
            }
            Event::Deleted(demand) | Event::Tombstone(demand) => {
                println!("{} is gone", demand.name_any());
            }
            _ => {}
        }
    }
    Ok(())
}

fn report(demand: &Demand, reservations: &Lister<Reservation>) {
    let units: u32 = demand.spec.units.iter().map(|unit| unit.count).sum();
    let application = demand
        .labels()
        .get("spark-app-id")
        .map_or("", String::as_str);
    let namespace = demand.namespace().unwrap_or_default();
    let held = match reservations.namespace(&namespace).get(application) {
        Ok(reservation) => {
            let nodes = reservation
                .spec
                .reservations
                .values()
                .map(|slot| &*slot.node);
            format!("its application holds {}", Vec::from_iter(nodes).join(", "))
        }
        Err(not_found) => not_found.to_string(),
    };
    println!("{} asks for {units} units; {held}", demand.name_any());
}
