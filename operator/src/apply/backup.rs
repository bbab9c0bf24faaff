//! Takes the step for the backup's pod.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::PostParams;

use super::{Writer, same_uid};
use crate::model::layout::Layout;
use crate::model::objects::{annotation_text, backup};
use crate::names::annotation;
use crate::note::Failure;
use crate::plan::Plan;
use crate::plan::backup::BackupAction;

impl Writer<'_> {
    /// A step that fails leaves the plan, and becomes a wait or a stall.
    pub(super) async fn keep_backup(&self, layout: &Layout, plan: &mut Plan) {
        let Some((action, why)) = plan.backup.take() else { return };
        match self.take_for_backup(&action, layout).await {
            Ok(()) => plan.backup = Some((action, why)),
            Err(error) => plan.fail(Failure::of(&error, &why)),
        }
    }

    async fn take_for_backup(&self, action: &BackupAction, layout: &Layout) -> kube::Result<()> {
        let new = layout.spec.backup.as_ref().map(|spec| backup::pod(layout, spec, self.owner));
        match (action, &self.objects.backup, new) {
            (BackupAction::Create, _, Some(new)) => self.create(&new).await,
            (BackupAction::Release(permit), Some(pod), _) => {
                self.annotate(pod, [(annotation::ORDER, Some(annotation_text(permit)))].into()).await
            }
            (BackupAction::Delete, Some(pod), new) => {
                if let Some(new) = new.filter(|_| !layout.spec.stopped) {
                    self.check_validity(&new).await?;
                }
                self.delete(pod).await
            }
            (BackupAction::Abandon, Some(pod), _) => {
                self.api::<Pod>().delete(&pod.name_any(), &same_uid(pod).grace_period(0)).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// A backup that runs is not stopped for a pod that cannot exist.
    async fn check_validity(&self, pod: &Pod) -> kube::Result<()> {
        match self.api::<Pod>().create(&PostParams { dry_run: true, ..Default::default() }, pod).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Err(kube::Error::Api(status)),
            // A quota counts the new pod beside the old one.
            _ => Ok(()),
        }
    }
}
