//! The TLSRoutes that Gateway listeners need, and how far each has come.

use kraftd_api::{Listener, ListenerType, ParentRef};
use kraftd_wire::{Endpoint, NodeId};

use super::layout::Layout;
use super::node_ports::service_id;
use crate::gateway_api::{overlap, resolved};
use crate::observe::routes::{Answer, Route};
use crate::observe::{Observed, Volume};

const DEFAULT_PORT: u16 = 443;

/// A route that the spec asks for. It has the name of the Service that it leads to.
pub struct Wanted<'a> {
    pub name: String,
    pub listener: &'a Listener,
    /// Absent for the route to bootstrap from.
    pub broker: Option<NodeId>,
    pub host: String,
    pub parents: Vec<ParentRef>,
    pub standing: Standing<'a>,
}

/// How far a route has come.
#[derive(Clone, Copy)]
pub enum Standing<'a> {
    /// The volumes may yet turn out to be a copy, whose hosts are its original's.
    Early,
    /// This route of another cluster has one of the listener's hosts.
    Taken(&'a Route),
    /// It is missing, or differs from the spec.
    Unwritten,
    Written(&'a Answer),
}

impl Wanted<'_> {
    pub fn is_accepted(&self) -> bool {
        matches!(self.standing, Standing::Written(Answer::Accepted | Answer::Unresolved { .. }))
    }

    pub fn is_withheld(&self) -> bool {
        matches!(self.standing, Standing::Early | Standing::Taken(_))
    }
}

/// Where a Gateway listener's clients reach a broker; without one, any broker.
pub fn address(broker: Option<NodeId>, listener: &Listener) -> Option<Endpoint> {
    let host = listener.advertised_host.as_ref()?.replace("{id}", &service_id(broker));
    Some(Endpoint::new(host, listener.advertised_port.unwrap_or(DEFAULT_PORT)))
}

impl Layout {
    pub fn routes<'a>(&'a self, observed: &'a Observed) -> Vec<Wanted<'a>> {
        let listeners = self.spec.listeners.iter().filter(|listener| listener.kind == ListenerType::Gateway);
        listeners.flat_map(|listener| self.routes_of(listener, observed)).collect()
    }

    fn routes_of<'a>(&self, listener: &'a Listener, observed: &'a Observed) -> Vec<Wanted<'a>> {
        let parents = Vec::from_iter(listener.parent_refs.iter().map(|it| resolved(it, &self.names.namespace)));
        let wanted = |broker| {
            let name = self.names.outside_service(broker, listener);
            let host = address(broker, listener)?.host;
            let is_current = |it: &&Route| it.is_owned && it.hosts == [host.as_str()] && it.parents == parents;
            let current = observed.routes.own.get(&name).filter(is_current);
            let standing = current.map_or(Standing::Unwritten, |route| Standing::Written(&route.answer));
            Some(Wanted { name, listener, broker, host, parents: parents.clone(), standing })
        };
        let mut routes = Vec::from_iter([None].into_iter().chain(self.brokers().map(Some)).filter_map(wanted));
        // A route that stands keeps its host, whoever else has come to claim it.
        let mut unwritten = Vec::from_iter(routes.iter_mut().filter(|it| matches!(it.standing, Standing::Unwritten)));
        let is_rival = |other: &&Route| {
            other.parents.iter().any(|theirs| parents.iter().any(|ours| overlap(theirs, ours)))
                && unwritten.iter().any(|route| other.hosts.contains(&route.host))
        };
        let standing = match observed.routes.others.iter().find(is_rival) {
            _ if !self.has_formed_here(observed) => Standing::Early,
            Some(rival) => Standing::Taken(rival),
            None => Standing::Unwritten,
        };
        for route in &mut unwritten {
            route.standing = standing;
        }
        routes
    }

    fn has_formed_here(&self, observed: &Observed) -> bool {
        observed.volumes.values().any(Volume::is_formed) && self.ledger.home.is_some() && !self.is_arriving()
    }
}
