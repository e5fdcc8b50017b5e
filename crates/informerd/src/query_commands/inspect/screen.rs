//! One object and all around it, on about one screen.

use crate::terminal::{Table, plain};
use informerd_server::answer::{ChangeItem, ChangeType, Detail, InCluster, ObjectRef};
use informerd_triage::answer::{Event, Finding, Health, Inspection, Related, Relation, State};
use informerd_wire::table::age;
use itertools::Itertools;
use jiff::Timestamp;

/// How many rows a section has. `-o json` has the others.
const MAX_ROWS: usize = 10;
const MAX_FIELDS: usize = 6;

struct Screen<'a> {
    subject: &'a Finding,
    now: Timestamp,
    text: String,
}

/// Ages count to `now`.
pub(super) fn of(item: &InCluster<Inspection>, now: Timestamp) -> String {
    let inspection = &item.value;
    let mut screen = Screen {
        subject: &inspection.problem.finding,
        now,
        text: String::new(),
    };
    screen.head(&item.prefix());
    let (pods, others): (Vec<_>, Vec<_>) = inspection.related.iter().partition(|it| {
        it.finding.object.group_and_kind() == ("", "Pod")
            && matches!(it.relation, Relation::Owned | Relation::Uses)
    });
    let with = |relation| {
        others
            .iter()
            .copied()
            .filter(move |it| it.relation == relation)
    };
    screen.related("Owners", with(Relation::Owner).collect());
    screen.related("Owns", with(Relation::Owned).collect());
    screen.pods(pods);
    // Each pod's row names its node already.
    let is_news = |it: &&Related| it.via != ["node"] || it.finding.health.state.is_problem();
    screen.related("Uses", with(Relation::Uses).filter(is_news).collect());
    screen.related("Used by", with(Relation::UsedBy).collect());
    screen.events(&inspection.events);
    screen.changes(inspection);
    if inspection.truncated {
        screen.line("There are more related objects, warnings or changes than were counted here.");
    }
    screen.text
}

impl Screen<'_> {
    fn head(&mut self, cluster: &str) {
        let Finding {
            object,
            health,
            node,
            ..
        } = self.subject;
        let state = match health.state {
            State::Current => "Healthy".into(),
            state => format!("{state:?}"),
        };
        let since = health.since.map(|it| format!(" for {}", age(it, self.now)));
        let status = Some(self.subject.status()).filter(|it| !it.is_empty() && *it != state);
        self.line(&format!(
            "{cluster}{}{}: {state}{}{}",
            name(object, ""),
            node.iter().map(|it| format!(" on {it}")).join(""),
            since.unwrap_or_default(),
            status.iter().map(|it| format!(" ({it})")).join(""),
        ));
        if !health.message.is_empty() {
            self.line(&format!("  {}", health.message));
        }
    }

    fn related(&mut self, title: &str, all: Vec<&Related>) {
        self.findings(title, all, |screen, it| {
            let name = screen.name(&it.finding.object);
            match it.via.is_empty() {
                true => vec![name],
                false => vec![format!("{name} ({})", it.via.join(", "))],
            }
        });
    }

    fn pods(&mut self, all: Vec<&Related>) {
        self.findings("Pods by node", all, |screen, it| {
            let node = it.finding.node.as_deref().unwrap_or("<none>");
            vec![node.into(), screen.name(&it.finding.object)]
        });
    }

    /// `cells` come before an object's status. Of too many objects, the worst are shown.
    fn findings(
        &mut self,
        title: &str,
        all: Vec<&Related>,
        cells: fn(&Self, &Related) -> Vec<String>,
    ) {
        let by_state = all.into_iter().enumerate();
        let mut shown = by_state
            .sorted_by_key(|(_, it)| it.finding.health.state)
            .collect_vec();
        let rest = shown.split_off(MAX_ROWS.min(shown.len()));
        let mut table = Table::default();
        for (_, related) in shown.into_iter().sorted_by_key(|(position, _)| *position) {
            let status = Some(self.status(&related.finding)).filter(|it| !it.is_empty());
            table.push(cells(self, related).into_iter().chain(status));
        }
        if !rest.is_empty() {
            let states = rest.iter().map(|(_, it)| it.finding.health.state);
            let counts = states.dedup_with_count().map(|(count, state)| match state {
                State::Current => format!("{count} healthy"),
                state => format!("{count} {state:?}"),
            });
            table.push_line(&format!("... and more: {}", counts.format(", ")));
        }
        self.section(title, table);
    }

    fn status(&self, finding: &Finding) -> String {
        let Health { state, message, .. } = &finding.health;
        let status = match state {
            State::Missing => "MISSING".into(),
            State::Unknown => "not checked".into(),
            _ => finding.status(),
        };
        match message.is_empty() || self.subject.health.message.contains(message) {
            true => status,
            false => format!("{status}: {message}"),
        }
    }

    fn events(&mut self, events: &[Event]) {
        let mut table = Table::default();
        for event in events.iter().take(MAX_ROWS) {
            let times = match event.count {
                ..=1 => String::new(),
                count => format!(" x{count}"),
            };
            table.push([
                event.time.map_or("-".into(), |it| self.ago(it)),
                self.name(&event.object),
                format!("{}{times}: {}", event.reason, event.message),
            ]);
        }
        push_rest(&mut table, events.len());
        self.section("Warnings", table);
    }

    fn changes(&mut self, inspection: &Inspection) {
        let mut table = Table::default();
        for change in inspection.changes.iter().take(MAX_ROWS) {
            let before = if change.delayed { "before " } else { "" };
            let verb = match change.change {
                ChangeType::Added => "added",
                ChangeType::Modified => "modified",
                ChangeType::Deleted => "deleted",
            };
            table.push([
                self.ago(change.time),
                format!("{before}{:.0}", change.time),
                format!("{} {verb}{}", self.name(&change.object), author(change)),
            ]);
            for line in fields(change) {
                table.push_line(&format!("  {line}"));
            }
        }
        push_rest(&mut table, inspection.changes.len());
        if inspection.changes.is_empty() {
            table.push_line(match inspection.changes_covered.is_empty() {
                true => "They could not be read.",
                false => "None is known.",
            });
        }
        self.section("Changes", table);
    }

    /// A section without rows is left out.
    fn section(&mut self, title: &str, mut table: Table) {
        let rows = table.take_text();
        if !rows.is_empty() {
            self.line(&format!("{title}:"));
            self.text.extend(rows.lines().map(|it| format!("  {it}\n")));
        }
    }

    fn line(&mut self, line: &str) {
        self.text += &(plain(line) + "\n");
    }

    fn name(&self, object: &ObjectRef) -> String {
        name(object, &self.subject.object.namespace)
    }

    fn ago(&self, time: Timestamp) -> String {
        format!("{} ago", age(time, self.now))
    }
}

/// Names the object's namespace, unless that is `usual`.
fn name(object: &ObjectRef, usual: &str) -> String {
    let ObjectRef {
        kind,
        namespace,
        name,
        ..
    } = object;
    match namespace.is_empty() || namespace == usual {
        true => format!("{kind}/{name}"),
        false => format!("{kind}/{name} in {namespace}"),
    }
}

fn push_rest(table: &mut Table, count: usize) {
    if let more @ 1.. = count.saturating_sub(MAX_ROWS) {
        table.push_line(&format!("... and {more} earlier"));
    }
}

fn author(change: &ChangeItem) -> String {
    match (&change.user, &change.manager) {
        (Some(user), Some(manager)) => format!(" by {user} with {manager}"),
        (Some(one), None) | (None, Some(one)) => format!(" by {one}"),
        (None, None) => String::new(),
    }
}

fn fields(change: &ChangeItem) -> Vec<String> {
    // A new status is only the effect of the other fields.
    let (status, others): (Vec<_>, Vec<_>) = change
        .diff
        .iter()
        .partition(|it| it.path.starts_with("status."));
    let fields = if others.is_empty() { status } else { others };
    let shown = fields.iter().take(MAX_FIELDS);
    let mut lines = Vec::from_iter(shown.flat_map(|it| it.lines(Detail::Brief)));
    if change.truncated || fields.len() > MAX_FIELDS {
        lines.push("... and more fields".into());
    }
    lines
}
