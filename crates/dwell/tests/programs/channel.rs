//! One thread computes while another waits for it on a channel.

use std::hint::black_box;
use std::sync::mpsc::{Receiver, Sender, channel};

struct Producer<T>(Sender<T>);

impl<T: Default> Producer<T> {
    #[inline(never)]
    fn produce(&self) {
        let start = std::time::Instant::now();
        while start.elapsed().as_millis() < 500 {
            black_box((0..10_000u64).map(black_box).sum::<u64>());
        }
        self.0.send(T::default()).unwrap();
    }
}

#[inline(never)]
fn consume(receiver: &Receiver<u8>) {
    receiver.recv().unwrap();
}

fn main() {
    let (sender, receiver) = channel();
    let consumer = std::thread::Builder::new().name("consumer".into()).spawn(move || consume(&receiver));
    Producer(sender).produce();
    consumer.unwrap().join().unwrap();
}
