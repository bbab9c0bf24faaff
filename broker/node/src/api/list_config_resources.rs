//! ListConfigResources (KIP-1142).

use kraftd_metadata::ResourceKind;
use kraftd_protocol::list_config_resources_response::ConfigResource as Listed;
use kraftd_protocol::{ListConfigResourcesRequest, ListConfigResourcesResponse};
use kraftd_wire::ErrorCode;

use super::topic_view::Reachable;
use crate::broker_signals::BrokerSignals;
use crate::call::Call;

pub(super) async fn list_config_resources(
    signals: &BrokerSignals,
    call: &Call,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    use ResourceKind as Kind;
    let known: &[Kind] = match call.version() {
        0 => &[Kind::CLIENT_METRICS],
        _ => &[Kind::GROUP, Kind::CLIENT_METRICS, Kind::BROKER_LOGGER, Kind::BROKER, Kind::TOPIC],
    };
    if request.resource_types.iter().any(|&kind| !known.contains(&Kind(kind))) {
        return ListConfigResourcesResponse { error_code: ErrorCode::UNSUPPORTED_VERSION, ..Default::default() };
    }
    let image = &signals.applied.get().image;
    let names = |kind| -> Vec<String> {
        match kind {
            Kind::TOPIC => image.topics().map(|topic| topic.name.to_string()).collect(),
            Kind::BROKER | Kind::BROKER_LOGGER => {
                Reachable::through(image, &call.client.listener).brokers().map(|(it, _)| it.id().to_string()).collect()
            }
            _ => image.config_resources().filter(|resource| resource.kind == kind).map(|it| it.name.clone()).collect(),
        }
    };
    let wanted =
        known.iter().filter(|kind| request.resource_types.is_empty() || request.resource_types.contains(&kind.0));
    let listed = wanted.flat_map(|&kind| {
        names(kind).into_iter().map(move |resource_name| Listed {
            resource_name,
            resource_type: kind.0,
            ..Default::default()
        })
    });
    ListConfigResourcesResponse { config_resources: listed.collect(), ..Default::default() }
}
