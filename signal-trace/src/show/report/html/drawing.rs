//! Lays out a stop's timeline, in pixels. Its text is monospaced, so widths are known.

use unicode_width::UnicodeWidthStr as _;

use super::{
    Tone,
    parties::{Exchange, Participants, Party},
    scale::Scale,
};
use crate::model::{Moment, Role, Verdict, time::Brief};

const LETTER: i32 = 7;
const LINE: i32 = 16;
/// Half the height of a drain's bar.
const BAR: i32 = 6;

/// Lanes are named left of `left`. Time runs to `right`, and the last labels go beyond it.
#[derive(Clone, Copy)]
pub struct Frame {
    pub class: &'static str,
    pub left: i32,
    pub right: i32,
    pub width: i32,
}

pub const WIDE: Frame = Frame { class: "wide", left: 170, right: 850, width: 1000 };
pub const NARROW: Frame = Frame { class: "narrow", left: 96, right: 256, width: 380 };

pub struct Drawing {
    pub frame: Frame,
    pub lanes: Vec<Lane>,
    pub arrows: Vec<Arrow>,
    pub deadline: Option<i32>,
    /// The height of the time axis, under the last lane.
    pub axis: i32,
    pub ticks: Vec<(i32, String)>,
    pub children_left_out: usize,
}

pub struct Lane {
    pub name: String,
    pub detail: String,
    pub is_subject: bool,
    pub top: i32,
    /// The height of its line.
    pub y: i32,
    pub labels: Vec<Label>,
    pub bar: Option<Bar>,
}

/// Names one arrow, or a run of arrows that are alike.
pub struct Label {
    pub x: i32,
    pub y: i32,
    signal: String,
    count: usize,
}

pub struct Bar {
    pub from: i32,
    pub to: i32,
    pub tone: Tone,
    pub has_exit: bool,
    pub ending: String,
}

pub struct Arrow {
    pub x: i32,
    /// The line begins at its label, if that is further away than its sender.
    pub tail: i32,
    pub sender: i32,
    pub tip: i32,
    pub class: &'static str,
}

impl Drawing {
    pub fn of(participants: &Participants, frame: Frame) -> Self {
        let subject = participants.subject;
        let deadline = subject.grace.deadline().filter(|_| subject.was_asked());
        let stops = participants.parties.iter().filter_map(|party| party.stop());
        let moments = stops.flat_map(|stop| [stop.began, stop.began + stop.drain]);
        let moments = moments.chain(participants.signals.iter().map(|signal| signal.step.at));
        let own: Vec<_> = subject.signals.iter().map(|step| step.at).collect();
        let scale = Scale::of(&own, moments.chain(deadline), frame.left..=frame.right);

        let (mut lanes, mut bottom) = (Vec::new(), LINE + 4);
        let mut label_heights = vec![0; participants.signals.len()];
        for (place, party) in participants.parties.iter().enumerate() {
            let mut lane = Lane::of(*party, subject, bottom, &scale, frame);
            for (signal, y) in participants.signals.iter().zip(&mut label_heights) {
                // The subject's lane is left clear for its drain.
                let is_to_subject = participants.parties[signal.to].stop() == Some(subject);
                if place == if is_to_subject { signal.from } else { signal.to } {
                    *y = lane.label(scale.x(signal.step.at), signal);
                }
            }
            bottom = lane.y + LINE;
            lanes.push(lane);
        }
        let arrows = participants
            .signals
            .iter()
            .zip(label_heights)
            .map(|(signal, label)| Arrow::of(signal, scale.x(signal.step.at), label, &lanes));
        Self {
            frame,
            arrows: arrows.collect(),
            lanes,
            deadline: deadline.map(|deadline| scale.x(deadline)),
            axis: bottom + 4,
            ticks: ticks(&scale, subject.began),
            children_left_out: participants.children_left_out,
        }
    }
}

impl Lane {
    fn of(party: Party, subject: &Verdict, top: i32, scale: &Scale, frame: Frame) -> Self {
        let (name, detail) = party.caption();
        let room = frame.left - 2 * LETTER;
        let bar = party.stop().map(|stop| Bar {
            from: scale.x(stop.began),
            to: scale.x(stop.began + stop.drain),
            tone: Tone::of(stop),
            has_exit: stop.exit.is_some(),
            ending: format!("{} {}", stop.ending, Brief(stop.drain)),
        });
        Self {
            name: shortened(name, room),
            detail: shortened(detail, room),
            is_subject: party.stop() == Some(subject),
            top,
            y: top + LINE + 4,
            labels: Vec::new(),
            bar,
        }
    }

    /// Labels the lane's next arrow, and returns the label's height.
    ///
    /// A label goes below every earlier one that reaches it, so its arrow passes through none of them.
    fn label(&mut self, x: i32, signal: &Exchange) -> i32 {
        let signal = format!("{} {}", signal.step.signal, signal.step.disposition);
        let reaches = |label: &Label| x < label.x + width(&label.text()) + LETTER;
        if let Some(last) =
            self.labels.last_mut().filter(|last| last.signal == signal && reaches(last))
        {
            last.count += 1;
            return last.y + LINE;
        }
        let above = self.labels.iter().filter(|label| reaches(label)).map(|label| label.y).max();
        let y = above.unwrap_or(self.top) + LINE;
        self.y = self.y.max(y + LINE - 2);
        self.labels.push(Label { x, y, signal, count: 1 });
        y
    }
}

impl Label {
    pub fn text(&self) -> String {
        match self.count {
            1 => self.signal.clone(),
            count => format!("{} ×{count}", self.signal),
        }
    }
}

impl Arrow {
    fn of(signal: &Exchange, x: i32, label: i32, lanes: &[Lane]) -> Self {
        let (sender, receiver) = (lanes[signal.from].y, lanes[signal.to].y);
        let (tail, tip) = if sender <= receiver {
            (sender.min(label - 10), receiver - BAR)
        } else {
            (sender, receiver + BAR)
        };
        let class = match signal.step.role {
            Role::Kill => "kill",
            _ if signal.step.disposition.is_discarded() => "discarded",
            _ => "sent",
        };
        Self { x, tail, sender, tip, class }
    }

    /// From the tip back to the base of the head.
    pub fn head(&self) -> i32 {
        7 * (self.tail - self.tip).signum()
    }
}

/// The time of each moment that has room for it.
fn ticks(scale: &Scale, began: Moment) -> Vec<(i32, String)> {
    let since = |at| if at == began { "0".into() } else { Brief(at - began).to_string() };
    let places = scale.places().filter(|(at, _)| *at >= began);
    let mut ticks: Vec<_> = places.map(|(at, x)| (x, since(at))).collect();
    ticks.dedup_by(|later, earlier| {
        later.1 == earlier.1
            || later.0 - earlier.0 < width(&later.1).midpoint(width(&earlier.1)) + 2 * LETTER
    });
    ticks
}

pub fn width(text: &str) -> i32 {
    i32::try_from(text.width()).unwrap_or(i32::MAX).saturating_mul(LETTER)
}

fn shortened(text: String, room: i32) -> String {
    if width(&text) <= room {
        return text;
    }
    let ends = text.char_indices().map(|(end, _)| end);
    let end = ends.take_while(|end| width(&text[..*end]) + LETTER <= room).last();
    format!("{}…", &text[..end.unwrap_or(0)])
}
