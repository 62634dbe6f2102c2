//! The stacks that were unwound from copies.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::collector::Frame;
use crate::collector::code::{StackSink, Unwound};
use crate::collector::skeleton::types::{code_record, stack_key};

/// Different CPU samples. Past it, new ones keep only what frame pointers gave, and past twice as
/// many they are dropped.
const MOST_RUNNING: usize = 1 << 18;

#[derive(Default)]
pub struct Gathered {
    pub by_look: FxHashMap<u64, Unwound>,
    /// How often each was sampled, by the bytes of its `stack_key`.
    pub running: FxHashMap<(Vec<u8>, Unwound), u64>,
    pub dropped: u64,
}

#[derive(Default)]
pub struct WholeStacks(Rc<RefCell<Gathered>>);

impl WholeStacks {
    pub fn sink(&self) -> StackSink {
        let gathered = Rc::clone(&self.0);
        Box::new(move |kind, label, unwound| gathered.borrow_mut().add(kind, label, unwound))
    }

    pub fn take(&self) -> Gathered {
        self.0.take()
    }
}

impl Gathered {
    fn add(&mut self, kind: code_record, label: &[u64], unwound: Unwound) {
        if kind == code_record::CODE_STACK {
            self.by_look.insert(label[0], unwound);
            return;
        }
        let key = label.iter().flat_map(|word| word.to_ne_bytes()).take(size_of::<stack_key>());
        let mut sample = (key.collect(), unwound);
        if self.running.len() >= MOST_RUNNING && !self.running.contains_key(&sample) {
            sample.1 = Unwound::default();
        }
        if self.running.len() < 2 * MOST_RUNNING || self.running.contains_key(&sample) {
            *self.running.entry(sample).or_default() += 1;
        } else {
            self.dropped += 1;
        }
    }
}

/// Frame pointers can lead further than the copy did, or through a file that could not be read.
pub fn better(by_frame_pointers: Vec<Frame>, unwound: Option<&Unwound>) -> Vec<Frame> {
    let is_better = |it: &&Unwound| it.is_whole || it.frames.len() >= by_frame_pointers.len();
    unwound.filter(is_better).map_or(by_frame_pointers, |unwound| unwound.frames.clone())
}
