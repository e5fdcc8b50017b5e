//! What has changed, the latest first. What follows by itself is only counted, unless `all` is given.

use super::{
    changes, coverage,
    histogram::Histogram,
    parts::count,
    place::{Page, Place},
    time::{Time, exact},
};
use axum::response::Response;
use informerd_server::{
    Asker, QueryError, QueryService,
    answer::{Answer, ChangeItem},
    question::{Changes, Limit, Subject, When},
};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use std::time::Duration;

const MAX_DRAWN: usize = 2000;
const MAX_LISTED: usize = 100;

pub(super) fn heading(place: &Place) -> Markup {
    html! {
        h1 { "Changes" }
        (place.form(&html! {
            (place.field("namespace", "Namespace", "all"))
            (place.field("types", "Types", "all"))
            (place.field("name", "Name", "any"))
            (place.field("since", "Since", "30m, or a time"))
            (place.field("until", "Until", "now"))
            input type="hidden" name="all" value=(place.value("all"));
        }))
    }
}

pub(super) async fn show(
    service: &QueryService,
    asker: &Asker,
    place: Place,
) -> Result<Response, QueryError> {
    let parameters = Page::Changes.parameters(asker)?;
    let time = |name| {
        Ok::<_, QueryError>(
            parameters
                .optional(name)?
                .map(|it: Time| it.before(place.now)),
        )
    };
    let (since, until, fold) = (time("since")?, time("until")?, !parameters.flag("all")?);
    let types = parameters.optional("types")?.unwrap_or_default();
    let question = Changes {
        since: since.map(|it| When(it.into())),
        until: until.map(|it| When(it.into())),
        namespace: parameters.optional("namespace")?,
        subject: Subject::Types(types, parameters.optional("name")?),
        fold,
        limit: Limit::new(MAX_DRAWN),
        ..Changes::default()
    };
    let answered = service.changes(asker, question).await?;
    let end = asker.at().unwrap_or_else(Timestamp::now);
    let render = move |answer: &Answer<ChangeItem>| {
        let timeline = Timeline {
            place: &place,
            answer,
            since,
            until: until.map_or(end, |it| it.min(end)),
            fold,
        };
        place.answered(&heading(&place), &timeline.content())
    };
    Ok(service.respond_with_page(answered, render).await)
}

struct Timeline<'a> {
    place: &'a Place,
    answer: &'a Answer<ChangeItem>,
    since: Option<Timestamp>,
    until: Timestamp,
    fold: bool,
}

impl Timeline<'_> {
    fn content(&self) -> Markup {
        let Self { place, answer, .. } = self;
        // Changes that came at once stay on one page, since the next one begins before them.
        let last = answer.items.get(MAX_LISTED - 1).map(|it| it.time);
        let listed = &answer.items[..answer.items.partition_point(|it| Some(it.time) >= last)];
        let is_cut = answer.truncated || listed.len() < answer.items.len();
        let cut_at = listed.last().filter(|_| is_cut).map(|it| it.time);
        let mut gaps = changes::gaps(&answer.covered);
        let histogram = self.histogram(&gaps);
        gaps.retain(|it| Some(it.gap.until) >= cut_at);
        html! {
            (coverage::warnings(answer))
            @if let Some(histogram) = histogram { (histogram.render(place)) }
            p { (self.summary()) }
            (changes::table(place, listed, &gaps))
            @if let Some(until) = cut_at.and_then(|it| it.checked_sub(SignedDuration::from_nanos(1)).ok()) {
                p { a href=(place.with(&[("until", &until.to_string())])) { "Older changes" } }
            } @else if let Some(known) = self.all_known_since() {
                p.dim { "Changes before " (exact(known)) " UTC may not be known." }
            }
            (coverage::footnote(answer))
        }
    }

    /// The start of the youngest history, if the question reaches further back.
    fn all_known_since(&self) -> Option<Timestamp> {
        let youngest = self.answer.covered.iter().filter_map(|it| it.since).max();
        youngest.filter(|_| youngest > self.since)
    }

    fn histogram(&self, gaps: &[changes::Unseen<'_>]) -> Option<Histogram> {
        let answer = self.answer;
        let known = match answer.items.last() {
            Some(last) if answer.truncated => last.time,
            _ => answer.covered.iter().filter_map(|it| it.since).min()?,
        };
        let minute_before = Time::Ago(Duration::from_secs(60)).before(self.until);
        let since = self.since.unwrap_or(known.min(minute_before));
        let mut histogram = Histogram::new(since, self.until);
        histogram.add_unseen(Timestamp::MIN, known);
        for unseen in gaps {
            histogram.add_unseen(unseen.gap.since, unseen.gap.until);
        }
        for item in &answer.items {
            histogram.add(item.time);
        }
        Some(histogram)
    }

    fn summary(&self) -> Markup {
        let Self { place, answer, .. } = self;
        let folded: usize = answer.covered.iter().filter_map(|it| it.folded).sum();
        html! {
            @if answer.covered.is_empty() {
                "No type is cached yet, so no change has been seen. Name some types above to start."
            } @else {
                b { @if answer.truncated { "At least " } (count(answer.items.len(), "change")) "." } " "
                @if !self.fold {
                    a href=(place.with(&[("all", "")])) { "Fold away statuses and controllers' changes" }
                } @else if folded > 0 {
                    "Folded away: " (count(folded, "change")) " of a status or by a controller. "
                    a href=(place.with(&[("all", "true")])) { "Show all" }
                }
            }
        }
    }
}
