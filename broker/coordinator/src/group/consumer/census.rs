//! What the members of a consumer group have said of themselves, counted.

use super::member::Profile;
use crate::group::embedded::Offers;
use crate::group::tally::{Subscriptions, Tally};

#[derive(Debug, Default)]
pub(super) struct Census {
    pub subscriptions: Subscriptions,
    pub regexes: Tally,
    pub assignors: Tally,
    /// Of the members that speak the classic protocol.
    pub offers: Offers,
}

impl Census {
    /// A profile with nothing in it counts for nothing, so a member may be made with one and not be added.
    pub fn add(&mut self, profile: &mut Profile) {
        self.subscriptions.add(&mut profile.topics);
        if !profile.regex.is_empty() {
            self.regexes.add(&profile.regex);
        }
        profile.assignor.iter().for_each(|name| self.assignors.add(name));
        profile.classic.iter().for_each(|classic| self.offers.add(&classic.protocols));
    }

    pub fn remove(&mut self, profile: &Profile) {
        self.subscriptions.remove(&profile.topics);
        self.regexes.remove(&profile.regex);
        profile.assignor.iter().for_each(|name| self.assignors.remove(name));
        profile.classic.iter().for_each(|classic| self.offers.remove(&classic.protocols));
    }

    /// Gives the profile that `place` had.
    pub fn replace(&mut self, place: &mut Profile, mut profile: Profile) -> Profile {
        self.add(&mut profile);
        self.remove(place);
        std::mem::replace(place, profile)
    }
}
