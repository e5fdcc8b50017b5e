//! What all web pages share. They have no script and load nothing, and their links are relative, so
//! that they work under any prefix.

use crate::request::{ApiError, Cause, Response};
use http::{HeaderValue, StatusCode, header};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(crate) const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
pub(crate) const HTML: HeaderValue = HeaderValue::from_static("text/html; charset=utf-8");

/// An entry of the bar at the top of each page.
#[derive(Clone, Debug)]
pub struct Tab {
    pub name: &'static str,
    pub href: String,
    pub is_current: bool,
}

#[derive(Default)]
pub struct Frame {
    /// What the page is about, unless it is the status.
    pub subject: Option<String>,
    pub context: Option<String>,
    pub tabs: Vec<Tab>,
    /// More elements for the head.
    pub head: Markup,
}

impl Frame {
    pub fn around(self, content: &Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title {
                        @if let Some(subject) = &self.subject { (subject) " – " }
                        "informerd"
                        @if let Some(name) = &self.context { ": " (name) }
                    }
                    style { (PreEscaped(include_str!("frame.css"))) }
                    (self.head)
                }
                body {
                    header {
                        span { "informerd " @if let Some(name) = &self.context { b { bdi { (name) } } } }
                        nav {
                            @for tab in &self.tabs {
                                a href=(tab.href) aria-current=[tab.is_current.then_some("page")] { (tab.name) }
                            }
                        }
                    }
                    main { (content) }
                }
            }
        }
    }
}

/// The error's own status and headers, with the page that `around` makes of its explanation.
pub(crate) fn error_page(error: ApiError, around: impl FnOnce(&Markup) -> Markup) -> Response {
    let mut response = error.into_response();
    let code = response.status();
    let summary = match code {
        StatusCode::BAD_REQUEST => "This can't be asked",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::GONE => "Not recorded",
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => "Try again in a moment",
        _ => "No answer",
    };
    let explanation = html! {
        p.note role="alert" {
            b { (summary) " (" (code.as_u16()) ")" }
            @if let Some(Cause(cause)) = response.extensions().get() { ": " bdi { (cause) } }
        }
    };
    *response.body_mut() = around(&explanation).into_string().into();
    response.headers_mut().insert(header::CONTENT_TYPE, HTML);
    response
}
