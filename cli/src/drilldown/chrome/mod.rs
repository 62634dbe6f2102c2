//! Spans as Chrome trace events, the JSON that Perfetto opens.

mod json;
mod names;

use serde::Serialize;

use crate::collector::SlowReply;
use crate::collector::trace::{Request, Span, Syscall, Wait, Wakeup, What};
use crate::snapshot::{Reason, Text, Waker};
use json::{Event, Hex, Track};
use names::{Names, URINGTOP};

/// What has been written.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    pub requests: u64,
    pub pending: u64,
    pub syscalls: u64,
    pub wakeups: u64,
    pub replies: u64,
}

pub struct Encoder {
    /// The text so far. The caller writes it out and clears it.
    pub text: Vec<u8>,
    pub counts: Counts,
    origin_ns: u64,
    names: Names,
    last_id: u64,
}

impl Encoder {
    /// Times are written as microseconds since `origin_ns`.
    pub fn new(origin_ns: u64) -> Self {
        let text = format!(
            "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n\
             {{\"ph\":\"M\",\"cat\":\"__metadata\",\"name\":\"process_name\",\"pid\":{},\"tid\":{},\"args\":{{\"name\":\"uringtop\"}}}}",
            URINGTOP.pid, URINGTOP.tid
        );
        let (counts, names) = Default::default();
        Self { text: text.into(), counts, origin_ns, names, last_id: 0 }
    }

    /// What makes the text so far a whole document.
    pub fn ending(other_data: &impl Serialize) -> serde_json::Result<String> {
        Ok(format!("\n],\"otherData\":{}}}\n", serde_json::to_string(other_data)?))
    }

    pub fn span(&mut self, span: &Span) {
        let span = &Span {
            start_ns: self.since_origin(span.start_ns),
            end_ns: self.since_origin(span.end_ns),
            ..*span
        };
        match &span.what {
            What::Request(request) => self.request(span, request),
            What::Syscall(call) => self.syscall(span, call),
            What::Wait(wait) => self.wait(span, wait),
            // The first sight of a thread may be its switch out.
            What::Run(_) if span.start_ns == span.end_ns => {}
            What::Run(thread) => {
                let track = self.names.thread(&mut self.text, thread);
                self.slice("state", &["running"], track, span).arg("cpu", thread.cpu);
            }
        }
    }

    /// A line across all tracks.
    pub fn mark(&mut self, name: &str, at_ns: u64, details: impl Serialize) {
        let at_ns = self.since_origin(at_ns);
        Event::new(&mut self.text, "i", "uringtop", &[name], URINGTOP)
            .time("ts", at_ns)
            .field("s", "g")
            .field("args", details);
    }

    /// Requests overlap, so each is an asynchronous slice, which viewers stack as needed.
    fn request(&mut self, span: &Span, request: &Request) {
        let (category, count) = match span.unfinished {
            true => ("pending", &mut self.counts.pending),
            false => ("request", &mut self.counts.requests),
        };
        *count += 1;
        self.names.process(&mut self.text, request.pid, &request.process_comm);
        let (id, track) = (self.next_id(), Track { pid: request.pid, tid: request.tid });
        Event::new(&mut self.text, "b", category, &[request.op], track)
            .time("ts", span.start_ns)
            .field("id", id)
            .arg("path", request.path)
            .arg_if("result", request.result)
            .arg_if("error", request.result.and_then(|result| errno(result.into())))
            .arg("user_data", Hex(request.user_data))
            .arg_if("ring", (request.ring != 0).then_some(request.ring))
            .arg_if("punt", request.punt.map(|(reason, _)| reason))
            .arg_if("punted_after_us", request.punt.map(|(_, after)| after))
            .arg_if("polled_after_us", request.polled_us)
            .flag("more", request.more)
            .flag("start_unseen", request.start_unseen);
        Event::new(&mut self.text, "e", category, &[request.op], track)
            .time("ts", span.end_ns)
            .field("id", id);
    }

    /// Named by its main cause.
    pub fn reply(&mut self, reply: &SlowReply) {
        self.counts.replies += 1;
        let (id, track) = (self.next_id(), Track { pid: reply.pid, tid: reply.tid });
        let name = ["reply: ", reply.causes.first().map_or("unknown", |it| it.cause.as_str())];
        let [begin, end] = [reply.arrived_ns, reply.answered_ns].map(|ns| self.since_origin(ns));
        Event::new(&mut self.text, "b", "reply", &name, track)
            .time("ts", begin)
            .field("id", id)
            .arg("port", reply.port)
            .arg("thread", reply.tid)
            .arg("causes", &reply.causes);
        Event::new(&mut self.text, "e", "reply", &name, track).time("ts", end).field("id", id);
    }

    fn syscall(&mut self, span: &Span, call: &Syscall) {
        self.counts.syscalls += 1;
        let track = self.names.thread(&mut self.text, &call.thread);
        self.slice("syscall", &[call.name], track, span)
            .arg_if("result", call.result)
            .arg_if("error", call.result.and_then(errno));
    }

    fn wait(&mut self, span: &Span, wait: &Wait) {
        let track = self.names.thread(&mut self.text, &wait.thread);
        if !wait.reason.is_voluntary() {
            self.slice("state", &["runnable"], track, span)
                .arg("reason", wait.reason)
                .flag("end_estimated", wait.end_estimated);
            return;
        }
        // A thread can be woken on its way off the CPU.
        let woken_ns = wait.wakeup.map_or(span.end_ns, |wakeup| {
            self.since_origin(wakeup.at_ns).clamp(span.start_ns, span.end_ns)
        });
        let slept = woken_ns > span.start_ns;
        if slept {
            let unfinished = span.unfinished && wait.wakeup.is_none();
            let asleep = Span { end_ns: woken_ns, unfinished, ..*span };
            self.slice("state", &["asleep: ", wait.reason.as_str()], track, &asleep)
                .arg("reason", wait.reason)
                .flag("end_estimated", wait.end_estimated)
                .arg_if("woken_by", wait.wakeup.map(|wakeup| wakeup.by))
                .arg_if("op", wait.request.map(|(op, _)| op))
                .arg_if("user_data", wait.request.map(|(_, user_data)| Hex(user_data)));
        }
        let Some(wakeup) = &wait.wakeup else { return };
        self.slice("state", &["runnable"], track, &Span { start_ns: woken_ns, ..*span });
        if span.unfinished {
            return;
        }
        let waker = self.wake(wakeup, track);
        self.arrow("wakeup", waker, (track, span.end_ns + 1));
        if slept && wait.reason == Reason::Disk && is_interrupt(wakeup) {
            self.arrow("disk", (track, span.start_ns + 1), waker);
        }
    }

    /// Marks the moment on the waker's track, with a slice just long enough to hold arrows.
    fn wake(&mut self, wakeup: &Wakeup, woken: Track) -> (Track, u64) {
        self.counts.wakeups += 1;
        let track = self.names.waker(&mut self.text, wakeup);
        let at_ns = self.since_origin(wakeup.at_ns);
        let key = if is_interrupt(wakeup) { "during" } else { "thread" };
        Event::new(&mut self.text, "X", "wake", &["wake"], track)
            .time("ts", at_ns)
            .time("dur", 2)
            .arg("woken", woken.tid)
            .arg("by", wakeup.by)
            .arg(key, Text::from_c_bytes(&wakeup.thread.comm));
        (track, at_ns + 1)
    }

    /// Each end binds to the slice around that moment on that track.
    fn arrow(&mut self, name: &str, from: (Track, u64), to: (Track, u64)) {
        let id = self.next_id();
        Event::new(&mut self.text, "s", name, &[name], from.0).time("ts", from.1).field("id", id);
        Event::new(&mut self.text, "f", name, &[name], to.0)
            .time("ts", to.1)
            .field("id", id)
            .field("bp", "e");
    }

    fn slice(&mut self, category: &str, name: &[&str], track: Track, span: &Span) -> Event<'_> {
        Event::new(&mut self.text, "X", category, name, track)
            .time("ts", span.start_ns)
            .time("dur", span.end_ns - span.start_ns)
            .flag("unfinished", span.unfinished)
    }

    fn since_origin(&self, ns: u64) -> u64 {
        ns.saturating_sub(self.origin_ns)
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

fn is_interrupt(wakeup: &Wakeup) -> bool {
    matches!(wakeup.by, Waker::Irq | Waker::Softirq)
}

fn errno(result: i64) -> Option<&'static str> {
    (-4095..0).contains(&result).then(|| syscalls::Errno::new(-result as i32).name())?
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::collector::trace::Thread;

    fn events(what: What) -> Vec<Value> {
        let mut encoder = Encoder::new(1000);
        encoder.span(&Span { start_ns: 2005, end_ns: 9000, unfinished: false, what });
        encoder.text.extend(Encoder::ending(&json!({})).unwrap().bytes());
        let mut document: Value = serde_json::from_slice(&encoder.text).unwrap();
        serde_json::from_value(document["traceEvents"].take()).unwrap()
    }

    #[test]
    fn user_data_keeps_all_its_bits() {
        let request =
            Request { op: "read", user_data: u64::MAX, result: Some(-9), ..Request::default() };
        let begin = &events(What::Request(request))[1];
        assert_eq!(begin["ts"], 1.005);
        assert_eq!(begin["args"]["user_data"], "0xffffffffffffffff");
        assert_eq!(begin["args"]["error"], "EBADF");
    }

    #[test]
    fn a_thread_woken_on_its_way_out_never_sleeps() {
        let wakeup = Some(Wakeup { at_ns: 2000, by: Waker::Irq, ..Wakeup::default() });
        let events = events(What::Wait(Wait { wakeup, reason: Reason::Disk, ..Wait::default() }));
        let drawn = events.iter().filter(|event| event["ph"] != "M");
        let names: Vec<_> = drawn.map(|event| &event["name"]).collect();
        assert_eq!(names, ["runnable", "wake", "wakeup", "wakeup"]);
    }

    #[test]
    fn a_hostile_name_stays_text() {
        let thread = Thread { comm: *b"\"}]\x1b\xff\0\0\0\0\0\0\0\0\0\0\0", ..Thread::default() };
        assert_eq!(events(What::Run(thread))[1]["args"]["name"], "\"}]\\x1b\\xff (kthread)");
    }
}
