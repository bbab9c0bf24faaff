//! How one CA replaces another with no failed handshake: trust both, sign with the new, distrust the old.
//!
//! Each step is one write of the CA's Secret, so the operator can die between any two.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kraftd_api::Signer;

use super::authority::Certificate;
use crate::memory::Entries;

/// A CA, and where its replacement stands.
#[derive(Clone, PartialEq)]
pub struct Succession {
    /// The one that signs.
    pub current: Certificate,
    pub handover: Handover,
    /// What the newest CA was made for. When the spec asks for something else, it is replaced.
    pub origin: String,
    /// When the last step was taken.
    pub since: Timestamp,
    /// The replacement stands still, since users' Secrets cannot follow it.
    pub is_held: bool,
}

/// The second CA that is trusted during a replacement.
#[derive(Clone, PartialEq)]
pub enum Handover {
    None,
    Next(Certificate),
    /// Its key is already gone.
    Previous(Certificate),
}

impl Succession {
    pub fn new(current: Certificate, origin: String, now: Timestamp) -> Self {
        Self { current, handover: Handover::None, origin, since: now, is_held: false }
    }

    pub fn from_entries(entries: &Entries) -> Option<Self> {
        let pair = |name: &str| {
            let key = entries.get(&format!("{name}.key")).cloned().unwrap_or_default();
            Some(Certificate { chain: entries.get(&format!("{name}.crt"))?.clone(), key })
        };
        Some(Self {
            current: pair("tls")?,
            handover: pair("next")
                .map(Handover::Next)
                .or(pair("previous").map(Handover::Previous))
                .unwrap_or(Handover::None),
            origin: entries.get("origin")?.clone(),
            since: entries.get("since")?.parse().ok()?,
            is_held: entries.contains_key("held"),
        })
    }

    pub fn to_entries(&self) -> Entries {
        let since = self.since.to_string();
        let held = true.to_string();
        let mut entries = vec![
            ("tls.crt", &self.current.chain),
            ("tls.key", &self.current.key),
            ("origin", &self.origin),
            ("since", &since),
        ];
        match &self.handover {
            Handover::None => {}
            Handover::Next(next) => entries.extend([("next.crt", &next.chain), ("next.key", &next.key)]),
            Handover::Previous(previous) => entries.push(("previous.crt", &previous.chain)),
        }
        entries.extend(self.is_held.then_some(("held", &held)));
        entries.into_iter().map(|(key, value)| (key.to_owned(), value.clone())).collect()
    }

    /// The CAs to trust, the older first, so that the text stays the same when the newer begins to sign.
    fn trusted(&self) -> Vec<&Certificate> {
        match &self.handover {
            Handover::None => vec![&self.current],
            Handover::Next(next) => vec![&self.current, next],
            Handover::Previous(previous) => vec![previous, &self.current],
        }
    }

    /// What a node trusts.
    pub fn anchors(&self) -> String {
        self.trusted().iter().map(|authority| format!("{}\n", authority.leaf_pem())).collect()
    }

    /// What a client trusts: with the CAs' own issuers, since OpenSSL wants a chain to end at a root.
    pub fn bundle(&self) -> String {
        self.trusted().iter().map(|authority| authority.chain.as_str()).collect()
    }

    pub fn is_under_way(&self) -> bool {
        self.handover != Handover::None
    }

    pub fn begin(&mut self, next: Certificate, origin: String, now: Timestamp) {
        self.handover = Handover::Next(next);
        self.origin = origin;
        self.note_step(now);
    }

    /// The time tells the newer of two copies, so it rises whatever the clock says.
    fn note_step(&mut self, now: Timestamp) {
        self.since = now.max(self.due(SignedDuration::from_millis(1)));
    }

    pub fn signer(&self) -> Signer {
        Signer {
            fingerprint: self.current.fingerprint(),
            since: self.since.to_string(),
            trusts_previous: matches!(self.handover, Handover::Previous(_)),
        }
    }

    /// Holds the replacement, or lets it go on with a whole overlap before it. True if that is a change.
    pub fn hold(&mut self, is_held: bool, now: Timestamp) -> bool {
        let is_change = std::mem::replace(&mut self.is_held, is_held) != is_held;
        if is_change {
            self.note_step(now);
        }
        is_change
    }

    /// Whether the CA that signs, and the one that is to, each have their key.
    pub fn can_sign(&self) -> bool {
        self.current.has_its_key() && !matches!(&self.handover, Handover::Next(next) if !next.has_its_key())
    }

    /// When the next step is due, if everyone gets `overlap` to catch up with the last.
    pub fn due(&self, overlap: SignedDuration) -> Timestamp {
        self.since.saturating_add(overlap).unwrap_or(Timestamp::MAX)
    }

    /// Takes the next step, and says what it was.
    pub fn advance(&mut self, now: Timestamp) -> &'static str {
        self.note_step(now);
        match std::mem::replace(&mut self.handover, Handover::None) {
            Handover::Next(next) => {
                let previous = std::mem::replace(&mut self.current, next);
                self.handover = Handover::Previous(Certificate { key: String::new(), ..previous });
                "the new one signs"
            }
            Handover::Previous(_) | Handover::None => "the old one is no longer trusted",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_each_step_what_signs_is_trusted_before_and_after_it_and_the_secret_holds_all_the_state() {
        let now = Timestamp::from_second(1 << 30).unwrap();
        let [old, new] = ["old", "new"].map(|name| Certificate::authority(name, now).unwrap());
        let mut states = vec![Succession::new(old.clone(), "first".into(), now)];
        for step in 0..3 {
            let mut state = Succession::from_entries(&states[step].to_entries()).unwrap();
            assert!(state == states[step]);
            match step {
                0 => state.begin(new.clone(), "second".into(), now),
                _ => drop(state.advance(now)),
            }
            states.push(state);
        }
        for [before, after] in states.array_windows() {
            assert!(
                before.anchors().contains(after.current.leaf_pem())
                    && after.anchors().contains(before.current.leaf_pem())
            );
        }
        assert!(states[3].current == new && states[3].bundle() == new.chain && !states[3].is_under_way());
        assert!(!states[2].to_entries().values().any(|entry| *entry == old.key));
    }

    #[test]
    fn the_overlap_counts_from_the_end_of_a_hold_which_is_written_once() {
        let week = SignedDuration::from_hours(7 * 24);
        let start = Timestamp::from_second(1 << 30).unwrap();
        let [old, new] = ["old", "new"].map(|name| Certificate::authority(name, start).unwrap());
        let mut state = Succession::new(old, "first".into(), start);
        state.begin(new, "second".into(), start);
        assert!(!state.hold(false, start) && state.hold(true, start));
        let mut state = Succession::from_entries(&state.to_entries()).unwrap();
        assert!(!state.hold(true, start + week) && state.hold(false, start + week * 2));
        assert_eq!(state.due(week), start + week * 3);
    }
}
