//! `informerd check`.

use crate::{
    config::{Auth, Config},
    contexts::check_read_only,
    rights::{self, Right},
    runtime,
    terminal::{plain, say},
    wiring,
};
use anyhow::{Context, Result};
use bytesize::ByteSize;
use futures_util::{StreamExt, stream};
use informerd_cacher::{Certainty, Footprint, Memory, Preflight};
use informerd_upstream::{KubeContexts, Source, Upstream};
use k8s_openapi::api::authorization::v1::{
    FieldSelectorAttributes, LabelSelectorAttributes, ResourceAttributes, SelfSubjectAccessReview,
};
use kube::{Api, api::PostParams};
use std::{fmt::Display, process::ExitCode};

const AT_ONCE: usize = 8;

/// Prints each finding as it is made.
#[derive(Default)]
struct Findings {
    failures: usize,
}

impl Findings {
    fn pass(&self, what: impl Display) {
        say(format_args!("ok    {}", plain(what)));
    }

    fn warn(&self, what: impl Display) {
        say(format_args!("warn  {}", plain(what)));
    }

    fn fail(&mut self, what: impl Display) {
        self.failures += 1;
        say(format_args!("FAIL  {}", plain(what)));
    }

    fn note(&mut self, what: impl Display, outcome: Result<(), impl Display>) {
        match outcome {
            Ok(()) => self.pass(what),
            Err(cause) => self.fail(format_args!("{what}: {cause:#}")),
        }
    }
}

pub(crate) fn run(config: &Config) -> ExitCode {
    let mut findings = Findings::default();
    for given in config.given() {
        say(format_args!("set   {}", plain(given)));
    }
    config.warnings().iter().for_each(|it| findings.warn(it));
    let checked = check_config(config, &findings);
    findings.note("the configuration", checked);
    match config.selection() {
        Ok(None) => check_source(config, &config.cluster().source(), &mut findings),
        Ok(Some(selection)) => {
            for context in selection.all() {
                say(format_args!("\nThe context {}", plain(&context.name)));
                check_source(config, &config.source_of(&context.name), &mut findings);
            }
        }
        Err(error) => findings.fail(format_args!("{error:#}")),
    }
    match findings.failures {
        0 => say("\nNothing is in the way."),
        count => say(format_args!("\n{count} of these must be fixed.")),
    }
    u8::from(findings.failures > 0).into()
}

fn check_config(config: &Config, findings: &Findings) -> Result<()> {
    let tls = wiring::tls(config, false)?.filter(|_| config.write_kubeconfig.is_some());
    if let Some(warning) = tls.as_ref().and_then(wiring::trust_warning) {
        findings.warn(warning);
    }
    if !config.read_only_contexts.is_empty() {
        let contexts = KubeContexts::read(&config.cluster().source())?;
        check_read_only(&contexts, &config.read_only_contexts)?;
    }
    Ok(())
}

fn check_source(config: &Config, source: &Source, findings: &mut Findings) {
    let checked = runtime::block_on(async {
        let upstream = Upstream::new(source, config.max_staleness.0).await?;
        check_cluster(config, &upstream, findings).await
    });
    if let Err(error) = checked {
        findings.fail(format_args!("{error:#}"));
    }
}

async fn check_cluster(
    config: &Config,
    upstream: &Upstream,
    findings: &mut Findings,
) -> Result<()> {
    let (caches, url) = (wiring::cache_config(config), upstream.url());
    let preflight = Preflight::take(upstream, &caches).await;
    let preflight = preflight.with_context(|| {
        format!("the connection to {url}, for which see --kubeconfig and --context")
    })?;
    findings.pass(format_args!("the connection to {url}"));
    if config.auth == Auth::Caller {
        findings.note(
            "upstream checks its callers",
            informerd_server::check_upstream(upstream).await,
        );
    }
    if let Some(warning) = caches.warning() {
        findings.fail(warning);
    }
    preflight.warnings.iter().for_each(|it| findings.fail(it));
    match Preflight::missing_namespaces(upstream, &caches).await {
        Ok(missing) => missing.iter().for_each(|it| findings.warn(it)),
        Err(error) => findings.warn(format_args!("can't look for its namespaces: {error}")),
    }
    let tried = preflight
        .try_out(upstream, wiring::cache_limits(config))
        .await;
    for (planned, tried) in preflight.planned.iter().zip(&tried) {
        findings.note(planned, tried.as_ref().map(drop));
    }
    let budget = Memory::new(wiring::memory_limit(config)).budget();
    check_memory(tried.into_iter().flatten().sum(), budget, findings);

    let (reviews, rights) = (
        Api::all(upstream.client()),
        rights::needed(config, &caches, &preflight),
    );
    let mut answers = stream::iter(&rights)
        .map(async |it| (it, is_granted(&reviews, it).await))
        .buffered(AT_ONCE);
    let mut missing = 0;
    while let Some((right, granted)) = answers.next().await {
        if granted.context("can't review its rights")? {
            continue;
        }
        missing += 1;
        let finding = format!("it may not {right}, so {}", right.need);
        match right.need.is_essential() {
            true => findings.fail(finding),
            false => findings.warn(finding),
        }
    }
    match missing {
        0 => findings.pass(format_args!("all {} rights", rights.len())),
        _ => findings
            .warn("`informerd rbac`, with the same flags, prints a role that has those rights"),
    }
    Ok(())
}

fn check_memory(footprint: Footprint, budget: usize, findings: &mut Findings) {
    const REMEDY: &str = "Raise --memory-limit, or narrow the caches with --namespace";
    let size = |bytes| ByteSize(bytes as u64).display().si();
    let (qualifier, least) = match footprint.certainty {
        Certainty::Measured => ("", footprint.compressed),
        // A type's first objects may be much larger than its others.
        Certainty::Estimated => ("about ", footprint.compressed / 2),
        Certainty::AtLeast => ("at least ", footprint.compressed),
    };
    let finding = format!(
        "the caches would take {qualifier}{} of the {} that --memory-limit leaves them",
        size(footprint.plain),
        size(budget)
    );
    if footprint.plain <= budget {
        findings.pass(finding);
    } else if footprint.compressed <= budget {
        let compressed = size(footprint.compressed);
        findings.warn(format_args!(
            "{finding}, so they would be compressed to about {compressed}"
        ));
    } else if least <= budget {
        findings.warn(format_args!(
            "{finding}, so a type may not fit in memory. {REMEDY}"
        ));
    } else {
        findings.fail(format_args!(
            "{finding}, so a type doesn't fit in memory. {REMEDY}"
        ));
    }
}

async fn is_granted(reviews: &Api<SelfSubjectAccessReview>, right: &Right) -> kube::Result<bool> {
    let given = |selector: &String| Some(selector.clone()).filter(|it| !it.is_empty());
    let (resource, subresource) = match right.resource.split_once('/') {
        Some((resource, subresource)) => (resource, Some(subresource)),
        None => (&*right.resource, None),
    };
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(ResourceAttributes {
        verb: Some(right.verb.into()),
        group: Some(right.group.clone()),
        resource: Some(resource.to_owned()),
        namespace: right.namespace.clone(),
        name: right.name.clone(),
        subresource: subresource.map(str::to_owned),
        field_selector: given(&right.field_selector).map(|raw_selector| FieldSelectorAttributes {
            raw_selector: Some(raw_selector),
            requirements: None,
        }),
        label_selector: given(&right.label_selector).map(|raw_selector| LabelSelectorAttributes {
            raw_selector: Some(raw_selector),
            requirements: None,
        }),
        ..ResourceAttributes::default()
    });
    let answer = reviews.create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|it| it.allowed))
}
