//! The loop over a feed's events.

use std::time::{Duration, Instant};

use gpuwarden_probe::{Event, Feed, Next, Problem};

const POLL: Duration = Duration::from_millis(100);

/// What [`follow`] is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Wait for more.
    Continue,
    /// Stop the feed, and deliver the readings that it still holds.
    Stop,
    /// Return at once.
    Quit,
}

impl Flow {
    /// `Stop` or `Continue`.
    pub fn stop_if(is_done: bool) -> Self {
        if is_done { Self::Stop } else { Self::Continue }
    }

    /// `Quit` or `Continue`.
    pub fn quit_if(is_done: bool) -> Self {
        if is_done { Self::Quit } else { Self::Continue }
    }
}

/// Calls `step` with each event and the time, until the feed ends. After a tenth of a second
/// without an event, it is called with none. A replay that cannot go on is an error.
pub fn follow<E: From<Problem>>(
    feed: &mut Feed,
    step: impl FnMut(&Feed, Option<Event>, Instant) -> Result<Flow, E>,
) -> Result<(), E> {
    follow_every(POLL, feed, step)
}

/// Like [`follow`], but `step` is called at least once in every `poll`.
pub fn follow_every<E: From<Problem>>(
    poll: Duration,
    feed: &mut Feed,
    mut step: impl FnMut(&Feed, Option<Event>, Instant) -> Result<Flow, E>,
) -> Result<(), E> {
    loop {
        let event = match feed.next(poll) {
            Next::Event(Event::Failed(problem)) => return Err(problem.into()),
            Next::Event(event) => Some(event),
            Next::Quiet => None,
            Next::End => return Ok(()),
        };
        match step(feed, event, Instant::now())? {
            Flow::Continue => {}
            Flow::Stop => feed.stop(),
            Flow::Quit => return Ok(()),
        }
    }
}

/// The first answer that `pick` makes of an event, unless the time runs out or the feed ends first.
/// The feed goes on running.
pub fn wait_for<T>(
    feed: &mut Feed,
    timeout: Duration,
    mut pick: impl FnMut(Event) -> Option<T>,
) -> Result<Option<T>, Problem> {
    let (deadline, mut answer) = (Instant::now() + timeout, None);
    follow(feed, |_, event, now| {
        answer = event.and_then(&mut pick);
        Ok::<_, Problem>(Flow::quit_if(answer.is_some() || now >= deadline))
    })?;
    Ok(answer)
}
