//! A clock that goes on while the machine sleeps.
//!
//! The clock of `std` and tokio stands still during a suspend, so by that clock a cache is as fresh
//! in the morning as it was when the lid closed. This clock adds the time that was slept. It never
//! goes back, and it follows tokio's paused clock in tests.

use nix::time::{ClockId, clock_gettime};
use std::{
    ops::{Add, Sub},
    sync::{
        LazyLock, Mutex, PoisonError,
        atomic::{
            AtomicI64,
            Ordering::{Acquire, Release},
        },
    },
    time::{self, Duration, UNIX_EPOCH},
};

/// The kernel's clock that counts a suspend.
#[cfg(target_os = "linux")]
const BOOT_CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const BOOT_CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// The clocks are read one after the other, and may drift. Shorter sleeps count once they add up.
const TOLERANCE_MS: i64 = 500;

/// A shorter sleep, or step of the wall clock, is no reason to give up a connection.
const MIN_SLEEP: Duration = Duration::from_secs(2);

/// tokio's timers stand still too, so a wait looks at the clock this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

static CLOCK: LazyLock<Clock> = LazyLock::new(Clock::start);

/// A point in time from which to measure an age. Use tokio's `Instant` for a timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(time::Instant);

impl Instant {
    pub fn now() -> Self {
        let awake = tokio::time::Instant::now().into_std();
        Self(awake + slept(awake))
    }

    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    pub fn checked_sub(self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }

    /// Converts the time for code that reads no clock itself. The result compares only with other
    /// results of this method.
    pub fn into_std(self) -> time::Instant {
        self.0
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

/// Returns at `deadline`, or soon after the machine wakes if that has passed in its sleep.
pub async fn sleep_until(deadline: Instant) {
    while let left = deadline - Instant::now()
        && !left.is_zero()
    {
        tokio::time::sleep(left.min(POLL_INTERVAL)).await;
    }
}

/// The time between two sleeps of the machine.
#[derive(Clone, Copy, Debug)]
pub struct Awake {
    slept_before: Duration,
}

impl Awake {
    pub fn current() -> Self {
        Self {
            slept_before: slept(time::Instant::now()),
        }
    }

    pub fn is_over(self) -> bool {
        Self::current().slept_before >= self.slept_before + MIN_SLEEP
    }
}

#[cfg(feature = "test-util")]
thread_local!(static SIMULATED: std::cell::Cell<Duration> = Default::default());

/// Lets `duration` pass for this thread, while its timers stand still.
#[cfg(feature = "test-util")]
pub fn simulate_suspend(duration: Duration) {
    SIMULATED.set(SIMULATED.get() + duration);
}

/// For how long the machine has slept since the first call. `awake` has just been read.
fn slept(awake: time::Instant) -> Duration {
    let clock = &*CLOCK;
    clock.once_a_millisecond(awake, || {
        if clock.has_moved(Leads::read(clock.began, awake)) {
            clock.note(|| Leads::read_exactly(clock.began));
        }
    });
    #[cfg(feature = "test-util")]
    return clock.slept() + SIMULATED.get();
    #[cfg(not(feature = "test-util"))]
    clock.slept()
}

/// By how many milliseconds the boot clock and the wall clock are ahead of `std`'s clock.
///
/// A suspend raises both. A virtual machine whose host has slept only sees its wall clock being set
/// forward, so that counts as a sleep too. At worst, an answer then seems older than it is.
#[derive(Clone, Copy)]
struct Leads([i64; 2]);

impl Leads {
    fn read(began: time::Instant, awake: time::Instant) -> Self {
        let boot = clock_gettime(BOOT_CLOCK).map(Duration::from);
        let millis = |time: Duration| time.as_millis() as i64;
        let awake = millis(awake - began);
        let times = [boot.ok(), UNIX_EPOCH.elapsed().ok()];
        Self(times.map(|time| millis(time.unwrap_or_default()) - awake))
    }

    /// Reads again if the thread was interrupted between two of the clocks.
    fn read_exactly(began: time::Instant) -> Self {
        loop {
            let awake = time::Instant::now();
            let leads = Self::read(began, awake);
            if awake.elapsed() < Duration::from_millis(10) {
                return leads;
            }
        }
    }
}

struct Clock {
    began: time::Instant,
    /// The [`Leads`] after the last sleep or step.
    leads: [AtomicI64; 2],
    slept_ms: AtomicI64,
    /// The millisecond since `began` in which the clocks were last compared.
    compared_in: AtomicI64,
    noting: Mutex<()>,
}

impl Clock {
    fn start() -> Self {
        let began = time::Instant::now();
        Self::new(began, Leads::read_exactly(began))
    }

    fn new(began: time::Instant, leads: Leads) -> Self {
        Self {
            began,
            leads: leads.0.map(AtomicI64::new),
            slept_ms: AtomicI64::new(0),
            compared_in: AtomicI64::new(0),
            noting: Mutex::new(()),
        }
    }

    fn slept(&self) -> Duration {
        Duration::from_millis(self.slept_ms.load(Acquire).unsigned_abs())
    }

    /// Spares a busy process the other two clocks. Going to sleep and waking take the kernel longer
    /// than a millisecond, so the first call after a sleep still compares them.
    fn once_a_millisecond(&self, awake: time::Instant, compare: impl FnOnce()) {
        let now = (awake - self.began).as_millis() as i64;
        if self.compared_in.load(Acquire) != now {
            compare();
            self.compared_in.store(now, Release);
        }
    }

    fn gains(&self, leads: Leads) -> [i64; 2] {
        [0, 1].map(|clock| leads.0[clock] - self.leads[clock].load(Acquire))
    }

    fn has_moved(&self, leads: Leads) -> bool {
        self.gains(leads).iter().any(|it| it.abs() > TOLERANCE_MS)
    }

    /// The sum is raised first, so that a thread which finds the new leads finds the new sum too.
    fn note(&self, read: impl FnOnce() -> Leads) {
        let _turn = self.noting.lock().unwrap_or_else(PoisonError::into_inner);
        let leads = read();
        if self.has_moved(leads) {
            let [boot, wall] = self.gains(leads);
            self.slept_ms.fetch_add(boot.max(wall).max(0), Release);
            for (held, lead) in self.leads.iter().zip(leads.0) {
                held.store(lead, Release);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sleep_counts_once_and_no_step_takes_it_back() {
        let clock = Clock::new(time::Instant::now(), Leads([0, 0]));
        for (what, leads, slept) in [
            ("noise", [300, -300], 0),
            ("a suspend", [60_000, 60_000], 60),
            ("nothing", [60_000, 60_000], 60),
            ("a step back", [60_000, -940_000], 60),
            ("a suspend that a step hides", [70_000, -940_000], 70),
            ("a virtual machine's pause", [70_000, -910_000], 100),
        ] {
            clock.note(|| Leads(leads));
            assert_eq!(clock.slept(), Duration::from_secs(slept), "{what}");
        }
    }

    #[test]
    fn the_clocks_are_compared_at_the_first_call_of_each_millisecond() {
        let clock = Clock::new(time::Instant::now(), Leads([0, 0]));
        let mut compared = Vec::new();
        for micros in [1000, 1001, 1999, 2000, 2500, 9000] {
            let awake = clock.began + Duration::from_micros(micros);
            clock.once_a_millisecond(awake, || compared.push(micros));
        }
        assert_eq!(compared, [1000, 2000, 9000]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_paused_clock_is_no_sleep() {
        let (began, awake) = (Instant::now(), Awake::current());
        sleep_until(began + Duration::from_secs(90)).await;
        assert_eq!(began.elapsed(), Duration::from_secs(90));
        assert!(!awake.is_over());
    }
}
