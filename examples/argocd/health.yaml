# Teaches Argo CD the health of a KafkaCluster:
#   kubectl -n argocd patch configmap argocd-cm --type merge --patch-file examples/argocd/health.yaml
data:
  resource.customizations.health.kraftd.io_KafkaCluster: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has yet to see this spec"}
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local function holds(kind)
      return conditions[kind] ~= nil and conditions[kind].status == "True"
    end
    local ready = conditions.Ready or {}
    local health = "Degraded"
    if holds("Ready") then
      health = "Healthy"
    elseif ready.reason == "Paused" or ready.reason == "Stopped" then
      health = "Suspended"
    elseif holds("Reconciling") then
      health = "Progressing"
    end
    return {status = health, message = ready.message}
