//! Which page is shown, about what and of which time, and the links that lead on from there.

use super::{
    MOMENT,
    time::{exact, span},
};
use informerd_server::{
    Asker, Frame, QueryError, QueryParameters, QueryService, Tab, answer::ObjectRef,
};
use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Page {
    Problems,
    Changes,
    Search,
    Object,
}

impl Page {
    pub(super) const ALL: [Self; 4] = [Self::Problems, Self::Changes, Self::Search, Self::Object];
    pub(super) const TABS: [Self; 3] = [Self::Problems, Self::Changes, Self::Search];

    pub(super) fn file(self) -> &'static str {
        match self {
            Self::Problems => "problems",
            Self::Changes => "changes",
            Self::Search => "search",
            Self::Object => "object",
        }
    }

    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Problems => "Problems",
            Self::Changes => "Changes",
            Self::Search => "Search",
            Self::Object => "Object",
        }
    }

    pub(super) fn parameters(self, asker: &Asker) -> Result<QueryParameters<'_>, QueryError> {
        asker.parameters(self.parameter_names())
    }

    fn parameter_names(self) -> &'static [&'static str] {
        match self {
            Self::Problems => &["namespace", "types"],
            Self::Changes => &["namespace", "types", "name", "since", "until", "all"],
            Self::Search => &["q", "namespace", "types"],
            Self::Object => &["type", "namespace", "name"],
        }
    }
}

impl FromStr for Page {
    type Err = &'static str;

    fn from_str(file: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|it| it.file() == file);
        found.ok_or("there is no such page")
    }
}

/// A link from one page to another, without the parameters that are empty.
pub(super) fn href(
    page: Page,
    parameters: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (name, value) in parameters {
        if !value.as_ref().is_empty() {
            query.append_pair(name.as_ref(), value.as_ref());
        }
    }
    match &*query.finish() {
        "" => page.file().into(),
        query => format!("{}?{query}", page.file()),
    }
}

/// An object's type as a parameter takes it, such as `Deployment.apps`.
pub(super) fn type_of(object: &ObjectRef) -> String {
    match object.group_and_kind() {
        ("", kind) => kind.into(),
        (group, kind) => format!("{kind}.{group}"),
    }
}

pub(super) fn object_href(object: &ObjectRef) -> String {
    let ObjectRef {
        namespace, name, ..
    } = object;
    let parameters = [
        ("type", &type_of(object)),
        ("namespace", namespace),
        ("name", name),
    ];
    href(Page::Object, parameters)
}

/// The timeline of one object, which need not exist.
pub(super) fn history_href(resource: &str, namespace: &str, name: &str) -> String {
    let parameters = [
        ("types", resource),
        ("namespace", namespace),
        ("name", name),
    ];
    href(Page::Changes, parameters)
}

#[derive(Clone)]
pub(super) struct Place {
    page: Page,
    /// As the visitor wrote them, or none if they can't be read.
    parameters: Vec<(&'static str, String)>,
    /// The time that the page shows.
    pub(super) now: Timestamp,
    is_past: bool,
    pub(super) has_record: bool,
    context: Option<String>,
}

impl Place {
    pub(super) fn new(page: Page, service: &QueryService, asker: &Asker) -> Self {
        let given = page.parameters(asker).ok();
        let value = |&name| Some((name, given.as_ref()?.optional(name).ok()??));
        Self {
            page,
            parameters: page.parameter_names().iter().filter_map(value).collect(),
            now: asker.at().unwrap_or_else(Timestamp::now),
            is_past: asker.at().is_some(),
            has_record: service.has_record(),
            context: service.context().map(str::to_owned),
        }
    }

    /// Empty if it is not given.
    pub(super) fn value(&self, name: &str) -> &str {
        let found = self.parameters.iter().find(|(it, _)| *it == name);
        found.map_or("", |(_, value)| value)
    }

    /// This page with some parameters changed.
    pub(super) fn with(&self, changed: &[(&str, &str)]) -> String {
        let own = self.parameters.iter().map(|(name, it)| (*name, &**it));
        let kept = own.filter(|(name, _)| changed.iter().all(|(other, _)| other != name));
        href(self.page, kept.chain(changed.iter().copied()))
    }

    /// The way up to the present's `/informerd/`.
    fn root(&self) -> &'static str {
        if self.is_past { "../../../../" } else { "../" }
    }

    pub(super) fn at_moment(&self, time: Timestamp, href: &str) -> String {
        format!("{}at/{time}/informerd/page/{href}", self.root())
    }

    pub(super) fn form(&self, fields: &Markup) -> Markup {
        html! { form action=(self.page.file()) { (fields) button { "Show" } } }
    }

    pub(super) fn field(&self, name: &str, label: &str, hint: &str) -> Markup {
        html! {
            label { (label) input name=(name) value=(self.value(name)) placeholder=(hint) spellcheck="false" autocapitalize="off"; }
        }
    }

    /// The whole page, for a visitor whom the service has answered.
    pub(super) fn answered(&self, heading: &Markup, content: &Markup) -> Markup {
        self.whole(heading, content, self.has_record)
    }

    /// The whole page, which adds nothing that a stranger may not know.
    pub(super) fn unanswered(&self, heading: &Markup, content: &Markup) -> Markup {
        self.whole(heading, content, self.is_past)
    }

    fn moment_form(&self) -> Markup {
        let own = self.with(&[]);
        html! {
            form.moment action=(MOMENT) {
                input type="hidden" name="page" value=(self.page.file());
                input type="hidden" name="query" value=(own.split_once('?').unwrap_or_default().1);
                label {
                    "This page at another moment"
                    input name="at" required placeholder={"10m, or " (exact(self.now))};
                }
                button { "Go" }
            }
        }
    }

    fn whole(&self, heading: &Markup, content: &Markup, offers_moments: bool) -> Markup {
        let tab = |page: Page| Tab {
            name: page.title(),
            href: href(page, [("namespace", self.value("namespace"))]),
            is_current: page == self.page,
        };
        let status = Tab {
            name: "Status",
            href: self.root().into(),
            is_current: false,
        };
        let subject = match self.page {
            Page::Object => self.value("name"),
            page => page.title(),
        };
        let frame = Frame {
            subject: Some(match self.is_past {
                true => format!("{subject} at {} UTC", exact(self.now)),
                false => subject.into(),
            }),
            context: self.context.clone(),
            tabs: Page::TABS.map(tab).into_iter().chain([status]).collect(),
            head: html! { style { (PreEscaped(include_str!("style.css"))) } },
        };
        frame.around(&html! {
            @if self.is_past {
                p.past {
                    b { "This is the past: " (exact(self.now)) " UTC" }
                    ", " (span(self.now, Timestamp::now())) " ago. Ages count from then. "
                    a href={(self.root()) "page/" (self.with(&[]))} { "Back to the present" }
                }
            }
            (heading)
            (content)
            @if offers_moments { (self.moment_form()) }
        })
    }
}
