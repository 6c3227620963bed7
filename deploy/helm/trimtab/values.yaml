image:
  # No image is published: build one with deploy/Dockerfile, and name it here.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The only namespaces that Trimtab may touch, each through a Role. Empty: all, through a ClusterRole.
namespaces: []

# Run the scalers that Scaler objects define.
crd: true

# Trimtab's config file. The chart adds this cluster to it, as the platform `kubernetes`.
config: {}

rbac:
  create: true
  # What may be scaled, as PLURAL.GROUP. An InferenceService needs only deployments.apps.
  workloads:
    - deployments.apps
    - statefulsets.apps
  # For the queries pods/... and object/...
  customMetrics: true
  # For the query external/...
  externalMetrics: true
  # For node pools: read and cordon nodes, and evict pods. It needs `namespaces` to be empty.
  nodePools: false

serviceAccount:
  annotations: {}

# More than one needs `postgres`. They share the scalers, and take over from each other.
replicas: 1

# Keeps the journal in PostgreSQL, and needs no volume.
postgres:
  # A Secret in the release's namespace, with a postgres:// URL under `key`. It is read at each start.
  secret: ""
  key: url

# With several replicas: let a drain take only one at a time.
disruptionBudget: true
# With several replicas: the labels of nodes to spread them over, where there is room.
spreadOver:
  - kubernetes.io/hostname
  - topology.kubernetes.io/zone

# Without `postgres`, the journal: history, cooldowns, rate limits and policies' state.
persistence:
  size: 5Gi
  storageClass: ""
  # A claim of your own, in place of the chart's.
  existingClaim: ""

# A kubernetes.io/tls Secret to serve HTTPS with. A renewed one takes effect at the next start.
tlsSecret: ""

logFormat: json
# More arguments of `trimtab serve`.
extraArgs: []
# Sidecars, such as one that renews a cloud's token in a shared volume.
extraContainers: []
env: []
# For tokens, certificates and policy files.
volumes: []
volumeMounts: []

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    # Compiling a policy may take 1 GiB.
    memory: 2Gi

podAnnotations: {}
# On OpenShift, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
