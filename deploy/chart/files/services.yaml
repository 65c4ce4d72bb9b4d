# All that each service may do. The chart makes its Roles and its NATS user from this.
#
#   namespaced   rules for the namespaces where a K8ssandra needs the service. The watcher binds
#                them there, unless the release serves a list of namespaces
#   everywhere   rules for every namespace that Ringkeeper serves. None may reach a Secret, or
#                make anything that could mount one
#   cluster      rules that need a ClusterRole even when it serves only a few
#   leases       Leases in Ringkeeper's own namespace, besides ringkeeper-<service>
#   reports      the components that it reports on
#   publish, subscribe   NATS subjects, besides those that every service needs
#
# A controller has get, list and patch on its owners: the fence proves an owner by an empty patch.

watcher:
  leases: [ringkeeper-watcher-probe]
  publish:
    - ringkeeper.resource.>
    - ringkeeper.listed.>
    - $JS.API.STREAM.CREATE.*
    - $JS.API.STREAM.UPDATE.*
    - $JS.API.STREAM.DELETE.*
    - $JS.API.STREAM.PURGE.*
    - $JS.API.STREAM.MSG.GET.*
  namespaced:
    - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  everywhere:
    - {apiGroups: [k8ssandra.k8ssandra.io], resources: [k8ssandras], verbs: [list, watch]}
    - apiGroups: [ringkeeper.dev]
      resources:
        - ringtasks
        - ringbackups
        - ringrestores
        - cassandrakeyspaces
        - cassandraroles
        - machineclasses
        - machinedeployments
        - machinesets
        - machines
      verbs: [list, watch]
    - apiGroups: [""]
      resources: [pods, persistentvolumeclaims, services, configmaps, serviceaccounts]
      verbs: [list, watch]
    - {apiGroups: [apps], resources: [statefulsets, deployments], verbs: [list, watch]}
    - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [list, watch]}
    - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch]}
    - apiGroups: [monitoring.coreos.com]
      resources: [prometheuses, podmonitors, prometheusrules]
      verbs: [list, watch]
    - apiGroups: [grafana.integreatly.org]
      resources: [grafanas, grafanadashboards, grafanadatasources]
      verbs: [list, watch]
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  cluster:
    - {apiGroups: [""], resources: [nodes, persistentvolumes], verbs: [list, watch]}

aggregator:
  subscribe: [ringkeeper.heartbeat.*]
  everywhere:
    - {apiGroups: [k8ssandra.k8ssandra.io], resources: [k8ssandras], verbs: [get, list]}
    - {apiGroups: [k8ssandra.k8ssandra.io], resources: [k8ssandras/status], verbs: [patch]}
    - {apiGroups: [""], resources: [events], verbs: [create]}

cassandra:
  reports: [cassandra]
  # To tell a resource that its cluster does not exist.
  everywhere:
    - {apiGroups: [ringkeeper.dev], resources: [ringtasks, cassandrakeyspaces, cassandraroles], verbs: [get]}
    - apiGroups: [ringkeeper.dev]
      resources: [ringtasks/status, cassandrakeyspaces/status, cassandraroles/status]
      verbs: [patch]
  namespaced:
    - &clusters
      {apiGroups: [k8ssandra.k8ssandra.io], resources: [k8ssandras], verbs: [get, list, patch]}
    - apiGroups: [ringkeeper.dev]
      resources: [ringtasks, ringrestores, cassandrakeyspaces, cassandraroles]
      verbs: [get, list, patch]
    - apiGroups: [ringkeeper.dev]
      resources:
        [ringtasks/status, ringrestores/status, cassandrakeyspaces/status, cassandraroles/status]
      verbs: [patch]
    - {apiGroups: [ringkeeper.dev], resources: [ringbackups], verbs: [get]}
    - apiGroups: [""]
      resources: [configmaps, secrets, services]
      verbs: &manage [get, create, patch, delete]
    - {apiGroups: [apps], resources: [statefulsets], verbs: *manage}
    - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch]}
    - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, patch, delete]}
    # It lists the user's policies, so that its own never widen them.
    - apiGroups: [networking.k8s.io]
      resources: [networkpolicies]
      verbs: [get, list, create, patch, delete]
    # It lists only the old pods of a ring that is being adopted.
    - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
    - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
    # Only a StatefulSet's events say why its pod is refused.
    - {apiGroups: [""], resources: [events], verbs: [list]}
  cluster:
    - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
    - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}

reaper:
  reports: [reaper]
  namespaced:
    - *clusters
    - &deployments {apiGroups: [apps], resources: [deployments], verbs: *manage}
    # A podTemplate may mount claims, which the fence reads before it lets their pods go.
    - &claims {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
    - &ingresses {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: *manage}
    - {apiGroups: [""], resources: [configmaps, secrets, services], verbs: *manage}
    - {apiGroups: [ringkeeper.dev], resources: [cassandrakeyspaces, cassandraroles], verbs: *manage}

stargate:
  reports: [stargate]
  namespaced:
    - *clusters
    - *claims
    - *deployments
    - *ingresses
    - {apiGroups: [""], resources: [configmaps, secrets, services], verbs: *manage}
    - {apiGroups: [ringkeeper.dev], resources: [cassandrakeyspaces], verbs: *manage}

medusa:
  reports: [medusa]
  # To tell a backup or a restore why nothing serves it.
  everywhere:
    - {apiGroups: [ringkeeper.dev], resources: [ringbackups, ringrestores], verbs: [get]}
    - {apiGroups: [ringkeeper.dev], resources: [ringbackups/status, ringrestores/status], verbs: [patch]}
  namespaced:
    - *clusters
    # The throwaway ring of a drill.
    - {apiGroups: [k8ssandra.k8ssandra.io], resources: [k8ssandras], verbs: [create, delete]}
    - *deployments
    - apiGroups: [""]
      resources: [configmaps, secrets, services, persistentvolumeclaims]
      verbs: *manage
    - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: *manage}
    - apiGroups: [ringkeeper.dev]
      resources: [ringbackups]
      verbs: [get, list, create, patch, delete]
    - {apiGroups: [ringkeeper.dev], resources: [ringrestores], verbs: [get, list]}
    - {apiGroups: [ringkeeper.dev], resources: [cassandraroles], verbs: *manage}
    - apiGroups: [ringkeeper.dev]
      resources: [ringbackups/status, ringrestores/status]
      verbs: [patch]

monitoring:
  reports: [prometheus, grafana]
  namespaced:
    - *clusters
    - *deployments
    - *ingresses
    - apiGroups: [""]
      resources: [configmaps, secrets, services, persistentvolumeclaims, serviceaccounts]
      verbs: *manage
    - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: *manage}
    # It grants this to each Prometheus, and nobody can grant what they do not hold.
    - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
    - apiGroups: [monitoring.coreos.com]
      resources: [prometheuses, podmonitors, prometheusrules]
      verbs: *manage
    - apiGroups: [grafana.integreatly.org]
      resources: [grafanas, grafanadashboards, grafanadatasources]
      verbs: *manage

machine-scaler:
  reports: [machines]
  everywhere:
    - *clusters
    - apiGroups: [ringkeeper.dev]
      resources: [machinedeployments, machinesets, machines]
      verbs: [get, list, create, patch, delete]
    - {apiGroups: [ringkeeper.dev], resources: [machineclasses], verbs: [get, list, patch]}
    - apiGroups: [ringkeeper.dev]
      resources:
        [machineclasses/status, machinedeployments/status, machinesets/status, machines/status]
      verbs: [patch]
    - {apiGroups: [ringkeeper.dev], resources: [ringtasks], verbs: *manage}
    - {apiGroups: [""], resources: [configmaps], verbs: [get, patch]}
    # The cluster-api provider.
    - apiGroups: [cluster.x-k8s.io]
      resources: [machines]
      verbs: [get, list, create, patch, delete]
    - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get]}
    - apiGroups: [infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
      resources: ["*"]
      verbs: [get, create, delete]
  # Draining a node concerns the pods of every namespace.
  cluster:
    - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch, delete]}
    - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
    - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
    - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
    - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list]}
    - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, delete]}
    - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
