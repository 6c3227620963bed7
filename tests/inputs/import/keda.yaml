apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: worker, namespace: jobs }
spec:
  scaleTargetRef: { name: worker }
  cooldownPeriod: 900
  pollingInterval: 5
  fallback: { failureThreshold: 3, replicas: 6 }
  triggers:
    - type: prometheus
      name: backlog
      metadata:
        serverAddress: http://prometheus.example:9090
        query: |
          sum(queue_depth{queue="orders"}) # every zone
            / 2
        threshold: "12.5"
        activationThreshold: "3"
        customHeaders: X-Scope-OrgID=jobs,Authorization=hunter2,X-JWT=hunter2
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: keda-hpa-worker
  namespace: jobs
  ownerReferences: [{ kind: ScaledObject, name: worker }]
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  maxReplicas: 100
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: mailer, namespace: jobs }
spec:
  scaleTargetRef: { name: mailer }
  maxReplicaCount: 8
  triggers:
    - { type: memory, metricType: AverageValue, metadata: { value: 512Mi, containerName: app } }
    - { type: kafka, metadata: { topic: mail } }
