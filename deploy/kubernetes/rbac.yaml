# The least that jobworker needs in a namespace that runs its jobs:
#   kubectl apply --namespace NAMESPACE --filename rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: jobworker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jobworker
rules:
  # Without `watch`, an ending is seen only at the next poll.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, patch, delete]
  # Outputs, a failure's cause, and whether a cancelled job's pods are gone.
  # An operator's resource that fails can leave pods running, which are deleted before a retry.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Only an event says that a quota refuses a Job's pods.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # The ConfigMaps and Services that come in a job's file. The cluster deletes them with the job.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [create, get]
  # Remove the operators that you do not use.
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [create, get, list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jobworker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jobworker
subjects:
  - kind: ServiceAccount
    name: jobworker
