//! How objects refer to each other, apart from `ownerReferences`.

mod table;

use self::table::{Base, Form, RULES, Rule};
use crate::kind::{self, Kind};
use informerd_wire::{json::Node, labels::LabelSelector};
use itertools::Itertools;

/// All that one object refers to.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct References {
    pub(crate) links: Vec<Link>,
    /// The text of its selector of pods.
    selector: Option<String>,
    /// The labels of the pods that it makes.
    template_labels: Option<Vec<(String, String)>>,
}

/// A reference by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Link {
    group: String,
    kind: String,
    /// `None` for the referring object's own.
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) via: &'static str,
    pub(crate) is_optional: bool,
}

/// The path from an object of `kind` to the pod that it is or makes.
fn pod_path(kind: Kind<'_>) -> Option<&'static str> {
    match kind {
        kind::POD => Some(""),
        kind::CRON_JOB => Some("spec.jobTemplate.spec.template"),
        _ if kind::WORKLOADS.contains(&kind) || kind == kind::REPLICATION_CONTROLLER => {
            Some("spec.template")
        }
        _ => None,
    }
}

impl Rule {
    /// Where its path begins in an object of `kind`, if it is a rule for those.
    fn start_in(&self, kind: Kind<'_>) -> Option<&'static str> {
        match self.base {
            Base::Pod => pod_path(kind),
            Base::Kinds(kinds) => kinds.contains(&kind).then_some(""),
        }
    }

    fn sources(&self) -> &'static [Kind<'static>] {
        match self.base {
            Base::Pod => &kind::WORKLOADS,
            Base::Kinds(kinds) => kinds,
        }
    }
}

/// The kinds that an object of `kind` usually refers to.
pub(crate) fn targets_of(kind: Kind<'_>) -> impl Iterator<Item = Kind<'static>> {
    RULES
        .iter()
        .filter(move |it| it.start_in(kind).is_some())
        .map(|it| it.to)
}

/// The kinds that may refer to an object of `kind`. An autoscaler may name any that makes pods.
pub(crate) fn sources_of(kind: Kind<'_>) -> impl Iterator<Item = Kind<'static>> {
    let may_name = move |it: &&Rule| {
        it.to == kind
            || (it.to == kind::DEPLOYMENT && (pod_path(kind).is_some() || kind.0.contains('.')))
    };
    RULES
        .iter()
        .filter(may_name)
        .flat_map(Rule::sources)
        .copied()
}

impl References {
    pub(crate) fn of(kind: Kind<'_>, object: &Node<'_>) -> Self {
        let mut this = Self::default();
        for rule in RULES {
            let Some(start) = rule.start_in(kind) else {
                continue;
            };
            let found = follow(vec![object], start);
            for node in follow(found, rule.path) {
                match rule.form {
                    Form::Name(key) => this.links.extend(Link::new(rule, node, key)),
                    Form::Object => this.links.extend(Link::typed(rule, node)),
                    Form::Labels => {
                        this.selector = Some(equalities(node).join(",")).filter(|it| !it.is_empty())
                    }
                    Form::Selector => this.selector = Some(requirements(node).join(",")),
                }
            }
        }
        this.links = this.links.into_iter().unique().collect();
        let template = pod_path(kind)
            .filter(|it| !it.is_empty())
            .and_then(|it| object.at(it));
        this.template_labels =
            template.map(|it| it.at("metadata.labels").map(pairs).unwrap_or_default());
        this
    }

    pub(crate) fn selector_text(&self) -> Option<&str> {
        self.selector.as_deref()
    }

    pub(crate) fn selector(&self) -> Option<LabelSelector> {
        LabelSelector::parse(self.selector.as_ref()?)
    }

    pub(crate) fn template_labels(&self) -> &[(String, String)] {
        self.template_labels.as_deref().unwrap_or_default()
    }

    /// Whether the pods that it makes would match `selector`.
    pub(crate) fn makes_pods_for(&self, selector: &LabelSelector) -> bool {
        self.template_labels.as_ref().is_some_and(|labels| {
            selector.matches(|wanted| {
                labels
                    .iter()
                    .find(|(key, _)| key == wanted)
                    .map(|(_, value)| &**value)
            })
        })
    }

    pub(crate) fn heap_size(&self) -> usize {
        let links = self
            .links
            .iter()
            .map(|it| size_of::<Link>() + it.group.len() + it.kind.len() + it.name.len());
        let labels = self
            .template_labels
            .iter()
            .flatten()
            .map(|it| size_of_val(it) + it.0.len() + it.1.len());
        links.chain(labels).sum::<usize>() + self.selector.as_ref().map_or(0, String::len)
    }
}

impl Link {
    pub(crate) fn kind(&self) -> Kind<'_> {
        (&self.group, &self.kind)
    }

    fn new(rule: &Rule, node: &Node<'_>, key: &str) -> Option<Self> {
        Some(Self {
            group: rule.to.0.into(),
            kind: rule.to.1.into(),
            namespace: None,
            name: node.text(key).filter(|it| !it.is_empty())?.into(),
            via: rule.via,
            is_optional: node.get("optional").is_some_and(|it| it.raw() == "true"),
        })
    }

    fn typed(rule: &Rule, node: &Node<'_>) -> Option<Self> {
        let usual = Self::new(rule, node, "name")?;
        let of_version = node
            .text("apiVersion")
            .map(|it| kind::group_of(&it).to_owned());
        Some(Self {
            group: node
                .text("group")
                .map(String::from)
                .or(of_version)
                .unwrap_or(usual.group),
            kind: node.text("kind").map_or(usual.kind, String::from),
            namespace: node.text("namespace").map(String::from),
            ..usual
        })
    }
}

/// The values at a dotted path, in which `*` stands for each item of a list, and `a|b` for both keys.
fn follow<'n, 'a>(nodes: Vec<&'n Node<'a>>, path: &str) -> Vec<&'n Node<'a>> {
    path.split('.')
        .filter(|it| !it.is_empty())
        .fold(nodes, |nodes, step| match step {
            "*" => nodes.into_iter().flat_map(Node::items).collect(),
            keys => nodes
                .into_iter()
                .flat_map(|node| keys.split('|').filter_map(|key| node.get(key)))
                .collect(),
        })
}

fn pairs(labels: &Node<'_>) -> Vec<(String, String)> {
    let members = labels.members().iter();
    members
        .filter_map(|(key, value)| Some((key.to_string(), value.string()?.into())))
        .collect()
}

fn equalities(labels: &Node<'_>) -> Vec<String> {
    pairs(labels)
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect()
}

fn requirements(selector: &Node<'_>) -> Vec<String> {
    let expression = |it: &Node<'_>| {
        let (key, values) = (
            it.text("key")?,
            it.each("values").filter_map(Node::string).join(","),
        );
        Some(match &*it.text("operator")? {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({values})", operator.to_lowercase()),
        })
    };
    let equalities = selector
        .get("matchLabels")
        .map(equalities)
        .unwrap_or_default();
    equalities
        .into_iter()
        .chain(selector.each("matchExpressions").filter_map(expression))
        .collect()
}
