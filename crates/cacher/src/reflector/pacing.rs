//! When a reflector asks upstream again, and for how long.

use crate::past_changes::SHORT_WATCH;
use informerd_upstream::Stream;
use std::time::Duration;
use tokio::time::Instant;

/// Spaces out lists that follow each other closely, since each is costly for upstream.
#[derive(Default)]
pub(super) struct RelistBackoff {
    /// A list before this time shows that the last one did not help.
    too_soon_until: Option<Instant>,
    pause: Duration,
}

impl RelistBackoff {
    const MIN_PAUSE: Duration = Duration::from_millis(250);
    const MAX_PAUSE: Duration = Duration::from_secs(30);

    pub(super) fn note_list(&mut self, took: Duration) {
        self.too_soon_until = Some(Instant::now() + Duration::from_secs(3) + took);
    }

    pub(super) fn failed_midway(&mut self) {
        self.too_soon_until = Some(Instant::now() + 2 * Self::MAX_PAUSE);
    }

    pub(super) fn next_pause(&mut self) -> Duration {
        let is_too_soon = self
            .too_soon_until
            .take()
            .is_some_and(|it| Instant::now() < it);
        self.pause = match is_too_soon {
            true => (self.pause * 2).clamp(Self::MIN_PAUSE, Self::MAX_PAUSE),
            false => Duration::ZERO,
        };
        self.pause.mul_f64(1.0 + fastrand::f64() / 4.0)
    }
}

/// Chooses `timeoutSeconds`. A watch that upstream ends on time closes with a bookmark, and one
/// that a gateway cuts for being idle doesn't. So after such a cut, watches end just before it.
#[derive(Default)]
pub(super) struct WatchTimeout {
    /// For how long the last watch that was cut had been silent.
    last_cut: Duration,
    shortens_next: bool,
    /// Two cuts came after about the same silence. A single one may have had any cause.
    shortens_all: bool,
}

impl WatchTimeout {
    pub(super) fn next(&mut self, has_bookmarks: bool) -> Duration {
        // Without bookmarks, only its timely end shows that a quiet watch was not stuck.
        let usual = match has_bookmarks {
            true => Stream::long(),
            false => Duration::from_secs(fastrand::u64(120..=Stream::MAX_SILENCE.as_secs())),
        };
        let limit = Self::limit(self.last_cut);
        match std::mem::take(&mut self.shortens_next) || self.shortens_all {
            true => usual.min(limit),
            false => usual,
        }
    }

    pub(super) fn cut_after(&mut self, silence: Duration) {
        if Self::limit(silence) > SHORT_WATCH {
            *self = Self {
                last_cut: silence,
                shortens_next: true,
                shortens_all: silence.abs_diff(self.last_cut) < silence / 20,
            };
        }
    }

    fn limit(silence: Duration) -> Duration {
        Duration::from_secs(silence.mul_f64(0.9).as_secs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::time::advance;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn lists_in_a_row_are_spaced_out_and_a_later_one_is_not() {
        let mut backoff = RelistBackoff::default();
        assert_eq!(backoff.next_pause(), Duration::ZERO);
        for least in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
            backoff.note_list(SECOND);
            let pause = backoff.next_pause().as_secs_f64();
            assert!(
                (least..=least * 1.25).contains(&pause),
                "{pause} for {least}"
            );
        }
        backoff.note_list(SECOND);
        advance(4 * SECOND).await;
        assert_eq!(backoff.next_pause(), Duration::ZERO);
        backoff.failed_midway();
        advance(6 * SECOND).await;
        assert!(backoff.next_pause() > Duration::ZERO);
    }

    #[test]
    fn watches_end_before_a_gateway_cuts_them_once_it_has_done_so_twice() {
        let mut timeout = WatchTimeout::default();
        timeout.cut_after(SECOND);
        assert!(timeout.next(true) >= 1800 * SECOND);
        for (silence, limit) in [(10, 9), (60, 54)] {
            timeout.cut_after(silence * SECOND);
            assert_eq!(timeout.next(true), limit * SECOND);
            assert!(timeout.next(true) >= 1800 * SECOND);
            assert!((120 * SECOND..=150 * SECOND).contains(&timeout.next(false)));
        }
        timeout.cut_after(60 * SECOND);
        assert!((0..100).all(|_| timeout.next(true) == 54 * SECOND));
    }
}
