//! How a partition leaves word for a task that serves many partitions.

use std::collections::BTreeMap;

use kraftd_replication::PartitionKey;
use kraftd_wire::LeaderEpoch;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The latest message of each partition, for one reader. So it holds no more than there are partitions.
pub(super) struct Mailbox<T> {
    messages: Mutex<BTreeMap<PartitionKey, T>>,
    filled: Notify,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self { messages: Mutex::default(), filled: Notify::new() }
    }
}

impl<T> Mailbox<T> {
    pub fn put(&self, key: PartitionKey, message: T) {
        self.messages.lock().insert(key, message);
        self.filled.notify_one();
    }

    /// Ends once it holds a message that is `wanted`.
    pub async fn holds(&self, wanted: fn(&T) -> bool) {
        while !self.messages.lock().values().any(wanted) {
            self.filled.notified().await;
        }
    }

    pub fn take(&self, at_most: usize) -> BTreeMap<PartitionKey, T> {
        let mut messages = self.messages.lock();
        match messages.keys().nth(at_most).copied() {
            Some(first_left) => {
                let left = messages.split_off(&first_left);
                std::mem::replace(&mut messages, left)
            }
            None => std::mem::take(&mut messages),
        }
    }
}

/// A partition and the epoch in which to follow it, or `None` to stop.
pub(super) type Order<P> = Option<(P, LeaderEpoch)>;

/// How the metadata reaches the two fetchers for one leader.
pub(super) struct Inbox<P> {
    pub ordinary: Mailbox<Order<P>>,
    /// A request has one broker epoch, so the replicas that stand aside have a fetcher of their own.
    pub aside: Mailbox<Order<P>>,
}

impl<P> Default for Inbox<P> {
    fn default() -> Self {
        Self { ordinary: Mailbox::default(), aside: Mailbox::default() }
    }
}

impl<P> Inbox<P> {
    /// Gives the order to one fetcher, and has the other stop.
    pub fn order(&self, key: PartitionKey, mut order: Order<P>, is_aside: bool) {
        self.aside.put(key, order.take_if(|_| is_aside));
        self.ordinary.put(key, order);
    }
}

#[cfg(test)]
mod tests {
    use kraftd_wire::Uuid;

    use super::*;

    #[test]
    fn a_later_message_replaces_an_earlier_and_what_is_not_taken_stays() {
        let mailbox = Mailbox::default();
        for (index, message) in [(0, 'a'), (1, 'b'), (2, 'c'), (0, 'd')] {
            mailbox.put((Uuid::default(), index), message);
        }
        assert_eq!([2, 2, 2].map(|at_most| String::from_iter(mailbox.take(at_most).into_values())), ["db", "c", ""]);
    }
}
