//! Asks the real API server, by dry runs, whether it would take what a rehearsal writes.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use k8s_openapi::jiff::Timestamp;
use kraftd_api::KafkaCluster;
use kraftd_wire::NodeId;
use kube::api::{ListParams, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::runtime::Handle;

use crate::certificates::store::{Store, unusable};
use crate::model::layout::Layout;
use crate::model::objects::{self, network};
use crate::note::{Failure, Note};
use crate::observe::kubernetes::{Objects, is_missing};
use crate::observe::{Observed, Refusal};
use crate::patch;
use crate::plan::Step;
use crate::reconcile::{owner, try_pod};
use crate::volume::{Record, State};

/// The StorageClass that a new claim gets.
#[derive(Clone)]
pub struct Class {
    pub name: Option<String>,
    pub is_missing: bool,
}

/// What a model cannot know: the rules of the namespace, and what else is in it.
pub trait Admission {
    fn pod(&mut self, layout: &Layout, node: NodeId) -> Option<Refusal>;
    fn claim(&mut self, layout: &Layout, step: &Step) -> Result<Class, Failure>;
    fn growth(&mut self, step: &Step, size: &str) -> Result<(), Failure>;
    /// What no step is about: the new Services, and the Secrets that the spec names.
    fn surroundings(&mut self, layout: &Layout, observed: &Observed) -> Vec<Failure>;
}

/// It blocks, so it is for a thread outside the runtime.
pub struct DryRuns {
    pub runtime: Handle,
    pub client: Client,
    pub cluster: KafkaCluster,
    pub objects: Objects,
    pub store: Store,
}

fn dry_run() -> PostParams {
    PostParams { dry_run: true, ..Default::default() }
}

impl DryRuns {
    fn claims(&self) -> Api<PersistentVolumeClaim> {
        Api::namespaced(self.client.clone(), &self.objects.names.namespace)
    }

    async fn services(&self, layout: &Layout, observed: &Observed) -> kube::Result<()> {
        let api = Api::<Service>::namespaced(self.client.clone(), &layout.names.namespace);
        let existing = api.list_metadata(&ListParams::default().labels(&layout.names.selector().query())).await?;
        let mut wanted = network::services(layout, observed, &self.objects.pods, &owner(&self.cluster));
        wanted.retain(|service| existing.iter().all(|it| it.name_any() != service.name_any()));
        for service in wanted {
            if let Err(error) = api.create(&dry_run(), &service).await
                && network::with_any_node_port(layout, &service, &error).is_none()
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn secret(&self, name: &str, is_authority: bool) -> Result<(), Failure> {
        let (certificate, _) = self.runtime.block_on(self.store.supplied(name))?;
        let now = Timestamp::now();
        let verdict = if is_authority { certificate.check_authority(now) } else { certificate.check(now) };
        verdict.map_err(|error| unusable(name, error))
    }
}

impl Admission for DryRuns {
    fn pod(&mut self, layout: &Layout, node: NodeId) -> Option<Refusal> {
        self.runtime.block_on(try_pod(&self.client, &self.cluster, &self.objects, layout, node))
    }

    fn claim(&mut self, layout: &Layout, step: &Step) -> Result<Class, Failure> {
        let record = Record { state: State::Granted, founding: layout.founding.clone() };
        let claim = objects::claim(layout, step.node, &step.volume, &record);
        let had_one = self.objects.claims.contains_key(&(step.node, step.volume.clone()));
        let admitted = match self.runtime.block_on(self.claims().create(&dry_run(), &claim)) {
            Ok(admitted) => admitted,
            // The rehearsal has deleted the one that has the name.
            Err(kube::Error::Api(status)) if status.is_already_exists() && had_one => {
                let name = layout.volume_class(step.node, &step.volume).map(str::to_owned);
                let is_missing = name.is_some() && self.runtime.block_on(is_missing(&self.client, name.as_deref()));
                return Ok(Class { name, is_missing });
            }
            Err(error) => return Err(Failure::of(&error, &step.why)),
        };
        let name = admitted.spec.and_then(|spec| spec.storage_class_name);
        Ok(Class { is_missing: self.runtime.block_on(is_missing(&self.client, name.as_deref())), name })
    }

    fn growth(&mut self, step: &Step, size: &str) -> Result<(), Failure> {
        let Some(claim) = self.objects.claims.get(&(step.node, step.volume.clone())) else { return Ok(()) };
        let patch = patch::of_spec(Default::default(), objects::claim_size(size));
        let dry_run = PatchParams::default().dry_run();
        let outcome = self.runtime.block_on(self.claims().patch(&claim.name_any(), &dry_run, &patch));
        outcome.map(drop).map_err(|error| Failure::of(&error, &step.why))
    }

    fn surroundings(&mut self, layout: &Layout, observed: &Observed) -> Vec<Failure> {
        let services = self.runtime.block_on(self.services(layout, observed));
        let services = services.map_err(|error| Failure::of(&error, &Note::new("Updating", "Writing a Service")));
        let of_listeners = layout.spec.listeners.iter().filter_map(|it| it.tls.as_ref()?.secret_name.as_deref());
        let of_listeners = of_listeners.map(|name| self.secret(name, false));
        let authority = layout.spec.certificates.client_ca_secret_name.as_deref().map(|name| self.secret(name, true));
        of_listeners.chain(authority).chain([services]).filter_map(Result::err).collect()
    }
}
