//! A request's way from its connection to its handler: the login, the header, the quota, the table.

use std::sync::Arc;

use bytes::Bytes;
use kraftd_auth::quota::Kind;
use kraftd_protocol::{ApiKey, RequestHeader};

use super::api_versions::api_versions;
use super::metering::{is_metered, metered};
use super::roles::ControllerRole;
use super::table::find;
use crate::broker::Broker;
use crate::call::{Call, Reply};
use crate::security::{Admission, Authenticator, Client};
use crate::signal::Signal;

/// Serves the requests of all of a node's listeners.
pub(crate) struct Dispatcher {
    pub authenticator: Arc<Authenticator>,
    pub controller: ControllerRole,
    /// Once its directories have been read.
    pub broker: Signal<Option<Arc<Broker>>>,
}

impl Dispatcher {
    /// Carries out one request, given without its four bytes of size.
    pub async fn handle(&self, connection: &Arc<Client>, frame: Bytes) -> Reply {
        let ControllerRole { shared, policies, control, .. } = &self.controller;
        let client = match self.authenticator.admit(connection, &frame).await {
            Admission::Request(client) => client,
            Admission::Answer(answer) => return Reply::Now(answer.into()),
            Admission::Refusal(answer, reason) => return Reply::Last(answer.into(), reason),
            Admission::Close(reason) => return Reply::Close(reason),
        };
        let (header, body) = match RequestHeader::decode(frame.clone()) {
            Ok(request) => request,
            Err(error) => return Reply::Close(format!("a request's header cannot be read: {error}")),
        };
        let mut call = Call::new(shared, policies, client, header, frame);
        call.connection = Arc::downgrade(connection);
        if call.on_controller && call.header.key == ApiKey::ApiVersions {
            control.note_greeting(connection, call.client_id());
        }
        if !is_metered(policies, &call) {
            return self.dispatch(&call, body).await;
        }
        call.throttle = call.charge(policies, Kind::RequestTime, 0.0);
        metered(shared, policies, &call, self.dispatch(&call, body)).await
    }

    async fn dispatch(&self, call: &Call, body: Bytes) -> Reply {
        let broker = if call.on_controller { None } else { Option::clone(&self.broker.peek()) };
        if call.header.key == ApiKey::ApiVersions {
            let signals = broker.as_ref().map(|broker| &*broker.signals);
            return api_versions(&self.controller.shared, signals, call, body);
        }
        let api = find(&call.header);
        let answering = match &broker {
            Some(broker) => api.and_then(|api| api.broker).map(|handler| handler(broker, call, body)),
            None if call.on_controller => {
                api.and_then(|api| api.controller).map(|handler| handler(&self.controller, call, body))
            }
            None => None,
        };
        match answering {
            Some(reply) => reply.await,
            None => Reply::Close(format!(
                "the {} listener {} does not serve {} at version {}",
                if call.on_controller { "controller" } else { "broker" },
                call.client.listener,
                call.header.key,
                call.version(),
            )),
        }
    }
}
