# Generated from deploy/chart by `python -m deploy.generate`. Do not edit.
# It needs deploy/crds and the Secret ringkeeper-nats: see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: ringkeeper
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ringkeeper
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [nats]}
      - {key: ringkeeper.dev/cluster, operator: DoesNotExist}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        - podSelector: {}
        - {"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"monitoring"}}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ringkeeper-nats
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: nats
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 4222}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: ringkeeper
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: NotIn, values: [nats]}
              - {key: ringkeeper.dev/cluster, operator: DoesNotExist}
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: ringkeeper
              app.kubernetes.io/component: nats
  egress:
    - {ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}
    - ports: [{port: 6222}]
      to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: ringkeeper
              app.kubernetes.io/component: nats
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-aggregator
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: aggregator
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-cassandra
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: cassandra
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-machine-scaler
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: machine-scaler
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-medusa
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: medusa
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-monitoring
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: monitoring
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-reaper
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: reaper
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-stargate
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: stargate
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ringkeeper-watcher
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: watcher
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-aggregator
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-cassandra
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-machine-scaler
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-medusa
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-monitoring
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-reaper
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-stargate
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ringkeeper-watcher
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ringkeeper-nats
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
data:
  nats.conf: |
    server_name: $POD_NAME
    listen: "0.0.0.0:4222"
    http: "0.0.0.0:8222"
    jetstream { store_dir: "/data" }
    authorization {
      timeout: 5
      users: [
        {
          user: "aggregator"
          password: $PASSWORD_AGGREGATOR
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.aggregator"
            ]
            subscribe: [
              "_INBOX.aggregator.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
              "ringkeeper.heartbeat.*"
            ]
          }
        }
        {
          user: "cassandra"
          password: $PASSWORD_CASSANDRA
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.cassandra"
              "ringkeeper.report.cassandra.>"
              "$JS.API.STREAM.MSG.GET.*"
              "$JS.API.STREAM.PURGE.*"
            ]
            subscribe: [
              "_INBOX.cassandra.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
        {
          user: "machine-scaler"
          password: $PASSWORD_MACHINE_SCALER
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.machine-scaler"
              "ringkeeper.report.machines.>"
              "$JS.API.STREAM.MSG.GET.*"
              "$JS.API.STREAM.PURGE.*"
            ]
            subscribe: [
              "_INBOX.machine-scaler.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
        {
          user: "medusa"
          password: $PASSWORD_MEDUSA
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.medusa"
              "ringkeeper.report.medusa.>"
              "$JS.API.STREAM.MSG.GET.*"
              "$JS.API.STREAM.PURGE.*"
            ]
            subscribe: [
              "_INBOX.medusa.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
        {
          user: "monitoring"
          password: $PASSWORD_MONITORING
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.monitoring"
              "ringkeeper.report.prometheus.>"
              "$JS.API.STREAM.MSG.GET.*"
              "$JS.API.STREAM.PURGE.*"
              "ringkeeper.report.grafana.>"
            ]
            subscribe: [
              "_INBOX.monitoring.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
        {
          user: "reaper"
          password: $PASSWORD_REAPER
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.reaper"
              "ringkeeper.report.reaper.>"
              "$JS.API.STREAM.MSG.GET.*"
              "$JS.API.STREAM.PURGE.*"
            ]
            subscribe: [
              "_INBOX.reaper.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
        {
          user: "stargate"
          password: $PASSWORD_STARGATE
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.stargate"
              "ringkeeper.report.stargate.>"
              "$JS.API.STREAM.MSG.GET.*"
              "$JS.API.STREAM.PURGE.*"
            ]
            subscribe: [
              "_INBOX.stargate.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
        {
          user: "watcher"
          password: $PASSWORD_WATCHER
          permissions {
            publish: [
              "$JS.API.STREAM.NAMES"
              "$JS.API.STREAM.INFO.*"
              "$JS.API.CONSUMER.CREATE.*"
              "$JS.FC.>"
              "ringkeeper.heartbeat.watcher"
              "ringkeeper.resource.>"
              "ringkeeper.listed.>"
              "$JS.API.STREAM.CREATE.*"
              "$JS.API.STREAM.UPDATE.*"
              "$JS.API.STREAM.DELETE.*"
              "$JS.API.STREAM.PURGE.*"
              "$JS.API.STREAM.MSG.GET.*"
            ]
            subscribe: [
              "_INBOX.watcher.>"
              "$JS.EVENT.ADVISORY.STREAM.DELETED.*"
            ]
          }
        }
      ]
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:aggregator
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list"]}
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["create"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:cassandra
rules:
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringtasks","cassandrakeyspaces","cassandraroles"],"verbs":["get"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringtasks/status","cassandrakeyspaces/status","cassandraroles/status"],"verbs":["patch"]}
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["get","list"]}
  - {"apiGroups":[""],"resources":["persistentvolumes"],"verbs":["get"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ringkeeper:ringkeeper:cassandra:namespaced"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list","patch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringtasks","ringrestores","cassandrakeyspaces","cassandraroles"],"verbs":["get","list","patch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringtasks/status","ringrestores/status","cassandrakeyspaces/status","cassandraroles/status"],"verbs":["patch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringbackups"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["configmaps","secrets","services"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["apps"],"resources":["statefulsets"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["get","create","patch"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["get","list","patch","delete"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["networkpolicies"],"verbs":["get","list","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["get","list","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods/eviction"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["events"],"verbs":["list"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:machine-scaler
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list","patch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["machinedeployments","machinesets","machines"],"verbs":["get","list","create","patch","delete"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["machineclasses"],"verbs":["get","list","patch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["machineclasses/status","machinedeployments/status","machinesets/status","machines/status"],"verbs":["patch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringtasks"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps"],"verbs":["get","patch"]}
  - {"apiGroups":["cluster.x-k8s.io"],"resources":["machines"],"verbs":["get","list","create","patch","delete"]}
  - {"apiGroups":["cluster.x-k8s.io"],"resources":["clusters"],"verbs":["get"]}
  - {"apiGroups":["infrastructure.cluster.x-k8s.io","bootstrap.cluster.x-k8s.io"],"resources":["*"],"verbs":["get","create","delete"]}
  - {"apiGroups":[""],"resources":["nodes"],"verbs":["get","list","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["list","delete"]}
  - {"apiGroups":[""],"resources":["pods/eviction"],"verbs":["create"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["get"]}
  - {"apiGroups":[""],"resources":["persistentvolumes"],"verbs":["get","list"]}
  - {"apiGroups":["storage.k8s.io"],"resources":["volumeattachments"],"verbs":["list","delete"]}
  - {"apiGroups":["apiextensions.k8s.io"],"resources":["customresourcedefinitions"],"verbs":["get"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:medusa
rules:
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringbackups","ringrestores"],"verbs":["get"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringbackups/status","ringrestores/status"],"verbs":["patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ringkeeper:ringkeeper:medusa:namespaced"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list","patch"]}
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["create","delete"]}
  - {"apiGroups":["apps"],"resources":["deployments"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps","secrets","services","persistentvolumeclaims"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["networkpolicies"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringbackups"],"verbs":["get","list","create","patch","delete"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringrestores"],"verbs":["get","list"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["cassandraroles"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringbackups/status","ringrestores/status"],"verbs":["patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ringkeeper:ringkeeper:monitoring:namespaced"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list","patch"]}
  - {"apiGroups":["apps"],"resources":["deployments"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps","secrets","services","persistentvolumeclaims","serviceaccounts"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resources":["roles","rolebindings"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["pods"],"verbs":["get","list","watch"]}
  - {"apiGroups":["monitoring.coreos.com"],"resources":["prometheuses","podmonitors","prometheusrules"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["grafana.integreatly.org"],"resources":["grafanas","grafanadashboards","grafanadatasources"],"verbs":["get","create","patch","delete"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ringkeeper:ringkeeper:reaper:namespaced"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list","patch"]}
  - {"apiGroups":["apps"],"resources":["deployments"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["get"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps","secrets","services"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["cassandrakeyspaces","cassandraroles"],"verbs":["get","create","patch","delete"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ringkeeper:ringkeeper:stargate:namespaced"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["get","list","patch"]}
  - {"apiGroups":[""],"resources":["persistentvolumeclaims"],"verbs":["get"]}
  - {"apiGroups":["apps"],"resources":["deployments"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["ingresses"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":[""],"resources":["configmaps","secrets","services"],"verbs":["get","create","patch","delete"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["cassandrakeyspaces"],"verbs":["get","create","patch","delete"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:watcher
rules:
  - {"apiGroups":["k8ssandra.k8ssandra.io"],"resources":["k8ssandras"],"verbs":["list","watch"]}
  - {"apiGroups":["ringkeeper.dev"],"resources":["ringtasks","ringbackups","ringrestores","cassandrakeyspaces","cassandraroles","machineclasses","machinedeployments","machinesets","machines"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["pods","persistentvolumeclaims","services","configmaps","serviceaccounts"],"verbs":["list","watch"]}
  - {"apiGroups":["apps"],"resources":["statefulsets","deployments"],"verbs":["list","watch"]}
  - {"apiGroups":["networking.k8s.io"],"resources":["ingresses","networkpolicies"],"verbs":["list","watch"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resources":["roles","rolebindings"],"verbs":["list","watch"]}
  - {"apiGroups":["monitoring.coreos.com"],"resources":["prometheuses","podmonitors","prometheusrules"],"verbs":["list","watch"]}
  - {"apiGroups":["grafana.integreatly.org"],"resources":["grafanas","grafanadashboards","grafanadatasources"],"verbs":["list","watch"]}
  - {"apiGroups":["policy"],"resources":["poddisruptionbudgets"],"verbs":["list","watch"]}
  - {"apiGroups":[""],"resources":["nodes","persistentvolumes"],"verbs":["list","watch"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resourceNames":["ringkeeper:ringkeeper:cassandra:namespaced","ringkeeper:ringkeeper:medusa:namespaced","ringkeeper:ringkeeper:monitoring:namespaced","ringkeeper:ringkeeper:reaper:namespaced","ringkeeper:ringkeeper:stargate:namespaced","ringkeeper:ringkeeper:watcher:namespaced"],"resources":["clusterroles"],"verbs":["bind"]}
  - {"apiGroups":["rbac.authorization.k8s.io"],"resourceNames":["ringkeeper:ringkeeper:aggregator:namespaced","ringkeeper:ringkeeper:cassandra:namespaced","ringkeeper:ringkeeper:machine-scaler:namespaced","ringkeeper:ringkeeper:medusa:namespaced","ringkeeper:ringkeeper:monitoring:namespaced","ringkeeper:ringkeeper:reaper:namespaced","ringkeeper:ringkeeper:stargate:namespaced","ringkeeper:ringkeeper:watcher:namespaced","ringkeeper:ringkeeper:all:namespaced"],"resources":["rolebindings"],"verbs":["create","patch","delete"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "ringkeeper:ringkeeper:watcher:namespaced"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
rules:
  - {"apiGroups":[""],"resources":["secrets"],"verbs":["list","watch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:aggregator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "ringkeeper:ringkeeper:aggregator"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-aggregator, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:cassandra
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "ringkeeper:ringkeeper:cassandra"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-cassandra, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:machine-scaler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "ringkeeper:ringkeeper:machine-scaler"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-machine-scaler, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:medusa
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "ringkeeper:ringkeeper:medusa"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-medusa, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper:ringkeeper:watcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "ringkeeper:ringkeeper:watcher"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-watcher, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-aggregator-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-aggregator"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-cassandra-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-cassandra"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-machine-scaler-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-machine-scaler"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-medusa-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-medusa"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-monitoring-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-monitoring"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-reaper-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-reaper"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-stargate-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-stargate"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-watcher-leases
  namespace: ringkeeper
rules:
  - {"apiGroups":["coordination.k8s.io"],"resourceNames":["ringkeeper-watcher-probe","ringkeeper-watcher"],"resources":["leases"],"verbs":["get","create","patch"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-aggregator-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-aggregator-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-aggregator, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-cassandra-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-cassandra-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-cassandra, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-machine-scaler-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-machine-scaler-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-machine-scaler, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-medusa-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-medusa-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-medusa, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-monitoring-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-monitoring-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-monitoring, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-reaper-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-reaper-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-reaper, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-stargate-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-stargate-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-stargate, namespace: "ringkeeper"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: ringkeeper
    app.kubernetes.io/name: ringkeeper
  name: ringkeeper-watcher-leases
  namespace: ringkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "ringkeeper-watcher-leases"}
subjects:
  - {kind: ServiceAccount, name: ringkeeper-watcher, namespace: "ringkeeper"}
---
apiVersion: v1
kind: Service
metadata:
  name: ringkeeper-nats
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  selector:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/component: nats
  ports:
    - {name: client, port: 4222}
---
apiVersion: v1
kind: Service
metadata:
  name: ringkeeper-nats-peers
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/component: nats
  ports:
    - {name: route, port: 6222}
---
apiVersion: v1
kind: Service
metadata:
  name: ringkeeper-status
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/component: aggregator
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-aggregator
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: aggregator
  template:
    metadata:
      labels:
        app.kubernetes.io/component: aggregator
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-aggregator
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: aggregator
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: aggregator
      containers:
        - name: aggregator
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, aggregator]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: aggregator}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: aggregator}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-cassandra
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: cassandra
  template:
    metadata:
      labels:
        app.kubernetes.io/component: cassandra
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-cassandra
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: cassandra
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: cassandra
      containers:
        - name: cassandra
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, cassandra]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: cassandra}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: cassandra}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-machine-scaler
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: machine-scaler
  template:
    metadata:
      labels:
        app.kubernetes.io/component: machine-scaler
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-machine-scaler
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: machine-scaler
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: machine-scaler
      containers:
        - name: machine-scaler
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, machine-scaler]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: machine-scaler}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: machine-scaler}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-medusa
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: medusa
  template:
    metadata:
      labels:
        app.kubernetes.io/component: medusa
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-medusa
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: medusa
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: medusa
      containers:
        - name: medusa
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, medusa]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: medusa}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: medusa}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-monitoring
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: monitoring
  template:
    metadata:
      labels:
        app.kubernetes.io/component: monitoring
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-monitoring
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: monitoring
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: monitoring
      containers:
        - name: monitoring
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, monitoring]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: monitoring}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: monitoring}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-reaper
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: reaper
  template:
    metadata:
      labels:
        app.kubernetes.io/component: reaper
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-reaper
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: reaper
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: reaper
      containers:
        - name: reaper
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, reaper]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: reaper}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: reaper}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-stargate
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: stargate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: stargate
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-stargate
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: stargate
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: stargate
      containers:
        - name: stargate
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, stargate]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: stargate}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: stargate}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ringkeeper-watcher
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: watcher
  template:
    metadata:
      labels:
        app.kubernetes.io/component: watcher
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        prometheus.io/port: "8080"
        prometheus.io/scrape: "true"
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      serviceAccountName: ringkeeper-watcher
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: watcher
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: watcher
      containers:
        - name: watcher
          image: "ringkeeper:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [run, watcher]
          env:
            - {name: RINGKEEPER_HTTP_HOST, value: "*"}
            - {name: RINGKEEPER_LOG_LEVEL, value: info}
            - {name: RINGKEEPER_HELPER_IMAGE, value: "ringkeeper:0.2.0"}
            - {name: RINGKEEPER_NAMESPACE, value: "ringkeeper"}
            - {name: RINGKEEPER_CALLS_FROM, value: namespace}
            - {name: RINGKEEPER_NAMESPACES, value: ""}
            - {name: RINGKEEPER_BOUND_ACCOUNTS, value: "{\"cassandra\":\"cassandra\",\"medusa\":\"medusa\",\"monitoring\":\"monitoring\",\"reaper\":\"reaper\",\"stargate\":\"stargate\",\"watcher\":\"watcher\"}"}
            - {name: RINGKEEPER_LEADER_ELECTION, value: "true"}
            - {name: RINGKEEPER_LEASE_SECONDS, value: "10"}
            - {name: RINGKEEPER_IDENTITY, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: RINGKEEPER_NATS_URL, value: "nats://ringkeeper-nats.ringkeeper.svc:4222"}
            - {name: RINGKEEPER_NATS_REPLICAS, value: "1"}
            - {name: RINGKEEPER_NATS_USER, value: watcher}
            - name: RINGKEEPER_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: watcher}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringkeeper-nats
  namespace: "ringkeeper"
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  replicas: 1
  serviceName: ringkeeper-nats-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: ringkeeper
      app.kubernetes.io/component: nats
  template:
    metadata:
      labels:
        app.kubernetes.io/component: nats
        app.kubernetes.io/instance: ringkeeper
        app.kubernetes.io/name: ringkeeper
        istio.io/dataplane-mode: none
      annotations:
        config.linkerd.io/skip-inbound-ports: 4222,6222
        config.linkerd.io/skip-outbound-ports: 4222,6222,8778,8779
        ringkeeper.dev/config: ddac7c0c7ec325212efe915a55fe5dead42780026de99c5b33caf836d03a0374
        traffic.sidecar.istio.io/excludeInboundPorts: 4222,6222
        traffic.sidecar.istio.io/excludeOutboundPorts: 4222,6222,8778,8779
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: nats
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: ringkeeper
                    app.kubernetes.io/component: nats
      containers:
        - name: nats
          image: "nats:2.15.3-alpine"
          args: [--config, /etc/nats/config/nats.conf]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - name: RAW_PASSWORD_AGGREGATOR
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: aggregator}
            - {name: PASSWORD_AGGREGATOR, value: '"$(RAW_PASSWORD_AGGREGATOR)"'}
            - name: RAW_PASSWORD_CASSANDRA
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: cassandra}
            - {name: PASSWORD_CASSANDRA, value: '"$(RAW_PASSWORD_CASSANDRA)"'}
            - name: RAW_PASSWORD_MACHINE_SCALER
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: machine-scaler}
            - {name: PASSWORD_MACHINE_SCALER, value: '"$(RAW_PASSWORD_MACHINE_SCALER)"'}
            - name: RAW_PASSWORD_MEDUSA
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: medusa}
            - {name: PASSWORD_MEDUSA, value: '"$(RAW_PASSWORD_MEDUSA)"'}
            - name: RAW_PASSWORD_MONITORING
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: monitoring}
            - {name: PASSWORD_MONITORING, value: '"$(RAW_PASSWORD_MONITORING)"'}
            - name: RAW_PASSWORD_REAPER
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: reaper}
            - {name: PASSWORD_REAPER, value: '"$(RAW_PASSWORD_REAPER)"'}
            - name: RAW_PASSWORD_STARGATE
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: stargate}
            - {name: PASSWORD_STARGATE, value: '"$(RAW_PASSWORD_STARGATE)"'}
            - name: RAW_PASSWORD_WATCHER
              valueFrom:
                secretKeyRef: {name: "ringkeeper-nats", key: watcher}
            - {name: PASSWORD_WATCHER, value: '"$(RAW_PASSWORD_WATCHER)"'}
          ports:
            - {name: client, containerPort: 4222}
            - {name: route, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          startupProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats/config, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: config, configMap: {name: ringkeeper-nats}}
        - {name: data, emptyDir: {}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ringkeeper.ringkeeper.own-accounts
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [rolebindings]
  matchConditions:
    - name: by-the-watcher
      expression: request.userInfo.username == 'system:serviceaccount:ringkeeper:ringkeeper-watcher'
    - name: of-a-cluster-role
      expression: object.roleRef.kind == 'ClusterRole'
  validations:
    - message: the watcher may bind a service's role only to that service's account
      expression: >-
        object.metadata.name == object.roleRef.name
        && object.metadata.?labels[?'ringkeeper.dev/bound-by'].orValue('') == 'ringkeeper'
        && object.?subjects.orValue([]).all(s,
        s.kind == 'ServiceAccount' && s.namespace == 'ringkeeper' && s.name.startsWith('ringkeeper-')
        && object.roleRef.name == 'ringkeeper:ringkeeper:' + s.name.substring(size('ringkeeper-')) + ':namespaced')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ringkeeper.ringkeeper.beside-a-cluster
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: k8ssandra.k8ssandra.io/v1alpha1, kind: K8ssandra}
  matchConstraints:
    objectSelector:
      matchLabels: {ringkeeper.dev/bound-by: "ringkeeper"}
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [rolebindings]
  validations:
    - message: the watcher may bind roles only in a namespace that holds a K8ssandra
      expression: params != null
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ringkeeper.ringkeeper.own-accounts
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  policyName: ringkeeper.ringkeeper.own-accounts
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ringkeeper.ringkeeper.beside-a-cluster
  labels:
    app.kubernetes.io/name: ringkeeper
    app.kubernetes.io/instance: "ringkeeper"
spec:
  policyName: ringkeeper.ringkeeper.beside-a-cluster
  paramRef: {selector: {}, parameterNotFoundAction: Deny}
  validationActions: [Deny]
